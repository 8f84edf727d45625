//! Functions of one number.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10, PI};

use opconform_samples::{DType, DTypes, Pattern::*, Value};

use crate::{
    OpInfo, Primitive, Real, Spec,
    family::{Unary, exact, ints, primitive, pulls, reals, slopes},
};

const EXP2: Primitive = Primitive(pxfm::f_exp2, 2);
const SINH: Primitive = Primitive(pxfm::f_sinh, 3);
const COSH: Primitive = Primitive(pxfm::f_cosh, 2);

pub(super) fn ops() -> Vec<OpInfo> {
    vec![
        primitive("exp", Primitive::EXP, Uniform, |_, y| y),
        // The constant may come last, after a product that has overflowed.
        Unary::new("exp2", |x| x.apply(EXP2)).record().gradient(&["input"], |call, out, gradients| {
            pulls(call, out, gradients, ["input"], |g, [x]| {
                [(g * x.apply(EXP2) * LN_2).or(g * (x.apply(EXP2) * LN_2))]
            })
        }),
        primitive("expm1", Primitive::EXPM1, Uniform, |_, y| y + 1.0),
        primitive("log", Primitive::LOG, Positive, |x, _| 1.0 / x),
        primitive("log2", Primitive(pxfm::f_log2, 1), Positive, |x, _| 1.0 / (x * LN_2)),
        primitive("log10", Primitive(pxfm::f_log10, 2), Positive, |x, _| 1.0 / (x * LN_10)),
        primitive("log1p", Primitive::LOG1P, Positive, |x, _| 1.0 / (x + 1.0)),
        primitive("sqrt", Primitive::SQRT, Positive, |_, y| 1.0 / (2.0 * y)),
        primitive("rsqrt", Primitive::RSQRT, Positive, |_, y| -0.5 * (y * y * y)),
        primitive("reciprocal", Primitive(f64::recip, 1), Uniform, |_, y| -y.square()),
        primitive("sin", Primitive::SIN, Uniform, |x, _| x.cos()),
        primitive("cos", Primitive::COS, Uniform, |x, _| -x.sin()),
        primitive("tan", Primitive(pxfm::f_tan, 4), Uniform, |_, y| 1.0 + y.square()),
        primitive("asin", Primitive(pxfm::f_asin, 2), Unit, |x, _| (1.0 - x.square()).rsqrt()),
        primitive("acos", Primitive(pxfm::f_acos, 2), Unit, |x, _| -(1.0 - x.square()).rsqrt()),
        primitive("atan", Primitive(pxfm::f_atan, 2), Uniform, |x, _| 1.0 / (1.0 + x.square())),
        primitive("sinh", SINH, Uniform, |x, _| x.apply(COSH)),
        primitive("cosh", COSH, Uniform, |x, _| x.apply(SINH)),
        primitive("asinh", Primitive(pxfm::f_asinh, 3), Uniform, |x, _| (x.square() + 1.0).rsqrt()),
        primitive("acosh", Primitive(pxfm::f_acosh, 4), Positive, |x, _| (x.square() - 1.0).rsqrt()),
        primitive("atanh", Primitive(pxfm::f_atanh, 3), Unit, |x, _| 1.0 / (1.0 - x.square())),
        primitive("erfc", Primitive::ERFC, Uniform, |x, _| -bell(x)),
        Unary::new("erf", Real::erf).slope(|x, _| bell(x)),
        Unary::new("tanh", Real::tanh).slope(|_, y| 1.0 - y.square()),
        Unary::new("sigmoid", Real::sigmoid).slope(|_, y| y * (1.0 - y)),
        Unary::new("deg2rad", |x| x * (PI / 180.0)).slope(|x, _| x.constant(PI / 180.0)),
        Unary::new("rad2deg", |x| x * (180.0 / PI)).slope(|x, _| x.constant(180.0 / PI)),
        same_dtype("neg", |x| -x, i64::wrapping_neg, |x| x.exactly(-1.0)),
        same_dtype("abs", f64::abs, i64::wrapping_abs, Real::sign),
        square(),
        nan_to_num(),
    ]
}

/// The slope of `erf`.
fn bell(x: Real) -> Real {
    FRAC_2_SQRT_PI * (-x.square()).exp()
}

/// A function that keeps its input's dtype, and that IEEE 754 defines to the bit.
pub(super) fn same_dtype(
    name: &'static str,
    float: fn(f64) -> f64,
    int: fn(i64) -> i64,
    slope: fn(Real) -> Real,
) -> OpInfo {
    OpInfo::new(name, |s| {
        let x = s.input(Spec::data(DTypes::NUMBERS))?;
        s.output(x.dtype, &x.shape)
    })
    .reference(move |call, out| match out.dtype.is_float() {
        true => exact(call, out, ["input"], |[x]| float(x)),
        false => ints(call, out, ["input"], |[x]| int(x)),
    })
    .gradient(&["input"], move |call, out, gradients| {
        slopes(call, out, gradients, ["input"], |[x]| [slope(x)])
    })
    .elementwise()
}

fn square() -> OpInfo {
    same_dtype("square", |x| x * x, |x| x.wrapping_mul(x), |x| 2.0 * x).rule(|s| {
        let x = s.input(Spec::data(DTypes::ALL))?;
        s.output(if x.dtype == DType::Bool { DType::I64 } else { x.dtype }, &x.shape)
    })
}

fn nan_to_num() -> OpInfo {
    const NAMES: [&str; 3] = ["nan", "posinf", "neginf"];
    OpInfo::new("nan_to_num", |s| {
        let x = s.input(Spec::data(DTypes::ALL).usually(Specials))?;
        for name in NAMES {
            if s.optional(name, Value::None) {
                s.scalar(name, DType::F32)?;
            }
        }
        s.output(x.dtype, &x.shape)
    })
    .reference(|call, out| {
        if !out.dtype.is_float() {
            return call.input().clone().into();
        }
        let max = out.dtype.max_value();
        let [nan, high, low] =
            [0, 1, 2].map(|i| call.arg(NAMES[i]).number().map_or([0.0, max, -max][i], |x| x.to()));
        reals(call, out, ["input"], move |[x]| match x.value {
            f64::INFINITY => x.constant(high),
            f64::NEG_INFINITY => x.constant(low),
            _ if x.is_nan() => x.constant(nan),
            _ => x,
        })
    })
    .gradient(&["input"], |call, out, gradients| {
        slopes(call, out, gradients, ["input"], |[x]| [x.exactly(f64::from(x.is_finite()))])
    })
    .elementwise()
}
