//! Running sums, products and extremes.

use opconform_samples::{Call, DType, DTypes, Meta, Number, Pattern, Tensor, Variant};

use super::reduction::{widened, working_dtype};
use crate::{
    Answer, Gradients, OpInfo, Real, Spec, Sum, Values,
    family::{Extreme, Flow, Lanes},
};

pub(super) fn ops() -> Vec<OpInfo> {
    vec![
        cumsum(),
        cumprod(),
        running_extreme("cummax", Extreme::Greatest),
        running_extreme("cummin", Extreme::Least),
    ]
}

/// A running fold along `dim`: `step` from `unit` for integers, `floats` for a lane of anything else.
fn scan(
    name: &'static str,
    (unit, step): (i64, fn(i64, i64) -> i64),
    floats: fn(Vec<Real>, DType) -> Vec<Real>,
) -> OpInfo {
    OpInfo::new(name, |s| {
        let x = s.input(Spec::data(DTypes::ALL))?;
        s.along("dim", &x.shape)?;
        let dtype = working_dtype(s, &x, DTypes::NUMBERS, widened(x.dtype))?;
        s.output(dtype, &x.shape)
    })
    .reference(move |call, out| {
        let (lanes, input) = (Lanes::of(call), call.input().cast(out.dtype));
        if out.dtype.is_float() {
            return Values::from(lanes.scatter(lanes.reals(&input).map(|lane| floats(lane, out.dtype))));
        }
        let values = input.to::<i64>();
        let running = |total: &mut i64, i: usize| {
            *total = step(*total, values[i]);
            Some(*total)
        };
        Tensor::new(&out.shape, lanes.scatter(lanes.iter().map(|lane| lane.scan(unit, running).collect())))
            .cast(out.dtype)
            .into()
    })
    .out_sets_dtype()
}

fn running_sums(terms: impl IntoIterator<Item = Real>, total: impl Fn(&Sum) -> Real) -> Vec<Real> {
    let mut sum = Sum::default();
    let running = terms.into_iter().map(|term| {
        sum.add(term);
        total(&sum)
    });
    running.collect()
}

fn cumsum() -> OpInfo {
    scan("cumsum", (0, i64::wrapping_add), |lane, dtype| running_sums(lane, |sum| sum.total(dtype)))
        .gradient(&["input"], |call, out, gradients| {
            let leaf = gradients.leaf("input");
            for lane in Lanes::of(call).iter() {
                let sums = running_sums(lane.clone().rev().map(|i| gradients.incoming[i]), |sum| {
                    sum.total(out.dtype)
                });
                lane.rev().zip(sums).for_each(|(i, sum)| gradients.add(leaf, i, sum));
            }
        })
        .accumulates(Pattern::SmallInts)
}

/// A parallel scan multiplies runs of neighbours, any of which may overflow or underflow on its own.
fn running_products(lane: Vec<Real>, dtype: DType) -> Vec<Real> {
    let work = if dtype == DType::F64 { dtype } else { DType::F32 };
    let (mut product, mut most, mut least) = (Real::new(1.0, dtype), 1.0_f64, 1.0_f64);
    let (mut overflowed, mut underflowed) = (false, false);
    let running = lane.into_iter().enumerate().map(|(i, x)| {
        product = if i == 0 { x } else { product * x };
        (most, least) = (most.max(1.0) * x.value.abs(), least.min(1.0) * x.value.abs());
        overflowed |= most > work.max_value() / 2.0 && x.value.is_finite();
        underflowed |= least < work.min_normal();
        match (overflowed, underflowed) {
            _ if product.is_nan() => product,
            (true, true) => product.anything(),
            (true, false) => product.or(product.exactly(product.value * f64::INFINITY)),
            (false, true) if product.value != 0.0 => product.or(product * 0.0).or(product * 2.0),
            _ => product,
        }
    });
    running.collect()
}

