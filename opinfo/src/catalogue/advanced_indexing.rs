//! `index` and `index_put`: a list with, for each leading dim, integers, part of a mask, or `None`.

use opconform_samples::{Call, DType, DTypes, Layout, Meta, Pattern, Shape, Tensor, Value, Variant, shape};

use super::gathering::{take_at, wrapped};
use crate::{
    Halt, OpInfo, Rule, Sample, Size, Spec, Steps, Var, Verdict,
    family::{Flow, wrap},
    rule::OPEN,
};

pub(super) fn ops() -> Vec<OpInfo> {
    vec![index(), index_put()]
}

/// The dims that no index touches, split into those that come before the indices' own and those after.
/// The indices' dims stand where the indexed ones were if those are neighbours, and else in front.
fn open_dims(rank: usize, indexed: &[usize]) -> (Shape, Shape) {
    let together = indexed.windows(2).all(|pair| pair[0] + 1 == pair[1]);
    let split = indexed.first().copied().filter(|_| together).unwrap_or(0);
    ((0..split).collect(), (split..rank).filter(|dim| !indexed.contains(dim)).collect())
}

fn selection_shape(input: &[usize], indexed: &[usize], common: &[usize]) -> Shape {
    let (before, after) = open_dims(input.len(), indexed);
    before
        .iter()
        .map(|&dim| input[dim])
        .chain(common.iter().copied())
        .chain(after.iter().map(|&dim| input[dim]))
        .collect()
}

/// Declares a mask for the next `free` dims or fewer, and returns how many it covers and its count.
fn mask_rule(s: &mut Rule, item: usize, free: &[usize], last: usize) -> Verdict<(usize, usize)> {
    let key = ("indices", item);
    let rank = s
        .given(key)
        .and_then(Value::meta)
        .map_or_else(|| 1 + s.random(free.len()), |mask| mask.rank())
        .clamp(1, free.len());
    let trues = if last == 1 { Size::ANY } else { Size::from(last).or_one() };
    let mask = s.tensor(key, Spec::mask().shape(free[..rank].iter().copied()).trues(trues))?;
    Ok((
        rank,
        s.counted(s.data(key).map(|mask| mask.to::<bool>().iter().filter(|&&on| on).count()), mask.numel()),
    ))
}

/// Declares `input` and `indices`, and returns `input` with the shape of what they select.
fn selection_rule(s: &mut Rule, least: usize) -> Verdict<(Meta, Shape)> {
    let x = s.input(Spec::data(DTypes::ALL).rank(least..))?;
    let count = s.list("indices", least..=x.rank())?;
    let (mut dim, mut indexed, mut common) = (0, Shape::new(), None::<Shape>);
    for item in 0..count {
        let key = ("indices", item);
        // Each later item needs a dim too.
        let free = &x.shape[dim..x.rank() - (count - item - 1)];
        if s.sometimes(key, if item + 1 == count && indexed.is_empty() { 0 } else { 4 }, Value::is_none) {
            s.propose(key, |_| true, |_| Value::None);
            dim += 1;
            continue;
        }
        let so_far = common.clone().unwrap_or_default();
        let (rank, shape) =
            if s.sometimes(key, 3, |index| index.meta().is_some_and(|index| index.dtype == DType::Bool)) {
                let last = so_far.last().copied().unwrap_or(1);
                let (rank, trues) = mask_rule(s, item, free, last)?;
                (rank, Shape::from([if trues >= OPEN && last != 1 { last } else { trues }]))
            } else {
                let spec = Spec::index(-(free[0] as i64)..=free[0] as i64 - 1);
                (1, s.tensor(key, if common.is_some() { spec.broadcasts_with(&so_far) } else { spec })?.shape)
            };
        // A count that is not known yet must come to whatever the others have.
        let settled = |(back, &size): (usize, &usize)| {
            shape.iter().rev().nth(back).copied().filter(|&other| size >= OPEN && other != 1).unwrap_or(size)
        };
        common =
            shape::broadcast(&so_far.iter().rev().enumerate().map(settled).rev().collect::<Shape>(), &shape);
        indexed.extend(dim..dim + rank);
        dim += rank;
    }
    s.spoil(("indices", count), "length", |_| (count == x.rank()).then(|| Sample::ints(&[0])));
    s.tag("no_index", indexed.is_empty());
    s.require("indices", "absent", least == 0 || !indexed.is_empty(), "must hold a tensor")?;
    let shape = selection_shape(&x.shape, &indexed, &common.unwrap_or_default());
    Ok((x, shape))
}

