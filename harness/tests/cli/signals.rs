//! Signals, in each phase of a run.

use std::{
    process::{Child, Stdio},
    time::{Duration, Instant},
};

use crate::{Dir, list};

list![
    signal_keeps_the_earlier_saved_run,
    interrupt_while_shrinking_states_no_trigger,
    interrupt_during_start_up_exits_with_130,
    interrupt_ends_a_hang_in_process,
];

/// What these tests interrupt would otherwise take ten minutes.
const DEADLINE: Duration = Duration::from_secs(60);

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < DEADLINE, "the condition did not hold within {DEADLINE:?}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Sends `signal`, checks that the process ends as interrupted, and returns what it printed.
#[track_caller]
fn interrupt(mut child: Child, signal: libc::c_int) -> String {
    // SAFETY: it signals the child that this test started.
    unsafe { libc::kill(child.id() as libc::pid_t, signal) };
    wait_until(|| child.try_wait().unwrap().is_some());
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(130), "{text}");
    text
}

fn spawn(dir: &Dir, args: &str, script: &str) -> Child {
    dir.command(args)
        .env("WORKER_SCRIPT", script)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

fn list_temporary_files(dir: &Dir) -> Vec<std::fs::DirEntry> {
    let entries = dir.0.read_dir().unwrap().map(Result::unwrap);
    entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(".tmp")).collect()
}

fn signal_keeps_the_earlier_saved_run(dir: &Dir) {
    dir.run("run --op neg --backend right --output run.jsonl").expect(0, "ok: ");
    let whole = dir.read("run.jsonl");
    for (signal, suffix) in
        [(libc::SIGINT, "partial"), (libc::SIGTERM, "partial2"), (libc::SIGHUP, "partial3")]
    {
        let child = spawn(dir, "fuzz --op neg --time 10m --backend right --output run.jsonl", "");
        wait_until(|| list_temporary_files(dir).iter().any(|file| file.metadata().unwrap().len() > 10_000));
        let text = interrupt(child, signal);
        assert!(text.contains(&format!("run.jsonl.{suffix}")), "{text}");
        assert!(dir.read("run.jsonl") == whole);
        dir.run(&format!("report run.jsonl.{suffix}")).expect(1, "STOPPED EARLY");
    }
}

fn interrupt_while_shrinking_states_no_trigger(dir: &Dir) {
    dir.write(
        "c.jsonl",
        r#"{"op":"neg","args":{"input":{"dtype":"f32","shape":[512,1024],"fill":"uniform"}}}"#,
    );
    let child = spawn(dir, "replay c.jsonl --backend slow-and-wrong --timeout 10m", "");
    wait_until(|| dir.0.join("shrinking").exists());
    let text = interrupt(child, libc::SIGINT);
    assert!(
        text.contains("not shrunk: the run was interrupted") && !text.contains("fails only when"),
        "{text}"
    );
}

fn interrupt_during_start_up_exits_with_130(dir: &Dir) {
    let child = spawn(dir, "run --op neg --backend script", "touch started; sleep 600");
    wait_until(|| dir.0.join("started").exists());
    interrupt(child, libc::SIGINT);
}

fn interrupt_ends_a_hang_in_process(dir: &Dir) {
    let child = spawn(dir, "run --op neg --backend always-hangs --in-process --output run.jsonl", "");
    wait_until(|| !list_temporary_files(dir).is_empty());
    interrupt(child, libc::SIGINT);
    assert_eq!(dir.0.read_dir().unwrap().count(), 0);
}
