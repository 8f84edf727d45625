//! Activation functions.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use opconform_samples::{Call, DTypes, Meta, Shape, Variant::InPlace, shape};

use super::unary::same_dtype;
use crate::{
    OpInfo, Primitive, Real, Rule, Size, Spec, Verdict,
    family::{Unary, ints, pulls, reals, slopes, wrap},
};

const INPUT: [&str; 1] = ["input"];

#[rustfmt::skip]
pub(super) fn ops() -> Vec<OpInfo> {
    const SELU: [f64; 2] = [1.050_700_987_355_480_5, 1.673_263_242_354_377_3];
    let (alpha, lambd) = (("alpha", Some(1.0), &[0.5, 2.0][..]), ("lambd", Some(0.5), &[0.0, 1.5][..]));
    let flat = |x: Real, low: f64, high: f64, inside: Real, outside: Real| x.split(low, outside, x.split(high, inside, outside));
    let clamp_slope = move |x: Real, low, high| flat(x, low, high, x.exactly(1.0), x.exactly(0.0));
    let shrink_slope = move |x: Real, _, [lambd]: [f64; 1]| flat(x, -lambd, lambd, x.exactly(0.0), x.exactly(1.0));
    vec![
        relu(), gelu(), prelu(),
        Unary::new("silu", |x| gated(x, x.sigmoid())).floats_only().record().variants([InPlace])
            .gradient(&INPUT, |call, out, gradients| pulls(call, out, gradients, INPUT, |g, [x]| [silu_backward(g, x)])),
        Curve::new("elu", [alpha], |x, [alpha]| elu(x, alpha), |x, y, [alpha]| elu_slope(x, y, alpha)).in_place(),
        Curve::new("selu", [], |x, []| SELU[0] * elu(x, SELU[1]), |x, y, []| SELU[0] * elu_slope(x, y / SELU[0], SELU[1])).in_place(),
        Curve::new("celu", [alpha], |x, [alpha]| x.split(0.0, alpha * x.per(alpha).expm1(), x), |x, _, [alpha]| x.split(0.0, x.per(alpha).exp().rounded().rounded(), x.exactly(1.0)))
            .refusing(0.0, |[alpha]| alpha == 0.0).in_place(),
        Curve::new("leaky_relu", [("negative_slope", Some(0.01), &[0.2, -0.5, 3.0])], |x, [slope]| x.split(0.0, x * slope, x), |x, _, [slope]| x.split(0.0, x.constant(slope), x.exactly(1.0))).in_place(),
        Curve::new("hardtanh", [("min_val", Some(-1.0), &[-2.0, 0.0]), ("max_val", Some(1.0), &[0.5, 3.0])], |x, [low, high]| x.clamp(low, high).in_working_precision(), move |x, _, [low, high]| clamp_slope(x, low, high))
            .refusing(4.0, |[low, high]| low > high).partly().in_place(),
        Curve::new("relu6", [], |x, []| x.clamp(0.0, 6.0), move |x, _, []| clamp_slope(x, 0.0, 6.0)).partly().in_place(),
        Curve::new("hardsigmoid", [], |x, []| hardsigmoid(x), move |x, _, []| clamp_slope(x + 3.0, 0.0, 6.0) * (1.0 / 6.0)).in_place(),
        Curve::new("hardswish", [], |x, []| gated(x, hardsigmoid(x)).or(gated(x, (x + 3.0).clamp(0.0, 6.0)) / 6.0), |x, _, []| (x + 3.0).split(0.0, x.exactly(0.0), (x + 3.0).split(6.0, x.per(3.0) + 0.5, x.exactly(1.0)))).in_place(),
        Curve::new("mish", [], |x, []| gated(x, x.exp().log1p().tanh()), |x, _, []| mish_slope(x)).in_place(),
        Curve::new("softplus", [("beta", Some(1.0), &[0.5, 3.0]), ("threshold", Some(20.0), &[2.0])], softplus, softplus_slope).record(),
        Curve::new("softsign", [], |x, []| x / (1.0 + x.abs()), |x, y, []| (1.0 / (1.0 + x.abs()) - (y / (1.0 + x.abs())).abs().rounded()).rounded()).partly().record(),
        Curve::new("logsigmoid", [], |x, []| log_sigmoid(x), |x, _, []| (-x).sigmoid().rounded().rounded()).record(),
        Curve::new("tanhshrink", [], |x, []| x - x.tanh(), |x, _, []| 1.0 - (1.0 - x.tanh().square()).rounded()).partly().record(),
        Curve::new("hardshrink", [lambd], |x, [lambd]| if x.value.abs() <= lambd { x.exactly(0.0) } else { x }, shrink_slope).record(),
        Curve::new("softshrink", [lambd], |x, [lambd]| x - x.clamp(-lambd, lambd).in_working_precision(), shrink_slope).refusing(-0.5, |[lambd]| lambd < 0.0).record(),
        Curve::new("threshold", [("threshold", None, &[0.0, 1.5, -1.0]), ("value", None, &[-2.0, 0.1])], |x, [at, value]| if x.value <= at { x.constant(value) } else { x }, |x, _, [at, _]| x.split(at, x.exactly(0.0), x.exactly(1.0))).partly().in_place(),
        Curve::new("affine", [("mul", None, &[2.0, -0.5, 0.1]), ("add", None, &[0.0, 1.5, -3.0])], |x, [mul, add]| x * mul + add, |x, _, [mul, _]| x.constant(mul)).partly().record(),
        gated_halves("glu", |a, b| a * b.sigmoid(), |g, a, b| [g * b.sigmoid(), g * (a * b.sigmoid() * (1.0 - b.sigmoid()))]),
        gated_halves("swiglu", |a, b| gated(a, a.sigmoid()) * b, swiglu_backward),
    ]
}

