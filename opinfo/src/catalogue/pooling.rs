//! The greatest and the mean of each window over an image.

use opconform_samples::{Call, DTypes, Layout, Meta, Number, Pattern, Shape, Tensor, Value, shape};

use crate::{
    Answer, OpInfo, Real, Rule, Sample, Size, Spec, Sum, Values, Verdict,
    family::{Extreme, Flow, Slide, Tap, per_dim, sides, windows},
};

pub(super) fn ops() -> Vec<OpInfo> {
    vec![
        max_pool("max_pool1d", 1),
        max_pool("max_pool2d", 2).samples(image_rows),
        max_pool("max_pool3d", 3).samples(volume_rows),
        avg_pool("avg_pool1d", 1),
        avg_pool("avg_pool2d", 2),
        avg_pool("avg_pool3d", 3),
        adaptive("adaptive_avg_pool1d", 1),
        adaptive("adaptive_avg_pool2d", 2),
        adaptive("adaptive_avg_pool3d", 3),
    ]
}

/// Declares the image and its windows, and returns the result's dtype and shape.
fn pool_rule(s: &mut Rule, spec: Spec, dims: usize, dilates: bool) -> Verdict<Meta> {
    let mut x = s.input(spec.image((1..).into(), dims))?;
    let kernel = s.per_dim("kernel_size", dims, 1, |_| i64::MAX)?;
    let own_stride = s.optional("stride", Value::None)
        && s.given("stride").is_none_or(|stride| !stride.items().is_empty());
    let stride = if own_stride { s.per_dim("stride", dims, 1, |_| i64::MAX)? } else { kernel.clone() };
    let padding = s.optional_per_dim("padding", dims, 0, |dim| kernel[dim] as i64 / 2)?;
    let dilation = if dilates {
        s.optional_per_dim("dilation", dims, 1, |_| i64::MAX)?
    } else {
        Shape::from_iter(std::iter::repeat_n(1, dims))
    };
    let (ceil, first, mut all_padding) = (s.flag("ceil_mode", false)?, x.rank() - dims, false);
    for (dim, size) in x.shape[first..].iter_mut().enumerate() {
        let slide = Slide {
            size: *size,
            kernel: kernel[dim],
            stride: stride[dim],
            dilation: dilation[dim],
            before: padding[dim],
        };
        *size = slide.count(ceil);
        s.tag("remainder", slide.count(true) != slide.count(false));
        all_padding |= slide.dilation > 1 && (0..*size).any(|at| slide.taps(at).flatten().next().is_none());
    }
    s.require("kernel_size", "fit", !x.shape[first..].contains(&0), "must fit in the padded input")?;
    s.avoid(all_padding).map(|()| x)
}

fn slides(call: &Call, dims: usize) -> Vec<Slide> {
    Slide::each(call, sides(call.input().shape(), dims), &per_dim(call, "kernel_size", dims))
}

