//! What running a rule many times reveals about an operator, so that its record need not list it.

use opconform_samples::{Call, DType, DTypes, Rng, Value};

use super::{Constraint, Role, Rule, Wish};
use crate::{Hazard, OpInfo, Sizes};

/// One argument of an operator.
#[derive(Clone, Debug, Default)]
pub struct Param {
    /// PyTorch's name for it.
    pub name: &'static str,
    /// Its value when it is left out, if it may be.
    pub default: Option<Value>,
    /// What its tensors can be. Empty if it is never a tensor.
    pub roles: Vec<Role>,
    /// Whether it names dims.
    pub is_dim: bool,
    /// The dtypes that its tensors may have, or that it may name, whatever the other arguments.
    pub(crate) dtypes: DTypes,
    pub(crate) words: Vec<&'static str>,
    pub(crate) toggles: bool,
    pub(crate) broadcasts: bool,
    /// The dims, counted from the last, whose size is its own to choose.
    pub(crate) free: Vec<usize>,
}

#[derive(Debug, Default)]
pub(crate) struct Profile {
    /// In the order of declaration.
    pub params: Vec<Param>,
    pub constraints: Vec<Constraint>,
    /// The dtypes that a case can have.
    pub dtypes: DTypes,
    pub reads_strides: bool,
    /// The tags that the rule can add.
    pub tags: Vec<&'static str>,
}

impl Profile {
    pub(crate) fn of(op: &OpInfo) -> Profile {
        let mut profile = Profile::default();
        let rng = &mut Rng::new(0);
        let wild = [Hazard::Params, Hazard::Sizes(Sizes::Any)];
        for round in 0..160 {
            if round == 16 && profile.dtypes == DTypes::default() {
                // It takes nothing but indices.
                profile.dtypes = DType::I64.into();
            }
            let dtypes: Vec<_> = profile.dtypes.iter().collect();
            let dtype = if round < 16 { profile.dtypes.plainest() } else { dtypes[round % dtypes.len()] };
            let hazards = if round < 16 { &[][..] } else { &wild[..1 + round % 2] };
            let wish = Wish { probing: true, ..Wish::new(dtype, hazards) };
            let _ = Rule::fit(op, Call::new(op.name()), &wish, rng, Some(&mut profile));
        }
        profile
    }

    pub(super) fn param(&mut self, name: &'static str) -> &mut Param {
        let at = self.params.iter().position(|param| param.name == name).unwrap_or_else(|| {
            self.params.push(Param { name, ..Param::default() });
            self.params.len() - 1
        });
        &mut self.params[at]
    }

    pub(super) fn constrain(&mut self, arg: &'static str, aspect: &'static str) {
        add(&mut self.constraints, Constraint { arg, aspect });
    }
}

pub(super) fn add<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}
