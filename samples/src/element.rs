//! The Rust types behind each dtype, and single values of any of them.

use half::{bf16, f16};
use serde::{Deserialize, Serialize};

use crate::{DType, Kind};

/// One value, in the widest type of its kind.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Number {
    Bool(bool),
    Int(i64),
    Float(f64),
}

impl Number {
    /// Bool, integer or float.
    pub fn kind(self) -> Kind {
        match self {
            Number::Bool(_) => Kind::Bool,
            Number::Int(_) => Kind::Int,
            Number::Float(_) => Kind::Float,
        }
    }

    /// Converts as a C cast does.
    #[inline]
    pub fn to<T: Element>(self) -> T {
        match self {
            Number::Bool(b) => T::from_i64(b.into()),
            Number::Int(i) => T::from_i64(i),
            Number::Float(x) => T::from_f64(x),
        }
    }

    /// The value that a tensor of `dtype` would store for this one.
    pub fn cast(self, dtype: DType) -> Number {
        crate::with_element!(dtype, T => self.to::<T>().number())
    }

    /// Equality in which all NaNs are equal and the two zeros are not.
    #[inline]
    pub fn same(self, other: Number) -> bool {
        match (self, other) {
            (Number::Float(a), Number::Float(b)) => a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan()),
            _ => self == other,
        }
    }
}

/// A Rust type that a [`Tensor`](crate::Tensor) can hold.
pub trait Element: bytemuck::NoUninit + Default + PartialOrd + Send + Sync {
    /// The matching dtype.
    const DTYPE: DType;
    /// Rounds to nearest, or truncates for an integer. Half precision passes through f32.
    fn from_f64(x: f64) -> Self;
    /// Wraps, or rounds to nearest for a float.
    fn from_i64(i: i64) -> Self;
    /// The value, widened.
    fn number(self) -> Number;
    #[doc(hidden)]
    fn wrap(values: Vec<Self>) -> Data;
    #[doc(hidden)]
    fn peek(data: &Data) -> Option<&[Self]>;
}

macro_rules! elements {
    ($($variant:ident $type:ty, $from_f64:expr, $from_i64:expr, $number:expr;)*) => {
        #[doc(hidden)]
        #[derive(Clone, Debug, Serialize, Deserialize)]
        pub enum Data { $($variant(Vec<$type>)),* }

        impl Data {
            pub(crate) fn dtype(&self) -> DType {
                match self { $(Data::$variant(_) => DType::$variant),* }
            }
        }

        $(impl Element for $type {
            const DTYPE: DType = DType::$variant;
            #[inline]
            fn from_f64(x: f64) -> Self { $from_f64(x) }
            #[inline]
            fn from_i64(i: i64) -> Self { $from_i64(i) }
            #[inline]
            fn number(self) -> Number { $number(self) }
            fn wrap(values: Vec<Self>) -> Data { Data::$variant(values) }
            #[inline]
            fn peek(data: &Data) -> Option<&[Self]> {
                if let Data::$variant(values) = data { Some(values) } else { None }
            }
        })*
    };
}

#[inline]
fn int(i: impl Into<i64>) -> Number {
    Number::Int(i.into())
}

#[inline]
fn float(x: impl Into<f64>) -> Number {
    Number::Float(x.into())
}

elements! {
    Bool bool, |x| x != 0.0, |i| i != 0, Number::Bool;
    U8 u8, |x| x as i64 as u8, |i| i as u8, int;
    U32 u32, |x| x as i64 as u32, |i| i as u32, int;
    I8 i8, |x| x as i64 as i8, |i| i as i8, int;
    I16 i16, |x| x as i64 as i16, |i| i as i16, int;
    I32 i32, |x| x as i64 as i32, |i| i as i32, int;
    I64 i64, |x| x as i64, |i| i, int;
    F16 f16, |x| f16::from_f32(x as f32), |i| f16::from_f32(i as f32), float;
    BF16 bf16, |x| bf16::from_f32(x as f32), |i| bf16::from_f32(i as f32), |x: bf16| float(x.to_f32());
    F32 f32, |x| x as f32, |i| i as f32, float;
    F64 f64, |x| x, |i| i as f64, float;
}

/// Evaluates an expression with a type name bound to a dtype's Rust type.
///
/// ```
/// use opconform_samples::{DType, with_element};
/// assert_eq!(with_element!(DType::I16, T => size_of::<T>()), 2);
/// ```
#[macro_export]
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_element!(@arms $dtype, $T, $body, Bool bool, U8 u8, U32 u32, I8 i8, I16 i16, I32 i32,
            I64 i64, F16 $crate::f16, BF16 $crate::bf16, F32 f32, F64 f64)
    };
    (@arms $dtype:expr, $T:ident, $body:expr, $($variant:ident $type:ty),*) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $T = $type;
                $body
            })*
        }
    };
}

impl From<f64> for Number {
    fn from(x: f64) -> Number {
        Number::Float(x)
    }
}
