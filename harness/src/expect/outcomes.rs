//! What is recorded of one case, and when a later outcome is worse.

use serde::{Deserialize, Serialize};

use crate::{Symptom, event::Verdict};

/// An error has grown if its binary exponent is higher by more than this: by 4 to 8 times.
const EXPONENT_MARGIN: i16 = 2;

/// The size of a failure's error, as the binary exponent of each measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ErrorSize {
    factor: i16,
    deviation: i16,
    wrong_count: i16,
}

impl ErrorSize {
    fn has_grown_from(self, before: ErrorSize) -> bool {
        let has_grown = |before: i16, after: i16| after > before.saturating_add(EXPONENT_MARGIN);
        has_grown(before.factor, self.factor)
            || has_grown(before.deviation, self.deviation)
            || has_grown(before.wrong_count, self.wrong_count)
    }

    fn max(self, other: ErrorSize) -> ErrorSize {
        ErrorSize {
            factor: self.factor.max(other.factor),
            deviation: self.deviation.max(other.deviation),
            wrong_count: self.wrong_count.max(other.wrong_count),
        }
    }
}

/// Expectations files store these in postcard's wire format, so the order of variants and fields is fixed,
/// here and in [`Symptom`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum RecordedOutcome {
    /// The rule allows no such call, or no recorded run selected it.
    NotRun,
    Skip,
    Pass,
    DecomposedPass,
    /// A wrong value that [may pass](crate::Failure::is_near_bound) on another processor.
    NearBound(ErrorSize),
    Fail(Symptom, ErrorSize),
    /// Merged runs disagree on how it fails.
    Varies,
}

/// The way in which an outcome is worse than an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RegressionKind {
    Failed,
    ErrorGrew,
    SymptomChanged,
    MissedBound,
    Skipped,
    Decomposed,
}

impl RegressionKind {
    /// Returns a phrase that follows "3 cases".
    pub fn describe(self) -> &'static str {
        match self {
            RegressionKind::Failed => "passed and now fail",
            RegressionKind::ErrorGrew => "now have a larger error",
            RegressionKind::SymptomChanged => "now fail in another way",
            RegressionKind::MissedBound => "passed and now miss their bound",
            RegressionKind::Skipped => "ran and are now skipped",
            RegressionKind::Decomposed => "ran natively and are now decomposed",
        }
    }

    /// Whether coverage was lost, as opposed to a result being wrong.
    pub fn is_lost_coverage(self) -> bool {
        matches!(self, RegressionKind::Skipped | RegressionKind::Decomposed)
    }
}

impl RecordedOutcome {
    pub fn from_verdict(verdict: &Verdict) -> RecordedOutcome {
        let Some(failure) = verdict.to_failure() else {
            return match (verdict.is_skip(), verdict.is_decomposed()) {
                (true, _) => RecordedOutcome::Skip,
                (false, true) => RecordedOutcome::DecomposedPass,
                (false, false) => RecordedOutcome::Pass,
            };
        };
        // The cast saturates, so infinity is above every finite error and zero is below.
        let exponent = |measure: f64| measure.log2().ceil() as i16;
        let size = ErrorSize {
            factor: exponent(failure.used),
            deviation: exponent(failure.deviation),
            wrong_count: exponent(failure.wrong_count as f64),
        };
        if failure.is_near_bound() {
            RecordedOutcome::NearBound(size)
        } else {
            RecordedOutcome::Fail(failure.symptom, size)
        }
    }

    /// Returns it with no measure of error but the ratio to the bound, which is all that some saved runs have.
    pub fn keep_factor_only(self) -> RecordedOutcome {
        let reduce = |size| ErrorSize { deviation: 0, wrong_count: 0, ..size };
        match self {
            RecordedOutcome::NearBound(size) => RecordedOutcome::Fail(Symptom::Value, reduce(size)),
            RecordedOutcome::Fail(symptom, size) => RecordedOutcome::Fail(symptom, reduce(size)),
            other => other,
        }
    }

    pub fn is_pass(self) -> bool {
        matches!(self, RecordedOutcome::Pass | RecordedOutcome::DecomposedPass)
    }

    pub fn has_run(self) -> bool {
        !matches!(self, RecordedOutcome::NotRun | RecordedOutcome::Skip)
    }

    /// Returns how `after` is worse than this outcome, if it is.
    pub fn find_regression(self, after: RecordedOutcome) -> Option<RegressionKind> {
        use RecordedOutcome::*;
        let compare = |before: (Symptom, ErrorSize), after: (Symptom, ErrorSize)| {
            if before.0 != after.0 {
                return Some(RegressionKind::SymptomChanged);
            }
            after.1.has_grown_from(before.1).then_some(RegressionKind::ErrorGrew)
        };
        match (self, after) {
            (_, Skip) if self.has_run() => Some(RegressionKind::Skipped),
            (Pass, DecomposedPass) => Some(RegressionKind::Decomposed),
            (Pass | DecomposedPass, NearBound(_)) => Some(RegressionKind::MissedBound),
            (Pass | DecomposedPass, Fail(..)) => Some(RegressionKind::Failed),
            (NearBound(old), Fail(symptom, new)) => compare((Symptom::Value, old), (symptom, new)),
            (Fail(old_symptom, old), Fail(symptom, new)) => compare((old_symptom, old), (symptom, new)),
            _ => None,
        }
    }

    /// Returns an outcome against which neither this one nor `other` is a regression.
    pub fn merge(self, other: RecordedOutcome) -> RecordedOutcome {
        use RecordedOutcome::*;
        match (self, other) {
            (NotRun, outcome) | (outcome, NotRun) => outcome,
            (Skip, _) | (_, Skip) => Skip,
            (Pass, outcome) | (outcome, Pass) => outcome,
            (DecomposedPass, outcome) | (outcome, DecomposedPass) => outcome,
            (NearBound(first), NearBound(second)) => NearBound(first.max(second)),
            (NearBound(first), Fail(Symptom::Value, second))
            | (Fail(Symptom::Value, first), NearBound(second)) => Fail(Symptom::Value, first.max(second)),
            (Fail(symptom, first), Fail(other, second)) if symptom == other => {
                Fail(symptom, first.max(second))
            }
            _ => Varies,
        }
    }
}
