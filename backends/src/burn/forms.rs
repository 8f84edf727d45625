//! Each operator's forms: the functions of `ops` that can make its calls, at each rank and kind that
//! they are built for. The first that suits makes it.

use burn::tensor::{Bool, Float, Int};
use opconform::samples::{Call, DType, Meta, Value};

use super::{Burn, ops};
use crate::forms::{Form, Function, divides, in_pairs, over_last};

/// Defines a macro that gives a function's form, with an instance for each list of generic arguments.
macro_rules! families {
    ($d:tt $($family:ident: $([$($generics:tt)*])*;)*) => {$(
        macro_rules! $family {
            ($d function:ident($d ($d param:ident),*)) => {
                Form::generic(&[$d (stringify!($d param)),*], vec![$(
                    ops::$d function::<$($generics)*>
                        .erase(concat!(stringify!($d function), "::<", stringify!($($generics)*), ">"))
                ),*])
            };
        }
    )*};
}

// Five dims, and six for the views that build layouts.
families! { $
    one: [];
    kinds: [Float] [Int] [Bool];
    number_kinds: [Float] [Int];
    ranks: [1] [2] [3] [4] [5];
    numeric:
        [1, Float] [2, Float] [3, Float] [4, Float] [5, Float]
        [1, Int] [2, Int] [3, Int] [4, Int] [5, Int];
    any:
        [1, Float] [2, Float] [3, Float] [4, Float] [5, Float]
        [1, Int] [2, Int] [3, Int] [4, Int] [5, Int]
        [1, Bool] [2, Bool] [3, Bool] [4, Bool] [5, Bool];
    views:
        [1, Float] [2, Float] [3, Float] [4, Float] [5, Float] [6, Float]
        [1, Int] [2, Int] [3, Int] [4, Int] [5, Int] [6, Int]
        [1, Bool] [2, Bool] [3, Bool] [4, Bool] [5, Bool] [6, Bool];
    less_float:
        [1, 1] [2, 1] [3, 2] [4, 3] [5, 4];
    less_numeric:
        [1, 1, Float] [2, 1, Float] [3, 2, Float] [4, 3, Float] [5, 4, Float]
        [1, 1, Int] [2, 1, Int] [3, 2, Int] [4, 3, Int] [5, 4, Int];
    less_any:
        [1, 1, Float] [2, 1, Float] [3, 2, Float] [4, 3, Float] [5, 4, Float] [6, 5, Float]
        [1, 1, Int] [2, 1, Int] [3, 2, Int] [4, 3, Int] [5, 4, Int] [6, 5, Int]
        [1, 1, Bool] [2, 1, Bool] [3, 2, Bool] [4, 3, Bool] [5, 4, Bool] [6, 5, Bool];
    more_any:
        [1, 2, Float] [2, 3, Float] [3, 4, Float] [4, 5, Float] [5, 6, Float]
        [1, 2, Int] [2, 3, Int] [3, 4, Int] [4, 5, Int] [5, 6, Int]
        [1, 2, Bool] [2, 3, Bool] [3, 4, Bool] [4, 5, Bool] [5, 6, Bool];
    reranked:
        [1, 1, Float] [1, 2, Float] [1, 3, Float] [1, 4, Float] [1, 5, Float] [1, 6, Float]
        [2, 1, Float] [2, 2, Float] [2, 3, Float] [2, 4, Float] [2, 5, Float] [2, 6, Float]
        [3, 1, Float] [3, 2, Float] [3, 3, Float] [3, 4, Float] [3, 5, Float] [3, 6, Float]
        [4, 1, Float] [4, 2, Float] [4, 3, Float] [4, 4, Float] [4, 5, Float] [4, 6, Float]
        [5, 1, Float] [5, 2, Float] [5, 3, Float] [5, 4, Float] [5, 5, Float] [5, 6, Float]
        [6, 1, Float] [6, 2, Float] [6, 3, Float] [6, 4, Float] [6, 5, Float] [6, 6, Float]
        [1, 1, Int] [1, 2, Int] [1, 3, Int] [1, 4, Int] [1, 5, Int] [1, 6, Int]
        [2, 1, Int] [2, 2, Int] [2, 3, Int] [2, 4, Int] [2, 5, Int] [2, 6, Int]
        [3, 1, Int] [3, 2, Int] [3, 3, Int] [3, 4, Int] [3, 5, Int] [3, 6, Int]
        [4, 1, Int] [4, 2, Int] [4, 3, Int] [4, 4, Int] [4, 5, Int] [4, 6, Int]
        [5, 1, Int] [5, 2, Int] [5, 3, Int] [5, 4, Int] [5, 5, Int] [5, 6, Int]
        [6, 1, Int] [6, 2, Int] [6, 3, Int] [6, 4, Int] [6, 5, Int] [6, 6, Int]
        [1, 1, Bool] [1, 2, Bool] [1, 3, Bool] [1, 4, Bool] [1, 5, Bool] [1, 6, Bool]
        [2, 1, Bool] [2, 2, Bool] [2, 3, Bool] [2, 4, Bool] [2, 5, Bool] [2, 6, Bool]
        [3, 1, Bool] [3, 2, Bool] [3, 3, Bool] [3, 4, Bool] [3, 5, Bool] [3, 6, Bool]
        [4, 1, Bool] [4, 2, Bool] [4, 3, Bool] [4, 4, Bool] [4, 5, Bool] [4, 6, Bool]
        [5, 1, Bool] [5, 2, Bool] [5, 3, Bool] [5, 4, Bool] [5, 5, Bool] [5, 6, Bool]
        [6, 1, Bool] [6, 2, Bool] [6, 3, Bool] [6, 4, Bool] [6, 5, Bool] [6, 6, Bool];
}

