//! Builds candle's CUDA backend on a machine that needs no GPU, and packs it for one that has no Rust.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::shell;

const PACKAGES: &str = "cuda-version=13.0 cuda-nvcc-tools cuda-nvcc-impl cuda-cudart-dev cuda-cudart-static cuda-driver-dev cuda-nvrtc-dev libcublas-dev libcurand-dev cuda-cccl";

/// The CUDA toolkit from conda-forge, installed on first use.
fn toolkit() -> Result<PathBuf> {
    let prefix = env::home_dir().context("there is no home folder")?.join(".cache/opconform/cuda");
    if !prefix.join("bin/nvcc").exists() {
        shell::run(
            Command::new("micromamba")
                .args(["create", "-y", "-c", "conda-forge", "-p"])
                .arg(&prefix)
                .args(PACKAGES.split(' ')),
        )?;
    }
    Ok(prefix)
}

/// With the toolkit's stub for a driver, the binary must load and say that it found no device.
fn check_without_device(launcher: &Path, libraries: &[PathBuf; 3]) -> Result<()> {
    let stub = tempfile::tempdir()?;
    symlink(libraries[1].join("libcuda.so"), stub.path().join("libcuda.so.1"))?;
    let path = env::join_paths([stub.path(), &libraries[0], &libraries[2]])?;
    let output = Command::new(launcher)
        .args(["run", "--backend", "candle-cuda", "--op", "add"])
        .env("LD_LIBRARY_PATH", path)
        .output()?;
    let message = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.code() == Some(3) && message.contains("no usable cuda device"),
        "with no device it gave {}: {message}",
        output.status
    );
    print!("With no device: {message}");
    Ok(())
}

pub fn run() -> Result<()> {
    let (prefix, target) = (toolkit()?, shell::root().join("target"));
    let root = prefix.join("targets/x86_64-linux");
    let libraries = [root.join("lib"), root.join("lib/stubs"), prefix.join("lib")];
    let mut cargo = shell::cargo("build");
    cargo.args(["--features", "opconform-backends/cuda", "--target-dir"]).arg(target.join("cuda"));
    cargo.env(
        "PATH",
        env::join_paths(
            [prefix.join("bin")]
                .into_iter()
                .chain(env::split_paths(&env::var_os("PATH").unwrap_or_default())),
        )?,
    );
    cargo.env("CUDA_ROOT", &root).env("CUDA_PATH", &root).env("LIBRARY_PATH", env::join_paths(&libraries)?);
    cargo.env("CUDA_COMPUTE_CAP", env::var_os("CUDA_COMPUTE_CAP").unwrap_or("90".into()));
    let binary = shell::build(&mut cargo)?;

    let (staging, archive) = (tempfile::tempdir()?, target.join("opconform-cuda.tar.gz"));
    let folder = staging.path().join("opconform-cuda");
    fs::create_dir(&folder)?;
    shell::run(Command::new("strip").arg(binary).arg("-o").arg(folder.join("opconform.bin")))?;
    fs::copy(shell::root().join("xtask/launch-cuda.sh"), folder.join("opconform"))?;
    fs::copy(shell::root().join("xtask/run-within.sh"), folder.join("run-within"))?;
    check_without_device(&folder.join("opconform"), &libraries)?;
    shell::run(
        Command::new("tar").arg("-czf").arg(&archive).arg("-C").arg(staging.path()).arg("opconform-cuda"),
    )?;
    println!("Packed {} ({} MB)", archive.display(), fs::metadata(&archive)?.len() / 1_000_000);
    Ok(())
}
