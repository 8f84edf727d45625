//! Reductions, scans, sorting and products.

use candle_core::{Result, Tensor};

use super::{axes, reduced, wrap};

pub fn sum(input: Tensor, dim: Option<Vec<i64>>, keepdim: bool) -> Result<Tensor> {
    let dims = reduced(dim, &input);
    if keepdim { input.sum_keepdim(dims) } else { input.sum(dims) }
}

pub fn mean(input: Tensor, dim: Option<Vec<i64>>, keepdim: bool) -> Result<Tensor> {
    let dims = reduced(dim, &input);
    if keepdim { input.mean_keepdim(dims) } else { input.mean(dims) }
}

pub fn var(input: Tensor, dim: i64, keepdim: bool) -> Result<Tensor> {
    let dim = wrap(dim, input.rank());
    if keepdim { input.var_keepdim(dim) } else { input.var(dim) }
}

pub fn amax(input: Tensor, dim: i64, keepdim: bool) -> Result<Tensor> {
    let dim = wrap(dim, input.rank());
    if keepdim { input.max_keepdim(dim) } else { input.max(dim) }
}

pub fn amin(input: Tensor, dim: i64, keepdim: bool) -> Result<Tensor> {
    let dim = wrap(dim, input.rank());
    if keepdim { input.min_keepdim(dim) } else { input.min(dim) }
}

pub fn argmax(input: Tensor, dim: i64, keepdim: bool) -> Result<Tensor> {
    let dim = wrap(dim, input.rank());
    if keepdim { input.argmax_keepdim(dim) } else { input.argmax(dim) }
}

pub fn argmin(input: Tensor, dim: i64, keepdim: bool) -> Result<Tensor> {
    let dim = wrap(dim, input.rank());
    if keepdim { input.argmin_keepdim(dim) } else { input.argmin(dim) }
}

pub fn max_all(input: Tensor) -> Result<Tensor> {
    input.max_all()
}

pub fn max(input: Tensor, dim: i64, keepdim: bool) -> Result<(Tensor, Tensor)> {
    Ok((amax(input.clone(), dim, keepdim)?, argmax(input, dim, keepdim)?))
}

pub fn min_all(input: Tensor) -> Result<Tensor> {
    input.min_all()
}

pub fn min(input: Tensor, dim: i64, keepdim: bool) -> Result<(Tensor, Tensor)> {
    Ok((amin(input.clone(), dim, keepdim)?, argmin(input, dim, keepdim)?))
}

pub fn argmax_all(input: Tensor) -> Result<Tensor> {
    input.flatten_all()?.argmax(0)
}

pub fn logsumexp(input: Tensor, dim: Vec<i64>) -> Result<Tensor> {
    input.log_sum_exp(axes(&dim, &input))
}

pub fn cumsum(input: Tensor, dim: i64) -> Result<Tensor> {
    input.cumsum(wrap(dim, input.rank()))
}

pub fn softmax(input: Tensor, dim: i64) -> Result<Tensor> {
    candle_nn::ops::softmax(&input, wrap(dim, input.rank()))
}

pub fn softmax_last_dim(input: Tensor) -> Result<Tensor> {
    candle_nn::ops::softmax_last_dim(&input)
}

pub fn sort(input: Tensor, descending: bool) -> Result<(Tensor, Tensor)> {
    input.sort_last_dim(!descending)
}

pub fn matmul(input: Tensor, other: Tensor) -> Result<Tensor> {
    match (input.rank(), other.rank()) {
        (1, 1) => input.dot(&other),
        (2, 1) => input.mv(&other),
        _ => input.broadcast_matmul(&other),
    }
}

pub fn sum_all(input: Tensor) -> Result<Tensor> {
    input.sum_all()
}

pub fn mean_all(input: Tensor) -> Result<Tensor> {
    input.mean_all()
}

pub fn argmin_all(input: Tensor) -> Result<Tensor> {
    input.flatten_all()?.argmin(0)
}

pub fn norm(input: Tensor) -> Result<Tensor> {
    input.norm()
}

pub fn log_softmax(input: Tensor, dim: i64) -> Result<Tensor> {
    candle_nn::ops::log_softmax(&input, wrap(dim, input.rank()))
}

pub fn argsort(input: Tensor, descending: bool) -> Result<Tensor> {
    input.arg_sort_last_dim(!descending)
}

pub fn mm(input: Tensor, mat2: Tensor) -> Result<Tensor> {
    input.matmul(&mat2)
}

pub fn mv(input: Tensor, vec: Tensor) -> Result<Tensor> {
    input.mv(&vec)
}

pub fn dot(input: Tensor, tensor: Tensor) -> Result<Tensor> {
    input.dot(&tensor)
}
