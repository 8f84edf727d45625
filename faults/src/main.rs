//! Measures the suite with planted faults. `cargo xtask faults` runs it.

mod applies;
mod backend;
mod detection;
mod masking;
mod planted;

use std::{num::NonZeroUsize, process::ExitCode};

use clap::Parser;

use crate::backend::Op;

/// Plants each fault in each operator that it applies to, and counts those that are caught.
#[derive(Parser)]
struct Args {
    /// Only these operators
    ops: Vec<String>,
    /// Only every Nth operator
    #[arg(long, value_name = "N", default_value = "1")]
    every: NonZeroUsize,
    /// Do not try the full tier on the faults that the quick tier misses
    #[arg(long, conflicts_with = "masking")]
    quick: bool,
    /// Count the faults that this backend's bundled expectations would hide
    #[arg(long, value_name = "BACKEND")]
    masking: Option<String>,
    /// The seed of the cases, for --masking
    #[arg(long, default_value_t = 0, requires = "masking")]
    seed: u64,
}

fn run(args: &Args, suite: &opconform::Suite) -> Result<bool, String> {
    let named: Vec<Op> = args.ops.iter().map(|name| suite.find_op(name)).collect::<Result<_, _>>()?;
    let ops = if named.is_empty() { suite.ops() } else { &named };
    let ops: Vec<Op> = ops.iter().copied().step_by(args.every.get()).collect();
    match &args.masking {
        Some(backend) => masking::measure_masking(suite, &ops, backend, args.seed),
        None => Ok(detection::measure_detection(suite, &ops, args.quick)),
    }
}

fn main() -> ExitCode {
    let suite = opconform::masking::serve_if_asked(opconform_backends::suite());
    match run(&Args::parse(), &suite) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(message) => {
            eprintln!("error: {message}");
            ExitCode::from(2)
        }
    }
}
