//! Copies of the NumPy worker, each with one fault that must fail the run.

use std::{fs, process::Command};

use tempfile::TempDir;

use crate::python;

const WORKER: &str = include_str!("../../src/numpy/numpy_worker.py");
const PROTOCOL: &str = include_str!("../../src/python/protocol.py");
const MAIN_GUARD: &str = "if __name__ ==";

/// A directory with a copy of the worker, which runs as the backend `mine`.
struct WorkerCopy {
    directory: TempDir,
    command: String,
}

impl WorkerCopy {
    fn new() -> WorkerCopy {
        let command = format!("{} mine.py", python().get_program().display());
        let copy = WorkerCopy { directory: tempfile::tempdir().unwrap(), command };
        copy.write("protocol.py", PROTOCOL);
        copy.patch("");
        copy
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.directory.path().join(name), text).unwrap();
    }

    /// Makes the worker run `code` before it serves, in place of any earlier patch.
    fn patch(&self, code: &str) {
        self.write("mine.py", &WORKER.replace(MAIN_GUARD, &format!("{code}\n{MAIN_GUARD}")));
    }

    #[track_caller]
    fn expect(&self, args: &str, expected_code: i32, expected_text: &str) -> String {
        let output = Command::new(env!("CARGO_BIN_EXE_opconform"))
            .args(args.split(' '))
            .args(["--worker", &format!("mine={}", self.command)])
            .current_dir(&self.directory)
            .output()
            .unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(
            output.status.code() == Some(expected_code) && text.contains(expected_text),
            "expected exit code {expected_code} and {expected_text:?}, got {}:\n{text}",
            output.status
        );
        text
    }

    /// Runs `baseline`, checks that the run then passes, and returns the arguments of that run.
    #[track_caller]
    fn record_baseline(&self, selection: &str) -> String {
        self.expect(&format!("baseline {selection} --expectations e.toml --reason Adoption."), 0, "Recorded");
        let run = format!("run {selection} --expectations e.toml");
        self.expect(&run, 0, "ok: ");
        run
    }
}

#[test]
fn unchanged_copy_passes_and_a_wrong_one_fails() {
    let worker = WorkerCopy::new();
    worker.patch("OPS['abs'] = lambda input: +input");
    worker.expect("run --op exp --dtype f32 --check forward", 0, "ok: ");
    worker.expect("run --op abs --dtype f32 --check forward", 1, "wrong values");
}

#[test]
fn small_known_error_does_not_excuse_a_large_one() {
    let worker = WorkerCopy::new();
    worker.patch("OPS['exp'] = lambda input: np.exp(input) * np.float32(1 - 3e-6)");
    let run = worker.record_baseline("--op exp --dtype f32 --check forward");
    worker.patch(
        "OPS['exp'] = lambda input: np.where(np.isfinite(np.exp(input)), np.float32(42), np.exp(input))",
    );
    worker.expect(&run, 1, "got 42.0");
    worker.expect(&format!("{run} --seed 7"), 1, "got 42.0");
    worker.expect(
        "fuzz --op exp --dtype f32 --check forward --cases 100 --expectations e.toml",
        1,
        "got 42.0",
    );
}

#[test]
fn known_garbage_does_not_excuse_cases_that_passed() {
    let transposing = "def mul(input, other):
    result = np.asarray(input * other)
    if result.ndim == 2 and result.shape[0] == result.shape[1]:
        result = result.T.copy()
    return result * 0 if ZEROES and result.size > 200 else result
OPS['mul'] = mul";
    let worker = WorkerCopy::new();
    worker.patch(&format!("ZEROES = False\n{transposing}"));
    let run = worker.record_baseline("--op mul --dtype f32 --check forward");
    worker.patch(&format!("ZEROES = True\n{transposing}"));
    worker.expect(&run, 1, "FAILED");
    worker.expect(&format!("{run} --seed 7"), 1, "FAILED");
}

#[test]
fn removed_operator_or_dtype_fails_the_run() {
    let worker = WorkerCopy::new();
    let run = worker.record_baseline("--op add,mul");
    worker.patch("del OPS['mul']");
    worker.expect("run --op add,mul --dtype f32 --check forward", 2, "NOT COMPARED mine operator `mul`");
    worker.expect(&run, 1, "ran and are now skipped");
    worker.patch(
        "def mul(input, other):
    if input.dtype == np.float32:
        raise NotImplementedError
    return input * other
OPS['mul'] = mul",
    );
    worker.expect(&run, 1, "mul/f32/plain: the adapter does not implement this operator");
    worker.expect(&format!("{run} --seed 7"), 1, "ran and are now skipped");
}

#[test]
fn removed_argument_or_layout_fails_the_run() {
    let worker = WorkerCopy::new();
    worker.patch(
        "OPS['add'] = lambda input, other, alpha: input + other * alpha if alpha != 1 else input + other",
    );
    let run = worker.record_baseline("--op add --dtype i64 --check forward");
    worker.patch("");
    worker.expect(&run, 1, "the adapter does not take `alpha`");
    worker.record_baseline("--op add --dtype i64 --check forward");
    worker.patch("del OPS['permute']");
    worker.expect(&run, 1, "the layout needs `permute`");
}

