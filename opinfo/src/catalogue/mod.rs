//! The built-in operators, one file per family.

mod activation;
mod advanced_indexing;
mod arithmetic;
mod attention;
mod bitwise;
mod comparison;
mod convolution;
mod copies;
mod creation;
mod extremes;
mod factories;
mod gathering;
mod lookups;
mod loss;
mod masks;
mod matrix;
mod normalisation;
mod norms;
mod ordering;
mod patches;
mod pointwise;
mod pooling;
mod reduction;
mod resampling;
mod rounding;
mod scans;
mod shapes;
mod softmax;
mod unary;
mod variance;
mod views;

use crate::OpInfo;

/// Every built-in operator, sorted by name.
pub fn catalogue() -> Vec<OpInfo> {
    let families = [
        activation::ops,
        advanced_indexing::ops,
        arithmetic::ops,
        attention::ops,
        bitwise::ops,
        comparison::ops,
        convolution::ops,
        copies::ops,
        creation::ops,
        extremes::ops,
        factories::ops,
        gathering::ops,
        lookups::ops,
        loss::ops,
        masks::ops,
        matrix::ops,
        normalisation::ops,
        norms::ops,
        ordering::ops,
        patches::ops,
        pointwise::ops,
        pooling::ops,
        reduction::ops,
        resampling::ops,
        rounding::ops,
        scans::ops,
        shapes::ops,
        softmax::ops,
        unary::ops,
        variance::ops,
        views::ops,
    ];
    let mut ops: Vec<OpInfo> = families.into_iter().flat_map(|family| family()).collect();
    ops.sort_by_key(OpInfo::name);
    ops
}
