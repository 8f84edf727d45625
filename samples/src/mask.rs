//! Boolean masks.

use crate::{Rng, Tensor, shape};

/// A mask with at least one true, unless the shape is empty. Each other element is true with
/// probability `density`.
pub fn mask_with_a_true(shape: &[usize], density: f64, rng: &mut Rng) -> Tensor {
    let count = shape::numel(shape);
    let mut values: Vec<bool> = (0..count).map(|_| rng.uniform(0.0, 1.0) < density).collect();
    if let Some(chosen) = values.get_mut(rng.below(count)) {
        *chosen = true;
    }
    Tensor::new(shape, values)
}
