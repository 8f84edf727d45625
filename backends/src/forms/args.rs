//! The types that an operator's function may take and return.

use std::fmt::Display;

use opconform::{
    Error, FromValue,
    samples::{Meta, Value},
};

use super::{Api, program::float_source};

/// A tensor in a reproduction.
#[derive(Clone)]
pub(crate) struct Variable {
    pub name: String,
    pub meta: Meta,
}

/// A type that a function takes.
pub(crate) trait Arg<L: Api>: Sized {
    /// The argument, if it is of this type.
    fn read(value: &Value<L::Tensor>, device: &L::Device) -> Option<Self>;
    /// Rust source for it, if it is of this type.
    fn source(value: &Value<Variable>) -> Option<String>;
}

macro_rules! plain_args {
    ($($type:ty => |$value:ident| $read:expr, |$own:ident| $source:expr;)*) => {$(
        impl<L: Api> Arg<L> for $type {
            fn read($value: &Value<L::Tensor>, _: &L::Device) -> Option<Self> { $read }
            fn source($value: &Value<Variable>) -> Option<String> { $read.map(|$own: Self| $source) }
        }
    )*};
}

/// One size, or the same for each dim.
fn same_size<T>(value: &Value<T>) -> Option<usize> {
    let sizes = Vec::<usize>::from_value(value)?;
    sizes.first().copied().filter(|first| sizes.iter().all(|size| size == first))
}

plain_args! {
    bool => |value| bool::from_value(value), |own| own.to_string();
    i64 => |value| i64::from_value(value), |own| own.to_string();
    // An integer that an f64 would round is not the same argument.
    f64 => |value| f64::from_value(value).filter(|&x| value.int().is_none_or(|i| i128::from(i) == x as i128)), |own| float_source(own, "f64");
    usize => |value| same_size(value), |own| own.to_string();
    (usize, usize) => |value| Vec::<usize>::from_value(value).and_then(|sizes| Some((*sizes.first()?, *sizes.last()?))), |own| format!("{own:?}");
    String => |value| String::from_value(value), |own| format!("{own:?}.into()");
}

impl<L: Api, A: Arg<L>> Arg<L> for Option<A> {
    fn read(value: &Value<L::Tensor>, device: &L::Device) -> Option<Self> {
        if value.is_none() { Some(None) } else { A::read(value, device).map(Some) }
    }

    fn source(value: &Value<Variable>) -> Option<String> {
        if value.is_none() { Some("None".into()) } else { Some(format!("Some({})", A::source(value)?)) }
    }
}

impl<L: Api, A: Arg<L>> Arg<L> for Vec<A> {
    fn read(value: &Value<L::Tensor>, device: &L::Device) -> Option<Self> {
        (!value.is_none()).then(|| value.items().iter().map(|item| A::read(item, device)).collect())?
    }

    fn source(value: &Value<Variable>) -> Option<String> {
        let items: Vec<String> =
            (!value.is_none()).then(|| value.items().iter().map(A::source).collect::<Option<_>>())??;
        Some(format!("vec![{}]", items.join(", ")))
    }
}

/// How a function returns its tensors.
#[derive(Clone, Copy)]
pub(crate) enum Arity {
    One,
    Tuple,
    List,
}

/// A type that a function returns.
pub(crate) trait Outputs<L: Api> {
    const ARITY: Arity = Arity::One;

    fn list(self) -> Result<Vec<L::Tensor>, Error>;
}

impl<L: Api, O: Outputs<L>, E: Display> Outputs<L> for Result<O, E> {
    const ARITY: Arity = O::ARITY;

    fn list(self) -> Result<Vec<L::Tensor>, Error> {
        self.map_err(Error::refused)?.list()
    }
}

impl<L: Api, O: Outputs<L>> Outputs<L> for Vec<O> {
    const ARITY: Arity = Arity::List;

    fn list(self) -> Result<Vec<L::Tensor>, Error> {
        self.into_iter().try_fold(Vec::new(), |mut all, output| {
            all.extend(output.list()?);
            Ok(all)
        })
    }
}

macro_rules! tuples {
    ($(($($O:ident $i:tt),*))*) => {$(
        impl<L: Api, $($O: Outputs<L>),*> Outputs<L> for ($($O,)*) {
            const ARITY: Arity = Arity::Tuple;

            fn list(self) -> Result<Vec<L::Tensor>, Error> {
                Ok([$(self.$i.list()?),*].into_iter().flatten().collect())
            }
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2));
