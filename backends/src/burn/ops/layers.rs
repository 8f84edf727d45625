//! The layers and losses of networks.

use super::*;

pub fn conv1d(
    input: Tensor<3>,
    weight: Tensor<3>,
    bias: Option<Tensor<1>>,
    stride: [usize; 1],
    padding: [usize; 1],
    dilation: [usize; 1],
    groups: usize,
) -> Tensor<3> {
    module::conv1d(input, weight, bias, ConvOptions::new(stride, padding, dilation, groups))
}

#[allow(clippy::too_many_arguments)]
pub fn conv_transpose1d(
    input: Tensor<3>,
    weight: Tensor<3>,
    bias: Option<Tensor<1>>,
    stride: [usize; 1],
    padding: [usize; 1],
    output_padding: [usize; 1],
    dilation: [usize; 1],
    groups: usize,
) -> Tensor<3> {
    module::conv_transpose1d(
        input,
        weight,
        bias,
        ConvTransposeOptions::new(stride, padding, output_padding, dilation, groups),
    )
}

pub fn adaptive_avg_pool1d(input: Tensor<3>, output_size: usize) -> Tensor<3> {
    module::adaptive_avg_pool1d(input, output_size)
}

pub fn max_pool1d(
    input: Tensor<3>,
    kernel_size: [usize; 1],
    stride: Option<[usize; 1]>,
    padding: [usize; 1],
    dilation: [usize; 1],
    ceil_mode: bool,
) -> Tensor<3> {
    let options = MaxPoolOptions::new(kernel_size)
        .with_stride(stride.unwrap_or(kernel_size))
        .with_padding(padding)
        .with_ceil_mode(ceil_mode);
    module::max_pool1d(input, options.with_dilation(dilation))
}

pub fn max_pool1d_with_indices(
    input: Tensor<3>,
    kernel_size: [usize; 1],
    stride: Option<[usize; 1]>,
    padding: [usize; 1],
    dilation: [usize; 1],
    ceil_mode: bool,
) -> (Tensor<3>, Tensor<3, Int>) {
    let options = MaxPoolOptions::new(kernel_size)
        .with_stride(stride.unwrap_or(kernel_size))
        .with_padding(padding)
        .with_ceil_mode(ceil_mode);
    module::max_pool1d_with_indices(input, options.with_dilation(dilation))
}

pub fn avg_pool1d(
    input: Tensor<3>,
    kernel_size: [usize; 1],
    stride: Option<[usize; 1]>,
    padding: [usize; 1],
    ceil_mode: bool,
    count_include_pad: bool,
) -> Tensor<3> {
    let options = AvgPoolOptions::new(kernel_size)
        .with_stride(stride.unwrap_or(kernel_size))
        .with_padding(padding)
        .with_ceil_mode(ceil_mode);
    module::avg_pool1d(input, options.with_count_include_pad(count_include_pad))
}

pub fn conv2d(
    input: Tensor<4>,
    weight: Tensor<4>,
    bias: Option<Tensor<1>>,
    stride: [usize; 2],
    padding: [usize; 2],
    dilation: [usize; 2],
    groups: usize,
) -> Tensor<4> {
    module::conv2d(input, weight, bias, ConvOptions::new(stride, padding, dilation, groups))
}

#[allow(clippy::too_many_arguments)]
pub fn conv_transpose2d(
    input: Tensor<4>,
    weight: Tensor<4>,
    bias: Option<Tensor<1>>,
    stride: [usize; 2],
    padding: [usize; 2],
    output_padding: [usize; 2],
    dilation: [usize; 2],
    groups: usize,
) -> Tensor<4> {
    module::conv_transpose2d(
        input,
        weight,
        bias,
        ConvTransposeOptions::new(stride, padding, output_padding, dilation, groups),
    )
}

pub fn adaptive_avg_pool2d(input: Tensor<4>, output_size: [usize; 2]) -> Tensor<4> {
    module::adaptive_avg_pool2d(input, output_size)
}

pub fn max_pool2d(
    input: Tensor<4>,
    kernel_size: [usize; 2],
    stride: Option<[usize; 2]>,
    padding: [usize; 2],
    dilation: [usize; 2],
    ceil_mode: bool,
) -> Tensor<4> {
    let options = MaxPoolOptions::new(kernel_size)
        .with_stride(stride.unwrap_or(kernel_size))
        .with_padding(padding)
        .with_ceil_mode(ceil_mode);
    module::max_pool2d(input, options.with_dilation(dilation))
}

pub fn max_pool2d_with_indices(
    input: Tensor<4>,
    kernel_size: [usize; 2],
    stride: Option<[usize; 2]>,
    padding: [usize; 2],
    dilation: [usize; 2],
    ceil_mode: bool,
) -> (Tensor<4>, Tensor<4, Int>) {
    let options = MaxPoolOptions::new(kernel_size)
        .with_stride(stride.unwrap_or(kernel_size))
        .with_padding(padding)
        .with_ceil_mode(ceil_mode);
    module::max_pool2d_with_indices(input, options.with_dilation(dilation))
}

pub fn avg_pool2d(
    input: Tensor<4>,
    kernel_size: [usize; 2],
    stride: Option<[usize; 2]>,
    padding: [usize; 2],
    ceil_mode: bool,
    count_include_pad: bool,
) -> Tensor<4> {
    let options = AvgPoolOptions::new(kernel_size)
        .with_stride(stride.unwrap_or(kernel_size))
        .with_padding(padding)
        .with_ceil_mode(ceil_mode);
    module::avg_pool2d(input, options.with_count_include_pad(count_include_pad))
}

