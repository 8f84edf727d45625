//! Operators that read or write through one tensor of indices.

use opconform_samples::{Call, DType, DTypes, Meta, Pattern, Shape, Tensor, Value, Variant::*, shape};

use crate::{
    Halt, OpInfo, Rule, Sample, Size, Spec, Steps, Var, Verdict,
    family::{Flow, dim_of, wrap},
};

pub(super) fn ops() -> Vec<OpInfo> {
    vec![
        gather(),
        scatter("scatter", false),
        scatter("scatter_add", true),
        index_select(),
        index_write("index_add", true),
        index_write("index_copy", false),
        index_fill(),
        take(),
        repeat_interleave(),
    ]
}

/// Here a 0-d tensor stands for one of shape [1].
fn at_least_1d(shape: &[usize]) -> Shape {
    if shape.is_empty() { Shape::from([1]) } else { shape.into() }
}

/// `spec` with these dims, or 0-d where that stands for them.
fn with_dims(spec: Spec, sizes: Vec<Size>, least: usize) -> Spec {
    let rank = sizes.len();
    spec.shape(sizes).rank(if rank == 1 && least <= 1 { 0 } else { rank }..=rank)
}

/// Declares `input`, `dim`, and an `index` of the same rank that is no larger in the other dims.
fn lanewise_rule(s: &mut Rule, input: Spec) -> Verdict<(Meta, Meta)> {
    let x = s.input(input)?;
    let (dim, shape) = (s.dim("dim", x.rank())?, at_least_1d(&x.shape));
    let spec = Spec::index(0..=shape[dim] as i64 - 1);
    // PyTorch takes an empty index of any shape.
    if s.given("index").and_then(Value::meta).is_some_and(|index| index.numel() == 0) {
        return Ok((x, s.tensor("index", spec)?));
    }
    let smaller = s.rare("index", |_| true);
    let size = |(d, &size): (usize, &usize)| {
        if d == dim {
            Size::ANY
        } else {
            Size::from(0..=size).usually(if smaller { size.div_ceil(2) } else { size }..=size)
        }
    };
    let index = s.tensor("index", with_dims(spec, shape.iter().enumerate().map(size).collect(), 0))?;
    s.tag(
        "smaller_index",
        at_least_1d(&index.shape)
            .iter()
            .zip(&shape)
            .enumerate()
            .any(|(d, (own, size))| d != dim && own < size),
    );
    Ok((x, index))
}

/// The element of `input` that each element of `index` names.
fn lanewise(call: &Call) -> Vec<usize> {
    let (index, mut strides) = (call.tensor("index"), shape::strides(&at_least_1d(call.input().shape())));
    let dim = dim_of(call, strides.len());
    let stride = std::mem::take(&mut strides[dim]);
    shape::positions(&at_least_1d(index.shape()), &strides, 0)
        .into_iter()
        .zip(index.to::<i64>().iter())
        .map(|(start, &i)| start + i as usize * stride)
        .collect()
}

fn gather() -> OpInfo {
    OpInfo::new("gather", |s| {
        let (x, index) = lanewise_rule(s, Spec::data(DTypes::ALL))?;
        s.output(x.dtype, &index.shape)
    })
    .moves(&["input"], |call, _| Flow::picks(lanewise(call)))
    .variants([Out])
}

pub(super) fn scatter_rule(s: &mut Rule, input: Spec) -> Verdict {
    let (x, index) = lanewise_rule(s, input)?;
    let (larger, shape) = (s.rare("src", |_| true), at_least_1d(&index.shape));
    let sizes =
        shape.iter().map(|&size| Size::from(size..).usually(size..=size + 2 * usize::from(larger))).collect();
    let free = index.numel() == 0 && s.given("src").is_some();
    let src = s.tensor(
        "src",
        if free { Spec::data(x.dtype) } else { with_dims(Spec::data(x.dtype), sizes, shape[0]) },
    )?;
    s.works_along(index.numel());
    s.tag("larger_src", at_least_1d(&src.shape) != shape);
    s.output(x.dtype, &x.shape)
}

