//! Loss functions.

use opconform_samples::{Call, DTypes, Meta, Pattern, Shape, Value, shape};

use super::{
    activation::log_sigmoid,
    pointwise::xlogy,
    softmax::{log_softmax, log_softmax_backward},
};
use crate::{
    Gradients, OpInfo, Real, Rule, Sample, Size, Spec, Sum, Values, Verdict,
    family::{Lanes, pulls, reals},
};

const OPERANDS: [&str; 4] = ["input", "target", "weight", "pos_weight"];
const REDUCTIONS: &[&str] = &["mean", "sum", "none"];
/// The gradient of a probability's loss divides by `p (1 - p)`, or by this if it is greater.
const LEAST_SPREAD: f64 = 1e-12;

/// What a loss takes beside its operands.
#[derive(Clone, Copy)]
struct Settings {
    /// `delta` or `beta`.
    threshold: f64,
    log_target: bool,
    has_pos_weight: bool,
}

pub(super) fn ops() -> Vec<OpInfo> {
    vec![
        distance("mse_loss", None, |d, _| d.square(), |d, _| 2.0 * d),
        distance("l1_loss", None, |d, _| d.abs(), |d, _| d.sign()),
        distance("huber_loss", Some("delta"), huber, |d, delta| {
            d.clamp(-delta, delta).in_working_precision()
        }),
        distance(
            "smooth_l1_loss",
            Some("beta"),
            |d, beta| {
                if beta == 0.0 {
                    d.abs()
                } else {
                    d.abs().split(beta, (0.5 * d.square()).per(beta), d.abs() - 0.5 * beta)
                }
            },
            |d, beta| if beta == 0.0 { d.sign() } else { d.per(beta).clamp(-1.0, 1.0) },
        ),
        pointwise(
            "binary_cross_entropy",
            |s| binary_rule(s, false),
            cross_entropy_of_probability,
            |g, [x, t, w, _], _| {
                let spread = ((1.0 - x) * x).clamp(LEAST_SPREAD, 1.0);
                [
                    g * (w * (x - t) / spread.in_working_precision()),
                    g * (w * ((1.0 - x) / x).log().or((-x).log1p() - x.log())),
                ]
            },
        ),
        pointwise(
            "binary_cross_entropy_with_logits",
            |s| binary_rule(s, true),
            cross_entropy_of_logit,
            |g, [x, t, w, p], _| {
                [(p * t + 1.0 - t) * x.sigmoid() - p * t, log_sigmoid(-x) - p * log_sigmoid(x)]
                    .map(|slope| (g * (w * slope)).or(g * slope * w))
            },
        )
        .samples(|| {
            let row = Sample::of("subnormal_logit_with_huge_target", &[9]).arg("reduction", "none");
            vec![row.holding("input", Pattern::Subnormal).holding("target", Pattern::Limits)]
        }),
        pointwise("kl_div", kl_div_rule, kl_div, |g, [x, t, ..], settings| match settings.log_target {
            false => [g * -t, g * t.log() + (g * t / t).or(g * (t * (1.0 / t))) - g * x],
            true => [g * -t.exp(), g * t.exp() + (g * t.exp() * (t - x)).or(g * (t - x) * t.exp())],
        }),
        classes("nll_loss"),
        classes("cross_entropy"),
    ]
}

fn huber(d: Real, delta: f64) -> Real {
    d.abs().split(delta, 0.5 * d.square(), delta * (d.abs() - 0.5 * delta))
}

fn cross_entropy_of_probability([x, t, w, _]: [Real; 4], _: Settings) -> Real {
    w * ((t - 1.0) * (-x).log1p().clamp(-100.0, 0.0) - t * x.log().clamp(-100.0, 0.0))
}

fn cross_entropy_of_logit([x, t, w, p]: [Real; 4], settings: Settings) -> Real {
    let weight = if settings.has_pos_weight { (p - 1.0) * t + 1.0 } else { p };
    let loss = w * ((1.0 - t) * x - weight * log_sigmoid(x));
    // At an infinity that formula gives NaN, and the definition may not.
    if x.is_finite() { loss } else { loss.or(-w * (p * t * log_sigmoid(x) + (1.0 - t) * log_sigmoid(-x))) }
}

fn kl_div([x, t, ..]: [Real; 4], settings: Settings) -> Real {
    if settings.log_target { t.exp() * (t - x) } else { xlogy(t, t) - t * x }
}

