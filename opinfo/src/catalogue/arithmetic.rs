//! Arithmetic on two operands that broadcast.

use opconform_samples::{Call, DType, DTypes, Kind, Meta, Number, Pattern, Value};

use crate::{
    Halt, OpInfo, Real, Rule, Sample, Spec, Steps, Values, Var, Verdict,
    family::{binary_rule, exact, ints, reals, slopes},
};

const PAIR: [&str; 2] = ["input", "other"];
const POWER: [&str; 2] = ["input", "exponent"];

pub(super) fn ops() -> Vec<OpInfo> {
    let degenerate = || Sample::degenerate_pairs("other", Sample::data).collect();
    vec![
        sum("add", DTypes::ALL, 1).samples(degenerate),
        sum("sub", DTypes::NUMBERS, -1),
        mul(),
        div(),
        floor_divide(),
        remainder(),
        fmod(),
        pow(),
    ]
}

/// Whether both operands are tensors of the result's dtype, so that nothing is rounded on the way in.
fn unconverted(call: &Call, out: &Meta) -> bool {
    PAIR.iter().all(|name| call.arg(name).tensor().is_some_and(|operand| operand.tensor.dtype() == out.dtype))
}

/// `input + sign * alpha * other`.
fn sum(name: &'static str, dtypes: DTypes, sign: i64) -> OpInfo {
    let factor = move |call: &Call| sign as f64 * call.number("alpha").to::<f64>();
    OpInfo::new(name, move |s| {
        let (dtype, shape) = binary_rule(s, &PAIR, Spec::data(dtypes), true, |spec, _| spec)?;
        let alpha = if s.optional("alpha", 1) { s.scalar("alpha", dtype)? } else { Number::Int(1) };
        s.spoil("alpha", "kind", |_| Some(0.5.into()));
        s.require(
            "alpha",
            "kind",
            dtype.is_float() || alpha.kind() != Kind::Float,
            "must be an integer for integer operands",
        )?;
        s.output(dtype, &shape)
    })
    .reference(move |call, out| {
        let (factor, dtype) = (factor(call), out.dtype);
        let whole = Number::Int(sign.wrapping_mul(call.int("alpha"))).cast(dtype).to::<i64>();
        match dtype.is_float() {
            false => ints(call, out, PAIR, |[a, b]| a.wrapping_add(whole.wrapping_mul(b))),
            true if factor.abs() == 1.0 && unconverted(call, out) => {
                exact(call, out, PAIR, |[a, b]| a + factor * b)
            }
            true => reals(call, out, PAIR, move |[a, b]| {
                if factor.abs() == 1.0 {
                    a + b.monotonic(|b| factor * b)
                } else {
                    a + b.constant(factor).stored(dtype) * b
                }
            }),
        }
    })
    .gradient(&PAIR, move |call, out, gradients| {
        slopes(call, out, gradients, PAIR, |[a, _]| [a.exactly(1.0), a.constant(factor(call))])
    })
    .elementwise()
}

fn mul() -> OpInfo {
    OpInfo::new("mul", |s| {
        let (dtype, shape) = binary_rule(s, &PAIR, Spec::data(DTypes::ALL), true, |spec, _| spec)?;
        s.output(dtype, &shape)
    })
    .reference(|call, out| match out.dtype.is_float() {
        false => ints(call, out, PAIR, |[a, b]| a.wrapping_mul(b)),
        true if unconverted(call, out) => exact(call, out, PAIR, |[a, b]| a * b),
        true => reals(call, out, PAIR, |[a, b]| a * b),
    })
    .gradient(&PAIR, |call, out, gradients| slopes(call, out, gradients, PAIR, |[a, b]| [b, a]))
    .elementwise()
}

/// A division that keeps integers, and so refuses an integer zero.
fn division_rule(s: &mut Rule, rounds: bool) -> Verdict {
    let (dtype, shape) = binary_rule(s, &PAIR, Spec::data(DTypes::ALL), true, |spec, x| {
        spec.nonzero(rounds && !x.dtype.is_float())
    })?;
    s.require("input", "bool", !rounds || dtype != DType::Bool, "and `other` must not both be bool")?;
    let divisor = s.data("other").map(|other| other.cast(dtype).to::<bool>().contains(&false));
    let zero =
        divisor.or(s.given("other").and_then(Value::number).map(|number| !number.cast(dtype).to::<bool>()));
    let refused = rounds && !dtype.is_float() && zero == Some(true) && !shape.contains(&0);
    s.require("other", "zero", !refused, "must not hold an integer zero")?;
    s.output(if rounds || dtype.is_float() { dtype } else { DType::F32 }, &shape)
}

