//! Operators that change a tensor's shape and leave its elements.

use opconform_samples::{DTypes, Meta, Shape, Value, Variant::*, shape};

use crate::{OpInfo, Rule, Sample, Size, Spec, Values, Verdict, family::Flow};

const INPUT: &[&str] = &["input"];

pub(super) fn ops() -> Vec<OpInfo> {
    let sizes = || Sample::degenerate_pairs("size", |shape| shape.into()).collect();
    let dim0 = || {
        Sample::degenerate("dim0", |row| row.arg("dim", 0))
            .chain(Sample::degenerate("all", |row| row))
            .collect()
    };
    vec![
        same_order("contiguous", |s| any(s).and_then(|x| s.output(x.dtype, &x.shape))).may_alias(),
        same_order("clone", |s| any(s).and_then(|x| s.output(x.dtype, &x.shape))),
        same_order("flatten", flatten_rule).may_alias(),
        same_order("unflatten", unflatten_rule).view(),
        same_order("reshape", |s| reshape_rule(s, "shape", false)).may_alias(),
        same_order("view", |s| reshape_rule(s, "size", true)).samples(sizes).view(),
        same_order("squeeze", squeeze_rule).samples(dim0).view().variants([InPlace]),
        same_order("unsqueeze", unsqueeze_rule)
            .samples(|| Sample::degenerate("dim0", |row| row.arg("dim", 0)).collect())
            .view()
            .variants([InPlace]),
        expand().samples(sizes),
        resize().samples(sizes),
        resize_as(),
        set(),
    ]
}

fn any(s: &mut Rule) -> Verdict<Meta> {
    s.input(Spec::data(DTypes::ALL))
}

/// An operator that keeps the elements in their row-major order.
fn same_order(name: &'static str, rule: fn(&mut Rule) -> Verdict) -> OpInfo {
    OpInfo::new(name, rule)
        .moves(INPUT, |_, out| Flow::identity(out))
        .reference(|call, out| call.input().reshape(&out.shape))
}

/// `sizes` for `count` elements, with a -1 worked out.
fn resolve(sizes: &[i64], count: usize) -> Option<Shape> {
    let known =
        shape::numel(&sizes.iter().filter(|&&size| size != -1).map(|&size| size as usize).collect::<Shape>());
    let missing = sizes.iter().filter(|&&size| size == -1).count();
    let fits =
        if missing == 0 { known == count } else { missing == 1 && known > 0 && count.is_multiple_of(known) };
    fits.then(|| sizes.iter().map(|&size| if size == -1 { count / known } else { size as usize }).collect())
}

/// `shape` with neighbours merged, dims split, and now and then a 1 or a -1.
fn regroup(s: &mut Rule, shape: &[usize]) -> Value {
    let mut sizes: Vec<i64> = Vec::new();
    for size in shape.iter().map(|&size| size as i64) {
        match (s.random(5), sizes.last_mut(), (2..size.min(40)).find(|factor| size % factor == 0)) {
            (0 | 1, Some(last), _) => *last *= size,
            (2, _, Some(factor)) => sizes.extend([factor, size / factor]),
            (3, ..) if shape.len() < 4 => sizes.extend([1, size]),
            _ => sizes.push(size),
        }
    }
    if s.random(4) == 0 {
        sizes.reverse();
    }
    if s.random(3) == 0 && !sizes.is_empty() && !sizes.contains(&0) {
        let at = s.random(sizes.len());
        sizes[at] = -1;
    }
    sizes.into_iter().collect()
}

/// Whether `to` only splits and merges dims that are contiguous with each other.
fn is_viewable(from: &[usize], strides: &[usize], to: &[usize]) -> bool {
    let dims: Vec<(usize, usize)> =
        from.iter().copied().zip(strides.iter().copied()).filter(|&(size, _)| size != 1).collect();
    let leading = |sizes: &mut dyn Iterator<Item = usize>| {
        sizes.fold(vec![1], |counts, size| [&counts[..], &[counts[counts.len() - 1] * size]].concat())
    };
    let (ours, theirs) = (leading(&mut dims.iter().map(|dim| dim.0)), leading(&mut to.iter().copied()));
    from.contains(&0)
        || dims
            .windows(2)
            .zip(&ours[1..])
            .all(|(pair, count)| pair[0].1 == pair[1].0 * pair[1].1 || theirs.contains(count))
}

