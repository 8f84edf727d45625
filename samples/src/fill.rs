//! The value axes: what a generated operand holds.
//!
//! Case files name a pattern and a seed in place of data, so what a pattern gives must never change.

use serde::{Deserialize, Serialize};

use crate::{DType, Element, Kind, Number, Rng, Tensor, mask_with_a_true, shape, with_element};

macro_rules! patterns {
    ($($(#[$doc:meta])* $variant:ident $name:literal,)*) => {
        /// A kind of data.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[allow(missing_docs)]
        pub enum Pattern { $($(#[$doc])* $variant),* }

        impl Pattern {
            /// Every pattern.
            pub const ALL: &[Pattern] = &[$(Pattern::$variant),*];

            /// The name used in ids and case files.
            pub fn name(self) -> &'static str {
                match self { $(Pattern::$variant => $name),* }
            }
        }
    };
}

patterns! {
    /// Small values of both signs. As a mask, at least one true.
    #[default]
    Uniform "uniform",
    Positive "positive",
    Negative "negative",
    /// Non-zero integers small enough to sum exactly in any order.
    SmallInts "small_ints",
    /// As a mask, all true.
    Ones "ones",
    /// As a mask, all false.
    Zeros "zeros",
    /// Mostly zero. As a mask, exactly one true.
    Sparse "sparse",
    /// Few distinct values. As indices, repeated.
    Ties "ties",
    SignedZeros "signed_zeros",
    /// Finite values at which functions change behaviour: 0, 1, halves, multiples of pi.
    Edges "edges",
    /// Zeros, ones, infinities, NaN and the dtype's limits, mixed.
    Specials "specials",
    NanFirst "nan_first",
    NanMiddle "nan_middle",
    NanLast "nan_last",
    NanRow "nan_row",
    InfFirst "inf_first",
    InfMiddle "inf_middle",
    InfLast "inf_last",
    InfRow "inf_row",
    NegInfFirst "neg_inf_first",
    NegInfMiddle "neg_inf_middle",
    NegInfLast "neg_inf_last",
    NegInfRow "neg_inf_row",
    Subnormal "subnormal",
    Tiny "tiny",
    /// Up to where `exp` overflows in f32.
    Moderate "moderate",
    /// Past where `exp` overflows, in both signs.
    Large "large",
    /// All so negative that `exp` underflows.
    VeryNegative "very_negative",
    /// Spread over the exponent range.
    Wide "wide",
    /// A large mean with a small spread.
    LargeMean "large_mean",
    /// Near the dtype's limits. As indices, at both ends.
    Limits "limits",
    /// Neighbouring integers beyond 2^24.
    BigInts "big_ints",
    /// Neighbouring integers beyond 2^53.
    HugeInts "huge_ints",
    /// Close to one, so that long products stay in range.
    NearOne "near_one",
    /// The last element is far the greatest, so that a dropped tail shows.
    PeakLast "peak_last",
    /// The last element is far the least.
    TroughLast "trough_last",
    /// At and next to the midpoints between narrower floats, where a cast must decide.
    Halfway "halfway",
    /// Between 0 and 1, as probabilities are.
    Unit "unit",
}

use Pattern::*;

impl Pattern {
    /// The pattern of this name.
    pub fn named(name: &str) -> Result<Pattern, String> {
        let found = Pattern::ALL.iter().copied().find(|pattern| pattern.name() == name);
        found
            .ok_or_else(|| crate::unknown("pattern", name, Pattern::ALL.iter().map(|pattern| pattern.name())))
    }

    /// Whether it gives data of its own kind in `dtype`, and not just the uniform values.
    pub fn suits(self, dtype: DType) -> bool {
        match (dtype.kind(), self) {
            (Kind::Float, _) | (_, Uniform | Ones | Zeros | Sparse) => true,
            (Kind::Int, Positive | Ties | Specials | Wide | Limits) => true,
            (Kind::Int, Negative) => dtype.is_signed(),
            (Kind::Int, HugeInts) => dtype == DType::I64,
            (Kind::Int, BigInts) => dtype.size() >= 4,
            _ => false,
        }
    }

    /// Indices in `low..=high` that follow this pattern as far as indices can.
    pub fn indices(self, dtype: DType, shape: &[usize], (low, high): (i64, i64), rng: &mut Rng) -> Tensor {
        let (low, high) = (low.max(dtype.int_range().0), high.min(dtype.int_range().1));
        let (first, count) = (low.max(0).min(high), shape::numel(shape));
        let mut values: Vec<i64> = match self {
            Negative => (0..count).map(|_| rng.between(low, low.max(-1).min(high))).collect(),
            Wide => (0..count).map(|_| rng.between(low, high)).collect(),
            Limits => (0..count).map(|i| if i % 2 == 0 { high } else { low }).collect(),
            Zeros => vec![first; count],
            Ties => {
                let few = [rng.between(first, high), rng.between(first, high)];
                (0..count).map(|_| rng.pick(&few)).collect()
            }
            // Distinct as far as the range allows: a write to repeated indices has many right answers.
            _ => {
                let span = high.abs_diff(first) + 1;
                let (start, step) = (rng.bits() % span, (span / count.max(1) as u64).max(1));
                (0..count as u64).map(|i| first + ((start + i * step) % span) as i64).collect()
            }
        };
        let row = shape.last().map_or(1, |&size| size.max(1));
        if self != Limits {
            values.chunks_mut(row).for_each(|row| rng.shuffle(row));
        }
        Tensor::new(shape, values).cast(dtype)
    }
}

/// Data that can be made again from two words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fill {
    /// The kind of data.
    pub pattern: Pattern,
    /// Which data of that kind.
    pub seed: u32,
}

impl Fill {
    /// The data.
    pub fn tensor(self, dtype: DType, shape: &[usize]) -> Tensor {
        let rng = &mut Rng::new(self.seed.into());
        match (self.pattern, dtype.kind()) {
            (Ones, _) => Tensor::full(dtype, shape, Number::Int(1)),
            (Zeros, _) => Tensor::full(dtype, shape, Number::Int(0)),
            (Sparse, Kind::Bool) => mask_with_a_true(shape, 0.0, rng),
            (_, Kind::Bool) => mask_with_a_true(shape, 0.5, rng),
            (Uniform, Kind::Int) => {
                let (low, high) = if dtype.is_signed() { (-9, 9) } else { (0, 18) };
                Tensor::from_fn(dtype, shape, |_| Number::Int(rng.between(low, high)))
            }
            (pattern, Kind::Int) => Tensor::from_fn(dtype, shape, |_| Number::Int(int(pattern, dtype, rng))),
            (pattern, Kind::Float) => {
                with_element!(dtype, T => Tensor::new(shape, floats::<T>(pattern, shape, rng)))
            }
        }
    }
}

fn int(pattern: Pattern, dtype: DType, rng: &mut Rng) -> i64 {
    let (low, high) = dtype.int_range();
    let sign = if low < 0 && rng.one_in(2) { -1 } else { 1 };
    match pattern {
        Positive => rng.between(1, 9),
        Negative if low < 0 => rng.between(-9, -1),
        Sparse => rng.pick(&[0, 0, 0, 3 * sign]),
        Ties => rng.between(1, 3) * sign,
        Specials => rng.pick(&[0, 1, sign, 2 * sign, low, high]),
        Wide => rng.between(low, high) >> rng.below(dtype.size() * 8 - 1),
        Limits if sign < 0 => low + rng.between(0, 3),
        Limits => high - rng.between(0, 3),
        BigInts if dtype.size() >= 4 => sign * ((1 << 24) + rng.between(1, 4)),
        HugeInts if dtype == DType::I64 => sign * ((1 << 53) + rng.between(1, 4)),
        _ => sign * rng.between(0, 9),
    }
}

fn each<T: Element>(count: usize, mut value: impl FnMut() -> f64) -> Vec<T> {
    (0..count).map(|_| T::from_f64(value())).collect()
}

fn floats<T: Element>(pattern: Pattern, shape: &[usize], rng: &mut Rng) -> Vec<T> {
    let count = shape::numel(shape);
    let row = shape.last().copied().unwrap_or(1);
    let special = match pattern {
        NanFirst | NanMiddle | NanLast | NanRow => f64::NAN,
        InfFirst | InfMiddle | InfLast | InfRow => f64::INFINITY,
        PeakLast => 15.0,
        TroughLast => -15.0,
        _ => f64::NEG_INFINITY,
    };
    let place = match pattern {
        Uniform => 0..0,
        NanFirst | InfFirst | NegInfFirst => 0..1,
        NanMiddle | InfMiddle | NegInfMiddle => {
            let middle = count / row.max(1) / 2 * row + row / 2;
            middle..middle + 1
        }
        NanLast | InfLast | NegInfLast | PeakLast | TroughLast => count.saturating_sub(1)..count,
        NanRow | InfRow | NegInfRow => 0..row,
        // Long runs hold these, so each has a loop of its own.
        SmallInts => return each(count, || float(SmallInts, T::DTYPE, rng)),
        Positive => return each(count, || float(Positive, T::DTYPE, rng)),
        Unit => return each(count, || float(Unit, T::DTYPE, rng)),
        _ => return each(count, || float(pattern, T::DTYPE, rng)),
    };
    let mut values = vec![T::default(); count];
    if T::DTYPE == DType::F64 {
        values.fill_with(|| T::from_f64(rng.uniform(-3.0, 3.0)));
    } else {
        // Narrower types need only half of each draw.
        let scaled = |bits: u64| T::from_f64((bits as i32 as f32 * (3.0 / 2_147_483_648.0)).into());
        let (pairs, rest) = values.as_chunks_mut::<2>();
        pairs.fill_with(|| {
            let bits = rng.bits();
            [scaled(bits), scaled(bits >> 32)]
        });
        rest.fill_with(|| scaled(rng.bits()));
    }
    if let Some(slots) = values.get_mut(place) {
        slots.fill(T::from_f64(special));
    }
    values
}

#[inline(always)]
fn float(pattern: Pattern, dtype: DType, rng: &mut Rng) -> f64 {
    use std::f64::consts::{FRAC_PI_2, PI};
    let sign = if rng.one_in(2) { -1.0 } else { 1.0 };
    let (max, normal) = (dtype.max_value(), dtype.min_normal());
    let mut binades = |low: i32, high: i32| {
        rng.uniform(1.0, 2.0) * f64::from_bits(((1023 + rng.between(low.into(), high.into())) as u64) << 52)
    };
    match pattern {
        Tiny => sign * binades(-(dtype.digits() + 8).min(-libm::ilogb(normal)), -8),
        Wide => sign * binades(libm::ilogb(normal), libm::ilogb(max) - 1),
        Large => sign * binades(6, 10),
        VeryNegative => -(760.0 + 4.0 * binades(0, 2)),
        Moderate => sign * binades(2, 5),
        Positive => rng.uniform(0.1, 3.0),
        Negative => rng.uniform(-3.0, -0.1),
        SmallInts => rng.pick(&[-1.0, 1.0, 2.0, 3.0]),
        Sparse if rng.one_in(4) => rng.uniform(-3.0, 3.0),
        Sparse => 0.0,
        Ties => rng.pick(&[-1.0, 0.0, 2.0]),
        SignedZeros => sign * 0.0,
        Edges => sign * rng.pick(&[0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 6.0, FRAC_PI_2, PI]),
        Specials => sign * rng.pick(&[0.0, 1.0, 2.0, 0.5, f64::INFINITY, f64::NAN, max, normal]),
        Subnormal => sign * normal * rng.uniform(0.01, 0.99),
        LargeMean => {
            use DType::*;
            let mean = match dtype {
                BF16 => 40.0,
                F16 => 300.0,
                F32 => 1e4,
                F64 | Bool | U8 | U32 | I8 | I16 | I32 | I64 => 1e9,
            };
            mean + rng.uniform(-1.0, 1.0)
        }
        Limits => sign * max * rng.uniform(0.5, 1.0),
        BigInts => {
            sign * (rng.pick(&[254.0, 2046.0, 16_777_214.0_f64]).min(max / 2.0) + rng.between(0, 4) as f64)
        }
        HugeInts => {
            sign * (libm::ldexp(1.0, rng.pick(&[31, 32, 53, 63])).min(max / 2.0) + rng.between(-2, 2) as f64)
        }
        Halfway => {
            let midpoint = 1.0 + libm::ldexp((2 * rng.below(64) + 1) as f64, -rng.pick(&[8, 11, 24]));
            sign * (midpoint + rng.pick(&[0.0, 1.0, -1.0]) * libm::ldexp(1.0, -rng.pick(&[22, 40])))
        }
        Unit => rng.uniform(0.01, 0.99),
        NearOne => 1.0 + rng.uniform(-0.02, 0.02),
        _ => rng.uniform(-3.0, 3.0),
    }
}
