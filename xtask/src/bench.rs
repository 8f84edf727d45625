//! Times the harness, beside PyTorch's OpInfo doing the same job. docs/speed.md gives the method.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::shell;

/// The peer's operators and dtypes.
const SMALL: &str = "run --op abs,add,amax,amin,argmax,cat,clamp,cos,eq,exp,log,maximum,mean,neg,sigmoid,sin,sqrt,sub,sum,tanh,where \
                     --dtype f32,f64,i64 --check forward --tier full --max-elements 768 --jobs 1";

struct Bench {
    opconform: PathBuf,
    folder: tempfile::TempDir,
}

/// The least of a few runs, in seconds.
fn fastest(runs: usize, command: &mut Command) -> Result<f64> {
    let once = |_| {
        let start = Instant::now();
        let status = command.stdout(Stdio::null()).status()?;
        ensure!(matches!(status.code(), Some(0 | 1)), "{command:?} failed");
        Ok(start.elapsed().as_secs_f64())
    };
    (0..runs).map(once).try_fold(f64::INFINITY, |least, seconds| Ok(least.min(seconds?)))
}

/// The same command, with it and all that it starts on one core.
fn on_one_core(command: &Command) -> Command {
    let mut pinned = Command::new("taskset");
    pinned.args(["-c", "0"]).arg(command.get_program()).args(command.get_args());
    command.get_current_dir().into_iter().for_each(|folder| _ = pinned.current_dir(folder));
    pinned
}

fn number(json: &Value, key: &str) -> f64 {
    json[key].as_f64().unwrap_or(0.0)
}

fn row(work: &str, ours: String, peer: String, ratio: f64, target: u32) {
    println!("| {work} | {ours} | {peer} | {ratio:.1}x | {target}x |");
}

impl Bench {
    fn command(&self, args: &str) -> Command {
        let mut command = Command::new(&self.opconform);
        command.args(args.split_whitespace()).current_dir(&self.folder);
        command
    }

