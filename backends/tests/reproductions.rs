//! Compiles the printed Rust reproductions against the library alone, and runs them.

mod common;

use std::{collections::BTreeSet, env, fs, path::Path, process::Command, sync::LazyLock};

use serde_json::Value;

/// Cargo's JSON messages for the build of this test, which name the files of every dependency.
static BUILD_MESSAGES: LazyLock<Vec<Value>> = LazyLock::new(query_build_messages);

/// Repeats this test's build from the workspace root, with its features and profile so that nothing is rebuilt.
fn query_build_messages() -> Vec<Value> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo
        .args(["test", "--no-run", "--test", env!("CARGO_CRATE_NAME"), "--message-format", "json"])
        .args(["--profile", get_profile_name()])
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap());
    let features = [
        ("burn", cfg!(feature = "burn")),
        ("cuda", cfg!(feature = "cuda")),
        ("metal", cfg!(feature = "metal")),
    ];
    for (feature, is_enabled) in features {
        if is_enabled {
            cargo.args(["--features", &format!("{}/{feature}", env!("CARGO_PKG_NAME"))]);
        }
    }
    // Cargo set these for this test. Build scripts that watch them would rebuild everything.
    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") || name == "OUT_DIR" {
            cargo.env_remove(name);
        }
    }
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{cargo:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect()
}

/// The profile that this test was built with. Binaries are in a directory named after it.
fn get_profile_name() -> &'static str {
    let directory = Path::new(env!("CARGO_BIN_EXE_opconform")).parent().unwrap();
    match directory.file_name().unwrap().to_str().unwrap() {
        "debug" => "test",
        name => name,
    }
}

/// The strings of the array `message[key]`, which only some kinds of message have.
fn get_strings<'a>(message: &'a Value, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    message[key].as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// The `-L` flags for the directory of every crate and native library of the build.
fn list_search_flags() -> BTreeSet<String> {
    let mut flags = BTreeSet::new();
    for message in BUILD_MESSAGES.iter() {
        let directories = get_strings(message, "filenames").filter_map(|file| Path::new(file).parent());
        flags.extend(directories.map(|directory| format!("-Ldependency={}", directory.display())));
        flags.extend(get_strings(message, "linked_paths").map(|path| format!("-L{path}")));
    }
    flags
}

/// The `--extern` flags of each build of `crate_name`. Each names the rlib and the rmeta, because an rlib
/// need not embed its metadata.
fn list_builds(crate_name: &str) -> Vec<Vec<String>> {
    let format_flags = |message: &Value| {
        get_strings(message, "filenames").map(|file| format!("--extern={crate_name}={file}")).collect()
    };
    let builds: Vec<Vec<String>> = BUILD_MESSAGES
        .iter()
        .filter(|message| message["reason"] == "compiler-artifact" && message["target"]["name"] == crate_name)
        .map(format_flags)
        .collect();
    assert!(!builds.is_empty(), "cargo reported no artifact of the crate `{crate_name}`");
    builds
}

/// The `--extern` flags of each combination of one build of each of `crates`. A crate has a second build
/// if a procedural macro or a build script uses it too, and Cargo's messages do not say which is which.
fn list_extern_combinations(crates: &[&str]) -> Vec<Vec<String>> {
    crates.iter().fold(vec![Vec::new()], |combinations, crate_name| {
        let builds = list_builds(crate_name);
        combinations
            .iter()
            .flat_map(|flags| builds.iter().map(move |build| [flags.as_slice(), build].concat()))
            .collect()
    })
}

fn each_fails_as_stated(backend: &str, expectations: &str, crates: &[&str]) {
    let (all, folder) = (common::reproductions(backend, expectations), tempfile::tempdir().unwrap());
    let (source, binary) = (folder.path().join("reproductions.rs"), folder.path().join("reproductions"));
    let modules =
        all.iter().enumerate().map(|(i, reproduction)| format!("mod r{i} {{\n{}}}\n", reproduction.program));
    fs::write(&source, modules.collect::<String>()).unwrap();
    let mut errors = String::new();
    let compiled = list_extern_combinations(crates).into_iter().any(|externs| {
        let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
        rustc.args(["--edition", "2024", "--test", "-C", "overflow-checks=off"]).args(list_search_flags());
        let output = rustc.args(externs).arg(&source).arg("-o").arg(&binary).output().unwrap();
        errors += &String::from_utf8_lossy(&output.stderr);
        output.status.success()
    });
    assert!(compiled && all.len() > 40, "{errors}");
    let shows = |(i, reproduction): (usize, &common::Reproduction)| {
        let test = ["--exact", "--nocapture", &format!("r{i}::reproduction")];
        let output = Command::new(&binary).args(test).env("RUST_BACKTRACE", "0").output().unwrap();
        reproduction.mismatch(&output)
    };
    let wrong: Vec<String> = all.iter().enumerate().filter_map(shows).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn candle() {
    each_fails_as_stated(
        "candle-cpu",
        include_str!("../src/candle/candle.toml"),
        &["candle_nn", "candle_core", "half"],
    );
}

#[cfg(feature = "burn")]
#[test]
fn burn() {
    each_fails_as_stated("burn-flex", include_str!("../src/burn/burn-flex.toml"), &["burn"]);
}
