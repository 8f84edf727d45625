//! Checks that need PyTorch and ONNX Runtime, in the interpreter that `OPCONFORM_PYTHON` names:
//! `cargo test --test python`.

#[path = "../common/mod.rs"]
mod common;
mod faulty_workers;

use std::process::Command;

use common::{opconform, reproductions};

fn python() -> Command {
    Command::new(std::env::var_os("OPCONFORM_PYTHON").unwrap_or("python3".into()))
}

#[test]
fn every_expectation_is_shown_by_plain_pytorch() {
    let all = reproductions("torch-cpu", include_str!("../../src/torch/torch.toml"));
    assert!(all.len() > 10);
    let run = |reproduction: &common::Reproduction| {
        let script = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&script, &reproduction.program).unwrap();
        // -P keeps the temporary directory out of the import path.
        reproduction.mismatch(&python().arg("-P").arg(script.path()).output().unwrap())
    };
    let wrong: Vec<String> = all.iter().filter_map(run).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_reference_agrees_with_pytorch_and_few_cases_are_excused() {
    let (code, output) = opconform("run --backend torch-cpu --format json");
    assert_eq!(
        code,
        0,
        "{}",
        output.lines().filter(|line| !line.contains(r#""outcome":"#)).collect::<Vec<_>>().join("\n")
    );
    let count = |text: &str| output.lines().filter(|line| line.contains(text)).count();
    let (all, uninformative) = (count("\"type\":\"case\""), count("\"uninformative\":true"));
    assert!(
        50 * count("\"outcome\":\"mismatch\"") < all - uninformative - count("\"outcome\":\"skip\"")
            && 50 * uninformative < all
    );
}

/// Runs a few cases with `code` run first in the worker's interpreter.
fn with_site_code(code: &str) -> (Option<i32>, String) {
    run_patched_torch(code, "--op abs --dtype f64")
}

/// Runs `selection` on `torch-cpu`, with `code` run first in the worker's interpreter.
fn run_patched_torch(code: &str, selection: &str) -> (Option<i32>, String) {
    let site = tempfile::tempdir().unwrap();
    std::fs::write(site.path().join("sitecustomize.py"), code).unwrap();
    let args = ["run", "--backend", "torch-cpu"].into_iter().chain(selection.split(' '));
    let output = Command::new(env!("CARGO_BIN_EXE_opconform"))
        .args(args)
        .env("PYTHONPATH", site.path())
        .output()
        .unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn what_the_library_prints_does_not_corrupt_the_stream() {
    let noisy = "import os, torch\nos.write(1, b'a banner')\nreal = torch.abs\ntorch.abs = lambda *args, **named: (os.write(1, b'noise'), real(*args, **named))[1]";
    let (code, output) = with_site_code(noisy);
    assert_eq!(code, Some(0), "{output}");
}

#[test]
fn a_missing_package_is_named_with_the_fix() {
    let (code, output) = with_site_code("import sys\nsys.modules['torch'] = None");
    assert!(
        code == Some(3) && output.contains("ModuleNotFoundError") && output.contains("Set OPCONFORM_PYTHON"),
        "{output}"
    );
}

#[test]
fn numpy_and_onnxruntime_meet_their_expectations() {
    let (code, output) = opconform("run --backend numpy,onnxruntime,onnxruntime-dynamic --max-elements 300");
    assert_eq!(code, 0, "{output}");
}

#[test]
fn nonzero_and_its_decomposition_run_on_every_python_backend() {
    for backend in ["torch-cpu", "numpy", "onnxruntime", "onnxruntime-dynamic"] {
        let (code, output) = opconform(&format!(
            "run --case nonzero/f32/plain,nonzero/f32/decomposition/plain --backend {backend}"
        ));
        assert!(code == 0 && output.contains("ok: 2 passed"), "{output}");
    }
}

#[test]
fn value_entries_are_limited() {
    for (backend, expectations) in [
        ("torch-cpu", include_str!("../../src/torch/torch.toml")),
        ("numpy", include_str!("../../src/numpy/numpy.toml")),
        ("onnxruntime", include_str!("../../src/onnxruntime/onnxruntime.toml")),
    ] {
        common::check_value_entries_are_limited(backend, expectations);
    }
}

#[test]
fn bundled_entries_do_not_excuse_zeros() {
    for (function, selection) in [
        ("grid_sample", "--op grid_sample --dtype f16,bf16 --check forward --max-elements 300"),
        ("cross_entropy", "--suite llm --op cross_entropy --dtype bf16"),
    ] {
        let (code, output) = run_patched_torch("", selection);
        assert_eq!(code, Some(0), "{output}");
        let zeros = format!(
            "import torch.nn.functional as F\nreal = F.{function}\n\
             F.{function} = lambda *args, **named: real(*args, **named).zero_()"
        );
        let (code, output) = run_patched_torch(&zeros, selection);
        assert_eq!(code, Some(1), "{output}");
    }
}

#[test]
fn pytorch_runs_its_own_choice_of_kernels_on_several_threads() {
    let query = "import torch; print(torch.backends.cpu.get_cpu_capability().lower(), end='')";
    let capability = String::from_utf8(python().args(["-c", query]).output().unwrap().stdout).unwrap();
    let user_limit = std::env::var("ONEDNN_MAX_CPU_ISA").unwrap_or_default();
    let checks = format!(
        "import os, torch
real = torch.abs
def checked(input):
    assert torch.get_num_threads() > 1 and os.environ.get('ONEDNN_MAX_CPU_ISA', '') == {user_limit:?}
    return real(input)
torch.abs = checked"
    );
    let (code, output) = run_patched_torch(&checks, "--case abs/f32/plain");
    assert!(code == Some(0) && output.contains(&format!("cpu with {capability}")), "{capability}: {output}");
}

#[test]
fn gelu_of_infinity_gets_the_verdict_that_the_interpreter_earns() {
    let query = "import torch; print(bool(torch.nn.functional.gelu(torch.full([64], torch.inf)).isinf().all()), end='')";
    let is_right = python().args(["-c", query]).output().unwrap().stdout == b"True";
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, r#"{"op":"gelu","args":{"input":{"dtype":"f32","shape":[64],"fill":"inf"}}}"#)
        .unwrap();
    let (_, output) =
        opconform(&format!("replay {} --backend torch-cpu --format json", file.path().display()));
    let expected = if is_right { r#""outcome":"pass""# } else { r#""outcome":"mismatch""# };
    assert!(output.contains(expected), "{output}");
}

#[test]
fn result_on_another_device_is_a_failure_and_no_crash() {
    let patch = "import torch\nreal = torch.abs\ntorch.abs = lambda input: real(input).to('meta')";
    let (code, output) = run_patched_torch(patch, "--case abs/f32/plain");
    assert!(code == Some(1) && output.contains("the result is on the device meta, expected cpu"), "{output}");
}
