//! Faults beneath the real candle adapter, under its bundled expectations. This binary is both the tests
//! and the program that they run.

use std::process::{Command, ExitCode};

use candle_core::{Device, Tensor};
use libtest_mimic::{Arguments, Trial};
use opconform::{Adapter, Backend, Error, Request};
use opconform_backends::candle_with;

/// Names the operator that returns zeros. Where it is set, this binary is the command line.
const ZEROED_OP_VARIABLE: &str = "ZEROED_OP";

fn return_zeros(request: &Request<Tensor>) -> Result<Vec<Tensor>, Error> {
    if std::env::var(ZEROED_OP_VARIABLE).as_deref() != Ok(request.op()) {
        return Err(Error::NotImplemented);
    }
    let results = candle_with(Device::Cpu, |_| Err(Error::NotImplemented)).call(request)?;
    results.iter().map(|result| result.zeros_like().map_err(Error::refused)).collect()
}

fn assert_exit_code(zeroed_op: &str, args: &str, expected: i32) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output = command.env(ZEROED_OP_VARIABLE, zeroed_op).args(args.split(' ')).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(expected), "{text}");
}

fn main() -> ExitCode {
    if std::env::var_os(ZEROED_OP_VARIABLE).is_some() {
        let adapter = Adapter::new("planted", || Ok(candle_with(Device::Cpu, return_zeros)))
            .env("RAYON_NUM_THREADS", "2")
            .env("CANDLE_NUM_THREADS", "2")
            .expectations(include_str!("../src/candle/candle.toml"));
        return opconform_backends::suite().backend(adapter).main();
    }
    let trials = ["softmax", "matmul", "cross_entropy"].map(|op| {
        Trial::test(format!("zeros_from_{op}_fail_the_llm_suite"), move || {
            let args = format!("run --backend planted --suite llm --op {op} --dtype bf16");
            assert_exit_code("", &args, 0);
            assert_exit_code(op, &args, 1);
            Ok(())
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.into()).exit_code()
}