/// A real parameter: its name, its default if it has one, and the values to draw.
type Setting = (&'static str, Option<f64>, &'static [f64]);
/// A value of the first parameter that is invalid, and the test for any such.
type Refusal<const P: usize> = (f64, fn([f64; P]) -> bool);

/// A function of one float and `P` parameters, with its slope in terms of the input and the result.
struct Curve<const P: usize, F, S> {
    name: &'static str,
    settings: [Setting; P],
    formulas: (F, S),
    spec: Spec,
    refusal: Option<Refusal<P>>,
}

impl<const P: usize, F, S> Curve<P, F, S>
where
    F: Fn(Real, [f64; P]) -> Real + Copy + Send + Sync + 'static,
    S: Fn(Real, Real, [f64; P]) -> Real + Send + Sync + 'static,
{
    fn new(name: &'static str, settings: [Setting; P], f: F, slope: S) -> Self {
        Curve { name, settings, formulas: (f, slope), spec: Spec::data(DTypes::FLOATS), refusal: None }
    }

    /// PyTorch takes integers too.
    fn partly(self) -> Self {
        Curve { spec: Spec::covering(DTypes::FLOATS), ..self }
    }

    fn refusing(self, example: f64, is_invalid: fn([f64; P]) -> bool) -> Self {
        Curve { refusal: Some((example, is_invalid)), ..self }
    }

    fn in_place(self) -> OpInfo {
        self.record().variants([InPlace])
    }

    fn record(self) -> OpInfo {
        let Curve { name, settings, formulas: (f, slope), spec, refusal } = self;
        let read = move |call: &Call| settings.map(|(name, ..)| call.number(name).to::<f64>());
        OpInfo::new(name, move |s| {
            let (x, mut values) = (s.input(spec.clone())?, [0.0; P]);
            for (value, (name, default, usual)) in values.iter_mut().zip(settings) {
                *value = match default {
                    Some(default) => s.real(name, default, usual)?,
                    None => s.number(name, &usual.iter().map(|&x| x.into()).collect::<Vec<_>>())?.to(),
                };
            }
            if let Some((example, is_invalid)) = refusal {
                s.spoil(settings[0].0, "range", |_| Some(example.into()));
                s.require(settings[0].0, "range", !is_invalid(values), "is out of range")?;
            }
            s.output(x.dtype, &x.shape)
        })
        .reference(move |call, out| {
            let values = read(call);
            reals(call, out, INPUT, move |[x]| f(x, values))
        })
        .gradient(&INPUT, move |call, out, gradients| {
            let values = read(call);
            slopes(call, out, gradients, INPUT, |[x]| [slope(x, f(x, values), values)])
        })
        .elementwise()
        .variants([])
    }
}

