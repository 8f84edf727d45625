//! Operators that make values, or convert them.

use opconform_samples::{Call, DType, DTypes, Kind, Meta, Number, Tensor, Value, Variant};

use crate::{OpInfo, Real, Rule, Sample, Spec, Values, Verdict, family::Flow};

pub(super) fn ops() -> Vec<OpInfo> {
    vec![arange(), to(), fill()]
}

fn arange_rule(s: &mut Rule) -> Verdict {
    use Number::{Float, Int};
    let named = if s.usual("dtype", Value::None) { Some(s.dtype("dtype", DTypes::NUMBERS)?) } else { None };
    let (starts, steps): (&[Number], &[Number]) = match named {
        Some(dtype) if !dtype.is_signed() => (&[Int(3), Int(20)], &[Int(2), Int(3)]),
        Some(dtype) if !dtype.is_float() => (&[Int(3), Int(-5)], &[Int(2), Int(-1), Int(-3)]),
        _ => (&[Int(3), Float(-2.5), Int(100)], &[Int(2), Float(0.25), Int(-1), Float(0.1), Float(-1.5)]),
    };
    let start = if s.optional("start", 0) { s.number("start", starts)? } else { Int(0) };
    let step = if s.optional("step", 1) { s.number("step", steps)? } else { Int(1) };
    s.propose(
        "end",
        |_| true,
        |s| {
            // Up to one step short of a whole number of steps.
            let length = s.free_size("end", 0, ..) as i64;
            match (start, step) {
                (Int(start), Int(step)) => (start + length * step
                    - step.signum()
                        * s.random(if length > 0 { step.unsigned_abs() as usize } else { 0 }) as i64)
                    .into(),
                _ => (start.to::<f64>() + (length as f64 - 0.5).max(0.0) * step.to::<f64>()).into(),
            }
        },
    );
    let end = s.number("end", &[])?;
    s.spoil("step", "zero", |_| Some(0.into()));
    s.spoil("step", "sign", |_| {
        Some(if let Int(step) = step { (-step).into() } else { (-step.to::<f64>()).into() })
    });
    let whole = [start, end, step].iter().all(|number| number.kind() != Kind::Float);
    let dtype = named.unwrap_or(if whole { DType::I64 } else { DType::F32 });
    let [start, end, step] = [start, end, step].map(Number::to::<f64>);
    s.require("step", "zero", step != 0.0, "must not be zero")?;
    s.require("end", "finite", start.is_finite() && end.is_finite(), "and `start` must be finite")?;
    s.require("step", "sign", (end - start) * step >= 0.0, "must lead from `start` to `end`")?;
    let length = ((end - start) / step).ceil() as usize;
    let (low, high) = if dtype.is_float() {
        (-dtype.max_value(), dtype.max_value())
    } else {
        (dtype.int_range().0 as f64, dtype.max_value())
    };
    s.avoid([start, end].iter().any(|x| !(low..=high).contains(x)) || !(whole || dtype.is_float()))?;
    s.tag(
        "step_below_spacing",
        dtype.is_float() && step.abs() <= dtype.ulp(start.abs().max(end.abs())) / 2.0,
    );
    s.tag(
        "last_step_overflows",
        !dtype.is_float() && !(low..=high).contains(&(start + length as f64 * step)),
    );
    s.tag(
        "inexact_steps",
        dtype.is_float()
            && (start.fract() != 0.0
                || step.fract() != 0.0
                || start.abs().max(end.abs()) > dtype.int_range().1 as f64),
    );
    s.output(dtype, &[length.min(1 << 61)])
}

fn arange() -> OpInfo {
    OpInfo::new("arange", arange_rule)
        .samples(|| {
            vec![
                Sample::new("tenths").arg("end", 1.0).arg("step", 0.1),
                Sample::new("countdown").arg("start", 5).arg("end", -4).arg("step", -2),
            ]
        })
        .reference(|call, out| {
            let (start, step) = (call.number("start"), call.number("step"));
            if !out.dtype.is_float() {
                return Values::from(Tensor::from_fn(out.dtype, &out.shape, |i| {
                    Number::Int(start.to::<i64>().wrapping_add(step.to::<i64>().wrapping_mul(i as i64)))
                }));
            }
            let zero = Real::new(0.0, out.dtype);
            (0..out.numel())
                .map(|i| zero.constant(start.to()) + zero.constant(i as f64) * step.to::<f64>())
                .collect::<Vec<_>>()
                .into()
        })
}

fn cast(call: &Call, out: &Meta) -> Values {
    let (input, (low, high)) = (call.input(), out.dtype.int_range());
    let result = input.cast(out.dtype);
    let other = |(i, x): (usize, Number)| match (x, out.dtype.kind()) {
        // NaN, and a float that the integer cannot hold, may become anything.
        (Number::Float(x), Kind::Int) => {
            (!(x.trunc() >= low as f64 && x.trunc() < high as f64 + 1.0)).then_some((i, None))
        }
        // Narrowing may round once, or pass through f32.
        (_, Kind::Float) => Some(Number::Float(out.dtype.round(x.to())))
            .filter(|once| !once.same(result.get(i)))
            .map(|once| (i, Some(once))),
        _ => None,
    };
    let others = input.iter().enumerate().filter_map(other).collect();
    Values::Exact(result, others)
}

fn to() -> OpInfo {
    OpInfo::new("to", |s| {
        let x = s.input(Spec::data(DTypes::ALL))?;
        let dtype = s.dtype("dtype", DTypes::ALL)?;
        s.output(dtype, &x.shape)
    })
    .moves(&["input"], |_, out| Flow::identity(out))
    .reference(cast)
    .may_alias()
}

/// Declares a number or 0-d tensor that is written into a tensor of `dtype`.
pub(super) fn fill_value(s: &mut Rule, dtype: DType) -> Verdict {
    if s.sometimes("value", 2, |value| value.number().is_some()) {
        return s.scalar("value", dtype).map(drop);
    }
    let value = s.tensor("value", Spec::data(DTypes::ALL).rank(0..=0))?;
    // PyTorch refuses a value that overflows, depending on the data.
    s.avoid(value.dtype != dtype)
}

fn fill() -> OpInfo {
    OpInfo::new("fill", |s| {
        let x = s.input(Spec::data(DTypes::ALL))?;
        fill_value(s, x.dtype)?;
        s.output(x.dtype, &x.shape)
    })
    .samples(|| Sample::degenerate_pairs("value", Sample::data).collect())
    .moves(&["input", "value"], |call, out| Flow::picks(vec![call.input().numel(); out.numel()]))
    .variants([Variant::InPlace])
}
