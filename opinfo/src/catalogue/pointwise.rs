//! Real functions of several operands that broadcast.

use opconform_samples::{Call, DType, DTypes, Meta, Number, Pattern, Variant};

use crate::{
    OpInfo, Real, Spec, Values,
    family::{binary_rule, broadcast_rule, exact, pulls, real_dtype, reals, slopes},
};

const PAIR: [&str; 2] = ["input", "other"];

pub(super) fn ops() -> Vec<OpInfo> {
    let (any, floats) = (|| Spec::data(DTypes::ALL), || Spec::covering(DTypes::FLOATS));
    vec![
        binary(
            "atan2",
            any(),
            false,
            |a, b| a.combine(b, pxfm::f_atan2).ulps(3),
            |g, a, b| {
                let squares = a.square() + b.square();
                [b, -a]
                    .map(|x| quotient(g, x, squares))
                    .map(|term| if squares.lo == 0.0 { term.or_zero() } else { term })
            },
        ),
        binary("hypot", floats(), false, hypot, |g, a, b| [a, b].map(|x| quotient(g, x, hypot(a, b)))),
        binary("logaddexp", floats(), false, log_add_exp, |g, a, b| {
            [a - b, b - a].map(|lead| g * lead.sigmoid())
        })
        .variants([Variant::Out]),
        binary("xlogy", any().usually(Pattern::Positive), true, xlogy, |g, a, b| {
            [g * b.log(), quotient(g, a, b)]
        }),
        binary("copysign", any(), true, |a, _| a, |g, a, b| [g * a.sign() * b.sign(), g.exactly(0.0)])
            .reference(copysign),
        lerp(),
        scaled("addcmul", |a, b| a * b, |a, b| [b, a]),
        scaled("addcdiv", |a, b| a / b, |a, b| [1.0 / b, -(a / b / b).or(a / b.square())]),
    ]
}

/// `numbers` says whether `other` may be one.
fn binary(
    name: &'static str,
    spec: Spec,
    numbers: bool,
    f: fn(Real, Real) -> Real,
    pull: fn(Real, Real, Real) -> [Real; 2],
) -> OpInfo {
    OpInfo::new(name, move |s| {
        let (dtype, shape) = binary_rule(s, &PAIR, spec.clone(), numbers, |spec, _| spec)?;
        s.output(real_dtype(dtype), &shape)
    })
    .reference(move |call, out| reals(call, out, PAIR, move |[a, b]| f(a, b)))
    .gradient(&PAIR, move |call, out, gradients| pulls(call, out, gradients, PAIR, |g, [a, b]| pull(g, a, b)))
    .elementwise()
}

/// `g * x / y`, in any order, and perhaps through the reciprocal.
pub(super) fn quotient(g: Real, x: Real, y: Real) -> Real {
    (g * (x / y)).or(g * x / y).or(g * x * (1.0 / y))
}

fn hypot(a: Real, b: Real) -> Real {
    a.combine(b, pxfm::f_hypot).ulps(3)
}

fn log_add_exp(a: Real, b: Real) -> Real {
    if a.value.is_infinite() && a.value == b.value {
        return a;
    }
    (if a.value > b.value { a } else { b }) + (-(a - b).abs()).exp().log1p()
}

pub(super) fn xlogy(a: Real, b: Real) -> Real {
    if a.value == 0.0 && !b.is_nan() { a } else { a * b.log() }
}

/// The sign of a NaN is not kept everywhere, so with one either sign is right.
fn copysign(call: &Call, out: &Meta) -> Values {
    let with = |f: fn([f64; 2]) -> f64| exact(call, out, PAIR, f).tensor(out);
    let (signs, result) = (with(|[_, b]| b), with(|[a, b]| a.copysign(b)));
    let flipped =
        signs.iter().zip(result.iter()).enumerate().filter(|(_, (sign, _))| sign.to::<f64>().is_nan());
    let others = flipped.map(|(i, (_, x))| (i, Some(Number::Float(-x.to::<f64>())))).collect();
    Values::Exact(result, others)
}

fn lerp() -> OpInfo {
    const NAMES: [&str; 3] = ["input", "end", "weight"];
    OpInfo::new("lerp", |s| {
        let x = s.input(Spec::data(DTypes::FLOATS))?;
        let mut shape = s.broadcasting("end", Spec::covering(x.dtype), &x.shape)?;
        if s.rare("weight", |weight| weight.number().is_some()) {
            s.scalar("weight", x.dtype)?;
        } else {
            shape = s.broadcasting("weight", Spec::covering(x.dtype).usually(Pattern::Unit), &shape)?;
        }
        s.output(x.dtype, &shape)
    })
    // From either end.
    .reference(|call, out| reals(call, out, NAMES, |[a, b, w]| (a + w * (b - a)).or(b - (b - a) * (1.0 - w))))
    .gradient(&NAMES, |call, out, gradients| {
        slopes(call, out, gradients, NAMES, |[a, b, w]| [1.0 - w, w, b - a])
    })
    .elementwise()
}

/// `input + value * f(tensor1, tensor2)`, where `value` may scale `tensor1` first.
fn scaled(name: &'static str, f: fn(Real, Real) -> Real, slope: fn(Real, Real) -> [Real; 2]) -> OpInfo {
    const NAMES: [&str; 3] = ["input", "tensor1", "tensor2"];
    OpInfo::new(name, |s| {
        let (dtype, shape) = broadcast_rule(s, &NAMES, Spec::covering(DTypes::FLOATS))?;
        if s.optional("value", 1) {
            s.scalar("value", DType::F32)?;
        }
        s.output(dtype, &shape)
    })
    .reference(move |call, out| {
        let value = call.number("value").to::<f64>();
        reals(call, out, NAMES, move |[x, a, b]| x + f(value * a, b).or(value * f(a, b)))
    })
    .gradient(&NAMES, move |call, out, gradients| {
        let value = call.number("value").to::<f64>();
        slopes(call, out, gradients, NAMES, |[x, a, b]| {
            let [by_a, by_b] = slope(a, b).map(|slope| value * slope);
            [x.exactly(1.0), by_a, by_b.or(slope(value * a, b)[1])]
        })
    })
    .elementwise()
}
