//! Each operator's forms: the functions of `ops` that can make its calls. The first that suits makes it.

use opconform::{
    FromValue,
    samples::{Call, Meta},
};

use super::{
    ops,
    table::{Form, form},
};
use crate::forms::{divides, in_pairs, is_float, over_last};

fn along_last(call: &Call<Meta>) -> bool {
    [-1, call.operand("input").rank() as i64 - 1].contains(&call.int("dim"))
}

fn fits<T>(call: &Call<T>, dtype: opconform::samples::DType, names: &[&str]) -> bool {
    names
        .iter()
        .filter_map(|name| call.arg(name).number())
        .all(|x| dtype.is_float() || x.cast(dtype).to::<f64>() == x.to::<f64>())
}

fn same_shapes(call: &Call<Meta>) -> bool {
    call.tensors().all(|(_, meta)| meta.shape == call.operand("input").shape)
}

/// candle takes no `end`: the slice is as long as `src`.
fn fills_the_slice(call: &Call<Meta>) -> bool {
    let size = |name: &str| {
        let shape = &call.operand(name).shape;
        shape.get(opconform::opinfo::family::wrap(call.int("dim"), shape.len())).map(|&size| size as i64)
    };
    let (start, end) = (call.arg("start").int().unwrap_or(0), call.arg("end").int());
    size("input").zip(size("src")).is_some_and(|(whole, part)| {
        end.map_or(whole, |end| if end < 0 { end + whole } else { end.min(whole) }) - start == part
    })
}

