//! The primitive functions, each with its budget in units in the last place.

use super::Real;

/// A function of a math library, and how many units in the last place it may be off by.
#[derive(Clone, Copy)]
pub struct Primitive(pub fn(f64) -> f64, pub u32);

impl Primitive {
    pub(crate) const ERFC: Primitive = Primitive(pxfm::f_erfc, 4);
    pub(crate) const EXP: Primitive = Primitive(pxfm::f_exp, 2);
    pub(crate) const EXPM1: Primitive = Primitive(pxfm::f_expm1, 1);
    pub(crate) const RSQRT: Primitive = Primitive(|x| 1.0 / x.sqrt(), 2);
    pub(crate) const LOG: Primitive = Primitive(pxfm::f_log, 1);
    pub(crate) const LOG1P: Primitive = Primitive(pxfm::f_log1p, 1);
    pub(crate) const SQRT: Primitive = Primitive(f64::sqrt, 1);
    pub(crate) const SIN: Primitive = Primitive(pxfm::f_sin, 2);
    pub(crate) const COS: Primitive = Primitive(pxfm::f_cos, 2);
}

impl Real {
    /// `f` over the set, with no error. It must be monotonic there.
    #[inline(always)]
    pub fn monotonic(self, f: impl Fn(f64) -> f64) -> Real {
        let mut result = self.exactly(f(self.value));
        result.nan |= self.nan;
        if self.lo < self.hi {
            result = result.or(self.exactly(f(self.lo))).or(self.exactly(f(self.hi)));
        }
        result
    }

    /// A primitive function that is monotonic over the set.
    #[inline(always)]
    pub fn apply(self, Primitive(f, budget): Primitive) -> Real {
        // A budget counts from the correctly rounded result.
        self.monotonic(f).ulps(budget).in_working_precision()
    }

    /// As [`apply`](Self::apply), for a function that is NaN below `edge`.
    fn above(self, edge: f64, f: Primitive) -> Real {
        let result = self.apply(f);
        if self.lo < edge && edge <= self.hi { result.or(self.exactly(edge).apply(f)) } else { result }
    }

    /// A function whose slope is at most 1, which need not be monotonic.
    fn wave(self, Primitive(f, budget): Primitive) -> Real {
        let result = Real { nan: !self.is_finite(), ..self.exactly(f(self.value)) };
        if self.is_point() { result } else { result.within((self.hi - self.lo).min(2.0)) }.ulps(budget)
    }

    /// A function that rises from -1 to 1, and is exactly that from `flat` on.
    fn saturating(self, flat: f64, f: impl Fn(f64) -> f64) -> Real {
        let result = self.monotonic(f);
        if self.lo >= flat || self.hi <= -flat {
            return result;
        }
        let result = result.ulps(2).in_working_precision();
        Real { lo: result.lo.max(-1.0), hi: result.hi.min(1.0), ..result }
    }

    /// `e^x`, to 2 ULP.
    pub fn exp(self) -> Real {
        if self.hi == f64::NEG_INFINITY && !self.nan { self.exactly(0.0) } else { self.apply(Primitive::EXP) }
    }

    /// `e^x - 1`, to 1 ULP.
    pub fn expm1(self) -> Real {
        self.apply(Primitive::EXPM1)
    }

    /// `1 / sqrt(x)`, in one step or two.
    pub fn rsqrt(self) -> Real {
        self.above(0.0, Primitive::RSQRT).or(1.0 / self.sqrt())
    }

    /// The nearest number from `low` to `high`.
    pub fn clamp(self, low: f64, high: f64) -> Real {
        self.monotonic(|x| {
            if x < low {
                low
            } else if x > high {
                high
            } else {
                x
            }
        })
    }

    /// `below` or `above`, by this number's side of `at`. On it, anything between them is right.
    pub fn split(self, at: f64, below: Real, above: Real) -> Real {
        match () {
            () if self.is_nan() => self,
            () if self.hi < at => below,
            () if self.lo > at => above,
            () if self.value < at => below.or(above),
            () => above.or(below),
        }
    }

    /// The slope of the magnitude.
    pub fn sign(self) -> Real {
        self.split(0.0, self.exactly(-1.0), self.exactly(1.0))
    }

    /// The natural logarithm, to 1 ULP.
    pub fn log(self) -> Real {
        self.above(0.0, Primitive::LOG)
    }

    /// `log(1 + x)`, to 1 ULP.
    pub fn log1p(self) -> Real {
        self.above(-1.0, Primitive::LOG1P)
    }

    /// The square root, to 1 ULP.
    pub fn sqrt(self) -> Real {
        self.above(0.0, Primitive::SQRT)
    }

    /// The sine, to 2 ULP.
    pub fn sin(self) -> Real {
        self.wave(Primitive::SIN)
    }

    /// The cosine, to 2 ULP.
    pub fn cos(self) -> Real {
        self.wave(Primitive::COS)
    }

    /// The hyperbolic tangent, to 2 ULP.
    pub fn tanh(self) -> Real {
        self.saturating(25.0, pxfm::f_tanh)
    }

    /// The error function, to 2 ULP.
    pub fn erf(self) -> Real {
        self.saturating(7.0, pxfm::f_erf)
    }

    /// `x^exponent`, to 4 ULP.
    pub fn pow(self, exponent: Real) -> Real {
        self.combine(exponent, pxfm::f_pow).ulps(4)
    }

    /// `1 / (1 + e^-x)`.
    pub fn sigmoid(self) -> Real {
        let plain = 1.0 / (1.0 + (-self).exp());
        // There the reference's own exponential overflows, and the true result is `e^x`.
        if self.lo < -709.0 && self.hi < -700.0 { self.exp().rounded().rounded().or(plain) } else { plain }
    }
}
