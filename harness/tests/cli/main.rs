//! The command line, end to end. This binary is both the tests and the program that they run.

mod backends;
mod coverage;
mod files;
mod recorded_results;
mod reports;
mod signals;
mod survival;
mod verdicts;

use std::{
    path::Path,
    process::{Command, ExitCode},
};

use libtest_mimic::{Arguments, Trial};
use serde_json::Value;

const AS_PROGRAM: &str = "BE_OPCONFORM";

struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl Ran {
    fn of(command: &mut Command) -> Ran {
        let output = command.output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { code: output.status.code().unwrap(), out, err }
    }

    fn events(&self, kind: &str) -> Vec<Value> {
        self.out
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|event| event["type"] == kind)
            .collect()
    }

    #[track_caller]
    fn expect(self, code: i32, text: &str) -> Ran {
        let shown: String = self.out.chars().rev().take(3000).collect::<Vec<_>>().into_iter().rev().collect();
        assert!(
            self.code == code && (self.out.contains(text) || self.err.contains(text)),
            "wanted {code} and {text:?}, got {}:\n{shown}\n{}",
            self.code,
            self.err
        );
        self
    }
}

/// A folder to run the program in.
struct Dir<'a>(&'a Path);

impl Dir<'_> {
    fn command(&self, args: &str) -> Command {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.env(AS_PROGRAM, "1").current_dir(self.0).args(shlex::split(args).unwrap());
        command
    }

    fn run(&self, args: &str) -> Ran {
        Ran::of(&mut self.command(args))
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.0.join(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.join(name)).unwrap()
    }
}

type Test = (&'static str, fn(&Dir));

macro_rules! list {
    ($($test:ident),* $(,)?) => {
        pub const TESTS: &[$crate::Test] = &[$((stringify!($test), $test)),*];
    };
}

use list;

fn main() -> ExitCode {
    if std::env::var_os(AS_PROGRAM).is_some() {
        return backends::suite().main();
    }
    let trial = |&(name, test): &Test| {
        Trial::test(name, move || {
            test(&Dir(tempfile::tempdir()?.path()));
            Ok(())
        })
    };
    libtest_mimic::run(
        &Arguments::from_args(),
        [
            coverage::TESTS,
            recorded_results::TESTS,
            signals::TESTS,
            verdicts::TESTS,
            survival::TESTS,
            files::TESTS,
            reports::TESTS,
        ]
        .into_iter()
        .flatten()
        .map(trial)
        .collect(),
    )
    .exit_code()
}
