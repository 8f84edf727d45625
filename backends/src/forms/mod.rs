//! What the adapters of Rust libraries share.
//!
//! Each operator is a small function that uses only its library. A [`Table`] of [`Form`]s picks the
//! function for a call, by the types of its parameters, and a reproduction quotes that very function.

mod args;
mod guards;
mod program;
mod quote;
mod table;

use opconform::samples::Meta;

#[cfg(feature = "burn")]
pub(crate) use self::table::Function;
pub(crate) use self::{
    args::{Arg, Arity, Outputs, Variable},
    guards::{divides, in_pairs, is_float, over_last},
    program::{Invocation, Syntax, statements, values},
    quote::quoted,
    table::{Form, Table},
};

/// The types in which a library's functions are called.
pub(crate) trait Api: Sized + 'static {
    /// The library's name, for the reason of a skip.
    const NAME: &str;
    /// The adapter's handle to a tensor.
    type Tensor;
    type Device;

    fn meta(tensor: &Self::Tensor) -> Option<Meta>;

    /// Told of each operand once a function's arguments have been read, before the function runs.
    fn passed(_operand: &Self::Tensor) {}
}
