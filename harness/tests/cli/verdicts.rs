//! Verdicts, findings and expectations.

use crate::{Dir, list};

list![
    wrong_backends_are_caught,
    a_panic_refuses_only_by_convention,
    a_mismatch_shows_how_to_rerun_it,
    misspellings_get_suggestions,
    nothing_compared_fails,
    unavailable_backends,
    a_long_bug_shrinks_to_its_threshold,
    failures_are_grouped_by_trigger,
    a_pasted_entry_needs_its_reason,
    placeholder_reasons_are_refused,
    a_fixed_bug_makes_its_entry_stale,
    an_entry_pins_how_it_fails,
    a_baseline_still_catches_new_failures,
    a_baseline_keeps_the_traits_that_its_failures_need,
    no_option_hides_another,
    each_backend_may_have_its_own_expectations,
    a_witness_is_written_by_the_tool,
    fuzzed_cases_have_ids,
    a_shrunk_case_can_be_saved,
    repeats_find_outcomes_that_vary,
    the_list_has_every_operator,
];

fn wrong_backends_are_caught(dir: &Dir) {
    dir.run("run --op neg --backend right,prints").expect(0, "ok: ");
    let wrong = [
        ("wrong-value", "mismatch", "value"),
        ("wrong-shape", "mismatch", "shape"),
        ("wrong-dtype", "mismatch", "dtype"),
        ("panics", "panic", "panic"),
        ("accepts", "accepted", "accepted"),
    ];
    for (backend, outcome, fails) in wrong {
        let cases = dir
            .run(&format!("run --op neg --dtype f32,bool --format json --backend {backend}"))
            .expect(1, "")
            .events("case");
        assert!(
            cases.iter().any(|case| case["outcome"] == outcome
                && case["failure"]["fails"] == fails
                && case["reason"].is_null()),
            "{backend}"
        );
    }
}

fn a_panic_refuses_only_by_convention(dir: &Dir) {
    dir.run("run --op neg --check error --backend panics-to-refuse").expect(1, "a panic");
    let run_from = |path: &str| {
        crate::Ran::of(
            dir.command("run --op neg --check error --backend checks-by-panic").env("REFUSAL_PATH", path),
        )
    };
    dir.run("run --op neg --check error --backend checks-by-panic").expect(0, "ok: ");
    run_from("cli/backends.rs").expect(0, "ok: ");
    run_from("the-library/src/").expect(1, "a panic");
}

fn a_mismatch_shows_how_to_rerun_it(dir: &Dir) {
    let report = dir
        .run("run --op neg --dtype f32 --backend wrong-value --seed 5")
        .expect(1, "differ; the worst is at")
        .expect(1, ", got 77.0")
        .out;
    let rerun = report
        .lines()
        .find_map(|line| line.trim().strip_prefix("rerun"))
        .unwrap()
        .trim()
        .strip_prefix("opconform")
        .unwrap();
    let again = dir.run(rerun).expect(1, "0 passed, 0 known failures, 0 skipped, 1 unexpected (seed 5)").out;
    let first_case = |report: &str| {
        report.lines().skip_while(|line| !line.contains("first case")).take(2).collect::<String>()
    };
    assert_eq!(first_case(&again), first_case(&report));
}

fn misspellings_get_suggestions(dir: &Dir) {
    dir.run("run --op indx_put").expect(2, "did you mean `index_put`?");
    dir.run("run --backend refrence").expect(2, "did you mean `reference`?");
    dir.run("run --dtype f33").expect(2, "did you mean `f32`?");
    dir.run("run --tag emtpy").expect(2, "did you mean `empty`?");
    dir.run("run --case neg/f32/plian").expect(2, "did you mean `neg/f32/plain`?");
    dir.run("run --case neg/f32/plain@fsat").expect(2, "did you mean `fast`?");
    dir.run("run --tag kernel:fsat").expect(2, "did you mean `fast`?");
    dir.run("run --shard 3/2").expect(2, "K from 1 to N");
    dir.run("run --expectations nowhere.toml").expect(2, "cannot read nowhere.toml");
}

fn nothing_compared_fails(dir: &Dir) {
    dir.run("run --backend right --op gelu --dtype i8").expect(2, "nothing was selected");
    dir.run("run --backend right --op gelu --check gradient")
        .expect(2, "nothing was compared")
        .expect(2, "the backend has no backward pass");
}

