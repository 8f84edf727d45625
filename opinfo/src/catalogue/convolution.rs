//! Convolutions in one to three dims, plain and transposed.

use opconform_samples::{Call, DTypes, Meta, Shape, Value, shape};

use crate::{
    OpInfo, Rule, Sample, Size, Spec, Verdict,
    family::{Product, Products, Slide, sides},
};

pub(super) fn ops() -> Vec<OpInfo> {
    vec![
        convolution("conv1d", 1, false),
        convolution("conv2d", 2, false).samples(image_rows),
        convolution("conv3d", 3, false),
        convolution("conv_transpose1d", 1, true),
        convolution("conv_transpose2d", 2, true),
        convolution("conv_transpose3d", 3, true),
    ]
}

fn convolution(name: &'static str, dims: usize, transposed: bool) -> OpInfo {
    let terms =
        move |call: &Call, out: &Meta, term: &mut dyn FnMut(Product)| terms(call, out, transposed, term);
    OpInfo::new(name, move |s| if transposed { transposed_rule(s, dims) } else { plain_rule(s, dims) })
        .products(Products { names: &["input", "weight", "bias"], after_bias: dims, terms })
}

/// Declares `groups`, `stride` and `dilation`.
fn steps(s: &mut Rule, dims: usize) -> Verdict<(usize, Shape, Shape)> {
    let groups =
        if s.optional("groups", 1) { s.int("groups", 1..=i64::MAX)?.min(Rule::HUGE) as usize } else { 1 };
    Ok((
        groups,
        s.optional_per_dim("stride", dims, 1, |_| i64::MAX)?,
        s.optional_per_dim("dilation", dims, 1, |_| i64::MAX)?,
    ))
}

/// Declares `bias` and the result, which has `filters` channels and these sides.
fn finish(s: &mut Rule, x: &Meta, weight: &Meta, filters: usize, sides: &[usize]) -> Verdict {
    if s.usual("bias", Value::None) {
        s.tensor("bias", Spec::data(x.dtype).shape([filters]))?;
    }
    let (batch, image) = x.shape.split_at(x.rank() - sides.len() - 1);
    s.tag("batched", shape::numel(batch) > 1);
    // With no input channel, PyTorch drops the output channels too.
    s.avoid(image[0] == 0)?;
    // An image that is also the weight would take minutes.
    s.avoid(x.numel().saturating_mul(shape::numel(&weight.shape[2..])) > 1 << 26)?;
    s.output(x.dtype, &[batch, &[filters], sides].concat())
}

fn plain_rule(s: &mut Rule, dims: usize) -> Verdict {
    let (groups, stride, dilation) = steps(s, dims)?;
    let named =
        s.optional("padding", 0) && s.sometimes("padding", 6, |padding| matches!(padding, Value::Text(_)));
    let same = named && s.word("padding", &["same", "valid"])? == "same";
    let padding = if named {
        Shape::from_iter(std::iter::repeat_n(0, dims))
    } else {
        s.optional_per_dim("padding", dims, 0, |_| i64::MAX)?
    };
    let x = s.input(Spec::data(DTypes::NUMBERS).image(Size::ANY.multiple_of(groups), dims))?;
    let (channels, sizes) = (x.shape[x.rank() - dims - 1], sides(&x.shape, dims));
    let most =
        |dim: usize| if same { usize::MAX } else { (sizes[dim] + 2 * padding[dim] - 1) / dilation[dim] + 1 };
    let filters = [Size::from(1..).multiple_of(groups).usually(2..=4), (channels / groups).into()];
    let kernel = (0..dims).map(|dim| Size::from(1..=most(dim)).usually(1..=3));
    let weight = s.tensor("weight", Spec::data(x.dtype).shape(filters.into_iter().chain(kernel)))?;
    let count = |dim: usize| {
        let (size, kernel) = (sizes[dim], weight.shape[2 + dim]);
        if same {
            size
        } else {
            Slide { size, kernel, stride: stride[dim], dilation: dilation[dim], before: padding[dim] }
                .count(false)
        }
    };
    s.works_along(shape::numel(&weight.shape[1..]));
    finish(s, &x, &weight, weight.shape[0], &(0..dims).map(count).collect::<Shape>())?;
    s.require(
        "padding",
        "strided",
        !same || stride.iter().all(|&step| step == 1),
        "cannot be \"same\" with a stride",
    )
}

