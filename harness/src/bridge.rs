//! The bridge to `cargo test` and cargo-nextest. Use it through [`tests!`](crate::tests).

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

pub use insta;
use libtest_mimic::{Arguments, Completion, Failed, Trial};

use crate::{
    Suite, Symptom,
    case::Case,
    case_file, cli,
    event::Failed as FailedCase,
    expect::{Entry, Expectations},
    report::Format,
    run::{Options, Run, Work},
    suite::Adapter,
    target::{Target, WitnessResult},
};

/// Defines `main` for a test file with `harness = false`, from a [`Suite`](crate::Suite).
///
/// Each backend gets a test for each operator, a snapshot test for each known failure, a short fuzz
/// run, and a test for each case file. Both folders are relative to the crate, and these are the defaults:
///
/// ```no_run
/// opconform::tests!(opconform::Suite::new(), snapshots = "tests/snapshots", cases = "tests/cases");
/// ```
///
/// The test binary is also the command line: `cargo test --test NAME -- opconform run --op add`.
#[macro_export]
macro_rules! tests {
    ($suite:expr $(,)?) => {
        $crate::tests!($suite, snapshots = "tests/snapshots", cases = "tests/cases");
    };
    ($suite:expr, snapshots = $snapshots:literal, cases = $cases:literal $(,)?) => {
        fn main() -> ::std::process::ExitCode {
            // This must expand here: insta finds the workspace from where its macro stands.
            fn snapshot(name: &str, text: &str) {
                let mut settings = $crate::bridge::insta::Settings::clone_current();
                settings.set_snapshot_path(concat!(env!("CARGO_MANIFEST_DIR"), "/", $snapshots));
                settings.set_prepend_module_to_snapshot(false);
                settings.set_omit_expression(true);
                settings.bind(|| $crate::bridge::insta::assert_snapshot!(name, text));
            }
            let cases = concat!(env!("CARGO_MANIFEST_DIR"), "/", $cases);
            $crate::bridge::main($suite, env!("CARGO_CRATE_NAME"), cases.as_ref(), snapshot)
        }
    };
}

#[derive(Clone, Copy)]
struct Bench {
    suite: &'static Suite,
    adapter: &'static Adapter,
    expectations: &'static Expectations,
    options: &'static Options,
}

impl Bench {
    fn start(self) -> Result<Target<'static>, String> {
        Target::start(self.suite, self.adapter, self.expectations.clone(), self.options)
            .map_err(|why| format!("{} is unavailable: {why}", self.adapter.name))
    }

    /// A test that compares nothing fails if `must_compare` is true, and is ignored otherwise.
    fn run(self, work: Work, must_compare: bool) -> Result<Completion, Failed> {
        let mut text = anstream::StripStream::new(Vec::new());
        let mut reporter = Format::Human.reporter(&mut text, false);
        let summary =
            Run::execute(self.suite, self.options, &work, &mut [self.start()?], Vec::new(), &mut *reporter)?;
        drop(reporter);
        match summary.exit_code {
            0 => Ok(Completion::Completed),
            2 if summary.uncompared == 0 && !must_compare => {
                Ok(Completion::ignored_with("every case is skipped"))
            }
            _ => Err(String::from_utf8_lossy(&text.into_inner()).into()),
        }
    }

    fn snapshot(self, entry: &Entry, witness: &Case, assert: fn(&str, &str)) -> Result<Completion, Failed> {
        let mut target = self.start()?;
        if !target.expectations.entries.iter().any(|other| other.name == entry.name) {
            return Ok(Completion::ignored_with("the entry is for another version, device or processor"));
        }
        let failure = match target.run_witness(entry, witness, None)? {
            WitnessResult::Confirmed(confirmed) => {
                confirmed.case.failure.ok_or("the witness has no failure")?
            }
            WitnessResult::Stale(why) => return Err(format!("the entry is stale: {why}").into()),
        };
        assert(&format!("{}__{}", self.adapter.name, entry.name), &rendered(entry, witness, &failure));
        Ok(Completion::Completed)
    }

    fn trials(self, cases: &Path, snapshot: fn(&str, &str)) -> Vec<Trial> {
        let (backend, places) =
            (self.adapter.name, self.suite.matching(&[]).unwrap_or_else(|why| panic!("{why}")).into_iter());
        let trial = |name: &str, work: Work, must_compare: bool| {
            Trial::ignorable_test(format!("{backend}::{name}"), move || self.run(work, must_compare))
        };
        let op_trial = |op_index: usize| {
            let name = self.suite.ops()[op_index].name();
            trial(name, Work::Catalogue(vec![op_index]), self.suite.usual.iter().any(|only| only == name))
        };
        let mut trials: Vec<Trial> = places.clone().map(op_trial).collect();
        // This is what fails for a backend that implements nothing.
        trials.push(trial("fuzz", Work::fuzz_briefly(places.collect()), true));
        for (entry, witness) in
            self.expectations.entries.iter().filter_map(|entry| Some((entry, entry.witness.as_ref()?)))
        {
            trials.push(Trial::ignorable_test(
                format!("{backend}::{}::known::{}", witness.op.name(), entry.name),
                move || self.snapshot(entry, witness, snapshot),
            ));
        }
        let mut files: Vec<PathBuf> = cases
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|file| file.path())
            .filter(|path| path.extension() == Some("jsonl".as_ref()))
            .collect();
        files.sort();
        trials.extend(files.into_iter().map(|path| {
            Trial::ignorable_test(
                format!("{backend}::cases::{}", path.file_stem().unwrap_or_default().display()),
                move || {
                    let (files, mut given) = (vec![path], Vec::new());
                    case_file::read_all(self.suite, &files, |case, _| given.push(case))
                        .map_err(|error| format!("{error:#}"))?;
                    self.run(Work::Given(given, files), false)
                },
            )
        }));
        trials
    }
}

