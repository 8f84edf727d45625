//! The commands and their options.

use std::{
    collections::BTreeSet,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    time::Duration,
};

use clap::{Args, Parser, Subcommand, ValueEnum};
use opconform_opinfo::Tier;
use opconform_samples::DType;

use crate::{
    Reason,
    case::Check,
    expect::Selector,
    report,
    run::Options,
    worker::{Limits, Settings},
};

const EXAMPLES: &str = "\
Examples:
  opconform run --op index_put
  opconform run --backend torch-cpu --op 'scatter*' --dtype f16,bf16 --tier full
  opconform run --suite llm --dtype bf16 --format html > report.html
  opconform run --worker 'mine=python3 worker.py' --op add
  opconform fuzz --op cumsum --time 60s
  opconform explain cumsum/f32/input.inf_last+along-1

Exit codes: 0 all passed or was expected; 1 an unexpected failure, a regression or a stale expectation;
2 bad usage, a bad file, or something that was named and compared nothing; 3 a backend could not start.";

/// Checks tensor libraries' operators against a reference.
#[derive(Parser)]
#[command(name = "opconform", version, after_help = EXAMPLES)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Run the catalogue's cases
    Run {
        /// Run a built-in suite of calls in their place
        #[arg(long, value_parser = ["llm"])]
        suite: Option<String>,
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        engine: Engine,
        #[command(flatten)]
        output: Output,
    },
    /// Run the calls in case files
    Replay {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        engine: Engine,
        #[command(flatten)]
        output: Output,
    },
    /// Run random calls drawn from the shape rules
    Fuzz {
        /// Stop after this many cases on each backend [default: 10000, unless --time is given]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
        cases: Option<u64>,
        /// Stop after this long on each backend, such as 60s or 5m
        #[arg(long, value_parser = duration)]
        time: Option<Duration>,
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        engine: Engine,
        #[command(flatten)]
        output: Output,
    },
    /// Show one case, what triggers its failure, and a reproduction
    Explain(Explain),
    /// List the operators and their coverage
    List {
        /// Only these operators; globs are allowed
        #[arg(long, value_delimiter = ',')]
        op: Vec<String>,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Record today's results and error limits in the expectations, so that only new failures fail
    Baseline(Baseline),
    /// Write a witness into each expectation that lacks one
    Witness {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        engine: Engine,
    },
    /// Write a backend's answers to the selected cases as a case file
    Record {
        file: PathBuf,
        /// How many cases of each operator, spread over its plan
        #[arg(long, default_value_t = 100, value_name = "N")]
        per_op: usize,
        /// Overwrite the file if it exists
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        engine: Engine,
    },
    /// Merge saved runs, such as shards, and render them
    Report {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        output: Output,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Show what broke and what was fixed between two saved runs
    Diff {
        old: PathBuf,
        new: PathBuf,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
}

impl Command {
    pub fn engine(&mut self) -> Option<&mut Engine> {
        use Command::*;
        match self {
            Run { engine, .. }
            | Replay { engine, .. }
            | Fuzz { engine, .. }
            | Witness { engine, .. }
            | Record { engine, .. } => Some(engine),
            Explain(explain) => Some(&mut explain.engine),
            Baseline(baseline) => Some(&mut baseline.engine),
            List { .. } | Report { .. } | Completions { .. } | Diff { .. } => None,
        }
    }
}

#[derive(Args)]
pub(super) struct Baseline {
    /// Add `untriaged` entries for failures that no entry covers, with this reason for putting them off
    #[arg(long, value_name = "TEXT", value_parser = |text: &str| Reason::new(text))]
    pub reason: Option<Reason>,
    /// Record a built-in suite of calls in place of the catalogue
    #[arg(long, value_parser = ["llm"])]
    pub suite: Option<String>,
    /// Read these saved runs, and start no backend
    #[arg(
        long,
        value_name = "FILE",
        num_args = 1..,
        conflicts_with_all = ["suite", "op", "dtype", "check", "tag", "skip_tag", "case", "max_elements", "tier", "shard", "seed"]
    )]
    pub from: Vec<PathBuf>,
    /// Keep the worse of each recorded and new result, and raise limits: for another processor or seed
    #[arg(long)]
    pub merge: bool,
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub engine: Engine,
}

