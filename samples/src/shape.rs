//! Shapes, strides and the shared tables of shapes.

use smallvec::SmallVec;

/// The size of each dim.
pub type Shape = SmallVec<usize, 6>;

/// The smallest shapes, where "empty", "one element" and "no dims" are easy to confuse.
pub const DEGENERATE: [&[usize]; 5] = [&[], &[0], &[1], &[1, 1], &[2]];

/// The number of elements, saturating.
pub fn numel(shape: &[usize]) -> usize {
    shape.iter().fold(1, |n, &size| n.saturating_mul(size))
}

/// Row-major strides.
pub fn strides(shape: &[usize]) -> Shape {
    let mut strides = Shape::from_iter(std::iter::repeat_n(1, shape.len()));
    for dim in (1..shape.len()).rev() {
        strides[dim - 1] = strides[dim].saturating_mul(shape[dim].max(1));
    }
    strides
}

/// The shape that both broadcast to, if there is one.
pub fn broadcast(a: &[usize], b: &[usize]) -> Option<Shape> {
    let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
    let mut shape = Shape::from(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *size == 1 {
            *size = other;
        } else if other != 1 && other != *size {
            return None;
        }
    }
    Some(shape)
}

/// The strides that read a row-major tensor of shape `from` as one of shape `to`.
pub fn broadcast_strides(from: &[usize], to: &[usize]) -> Shape {
    let mut result = Shape::from_iter(std::iter::repeat_n(0, to.len()));
    let dims = from.iter().rev().zip(strides(from).into_iter().rev());
    for (slot, (&size, stride)) in result.iter_mut().rev().zip(dims) {
        *slot = if size == 1 { 0 } else { stride };
    }
    result
}

/// Where each element of a strided view lies in its storage, in row-major order.
pub fn positions(shape: &[usize], strides: &[usize], offset: usize) -> Vec<usize> {
    let count = numel(shape);
    let mut all = Vec::with_capacity(count);
    if count > 0 {
        all.push(offset);
        for (&size, &stride) in shape.iter().zip(strides).rev() {
            let block = all.len();
            all.resize(block * size, 0);
            let (first, rest) = all.split_at_mut(block);
            for (i, copy) in rest.chunks_exact_mut(block).enumerate() {
                for (to, from) in copy.iter_mut().zip(&*first) {
                    *to = from + (i + 1) * stride;
                }
            }
        }
    }
    all
}

/// The coordinates of the `index`th element.
pub fn unravel(mut index: usize, shape: &[usize]) -> Shape {
    let mut coordinates = Shape::from(shape);
    for coordinate in coordinates.iter_mut().rev() {
        let size = (*coordinate).max(1);
        (index, *coordinate) = (index / size, index % size);
    }
    coordinates
}

/// Whether two sets of strides address a shape alike. The stride of a size-1 dim is never used.
pub fn same_strides(shape: &[usize], a: &[usize], b: &[usize]) -> bool {
    shape.contains(&0) || shape.iter().zip(a.iter().zip(b)).all(|(&size, (a, b))| size == 1 || a == b)
}
