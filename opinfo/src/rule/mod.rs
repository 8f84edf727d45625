//! The language of shape rules.
//!
//! A rule is a plain function that declares the arguments one by one, each with what it must satisfy
//! given those before it. The [`Rule`] it is handed decides what a declaration does: check the
//! argument, draw it, repair it, or spoil it. The function always gets a concrete value back.

mod draw;
mod params;
mod profile;
mod spec;
mod tensors;
mod variants;

use std::{borrow::Cow, fmt};

use opconform_samples::{Call, DType, Kind, Meta, Rng, Shape, Tensor, Value};
use smallvec::SmallVec;

pub(crate) use self::{draw::Wish, profile::Profile, spec::OPEN};
pub use self::{
    profile::Param,
    spec::{Role, Size, Spec},
};
use crate::{Hazard, OpInfo};

/// What a rule, or one declaration in it, returns.
pub type Verdict<T = ()> = Result<T, Violation>;

/// The name of one condition on one argument, such as `index.range`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Constraint {
    /// The argument.
    pub arg: &'static str,
    /// What about it is constrained.
    pub aspect: &'static str,
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.arg, self.aspect)
    }
}

/// Why a call is invalid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{}` {wanted}", constraint.arg)]
pub struct Violation {
    /// The first constraint that it breaks.
    pub constraint: Constraint,
    wanted: Cow<'static, str>,
}

impl Violation {
    pub(crate) fn new(
        arg: &'static str,
        aspect: &'static str,
        wanted: impl Into<Cow<'static, str>>,
    ) -> Violation {
        Violation { constraint: Constraint { arg, aspect }, wanted: wanted.into() }
    }

    /// Whether a draw failed in a way that luck is unlikely to change.
    pub(crate) fn is_settled(&self) -> bool {
        self.constraint.aspect == "settled"
    }

    /// Whether the call is not even well formed: an argument is missing or of the wrong type.
    pub fn is_malformed(&self) -> bool {
        self.constraint.aspect == "type"
    }
}

/// An argument, or one item of a list argument.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    name: &'static str,
    item: Option<usize>,
}

impl From<&'static str> for Key {
    fn from(name: &'static str) -> Key {
        Key { name, item: None }
    }
}

impl From<(&'static str, usize)> for Key {
    fn from((name, item): (&'static str, usize)) -> Key {
        Key { name, item: Some(item) }
    }
}

/// What a rule found out about a valid call.
#[derive(Clone, Debug, Default)]
pub struct Signature {
    /// The dtype and shape of each output.
    pub outputs: SmallVec<Meta, 2>,
    /// The arguments that meet in one dtype, and that dtype.
    pub promotion: Option<(&'static [&'static str], DType)>,
    /// Whether the last output holds indices, which a library may give in a dtype of its own.
    pub ends_in_indices: bool,
    /// Whether an `out` buffer has another shape than its result.
    pub resizes_out: bool,
    /// The length along which the operator works.
    pub worked: Option<usize>,
    pub(crate) tags: SmallVec<&'static str, 2>,
}

/// The context that a shape rule declares its arguments to.
pub struct Rule<'a> {
    call: Cow<'a, Call>,
    /// Absent when the call is only being checked.
    draw: Option<draw::Draw<'a>>,
    profile: Option<&'a mut Profile>,
    signature: Signature,
}

impl<'a> Rule<'a> {
    /// Checks `call`.
    pub(crate) fn check(op: &OpInfo, call: &Call) -> Verdict<Signature> {
        let mut rule =
            Rule { call: Cow::Borrowed(call), draw: None, profile: None, signature: Signature::default() };
        rule.run(op)?;
        Ok(rule.signature)
    }

    /// Completes `call` as `wish` asks. The signature is that of the call before it was spoiled.
    pub(crate) fn fit(
        op: &OpInfo,
        call: Call,
        wish: &'a Wish<'a>,
        rng: &'a mut Rng,
        profile: Option<&'a mut Profile>,
    ) -> (Call, Verdict<Signature>) {
        let mut rule = Rule {
            call: Cow::Owned(call),
            draw: Some(draw::Draw::new(wish, rng)),
            profile,
            signature: Signature::default(),
        };
        let verdict = rule.run(op).and_then(|()| rule.finish_draw());
        (rule.call.into_owned(), verdict.map(|()| rule.signature))
    }

    fn run(&mut self, op: &OpInfo) -> Verdict {
        (op.rule)(self)?;
        self.variant(op)
    }

    /// The argument as it stands, if the call has it yet.
    pub fn given(&self, key: impl Into<Key>) -> Option<&Value> {
        let key = key.into();
        let value = self.call.get(key.name)?;
        key.item.map_or(Some(value), |item| value.items().get(item))
    }