fn int_floor(a: i64, b: i64) -> i64 {
    a.wrapping_div(b) - i64::from(a.wrapping_rem(b) != 0 && (a < 0) != (b < 0))
}

/// The remainder with the divisor's sign. All but the last addition is exact.
fn float_remainder(a: f64, b: f64) -> f64 {
    let rest = libm::fmod(a, b);
    if rest != 0.0 && (rest < 0.0) != (b < 0.0) { rest + b } else { rest }
}

/// The floor of the true quotient, as Python defines it.
fn float_floor(a: f64, b: f64) -> f64 {
    let rest = libm::fmod(a, b);
    if b == 0.0 {
        a / b
    } else {
        ((a - rest) / b).round() - f64::from(rest != 0.0 && (rest < 0.0) != (b < 0.0))
    }
}

/// A quotient rounded to an integer, by `true_quotient` or by `round` after an ordinary division.
fn whole_quotient(
    call: &Call,
    out: &Meta,
    true_quotient: fn(f64, f64) -> f64,
    round: fn(f64) -> f64,
) -> Values {
    let work = if out.dtype == DType::F64 { DType::F64 } else { DType::F32 };
    reals(call, out, PAIR, move |[a, b]| {
        let whole = a.combine(b, true_quotient);
        if !(a.is_finite() && b.is_finite()) {
            return whole;
        }
        let whole = whole.or(a.combine(b, |a, b| round(work.round(a / b))));
        // From here on, the steps of Python's algorithm round.
        if work.ulp(whole.value) >= 0.25 { whole.ulps(2).or((a / b).rounded()) } else { whole }
    })
}

fn floored(call: &Call, out: &Meta) -> Values {
    if out.dtype.is_float() {
        whole_quotient(call, out, float_floor, f64::floor)
    } else {
        ints(call, out, PAIR, |[a, b]| int_floor(a, b))
    }
}

fn div() -> OpInfo {
    OpInfo::new("div", |s| {
        let rounds = s.optional("rounding_mode", Value::None);
        if rounds {
            s.word("rounding_mode", &["trunc", "floor"])?;
        }
        division_rule(s, rounds)
    })
    .reference(|call, out| match call.text("rounding_mode") {
        "floor" => floored(call, out),
        "trunc" if out.dtype.is_float() => whole_quotient(call, out, |a, b| (a / b).trunc(), f64::trunc),
        "trunc" => ints(call, out, PAIR, |[a, b]| a.wrapping_div(b)),
        // One more rounding, for a kernel that multiplies by the reciprocal.
        _ => reals(call, out, PAIR, |[a, b]| (a / b).rounded()),
    })
    .gradient(&PAIR, |call, out, gradients| {
        let steps = !call.text("rounding_mode").is_empty();
        slopes(
            call,
            out,
            gradients,
            PAIR,
            |[a, b]| if steps { [a.exactly(0.0); 2] } else { [1.0 / b, -(a / b / b)] },
        );
    })
    .elementwise()
}

/// Integer operands of a decomposition, in the dtype that they meet in.
fn int_operands(steps: &mut dyn Steps, call: &Call<Var>) -> Result<(Var, Var), Halt> {
    match (call.operand("input"), call.arg("other").tensor()) {
        (a, Some(b)) if a.meta.dtype == b.meta.dtype && a.meta.dtype.kind() == Kind::Int => {
            Ok((a.clone(), b.clone()))
        }
        (a, None) if a.meta.dtype.kind() == Kind::Int && call.number("other").kind() == Kind::Int => Ok((
            a.clone(),
            steps.constant(opconform_samples::Tensor::full(a.meta.dtype, &[], call.number("other")))?,
        )),
        _ => Err(Halt::NotCovered("the decomposition is exact only for integers of one dtype")),
    }
}

fn floor_divide() -> OpInfo {
    OpInfo::new("floor_divide", |s| division_rule(s, true)).reference(floored).elementwise().decomposition(
        |steps, call| {
            let (a, b) = int_operands(steps, call)?;
            let quotient = steps
                .run(Call::new("div").with("input", &a).with("other", &b).with("rounding_mode", "trunc"))?;
            // Truncation went the wrong way if it left a remainder and the signs differ.
            let product = steps.binary("mul", &quotient, &b)?;
            let inexact = steps.binary("ne", &product, &a)?;
            let (a_negative, b_negative) = (steps.with_int("lt", &a, 0)?, steps.with_int("lt", &b, 0)?);
            let signs_differ = steps.binary("ne", &a_negative, &b_negative)?;
            let (inexact, signs_differ) =
                (steps.cast(&inexact, a.meta.dtype)?, steps.cast(&signs_differ, a.meta.dtype)?);
            let too_high = steps.binary("mul", &inexact, &signs_differ)?;
            steps.binary("sub", &quotient, &too_high)
        },
    )
}

