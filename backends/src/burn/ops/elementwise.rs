//! Functions of each element.

use super::*;

pub fn erf<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.erf()
}

pub fn deg2rad<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.deg2rad()
}

pub fn rad2deg<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.rad2deg()
}

pub fn round<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.round()
}

pub fn floor<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.floor()
}

pub fn ceil<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.ceil()
}

pub fn trunc<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.trunc()
}

pub fn square<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.square()
}

pub fn exp<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.exp()
}

pub fn log1p<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.log1p()
}

pub fn log<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.log()
}

pub fn sqrt<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.sqrt()
}

pub fn cos<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.cos()
}

pub fn sin<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.sin()
}

pub fn tan<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.tan()
}

pub fn cosh<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.cosh()
}

pub fn sinh<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.sinh()
}

pub fn tanh<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.tanh()
}

pub fn acos<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.acos()
}

pub fn acosh<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.acosh()
}

pub fn asin<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.asin()
}

pub fn asinh<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.asinh()
}

pub fn atan<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.atan()
}

pub fn atanh<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.atanh()
}

pub fn reciprocal<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    input.recip()
}

pub fn square_int<const D: usize>(input: Tensor<D, Int>) -> Tensor<D, Int> {
    input.square()
}

pub fn neg<const D: usize, K: Ordered>(input: Tensor<D, K>) -> Tensor<D, K> {
    input.neg()
}

pub fn abs<const D: usize, K: Ordered>(input: Tensor<D, K>) -> Tensor<D, K> {
    input.abs()
}

pub fn sign<const D: usize, K: Ordered>(input: Tensor<D, K>) -> Tensor<D, K> {
    input.sign()
}

pub fn isnan<const D: usize>(input: Tensor<D>) -> Tensor<D, Bool> {
    input.is_nan()
}

pub fn isinf<const D: usize>(input: Tensor<D>) -> Tensor<D, Bool> {
    input.is_inf()
}

pub fn isfinite<const D: usize>(input: Tensor<D>) -> Tensor<D, Bool> {
    input.is_finite()
}

pub fn relu<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    activation::relu(input)
}

pub fn tanhshrink<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    activation::tanhshrink(input)
}

pub fn relu6<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    activation::relu6(input)
}

pub fn gelu<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    activation::gelu(input)
}

pub fn sigmoid<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    activation::sigmoid(input)
}

pub fn logsigmoid<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    activation::log_sigmoid(input)
}

pub fn silu<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    activation::silu(input)
}

pub fn hardswish<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    activation::hard_swish(input)
}

pub fn mish<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    activation::mish(input)
}

pub fn selu<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    activation::selu(input)
}

pub fn softsign<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    activation::softsign(input)
}

pub fn gelu_tanh<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    activation::gelu_approximate(input)
}

pub fn hardsigmoid<const D: usize>(input: Tensor<D>) -> Tensor<D> {
    activation::hard_sigmoid(input, 1.0 / 6.0, 0.5)
}

pub fn hardtanh<const D: usize>(input: Tensor<D>, min_val: f64, max_val: f64) -> Tensor<D> {
    activation::hardtanh(input, min_val, max_val)
}

pub fn leaky_relu<const D: usize>(input: Tensor<D>, negative_slope: f64) -> Tensor<D> {
    activation::leaky_relu(input, negative_slope)
}

pub fn softplus<const D: usize>(input: Tensor<D>, beta: f64, threshold: f64) -> Tensor<D> {
    activation::softplus_with_threshold(input, beta, threshold)
}

pub fn elu<const D: usize>(input: Tensor<D>, alpha: f64) -> Tensor<D> {
    activation::elu(input, alpha)
}

pub fn celu<const D: usize>(input: Tensor<D>, alpha: f64) -> Tensor<D> {
    activation::celu(input, alpha)
}

pub fn threshold<const D: usize>(input: Tensor<D>, threshold: f64, value: f64) -> Tensor<D> {
    activation::threshold(input, threshold, value)
}

pub fn hardshrink<const D: usize>(input: Tensor<D>, lambd: f64) -> Tensor<D> {
    activation::hard_shrink(input, lambd)
}

pub fn softshrink<const D: usize>(input: Tensor<D>, lambd: f64) -> Tensor<D> {
    activation::soft_shrink(input, lambd)
}

pub fn prelu<const D: usize>(input: Tensor<D>, weight: Tensor<1>) -> Tensor<D> {
    activation::prelu(input, weight)
}

pub fn glu<const D: usize>(input: Tensor<D>, dim: i64) -> Tensor<D> {
    activation::glu(input, dim)
}

pub fn add<const D: usize, K: Ordered>(input: Tensor<D, K>, other: Tensor<D, K>) -> Tensor<D, K> {
    input.add(other)
}

pub fn add_number<const D: usize, K: Ordered>(input: Tensor<D, K>, other: f64) -> Tensor<D, K> {
    input.add_scalar(other)
}

