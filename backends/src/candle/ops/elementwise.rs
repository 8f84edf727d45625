//! Functions of each element.

use candle_core::{Module, Result, Tensor};

pub fn abs(input: Tensor) -> Result<Tensor> {
    input.abs()
}

pub fn neg(input: Tensor) -> Result<Tensor> {
    input.neg()
}

pub fn exp(input: Tensor) -> Result<Tensor> {
    input.exp()
}

pub fn log(input: Tensor) -> Result<Tensor> {
    input.log()
}

pub fn sqrt(input: Tensor) -> Result<Tensor> {
    input.sqrt()
}

pub fn sin(input: Tensor) -> Result<Tensor> {
    input.sin()
}

pub fn cos(input: Tensor) -> Result<Tensor> {
    input.cos()
}

pub fn tanh(input: Tensor) -> Result<Tensor> {
    input.tanh()
}

pub fn relu(input: Tensor) -> Result<Tensor> {
    input.relu()
}

pub fn silu(input: Tensor) -> Result<Tensor> {
    input.silu()
}

pub fn gelu(input: Tensor) -> Result<Tensor> {
    input.gelu_erf()
}

pub fn gelu_tanh(input: Tensor) -> Result<Tensor> {
    input.gelu()
}

pub fn sigmoid(input: Tensor) -> Result<Tensor> {
    candle_nn::ops::sigmoid(&input)
}

pub fn reciprocal(input: Tensor) -> Result<Tensor> {
    input.recip()
}

pub fn square(input: Tensor) -> Result<Tensor> {
    input.sqr()
}

pub fn erf(input: Tensor) -> Result<Tensor> {
    input.erf()
}

pub fn ceil(input: Tensor) -> Result<Tensor> {
    input.ceil()
}

pub fn floor(input: Tensor) -> Result<Tensor> {
    input.floor()
}

pub fn round(input: Tensor) -> Result<Tensor> {
    input.round()
}

pub fn sign(input: Tensor) -> Result<Tensor> {
    input.sign()
}

pub fn hardsigmoid(input: Tensor) -> Result<Tensor> {
    candle_nn::ops::hard_sigmoid(&input)
}

pub fn hardswish(input: Tensor) -> Result<Tensor> {
    candle_nn::Activation::HardSwish.forward(&input)
}

pub fn relu6(input: Tensor) -> Result<Tensor> {
    candle_nn::Activation::Relu6.forward(&input)
}

pub fn mish(input: Tensor) -> Result<Tensor> {
    candle_nn::ops::mish(&input)
}

pub fn swiglu(input: Tensor) -> Result<Tensor> {
    candle_nn::ops::swiglu(&input)
}

pub fn selu(input: Tensor) -> Result<Tensor> {
    candle_nn::ops::selu(&input, 1.673_263_2, 1.050_701)
}

pub fn round_to(input: Tensor, decimals: i64) -> Result<Tensor> {
    input.round_to(decimals as i32)
}

pub fn elu(input: Tensor, alpha: f64) -> Result<Tensor> {
    input.elu(alpha)
}

pub fn leaky_relu(input: Tensor, negative_slope: f64) -> Result<Tensor> {
    candle_nn::ops::leaky_relu(&input, negative_slope)
}

pub fn affine(input: Tensor, mul: f64, add: f64) -> Result<Tensor> {
    input.affine(mul, add)
}

pub fn prelu(input: Tensor, weight: Tensor) -> Result<Tensor> {
    let is_scalar = weight.elem_count() == 1;
    candle_nn::PReLU::new(weight, is_scalar).forward(&input)
}

pub fn add(input: Tensor, other: Tensor) -> Result<Tensor> {
    input.add(&other)
}

pub fn broadcast_add(input: Tensor, other: Tensor) -> Result<Tensor> {
    input.broadcast_add(&other)
}

pub fn add_number(input: Tensor, other: f64) -> Result<Tensor> {
    input + other
}

pub fn sub(input: Tensor, other: Tensor) -> Result<Tensor> {
    input.sub(&other)
}

pub fn broadcast_sub(input: Tensor, other: Tensor) -> Result<Tensor> {
    input.broadcast_sub(&other)
}

pub fn sub_number(input: Tensor, other: f64) -> Result<Tensor> {
    input - other
}

pub fn mul(input: Tensor, other: Tensor) -> Result<Tensor> {
    input.mul(&other)
}

pub fn broadcast_mul(input: Tensor, other: Tensor) -> Result<Tensor> {
    input.broadcast_mul(&other)
}

pub fn mul_number(input: Tensor, other: f64) -> Result<Tensor> {
    input * other
}