#[derive(Args)]
pub(super) struct Explain {
    /// The case's id
    pub id: String,
    /// The case file that it comes from, if any
    #[arg(long, value_name = "FILE")]
    pub file: Vec<PathBuf>,
    /// Add the shrunk case to this case file
    #[arg(long, value_name = "FILE")]
    pub save: Option<PathBuf>,
    /// Print only the reproduction
    #[arg(long)]
    pub reproduction: bool,
    #[command(flatten)]
    pub engine: Engine,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Selection")]
pub(super) struct Selection {
    /// Only these operators; globs are allowed
    #[arg(long, value_delimiter = ',')]
    pub op: Vec<String>,
    /// Only these dtypes
    #[arg(long, value_delimiter = ',')]
    pub dtype: Vec<DType>,
    /// Only these checks
    #[arg(long, value_delimiter = ',')]
    pub check: Vec<Check>,
    /// Only cases with any of these tags
    #[arg(long, value_delimiter = ',')]
    pub tag: Vec<String>,
    /// Not cases with any of these tags
    #[arg(long, value_delimiter = ',', value_name = "TAG")]
    pub skip_tag: Vec<String>,
    /// Only the cases with these ids
    #[arg(long, value_delimiter = ',', value_name = "ID")]
    pub case: Vec<String>,
    /// Only cases with no operand or result of more elements than this
    #[arg(long, value_name = "N")]
    pub max_elements: Option<usize>,
    /// quick, full or stress
    #[arg(long, default_value = "quick", value_parser = tier)]
    pub tier: Tier,
    /// Only the Kth of N parts
    #[arg(long, value_name = "K/N", value_parser = shard)]
    pub shard: Option<(u64, u64)>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Running")]
pub(super) struct Engine {
    /// The backends to test [default: each library that is compiled in]
    #[arg(long, value_delimiter = ',')]
    pub backend: Vec<String>,
    /// A backend that this command serves, by the worker protocol
    #[arg(long, value_name = "NAME=COMMAND", value_parser = |text: &str| crate::suite::worker(text).map(|_| text.to_owned()))]
    pub worker: Vec<String>,
    /// The seed that all data is made from
    #[arg(long, default_value_t = 0, value_name = "N")]
    pub seed: u64,
    /// How many workers run at once [default: one for each core, or for each GPU backend]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub jobs: Option<u16>,
    /// Use this file in place of each backend's own expectations, or of the one that is named
    #[arg(long, value_name = "[BACKEND=]FILE")]
    pub expectations: Vec<String>,
    /// Run each case N times, and report those whose outcome varies
    #[arg(long, value_name = "N")]
    pub repeat: Option<NonZeroUsize>,
    /// How long one call may take [default: 20s, or 10m in the stress tier]
    #[arg(long, value_parser = duration, value_name = "TIME")]
    pub timeout: Option<Duration>,
    /// How much memory a worker may use [default: 4096, or what is free in the stress tier]
    #[arg(long, value_name = "MIB", value_parser = clap::value_parser!(u32).range(64..))]
    pub memory: Option<u32>,
    /// Use no worker process, for a debugger. A crash or a hang then ends the run
    #[arg(long)]
    pub in_process: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub(super) struct Output {
    #[arg(long, value_enum, default_value_t)]
    pub format: report::Format,
    /// Also save the run here, as JSON Lines
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Shrink known failures too, and give each cause a reproduction. `--format html` does this
    #[arg(long)]
    pub explain: bool,
    /// Give each case's time in the JSON, in all and inside the backend
    #[arg(long)]
    pub timings: bool,
    /// Show every operator, known failure and finding
    #[arg(long, short)]
    pub verbose: bool,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(super) enum Format {
    #[default]
    Human,
    Json,
}

fn tier(text: &str) -> Result<Tier, String> {
    serde_json::from_value(text.into())
        .map_err(|_| opconform_samples::unknown("tier", text, ["quick", "full", "stress"]))
}

fn shard(text: &str) -> Result<(u64, u64), &'static str> {
    let parsed =
        text.split_once('/').and_then(|(number, count)| Some((number.parse().ok()?, count.parse().ok()?)));
    parsed
        .filter(|&(number, count)| (1..=count).contains(&number))
        .ok_or("expected K/N with K from 1 to N, such as 1/4")
}

/// A bare number is seconds.
fn duration(text: &str) -> Result<Duration, String> {
    let duration = text
        .parse()
        .map(Duration::from_secs)
        .or_else(|_| humantime::parse_duration(text))
        .map_err(|error| error.to_string())?;
    if duration.is_zero() || duration.as_secs() > u32::MAX.into() {
        Err("expected a time such as 60s or 5m".into())
    } else {
        Ok(duration)
    }
}

impl Selection {
    /// Returns whether it leaves out some cases of the operators that it selects.
    pub fn is_filtered(&self) -> bool {
        self.filter() != Selector::default()
            || !self.case.is_empty()
            || self.max_elements.is_some()
            || self.shard.is_some()
    }

