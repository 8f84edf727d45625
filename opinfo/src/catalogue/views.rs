//! Views that pick or reorder a tensor's elements by strides.

use opconform_samples::{Call, DTypes, Layout, Meta, Shape, Value, shape};

use crate::{
    Answer, OpInfo, Rule, Sample, Size, Spec, Verdict,
    family::{Flow, dim_of, wrap},
};

/// A view's strides and offset, in a contiguous `input`.
pub(super) type Place = (Shape, usize);

pub(super) fn ops() -> Vec<OpInfo> {
    vec![
        strided("narrow", narrow_rule, |call, strides| {
            let dim = dim_of(call, strides.len());
            (strides.clone(), wrap(call.int("start"), call.input().shape()[dim]) * strides[dim])
        }),
        strided("select", select_rule, selected)
            .samples(|| Sample::degenerate("first", |row| row.arg("dim", 0).arg("index", 0)).collect()),
        strided("slice", slice_rule, sliced),
        strided("permute", permute_rule, |call, strides| {
            (call.ints("dims").map(|dim| strides[wrap(dim, strides.len())]).collect(), 0)
        }),
        strided("transpose", transpose_rule, |call, strides| {
            (swapped(strides, ["dim0", "dim1"].map(|name| call.int(name))), 0)
        }),
        strided("t", t_rule, |_, strides| (swapped(strides, [0, -1]), 0)),
        strided("movedim", movedim_rule, |call, strides| {
            let [from, to] = ["source", "destination"]
                .map(|name| call.ints(name).map(|dim| wrap(dim, strides.len().max(1))).collect::<Shape>());
            (moved(&strides, &from, &to), 0)
        }),
        strided("diagonal", diagonal_rule, diagonal),
        strided("unfold", unfold_rule, |call, mut strides| {
            let dim = wrap(call.int("dimension"), strides.len().max(1));
            strides.push(strides.get(dim).copied().unwrap_or(1));
            strides[dim] = strides[dim].wrapping_mul(call.int("step") as usize);
            (strides, 0)
        }),
        strided("as_strided", as_strided_rule, |call, _| {
            (
                call.ints("stride").map(|stride| stride as usize).collect(),
                call.arg("storage_offset").int().unwrap_or(0) as usize,
            )
        })
        .samples(|| {
            let none = || Value::List(Vec::new());
            vec![
                Sample::of("nothing_of_nothing", &[0]).arg("size", [0, 2]).arg("stride", [1, 1]),
                Sample::of("one_element", &[3])
                    .arg("size", none())
                    .arg("stride", none())
                    .arg("storage_offset", 2),
            ]
        }),
        pieces("split", split_rule, |call, size| match call.arg("split_size_or_sections") {
            Value::List(_) => call.ints("split_size_or_sections").map(|length| length as usize).collect(),
            _ => lengths(size, call.int("split_size_or_sections") as usize),
        }),
        pieces("chunk", chunk_rule, |call, size| chunks(size, call.int("chunks") as usize)),
        pieces("unbind", unbind_rule, |_, size| vec![1; size]),
    ]
}

fn strided(
    name: &'static str,
    rule: fn(&mut Rule, Meta) -> Verdict<Meta>,
    place: fn(&Call, Shape) -> Place,
) -> OpInfo {
    let ranks = match name {
        "narrow" | "select" | "slice" => 1..=usize::MAX,
        "diagonal" => 2..=usize::MAX,
        "t" => 0..=2,
        _ => 0..=usize::MAX,
    };
    OpInfo::new(name, move |s| {
        let x = s.input(Spec::data(DTypes::ALL).rank(ranks.clone()))?;
        rule(s, x).and_then(|view| s.output(view.dtype, &view.shape))
    })
    .moves(&["input"], move |call, out| {
        let (strides, offset) = place(call, shape::strides(call.input().shape()));
        Flow::strided(&out.shape, &strides, offset)
    })
    .view()
}