fn relu() -> OpInfo {
    let op = same_dtype("relu", |x| x, |x| x, |x| x.split(0.0, x.exactly(0.0), x.exactly(1.0)));
    op.variants([InPlace]).reference(|call, out| match out.dtype.is_float() {
        true => reals(call, out, INPUT, |[x]| x.clamp(0.0, f64::INFINITY)),
        false => ints(call, out, INPUT, |[x]| x.max(0)),
    })
}

fn elu(x: Real, alpha: f64) -> Real {
    x.split(0.0, alpha * x.expm1(), x)
}

/// In terms of the input, or of the saved result.
fn elu_slope(x: Real, y: Real, alpha: f64) -> Real {
    x.split(0.0, (alpha * x.exp()).or(y + alpha), x.exactly(1.0))
}

fn hardsigmoid(x: Real) -> Real {
    (x + 3.0).clamp(0.0, 6.0).per(6.0).or((x.per(6.0) + 0.5).clamp(0.0, 1.0))
}

pub(super) fn log_sigmoid(x: Real) -> Real {
    x.clamp(f64::NEG_INFINITY, 0.0) - (-x.abs()).exp().log1p()
}

fn softplus(x: Real, [beta, threshold]: [f64; 2]) -> Real {
    (x * beta).split(threshold, (x * beta).exp().log1p().per(beta), x)
}

fn softplus_slope(x: Real, _: Real, [beta, threshold]: [f64; 2]) -> Real {
    let power = (x * beta).exp();
    (x * beta).split(threshold, (power / (power + 1.0)).or((x * beta).sigmoid()), x.exactly(1.0))
}

fn mish_slope(x: Real) -> Real {
    let gate = x.exp().log1p().tanh();
    gate + x * x.sigmoid() * (1.0 - gate.square())
}

/// `x * gate`. At minus infinity the formula gives NaN and the limit is 0, and both are in use.
fn gated(x: Real, gate: Real) -> Real {
    if x.value == f64::NEG_INFINITY { x.exactly(f64::NAN).or(x.exactly(0.0)) } else { x * gate }
}

/// In terms of the input, or of the saved result.
fn silu_slope(x: Real, y: Real) -> Real {
    let gate = x.sigmoid();
    (gate * (1.0 + x * (1.0 - gate))).or(gate * (1.0 - y) + y)
}

/// The gate may meet the gradient first, and so underflow before the rest of the slope scales it up.
fn silu_backward(g: Real, x: Real) -> Real {
    let gate = x.sigmoid();
    (g * silu_slope(x, gated(x, gate))).or(g * gate * (1.0 + x * (1.0 - gate)))
}

fn swiglu_backward(g: Real, a: Real, b: Real) -> [Real; 2] {
    let silu = a * a.sigmoid();
    [(g * (b * silu_slope(a, silu))).or(silu_backward(g * b, a)), g * silu]
}

fn gelu() -> OpInfo {
    const SCALE: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    const CUBIC: f64 = 0.044715;
    let is_tanh = |call: &Call| call.text("approximate") == "tanh";
    let inner =
        |x: Real, tanh: bool| if tanh { SCALE * (x + CUBIC * (x.square() * x)) } else { x * FRAC_1_SQRT_2 };
    let curve = move |x: Real, tanh: bool| if tanh { inner(x, tanh).tanh() } else { inner(x, tanh).erf() };
    // Far below zero `1 + curve` cancels to nothing. These forms of it do not, and give the true result.
    let tail = move |x: Real, tanh: bool| {
        if tanh { 2.0 * (2.0 * inner(x, tanh)).sigmoid() } else { (-inner(x, tanh)).apply(Primitive::ERFC) }
    };
    let slope = move |x: Real, tanh: bool| {
        let t = curve(x, tanh);
        let steepness = if tanh {
            (1.0 - t.square()) * (SCALE * (1.0 + 3.0 * CUBIC * x.square()))
        } else {
            SCALE * (-0.5 * x.square()).exp()
        };
        0.5 * (1.0 + t.ulps(2)) + 0.5 * x * steepness
    };
    OpInfo::new("gelu", |s| {
        let x = s.input(Spec::data(DTypes::FLOATS))?;
        if s.optional("approximate", "none") {
            s.word("approximate", &["tanh", "none"])?;
        }
        s.output(x.dtype, &x.shape)
    })
    .reference(move |call, out| {
        let tanh = is_tanh(call);
        // The halving may come first or last, which matters next to overflow.
        reals(call, out, ["input"], move |[x]| {
            let gate = 1.0 + curve(x, tanh);
            let gate = if x.value < -4.0 { gate.or(tail(x, tanh)) } else { gate };
            gated(x * 0.5, gate).or(gated(x, gate) * 0.5)
        })
    })
    .gradient(&["input"], move |call, out, gradients| {
        slopes(call, out, gradients, ["input"], |[x]| [slope(x, is_tanh(call))])
    })
    .elementwise()
    .variants([])
}

