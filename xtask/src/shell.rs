//! Running cargo and other programs.

use std::{
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the workspace")
}

pub fn cargo(verb: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.args([verb, "--release", "--manifest-path"]).arg(root().join("Cargo.toml"));
    // `cargo run` set these for xtask. Build scripts that watch them would rebuild everything.
    env::vars_os()
        .filter(|(name, _)| {
            name.to_str()
                .is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        })
        .for_each(|(name, _)| _ = command.env_remove(name));
    command
}

/// Runs one of xtask's own Python scripts.
pub fn python(script: &str) -> Command {
    let mut command = Command::new(env::var_os("OPCONFORM_PYTHON").unwrap_or("python3".into()));
    command.arg(root().join("xtask/python").join(script));
    command
}

pub fn run(command: &mut Command) -> Result<()> {
    let status =
        command.status().with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(status.success(), "{} failed ({status})", command.get_program().display());
    Ok(())
}

/// What a program prints, if it succeeds.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(output.status.success(), "{} failed ({})", command.get_program().display(), output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// Builds the `opconform` binary with `cargo`, and returns where it is.
pub fn build(cargo: &mut Command) -> Result<PathBuf> {
    let messages = output(cargo.args(["--bin", "opconform", "--message-format", "json-render-diagnostics"]))?;
    let executable = |line: &str| {
        Some(serde_json::from_str::<serde_json::Value>(line).ok()?["executable"].as_str()?.into())
    };
    messages.lines().rev().find_map(executable).context("cargo built no binary")
}

pub fn opconform() -> Result<PathBuf> {
    build(&mut cargo("build"))
}
