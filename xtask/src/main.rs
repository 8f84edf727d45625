//! `cargo xtask`: the `opconform` command in an optimised build, and the repository's chores.

mod bench;
mod conformance;
mod findings;
mod op_db;
mod pack_cuda;
mod record;
mod shell;
mod support;

use std::process::ExitCode;

const USAGE: &str = "\
Usage: cargo xtask COMMAND [ARGS]

  conformance ARGS   opconform run ARGS
  replay, fuzz, explain, list, baseline, witness, record, report, diff
                     the opconform command of that name
  faults [--quick] [--masking BACKEND] [OP...]
                     plant faults, and count those that are caught
  findings           rewrite docs/findings.md
  support [FILE...]  rewrite docs/support.md, from these saved runs or from a new one
  bench [--peer]     time the harness; with --peer, only what is set beside PyTorch's OpInfo
  op-db              replay PyTorch's own samples on the reference
  record-torch       rewrite the recorded answers in fixtures/
  pack-cuda          build and pack a CUDA binary for a machine with no Rust

bench, op-db, record-torch and support need PyTorch in the interpreter that OPCONFORM_PYTHON names.";

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let result = match args.split_first().map(|(command, rest)| (command.as_str(), rest)) {
        None | Some(("help" | "--help" | "-h", _)) => {
            println!("{USAGE}");
            return ExitCode::SUCCESS;
        }
        Some(("conformance", rest)) => conformance::forward("run", rest),
        Some(("faults", ops)) => shell::run(shell::cargo("run").args(["--bin", "faults", "--"]).args(ops)),
        Some(("bench", [])) => bench::run(false),
        Some(("bench", [flag])) if flag == "--peer" => bench::run(true),
        Some(("findings", [])) => findings::run(),
        Some(("support", saved_runs)) => support::run(saved_runs),
        Some(("op-db", [])) => op_db::run(),
        Some(("record-torch", [])) => record::run(),
        Some(("pack-cuda", [])) => pack_cuda::run(),
        Some((chore @ ("bench" | "findings" | "op-db" | "record-torch" | "pack-cuda"), _)) => {
            Err(anyhow::anyhow!("`{chore}` does not take these arguments"))
        }
        Some((command, rest)) => conformance::forward(command, rest),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        },
        |()| ExitCode::SUCCESS,
    )
}
