//! Operators driven by a mask.

use opconform_samples::{Call, DType, DTypes, Meta, Number, Pattern, Shape, Tensor, Variant::*, shape};

use super::creation::fill_value;
use crate::{Halt, OpInfo, Rule, Sample, Spec, Steps, Var, Verdict, family::Flow};

pub(super) fn ops() -> Vec<OpInfo> {
    vec![choose(), masked_fill(), masked_scatter(), masked_select(), nonzero()]
}

/// Declares a mask that broadcasts with `shape`, and returns the shape of both.
fn mask(s: &mut Rule, name: &'static str, shape: &[usize]) -> Verdict<Shape> {
    s.broadcasting(name, Spec::mask(), shape)
}

/// How many elements of `mask` are true once it is broadcast to `shape`, if its data is known.
fn trues(s: &Rule, shape: &[usize]) -> Option<usize> {
    s.data("mask").map(|mask| {
        mask.to::<bool>().iter().filter(|&&on| on).count() * (shape::numel(shape) / mask.numel().max(1))
    })
}

/// The first of `names` where the mask is true, the second elsewhere.
fn by_mask(call: &Call, out: &Meta, mask: &str, names: &[&str]) -> Flow {
    let [chosen, other] = [0, 1].map(|i| Flow::broadcast(call, names, names[i], &out.shape));
    let mask = call.tensor(mask).expand(&out.shape);
    Flow::picks(
        mask.values::<bool>()
            .iter()
            .enumerate()
            .map(|(i, &on)| if on { chosen[i] } else { other[i] })
            .collect(),
    )
}

fn choose() -> OpInfo {
    const PAIR: &[&str; 2] = &["input", "other"];
    OpInfo::new("where", |s| {
        let (dtype, shape) =
            crate::family::binary_rule(s, PAIR, Spec::data(DTypes::ALL), true, |spec, _| spec)?;
        let shape = mask(s, "condition", &shape)?;
        s.output(dtype, &shape)
    })
    .moves(PAIR, |call, out| by_mask(call, out, "condition", PAIR))
    .elementwise()
    .variants([Out])
}

fn masked_fill() -> OpInfo {
    const POOL: &[&str] = &["value", "input"];
    OpInfo::new("masked_fill", |s| {
        let x = s.input(Spec::data(DTypes::ALL))?;
        let shape = mask(s, "mask", &x.shape)?;
        fill_value(s, x.dtype)?;
        s.output(x.dtype, &shape)
    })
    .moves(POOL, |call, out| by_mask(call, out, "mask", POOL))
    .decomposition(|steps, call| {
        let input = call.operand("input");
        let value = match call.arg("value").tensor() {
            Some(value) => steps.cast(value, input.meta.dtype)?,
            None => steps.constant(Tensor::full(input.meta.dtype, &[], call.number("value")))?,
        };
        steps.choose(call.operand("mask"), &value, input)
    })
    .elementwise()
    .variants([InPlace])
}

fn masked_scatter() -> OpInfo {
    OpInfo::new("masked_scatter", |s| {
        let x = s.input(Spec::data(DTypes::ALL))?;
        let shape = mask(s, "mask", &x.shape)?;
        let needed = trues(s, &shape).unwrap_or(0);
        let enough =
            |source: &opconform_samples::Value| source.meta().is_none_or(|source| source.numel() >= needed);
        s.propose("source", enough, |s| {
            Sample::data(&[[needed, 1], [2, needed / 2 + 1], [needed / 3 + 2, 3]][s.random(3)])
        });
        let source = s.tensor("source", Spec::data(x.dtype))?;
        s.spoil("source", "elements", |_| {
            Some(Tensor::full(x.dtype, &[needed.checked_sub(1)?], Number::Int(1)).into())
        });
        s.require(
            "source",
            "elements",
            source.numel() >= needed,
            "must have an element for each true of the mask",
        )?;
        s.output(x.dtype, &shape)
    })
    .moves(&["input", "source"], |call, out| {
        let mask = call.tensor("mask").expand(&out.shape);
        let places = (0..out.numel()).filter(|&i| mask.values::<bool>()[i]);
        Flow::picks(Flow::broadcast(call, &["input"], "input", &out.shape))
            .writing(places.zip(call.input().numel()..), false)
    })
    .decomposition(|steps, call| {
        let (input, mask) = (call.operand("input"), call.operand("mask"));
        let shape =
            shape::broadcast(&input.meta.shape, &mask.meta.shape).expect("the rule accepted the call");
        let (input, mask, source) = (
            steps.expand(input, &shape)?,
            steps.expand(mask, &shape)?,
            steps.flatten(call.operand("source"))?,
        );
        let (input, places) = (steps.flatten(&input)?, true_places(steps, &mask)?);
        let source = steps.narrow(&source, 0, 0, places.meta.numel())?;
        let result = steps.run(
            Call::new("scatter")
                .with("input", input)
                .with("dim", 0)
                .with("index", places)
                .with("src", source),
        )?;
        steps.reshape(&result, &shape)
    })
    .variants([InPlace])
}

