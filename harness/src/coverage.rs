//! Checks that everything which a command named compared at least one case.

use std::collections::{BTreeMap, HashMap};

use opconform_samples::DType;

use crate::{
    case::{Check, without_kernel},
    event::{Uncompared, Verdict},
};

/// The cases that a name stands for.
#[derive(Clone, Debug)]
pub(crate) enum Scope {
    Ops(Vec<&'static str>),
    DType(DType),
    Check(Check),
    /// These ids. One without a kernel stands for the case on every kernel.
    Cases(Vec<String>),
}

/// An operator, dtype, check, case or file that a user named.
#[derive(Clone, Debug)]
pub(crate) struct Named {
    /// How a report refers to it, such as "operator `mul`".
    pub subject: String,
    pub scope: Scope,
}

/// What the cases of one name showed.
#[derive(Clone, Default)]
pub(crate) struct Comparisons {
    has_compared: bool,
    /// Why its first case was not compared. `None` if it had no case.
    first_reason: Option<String>,
}

impl Comparisons {
    pub fn add(&mut self, verdict: &Verdict) {
        if !verdict.is_skip() && !verdict.uninformative {
            self.has_compared = true;
        } else if self.first_reason.is_none() {
            self.first_reason = Some(match &verdict.reason {
                Some(reason) => format!("{} is skipped: {reason}", verdict.id),
                None => format!("the pass of {} is uninformative", verdict.id),
            });
        }
    }

    /// Returns the event to report, unless a case was compared.
    pub fn find_uncompared(&self, backend: Option<&str>, subject: &str) -> Option<Uncompared> {
        (!self.has_compared).then(|| Uncompared {
            backend: backend.map(String::from),
            subject: subject.into(),
            why: self.first_reason.clone().unwrap_or_else(|| "no case of it was selected".into()),
            left_to_other_shards: false,
        })
    }
}

/// The subject of the event about a backend that compared nothing at all.
pub(crate) const BACKEND_SUBJECT: &str = "the backend";

pub(crate) struct CoverageCheck<'a> {
    names: &'a [Named],
    /// The indices of the names that hold each operator or case id.
    indices_by_key: HashMap<&'a str, Vec<usize>>,
    /// The indices of the dtypes and checks, which are few.
    unkeyed_indices: Vec<usize>,
    /// For each backend that was named, its total and then each name. Unnamed backends share the key `None`.
    comparisons: BTreeMap<Option<&'static str>, (Comparisons, Vec<Comparisons>)>,
}

impl<'a> CoverageCheck<'a> {
    pub fn new(names: &'a [Named], backends: impl IntoIterator<Item = Option<&'static str>>) -> Self {
        let mut indices_by_key = HashMap::<_, Vec<usize>>::new();
        let mut unkeyed_indices = Vec::new();
        for (index, named) in names.iter().enumerate() {
            let mut insert = |key| indices_by_key.entry(key).or_default().push(index);
            match &named.scope {
                Scope::Ops(ops) => ops.iter().for_each(|op| insert(*op)),
                Scope::Cases(ids) => ids.iter().for_each(|id| insert(id.as_str())),
                Scope::DType(_) | Scope::Check(_) => unkeyed_indices.push(index),
            }
        }
        let empty = (Comparisons::default(), vec![Comparisons::default(); names.len()]);
        let comparisons = backends.into_iter().map(|backend| (backend, empty.clone())).collect();
        CoverageCheck { names, indices_by_key, unkeyed_indices, comparisons }
    }

    pub fn add(&mut self, backend: Option<&'static str>, verdict: &Verdict) {
        let Some((total, by_name)) = self.comparisons.get_mut(&backend) else { return };
        total.add(verdict);
        let keys = [&verdict.op, verdict.id.as_str(), without_kernel(&verdict.id)];
        let keyed = keys.into_iter().filter_map(|key| self.indices_by_key.get(key)).flatten();
        let unkeyed = self.unkeyed_indices.iter().filter(|&&index| match self.names[index].scope {
            Scope::DType(dtype) => dtype == verdict.dtype,
            Scope::Check(check) => check == verdict.check,
            Scope::Ops(_) | Scope::Cases(_) => false,
        });
        for &index in keyed.chain(unkeyed) {
            by_name[index].add(verdict);
        }
    }

    /// Returns what compared nothing. A shard leaves to the others what it had no case of.
    pub fn list_uncompared(&self, is_shard: bool) -> Vec<Uncompared> {
        let mut events = Vec::new();
        for (&backend, (total, by_name)) in &self.comparisons {
            if !total.has_compared {
                // For unnamed backends, the summary says so.
                events.extend(total.find_uncompared(backend, BACKEND_SUBJECT).filter(|_| backend.is_some()));
                continue;
            }
            for (named, comparisons) in self.names.iter().zip(by_name) {
                let left_to_other_shards = is_shard && comparisons.first_reason.is_none();
                let event = comparisons.find_uncompared(backend, &named.subject);
                events.extend(event.map(|event| Uncompared { left_to_other_shards, ..event }));
            }
        }
        events
    }
}
