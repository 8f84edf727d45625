//! Host tensors, layouts, argument values and the generators that fill them.
//!
//! This crate knows no operator and no backend. Most users want the `opconform` crate, which
//! re-exports it.

mod call;
mod dtype;
mod element;
mod fill;
pub mod json;
mod layout;
mod mask;
mod print;
mod rng;
pub mod shape;
mod suggest;
mod tensor;
mod value;

pub use call::{Call, Name, Variant};
pub use dtype::{DType, DTypes, Kind};
pub use element::{Element, Number};
pub use fill::{Fill, Pattern};
pub use half::{bf16, f16};
pub use layout::{Layout, Recipe, Step};
pub use mask::mask_with_a_true;
pub use rng::{Rng, stable_hash};
pub use shape::Shape;
pub use suggest::unknown;
pub use tensor::{Meta, Tensor};
pub use value::{Operand, Value};
