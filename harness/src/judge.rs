//! Compares results with the set of right ones.

use std::ops::Range;

use opconform_opinfo::{Answer, Real, Values};
use opconform_samples::{DType, Number, Tensor, shape};
use rayon::prelude::*;

use crate::{
    Failure, Symptom,
    outcome::{Claim, Subject},
    script::Allowed,
};

/// An error below this is never a gross one, however small the result.
const NEGLIGIBLE: f64 = 1.0 / 1024.0;

/// Bounds that are computed on demand are judged in parallel, this many at a time.
const PART: usize = 1 << 19;

/// How many roundings to half precision a miss is put down to, at most.
const HALF_STEPS: f64 = 16.0;

/// What a judgement needs to know beside the values.
#[derive(Clone, Copy, Default)]
pub(crate) struct Terms {
    /// Whether a subnormal result may be zero.
    pub flushes: bool,
    /// The length along which the operator works, or 0.
    pub length: usize,
    /// For a gradient, the greatest incoming one.
    pub incoming: Option<f64>,
}

impl Terms {
    /// What a miss is measured in. In half precision that is the bound as it would be if each step were
    /// rounded, so that such rounding reads as slight however much the result cancels.
    fn yardstick(self, dtype: DType, value: f64, radius: f64) -> f64 {
        let stepwise =
            radius * dtype.ulp(1.0) / DType::F32.ulp(1.0) * (HALF_STEPS / self.length as f64).min(1.0);
        // A gradient's bound already allows for some of that.
        let most = self
            .incoming
            .map_or(f64::INFINITY, |incoming| HALF_STEPS / 2.0 * dtype.ulp(incoming.max(value.abs())));
        radius.max(if dtype.size() == 2 { stepwise.min(most) } else { 0.0 }) + dtype.ulp(value) / 2.0
    }
}

/// How far a bound reaches on the side of its value that `got` is on.
#[inline]
fn radius(bound: &Real, got: f64) -> f64 {
    (if got < bound.value { bound.lo } else { bound.hi } - bound.value).abs()
}

/// How well results that pass fit their bounds.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Fit {
    pub used: f64,
    /// Elements whose bound would admit a grossly wrong value.
    loose: usize,
    count: usize,
}

impl Fit {
    pub fn uninformative() -> Fit {
        Fit { used: 0.0, loose: 1, count: 1 }
    }

    pub fn is_uninformative(&self) -> bool {
        2 * self.loose > self.count
    }
}

/// The wrong elements of one output.
#[derive(Default)]
struct Misses {
    count: usize,
    /// The position, its right value, what is allowed, and how far off it is.
    worst: Option<(usize, Number, Allowed, f64)>,
    non_finite: bool,
    /// The greatest absolute error of an element whose expected and actual values are both finite.
    max_error: f64,
    /// The greatest finite magnitude among all expected values of the output.
    expected_scale: f64,
}

/// Returns the greatest finite magnitude in `tensor`.
fn compute_scale(tensor: &Tensor) -> f64 {
    tensor.iter().map(|x| x.to::<f64>().abs()).filter(|x| x.is_finite()).fold(0.0, f64::max)
}

/// Returns `error` relative to the lesser scale, so that a result of zeros is infinitely far off.
fn compute_deviation(error: f64, expected_scale: f64, actual_scale: f64) -> f64 {
    if error == 0.0 { 0.0 } else { error / expected_scale.min(actual_scale) }
}

impl Misses {
    #[cold]
    fn add(&mut self, position: usize, expected: Number, actual: Number, allowed: Allowed, used: f64) {
        let non_finite = !(expected.to::<f64>().is_finite() && actual.to::<f64>().is_finite());
        let used = if non_finite || used.is_nan() { f64::INFINITY } else { used.max(1.0 + f64::EPSILON) };
        let max_error = if non_finite { 0.0 } else { (expected.to::<f64>() - actual.to::<f64>()).abs() };
        let worst = Some((position, expected, allowed, used));
        self.extend(Misses { count: 1, worst, non_finite, max_error, expected_scale: 0.0 });
    }

    /// Takes in the misses of later elements.
    fn extend(&mut self, later: Misses) {
        let rank = |misses: &Misses| misses.worst.map(|(.., used)| (misses.non_finite, used));
        if rank(&later) > rank(self) {
            self.worst = later.worst;
        }
        self.count += later.count;
        self.non_finite |= later.non_finite;
        self.max_error = self.max_error.max(later.max_error);
        self.expected_scale = self.expected_scale.max(later.expected_scale);
    }

