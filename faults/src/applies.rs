//! What decides whether a fault can be planted in an operator: its signature and its meaning, never its cases.

use opconform::{
    opinfo::{Checked, Param, Plan, Role},
    samples::{Call, DType, Meta, Variant},
};

use crate::backend::Op;

/// Which operand a fault reads wrongly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Which {
    First,
    Second,
    Index,
    Mask,
}

impl Which {
    pub const ALL: [Which; 4] = [Which::First, Which::Second, Which::Index, Which::Mask];

    pub fn param(self, op: Op) -> Option<&'static Param> {
        let (role, nth) =
            [(Role::Data, 0), (Role::Data, 1), (Role::Index, 0), (Role::Mask, 0)][self as usize];
        // The offsets of bags divide the indices, and are not indices themselves.
        op.params().iter().filter(|param| param.roles.contains(&role) && param.name != "offsets").nth(nth)
    }

    /// Whether a tensor of `dtype`, passed as `name`, is this operand.
    pub fn is(self, op: Op, name: &str, dtype: DType) -> bool {
        self.param(op).is_some_and(|param| param.name == name)
            && (op.role(name, dtype) == Role::Mask) == (self == Which::Mask)
    }
}

pub struct Facts {
    pub op: Op,
    /// Random valid calls, none of them a planned case, which show what the rule allows.
    valid: Vec<Checked>,
}

impl Facts {
    pub fn of(op: Op) -> Facts {
        let plans = (0..4000).map(|number| Plan::fuzz(number, true));
        let calls = plans.filter_map(|plan| plan.build(op, &plan.id(op), 1));
        Facts { op, valid: calls.filter(|checked| checked.call.variant == Variant::Plain).collect() }
    }

    pub fn is(&self, names: &str) -> bool {
        names.split(' ').any(|name| name == self.op.name())
    }

    /// Whether the result depends on the operand's values.
    pub fn reads(&self, which: Which) -> bool {
        let ignored = self.is("is_same_size resize resize_as empty_like zeros_like ones_like full_like")
            || (which == Which::First && self.is("copy fill set"));
        which.param(self.op).is_some() && !ignored
    }

    /// The most dims that the operand can have, found by asking the rule.
    pub fn rank(&self, which: Which) -> usize {
        let ranks = |call: &Call| {
            let own =
                call.tensors().filter(|(name, operand)| which.is(self.op, name, operand.tensor.dtype()));
            own.map(|(_, operand)| operand.tensor.shape().len()).max()
        };
        self.valid.iter().filter_map(|checked| ranks(&checked.call)).max().unwrap_or(0)
    }

    /// Whether the first result of some valid call is like this.
    pub fn can_give(&self, holds: impl Fn(&Meta) -> bool) -> bool {
        self.valid.iter().filter_map(|checked| checked.verdict.as_ref().ok()?.outputs.first()).any(holds)
    }

    pub fn can_be_empty(&self) -> bool {
        self.valid
            .iter()
            .any(|checked| checked.call.tensors().any(|(_, operand)| operand.tensor.numel() == 0))
    }

    pub fn takes(&self, dtype: DType) -> bool {
        self.reads(Which::First) && self.op.dtypes().contains(dtype)
    }

    pub fn tells_nan_from_zero(&self) -> bool {
        self.takes(DType::F32) && !self.is("binary_cross_entropy isinf isneginf isposinf nansum sign signbit")
    }

    /// Whether it asks of each element only whether it is zero, or what kind of number it is.
    pub fn classifies(&self) -> bool {
        self.is("all any count_nonzero nonzero logical_and logical_not logical_or logical_xor sign signbit")
            || self.is("isfinite isinf isnan isneginf isposinf")
    }

    /// Whether it only compares its elements.
    pub fn compares(&self) -> bool {
        self.is("argmax argmin argsort eq equal ge gt le lt ne")
    }

    /// Whether integers stay integers, and their every digit matters.
    pub fn keeps_integers(&self) -> bool {
        let stays = |checked: &Checked| {
            self.op.dtype_of(checked) == DType::I64
                && checked
                    .verdict
                    .as_ref()
                    .is_ok_and(|signature| signature.outputs.iter().any(|out| !out.dtype.is_float()))
        };
        self.takes(DType::I64) && !self.classifies() && self.valid.iter().any(stays)
    }

    /// Whether it only moves elements, and so keeps every bit of them.
    pub fn moves(&self) -> bool {
        self.op.is_view()
            || self.is("cat clone contiguous diag_embed embedding flatten flip gather im2col index index_copy index_fill")
            || self.is("index_put index_select masked_fill masked_scatter masked_select meshgrid pad pixel_shuffle")
            || self.is("pixel_unshuffle repeat repeat_interleave reshape roll scatter select_scatter slice_scatter stack")
            || self.is("take tril triu where")
    }

    /// Whether its results are sums of products.
    pub fn multiplies(&self) -> bool {
        self.op.name().starts_with("conv") || self.is("addmm addmv baddbmm bmm dot linear matmul mm mv")
    }

    pub fn has(&self, variant: Variant) -> bool {
        self.op.has_variant(variant)
    }

    /// Whether its first two operands broadcast against each other, and promote.
    pub fn broadcasts(&self) -> bool {
        self.is("add addcdiv addcmul atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor clamp")
            || self.is("copysign div eq floor_divide fmax fmin fmod ge gt hypot le logaddexp logical_and logical_or")
            || self.is("logical_xor lt maximum minimum mul ne pow remainder sub where xlogy")
    }
}

/// The dtype of a call's first tensor.
pub fn dtype_of(call: &Call<opconform::HostView>) -> Option<DType> {
    Some(call.tensors().next()?.1.storage().dtype())
}