/// The position in `input` of each selected element, and the shape that they form.
fn selection(call: &Call) -> (Vec<usize>, Shape) {
    let (shape, strides) = (call.input().shape(), shape::strides(call.input().shape()));
    let (mut dim, mut indexed, mut parts) = (0, Shape::new(), Vec::new());
    for item in call.arg("indices").items() {
        let Some(index) = item.tensor().map(|operand| &operand.tensor) else {
            dim += 1;
            continue;
        };
        let rank = if index.dtype() == DType::Bool { index.shape().len() } else { 1 };
        let stride = strides[dim + rank - 1];
        parts.push(if index.dtype() == DType::Bool {
            let offsets: Vec<i64> = (0..index.numel())
                .filter(|&i| index.values::<bool>()[i])
                .map(|i| (i * stride) as i64)
                .collect();
            Tensor::new(&[offsets.len()], offsets)
        } else {
            Tensor::new(
                index.shape(),
                index.to::<i64>().iter().map(|&i| (wrap(i, shape[dim]) * stride) as i64).collect(),
            )
        });
        indexed.extend(dim..dim + rank);
        dim += rank;
    }
    let common = parts.iter().fold(Shape::new(), |common, part| {
        shape::broadcast(&common, part.shape()).expect("the rule accepted the call")
    });
    let mut offsets = vec![0; shape::numel(&common)];
    parts.iter().for_each(|part| {
        offsets
            .iter_mut()
            .zip(part.expand(&common).values::<i64>())
            .for_each(|(sum, &offset)| *sum += offset as usize)
    });
    let (before, after) = open_dims(shape.len(), &indexed);
    let [before, after] = [before, after].map(|dims| {
        let (sizes, strides): (Shape, Shape) = dims.iter().map(|&dim| (shape[dim], strides[dim])).unzip();
        shape::positions(&sizes, &strides, 0)
    });
    let starts = before.iter().flat_map(|outer| offsets.iter().map(move |offset| outer + offset));
    (
        starts.flat_map(|start| after.iter().map(move |inner| start + inner)).collect(),
        selection_shape(shape, &indexed, &common),
    )
}

/// As [`selection`], computed by a backend.
fn selection_steps(steps: &mut dyn Steps, call: &Call<Var>) -> Result<Var, Halt> {
    let shape = &call.operand("input").meta.shape;
    let (strides, mut dim, mut indexed) = (shape::strides(shape), 0, Shape::new());
    let mut positions = steps.constant(Tensor::new(&[], vec![0i64]))?;
    let add = |steps: &mut dyn Steps, positions: &Var, index: &Var, dim: usize| {
        let offsets = steps.with_int("mul", index, strides[dim] as i64)?;
        steps.binary("add", positions, &offsets)
    };
    for item in call.arg("indices").items() {
        let columns = match item.tensor() {
            None => vec![None],
            Some(mask) if mask.meta.dtype == DType::Bool => {
                let coordinates = steps.run(Call::new("nonzero").with("input", mask))?;
                let coordinates = steps.cast(&coordinates, DType::I64)?;
                let column = |k: usize| {
                    steps
                        .run(Call::new("select").with("input", &coordinates).with("dim", 1).with("index", k))
                        .map(Some)
                };
                (0..mask.meta.rank()).map(column).collect::<Result<_, _>>()?
            }
            Some(index) => vec![Some(wrapped(steps, index, shape[dim])?)],
        };
        for column in columns {
            if let Some(index) = column {
                positions = add(steps, &positions, &index, dim)?;
                indexed.push(dim);
            }
            dim += 1;
        }
    }
    let ((before, after), common) = (open_dims(shape.len(), &indexed), positions.meta.shape.clone());
    positions = steps.reshape(&positions, &[&common[..], &vec![1; after.len()]].concat())?;
    let trailing = (0..after.len()).chain(after.len() + common.len()..);
    for (&dim, ones) in before.iter().chain(&after).rev().zip(trailing) {
        let all = steps.arange(shape[dim])?;
        let all = steps.reshape(&all, &[&[shape[dim]], &vec![1; ones][..]].concat())?;
        positions = add(steps, &positions, &all, dim)?;
    }
    Ok(positions)
}

