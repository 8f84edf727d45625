//! Rows of an operator's table of named samples.

use opconform_samples::{DType, Layout, Meta, Name, Pattern, Tensor, Value, shape::DEGENERATE};

use crate::Hazard;

/// One named case. The rule fills its tensors, draws the required arguments that it leaves out, and
/// gives the optional ones their defaults.
#[derive(Clone, Debug)]
pub struct Sample {
    /// Its part of the case id.
    pub name: String,
    /// Whether the row says that its call is valid; `None` leaves that to the rule.
    pub valid: Option<bool>,
    pub(crate) args: Vec<(Name, Value)>,
    pub(crate) hazards: Vec<Hazard>,
}

fn label(shape: &[usize]) -> String {
    if shape.is_empty() {
        "0d".into()
    } else {
        shape.iter().map(usize::to_string).collect::<Vec<_>>().join("x")
    }
}

impl Sample {
    /// A row with no arguments yet.
    pub fn new(name: impl Into<String>) -> Sample {
        Sample { name: name.into(), valid: Some(true), args: Vec::new(), hazards: Vec::new() }
    }

    /// A row whose `input` has this shape.
    pub fn of(name: impl Into<String>, input: &[usize]) -> Sample {
        Sample::new(name).arg("input", Sample::data(input))
    }

    /// The row with one more argument.
    #[must_use]
    pub fn arg(mut self, name: &'static str, value: impl Into<Value>) -> Sample {
        self.args.push((name.into(), value.into()));
        self
    }

    /// The row with an argument's generated tensors holding `pattern`.
    #[must_use]
    pub fn holding(mut self, name: &'static str, pattern: Pattern) -> Sample {
        self.hazards.push(Hazard::Values(name, pattern));
        self
    }

    /// The row with an argument's generated tensors in `layout`: `EXPANDED` for one that is broadcast.
    #[must_use]
    pub fn laid_out(mut self, name: &'static str, layout: Layout) -> Sample {
        self.hazards.push(Hazard::Layout(name, layout));
        self
    }

    /// The row as a call that must be refused.
    #[must_use]
    pub fn invalid(self) -> Sample {
        Sample { valid: Some(false), ..self }
    }

    /// Generated values in the case's dtype.
    pub fn data(shape: &[usize]) -> Value {
        Meta::new(DType::F32, shape).into()
    }

    /// Generated indices, within the range that the rule allows.
    pub fn index(shape: &[usize]) -> Value {
        Meta::new(DType::I64, shape).into()
    }

    /// A generated mask, with at least one true.
    pub fn mask(shape: &[usize]) -> Value {
        Meta::new(DType::Bool, shape).into()
    }

    /// Exactly these indices.
    pub fn ints(values: &[i64]) -> Value {
        Tensor::new(&[values.len()], values.to_vec()).into()
    }

    /// A row for each degenerate shape of `input`, finished by `row`. The rule says which are valid.
    pub fn degenerate(name: &str, row: impl Fn(Sample) -> Sample) -> impl Iterator<Item = Sample> {
        DEGENERATE.into_iter().map(move |shape| Sample {
            valid: None,
            ..row(Sample::of(format!("{name}_{}", label(shape)), shape))
        })
    }

    /// A row for each pair of degenerate shapes: one for `input`, and one that `value` turns into `arg`.
    pub fn degenerate_pairs(arg: &'static str, value: fn(&[usize]) -> Value) -> impl Iterator<Item = Sample> {
        DEGENERATE.into_iter().flat_map(move |second| {
            let name = format!("{arg}_{}_input", label(second));
            Sample::degenerate(&name, move |row| row.arg(arg, value(second))).collect::<Vec<_>>()
        })
    }
}
