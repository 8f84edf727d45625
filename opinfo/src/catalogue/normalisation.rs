//! Layers that standardise groups of elements, then scale and shift them by channel.

use opconform_samples::{Call, DType, DTypes, Layout, Meta, Pattern, Value, shape};

use super::variance::moments;
use crate::{Gradients, OpInfo, Real, Rule, Sample, Size, Spec, Sum, Verdict, family::Lanes};

pub(super) fn ops() -> Vec<OpInfo> {
    vec![
        layer("layer_norm", |s| trailing_rule(s, &["weight", "bias"]), trailing),
        layer("rms_norm", |s| trailing_rule(s, &["weight"]), trailing),
        layer("group_norm", group_rule, |call| by_channel(call, call.int("num_groups") as usize)).samples(
            || {
                let image = Sample::of("channels_last_far_from_zero", &[2, 4, 3, 3]).arg("num_groups", 2);
                vec![image.laid_out("input", Layout::CHANNELS_LAST).holding("input", Pattern::LargeMean)]
            },
        ),
        layer("instance_norm", instance_rule, |call| by_channel(call, call.input().shape()[1])),
        layer("batch_norm", batch_rule, |call| Groups {
            lanes: Lanes::new(call.input().shape(), |dim| dim != 1),
            ..by_channel(call, 1)
        }),
    ]
}