/// The lists of indices that both operators are tried with.
fn index_rows() -> Vec<Sample> {
    use Pattern::*;
    let (ints, mask, open) = (Sample::index, Sample::mask, || Value::None);
    let i32s = |shape: &[usize]| Value::from(Meta::new(DType::I32, shape));
    let on = |name, input: &[usize], indices: Vec<Value>| {
        Sample::of(name, input).arg("indices", Value::List(indices))
    };
    let row = |name, indices| on(name, &[3, 4, 5], indices);
    let exactly = |bits: &[bool]| Value::from(Tensor::new(&[bits.len()], bits.to_vec()));
    vec![
        row("one_index_per_dim", vec![ints(&[2]), ints(&[2]), ints(&[2])]),
        row("fewer_indices_than_dims", vec![ints(&[2])]),
        row("0d_index", vec![ints(&[])]),
        row("2d_indices", vec![ints(&[2, 1]), ints(&[2, 1])]),
        row("broadcast_indices", vec![ints(&[2, 1]), ints(&[3]), ints(&[])]),
        row("i32_and_i64", vec![i32s(&[2]), ints(&[2])]),
        row("negative", vec![ints(&[2]), ints(&[2])]).holding("indices", Negative),
        row("negative_i32", vec![i32s(&[2])]).holding("indices", Negative),
        row("both_ends", vec![Sample::ints(&[-3, 2]), Sample::ints(&[3, -4]), Sample::ints(&[-1, 0])]),
        row("negative_after_a_hole", vec![open(), Sample::ints(&[-1, 0, -3])]),
        row("repeated", vec![Sample::ints(&[1, 1, -2, 0]), Sample::ints(&[2, 2, 2, 0])]),
        row("first_dim_open", vec![open(), ints(&[2]), ints(&[2])]),
        row("middle_dim_open", vec![ints(&[2]), open(), ints(&[2])]),
        row("last_dim_open", vec![ints(&[2]), ints(&[2]), open()]),
        on("open_dims_around_and_between", &[2, 3, 4, 5], vec![open(), ints(&[2]), open(), ints(&[2])]),
        row("mask_on_the_first_dim", vec![mask(&[3])]),
        row("mask_on_two_dims", vec![mask(&[3, 4])]),
        row("mask_on_every_dim", vec![mask(&[3, 4, 5])]),
        row("mask_after_a_hole", vec![open(), mask(&[4, 5])]),
        row("mask_with_one_true", vec![mask(&[3, 4])]).holding("indices", Sparse),
        row("mask_all_true", vec![mask(&[3, 4])]).holding("indices", Ones),
        row("mask_all_false", vec![mask(&[3, 4])]).holding("indices", Zeros),
        row("two_masks", vec![exactly(&[true, false, true]), exactly(&[false, true, true, false])]),
        row("mask_and_integers", vec![exactly(&[true, false, true]), open(), Sample::ints(&[-1, 2])]),
        row("i32_and_mask", vec![i32s(&[1]), mask(&[4])]),
        row("broadcast_input", vec![ints(&[2]), ints(&[2])]).laid_out("input", Layout::EXPANDED),
        row("broadcast_input_and_mask", vec![mask(&[3, 4])]).laid_out("input", Layout::EXPANDED),
        row("empty_index", vec![ints(&[0])]),
        row("empty_index_against_one", vec![ints(&[0]), ints(&[1])]),
        on("empty_input", &[3, 0], vec![ints(&[2])]),
        on("empty_input_and_index", &[0, 3], vec![ints(&[0])]),
        on("empty_mask", &[0, 3], vec![mask(&[0])]),
        row("past_the_end", vec![Sample::ints(&[3])]).invalid(),
        row("before_the_start", vec![Sample::ints(&[-4])]).invalid(),
        row("float_index", vec![Sample::data(&[2])]).invalid(),
        row("mask_too_short", vec![mask(&[2])]).invalid(),
        row("indices_do_not_broadcast", vec![ints(&[3]), ints(&[2])]).invalid(),
        row("more_indices_than_dims", vec![ints(&[1]); 4]).invalid(),
    ]
}

fn index() -> OpInfo {
    OpInfo::new("index", |s| {
        let (x, shape) = selection_rule(s, 0)?;
        s.output(x.dtype, &shape)
    })
    .samples(|| {
        let whole =
            |name, count| Sample::of(name, &[3, 4]).arg("indices", Value::List(vec![Value::None; count]));
        [index_rows(), vec![whole("no_indices", 0), whole("only_holes", 2)]].concat()
    })
    .moves(&["input"], |call, _| Flow::picks(selection(call).0))
    .decomposition(|steps, call| {
        let positions = selection_steps(steps, call)?;
        take_at(steps, call.operand("input"), &positions)
    })
}

fn index_put_by_scatter(steps: &mut dyn Steps, call: &Call<Var>) -> Result<Var, Halt> {
    let (input, positions) = (call.operand("input"), selection_steps(steps, call)?);
    let values = steps.expand(call.operand("values"), &positions.meta.shape)?;
    let (flat, index, src) = (steps.flatten(input)?, steps.flatten(&positions)?, steps.flatten(&values)?);
    let write = Call::new(if call.flag("accumulate") { "scatter_add" } else { "scatter" });
    let written =
        steps.run(write.with("input", flat).with("dim", 0).with("index", index).with("src", src))?;
    steps.reshape(&written, &input.meta.shape)
}

fn index_put() -> OpInfo {
    const POOL: &[&str] = &["input", "values"];
    OpInfo::new("index_put", |s| {
        let (x, shape) = selection_rule(s, 1)?;
        s.tensor("values", Spec::data(x.dtype).broadcasts_to(&shape))?;
        s.flag("accumulate", false)?;
        s.works_along(shape::numel(&shape));
        s.output(x.dtype, &x.shape)
    })
    .samples(|| {
        let forms = |row: Sample| {
            let renamed = |suffix: &str| Sample { name: format!("{}.{suffix}", row.name), ..row.clone() };
            let one_value = renamed("one_value").arg("values", Sample::data(&[]));
            if row.valid == Some(false) {
                vec![one_value]
            } else {
                vec![renamed("accumulate").arg("accumulate", true), one_value, row]
            }
        };
        index_rows().into_iter().flat_map(forms).collect()
    })
    .moves(POOL, |call, out| {
        let (places, shape) = selection(call);
        Flow::identity(out).writing(
            places.into_iter().zip(Flow::broadcast(call, POOL, "values", &shape)),
            call.flag("accumulate"),
        )
    })
    .decomposition(index_put_by_scatter)
    .accumulates(Pattern::SmallInts)
    .variants([Variant::InPlace])
}
