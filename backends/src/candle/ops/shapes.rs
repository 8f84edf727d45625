//! Views and copies.

use candle_core::{DType, Result, Tensor};

use super::{axes, wrap};

pub fn contiguous(input: Tensor) -> Result<Tensor> {
    input.contiguous()
}

pub fn flip(input: Tensor, dims: Vec<i64>) -> Result<Tensor> {
    input.flip(&axes(&dims, &input))
}

pub fn cat(tensors: Vec<Tensor>, dim: i64) -> Result<Tensor> {
    Tensor::cat(&tensors, wrap(dim, tensors.first().map_or(0, Tensor::rank)))
}

pub fn narrow(input: Tensor, dim: i64, start: i64, length: usize) -> Result<Tensor> {
    let dim = wrap(dim, input.rank());
    input.narrow(dim, wrap(start, input.dim(dim)?), length)
}

pub fn select(input: Tensor, dim: i64, index: i64) -> Result<Tensor> {
    let dim = wrap(dim, input.rank());
    input.get_on_dim(dim, wrap(index, input.dim(dim)?))
}

pub fn squeeze(input: Tensor, dim: i64) -> Result<Tensor> {
    input.squeeze(wrap(dim, input.rank()))
}

pub fn unsqueeze(input: Tensor, dim: i64) -> Result<Tensor> {
    input.unsqueeze(wrap(dim, input.rank() + 1))
}

pub fn permute(input: Tensor, dims: Vec<i64>) -> Result<Tensor> {
    input.permute(axes(&dims, &input))
}

pub fn reshape(input: Tensor, shape: Vec<usize>) -> Result<Tensor> {
    input.reshape(shape)
}

pub fn expand(input: Tensor, size: Vec<usize>) -> Result<Tensor> {
    input.broadcast_as(size)
}

pub fn to(input: Tensor, dtype: DType) -> Result<Tensor> {
    input.to_dtype(dtype)
}

pub fn clone(input: Tensor) -> Result<Tensor> {
    input.copy()
}

pub fn force_contiguous(input: Tensor) -> Result<Tensor> {
    input.force_contiguous()
}

pub fn t(input: Tensor) -> Result<Tensor> {
    input.t()
}

pub fn transpose(input: Tensor, dim0: i64, dim1: i64) -> Result<Tensor> {
    input.transpose(wrap(dim0, input.rank()), wrap(dim1, input.rank()))
}

pub fn flatten(input: Tensor, start_dim: i64, end_dim: i64) -> Result<Tensor> {
    input.flatten(wrap(start_dim, input.rank()), wrap(end_dim, input.rank()))
}

pub fn unfold(input: Tensor, dimension: i64, size: usize, step: usize) -> Result<Tensor> {
    input.unfold(wrap(dimension, input.rank()), size, step)
}

pub fn chunk(input: Tensor, chunks: usize, dim: i64) -> Result<Vec<Tensor>> {
    input.chunk(chunks, wrap(dim, input.rank()))
}

pub fn meshgrid(tensors: Vec<Tensor>, indexing: String) -> Result<Vec<Tensor>> {
    Tensor::meshgrid(&tensors, indexing == "xy")
}

pub fn stack(tensors: Vec<Tensor>, dim: i64) -> Result<Tensor> {
    Tensor::stack(&tensors, wrap(dim, tensors.first().map_or(0, Tensor::rank) + 1))
}

pub fn repeat(input: Tensor, repeats: Vec<usize>) -> Result<Tensor> {
    input.repeat(repeats)
}

pub fn roll(input: Tensor, shifts: i64, dims: i64) -> Result<Tensor> {
    input.roll(shifts as i32, wrap(dims, input.rank()))
}

pub fn pad_with_zeros(input: Tensor, pad: Vec<usize>) -> Result<Tensor> {
    let dims = pad.chunks(2).zip((0..input.rank()).rev());
    dims.into_iter().try_fold(input, |input, (sides, dim)| input.pad_with_zeros(dim, sides[0], sides[1]))
}

pub fn pad_with_same(input: Tensor, pad: Vec<usize>) -> Result<Tensor> {
    let dims = pad.chunks(2).zip((0..input.rank()).rev());
    dims.into_iter().try_fold(input, |input, (sides, dim)| input.pad_with_same(dim, sides[0], sides[1]))
}

pub fn replication_pad2d(input: Tensor, pad: usize) -> Result<Tensor> {
    candle_nn::ops::replication_pad2d(&input, pad)
}
