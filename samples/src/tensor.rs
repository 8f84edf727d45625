//! The neutral tensor that samples, references and results are held in.

use std::{borrow::Cow, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{DType, Element, Number, Shape, element::Data, shape, with_element};

/// A tensor's dtype and shape, with no data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Meta {
    /// The element type.
    pub dtype: DType,
    /// The size of each dim.
    pub shape: Shape,
}

impl Meta {
    /// A tensor of this dtype and shape.
    pub fn new(dtype: DType, shape: &[usize]) -> Meta {
        Meta { dtype, shape: Shape::from(shape) }
    }

    /// The number of dims.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn numel(&self) -> usize {
        shape::numel(&self.shape)
    }

    /// The size of a dim. A 0-d tensor counts as having one dim of size 1.
    pub fn size(&self, dim: usize) -> usize {
        self.shape.get(dim).copied().unwrap_or(1)
    }
}

/// An immutable row-major tensor on the host. Clones share the data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tensor {
    shape: Shape,
    data: Arc<Data>,
}

impl Tensor {
    /// A tensor of row-major values.
    ///
    /// # Panics
    /// If their count is not the shape's.
    pub fn new<T: Element>(shape: &[usize], values: Vec<T>) -> Tensor {
        assert_eq!(shape::numel(shape), values.len(), "values for shape {shape:?}");
        Tensor { shape: Shape::from(shape), data: Arc::new(T::wrap(values)) }
    }

    /// A tensor whose `i`th element is `value(i)`, cast to `dtype`.
    pub fn from_fn(dtype: DType, shape: &[usize], mut value: impl FnMut(usize) -> Number) -> Tensor {
        with_element!(dtype, T => Tensor::new(shape, (0..shape::numel(shape)).map(|i| value(i).to::<T>()).collect()))
    }

    /// A tensor of one repeated value.
    pub fn full(dtype: DType, shape: &[usize], value: Number) -> Tensor {
        with_element!(dtype, T => Tensor::new(shape, vec![value.to::<T>(); shape::numel(shape)]))
    }