fn masked_select() -> OpInfo {
    OpInfo::new("masked_select", |s| {
        let x = s.input(Spec::data(DTypes::ALL))?;
        let shape = mask(s, "mask", &x.shape)?;
        let count = s.counted(trues(s, &shape), shape::numel(&shape));
        s.output(x.dtype, &[count])
    })
    .moves(&["input"], |call, _| {
        let shape = shape::broadcast(call.input().shape(), call.tensor("mask").shape())
            .expect("the rule accepted the call");
        let (mask, sources) =
            (call.tensor("mask").expand(&shape), Flow::broadcast(call, &["input"], "input", &shape));
        Flow::picks(
            sources
                .into_iter()
                .zip(mask.values::<bool>())
                .filter(|(_, on)| **on)
                .map(|(source, _)| source)
                .collect(),
        )
    })
    .variants([Out])
}

/// The row-major position of each element that is not zero.
fn true_places(steps: &mut dyn Steps, input: &Var) -> Result<Var, Halt> {
    let (flat, length) = (steps.flatten(input)?, input.meta.numel());
    let all = steps.arange(length)?;
    if length == 0 {
        return Ok(all);
    }
    let is_set = steps.with_int("ne", &flat, 0)?;
    let ones = steps.cast(&is_set, DType::I64)?;
    let cumsum = |input: &Var| Call::new("cumsum").with("input", input).with("dim", 0);
    let probe = steps.constant(Tensor::full(DType::I64, &[2], Number::Int(1)))?;
    let counts = if steps.supports(cumsum(&probe)) {
        steps.run(cumsum(&ones))?
    } else if length <= 1 << 24 {
        let floats = steps.cast(&is_set, DType::F32)?;
        let counts = steps.run(cumsum(&floats))?;
        steps.cast(&counts, DType::I64)?
    } else {
        return Err(Halt::NotCovered("counting in f32 is exact only up to 2^24"));
    };
    // Each element adds its position to the slot of the last true so far; a false one adds zero.
    let slots = steps.with_int("sub", &counts, 1)?;
    let slots = steps.run(Call::new("clamp").with("input", slots).with("min", 0))?;
    let (positions, zeros) = (
        steps.binary("mul", &all, &ones)?,
        steps.constant(Tensor::full(DType::I64, &[length], Number::Int(0)))?,
    );
    let packed = steps.run(
        Call::new("scatter_add")
            .with("input", zeros)
            .with("dim", 0)
            .with("index", slots)
            .with("src", positions),
    )?;
    let total = steps.narrow(&counts, 0, length - 1, 1)?;
    let total = steps.count(&total)?;
    steps.narrow(&packed, 0, 0, total)
}

fn nonzero_by_scatter(steps: &mut dyn Steps, call: &Call<Var>) -> Result<Var, Halt> {
    let input = call.operand("input");
    let (places, shape) = (true_places(steps, input)?, &input.meta.shape);
    let column = steps.reshape(&places, &[places.meta.numel(), 1])?;
    let mut row = |sizes: &[usize]| {
        steps.constant(Tensor::new(&[sizes.len()], sizes.iter().map(|&size| size.max(1) as i64).collect()))
    };
    let (strides, sizes) = (row(&shape::strides(shape))?, row(shape)?);
    let quotients = steps.binary("floor_divide", &column, &strides)?;
    steps.binary("remainder", &quotients, &sizes)
}

fn nonzero() -> OpInfo {
    OpInfo::new("nonzero", |s| {
        let x = s.input(Spec::data(DTypes::ALL).usually(Pattern::Sparse))?;
        let count = s.data("input").map(|input| input.to::<bool>().iter().filter(|&&set| set).count());
        s.indices(&[s.counted(count, x.numel()), x.rank()])
    })
    .reference(|call, out| {
        let (input, is_set) = (call.input(), call.input().to::<bool>());
        let coordinates =
            (0..input.numel()).filter(|&i| is_set[i]).flat_map(|i| shape::unravel(i, input.shape()));
        Tensor::new(&out.shape, coordinates.map(|at| at as i64).collect())
    })
    .decomposition(nonzero_by_scatter)
    .variants([Out])
}
