//! Sums, products and counts.

use opconform_samples::{Call, DType, DTypes, Meta, Pattern, Shape, Tensor, Value, Variant};

use crate::{
    Gradients, OpInfo, Real, Rule, Sample, Spec, Sum, Values, Verdict,
    family::{Lanes, reduction_rule},
};

pub(super) fn ops() -> Vec<OpInfo> {
    vec![
        sum("sum"),
        nansum(),
        mean(),
        prod(),
        count_nonzero(),
        quantifier("any", Pattern::Sparse, |count, _| count.min(1)),
        quantifier("all", Pattern::Ties, |count, length| usize::from(count == length)),
    ]
}

/// Declares `dtype`, which `input` is cast to first, and returns it or else `default`.
pub(super) fn working_dtype(s: &mut Rule, x: &Meta, dtypes: DTypes, default: DType) -> Verdict<DType> {
    s.covers(
        "dtype",
        dtypes == DTypes::FLOATS || s.given("dtype") != Some(&DType::Bool.into()),
        "is not bool",
    )?;
    let dtype = if s.optional("dtype", Value::None) { s.dtype("dtype", dtypes)? } else { default };
    // A float that an integer cannot hold casts to anything.
    s.avoid(x.dtype.is_float() && !dtype.is_float())?;
    Ok(dtype)
}

pub(super) fn widened(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { DType::I64 }
}

/// Sends each result's gradient, through `scale`, to every element of its lane.
fn spread(call: &Call, gradients: &mut Gradients, scale: impl Fn(Real, usize) -> Real) {
    let (lanes, leaf) = (Lanes::of(call), gradients.leaf("input"));
    for (place, lane) in lanes.iter().enumerate() {
        let share = scale(gradients.incoming[place], lanes.length());
        lane.for_each(|i| gradients.add(leaf, i, share));
    }
}

/// Each lane of `input`, in the result's dtype: by `step` from `unit` for integers, else by `floats`.
fn folded(
    call: &Call,
    out: &Meta,
    (unit, step): (i64, fn(i64, i64) -> i64),
    floats: impl Fn(&Tensor) -> Vec<Real>,
) -> Values {
    let input = call.input().cast(out.dtype);
    if out.dtype.is_float() {
        return floats(&input).into();
    }
    let (lanes, values) = (Lanes::of(call), input.to::<i64>());
    let totals = lanes.iter().map(|lane| lane.fold(unit, |total, i| step(total, values[i])));
    Tensor::new(&out.shape, totals.collect()).cast(out.dtype).into()
}

fn sum(name: &'static str) -> OpInfo {
    OpInfo::new(name, |s| {
        let x = s.input(Spec::data(DTypes::ALL))?;
        let dtype = working_dtype(s, &x, DTypes::NUMBERS, widened(x.dtype))?;
        let shape = reduction_rule(s, &x, true, false)?;
        s.output(dtype, &shape)
    })
    .samples(|| {
        let rows = [("outer_dims", [0, 2]), ("leading_dims", [0, 1]), ("dims_out_of_order", [2, 1])];
        let several = rows.map(|(name, dims)| Sample::of(name, &[3, 4, 5]).arg("dim", dims));
        Sample::degenerate("dim0", |row| row.arg("dim", 0)).chain(several).collect()
    })
    .reference(|call, out| folded(call, out, (0, i64::wrapping_add), |input| Lanes::sums(call, input)))
    .gradient(&["input"], |call, _, gradients| spread(call, gradients, |incoming, _| incoming))
    .accumulates(Pattern::SmallInts)
    .out_sets_dtype()
}

fn mean() -> OpInfo {
    OpInfo::new("mean", |s| {
        let cast = s.given("dtype").is_some_and(|dtype| !dtype.is_none());
        let x = s.input(Spec::data(if cast { DTypes::ALL } else { DTypes::FLOATS }))?;
        let dtype = working_dtype(s, &x, DTypes::FLOATS, x.dtype)?;
        let shape = reduction_rule(s, &x, true, false)?;
        s.output(dtype, &shape)
    })
    .reference(|call, out| {
        let length = call.input().numel() / out.numel().max(1);
        Lanes::sums(call, &call.input().cast(out.dtype))
            .into_iter()
            .map(|sum| sum.per(length as f64))
            .collect::<Vec<_>>()
    })
    .gradient(&["input"], |call, _, gradients| {
        spread(call, gradients, |incoming, length| incoming.per(length as f64))
    })
    .accumulates(Pattern::SmallInts)
    .variants([Variant::Out])
}

fn nansum() -> OpInfo {
    let without_nan =
        |lane: &[Real]| lane.iter().map(|&x| if x.is_nan() { x.exactly(0.0) } else { x }).collect::<Vec<_>>();
    sum("nansum").reference(move |call, out| {
        folded(call, out, (0, i64::wrapping_add), |input| {
            Lanes::of(call).reals(input).map(|lane| Sum::of(without_nan(&lane), out.dtype)).collect()
        })
    })
}

