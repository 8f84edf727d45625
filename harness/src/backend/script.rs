//! A failing case as a straight-line program, for an adapter to put in its library's terms.

use opconform_opinfo::OpInfo;
use opconform_samples::{Call, Meta, Number, Tensor};
use serde::{Deserialize, Serialize};

/// What a reproduction does. It ends in an error, or a failed assertion, where the library is wrong.
#[derive(Clone)]
pub struct Script {
    /// One line that says what goes wrong. It has no control character, so it is safe in a line comment.
    pub title: String,
    /// The statements, in order.
    pub lines: Vec<Line>,
}

/// One statement. Its variables are plain identifiers.
#[derive(Clone)]
#[allow(missing_docs)]
pub enum Line {
    /// Makes a tensor; a `tracked` one is a leaf of the backward pass.
    Upload { name: String, tensor: Tensor, on_host: bool, tracked: bool },
    /// Calls an operator and names its outputs.
    Call { results: Vec<String>, call: Statement },
    /// Asserts that a call returns an error.
    Refuses(Statement),
    /// Runs the backward pass from (tensor, incoming gradient) pairs, and names each leaf's gradient.
    Backward { results: Vec<String>, seeds: Vec<(String, String)>, leaves: Vec<String> },
    /// Asserts a tensor's dtype and shape.
    HasMeta { name: String, meta: Meta },
    /// Asserts something of the sum of (tensor, row-major position) elements. Most often there is one.
    Holds { terms: Vec<(String, usize)>, allowed: Allowed },
}

/// A call whose tensors are variables.
#[derive(Clone)]
pub struct Statement {
    /// The operator's record.
    pub op: &'static OpInfo,
    /// The call, with every argument.
    pub call: Call<String>,
    /// The dtype and shape of each of its variables, where it is the case's own call.
    pub metas: Vec<(String, Meta)>,
}

/// The values that are right.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Allowed {
    /// This one, to the sign of zero; NaN stands for any NaN.
    Exactly(Number),
    /// Those from `lo` to `hi`, and NaN if `nan`.
    Between { lo: f64, hi: f64, nan: bool },
}
