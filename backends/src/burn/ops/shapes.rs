//! Views, copies and new tensors.

use super::*;

pub fn reshape<const D: usize, const E: usize, K: Basic>(
    input: Tensor<D, K>,
    shape: [i64; E],
) -> Tensor<E, K> {
    input.reshape(shape)
}

pub fn expand<const D: usize, const E: usize, K: Basic>(input: Tensor<D, K>, size: [i64; E]) -> Tensor<E, K> {
    input.expand(size)
}

pub fn narrow<const D: usize, K: Basic>(
    input: Tensor<D, K>,
    dim: i64,
    start: usize,
    length: usize,
) -> Tensor<D, K> {
    input.narrow(dim, start, length)
}

pub fn permute<const D: usize, K: Basic>(input: Tensor<D, K>, dims: [i64; D]) -> Tensor<D, K> {
    input.permute(dims)
}

pub fn squeeze<const D: usize, const E: usize, K: Basic>(input: Tensor<D, K>, dim: i64) -> Tensor<E, K> {
    input.squeeze_dim(dim)
}

pub fn unsqueeze<const D: usize, const E: usize, K: Basic>(input: Tensor<D, K>, dim: i64) -> Tensor<E, K> {
    input.unsqueeze_dim(dim)
}

pub fn select<const D: usize, const E: usize, K: Basic>(
    input: Tensor<D, K>,
    dim: i64,
    index: i64,
) -> Tensor<E, K> {
    input.select_dim(dim, index)
}

pub fn transpose<const D: usize, K: Basic>(input: Tensor<D, K>, dim0: i64, dim1: i64) -> Tensor<D, K> {
    input.swap_dims(dim0, dim1)
}

pub fn t<K: Basic>(input: Tensor<2, K>) -> Tensor<2, K> {
    input.t()
}

pub fn movedim<const D: usize, K: Basic>(
    input: Tensor<D, K>,
    source: Vec<i64>,
    destination: Vec<i64>,
) -> Tensor<D, K> {
    let narrow = |dims: Vec<i64>| dims.into_iter().map(|dim| dim as i32).collect::<Vec<_>>();
    input.movedim(narrow(source), narrow(destination))
}

pub fn flatten<const D: usize, K: Basic>(input: Tensor<D, K>) -> Tensor<1, K> {
    input.flatten(0, -1)
}

pub fn flip<const D: usize, K: Basic>(input: Tensor<D, K>, dims: [i64; 1]) -> Tensor<D, K> {
    input.flip(dims)
}

pub fn flip_two<const D: usize, K: Basic>(input: Tensor<D, K>, dims: [i64; 2]) -> Tensor<D, K> {
    input.flip(dims)
}

pub fn roll<const D: usize, K: Basic>(input: Tensor<D, K>, shifts: Vec<i64>, dims: Vec<i64>) -> Tensor<D, K> {
    input.roll(&shifts, &dims)
}

pub fn slice<const D: usize, K: Basic>(
    input: Tensor<D, K>,
    dim: i64,
    start: Option<i64>,
    end: Option<i64>,
    step: i64,
) -> Tensor<D, K> {
    input.slice_dim(dim, range(start, end, step))
}

fn range(start: Option<i64>, end: Option<i64>, step: i64) -> Slice {
    Slice::new(start.unwrap_or(0) as isize, end.map(|end| end as isize), step as isize)
}

pub fn slice_scatter<const D: usize, K: Basic>(
    input: Tensor<D, K>,
    src: Tensor<D, K>,
    dim: usize,
    start: Option<i64>,
    end: Option<i64>,
    step: i64,
) -> Tensor<D, K> {
    let mut ranges = vec![Slice::full(); dim];
    ranges.push(range(start, end, step));
    input.slice_assign(&ranges[..], src)
}

pub fn repeat<const D: usize, K: Basic>(input: Tensor<D, K>, repeats: Vec<usize>) -> Tensor<D, K> {
    input.repeat(&repeats)
}

pub fn cat<const D: usize, K: Basic>(tensors: Vec<Tensor<D, K>>, dim: i64) -> Tensor<D, K> {
    Tensor::cat(tensors, dim)
}

pub fn stack<const D: usize, const E: usize, K: Basic>(tensors: Vec<Tensor<D, K>>, dim: i64) -> Tensor<E, K> {
    Tensor::stack(tensors, dim)
}

