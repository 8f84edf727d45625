//! What happened to one case.

use std::sync::LazyLock;

use opconform_opinfo::Traits;
use opconform_samples::{Call, DType, Name};
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::{case::Check, script::Allowed};

/// Up to this many times its bound, a result is off by rounding and not plainly wrong.
pub(crate) const SLIGHT: f64 = 8.0;

/// Up to this `deviation`, a slight miss may be a pass on another processor.
const MAX_NEAR_BOUND_DEVIATION: f64 = 1.0 / 32.0;

/// A library's message is truncated to this many bytes.
const MAX_MESSAGE_BYTES: usize = 4000;

/// Returns `message`, truncated to `MAX_MESSAGE_BYTES` and with no capacity beyond that.
pub(crate) fn truncate_message(message: String) -> String {
    if message.len() <= MAX_MESSAGE_BYTES {
        return message;
    }
    let end = message.floor_char_boundary(MAX_MESSAGE_BYTES);
    format!("{} [{} more bytes]", &message[..end], message.len() - end)
}

/// How a case ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    /// The backend was right.
    Pass {
        /// How much of its bound the worst element used, from 0 to 1.
        used: f64,
        /// Whether the bound was too wide for that to mean anything.
        uninformative: bool,
    },
    /// It was not.
    Fail(Box<Failure>),
    /// The case did not run, for this reason.
    Skip(String),
}

/// The way in which a case failed. The order is that of severity: silent wrong answers come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Symptom {
    /// A finite value is outside its bound.
    Value,
    /// A value is NaN or infinite and should not be, or the reverse.
    Nan,
    /// A write went to the wrong place, or a view is a copy.
    State,
    /// A gradient is missing.
    NoGradient,
    /// A result has the wrong shape, or there are too few or too many.
    Shape,
    /// A result has the wrong dtype.
    Dtype,
    /// The process died, or outgrew its memory.
    Crash,
    /// The call did not return.
    Timeout,
    /// An invalid call returned a result.
    Accepted,
    /// The library panicked.
    Panic,
    /// A valid call returned an error.
    Refused,
}

impl Outcome {
    /// Its word in a report.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Outcome::Pass { .. } => "pass",
            Outcome::Fail(failure) => failure.symptom.outcome(),
            Outcome::Skip(_) => "skip",
        }
    }
}

impl Symptom {
    /// The `outcome` that reports give.
    pub(crate) fn outcome(self) -> &'static str {
        match self {
            Symptom::Crash | Symptom::Timeout | Symptom::Accepted | Symptom::Panic | Symptom::Refused => {
                self.name()
            }
            _ => "mismatch",
        }
    }

    pub(crate) fn name(self) -> &'static str {
        [
            "value",
            "nan",
            "state",
            "no_gradient",
            "shape",
            "dtype",
            "crash",
            "timeout",
            "accepted",
            "panic",
            "refused",
        ][self as usize]
    }

    pub(crate) fn describe(self) -> &'static str {
        match self {
            Symptom::Value => "wrong values",
            Symptom::Nan => "wrong about NaN or infinity",
            Symptom::State => "wrong side effects",
            Symptom::NoGradient => "no gradient",
            Symptom::Shape => "wrong shape",
            Symptom::Dtype => "wrong dtype",
            Symptom::Crash => "a crash",
            Symptom::Timeout => "no answer",
            Symptom::Accepted => "an invalid call is accepted",
            Symptom::Panic => "a panic",
            Symptom::Refused => "a valid call is refused",
        }
    }

    /// Whether the message is the library's own, and so tells causes apart.
    pub(crate) fn quotes_library(self) -> bool {
        matches!(self, Symptom::Refused | Symptom::Panic)
    }

    pub(crate) fn is_death(self) -> bool {
        matches!(self, Symptom::Crash | Symptom::Timeout)
    }
}

/// The part of a case in which it failed. Only the call counts against the operator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Making the case or its answer: a fault of the operator's record, not of the backend.
    Reference,
    /// Uploading an operand or building its layout.
    Setup,
    /// The operator itself.
    #[default]
    Call,
    /// Reading a result back.
    Readback,
}

impl Phase {
    pub(crate) const ALL: [Phase; 4] = [Phase::Reference, Phase::Setup, Phase::Call, Phase::Readback];

    pub(crate) fn name(self) -> &'static str {
        ["reference", "setup", "call", "readback"][self as usize]
    }
}