pub fn sub<const D: usize, K: Ordered>(input: Tensor<D, K>, other: Tensor<D, K>) -> Tensor<D, K> {
    input.sub(other)
}

pub fn sub_number<const D: usize, K: Ordered>(input: Tensor<D, K>, other: f64) -> Tensor<D, K> {
    input.sub_scalar(other)
}

pub fn mul<const D: usize, K: Ordered>(input: Tensor<D, K>, other: Tensor<D, K>) -> Tensor<D, K> {
    input.mul(other)
}

pub fn mul_number<const D: usize, K: Ordered>(input: Tensor<D, K>, other: f64) -> Tensor<D, K> {
    input.mul_scalar(other)
}

pub fn div<const D: usize, K: Ordered>(input: Tensor<D, K>, other: Tensor<D, K>) -> Tensor<D, K> {
    input.div(other)
}

pub fn div_number<const D: usize, K: Ordered>(input: Tensor<D, K>, other: f64) -> Tensor<D, K> {
    input.div_scalar(other)
}

pub fn remainder<const D: usize, K: Ordered>(input: Tensor<D, K>, other: Tensor<D, K>) -> Tensor<D, K> {
    input.remainder(other)
}

pub fn remainder_number<const D: usize, K: Ordered>(input: Tensor<D, K>, other: f64) -> Tensor<D, K> {
    input.remainder_scalar(other)
}

pub fn eq<const D: usize, K: Basic>(input: Tensor<D, K>, other: Tensor<D, K>) -> Tensor<D, Bool> {
    input.equal(other)
}

pub fn eq_number<const D: usize, K: Ordered>(input: Tensor<D, K>, other: f64) -> Tensor<D, Bool> {
    input.equal_scalar(other)
}

pub fn ne<const D: usize, K: Basic>(input: Tensor<D, K>, other: Tensor<D, K>) -> Tensor<D, Bool> {
    input.not_equal(other)
}

pub fn ne_number<const D: usize, K: Ordered>(input: Tensor<D, K>, other: f64) -> Tensor<D, Bool> {
    input.not_equal_scalar(other)
}

pub fn lt<const D: usize, K: Ordered>(input: Tensor<D, K>, other: Tensor<D, K>) -> Tensor<D, Bool> {
    input.lower(other)
}

pub fn lt_number<const D: usize, K: Ordered>(input: Tensor<D, K>, other: f64) -> Tensor<D, Bool> {
    input.lower_scalar(other)
}

pub fn le<const D: usize, K: Ordered>(input: Tensor<D, K>, other: Tensor<D, K>) -> Tensor<D, Bool> {
    input.lower_equal(other)
}

pub fn le_number<const D: usize, K: Ordered>(input: Tensor<D, K>, other: f64) -> Tensor<D, Bool> {
    input.lower_equal_scalar(other)
}

pub fn gt<const D: usize, K: Ordered>(input: Tensor<D, K>, other: Tensor<D, K>) -> Tensor<D, Bool> {
    input.greater(other)
}

pub fn gt_number<const D: usize, K: Ordered>(input: Tensor<D, K>, other: f64) -> Tensor<D, Bool> {
    input.greater_scalar(other)
}

pub fn ge<const D: usize, K: Ordered>(input: Tensor<D, K>, other: Tensor<D, K>) -> Tensor<D, Bool> {
    input.greater_equal(other)
}

pub fn ge_number<const D: usize, K: Ordered>(input: Tensor<D, K>, other: f64) -> Tensor<D, Bool> {
    input.greater_equal_scalar(other)
}

pub fn atan2<const D: usize>(input: Tensor<D>, other: Tensor<D>) -> Tensor<D> {
    input.atan2(other)
}

pub fn hypot<const D: usize>(input: Tensor<D>, other: Tensor<D>) -> Tensor<D> {
    input.hypot(other)
}

pub fn fmod<const D: usize>(input: Tensor<D>, other: Tensor<D>) -> Tensor<D> {
    input.fmod(other)
}

pub fn pow<const D: usize>(input: Tensor<D>, exponent: Tensor<D>) -> Tensor<D> {
    input.powf(exponent)
}

pub fn pow_number<const D: usize>(input: Tensor<D>, exponent: f64) -> Tensor<D> {
    input.powf_scalar(exponent)
}

pub fn pow_int<const D: usize>(input: Tensor<D, Int>, exponent: Tensor<D, Int>) -> Tensor<D, Int> {
    input.powi(exponent)
}

pub fn maximum<const D: usize, K: Ordered>(input: Tensor<D, K>, other: Tensor<D, K>) -> Tensor<D, K> {
    input.max_pair(other)
}

pub fn minimum<const D: usize, K: Ordered>(input: Tensor<D, K>, other: Tensor<D, K>) -> Tensor<D, K> {
    input.min_pair(other)
}