/// For each element of the result, its window's place in `windows` and the elements of `input` under it.
fn covered<'a>(
    call: &Call,
    out: &Meta,
    dims: usize,
    windows: &'a [Vec<Tap>],
) -> impl Iterator<Item = (usize, impl Iterator<Item = usize> + use<'a>)> + use<'a> {
    let area = shape::numel(sides(call.input().shape(), dims));
    (0..out.numel()).map(move |place| {
        let (start, at) = (place / windows.len() * area, place % windows.len());
        (at, windows[at].iter().filter_map(move |&(tap, ())| Some(start + tap?)))
    })
}

fn maxima(call: &Call, out: &Meta, dims: usize) -> Flow {
    let windows = Slide::windows(&slides(call, dims), sides(&out.shape, dims));
    Flow::winners(
        &Extreme::Greatest.keys(call.input()),
        covered(call, out, dims, &windows).map(|(_, window)| window),
    )
}

fn max_pool(name: &'static str, dims: usize) -> OpInfo {
    OpInfo::new(name, move |s| {
        let indices = s.flag("return_indices", false)?;
        let out = pool_rule(
            s,
            if dims == 1 { Spec::covering(DTypes::FLOATS) } else { Spec::data(DTypes::NUMBERS) },
            dims,
            true,
        )?;
        s.output(out.dtype, &out.shape)?;
        if indices { s.indices(&out.shape) } else { Ok(()) }
    })
    .moves(&["input"], move |call, out| maxima(call, out, dims))
    .reference(move |call, out| {
        let flow = maxima(call, out, dims);
        let values = Answer::from(flow.values(call.input(), out));
        if !call.flag("return_indices") {
            return values;
        }
        // Indices count within a plane. PyTorch does not say which of several maxima it gives.
        let area = shape::numel(sides(call.input().shape(), dims));
        let index = move |source: usize| (source % area) as i64;
        let ties = flow
            .sources()
            .flat_map(|(place, _, ties)| ties.map(move |tie| (place, Some(Number::Int(index(tie))))));
        values.and(Values::Exact(
            Tensor::new(&out.shape, flow.sources().map(|(_, pick, _)| index(pick)).collect()),
            ties.collect(),
        ))
    })
}

/// The windows over a plane, and what each one's sum is divided by.
type Means = (Vec<Vec<Tap>>, Vec<f64>);

fn averages(op: OpInfo, dims: usize, means: fn(&Call, &[usize]) -> Means) -> OpInfo {
    // A kernel may divide by each side of the window in turn.
    let share = move |x: Real, divisor: f64| (1..dims).fold(x.per(divisor), |x, _| x.rounded());
    op.reference(move |call, out| {
        let ((windows, divisors), x) = (means(call, sides(&out.shape, dims)), call.input().to::<f64>());
        covered(call, out, dims, &windows)
            .map(|(at, window)| {
                share(Sum::of(window.map(|i| Real::new(x[i], out.dtype)), out.dtype), divisors[at])
            })
            .collect::<Vec<_>>()
    })
    .gradient(&["input"], move |call, out, gradients| {
        let ((windows, divisors), leaf) = (means(call, sides(&out.shape, dims)), gradients.leaf("input"));
        for ((at, window), incoming) in covered(call, out, dims, &windows).zip(gradients.incoming.clone()) {
            window.for_each(|i| gradients.add(leaf, i, share(incoming, divisors[at])));
        }
    })
    .accumulates(Pattern::SmallInts)
}

fn avg_pool(name: &'static str, dims: usize) -> OpInfo {
    let op = OpInfo::new(name, move |s| {
        s.flag("count_include_pad", true)?;
        if dims > 1 && s.optional("divisor_override", Value::None) {
            let divisor = s.any_int("divisor_override", 1..=5)?;
            s.spoil("divisor_override", "zero", |_| Some(0.into()));
            s.require("divisor_override", "zero", divisor != 0, "must not be zero")?;
        }
        let out = pool_rule(s, Spec::covering(DTypes::FLOATS), dims, false)?;
        s.output(out.dtype, &out.shape)
    });
    averages(op, dims, |call, counts| {
        let slides = slides(call, counts.len());
        let length = |(slide, at): (&Slide, usize)| match call.flag("count_include_pad") {
            true => slide.kernel.min(slide.size + 2 * slide.before - at * slide.stride) as f64,
            false => slide.taps(at).flatten().count() as f64,
        };
        let own = |at: usize| slides.iter().zip(shape::unravel(at, counts)).map(length).product();
        let divisor =
            |at: usize| call.arg("divisor_override").int().map_or_else(|| own(at), |divisor| divisor as f64);
        (Slide::windows(&slides, counts), (0..shape::numel(counts)).map(divisor).collect())
    })
}

fn adaptive(name: &'static str, dims: usize) -> OpInfo {
    let op = OpInfo::new(name, move |s| {
        let mut x = s.input(
            Spec::covering(DTypes::FLOATS).image((1..).into(), dims).uncovered("rank").uncovered("size"),
        )?;
        let (first, lone) =
            (x.rank() - dims, s.given("output_size").is_some_and(|size| size.number().is_some()));
        let count = if lone { 1 } else { s.list("output_size", dims..=dims)? };
        for dim in 0..dims {
            if s.given(("output_size", dim)) != Some(&Value::None) {
                x.shape[first + dim] = s.count(("output_size", dim % count), Size::ANY.usually(1..=5))?;
            }
        }
        s.output(x.dtype, &x.shape)
    });
    averages(op, dims, |call, counts| {
        let axis = |(&size, &count): (&usize, &usize)| {
            let window = |at: usize| {
                (at * size / count..((at + 1) * size).div_ceil(count)).map(|i| (Some(i), ())).collect()
            };
            (size, (0..count).map(window).collect())
        };
        let windows =
            windows(sides(call.input().shape(), counts.len()).iter().zip(counts).map(axis), |(), ()| ());
        let divisors = windows.iter().map(|window| window.len() as f64).collect();
        (windows, divisors)
    })
}

fn image_rows() -> Vec<Sample> {
    let row = |name, kernel: usize| Sample::of(name, &[2, 3, 8, 7]).arg("kernel_size", kernel);
    vec![
        Sample::of("halving", &[1, 2, 4, 6]).arg("kernel_size", 2),
        row("overlapping", 3).arg("stride", 2),
        row("padding_is_not_zero", 3).arg("padding", 1).holding("input", Pattern::Negative),
        row("partial_window", 3).arg("ceil_mode", true),
        row("all_different", 4).arg("stride", 3).arg("padding", 1).arg("dilation", 2),
    ]
}

fn volume_rows() -> Vec<Sample> {
    vec![
        Sample::of("long_batch", &[65539, 1, 1, 1, 2]).arg("kernel_size", [1, 1, 2]),
        // No element beats a kernel's starting maximum, so its starting index is the result.
        Sample::of("window_of_minus_infinity", &[1, 2, 3, 2, 2])
            .arg("kernel_size", 1)
            .arg("return_indices", true)
            .holding("input", Pattern::NegInfLast)
            .laid_out("input", Layout::CHANNELS_LAST),
    ]
}
