//! Operators that build a tensor from whole parts of others.

use opconform_samples::{Call, DTypes, Meta, Shape, Value, Variant::*, shape};

use super::views::{self, Place};
use crate::{
    Answer, OpInfo, Rule, Sample, Size, Spec, Verdict,
    family::{Flow, dim_of, wrap},
};

const INPUT: &[&str] = &["input"];

pub(super) fn ops() -> Vec<OpInfo> {
    vec![
        flip(),
        roll(),
        repeat(),
        cat(),
        OpInfo::new("stack", stack_rule).moves(&["tensors"], cat_flow).variants([Out]),
        meshgrid(),
        triangle("tril", |above, diagonal| above <= diagonal),
        triangle("triu", |above, diagonal| above >= diagonal),
        diag_embed(),
        copy(),
        overwrite("select_scatter", views::select_rule, views::selected),
        overwrite("slice_scatter", views::slice_rule, views::sliced),
    ]
}

/// Each element of the result is `input`'s at `source(dim, index)` along each dim.
fn per_axis(input: &[usize], out: &[usize], source: impl Fn(usize, usize) -> usize) -> Flow {
    let strides = shape::strides(input);
    let cross = |starts: Vec<usize>, dim: usize| {
        let offsets: Vec<usize> = (0..out[dim]).map(|i| source(dim, i) * strides[dim]).collect();
        starts.iter().flat_map(|start| offsets.iter().map(move |offset| start + offset)).collect()
    };
    Flow::picks(if out.contains(&0) { Vec::new() } else { (0..out.len()).fold(vec![0], cross) })
}

fn flip() -> OpInfo {
    OpInfo::new("flip", |s| {
        let x = s.input(Spec::data(DTypes::ALL))?;
        s.dims("dims", x.rank(), 0..)?;
        s.output(x.dtype, &x.shape)
    })
    .samples(|| {
        vec![
            Sample::of("two_dims", &[3, 4, 5]).arg("dims", [2, 0]),
            Sample::of("no_dims", &[3, 4]).arg("dims", [0; 0]),
        ]
    })
    .moves(INPUT, |call, out| {
        let dims: Shape = call.ints("dims").map(|dim| wrap(dim, out.rank())).collect();
        per_axis(
            &out.shape,
            &out.shape,
            |dim, i| if dims.contains(&dim) { out.shape[dim] - 1 - i } else { i },
        )
    })
}

fn roll() -> OpInfo {
    OpInfo::new("roll", |s| {
        let x = s.input(Spec::data(DTypes::ALL))?;
        let along =
            s.usual("dims", Value::None) && s.given("dims").is_none_or(|dims| !dims.items().is_empty());
        s.covers("dims", !along || x.rank() > 0, "comes with an input that has dims")?;
        let count = if along { s.list("dims", 1..)? } else { 1 };
        (0..count * usize::from(along)).try_for_each(|i| s.dim(("dims", i), x.rank()).map(drop))?;
        (0..s.list("shifts", count..=count)?).try_for_each(|i| s.any_int(("shifts", i), -9..=9).map(drop))?;
        s.output(x.dtype, &x.shape)
    })
    .moves(INPUT, |call, out| {
        let shape =
            if call.ints("dims").next().is_some() { out.shape.clone() } else { Shape::from([out.numel()]) };
        let shifts =
            || call.ints("dims").chain([0]).map(|dim| wrap(dim, shape.len())).zip(call.ints("shifts"));
        let shift: Vec<i128> = (0..shape.len())
            .map(|dim| shifts().filter(|pair| pair.0 == dim).map(|pair| i128::from(pair.1)).sum())
            .collect();
        per_axis(&shape, &shape, |dim, i| (i as i128 - shift[dim]).rem_euclid(shape[dim] as i128) as usize)
    })
}

fn padded_shape(shape: &[usize], rank: usize) -> Shape {
    std::iter::repeat_n(1, rank - shape.len()).chain(shape.iter().copied()).collect()
}

