//! Operators that work on each element alone, after broadcasting.

use std::array;

use opconform_samples::{Call, DType, DTypes, Element, Meta, Pattern, Shape, Tensor, Variant, shape};

use super::tensor_of;
use crate::{Gradients, OpInfo, Primitive, Real, Rule, Spec, Values, Verdict, rule::common_dtype};

fn operand(call: &Call, name: &str) -> Tensor {
    tensor_of(call.arg(name)).unwrap_or_else(|| panic!("`{name}` is neither a tensor nor a number"))
}

fn map<T: Element, R: Element, const N: usize>(
    operands: &[Tensor; N],
    shape: &[usize],
    f: impl Fn([T; N]) -> R,
) -> Tensor {
    let count = shape::numel(shape);
    let values = operands.each_ref().map(Tensor::to::<T>);
    let values = values.each_ref().map(|values| &values[..count]);
    Tensor::new(shape, (0..count).map(|i| f(values.map(|values| values[i]))).collect())
}

fn converted<const N: usize>(call: &Call, names: [&str; N], dtype: DType, shape: &[usize]) -> [Tensor; N] {
    names.map(|name| operand(call, name).cast(dtype).expand(shape))
}

/// An integer result. `f` works in i64, and the result wraps into its dtype.
pub fn ints<const N: usize>(
    call: &Call,
    out: &Meta,
    names: [&str; N],
    f: impl Fn([i64; N]) -> i64,
) -> Values {
    map(&converted(call, names, out.dtype, &out.shape), &out.shape, f).cast(out.dtype).into()
}

/// A result that IEEE 754 defines to the bit, where `f` is one operation on f64s. Rounding that to a
/// narrower type gives what the operation gives there.
pub fn exact<const N: usize>(
    call: &Call,
    out: &Meta,
    names: [&str; N],
    f: impl Fn([f64; N]) -> f64,
) -> Values {
    let operands = converted(call, names, out.dtype, &out.shape);
    match out.dtype {
        DType::F64 => map(&operands, &out.shape, f).into(),
        dtype => {
            map(&operands, &out.shape, |values: [f32; N]| f(values.map(f64::from)) as f32).cast(dtype).into()
        }
    }
}

/// A comparison, made in the dtype that the operands meet in.
pub fn compare(call: &Call, out: &Meta, holds: fn(Option<std::cmp::Ordering>) -> bool) -> Tensor {
    let dtype = common_dtype(call, &["input", "other"]);
    let operands = converted(call, ["input", "other"], dtype, &out.shape);
    match dtype.is_float() {
        true => map(&operands, &out.shape, |[a, b]: [f64; 2]| holds(a.partial_cmp(&b))),
        false => map(&operands, &out.shape, |[a, b]: [i64; 2]| holds(a.partial_cmp(&b))),
    }
}

/// A test of each element, made in the dtype that the operands meet in.
pub fn truths<const N: usize>(
    call: &Call,
    out: &Meta,
    names: [&str; N],
    holds: impl Fn([f64; N]) -> bool,
) -> Tensor {
    map(&converted(call, names, common_dtype(call, &names), &out.shape), &out.shape, holds)
}

/// An operand broadcast to the result's shape.
enum Source {
    Each(Tensor),
    /// A kernel may take a lone value as it is, or rounded to the result's dtype.
    One(f64),
}

impl Source {
    fn new(call: &Call, name: &str, out: &Meta) -> Source {
        match operand(call, name) {
            tensor if tensor.shape().is_empty() => Source::One(tensor.get(0).to()),
            tensor => Source::Each(tensor.cast(out.dtype).expand(&out.shape)),
        }
    }

    fn read(&self, start: usize, buffer: &mut [f64]) {
        if let Source::Each(tensor) = self {
            tensor.read(start, buffer);
        }
    }

    #[inline]
    fn real(&self, read: f64, dtype: DType, new: impl Fn(f64, DType) -> Real) -> Real {
        match *self {
            Source::Each(_) => new(read, dtype),
            Source::One(x) => new(dtype.round(x), dtype).or(new(x, dtype).constant(x)),
        }
    }
}

/// A floating-point result, with the bound that `f` carries.
pub fn reals<const N: usize>(
    call: &Call,
    out: &Meta,
    names: [&str; N],
    f: impl Fn([Real; N]) -> Real + Sync + 'static,
) -> Values {
    const RUN: usize = 32;
    let (sources, dtype) = (names.map(|name| Source::new(call, name, out)), out.dtype);
    Values::Streamed(Box::new(move |start, bounds| {
        let mut values = [[0.0; RUN]; N];
        for (run, bounds) in bounds.chunks_mut(RUN).enumerate() {
            sources
                .iter()
                .zip(&mut values)
                .for_each(|(source, values)| source.read(start + run * RUN, values));
            for (i, bound) in bounds.iter_mut().enumerate() {
                *bound = f(array::from_fn(|k| sources[k].real(values[k][i], dtype, Real::new)));
            }
        }
    }))
}

/// What `reals` gives for one primitive, in a loop where the working precision is a constant.
fn primitives(call: &Call, out: &Meta, Primitive(f, budget): Primitive) -> Values {
    let input = call.input().cast(out.dtype);
    Values::Streamed(Box::new(move |start, bounds| {
        let mut values = vec![0.0; bounds.len()];
        input.read(start, &mut values);
        // The calls have a loop of their own, so that the next one stays in registers.
        values.iter_mut().for_each(|x| *x = f(*x));
        let each = bounds.iter_mut().zip(values);
        match input.dtype() {
            DType::F64 => each.for_each(|(bound, y)| *bound = Real::new(y, DType::F64).ulps(budget)),
            _ => each.for_each(|(bound, y)| *bound = Real::new(y, DType::F32).ulps(budget)),
        }
    }))
}

