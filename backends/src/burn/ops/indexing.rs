//! Reads and writes through indices and masks.

use super::*;

pub fn gather<const D: usize, K: Basic>(
    input: Tensor<D, K>,
    dim: i64,
    index: Tensor<D, Int>,
) -> Tensor<D, K> {
    input.gather(dim, index)
}

pub fn index_select<const D: usize, K: Basic>(
    input: Tensor<D, K>,
    dim: i64,
    index: Tensor<1, Int>,
) -> Tensor<D, K> {
    input.select(dim, index)
}

pub fn scatter<const D: usize, K: Basic>(
    input: Tensor<D, K>,
    dim: i64,
    index: Tensor<D, Int>,
    src: Tensor<D, K>,
) -> Tensor<D, K> {
    input.scatter(dim, index, src, IndexingUpdateOp::Assign)
}

pub fn scatter_add<const D: usize, K: Basic>(
    input: Tensor<D, K>,
    dim: i64,
    index: Tensor<D, Int>,
    src: Tensor<D, K>,
) -> Tensor<D, K> {
    input.scatter(dim, index, src, IndexingUpdateOp::Add)
}

pub fn scatter_reduce<const D: usize, K: Ordered>(
    input: Tensor<D, K>,
    dim: i64,
    index: Tensor<D, Int>,
    src: Tensor<D, K>,
    reduce: String,
) -> Tensor<D, K> {
    let update = match &*reduce {
        "sum" => IndexingUpdateOp::Add,
        "prod" => IndexingUpdateOp::Mul,
        "amax" => IndexingUpdateOp::Max,
        _ => IndexingUpdateOp::Min,
    };
    input.scatter(dim, index, src, update)
}

pub fn index_copy<const D: usize, K: Basic>(
    input: Tensor<D, K>,
    dim: i64,
    index: Tensor<1, Int>,
    source: Tensor<D, K>,
) -> Tensor<D, K> {
    input.select_assign(dim, index, source, IndexingUpdateOp::Assign)
}

pub fn index_add<const D: usize, K: Basic>(
    input: Tensor<D, K>,
    dim: i64,
    index: Tensor<1, Int>,
    source: Tensor<D, K>,
) -> Tensor<D, K> {
    input.select_assign(dim, index, source, IndexingUpdateOp::Add)
}

pub fn masked_select<const D: usize, K: Basic>(input: Tensor<D, K>, mask: Tensor<D, Bool>) -> Tensor<1, K> {
    input.mask_select(mask)
}

pub fn nonzero<const D: usize>(input: Tensor<D, Bool>) -> Tensor<2, Int> {
    input.argwhere()
}

pub fn nonzero_numbers<const D: usize, K: Ordered>(input: Tensor<D, K>) -> Tensor<2, Int> {
    input.bool().argwhere()
}

pub fn embedding(input: Tensor<2, Int>, weight: Tensor<2>) -> Tensor<3> {
    module::embedding(weight, input)
}

pub fn one_hot(input: Tensor<1, Int>, num_classes: usize) -> Tensor<2, Int> {
    input.one_hot(num_classes)
}
