//! One call, ready to run.

use opconform_opinfo::{Checked, OpInfo, Plan};
use opconform_samples::{Call, Name, Value, Variant};
use serde::{Deserialize, Serialize};

use crate::{Suite, case_file};

/// What a case checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub(crate) enum Check {
    Forward,
    Error,
    InPlace,
    Out,
    Gradient,
    Decomposition,
}

impl Check {
    pub fn of(variant: Variant) -> Check {
        [Check::Forward, Check::InPlace, Check::Out, Check::Gradient, Check::Decomposition][variant as usize]
    }

    pub fn name(self) -> &'static str {
        ["forward", "error", "in_place", "out", "gradient", "decomposition"][self as usize]
    }
}

/// Who says what a call must give.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Expect {
    #[default]
    Reference,
    /// A case file says that it is refused.
    Error,
    /// A case file gives its outputs. One with no data fixes dtype and shape only.
    Outputs(Vec<Value>),
}

/// A case as it is sent to a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Given {
    pub id: String,
    pub op: Name,
    pub body: Body,
    /// The constraint that it breaks, if it is a line of a case file that is invalid and has no `expect`.
    pub unstated_violation: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Body {
    Call(Call, Expect),
    /// A line of a case file, which may stand for far more data than it holds.
    Line(String),
}

impl Given {
    /// The case under `id`, if that is its own, perhaps on another kernel.
    pub fn known_as(&self, id: &str) -> Option<Given> {
        [id, without_kernel(id)].contains(&&*self.id).then(|| Given { id: id.into(), ..self.clone() })
    }

    pub fn case(&self, suite: &Suite) -> Result<Case, String> {
        let op = suite.find_op(&self.op)?;
        self.id
            .split_once('@')
            .iter()
            .try_for_each(|(_, kernel)| suite.check_kernel(Some(&self.op), kernel))?;
        Ok(match &self.body {
            Body::Call(call, expect) => {
                Case { expect: expect.clone(), ..Case::new(&self.id, op, op.check(call.clone())) }
            }
            Body::Line(line) => case_file::parse(suite, line)?.named(&self.id),
        })
    }
}

/// An id without the `@kernel` that may end it.
pub(crate) fn without_kernel(id: &str) -> &str {
    id.split('@').next().unwrap_or(id)
}

#[derive(Clone)]
pub(crate) struct Case {
    pub id: String,
    pub op: &'static OpInfo,
    pub checked: Checked,
    pub expect: Expect,
}

impl Case {
    pub fn new(id: impl Into<String>, op: &'static OpInfo, checked: Checked) -> Case {
        Case { id: id.into(), op, checked, expect: Expect::Reference }
    }

    /// Returns the simplest valid call of `op`.
    pub fn build_default(op: &'static OpInfo) -> Option<Case> {
        let checked = Plan::plain(op).build(op, "", 0)?;
        Some(Case::new(format!("{}/default", op.name()), op, checked))
    }

    /// The case under `id`, on the kernel that the id names, if any.
    pub fn named(mut self, id: impl Into<String>) -> Case {
        self.id = id.into();
        if let Some((_, kernel)) = self.id.split_once('@') {
            self.checked.call.kernel = Some(kernel.to_owned().into());
        }
        self
    }

    /// Whether its id is that of a planned or fuzzed case, and not of a witness or a line of a case file.
    pub fn is_generated(&self) -> bool {
        !(self.id.is_empty() || self.id.contains(':') || self.id.contains("/witness/"))
    }

    pub fn is_invalid(&self) -> bool {
        match self.expect {
            Expect::Reference => self.checked.verdict.is_err(),
            Expect::Error => true,
            Expect::Outputs(_) => false,
        }
    }

    pub fn check(&self) -> Check {
        if self.is_invalid() { Check::Error } else { Check::of(self.checked.call.variant) }
    }

    /// How many elements its results have.
    pub fn result_elements(&self) -> usize {
        self.checked.verdict.iter().flat_map(|signature| &signature.outputs).map(|meta| meta.numel()).sum()
    }

    /// The most elements of any operand, or of the results.
    pub fn most_elements(&self) -> usize {
        self.checked
            .call
            .tensors()
            .map(|(_, operand)| operand.tensor.numel())
            .fold(self.result_elements(), usize::max)
    }

    /// The call as a person would write it.
    pub fn brief(&self) -> Call {
        let mut call = self.checked.call.clone();
        call.args.retain(|(name, value)| {
            self.op.param(name).is_none_or(|param| param.default.as_ref() != Some(value))
        });
        call
    }

    pub fn given(&self) -> Given {
        Given {
            id: self.id.clone(),
            op: self.op.name().into(),
            body: Body::Call(self.checked.call.clone(), self.expect.clone()),
            unstated_violation: None,
        }
    }
}
