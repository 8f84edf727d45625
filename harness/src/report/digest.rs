//! A run boiled down to what a report shows: counts by operator, causes, and one example of each.

use std::collections::{BTreeMap, HashMap};

use opconform_samples::{DType, stable_hash};

use super::plural;
use crate::{
    Symptom,
    case::{Check, without_kernel},
    event::{Counts, Event, Finding, Header, Regression, Stale, Uncompared, Verdict},
    expect::Kind,
};

/// How many cases that vary are kept.
const MOST_VARYING: usize = 20;
/// How many cases' outcomes are kept to set backends side by side.
const MOST_COMPARED: usize = 1 << 22;

/// One operator on one backend.
#[derive(Default)]
pub(crate) struct Row {
    pub counts: Counts,
    pub decomposed: bool,
    pub native: bool,
    /// Why the first case that was skipped was.
    pub skip: Option<String>,
    /// For each float dtype, the most of its bound that a forward result used.
    pub worst: BTreeMap<DType, f64>,
}

/// The cases that one expectation covers.
pub(crate) struct Cause {
    pub reason: String,
    pub cases: u64,
    /// The first of them, and how it fails.
    pub id: String,
    pub message: String,
    pub fails: Symptom,
}

/// One backend.
#[derive(Default)]
pub(crate) struct Tally {
    pub backend: String,
    pub total: Counts,
    pub rows: BTreeMap<String, Row>,
    pub skips: BTreeMap<String, u64>,
    pub known: BTreeMap<(Kind, String), Cause>,
}

/// The value at `key`. Most keys are there already, and are then not copied.
fn slot<'a, V: Default>(map: &'a mut BTreeMap<String, V>, key: &str) -> &'a mut V {
    if !map.contains_key(key) {
        map.insert(key.into(), V::default());
    }
    map.get_mut(key).expect("it was just added")
}

impl Tally {
    fn add(&mut self, verdict: &Verdict) {
        let row = slot(&mut self.rows, &verdict.op);
        row.counts.add(verdict);
        self.total.add(verdict);
        if !verdict.is_skip() && verdict.check != Check::Decomposition {
            *if verdict.is_decomposed() { &mut row.decomposed } else { &mut row.native } = true;
        }
        let is_value = verdict.failure.as_ref().is_none_or(|failure| failure.fails == Symptom::Value);
        if let Some(used) = verdict
            .bound_used
            .filter(|_| is_value && verdict.check == Check::Forward && verdict.dtype.is_float())
        {
            let worst = row.worst.entry(verdict.dtype).or_default();
            *worst = worst.max(used);
        }
        match (&verdict.reason, &verdict.failure) {
            (Some(reason), None) => {
                row.skip.get_or_insert_with(|| reason.clone());
                *slot(&mut self.skips, reason) += 1;
            }
            (Some(reason), Some(failure)) => {
                let first = || Cause {
                    reason: reason.clone(),
                    cases: 0,
                    id: verdict.id.clone(),
                    message: failure.message.clone(),
                    fails: failure.fails,
                };
                let key =
                    (failure.kind.unwrap_or(Kind::Untriaged), failure.entry.clone().unwrap_or_default());
                self.known.entry(key).or_insert_with(first).cases += 1;
            }
            _ => {}
        }
    }

    /// The reasons for skips, commonest first.
    pub fn ranked_skips(&self) -> Vec<(&str, u64)> {
        let mut skips: Vec<_> = self.skips.iter().map(|(reason, &count)| (reason.as_str(), count)).collect();
        skips.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        skips
    }
}

/// Something other than a finding that fails a run.
#[derive(serde::Serialize)]
pub(crate) struct Problem {
    /// One or two words for its kind.
    pub label: &'static str,
    pub backend: Option<String>,
    /// What it is about, such as an entry or an operator.
    pub subject: String,
    pub text: String,
}

impl Problem {
    pub fn format_title(&self) -> String {
        self.backend.iter().fold(self.subject.clone(), |subject, backend| format!("{backend} {subject}"))
    }
}

impl From<&Stale> for Problem {
    fn from(Stale { backend, entry, why }: &Stale) -> Problem {
        Problem {
            label: "stale",
            backend: Some(backend.clone()),
            subject: format!("`{entry}`"),
            text: why.clone(),
        }
    }
}

impl From<&Regression> for Problem {
    fn from(regression: &Regression) -> Problem {
        let Regression { backend, op, change, cases, id, message, entry, rerun } = regression;
        let mut text =
            format!("{} {}, unlike the recorded results", plural(*cases, "case"), change.describe());
        text += &format!("\n{id}: {}", message.lines().next().unwrap_or_default());
        if let Some(entry) = entry {
            text += &format!("\nThe entry `{entry}` selects it, but excuses only what was recorded.");
        }
        text += &format!("\n{rerun}");
        Problem { label: "regression", backend: Some(backend.clone()), subject: op.clone(), text }
    }
}

