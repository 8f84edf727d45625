//! Reads and writes through indices and ranges.

use candle_core::{Module, Result, Tensor};

use super::wrap;

pub fn gather(input: Tensor, dim: i64, index: Tensor) -> Result<Tensor> {
    input.gather(&index, wrap(dim, input.rank()))
}

pub fn index_select(input: Tensor, dim: i64, index: Tensor) -> Result<Tensor> {
    input.index_select(&index, wrap(dim, input.rank()))
}

pub fn scatter(input: Tensor, dim: i64, index: Tensor, src: Tensor) -> Result<Tensor> {
    input.scatter(&index, &src, wrap(dim, input.rank()))
}

pub fn scatter_set(input: Tensor, dim: i64, index: Tensor, src: Tensor) -> Result<Tensor> {
    input.scatter_set(&index, &src, wrap(dim, input.rank()))?;
    Ok(input)
}

pub fn scatter_add(input: Tensor, dim: i64, index: Tensor, src: Tensor) -> Result<Tensor> {
    input.scatter_add(&index, &src, wrap(dim, input.rank()))
}

pub fn scatter_add_set(input: Tensor, dim: i64, index: Tensor, src: Tensor) -> Result<Tensor> {
    input.scatter_add_set(&index, &src, wrap(dim, input.rank()))?;
    Ok(input)
}

pub fn index_add(input: Tensor, dim: i64, index: Tensor, source: Tensor) -> Result<Tensor> {
    input.index_add(&index, &source, wrap(dim, input.rank()))
}

pub fn embedding(input: Tensor, weight: Tensor) -> Result<Tensor> {
    let width = weight.dim(1)?;
    candle_nn::Embedding::new(weight, width).forward(&input)
}

pub fn embedding_rows(input: Tensor, weight: Tensor) -> Result<Tensor> {
    weight.embedding(&input)
}

pub fn one_hot(input: Tensor, num_classes: usize) -> Result<Tensor> {
    candle_nn::encoding::one_hot(input, num_classes, 1i64, 0)
}

pub fn slice_scatter(input: Tensor, src: Tensor, dim: i64, start: Option<usize>) -> Result<Tensor> {
    input.slice_scatter(&src, wrap(dim, input.rank()), start.unwrap_or(0))
}

pub fn slice_set(input: Tensor, src: Tensor, dim: i64, start: Option<usize>) -> Result<Tensor> {
    let result = input.force_contiguous()?;
    result.slice_set(&src, wrap(dim, input.rank()), start.unwrap_or(0))?;
    Ok(result)
}

pub fn slice_assign(input: Tensor, src: Tensor, dim: i64, start: Option<usize>) -> Result<Tensor> {
    let (dim, start) = (wrap(dim, input.rank()), start.unwrap_or(0));
    let mut ranges: Vec<_> = input.dims().iter().map(|&size| 0..size).collect();
    ranges[dim] = start..start + src.dim(dim)?;
    input.slice_assign(&ranges, &src)
}
