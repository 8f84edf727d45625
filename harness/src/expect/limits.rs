//! The greatest error that an entry covers, and how it is derived from measured errors.

use std::fmt;

use crate::{Failure, Symptom};

/// A limit is at least this many times the greatest measured error.
const MIN_MARGIN: f64 = 4.0;
/// With fewer errors than this, the greatest says little, and the margin grows in proportion.
const ADEQUATE_SAMPLE_COUNT: f64 = 100.0;
/// No lower deviation is written as a limit. One so small says only that the wrong elements were the small ones.
const MIN_DEVIATION_LIMIT: f64 = 1e-3;
/// From this deviation on, a result is unrelated to the right one, and its ratio to the bound is arbitrary.
const GARBAGE_DEVIATION: f64 = 0.5;

/// Limits on a wrong value. They do not apply to any other symptom.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Limits {
    /// The most times its bound that a value may be off by.
    pub factor: Option<f64>,
    /// The greatest [`Failure::deviation`].
    pub deviation: Option<f64>,
}

impl Limits {
    pub fn admits(&self, failure: &Failure) -> bool {
        failure.symptom != Symptom::Value
            || (self.factor.is_none_or(|limit| failure.used <= limit)
                && self.deviation.is_none_or(|limit| failure.deviation <= limit))
    }

    /// Returns whether finite limits of the same kinds could admit `failure`.
    pub fn can_be_raised_for(&self, failure: &Failure) -> bool {
        (self.factor.is_none() || failure.used.is_finite())
            && (self.deviation.is_none() || failure.deviation.is_finite())
    }

    /// Returns these limits, with those of `fallback` for any that is missing.
    pub fn or(self, fallback: Limits) -> Limits {
        Limits { factor: self.factor.or(fallback.factor), deviation: self.deviation.or(fallback.deviation) }
    }
}

impl fmt::Display for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.factor, self.deviation) {
            (Some(factor), Some(deviation)) => write!(f, "factor {factor:e} and deviation {deviation:e}"),
            (Some(factor), None) => write!(f, "factor {factor:e}"),
            (None, Some(deviation)) => write!(f, "deviation {deviation:e}"),
            (None, None) => f.write_str("no limit"),
        }
    }
}

/// The distribution of one measure of error.
#[derive(Clone, Copy, Debug, Default)]
struct Distribution {
    count: u64,
    log_sum: f64,
    max: f64,
}

impl Distribution {
    fn add(&mut self, error: f64) {
        self.merge(&Distribution { count: 1, log_sum: error.max(f64::MIN_POSITIVE).ln(), max: error });
    }

    fn merge(&mut self, other: &Distribution) {
        self.count += other.count;
        self.log_sum += other.log_sum;
        self.max = self.max.max(other.max);
    }

    /// Returns a limit of one significant digit, or `None` if there is no finite one.
    ///
    /// Other seeds draw other errors, so the margin grows with the ratio of the greatest to the geometric mean.
    fn derive_limit(&self) -> Option<f64> {
        let geometric_mean = (self.log_sum / self.count as f64).exp();
        let sample_margin = (ADEQUATE_SAMPLE_COUNT / self.count as f64).max(1.0);
        let limit = self.max * MIN_MARGIN * sample_margin * (self.max / geometric_mean);
        let rounded: f64 = format!("{limit:.0e}").parse().ok()?;
        (rounded.is_finite() && rounded > 0.0).then_some(rounded)
    }

    /// Returns `limit` if it holds for every error, or else one that does.
    fn raise_limit(&self, limit: Option<f64>) -> Option<f64> {
        if self.max <= limit? { limit } else { self.derive_limit() }
    }
}

/// The errors of the wrong values that one entry covers.
#[derive(Clone, Debug, Default)]
pub(crate) struct ErrorStats {
    factors: Distribution,
    deviations: Distribution,
}

impl ErrorStats {
    pub fn add(&mut self, failure: &Failure) {
        if failure.symptom == Symptom::Value {
            self.factors.add(failure.used);
            self.deviations.add(failure.deviation);
        }
    }

    pub fn merge(&mut self, other: &ErrorStats) {
        self.factors.merge(&other.factors);
        self.deviations.merge(&other.deviations);
    }

    /// Returns limits that admit every measured error, with a margin.
    pub fn derive_limits(&self) -> Limits {
        let deviation = self.deviations.derive_limit().map(|limit| limit.max(MIN_DEVIATION_LIMIT));
        let is_garbage = self.deviations.max >= GARBAGE_DEVIATION;
        let factor = self.factors.derive_limit().filter(|_| !is_garbage || deviation.is_none());
        Limits { factor, deviation }
    }

    /// Returns `limits`, with each that a measured error exceeds derived again.
    pub fn raise_limits(&self, limits: Limits) -> Limits {
        let factor = self.factors.raise_limit(limits.factor);
        Limits { factor, deviation: self.deviations.raise_limit(limits.deviation) }
    }
}