fn unavailable_backends(dir: &Dir) {
    dir.run("run --op neg")
        .expect(3, "absent is unavailable: cannot run `no-such-worker`")
        .expect(3, "present")
        .expect(3, "a backend is unavailable: ");
    dir.run("run --op neg --backend absent").expect(3, "cannot run `no-such-worker`");
}

fn a_long_bug_shrinks_to_its_threshold(dir: &Dir) {
    let findings = dir
        .run("run --op neg --dtype f32 --skip-tag nan,inf --backend past-1024 --format json")
        .expect(1, "")
        .events("finding");
    assert_eq!(findings.len(), 1, "{findings:?}");
    assert_eq!(findings[0]["smallest"], "neg(input = f32[1025] all 1.0)");
    assert_eq!(findings[0]["trigger"], "fails only when the size is 1025 or more; any dtype");
}

fn failures_are_grouped_by_trigger(dir: &Dir) {
    let findings = dir.run("run --op conv2d --dtype f32,f64 --tag weight:transposed --backend transposed-weight --tier full --format json").expect(1, "").events("finding");
    assert!(
        findings[0]["trigger"]
            .as_str()
            .unwrap()
            .starts_with("fails only when `weight` is transposed; any dtype"),
        "{}",
        findings[0]
    );
    assert!(findings[0]["cases"].as_u64().unwrap() > 5, "{findings:?}");
}

/// The entry that a run prints for its first finding.
fn printed_entry(dir: &Dir, backend: &str) -> String {
    dir.run(&format!("run --case neg/f32/plain --format json --backend {backend}")).events("finding")[0]["entry"].as_str().unwrap().into()
}

fn with_reason(entry: &str) -> String {
    entry.replace("reason = \"\"", "reason = \"The kernel writes a constant.\"")
}

fn a_pasted_entry_needs_its_reason(dir: &Dir) {
    let (entry, run) = (
        printed_entry(dir, "wrong-value"),
        "run --case neg/f32/plain --backend wrong-value --expectations e.toml",
    );
    dir.write("e.toml", &entry);
    dir.run(run).expect(2, "e.toml:4: \"\" is not a reason");
    dir.write("e.toml", with_reason(&entry));
    dir.run(run).expect(0, "1 known failures").expect(0, "The kernel writes a constant.");
}

fn placeholder_reasons_are_refused(dir: &Dir) {
    let run = |reason: &str| {
        dir.write("e.toml", format!("[[expect]]\nkind = \"skip\"\nop = \"neg\"\ndtype = \"f32\"\n{reason}"));
        dir.run("run --op neg --backend right --expectations e.toml")
    };
    for reason in ["", "  ", "TODO", "skipped", "Skipped!", "todo: explain", "n/a", "known issue"] {
        run(&format!("reason = {reason:?}")).expect(2, "is not a reason");
        assert!(opconform::Reason::new(reason).is_err());
    }
    run("").expect(2, "missing field `reason`");
    run("reason = \"It resets the device.\"").expect(0, "It resets the device.");
}

fn a_fixed_bug_makes_its_entry_stale(dir: &Dir) {
    dir.write("e.toml", with_reason(&printed_entry(dir, "wrong-value")));
    dir.run("run --op neg --dtype i8 --shard 1/2 --backend right --expectations e.toml")
        .expect(1, "its witness passes");
}

fn an_entry_pins_how_it_fails(dir: &Dir) {
    dir.write("e.toml", with_reason(&printed_entry(dir, "wrong-value")));
    dir.run("run --case neg/f32/plain --backend wrong-shape --expectations e.toml").expect(1, "wrong shape");
}

fn a_baseline_still_catches_new_failures(dir: &Dir) {
    dir.run("baseline --op neg --backend past-1024 --expectations e.toml --reason TODO")
        .expect(2, "is not a reason");
    dir.run("baseline --op neg --backend past-1024 --expectations e.toml --reason 'Found when we adopted the suite.'").expect(0, "untriaged entries");
    dir.run("run --op neg --backend past-1024 --expectations e.toml").expect(0, " untriaged, 0 unexpected");
    dir.run("run --op neg --backend wrong-value --expectations e.toml").expect(1, "fails on plain inputs");
}

fn a_baseline_keeps_the_traits_that_its_failures_need(dir: &Dir) {
    let options = "--op neg --dtype f32 --check forward --expectations e.toml --backend";
    dir.run(&format!("baseline --reason 'Found on day one.' {options} one-element")).expect(0, "Added 1 ");
    assert!(dir.read("e.toml").contains("input:unit_dim"));
    dir.run(&format!("run {options} one-element")).expect(0, "ok: ");
    dir.run(&format!("run {options} wrong-value")).expect(1, "NEW");
}

