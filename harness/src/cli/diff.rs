//! `diff`: what changed between two saved runs.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    io::Write,
    path::Path,
};

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::args::Format;
use crate::{
    Symptom,
    event::{Event, Summary, Verdict},
    expect::{RecordedOutcome, RegressionKind},
    outcome::SLIGHT,
    report::{indented, saved},
};

#[derive(Clone, Copy, PartialEq)]
enum State {
    Pass,
    Skip,
    /// A value that is slightly off.
    Slight,
    Refused,
    /// Any other failure, by its outcome.
    Fail(&'static str),
}

fn state(verdict: &Verdict) -> State {
    match verdict.failure.as_ref().map(|failure| failure.fails) {
        None if verdict.is_skip() => State::Skip,
        None => State::Pass,
        Some(Symptom::Value) if verdict.bound_used.is_some_and(|used| used <= SLIGHT) => State::Slight,
        Some(Symptom::Refused) => State::Refused,
        Some(symptom) => State::Fail(symptom.outcome()),
    }
}

/// What the old run showed of one case.
struct OldCase {
    state: State,
    outcome: RecordedOutcome,
    /// Whether the run saved the deviation and the count of wrong elements.
    has_all_measures: bool,
}

fn has_all_measures(verdict: &Verdict) -> bool {
    verdict.failure.as_ref().is_some_and(|failure| failure.wrong_elements.is_some())
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    NowSkipped,
    NowRuns,
    Milder,
    Fixed,
    Lost,
    Broke,
}

impl Change {
    fn name(self) -> &'static str {
        match self {
            Change::NowSkipped => "now skipped",
            Change::NowRuns => "now runs",
            Change::Milder => "milder",
            Change::Fixed => "fixed",
            Change::Lost => "lost",
            Change::Broke => "broke",
        }
    }
}

fn find_change(old: &OldCase, verdict: &Verdict) -> Option<Change> {
    let (mut before, mut after) = (old.outcome, RecordedOutcome::from_verdict(verdict));
    if !(old.has_all_measures && has_all_measures(verdict)) {
        before = before.keep_factor_only();
        after = after.keep_factor_only();
    }
    let regression = before.find_regression(after);
    Some(match (old.state, state(verdict)) {
        (State::Refused, State::Skip) => Change::NowSkipped,
        _ if regression.is_some_and(RegressionKind::is_lost_coverage) => Change::Lost,
        (State::Fail(_), State::Slight) => Change::Milder,
        (State::Slight | State::Fail(_), State::Slight | State::Fail(_)) if regression.is_some() => {
            Change::Broke
        }
        (was, now) if was == now => return None,
        (State::Skip, State::Pass) => Change::NowRuns,
        (_, State::Pass) => Change::Fixed,
        (State::Pass | State::Skip, _) | (_, State::Fail(_)) | (State::Slight, State::Refused) => {
            Change::Broke
        }
        _ => Change::Milder,
    })
}

/// Like `saved::read`, for a run that went to its end.
fn read_whole(path: &Path, mut visit: impl FnMut(Event) -> Result<()>) -> Result<()> {
    saved::read(path, |event| match event {
        Event::Summary(Summary { stopped: Some(why), .. }) => bail!("the run stopped early: {why}"),
        event => visit(event),
    })
}

/// One case that changed.
struct ChangedCase<'a> {
    change: Change,
    backend: &'a str,
    id: &'a str,
    /// Its outcome and failure in the new run.
    outcome: &'a str,
    message: &'a str,
}

/// Prints changes as JSON at once, or collects them for a terminal.
struct ChangeLog {
    format: Format,
    /// By change, backend and operator: how many cases, and the id and message of the first.
    groups: BTreeMap<(Change, String, String), (u64, String, String)>,
}