    fn cases(&self, args: &str) -> Result<Vec<Value>> {
        let lines = shell::output(&mut self.command(&format!("{args} --format json --timings")))?;
        Ok(lines
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|event| event["type"] == "case" && event["outcome"] != "skip")
            .collect())
    }

    fn small_cases(&self, peer: &Value) -> Result<()> {
        let cases = self.cases(SMALL)?;
        let mean = cases.iter().map(|case| number(case, "elements")).sum::<f64>() / cases.len() as f64;
        let (ours, theirs) = (
            cases.len() as f64 / fastest(5, &mut on_one_core(&self.command(SMALL)))?,
            number(peer, "cases_per_second"),
        );
        let work = format!(
            "Small cases a second on one core (mean output {mean:.0} elements; the peer's {:.0})",
            number(peer, "mean_output_elements")
        );
        row(&work, format!("{ours:.0}"), format!("{theirs:.0}"), ours / theirs, 40);
        Ok(())
    }

    fn large_case(&self, name: &str, peer: &Value, target: u32, args: Value) -> Result<()> {
        let op = name.split('_').next().context("a name has an operator")?;
        fs::write(self.folder.path().join("large.jsonl"), json!({"op": op, "args": args}).to_string())?;
        let own = |_| {
            self.cases("replay large.jsonl")
                .map(|cases| number(&cases[0], "seconds") - number(&cases[0], "backend_seconds"))
        };
        let (ours, theirs) = (
            (0..3).map(own).collect::<Result<Vec<f64>>>()?.into_iter().fold(f64::INFINITY, f64::min),
            number(peer, &format!("seconds_{name}")),
        );
        row(
            &format!("`{name}`, less the time inside the backend"),
            format!("{ours:.3} s"),
            format!("{theirs:.3} s"),
            theirs / ours,
            target,
        );
        Ok(())
    }

    fn against_the_peer(&self) -> Result<()> {
        let peer: Value = serde_json::from_str(&shell::output(&mut shell::python("opinfo_rate.py"))?)?;
        println!("| Work | opconform | OpInfo | Ratio | Target |\n|---|---|---|---|---|");
        self.small_cases(&peer)?;
        let (ours, theirs) = (
            fastest(5, &mut self.command("run --op add"))?,
            fastest(2, shell::python("opinfo_rate.py").arg("add"))?,
        );
        row(
            "Whole process to the verdict on `add`",
            format!("{ours:.3} s"),
            format!("{theirs:.2} s"),
            theirs / ours,
            20,
        );
        let square = |size: usize, seed: u32| json!({"dtype": "f32", "shape": [size, size], "fill": "uniform", "seed": seed});
        self.large_case(
            "add_4096x4096",
            &peer,
            3,
            json!({"input": square(4096, 1), "other": square(4096, 2)}),
        )?;
        self.large_case("exp_4096x4096", &peer, 3, json!({"input": square(4096, 1)}))?;
        self.large_case("sum_4096x4096_dim0", &peer, 1, json!({"input": square(4096, 1), "dim": 0}))?;
        self.large_case("matmul_1024", &peer, 1, json!({"input": square(1024, 1), "other": square(1024, 2)}))
    }

    fn commands(&self) -> Result<()> {
        let (answers, folder): (_, &Path) =
            (fs::read_to_string(shell::root().join("fixtures/torch-answers.jsonl"))?, self.folder.path());
        for (name, times) in [("usual", 1), ("tenfold", 10)] {
            fs::write(folder.join(format!("{name}.jsonl")), answers.repeat(times))?;
            fastest(1, &mut self.command(&format!("fuzz --cases {} --output {name}.run", 20_000 * times)))?;
        }
        println!("\n| Command | Usual | Ten times that |\n|---|---|---|");
        let pairs = [
            ("`run`: quick, full", "run", "run --tier full"),
            ("`fuzz`: 10,000 cases", "fuzz --cases 10000", "fuzz --cases 100000"),
            (
                "`explain`: a failing sum of 4,096",
                "explain sum/bf16/rank1+input.dim-1.4096+all.ones",
                "explain sum/bf16/rank1+input.dim-1.65539+all.ones",
            ),
            ("`replay`: the recorded answers", "replay usual.jsonl", "replay tenfold.jsonl"),
            ("`report`: 20,000 cases", "report usual.run", "report tenfold.run"),
            (
                "`fuzz` on torch-cpu: 10,000 cases",
                "fuzz --backend torch-cpu --cases 10000",
                "fuzz --backend torch-cpu --cases 100000",
            ),
        ];
        for (name, usual, tenfold) in pairs {
            println!(
                "| {name} | {:.2} s | {:.2} s |",
                fastest(1, &mut self.command(usual))?,
                fastest(1, &mut self.command(tenfold))?
            );
        }
        Ok(())
    }

    fn slowest_operators(&self) -> Result<()> {
        let mut seconds = BTreeMap::<String, [f64; 2]>::new();
        for case in self.cases("run")? {
            let total = seconds.entry(case["op"].as_str().unwrap_or_default().into()).or_default();
            *total = [total[0] + number(&case, "seconds"), total[1] + number(&case, "backend_seconds")];
        }
        let mut seconds: Vec<_> = seconds.into_iter().collect();
        seconds.sort_by(|a, b| b.1[0].total_cmp(&a.1[0]));
        println!("\n| Slowest in the quick tier | In all | In the backend |\n|---|---|---|");
        seconds
            .iter()
            .take(6)
            .for_each(|(op, [all, backend])| println!("| `{op}` | {all:.2} s | {backend:.2} s |"));
        Ok(())
    }
}

pub fn run(peer_only: bool) -> Result<()> {
    let bench = Bench { opconform: shell::opconform()?, folder: tempfile::tempdir()? };
    bench.against_the_peer()?;
    if peer_only { Ok(()) } else { bench.commands().and_then(|()| bench.slowest_operators()) }
}