fn prelu() -> OpInfo {
    const PAIR: [&str; 2] = ["input", "weight"];
    let lined_up = |call: &Call| {
        let weight = call.tensor("weight");
        let shape: Shape =
            (1..call.input().shape().len()).map(|dim| if dim == 1 { weight.numel() } else { 1 }).collect();
        call.clone().with("weight", weight.reshape(&shape))
    };
    OpInfo::new("prelu", |s| {
        let x = s.input(Spec::data(DTypes::FLOATS))?;
        let channels = Size::from(x.shape.get(1).copied().unwrap_or(1)).or_one();
        s.tensor("weight", Spec::data(x.dtype).shape([channels]).rank(0..=1))?;
        s.output(x.dtype, &x.shape)
    })
    .reference(move |call, out| reals(&lined_up(call), out, PAIR, |[x, weight]| x.split(0.0, x * weight, x)))
    .gradient(&PAIR, move |call, out, gradients| {
        slopes(&lined_up(call), out, gradients, PAIR, |[x, weight]| {
            [x.split(0.0, weight, x.exactly(1.0)), x.clamp(f64::NEG_INFINITY, 0.0)]
        })
    })
}

fn halves_rule(s: &mut Rule, has_dim: bool) -> Verdict {
    let spec = if has_dim { Spec::data(DTypes::FLOATS) } else { Spec::covering(DTypes::FLOATS) };
    let mut x = s.input(spec.rank(1..))?;
    let dim = if has_dim { s.dim_or("dim", -1, x.rank())? } else { x.rank() - 1 };
    s.require(
        "input",
        "even",
        x.shape[dim].is_multiple_of(2),
        "must have an even size along the halved dim",
    )?;
    x.shape[dim] /= 2;
    s.output(x.dtype, &x.shape)
}

/// For each element of the result, its two operands in `input`.
fn halves(call: &Call, out: &Meta) -> impl Iterator<Item = [usize; 2]> + use<> {
    let (dim, strides) =
        (wrap(call.arg("dim").int().unwrap_or(-1), out.rank()), shape::strides(call.input().shape()));
    let gap = out.shape[dim] * strides[dim];
    shape::positions(&out.shape, &strides, 0).into_iter().map(move |first| [first, first + gap])
}

/// A function of the two halves of a dim.
fn gated_halves(
    name: &'static str,
    f: fn(Real, Real) -> Real,
    backward: fn(Real, Real, Real) -> [Real; 2],
) -> OpInfo {
    OpInfo::new(name, move |s| halves_rule(s, name == "glu"))
        .reference(move |call, out| {
            let x = call.input().to::<f64>();
            halves(call, out)
                .map(|pair| pair.map(|i| Real::new(x[i], out.dtype)))
                .map(|[a, b]| f(a, b))
                .collect::<Vec<_>>()
        })
        .gradient(&INPUT, move |call, out, gradients| {
            let (x, leaf) = (gradients.saved("input"), gradients.leaf("input"));
            for (pair, incoming) in halves(call, out).zip(gradients.incoming.clone()) {
                pair.into_iter().zip(backward(incoming, x[pair[0]], x[pair[1]])).for_each(|(i, term)| {
                    gradients.add(
                        leaf,
                        i,
                        if (incoming * x[pair[1]]).is_finite() { term } else { term.anything() },
                    )
                });
            }
        })
        .sizes([18, 66, 258, 2050, 4100, 65540])
}
