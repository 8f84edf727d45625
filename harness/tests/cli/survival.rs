//! Backends that die, runs that are cut short, and runs that are split up.

use std::{
    io::{BufRead, BufReader, Read},
    process::Stdio,
};

use crate::{Dir, Ran, backends::DOOMED, list};

list![
    each_death_lands_on_its_own_case,
    a_backend_that_always_dies_ends_early,
    jobs_change_nothing,
    in_process_agrees,
    ctrl_c_leaves_a_whole_report_and_no_orphans,
    saved_run_survives_a_closed_or_full_stdout,
    hanging_operator_costs_a_few_timeouts,
    shards_merge_into_the_whole,
    diff_tells_what_broke,
    runs_that_do_not_add_up_are_not_merged,
    broken_workers_are_named,
    the_stress_tier_skips_what_does_not_fit,
];

const NEG: &str = "run --op neg --dtype f32 --check forward --format json";

fn each_death_lands_on_its_own_case(dir: &Dir) {
    let whole = dir.run(&format!("{NEG} --backend right")).events("case");
    let doomed: Vec<_> = whole
        .iter()
        .filter(|case| case["tags"].as_array().unwrap().contains(&"rank:6".into()))
        .map(|case| &case["id"])
        .collect();
    assert!(doomed.contains(&&DOOMED.into()) && whole.len() > 100);
    let deaths = [
        ("segfaults", "crash", "SIGSEGV))\nfamous last words"),
        ("aborts", "crash", "SIGABRT"),
        ("exits", "crash", "exit status: 0"),
        ("overflows", "crash", "overflowed its stack"),
        ("hangs --timeout 1s", "timeout", "no answer in 1 s"),
        ("hogs --memory 100", "crash", "outgrew the limit of 100 MiB"),
        ("poisoned", "refused", "device-side assert"),
    ];
    for (backend, outcome, message) in deaths {
        let cases = dir.run(&format!("{NEG} --backend {backend}")).expect(1, "").events("case");
        assert_eq!(cases.len(), whole.len(), "{backend}");
        for (case, undisturbed) in cases.iter().zip(&whole) {
            let died = case["outcome"] == outcome
                && case["failure"]["phase"] == "call"
                && case["failure"]["message"].as_str().unwrap().contains(message);
            assert!(
                case["id"] == undisturbed["id"]
                    && if doomed.contains(&&case["id"]) {
                        died
                    } else {
                        case["outcome"] == undisturbed["outcome"]
                    },
                "{backend}: {case}"
            );
        }
    }
}

fn a_backend_that_always_dies_ends_early(dir: &Dir) {
    let summary = dir
        .run("run --backend dies-always --format json")
        .expect(1, "dies on everything")
        .events("summary")
        .remove(0);
    assert!(summary["cases"].as_u64().unwrap() < 100, "{summary}");
}

fn jobs_change_nothing(dir: &Dir) {
    let with = |jobs: u32| {
        dir.run(&format!("run --op neg,where,index --backend past-1024 --format json --jobs {jobs}"))
            .expect(1, "")
            .out
    };
    assert!(with(1) == with(5));
}

fn in_process_agrees(dir: &Dir) {
    assert!(
        dir.run(&format!("{NEG} --backend panics")).expect(1, "oh no").out
            == dir.run(&format!("{NEG} --backend panics --in-process")).out
    );
}

fn ctrl_c_leaves_a_whole_report_and_no_orphans(dir: &Dir) {
    let mut child = dir
        .command("fuzz --op neg --time 10m --backend right --format json --output run.jsonl")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut out = BufReader::new(child.stdout.take().unwrap());
    assert_eq!((&mut out).lines().take(1000).count(), 1000);
    let mut system = sysinfo::System::new().unwrap();
    system.refresh_processes(sysinfo::ProcessesToUpdate::All, true);
    let workers: Vec<_> = system
        .processes()
        .values()
        .filter(|process| {
            process.thread_kind().is_none()
                && process.parent().map(|parent| parent.as_u32()) == Some(child.id())
        })
        .map(|process| process.pid())
        .collect();
    // SAFETY: it signals the child that this test started.
    unsafe { libc::kill(child.id() as i32, libc::SIGINT) };
    let mut rest = String::new();
    out.read_to_string(&mut rest).unwrap();
    assert!(
        child.wait().unwrap().code() == Some(130)
            && rest.lines().last().unwrap().contains("\"stopped\":\"interrupted\"")
    );
    system.refresh_processes(sysinfo::ProcessesToUpdate::All, true);
    assert!(!workers.is_empty() && workers.iter().all(|&worker| system.process(worker).is_none()));
    dir.run("report run.jsonl").expect(1, "STOPPED EARLY");
}

fn saved_run_survives_a_closed_or_full_stdout(dir: &Dir) {
    let run = "run --op neg --backend right --format json";
    let expected = dir.run(run).out;
    let open_closed_pipe = || std::io::pipe().unwrap().1;
    assert_eq!(Ran::of(dir.command(run).stdout(open_closed_pipe())).expect(141, "").err, "");
    Ran::of(dir.command(&format!("{run} --output closed.jsonl")).stdout(open_closed_pipe())).expect(141, "");
    assert!(dir.read("closed.jsonl") == expected);
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    Ran::of(dir.command(&format!("{run} --output full.jsonl")).stdout(full))
        .expect(2, "cannot write the report: No space left");
    assert!(dir.read("full.jsonl") == expected);
    assert_eq!(std::fs::read_dir(dir.0).unwrap().count(), 2);
}

