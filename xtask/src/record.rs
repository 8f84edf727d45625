//! Rewrites the answers of PyTorch that `cargo test` checks the reference against.

use std::process::Command;

use anyhow::Result;

use crate::shell;

pub fn run() -> Result<()> {
    let file = shell::root().join("fixtures/torch-answers.jsonl");
    shell::run(Command::new(shell::opconform()?).arg("record").arg(file).args([
        "--force",
        "--backend",
        "torch-cpu",
        "--tier",
        "full",
        "--max-elements",
        "36",
        "--per-op",
        "36",
    ]))
}