    fn verdict(self, output: usize, actual: &Tensor) -> Result<(), Failure> {
        let Some((position, expected, allowed, used)) = self.worst else { return Ok(()) };
        let (dtype, at) = (actual.dtype(), shape::unravel(position, actual.shape()));
        let bound = match allowed {
            Allowed::Between { lo, hi, .. } if lo < hi => {
                format!(" ({} to {})", Number::Float(lo).show(dtype), Number::Float(hi).show(dtype))
            }
            _ => String::new(),
        };
        let excess = match used {
            ..1.05 if dtype.size() == 2 => ", as rounding at each step would give".into(),
            ..1e4 => format!(", {used:.1} times its bound"),
            _ if used.is_finite() => format!(", {used:.0e} times its bound"),
            _ => String::new(),
        };
        let message = format!(
            "{} of {} elements of {} differ; the worst is at {at:?}: expected {}{bound}, got {}{excess}",
            self.count,
            actual.numel(),
            actual.meta(),
            expected.show(dtype),
            actual.get(position).show(dtype),
        );
        let claim = Some(Claim { terms: vec![(Subject::Output(output), position)], allowed });
        Err(Failure {
            used,
            deviation: compute_deviation(self.max_error, self.expected_scale, compute_scale(actual)),
            wrong_count: self.count,
            claim,
            ..Failure::new(if self.non_finite { Symptom::Nan } else { Symptom::Value }, message)
        })
    }
}

fn exact(
    expected: &Tensor,
    others: &[(usize, Option<Number>)],
    actual: &Tensor,
    flushes: bool,
    misses: &mut Misses,
) {
    if expected.bytes() == actual.bytes() {
        return;
    }
    let dtype = actual.dtype();
    misses.expected_scale = compute_scale(expected);
    for (i, (want, got)) in
        expected.iter().zip(actual.iter()).enumerate().filter(|(_, (want, got))| !want.same(*got))
    {
        let mut alternatives =
            others[others.partition_point(|(at, _)| *at < i)..].iter().take_while(|(at, _)| *at == i);
        let flushed = flushes && got == Number::Float(0.0) && want.to::<f64>().abs() < dtype.min_normal();
        if !flushed && !alternatives.any(|(_, other)| other.is_none_or(|other| other.same(got))) {
            let used = if dtype.is_float() {
                2.0 * (want.to::<f64>() - got.to::<f64>()).abs() / dtype.ulp(want.to())
            } else {
                f64::INFINITY
            };
            misses.add(i, want, got, Allowed::Exactly(want), used);
        }
    }
}

/// Judges one run of elements. It is inlined for each dtype, so that their limits are constants.
#[inline(always)]
fn bounded(
    dtype: DType,
    start: usize,
    bounds: &[Real],
    actual: &[f64],
    terms: Terms,
    fit: &mut Fit,
    misses: &mut Misses,
) {
    let (max, mut scale, mut widest, mut used) = (dtype.max_value(), 0.0, 0.0, fit.used);
    // Rounding keeps order, so a result that is between the ends is also between their roundings.
    let holds = |bound: &Real, got: f64| {
        (bound.lo <= got && got <= bound.hi) || (dtype.round(bound.lo) <= got && got <= dtype.round(bound.hi))
    };
    let mut all_hold = true;
    for (bound, &got) in bounds.iter().zip(actual) {
        let (error, width) = ((got - bound.value).abs(), bound.hi - bound.lo);
        let reach = radius(bound, got) + dtype.ulp(bound.value) / 2.0;
        if bound.value.abs() > scale && bound.value.abs() <= max {
            scale = bound.value.abs();
        }
        if width > widest {
            widest = width;
        }
        if !holds(bound, got) {
            all_hold = false;
        } else if error > used * reach && got.is_finite() {
            used = (error / reach).min(1.0);
        }
    }
    for (i, (bound, &got)) in (start..).zip(bounds.iter().zip(actual)).take_while(|_| !all_hold) {
        let (lo, hi) = (dtype.round(bound.lo), dtype.round(bound.hi));
        let flushed = terms.flushes && got == 0.0 && lo < dtype.min_normal() && hi > -dtype.min_normal();
        if !(holds(bound, got) || got.is_nan() && bound.nan || flushed) {
            let allowed = if bound.is_nan() {
                Allowed::Exactly(Number::Float(f64::NAN))
            } else {
                Allowed::Between { lo, hi, nan: bound.nan }
            };
            let used = (got - bound.value).abs() / terms.yardstick(dtype, bound.value, radius(bound, got));
            misses.add(i, Number::Float(dtype.round(bound.value)), Number::Float(got), allowed, used);
        }
    }
    fit.used = used;
    misses.expected_scale = misses.expected_scale.max(scale);
    let gross = (scale / 2.0).max(NEGLIGIBLE);
    if widest > gross {
        fit.loose += bounds.iter().filter(|bound| bound.hi.min(max) - bound.lo.max(-max) > gross).count();
    }
}