fn cumprod_backward(call: &Call, out: &Meta, gradients: &mut Gradients) {
    let (x, leaf) = (gradients.saved("input"), gradients.leaf("input"));
    for lane in Lanes::of(call).iter().map(Iterator::collect::<Vec<usize>>) {
        let products =
            running_products(lane.iter().map(|&i| Real::new(x[i].value, out.dtype)).collect(), out.dtype);
        let saved = |at: usize| x[lane[at]].exactly(products[at].value).or(products[at]).stored(out.dtype);
        let (mut weighted, mut later, mut greatest, mut magnitude) = (Sum::default(), None, 0.0_f64, 0.0);
        for (at, &i) in lane.iter().enumerate().rev() {
            let incoming = gradients.incoming[i];
            // By the product rule, which also holds at a zero.
            let reach = later.map_or(incoming, |later| incoming + later);
            later = Some(reach * x[i]);
            // Multiplied out, each term is rounded before they cancel.
            magnitude += incoming.value.abs();
            let reach = reach.within((lane.len() - at) as f64 * reach.roundoff() * magnitude);
            magnitude *= x[i].value.abs();
            let direct = if at == 0 { reach } else { reach * saved(at - 1) };
            // They may also overflow where their sum does not.
            let direct = if 2.0 * greatest > out.dtype.max_value() { direct.anything() } else { direct };
            greatest = (greatest + incoming.value.abs().max(1.0)) * x[i].value.abs();
            // The standard formula divides by the input.
            weighted.add(incoming * saved(at));
            gradients.add(
                leaf,
                i,
                if x[i].value == 0.0 { direct } else { direct.or(weighted.stepwise(out.dtype) / x[i]) },
            );
        }
    }
}

fn cumprod() -> OpInfo {
    scan("cumprod", (1, i64::wrapping_mul), running_products)
        .gradient(&["input"], cumprod_backward)
        .accumulates(Pattern::NearOne)
}

/// The winner so far at each place. PyTorch does not say which of several it gives, so any is right.
fn running_winners(call: &Call, out: &Meta, extreme: Extreme) -> Answer {
    let (lanes, keys) = (Lanes::of(call), extreme.keys(call.input()));
    let best = |best: &mut Option<(usize, i64)>, (i, at): (usize, i64)| {
        *best = best.filter(|&(old, _)| keys[old] > keys[i]).or(Some((i, at)));
        *best
    };
    let (sources, indices): (Vec<usize>, Vec<i64>) =
        lanes.scatter(lanes.iter().map(|lane| lane.zip(0..).scan(None, best).collect())).into_iter().unzip();
    let values = call.input().take(&sources, &out.shape);
    let zeros = values.iter().enumerate().filter(|(_, x)| *x == Number::Float(0.0));
    let zeros = zeros.map(|(i, x)| (i, Some(Number::Float(-x.to::<f64>())))).collect();
    let any = (0..out.numel()).map(|i| (i, None)).collect();
    Answer::from(Values::Exact(values, zeros))
        .and(Values::Exact(Tensor::new(&out.shape, indices), any))
        .such_that(move |actual| {
            let indices = actual[1].to::<i64>();
            let is_right = |lane: Vec<usize>| {
                let source = |at: usize| lane[..=at].get(usize::try_from(indices[lane[at]]).ok()?);
                (0..lane.len()).all(|at| source(at).is_some_and(|&i| keys[i] == keys[sources[lane[at]]]))
            };
            lanes
                .iter()
                .map(Iterator::collect)
                .all(is_right)
                .then_some(())
                .ok_or("an index does not point to the value beside it".into())
        })
}

fn running_extreme(name: &'static str, extreme: Extreme) -> OpInfo {
    OpInfo::new(name, |s| {
        let x = s.input(Spec::data(DTypes::ALL))?;
        s.along("dim", &x.shape)?;
        s.output(x.dtype, &x.shape)?;
        s.indices(&x.shape)
    })
    .moves(&["input"], move |call, _| {
        let lanes = Lanes::of(call);
        let all: Vec<Vec<usize>> = lanes.iter().map(Iterator::collect).collect();
        let so_far =
            lanes.scatter(all.iter().map(|lane| (1..=lane.len()).map(|length| &lane[..length]).collect()));
        Flow::winners(&extreme.keys(call.input()), so_far.into_iter().map(|sources| sources.iter().copied()))
    })
    .reference(move |call, out| running_winners(call, out, extreme))
    .variants([Variant::Out])
}
