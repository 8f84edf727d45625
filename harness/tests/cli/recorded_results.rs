//! `baseline`, and the results and limits that it records.

use crate::{Dir, Ran, list};

list![
    format_1_file_passes_and_is_upgraded,
    entry_does_not_excuse_a_case_that_passed,
    grown_error_within_the_limit_is_a_regression,
    lost_kernel_or_native_path_is_a_regression,
    entry_selects_by_processor_feature,
    expectations_are_written_from_saved_runs,
    merge_keeps_the_worse_result,
    unreadable_results_are_stale,
    failures_need_a_reason_to_be_added,
    shards_on_another_processor_add_up_to_a_regression,
    missing_results_fail_the_run,
    partial_recording_keeps_the_other_results,
];

const SELECTION: &str = "--op neg --dtype f32 --check forward --expectations e.toml";

/// An entry as format 1 allowed it: it has no limit, and selects every case of its operator.
const BLANKET_ENTRY: &str = r#"format = 1

# A comment that must stay.
[[expect]]
name = "wrong"
kind = "bug"
reason = "The kernel writes a constant."
op = "neg"
fails = ["value", "nan"]
witness = '{"op":"neg","args":{"input":{"dtype":"f32","shape":[1025],"fill":1}}}'
# So must this one.
"#;

fn run_scaled(dir: &Dir, args: &str, scale: &str) -> Ran {
    Ran::of(dir.command(&format!("{args} --backend scaled")).env("SCALE", scale))
}

fn format_1_file_passes_and_is_upgraded(dir: &Dir) {
    let args = "--op neg --expectations e.toml";
    dir.write("e.toml", BLANKET_ENTRY);
    let floats = format!("run {args} --dtype f32,f64");
    run_scaled(dir, &floats, "1.001").expect(0, "scaled has no recorded results");
    run_scaled(dir, &format!("baseline {args}"), "1.001").expect(0, "(was no limit)");
    let upgraded = dir.read("e.toml");
    assert!(upgraded.starts_with("format = 2\n\n# A comment that must stay.\n"), "{upgraded}");
    run_scaled(dir, &format!("baseline {args}"), "1.001").expect(0, "Recorded the results of");
    assert_eq!(dir.read("e.toml"), upgraded);
    assert!(!run_scaled(dir, &floats, "1.001").expect(0, "ok: ").out.contains("no recorded results"));
    run_scaled(dir, &format!("{floats} --seed 3"), "0").expect(1, "past the entry's limit");
}

fn entry_does_not_excuse_a_case_that_passed(dir: &Dir) {
    dir.write("e.toml", BLANKET_ENTRY);
    dir.run(&format!("baseline {SELECTION} --backend past-1024")).expect(0, "Recorded");
    for seed in [0, 5] {
        dir.run(&format!("run {SELECTION} --backend past-1024 --seed {seed}")).expect(0, "ok: ");
        dir.run(&format!("run {SELECTION} --backend wrong-value --seed {seed}"))
            .expect(1, "passed and now fail")
            .expect(1, "The entry `wrong` selects it");
    }
    let one_case = "--expectations e.toml --backend wrong-value";
    let ran = dir
        .run(&format!("run --case neg/f32/plain {one_case} --format json --output run.jsonl"))
        .expect(1, "");
    assert_eq!(ran.events("case")[0]["regression"], "failed");
    dir.run("report run.jsonl --format markdown").expect(1, "**regression:** wrong-value neg: 1 case passed");
    dir.run(&format!("explain neg/f32/plain {one_case}"))
        .expect(0, "regression   it is among the cases that passed");

    dir.run(&format!("baseline {SELECTION} --backend wrong-value"))
        .expect(0, "cases passed and now fail, such as");
    dir.run(&format!("run {SELECTION} --backend wrong-value")).expect(0, "ok: ");
}

fn grown_error_within_the_limit_is_a_regression(dir: &Dir) {
    dir.write("e.toml", BLANKET_ENTRY);
    run_scaled(dir, &format!("baseline {SELECTION}"), "1.0001").expect(0, "Recorded");
    run_scaled(dir, &format!("run {SELECTION}"), "1.00015").expect(0, "ok: ");
    run_scaled(dir, &format!("run {SELECTION}"), "1.001").expect(1, "now have a larger error");
}

fn lost_kernel_or_native_path_is_a_regression(dir: &Dir) {
    dir.run(&format!("baseline {SELECTION} --backend two-kernels --reason Adoption.")).expect(0, "Recorded");
    dir.run(&format!("run {SELECTION} --backend right")).expect(1, "no longer declares the kernel `fast`");

    let nonzero = "--op nonzero --dtype f32 --check forward --expectations n.toml";
    dir.run(&format!("baseline {nonzero} --backend right")).expect(0, "Recorded");
    dir.run(&format!("run {nonzero} --backend lacks-nonzero"))
        .expect(1, "ran natively and are now decomposed");
}

