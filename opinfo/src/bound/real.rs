//! Interval arithmetic in a working precision.

use std::ops::{Add, Div, Mul, Neg, Sub};

use opconform_samples::DType;

const INF: f64 = f64::INFINITY;

/// A value, and every result that a correct implementation may give for it.
///
/// Arithmetic on it follows the standard model: each step may round to the working precision, keep
/// more digits, underflow or overflow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Real {
    /// The reference's own result.
    pub value: f64,
    /// The least allowed number; above `hi` when only NaN is allowed.
    pub lo: f64,
    /// The greatest allowed number.
    pub hi: f64,
    /// Whether NaN is allowed.
    pub nan: bool,
    pub(crate) work: DType,
}

/// The relative error of one rounding in `work`, plus that of the reference's own f64 steps.
#[inline]
pub(crate) fn unit_roundoff(work: DType) -> f64 {
    work.ulp(1.0) / 2.0 + f64::EPSILON
}

// No end of an interval is NaN, and without that case each of these is one instruction.
#[inline(always)]
pub(super) fn lesser(a: f64, b: f64) -> f64 {
    if b < a { b } else { a }
}

#[inline(always)]
pub(super) fn greater(a: f64, b: f64) -> f64 {
    if b > a { b } else { a }
}

impl Real {
    /// Exactly `value`, as an input to a kernel for `dtype`. Half precision is worked in f32.
    #[inline(always)]
    pub fn new(value: f64, dtype: DType) -> Real {
        Real::stepwise(value, if dtype == DType::F64 { dtype } else { DType::F32 })
    }

    /// Exactly `value`, where each later step may be stored as a tensor of `dtype`, as autograd does.
    #[inline(always)]
    pub fn stepwise(value: f64, dtype: DType) -> Real {
        let nan = value.is_nan();
        Real {
            value,
            lo: if nan { INF } else { value },
            hi: if nan { -INF } else { value },
            nan,
            work: dtype,
        }
    }

    /// Exactly `value`, in the same working precision.
    #[inline(always)]
    pub fn exactly(self, value: f64) -> Real {
        Real::stepwise(value, self.work)
    }

    /// A constant of a formula, which may be rounded to the working precision.
    #[inline]
    pub fn constant(self, value: f64) -> Real {
        self.exactly(value).in_working_precision()
    }

    /// Any result at all.
    pub fn anything(self) -> Real {
        Real { lo: -INF, hi: INF, nan: true, ..self }
    }

    /// Either this result or `other`.
    #[inline]
    pub fn or(self, other: Real) -> Real {
        Real {
            lo: lesser(self.lo, other.lo),
            hi: greater(self.hi, other.hi),
            nan: self.nan || other.nan,
            ..self
        }
    }

    /// This result, whether or not it was rounded to `dtype` on the way.
    #[inline]
    pub fn stored(self, dtype: DType) -> Real {
        Real { lo: lesser(self.lo, dtype.round(self.lo)), hi: greater(self.hi, dtype.round(self.hi)), ..self }
    }

    /// This result, whether or not it was rounded to the nearest in the working precision.
    #[inline(always)]
    pub fn in_working_precision(self) -> Real {
        self.stored(self.work)
    }

    /// This result as a backward pass saves it, with each later step rounded as `like`'s are.
    pub fn saved_like(self, like: Real) -> Real {
        Real { work: like.work, ..self }.in_working_precision()
    }

    /// This result over `count`, perhaps as a product with the reciprocal.
    pub fn per(self, count: f64) -> Real {
        (self / count).rounded()
    }

    /// This result, or nothing: a term that a kernel may leave out.
    pub fn or_zero(self) -> Real {
        self.or(self.exactly(0.0))
    }

