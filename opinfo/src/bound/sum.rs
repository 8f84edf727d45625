//! Sums whose bound holds for any order of addition.

use opconform_samples::DType;

use super::{
    Real,
    real::{greater, lesser},
    unit_roundoff,
};

const INF: f64 = f64::INFINITY;

/// A running sum.
///
/// `n` terms added in any order are off by at most `(n - 1) u` times the sum of their magnitudes. If
/// they are integers whose magnitudes sum to less than the first gap, no order rounds at all.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sum {
    value: f64,
    /// The sums of the terms' finite ends.
    lo: f64,
    hi: f64,
    /// The most that the positive terms, and the negative ones, can add up to.
    up: f64,
    down: f64,
    terms: u32,
    /// Whether the terms are products that may themselves be rounded.
    products: bool,
    fractions: bool,
    may: Specials,
    must: Specials,
}

#[derive(Clone, Copy, Debug, Default)]
struct Specials {
    nan: bool,
    inf: bool,
    neg_inf: bool,
}

/// Cheaper than `fract`, which is a library call on the baseline x86-64.
#[inline]
fn is_integer(x: f64) -> bool {
    x == (x as i64) as f64
}

impl Sum {
    /// The sum of `terms`, for a kernel of `dtype`.
    pub fn of(terms: impl IntoIterator<Item = Real>, dtype: DType) -> Real {
        let mut sum = Sum::default();
        terms.into_iter().for_each(|term| sum.add(term));
        sum.total(dtype)
    }

    /// Finite terms that were summed elsewhere, to `value` and with `magnitude` in absolute value.
    #[inline]
    pub fn summed(value: f64, magnitude: f64, terms: usize, integers: bool, products: bool) -> Sum {
        // The lesser side may be lost in the rounding of the greater.
        let half = magnitude * (0.5 + f64::EPSILON * terms as f64);
        let (up, down) = (half + value / 2.0, half - value / 2.0);
        Sum {
            value,
            lo: value,
            hi: value,
            up,
            down,
            terms: terms.try_into().unwrap_or(u32::MAX),
            products,
            fractions: !integers,
            ..Sum::default()
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.terms == 0
    }

    /// Adds a term.
    #[inline]
    pub fn add(&mut self, term: Real) {
        if term.is_finite() { self.add_finite(term.value, term.lo, term.hi) } else { self.add_special(term) }
    }

    #[inline(always)]
    fn add_finite(&mut self, value: f64, lo: f64, hi: f64) {
        self.value += value;
        self.terms = self.terms.saturating_add(1);
        self.fractions = self.fractions || lo != hi || !is_integer(lo);
        self.lo += lo;
        self.hi += hi;
        self.up += greater(greater(hi, lo), 0.0);
        self.down -= lesser(lesser(lo, hi), 0.0);
    }

    #[cold]
    fn add_special(&mut self, term: Real) {
        let Real { value, lo, hi, nan, .. } = term;
        self.fractions |= lo != hi || !is_integer(lo);
        self.may.nan |= nan;
        self.must.nan |= term.is_nan();
        self.may.inf |= hi == INF;
        self.must.inf |= lo == INF;
        self.may.neg_inf |= lo == -INF;
        self.must.neg_inf |= hi == -INF;
        let finite = |end: f64| if end.is_finite() { end } else { 0.0 };
        self.add_finite(value, finite(lo), finite(hi));
    }

    /// Adds `a * b`, which may be rounded first or fused with the addition.
    #[inline(always)]
    pub fn add_product(&mut self, a: f64, b: f64) {
        let product = Real::new(a * b, DType::F64);
        self.products = true;
        if product.value.is_finite() {
            self.add_finite(product.value, product.value, product.value);
        } else {
            self.add_special(if a.is_finite() && b.is_finite() { product.anything() } else { product });
        }
    }

    /// The sum so far, for a kernel of `dtype`. Half precision is accumulated in f32.
    #[inline]
    pub fn total(&self, dtype: DType) -> Real {
        self.finish(Real::new(self.value, dtype))
    }

    /// The sum so far, where each partial sum may be stored as `dtype`.
    pub(crate) fn total_stepwise(&self, dtype: DType) -> Real {
        self.finish(Real::stepwise(self.value, dtype))
    }

    #[inline]
    fn finish(&self, sum: Real) -> Real {
        let (work, magnitude) = (sum.work, self.up + self.down);
        let exact = !self.fractions && magnitude <= work.int_range().1 as f64;
        let error = match (exact, self.products) {
            (true, _) => 0.0,
            (_, true) => f64::from(self.terms) * (unit_roundoff(work) * magnitude + work.ulp(0.0)),
            _ if self.terms <= 1 => 0.0,
            _ => f64::from(self.terms - 1) * unit_roundoff(work) * magnitude,
        };
        let may_inf = self.may.inf || self.up + error > work.max_value();
        let may_neg_inf = self.may.neg_inf || self.down + error > work.max_value();
        let (lo, hi) = match self.must {
            Specials { nan: true, .. } | Specials { inf: true, neg_inf: true, .. } => (INF, -INF),
            Specials { inf: true, .. } => (INF, INF),
            Specials { neg_inf: true, .. } => (-INF, -INF),
            _ if !magnitude.is_finite() => (-INF, INF),
            _ => (
                if may_neg_inf { -INF } else { self.lo - error },
                if may_inf { INF } else { self.hi + error },
            ),
        };
        // Terms of one sign cannot sum to the other.
        let lo = if self.down == 0.0 && !self.may.neg_inf { lo.max(0.0) } else { lo };
        // Beside an infinite term, the reference's own sum may have overflowed the other way.
        let value = if lo == hi && lo.is_infinite() { lo } else { sum.value };
        Real { value, lo, hi, nan: self.may.nan || (may_inf && may_neg_inf), ..sum }
    }

    /// The sum so far, which may be stored as `dtype` and is worked on in that.
    pub fn stepwise(&self, dtype: DType) -> Real {
        Real { work: dtype, ..self.total(dtype).stored(dtype) }
    }
}