    /// Reads row-major elements in native byte order; `None` if the length is not the shape's.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Option<Tensor> {
        (shape::numel(shape).checked_mul(dtype.size()) == Some(bytes.len())).then(|| match dtype {
            DType::Bool => Tensor::new(shape, bytes.iter().map(|&byte| byte != 0).collect()),
            DType::U8 => Tensor::new(shape, bytes.to_vec()),
            DType::U32 => Tensor::new::<u32>(shape, bytemuck::pod_collect_to_vec(bytes)),
            DType::I8 => Tensor::new::<i8>(shape, bytemuck::pod_collect_to_vec(bytes)),
            DType::I16 => Tensor::new::<i16>(shape, bytemuck::pod_collect_to_vec(bytes)),
            DType::I32 => Tensor::new::<i32>(shape, bytemuck::pod_collect_to_vec(bytes)),
            DType::I64 => Tensor::new::<i64>(shape, bytemuck::pod_collect_to_vec(bytes)),
            DType::F16 => Tensor::new::<crate::f16>(shape, bytemuck::pod_collect_to_vec(bytes)),
            DType::BF16 => Tensor::new::<crate::bf16>(shape, bytemuck::pod_collect_to_vec(bytes)),
            DType::F32 => Tensor::new::<f32>(shape, bytemuck::pod_collect_to_vec(bytes)),
            DType::F64 => Tensor::new::<f64>(shape, bytemuck::pod_collect_to_vec(bytes)),
        })
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.data.dtype()
    }

    /// The size of each dim.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The dtype and shape.
    pub fn meta(&self) -> Meta {
        Meta::new(self.dtype(), &self.shape)
    }

    /// The number of elements.
    pub fn numel(&self) -> usize {
        shape::numel(&self.shape)
    }

    /// The elements.
    ///
    /// # Panics
    /// If `T` is not the tensor's element type.
    #[inline]
    pub fn values<T: Element>(&self) -> &[T] {
        T::peek(&self.data).unwrap_or_else(|| panic!("a {} tensor was read as {}", self.dtype(), T::DTYPE))
    }

    /// The elements, converted to `T` where they are not that already.
    pub fn to<T: Element>(&self) -> Cow<'_, [T]> {
        match T::peek(&self.data) {
            Some(values) => values.into(),
            None => {
                with_element!(self.dtype(), S => self.values::<S>().iter().map(|x| x.number().to()).collect())
            }
        }
    }

    /// Widens the elements from `start` on into `buffer`, so that a large tensor can be streamed.
    pub fn read(&self, start: usize, buffer: &mut [f64]) {
        with_element!(self.dtype(), T => for (to, from) in buffer.iter_mut().zip(&self.values::<T>()[start..]) {
            *to = from.number().to();
        })
    }

    /// The elements in native byte order; a bool is one byte.
    pub fn bytes(&self) -> &[u8] {
        with_element!(self.dtype(), T => bytemuck::cast_slice(self.values::<T>()))
    }

    /// The `index`th element in row-major order.
    pub fn get(&self, index: usize) -> Number {
        with_element!(self.dtype(), T => self.values::<T>()[index].number())
    }

    /// The elements in row-major order.
    pub fn iter(&self) -> impl Iterator<Item = Number> + Clone + '_ {
        (0..self.numel()).map(|i| self.get(i))
    }

    /// The same values in another dtype, converted as a C cast does.
    pub fn cast(&self, dtype: DType) -> Tensor {
        if dtype == self.dtype() {
            return self.clone();
        }
        with_element!(dtype, T => Tensor::new(&self.shape, self.to::<T>().into_owned()))
    }

    /// The same elements under another shape of equal count.
    pub fn reshape(&self, shape: &[usize]) -> Tensor {
        assert_eq!(shape::numel(shape), self.numel(), "reshaping {:?} to {shape:?}", self.shape);
        Tensor { shape: Shape::from(shape), data: self.data.clone() }
    }

    /// The elements at `positions`, as a tensor of `shape`.
    pub fn take(&self, positions: &[usize], shape: &[usize]) -> Tensor {
        with_element!(self.dtype(), T => {
            let values = self.values::<T>();
            Tensor::new(shape, positions.iter().map(|&i| values[i]).collect())
        })
    }

    /// A copy with the elements of `source`, which has the same dtype, written at `positions`.
    pub fn put(&self, positions: &[usize], source: &Tensor) -> Tensor {
        with_element!(self.dtype(), T => {
            let mut values = self.values::<T>().to_vec();
            for (&i, &value) in positions.iter().zip(source.values::<T>()) {
                values[i] = value;
            }
            Tensor::new(&self.shape, values)
        })
    }

    /// The tensor broadcast to `shape`.
    pub fn expand(&self, shape: &[usize]) -> Tensor {
        if self.numel() == shape::numel(shape) {
            return self.reshape(shape);
        }
        self.take(&shape::positions(shape, &shape::broadcast_strides(&self.shape, shape), 0), shape)
    }

    /// `length` slices of `dim`, from `start`.
    pub fn narrow(&self, dim: usize, start: usize, length: usize) -> Tensor {
        let (mut shape, strides) = (self.shape.clone(), shape::strides(&self.shape));
        shape[dim] = length;
        self.take(&shape::positions(&shape, &strides, start * strides[dim]), &shape)
    }

    /// The elements of all `parts`, cast to `dtype`, in one dim.
    pub fn join(dtype: DType, parts: &[Tensor]) -> Tensor {
        if let [only] = parts {
            return only.cast(dtype).reshape(&[only.numel()]);
        }
        with_element!(dtype, T => {
            let mut values = Vec::with_capacity(parts.iter().map(Tensor::numel).sum());
            parts.iter().for_each(|part| values.extend_from_slice(&part.to::<T>()));
            Tensor::new(&[values.len()], values)
        })
    }
}

/// Equal dtype, shape and elements, where all NaNs are equal and the two zeros are not.
impl PartialEq for Tensor {
    fn eq(&self, other: &Tensor) -> bool {
        self.dtype() == other.dtype()
            && self.shape == other.shape
            && (self.bytes() == other.bytes() || self.iter().zip(other.iter()).all(|(a, b)| a.same(b)))
    }
}
