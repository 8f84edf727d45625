//! Applies a backend's conventions to a case, going in and coming out.

use opconform_opinfo::Role;
use opconform_samples::{DType, Kind, Meta, Operand, Shape, Tensor, Value};

use crate::{
    Conventions,
    case::{Case, Expect},
};

/// The case as the library's users would write it, or `None` if that is the case itself.
pub(super) fn adapt(case: &Case, conventions: &Conventions) -> Result<Option<Case>, &'static str> {
    let call = &case.checked.call;
    let promotion = case
        .checked
        .verdict
        .as_ref()
        .ok()
        .and_then(|signature| signature.promotion)
        .filter(|_| conventions.no_promotion);
    let widened = |dtype| if conventions.through_i64.contains(&dtype) { DType::I64 } else { dtype };
    let target = |name: &str, dtype: DType| match promotion {
        Some((names, common)) if names.contains(&name) => widened(common),
        _ if conventions.indices_through_i64.contains(&dtype) && case.op.role(name, dtype) == Role::Index => {
            DType::I64
        }
        _ => widened(dtype),
    };
    if let Err(violation) = &case.checked.verdict {
        let any = |holds: fn(&Tensor) -> bool| call.tensors().any(|(_, operand)| holds(&operand.tensor));
        let about_dtype = ["dtype", "bool", "cast", "kind"].contains(&violation.constraint.aspect);
        if about_dtype && conventions.bool_as.is_some() && any(|tensor| tensor.dtype() == DType::Bool) {
            return Err("the backend holds bool as an integer, for which this call is valid");
        }
        if conventions.no_zero_d && any(|tensor| tensor.shape().is_empty()) {
            return Err("the backend holds 0-d tensors as 1-d, for which this call may be valid");
        }
    }
    let names_wide =
        |(_, value): &(_, Value)| matches!(value, Value::DType(dtype) if widened(*dtype) != *dtype);
    if call.tensors().all(|(name, operand)| target(name, operand.tensor.dtype()) == operand.tensor.dtype())
        && !call.args.iter().any(names_wide)
    {
        return Ok(None);
    }
    let mut call = call.map(|name, operand| {
        Operand::new(operand.tensor.cast(target(name, operand.tensor.dtype())), operand.layout)
    });
    call.args.iter_mut().filter(|arg| names_wide(arg)).for_each(|(_, value)| *value = DType::I64.into());
    let checked = case.op.check(call);
    if checked.verdict.is_ok() != case.checked.verdict.is_ok() {
        return Err("the call's validity changes in the dtypes that the backend's conventions give it");
    }
    let widen = |output: &Value| match output {
        Value::Tensor(operand) => operand.tensor.cast(widened(operand.tensor.dtype())).into(),
        Value::Meta(meta) => Meta::new(widened(meta.dtype), &meta.shape).into(),
        other => other.clone(),
    };
    let expect = if let Expect::Outputs(outputs) = &case.expect {
        Expect::Outputs(outputs.iter().map(widen).collect())
    } else {
        case.expect.clone()
    };
    Ok(Some(Case { checked, expect, ..case.clone() }))
}

impl Conventions {
    /// How the backend holds a tensor of this dtype and shape.
    pub(super) fn held(&self, meta: &Meta) -> Meta {
        let shape =
            if self.no_zero_d && meta.shape.is_empty() { Shape::from([1]) } else { meta.shape.clone() };
        Meta { dtype: self.bool_as.filter(|_| meta.dtype == DType::Bool).unwrap_or(meta.dtype), shape }
    }

    pub(super) fn hold(&self, tensor: &Tensor) -> Tensor {
        if tensor.dtype() != DType::Bool && !tensor.shape().is_empty() {
            return tensor.clone();
        }
        let held = self.held(&tensor.meta());
        tensor.cast(held.dtype).reshape(&held.shape)
    }

    /// The dtype and shape that the backend must give for the `output`th result of a case.
    pub(super) fn result(&self, case: &Case, output: usize, meta: &Meta) -> Meta {
        let signature = case.checked.verdict.as_ref().ok();
        let is_indices = signature
            .is_some_and(|signature| signature.ends_in_indices && output + 1 == signature.outputs.len());
        let own = (self.no_promotion && meta.dtype == DType::I64).then(|| case.op.dtype_of(&case.checked));
        let asked = || {
            signature.is_some_and(|signature| signature.promotion.is_some())
                || matches!(case.checked.call.arg("dtype"), Value::DType(_))
        };
        let dtype = match own.filter(|own| own.kind() != Kind::Float && !asked()) {
            _ if is_indices => self.index_results_as.unwrap_or(meta.dtype),
            own => own.unwrap_or(meta.dtype),
        };
        self.held(&Meta::new(dtype, &meta.shape))
    }
}
