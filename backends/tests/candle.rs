//! The bundled binary on the reference and on candle, end to end.

mod common;

use std::{fs, process::Command};

use common::opconform;
use serde_json::Value;

fn events(args: &str, code: i32, kind: &str) -> Vec<Value> {
    let (actual, output) = opconform(&format!("{args} --format json"));
    assert_eq!(actual, code, "{}", output.lines().last().unwrap_or_default());
    output
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|event| event["type"] == kind)
        .collect()
}

#[test]
fn index_put_runs_on_candle() {
    let cases = events("run --backend candle-cpu --op index_put", 0, "case");
    let passed: Vec<&Value> = cases.iter().filter(|case| case["outcome"] == "pass").collect();
    let tagged = |tag: &str| {
        passed.iter().filter(|case| case["tags"].as_array().unwrap().contains(&tag.into())).count()
    };
    assert!(
        passed.len() >= 200
            && tagged("mask") >= 50
            && tagged("negative_index") >= 20
            && tagged("empty") >= 10
    );
    assert!(passed.iter().all(|case| case["path"] == "decomposed" && case["check"] != "error"));
    assert!(cases.iter().all(|case| case["outcome"] == "pass" || case["reason"].is_string()));
}

#[test]
fn candle_value_entries_are_limited() {
    common::check_value_entries_are_limited("candle-cpu", include_str!("../src/candle/candle.toml"));
}

#[cfg(feature = "burn")]
#[test]
fn burn_value_entries_are_limited() {
    common::check_value_entries_are_limited("burn-flex", include_str!("../src/burn/burn-flex.toml"));
}

#[test]
fn saved_run_of_format_1_still_opens() {
    let old = "fixtures/format-1/run.jsonl";
    let ids: Vec<String> = events(&format!("report {old}"), 0, "case")
        .iter()
        .map(|case| case["id"].as_str().unwrap().into())
        .collect();
    assert_eq!(ids.len(), 4);
    let new = tempfile::NamedTempFile::new().unwrap();
    let new = new.path().display();
    opconform(&format!("run --backend candle-cpu --case {} --output {new}", ids.join(",")));
    for args in [format!("diff {old} {new}"), format!("diff {new} {old}")] {
        let (code, output) = opconform(&args);
        assert!(code == 0 && output.contains("of 4 cases in both runs"), "{output}");
    }
}

