//! Gives up on an operator that keeps hanging, so that it costs a few timeouts and not one for each case.

use std::{collections::BTreeMap, sync::Mutex};

use crate::{
    Outcome, Suite, Symptom,
    case::Check,
    expect::{Charge, Expectations},
    outcome::Record,
};

/// An operator is abandoned after this many timeouts that no entry covers, or this many in a row.
const MAX_TIMEOUTS: usize = 8;
/// It is abandoned sooner if this many are both uncovered and in a row. A row ends when a valid call returns.
const MAX_CONSECUTIVE_UNEXPECTED_TIMEOUTS: usize = 3;

#[derive(Default)]
struct TimeoutCounts {
    unexpected: usize,
    consecutive: usize,
    is_abandoned: bool,
}

/// The timeouts of each operator on one backend. All of its workers share one.
pub(crate) struct TimeoutTracker<'a> {
    suite: &'a Suite,
    expectations: Expectations,
    counts_by_op: Mutex<BTreeMap<usize, TimeoutCounts>>,
}

impl<'a> TimeoutTracker<'a> {
    pub fn new(suite: &'a Suite, expectations: Expectations) -> Self {
        TimeoutTracker { suite, expectations, counts_by_op: Mutex::default() }
    }

    pub fn add(&self, records: &[Record]) {
        let mut counts_by_op = self.counts_by_op.lock().expect("no holder of the lock panics");
        for record in records {
            if record.failure().is_some_and(|failure| failure.symptom == Symptom::Timeout) {
                let entry =
                    Charge::of(self.suite, record).and_then(|charge| self.expectations.covering(charge));
                let counts = counts_by_op.entry(record.op).or_default();
                counts.unexpected += usize::from(entry.is_none());
                counts.consecutive += 1;
                counts.is_abandoned |= counts.unexpected.max(counts.consecutive) >= MAX_TIMEOUTS
                    || counts.unexpected.min(counts.consecutive) >= MAX_CONSECUTIVE_UNEXPECTED_TIMEOUTS;
            } else if let Some(counts) = counts_by_op.get_mut(&record.op)
                && record.check != Check::Error
                && !matches!(record.outcome, Outcome::Skip(_))
            {
                counts.consecutive = 0;
            }
        }
    }

    /// Returns the indices of the operators whose remaining cases are not to run.
    pub fn list_abandoned_ops(&self) -> Vec<usize> {
        let counts_by_op = self.counts_by_op.lock().expect("no holder of the lock panics");
        counts_by_op.iter().filter(|(_, counts)| counts.is_abandoned).map(|(&op_index, _)| op_index).collect()
    }
}
