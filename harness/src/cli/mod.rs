//! The command line.

mod args;
mod baseline;
mod diff;
mod explain;
mod list;
mod output;
mod record;
mod running;
mod witness;

use std::{
    ffi::OsString,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::Result;
use clap::{CommandFactory, Parser};

pub(crate) use self::args::defaults;
use self::args::{Cli, Command};
use crate::{Suite, interrupt, report::saved};

/// A backend that was asked for by name could not start.
#[derive(Debug, thiserror::Error)]
#[error("{0} is unavailable: {1}")]
struct Unavailable(&'static str, String);

fn dispatch(suite: &Suite, program: &str, command: Command) -> Result<u8> {
    match command {
        Command::Run { suite: Some(name), selection, engine, output } => dispatch(
            suite,
            program,
            Command::Replay { files: vec![format!("@{name}").into()], selection, engine, output },
        ),
        Command::Run { suite: None, selection, engine, output } => {
            let work = running::catalogue(suite, &selection, &engine)?;
            running::report(suite, program, &selection, &engine, &output, &work, Vec::new())
        }
        Command::Replay { files, selection, engine, output } => {
            let (work, named_files) = running::replay(suite, &selection, &files)?;
            running::report(suite, program, &selection, &engine, &output, &work, named_files)
        }
        Command::Fuzz { cases, time, selection, engine, output } => {
            let work = running::fuzz(suite, &selection, &engine, cases, time)?;
            running::report(suite, program, &selection, &engine, &output, &work, Vec::new())
        }
        Command::Explain(explain) => explain::explain(suite, program, &explain),
        Command::List { op, format } => list::list(suite, &op, format),
        Command::Baseline(args) => baseline::run_baseline(suite, program, &args),
        Command::Witness { selection, engine } => witness::witness(suite, program, &selection, &engine),
        Command::Record { file, per_op, force, selection, engine } => {
            record::check_target(&file, force, &engine)?;
            record::record(suite, program, &file, per_op, &selection, &engine)
        }
        Command::Report { files, output } => {
            output::check_output(&output, files.iter().map(PathBuf::as_path))?;
            output::with_reporter(&output, None, false, |reporter| saved::merge(&files, reporter))
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "opconform", &mut script);
            Ok(io::stdout().write_all(&script).map(|()| 0)?)
        }
        Command::Diff { old, new, format } => diff::diff(&old, &new, format),
    }
}

/// `program` is how a user starts this program, for the commands that reports print.
pub(crate) fn main(mut suite: Suite, program: &str, args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let program = std::env::var("OPCONFORM_COMMAND").unwrap_or_else(|_| program.into());
    let mut command = Cli::parse_from(args).command;
    interrupt::install_signal_handler();
    let mut checked = Ok(());
    if let Some(engine) = command.engine() {
        // A worker is named so that it runs.
        for adapter in engine.worker.iter().flat_map(|worker| crate::suite::worker(worker)) {
            engine.backend.push(adapter.name.into());
            suite = suite.backend(adapter);
        }
        checked = engine.check();
    }
    let result = checked.and_then(|()| dispatch(&suite, &program, command));
    // An error that follows a signal is only its effect, such as a worker that was killed as it started.
    if interrupt::is_interrupted() {
        return interrupt::EXIT_CODE.into();
    }
    let error = match result {
        Ok(code) => return code.into(),
        Err(error) => error,
    };
    // The reader has gone, as `head` does. This is the status that the signal would have given.
    if error
        .root_cause()
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return 141.into();
    }
    let _ = writeln!(anstream::stderr(), "error: {}", crate::report::indented(&format!("{error:#}"), 2));
    if error.is::<Unavailable>() { 3 } else { 2 }.into()
}
