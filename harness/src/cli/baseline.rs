//! `baseline`: writes results, limits and new entries into an expectations file.

use std::{io::Write, path::PathBuf};

use anyhow::{Error, Result, bail, ensure};

use super::{
    args::{Baseline, Engine},
    running,
};
use crate::{
    Suite,
    event::{Event, Summary},
    expect::{Editor, Expectations, Limits, Recorder},
    report::{Progress, Reporter, indented, saved},
    run::{Run, Work},
    suite::{Adapter, Expected},
};

/// How many uncovered failures are listed when `--reason` is missing.
const MAX_LISTED_FAILURES: usize = 200;

/// Returns the one backend whose expectations are to be written, and its file.
pub(super) fn find_editable_file<'a>(suite: &'a Suite, engine: &Engine) -> Result<(&'a Adapter, PathBuf)> {
    let [adapter] = running::adapters(suite, engine)?[..] else { bail!("name one backend with --backend") };
    match running::expected(adapter, engine) {
        Expected::File(path) => Ok((adapter, path)),
        _ => {
            bail!("name the file to write with --expectations: {} has none of its own on disk", adapter.name)
        }
    }
}

/// Passes a run's events to a recorder, and keeps what says that the run is incomplete.
struct RecordingReporter<'a, 's> {
    recorder: &'a mut Recorder<'s>,
    progress: Progress,
    uncompared: Option<String>,
}

impl Reporter for RecordingReporter<'_, '_> {
    fn event(&mut self, event: &Event) -> Result<()> {
        if let Event::Uncompared(event) = event
            && !event.left_to_other_shards
        {
            self.uncompared
                .get_or_insert_with(|| format!("{} compared nothing: {}", event.subject, event.why));
        }
        self.recorder.add(event)?;
        self.progress.event(event)
    }
}

fn check_complete(summary: &Summary) -> Result<()> {
    match &summary.stopped {
        Some(why) => bail!("nothing was written, since the run stopped early: {why}"),
        None => Ok(()),
    }
}

/// Runs the selected cases, and the fuzzed ones that `cargo test` would.
fn record_new_run<'a>(
    suite: &'a Suite,
    program: &str,
    adapter: &'a Adapter,
    args: &Baseline,
) -> Result<Recorder<'a>> {
    let Baseline { selection, engine, .. } = args;
    let work = match &args.suite {
        Some(name) => running::replay(suite, selection, &[format!("@{name}").into()])?.0,
        None => running::catalogue(suite, selection, engine)?,
    };
    let mut options = running::options(suite, program, selection, engine)?;
    options.named = running::list_named(suite, selection, &work)?;
    let mut target = running::start_one(suite, adapter, engine, &options, true)?;
    // The recorder does its own comparison with them.
    target.expectations.results.clear();
    let mut recorder = Recorder::new(suite, adapter.name, target.expectations.clone(), args.merge);
    if !selection.is_filtered() {
        recorder.mark_selection_whole();
    }
    if args.merge {
        // The recorder raises them, so neither a case nor a witness fails by exceeding one.
        for entry in &mut target.expectations.entries {
            entry.cause.limits = Limits::default();
        }
    }
    let targets = std::slice::from_mut(&mut target);

    let mut reporter =
        RecordingReporter { recorder: &mut recorder, progress: Progress::new(None), uncompared: None };
    let summary = Run::execute(suite, &options, &work, targets, Vec::new(), &mut reporter)?;
    check_complete(&summary)?;
    ensure!(summary.counts.compared() > 0, "nothing was compared");
    if let Some(why) = reporter.uncompared.take() {
        bail!("nothing was written, since {why}");
    }
    if let Work::Catalogue(op_indices) = work {
        // The second run reports the findings of both.
        reporter.recorder.clear_findings();
        let work = Work::fuzz_briefly(op_indices);
        check_complete(&Run::execute(suite, &options, &work, targets, Vec::new(), &mut reporter)?)?;
    }
    Ok(recorder)
}

/// Reads runs that were saved elsewhere. They may be partial.
fn record_saved_runs<'a>(suite: &'a Suite, adapter: &'a Adapter, args: &Baseline) -> Result<Recorder<'a>> {
    let expectations =
        Expectations::load(suite, adapter.name, &running::expected(adapter, &args.engine), true)?;
    let mut recorder = Recorder::new(suite, adapter.name, expectations, args.merge);
    for path in &args.from {
        saved::read(path, |event| recorder.add(&event))?;
    }
    Ok(recorder)
}

pub(super) fn run_baseline(suite: &Suite, program: &str, args: &Baseline) -> Result<u8> {
    let (adapter, path) = find_editable_file(suite, &args.engine)?;
    let recorder = match args.from[..] {
        [] => record_new_run(suite, program, adapter, args)?,
        _ => record_saved_runs(suite, adapter, args)?,
    };
    let mut out = anstream::stdout();
    let uncovered = recorder.list_uncovered();
    let uncovered_count: u64 = uncovered.iter().map(|group| group.case_count).sum();
    if args.reason.is_none() && !uncovered.is_empty() {
        for group in uncovered.iter().take(MAX_LISTED_FAILURES) {
            writeln!(
                out,
                "{} cases, such as {}: {}",
                group.case_count,
                group.id,
                indented(&group.message, 2)
            )?;
        }
        writeln!(
            out,
            "Nothing was written: no entry covers {uncovered_count} failures. --reason adds entries for them."
        )?;
        return Ok(1);
    }

    // The file is read again, since it may have been edited during the run.
    let mut editor = Editor::open(&path)?;
    let mut lines = recorder.write_results(&mut editor).map_err(Error::msg)?;
    lines.extend(recorder.write_limits(&mut editor));
    if let Some(reason) = &args.reason {
        let entry_count = recorder.write_new_entries(&mut editor, reason)?;
        lines.push(format!("Added {entry_count} untriaged entries for {uncovered_count} failing cases"));
    }
    editor.upgrade_format();
    editor.save()?;
    lines.iter().try_for_each(|line| writeln!(out, "{line}"))?;
    writeln!(out, "Wrote {}", path.display())?;
    for stale in recorder.list_stale() {
        writeln!(out, "The entry `{}` is stale: {}", stale.entry, indented(&stale.why, 2))?;
    }
    Ok(u8::from(!recorder.list_stale().is_empty()))
}