/// Judges the elements at `places` against their bounds.
fn part(values: &Values, tensor: &Tensor, places: Range<usize>, terms: Terms) -> (Fit, Misses) {
    let (mut fit, mut misses, mut buffer) = (Fit::default(), Misses::default(), Vec::new());
    values.bounds(places, |start, bounds| {
        buffer.resize(bounds.len(), 0.0);
        tensor.read(start, &mut buffer);
        match tensor.dtype() {
            DType::F32 => bounded(DType::F32, start, bounds, &buffer, terms, &mut fit, &mut misses),
            DType::F64 => bounded(DType::F64, start, bounds, &buffer, terms, &mut fit, &mut misses),
            dtype => bounded(dtype, start, bounds, &buffer, terms, &mut fit, &mut misses),
        }
    });
    (fit, misses)
}

/// Judges outputs whose dtypes and shapes are already known to be right.
pub(crate) fn judge(answer: &Answer, actual: &[Tensor], terms: Terms) -> Result<Fit, Failure> {
    let mut fit = Fit::default();
    for (output, (values, tensor)) in answer.outputs.iter().zip(actual).enumerate() {
        let (count, mut misses) = (tensor.numel(), Misses::default());
        fit.count += count;
        let mut take = |(own, missed): (Fit, Misses)| {
            (fit.used, fit.loose) = (fit.used.max(own.used), fit.loose + own.loose);
            misses.extend(missed);
        };
        match values {
            Values::Exact(expected, others) => exact(expected, others, tensor, terms.flushes, &mut misses),
            Values::Streamed(_) if count > PART => {
                let starts = (0..count).into_par_iter().step_by(PART);
                let parts = starts.map(|start| part(values, tensor, start..count.min(start + PART), terms));
                parts.collect::<Vec<_>>().into_iter().for_each(take);
            }
            _ => take(part(values, tensor, 0..count, terms)),
        }
        misses.verdict(output, tensor).map_err(|failure| match actual.len() {
            1 => failure,
            _ => Failure { message: format!("output {output}: {}", failure.message), ..failure },
        })?;
    }
    if let Some(Err(broken)) = answer.relation.as_ref().map(|relation| relation(actual)) {
        let mut failure = Failure::new(Symptom::Value, broken.message);
        if let Some((terms, sum)) = &broken.sum {
            let got: f64 = terms.iter().map(|&(output, at)| actual[output].get(at).to::<f64>()).sum();
            let error = (got - sum.value).abs();
            // `min` turns NaN into infinity.
            failure.used = (error / radius(sum, got)).min(f64::INFINITY);
            failure.deviation = compute_deviation(error, sum.value.abs(), got.abs()).min(f64::INFINITY);
        }
        let claim = broken.sum.map(|(terms, sum)| Claim {
            terms: terms.into_iter().map(|(output, position)| (Subject::Output(output), position)).collect(),
            allowed: Allowed::Between { lo: sum.lo, hi: sum.hi, nan: false },
        });
        return Err(Failure { claim, ..failure });
    }
    Ok(fit)
}

/// The reference's bounds, moved onto values that a case file gives.
pub(crate) fn recentred(values: &Values, given: &Tensor) -> Values {
    let mut moved = Vec::new();
    values.bounds(0..given.numel(), |start, bounds| {
        for (i, bound) in (start..).zip(bounds) {
            let radius = Some((bound.hi - bound.lo) / 2.0).filter(|radius| radius.is_finite());
            moved.push(Real::new(given.get(i).to(), given.dtype()).within(radius.unwrap_or(0.0)));
        }
    });
    if moved.is_empty() { given.clone().into() } else { moved.into() }
}