    /// A tensor argument's values; `None` during inference with no data.
    pub fn data(&self, key: impl Into<Key>) -> Option<&Tensor> {
        Some(&self.given(key)?.tensor()?.tensor)
    }

    /// A tensor argument's strides.
    pub fn strides(&mut self, name: &'static str) -> Option<Shape> {
        self.note(|profile| profile.reads_strides = true);
        let operand = self.given(name)?.tensor()?;
        Some(operand.layout.recipe(operand.tensor.shape()).strides)
    }

    fn put(&mut self, key: Key, value: Value) {
        let call = self.call.to_mut();
        match (key.item, call.get_mut(key.name)) {
            (Some(item), Some(Value::List(items))) if item < items.len() => items[item] = value,
            (Some(_), Some(Value::List(items))) => items.push(value),
            _ => call.set(key.name, value),
        }
    }

    fn note(&mut self, record: impl FnOnce(&mut Profile)) {
        if let Some(profile) = &mut self.profile {
            record(profile);
        }
    }

    /// A condition that no declaration can express. State it after the last argument: drawing gets
    /// past it by trying again, and breaks it by keeping a draw that fails.
    pub fn require(
        &mut self,
        arg: &'static str,
        aspect: &'static str,
        holds: bool,
        wanted: &'static str,
    ) -> Verdict {
        if holds {
            return Ok(());
        }
        self.note(|profile| profile.constrain(arg, aspect));
        Err(Violation::new(arg, aspect, wanted))
    }

    /// Limits the record to some of the calls that PyTorch takes. A case file with another is refused.
    pub fn covers(&self, arg: &'static str, holds: bool, wanted: &'static str) -> Verdict {
        if holds {
            Ok(())
        } else {
            Err(Violation::new(arg, "type", format!("is covered only where it {wanted}")))
        }
    }

    /// Keeps generated calls away from valid ones that PyTorch leaves undefined.
    pub fn avoid(&mut self, undefined: bool) -> Verdict {
        if undefined && self.draw.as_ref().is_some_and(|draw| !draw.wish.is_row) {
            Err(draw::rejected())
        } else {
            Ok(())
        }
    }

    /// Declares that these arguments meet in one dtype, by PyTorch's rules, and returns it.
    pub fn promote(&mut self, names: &'static [&'static str]) -> DType {
        let dtype = common_dtype(&self.call, names);
        self.signature.promotion = Some((names, dtype));
        dtype
    }

    /// States the length along which the operator works, which expectations can select by.
    pub fn works_along(&mut self, length: usize) {
        self.signature.worked = Some(length);
    }

    /// Gives the call a tag of the operator's own, if `holds`.
    pub fn tag(&mut self, tag: &'static str, holds: bool) {
        self.note(|profile| profile::add(&mut profile.tags, tag));
        if holds && !self.signature.tags.contains(&tag) {
            self.signature.tags.push(tag);
        }
    }

    /// A size that depends on data: `count` where the data is known, else at most `limit`.
    pub fn counted(&self, count: Option<usize>, limit: usize) -> usize {
        count.unwrap_or(OPEN | limit.min(OPEN - 1))
    }

    /// Declares the next output.
    pub fn output(&mut self, dtype: DType, shape: &[usize]) -> Verdict {
        self.signature.outputs.push(Meta::new(dtype, shape));
        Ok(())
    }

    /// Declares a last output that holds indices.
    pub fn indices(&mut self, shape: &[usize]) -> Verdict {
        self.signature.ends_in_indices = true;
        self.output(DType::I64, shape)
    }

    /// Whether this draw is to break the named constraint, which is noted as one that can be broken.
    fn breaks(&mut self, arg: &'static str, aspect: &'static str) -> bool {
        self.note(|profile| profile.constrain(arg, aspect));
        self.draw
            .as_ref()
            .is_some_and(|draw| draw.wish.hazards.contains(&Hazard::Break(Constraint { arg, aspect })))
    }
}

/// A tensor with dims outranks a 0-d one, which outranks a number, unless the lesser is of a higher kind.
pub(crate) fn common_dtype(call: &Call, names: &[&str]) -> DType {
    let mut ranks: [Option<DType>; 3] = [None; 3];
    for value in names.iter().filter_map(|name| call.get(name)).flat_map(Value::items) {
        let (rank, dtype) = match (value.meta(), value.number().map(|number| number.kind())) {
            (Some(meta), _) => (usize::from(meta.rank() == 0), meta.dtype),
            (_, Some(Kind::Bool)) => (2, DType::Bool),
            (_, Some(Kind::Int)) => (2, DType::I64),
            _ => (2, DType::F32),
        };
        ranks[rank] = Some(ranks[rank].map_or(dtype, |other| other.promote(dtype)));
    }
    ranks
        .into_iter()
        .flatten()
        .reduce(|high, low| if low.kind() > high.kind() { low } else { high })
        .unwrap_or(DType::F32)
}