pub fn chunk<const D: usize, K: Basic>(input: Tensor<D, K>, chunks: usize, dim: i64) -> Vec<Tensor<D, K>> {
    input.chunk(chunks, dim)
}

pub fn split<const D: usize, K: Basic>(
    input: Tensor<D, K>,
    split_size_or_sections: usize,
    dim: i64,
) -> Vec<Tensor<D, K>> {
    input.split(split_size_or_sections, dim)
}

pub fn split_with_sizes<const D: usize, K: Basic>(
    input: Tensor<D, K>,
    split_size_or_sections: Vec<usize>,
    dim: i64,
) -> Vec<Tensor<D, K>> {
    input.split_with_sizes(split_size_or_sections, dim)
}

pub fn unfold<const D: usize, const E: usize, K: Basic>(
    input: Tensor<D, K>,
    dimension: i64,
    size: usize,
    step: usize,
) -> Tensor<E, K> {
    input.unfold(dimension, size, step)
}

pub fn tril<const D: usize, K: Ordered>(input: Tensor<D, K>, diagonal: i64) -> Tensor<D, K> {
    input.tril(diagonal)
}

pub fn triu<const D: usize, K: Ordered>(input: Tensor<D, K>, diagonal: i64) -> Tensor<D, K> {
    input.triu(diagonal)
}

pub fn pad<const D: usize, K: Ordered>(
    input: Tensor<D, K>,
    pad: Vec<usize>,
    mode: String,
    value: Option<f64>,
) -> Tensor<D, K> {
    let mode = match &*mode {
        "reflect" => PadMode::Reflect,
        "replicate" => PadMode::Edge,
        _ => PadMode::Constant(value.unwrap_or(0.0) as f32),
    };
    input.pad(pad.chunks(2).rev().map(|sides| (sides[0], sides[1])).collect::<Vec<_>>(), mode)
}

pub fn zeros_like<const D: usize, K: Basic>(input: Tensor<D, K>) -> Tensor<D, K> {
    input.zeros_like()
}

pub fn zeros_float<const D: usize>(size: [i64; D], dtype: DType, device: Device) -> Tensor<D> {
    Tensor::zeros(size, (&device, dtype))
}

pub fn zeros_int<const D: usize>(size: [i64; D], dtype: DType, device: Device) -> Tensor<D, Int> {
    Tensor::zeros(size, (&device, dtype))
}

pub fn ones_like<const D: usize, K: Basic>(input: Tensor<D, K>) -> Tensor<D, K> {
    input.ones_like()
}

pub fn ones_float<const D: usize>(size: [i64; D], dtype: DType, device: Device) -> Tensor<D> {
    Tensor::ones(size, (&device, dtype))
}

pub fn ones_int<const D: usize>(size: [i64; D], dtype: DType, device: Device) -> Tensor<D, Int> {
    Tensor::ones(size, (&device, dtype))
}

pub fn empty_like<const D: usize, K: Basic>(input: Tensor<D, K>) -> Tensor<D, K> {
    input.empty_like()
}

pub fn empty_float<const D: usize>(size: [i64; D], dtype: DType, device: Device) -> Tensor<D> {
    Tensor::empty(size, (&device, dtype))
}

pub fn empty_int<const D: usize>(size: [i64; D], dtype: DType, device: Device) -> Tensor<D, Int> {
    Tensor::empty(size, (&device, dtype))
}

pub fn full_float<const D: usize>(
    size: [i64; D],
    fill_value: f64,
    dtype: DType,
    device: Device,
) -> Tensor<D> {
    Tensor::full(size, fill_value, (&device, dtype))
}

pub fn full_int<const D: usize>(
    size: [i64; D],
    fill_value: f64,
    dtype: DType,
    device: Device,
) -> Tensor<D, Int> {
    Tensor::full(size, fill_value, (&device, dtype))
}

pub fn full_like<const D: usize, K: Basic>(input: Tensor<D, K>, fill_value: f64) -> Tensor<D, K> {
    input.full_like(fill_value)
}

pub fn eye(n: usize, device: Device) -> Tensor<2> {
    Tensor::eye(n, &device)
}

pub fn arange(start: i64, end: i64, step: usize, dtype: DType, device: Device) -> Tensor<1, Int> {
    Tensor::arange_step(start..end, step, (&device, dtype))
}
