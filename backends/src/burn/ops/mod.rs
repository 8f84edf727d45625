//! Each operator as a user of burn would write it.
//!
//! A reproduction quotes these functions, so they use nothing but burn and each other, and hold no
//! blank line.

mod elementwise;
mod indexing;
mod layers;
mod reductions;
mod shapes;

use burn::tensor::{kind::*, ops::*, *};

pub use self::{elementwise::*, indexing::*, layers::*, reductions::*, shapes::*};

/// The source of every function here.
pub const SOURCES: &[&str] = &[
    include_str!("mod.rs"),
    include_str!("elementwise.rs"),
    include_str!("indexing.rs"),
    include_str!("layers.rs"),
    include_str!("reductions.rs"),
    include_str!("shapes.rs"),
];

pub fn tracked<const D: usize>(tensor: Tensor<D>) -> Tensor<D> {
    tensor.autodiff().require_grad()
}

pub fn weighted<const D: usize>(tensor: Tensor<D>, gradient: Tensor<D>) -> Tensor<1> {
    (tensor * gradient).sum().cast(FloatDType::F64)
}

/// The gradients of the sum of `terms`, if it depends on any leaf.
pub fn backward(terms: Vec<Tensor<1>>) -> Option<Gradients> {
    terms.into_iter().reduce(Tensor::add).filter(Tensor::is_tracked).map(|loss| loss.backward())
}

/// Whether `call` panics with a message that holds one of `refusals`.
#[allow(dead_code, reason = "only reproductions call it")]
pub fn refuses<T>(call: impl FnOnce() -> T, refusals: &[&str]) -> bool {
    let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(call)).err();
    let text = panic.as_ref().and_then(|panic| {
        panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied())
    });
    text.is_some_and(|text| refusals.iter().any(|refusal| text.contains(refusal)))
}