pub fn conv3d(
    input: Tensor<5>,
    weight: Tensor<5>,
    bias: Option<Tensor<1>>,
    stride: [usize; 3],
    padding: [usize; 3],
    dilation: [usize; 3],
    groups: usize,
) -> Tensor<5> {
    module::conv3d(input, weight, bias, ConvOptions::new(stride, padding, dilation, groups))
}

#[allow(clippy::too_many_arguments)]
pub fn conv_transpose3d(
    input: Tensor<5>,
    weight: Tensor<5>,
    bias: Option<Tensor<1>>,
    stride: [usize; 3],
    padding: [usize; 3],
    output_padding: [usize; 3],
    dilation: [usize; 3],
    groups: usize,
) -> Tensor<5> {
    module::conv_transpose3d(
        input,
        weight,
        bias,
        ConvTransposeOptions::new(stride, padding, output_padding, dilation, groups),
    )
}

pub fn adaptive_avg_pool3d(input: Tensor<5>, output_size: [usize; 3]) -> Tensor<5> {
    module::adaptive_avg_pool3d(input, output_size)
}

pub fn im2col(
    input: Tensor<4>,
    kernel_size: [usize; 2],
    stride: [usize; 2],
    padding: [usize; 2],
    dilation: [usize; 2],
) -> Tensor<3> {
    module::unfold4d(input, kernel_size, UnfoldOptions::new(stride, padding, dilation))
}

pub fn fold(
    input: Tensor<3>,
    output_size: [usize; 2],
    kernel_size: [usize; 2],
    stride: [usize; 2],
    padding: [usize; 2],
    dilation: [usize; 2],
) -> Tensor<4> {
    module::fold4d(input, output_size, kernel_size, UnfoldOptions::new(stride, padding, dilation))
}

fn resampling(mode: &str) -> InterpolateMode {
    match mode {
        "nearest" => InterpolateMode::Nearest,
        "nearest-exact" => InterpolateMode::NearestExact,
        _ => InterpolateMode::Bilinear,
    }
}

pub fn interpolate(
    input: Tensor<4>,
    size: [usize; 2],
    mode: String,
    align_corners: Option<bool>,
) -> Tensor<4> {
    let options = InterpolateOptions::new(resampling(&mode)).with_align_corners(align_corners == Some(true));
    module::interpolate(input, options.with_output_size(size))
}

pub fn grid_sample(
    input: Tensor<4>,
    grid: Tensor<4>,
    mode: String,
    padding_mode: String,
    align_corners: bool,
) -> Tensor<4> {
    let padding = match &*padding_mode {
        "zeros" => GridSamplePaddingMode::Zeros,
        "border" => GridSamplePaddingMode::Border,
        _ => GridSamplePaddingMode::Reflection,
    };
    input.grid_sample_2d(
        grid,
        GridSampleOptions::new(resampling(&mode))
            .with_padding_mode(padding)
            .with_align_corners(align_corners),
    )
}

pub fn linear<const D: usize>(input: Tensor<D>, weight: Tensor<2>, bias: Option<Tensor<1>>) -> Tensor<D> {
    module::linear(input, weight.t(), bias)
}

pub fn layer_norm<const D: usize>(
    input: Tensor<D>,
    weight: Tensor<1>,
    bias: Option<Tensor<1>>,
    eps: f64,
) -> Tensor<D> {
    module::layer_norm(input, weight, bias, eps)
}

pub fn batch_norm<const D: usize>(
    input: Tensor<D>,
    weight: Tensor<1>,
    bias: Tensor<1>,
    running_mean: Tensor<1>,
    running_var: Tensor<1>,
    eps: f64,
) -> Tensor<D> {
    module::batch_norm(input, weight, bias, running_mean, running_var, eps)
}

pub fn batch_norm_training<const D: usize>(
    input: Tensor<D>,
    weight: Tensor<1>,
    bias: Tensor<1>,
    eps: f64,
) -> Tensor<D> {
    module::batch_norm_train(input, weight, bias, eps).output
}

pub fn attention(
    query: Tensor<4>,
    key: Tensor<4>,
    value: Tensor<4>,
    attn_mask: Option<Tensor<4, Bool>>,
    scale: Option<f64>,
    is_causal: bool,
) -> Tensor<4> {
    // burn masks out where PyTorch keeps.
    let hidden = attn_mask.map(|mask| mask.bool_not());
    module::attention(
        query,
        key,
        value,
        hidden,
        None,
        AttentionModuleOptions { scale, softcap: None, is_causal },
    )
}

pub fn attention_with_bias(
    query: Tensor<4>,
    key: Tensor<4>,
    value: Tensor<4>,
    attn_mask: Tensor<4>,
    scale: Option<f64>,
) -> Tensor<4> {
    module::attention(
        query,
        key,
        value,
        None,
        Some(attn_mask),
        AttentionModuleOptions { scale, softcap: None, is_causal: false },
    )
}

pub fn mse_loss<const D: usize>(input: Tensor<D>, target: Tensor<D>) -> Tensor<1> {
    burn::nn::loss::MseLoss::new().forward(input, target, burn::nn::loss::Reduction::Mean)
}

pub fn huber_loss<const D: usize>(input: Tensor<D>, target: Tensor<D>, delta: f64) -> Tensor<1> {
    burn::nn::loss::HuberLossConfig::new(delta as f32).init().forward(
        input,
        target,
        burn::nn::loss::Reduction::Mean,
    )
}

pub fn cross_entropy(input: Tensor<2>, target: Tensor<1, Int>, device: Device) -> Tensor<1> {
    burn::nn::loss::CrossEntropyLossConfig::new().init(&device).forward(input, target)
}
