//! Padding an image, and moving its elements between channels and places.

use opconform_samples::{Call, DType, DTypes, Meta, Pattern, Shape, Value, shape};

use crate::{
    OpInfo, Rule, Sample, Size, Spec, Verdict,
    family::{Flow, Slide, per_dim, sides},
};

const INPUT: &[&str] = &["input"];

pub(super) fn ops() -> Vec<OpInfo> {
    vec![
        OpInfo::new("pad", pad_rule).moves(&["input", "value"], padded),
        OpInfo::new("im2col", im2col_rule).moves(INPUT, |call, _| {
            Flow::picks(
                columns(call, call.input().shape()).map(|source| source.unwrap_or(Flow::ZERO)).collect(),
            )
        }),
        OpInfo::new("fold", fold_rule).accumulates(Pattern::SmallInts).moves(INPUT, |call, out| {
            let writes =
                columns(call, &out.shape).enumerate().filter_map(|(source, place)| Some((place?, source)));
            Flow::picks(vec![Flow::ZERO; out.numel()]).writing(writes, true)
        }),
        pixel_shuffle(),
        pixel_unshuffle(),
    ]
}

fn pad_rule(s: &mut Rule) -> Verdict {
    let mode = s.choice("mode", &["constant", "constant", "reflect", "replicate", "circular"])?;
    let mut x = s.input(if mode == "constant" {
        Spec::data(DTypes::ALL)
    } else {
        Spec::covering(DTypes::NUMBERS).rank(2..=5)
    })?;
    let rank = x.rank();
    let (least, most) = if mode == "constant" { (0, rank) } else { (rank.max(3) - 2, (rank - 1).min(3)) };
    s.propose(
        "pad",
        |pad| pad.items().len() % 2 == 0 && (least..=most).contains(&(pad.items().len() / 2)),
        |s| {
            let dims = least.max(1).min(most) + s.random(most + 1 - least.max(1).min(most));
            (0..2 * dims)
                .map(|_| s.random(4) as i64 - i64::from(mode == "constant" && s.random(4) == 0))
                .collect()
        },
    );
    let count = s.list("pad", 2 * least..=2 * most)?;
    s.spoil(("pad", count), "length", |_| Some(1.into()));
    s.require("pad", "length", count % 2 == 0, "must have two items for each padded dim")?;
    let unbatched = rank == count / 2 + 1;
    s.covers(
        "input",
        mode == "constant" || !x.shape[usize::from(!unbatched)..].contains(&0),
        "is empty in its batch dim only",
    )?;
    for (pair, size) in x.shape.iter_mut().rev().take(count / 2).enumerate() {
        let own = *size as i64;
        let most = if mode == "reflect" {
            own - 1
        } else if mode == "circular" {
            own
        } else {
            i64::MAX
        };
        let mut side = |item: usize, least: i64| {
            s.covers(
                "pad",
                mode == "constant" || s.given(("pad", item)).and_then(Value::int).is_none_or(|pad| pad >= 0),
                "adds to a mode other than constant",
            )?;
            s.int(("pad", item), if mode == "constant" { least } else { i64::MIN }..=most)
                .map(|pad| pad.min(Rule::HUGE))
        };
        let before = side(2 * pair, -own)?;
        *size = (own + before + side(2 * pair + 1, -own - before.min(0))?) as usize;
    }
    if mode == "constant" && s.optional("value", Value::None) {
        s.scalar("value", x.dtype)?;
    }
    s.output(x.dtype, &x.shape)
}

fn padded(call: &Call, out: &Meta) -> Flow {
    let (input, pad): (_, Vec<i64>) = (call.input(), call.ints("pad").collect());
    let axis = |dim: usize| {
        let (size, before) =
            (input.shape()[dim] as i64, pad.get(2 * (out.rank() - 1 - dim)).copied().unwrap_or(0));
        let source = |i: i64| match call.text("mode") {
            _ if (0..size).contains(&i) => Some(i),
            "reflect" => Some(if i < 0 { -i } else { 2 * (size - 1) - i }),
            "replicate" => Some(i.clamp(0, size - 1)),
            "circular" => Some(i.rem_euclid(size)),
            _ => None,
        };
        (size as usize, (0..out.shape[dim] as i64).map(|i| source(i - before)).collect::<Vec<_>>())
    };
    let outside = if call.arg("value").is_none() { Flow::ZERO } else { input.numel() };
    Flow::picks((0..out.rank()).map(axis).fold(vec![0], |rows: Vec<usize>, (size, sources)| {
        let pick = |row: usize, i: Option<i64>| {
            i.filter(|_| row != outside).map_or(outside, |i| row * size + i as usize)
        };
        rows.iter().flat_map(|&row| sources.iter().map(move |&i| pick(row, i))).collect()
    }))
}