/// Declares sizes, of which one may be -1, that hold as many elements as `shape`.
fn sizes_rule(s: &mut Rule, name: &'static str, shape: &[usize], least: usize) -> Verdict<Shape> {
    let (ints, count) = (
        |value: &Value| value.items().iter().filter_map(Value::int).collect::<Vec<_>>(),
        shape::numel(shape),
    );
    s.propose(name, |sizes| resolve(&ints(sizes), count).is_some(), |s| regroup(s, shape));
    let sizes =
        (0..s.list(name, least..)?).map(|i| s.int((name, i), -1..=i64::MAX)).collect::<Verdict<Vec<_>>>()?;
    s.spoil(name, "elements", |s| {
        Some(
            [&[-1, -1][..], &[count as i64 + 1], &[-1, count as i64 + 1]][s.random(3)]
                .iter()
                .copied()
                .collect(),
        )
    });
    let resolved = resolve(&sizes, count);
    s.require(
        name,
        "elements",
        resolved.is_some(),
        "must keep the number of elements, with at most one -1 that they settle",
    )?;
    Ok(resolved.unwrap_or_default())
}

fn reshape_rule(s: &mut Rule, name: &'static str, is_view: bool) -> Verdict {
    let x = any(s)?;
    let shape = sizes_rule(s, name, &x.shape, 0)?;
    let viewable =
        !is_view || s.strides("input").is_none_or(|strides| is_viewable(&x.shape, &strides, &shape));
    s.require(name, "strides", viewable, "cannot be reached from `input`'s strides without a copy")?;
    s.output(x.dtype, &shape)
}

fn flatten_rule(s: &mut Rule) -> Verdict {
    let x = any(s)?;
    let (start, end) = (s.dim_or("start_dim", 0, x.rank())?, s.dim_or("end_dim", -1, x.rank())?);
    s.require("end_dim", "order", start <= end, "must not come before `start_dim`")?;
    let (head, tail) = x.shape.split_at((end + 1).min(x.rank()));
    s.output(x.dtype, &[&head[..start], &[shape::numel(&head[start..])], tail].concat())
}

fn unflatten_rule(s: &mut Rule) -> Verdict {
    let x = s.input(Spec::data(DTypes::ALL).rank(1..))?;
    let dim = s.dim("dim", x.rank())?;
    let sizes = sizes_rule(s, "sizes", &x.shape[dim..=dim], 1)?;
    s.output(x.dtype, &[&x.shape[..dim], &sizes, &x.shape[dim + 1..]].concat())
}

fn squeeze_rule(s: &mut Rule) -> Verdict {
    let x = any(s)?;
    let dims =
        if s.usual("dim", Value::None) { s.dims("dim", x.rank(), 0..)? } else { (0..x.rank()).collect() };
    s.output(
        x.dtype,
        &(0..x.rank())
            .filter(|dim| x.shape[*dim] != 1 || !dims.contains(dim))
            .map(|dim| x.shape[dim])
            .collect::<Shape>(),
    )
}

fn unsqueeze_rule(s: &mut Rule) -> Verdict {
    let mut x = any(s)?;
    x.shape.insert(s.dim("dim", x.rank() + 1)?, 1);
    s.output(x.dtype, &x.shape)
}

fn expand() -> OpInfo {
    OpInfo::new("expand", |s| {
        let x = any(s)?;
        let rank = s.list("size", x.rank()..)?;
        let mut shape = Shape::new();
        for dim in 0..rank {
            let (key, own) = (("size", dim), (dim + x.rank()).checked_sub(rank).map(|dim| x.shape[dim]));
            shape.push(match own {
                Some(own) if s.sometimes(key, 5, |size| size.int() == Some(-1)) => {
                    s.int(key, -1..=-1).map(|_| own)?
                }
                Some(own) if own != 1 => s.count(key, own)?,
                _ => s.count(key, Size::ANY.usually(2..=3))?,
            });
        }
        s.output(x.dtype, &shape)
    })
    .moves(INPUT, |call, out| Flow::picks(Flow::broadcast(call, INPUT, "input", &out.shape)))
    .view()
}

/// New elements are uninitialised, and the old ones are kept by storage, not by position.
fn resized(name: &'static str, rule: fn(&mut Rule) -> Verdict) -> OpInfo {
    OpInfo::new(name, rule).reference(|_, _| Values::Unspecified).resizes().variants([InPlace])
}

fn resize() -> OpInfo {
    resized("resize", |s| {
        let x = any(s)?;
        let shape = s.sizes("size")?;
        s.output(x.dtype, &shape)
    })
}

fn resize_as() -> OpInfo {
    resized("resize_as", |s| {
        let x = any(s)?;
        let template = s.tensor("the_template", Spec::data(DTypes::ALL))?;
        s.output(x.dtype, &template.shape)
    })
    .samples(|| Sample::degenerate_pairs("the_template", Sample::data).collect())
}

fn set() -> OpInfo {
    resized("set", |s| {
        let x = any(s)?;
        let source = s.tensor("source", Spec::data(x.dtype))?;
        s.output(x.dtype, &source.shape)
    })
    .samples(|| Sample::degenerate_pairs("source", Sample::data).collect())
    .reference(|call, _| call.tensor("source").clone())
    .may_alias()
}
