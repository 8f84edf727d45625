//! Softmax and its relatives.

use opconform_samples::{DType, DTypes, Pattern, Variant};

use super::reduction::working_dtype;
use crate::{
    OpInfo, Real, Spec, Sum,
    family::{real_dtype, reduced_shape},
};

pub(super) fn ops() -> Vec<OpInfo> {
    vec![
        along("softmax").maps_lanes(
            |_, x, dtype| softmax(x, dtype),
            |_, x, g, dtype| softmax_backward(&softmax(x, dtype), g, dtype),
        ),
        along("softmin").maps_lanes(
            |_, x, dtype| softmax(&negated(x), dtype),
            |_, x, g, dtype| negated(&softmax_backward(&softmax(&negated(x), dtype), g, dtype)),
        ),
        along("log_softmax").maps_lanes(
            |_, x, dtype| log_softmax(x, dtype),
            |_, x, g, dtype| log_softmax_backward(x, g, dtype),
        ),
        logsumexp(),
    ]
}

fn along(name: &'static str) -> OpInfo {
    let op = OpInfo::new(name, move |s| {
        let cast = s.given("dtype").is_some_and(|dtype| !dtype.is_none());
        let x = s.input(Spec::data(if cast { DTypes::ALL } else { DTypes::FLOATS }))?;
        s.along("dim", &x.shape)?;
        let dtype = working_dtype(s, &x, DTypes::FLOATS, x.dtype)?;
        // PyTorch negates before it casts, which an unsigned integer does not survive.
        s.covers("input", name != "softmin" || !cast || x.dtype.is_float(), "holds floats")?;
        s.output(dtype, &x.shape)
    });
    op.accumulates(Pattern::Uniform)
}

fn negated(lane: &[Real]) -> Vec<Real> {
    lane.iter().map(|&x| -x).collect()
}

/// The greatest of a lane, which the stable formulas subtract.
fn peak(lane: &[Real]) -> f64 {
    lane.iter().map(|x| x.value).fold(f64::NEG_INFINITY, f64::max)
}

pub(super) fn softmax(lane: &[Real], dtype: DType) -> Vec<Real> {
    let peak = peak(lane);
    let weights: Vec<Real> = lane.iter().map(|&x| (x - x.exactly(peak)).exp()).collect();
    let scale = 1.0 / Sum::of(weights.iter().copied(), dtype);
    weights.into_iter().map(|weight| weight * scale).collect()
}

/// From the results and their incoming gradients.
pub(super) fn softmax_backward(y: &[Real], g: &[Real], dtype: DType) -> Vec<Real> {
    let pairs = || g.iter().zip(y).map(|(&g, y)| (g, y.saved_like(g)));
    let dot = Sum::of(pairs().map(|(g, y)| g * y), dtype).stored(dtype);
    // Distributed, so that `y * g - y * dot` passes as well as `y * (g - dot)`.
    pairs().map(|(g, y)| (y * g - y * dot).rounded()).collect()
}

pub(super) fn log_softmax(lane: &[Real], dtype: DType) -> Vec<Real> {
    let peak = Real::new(peak(lane), dtype);
    let level = Sum::of(lane.iter().map(|&x| (x - peak).exp()), dtype).log();
    lane.iter().map(|&x| x - peak - level).collect()
}

/// From the inputs and the incoming gradients.
pub(super) fn log_softmax_backward(x: &[Real], g: &[Real], dtype: DType) -> Vec<Real> {
    let total = Sum::of(g.iter().copied(), dtype).stored(dtype);
    log_softmax(x, dtype).into_iter().zip(g).map(|(y, &g)| g - y.saved_like(g).exp() * total).collect()
}

pub(super) fn log_sum_exp(lane: &[Real], dtype: DType) -> Real {
    let shift = Real::new(Some(peak(lane)).filter(|peak| peak.is_finite()).unwrap_or(0.0), dtype);
    Sum::of(lane.iter().map(|&x| (x - shift).exp()), dtype).log() + shift
}

fn logsumexp() -> OpInfo {
    OpInfo::new("logsumexp", |s| {
        let x = s.input(Spec::data(DTypes::ALL))?;
        let dims = s.dims("dim", x.rank(), 1..)?;
        let shape = reduced_shape(s, &x, &dims, false)?;
        s.output(real_dtype(x.dtype), &shape)
    })
    .reduces(
        |_, lane, dtype| log_sum_exp(lane, dtype),
        |_, lane, g, dtype| {
            let result = log_sum_exp(lane, dtype).saved_like(g[0]);
            lane.iter().map(|x| g[0] * (x.saved_like(g[0]) - result).exp()).collect()
        },
    )
    .accumulates(Pattern::Uniform)
    .variants([Variant::Out])
}