fn transposed_rule(s: &mut Rule, dims: usize) -> Verdict {
    let (groups, stride, dilation) = steps(s, dims)?;
    let padding = s.optional_per_dim("padding", dims, 0, |_| i64::MAX)?;
    let extra =
        s.optional_per_dim("output_padding", dims, 0, |dim| stride[dim].max(dilation[dim]) as i64 - 1)?;
    let x = s.input(Spec::data(DTypes::NUMBERS).image(Size::ANY.multiple_of(groups), dims))?;
    let (channels, sizes) = (x.shape[x.rank() - dims - 1], sides(&x.shape, dims));
    let filters = [channels.into(), Size::from(1..).usually(2..=4)];
    let kernel = (0..dims).map(|_| Size::from(1..).usually(1..=3));
    let weight = s.tensor("weight", Spec::data(x.dtype).shape(filters.into_iter().chain(kernel)))?;
    let size = |dim: usize| {
        ((sizes[dim] - 1) * stride[dim] + dilation[dim] * (weight.shape[2 + dim] - 1) + extra[dim] + 1)
            .saturating_sub(2 * padding[dim])
    };
    let sides: Shape = (0..dims).map(size).collect();
    s.tag("padded_or_dilated", (0..dims).any(|dim| padding[dim] + extra[dim] + dilation[dim] > 1));
    s.works_along(channels / groups * shape::numel(&weight.shape[2..]));
    finish(s, &x, &weight, weight.shape[1] * groups, &sides)?;
    s.require("padding", "fit", !sides.contains(&0), "must leave some of the result")
}

/// A window slides over the input of a plain convolution, and over the result of a transposed one.
fn terms(call: &Call, out: &Meta, transposed: bool, term: &mut dyn FnMut(Product)) {
    let weight = call.tensor("weight").shape();
    let (filters, channels, kernel, groups) =
        (weight[0], weight[1], &weight[2..], call.int("groups") as usize);
    let (wide, narrow) = if transposed {
        (&out.shape[..], call.input().shape())
    } else {
        (call.input().shape(), &out.shape[..])
    };
    let (sizes, counts) = (sides(wide, kernel.len()), sides(narrow, kernel.len()));
    let (windows, area) = (Slide::windows(&Slide::each(call, sizes, kernel), counts), shape::numel(sizes));
    for centre in 0..shape::numel(narrow) {
        let (plane, window) = (centre / windows.len(), &windows[centre % windows.len()]);
        let (image, filter) = (plane / filters, plane % filters);
        for channel in 0..channels {
            let start = ((image * groups + filter / (filters / groups)) * channels + channel) * area;
            for (right, (tap, ())) in ((filter * channels + channel) * window.len()..).zip(window) {
                match (transposed, tap.map(|i| start + i)) {
                    (false, left) => term(Product { place: centre, left, right }),
                    (true, Some(place)) => term(Product { place, left: Some(centre), right }),
                    (true, None) => {}
                }
            }
        }
    }
    // A kernel may spread the input out with zeros, which shows only where a weight is not finite.
    let wild = call
        .tensor("weight")
        .iter()
        .enumerate()
        .filter(|(_, weight)| transposed && !weight.to::<f64>().is_finite());
    for (right, _) in wild {
        let pair = right / shape::numel(kernel);
        let channel = pair / channels / (filters / groups) * channels + pair % channels;
        let planes = (channel..out.numel() / area).step_by(groups * channels);
        planes
            .flat_map(|plane| plane * area..(plane + 1) * area)
            .for_each(|place| term(Product { place, left: None, right }));
    }
}

fn image_rows() -> Vec<Sample> {
    let row =
        |name, input: &[usize], weight: &[usize]| Sample::of(name, input).arg("weight", Sample::data(weight));
    let square = |name| row(name, &[2, 3, 9, 8], &[4, 3, 3, 2]);
    vec![
        row("pointwise", &[2, 3, 4, 5], &[4, 3, 1, 1]),
        row("depthwise", &[2, 4, 6, 5], &[4, 1, 3, 3]).arg("groups", 4),
        row("grouped", &[2, 4, 6, 5], &[6, 2, 2, 3]).arg("groups", 2),
        row("window_larger_than_input", &[1, 2, 2, 3], &[3, 2, 4, 4]).arg("padding", 2),
        row("channels_equal_sides", &[2, 4, 4, 4], &[4, 4, 3, 3]).arg("padding", 1),
        square("strided").arg("stride", 2),
        square("dilated").arg("dilation", 2),
        square("all_different").arg("stride", 3).arg("padding", 1).arg("dilation", 2),
        square("different_per_axis").arg("stride", [2, 1]).arg("padding", [0, 3]).arg("dilation", [1, 2]),
    ]
}
