//! Hands a command to an optimised `opconform` that has the features which its backends need.

use std::{os::unix::process::CommandExt, process::Command};

use anyhow::Result;

use crate::shell;

pub fn forward(command: &str, args: &[String]) -> Result<()> {
    let mut cargo = shell::cargo("build");
    for (backend, feature) in [
        ("burn-flex", "opconform-backends/burn"),
        ("candle-cuda", "opconform-backends/cuda"),
        ("candle-metal", "opconform-backends/metal"),
    ] {
        // `baseline --from` starts no backend, and may well be on a machine that could not build one.
        let starts_backend = !args.iter().any(|arg| arg.split('=').next() == Some("--from"));
        if starts_backend && args.iter().flat_map(|arg| arg.split([',', '='])).any(|word| word == backend) {
            cargo.args(["--features", feature]);
        }
    }
    // In this process's place, so that signals and the exit code are its own.
    Err(Command::new(shell::build(&mut cargo)?)
        .arg(command)
        .args(args)
        .env("OPCONFORM_COMMAND", "cargo xtask")
        .exec()
        .into())
}
