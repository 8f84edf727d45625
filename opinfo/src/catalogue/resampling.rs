//! Reading an image between its elements.

use opconform_samples::{Call, DType, DTypes, Meta, Pattern, Value, shape};

use crate::{
    Gradients, OpInfo, Real, Rule, Sample, Size, Spec, Sum, Values, Verdict,
    family::{Flow, Tap, windows},
};

pub(super) fn ops() -> Vec<OpInfo> {
    vec![interpolate(), grid_sample()]
}

/// The elements, of `size`, that a linear blend at `at` may read: each one's index and its distance from `at`.
fn neighbours(at: Real, size: usize) -> impl Iterator<Item = (usize, Real)> {
    let (first, last) = ((at.lo.ceil() - 1.0).max(0.0), (at.hi.floor() + 2.0).min(size as f64));
    (first as usize..last as usize).map(move |i| (i, at.monotonic(|at| at - i as f64).rounded()))
}

fn tent(distance: Real) -> Real {
    distance
        .abs()
        .monotonic(|distance| 1.0 - distance)
        .within(distance.exactly(1.0).rounded().hi - 1.0)
        .clamp(0.0, 1.0)
}

/// One term of a blend. A kernel may leave out an element of weight zero, or take an edge twice.
fn weighted(x: Real, weight: Real) -> Real {
    let term = if x.is_finite() { x * weight } else { (x * weight).or(x.exactly(f64::NAN)) };
    if weight.lo <= 0.0 && weight.hi >= 0.0 { term.or_zero() } else { term }
}

fn interpolate_rule(s: &mut Rule) -> Verdict {
    let mut x = s.input(Spec::covering(DTypes::FLOATS).rank(3..=5))?;
    let (dims, linear) = (x.rank() - 2, ["linear", "bilinear", "trilinear"][x.rank() - 3]);
    let others = ["bicubic", "area"].map(Value::from);
    s.covers("mode", s.given("mode").is_none_or(|mode| !others.contains(mode)), "is nearest or linear")?;
    if s.choice("mode", &["nearest", linear, "nearest-exact", linear])? == linear {
        if s.given("align_corners") != Some(&Value::None) {
            s.flag("align_corners", false)?;
        }
    } else {
        let aligns = s.given("align_corners").is_some_and(|align| *align == true.into());
        s.spoil("align_corners", "mode", |_| Some(true.into()));
        s.require("align_corners", "mode", !aligns, "needs a linear mode")?;
    }
    s.require("input", "empty", !x.shape[1..].contains(&0), "may be empty in its batch dim only")?;
    let scaled = s.optional("scale_factor", Value::None);
    let name = if scaled { "scale_factor" } else { "size" };
    if scaled {
        s.propose(name, |_| true, |s| [2.0, 0.5, 1.5, 3.0][s.random(4)].into());
        s.propose("size", Value::is_none, |_| Value::None);
    }
    let recomputes = s.flag("recompute_scale_factor", false)?;
    s.require("recompute_scale_factor", "alone", scaled || !recomputes, "needs a `scale_factor`")?;
    let sized = s.usual("size", Value::None);
    s.spoil("size", "alone", |_| Some(if scaled { 2.into() } else { Value::None }));
    s.require("size", "alone", sized != scaled, "or `scale_factor` must be given, and not both")?;
    if sized && s.given(name).is_none() && s.random(2) == 0 {
        let factor = 1 + s.random(3);
        s.propose(name, |_| true, |_| x.shape[2..].iter().map(|size| size * factor).collect());
    }
    let count = if s.given(name).is_some_and(|size| size.number().is_some()) {
        1
    } else {
        s.list(name, dims..=dims)?
    };
    let before = x.shape.clone();
    for (dim, size) in x.shape[2..].iter_mut().enumerate() {
        let factor = s.given((name, dim % count)).and_then(Value::number).map_or(0.0, |factor| factor.to());
        *size = if scaled {
            (*size as f64 * factor).min(1e18) as usize
        } else {
            s.count((name, dim % count), Size::from(1..).usually(2..=9))?
        };
    }
    s.require("scale_factor", "range", !x.shape[2..].contains(&0), "must leave some of each dim")?;
    s.tag("same_size", x.shape == before);
    s.output(x.dtype, &x.shape)
}

