//! Case files, expectations and saved runs: as people save them, past their limits, and damaged.

use proptest::{
    prelude::*,
    test_runner::{RngSeed, TestRunner},
};

use crate::{Dir, list};

list![
    untidy_case_files_read_alike,
    a_case_files_expect_is_binding,
    invalid_call_without_expect_does_not_pass,
    a_case_runs_on_the_kernel_that_it_names,
    no_command_spoils_a_file,
    bad_cases_name_their_line,
    bad_expectations_name_their_line,
    damaged_files_never_crash_a_reader
];

const CASE: &str = r#"{"op":"neg","args":{"input":{"dtype":"f32","shape":[2],"data":[1,"-inf"]}},"expect":[{"dtype":"f32","shape":[2],"data":[-1,"inf"]}]}"#;
const ENTRY: &str = "format = 1\n[[expect]]\nkind = \"skip\"\nreason = \"It resets the device.\"\nop = \"abs\"\ntags = [\"empty\"]\n";

fn replay(dir: &Dir, contents: impl AsRef<[u8]>) -> crate::Ran {
    dir.write("c.jsonl", contents);
    dir.run("replay c.jsonl --backend reference")
}

fn untidy_case_files_read_alike(dir: &Dir) {
    let python =
        CASE.replace("\"-inf\"", "-Infinity").replace("\"inf\"", "Infinity").replace("f32", "torch.float32");
    let utf16: Vec<u8> =
        format!("\u{feff}{CASE}\r\n{CASE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    replay(dir, format!("\u{feff}{CASE}\r\n\r\n  {python}\r\n")).expect(0, "2 passed");
    replay(dir, utf16).expect(0, "2 passed");
    replay(dir, format!("{CASE}\n\u{feff}\r\n{CASE}")).expect(0, "2 passed");
    replay(dir, r#"{"op":"sum","variant":"out","args":{"input":{"dtype":"bf16","shape":[300,400],"fill":"small_ints","layout":["transposed"]}}}"#).expect(0, "ok: ");
}

fn a_case_files_expect_is_binding(dir: &Dir) {
    replay(dir, CASE.replace("[-1,", "[-1.5,")).expect(1, "expected -1.5, got -1.0");
    replay(dir, CASE.replace("\"shape\":[2],\"data\":[-1,\"inf\"]", "\"shape\":[1,2]"))
        .expect(1, "expected f32[1, 2], got f32[2]");
    replay(dir, format!("{}\"error\"}}", &CASE[..CASE.find("[{").unwrap()]))
        .expect(1, "an invalid call is accepted");
    let exp = |value: &str| {
        format!(
            r#"{{"op":"exp","args":{{"input":{{"dtype":"f32","shape":[],"data":[1]}}}},"expect":[{{"dtype":"f32","shape":[],"data":[{value}]}}]}}"#
        )
    };
    replay(dir, exp("2.718282")).expect(0, "1 passed");
    replay(dir, exp("2.7183")).expect(1, "wrong values");
}

fn invalid_call_without_expect_does_not_pass(dir: &Dir) {
    let call = r#"{"op":"neg","args":{"input":{"dtype":"bool","shape":[],"fill":true}}"#;
    replay(dir, format!("{call}}}\n{CASE}"))
        .expect(2, "case `neg/c:1`: the call is invalid: `input`")
        .expect(2, "1 passed");
    assert_eq!(replay(dir, format!(r#"{call},"expect":"error"}}"#)).expect(0, "1 passed").err, "");
}

fn a_case_runs_on_the_kernel_that_it_names(dir: &Dir) {
    for (kernel, code, text) in
        [("slow", 0, "ok: 1 passed"), ("fast", 1, " 1 unexpected"), ("fsat", 2, "c.jsonl:1: unknown kernel")]
    {
        dir.write("c.jsonl", CASE.replacen('{', &format!(r#"{{"kernel":"{kernel}","#), 1));
        dir.run("replay c.jsonl --backend two-kernels").expect(code, text);
    }
}

fn no_command_spoils_a_file(dir: &Dir) {
    use std::os::unix::fs::PermissionsExt;
    let (crlf, baseline) = (
        ENTRY.replace('\n', "\r\n"),
        "baseline --case neg/f32/plain --backend wrong-value --reason 'Found on day one.' --expectations e.toml",
    );
    let saved_run = dir.run("run --backend right --case neg/f32/plain --format json").out;
    let slips = [
        (&*crlf, "record e.toml --op neg --backend right --expectations e.toml", "would overwrite"),
        (
            &crlf,
            "explain neg/f32/plain --backend wrong-value --save e.toml",
            "e.toml:1: a case is one line of JSON",
        ),
        (CASE, "run --backend right --op neg --output e.toml", "which is not a saved run"),
        ("#!/bin/sh\n", "run --backend right --op neg --output e.toml", "which is not a saved run"),
        (CASE, "record e.toml --op neg --backend right", "e.toml exists; --force overwrites it"),
        (&saved_run, "run --backend right --op gelu --dtype i8 --output e.toml", "nothing was selected"),
        (&saved_run, "run --backend lacks-neg --op neg --output e.toml", "nothing was compared"),
        (&saved_run, "report e.toml --output e.toml", "would overwrite"),
        ("expect = []\n", baseline, "under an `[[expect]]` header"),
    ];
    for (text, command, message) in slips {
        dir.write("e.toml", text);
        dir.run(command).expect(2, message);
        assert_eq!(dir.read("e.toml"), text);
    }
    let path = dir.0.join("e.toml");
    dir.write("e.toml", &crlf);
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o666)).unwrap();
    dir.run(baseline).expect(0, "Added 1 ");
    assert!(
        dir.read("e.toml").starts_with(&crlf.replace("format = 1", "format = 2"))
            && !dir.read("e.toml").replace("\r\n", "").contains('\n')
    );
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o666);
}

fn bad_cases_name_their_line(dir: &Dir) {
    let mistakes = [
        ("\"neg\"", "\"negg\"", "did you mean `neg`?"),
        ("\"input\"", "\"inptu\"", "did you mean `input`?"),
        ("\"expect\"", "\"expected\"", "did you mean `expect`?"),
        ("\"data\":[1,", "\"data\":[", "must be a flat list of 2 values"),
        ("\"f32\"", "\"u8\"", "\"-inf\" is not a value of u8"),
        ("[1,", "[1e39,", "is not a value of f32"),
        ("\"args\"", "\"expect\":\"error\",\"args\"", "the key `expect` is given twice"),
        ("[2]", "[4294967296,4294967296]", "past the limit"),
        ("[2]", "[0,9223372036854775807]", "past the limit"),
        ("[2]", "[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,2]", "rank 17 is past the limit"),
        ("[2]", &"[".repeat(1000), "recursion limit"),
        ("[2]", "[2],\"layout\":\"transposed\"", "means nothing for shape [2]"),
        ("[2]", "[2],\"layout\":\"expanded\"", "needs data that repeats"),
        ("[2]", "[2],\"strides\":[9]", "unknown key `strides`"),
        ("\"neg\"", "\"add\"", "`other` is missing"),
        ("\"neg\",\"args\":{", "\"expand\",\"args\":{\"size\":[1000000000000,2],", "is past the limit"),
    ];
    for (old, new, message) in mistakes {
        replay(dir, format!("{CASE}\n{}", CASE.replacen(old, new, 1)))
            .expect(2, "c.jsonl:2: ")
            .expect(2, message);
    }
    replay(dir, vec![b' '; (64 << 20) + 1]).expect(2, "c.jsonl:1: the line is past the limit");
    replay(dir, "").expect(2, "nothing was selected");
}

fn bad_expectations_name_their_line(dir: &Dir) {
    let mistakes = [
        ("tags", "tgas", "e.toml:6: unknown field `tgas`"),
        ("empty", "emtpy", "e.toml:2: unknown tag `emtpy`; did you mean `empty`?"),
        ("abs", "abss", "did you mean `abs`?"),
        ("[\"empty\"]", "[]", "an empty list selects nothing"),
        ("skip", "bug", "needs `fails`"),
        ("skip", "imprecise", "needs a `factor`"),
        ("tags", "same_cause_as = \"other\"\ntags", "e.toml:2: `same_cause_as` must name an entry"),
        ("format = 1", "format = 3", "is in format 3"),
    ];
    for (old, new, message) in mistakes {
        dir.write("e.toml", ENTRY.replace(old, new));
        dir.run("run --op abs --backend reference --expectations e.toml").expect(2, message);
    }
    dir.write("e.toml", b"format = 1\n# caf\xe9\n");
    dir.run("run --op abs --backend reference --expectations e.toml")
        .expect(2, "e.toml:2: this is not UTF-8");
    dir.write("e.toml", format!("\u{feff}{}", ENTRY.replace('\n', "\r\n")));
    dir.run("run --op abs --dtype f32 --backend reference --expectations e.toml")
        .expect(0, "It resets the device.");
}

fn damaged_files_never_crash_a_reader(dir: &Dir) {
    let saved = dir.run("run --case neg/f32/plain --backend wrong-value --format json").out;
    let conv = r#"{"op":"conv2d","args":{"input":{"dtype":"f32","shape":[1,2,3,3],"fill":1,"except":{"3":2}},"weight":{"dtype":"f32","shape":[2,1,2,2],"fill":"ties","seed":4},"stride":[1,2],"padding":1,"dilation":1,"groups":2}}"#;
    let readers = [
        (CASE, "replay f --backend reference"),
        (conv, "replay f --backend reference"),
        (ENTRY, "run --case abs/f32/plain --backend reference --expectations f"),
        (&saved, "report f"),
    ];
    let pieces = prop::sample::select(vec![
        "",
        "0",
        "-1",
        "9223372036854775807",
        "1e999",
        "[",
        "]",
        "{",
        "\"",
        "null",
        "\n",
        "\u{0}",
        "é",
    ]);
    for (text, command) in readers {
        let config = ProptestConfig {
            cases: 60,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        };
        // Half of the damage lands on digits, where it leaves the file well formed.
        let digits: Vec<usize> = text.match_indices(|c: char| c.is_ascii_digit()).map(|(at, _)| at).collect();
        let place = prop_oneof![0..text.len(), prop::sample::select(digits)];
        let check = |(at, piece): (usize, &str)| {
            dir.write("f", format!("{}{piece}{}", &text[..at], &text[at + 1..]));
            let ran = dir.run(command);
            prop_assert!(
                ran.code <= 2 && !ran.err.contains("panicked") && !ran.out.contains("panicked"),
                "{}{}",
                ran.out,
                ran.err
            );
            Ok(())
        };
        TestRunner::new(config).run(&(place, &pieces), check).unwrap();
    }
}