/// A product in any order, in which the large factors or the small may all come first.
pub(super) fn product(lane: &[Real], dtype: DType) -> Real {
    let work = if dtype == DType::F64 { dtype } else { DType::F32 };
    let product = lane.iter().copied().reduce(|a, b| a * b).unwrap_or(Real::new(1.0, dtype));
    let sizes = || lane.iter().map(|x| x.value.abs()).filter(|&x| x.is_finite() && x != 0.0);
    let overflows = sizes().map(|x| x.max(1.0)).product::<f64>() > work.max_value() / 2.0;
    let underflows = sizes().map(|x| x.min(1.0)).product::<f64>() < work.min_normal();
    let ordinary = sizes().count() == lane.len();
    match (overflows, underflows) {
        _ if lane.iter().any(|x| x.is_nan()) => product,
        (false, false) => product,
        (true, false) if ordinary => product.or(product.exactly(product.value * f64::INFINITY)),
        (false, true) if ordinary && product.value != 0.0 => product.or_zero().or(product * 2.0),
        _ => product.anything(),
    }
}

/// Each factor's gradient: `like` times the product of the others, or times the whole over that one.
pub(super) fn cofactors(lane: &[Real], like: Real, dtype: DType) -> Vec<Real> {
    let (whole, one) = (product(lane, dtype).saved_like(like), Real::new(1.0, dtype));
    let running =
        |product: &mut Real, &x: &Real| Some(std::mem::replace(product, *product * x).saved_like(like));
    let after: Vec<Real> = lane.iter().rev().scan(one, running).collect();
    let slope = |((before, &after), &x): ((Real, &Real), &Real)| match x.value {
        _ if !whole.is_finite() => whole.anything(),
        0.0 => like * (before * after),
        _ => (like * (before * after)).or(super::pointwise::quotient(like, whole, x)).rounded(),
    };
    lane.iter().scan(one, running).zip(after.iter().rev()).zip(lane).map(slope).collect()
}

fn prod() -> OpInfo {
    OpInfo::new("prod", |s| {
        let x = s.input(Spec::data(DTypes::ALL).usually(Pattern::NearOne))?;
        let dtype = working_dtype(s, &x, DTypes::NUMBERS, widened(x.dtype))?;
        let shape = reduction_rule(s, &x, false, false)?;
        s.covers(
            "keepdim",
            s.given("dim") != Some(&Value::None) || s.given("keepdim") != Some(&true.into()),
            "comes with a `dim`",
        )?;
        s.output(dtype, &shape)
    })
    .reduces(|_, lane, dtype| product(lane, dtype), |_, lane, g, dtype| cofactors(lane, g[0], dtype))
    .reference(|call, out| {
        folded(call, out, (1, i64::wrapping_mul), |input| {
            Lanes::of(call).reals(input).map(|lane| product(&lane, out.dtype)).collect()
        })
    })
    .accumulates(Pattern::NearOne)
}

/// A function of how many elements of each lane are not zero, and of its length.
fn counting(op: OpInfo, f: fn(usize, usize) -> usize) -> OpInfo {
    op.reference(move |call, out| {
        let (lanes, is_set) = (Lanes::of(call), call.input().to::<bool>());
        let counts = lanes.iter().map(|lane| f(lane.filter(|&i| is_set[i]).count(), lanes.length()) as i64);
        Tensor::new(&out.shape, counts.collect()).cast(out.dtype)
    })
}

fn quantifier(name: &'static str, usual: Pattern, holds: fn(usize, usize) -> usize) -> OpInfo {
    let op = OpInfo::new(name, move |s| {
        let x = s.input(Spec::data(DTypes::ALL).usually(usual))?;
        let shape = reduction_rule(s, &x, true, false)?;
        s.covers("dim", s.given("dim") != Some(&Value::List(Vec::new())), "is not an empty list")?;
        s.output(if x.dtype == DType::U8 { x.dtype } else { DType::Bool }, &shape)
    });
    counting(op, holds)
}

fn count_nonzero() -> OpInfo {
    let op = OpInfo::new("count_nonzero", |s| {
        let x = s.input(Spec::data(DTypes::ALL).usually(Pattern::Sparse))?;
        let dims = if s.usual("dim", Value::None) { s.dims("dim", x.rank(), 0..)? } else { Shape::new() };
        let kept = (0..x.rank()).filter(|dim| !dims.is_empty() && !dims.contains(dim));
        s.indices(&kept.map(|dim| x.shape[dim]).collect::<Shape>())
    });
    counting(op, |count, _| count)
}