#[rustfmt::skip]
pub(super) fn all() -> Vec<(&'static str, Vec<Form>)> {
    vec![
        ("abs", vec![form!(abs(input))]),
        ("add", vec![
            form!(broadcast_add(input, other)).kernel("broadcast"),
            form!(add(input, other)).when(&[], same_shapes).kernel("plain"),
            form!(add_number(input, other)),
        ]),
        ("affine", vec![form!(affine(input, mul, add))]),
        ("amax", vec![form!(amax(input, dim, keepdim)), form!(max_all(input))]),
        ("amin", vec![form!(amin(input, dim, keepdim)), form!(min_all(input))]),
        ("arange", vec![form!(arange(start, end, step, dtype, device)).when(&[], |call| FromValue::from_value(call.arg("dtype")).is_some_and(|dtype| fits(call, dtype, &["start", "end", "step"])))]),
        ("argmax", vec![form!(argmax(input, dim, keepdim)), form!(argmax_all(input))]),
        ("argmin", vec![form!(argmin(input, dim, keepdim)), form!(argmin_all(input))]),
        ("argsort", vec![form!(argsort(input, descending)).when(&["dim"], along_last)]),
        ("avg_pool2d", vec![form!(avg_pool2d(input, kernel_size, stride))]),
        ("batch_norm", vec![
            form!(batch_norm(input, running_mean, running_var, weight, bias, eps)),
            form!(batch_norm_training(input, weight, bias, eps)).when(&["training"], |call| call.flag("training")),
        ]),
        ("binary_cross_entropy_with_logits", vec![form!(binary_cross_entropy_with_logits(input, target))]),
        ("bmm", vec![form!(mm(input, mat2)).when(&[], |call| call.operand("input").rank() == 3)]),
        ("cat", vec![form!(cat(tensors, dim))]),
        ("ceil", vec![form!(ceil(input))]),
        ("chunk", vec![form!(chunk(input, chunks, dim))]),
        ("clamp", vec![
            form!(clamp(input, min, max)).when(&[], |call| call.tensors().count() > 1),
            form!(clamp_numbers(input, min, max)), form!(clamp_min(input, min)), form!(clamp_max(input, max)),
        ]),
        ("clone", vec![form!(clone(input)).kernel("copy"), form!(force_contiguous(input)).kernel("force_contiguous")]),
        ("contiguous", vec![form!(contiguous(input))]),
        ("conv1d", vec![form!(conv1d(input, weight, bias, stride, padding, dilation, groups))]),
        ("conv2d", vec![form!(conv2d(input, weight, bias, stride, padding, dilation, groups))]),
        ("conv_transpose1d", vec![form!(conv_transpose1d(input, weight, bias, stride, padding, output_padding, dilation, groups))]),
        ("conv_transpose2d", vec![form!(conv_transpose2d(input, weight, bias, stride, padding, output_padding, dilation))]),
        ("cos", vec![form!(cos(input))]),
        ("cross_entropy", vec![form!(cross_entropy(input, target))]),
        ("cumsum", vec![form!(cumsum(input, dim))]),
        ("div", vec![
            form!(broadcast_div(input, other)).when(&["rounding_mode"], divides).kernel("broadcast"),
            form!(div(input, other)).when(&["rounding_mode"], |call| divides(call) && same_shapes(call)).kernel("plain"),
            form!(div_number(input, other)).when(&[], is_float),
        ]),
        ("dot", vec![form!(dot(input, tensor))]),
        ("elu", vec![form!(elu(input, alpha))]),
        ("embedding", vec![
            form!(embedding(input, weight)).kernel("layer"),
            form!(embedding_rows(input, weight)).when(&[], |call| call.operand("input").rank() == 1).kernel("tensor"),
        ]),
        ("empty", vec![form!(empty(size, dtype, device))]),
        ("empty_like", vec![form!(empty_like(input))]),
        ("eq", vec![
            form!(broadcast_eq(input, other)).kernel("broadcast"),
            form!(eq(input, other)).when(&[], same_shapes).kernel("plain"),
            form!(eq_number(input, other)),
        ]),
        ("erf", vec![form!(erf(input))]),
        ("exp", vec![form!(exp(input))]),
        ("expand", vec![form!(expand(input, size))]),
        ("eye", vec![form!(eye(n, dtype, device))]),
        ("fill", vec![form!(fill_set(input, value)).in_place()]),
        ("flatten", vec![form!(flatten(input, start_dim, end_dim))]),
        ("flip", vec![form!(flip(input, dims))]),
        ("floor", vec![form!(floor(input))]),
        ("full", vec![form!(full(size, fill_value, dtype, device))]),
        ("gather", vec![form!(gather(input, dim, index))]),
        ("ge", vec![
            form!(broadcast_ge(input, other)).kernel("broadcast"),
            form!(ge(input, other)).when(&[], same_shapes).kernel("plain"),
            form!(ge_number(input, other)),
        ]),
        ("gelu", vec![form!(gelu(input)), form!(gelu_tanh(input)).when(&["approximate"], |call| call.text("approximate") == "tanh")]),
        ("group_norm", vec![form!(group_norm(input, num_groups, weight, bias, eps))]),
        ("gt", vec![
            form!(broadcast_gt(input, other)).kernel("broadcast"),
            form!(gt(input, other)).when(&[], same_shapes).kernel("plain"),
            form!(gt_number(input, other)),
        ]),
        ("hardsigmoid", vec![form!(hardsigmoid(input))]),
        ("hardswish", vec![form!(hardswish(input))]),
        ("huber_loss", vec![form!(huber_loss(input, target, delta))]),
        ("index_add", vec![form!(index_add(input, dim, index, source))]),
        ("index_select", vec![form!(index_select(input, dim, index))]),
        ("interpolate", vec![
            form!(nearest1d(input, size)).when(&[], |call| call.operand("input").rank() == 3),
            form!(nearest2d(input, size)).when(&[], |call| call.operand("input").rank() == 4),
            form!(bilinear2d(input, size, align_corners)).when(&["mode"], |call| call.text("mode") == "bilinear"),
            form!(bilinear2d_scaled(input, scale_factor, align_corners)).when(&["mode"], |call| call.text("mode") == "bilinear"),
        ]),
        ("layer_norm", vec![
            form!(layer_norm(input, weight, bias, eps)).when(&["normalized_shape"], over_last).kernel("layer"),
            form!(layer_norm_slow(input, weight, bias, eps)).when(&["normalized_shape"], over_last).kernel("slow"),
            form!(layer_norm_fused(input, weight, bias, eps)).when(&["normalized_shape"], over_last).kernel("fused"),
        ]),
        ("le", vec![
            form!(broadcast_le(input, other)).kernel("broadcast"),
            form!(le(input, other)).when(&[], same_shapes).kernel("plain"),
            form!(le_number(input, other)),
        ]),
        ("leaky_relu", vec![form!(leaky_relu(input, negative_slope))]),
        ("linear", vec![form!(linear(input, weight, bias))]),
        ("log", vec![form!(log(input))]),
        ("log_softmax", vec![form!(log_softmax(input, dim))]),
        ("logsumexp", vec![form!(logsumexp(input, dim))]),
        ("lt", vec![
            form!(broadcast_lt(input, other)).kernel("broadcast"),
            form!(lt(input, other)).when(&[], same_shapes).kernel("plain"),
            form!(lt_number(input, other)),
        ]),
        ("matmul", vec![form!(matmul(input, other))]),
        ("max", vec![form!(max(input, dim, keepdim)), form!(max_all(input))]),
        ("max_pool2d", vec![form!(max_pool2d(input, kernel_size, stride))]),
        ("maximum", vec![
            form!(broadcast_maximum(input, other)).kernel("broadcast"),
            form!(maximum(input, other)).when(&[], same_shapes).kernel("plain"),
        ]),
        ("mean", vec![form!(mean_all(input)), form!(mean(input, dim, keepdim))]),
        ("meshgrid", vec![form!(meshgrid(tensors, indexing)).when(&[], |call| ["ij", "xy"].contains(&call.text("indexing")))]),
        ("min", vec![form!(min(input, dim, keepdim)), form!(min_all(input))]),
        ("minimum", vec![
            form!(broadcast_minimum(input, other)).kernel("broadcast"),
            form!(minimum(input, other)).when(&[], same_shapes).kernel("plain"),
        ]),
        ("mish", vec![form!(mish(input))]),
        ("mm", vec![form!(mm(input, mat2)).when(&[], |call| call.operand("input").rank() == 2)]),
        ("mse_loss", vec![form!(mse_loss(input, target))]),
        ("mul", vec![
            form!(broadcast_mul(input, other)).kernel("broadcast"),
            form!(mul(input, other)).when(&[], same_shapes).kernel("plain"),
            form!(mul_number(input, other)),
        ]),
        ("mv", vec![form!(mv(input, vec))]),
        ("narrow", vec![form!(narrow(input, dim, start, length))]),
        ("ne", vec![
            form!(broadcast_ne(input, other)).kernel("broadcast"),
            form!(ne(input, other)).when(&[], same_shapes).kernel("plain"),
            form!(ne_number(input, other)),
        ]),
        ("neg", vec![form!(neg(input))]),
        ("nll_loss", vec![form!(nll_loss(input, target))]),
        ("one_hot", vec![form!(one_hot(input, num_classes))]),
        ("ones", vec![form!(ones(size, dtype, device))]),
        ("ones_like", vec![form!(ones_like(input))]),
        ("pad", vec![
            form!(pad_with_zeros(input, pad)).when(&[], in_pairs),
            form!(replication_pad2d(input, pad)).when(&["mode"], |call| call.text("mode") == "replicate" && call.operand("input").rank() == 4 && call.ints("pad").eq([1; 4])),
            form!(pad_with_same(input, pad)).when(&["mode"], |call| call.text("mode") == "replicate" && in_pairs(call)),
        ]),
        ("permute", vec![form!(permute(input, dims))]),
        ("pixel_shuffle", vec![form!(pixel_shuffle(input, upscale_factor))]),
        ("pixel_unshuffle", vec![form!(pixel_unshuffle(input, downscale_factor))]),
        ("pow", vec![
            form!(broadcast_pow(input, exponent)).kernel("broadcast"),
            form!(pow(input, exponent)).when(&[], same_shapes).kernel("plain"),
            form!(pow_number(input, exponent)),
        ]),
        ("prelu", vec![form!(prelu(input, weight))]),
        ("reciprocal", vec![form!(reciprocal(input))]),
        ("relu", vec![form!(relu(input))]),
        ("relu6", vec![form!(relu6(input))]),
        ("repeat", vec![form!(repeat(input, repeats))]),
        ("reshape", vec![form!(reshape(input, shape))]),
        ("rms_norm", vec![
            form!(rms_norm(input, weight, eps)).when(&["normalized_shape"], over_last).kernel("layer"),
            form!(rms_norm_slow(input, weight, eps)).when(&["normalized_shape"], over_last).kernel("slow"),
            form!(rms_norm_fused(input, weight, eps)).when(&["normalized_shape"], over_last).kernel("fused"),
        ]),
        ("roll", vec![form!(roll(input, shifts, dims))]),
        ("rope", vec![
            form!(rope(input, cos, sin)).kernel("fused"),
            form!(rope_slow(input, cos, sin)).when(&[], |call| call.operand("cos").rank() == 2).kernel("slow"),
        ]),
        ("rope_i", vec![
            form!(rope_i(input, cos, sin)).kernel("fused"),
            form!(rope_i_slow(input, cos, sin)).when(&[], |call| call.operand("cos").rank() == 2).kernel("slow"),
        ]),
        ("rope_thd", vec![form!(rope_thd(input, cos, sin))]),
        ("round", vec![form!(round(input)), form!(round_to(input, decimals))]),
        ("scatter", vec![form!(scatter(input, dim, index, src)), form!(scatter_set(input, dim, index, src)).in_place()]),
        ("scatter_add", vec![form!(scatter_add(input, dim, index, src)), form!(scatter_add_set(input, dim, index, src)).in_place()]),
        ("select", vec![form!(select(input, dim, index))]),
        ("selu", vec![form!(selu(input))]),
        ("sigmoid", vec![form!(sigmoid(input))]),
        ("sign", vec![form!(sign(input))]),
        ("silu", vec![form!(silu(input))]),
        ("sin", vec![form!(sin(input))]),
        ("slice_scatter", vec![
            form!(slice_scatter(input, src, dim, start)).when(&["end"], fills_the_slice).kernel("slice_scatter"),
            form!(slice_set(input, src, dim, start)).when(&["end"], fills_the_slice).kernel("slice_set"),
            form!(slice_assign(input, src, dim, start)).when(&["end"], fills_the_slice).kernel("slice_assign"),
        ]),
        ("softmax", vec![form!(softmax(input, dim)).kernel("slow"), form!(softmax_last_dim(input)).when(&["dim"], along_last).kernel("fused")]),
        ("sort", vec![form!(sort(input, descending)).when(&["dim"], along_last)]),
        ("sqrt", vec![form!(sqrt(input))]),
        ("square", vec![form!(square(input))]),
        ("squeeze", vec![form!(squeeze(input, dim))]),
        ("stack", vec![form!(stack(tensors, dim))]),
        ("sub", vec![
            form!(broadcast_sub(input, other)).kernel("broadcast"),
            form!(sub(input, other)).when(&[], same_shapes).kernel("plain"),
            form!(sub_number(input, other)),
        ]),
        ("sum", vec![form!(sum_all(input)), form!(sum(input, dim, keepdim))]),
        ("swiglu", vec![form!(swiglu(input))]),
        ("t", vec![form!(t(input))]),
        ("tanh", vec![form!(tanh(input))]),
        ("to", vec![form!(to(input, dtype))]),
        ("transpose", vec![form!(transpose(input, dim0, dim1))]),
        ("unfold", vec![form!(unfold(input, dimension, size, step))]),
        ("unsqueeze", vec![form!(unsqueeze(input, dim))]),
        ("var", vec![form!(var(input, dim, keepdim))]),
        ("vector_norm", vec![form!(norm(input))]),
        ("where", vec![form!(choose(condition, input, other))]),
        ("zeros", vec![form!(zeros(size, dtype, device))]),
        ("zeros_like", vec![form!(zeros_like(input))]),
    ]
}