/// A known failure, with nothing in it that depends on the machine: a wrong value may be garbage or
/// rounding noise, and a dead process's last words may hold addresses.
fn rendered(entry: &Entry, witness: &Case, failure: &FailedCase) -> String {
    let expected = match &witness.checked.verdict {
        Err(violation) => format!("an error: {violation}"),
        Ok(signature) => {
            let answer = witness.op.answer(&witness.checked.call, signature);
            answer
                .outputs
                .iter()
                .zip(&signature.outputs)
                .map(|(values, meta)| values.tensor(meta).to_string())
                .collect::<Vec<_>>()
                .join(", ")
        }
    };
    let detail = match failure.fails {
        Symptom::Shape | Symptom::Dtype | Symptom::NoGradient | Symptom::Refused | Symptom::Panic => {
            format!(": {}", failure.message.lines().next().unwrap_or_default())
        }
        _ => String::new(),
    };
    format!(
        "{}: {}\n\ncall      {}\nexpected  {expected}\nactual    {}{detail}",
        entry.kind.name(),
        entry.reason,
        witness.brief(),
        failure.fails.describe()
    )
}

pub fn main(suite: Suite, test_name: &str, cases: &Path, snapshot: fn(&str, &str)) -> ExitCode {
    let (suite, program) = (suite.serve_if_asked(), format!("cargo test --test {test_name} -- opconform"));
    if std::env::args_os().nth(1).is_some_and(|word| word == "opconform") {
        return cli::main(suite, &program, std::env::args_os().skip(1));
    }
    let suite: &'static Suite = Box::leak(Box::new(suite));
    // The test runner already runs tests side by side.
    let options = Box::leak(Box::new(Options { jobs: Some(1), ..cli::defaults(&program) }));
    let mut trials = Vec::new();
    for adapter in suite.backends.iter().filter(|adapter| !adapter.by_name_only) {
        match Expectations::load(suite, adapter.name, &adapter.expected, true) {
            Ok(expectations) => trials.extend(
                Bench { suite, adapter, expectations: Box::leak(Box::new(expectations)), options }
                    .trials(cases, snapshot),
            ),
            // As each operator's failure, so that no filter hides it.
            Err(error) => trials.extend(suite.ops().iter().map(|op| {
                let message = format!("{error:#}");
                Trial::test(format!("{}::{}", adapter.name, op.name()), move || Err(message.into()))
            })),
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
