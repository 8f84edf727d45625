//! Vector norms, and the distances that they give.

use opconform_samples::{Call, DType, DTypes, Meta, Pattern, Shape, Variant, shape};

use crate::{OpInfo, Real, Rule, Size, Spec, Sum, Verdict, family::reduction_rule};

const INF: f64 = f64::INFINITY;

pub(super) fn ops() -> Vec<OpInfo> {
    vec![
        vector_norm(),
        normalize(),
        distances("cdist", &["x1", "x2"], cdist_rule, cdist_pairs),
        distances("pdist", &["input"], pdist_rule, pdist_pairs),
    ]
}

/// By the plain formula, which may overflow or underflow, or with the greatest element factored out.
fn norm(lane: &[Real], p: f64, dtype: DType) -> Real {
    let (zero, sizes) = (Real::new(0.0, dtype), || lane.iter().map(|x| x.abs()));
    let extreme = |pick: fn(f64, f64) -> f64| {
        sizes()
            .reduce(|a, b| if a.is_nan() || b.is_nan() { zero.exactly(f64::NAN) } else { a.combine(b, pick) })
            .unwrap_or(zero)
    };
    let over = |unit: Option<f64>| {
        let sizes = sizes().map(|x| unit.map_or(x, |unit| x / x.exactly(unit)));
        match p {
            2.0 => Sum::of(sizes.map(Real::square), dtype).sqrt(),
            _ => Sum::of(sizes.map(|x| x.pow(x.constant(p))), dtype).pow(zero.constant(1.0 / p).rounded()),
        }
    };
    match p {
        0.0 => {
            // PyTorch counts NaN in a norm, and passes it on in a distance.
            let count = |x: &Real| {
                if x.is_nan() { zero.exactly(1.0).or(*x) } else { zero.exactly(f64::from(x.value != 0.0)) }
            };
            Sum::of(lane.iter().map(count), dtype)
        }
        1.0 => Sum::of(sizes(), dtype),
        INF => extreme(f64::max),
        f64::NEG_INFINITY => extreme(f64::min),
        _ => match extreme(if p > 0.0 { f64::max } else { f64::min }).value {
            unit if unit.is_finite() && unit > 0.0 && !(1e-8..1e8).contains(&unit) => {
                (over(Some(unit)) * zero.exactly(unit)).or(over(None))
            }
            _ => over(None),
        },
    }
}

/// The norm's slope by each element. Each step is rounded as `like`'s are.
fn norm_slopes(lane: &[Real], p: f64, like: Real, dtype: DType) -> Vec<Real> {
    let whole = norm(lane, p, dtype);
    let wins = |x: &&Real| x.abs().lo <= whole.hi && whole.lo <= x.abs().hi;
    let (ties, saved) = (lane.iter().filter(wins).count(), whole.saved_like(like));
    let slope = |own: &Real| match (p, own.saved_like(like)) {
        (0.0, x) => x.exactly(0.0),
        (1.0, x) => x.sign(),
        (2.0, x) => (x / saved).rounded(),
        (_, x) if p.is_infinite() && wins(&own) => {
            if ties == 1 {
                x.sign()
            } else {
                x.sign().or_zero()
            }
        }
        (_, x) if p.is_infinite() => x.exactly(0.0),
        (_, x) => (x.sign() * x.abs().pow(x.constant(p - 1.0)) / saved.pow(x.constant(p - 1.0))).rounded(),
    };
    // A norm that underflows is taken as zero, where zero is a subgradient.
    lane.iter().map(slope).map(|slope| if saved.lo <= 0.0 { slope.or_zero() } else { slope }).collect()
}

fn order(call: &Call) -> f64 {
    call.get("ord").unwrap_or(call.arg("p")).number().map_or(2.0, |p| p.to())
}

fn vector_norm() -> OpInfo {
    OpInfo::new("vector_norm", |s| {
        let x = s.input(Spec::data(DTypes::FLOATS))?;
        let p = s.real("ord", 2.0, &[1.0, INF, -INF, 0.0, 3.0])?;
        let shape = reduction_rule(s, &x, true, p < 0.0 || p == INF)?;
        s.output(x.dtype, &shape)
    })
    .reduces(
        |call, lane, dtype| norm(lane, order(call), dtype),
        |call, lane, g, dtype| {
            norm_slopes(lane, order(call), g[0], dtype).into_iter().map(|slope| g[0] * slope).collect()
        },
    )
    .accumulates(Pattern::SmallInts)
    .variants([Variant::Out])
}

fn normalize_backward(call: &Call, lane: &[Real], g: &[Real], dtype: DType) -> Vec<Real> {
    let (length, eps) = (norm(lane, order(call), dtype).saved_like(g[0]), call.number("eps").to());
    let divisor = length.clamp(eps, INF).in_working_precision();
    let pull = Sum::of(lane.iter().zip(g).map(|(&x, &g)| g * (x.saved_like(g) / divisor / divisor)), dtype)
        .saved_like(g[0]);
    let slopes = norm_slopes(lane, order(call), g[0], dtype);
    g.iter()
        .zip(slopes)
        .map(|(&g, slope)| g / divisor - length.split(eps, g.exactly(0.0), pull * slope))
        .collect()
}

