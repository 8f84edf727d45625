//! Each operator as a user of candle would write it.
//!
//! A reproduction quotes these functions, so they use nothing but candle and each other, and hold no
//! blank line.

mod creation;
mod elementwise;
mod indexing;
mod layers;
mod reductions;
mod shapes;

use candle_core::{Result, Tensor};

pub use self::{creation::*, elementwise::*, indexing::*, layers::*, reductions::*, shapes::*};

/// The source of every function here.
pub const SOURCES: &[&str] = &[
    include_str!("mod.rs"),
    include_str!("creation.rs"),
    include_str!("elementwise.rs"),
    include_str!("indexing.rs"),
    include_str!("layers.rs"),
    include_str!("reductions.rs"),
    include_str!("shapes.rs"),
];

/// A dim or position that may count from the end. One that is out of range stays so.
fn wrap(index: i64, size: usize) -> usize {
    (if index < 0 { index + size as i64 } else { index }) as usize
}

fn axes(dims: &[i64], input: &Tensor) -> Vec<usize> {
    dims.iter().map(|&dim| wrap(dim, input.rank())).collect()
}

/// No dims means all of them.
fn reduced(dims: Option<Vec<i64>>, input: &Tensor) -> Vec<usize> {
    dims.filter(|dims| !dims.is_empty()).map_or((0..input.rank()).collect(), |dims| axes(&dims, input))
}

/// The gradients of the sum of each tensor times its incoming gradient.
pub fn backward(seeds: &[(Tensor, Tensor)]) -> Result<candle_core::backprop::GradStore> {
    let term = |(tensor, gradient): &(Tensor, Tensor)| tensor.mul(gradient)?.sum_all();
    let add = |loss: Tensor, seed| loss.add(&term(seed)?.to_dtype(loss.dtype())?);
    seeds[1..].iter().try_fold(term(&seeds[0])?, add)?.backward()
}