fn narrow_rule(s: &mut Rule, mut x: Meta) -> Verdict<Meta> {
    let dim = s.dim("dim", x.rank())?;
    let size = x.shape[dim];
    // Mostly inside the dim, so that there is room for a length.
    s.propose(
        "start",
        |_| true,
        |s| (s.random(size.min(4)) as i64 - if s.random(4) == 0 { size as i64 } else { 0 }).into(),
    );
    let room = size - wrap(s.int("start", -(size as i64)..=size as i64)?, size);
    x.shape[dim] =
        s.count("length", Size::from(0..=room).usually(room.saturating_sub(2).max(1)..=room.max(1)))?;
    Ok(x)
}

pub(super) fn select_rule(s: &mut Rule, mut x: Meta) -> Verdict<Meta> {
    let size = x.shape.remove(s.dim("dim", x.rank())?) as i64;
    s.int("index", -size..=size - 1).map(|_| x)
}

pub(super) fn selected(call: &Call, mut strides: Shape) -> Place {
    let dim = dim_of(call, strides.len());
    let offset = wrap(call.int("index"), call.input().shape()[dim]) * strides.remove(dim);
    (strides, offset)
}

/// One end of a slice of `size`, as Python takes it.
fn end_of(given: Option<i64>, default: usize, size: usize) -> usize {
    given
        .map_or(default, |at| if at < 0 { (at + size as i64).max(0) as usize } else { size.min(at as usize) })
}

pub(super) fn slice_rule(s: &mut Rule, mut x: Meta) -> Verdict<Meta> {
    let dim = s.dim_or("dim", 0, x.rank())?;
    let size = x.shape[dim];
    let mut end = |name, default: usize, usual| {
        Ok(end_of(s.usual(name, Value::None).then(|| s.any_int(name, usual)).transpose()?, default, size))
    };
    let (start, end) = (end("start", 0, -1..=2)?, end("end", size, -2..=size.min(4) as i64 + 1)?);
    let step = if s.optional("step", 1) { s.int("step", 1..=i64::MAX)? } else { 1 };
    x.shape[dim] = end.saturating_sub(start).div_ceil(step as usize);
    Ok(x)
}

pub(super) fn sliced(call: &Call, mut strides: Shape) -> Place {
    let dim = dim_of(call, strides.len());
    let offset = end_of(call.arg("start").int(), 0, call.input().shape()[dim]) * strides[dim];
    strides[dim] *= call.int("step").min(Rule::HUGE) as usize;
    (strides, offset)
}

fn permute_rule(s: &mut Rule, x: Meta) -> Verdict<Meta> {
    let dims = s.dims("dims", x.rank(), x.rank()..=x.rank())?;
    Ok(Meta { shape: dims.iter().map(|&dim| x.shape[dim]).collect(), ..x })
}

fn swapped(mut items: Shape, dims: [i64; 2]) -> Shape {
    let [a, b] = dims.map(|dim| wrap(dim, items.len().max(1)));
    if a != b {
        items.swap(a, b);
    }
    items
}

fn transpose_rule(s: &mut Rule, x: Meta) -> Verdict<Meta> {
    let dims = [s.dim("dim0", x.rank())? as i64, s.dim("dim1", x.rank())? as i64];
    Ok(Meta { shape: swapped(x.shape, dims), ..x })
}

fn t_rule(_: &mut Rule, x: Meta) -> Verdict<Meta> {
    Ok(Meta { shape: swapped(x.shape, [0, -1]), ..x })
}

fn moved(items: &[usize], from: &[usize], to: &[usize]) -> Shape {
    let mut rest = (0..items.len()).filter(|dim| !from.contains(dim));
    (0..items.len())
        .filter_map(|dim| {
            Some(items[to.iter().position(|&to| to == dim).map(|i| from[i]).or_else(|| rest.next())?])
        })
        .collect()
}

