//! Argument values.

use serde::{Deserialize, Serialize};

use crate::{DType, Fill, Layout, Meta, Name, Number, Tensor};

/// A tensor argument: its values, and how it is to lie in memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Operand {
    /// The values, in row-major order whatever the layout.
    pub tensor: Tensor,
    /// How a backend is to hold them.
    pub layout: Layout,
    /// What made the values, if that is known. It keeps a large operand short in a case file.
    pub fill: Option<Fill>,
}

impl Operand {
    /// `tensor` in as much of `layout` as its shape allows.
    pub fn new(tensor: Tensor, layout: Layout) -> Operand {
        let layout = layout.fitted(tensor.shape());
        Operand { tensor: layout.conform(&tensor), layout, fill: None }
    }

    /// An operand of generated values.
    pub fn filled(fill: Fill, meta: &Meta, layout: Layout) -> Operand {
        Operand { fill: Some(fill), ..Operand::new(fill.tensor(meta.dtype, &meta.shape), layout) }
    }
}

impl PartialEq for Operand {
    fn eq(&self, other: &Operand) -> bool {
        self.layout == other.layout && self.tensor == other.tensor
    }
}

/// One argument, where `T` is how tensors are held.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value<T = Operand> {
    /// Python's `None`.
    None,
    /// A bool, an integer or a float.
    Number(Number),
    /// A word, such as `"tanh"`.
    Text(Name),
    /// A dtype.
    DType(DType),
    /// A tensor.
    Tensor(T),
    /// A tensor with no data: enough for inference, and in a sample one that is yet to be filled.
    Meta(Meta),
    /// A list.
    List(Vec<Value<T>>),
}

impl<T> Value<T> {
    /// The integer, if it is one.
    pub fn int(&self) -> Option<i64> {
        if let Value::Number(Number::Int(i)) = self { Some(*i) } else { None }
    }

    /// The number, if it is one.
    pub fn number(&self) -> Option<Number> {
        if let Value::Number(number) = self { Some(*number) } else { None }
    }

    /// The tensor, if it is one.
    pub fn tensor(&self) -> Option<&T> {
        if let Value::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    /// Whether it is `None`.
    pub fn is_none(&self) -> bool {
        matches!(self, Value::None)
    }

    /// A list's items; any other value but `None` counts as a list of one.
    pub fn items(&self) -> &[Value<T>] {
        match self {
            Value::None => &[],
            Value::List(items) => items,
            other => std::slice::from_ref(other),
        }
    }

    /// As [`items`](Self::items), to change them.
    pub fn items_mut(&mut self) -> &mut [Value<T>] {
        match self {
            Value::None => &mut [],
            Value::List(items) => items,
            other => std::slice::from_mut(other),
        }
    }

    /// The same value with each tensor replaced.
    pub fn try_map<U, E>(&self, f: &mut impl FnMut(&T) -> Result<U, E>) -> Result<Value<U>, E> {
        Ok(match self {
            Value::None => Value::None,
            Value::Number(number) => Value::Number(*number),
            Value::Text(text) => Value::Text(text.clone()),
            Value::DType(dtype) => Value::DType(*dtype),
            Value::Meta(meta) => Value::Meta(meta.clone()),
            Value::Tensor(tensor) => Value::Tensor(f(tensor)?),
            Value::List(items) => {
                Value::List(items.iter().map(|item| item.try_map(f)).collect::<Result<_, E>>()?)
            }
        })
    }
}

impl Value {
    /// A tensor's dtype and shape, with data or without.
    pub fn meta(&self) -> Option<Meta> {
        match self {
            Value::Tensor(operand) => Some(operand.tensor.meta()),
            Value::Meta(meta) => Some(meta.clone()),
            _ => None,
        }
    }
}

macro_rules! conversions {
    ($($type:ty => $convert:expr,)*) => {
        $(impl<T> From<$type> for Value<T> {
            fn from(value: $type) -> Self { $convert(value) }
        })*
    };
}

conversions! {
    Number => Value::Number,
    bool => |b| Value::Number(Number::Bool(b)),
    i64 => |i| Value::Number(Number::Int(i)),
    i32 => |i| Value::from(i64::from(i)),
    usize => |i| Value::from(i as i64),
    f64 => |x| Value::Number(Number::Float(x)),
    &'static str => |text| Value::Text(Name::Borrowed(text)),
    DType => Value::DType,
    Meta => Value::Meta,
    &[usize] => |sizes: &[usize]| sizes.iter().copied().collect(),
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Value {
        Value::Tensor(Operand::new(tensor, Layout::empty()))
    }
}

impl<T, V: Into<Value<T>>> FromIterator<V> for Value<T> {
    fn from_iter<I: IntoIterator<Item = V>>(items: I) -> Self {
        Value::List(items.into_iter().map(Into::into).collect())
    }
}

impl<T, V: Into<Value<T>>, const N: usize> From<[V; N]> for Value<T> {
    fn from(items: [V; N]) -> Self {
        items.into_iter().collect()
    }
}