    /// This result, give or take `error`.
    #[inline]
    pub fn within(self, error: f64) -> Real {
        if self.is_nan() {
            return self;
        }
        let max = self.work.max_value();
        let lo = if self.lo.is_finite() {
            self.lo - error
        } else {
            self.lo.min(if self.work == DType::F64 { max } else { INF })
        };
        let hi = if self.hi.is_finite() {
            self.hi + error
        } else {
            self.hi.max(if self.work == DType::F64 { -max } else { -INF })
        };
        Real { lo: if lo < -max { -INF } else { lo }, hi: if hi > max { INF } else { hi }, ..self }
    }

    /// The relative error of one rounding in its working precision.
    pub(crate) fn roundoff(self) -> f64 {
        unit_roundoff(self.work)
    }

    /// This result after one more rounding.
    #[inline(always)]
    pub fn rounded(self) -> Real {
        let (u, tiny) = (unit_roundoff(self.work), self.work.ulp(0.0));
        self.widened(|x| x.abs() * u + tiny)
    }

    /// This result from a function that is accurate to `budget` units in the last place.
    #[inline(always)]
    pub fn ulps(self, budget: u32) -> Real {
        // The reference's own f64 functions are good to one.
        let budget = f64::from(budget) + if self.work == DType::F64 { 1.0 } else { 0.0 };
        // Half precision takes the f32 function's result and rounds it.
        if self.work.size() == 2 {
            self.rounded().widened(|x| budget * DType::F32.ulp(x))
        } else {
            self.widened(|x| budget * self.work.ulp(x))
        }
    }

    /// Moves each finite end outward, never across zero, and on to infinity past the greatest float.
    #[inline(always)]
    fn widened(self, error: impl Fn(f64) -> f64) -> Real {
        let max = self.work.max_value();
        let (lo, hi) = (self.lo - error(self.lo), self.hi + error(self.hi));
        if lo * hi > 0.0 && lo >= -max && hi <= max {
            return Real { lo, hi, ..self };
        }
        self.widened_at_the_limits(&error)
    }

    #[inline(never)]
    fn widened_at_the_limits(self, error: &impl Fn(f64) -> f64) -> Real {
        let max = self.work.max_value();
        let outward = |end: f64| {
            let moved = end + error(end);
            match moved {
                _ if !end.is_finite() => end,
                _ if moved > max => INF,
                _ if end.is_sign_negative() && moved > 0.0 => -0.0,
                _ => moved,
            }
        };
        Real { lo: -outward(-self.lo), hi: outward(self.hi), ..self }
    }

    /// Whether only NaN is allowed.
    #[inline]
    pub fn is_nan(self) -> bool {
        self.lo > self.hi
    }

    /// Whether every allowed result is finite.
    #[inline]
    pub fn is_finite(self) -> bool {
        !self.nan && self.lo > -INF && self.hi < INF
    }

    #[inline]
    pub(super) fn is_point(self) -> bool {
        self.lo == self.hi
    }

    fn finite_part(self) -> Real {
        if self.is_point() {
            self
        } else {
            Real { lo: self.lo.max(f64::MIN), hi: self.hi.min(f64::MAX), ..self }
        }
    }

    fn holds_zero(self) -> bool {
        self.lo <= 0.0 && self.hi >= 0.0
    }

    /// `f` over both sets, with no rounding. It must be monotonic in each argument.
    #[inline]
    pub fn combine(self, other: Real, f: impl Fn(f64, f64) -> f64) -> Real {
        let mut result = self.exactly(f(self.value, other.value));
        result.nan |= self.nan || other.nan;
        if !(self.is_nan() || other.is_nan() || self.is_point() && other.is_point()) {
            let corners = |a: Real, b: Real| {
                [f(a.lo, b.lo), f(a.lo, b.hi), f(a.hi, b.lo), f(a.hi, b.hi)]
                    .into_iter()
                    .fold(result, |all, corner| all.or(self.exactly(corner)))
            };
            let all = corners(self, other);
            // NaN at an infinite end hides what the numbers short of it give.
            result = if all.nan { all.or(corners(self.finite_part(), other.finite_part())) } else { all };
        }
        result
    }