impl From<&Uncompared> for Problem {
    fn from(Uncompared { backend, subject, why, .. }: &Uncompared) -> Problem {
        Problem {
            label: "not compared",
            backend: backend.clone(),
            subject: subject.clone(),
            text: why.clone(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Digest {
    pub header: Option<Header>,
    pub tallies: Vec<Tally>,
    pub problems: Vec<Problem>,
    varying_count: usize,
    pub findings: Vec<Finding>,
    /// Known failures in their smallest form, where the run worked that out.
    pub explained: Vec<Finding>,
    /// For each case, a bit for each backend that passed it and one for each that failed it.
    outcomes: HashMap<u64, [u32; 2]>,
}

impl Digest {
    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Run(header) => {
                self.problems.extend(header.backends.iter().filter_map(|started| {
                    let text = started.unavailable.clone()?;
                    Some(Problem {
                        label: "unavailable",
                        backend: Some(started.backend.clone()),
                        subject: "did not run".into(),
                        text,
                    })
                }));
                self.header = Some(header.clone());
            }
            Event::Case(verdict) => self.case(verdict),
            Event::Stale(stale) => self.problems.push(stale.into()),
            Event::Regression(regression) => self.problems.push(regression.into()),
            Event::Uncompared(event) if !event.left_to_other_shards => self.problems.push(event.into()),
            Event::Finding(finding) => self.findings.push(finding.clone()),
            Event::Known(finding) => self.explained.push(finding.clone()),
            Event::Changes(_) | Event::Uncompared(_) | Event::Witness(_) | Event::Summary(_) => {}
        }
    }

    fn case(&mut self, verdict: &Verdict) {
        let place =
            self.tallies.iter().position(|tally| tally.backend == verdict.backend).unwrap_or_else(|| {
                self.tallies.push(Tally { backend: verdict.backend.to_string(), ..Tally::default() });
                self.tallies.len() - 1
            });
        self.tallies[place].add(verdict);
        if verdict.varies && self.varying_count < MOST_VARYING {
            self.varying_count += 1;
            self.problems.push(Problem {
                label: "varies",
                backend: Some(verdict.backend.to_string()),
                subject: verdict.id.clone(),
                text: "its outcome changed between repeats".into(),
            });
        }
        if !verdict.is_skip() && self.header.as_ref().is_some_and(|header| header.backends.len() > 1) {
            let key = stable_hash(without_kernel(&verdict.id), 0);
            if self.outcomes.len() < MOST_COMPARED || self.outcomes.contains_key(&key) {
                self.outcomes.entry(key).or_default()[usize::from(verdict.failure.is_some())] |=
                    1 << (place % 32);
            }
        }
    }

    /// How each backend did on a case, in the order of `tallies`. Empty if only one ran.
    pub fn side_by_side(&self, id: &str) -> Vec<&'static str> {
        let [passed, failed] =
            self.outcomes.get(&stable_hash(without_kernel(id), 0)).copied().unwrap_or_default();
        let word = |place: usize| match (passed >> (place % 32) & 1, failed >> (place % 32) & 1) {
            (_, 1) => "fail",
            (1, _) => "pass",
            _ => "-",
        };
        (0..self.tallies.len()).filter(|_| self.tallies.len() > 1).map(word).collect()
    }

    /// A backend's library and device, or why it is unavailable.
    pub fn about(&self, backend: &str) -> String {
        let started =
            self.header.iter().flat_map(|header| &header.backends).find(|started| started.backend == backend);
        match started.map(|started| (&started.library, &started.unavailable)) {
            Some((Some(library), _)) if !library.name.is_empty() => {
                format!("({} {}, {})", library.name, library.version, library.device)
            }
            Some((_, Some(why))) => format!("is unavailable: {why}"),
            _ => String::new(),
        }
    }

    /// Returns the backends whose entries are not held to recorded results.
    pub fn list_unrecorded_backends(&self) -> impl Iterator<Item = &str> {
        let backends = self.header.iter().flat_map(|header| &header.backends);
        backends.filter(|started| started.lacks_results).map(|started| started.backend.as_str())
    }

    /// Every backend that was asked for, with its tally if it ran a case.
    pub fn backends(&self) -> impl Iterator<Item = (&str, Option<&Tally>)> {
        let names =
            self.header.iter().flat_map(|header| &header.backends).map(|started| started.backend.as_str());
        names.map(|name| (name, self.tallies.iter().find(|tally| tally.backend == name)))
    }
}
