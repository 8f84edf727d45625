//! Sets `CANDLE_VERSION` and `BURN_VERSION`, because neither library exports its version.
//!
//! The versions come from the lockfile of the workspace that is being built, which is another project's
//! when this package is a dependency. Cargo does not tell a build script where that workspace is. Where it
//! cannot be inferred, the versions are `unknown`.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let root = find_enclosing_workspace().or_else(find_dependent_workspace);
    let lockfile_path = root.map(|root| root.join("Cargo.lock")).filter(|path| path.is_file());
    // A missing file would count as changed on every build.
    if let Some(path) = &lockfile_path {
        println!("cargo::rerun-if-changed={}", path.display());
    }
    let lockfile = lockfile_path.and_then(|path| fs::read_to_string(path).ok()).unwrap_or_default();
    for (variable, dependency) in [("CANDLE_VERSION", "candle-core"), ("BURN_VERSION", "burn")] {
        let version = find_dependency_version(&lockfile, dependency).unwrap_or("unknown");
        println!("cargo::rustc-env={variable}={version}");
    }
}

/// The root of the workspace that is being built, if this package lies inside it.
///
/// Cargo then gives rustc a source path relative to that root, and otherwise an absolute one. This holds
/// for any target directory, and for `cargo install --git` and `--path`.
fn find_enclosing_workspace() -> Option<PathBuf> {
    let source_path = Path::new(file!());
    let absolute_path = Path::new(&env::var_os("CARGO_MANIFEST_DIR")?).join("build.rs");
    if source_path.is_absolute() || !absolute_path.ends_with(source_path) {
        return None;
    }
    absolute_path.ancestors().nth(source_path.components().count()).map(Path::to_path_buf)
}

/// The root of the workspace that depends on this package, if the build uses its default target directory.
///
/// Any other target directory may be shared, and Cargo would reuse this script's output for a workspace
/// with another lockfile. That reuse goes undetected in one setup: a second workspace that is pointed at this
/// one's target directory by `--target-dir` or a configuration file, after this one was built.
fn find_dependent_workspace() -> Option<PathBuf> {
    let mut configured_directories = Vec::new();
    for variable in ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"] {
        println!("cargo::rerun-if-env-changed={variable}");
        configured_directories.extend(env::var_os(variable));
    }
    let output_directory = PathBuf::from(env::var_os("OUT_DIR")?);
    let root = find_lockfile_directory(&output_directory)?;
    if !output_directory.starts_with(root.join("target")) {
        return None;
    }
    // One workspace may build into another's target directory. `PWD` is where Cargo was started.
    let working_directory = env::var_os("PWD").map(PathBuf::from);
    let is_confirmed = match working_directory.as_deref().and_then(find_lockfile_directory) {
        Some(working_root) => working_root.canonicalize().ok()? == root.canonicalize().ok()?,
        None => configured_directories.is_empty(),
    };
    is_confirmed.then(|| root.to_path_buf())
}

fn find_lockfile_directory(start: &Path) -> Option<&Path> {
    start.ancestors().find(|directory| directory.join("Cargo.lock").is_file())
}

/// The version of `dependency` that `lockfile` resolves for this package.
fn find_dependency_version<'a>(lockfile: &'a str, dependency: &str) -> Option<&'a str> {
    let own_entry = find_unique_package(lockfile, env!("CARGO_PKG_NAME"))?;
    // Each item is `"name"`, or `"name version ..."` where the lockfile has several packages of that name.
    let mut items = own_entry.lines().filter_map(|line| line.trim().strip_prefix('"')?.strip_suffix("\","));
    let item = items.find(|item| item.split(' ').next() == Some(dependency))?;
    item.split(' ').nth(1).or_else(|| get_field(find_unique_package(lockfile, dependency)?, "version"))
}

/// The text of the `[[package]]` table called `name`, if there is exactly one.
fn find_unique_package<'a>(lockfile: &'a str, name: &str) -> Option<&'a str> {
    // Cutting at every table header leaves out `[[patch.unused]]`, whose packages are not built.
    let tables = lockfile.split("\n[").filter(|table| table.starts_with("[package]]"));
    let mut matches = tables.filter(|table| get_field(table, "name") == Some(name));
    matches.next().filter(|_| matches.next().is_none())
}

fn get_field<'a>(table: &'a str, key: &str) -> Option<&'a str> {
    table.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(" = \"")?.strip_suffix('"'))
}