/// Declares the windows over an image of these `sizes`, and returns how many taps each has and how many there are.
fn blocks_rule(s: &mut Rule, sizes: &[usize]) -> Verdict<(usize, usize)> {
    let kernel = s.per_dim("kernel_size", 2, 1, |_| i64::MAX)?;
    let dilation = s.optional_per_dim("dilation", 2, 1, |_| i64::MAX)?;
    let padding = s.optional_per_dim("padding", 2, 0, |_| i64::MAX)?;
    let stride = s.optional_per_dim("stride", 2, 1, |_| i64::MAX)?;
    let slide = |dim: usize| Slide {
        size: sizes[dim],
        kernel: kernel[dim],
        stride: stride[dim],
        dilation: dilation[dim],
        before: padding[dim],
    };
    let count = slide(0).count(false).saturating_mul(slide(1).count(false));
    Ok((shape::numel(&kernel), count))
}

fn require_windows(s: &mut Rule, count: usize) -> Verdict {
    s.require("kernel_size", "fit", count > 0, "must fit in the padded image")
}

fn im2col_rule(s: &mut Rule) -> Verdict {
    let x = s.input(Spec::covering(DTypes::FLOATS.union(DType::Bool.into())).image((1..).into(), 2))?;
    let ((taps, count), (batch, image)) =
        (blocks_rule(s, sides(&x.shape, 2))?, x.shape.split_at(x.rank() - 3));
    require_windows(s, count)?;
    s.output(x.dtype, &[batch, &[image[0].saturating_mul(taps), count]].concat())
}

fn fold_rule(s: &mut Rule) -> Verdict {
    s.propose(
        "output_size",
        |_| true,
        |s| (0..2).map(|dim| s.free_size("output_size", dim, Size::from(1..).usually(3..=7))).collect(),
    );
    let sizes = s.per_dim("output_size", 2, 1, |_| i64::MAX)?;
    let (taps, count) = blocks_rule(s, &sizes)?;
    let x = s.input(
        Spec::covering(DTypes::FLOATS)
            .rank(2..=3)
            .ending([Size::from(1..).multiple_of(taps), count.max(1).into()]),
    )?;
    require_windows(s, count)?;
    s.output(x.dtype, &[&x.shape[..x.rank() - 2], &[x.shape[x.rank() - 2] / taps], &sizes].concat())
}

/// For each element of the columns of an image of `shape`, the image's element or `None` in the padding.
fn columns(call: &Call, shape: &[usize]) -> impl Iterator<Item = Option<usize>> + use<> {
    let (kernel, area) = (per_dim(call, "kernel_size", 2), shape::numel(sides(shape, 2)));
    let slides = Slide::each(call, sides(shape, 2), &kernel);
    let windows = Slide::windows(&slides, &[slides[0].count(false), slides[1].count(false)]);
    let (taps, count) = (shape::numel(&kernel), windows.len());
    (0..shape::numel(shape) / area * taps * count)
        .map(move |i| Some(i / (taps * count) * area + windows[i % count][i / count % taps].0?))
}

/// The elements of `input`, seen in `shape` with its dims in this order.
fn permuted<const N: usize>(shape: [usize; N], order: [usize; N]) -> Flow {
    let strides = shape::strides(&shape);
    Flow::strided(&order.map(|dim| shape[dim]), &order.map(|dim| strides[dim]), 0)
}

/// Declares a factor and an image whose last dims are multiples of the `powers` of it.
fn pixels_rule(s: &mut Rule, name: &'static str, powers: [u32; 3]) -> Verdict<(Meta, usize)> {
    let factor = s.int(name, 1..=i64::MAX)?.min(Rule::HUGE) as usize;
    Ok((
        s.input(
            Spec::data(DTypes::ALL).ending(powers.map(|power| Size::ANY.multiple_of(factor.pow(power)))),
        )?,
        factor,
    ))
}

fn pixel_shuffle() -> OpInfo {
    OpInfo::new("pixel_shuffle", |s| {
        let (x, r) = pixels_rule(s, "upscale_factor", [2, 0, 0])?;
        let (batch, &[channels, height, width]) = x.shape.split_last_chunk().expect("the rank is at least 3");
        s.output(x.dtype, &[batch, &[channels / r / r, height * r, width * r]].concat())
    })
    .samples(|| vec![Sample::of("doubling", &[2, 8, 3, 5]).arg("upscale_factor", 2)])
    .moves(INPUT, |call, out| {
        let (r, (planes, sides)) = (call.int("upscale_factor") as usize, out.shape.split_at(out.rank() - 2));
        permuted([shape::numel(planes), r, r, sides[0] / r, sides[1] / r], [0, 3, 1, 4, 2])
    })
}

fn pixel_unshuffle() -> OpInfo {
    OpInfo::new("pixel_unshuffle", |s| {
        let (x, r) = pixels_rule(s, "downscale_factor", [0, 1, 1])?;
        let (batch, &[channels, height, width]) = x.shape.split_last_chunk().expect("the rank is at least 3");
        s.output(x.dtype, &[batch, &[channels.saturating_mul(r * r), height / r, width / r]].concat())
    })
    .samples(|| vec![Sample::of("halving", &[2, 3, 4, 6]).arg("downscale_factor", 2)])
    .moves(INPUT, |call, out| {
        let (r, sides): (_, Shape) = (call.int("downscale_factor") as usize, sides(&out.shape, 2).into());
        permuted(
            [shape::numel(&call.input().shape()[..out.rank() - 2]), sides[0], r, sides[1], r],
            [0, 2, 4, 1, 3],
        )
    })
}
