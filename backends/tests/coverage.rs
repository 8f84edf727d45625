//! Holds the catalogue against Core ATen and against candle's API.

use std::{collections::BTreeSet, env, fs, path::Path, process::Command};

use serde_json::Value;
use toml::Table;

fn lists(section: &str) -> Table {
    let file: Table = include_str!("../../fixtures/coverage.toml").parse().unwrap();
    file[section].as_table().unwrap().clone()
}

/// Checks that each of `names` that is not `known` has exactly one entry, and that no entry is stray.
fn check(lists: &Table, names: &BTreeSet<String>, known: impl Fn(&str) -> bool) {
    let (suite, [covered, left_out]) =
        (opconform_backends::suite(), ["covered", "left_out"].map(|key| lists[key].as_table().unwrap()));
    let words = |value: &toml::Value| {
        value.as_str().unwrap().split_whitespace().map(String::from).collect::<Vec<_>>()
    };
    covered.values().flat_map(words).for_each(|op| _ = suite.find_op(&op).unwrap());
    let listed: BTreeSet<String> = covered.keys().cloned().chain(left_out.values().flat_map(words)).collect();
    let missing: Vec<_> = names.difference(&listed).filter(|name| !known(name)).collect();
    assert!(missing.is_empty(), "neither covered nor left out: {missing:?}");
    assert!(listed.is_subset(names), "no such names: {:?}", listed.difference(names));
}

#[test]
fn each_core_aten_name_is_covered_or_left_out_with_a_reason() {
    let (lists, suite) = (lists("core_aten"), opconform_backends::suite());
    let names: BTreeSet<String> =
        lists["names"].as_str().unwrap().split_whitespace().map(String::from).collect();
    assert_eq!(names.len(), 164);
    check(&lists, &names, |name| suite.find_op(name).is_ok());
}

/// The output of `cargo metadata` for the workspace.
fn query_metadata() -> Value {
    let output = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
        .args(["metadata", "--format-version", "1", "--offline", "--filter-platform", "host-tuple"])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    assert!(output.status.success(), "`cargo metadata` failed: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// The concatenated sources of `modules` of the dependency `package_name`.
fn read_sources(metadata: &Value, package_name: &str, modules: &[&str]) -> String {
    let packages = metadata["packages"].as_array().unwrap();
    let matches: Vec<&Value> = packages.iter().filter(|package| package["name"] == package_name).collect();
    assert_eq!(matches.len(), 1, "expected one package named `{package_name}` in `cargo metadata`");
    let source_directory = Path::new(matches[0]["manifest_path"].as_str().unwrap()).with_file_name("src");
    let read_module = |module| fs::read_to_string(source_directory.join(format!("{module}.rs"))).unwrap();
    modules.iter().map(read_module).collect()
}

#[test]
fn each_candle_function_is_covered_or_left_out_with_a_reason() {
    let metadata = query_metadata();
    let (core, nn) = (
        read_sources(&metadata, "candle-core", &["tensor", "tensor_cat", "conv", "sort"]),
        read_sources(&metadata, "candle-nn", &["ops", "loss", "rotary_emb", "encoding"]),
    );
    let starts = [
        "pub fn ",
        "pub unsafe fn ",
        "unary_op!(",
        "binary_op!(",
        "binary_op_scalar!(",
        "broadcast_binary_op!(",
    ];
    let name = |line: &str| {
        starts
            .iter()
            .find_map(|start| line.strip_prefix(start)?.split(['(', '<', ',']).next().map(String::from))
    };
    let methods = core.lines().filter_map(|line| line.strip_prefix("    "));
    let names: BTreeSet<String> = methods.chain(nn.lines()).filter_map(name).collect();
    assert!(names.len() > 180, "{names:?}");
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/candle/ops")).unwrap();
    let adapter: String = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    check(&lists("candle"), &names, |name| {
        [".", "::"].iter().any(|before| adapter.contains(&format!("{before}{name}(")))
    });
}