fn no_option_hides_another(dir: &Dir) {
    for other in ["--op abs", "--dtype f64", "--tag nan", "--max-elements 0"] {
        dir.run(&format!("run --backend right --case abs/f64/plain,neg/f32/plain {other}"))
            .expect(2, "which the other options leave out");
    }
    dir.run("run --worker a=true --worker a=false").expect(2, "two workers are named `a`");
    dir.run("run --expectations a.toml --expectations b.toml").expect(2, "two files for every backend");
    dir.run("record r.jsonl --backend right --case neg/f32/plain").expect(0, "Wrote 1 answers");
}

fn each_backend_may_have_its_own_expectations(dir: &Dir) {
    dir.write("e.toml", with_reason(&printed_entry(dir, "wrong-value")));
    let run =
        "run --op neg --dtype f32 --check forward --tag rank:6 --backend right,wrong-value --expectations";
    dir.run(&format!("{run} e.toml")).expect(1, "STALE right");
    dir.run(&format!("{run} wrong-value=e.toml")).expect(0, "known failures");
}

fn a_witness_is_written_by_the_tool(dir: &Dir) {
    dir.write("e.toml", "# Kept.\n[[expect]]\nname = \"oh-no\"\nkind = \"bug\"\nreason = \"It always panics.\"\nop = \"neg\"\nfails = \"panic\"\n");
    let with = |verb: &str| dir.run(&format!("{verb} --op neg --backend panics --expectations e.toml"));
    with("run").expect(2, "e.toml:2: the entry needs a `witness`");
    with("witness").expect(0, "Wrote 1 witnesses");
    with("run").expect(0, "It always panics.");
    assert!(dir.read("e.toml").starts_with("# Kept.\n"));
}

fn fuzzed_cases_have_ids(dir: &Dir) {
    let fuzz = || {
        dir.run("fuzz --op neg,gather --cases 300 --seed 3 --backend wrong-value --format json").expect(1, "")
    };
    let (first, cases) = (fuzz().out, fuzz().events("case"));
    assert!(cases.len() == 300 && first == fuzz().out && cases.iter().any(|case| case["check"] == "error"));
    let failed = cases.iter().find(|case| case["outcome"] == "mismatch").unwrap();
    let id = failed["id"].as_str().unwrap();
    assert_eq!(
        dir.run(&format!("run --case {id} --seed 3 --backend wrong-value --format json")).events("case"),
        std::slice::from_ref(failed)
    );
    dir.run(&format!("explain {id} --seed 3 --backend wrong-value")).expect(0, "trigger");
    dir.run("fuzz --op neg --time 200ms --backend right").expect(0, "ok: ");
}

fn a_shrunk_case_can_be_saved(dir: &Dir) {
    let explained =
        dir.run("explain neg/f32/plain --backend wrong-value --save bug.jsonl").expect(0, "as a case file");
    assert!(
        ["input", "expected", "bound", "actual", "trigger", "smallest"]
            .iter()
            .all(|label| explained.out.contains(&format!("\n  {label} ")))
    );
    assert_eq!(
        dir.read("bug.jsonl"),
        "{\"op\":\"neg\",\"args\":{\"input\":{\"dtype\":\"f32\",\"shape\":[1],\"data\":[1.0]}}}\n"
    );
    dir.run("replay bug.jsonl --backend wrong-value")
        .expect(1, "opconform explain neg/bug:1 --file bug.jsonl");
    dir.run("explain neg/bug:1 --file bug.jsonl --backend wrong-value").expect(0, "got 77.0");
    dir.run("replay bug.jsonl --backend right").expect(0, "1 passed");
}

fn repeats_find_outcomes_that_vary(dir: &Dir) {
    dir.run("run --case neg/f32/plain --backend flaky --repeat 3")
        .expect(1, "VARIES flaky neg/f32/plain")
        .expect(1, "flaky --repeat 3");
    dir.run("run --case neg/f32/plain --backend wavers --repeat 3").expect(1, "VARIES wavers");
    dir.run("run --case neg/f32/plain --backend right --repeat 3").expect(0, "1 passed");
}

fn the_list_has_every_operator(dir: &Dir) {
    let listed =
        dir.run("list --op 'index,index_[ps]*' --format json").expect(0, "\"empty_to_nonempty\"").out;
    let names: Vec<String> = listed
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["op"].to_string())
        .collect();
    assert_eq!(names, ["\"index\"", "\"index_put\"", "\"index_select\""]);
}