pub fn div(input: Tensor, other: Tensor) -> Result<Tensor> {
    input.div(&other)
}

pub fn broadcast_div(input: Tensor, other: Tensor) -> Result<Tensor> {
    input.broadcast_div(&other)
}

pub fn div_number(input: Tensor, other: f64) -> Result<Tensor> {
    input / other
}

pub fn eq(input: Tensor, other: Tensor) -> Result<Tensor> {
    input.eq(&other)
}

pub fn broadcast_eq(input: Tensor, other: Tensor) -> Result<Tensor> {
    input.broadcast_eq(&other)
}

pub fn eq_number(input: Tensor, other: f64) -> Result<Tensor> {
    input.eq(other)
}

pub fn ne(input: Tensor, other: Tensor) -> Result<Tensor> {
    input.ne(&other)
}

pub fn broadcast_ne(input: Tensor, other: Tensor) -> Result<Tensor> {
    input.broadcast_ne(&other)
}

pub fn ne_number(input: Tensor, other: f64) -> Result<Tensor> {
    input.ne(other)
}

pub fn lt(input: Tensor, other: Tensor) -> Result<Tensor> {
    input.lt(&other)
}

pub fn broadcast_lt(input: Tensor, other: Tensor) -> Result<Tensor> {
    input.broadcast_lt(&other)
}

pub fn lt_number(input: Tensor, other: f64) -> Result<Tensor> {
    input.lt(other)
}

pub fn le(input: Tensor, other: Tensor) -> Result<Tensor> {
    input.le(&other)
}

pub fn broadcast_le(input: Tensor, other: Tensor) -> Result<Tensor> {
    input.broadcast_le(&other)
}

pub fn le_number(input: Tensor, other: f64) -> Result<Tensor> {
    input.le(other)
}

pub fn gt(input: Tensor, other: Tensor) -> Result<Tensor> {
    input.gt(&other)
}

pub fn broadcast_gt(input: Tensor, other: Tensor) -> Result<Tensor> {
    input.broadcast_gt(&other)
}

pub fn gt_number(input: Tensor, other: f64) -> Result<Tensor> {
    input.gt(other)
}

pub fn ge(input: Tensor, other: Tensor) -> Result<Tensor> {
    input.ge(&other)
}

pub fn broadcast_ge(input: Tensor, other: Tensor) -> Result<Tensor> {
    input.broadcast_ge(&other)
}

pub fn ge_number(input: Tensor, other: f64) -> Result<Tensor> {
    input.ge(other)
}

pub fn maximum(input: Tensor, other: Tensor) -> Result<Tensor> {
    input.maximum(&other)
}

pub fn broadcast_maximum(input: Tensor, other: Tensor) -> Result<Tensor> {
    input.broadcast_maximum(&other)
}

pub fn minimum(input: Tensor, other: Tensor) -> Result<Tensor> {
    input.minimum(&other)
}

pub fn broadcast_minimum(input: Tensor, other: Tensor) -> Result<Tensor> {
    input.broadcast_minimum(&other)
}

pub fn pow(input: Tensor, exponent: Tensor) -> Result<Tensor> {
    input.pow(&exponent)
}

pub fn broadcast_pow(input: Tensor, exponent: Tensor) -> Result<Tensor> {
    input.broadcast_pow(&exponent)
}

pub fn pow_number(input: Tensor, exponent: f64) -> Result<Tensor> {
    input.powf(exponent)
}

pub fn clamp(input: Tensor, min: Option<Tensor>, max: Option<Tensor>) -> Result<Tensor> {
    let raised = min.map_or(Ok(input.clone()), |min| input.broadcast_maximum(&min))?;
    max.map_or(Ok(raised.clone()), |max| raised.broadcast_minimum(&max))
}

pub fn clamp_numbers(input: Tensor, min: f64, max: f64) -> Result<Tensor> {
    input.clamp(min, max)
}

pub fn clamp_min(input: Tensor, min: f64) -> Result<Tensor> {
    input.maximum(min)
}

pub fn clamp_max(input: Tensor, max: f64) -> Result<Tensor> {
    input.minimum(max)
}

pub fn choose(condition: Tensor, input: Tensor, other: Tensor) -> Result<Tensor> {
    let shape = input.shape().broadcast_shape_binary_op(other.shape(), "where")?;
    let shape = shape.broadcast_shape_binary_op(condition.shape(), "where")?;
    condition.broadcast_as(&shape)?.where_cond(&input.broadcast_as(&shape)?, &other.broadcast_as(&shape)?)
}
