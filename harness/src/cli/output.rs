//! Where a report goes: standard output, and the saved run that `--output` names.

use std::{
    io::{self, IsTerminal, Write},
    path::Path,
};

use anyhow::{Error, Result, ensure};

use super::args::Output;
use crate::{
    event::{Event, Summary},
    files::{self, Replacement},
    report::{Format, Progress, Reporter, saved},
};

/// Refuses to write `target` if the command reads it.
pub(super) fn check_not_read<'a>(target: &Path, inputs: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    let Ok(canonical) = target.canonicalize() else { return Ok(()) };
    let is_read = inputs.into_iter().any(|path| path.canonicalize().is_ok_and(|path| path == canonical));
    ensure!(!is_read, "writing {} would overwrite a file that this run reads", target.display());
    Ok(())
}

/// Refuses an `--output` that is one of `inputs`, or any other file but a saved run.
pub(super) fn check_output<'a>(output: &Output, inputs: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    let Some(path) = &output.output else { return Ok(()) };
    check_not_read(path, inputs)?;
    ensure!(
        !files::has_contents(path) || saved::is_saved_run(path),
        "--output would overwrite {}, which is not a saved run",
        path.display()
    );
    Ok(())
}

/// The reporter of standard output. It holds back its error, so that a saved run is still finished.
struct DeferredErrors<'a> {
    reporter: Box<dyn Reporter>,
    error: &'a mut Option<Error>,
}

impl Reporter for DeferredErrors<'_> {
    fn event(&mut self, event: &Event) -> Result<()> {
        if self.error.is_none() {
            *self.error = self.reporter.event(event).err();
        }
        Ok(())
    }
}

fn add_write_context(error: Error) -> Error {
    let is_bare_io_error = error.is::<io::Error>() && error.chain().count() == 1;
    if is_bare_io_error { error.context("cannot write the report") } else { error }
}

fn finish_saved_run(saved: Replacement, summary: &Summary, is_shard: bool) -> Result<()> {
    // A mistake in the selection must not cost a saved run. An empty shard is still needed for the merge.
    if summary.stopped.is_none() && (summary.counts.compared() > 0 || is_shard) {
        return saved.finish();
    }
    if summary.stopped.is_some() || summary.counts.cases > 0 {
        let path = saved.finish_without_replacing()?;
        let _ = writeln!(anstream::stderr(), "note: the incomplete run is saved in {}", path.display());
    }
    Ok(())
}

/// Passes `run` the reporters that `output` asks for, and returns the exit code.
pub(super) fn with_reporter(
    output: &Output,
    total: Option<u64>,
    is_shard: bool,
    run: impl FnOnce(&mut dyn Reporter) -> Result<Summary>,
) -> Result<u8> {
    let saved = output.output.as_deref().map(Replacement::new).transpose()?;
    let mut stdout_error = None;
    let mut reporters: Vec<Box<dyn Reporter>> = Vec::new();
    // JSON on the terminal would tear the progress line.
    if output.format != Format::Json || !io::stdout().is_terminal() {
        reporters.push(Box::new(Progress::new(total)));
    }
    let stdout_reporter = match output.format {
        Format::Human => output.format.reporter(anstream::stdout(), output.verbose),
        format => format.reporter(io::stdout(), output.verbose),
    };
    match &saved {
        Some(saved) => {
            reporters.push(Format::Json.reporter(saved.writer(), false));
            reporters.push(Box::new(DeferredErrors { reporter: stdout_reporter, error: &mut stdout_error }));
        }
        None => reporters.push(stdout_reporter),
    }
    let summary = run(&mut reporters).map_err(add_write_context)?;
    drop(reporters);
    saved.map(|saved| finish_saved_run(saved, &summary, is_shard)).transpose()?;
    stdout_error.map_or(Ok(summary.exit_code), |error| Err(add_write_context(error)))
}
