//! The forms of a report, and backends and kernels side by side.

use crate::Dir;

crate::list![
    users_text_stays_text_in_every_format,
    junit_has_a_test_for_each_operator,
    several_backends_stand_side_by_side,
    many_findings_fit_a_screen,
    the_llm_suite_runs_with_one_flag,
    each_kernel_runs_and_is_named,
    a_worker_command_is_a_backend,
    completions_name_the_commands,
];

const HOSTILE: &str = "<img src=x onerror=alert(1)> & ]]> | **bold**";

fn users_text_stays_text_in_every_format(dir: &Dir) {
    let run = "--op neg --dtype f32 --backend wrong-value --expectations e.toml";
    dir.run(&format!("baseline {run} --reason '{HOSTILE}'")).expect(0, "untriaged entries");
    let page = dir
        .run(&format!("run {run} --format html --output run.jsonl"))
        .expect(0, "&lt;img src=x onerror")
        .out;
    assert!(
        !page.contains("<img")
            && page.contains("Trigger: fails on plain inputs")
            && page.contains("Reproduction")
    );
    assert_eq!(dir.run("report run.jsonl --format html").out, page);

    let hostile = |format: &str| {
        dir.run(&format!("run --case neg/f32/plain --backend hostile --format {format}"))
            .expect(1, "onerror")
            .out
    };
    assert!(
        !hostile("html").contains("<img")
            && !hostile("junit").contains("<img")
            && !hostile("junit").contains(['\u{1b}', '\u{ffff}'])
    );
    assert!(hostile("markdown").lines().all(|line| !line.contains("<img") || line.starts_with("    ")));
}

fn junit_has_a_test_for_each_operator(dir: &Dir) {
    dir.run("run --op abs,neg --dtype f32 --backend wrong-value --format junit")
        .expect(1, r#"tests="2""#)
        .expect(1, r#"failures="1""#)
        .expect(1, "opconform explain neg/f32/plain");
    let known = "--op neg --dtype f32 --backend past-1024 --expectations e.toml";
    dir.run(&format!("baseline {known} --reason Adoption.")).expect(0, "untriaged entries");
    dir.run(&format!("run {known} --format junit")).expect(0, r#"<skipped message="expected failure: "#);
    dir.run("run --op gelu --dtype i8 --backend right --format junit")
        .expect(2, r#"<error message="nothing was selected""#);
}

fn several_backends_stand_side_by_side(dir: &Dir) {
    dir.run("run --case neg/f32/plain --backend right,wrong-value")
        .expect(1, "  right  wrong-value  case\n  pass   fail         neg/f32/plain");
}

fn many_findings_fit_a_screen(dir: &Dir) {
    let out = dir
        .run("run --op '[a-c]*' --dtype f32 --check forward --max-elements 30 --backend wrong-everywhere")
        .expect(1, "more; --verbose")
        .out;
    let first = out.lines().skip_while(|line| !line.starts_with("NEW")).nth(1).unwrap();
    assert!(out.lines().count() <= 45 && first.contains("fails on plain inputs"), "{out}");
}

fn the_llm_suite_runs_with_one_flag(dir: &Dir) {
    dir.run("run --suite llm --op rms_norm,topk --dtype bf16 --backend right").expect(0, "ok: 5 passed");
    dir.run("run --suite llm --op add --dtype f16 --backend wrong-everywhere")
        .expect(1, "replay @llm --case add/llm.f16:");
}

fn each_kernel_runs_and_is_named(dir: &Dir) {
    let ran = dir.run("run --op neg --dtype f32 --check forward --backend two-kernels --format json");
    for case in ran.events("case").iter().filter(|case| case["elements"] != 0) {
        assert_eq!(case["outcome"] == "mismatch", case["kernel"] == "fast", "{case}");
    }
    assert!(ran.events("finding")[0]["trigger"].as_str().unwrap().contains("the fast kernel"));
    dir.run("run --case neg/f32/plain@fast --backend two-kernels").expect(1, "got 77.0");
}

fn a_worker_command_is_a_backend(dir: &Dir) {
    dir.run("run --op neg --worker 'mine=no-such-worker --flag'")
        .expect(3, "mine is unavailable: cannot run `no-such-worker`");
    dir.run("run --worker mine").expect(2, "expected NAME=COMMAND");
}

fn completions_name_the_commands(dir: &Dir) {
    dir.run("completions bash").expect(0, "--skip-tag");
}
