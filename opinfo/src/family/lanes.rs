//! Operators that work along dims: reductions, scans and normalisations.

use opconform_samples::{Call, DType, Element, Meta, Shape, Tensor, Value, shape};

use super::wrap;
use crate::{OpInfo, Real, Rule, Sum, Verdict};

/// Declares `dim` and `keepdim`, and returns the result's shape. `dim` may be a list if `several`;
/// `None` or an empty list means every dim. Some reductions have no value for an empty lane.
pub fn reduction_rule(s: &mut Rule, x: &Meta, several: bool, needs_elements: bool) -> Verdict<Shape> {
    let mut dims = Shape::new();
    if s.usual("dim", Value::None) {
        dims = if several { s.dims("dim", x.rank(), 0..)? } else { Shape::from([s.dim("dim", x.rank())?]) };
    }
    reduced_shape(s, x, &dims, needs_elements)
}

/// As [`reduction_rule`], for a rule that has declared its `dims` itself.
pub fn reduced_shape(s: &mut Rule, x: &Meta, dims: &[usize], needs_elements: bool) -> Verdict<Shape> {
    let keep = s.flag("keepdim", false)?;
    let reduced = |dim: &usize| dims.is_empty() || dims.contains(dim);
    let length = (0..x.rank()).filter(reduced).map(|dim| x.shape[dim]).product();
    s.works_along(length);
    s.require("input", "empty", length > 0 || !needs_elements, "must not be empty along a reduced dim")?;
    Ok((0..x.rank())
        .filter_map(|dim| if reduced(&dim) { keep.then_some(1) } else { Some(x.shape[dim]) })
        .collect())
}

/// A tensor's elements, split into the runs that an operator works on.
pub struct Lanes {
    starts: Vec<usize>,
    offsets: Vec<usize>,
}

impl Lanes {
    /// The lanes of `shape` along the dims that are `worked`, in the order of the other dims.
    pub fn new(shape: &[usize], worked: impl Fn(usize) -> bool) -> Lanes {
        let strides = shape::strides(shape);
        let positions = |along: bool| {
            let (sizes, strides): (Shape, Shape) = (0..shape.len())
                .filter(|&dim| worked(dim) == along)
                .map(|dim| (shape[dim], strides[dim]))
                .unzip();
            shape::positions(&sizes, &strides, 0)
        };
        Lanes { starts: positions(false), offsets: positions(true) }
    }

    /// The lanes of `input` along `dim`.
    pub fn of(call: &Call) -> Lanes {
        Lanes::new(call.input().shape(), worked(call))
    }

    /// How many elements each lane has.
    pub fn length(&self) -> usize {
        self.offsets.len()
    }

    /// Each lane's positions.
    pub fn iter(
        &self,
    ) -> impl ExactSizeIterator<Item = impl DoubleEndedIterator<Item = usize> + ExactSizeIterator + Clone>
    {
        self.starts.iter().map(|start| self.offsets.iter().map(move |offset| start + offset))
    }

    /// Each lane's `values`, for a kernel of `dtype`.
    pub fn reals(&self, values: &Tensor) -> impl Iterator<Item = Vec<Real>> {
        let (dtype, values) = (values.dtype(), values.to::<f64>());
        self.iter().map(move |lane| lane.map(|i| Real::new(values[i], dtype)).collect())
    }

    /// One result per element, from those of each lane in turn.
    pub fn scatter<T: Copy>(&self, lanes: impl Iterator<Item = Vec<T>>) -> Vec<T> {
        let mut results = Vec::new();
        for (positions, lane) in self.iter().zip(lanes) {
            if let (true, Some(&first)) = (results.is_empty(), lane.first()) {
                results = vec![first; self.starts.len() * self.length()];
            }
            positions.zip(lane).for_each(|(i, result)| results[i] = result);
        }
        results
    }