/// The backward pass, where `f` gives the derivative by each operand.
pub fn slopes<const N: usize>(
    call: &Call,
    out: &Meta,
    gradients: &mut Gradients,
    names: [&str; N],
    f: impl Fn([Real; N]) -> [Real; N],
) {
    // Passing a gradient on unchanged rounds nothing.
    pulls(call, out, gradients, names, |g, operands| {
        f(operands).map(|slope| if slope == slope.exactly(1.0) { g } else { g * slope })
    });
}

/// As [`slopes`], for a formula that takes the incoming gradient first and gives each operand's.
pub fn pulls<const N: usize>(
    call: &Call,
    out: &Meta,
    gradients: &mut Gradients,
    names: [&str; N],
    f: impl Fn(Real, [Real; N]) -> [Real; N],
) {
    let sources = names.map(|name| Source::new(call, name, out));
    let places = names.map(|name| {
        shape::positions(&out.shape, &shape::broadcast_strides(operand(call, name).shape(), &out.shape), 0)
    });
    let leaves = names.map(|name| gradients.leaf(name));
    for (i, incoming) in gradients.incoming.clone().into_iter().enumerate() {
        let values = sources.each_ref().map(|source| {
            let mut read = [0.0];
            source.read(i, &mut read);
            source.real(read[0], out.dtype, |x, _| Real::stepwise(x, gradients.work))
        });
        f(incoming, values)
            .into_iter()
            .enumerate()
            .for_each(|(k, term)| gradients.add(leaves[k], places[k][i], term));
    }
}

/// Declares tensors that all broadcast together, and returns the dtype and shape that they meet in.
pub fn broadcast_rule(
    s: &mut Rule,
    names: &'static [&'static str],
    operand: Spec,
) -> Verdict<(DType, Shape)> {
    let mut shape = s.tensor(names[0], operand.clone())?.shape;
    for &name in &names[1..] {
        shape = s.broadcasting(name, operand.clone(), &shape)?;
    }
    Ok((s.promote(names), shape))
}

impl Rule<'_> {
    /// Declares a tensor that broadcasts with `shape`, and returns the shape of both.
    pub fn broadcasting(&mut self, name: &'static str, spec: Spec, shape: &[usize]) -> Verdict<Shape> {
        let own = self.tensor(name, spec.broadcasts_with(shape))?;
        Ok(shape::broadcast(shape, &own.shape).expect("the spec says that they broadcast"))
    }
}

/// The dtype of a real function's result: integers are taken as f32.
pub fn real_dtype(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { DType::F32 }
}

/// Declares `input` and a second operand that broadcasts with it, and returns the dtype and shape that
/// they meet in. `spec` finishes the second operand's, which may be a number instead if `numbers`.
pub fn binary_rule(
    s: &mut Rule,
    names: &'static [&'static str; 2],
    operand: Spec,
    numbers: bool,
    spec: impl Fn(Spec, &Meta) -> Spec,
) -> Verdict<(DType, Shape)> {
    let x = s.tensor(names[0], operand.clone())?;
    let shape = if numbers && s.rare(names[1], |value| value.number().is_some()) {
        s.scalar(names[1], x.dtype)?;
        x.shape
    } else {
        s.broadcasting(names[1], spec(operand, &x), &x.shape)?
    };
    Ok((s.promote(names), shape))
}

impl OpInfo {
    /// It works on each element alone, and has the in-place and `out` variants.
    #[must_use]
    pub fn elementwise(mut self) -> OpInfo {
        self.elementwise = true;
        self.variants([Variant::InPlace, Variant::Out])
    }
}

/// A function of one real number, on the way to its record. Integers are taken as f32.
///
/// ```
/// use opconform_opinfo::{Real, family::Unary};
/// let exp = Unary::new("exp", Real::exp).slope(|_, y| y);
/// assert_eq!(exp.name(), "exp");
/// ```
pub struct Unary<F> {
    name: &'static str,
    f: F,
    dtypes: DTypes,
    pattern: Pattern,
}

impl<F: Fn(Real) -> Real + Copy + Send + Sync + 'static> Unary<F> {
    /// The operator `name`, whose value and bound `f` gives.
    pub fn new(name: &'static str, f: F) -> Self {
        Unary { name, f, dtypes: DTypes::ALL, pattern: Pattern::Uniform }
    }

    /// It refuses integers.
    #[must_use]
    pub fn floats_only(self) -> Self {
        Unary { dtypes: DTypes::FLOATS, ..self }
    }

    /// The record, with no gradient.
    pub fn record(self) -> OpInfo {
        let Unary { name, f, dtypes, pattern } = self;
        OpInfo::new(name, move |s| {
            let x = s.input(Spec::data(dtypes).usually(pattern))?;
            s.output(real_dtype(x.dtype), &x.shape)
        })
        .reference(move |call, out| reals(call, out, ["input"], move |[x]| f(x)))
        .elementwise()
    }

    /// The record, with the standard backward formula in terms of the input and the result.
    pub fn slope(self, slope: fn(Real, Real) -> Real) -> OpInfo {
        let f = self.f;
        self.record().gradient(&["input"], move |call, out, gradients| {
            slopes(call, out, gradients, ["input"], |[x]| [slope(x, f(x))])
        })
    }
}

/// The record of a function that a math library computes in one step. `slope` is its standard backward
/// formula, in terms of the input and the result; plain inputs hold `pattern`.
pub fn primitive(
    name: &'static str,
    f: Primitive,
    pattern: Pattern,
    slope: fn(Real, Real) -> Real,
) -> OpInfo {
    Unary { pattern, ..Unary::new(name, move |x: Real| x.apply(f)) }
        .slope(slope)
        .reference(move |call, out| primitives(call, out, f))
}
