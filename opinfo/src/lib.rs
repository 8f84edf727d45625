//! Operator records: shape rules, references with error bounds, hazards, and the catalogue.
//!
//! This crate knows no backend. Most users want the `opconform` crate, which re-exports it.

mod answer;
mod axes;
mod bound;
mod case_id;
mod catalogue;
mod decompose;
pub mod family;
mod generate;
mod gradient;
mod hazard;
mod plan;
mod record;
mod rule;
mod sample;
mod shrink;
mod strategy;
mod tags;

pub use answer::{Answer, Broken, Values};
pub use bound::{Primitive, Real, Sum};
pub use catalogue::catalogue;
pub use decompose::{Halt, Steps, Var};
pub use gradient::{Gradients, Leaf};
pub use hazard::{Hazard, Side, Sizes};
pub use plan::{Plan, Tier};
pub use record::{Checked, Extent, Inferred, OpInfo};
pub use rule::{Constraint, Key, Param, Role, Rule, Signature, Size, Spec, Verdict, Violation};
pub use sample::Sample;
pub use shrink::Shrinker;
pub use tags::Traits;