/// Where along `dim` of the input each element of the result lies.
fn coordinates(call: &Call, out: &Meta, dim: usize) -> impl Iterator<Item = Real> + use<> {
    let (size, count, mode) = (call.input().shape()[dim] as f64, out.shape[dim], call.text("mode"));
    let factor = call
        .arg("scale_factor")
        .items()
        .iter()
        .cycle()
        .nth(dim - 2)
        .and_then(Value::number)
        .filter(|_| !call.flag("recompute_scale_factor"));
    let (step, before, after) = match mode {
        _ if *call.arg("align_corners") == true.into() => {
            ((size - 1.0) / (count as f64 - 1.0).max(1.0), 0.0, 0.0)
        }
        _ => {
            let step = factor.map_or(size / count as f64, |factor| 1.0 / factor.to::<f64>());
            (
                step,
                if mode == "nearest" { 0.0 } else { 0.5 },
                if mode.starts_with("nearest") { 0.0 } else { 0.5 },
            )
        }
    };
    // An index is found in f32 whatever the data is.
    let dtype = if mode.starts_with("nearest") { DType::F32 } else { out.dtype };
    (0..count).map(move |i| {
        let (i, exact) = (Real::new(i as f64 + before, dtype), (i as f64 + before) * step - after);
        let rounds = DType::F32.round(step) != step || DType::F32.round(exact + after) != exact + after;
        if rounds { (i * step).rounded() - after } else { i.exactly(exact) }.clamp(0.0, size - 1.0)
    })
}

/// For each element of the result, the elements of `input` that `taps` gives along each dim, crossed.
fn resample<W: Copy>(
    call: &Call,
    out: &Meta,
    taps: fn(Real, usize) -> Vec<Tap<W>>,
    times: fn(W, W) -> W,
    mut visit: impl FnMut(usize, usize, W),
) {
    let sizes = call.input().shape();
    let axes = (2..out.rank())
        .map(|dim| (sizes[dim], coordinates(call, out, dim).map(|at| taps(at, sizes[dim])).collect()));
    let (windows, area) = (windows(axes, times), shape::numel(&sizes[2..]));
    for place in 0..out.numel() {
        let window = windows[place % windows.len()].iter().filter_map(|&(tap, weight)| Some((tap?, weight)));
        window.for_each(|(i, weight)| visit(place, place / windows.len() * area + i, weight));
    }
}

/// Where rounding may put a coordinate on either side of an edge, both elements are right.
fn nearest(call: &Call, out: &Meta) -> Flow {
    let mut writes = Vec::new();
    let taps = |at: Real, _| (at.lo as usize..=at.hi as usize).map(|i| (Some(i), ())).collect();
    resample(call, out, taps, |(), ()| (), |place, source, ()| writes.push((place, source)));
    Flow::picks(vec![0; out.numel()]).writing(writes, false)
}

fn blend(call: &Call, out: &Meta, visit: impl FnMut(usize, usize, Real)) {
    resample(
        call,
        out,
        |at, size| neighbours(at, size).map(|(i, distance)| (Some(i), tent(distance))).collect(),
        |a, b| a * b,
        visit,
    );
}

fn interpolate() -> OpInfo {
    let is_nearest = |call: &Call| call.text("mode").starts_with("nearest");
    OpInfo::new("interpolate", interpolate_rule)
        .samples(|| {
            vec![
                Sample::of("ends_of_a_long_line", &[1, 1, 65539])
                    .arg("size", 2)
                    .arg("mode", "linear")
                    .arg("align_corners", true),
                Sample::of("long_batch", &[65539, 1, 1]).arg("size", 2),
            ]
        })
        .reference(move |call, out| {
            if is_nearest(call) {
                return nearest(call, out).values(call.input(), out);
            }
            let (x, mut sums) = (call.input().to::<f64>(), vec![Sum::default(); out.numel()]);
            blend(call, out, |place, i, weight| {
                sums[place].add(weighted(Real::new(x[i], out.dtype), weight))
            });
            sums.iter().map(|sum| sum.total(out.dtype)).collect::<Vec<_>>().into()
        })
        .gradient(&["input"], move |call, out, gradients| {
            if is_nearest(call) {
                return nearest(call, out).backward(call, &["input"], gradients);
            }
            let leaf = gradients.leaf("input");
            blend(call, out, |place, i, weight| {
                gradients.add(leaf, i, gradients.incoming[place] * weight.saved_like(gradients.incoming[0]))
            });
        })
}

fn grid_rule(s: &mut Rule) -> Verdict {
    let x = s.input(Spec::covering(DTypes::FLOATS).image(Size::ANY, 2).rank(4..=4).uncovered("rank"))?;
    let side = Size::ANY.usually(2..=4);
    let grid = s.tensor(
        "grid",
        Spec::data(x.dtype).shape([x.shape[0].into(), side, side, 2.into()]).usually(Pattern::Unit),
    )?;
    s.covers("mode", s.given("mode") != Some(&"bicubic".into()), "is bilinear or nearest")?;
    s.choice("mode", &["bilinear", "bilinear", "nearest"])?;
    s.choice("padding_mode", &["zeros", "border", "reflection"])?;
    s.flag("align_corners", false)?;
    s.covers(
        "grid",
        s.data("grid").is_none_or(|grid| grid.iter().all(|at| at.to::<f64>().abs() < 1e4)),
        "is finite and under 10,000",
    )?;
    s.output(x.dtype, &[x.shape[0], x.shape[1], grid.shape[1], grid.shape[2]])
}

