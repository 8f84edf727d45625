//! Groups unexpected failures by trigger, so that each cause is shrunk and shown once.

use std::collections::BTreeMap;

use opconform_samples::stable_hash;

use crate::{
    case::Case,
    case_file,
    event::Finding,
    expect::{self, Charge, ErrorStats, Kind},
    triage::{Shrunk, Triage, unshrunk},
};

/// Past this many causes in one operator, failures are grouped only by how they fail.
const MOST_SHRUNK: usize = 24;

pub(crate) struct Group {
    pub shrunk: Shrunk,
    id: String,
    message: String,
    cases: u64,
    worst: f64,
    errors: ErrorStats,
}

/// The findings on one backend, by operator.
#[derive(Default)]
pub(crate) struct Findings(BTreeMap<String, Vec<Group>>);

impl Findings {
    /// Adds a failure of the case `id`. `subject` makes the call that it counts against.
    pub fn add(
        &mut self,
        id: &str,
        charge: Charge,
        subject: impl FnOnce() -> Option<Case>,
        mut triage: Triage,
    ) {
        let groups = self.0.entry(charge.op.into()).or_default();
        let is_same = |group: &Group| {
            group.shrunk.cause.covers(charge)
                && group.shrunk.failure.is_slight() == charge.failure.is_slight()
        };
        let place = groups.iter().position(is_same).or_else(|| {
            let subject = subject()?;
            let shrunk = if groups.len() < MOST_SHRUNK {
                triage.shrink(subject, charge)
            } else {
                unshrunk(subject, charge, "not shrunk: the operator has many findings")
            };
            // The same trigger in one more dtype is the same finding.
            let untyped =
                |shrunk: &Shrunk| expect::Selector { dtypes: Vec::new(), ..shrunk.cause.selector.clone() };
            let twin = groups.iter().position(|group| {
                untyped(&group.shrunk) == untyped(&shrunk) && group.shrunk.failure.is_like(&shrunk.failure)
            });
            match twin {
                Some(twin) => groups[twin].shrunk.widen(&shrunk.cause.selector.dtypes),
                None => {
                    // Findings that came first with more to their trigger were instances of this one.
                    let mut group = Group::new(shrunk, id, charge);
                    let narrower: Vec<Group> =
                        groups.extract_if(.., |old| group.shrunk.takes_in(&old.shrunk)).collect();
                    group.cases = narrower.iter().map(|old| old.cases).sum();
                    group.worst = narrower.iter().fold(0.0, |worst, old| old.worst.max(worst));
                    narrower.iter().for_each(|old| group.errors.merge(&old.errors));
                    groups.push(group);
                }
            }
            twin.or(Some(groups.len() - 1))
        });
        if let Some(group) = place.map(|place| &mut groups[place]) {
            group.count(charge);
        }
    }

    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.0.values().flatten()
    }
}

/// The first failure that each expectation covers, in its smallest form.
#[derive(Default)]
pub(crate) struct Known(pub BTreeMap<String, Group>);

impl Known {
    pub fn add(
        &mut self,
        entry: &str,
        id: &str,
        charge: Charge,
        subject: impl FnOnce() -> Option<Case>,
        mut triage: Triage,
    ) {
        if !self.0.contains_key(entry)
            && let Some(subject) = subject()
        {
            self.0.insert(entry.into(), Group::new(triage.shrink(subject, charge), id, charge));
        }
        self.0.get_mut(entry).into_iter().for_each(|group| group.count(charge));
    }
}

impl Shrunk {
    /// Whether its cause covers all that `other`'s does.
    fn takes_in(&self, other: &Shrunk) -> bool {
        let (own, theirs) = (&self.cause.selector, &other.cause.selector);
        let dtypes = if own.dtypes.is_empty() { Vec::new() } else { theirs.dtypes.clone() };
        self.failure.is_like(&other.failure)
            && self.cause.message.as_ref().map(|message| message.as_str())
                == other.cause.message.as_ref().map(|message| message.as_str())
            && own.all_tags.iter().all(|tag| theirs.all_tags.contains(tag))
            && *own == expect::Selector { dtypes, all_tags: own.all_tags.clone(), ..theirs.clone() }
    }

    /// Returns an expectation that covers it and the failures in `errors`, with its reason left blank.
    pub fn render_entry(&self, errors: &ErrorStats) -> String {
        let witness = case_file::line(&self.case);
        let hash = stable_hash(&format!("{witness}{}", self.trigger()), 0) & 0xff_ffff;
        let likely = match self.failure.symptom {
            _ if self.failure.is_slight() => Kind::Imprecise,
            crate::Symptom::Refused => Kind::Unsupported,
            _ => Kind::Bug,
        };
        let name = format!("{}-{}-{hash:06x}", self.case.op.name(), self.failure.symptom.name());
        let mut errors = errors.clone();
        errors.add(&self.failure);
        let limits = self.cause.limits.or(errors.derive_limits());
        let cause = expect::Cause { limits, ..self.cause.clone() };
        expect::render(&name, likely, &cause, &witness, &self.failure.message)
    }
}

impl Group {
    fn new(shrunk: Shrunk, id: &str, charge: Charge) -> Group {
        Group {
            shrunk,
            id: id.into(),
            message: charge.failure.message.clone(),
            cases: 0,
            worst: 0.0,
            errors: ErrorStats::default(),
        }
    }

    fn count(&mut self, charge: Charge) {
        self.cases += 1;
        self.worst = self.worst.max(charge.failure.used);
        self.errors.add(charge.failure);
    }

    /// `command` gives the command line of a verb for a case id.
    pub fn event(&self, backend: &str, command: impl Fn(&str, &str) -> String) -> Finding {
        let Shrunk { case, failure, .. } = &self.shrunk;
        Finding {
            backend: backend.into(),
            op: case.op.name().into(),
            check: case.check(),
            fails: failure.symptom,
            phase: failure.phase,
            slight: failure.is_slight(),
            bound_used: Some(self.worst).filter(|used| used.is_finite()),
            cases: self.cases,
            trigger: self.shrunk.trigger(),
            id: self.id.clone(),
            message: self.message.clone(),
            smallest: case.brief().to_string(),
            smallest_message: failure.message.clone(),
            rerun: command("run", &self.id),
            explain: command("explain", &self.id),
            entry: self.shrunk.render_entry(&self.errors),
            reproduction: None,
        }
    }
}
