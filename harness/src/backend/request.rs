//! One call, as an adapter reads it.

use std::cell::Cell;

use opconform_opinfo::OpInfo;
use opconform_samples::{Call, DType, Number, Value, Variant};

use super::Error;

/// A call for an adapter to make. Every argument is there, with PyTorch's default if it was left out.
///
/// A call is skipped if the adapter does not read an argument that differs from its default, so an
/// adapter need only know the arguments that its library has.
pub struct Request<T> {
    info: &'static OpInfo,
    call: Call<T>,
    /// A bit for each argument that has been read.
    read: Cell<u64>,
}

impl<T> Request<T> {
    /// A request for `call`, which is a call of `info`.
    pub fn new(info: &'static OpInfo, call: Call<T>) -> Self {
        Request { info, call, read: Cell::new(0) }
    }

    /// The operator's name.
    pub fn op(&self) -> &'static str {
        self.info.name()
    }

    /// The operator's record.
    pub fn info(&self) -> &'static OpInfo {
        self.info
    }

    /// `Plain`, or whichever of `InPlace` and `Out` the conventions declare.
    pub fn variant(&self) -> Variant {
        self.call.variant
    }

    /// Which of the adapter's [kernels](crate::Adapter::kernels) is to run. `None` means the usual one.
    pub fn kernel(&self) -> Option<&str> {
        self.call.kernel.as_deref()
    }

    /// The whole call, which counts as reading every argument.
    pub fn call(&self) -> &Call<T> {
        self.read.set(u64::MAX);
        &self.call
    }

    /// One argument.
    pub fn value(&self, name: &str) -> &Value<T> {
        let place = self.call.args.iter().position(|(key, _)| key == name);
        self.read.set(self.read.get() | place.map_or(0, |place| 1 << place));
        place.map_or(&Value::None, |place| &self.call.args[place].1)
    }

    /// One argument as an `A`. The call is skipped if it is something else.
    pub fn get<A: FromValue>(&self, name: &str) -> Result<A, Error> {
        A::from_value(self.value(name)).ok_or_else(|| unexpected(name))
    }

    /// One tensor argument. The call is skipped if it is something else.
    pub fn tensor(&self, name: &str) -> Result<T, Error>
    where
        T: Clone,
    {
        self.value(name).tensor().cloned().ok_or_else(|| unexpected(name))
    }

    /// The arguments that a call cannot do without: those that differ from their default.
    pub fn needed(&self) -> impl Iterator<Item = &str> {
        let is_default = |name: &str, value: &Value<T>| {
            let default = self.info.param(name).and_then(|param| param.default.as_ref());
            default.is_some_and(|default| value.try_map(&mut |_| Err(())).as_ref() == Ok(default))
        };
        self.call.args.iter().filter(move |(name, value)| !is_default(name, value)).map(|(name, _)| &**name)
    }

    /// An argument that mattered and was not read.
    pub(crate) fn ignored(&self) -> Option<&str> {
        let unread = |name: &&str| {
            self.call
                .args
                .iter()
                .position(|(key, _)| key == name)
                .is_some_and(|place| self.read.get() & 1 << place == 0)
        };
        (self.read.get().trailing_ones() < self.call.args.len() as u32).then(|| self.needed().find(unread))?
    }
}

fn unexpected(name: &str) -> Error {
    Error::inexpressible(format!("the adapter does not take this form of `{name}`"))
}

/// A type that an argument other than a tensor can be read as.
pub trait FromValue: Sized {
    /// The argument, if it is of this type.
    fn from_value<T>(value: &Value<T>) -> Option<Self>;
}

macro_rules! readers {
    ($($type:ty => |$value:ident| $read:expr,)*) => {
        $(impl FromValue for $type {
            fn from_value<T>($value: &Value<T>) -> Option<Self> { $read }
        })*
    };
}

readers! {
    Number => |value| value.number(),
    bool => |value| value.number().map(Number::to),
    f64 => |value| value.number().map(Number::to),
    i64 => |value| if let [only] = value.items() { only.int() } else { None },
    usize => |value| i64::from_value(value)?.try_into().ok(),
    DType => |value| if let Value::DType(dtype) = value { Some(*dtype) } else { None },
    String => |value| if let Value::Text(text) = value { Some(text.to_string()) } else { None },
}

impl<A: FromValue> FromValue for Option<A> {
    fn from_value<T>(value: &Value<T>) -> Option<Self> {
        if value.is_none() { Some(None) } else { A::from_value(value).map(Some) }
    }
}

/// One value counts as a list of one.
impl<A: FromValue> FromValue for Vec<A> {
    fn from_value<T>(value: &Value<T>) -> Option<Self> {
        (!value.is_none()).then(|| value.items().iter().map(A::from_value).collect())?
    }
}