impl ChangeLog {
    fn add(&mut self, ChangedCase { change, backend, id, outcome, message }: ChangedCase) -> Result<()> {
        let op = id.split('/').next().unwrap_or_default();
        if self.format == Format::Json {
            let line = json!({
                "type": "change", "change": change.name(), "id": id, "op": op, "backend": backend, "outcome": outcome,
            });
            writeln!(anstream::stdout(), "{line}")?;
        }
        let first = || (0, id.into(), message.into());
        self.groups.entry((change, backend.into(), op.into())).or_insert_with(first).0 += 1;
        Ok(())
    }

    fn count(&self, change: Change) -> u64 {
        self.groups.iter().filter(|((own, ..), _)| *own == change).map(|(_, (count, ..))| count).sum()
    }
}

pub(super) fn diff(old: &Path, new: &Path, format: Format) -> Result<u8> {
    let (mut before, mut seeds, mut backends) = (HashMap::new(), Vec::new(), BTreeSet::new());
    read_whole(old, |event| {
        match event {
            Event::Run(header) => seeds.push(header.seed),
            Event::Case(verdict) => {
                let old_case = OldCase {
                    state: state(&verdict),
                    outcome: RecordedOutcome::from_verdict(&verdict),
                    has_all_measures: has_all_measures(&verdict),
                };
                backends.insert(verdict.backend.clone());
                before.insert((verdict.backend, verdict.id), old_case);
            }
            _ => {}
        }
        Ok(())
    })?;
    let mut log = ChangeLog { format, groups: BTreeMap::new() };
    let (mut shared, mut added, mut compared) = (0, 0, 0);
    read_whole(new, |event| {
        let verdict = match event {
            Event::Run(header) => {
                ensure!(seeds == [header.seed], "the runs have different seeds, so their cases differ");
                return Ok(());
            }
            Event::Case(verdict) => verdict,
            _ => return Ok(()),
        };
        let Some(old_case) = before.remove(&(verdict.backend.clone(), verdict.id.clone())) else {
            added += 1;
            return Ok(());
        };
        shared += 1;
        compared += u64::from(old_case.state != State::Skip || !verdict.is_skip());
        let Some(change) = find_change(&old_case, &verdict) else { return Ok(()) };
        let message = verdict.failure.as_ref().map_or("", |failure| &failure.message);
        log.add(ChangedCase {
            change,
            backend: &verdict.backend,
            id: &verdict.id,
            outcome: &verdict.outcome,
            message,
        })
    })?;
    ensure!(
        shared > 0,
        "the runs have no case in common; the first is of {}",
        backends.into_iter().collect::<Vec<_>>().join(", ")
    );
    ensure!(compared > 0, "nothing was compared: both runs skip every case that they share");
    let mut missing: Vec<_> =
        before.iter().filter(|(_, old_case)| old_case.outcome.has_run()).map(|(key, _)| key).collect();
    missing.sort();
    for (backend, id) in missing {
        let message = "the new run does not have this case";
        log.add(ChangedCase { change: Change::Lost, backend, id, outcome: "missing", message })?;
    }

    let mut out = anstream::stdout();
    let (broke, fixed) = (log.count(Change::Broke) + log.count(Change::Lost), log.count(Change::Fixed));
    if format == Format::Json {
        let line = json!({
            "type": "summary", "compared": shared, "broke": broke, "fixed": fixed,
            "only_old": before.len(), "only_new": added,
        });
        writeln!(out, "{line}")?;
    } else {
        for ((change, backend, op), (count, id, message)) in &log.groups {
            writeln!(out, "{:<12}{backend} {op}: {count} cases, such as {id}", change.name())?;
            if !message.is_empty() {
                writeln!(out, "{:12}{}", "", indented(message, 12))?;
            }
        }
        writeln!(
            out,
            "{broke} broke and {fixed} were fixed, of {shared} cases in both runs; {} are only in the old and {added} only in the new",
            before.len()
        )?;
    }
    Ok(u8::from(broke > 0))
}