#[test]
fn timed_run_saves_records_that_expectations_are_written_from() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path();
    fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/../xtask/run-within.sh"), path.join("run-within"))
        .unwrap();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_opconform"), path.join("opconform")).unwrap();
    let run_shell = |script: &str| {
        let output = Command::new("sh").args(["-c", script]).current_dir(path).output().unwrap();
        (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    // The index and scatter operators have every check between them.
    let selection = "--op '[is][nc]*' --max-elements 12 --expectations new.toml";

    // With no entries in force, the records hold the findings that new entries are made from.
    let (code, output) =
        run_shell(&format!("touch new.toml; sh ./run-within 600 records candle-cpu -- {selection}"));
    assert!(code == Some(1) && !output.contains("NOT COMPARED"), "{output}");
    let (code, output) = run_shell("sh ./run-within 600 records candle-cpu");
    assert!(code == Some(2) && output.contains("is saved already"), "{output}");
    let (code, output) = run_shell(
        "gunzip records/*valid* && ./opconform baseline --backend candle-cpu --expectations new.toml \
         --from records/*.jsonl --reason Adoption.",
    );
    assert_eq!(code, Some(0), "{output}");
    let (code, output) = run_shell(&format!("./opconform run --backend candle-cpu {selection}"));
    assert!(
        code == Some(0) && output.contains("untriaged") && !output.contains("no recorded results"),
        "{output}"
    );

    let (code, output) = run_shell("sh ./run-within 12 partial candle-cpu -- --tier full");
    assert_eq!(code, Some(124), "{output}");
    assert!(path.join("partial/candle-cpu-valid.jsonl.gz").exists(), "{output}");
}

#[test]
fn the_reference_gives_the_case_files_answers() {
    let files = ["degenerate-shapes", "indexing", "masks-and-repeats"]
        .map(|name| format!("fixtures/cases/{name}.jsonl"))
        .join(" ");
    let summary = events(&format!("replay {files} --backend reference"), 0, "summary").remove(0);
    assert_eq!(summary["passed"], 369);
}

#[test]
fn the_reference_gives_pytorchs_recorded_answers() {
    let cases = events("replay fixtures/torch-answers.jsonl --backend reference", 0, "case");
    for op in opconform_backends::suite().ops() {
        assert!(
            cases.iter().any(|case| case["op"] == op.name() && case["outcome"] == "pass"),
            "run `cargo xtask record-torch` for {}",
            op.name()
        );
    }
    assert!(
        fs::metadata(concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/torch-answers.jsonl")).unwrap().len()
            < 4_500_000
    );
}

#[test]
fn the_reference_passes_its_own_checks() {
    assert!(
        events("run --backend reference --max-elements 300", 0, "summary")[0]["passed"].as_u64().unwrap()
            > 50_000
    );
}

#[test]
fn a_gpu_backend_that_is_not_built_says_so() {
    if !cfg!(feature = "cuda") {
        let (code, message) = opconform("run --backend candle-cuda");
        assert!(code == 3 && message.contains("without the `cuda` feature"), "{message}");
    }
}

#[test]
fn a_missing_python_says_what_to_set() {
    let output = Command::new(env!("CARGO_BIN_EXE_opconform"))
        .args(["run", "--backend", "torch-cpu"])
        .env("OPCONFORM_PYTHON", "no-such-python")
        .output()
        .unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.code() == Some(3)
            && message.contains("cannot run `no-such-python`")
            && message.contains("Set OPCONFORM_PYTHON"),
        "{message}"
    );
}

/// The findings of a command when nothing is expected but the calls that cannot be run.
fn unprompted(args: &str) -> Vec<String> {
    let mut file: toml::Table = include_str!("../src/candle/candle.toml").parse().unwrap();
    file.remove("results");
    file["expect"].as_array_mut().unwrap().retain(|entry| entry["kind"].as_str() == Some("skip"));
    let skips = tempfile::NamedTempFile::new().unwrap();
    fs::write(&skips, file.to_string()).unwrap();
    let findings = events(
        &format!("{args} --backend candle-cpu --expectations {}", skips.path().display()),
        1,
        "finding",
    );
    findings
        .iter()
        .map(|finding| {
            format!(
                "{} {}",
                finding["smallest"].as_str().unwrap(),
                finding["smallest_message"].as_str().unwrap()
            )
        })
        .collect()
}

#[test]
fn fuzzing_finds_that_cumsum_spreads_infinity() {
    let findings = unprompted("fuzz --op cumsum --dtype f32 --check forward --cases 2000");
    assert!(
        findings.iter().any(|finding| finding.contains("input = f32[2] [1.0, inf]")
            && finding.contains("expected 1.0, got NaN")),
        "{findings:#?}"
    );
}

#[test]
fn the_hazards_find_candles_known_bugs() {
    let shows = |args: &str, parts: [&str; 2]| {
        let findings = unprompted(args);
        assert!(
            findings.iter().any(|finding| parts.iter().all(|part| finding.contains(part))),
            "{findings:#?}"
        );
    };
    shows("run --case sum/bf16/rank1+input.dim-1.4096+all.ones", ["all 1.0", "got 256.0"]);
    shows("run --op max --dtype f32 --check forward", ["[1.0, NaN]", "expected NaN, got 1.0"]);
    shows("run --op pow --dtype f32 --check forward", ["input = f32[1] [-", "got NaN"]);
    shows("run --case max_pool2d/f32/gradient/halving", ["kernel_size = 2", "got 0.25"]);
}
