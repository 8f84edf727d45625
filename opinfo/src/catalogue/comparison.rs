//! Comparisons and other tests, which give bools.

use std::cmp::Ordering::{self, *};

use opconform_samples::{DType, DTypes, Layout, Pattern, Tensor, Variant};

use crate::{
    OpInfo, Sample, Spec, Values,
    family::{binary_rule, compare, truths},
};

pub(super) fn ops() -> Vec<OpInfo> {
    vec![
        comparison("eq", |order| order == Some(Equal)),
        comparison("ne", |order| order != Some(Equal)),
        comparison("lt", |order| order == Some(Less)),
        comparison("le", |order| matches!(order, Some(Less | Equal))),
        comparison("gt", |order| order == Some(Greater)),
        comparison("ge", |order| matches!(order, Some(Greater | Equal))),
        predicate("isnan", f64::is_nan),
        predicate("isinf", f64::is_infinite),
        predicate("isfinite", f64::is_finite),
        predicate("isposinf", |x| x == f64::INFINITY)
            .variants([Variant::Out])
            .samples(|| far_end(Pattern::InfLast)),
        predicate("isneginf", |x| x == f64::NEG_INFINITY)
            .variants([Variant::Out])
            .samples(|| far_end(Pattern::NegInfLast)),
        predicate("logical_not", |x| x == 0.0).variants([Variant::Out]),
        signbit(),
        logical("logical_and", |a, b| a && b),
        logical("logical_or", |a, b| a || b),
        logical("logical_xor", |a, b| a != b),
        whole("is_same_size", |a, b| a.shape() == b.shape()),
        whole("equal", |a, b| a.shape() == b.shape() && a.iter().eq(b.iter())),
    ]
}

/// Few elements make these true, so a kernel that stops early is usually right about the rest.
fn far_end(last: Pattern) -> Vec<Sample> {
    vec![Sample::of("true_only_at_a_far_end", &[65539]).holding("input", last)]
}

fn comparison(name: &'static str, holds: fn(Option<Ordering>) -> bool) -> OpInfo {
    OpInfo::new(name, |s| {
        // Random floats are never equal, which would leave the answer the same everywhere.
        let operand = Spec::data(DTypes::ALL).usually(Pattern::Ties);
        let (_, shape) = binary_rule(s, &["input", "other"], operand, true, |spec, _| spec)?;
        s.output(DType::Bool, &shape)
    })
    .reference(move |call, out| compare(call, out, holds))
    .elementwise()
    .variants([Variant::Out])
}

fn predicate(name: &'static str, holds: fn(f64) -> bool) -> OpInfo {
    OpInfo::new(name, |s| {
        let x = s.input(Spec::data(DTypes::ALL).usually(Pattern::Specials))?;
        s.output(DType::Bool, &x.shape)
    })
    .reference(move |call, out| truths(call, out, ["input"], |[x]| holds(x)))
    .elementwise()
    .variants([])
}

/// The sign of a NaN is not kept everywhere, so either answer is right for one.
fn signbit() -> OpInfo {
    predicate("signbit", f64::is_sign_negative).variants([Variant::Out]).reference(|call, out| {
        let nans = call.input().iter().enumerate().filter(|(_, x)| x.to::<f64>().is_nan());
        Values::Exact(
            truths(call, out, ["input"], |[x]| x.is_sign_negative()),
            nans.map(|(i, _)| (i, None)).collect(),
        )
    })
}

fn logical(name: &'static str, holds: fn(bool, bool) -> bool) -> OpInfo {
    const PAIR: [&str; 2] = ["input", "other"];
    OpInfo::new(name, |s| {
        let (_, shape) =
            binary_rule(s, &PAIR, Spec::data(DTypes::ALL).usually(Pattern::Sparse), false, |spec, _| spec)?;
        s.output(DType::Bool, &shape)
    })
    .reference(move |call, out| truths(call, out, PAIR, |[a, b]| holds(a != 0.0, b != 0.0)))
    .elementwise()
    .variants([Variant::Out])
}

/// The same tensor with another last element: zero, or where it was zero, NaN or one.
fn but_for_the_last(tensor: &Tensor) -> Tensor {
    let unlike_zero = if tensor.dtype().is_float() { f64::NAN } else { 1.0 };
    Tensor::from_fn(tensor.dtype(), tensor.shape(), |i| match tensor.get(i) {
        x if i + 1 < tensor.numel() => x,
        x => if x.to::<f64>() == 0.0 { unlike_zero } else { 0.0 }.into(),
    })
}

/// One answer about two whole tensors.
fn whole(name: &'static str, holds: fn(&Tensor, &Tensor) -> bool) -> OpInfo {
    OpInfo::new(name, move |s| {
        let x = s.input(Spec::data(DTypes::ALL))?;
        let other = match s.random(if name == "equal" { 4 } else { 2 }) {
            0 => None,
            1 => Some(Sample::data(&x.shape)),
            2 => s.data("input").cloned().map(Into::into),
            _ => s.data("input").map(|input| but_for_the_last(input).into()),
        };
        if let Some(other) = other {
            s.propose("other", |_| true, |_| other);
        }
        s.tensor("other", Spec::covering(if name == "equal" { x.dtype.into() } else { DTypes::ALL }))?;
        s.output(DType::Bool, &[])
    })
    .samples(|| {
        let itself = |pattern: Pattern| {
            let row = Sample::of(format!("itself_{}", pattern.name()), &[9]).arg("other", Sample::data(&[9]));
            row.holding("input", pattern).laid_out("other", Layout::ALIASED)
        };
        Sample::degenerate_pairs("other", Sample::data)
            .chain([Pattern::BigInts, Pattern::HugeInts, Pattern::NanLast].map(itself))
            .collect()
    })
    .reference(move |call, _| Tensor::new(&[], vec![holds(call.input(), call.tensor("other"))]))
}
