//! What operators of one kind share. Use these to write a record of your own.

mod elementwise;
mod flow;
mod lanes;
mod products;
mod windows;

pub use elementwise::{
    Unary, binary_rule, broadcast_rule, compare, exact, ints, primitive, pulls, real_dtype, reals, slopes,
    truths,
};
pub use flow::{Extreme, Flow};
pub use lanes::{Lanes, reduced_shape, reduction_rule};
pub use products::{Product, Products};
pub use windows::{Axis, Slide, Tap, per_dim, sides, windows};

use opconform_samples::{Call, Tensor, Value};

/// The argument `dim` as a non-negative number, for a tensor of `rank`.
pub fn dim_of<T>(call: &Call<T>, rank: usize) -> usize {
    wrap(call.int("dim"), rank.max(1))
}

/// An index that may count from the end, as one that does not.
pub fn wrap(index: i64, size: usize) -> usize {
    (if index < 0 { index + size as i64 } else { index }) as usize
}

/// An argument that is a tensor or a number, as a tensor.
fn tensor_of(value: &Value) -> Option<Tensor> {
    use opconform_samples::Number::*;
    match value {
        Value::Tensor(operand) => Some(operand.tensor.clone()),
        Value::Number(Float(x)) => Some(Tensor::new(&[], vec![*x])),
        Value::Number(number) => Some(Tensor::new(&[], vec![number.to::<i64>()])),
        _ => None,
    }
}