/// Declares the optional operands `names`, of `shape`. Beside a half-precision input they may all be f32.
fn affine_rule(s: &mut Rule, x: &Meta, names: &[&'static str], spec: impl Fn(Spec) -> Spec) -> Verdict {
    let mut dtypes = if x.dtype == DType::F64 { x.dtype.into() } else { DTypes::of(&[x.dtype, DType::F32]) };
    for &name in names {
        if s.usual(name, Value::None) {
            dtypes = s.tensor(name, spec(Spec::data(dtypes)))?.dtype.into();
        }
    }
    Ok(())
}

fn finish(s: &mut Rule, x: &Meta, length: usize) -> Verdict {
    s.real("eps", 1e-5, &[1e-12, 0.25])?;
    s.works_along(length);
    s.output(x.dtype, &x.shape)
}

fn trailing_rule(s: &mut Rule, names: &[&'static str]) -> Verdict {
    let x = s.input(Spec::data(DTypes::FLOATS).rank(1..))?;
    let several = s.rare("normalized_shape", |sizes| sizes.items().len() > 1);
    let count = s.list("normalized_shape", if several { x.rank().min(2)..=x.rank() } else { 1..=1 })?;
    let sizes = &x.shape[x.rank() - count..];
    for (i, &size) in sizes.iter().enumerate() {
        s.count(("normalized_shape", i), size)?;
    }
    if names.contains(&"bias") {
        affine_rule(s, &x, names, |spec| spec.shape(sizes.iter().copied()))?;
        return finish(s, &x, shape::numel(sizes));
    }
    if s.usual("weight", Value::None) {
        s.tensor("weight", Spec::covering(x.dtype).shape(sizes.iter().copied()))?;
    }
    if s.usual("eps", Value::None) {
        s.number("eps", &[1e-5.into(), 1e-6.into(), 0.25.into()])?;
    }
    s.works_along(shape::numel(sizes));
    s.output(x.dtype, &x.shape)
}

/// Declares operands with one value for each channel, where `optional` ones may be left out.
fn channels_rule(s: &mut Rule, x: &Meta, names: &[&'static str], optional: bool) -> Verdict {
    for &name in names {
        if !optional || s.usual(name, Value::None) {
            let pattern = if name == "running_var" { Pattern::Positive } else { Pattern::Uniform };
            s.tensor(name, Spec::covering(x.dtype).shape([x.shape[1]]).uncovered("rank").usually(pattern))?;
        }
    }
    Ok(())
}

fn group_rule(s: &mut Rule) -> Verdict {
    let x = s.input(Spec::data(DTypes::FLOATS).rank(2..))?;
    let divides = |groups: usize| groups > 0 && x.shape[1].is_multiple_of(groups);
    s.propose(
        "num_groups",
        |groups| groups.int().is_none_or(|groups| divides(groups as usize)),
        |s| {
            [x.shape[1], 2, 3]
                .into_iter()
                .cycle()
                .skip(s.random(3))
                .take(2)
                .find(|&groups| divides(groups))
                .unwrap_or(1)
                .into()
        },
    );
    let groups = s.int("num_groups", 1..=i64::MAX)? as usize;
    s.require("input", "empty", !x.shape[1..].contains(&0), "may be empty in its batch dim only")?;
    s.spoil("num_groups", "divides", |_| Some((x.shape[1] + 1).into()));
    s.require("num_groups", "divides", divides(groups), "must divide the number of channels")?;
    channels_rule(s, &x, &["weight", "bias"], true)?;
    let length = shape::numel(&x.shape[1..]) / groups;
    s.require("input", "single", x.shape[0] * length != 1, "must have more than one value in a group")?;
    finish(s, &x, length)
}

fn instance_rule(s: &mut Rule) -> Verdict {
    let x = s.input(Spec::data(DTypes::FLOATS).rank(2..).ending([Size::ANY; 3]))?;
    channels_rule(s, &x, &["weight", "bias"], true)?;
    let length = shape::numel(&x.shape[2..]);
    s.require("input", "single", length != 1, "must have more than one value in a channel")?;
    s.covers("input", x.numel() > 0, "is not empty")?;
    finish(s, &x, length)
}

fn batch_rule(s: &mut Rule) -> Verdict {
    const RUNNING: [&str; 2] = ["running_mean", "running_var"];
    s.covers(
        "input",
        s.given("input").and_then(Value::meta).is_none_or(|x| *x.shape != [0]),
        "has channels",
    )?;
    let x = s.input(Spec::data(DTypes::FLOATS).rank(2..))?;
    if s.sometimes("training", 2, |training| *training == true.into()) {
        s.propose("training", |_| true, |_| true.into());
    }
    let training = s.flag("training", false)?;
    for name in RUNNING {
        if training {
            s.propose(name, Value::is_none, |_| Value::None);
        }
        // Training updates them, which no check here follows.
        let given = s.usual(name, Value::None);
        s.covers(name, given != training, "is given exactly when `training` is false")?;
        channels_rule(s, &x, &[name][..usize::from(given)], false)?;
    }
    channels_rule(s, &x, &["weight", "bias"], true)?;
    let length = x.shape[0] * shape::numel(&x.shape[2..]);
    s.require("input", "single", !training || length != 1, "must have more than one value in a channel")?;
    finish(s, &x, if training { length } else { 1 })
}

/// The groups that are standardised together. An element's channel is its position over `run`, modulo `channels`.
struct Groups {
    lanes: Lanes,
    run: usize,
    channels: usize,
}

impl Groups {
    fn channel(&self, position: usize) -> usize {
        position / self.run % self.channels
    }
}

fn trailing(call: &Call) -> Groups {
    let (shape, count) = (call.input().shape(), call.arg("normalized_shape").items().len());
    let lanes = Lanes::new(shape, |dim| dim + count >= shape.len());
    Groups { channels: lanes.length(), run: 1, lanes }
}

fn by_channel(call: &Call, groups: usize) -> Groups {
    let shape = call.input().shape();
    let lanes = Lanes::new(&[shape[0] * groups, shape::numel(&shape[1..]) / groups], |dim| dim == 1);
    Groups { lanes, run: shape::numel(&shape[2..]), channels: shape[1] }
}

/// A lane's standardised values, and the reciprocal of its deviation.
fn standardised(call: &Call, lane: &[Real], channel: usize, dtype: DType) -> (Vec<Real>, Real) {
    let (zero, count) = (Real::new(0.0, dtype), lane.len() as f64);
    let running =
        |name| call.arg(name).tensor().map(|operand| zero.exactly(operand.tensor.get(channel).to()));
    let (mean, variance) = match running("running_mean").zip(running("running_var")) {
        // A kernel may fold the mean into the shift, and so round it.
        Some((mean, variance)) => (mean.rounded().rounded().rounded(), variance),
        None if call.op == "rms_norm" => (zero, Sum::of(lane.iter().map(|x| x.square()), dtype).per(count)),
        None => {
            let (mean, squares) = moments(lane, dtype);
            (mean, squares.per(count))
        }
    };
    let epsilon = if dtype == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    let scale = 1.0 / (variance + call.arg("eps").number().map_or(epsilon, |eps| eps.to())).sqrt();
    (lane.iter().map(|&x| (x - mean) * scale).collect(), scale)
}

fn backward(call: &Call, out: &Meta, groups: &Groups, gradients: &mut Gradients) {
    let weight = call.arg("weight").tensor().map(|_| gradients.saved("weight"));
    let [to_input, to_weight, to_bias] = ["input", "weight", "bias"].map(|name| gradients.leaf(name));
    let is_fixed = !call.arg("running_mean").is_none();
    for (lane, values) in groups.lanes.iter().zip(groups.lanes.reals(call.input())) {
        let lane: Vec<usize> = lane.collect();
        let (normal, scale) = standardised(call, &values, groups.channel(lane[0]), out.dtype);
        let weighted = |&i: &usize| {
            weight
                .as_ref()
                .map_or(gradients.incoming[i], |weight| gradients.incoming[i] * weight[groups.channel(i)])
        };
        let scaled: Vec<Real> = lane.iter().map(weighted).collect();
        let (normal, scale): (Vec<Real>, _) =
            (normal.iter().map(|x| x.saved_like(scaled[0])).collect(), scale.saved_like(scaled[0]));
        let mean = |terms: &mut dyn Iterator<Item = Real>| Sum::of(terms, out.dtype).per(lane.len() as f64);
        let level =
            if call.op == "rms_norm" { scale.exactly(0.0) } else { mean(&mut scaled.iter().copied()) };
        let tilt = mean(&mut scaled.iter().zip(&normal).map(|(&g, &x)| g * x));
        for ((&i, &g), &x) in lane.iter().zip(&scaled).zip(&normal) {
            gradients.add(
                to_input,
                i,
                if is_fixed { g * scale } else { g * scale - scale * level - x * tilt * scale },
            );
            gradients.add(to_weight, groups.channel(i), gradients.incoming[i] * x);
            gradients.add(to_bias, groups.channel(i), gradients.incoming[i]);
        }
    }
}

fn layer(name: &'static str, rule: fn(&mut Rule) -> Verdict, groups: fn(&Call) -> Groups) -> OpInfo {
    OpInfo::new(name, rule)
        .reference(move |call, out| {
            if out.numel() == 0 {
                return Vec::new();
            }
            let groups = groups(call);
            let [weight, bias] = ["weight", "bias"]
                .map(|name| call.arg(name).tensor().map(|operand| operand.tensor.to::<f64>()));
            let affine = |(i, x): (usize, Real)| {
                let scaled = weight.as_ref().map_or(x, |weight| x * weight[groups.channel(i)]);
                bias.as_ref().map_or(scaled, |bias| scaled + bias[groups.channel(i)])
            };
            groups.lanes.scatter(groups.lanes.iter().zip(groups.lanes.reals(call.input())).map(
                |(lane, values)| {
                    let channel = groups.channel(lane.clone().next().unwrap_or(0));
                    lane.zip(standardised(call, &values, channel, out.dtype).0).map(affine).collect()
                },
            ))
        })
        .gradient(&["input", "weight", "bias"], move |call, out, gradients| {
            if out.numel() > 0 {
                backward(call, out, &groups(call), gradients);
            }
        })
        .accumulates(Pattern::Uniform)
}
