//! Reductions, scans, sorting and products.

use super::*;

/// A reduction's result without its dim. With no other dim, it stays `[1]`.
fn dropped<const D: usize, const E: usize, K: Basic>(reduced: Tensor<D, K>, dim: i64) -> Tensor<E, K> {
    if D == E { reduced.reshape([1; E]) } else { reduced.squeeze_dim(dim) }
}

pub fn sum<const D: usize, const E: usize, K: Ordered>(input: Tensor<D, K>, dim: i64) -> Tensor<E, K> {
    dropped(input.sum_dim(dim), dim)
}

pub fn sum_keepdim<const D: usize, K: Ordered>(input: Tensor<D, K>, dim: Vec<i64>) -> Tensor<D, K> {
    input.sum_dims(&dim)
}

pub fn sum_all<const D: usize, K: Ordered>(input: Tensor<D, K>) -> Tensor<1, K> {
    input.sum()
}

pub fn mean<const D: usize, const E: usize, K: Ordered>(input: Tensor<D, K>, dim: i64) -> Tensor<E, K> {
    dropped(input.mean_dim(dim), dim)
}

pub fn mean_keepdim<const D: usize, K: Ordered>(input: Tensor<D, K>, dim: Vec<i64>) -> Tensor<D, K> {
    input.mean_dims(&dim)
}

pub fn mean_all<const D: usize, K: Ordered>(input: Tensor<D, K>) -> Tensor<1, K> {
    input.mean()
}

pub fn prod<const D: usize, const E: usize, K: Ordered>(input: Tensor<D, K>, dim: i64) -> Tensor<E, K> {
    dropped(input.prod_dim(dim), dim)
}

pub fn prod_keepdim<const D: usize, K: Ordered>(input: Tensor<D, K>, dim: Vec<i64>) -> Tensor<D, K> {
    input.prod_dims(&dim)
}

pub fn prod_all<const D: usize, K: Ordered>(input: Tensor<D, K>) -> Tensor<1, K> {
    input.prod()
}

pub fn amax<const D: usize, const E: usize, K: Ordered>(input: Tensor<D, K>, dim: i64) -> Tensor<E, K> {
    dropped(input.max_dim(dim), dim)
}

pub fn amax_keepdim<const D: usize, K: Ordered>(input: Tensor<D, K>, dim: Vec<i64>) -> Tensor<D, K> {
    input.max_dims(&dim)
}

pub fn amax_all<const D: usize, K: Ordered>(input: Tensor<D, K>) -> Tensor<1, K> {
    input.max()
}

pub fn argmax<const D: usize, const E: usize, K: Ordered>(input: Tensor<D, K>, dim: i64) -> Tensor<E, Int> {
    dropped(input.argmax(dim), dim)
}

pub fn argmax_keepdim<const D: usize, K: Ordered>(input: Tensor<D, K>, dim: i64) -> Tensor<D, Int> {
    input.argmax(dim)
}

pub fn max<const D: usize, const E: usize, K: Ordered>(
    input: Tensor<D, K>,
    dim: i64,
) -> (Tensor<E, K>, Tensor<E, Int>) {
    let (values, indices) = input.max_dim_with_indices(dim);
    (dropped(values, dim), dropped(indices, dim))
}

pub fn max_keepdim<const D: usize, K: Ordered>(
    input: Tensor<D, K>,
    dim: i64,
) -> (Tensor<D, K>, Tensor<D, Int>) {
    input.max_dim_with_indices(dim)
}

pub fn amin<const D: usize, const E: usize, K: Ordered>(input: Tensor<D, K>, dim: i64) -> Tensor<E, K> {
    dropped(input.min_dim(dim), dim)
}

pub fn amin_keepdim<const D: usize, K: Ordered>(input: Tensor<D, K>, dim: Vec<i64>) -> Tensor<D, K> {
    input.min_dims(&dim)
}

pub fn amin_all<const D: usize, K: Ordered>(input: Tensor<D, K>) -> Tensor<1, K> {
    input.min()
}

pub fn argmin<const D: usize, const E: usize, K: Ordered>(input: Tensor<D, K>, dim: i64) -> Tensor<E, Int> {
    dropped(input.argmin(dim), dim)
}

pub fn argmin_keepdim<const D: usize, K: Ordered>(input: Tensor<D, K>, dim: i64) -> Tensor<D, Int> {
    input.argmin(dim)
}

pub fn min<const D: usize, const E: usize, K: Ordered>(
    input: Tensor<D, K>,
    dim: i64,
) -> (Tensor<E, K>, Tensor<E, Int>) {
    let (values, indices) = input.min_dim_with_indices(dim);
    (dropped(values, dim), dropped(indices, dim))
}

pub fn min_keepdim<const D: usize, K: Ordered>(
    input: Tensor<D, K>,
    dim: i64,
) -> (Tensor<D, K>, Tensor<D, Int>) {
    input.min_dim_with_indices(dim)
}