fn movedim_rule(s: &mut Rule, x: Meta) -> Verdict<Meta> {
    let from = s.dims("source", x.rank(), 0..)?;
    let to = s.dims("destination", x.rank(), from.len()..=from.len())?;
    Ok(Meta { shape: moved(&x.shape, &from, &to), ..x })
}

/// Declares `offset`, and two different dims of a tensor of `rank`.
pub(super) fn plane_rule(s: &mut Rule, rank: usize, defaults: [i64; 2]) -> Verdict<(i64, [usize; 2])> {
    let offset =
        if s.usual("offset", 0) { s.any_int("offset", -2..=2)?.clamp(-Rule::HUGE, Rule::HUGE) } else { 0 };
    let dims = [s.dim_or("dim1", defaults[0], rank)?, s.dim_or("dim2", defaults[1], rank)?];
    s.require("dim2", "repeat", dims[0] != dims[1], "must differ from `dim1`")?;
    Ok((offset, dims))
}

fn diagonal_rule(s: &mut Rule, x: Meta) -> Verdict<Meta> {
    let (offset, [down, across]) = plane_rule(s, x.rank(), [0, 1])?;
    let length = (x.shape[down] as i64 + offset.min(0)).min(x.shape[across] as i64 - offset.max(0)).max(0);
    let others = (0..x.rank()).filter(|dim| ![down, across].contains(dim)).map(|dim| x.shape[dim]);
    Ok(Meta::new(x.dtype, &others.chain([length as usize]).collect::<Shape>()))
}

pub(super) fn diagonal(call: &Call, strides: Shape) -> Place {
    let ([down, across], offset) =
        (["dim1", "dim2"].map(|name| wrap(call.int(name), strides.len())), call.int("offset"));
    let others = (0..strides.len()).filter(|dim| ![down, across].contains(dim)).map(|dim| strides[dim]);
    let start = strides[if offset < 0 { down } else { across }]
        * offset.unsigned_abs().min(Rule::HUGE as u64) as usize;
    (others.chain([strides[down] + strides[across]]).collect(), start)
}

fn unfold_rule(s: &mut Rule, mut x: Meta) -> Verdict<Meta> {
    let dim = s.dim("dimension", x.rank())?;
    let room = x.size(dim);
    let (size, step) =
        (s.count("size", Size::from(0..=room).usually(1..=3))?, s.int("step", 1..=i64::MAX)? as usize);
    s.covers("step", x.rank() > 0 || size <= 1, "slides over one element")?;
    x.shape.get_mut(dim).into_iter().for_each(|count| *count = (room - size) / step + 1);
    x.shape.push(size);
    Ok(x)
}

fn as_strided_rule(s: &mut Rule, x: Meta) -> Verdict<Meta> {
    let is_view =
        s.given("input").and_then(Value::tensor).is_some_and(|input| input.layout.intersects(Layout::VIEWS));
    s.covers("input", !is_view, "is its whole storage")?;
    let rank = s.list("size", 0..)?;
    let shape: Shape =
        (0..rank).map(|dim| s.count(("size", dim), Size::ANY.usually(1..=3))).collect::<Verdict<_>>()?;
    s.list("stride", rank..=rank)?;
    let mut reach = if s.optional("storage_offset", Value::None) {
        s.int("storage_offset", 0..=i64::MAX)? as usize
    } else {
        0
    };
    for (dim, size) in shape.iter().enumerate() {
        reach = reach.saturating_add(
            size.saturating_sub(1).saturating_mul(s.int(("stride", dim), 0..=i64::MAX)? as usize),
        );
    }
    s.require(
        "size",
        "fit",
        shape.contains(&0) || reach < x.numel(),
        "and `stride` must stay inside the storage",
    )?;
    Ok(Meta { shape, ..x })
}

fn lengths(size: usize, each: usize) -> Vec<usize> {
    if size == 0 { vec![0] } else { (0..size).step_by(each).map(|start| each.min(size - start)).collect() }
}