fn repeat() -> OpInfo {
    OpInfo::new("repeat", |s| {
        let x = s.input(Spec::data(DTypes::ALL))?;
        let mut shape = padded_shape(&x.shape, s.list("repeats", x.rank()..)?);
        for (dim, size) in shape.iter_mut().enumerate() {
            *size = s.count(("repeats", dim), Size::ANY.usually(1..=2))?.saturating_mul(*size).min(1 << 61);
        }
        s.output(x.dtype, &shape)
    })
    .samples(|| vec![Sample::of("no_dims", &[]).arg("repeats", Value::List(Vec::new()))])
    .moves(INPUT, |call, out| {
        let own = padded_shape(call.input().shape(), out.rank());
        per_axis(&own, &out.shape, |dim, i| i % own[dim])
    })
}

fn cat_rule(s: &mut Rule) -> Verdict {
    let count = s.list("tensors", 1..)?;
    let (mut shape, mut dim): (Option<Shape>, usize) = (None, 0);
    for key in (0..count).map(|i| ("tensors", i)) {
        let spec = Spec::data(DTypes::ALL);
        // PyTorch passes over a tensor of shape [0], whatever the others' ranks.
        if s.given(key).and_then(Value::meta).is_some_and(|meta| *meta.shape == [0]) {
            s.tensor(key, spec)?;
            s.tag("skipped_operand", true);
        } else if let Some(shape) = &mut shape {
            shape[dim] += s
                .tensor(
                    key,
                    spec.shape(
                        shape
                            .iter()
                            .enumerate()
                            .map(|(d, &size)| if d == dim { Size::ANY } else { size.into() }),
                    ),
                )?
                .shape[dim];
        } else {
            let first = s.tensor(key, spec.rank(1..))?;
            dim = if s.usual("dim", 0) { s.dim("dim", first.rank())? } else { 0 };
            shape = Some(first.shape);
        }
    }
    s.tag("skipped_operand", false);
    let dtype = s.promote(&["tensors"]);
    s.output(dtype, shape.as_deref().unwrap_or(&[0]))
}

fn cat_flow(call: &Call, out: &Meta) -> Flow {
    let mut picks = Vec::with_capacity(out.numel());
    let rows = if out.numel() == 0 { 0 } else { shape::numel(&out.shape[..dim_of(call, out.rank())]) };
    for row in 0..rows {
        let mut start = 0;
        for count in call.arg("tensors").items().iter().filter_map(|part| Some(part.tensor()?.tensor.numel()))
        {
            picks.extend(start + row * (count / rows)..start + (row + 1) * (count / rows));
            start += count;
        }
    }
    Flow::picks(picks)
}

fn cat() -> OpInfo {
    OpInfo::new("cat", cat_rule)
        .samples(|| {
            let row = |name, shapes: &[&[usize]], dim: i64| {
                Sample::new(name)
                    .arg("tensors", Value::from_iter(shapes.iter().map(|shape| Sample::data(shape))))
                    .arg("dim", dim)
            };
            vec![
                row("one_part", &[&[2, 3]], 1),
                row("empty_part", &[&[2, 3], &[2, 0], &[2, 1]], 1),
                row("empty_vector_is_skipped", &[&[0], &[2, 3]], 1),
                row("many_parts", &[&[2, 1, 3][..]; 130], 1),
                row("no_parts", &[], 0).invalid(),
            ]
        })
        .moves(&["tensors"], cat_flow)
        .variants([Out])
}

fn stack_rule(s: &mut Rule) -> Verdict {
    let count = s.list("tensors", 1..)?;
    let mut shape = s.tensor(("tensors", 0), Spec::data(DTypes::ALL))?.shape;
    (1..count).try_for_each(|i| {
        s.tensor(("tensors", i), Spec::data(DTypes::ALL).shape(shape.iter().copied())).map(drop)
    })?;
    shape.insert(s.dim_or("dim", 0, shape.len() + 1)?, count);
    let dtype = s.promote(&["tensors"]);
    s.output(dtype, &shape)
}

