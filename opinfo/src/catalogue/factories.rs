//! Operators that make a tensor from a shape and a few numbers.

use opconform_samples::{DType, DTypes, Kind, Meta, Number, Tensor, Value};

use crate::{OpInfo, Real, Rule, Size, Spec, Values, Verdict};

pub(super) fn ops() -> Vec<OpInfo> {
    let (zero, one) = (Contents::Constant(0), Contents::Constant(1));
    vec![
        filled("zeros", sized, zero),
        filled("ones", sized, one),
        filled("empty", sized, Contents::Nothing),
        filled("full", sized, Contents::Argument("fill_value")),
        filled("zeros_like", like, zero),
        filled("ones_like", like, one),
        filled("empty_like", like, Contents::Nothing),
        filled("full_like", like, Contents::Argument("fill_value")),
        filled(
            "scalar_tensor",
            |s| Ok(Meta::new(named_dtype(s, DTypes::ALL)?, &[])),
            Contents::Argument("s"),
        ),
        eye(),
        linspace(),
    ]
}

#[derive(Clone, Copy)]
enum Contents {
    Nothing,
    Constant(i64),
    Argument(&'static str),
}

fn named_dtype(s: &mut Rule, dtypes: DTypes) -> Verdict<DType> {
    if s.usual("dtype", Value::None) { s.dtype("dtype", dtypes) } else { Ok(DType::F32) }
}

fn sized(s: &mut Rule) -> Verdict<Meta> {
    Ok(Meta { dtype: named_dtype(s, DTypes::ALL)?, shape: s.sizes("size")? })
}

fn like(s: &mut Rule) -> Verdict<Meta> {
    let x = s.input(Spec::data(DTypes::ALL))?;
    Ok(if s.optional("dtype", Value::None) { Meta { dtype: s.dtype("dtype", DTypes::ALL)?, ..x } } else { x })
}

fn filled(name: &'static str, rule: fn(&mut Rule) -> Verdict<Meta>, contents: Contents) -> OpInfo {
    OpInfo::new(name, move |s| {
        let mut out = rule(s)?;
        if let Contents::Argument(value) = contents {
            let kind = s.scalar(value, out.dtype)?.kind();
            if name == "full" && kind != Kind::Float && s.given("dtype").is_none_or(Value::is_none) {
                out.dtype = if kind == Kind::Bool { DType::Bool } else { DType::I64 };
            }
        }
        s.output(out.dtype, &out.shape)
    })
    .reference(move |call, out| match contents {
        Contents::Nothing => Values::Unspecified,
        Contents::Constant(value) => Tensor::full(out.dtype, &out.shape, Number::Int(value)).into(),
        Contents::Argument(value) => Tensor::full(out.dtype, &out.shape, call.number(value)).into(),
    })
}

fn eye() -> OpInfo {
    OpInfo::new("eye", |s| {
        let (dtype, rows) = (named_dtype(s, DTypes::ALL)?, s.count("n", ..)?);
        let columns = if s.optional("m", Value::None) { s.count("m", ..)? } else { rows };
        s.output(dtype, &[rows, columns])
    })
    .reference(|_, out| {
        Tensor::from_fn(out.dtype, &out.shape, |i| Number::Bool(i / out.shape[1] == i % out.shape[1]))
    })
}

fn linspace() -> OpInfo {
    OpInfo::new("linspace", |s| {
        let dtype = named_dtype(s, DTypes::NUMBERS)?;
        s.scalar("start", dtype)?;
        s.scalar("end", dtype)?;
        let steps = s.count("steps", Size::ANY)?;
        s.output(dtype, &[steps])
    })
    .reference(|call, out| {
        let [start, end] = ["start", "end"].map(|name| {
            if out.dtype.is_float() { call.number(name) } else { call.number(name).cast(out.dtype) }
        });
        let [start, end] = [start, end].map(|x| Real::new(0.0, out.dtype).constant(x.to()));
        let last = out.numel().saturating_sub(1);
        let step = (end - start).per(last as f64);
        // From either end.
        let at = |i: usize| {
            if i == 0 { start } else { (start + step * i as f64).or(end - step * (last - i) as f64) }
        };
        if out.dtype.is_float() {
            return Values::from((0..out.numel()).map(at).collect::<Vec<_>>());
        }
        // A point next to an integer may be truncated from either side, but the last is `end` itself.
        let whole = |x: f64| Number::Int(x as i64);
        let others = (1..last).flat_map(|i| [at(i).lo, at(i).hi].map(|x| (i, Some(whole(x)))));
        Values::Exact(
            Tensor::from_fn(out.dtype, &out.shape, |i| {
                whole(if i > 0 && i == last { end } else { at(i) }.value)
            }),
            others.collect(),
        )
    })
}