/// Declares `reduction`, and the result of losses in `shape`.
fn reduced(s: &mut Rule, x: &Meta, shape: &[usize], words: &[&'static str]) -> Verdict {
    let kept = s.choice("reduction", words)? == "none";
    s.works_along(if kept { 1 } else { shape::numel(shape) });
    s.output(x.dtype, if kept { shape } else { &[] })
}

fn binary_rule(s: &mut Rule, logits: bool) -> Verdict {
    let x = s.input(Spec::covering(DTypes::FLOATS).usually(if logits {
        Pattern::Uniform
    } else {
        Pattern::Unit
    }))?;
    s.tensor("target", Spec::covering(x.dtype).shape(x.shape.iter().copied()).usually(Pattern::Unit))?;
    for &name in &OPERANDS[2..3 + usize::from(logits)] {
        if s.optional(name, Value::None) {
            s.tensor(name, Spec::covering(x.dtype).broadcasts_to(&x.shape).usually(Pattern::Positive))?;
        }
    }
    for &name in OPERANDS[..2].iter().filter(|_| !logits) {
        let within =
            s.data(name).is_none_or(|data| data.iter().all(|p| (0.0..=1.0).contains(&p.to::<f64>())));
        s.spoil(name, "range", |_| {
            Some(opconform_samples::Tensor::full(x.dtype, &x.shape, 1.5.into()).into())
        });
        s.require(name, "range", within, "must hold values from 0 to 1")?;
    }
    if !logits {
        let is_certain = |p: f64| p * (1.0 - p) < LEAST_SPREAD;
        s.tag("certain", s.data("input").is_some_and(|data| data.iter().any(|p| is_certain(p.to()))));
    }
    reduced(s, &x, &x.shape, REDUCTIONS)
}

fn kl_div_rule(s: &mut Rule) -> Verdict {
    let x = s.input(Spec::data(DTypes::FLOATS))?;
    let shape = s.broadcasting("target", Spec::covering(x.dtype).usually(Pattern::Unit), &x.shape)?;
    s.flag("log_target", false)?;
    reduced(s, &x, &shape, &["mean", "sum", "none", "batchmean"])
}

/// A function of `input - target`, and of a parameter that is 1 by default.
fn distance(
    name: &'static str,
    setting: Option<&'static str>,
    f: fn(Real, f64) -> Real,
    slope: fn(Real, f64) -> Real,
) -> OpInfo {
    let rule = move |s: &mut Rule| {
        let x = s.input(Spec::covering(DTypes::FLOATS))?;
        let shape = s.broadcasting("target", Spec::covering(x.dtype), &x.shape)?;
        if let Some(name) = setting {
            let value = s.real(name, 1.0, &[0.5, 3.0, if name == "beta" { 0.0 } else { 2.0 }])?;
            s.spoil(name, "range", |_| Some((-1.0).into()));
            s.require(name, "range", value > 0.0 || (name, value) == ("beta", 0.0), "must be positive")?;
        }
        reduced(s, &x, &shape, REDUCTIONS)
    };
    pointwise(
        name,
        rule,
        move |[x, t, ..], settings| f(x - t, settings.threshold),
        move |g, [x, t, ..], settings| {
            let slope = slope(x - t, settings.threshold);
            [g * slope, g * -slope]
        },
    )
}

/// The call with each weight that it lacks as 1, the losses before their reduction, the settings, and the divisor.
fn unreduced(call: &Call, out: &Meta) -> (Call, Meta, Settings, f64) {
    let whole = OPERANDS[2..]
        .iter()
        .filter(|name| call.arg(name).is_none())
        .fold(call.clone(), |call, name| call.with(name, 1));
    let shape = shape::broadcast(call.input().shape(), call.tensor("target").shape())
        .expect("the rule accepted the call");
    let settings = Settings {
        threshold: call.arg("delta").number().or(call.arg("beta").number()).map_or(0.0, |x| x.to()),
        log_target: call.arg("log_target").number().is_some_and(|x| x.to()),
        has_pos_weight: !call.arg("pos_weight").is_none(),
    };
    let divisor = match call.text("reduction") {
        "mean" => shape::numel(&shape),
        "batchmean" => call.input().meta().size(0),
        _ => 1,
    };
    (whole, Meta::new(out.dtype, &shape), settings, divisor as f64)
}

fn pointwise(
    name: &'static str,
    rule: impl Fn(&mut Rule) -> Verdict + Send + Sync + 'static,
    f: impl Fn([Real; 4], Settings) -> Real + Copy + Send + Sync + 'static,
    backward: impl Fn(Real, [Real; 4], Settings) -> [Real; 2] + Send + Sync + 'static,
) -> OpInfo {
    OpInfo::new(name, rule)
        .reference(move |call, out| {
            let (call, each, settings, divisor) = unreduced(call, out);
            let (losses, mut sum) =
                (reals(&call, &each, OPERANDS, move |operands| f(operands, settings)), Sum::default());
            if call.text("reduction") == "none" {
                return losses;
            }
            losses.bounds(0..each.numel(), |_, run| run.iter().for_each(|&loss| sum.add(loss)));
            Values::from(vec![sum.total(out.dtype).per(divisor)])
        })
        .gradient(&OPERANDS[..2], move |call, out, gradients| {
            let (call, each, settings, divisor) = unreduced(call, out);
            if call.text("reduction") != "none" {
                gradients.incoming = vec![gradients.incoming[0]; each.numel()];
            }
            pulls(&call, &each, gradients, OPERANDS, |g, operands| {
                // The mean's division may come first or last, and the gradient may meet any operand first.
                if operands.iter().any(|&x| !(g * x).is_finite()) {
                    return [g.anything(); 4];
                }
                let [first, last] = [g.per(divisor), g].map(|g| backward(g, operands, settings));
                let [by_input, by_target] = [0, 1].map(|i| first[i].or(last[i].per(divisor)));
                [by_input, by_target, by_input, by_input]
            });
        })
        .accumulates(Pattern::Unit)
}

fn classes_rule(s: &mut Rule) -> Verdict {
    let x = s.input(Spec::data(DTypes::FLOATS).rank(1..))?;
    let mut shape: Shape = x.shape.clone();
    let count = shape.remove(usize::from(x.rank() > 1)) as i64;
    let ignored = if s.optional("ignore_index", -100) { s.any_int("ignore_index", 0..=2)? } else { -100 };
    s.covers(
        "target",
        s.given("target")
            .and_then(Value::meta)
            .is_none_or(|target| !target.dtype.is_float() || target.shape != x.shape),
        "holds indices",
    )?;
    let is_valid = |i: i64| i == ignored || (0..count).contains(&i);
    let known = s.data("target").is_some_and(|target| target.iter().all(|i| is_valid(i.to())));
    let range = if known { ignored.min(0)..=ignored.max(count - 1) } else { 0..=count - 1 };
    let sizes = shape.iter().map(|&size| Size::from(size));
    s.tensor("target", Spec::index(range).shape(sizes))?;
    if s.optional("weight", Value::None) {
        s.tensor("weight", Spec::data(x.dtype).shape([count as usize]).usually(Pattern::Positive))?;
    }
    reduced(s, &x, &shape, REDUCTIONS)?;
    s.works_along(x.numel());
    Ok(())
}

/// Each sample's scores; its class and weight, unless it is ignored; and what the reduction divides by.
fn samples(call: &Call, out: &Meta) -> (Lanes, Vec<Option<(usize, Real)>>, Real) {
    let shape = call.input().shape();
    let weight = |class: usize| {
        Real::new(call.arg("weight").tensor().map_or(1.0, |weight| weight.tensor.get(class).to()), out.dtype)
    };
    let class = |target: i64| {
        (target != call.int("ignore_index")).then(|| (target as usize, weight(target as usize)))
    };
    let classes: Vec<_> = call.tensor("target").iter().map(|target| class(target.to())).collect();
    let total = Sum::of(classes.iter().flatten().map(|&(_, weight)| weight), out.dtype);
    (
        Lanes::new(shape, |dim| dim == usize::from(shape.len() > 1)),
        classes,
        if call.text("reduction") == "mean" { total } else { total.exactly(1.0) },
    )
}

fn classes_backward(call: &Call, out: &Meta, gradients: &mut Gradients) {
    let ((lanes, classes, divisor), leaf) = (samples(call, out), gradients.leaf("input"));
    for (place, ((lane, scores), class)) in
        lanes.iter().zip(lanes.reals(call.input())).zip(classes).enumerate()
    {
        let incoming = gradients.incoming[place % gradients.incoming.len()];
        let mut terms = vec![incoming.exactly(0.0); scores.len()];
        class.into_iter().for_each(|(class, weight)| {
            terms[class] = {
                let divisor = divisor.saved_like(incoming);
                -(incoming * weight / divisor).or(incoming / divisor * weight)
            }
        });
        if call.op == "cross_entropy" {
            terms = log_softmax_backward(&scores, &terms, out.dtype);
        }
        lane.zip(terms).for_each(|(i, term)| gradients.add(leaf, i, term));
    }
}

/// A loss on each sample's score for its class.
fn classes(name: &'static str) -> OpInfo {
    OpInfo::new(name, classes_rule)
        .reference(move |call, out| {
            let (lanes, classes, divisor) = samples(call, out);
            let loss = |(scores, class): (Vec<Real>, Option<(usize, Real)>)| {
                let score = |class: usize| {
                    if name == "nll_loss" { scores[class] } else { log_softmax(&scores, out.dtype)[class] }
                };
                class.map_or(divisor.exactly(0.0), |(class, weight)| {
                    if weight.value == 1.0 { -score(class) } else { -score(class) * weight }
                })
            };
            let losses = lanes.reals(call.input()).zip(classes).map(loss);
            if call.text("reduction") == "none" {
                losses.collect()
            } else {
                vec![(Sum::of(losses, out.dtype) / divisor).rounded()]
            }
        })
        .gradient(&["input"], classes_backward)
        .accumulates(Pattern::SmallInts)
}
