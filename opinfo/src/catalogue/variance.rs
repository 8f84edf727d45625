//! Variance and standard deviation.

use opconform_samples::{Call, DType, DTypes, Number, Pattern, Variant};

use crate::{OpInfo, Real, Spec, bound::unit_roundoff, family::reduction_rule};

pub(super) fn ops() -> Vec<OpInfo> {
    vec![
        spread("var").reduces(variance, |call, lane, g, dtype| backward(call, lane, g[0], dtype)),
        spread("std").reduces(
            |call, lane, dtype| variance(call, lane, dtype).sqrt(),
            |call, lane, g, dtype| {
                backward(
                    call,
                    lane,
                    g[0] / (2.0 * variance(call, lane, dtype).sqrt().saved_like(g[0])),
                    dtype,
                )
            },
        ),
    ]
}

/// A lane's mean, and the sum of its squared deviations.
///
/// The bound admits the two-pass formula and Welford's, whose errors grow with the mean. It does not
/// admit the one-pass formula, whose error grows with the mean's square.
pub(super) fn moments(lane: &[Real], dtype: DType) -> (Real, Real) {
    let (count, work) = (lane.len() as f64, if dtype == DType::F64 { dtype } else { DType::F32 });
    let mean = Real::new(lane.iter().map(|x| x.value).sum::<f64>() / count, dtype);
    let squares = mean.exactly(lane.iter().map(|x| (x.value - mean.value).powi(2)).sum());
    if lane.iter().any(|x| !x.is_finite()) {
        return (mean.or(mean.exactly(f64::NAN)), mean.exactly(f64::NAN));
    }
    let largest = lane.iter().fold(0.0, |largest, x| x.value.abs().max(largest));
    if 4.0 * count * largest * largest > work.max_value() {
        return (mean.anything(), squares.anything());
    }
    let relative = (count + 3.0) * unit_roundoff(work);
    let drift =
        relative * lane.iter().map(|x| x.value.abs()).sum::<f64>() / count.max(1.0) + 2.0 * work.ulp(0.0);
    let error = relative * squares.value
        + drift * (count * squares.value).sqrt()
        + count * (drift * drift + work.ulp(0.0));
    let mut squares = squares.within(error);
    squares.lo = squares.lo.max(0.0);
    (mean.within(drift), squares)
}

fn spread(name: &'static str) -> OpInfo {
    let op = OpInfo::new(name, |s| {
        let x = s.input(Spec::data(DTypes::FLOATS))?;
        if s.optional("correction", 1) {
            s.number("correction", &[Number::Int(0), Number::Int(2), Number::Float(0.5)])?;
        }
        let shape = reduction_rule(s, &x, true, false)?;
        s.output(x.dtype, &shape)
    });
    op.accumulates(Pattern::Uniform).variants([Variant::Out])
}

fn freedom(call: &Call, lane: &[Real]) -> f64 {
    (lane.len() as f64 - call.number("correction").to::<f64>()).max(0.0)
}

fn variance(call: &Call, lane: &[Real], dtype: DType) -> Real {
    if lane.is_empty() { Real::new(f64::NAN, dtype) } else { moments(lane, dtype).1.per(freedom(call, lane)) }
}

fn backward(call: &Call, lane: &[Real], incoming: Real, dtype: DType) -> Vec<Real> {
    let (mean, scale) = (moments(lane, dtype).0.saved_like(incoming), incoming * (2.0 / freedom(call, lane)));
    lane.iter().map(|x| (scale * (x.saved_like(incoming) - mean)).rounded()).collect()
}