/// A tensor that a claim is about.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Subject {
    Output(usize),
    /// The storage of the call's nth tensor.
    Storage(usize),
}

/// One assertion that the backend fails: what the sum of some elements may be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub terms: Vec<(Subject, usize)>,
    pub allowed: Allowed,
}

/// How a case failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// The kind of failure.
    pub symptom: Symptom,
    /// Where it happened.
    pub phase: Phase,
    /// The details.
    pub message: String,
    /// How many times its bound the worst element is off by; infinite where that means nothing.
    pub used: f64,
    /// The greatest error of a finite element, divided by the greatest magnitude in the expected output or
    /// in the actual one, whichever is less. It is infinite if either is all zeros, or no value was compared.
    pub(crate) deviation: f64,
    /// How many elements are wrong, or 0 if no value was compared.
    pub(crate) wrong_count: usize,
    pub(crate) claim: Option<Claim>,
}

impl Failure {
    pub(crate) fn new(symptom: Symptom, message: impl Into<String>) -> Failure {
        Failure {
            symptom,
            phase: Phase::Call,
            message: truncate_message(message.into()),
            used: f64::INFINITY,
            deviation: f64::INFINITY,
            wrong_count: 0,
            claim: None,
        }
    }

    /// Whether it is off by a few roundings only.
    pub fn is_slight(&self) -> bool {
        self.symptom == Symptom::Value && self.used <= SLIGHT
    }

    /// Whether the miss is so small that the same call may pass on another processor.
    pub fn is_near_bound(&self) -> bool {
        self.is_slight() && self.deviation <= MAX_NEAR_BOUND_DEVIATION
    }

    /// A pattern for the library's message that leaves out its numbers and dtypes.
    pub(crate) fn pattern(&self) -> Option<String> {
        static PARTICULARS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\[[^\]]*\]|\b(?:[uifUIF]\d+|[bB][fF]16|Bool|Byte|Char|Short|Int|Long|Half|BFloat16|Float|Double)\b|-?\d+").expect("it is valid")
        });
        let line = self.message.lines().next().filter(|_| self.symptom.quotes_library())?;
        let mut length = 0;
        let parts = PARTICULARS.split(line).take_while(|part| {
            length += part.len();
            length - part.len() < 80
        });
        Some(parts.map(regex::escape).collect::<Vec<_>>().join(".*").replace("\\-", "-"))
    }

    /// Whether both could have one cause.
    pub(crate) fn is_like(&self, other: &Failure) -> bool {
        let kind = |failure: &Failure| {
            let about_a_sum = failure.claim.as_ref().is_some_and(|claim| claim.terms.len() > 1);
            (failure.symptom, failure.phase, failure.is_slight(), about_a_sum, failure.pattern())
        };
        kind(self) == kind(other)
    }
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Outcome {
        Outcome::Fail(Box::new(failure))
    }
}

/// The call that a failure counts against, where that is not the case's own: a step of its
/// decomposition or its setup, or the plain form of a variant.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Blame {
    pub call: Call,
    pub check: Check,
    pub traits: Traits,
}

/// A worker's account of one case.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub id: String,
    /// The operator's place in the suite.
    pub op: usize,
    #[serde(with = "by_number")]
    pub dtype: DType,
    pub check: Check,
    pub decomposed: bool,
    pub kernel: Option<Name>,
    pub outcome: Outcome,
    /// How many elements its results have.
    pub elements: usize,
    /// Its whole time and the part of that inside the backend, if they were asked for.
    pub seconds: Option<(f64, f64)>,
    /// Whether repeats of it ended differently.
    pub varies: bool,
    /// Present on failures, and on everything when the report shows tags.
    pub traits: Option<Box<Traits>>,
    pub blame: Option<Box<Blame>>,
}

impl Record {
    pub fn failure(&self) -> Option<&Failure> {
        if let Outcome::Fail(failure) = &self.outcome { Some(failure) } else { None }
    }
}

/// Saves each record the parsing of a name.
mod by_number {
    use super::*;

    pub fn serialize<S: serde::Serializer>(dtype: &DType, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u8(*dtype as u8)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<DType, D::Error> {
        DType::ALL
            .get(usize::from(u8::deserialize(deserializer)?))
            .copied()
            .ok_or_else(|| serde::de::Error::custom("no such dtype"))
    }
}