/// The elements along one dim that a grid value reads: each one's index, weight, and that weight's slope.
fn grid_taps(call: &Call, value: Real, size: usize) -> Vec<(usize, Real, Real)> {
    let (last, margin) = (size as f64 - 1.0, if call.flag("align_corners") { 0.0 } else { 0.5 });
    let (half, zero, one) = (last / 2.0 + margin, value.exactly(0.0), value.exactly(1.0));
    let (mut at, mut slope) =
        (((value + 1.0) * half - margin).or(value * half + last / 2.0), value.constant(half));
    if call.text("padding_mode") == "reflection" && half > 0.0 {
        let turns = (at + margin).per(2.0 * half);
        let folded = turns
            .exactly((turns.value - 2.0 * (turns.value / 2.0).round()).abs())
            .within(turns.hi - turns.lo);
        let direction = if turns.lo.floor() < turns.hi.floor() {
            one.or(-one)
        } else {
            one.exactly(1.0 - 2.0 * turns.value.floor().rem_euclid(2.0))
        };
        (at, slope) = (folded * (2.0 * half) - margin, slope * direction);
    }
    if call.text("padding_mode") != "zeros" {
        (at, slope) = (at.clamp(0.0, last), slope * at.split(0.0, zero, at.split(last, one, zero)));
    }
    let tap = |(i, distance): (usize, Real)| match call.text("mode") {
        "nearest" => (i, distance.abs().split(0.5, one, zero), zero),
        _ => (i, tent(distance), slope * distance.abs().split(1.0, -distance.sign(), zero)),
    };
    neighbours(at, size).map(tap).collect()
}

/// Visits each term: its place, its element of `input`, its point of `grid`, its weight, and that weight's slopes.
fn grid_terms(
    call: &Call,
    out: &Meta,
    grid: &[Real],
    mut visit: impl FnMut(usize, usize, usize, Real, [Real; 2]),
) {
    let (&[_, channels, height, width], points) = (call.input().shape(), out.shape[2] * out.shape[3]) else {
        unreachable!("the rule accepted the call")
    };
    for (point, at) in grid.chunks(2).enumerate() {
        let (across, down) = (grid_taps(call, at[0], width), grid_taps(call, at[1], height));
        for plane in (0..channels).map(|channel| point / points * channels + channel) {
            for (&(y, wy, dy), &(x, wx, dx)) in
                down.iter().flat_map(|row| across.iter().map(move |column| (row, column)))
            {
                visit(
                    plane * points + point % points,
                    (plane * height + y) * width + x,
                    point,
                    wy * wx,
                    [wy * dx, wx * dy],
                );
            }
        }
    }
}

fn grid_backward(call: &Call, out: &Meta, gradients: &mut Gradients) {
    let ([x, grid], [to_input, to_grid]) = (
        ["input", "grid"].map(|name| gradients.saved(name)),
        ["input", "grid"].map(|name| gradients.leaf(name)),
    );
    grid_terms(call, out, &grid, |place, i, point, weight, slopes| {
        let incoming = gradients.incoming[place];
        gradients.add(to_input, i, incoming * weight);
        (0..2).for_each(|axis| gradients.add(to_grid, 2 * point + axis, incoming * x[i] * slopes[axis]));
    });
}

fn grid_sample() -> OpInfo {
    OpInfo::new("grid_sample", grid_rule)
        .samples(|| {
            let corner = Sample::of("far_corner", &[1, 1, 1, 65539]).arg("grid", Sample::data(&[1, 1, 1, 2]));
            let nearest = Sample::of("nearest_infinity", &[1, 1, 1, 1]).arg("mode", "nearest");
            vec![
                corner.holding("grid", Pattern::Ones).arg("align_corners", true),
                nearest.holding("input", Pattern::InfLast),
            ]
        })
        .reference(|call, out| {
            let [x, grid] = ["input", "grid"].map(|name| {
                call.tensor(name).iter().map(|x| Real::new(x.to(), out.dtype)).collect::<Vec<_>>()
            });
            let mut sums = vec![Sum::default(); out.numel()];
            // The nearest element is copied, so an infinity stays one.
            let copies = call.text("mode") == "nearest";
            grid_terms(call, out, &grid, |place, i, _, weight, _| {
                sums[place].add(if copies && weight.lo > 0.0 { x[i] } else { weighted(x[i], weight) })
            });
            Values::from(sums.iter().map(|sum| sum.total(out.dtype)).collect::<Vec<_>>())
        })
        .gradient(&["input", "grid"], grid_backward)
}