fn chunks(size: usize, count: usize) -> Vec<usize> {
    if size == 0 { vec![0; count] } else { lengths(size, size.div_ceil(count)) }
}

/// The most outputs of one call.
const MAX_PIECES: usize = 1024;

fn split_rule(s: &mut Rule, size: usize) -> Verdict<Vec<usize>> {
    const NAME: &str = "split_size_or_sections";
    if !s.rare(NAME, |sections| matches!(sections, Value::List(_))) {
        let each = s.count(NAME, Size::from(size.min(1)..).usually(size / 4 + 1..=size / 2 + 1))?;
        return s
            .covers(NAME, size / each.max(1) <= MAX_PIECES, "gives at most 1,024 pieces")
            .map(|()| lengths(size, each));
    }
    let adds_up = |sections: &Value| {
        sections.items().iter().filter_map(Value::int).map(i128::from).sum::<i128>() == size as i128
    };
    s.propose(NAME, adds_up, |s| {
        let (first, second) = (s.random(size + 1), s.random(size + 1));
        [first.min(second), first.abs_diff(second), size - first.max(second)].into()
    });
    let lengths = (0..s.list(NAME, 0..)?).map(|i| s.count((NAME, i), ..)).collect::<Verdict<Vec<_>>>()?;
    s.spoil((NAME, lengths.len()), "sum", |_| Some(1.into()));
    s.require(NAME, "sum", s.given(NAME).is_some_and(adds_up), "must add up to the size of the dim")
        .map(|()| lengths)
}

fn chunk_rule(s: &mut Rule, size: usize) -> Verdict<Vec<usize>> {
    let count = s.count("chunks", Size::from(1..).usually(2..=4))?;
    s.tag("uneven", size == 0 || !size.is_multiple_of(count));
    s.covers("chunks", count <= MAX_PIECES, "is at most 1,024").map(|()| chunks(size, count))
}

fn unbind_rule(s: &mut Rule, size: usize) -> Verdict<Vec<usize>> {
    s.covers("dim", size <= MAX_PIECES, "has at most 1,024 slices").map(|()| vec![1; size])
}

/// Consecutive slices of `dim`, each an output. `rule` and `lengths` both give their lengths, from the dim's.
fn pieces(
    name: &'static str,
    rule: fn(&mut Rule, usize) -> Verdict<Vec<usize>>,
    lengths: fn(&Call, usize) -> Vec<usize>,
) -> OpInfo {
    let piece = move |x: &Meta, dim: usize, length: usize| {
        let size = |(d, &size): (usize, &usize)| {
            if d == dim { (name != "unbind").then_some(length) } else { Some(size) }
        };
        Meta { dtype: x.dtype, shape: x.shape.iter().enumerate().filter_map(size).collect() }
    };
    let flows = move |call: &Call| {
        let (x, mut start) = (call.input().meta(), 0);
        let (dim, strides) = (dim_of(call, x.rank()), shape::strides(&x.shape));
        lengths(call, x.shape[dim]).into_iter().map(move |length| {
            let mut sizes = x.shape.clone();
            (sizes[dim], start) = (length, start + length);
            (Flow::strided(&sizes, &strides, (start - length) * strides[dim]), piece(&x, dim, length))
        })
    };
    OpInfo::new(name, move |s| {
        let x = s.input(Spec::data(DTypes::ALL).rank(1..))?;
        let dim = s.dim_or("dim", 0, x.rank())?;
        rule(s, x.shape[dim])?
            .into_iter()
            .try_for_each(|length| s.output(x.dtype, &piece(&x, dim, length).shape))
    })
    .moves(&["input"], move |call, _| flows(call).next().expect("a gradient has an output").0)
    .reference(move |call, _| {
        flows(call).map(|(flow, out)| flow.values(call.input(), &out)).collect::<Answer>()
    })
    .view()
}