fn hanging_operator_costs_a_few_timeouts(dir: &Dir) {
    let ran = dir
        .run("run --op neg,sign --backend always-hangs --timeout 300ms --jobs 2 --format json")
        .expect(1, "the remaining cases of `neg` were not run");
    let cases = ran.events("case");
    let timeout_count = cases.iter().filter(|case| case["outcome"] == "timeout").count();
    assert!((3..=5).contains(&timeout_count), "{timeout_count} timeouts");
    assert!(cases.iter().filter(|case| case["op"] == "sign" && case["outcome"] == "pass").count() > 100);
}

fn shards_merge_into_the_whole(dir: &Dir) {
    let run = "run --op neg,abs --backend past-1024 --format json";
    (1..=3).for_each(|shard| drop(dir.run(&format!("{run} --shard {shard}/3 --output {shard}.jsonl"))));
    let (whole, merged) =
        (dir.run(run), dir.run("report 3.jsonl 1.jsonl 2.jsonl --format json").expect(1, ""));
    let sorted = |ran: &Ran| {
        ran.events("case").iter().map(ToString::to_string).collect::<std::collections::BTreeSet<_>>()
    };
    assert!(sorted(&whole) == sorted(&merged) && whole.events("summary") == merged.events("summary"));
    dir.run("report 1.jsonl 3.jsonl").expect(2, "shard 2/3 of past-1024 is missing");
    dir.run("report 1.jsonl 2.jsonl 2.jsonl 3.jsonl").expect(2, "given twice");
    let second = dir.read("2.jsonl");
    dir.write("2.jsonl", second.lines().take(50).collect::<Vec<_>>().join("\n"));
    dir.run("report 1.jsonl 2.jsonl 3.jsonl").expect(2, "2.jsonl is cut short");
    dir.write("2.jsonl", &second[..second.len() - 20]);
    dir.run("report 1.jsonl 2.jsonl 3.jsonl").expect(2, "cut short here");
}

fn diff_tells_what_broke(dir: &Dir) {
    dir.write("old.jsonl", dir.run(&format!("{NEG} --backend right")).out);
    dir.write(
        "new.jsonl",
        dir.run(&format!("{NEG} --backend aborts")).out.replace("\"aborts\"", "\"right\""),
    );
    dir.run("diff old.jsonl new.jsonl").expect(1, "broke       right neg").expect(1, DOOMED);
    dir.run("diff new.jsonl old.jsonl").expect(0, "fixed       right neg");
    let save = |name: &str, options: &str| {
        let out = dir.run(&format!("run --op neg --dtype f32 --tag rank:6 --format json {options}")).out;
        dir.write(name, out.replace("\"slightly-off\"", "\"right\"").replace("\"aborts\"", "\"right\""));
    };
    dir.write("e.toml", "[[expect]]\nkind = \"skip\"\nop = \"neg\"\nreason = \"It resets the device.\"");
    save("slight.jsonl", "--backend slightly-off");
    save("skips.jsonl", "--backend right --expectations e.toml");
    dir.run("diff slight.jsonl new.jsonl").expect(1, "broke       right neg");
    dir.run("diff old.jsonl skips.jsonl").expect(1, "lost        right neg");
    dir.write("part.jsonl", dir.read("old.jsonl").replace("\"stopped\":null", "\"stopped\":\"interrupted\""));
    dir.run("diff old.jsonl part.jsonl").expect(2, "stopped early");
}

fn runs_that_do_not_add_up_are_not_merged(dir: &Dir) {
    for (name, options) in [("1", "--shard 1/2"), ("2", "--shard 2/2"), ("all", ""), ("some", "--tag nan")] {
        dir.write(name, dir.run(&format!("{NEG} --backend right {options}")).out);
    }
    dir.write("later", dir.read("2").replacen("\"version\":\"", "\"version\":\"9", 1));
    dir.run("report 1 later").expect(2, "another version");
    dir.run("report all some").expect(2, "is in all too");
}

fn broken_workers_are_named(dir: &Dir) {
    let run = |script: &str| {
        Ran::of(dir.command("run --case neg/f32/plain --backend script").env("WORKER_SCRIPT", script))
    };
    run("echo no module named torch >&2; exit 1")
        .expect(3, "did not greet")
        .expect(3, "no module named torch");
    run("echo hello world").expect(3, "it printed \"hello world\" and no greeting");
    run("yes").expect(3, "does not speak the worker protocol");
    run("echo '{\"protocol\": 9}'").expect(3, "speaks protocol 9, not 1");
    let greeting = "echo a banner; echo '{\"protocol\":1,\"library\":{\"name\":\"\",\"version\":\"\",\"device\":\"\"}}'; read hello; read upload";
    run(&format!("{greeting}; echo gibberish")).expect(1, "\"gibberish\" is not a JSON object");
    run(&format!("{greeting}; kill -SEGV $$")).expect(1, "a crash in setup").expect(1, "SIGSEGV");
    let tensor = |shape: &str| {
        format!("{greeting}; echo '{{\"tensors\":[{{\"id\":1,\"dtype\":\"f32\",\"shape\":[{shape}]}}]}}'")
    };
    run(&tensor(&["1"; 17].join(","))).expect(1, "over 16 dims");
    run(&tensor("-1")).expect(1, "breaks the protocol");
}

fn the_stress_tier_skips_what_does_not_fit(dir: &Dir) {
    let cases = dir
        .run("run --op neg --dtype u8 --tier stress --memory 1500 --backend right --format json")
        .expect(0, "")
        .events("case");
    let outcome = |size: &str| {
        cases
            .iter()
            .find(|case| case["id"].as_str().unwrap().ends_with(size))
            .map(|case| (&case["outcome"], &case["reason"]))
            .unwrap()
    };
    assert_eq!(outcome("16777219").0, "pass");
    assert!(outcome("2147483651").1.as_str().unwrap().contains("would not fit"));
}
