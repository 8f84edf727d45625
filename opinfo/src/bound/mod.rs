//! Numbers that carry the set of results an implementation may give. docs/bounds.md argues them.

mod functions;
mod real;
mod sum;

pub use functions::Primitive;
pub use real::Real;
pub(crate) use real::unit_roundoff;
pub use sum::Sum;