#[test]
fn results_must_be_independent() {
    let worker = WorkerCopy::new();
    let run = |op: &str| format!("run --op {op} --dtype f32 --check forward");
    worker.patch("OPS['clone'] = lambda input: input.copy()");
    worker.expect(&run("clone,mul,permute"), 0, "ok: ");

    worker.patch("OPS['clone'] = lambda input: input");
    worker.expect(&run("clone"), 1, "shares the storage of `input`");

    let scratch = "BUFFERS = {}
def mul(input, other):
    result = np.asarray(input * other)
    buffer = BUFFERS.setdefault((result.shape, result.dtype), result)
    buffer[...] = result
    return buffer
OPS['mul'] = mul";
    worker.patch(scratch);
    worker.expect(&run("mul"), 1, "the results of two calls share their storage");
    let no_storage =
        "NumPy.about = lambda self, tensor: {'dtype': NAMES[tensor.dtype], 'shape': tensor.shape}";
    worker.patch(&format!("{scratch}\n{no_storage}"));
    worker.expect(&run("mul"), 1, "a later call changed the result");

    worker.patch(
        "LAST = [None]
def absolute(input):
    is_repeat, LAST[0] = LAST[0] is input, input
    return np.abs(input) + np.float32(is_repeat)
OPS['abs'] = absolute",
    );
    worker.expect(&run("abs"), 1, "a second call on the same tensors is wrong");

    let copying_view = "OPS['permute'] = lambda input, dims: input.transpose(dims).copy()
NumPy.greeting = lambda self: {'library': dict(name='', version='', device=''), 'conventions': {'views': True}}";
    worker.patch(copying_view);
    worker.expect(&run("permute"), 1, "does not share the storage of `input`");
    worker.patch(&format!("{copying_view}\n{no_storage}"));
    worker.expect(&run("permute"), 1, "declares `views`, but describes no `storage`");
}

#[test]
fn adapter_bug_is_no_refusal() {
    let worker = WorkerCopy::new();
    let run = "run --op matmul --dtype f32 --check error";
    worker.patch("OPS['matmul'] = lambda input, other: inptu @ other");
    worker.expect(run, 1, "NameError: name 'inptu' is not defined");
    worker.patch("OPS['matmul'] = lambda input, other: narrow(input, other)");
    worker.expect(run, 1, "TypeError: narrow() missing");
    // No exception type tells this one from a refusal, but valid calls get it too.
    worker.patch("OPS['matmul'] = lambda input, other: int('matmul')");
    worker.expect(run, 2, "nothing was compared");
}

#[test]
fn surplus_reply_fails_the_run() {
    let surplus = "import protocol, time
real_send, count = protocol.send, [0]
def send(replies, reply):
    real_send(replies, reply)
    count[0] += 1
    if count[0] == 40:
        time.sleep(0.05)
        real_send(replies, {'error': {'kind': 'not_implemented'}})
protocol.send = send";
    let worker = WorkerCopy::new();
    worker.patch(surplus);
    let run = "run --op exp --dtype f32 --check forward --max-elements 20 --jobs 1";
    worker.expect(run, 1, "breaks the protocol");
    let without_ids = PROTOCOL.replace(r#""request_ids": True, "#, "").replace(r#"request["request"]"#, "0");
    worker.write("protocol.py", &without_ids);
    worker.expect(run, 1, "FAILED");
}

#[test]
fn memory_limit_holds_through_a_launcher_script() {
    let mut worker = WorkerCopy::new();
    worker.write("launch.sh", &format!("{}\nexit $?\n", worker.command));
    worker.command = "sh launch.sh".into();
    worker
        .patch("import time\nOPS['abs'] = lambda input: [np.ones(1 << 26), time.sleep(2), np.abs(input)][2]");
    worker.expect("run --case abs/f32/plain --memory 200", 1, "outgrew the limit of 200 MiB");
}

#[test]
fn crash_is_no_timeout_when_a_child_holds_the_pipe() {
    let worker = WorkerCopy::new();
    worker.patch(
        "import os, time
def crash(input):
    if os.fork() == 0:
        time.sleep(60)
    os.kill(os.getpid(), 11)
OPS['abs'] = crash",
    );
    let output = worker.expect("run --case abs/f32/plain --timeout 30s", 1, "SIGSEGV");
    assert!(!output.contains("no answer"), "{output}");
}

#[test]
fn huge_error_message_is_truncated() {
    let worker = WorkerCopy::new();
    worker.patch("def refuse(input):\n    raise ValueError('x' * 15_000_000)\nOPS['abs'] = refuse");
    let output = worker.expect(
        "run --op abs --dtype f32 --check forward --tag rank:6 --format json",
        1,
        "more bytes]",
    );
    assert!(output.len() < 200_000, "{} bytes", output.len());
}
