//! Checks the reference on samples that this project did not write: PyTorch's own.

use std::{fs, process::Command};

use anyhow::Result;

use crate::shell;

pub fn run() -> Result<()> {
    let (opconform, folder) = (shell::opconform()?, shell::root().join("target/op-db"));
    fs::create_dir_all(&folder)?;
    let cases = folder.join("cases.jsonl");
    shell::run(shell::python("op_db.py").args([&opconform, &cases]))?;
    shell::run(Command::new(&opconform).arg("replay").arg(&cases).args(["--backend", "reference"]))
}