/// Each write of a scatter: its place, and its source in the pool of `input` and `src`.
pub(super) fn scattered(call: &Call) -> impl Iterator<Item = (usize, usize)> + use<> {
    let strides = shape::strides(&at_least_1d(call.tensor("src").shape()));
    lanewise(call).into_iter().zip(shape::positions(
        &at_least_1d(call.tensor("index").shape()),
        &strides,
        call.input().numel(),
    ))
}

fn scatter(name: &'static str, accumulate: bool) -> OpInfo {
    let op = OpInfo::new(name, |s| scatter_rule(s, Spec::data(DTypes::ALL)))
        .moves(&["input", "src"], move |call, out| Flow::identity(out).writing(scattered(call), accumulate));
    if accumulate { op.accumulates(Pattern::SmallInts) } else { op }.variants([InPlace, Out])
}

/// The elements of the slices of `shape` along `dim` that `indices` name.
pub(super) fn slices(shape: &[usize], dim: usize, indices: &[i64]) -> Vec<usize> {
    let (outer, size, inner) = (shape::numel(&shape[..dim]), shape[dim], shape::numel(&shape[dim + 1..]));
    let starts =
        (0..outer).flat_map(|row| indices.iter().map(move |&i| (row * size + wrap(i, size)) * inner));
    starts.flat_map(|start| start..start + inner).collect()
}

/// Declares `input`, `dim` and a vector `index`, and returns `input` with the shape of the slices that it names.
fn slices_rule(s: &mut Rule, fills: bool) -> Verdict<(Meta, Shape)> {
    let x = s.input(Spec::data(DTypes::ALL))?;
    let dim = s.dim("dim", x.rank())?;
    let (size, count) = (x.size(dim) as i64, if x.rank() == 0 && !fills { 1.into() } else { Size::ANY });
    let index =
        s.tensor("index", with_dims(Spec::index(if fills { -size } else { 0 }..=size - 1), vec![count], 0))?;
    let mut shape = x.shape.clone();
    shape.get_mut(dim).into_iter().for_each(|size| *size = index.numel());
    Ok((x, shape))
}

fn indexed(call: &Call) -> Vec<usize> {
    let shape = at_least_1d(call.input().shape());
    slices(&shape, dim_of(call, shape.len()), &call.tensor("index").to::<i64>())
}

fn index_select() -> OpInfo {
    OpInfo::new("index_select", |s| slices_rule(s, false).and_then(|(x, shape)| s.output(x.dtype, &shape)))
        .moves(&["input"], |call, _| Flow::picks(indexed(call)))
        .variants([Out])
}

fn index_write(name: &'static str, accumulate: bool) -> OpInfo {
    let op = OpInfo::new(name, |s| {
        let (x, shape) = slices_rule(s, false)?;
        s.tensor("source", Spec::data(x.dtype).shape(shape))?;
        s.works_along(s.given("index").and_then(Value::meta).map_or(0, |index| index.numel()));
        s.output(x.dtype, &x.shape)
    })
    .moves(&["input", "source"], move |call, out| {
        Flow::identity(out).writing(indexed(call).into_iter().zip(out.numel()..), accumulate)
    });
    if accumulate { op.accumulates(Pattern::SmallInts) } else { op }.variants([InPlace, Out])
}

fn index_fill() -> OpInfo {
    OpInfo::new("index_fill", |s| {
        let (x, _) = slices_rule(s, true)?;
        super::creation::fill_value(s, x.dtype)?;
        s.output(x.dtype, &x.shape)
    })
    .moves(&["input", "value"], |call, out| {
        let mut picks: Vec<usize> = (0..out.numel()).collect();
        indexed(call).into_iter().for_each(|place| picks[place] = out.numel());
        Flow::picks(picks)
    })
    .variants([InPlace])
}

/// `index` as i64, with each negative one counted from `size`.
pub(super) fn wrapped(steps: &mut dyn Steps, index: &Var, size: usize) -> Result<Var, Halt> {
    let wide = steps.cast(index, DType::I64)?;
    if !index.meta.dtype.is_signed() {
        return Ok(wide);
    }
    let (negative, from_end) = (steps.with_int("lt", &wide, 0)?, steps.with_int("add", &wide, size as i64)?);
    steps.choose(&negative, &from_end, &wide)
}