    pub fn filter(&self) -> Selector {
        Selector {
            dtypes: self.dtype.clone(),
            checks: self.check.clone(),
            any_tags: self.tag.clone(),
            no_tags: self.skip_tag.clone(),
            ..Selector::default()
        }
    }
}

impl Engine {
    /// Each file of `--expectations`, with its backend if it is for only one.
    pub fn expectation_files(&self) -> impl Iterator<Item = (Option<&str>, &Path)> {
        self.expectations.iter().map(|text| match text.split_once('=') {
            Some((backend, path)) if self.backend.iter().any(|name| name == backend) => {
                (Some(backend), Path::new(path))
            }
            _ => (None, Path::new(text)),
        })
    }

    /// Refuses options of which one would hide another.
    pub fn check(&self) -> anyhow::Result<()> {
        let (mut workers, mut files) = (BTreeSet::new(), BTreeSet::new());
        for (name, _) in self.worker.iter().filter_map(|text| text.split_once('=')) {
            anyhow::ensure!(workers.insert(name), "two workers are named `{name}`");
        }
        for (backend, _) in self.expectation_files() {
            anyhow::ensure!(
                files.insert(backend),
                "--expectations gives two files for {}",
                backend.unwrap_or("every backend")
            );
        }
        Ok(())
    }

    pub fn options(&self, program: &str, tier: Tier) -> Options {
        let free = || {
            sysinfo::System::new_with_specifics(
                sysinfo::RefreshKind::nothing().with_memory(sysinfo::MemoryRefreshKind::everything()),
            )
            .map_or(0, |system| system.available_memory())
                / 10
                * 8
        };
        let (time, memory) = if tier == Tier::Stress {
            (600, free() / u64::from(self.jobs.unwrap_or(1)))
        } else {
            (20, 4 << 30)
        };
        let flags = [
            ("--repeat", self.repeat.map(|count| count.to_string())),
            ("--timeout", self.timeout.map(|time| format!("{}ms", time.as_millis()))),
            ("--memory", self.memory.map(|memory| memory.to_string())),
        ];
        let (reruns, memory) = (
            self.repeat.map_or(0, |count| count.get() - 1),
            self.memory.map_or(memory, |mebibytes| u64::from(mebibytes) << 20),
        );
        Options {
            settings: Settings { seed: self.seed, tier, reruns, memory, ..Settings::default() },
            limits: Limits {
                time: self.timeout.unwrap_or(Duration::from_secs(time)),
                in_process: self.in_process,
            },
            jobs: self.jobs.map(usize::from),
            explains: false,
            named: Vec::new(),
            has_named_backends: !self.backend.is_empty(),
            program: program.into(),
            expectations: self
                .expectation_files()
                .map(|(backend, path)| (backend.unwrap_or_default().into(), path.display().to_string()))
                .collect(),
            repeated: flags
                .into_iter()
                .chain(self.worker.iter().map(|worker| ("--worker", Some(worker.clone()))))
                .filter_map(|(flag, value)| Some([flag.into(), value?]))
                .flatten()
                .collect(),
        }
    }
}

/// The options of a command line that gives none.
pub(crate) fn defaults(program: &str) -> Options {
    Engine::default().options(program, Tier::Quick)
}