pub fn clamp<const D: usize, K: Ordered>(input: Tensor<D, K>, min: f64, max: f64) -> Tensor<D, K> {
    input.clamp(min, max)
}

pub fn clamp_min<const D: usize, K: Ordered>(input: Tensor<D, K>, min: f64) -> Tensor<D, K> {
    input.clamp_min(min)
}

pub fn clamp_max<const D: usize, K: Ordered>(input: Tensor<D, K>, max: f64) -> Tensor<D, K> {
    input.clamp_max(max)
}

pub fn bitwise_and<const D: usize>(input: Tensor<D, Int>, other: Tensor<D, Int>) -> Tensor<D, Int> {
    input.bitwise_and(other)
}

pub fn bitwise_and_number<const D: usize>(input: Tensor<D, Int>, other: i64) -> Tensor<D, Int> {
    input.bitwise_and_scalar(other)
}

pub fn bitwise_or<const D: usize>(input: Tensor<D, Int>, other: Tensor<D, Int>) -> Tensor<D, Int> {
    input.bitwise_or(other)
}

pub fn bitwise_or_number<const D: usize>(input: Tensor<D, Int>, other: i64) -> Tensor<D, Int> {
    input.bitwise_or_scalar(other)
}

pub fn bitwise_xor<const D: usize>(input: Tensor<D, Int>, other: Tensor<D, Int>) -> Tensor<D, Int> {
    input.bitwise_xor(other)
}

pub fn bitwise_xor_number<const D: usize>(input: Tensor<D, Int>, other: i64) -> Tensor<D, Int> {
    input.bitwise_xor_scalar(other)
}

pub fn bitwise_left_shift<const D: usize>(input: Tensor<D, Int>, other: Tensor<D, Int>) -> Tensor<D, Int> {
    input.bitwise_left_shift(other)
}

pub fn bitwise_left_shift_number<const D: usize>(input: Tensor<D, Int>, other: i64) -> Tensor<D, Int> {
    input.bitwise_left_shift_scalar(other)
}

pub fn bitwise_right_shift<const D: usize>(input: Tensor<D, Int>, other: Tensor<D, Int>) -> Tensor<D, Int> {
    input.bitwise_right_shift(other)
}

pub fn bitwise_right_shift_number<const D: usize>(input: Tensor<D, Int>, other: i64) -> Tensor<D, Int> {
    input.bitwise_right_shift_scalar(other)
}

pub fn bitwise_not<const D: usize>(input: Tensor<D, Int>) -> Tensor<D, Int> {
    input.bitwise_not()
}

pub fn logical_not<const D: usize>(input: Tensor<D, Bool>) -> Tensor<D, Bool> {
    input.bool_not()
}

pub fn logical_and<const D: usize>(input: Tensor<D, Bool>, other: Tensor<D, Bool>) -> Tensor<D, Bool> {
    input.bool_and(other)
}

pub fn logical_or<const D: usize>(input: Tensor<D, Bool>, other: Tensor<D, Bool>) -> Tensor<D, Bool> {
    input.bool_or(other)
}

pub fn logical_xor<const D: usize>(input: Tensor<D, Bool>, other: Tensor<D, Bool>) -> Tensor<D, Bool> {
    input.bool_xor(other)
}

pub fn choose<const D: usize, K: Basic>(
    condition: Tensor<D, Bool>,
    input: Tensor<D, K>,
    other: Tensor<D, K>,
) -> Tensor<D, K> {
    other.mask_where(condition, input)
}

pub fn masked_fill<const D: usize, K: Basic>(
    input: Tensor<D, K>,
    mask: Tensor<D, Bool>,
    value: f64,
) -> Tensor<D, K> {
    input.mask_fill(mask, value)
}

pub fn float_to_float<const D: usize>(input: Tensor<D>, dtype: DType) -> Tensor<D> {
    input.cast(FloatDType::from(dtype))
}

pub fn float_to_int<const D: usize>(input: Tensor<D>, dtype: DType) -> Tensor<D, Int> {
    input.cast(IntDType::from(dtype))
}

pub fn int_to_float<const D: usize>(input: Tensor<D, Int>, dtype: DType) -> Tensor<D> {
    input.cast(FloatDType::from(dtype))
}

pub fn int_to_int<const D: usize>(input: Tensor<D, Int>, dtype: DType) -> Tensor<D, Int> {
    input.cast(IntDType::from(dtype))
}

pub fn bool_to_float<const D: usize>(input: Tensor<D, Bool>, dtype: DType) -> Tensor<D> {
    input.cast(FloatDType::from(dtype))
}

pub fn bool_to_int<const D: usize>(input: Tensor<D, Bool>, dtype: DType) -> Tensor<D, Int> {
    input.cast(IntDType::from(dtype))
}

pub fn to_bool<const D: usize, K: Ordered>(input: Tensor<D, K>) -> Tensor<D, Bool> {
    input.bool()
}
