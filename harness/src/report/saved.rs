//! Reads saved runs, and merges shards.

use std::{
    collections::{BTreeMap, HashMap, btree_map::Entry},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use opconform_samples::stable_hash;

use super::Reporter;
use crate::{
    Library,
    coverage::{BACKEND_SUBJECT, Comparisons},
    event::{Changes, Event, FORMAT, Finding, Header, Regression, Stale, Summary, Uncompared, Verdict},
    expect::{RegressionKind, list_significant},
    files,
};

fn parse(line: &str) -> Result<Event> {
    serde_json::from_str(line).context("this is not a line of a saved run, or the file is cut short here")
}

/// Returns whether the file at `path` starts as a saved run does.
pub(crate) fn is_saved_run(path: &Path) -> bool {
    let line = files::read_first_line(path).unwrap_or_default();
    serde_json::from_str::<serde_json::Value>(&line).is_ok_and(|header| header["type"] == "run")
}

/// Passes each event of a saved run to `visit`, and checks that the run is whole.
pub(crate) fn read(path: &Path, mut visit: impl FnMut(Event) -> Result<()>) -> Result<()> {
    let (mut started, mut cases, mut summary) = (false, 0, None);
    files::for_each_line(path, |_, line| {
        if !started {
            let format = serde_json::from_str::<serde_json::Value>(line)
                .ok()
                .and_then(|header| header["format"].as_u64());
            let format = format.context("a saved run starts with the line that names its format")?;
            ensure!(
                format == u64::from(FORMAT),
                "this is format {format}, and this release reads format {FORMAT}"
            );
        }
        let event = parse(line)?;
        ensure!(
            summary.is_none() && started != matches!(event, Event::Run(_)),
            "a second run starts here; give each run as a file of its own"
        );
        started = true;
        match &event {
            Event::Case(_) => cases += 1,
            Event::Summary(last) => summary = Some(last.counts.cases),
            _ => {}
        }
        visit(event)
    })?;
    match summary {
        None => bail!("{} is cut short: it has no summary line", path.display()),
        Some(counted) => ensure!(
            counted == cases,
            "{} has {cases} cases, and its summary counts {counted}",
            path.display()
        ),
    }
    Ok(())
}

/// Returns what must be equal in runs that are merged. Shards may run on processors with different features.
fn identify(library: &Option<Library>) -> Option<(&str, &str, &str)> {
    library.as_ref().map(|library| (&*library.name, &*library.version, library.split_device().0))
}

/// One header for all the files. Shards must be of one run, and all there.
fn merged_header(headers: &[(&PathBuf, Header)]) -> Result<Header> {
    let (first_path, mut merged) =
        (headers[0].0, Header { shard: None, backends: Vec::new(), ..headers[0].1.clone() });
    for (path, header) in headers {
        ensure!(
            (header.seed, header.tier) == (merged.seed, merged.tier),
            "{} and {} differ in seed or tier",
            first_path.display(),
            path.display()
        );
        for started in &header.backends {
            let alike = headers.iter().filter(|(_, other)| {
                other.selection == header.selection
                    && other
                        .backends
                        .iter()
                        .any(|other| other.backend == started.backend && other.library.is_some())
            });
            let shards: Vec<(u64, u64)> = alike.map(|(_, other)| other.shard.unwrap_or((1, 1))).collect();
            if let Some(count) = started.library.as_ref().map(|_| header.shard.map_or(1, |(_, count)| count))
            {
                ensure!(
                    shards.iter().all(|shard| shard.1 == count),
                    "the runs of {} are split into different numbers of shards",
                    started.backend
                );
                for number in 1..=count {
                    match shards.iter().filter(|shard| shard.0 == number).count() {
                        0 => bail!(
                            "shard {number}/{count} of {} is missing, or was run with another selection",
                            started.backend
                        ),
                        1 => {}
                        _ => bail!("shard {number}/{count} of {} is given twice", started.backend),
                    }
                }
            }
            match merged.backends.iter_mut().find(|other| other.backend == started.backend) {
                Some(other) if other.library.is_none() => *other = started.clone(),
                Some(other) => ensure!(
                    started.library.is_none() || identify(&started.library) == identify(&other.library),
                    "{} is of another version or device of {} than the runs before it",
                    path.display(),
                    started.backend
                ),
                None => merged.backends.push(started.clone()),
            }
        }
    }
    Ok(merged)
}

/// Runs of different selections must have no case in common.
fn check_disjoint(paths: &[PathBuf]) -> Result<()> {
    let mut seen = HashMap::new();
    paths.iter().try_for_each(|path| {
        read(path, |event| {
            let Event::Case(Verdict { id, backend, .. }) = event else { return Ok(()) };
            let first = *seen.entry(stable_hash(&id, stable_hash(&backend, 0))).or_insert(path);
            ensure!(first == path, "{id} on {backend} is in {} too", first.display());
            Ok(())
        })
    })
}

/// The events that are held back until every run has been read.
#[derive(Default)]
struct Merge {
    summary: Summary,
    stale: Vec<Stale>,
    regressions: Vec<Regression>,
    /// By backend, operator, kind and part of the id.
    changes: BTreeMap<(String, String, RegressionKind, String), Changes>,
    /// By selection, backend and subject, with how many shards of that selection have not reported it.
    uncompared: BTreeMap<(String, Option<String>, String), (Uncompared, u64)>,
    findings: Vec<Finding>,
}

impl Merge {
    fn add_uncompared(&mut self, header: &Header, event: Uncompared, shard_count: u64) {
        let key = (header.selection.clone(), event.backend.clone(), event.subject.clone());
        let event = Uncompared { left_to_other_shards: false, ..event };
        let (_, missing_count) = self.uncompared.entry(key).or_insert((event, shard_count));
        *missing_count = shard_count.min(*missing_count).saturating_sub(1);
    }

    fn add_finding(&mut self, new: Finding) {
        let is_same = |old: &&mut Finding| {
            (&old.backend, &old.op, old.check, old.fails, old.slight, &old.trigger)
                == (&new.backend, &new.op, new.check, new.fails, new.slight, &new.trigger)
        };
        match self.findings.iter_mut().find(is_same) {
            Some(old) => old.cases += new.cases,
            None => self.findings.push(new),
        }
    }

    fn add_regression(&mut self, new: Regression) {
        let is_same = |old: &&mut Regression| {
            (&old.backend, &old.op, old.change) == (&new.backend, &new.op, new.change)
        };
        match self.regressions.iter_mut().find(is_same) {
            Some(old) => old.cases += new.cases,
            None => self.regressions.push(new),
        }
    }

    fn add_changes(&mut self, new: Changes) {
        match self.changes.entry((new.backend.clone(), new.op.clone(), new.change, new.id_part.clone())) {
            Entry::Occupied(mut old) => old.get_mut().merge(new),
            Entry::Vacant(slot) => _ = slot.insert(new),
        }
    }

    fn add_run(&mut self, path: &Path, header: &Header, reporter: &mut dyn Reporter) -> Result<()> {
        let mut total = Comparisons::default();
        let named_backends =
            header.backends.iter().filter(|started| started.library.is_some() && !started.is_default);
        let mut by_backend: BTreeMap<&str, Comparisons> =
            named_backends.map(|started| (started.backend.as_str(), Comparisons::default())).collect();
        read(path, |event| {
            if let Event::Case(verdict) = &event {
                total.add(verdict);
                by_backend.get_mut(&*verdict.backend).into_iter().for_each(|own| own.add(verdict));
            }
            match event {
                Event::Run(_) => {}
                Event::Case(_) | Event::Known(_) | Event::Witness(_) => {
                    self.summary.add(&event);
                    reporter.event(&event)?;
                }
                Event::Stale(entry) if self.stale.contains(&entry) => {}
                Event::Stale(entry) => self.stale.push(entry),
                Event::Regression(regression) => self.add_regression(regression),
                Event::Changes(changes) => self.add_changes(changes),
                // This is worked out again below, since not every saved run says it.
                Event::Uncompared(event) if event.subject == BACKEND_SUBJECT => {}
                Event::Uncompared(event) => {
                    let shard_count =
                        header.shard.filter(|_| event.left_to_other_shards).map_or(1, |shard| shard.1);
                    self.add_uncompared(header, event, shard_count);
                }
                Event::Finding(finding) => self.add_finding(finding),
                Event::Summary(own) => {
                    let stopped = own.stopped.map(|why| format!("{}: {why}", path.display()));
                    self.summary.stopped = self.summary.stopped.take().or(stopped);
                }
            }
            Ok(())
        })?;
        let subject = format!("in {}", path.display());
        let by_backend =
            by_backend.iter().filter_map(|(&backend, own)| own.find_uncompared(Some(backend), &subject));
        let mut events: Vec<Uncompared> = by_backend.collect();
        if events.is_empty() {
            events.extend(total.find_uncompared(None, &path.display().to_string()));
        }
        events.into_iter().for_each(|event| self.add_uncompared(header, event, 1));
        Ok(())
    }
}

/// Reports the runs in `paths` as one.
pub(crate) fn merge(paths: &[PathBuf], reporter: &mut dyn Reporter) -> Result<Summary> {
    // A first pass, so that nothing is reported from files that do not add up.
    let mut headers = Vec::new();
    for path in paths {
        read(path, |event| {
            headers.extend(if let Event::Run(header) = event { Some((path, header)) } else { None });
            Ok(())
        })?;
    }
    let merged = merged_header(&headers)?;
    if headers.iter().any(|(_, header)| header.selection != merged.selection) {
        check_disjoint(paths)?;
    }
    let mut merge = Merge::default();
    let header = Event::Run(merged);
    merge.summary.add(&header);
    reporter.event(&header)?;
    for (path, header) in &headers {
        merge.add_run(path, header, reporter)?;
    }
    for regression in list_significant(merge.changes.values()) {
        merge.add_regression(regression);
    }
    let Merge { mut summary, stale, regressions, uncompared, mut findings, .. } = merge;
    findings.sort_by(Finding::rank);
    let uncompared = uncompared.into_values().filter(|(_, missing_count)| *missing_count == 0);
    let events = (stale.into_iter().map(Event::Stale))
        .chain(regressions.into_iter().map(Event::Regression))
        .chain(uncompared.map(|(event, _)| Event::Uncompared(event)))
        .chain(findings.into_iter().map(Event::Finding));
    for event in events {
        summary.add(&event);
        reporter.event(&event)?;
    }
    let summary = summary.close(false);
    reporter.event(&Event::Summary(summary.clone()))?;
    Ok(summary)
}