/// The elements of `input` at these row-major positions.
pub(super) fn take_at(steps: &mut dyn Steps, input: &Var, positions: &Var) -> Result<Var, Halt> {
    let (flat, index) = (steps.flatten(input)?, steps.flatten(positions)?);
    let taken =
        steps.run(Call::new("index_select").with("input", flat).with("dim", 0).with("index", index))?;
    steps.reshape(&taken, &positions.meta.shape)
}

fn take() -> OpInfo {
    OpInfo::new("take", |s| {
        let x = s.input(Spec::data(DTypes::ALL))?;
        let index = s.tensor("index", Spec::index(-(x.numel() as i64)..=x.numel() as i64 - 1))?;
        s.output(x.dtype, &index.shape)
    })
    .samples(|| Sample::degenerate_pairs("index", Sample::index).collect())
    .moves(&["input"], |call, _| {
        Flow::picks(call.tensor("index").to::<i64>().iter().map(|&i| wrap(i, call.input().numel())).collect())
    })
    .decomposition(|steps, call| {
        let input = call.operand("input");
        let positions = wrapped(steps, call.operand("index"), input.meta.numel())?;
        take_at(steps, input, &positions)
    })
    .variants([Out])
}

fn repeat_interleave_rule(s: &mut Rule) -> Verdict {
    let x = s.input(Spec::data(DTypes::ALL))?;
    let along = s.usual("dim", Value::None);
    let (mut shape, dim) =
        if along { (x.shape.clone(), s.dim("dim", x.rank())?) } else { (Shape::from([x.numel()]), 0) };
    let size = shape.get(dim).copied().unwrap_or(1);
    let total = if s.sometimes("repeats", 2, |repeats| repeats.number().is_some()) {
        s.count("repeats", Size::ANY.usually(2..=3))?.saturating_mul(size)
    } else {
        let repeats =
            s.tensor("repeats", with_dims(Spec::index(0..=i64::MAX), vec![Size::from(size).or_one()], 0))?;
        let sum = s
            .data("repeats")
            .map(|repeats| repeats.to::<i64>().iter().fold(0usize, |sum, &n| sum.saturating_add(n as usize)));
        s.counted(
            sum.map(|sum| sum.saturating_mul(if repeats.numel() == 1 { size } else { 1 }).min(1 << 61)),
            usize::MAX,
        )
    };
    s.require("dim", "0d", !shape.is_empty(), "cannot be given for a 0-d input")?;
    shape[dim] = total;
    s.output(x.dtype, &shape)
}

fn repeat_interleave() -> OpInfo {
    OpInfo::new("repeat_interleave", repeat_interleave_rule)
        .samples(|| {
            vec![
                Sample::of("along_an_empty_dim", &[4, 0]).arg("repeats", 3).arg("dim", 1),
                Sample::of("across_an_empty_dim", &[4, 0]).arg("repeats", 3).arg("dim", 0),
                Sample::of("empty_by_empty", &[0]).arg("repeats", Sample::ints(&[])),
                Sample::of("some_zero_repeats", &[3, 2])
                    .arg("repeats", Sample::ints(&[2, 0, 1]))
                    .arg("dim", 0),
                Sample::of("one_count_for_all", &[3, 2]).arg("repeats", Sample::ints(&[2])).arg("dim", 0),
            ]
        })
        .moves(&["input"], |call, out| {
            let input = call.input();
            let (shape, dim) = if call.arg("dim").is_none() {
                (&[input.numel()][..], 0)
            } else {
                (input.shape(), dim_of(call, out.rank()))
            };
            let repeats = call.arg("repeats").tensor().map_or_else(
                || Tensor::new(&[], vec![call.int("repeats")]),
                |repeats| repeats.tensor.clone(),
            );
            let repeats = repeats.expand(&[shape[dim]]);
            Flow::picks(slices(
                shape,
                dim,
                &(0..)
                    .zip(repeats.iter())
                    .flat_map(|(i, n)| std::iter::repeat_n(i, n.to::<i64>() as usize))
                    .collect::<Vec<i64>>(),
            ))
        })
}