fn entry_selects_by_processor_feature(dir: &Dir) {
    let run_on = |device: &str, args: &str| run_on_device(dir, device, &format!("{args} {SELECTION}"));
    dir.write("e.toml", BLANKET_ENTRY.replace("op = ", "features = \"avx512\"\nop = "));
    run_on("cpu with avx2", "baseline --backend right").expect(0, "Recorded");
    run_on("cpu with avx2", "run --backend past-1024").expect(1, "NEW");
    run_on("cpu with avx512, amx", "run --backend past-1024").expect(0, "known failures");
    run_on("cpu with avx512, amx", "run --backend lacks-neg").expect(1, "ran and are now skipped");
    dir.write("e.toml", BLANKET_ENTRY.replace("op = ", "no_features = \"avx512\"\nop = "));
    run_on("cpu with avx2", "run --backend past-1024").expect(0, "known failures");
    run_on("cpu with avx512", "run --backend past-1024").expect(1, "NEW");
}

fn expectations_are_written_from_saved_runs(dir: &Dir) {
    let args = "--op neg --backend past-1024";
    dir.run(&format!("run {args} --check forward --output valid.jsonl")).expect(1, "NEW");
    dir.run(&format!("run {args} --check error --output invalid.jsonl")).expect(0, "ok: ");
    dir.run("baseline --backend past-1024 --from valid.jsonl invalid.jsonl --expectations e.toml --reason Adoption.")
        .expect(0, "untriaged entries");
    dir.run(&format!("run {args} --expectations e.toml")).expect(0, " untriaged, 0 unexpected");
    dir.run("run --op neg --backend lacks-neg --expectations e.toml").expect(1, "ran and are now skipped");
    dir.run("baseline --backend right --from valid.jsonl --expectations e.toml")
        .expect(2, "not a run of right");
}

fn merge_keeps_the_worse_result(dir: &Dir) {
    dir.write("e.toml", BLANKET_ENTRY.replace("op = ", "factor = 1e4 # Agreed.\nop = "));
    run_scaled(dir, &format!("baseline {SELECTION}"), "1.00001").expect(0, "Recorded");
    run_scaled(dir, &format!("baseline {SELECTION} --merge"), "1.1").expect(0, "(was factor 1e4)");
    run_scaled(dir, &format!("baseline {SELECTION} --merge"), "1.00001").expect(0, "Recorded");
    assert!(dir.read("e.toml").contains(" # Agreed.\n"));
    for scale in ["1.00001", "1.1"] {
        run_scaled(dir, &format!("run {SELECTION}"), scale).expect(0, "ok: ");
    }
}

fn unreadable_results_are_stale(dir: &Dir) {
    dir.run(&format!("baseline {SELECTION} --backend right")).expect(0, "Recorded");
    let recorded = dir.read("e.toml");
    for (old, new, message) in
        [("skipped; ", "skipped; 0", "cases have changed"), ("; eN", "; eM", "damaged")]
    {
        dir.write("e.toml", recorded.replace(old, new));
        dir.run(&format!("run {SELECTION} --backend right")).expect(1, message);
        dir.run(&format!("baseline {SELECTION} --backend right")).expect(0, "Recorded");
        assert_eq!(dir.read("e.toml"), recorded);
    }
}

fn failures_need_a_reason_to_be_added(dir: &Dir) {
    dir.run(&format!("baseline {SELECTION} --backend past-1024")).expect(1, "--reason adds entries");
    assert!(!dir.0.join("e.toml").exists());
}

fn run_on_device(dir: &Dir, device: &str, args: &str) -> Ran {
    Ran::of(dir.command(args).env("DEVICE", device))
}

fn shards_on_another_processor_add_up_to_a_regression(dir: &Dir) {
    dir.write("e.toml", BLANKET_ENTRY);
    run_on_device(dir, "cpu", &format!("baseline {SELECTION} --backend past-1024")).expect(0, "Recorded");
    let mut files = String::new();
    for shard in 1..=20 {
        let args = format!("run {SELECTION} --backend wrong-value --shard {shard}/20 --output {shard}.jsonl");
        run_on_device(dir, "cpu with avx512", &args).expect(0, "ok: ");
        files += &format!(" {shard}.jsonl");
    }
    dir.run(&format!("report{files}"))
        .expect(1, "passed and now fail")
        .expect(1, "run --op neg --tier quick");
}

fn missing_results_fail_the_run(dir: &Dir) {
    dir.write("e.toml", BLANKET_ENTRY);
    let options = "--dtype f32 --backend past-1024 --expectations e.toml";
    run_on_device(dir, "cpu", &format!("baseline --op abs {options}")).expect(0, "Recorded");
    run_on_device(dir, "cpu", &format!("run --op neg {options}"))
        .expect(1, "known failures but no recorded results");
    run_on_device(dir, "cpu:0", &format!("run --op abs {options}"))
        .expect(1, "for the device `cpu`, and this is `cpu:0`");
}

fn partial_recording_keeps_the_other_results(dir: &Dir) {
    let options = "--backend two-kernels --expectations e.toml";
    run_on_device(dir, "cpu", &format!("baseline --op abs,neg --dtype f32 {options} --reason Adoption."))
        .expect(0, "");
    let recorded = dir.read("e.toml");
    run_on_device(dir, "cpu", &format!("run --case neg/f32/plain {options} --output one.jsonl"))
        .expect(0, "ok: ");
    dir.run(&format!("baseline --from one.jsonl {options}")).expect(0, "Recorded the results of 1 cases");
    let one_operator = format!("baseline --op abs --dtype f32 {options}");
    run_on_device(dir, "cpu with avx512", &one_operator).expect(2, "Record them all again");
    run_on_device(dir, "cpu with avx512", &format!("{one_operator} --merge")).expect(0, "Recorded");
    assert_eq!(dir.read("e.toml"), recorded);
}