fn remainder() -> OpInfo {
    OpInfo::new("remainder", |s| division_rule(s, true))
        .reference(|call, out| match out.dtype.is_float() {
            true => reals(call, out, PAIR, |[a, b]| a.combine(b, float_remainder).in_working_precision()),
            false => ints(call, out, PAIR, |[a, b]| a.wrapping_sub(int_floor(a, b).wrapping_mul(b))),
        })
        .gradient(&PAIR, |call, out, gradients| {
            slopes(call, out, gradients, PAIR, |[a, b]| {
                // The steps of Python's algorithm round, as in `whole_quotient`.
                [
                    a.exactly(1.0),
                    -a.combine(b, float_floor).ulps(2).or((a / b).monotonic(f64::floor)).rounded(),
                ]
            });
        })
        .elementwise()
        .decomposition(|steps, call| {
            let (a, b) = int_operands(steps, call)?;
            let quotient = steps.binary("floor_divide", &a, &b)?;
            let product = steps.binary("mul", &quotient, &b)?;
            steps.binary("sub", &a, &product)
        })
}

fn fmod() -> OpInfo {
    OpInfo::new("fmod", |s| division_rule(s, true))
        .reference(|call, out| match out.dtype.is_float() {
            true => reals(call, out, PAIR, |[a, b]| a.combine(b, libm::fmod).in_working_precision()),
            false => ints(call, out, PAIR, |[a, b]| a.wrapping_rem(b)),
        })
        .gradient(&PAIR, |call, out, gradients| {
            slopes(call, out, gradients, PAIR, |[a, b]| {
                [a.exactly(1.0), -(a / b).monotonic(f64::trunc).rounded()]
            });
        })
        .elementwise()
}

fn int_pow([base, exponent]: [i64; 2]) -> i64 {
    match base {
        _ if exponent >= 0 => (0..63).rev().fold(1, |power: i64, bit| {
            power.wrapping_mul(power).wrapping_mul(if exponent >> bit & 1 == 1 { base } else { 1 })
        }),
        -1 if exponent % 2 != 0 => -1,
        1 | -1 => 1,
        _ => 0,
    }
}

fn pow_slopes([x, y]: [Real; 2]) -> [Real; 2] {
    let result = x.pow(y);
    let by_base = if y.value == 0.0 { y } else { y * x.pow(y.monotonic(|y| y - 1.0).in_working_precision()) };
    [if result.nan { result } else { by_base }, result * x.log()]
}

fn pow() -> OpInfo {
    OpInfo::new("pow", |s| {
        let (dtype, shape) = binary_rule(s, &POWER, Spec::data(DTypes::ALL), true, |spec, x| {
            spec.usually(if x.dtype.is_float() { Pattern::Edges } else { Pattern::Positive })
        })?;
        let negative = s.given("exponent").and_then(Value::int).is_some_and(|exponent| exponent < 0);
        s.require("input", "bool", dtype != DType::Bool, "and `exponent` must not both be bool")?;
        s.require(
            "exponent",
            "negative",
            dtype.is_float() || !negative,
            "must not be a negative number for an integer base",
        )?;
        s.output(dtype, &shape)
    })
    .samples(|| {
        let row = |name, exponent: Value| Sample::of(name, &[4, 5]).arg("exponent", exponent);
        let fractional = row("positive_base", Sample::data(&[4, 5]))
            .holding("input", Pattern::Positive)
            .holding("exponent", Pattern::Uniform);
        vec![
            fractional,
            row("square", 2.into()),
            row("cube", 3.into()),
            row("root", 0.5.into()),
            row("inverse_root", (-0.5).into()),
            row("inverse", (-1.0).into()),
        ]
    })
    .reference(|call, out| {
        if out.dtype.is_float() {
            reals(call, out, POWER, |[x, y]| x.pow(y))
        } else {
            ints(call, out, POWER, int_pow)
        }
    })
    .gradient(&POWER, |call, out, gradients| slopes(call, out, gradients, POWER, pow_slopes))
    .elementwise()
}
