//! Functions that move in steps.

use opconform_samples::DTypes;

use super::unary::same_dtype;
use crate::{
    OpInfo, Real, Spec,
    family::{exact, ints, reals},
};

pub(super) fn ops() -> Vec<OpInfo> {
    let frac = same_dtype("frac", f64::fract, |_| 0, |x| x.exactly(1.0));
    vec![
        stepwise("ceil", f64::ceil),
        stepwise("floor", f64::floor),
        stepwise("trunc", f64::trunc),
        round(),
        sign(),
        frac.reference(|call, out| reals(call, out, ["input"], |[x]| x.monotonic(f64::fract))).rule(|s| {
            let x = s.input(Spec::data(DTypes::FLOATS))?;
            s.output(x.dtype, &x.shape)
        }),
    ]
}

fn stepwise(name: &'static str, f: fn(f64) -> f64) -> OpInfo {
    same_dtype(name, f, |x| x, |x| x.exactly(0.0))
}

fn round() -> OpInfo {
    let op = stepwise("round", f64::round_ties_even).rule(|s| {
        let x = s.input(Spec::data(DTypes::NUMBERS))?;
        if s.optional("decimals", 0) {
            let decimals = s.any_int("decimals", -1..=3)?;
            s.covers(
                "decimals",
                x.dtype.is_float() && decimals.unsigned_abs() <= 10,
                "is small and `input` holds floats",
            )?;
        }
        s.tag(
            "halfway",
            s.data("input").is_some_and(|input| input.iter().any(|x| x.to::<f64>().fract().abs() == 0.5)),
        );
        s.output(x.dtype, &x.shape)
    });
    op.reference(|call, out| {
        let (decimals, whole) = (call.int("decimals"), |x: Real| x.monotonic(f64::round_ties_even));
        let scale = (0..decimals.abs()).fold(1.0, |scale, _| scale * 10.0);
        match decimals {
            _ if !out.dtype.is_float() => call.input().clone().into(),
            0 => exact(call, out, ["input"], |[x]| x.round_ties_even()),
            // A number that overflows when it is scaled has no digits to drop.
            1.. => reals(call, out, ["input"], move |[x]| {
                let rounded = whole(x * scale).per(scale);
                if rounded.is_finite() { rounded } else { rounded.or(x) }
            }),
            _ => reals(call, out, ["input"], move |[x]| whole(x.per(scale)) * scale),
        }
    })
}

fn sign() -> OpInfo {
    let op = stepwise("sign", f64::signum).rule(|s| {
        let x = s.input(Spec::data(DTypes::ALL))?;
        s.output(x.dtype, &x.shape)
    });
    // PyTorch does not say what the sign of NaN is, and gives zero.
    let of = |[x]: [Real; 1]| {
        if x.is_nan() { x.or_zero() } else { x.exactly(f64::from(x.value > 0.0) - f64::from(x.value < 0.0)) }
    };
    op.reference(move |call, out| match out.dtype.is_float() {
        true => reals(call, out, ["input"], of),
        false => ints(call, out, ["input"], |[x]| x.signum()),
    })
}