fn meshgrid() -> OpInfo {
    // Which dim of the results the `item`th vector runs along.
    let axis =
        |xy: bool, count: usize, item: usize| if xy && count > 1 && item < 2 { 1 - item } else { item };
    let flow = move |call: &Call, out: &Meta, item: usize| {
        let (dim, parts) =
            (axis(call.text("indexing") == "xy", out.rank(), item), call.arg("tensors").items());
        let start = parts[..item].iter().filter_map(Value::meta).map(|part| part.numel()).sum();
        Flow::strided(
            &out.shape,
            &(0..out.rank()).map(|own| usize::from(own == dim)).collect::<Shape>(),
            start,
        )
    };
    OpInfo::new("meshgrid", move |s| {
        let (count, xy) = (s.list("tensors", 1..)?, s.choice("indexing", &["ij", "xy"])? == "xy");
        s.tag("many_vectors", count > 2);
        let (mut shape, mut dtypes) = (Shape::from_iter(std::iter::repeat_n(0, count)), DTypes::ALL);
        for item in 0..count {
            let vector = s.tensor(("tensors", item), Spec::data(dtypes).rank(0..=1))?;
            (shape[axis(xy, count, item)], dtypes) = (vector.numel(), vector.dtype.into());
        }
        (0..count).try_for_each(|_| s.output(dtypes.plainest(), &shape))
    })
    .moves(&["tensors"], move |call, out| flow(call, out, 0))
    .reference(move |call, out| {
        let pool = Flow::pool(call, &["tensors"], out);
        (0..out.rank()).map(|item| flow(call, out, item).values(&pool, out)).collect::<Answer>()
    })
    .may_alias()
}

/// Keeps the elements for which `keeps(column - row, diagonal)`.
fn triangle(name: &'static str, keeps: fn(i64, i64) -> bool) -> OpInfo {
    OpInfo::new(name, |s| {
        let x = s.input(Spec::data(DTypes::ALL).rank(2..))?;
        if s.usual("diagonal", 0) {
            s.any_int("diagonal", -3..=3)?;
        }
        s.output(x.dtype, &x.shape)
    })
    .samples(|| vec![Sample::of("far_diagonal", &[2, 65539]).arg("diagonal", 65536)])
    .moves(INPUT, move |call, out| {
        let (&[.., rows, columns], diagonal) = (&out.shape[..], call.int("diagonal")) else {
            unreachable!("the rank is at least 2")
        };
        Flow::picks(
            (0..out.numel())
                .map(|i| {
                    if keeps((i % columns) as i64 - (i / columns % rows) as i64, diagonal) {
                        i
                    } else {
                        Flow::ZERO
                    }
                })
                .collect(),
        )
    })
    .variants([InPlace, Out])
}

fn diag_embed() -> OpInfo {
    OpInfo::new("diag_embed", |s| {
        let mut x = s.input(Spec::data(DTypes::ALL).rank(1..))?;
        let (offset, [a, b]) = views::plane_rule(s, x.rank() + 1, [-2, -1])?;
        let side = x.shape.pop().unwrap_or(0) + offset.unsigned_abs() as usize;
        [a.min(b), a.max(b)].into_iter().for_each(|dim| x.shape.insert(dim, side));
        s.output(x.dtype, &x.shape)
    })
    .moves(INPUT, |call, out| {
        let (strides, offset) = views::diagonal(call, shape::strides(&out.shape));
        Flow::picks(vec![Flow::ZERO; out.numel()])
            .writing(shape::positions(call.input().shape(), &strides, offset).into_iter().zip(0..), false)
    })
}

fn copy() -> OpInfo {
    const POOL: &[&str] = &["src", "input"];
    OpInfo::new("copy", |s| {
        let x = s.input(Spec::data(DTypes::ALL))?;
        s.tensor("src", Spec::covering(x.dtype).broadcasts_to(&x.shape))?;
        s.output(x.dtype, &x.shape)
    })
    .moves(POOL, |call, out| Flow::picks(Flow::broadcast(call, POOL, "src", &out.shape)))
    .variants([InPlace])
}

/// `input`, with `src` in place of one of its views.
fn overwrite(
    name: &'static str,
    rule: fn(&mut Rule, Meta) -> Verdict<Meta>,
    place: fn(&Call, Shape) -> Place,
) -> OpInfo {
    OpInfo::new(name, move |s| {
        let x = s.input(Spec::data(DTypes::ALL).rank(1..))?;
        let view = rule(s, x.clone())?;
        s.tensor("src", Spec::covering(x.dtype).shape(view.shape))?;
        s.output(x.dtype, &x.shape)
    })
    .moves(&["input", "src"], move |call, out| {
        let (strides, offset) = place(call, shape::strides(&out.shape));
        Flow::identity(out).writing(
            shape::positions(call.tensor("src").shape(), &strides, offset).into_iter().zip(out.numel()..),
            false,
        )
    })
}
