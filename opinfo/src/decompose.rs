//! How an operator is written in terms of others.

use opconform_samples::{Call, DType, Meta, Number, Tensor, Value};

/// A tensor that a backend holds during a decomposition.
#[derive(Clone, Debug)]
pub struct Var {
    /// Which one, as the [`Steps`] that made it counts them.
    pub id: usize,
    /// Its dtype and shape.
    pub meta: Meta,
}

impl From<&Var> for Value<Var> {
    fn from(var: &Var) -> Self {
        Value::Tensor(var.clone())
    }
}

impl From<Var> for Value<Var> {
    fn from(var: Var) -> Self {
        Value::Tensor(var)
    }
}

/// Why a decomposition stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    /// A step failed. Whoever ran it knows how.
    Failed,
    /// The decomposition does not cover this call, for this reason.
    NotCovered(&'static str),
}

/// A backend, as a decomposition sees it. A step that the backend lacks is decomposed in turn.
pub trait Steps {
    /// Runs an operator and returns its first output.
    fn run(&mut self, call: Call<Var>) -> Result<Var, Halt>;

    /// Whether the backend has a kernel for this call, found by trying it.
    fn supports(&mut self, call: Call<Var>) -> bool;

    /// Uploads a constant.
    fn constant(&mut self, tensor: Tensor) -> Result<Var, Halt>;

    /// Reads back a count: the one element of `var`.
    fn count(&mut self, var: &Var) -> Result<usize, Halt>;
}

/// Shorthands for the common steps.
impl dyn Steps + '_ {
    /// `op(input, other)`.
    pub fn binary(&mut self, op: &'static str, input: &Var, other: &Var) -> Result<Var, Halt> {
        self.run(Call::new(op).with("input", input).with("other", other))
    }

    /// `op(input, other)`, where `other` is a 0-d constant of the same dtype.
    pub fn with_int(&mut self, op: &'static str, input: &Var, other: i64) -> Result<Var, Halt> {
        let other = self.constant(Tensor::full(input.meta.dtype, &[], Number::Int(other)))?;
        self.binary(op, input, &other)
    }

    /// `where(condition, input, other)`.
    pub fn choose(&mut self, condition: &Var, input: &Var, other: &Var) -> Result<Var, Halt> {
        self.run(Call::new("where").with("condition", condition).with("input", input).with("other", other))
    }

    /// `input` as `dtype`.
    pub fn cast(&mut self, input: &Var, dtype: DType) -> Result<Var, Halt> {
        if input.meta.dtype == dtype {
            Ok(input.clone())
        } else {
            self.run(Call::new("to").with("input", input).with("dtype", dtype))
        }
    }

    /// `input` under another shape.
    pub fn reshape(&mut self, input: &Var, shape: &[usize]) -> Result<Var, Halt> {
        if *input.meta.shape == *shape {
            Ok(input.clone())
        } else {
            self.run(Call::new("reshape").with("input", input).with("shape", shape))
        }
    }

    /// `input` broadcast to `shape`.
    pub fn expand(&mut self, input: &Var, shape: &[usize]) -> Result<Var, Halt> {
        if *input.meta.shape == *shape {
            Ok(input.clone())
        } else {
            self.run(Call::new("expand").with("input", input).with("size", shape))
        }
    }

    /// `input`'s elements, contiguous and in one dim.
    pub fn flatten(&mut self, input: &Var) -> Result<Var, Halt> {
        let contiguous = self.run(Call::new("contiguous").with("input", input))?;
        self.reshape(&contiguous, &[input.meta.numel()])
    }

    /// `length` slices of a dim, from `start`.
    pub fn narrow(&mut self, input: &Var, dim: usize, start: usize, length: usize) -> Result<Var, Halt> {
        self.run(
            Call::new("narrow")
                .with("input", input)
                .with("dim", dim)
                .with("start", start)
                .with("length", length),
        )
    }

    /// The i64 numbers below `end`.
    pub fn arange(&mut self, end: usize) -> Result<Var, Halt> {
        self.run(Call::new("arange").with("end", end).with("dtype", DType::I64))
    }
}