    /// The sum of each lane of `values`, a floating-point form of `input`, along `dim`.
    pub fn sums(call: &Call, values: &Tensor) -> Vec<Real> {
        let (shape, worked, dtype) = (values.shape(), worked(call), values.dtype());
        let first = (0..shape.len()).find(|&dim| worked(dim)).unwrap_or(0);
        let end = (first..shape.len()).find(|&dim| !worked(dim)).unwrap_or(shape.len());
        let (length, inner) = (shape::numel(&shape[first..end]), shape::numel(&shape[end..]));
        let direct = (values.numel() > 0 && !(end..shape.len()).any(&worked)).then(|| match dtype {
            DType::F64 => block_sums(values.values::<f64>(), length, inner, dtype),
            _ => block_sums(&values.to::<f32>(), length, inner, dtype),
        });
        direct
            .flatten()
            .unwrap_or_else(|| Lanes::of(call).reals(values).map(|lane| Sum::of(lane, dtype)).collect())
    }
}

fn worked(call: &Call) -> impl Fn(usize) -> bool + use<> {
    let rank = call.input().shape().len().max(1);
    let dims: Shape = call.ints("dim").map(|dim| wrap(dim, rank)).collect();
    move |dim| dims.is_empty() || dims.contains(&dim)
}

/// Sums over the middle dim of a tensor of shape `[_, length, inner]`, reading it in order so that the
/// loops vectorise. `None` unless everything is finite.
fn block_sums<T: Element + Into<f64>>(
    values: &[T],
    length: usize,
    inner: usize,
    dtype: DType,
) -> Option<Vec<Real>> {
    let integers = values.iter().all(|&x| x.into().fract() == 0.0);
    // A long lane with nothing beside it is summed as eight interleaved ones.
    let width = if inner == 1 && length > 16 { 8 } else { inner };
    let (mut results, mut sums, mut magnitudes) =
        (Vec::with_capacity(values.len() / length), vec![0.0; width], vec![0.0; width]);
    for block in values.chunks_exact(length * inner) {
        sums.fill(0.0);
        magnitudes.fill(0.0);
        for row in block.chunks(width) {
            for ((sum, magnitude), &x) in sums.iter_mut().zip(&mut magnitudes).zip(row) {
                *sum += x.into();
                *magnitude += x.into().abs();
            }
        }
        for (sums, magnitudes) in sums.chunks(width / inner).zip(magnitudes.chunks(width / inner)) {
            let magnitude = Some(magnitudes.iter().sum::<f64>()).filter(|sum| sum.is_finite())?;
            results.push(Sum::summed(sums.iter().sum(), magnitude, length, integers, false).total(dtype));
        }
    }
    Some(results)
}

/// The gradient of each element of a lane, from the call, the lane, the incoming gradients and the dtype.
type Backward = fn(&Call, &[Real], &[Real], DType) -> Vec<Real>;

impl OpInfo {
    /// Gives it a reference that makes one result of each lane along `dim`, and a gradient.
    #[must_use]
    pub fn reduces(self, f: fn(&Call, &[Real], DType) -> Real, backward: Backward) -> OpInfo {
        self.lane_gradient(backward, true).reference(move |call, out| {
            let input = call.input().cast(out.dtype);
            Lanes::of(call).reals(&input).map(|lane| f(call, &lane, out.dtype)).collect::<Vec<_>>()
        })
    }

    /// Gives it a reference that maps each lane along `dim` to one as long, and a gradient.
    #[must_use]
    pub fn maps_lanes(self, f: fn(&Call, &[Real], DType) -> Vec<Real>, backward: Backward) -> OpInfo {
        self.lane_gradient(backward, false).reference(move |call, out| {
            let lanes = Lanes::of(call);
            lanes.scatter(lanes.reals(&call.input().cast(out.dtype)).map(|lane| f(call, &lane, out.dtype)))
        })
    }

    fn lane_gradient(self, backward: Backward, reduces: bool) -> OpInfo {
        self.gradient(&["input"], move |call, out, gradients| {
            let (lanes, leaf, input) =
                (Lanes::of(call), gradients.leaf("input"), call.input().cast(out.dtype));
            for (place, (lane, values)) in lanes.iter().zip(lanes.reals(&input)).enumerate() {
                let incoming = match reduces {
                    true => vec![gradients.incoming[place]],
                    false => lane.clone().map(|i| gradients.incoming[i]).collect(),
                };
                let terms = if values.is_empty() {
                    Vec::new()
                } else {
                    backward(call, &values, &incoming, out.dtype)
                };
                lane.zip(terms).for_each(|(i, term)| gradients.add(leaf, i, term));
            }
        })
    }
}
