//! The layers and losses of networks.

use candle_core::{Module, ModuleT, Result, Tensor};

pub fn layer_norm(input: Tensor, weight: Tensor, bias: Option<Tensor>, eps: f64) -> Result<Tensor> {
    match bias {
        Some(bias) => candle_nn::LayerNorm::new(weight, bias, eps).forward(&input),
        None => candle_nn::LayerNorm::new_no_bias(weight, eps).forward(&input),
    }
}

pub fn conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Option<Tensor>,
    stride: usize,
    padding: usize,
    dilation: usize,
    groups: usize,
) -> Result<Tensor> {
    let config = candle_nn::Conv2dConfig { stride, padding, dilation, groups, ..Default::default() };
    candle_nn::Conv2d::new(weight, bias, config).forward(&input)
}

pub fn max_pool2d(
    input: Tensor,
    kernel_size: (usize, usize),
    stride: Option<(usize, usize)>,
) -> Result<Tensor> {
    input.max_pool2d_with_stride(kernel_size, stride.unwrap_or(kernel_size))
}

pub fn layer_norm_slow(input: Tensor, weight: Tensor, bias: Tensor, eps: f64) -> Result<Tensor> {
    candle_nn::ops::layer_norm_slow(&input, &weight, &bias, eps as f32)
}

pub fn layer_norm_fused(input: Tensor, weight: Tensor, bias: Tensor, eps: f64) -> Result<Tensor> {
    candle_nn::ops::layer_norm(&input, &weight, &bias, eps as f32)
}

pub fn rms_norm(input: Tensor, weight: Tensor, eps: f64) -> Result<Tensor> {
    candle_nn::RmsNorm::new(weight, eps).forward(&input)
}

pub fn rms_norm_slow(input: Tensor, weight: Tensor, eps: f64) -> Result<Tensor> {
    candle_nn::ops::rms_norm_slow(&input, &weight, eps as f32)
}

pub fn rms_norm_fused(input: Tensor, weight: Tensor, eps: f64) -> Result<Tensor> {
    candle_nn::ops::rms_norm(&input, &weight, eps as f32)
}

pub fn group_norm(
    input: Tensor,
    num_groups: usize,
    weight: Tensor,
    bias: Tensor,
    eps: f64,
) -> Result<Tensor> {
    let channels = weight.elem_count();
    candle_nn::GroupNorm::new(weight, bias, channels, num_groups, eps)?.forward(&input)
}

pub fn batch_norm(
    input: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor,
    bias: Tensor,
    eps: f64,
) -> Result<Tensor> {
    candle_nn::BatchNorm::new(mean.elem_count(), mean, variance, weight, bias, eps)?.forward_t(&input, false)
}

pub fn batch_norm_training(input: Tensor, weight: Tensor, bias: Tensor, eps: f64) -> Result<Tensor> {
    let (mean, variance) = (weight.zeros_like()?, weight.ones_like()?);
    candle_nn::BatchNorm::new(mean.elem_count(), mean, variance, weight, bias, eps)?.forward_train(&input)
}

pub fn linear(input: Tensor, weight: Tensor, bias: Option<Tensor>) -> Result<Tensor> {
    candle_nn::Linear::new(weight, bias).forward(&input)
}

pub fn conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Option<Tensor>,
    stride: usize,
    padding: usize,
    dilation: usize,
    groups: usize,
) -> Result<Tensor> {
    let config = candle_nn::Conv1dConfig { stride, padding, dilation, groups, ..Default::default() };
    candle_nn::Conv1d::new(weight, bias, config).forward(&input)
}

#[allow(clippy::too_many_arguments)]
pub fn conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Option<Tensor>,
    stride: usize,
    padding: usize,
    output_padding: usize,
    dilation: usize,
    groups: usize,
) -> Result<Tensor> {
    let config = candle_nn::ConvTranspose1dConfig { stride, padding, output_padding, dilation, groups };
    candle_nn::ConvTranspose1d::new(weight, bias, config).forward(&input)
}

pub fn conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Option<Tensor>,
    stride: usize,
    padding: usize,
    output_padding: usize,
    dilation: usize,
) -> Result<Tensor> {
    let config = candle_nn::ConvTranspose2dConfig { stride, padding, output_padding, dilation };
    candle_nn::ConvTranspose2d::new(weight, bias, config).forward(&input)
}

pub fn avg_pool2d(
    input: Tensor,
    kernel_size: (usize, usize),
    stride: Option<(usize, usize)>,
) -> Result<Tensor> {
    input.avg_pool2d_with_stride(kernel_size, stride.unwrap_or(kernel_size))
}

pub fn nearest1d(input: Tensor, size: usize) -> Result<Tensor> {
    input.upsample_nearest1d(size)
}

pub fn nearest2d(input: Tensor, size: (usize, usize)) -> Result<Tensor> {
    input.upsample_nearest2d(size.0, size.1)
}

pub fn bilinear2d(input: Tensor, size: (usize, usize), align_corners: Option<bool>) -> Result<Tensor> {
    input.upsample_bilinear2d(size.0, size.1, align_corners == Some(true))
}

pub fn bilinear2d_scaled(input: Tensor, scale_factor: f64, align_corners: Option<bool>) -> Result<Tensor> {
    input.upsample_bilinear2d_with_scale(scale_factor, scale_factor, align_corners == Some(true))
}

pub fn pixel_shuffle(input: Tensor, upscale_factor: usize) -> Result<Tensor> {
    candle_nn::ops::pixel_shuffle(&input, upscale_factor)
}

pub fn pixel_unshuffle(input: Tensor, downscale_factor: usize) -> Result<Tensor> {
    candle_nn::ops::pixel_unshuffle(&input, downscale_factor)
}

pub fn rope(input: Tensor, cos: Tensor, sin: Tensor) -> Result<Tensor> {
    candle_nn::rotary_emb::rope(&input, &cos, &sin)
}

pub fn rope_slow(input: Tensor, cos: Tensor, sin: Tensor) -> Result<Tensor> {
    candle_nn::rotary_emb::rope_slow(&input, &cos, &sin)
}

pub fn rope_i(input: Tensor, cos: Tensor, sin: Tensor) -> Result<Tensor> {
    candle_nn::rotary_emb::rope_i(&input, &cos, &sin)
}

pub fn rope_i_slow(input: Tensor, cos: Tensor, sin: Tensor) -> Result<Tensor> {
    candle_nn::rotary_emb::rope_i_slow(&input, &cos, &sin)
}

pub fn rope_thd(input: Tensor, cos: Tensor, sin: Tensor) -> Result<Tensor> {
    candle_nn::rotary_emb::rope_thd(&input, &cos, &sin)
}

pub fn nll_loss(input: Tensor, target: Tensor) -> Result<Tensor> {
    candle_nn::loss::nll(&input, &target)
}

pub fn cross_entropy(input: Tensor, target: Tensor) -> Result<Tensor> {
    candle_nn::loss::cross_entropy(&input, &target)
}

pub fn mse_loss(input: Tensor, target: Tensor) -> Result<Tensor> {
    candle_nn::loss::mse(&input, &target)
}

pub fn binary_cross_entropy_with_logits(input: Tensor, target: Tensor) -> Result<Tensor> {
    candle_nn::loss::binary_cross_entropy_with_logit(&input, &target)
}

pub fn huber_loss(input: Tensor, target: Tensor, delta: f64) -> Result<Tensor> {
    candle_nn::loss::huber(&input, &target, delta)
}