fn keeps(call: &Call<Meta>) -> bool {
    call.flag("keepdim") && call.ints("dim").next().is_some()
}

fn to_float(call: &Call<Meta>) -> bool {
    matches!(call.arg("dtype"), Value::DType(dtype) if dtype.is_float())
}

fn has_variance(call: &Call<Meta>) -> bool {
    call.arg("correction").int().is_some_and(|correction| correction <= 1)
}

/// The result's rank is part of the call, so it must be known that the dim goes.
fn squeezes(call: &Call<Meta>) -> bool {
    let shape = &call.operand("input").shape;
    let size = |dim: i64| shape.get(opconform::opinfo::family::wrap(dim, shape.len()));
    shape.len() > 1 && call.ints("dim").all(|dim| size(dim).is_none_or(|&size| size == 1))
}

/// To burn, a negative step means backwards.
fn steps_forward(call: &Call<Meta>) -> bool {
    call.int("step") >= 0
}

/// burn's constant is an f32.
fn pads(call: &Call<Meta>) -> bool {
    let exact =
        call.arg("value").number().is_none_or(|value| DType::F32.round(value.to()) == value.to::<f64>());
    exact && in_pairs(call) && ["constant", "reflect", "replicate"].contains(&call.text("mode"))
}

fn knows_the_words(call: &Call<Meta>) -> bool {
    ["bilinear", "nearest"].contains(&call.text("mode"))
        && ["zeros", "border", "reflection"].contains(&call.text("padding_mode"))
}

