//! Element types, their limits and how they promote.
//!
//! No `match` on a dtype has a wildcard arm, so a new dtype does not compile until each one handles it.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// Declares `DType` and `DType::ALL` from one list, so that neither can omit a variant.
macro_rules! dtypes {
    ($($variant:ident $name:literal $long_name:literal,)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String", into = "String")]
        #[allow(missing_docs)]
        pub enum DType { $($variant),* }

        impl DType {
            /// Every dtype.
            pub const ALL: [DType; [$($name),*].len()] = [$(DType::$variant),*];

            /// The name used in ids, reports and files.
            pub fn name(self) -> &'static str {
                match self { $(DType::$variant => $name),* }
            }

            fn long_name(self) -> &'static str {
                match self { $(DType::$variant => $long_name),* }
            }
        }
    };
}

dtypes! {
    Bool "bool" "bool",
    U8 "u8" "uint8",
    U32 "u32" "uint32",
    I8 "i8" "int8",
    I16 "i16" "int16",
    I32 "i32" "int32",
    I64 "i64" "int64",
    F16 "f16" "float16",
    BF16 "bf16" "bfloat16",
    F32 "f32" "float32",
    F64 "f64" "float64",
}

/// The categories that type promotion orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Kind {
    Bool,
    Int,
    Float,
}

use DType::*;

impl DType {
    /// Bytes per element.
    pub fn size(self) -> usize {
        match self {
            Bool | U8 | I8 => 1,
            I16 | F16 | BF16 => 2,
            U32 | I32 | F32 => 4,
            I64 | F64 => 8,
        }
    }

    /// Bool, integer or float.
    pub const fn kind(self) -> Kind {
        match self {
            Bool => Kind::Bool,
            F16 | BF16 | F32 | F64 => Kind::Float,
            U8 | U32 | I8 | I16 | I32 | I64 => Kind::Int,
        }
    }

    /// Whether this is a floating-point type.
    pub fn is_float(self) -> bool {
        self.kind() == Kind::Float
    }

    /// Whether it holds negative values.
    pub fn is_signed(self) -> bool {
        match self {
            Bool | U8 | U32 => false,
            I8 | I16 | I32 | I64 | F16 | BF16 | F32 | F64 => true,
        }
    }

    /// The least and greatest value of an integer type; for a float, the integers it holds exactly.
    pub fn int_range(self) -> (i64, i64) {
        match self {
            Bool => (0, 1),
            U8 | U32 => (0, (1 << (8 * self.size())) - 1),
            I8 | I16 | I32 | I64 => {
                let max = i64::MAX >> (64 - 8 * self.size());
                (-max - 1, max)
            }
            F16 | BF16 | F32 | F64 => (-(1 << self.digits()), 1 << self.digits()),
        }
    }

    /// Significand bits of a float, the hidden one included.
    #[inline]
    pub fn digits(self) -> i32 {
        match self {
            F16 => 11,
            BF16 => 8,
            F32 => 24,
            F64 | Bool | U8 | U32 | I8 | I16 | I32 | I64 => 53,
        }
    }

    /// The greatest finite value.
    #[inline]
    pub fn max_value(self) -> f64 {
        match self {
            F16 => 65504.0,
            BF16 => half::bf16::MAX.to_f64_const(),
            F32 => f32::MAX.into(),
            F64 => f64::MAX,
            Bool | U8 | U32 | I8 | I16 | I32 | I64 => self.int_range().1 as f64,
        }
    }

    /// The least positive normal value of a float.
    #[inline]
    pub fn min_normal(self) -> f64 {
        match self {
            F16 => 1.0 / 16384.0,
            BF16 | F32 => f32::MIN_POSITIVE.into(),
            F64 | Bool | U8 | U32 | I8 | I16 | I32 | I64 => f64::MIN_POSITIVE,
        }
    }

    /// The gap between neighbouring floats at `x`, which must be finite.
    #[inline]
    pub fn ulp(self, x: f64) -> f64 {
        let binade = f64::from_bits(x.to_bits() & (0x7ff << 52));
        let epsilon = f64::from_bits(((1024 - self.digits()) as u64) << 52);
        binade.max(self.min_normal()) * epsilon
    }

