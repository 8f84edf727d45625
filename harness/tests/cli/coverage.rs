//! Whatever a command names must compare a case, in a run, a merge and a diff.

use crate::{Dir, Ran, list};

list![
    each_named_backend_must_compare,
    each_named_selection_must_compare,
    merge_fails_on_what_no_shard_compared,
    diff_fails_on_missing_cases,
    diff_fails_on_a_grown_error,
];

const NEG: &str = r#"{"op":"neg","args":{"input":{"dtype":"f32","shape":[1],"data":[1]}}}"#;

fn each_named_backend_must_compare(dir: &Dir) {
    dir.run("run --op neg --backend right,lacks-everything --output run.jsonl")
        .expect(2, "NOT COMPARED lacks-everything the backend");
    dir.run("report run.jsonl").expect(2, "NOT COMPARED lacks-everything");
    dir.run("report run.jsonl --format junit").expect(2, r#"<failure message="not compared""#);
}

fn each_named_selection_must_compare(dir: &Dir) {
    dir.write("neg.jsonl", NEG);
    dir.write("abs.jsonl", NEG.replace("neg", "abs"));
    for (args, subject) in [
        ("run --op abs,neg --dtype f32", "operator `neg`"),
        ("run --op 'abs,ne[g]' --dtype f32", "operator `ne[g]`"),
        ("fuzz --op abs,neg --cases 50", "operator `neg`"),
        ("run --op gelu --dtype f32,i8 --check forward", "dtype i8"),
        ("run --op abs --dtype f32 --check forward,gradient", "check gradient"),
        ("run --case abs/f32/plain,neg/f32/plain", "case `neg/f32/plain`"),
        ("replay abs.jsonl neg.jsonl", "file neg.jsonl"),
    ] {
        dir.run(&format!("{args} --backend lacks-neg"))
            .expect(2, &format!("NOT COMPARED lacks-neg {subject}"));
    }
}

fn merge_fails_on_what_no_shard_compared(dir: &Dir) {
    let save_shards = |args: &str| {
        [1, 2].map(|shard| dir.run(&format!("run {args} --shard {shard}/2 --output {shard}.jsonl")).code)
    };
    assert_eq!(save_shards("--op abs,gelu --dtype i8 --check forward --backend right"), [0, 0]);
    dir.run("report 1.jsonl 2.jsonl").expect(2, "operator `gelu`: no case of it was selected");

    let mut codes = save_shards("--case neg/f32/plain --backend right");
    codes.sort();
    assert_eq!(codes, [0, 2]);
    dir.run("report 1.jsonl 2.jsonl").expect(2, "NOT COMPARED right in ");
}

fn diff_fails_on_missing_cases(dir: &Dir) {
    let run = "run --op neg --dtype f32 --backend right";
    dir.run(&format!("{run} --output whole.jsonl")).expect(0, "ok: ");
    dir.run(&format!("{run} --shard 1/2 --output shard.jsonl")).expect(0, "ok: ");
    dir.run("diff whole.jsonl shard.jsonl").expect(1, "the new run does not have this case");
    dir.run("diff shard.jsonl whole.jsonl").expect(0, "0 broke");
}

fn diff_fails_on_a_grown_error(dir: &Dir) {
    for (name, scale) in [("small", "1.000003"), ("large", "5"), ("nan", "NaN")] {
        let args = format!("run --case neg/f32/plain --backend scaled --output {name}.jsonl");
        Ran::of(dir.command(&args).env("SCALE", scale)).expect(1, "NEW");
    }
    dir.run("diff small.jsonl large.jsonl").expect(1, "1 broke");
    dir.run("diff large.jsonl nan.jsonl").expect(1, "1 broke");
    dir.run("diff large.jsonl small.jsonl").expect(0, "0 broke");
    dir.run("diff large.jsonl large.jsonl").expect(0, "0 broke");
}