#[rustfmt::skip]
pub(super) fn all() -> Vec<(&'static str, Vec<Form<Burn>>)> {
    vec![
        ("abs", vec![numeric!(abs(input))]),
        ("acos", vec![ranks!(acos(input))]),
        ("acosh", vec![ranks!(acosh(input))]),
        ("adaptive_avg_pool1d", vec![one!(adaptive_avg_pool1d(input, output_size))]),
        ("adaptive_avg_pool2d", vec![one!(adaptive_avg_pool2d(input, output_size))]),
        ("adaptive_avg_pool3d", vec![one!(adaptive_avg_pool3d(input, output_size))]),
        ("add", vec![numeric!(add(input, other)), numeric!(add_number(input, other))]),
        ("all", vec![less_any!(all(input, dim)), any!(all_keepdim(input, dim)).when(&["keepdim"], keeps), any!(all_all(input))]),
        ("amax", vec![
            less_numeric!(amax(input, dim)),
            numeric!(amax_keepdim(input, dim)).when(&["keepdim"], keeps),
            numeric!(amax_all(input)),
        ]),
        ("amin", vec![
            less_numeric!(amin(input, dim)),
            numeric!(amin_keepdim(input, dim)).when(&["keepdim"], keeps),
            numeric!(amin_all(input)),
        ]),
        ("any", vec![less_any!(any(input, dim)), any!(any_keepdim(input, dim)).when(&["keepdim"], keeps), any!(any_all(input))]),
        ("arange", vec![one!(arange(start, end, step, dtype, device)).when(&[], |call| !to_float(call))]),
        ("argmax", vec![less_numeric!(argmax(input, dim)), numeric!(argmax_keepdim(input, dim)).when(&["keepdim"], keeps)]),
        ("argmin", vec![less_numeric!(argmin(input, dim)), numeric!(argmin_keepdim(input, dim)).when(&["keepdim"], keeps)]),
        ("argsort", vec![numeric!(argsort(input, dim, descending))]),
        ("asin", vec![ranks!(asin(input))]),
        ("asinh", vec![ranks!(asinh(input))]),
        ("atan", vec![ranks!(atan(input))]),
        ("atan2", vec![ranks!(atan2(input, other))]),
        ("atanh", vec![ranks!(atanh(input))]),
        ("avg_pool1d", vec![one!(avg_pool1d(input, kernel_size, stride, padding, ceil_mode, count_include_pad))]),
        ("avg_pool2d", vec![one!(avg_pool2d(input, kernel_size, stride, padding, ceil_mode, count_include_pad))]),
        ("batch_norm", vec![
            ranks!(batch_norm(input, weight, bias, running_mean, running_var, eps)),
            ranks!(batch_norm_training(input, weight, bias, eps)).when(&["training"], |call| call.flag("training")),
        ]),
        ("bitwise_and", vec![ranks!(bitwise_and(input, other)), ranks!(bitwise_and_number(input, other))]),
        ("bitwise_left_shift", vec![ranks!(bitwise_left_shift(input, other)), ranks!(bitwise_left_shift_number(input, other))]),
        ("bitwise_not", vec![ranks!(bitwise_not(input))]),
        ("bitwise_or", vec![ranks!(bitwise_or(input, other)), ranks!(bitwise_or_number(input, other))]),
        ("bitwise_right_shift", vec![ranks!(bitwise_right_shift(input, other)), ranks!(bitwise_right_shift_number(input, other))]),
        ("bitwise_xor", vec![ranks!(bitwise_xor(input, other)), ranks!(bitwise_xor_number(input, other))]),
        ("bmm", vec![number_kinds!(bmm(input, mat2))]),
        ("cat", vec![any!(cat(tensors, dim))]),
        ("ceil", vec![ranks!(ceil(input))]),
        ("celu", vec![ranks!(celu(input, alpha))]),
        ("chunk", vec![any!(chunk(input, chunks, dim))]),
        ("clamp", vec![numeric!(clamp(input, min, max)), numeric!(clamp_min(input, min)), numeric!(clamp_max(input, max))]),
        ("conv1d", vec![one!(conv1d(input, weight, bias, stride, padding, dilation, groups))]),
        ("conv2d", vec![one!(conv2d(input, weight, bias, stride, padding, dilation, groups))]),
        ("conv3d", vec![one!(conv3d(input, weight, bias, stride, padding, dilation, groups))]),
        ("conv_transpose1d", vec![one!(conv_transpose1d(input, weight, bias, stride, padding, output_padding, dilation, groups))]),
        ("conv_transpose2d", vec![one!(conv_transpose2d(input, weight, bias, stride, padding, output_padding, dilation, groups))]),
        ("conv_transpose3d", vec![one!(conv_transpose3d(input, weight, bias, stride, padding, output_padding, dilation, groups))]),
        ("cos", vec![ranks!(cos(input))]),
        ("cosh", vec![ranks!(cosh(input))]),
        ("cross_entropy", vec![one!(cross_entropy(input, target, device))]),
        ("cumprod", vec![numeric!(cumprod(input, dim))]),
        ("cumsum", vec![numeric!(cumsum(input, dim))]),
        ("deg2rad", vec![ranks!(deg2rad(input))]),
        ("div", vec![
            numeric!(div(input, other)).when(&["rounding_mode"], divides),
            numeric!(div_number(input, other)).when(&["rounding_mode"], divides),
        ]),
        ("dot", vec![number_kinds!(dot(input, tensor))]),
        ("elu", vec![ranks!(elu(input, alpha))]),
        ("embedding", vec![one!(embedding(input, weight))]),
        ("empty", vec![ranks!(empty_float(size, dtype, device)).when(&[], to_float), ranks!(empty_int(size, dtype, device))]),
        ("empty_like", vec![any!(empty_like(input))]),
        ("eq", vec![any!(eq(input, other)), numeric!(eq_number(input, other))]),
        ("erf", vec![ranks!(erf(input))]),
        ("exp", vec![ranks!(exp(input))]),
        ("expand", vec![reranked!(expand(input, size)).when(&[], |call| call.ints("size").next().is_some())]),
        ("eye", vec![one!(eye(n, device)).when(&["dtype"], |call| [Value::None, DType::F32.into()].contains(call.arg("dtype")))]),
        ("flatten", vec![any!(flatten(input))]),
        ("flip", vec![any!(flip(input, dims)).when(&[], |call| call.ints("dims").count() == 1), any!(flip_two(input, dims))]),
        ("floor", vec![ranks!(floor(input))]),
        ("fmod", vec![ranks!(fmod(input, other))]),
        ("fold", vec![one!(fold(input, output_size, kernel_size, stride, padding, dilation))]),
        ("full", vec![
            ranks!(full_float(size, fill_value, dtype, device)).when(&[], to_float),
            ranks!(full_int(size, fill_value, dtype, device)),
        ]),
        ("full_like", vec![any!(full_like(input, fill_value))]),
        ("gather", vec![any!(gather(input, dim, index))]),
        ("ge", vec![numeric!(ge(input, other)), numeric!(ge_number(input, other))]),
        ("gelu", vec![
            ranks!(gelu(input)),
            ranks!(gelu_tanh(input)).when(&["approximate"], |call| call.text("approximate") == "tanh"),
        ]),
        ("glu", vec![ranks!(glu(input, dim))]),
        ("grid_sample", vec![one!(grid_sample(input, grid, mode, padding_mode, align_corners)).when(&[], knows_the_words)]),
        ("gt", vec![numeric!(gt(input, other)), numeric!(gt_number(input, other))]),
        ("hardshrink", vec![ranks!(hardshrink(input, lambd))]),
        ("hardsigmoid", vec![ranks!(hardsigmoid(input))]),
        ("hardswish", vec![ranks!(hardswish(input))]),
        ("hardtanh", vec![ranks!(hardtanh(input, min_val, max_val))]),
        ("huber_loss", vec![ranks!(huber_loss(input, target, delta))]),
        ("hypot", vec![ranks!(hypot(input, other))]),
        ("im2col", vec![one!(im2col(input, kernel_size, stride, padding, dilation))]),
        ("index_add", vec![any!(index_add(input, dim, index, source))]),
        ("index_copy", vec![any!(index_copy(input, dim, index, source))]),
        ("index_select", vec![any!(index_select(input, dim, index))]),
        ("interpolate", vec![one!(interpolate(input, size, mode, align_corners)).when(&[], |call| call.text("mode") == "bilinear" || (call.text("mode").starts_with("nearest") && *call.arg("align_corners") != true.into()))]),
        ("isfinite", vec![ranks!(isfinite(input))]),
        ("isinf", vec![ranks!(isinf(input))]),
        ("isnan", vec![ranks!(isnan(input))]),
        ("layer_norm", vec![ranks!(layer_norm(input, weight, bias, eps)).when(&["normalized_shape"], over_last)]),
        ("le", vec![numeric!(le(input, other)), numeric!(le_number(input, other))]),
        ("leaky_relu", vec![ranks!(leaky_relu(input, negative_slope))]),
        ("linear", vec![ranks!(linear(input, weight, bias))]),
        ("log", vec![ranks!(log(input))]),
        ("log1p", vec![ranks!(log1p(input))]),
        ("log_softmax", vec![ranks!(log_softmax(input, dim))]),
        ("logical_and", vec![ranks!(logical_and(input, other))]),
        ("logical_not", vec![ranks!(logical_not(input))]),
        ("logical_or", vec![ranks!(logical_or(input, other))]),
        ("logical_xor", vec![ranks!(logical_xor(input, other))]),
        ("logsigmoid", vec![ranks!(logsigmoid(input))]),
        ("lt", vec![numeric!(lt(input, other)), numeric!(lt_number(input, other))]),
        ("masked_fill", vec![any!(masked_fill(input, mask, value))]),
        ("masked_select", vec![any!(masked_select(input, mask))]),
        ("matmul", vec![numeric!(matmul(input, other)).when(&[], |call| call.operand("input").rank() > 1)]),
        ("max", vec![
            less_numeric!(max(input, dim)),
            numeric!(max_keepdim(input, dim)).when(&["keepdim"], keeps),
            numeric!(amax_all(input)),
        ]),
        ("max_pool1d", vec![
            one!(max_pool1d(input, kernel_size, stride, padding, dilation, ceil_mode)),
            one!(max_pool1d_with_indices(input, kernel_size, stride, padding, dilation, ceil_mode)).when(&["return_indices"], |call| call.flag("return_indices")),
        ]),
        ("max_pool2d", vec![
            one!(max_pool2d(input, kernel_size, stride, padding, dilation, ceil_mode)),
            one!(max_pool2d_with_indices(input, kernel_size, stride, padding, dilation, ceil_mode)).when(&["return_indices"], |call| call.flag("return_indices")),
        ]),
        ("maximum", vec![numeric!(maximum(input, other))]),
        ("mean", vec![
            less_numeric!(mean(input, dim)),
            numeric!(mean_keepdim(input, dim)).when(&["keepdim"], keeps),
            numeric!(mean_all(input)),
        ]),
        ("min", vec![
            less_numeric!(min(input, dim)),
            numeric!(min_keepdim(input, dim)).when(&["keepdim"], keeps),
            numeric!(amin_all(input)),
        ]),
        ("minimum", vec![numeric!(minimum(input, other))]),
        ("mish", vec![ranks!(mish(input))]),
        ("mm", vec![number_kinds!(mm(input, mat2))]),
        ("movedim", vec![any!(movedim(input, source, destination))]),
        ("mse_loss", vec![ranks!(mse_loss(input, target))]),
        ("mul", vec![numeric!(mul(input, other)), numeric!(mul_number(input, other))]),
        ("mv", vec![number_kinds!(mv(input, vec))]),
        ("narrow", vec![views!(narrow(input, dim, start, length))]),
        ("ne", vec![any!(ne(input, other)), numeric!(ne_number(input, other))]),
        ("neg", vec![numeric!(neg(input))]),
        ("nonzero", vec![ranks!(nonzero(input)), numeric!(nonzero_numbers(input))]),
        ("normalize", vec![ranks!(normalize(input, p, dim, eps))]),
        ("one_hot", vec![one!(one_hot(input, num_classes))]),
        ("ones", vec![ranks!(ones_float(size, dtype, device)).when(&[], to_float), ranks!(ones_int(size, dtype, device))]),
        ("ones_like", vec![any!(ones_like(input))]),
        ("outer", vec![number_kinds!(outer(input, vec2))]),
        ("pad", vec![numeric!(pad(input, pad, mode, value)).when(&[], pads)]),
        ("permute", vec![views!(permute(input, dims)).when(&[], |call| call.ints("dims").next().is_some())]),
        ("pow", vec![ranks!(pow(input, exponent)), ranks!(pow_number(input, exponent)), ranks!(pow_int(input, exponent))]),
        ("prelu", vec![ranks!(prelu(input, weight))]),
        ("prod", vec![
            less_numeric!(prod(input, dim)),
            numeric!(prod_keepdim(input, dim)).when(&["keepdim"], keeps),
            numeric!(prod_all(input)),
        ]),
        ("rad2deg", vec![ranks!(rad2deg(input))]),
        ("reciprocal", vec![ranks!(reciprocal(input))]),
        ("relu", vec![ranks!(relu(input))]),
        ("relu6", vec![ranks!(relu6(input))]),
        ("remainder", vec![numeric!(remainder(input, other)), numeric!(remainder_number(input, other))]),
        ("repeat", vec![any!(repeat(input, repeats)).when(&[], |call| call.ints("repeats").count() == call.operand("input").rank())]),
        ("reshape", vec![reranked!(reshape(input, shape))]),
        ("roll", vec![any!(roll(input, shifts, dims))]),
        ("round", vec![ranks!(round(input))]),
        ("scaled_dot_product_attention", vec![
            one!(attention(query, key, value, attn_mask, scale, is_causal)),
            one!(attention_with_bias(query, key, value, attn_mask, scale)),
        ]),
        ("scatter", vec![any!(scatter(input, dim, index, src))]),
        ("scatter_add", vec![any!(scatter_add(input, dim, index, src))]),
        ("scatter_reduce", vec![numeric!(scatter_reduce(input, dim, index, src, reduce)).when(&[], |call| ["sum", "prod", "amax", "amin"].contains(&call.text("reduce")))]),
        ("select", vec![less_any!(select(input, dim, index)).when(&[], |call| call.operand("input").rank() > 1)]),
        ("selu", vec![ranks!(selu(input))]),
        ("sigmoid", vec![ranks!(sigmoid(input))]),
        ("sign", vec![numeric!(sign(input))]),
        ("silu", vec![ranks!(silu(input))]),
        ("sin", vec![ranks!(sin(input))]),
        ("sinh", vec![ranks!(sinh(input))]),
        ("slice", vec![any!(slice(input, dim, start, end, step)).when(&[], steps_forward)]),
        ("slice_scatter", vec![any!(slice_scatter(input, src, dim, start, end, step)).when(&[], steps_forward)]),
        ("softmax", vec![ranks!(softmax(input, dim))]),
        ("softmin", vec![ranks!(softmin(input, dim))]),
        ("softplus", vec![ranks!(softplus(input, beta, threshold))]),
        ("softshrink", vec![ranks!(softshrink(input, lambd))]),
        ("softsign", vec![ranks!(softsign(input))]),
        ("sort", vec![numeric!(sort(input, dim, descending))]),
        ("split", vec![
            any!(split(input, split_size_or_sections, dim)).when(&[], |call| call.arg("split_size_or_sections").number().is_some()),
            any!(split_with_sizes(input, split_size_or_sections, dim)),
        ]),
        ("sqrt", vec![ranks!(sqrt(input))]),
        ("square", vec![ranks!(square(input)), ranks!(square_int(input))]),
        ("squeeze", vec![less_any!(squeeze(input, dim)).when(&[], squeezes)]),
        ("stack", vec![more_any!(stack(tensors, dim))]),
        ("sub", vec![numeric!(sub(input, other)), numeric!(sub_number(input, other))]),
        ("sum", vec![
            less_numeric!(sum(input, dim)),
            numeric!(sum_keepdim(input, dim)).when(&["keepdim"], keeps),
            numeric!(sum_all(input)),
        ]),
        ("t", vec![kinds!(t(input))]),
        ("tan", vec![ranks!(tan(input))]),
        ("tanh", vec![ranks!(tanh(input))]),
        ("tanhshrink", vec![ranks!(tanhshrink(input))]),
        ("threshold", vec![ranks!(threshold(input, threshold, value))]),
        ("to", vec![
            ranks!(float_to_float(input, dtype)).when(&[], to_float),
            ranks!(float_to_int(input, dtype)),
            ranks!(int_to_float(input, dtype)).when(&[], to_float),
            ranks!(int_to_int(input, dtype)),
            ranks!(bool_to_float(input, dtype)).when(&[], to_float),
            ranks!(bool_to_int(input, dtype)),
            numeric!(to_bool(input)).when(&["dtype"], |call| *call.arg("dtype") == DType::Bool.into()),
        ]),
        ("topk", vec![numeric!(topk(input, k, dim))]),
        ("transpose", vec![any!(transpose(input, dim0, dim1))]),
        ("tril", vec![numeric!(tril(input, diagonal))]),
        ("triu", vec![numeric!(triu(input, diagonal))]),
        ("trunc", vec![ranks!(trunc(input))]),
        ("unfold", vec![more_any!(unfold(input, dimension, size, step))]),
        ("unsqueeze", vec![more_any!(unsqueeze(input, dim))]),
        ("var", vec![
            less_float!(var(input, dim, correction)).when(&["correction"], has_variance),
            ranks!(var_keepdim(input, dim, correction)).when(&["keepdim", "correction"], |call| keeps(call) && (has_variance)(call)),
        ]),
        ("vector_norm", vec![
            less_float!(vector_norm(input, dim, ord)),
            ranks!(vector_norm_keepdim(input, dim, ord)).when(&["keepdim"], keeps),
        ]),
        ("where", vec![any!(choose(condition, input, other))]),
        ("zeros", vec![ranks!(zeros_float(size, dtype, device)).when(&[], to_float), ranks!(zeros_int(size, dtype, device))]),
        ("zeros_like", vec![any!(zeros_like(input))]),
    ]
}
