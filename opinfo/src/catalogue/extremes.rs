//! Operators that select by order. NaN is beyond every number, at whichever end is asked for.

use opconform_samples::{Call, DType, DTypes, Tensor, Value, Variant};

use crate::{
    Answer, OpInfo, Rule, Sample, Spec, Verdict,
    family::{Extreme, Extreme::*, Flow, Lanes, binary_rule, reduction_rule},
};

pub(super) fn ops() -> Vec<OpInfo> {
    vec![
        pairwise("maximum", Greatest, true),
        pairwise("minimum", Least, true),
        pairwise("fmax", Greatest, false),
        pairwise("fmin", Least, false),
        clamp(),
        values_only("amax", Greatest),
        values_only("amin", Least),
        with_indices("max", Greatest),
        with_indices("min", Least),
        index_only("argmax", Greatest),
        index_only("argmin", Least),
        aminmax(),
    ]
}

fn pairwise(name: &'static str, extreme: Extreme, nan_wins: bool) -> OpInfo {
    const PAIR: &[&str; 2] = &["input", "other"];
    OpInfo::new(name, |s| {
        let (dtype, shape) = binary_rule(s, PAIR, Spec::data(DTypes::ALL), false, |spec, _| spec)?;
        s.output(dtype, &shape)
    })
    .moves(PAIR, move |call, out| {
        let [a, b] = PAIR.map(|name| Flow::broadcast(call, PAIR, name, &out.shape));
        let mut keys = extreme.keys(&Flow::pool(call, PAIR, out));
        keys.iter_mut()
            .filter(|key| !nan_wins && out.dtype.is_float() && **key == i64::MAX)
            .for_each(|key| *key = i64::MIN);
        Flow::winners(&keys, a.into_iter().zip(b).map(|(a, b)| [a, b]))
    })
    .elementwise()
    .variants([Variant::Out])
}

const CLAMP: &[&str] = &["input", "min", "max"];

fn clamp_rule(s: &mut Rule) -> Verdict {
    let x = s.input(Spec::data(DTypes::ALL))?;
    let (mut shape, mut numbers) = (x.shape.clone(), None);
    for name in ["min", "max"] {
        if !s.usual(name, Value::None) {
            continue;
        }
        // PyTorch takes two numbers or two tensors.
        if *numbers.get_or_insert_with(|| s.sometimes(name, 3, |limit| limit.number().is_some())) {
            s.scalar(name, x.dtype)?;
        } else {
            shape = s.broadcasting(name, Spec::data(DTypes::ALL), &shape)?;
        }
    }
    let dtype = s.promote(CLAMP);
    s.require("input", "limits", numbers.is_some(), "needs a `min` or a `max`")?;
    let one_tensor =
        numbers == Some(false) && ["min", "max"].iter().any(|&name| s.given(name).is_none_or(Value::is_none));
    s.require("input", "bool", dtype != DType::Bool || one_tensor, "and its limits must not all be bool")?;
    s.output(dtype, &shape)
}

/// `min(max(input, min), max)`.
fn clamp() -> OpInfo {
    OpInfo::new("clamp", clamp_rule)
        .moves(CLAMP, |call, out| {
            let pool = Flow::pool(call, CLAMP, out);
            let [x, low, high] = [0, 1, 2].map(|i| Flow::broadcast(call, CLAMP, CLAMP[i], &out.shape));
            let raised = Flow::winners(
                &Greatest.keys(&pool),
                x.iter().enumerate().map(|(i, &x)| [x].into_iter().chain(low.get(i).copied())),
            );
            Flow::winners(
                &Least.keys(&pool),
                raised
                    .sources()
                    .map(|(i, pick, ties)| [pick].into_iter().chain(ties).chain(high.get(i).copied())),
            )
        })
        .elementwise()
}

fn lane_winners(call: &Call, extreme: Extreme) -> Flow {
    Flow::winners(&extreme.keys(call.input()), Lanes::of(call).iter())
}

/// Where in its lane the first winner stands, as PyTorch documents.
fn first_winners(call: &Call, extreme: Extreme, shape: &[usize]) -> Tensor {
    let keys = extreme.keys(call.input());
    let lanes = Lanes::of(call);
    let first = lanes
        .iter()
        .map(|lane| lane.enumerate().rev().max_by_key(|&(_, i)| keys[i]).map_or(0, |(at, _)| at as i64));
    Tensor::new(shape, first.collect())
}

fn values_only(name: &'static str, extreme: Extreme) -> OpInfo {
    OpInfo::new(name, |s| {
        let x = s.input(Spec::data(DTypes::ALL))?;
        let shape = reduction_rule(s, &x, true, true)?;
        s.output(x.dtype, &shape)
    })
    .moves(&["input"], move |call, _| lane_winners(call, extreme))
    .variants([Variant::Out])
}

/// With a `dim` it gives values and indices; without, the one value.
fn with_indices(name: &'static str, extreme: Extreme) -> OpInfo {
    OpInfo::new(name, |s| {
        let x = s.input(Spec::data(DTypes::ALL))?;
        let shape = reduction_rule(s, &x, false, true)?;
        s.output(x.dtype, &shape)?;
        if s.given("dim").is_some_and(|dim| !dim.is_none()) {
            return s.indices(&shape);
        }
        s.require(
            "keepdim",
            "alone",
            s.given("keepdim").is_none_or(|keep| *keep == false.into()),
            "needs a `dim`",
        )
    })
    .samples(|| Sample::degenerate("dim0", |row| row.arg("dim", 0)).collect())
    .moves(&["input"], move |call, _| lane_winners(call, extreme))
    .reference(move |call, out| {
        let values = Answer::from(lane_winners(call, extreme).values(call.input(), out));
        if call.arg("dim").is_none() { values } else { values.and(first_winners(call, extreme, &out.shape)) }
    })
    .variants([Variant::Out])
}

fn index_only(name: &'static str, extreme: Extreme) -> OpInfo {
    OpInfo::new(name, |s| {
        let x = s.input(Spec::data(DTypes::NUMBERS))?;
        let shape = reduction_rule(s, &x, false, true)?;
        s.indices(&shape)
    })
    .reference(move |call, out| first_winners(call, extreme, &out.shape))
    .variants([Variant::Out])
}

fn aminmax() -> OpInfo {
    OpInfo::new("aminmax", |s| {
        let x = s.input(Spec::data(DTypes::ALL))?;
        let shape = reduction_rule(s, &x, false, true)?;
        s.output(x.dtype, &shape)?;
        s.output(x.dtype, &shape)
    })
    .moves(&["input"], |call, _| lane_winners(call, Least))
    .reference(|call, out| {
        Answer::from_iter(
            [Least, Greatest].map(|extreme| lane_winners(call, extreme).values(call.input(), out)),
        )
    })
    .variants([Variant::Out])
}