    /// The float of this type nearest to `x`, in one rounding.
    #[inline]
    pub fn round(self, x: f64) -> f64 {
        match self {
            F32 => f64::from(x as f32),
            F16 | BF16 if x.is_finite() => {
                let gap = self.ulp(x);
                // Adding 1.5 * 2^52 rounds to an integer, ties to even.
                const SHIFT: f64 = 6_755_399_441_055_744.0;
                let rounded = ((x / gap + SHIFT) - SHIFT).abs() * gap;
                if rounded > self.max_value() { f64::INFINITY } else { rounded }.copysign(x)
            }
            F16 | BF16 | F64 | Bool | U8 | U32 | I8 | I16 | I32 | I64 => x,
        }
    }

    /// The type that two tensors' elements meet in. u32 joins the signed types at i64.
    pub fn promote(self, other: DType) -> DType {
        let (lower, higher) = (self.min(other), self.max(other));
        match higher {
            BF16 if lower == F16 => F32,
            I8 if lower == U8 => I16,
            I8 | I16 | I32 if lower == U32 => I64,
            Bool | U8 | U32 | I8 | I16 | I32 | I64 | F16 | BF16 | F32 | F64 => higher,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.strip_prefix("torch.").unwrap_or(text);
        let found = DType::ALL.into_iter().find(|d| d.name() == name || d.long_name() == name);
        found.ok_or_else(|| crate::unknown("dtype", text, DType::ALL.map(DType::name)))
    }
}

impl TryFrom<String> for DType {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<DType> for String {
    fn from(dtype: DType) -> String {
        dtype.name().into()
    }
}

/// A set of dtypes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DTypes(u32);

const _: () = assert!(DType::ALL.len() <= 8 * size_of::<DTypes>(), "`DTypes` needs one bit for each dtype");

impl DTypes {
    /// Every dtype.
    pub const ALL: DTypes = DTypes::of(&DType::ALL);
    /// Everything but bool.
    pub const NUMBERS: DTypes = DTypes(DTypes::INTS.0 | DTypes::FLOATS.0);
    /// The integer types.
    pub const INTS: DTypes = DTypes::of_kind(Kind::Int);
    /// The floating-point types.
    pub const FLOATS: DTypes = DTypes::of_kind(Kind::Float);

    /// The set of the listed dtypes.
    pub const fn of(list: &[DType]) -> DTypes {
        match list {
            [] => DTypes(0),
            [first, rest @ ..] => DTypes(1 << *first as u32 | DTypes::of(rest).0),
        }
    }

    const fn of_kind(kind: Kind) -> DTypes {
        let (mut bits, mut index) = (0, 0);
        while index < DType::ALL.len() {
            let dtype = DType::ALL[index];
            if dtype.kind() as u8 == kind as u8 {
                bits |= 1 << dtype as u32;
            }
            index += 1;
        }
        DTypes(bits)
    }

    /// Whether `dtype` is a member.
    pub fn contains(self, dtype: DType) -> bool {
        self.0 & 1 << dtype as u32 != 0
    }

    /// The members, in the order of [`DType::ALL`].
    pub fn iter(self) -> impl Iterator<Item = DType> + Clone {
        DType::ALL.into_iter().filter(move |&d| self.contains(d))
    }

    /// The members of either set.
    pub fn union(self, other: DTypes) -> DTypes {
        DTypes(self.0 | other.0)
    }

    /// The member that plain cases use: f32, else i64, else the first.
    pub fn plainest(self) -> DType {
        [F32, I64].into_iter().chain(DType::ALL).find(|&d| self.contains(d)).unwrap_or(F32)
    }
}

impl From<DType> for DTypes {
    fn from(dtype: DType) -> Self {
        DTypes::of(&[dtype])
    }
}

impl fmt::Display for DTypes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(DType::name).collect::<Vec<_>>().join(", "))
    }
}
