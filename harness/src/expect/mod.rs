//! Expectations: what is known to fail on a backend, how, and why.

mod edit;
mod file;
mod limits;
mod outcomes;
mod recorder;
mod regression;
mod results;
mod selector;

use std::{collections::BTreeMap, sync::Arc};

use opconform_opinfo::{OpInfo, Traits};
use opconform_samples::Call;
use regex::Regex;
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    edit::{Editor, render},
    limits::{ErrorStats, Limits},
    outcomes::{RecordedOutcome, RegressionKind},
    recorder::Recorder,
    regression::{RecordedResults, RegressionCheck, list_significant},
    results::{DeviceResults, RECORDED_SEED, Section, Series},
    selector::Selector,
};
use crate::{
    Failure, Library, Phase, Reason, Suite, Symptom,
    case::{Case, Check},
    outcome::Record,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Bug,
    Limitation,
    Imprecise,
    Dialect,
    Unsupported,
    Untriaged,
    Skip,
}

impl Kind {
    pub fn name(self) -> &'static str {
        ["bug", "limitation", "imprecise", "dialect", "unsupported", "untriaged", "skip"][self as usize]
    }
}

/// Which cases fail, and how. Any other failure of those cases is still news.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cause {
    pub selector: Selector,
    pub fails: Vec<Symptom>,
    pub phases: Vec<Phase>,
    pub message: Option<Regex>,
    pub limits: Limits,
}

/// A failure, with the call that it counts against.
#[derive(Clone, Copy)]
pub(crate) struct Charge<'a> {
    pub op: &'a str,
    pub check: Check,
    pub traits: &'a Traits,
    pub failure: &'a Failure,
}

impl<'a> Charge<'a> {
    pub fn of(suite: &Suite, record: &'a Record) -> Option<Charge<'a>> {
        let failure = record.failure()?;
        Some(match &record.blame {
            Some(blame) => Charge { op: &blame.call.op, check: blame.check, traits: &blame.traits, failure },
            None => Charge {
                op: suite.ops()[record.op].name(),
                check: record.check,
                traits: record.traits.as_ref()?,
                failure,
            },
        })
    }
}

impl Cause {
    pub fn covers(&self, charge: Charge) -> bool {
        self.limits.admits(charge.failure) && self.covers_at_any_error(charge)
    }

    /// Returns whether it would cover a failure if it had no limits.
    pub fn covers_at_any_error(&self, charge: Charge) -> bool {
        let failure = charge.failure;
        self.fails.contains(&failure.symptom)
            && self.phases.contains(&failure.phase)
            && self.selector.selects(charge.op, charge.check, charge.traits)
            && self.message.as_ref().is_none_or(|message| message.is_match(&failure.message))
    }
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub name: String,
    pub kind: Kind,
    pub reason: Reason,
    pub cause: Cause,
    pub witness: Option<Case>,
    /// Library versions and devices that it is limited to, by prefix.
    versions: Vec<String>,
    devices: Vec<String>,
    /// Processor features that the device must have all of, and none of.
    features: Vec<String>,
    no_features: Vec<String>,
    /// Whether its cases' outcomes differ from run to run, as after a read of uninitialised memory.
    pub varies: bool,
}

impl Entry {
    pub fn selects_by_feature(&self) -> bool {
        !self.features.is_empty() || !self.no_features.is_empty()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Expectations {
    pub entries: Vec<Entry>,
    /// The recorded results, by device.
    pub results: BTreeMap<String, Arc<DeviceResults>>,
}

impl Expectations {
    /// Keeps the entries that are about this library's version, device and processor features.
    pub fn narrow_to(&mut self, library: &Library) {
        // "0.11" takes in 0.11.1, and "0.1" does not.
        let starts = |actual: &str, prefix: &String| {
            actual
                .strip_prefix(prefix.as_str())
                .is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
        };
        let allows = |prefixes: &[String], actual: &str| {
            prefixes.is_empty() || prefixes.iter().any(|prefix| starts(actual, prefix))
        };
        let (_, features) = library.split_device();
        let has_feature = |feature: &String| features.contains(&feature.as_str());
        self.entries.retain(|entry| {
            allows(&entry.versions, &library.version)
                && allows(&entry.devices, &library.device)
                && entry.features.iter().all(has_feature)
                && !entry.no_features.iter().any(has_feature)
        });
    }

    /// Returns the devices that have results, if `library` is on another and no entry is written for that one.
    /// Its device has then most likely been renamed.
    pub fn find_unmatched_devices(&self, library: &Library) -> Option<Vec<&str>> {
        let is_known = self.find_results(library).is_some()
            || self.entries.iter().any(|entry| !entry.devices.is_empty());
        (!is_known && !self.results.is_empty()).then(|| self.results.keys().map(String::as_str).collect())
    }

    /// Returns the recorded results on a library's device, if there are any.
    pub fn find_results(&self, library: &Library) -> Option<&Arc<DeviceResults>> {
        self.results.get(DeviceResults::get_key(library))
    }

    /// The first entry that covers a failure.
    pub fn covering(&self, charge: Charge) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.cause.covers(charge))
    }

    pub fn skips(&self) -> Skips {
        Skips(
            self.entries
                .iter()
                .filter(|entry| entry.kind == Kind::Skip)
                .map(|entry| (entry.cause.selector.clone(), entry.reason.to_string()))
                .collect(),
        )
    }
}

/// The cases that must not run, each with its reason.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Skips(Vec<(Selector, String)>);

impl Skips {
    fn find(&self, op: &OpInfo, check: Check, traits: impl FnOnce() -> Traits) -> Option<String> {
        let traits = std::cell::LazyCell::new(traits);
        let applies =
            |selector: &Selector| selector.names(op.name()) && selector.selects(op.name(), check, &traits);
        self.0.iter().find(|(selector, _)| applies(selector)).map(|(_, reason)| reason.clone())
    }

    pub fn for_case(&self, case: &Case) -> Option<String> {
        self.find(case.op, case.check(), || case.op.traits(&case.checked))
    }

    /// For a step of a decomposition, whose tensors are known by dtype and shape only.
    pub fn for_step(&self, op: &OpInfo, shapes: Call) -> Option<String> {
        self.find(op, Check::Forward, || op.traits(&op.check(shapes)))
    }
}