    /// What [`combine`](Self::combine) gives where `f` is a product or quotient, if no zero, infinity or
    /// NaN is near.
    #[inline(always)]
    fn ordinary(self, other: Real, f: impl Fn(f64, f64) -> f64) -> Option<Real> {
        let [value, a, b, c, d] = [
            f(self.value, other.value),
            f(self.lo, other.lo),
            f(self.lo, other.hi),
            f(self.hi, other.lo),
            f(self.hi, other.hi),
        ];
        let (lo, hi) = (lesser(lesser(a, b), lesser(c, d)), greater(greater(a, b), greater(c, d)));
        let result = Real { value, lo: lesser(value, lo), hi: greater(value, hi), ..self };
        (!self.nan && !other.nan && ((a + b) + (c + d) + value).is_finite() && result.lo * result.hi > 0.0)
            .then_some(result)
    }

    /// The square, which is never negative.
    pub fn square(self) -> Real {
        self.abs() * self.abs()
    }

    /// The magnitude.
    pub fn abs(self) -> Real {
        let both = self.monotonic(f64::abs);
        if self.holds_zero() { Real { lo: 0.0, ..both } } else { both }
    }
}

impl Neg for Real {
    type Output = Real;

    #[inline]
    fn neg(self) -> Real {
        Real { value: -self.value, lo: -self.hi, hi: -self.lo, ..self }
    }
}

impl Add for Real {
    type Output = Real;

    #[inline(always)]
    fn add(self, other: Real) -> Real {
        if self.is_finite() && other.is_finite() {
            return Real {
                value: self.value + other.value,
                lo: self.lo + other.lo,
                hi: self.hi + other.hi,
                ..self
            }
            .rounded();
        }
        any_sum(self, other)
    }
}

#[inline(never)]
fn any_sum(a: Real, b: Real) -> Real {
    a.combine(b, |a, b| a + b).rounded()
}

impl Sub for Real {
    type Output = Real;

    #[inline]
    fn sub(self, other: Real) -> Real {
        self + -other
    }
}

impl Mul for Real {
    type Output = Real;

    #[inline(always)]
    fn mul(self, other: Real) -> Real {
        match self.ordinary(other, |a, b| a * b) {
            Some(product) => product.rounded(),
            None => any_product(self, other),
        }
    }
}

#[inline(never)]
fn any_product(a: Real, b: Real) -> Real {
    let mut product = a.combine(b, |a, b| a * b);
    if !product.is_finite() {
        // A fused step keeps a product that is past even the reference's range.
        if product.value.is_infinite() && a.is_finite() && b.is_finite() {
            product = product.or(a.exactly(f64::MAX.copysign(product.value)));
        }
        product.nan |= (a.holds_zero() && !b.is_finite()) || (b.holds_zero() && !a.is_finite());
    }
    product.rounded()
}

impl Div for Real {
    type Output = Real;

    #[inline]
    fn div(self, other: Real) -> Real {
        match self.ordinary(other, |a, b| a / b) {
            Some(quotient) => quotient.rounded(),
            None => any_quotient(self, other),
        }
    }
}

#[inline(never)]
fn any_quotient(a: Real, b: Real) -> Real {
    let quotient = a.combine(b, |a, b| a / b);
    if b.lo < 0.0 && b.hi > 0.0 && !a.is_nan() {
        return quotient.anything();
    }
    Real { nan: quotient.nan || (a.holds_zero() && b.holds_zero()), ..quotient }.rounded()
}

macro_rules! with_constants {
    ($($trait:ident $method:ident),*) => {$(
        impl $trait<f64> for Real {
            type Output = Real;

            #[inline]
            fn $method(self, constant: f64) -> Real {
                self.$method(self.constant(constant))
            }
        }

        impl $trait<Real> for f64 {
            type Output = Real;

            #[inline]
            fn $method(self, real: Real) -> Real {
                real.constant(self).$method(real)
            }
        }
    )*};
}

with_constants!(Add add, Sub sub, Mul mul, Div div);