pub fn any<const D: usize, const E: usize, K: Basic>(input: Tensor<D, K>, dim: i64) -> Tensor<E, Bool> {
    dropped(input.any_dim(dim), dim)
}

pub fn any_keepdim<const D: usize, K: Basic>(input: Tensor<D, K>, dim: i64) -> Tensor<D, Bool> {
    input.any_dim(dim)
}

pub fn any_all<const D: usize, K: Basic>(input: Tensor<D, K>) -> Tensor<1, Bool> {
    input.any()
}

pub fn all<const D: usize, const E: usize, K: Basic>(input: Tensor<D, K>, dim: i64) -> Tensor<E, Bool> {
    dropped(input.all_dim(dim), dim)
}

pub fn all_keepdim<const D: usize, K: Basic>(input: Tensor<D, K>, dim: i64) -> Tensor<D, Bool> {
    input.all_dim(dim)
}

pub fn all_all<const D: usize, K: Basic>(input: Tensor<D, K>) -> Tensor<1, Bool> {
    input.all()
}

pub fn var<const D: usize, const E: usize>(input: Tensor<D>, dim: i64, correction: usize) -> Tensor<E> {
    dropped(if correction == 0 { input.var_bias(dim) } else { input.var(dim) }, dim)
}

pub fn var_keepdim<const D: usize>(input: Tensor<D>, dim: i64, correction: usize) -> Tensor<D> {
    if correction == 0 { input.var_bias(dim) } else { input.var(dim) }
}

pub fn vector_norm<const D: usize, const E: usize>(input: Tensor<D>, dim: i64, ord: f64) -> Tensor<E> {
    dropped(burn::linalg::vector_norm(input, ord, dim), dim)
}

pub fn vector_norm_keepdim<const D: usize>(input: Tensor<D>, dim: i64, ord: f64) -> Tensor<D> {
    burn::linalg::vector_norm(input, ord, dim)
}

pub fn normalize<const D: usize>(input: Tensor<D>, p: f64, dim: i64, eps: f64) -> Tensor<D> {
    burn::linalg::vector_normalize(input, p, dim, eps)
}

pub fn cumsum<const D: usize, K: Ordered>(input: Tensor<D, K>, dim: i64) -> Tensor<D, K> {
    input.cumsum(dim)
}

pub fn cumprod<const D: usize, K: Ordered>(input: Tensor<D, K>, dim: i64) -> Tensor<D, K> {
    input.cumprod(dim)
}

pub fn softmax<const D: usize>(input: Tensor<D>, dim: i64) -> Tensor<D> {
    activation::softmax(input, dim)
}

pub fn softmin<const D: usize>(input: Tensor<D>, dim: i64) -> Tensor<D> {
    activation::softmin(input, dim)
}

pub fn log_softmax<const D: usize>(input: Tensor<D>, dim: i64) -> Tensor<D> {
    activation::log_softmax(input, dim)
}

pub fn sort<const D: usize, K: Ordered>(
    input: Tensor<D, K>,
    dim: i64,
    descending: bool,
) -> (Tensor<D, K>, Tensor<D, Int>) {
    if descending { input.sort_descending_with_indices(dim) } else { input.sort_with_indices(dim) }
}

pub fn argsort<const D: usize, K: Ordered>(
    input: Tensor<D, K>,
    dim: i64,
    descending: bool,
) -> Tensor<D, Int> {
    if descending { input.argsort_descending(dim) } else { input.argsort(dim) }
}

pub fn topk<const D: usize, K: Ordered>(
    input: Tensor<D, K>,
    k: usize,
    dim: i64,
) -> (Tensor<D, K>, Tensor<D, Int>) {
    input.topk_with_indices(k, dim)
}

pub fn matmul<const D: usize, K: Ordered>(input: Tensor<D, K>, other: Tensor<D, K>) -> Tensor<D, K> {
    input.matmul(other)
}

pub fn mm<K: Ordered>(input: Tensor<2, K>, mat2: Tensor<2, K>) -> Tensor<2, K> {
    input.matmul(mat2)
}

pub fn bmm<K: Ordered>(input: Tensor<3, K>, mat2: Tensor<3, K>) -> Tensor<3, K> {
    input.matmul(mat2)
}

pub fn dot<K: Ordered>(input: Tensor<1, K>, tensor: Tensor<1, K>) -> Tensor<1, K> {
    input.dot(tensor)
}

pub fn mv<K: Ordered>(input: Tensor<2, K>, vec: Tensor<1, K>) -> Tensor<1, K> {
    burn::linalg::matvec(input, vec)
}

pub fn outer<K: Ordered>(input: Tensor<1, K>, vec2: Tensor<1, K>) -> Tensor<2, K> {
    burn::linalg::outer(input, vec2)
}