fn normalize() -> OpInfo {
    OpInfo::new("normalize", |s| {
        let x = s.input(Spec::data(DTypes::FLOATS))?;
        s.real("p", 2.0, &[1.0, 3.0])?;
        let dim = s.dim_or("dim", 1, x.rank())?;
        s.works_along(x.size(dim));
        s.real("eps", 1e-12, &[0.25, 4.0])?;
        s.output(x.dtype, &x.shape)
    })
    .maps_lanes(
        |call, lane, dtype| {
            let divisor =
                norm(lane, order(call), dtype).clamp(call.number("eps").to(), INF).in_working_precision();
            lane.iter().map(|&x| (x / divisor).rounded()).collect()
        },
        normalize_backward,
    )
    .accumulates(Pattern::SmallInts)
}

/// PyTorch measures distances in f32 and f64 only.
fn points() -> Spec {
    Spec::covering(DTypes::of(&[DType::F32, DType::F64]))
}

fn distance_order(s: &mut Rule, length: usize) -> Verdict {
    let p = s.real("p", 2.0, &[1.0, INF, 0.0, 3.0])?;
    s.spoil("p", "range", |_| Some((-1.0).into()));
    s.works_along(length);
    s.require("p", "range", p >= 0.0, "must not be negative")
}

fn cdist_rule(s: &mut Rule) -> Verdict {
    let a = s.tensor("x1", points().rank(2..))?;
    let (batch, &[rows, length]) = a.shape.split_last_chunk().expect("the rank is at least 2");
    let b =
        s.tensor("x2", Spec::covering(a.dtype).broadcasts_with(batch).ending([Size::ANY, length.into()]))?;
    distance_order(s, length)?;
    s.tag("many_points", rows.max(b.shape[b.rank() - 2]) > 25);
    let batch = shape::broadcast(batch, &b.shape[..b.rank() - 2]).expect("the spec says that they broadcast");
    s.output(a.dtype, &[&batch[..], &[rows, b.shape[b.rank() - 2]]].concat())
}

fn pdist_rule(s: &mut Rule) -> Verdict {
    let x = s.input(points().rank(2..=2))?;
    distance_order(s, x.shape[1])?;
    s.output(x.dtype, &[x.shape[0] * x.shape[0].saturating_sub(1) / 2])
}

/// For each result, the row of each operand.
fn cdist_pairs(call: &Call, out: &Meta) -> Vec<(usize, usize)> {
    let rows = |name: &str, other: usize| {
        let mut own = Shape::from(call.tensor(name).shape());
        own.pop();
        own.insert(own.len() - other, 1);
        shape::positions(&out.shape, &shape::broadcast_strides(&own, &out.shape), 0)
    };
    rows("x1", 0).into_iter().zip(rows("x2", 1)).collect()
}

fn pdist_pairs(call: &Call, _: &Meta) -> Vec<(usize, usize)> {
    let rows = call.input().shape()[0];
    (0..rows).flat_map(|a| (a + 1..rows).map(move |b| (a, b))).collect()
}

fn distances(
    name: &'static str,
    names: &'static [&'static str],
    rule: fn(&mut Rule) -> Verdict,
    pairs: fn(&Call, &Meta) -> Vec<(usize, usize)>,
) -> OpInfo {
    let operands = [names[0], names[names.len() - 1]];
    let differences = move |call: &Call, out: &Meta, visit: &mut dyn FnMut([usize; 2], &[Real])| {
        let ([a, b], length) = (
            operands.map(|name| call.tensor(name).to::<f64>()),
            call.tensor(names[0]).shape().last().map_or(0, |&size| size),
        );
        for starts in pairs(call, out).into_iter().map(|(i, j)| [i * length, j * length]) {
            let difference = |k: usize| {
                let exact = Real::new(a[starts[0] + k] - b[starts[1] + k], out.dtype);
                if out.dtype == DType::F64 && exact.value.fract() != 0.0 {
                    exact.rounded()
                } else {
                    exact.in_working_precision()
                }
            };
            visit(starts, &(0..length).map(difference).collect::<Vec<_>>());
        }
    };
    OpInfo::new(name, rule)
        .reference(move |call, out| {
            let mut results = Vec::new();
            differences(call, out, &mut |_, lane| results.push(norm(lane, order(call), out.dtype)));
            results
        })
        .gradient(names, move |call, out, gradients| {
            let (leaves, mut incoming) =
                (operands.map(|name| gradients.leaf(name)), gradients.incoming.clone().into_iter());
            differences(call, out, &mut |starts, lane| {
                let g = incoming.next().expect("each result has a gradient");
                for (k, slope) in norm_slopes(lane, order(call), g, out.dtype).into_iter().enumerate() {
                    gradients.add(leaves[0], starts[0] + k, g * slope);
                    gradients.add(leaves[1], starts[1] + k, -(g * slope));
                }
            });
        })
        .accumulates(Pattern::SmallInts)
}
