//! Conditions on a call that several libraries share.

use opconform::samples::{Call, Meta};

pub(crate) fn is_float(call: &Call<Meta>) -> bool {
    call.tensors().any(|(_, meta)| meta.dtype.is_float())
}

pub(crate) fn over_last(call: &Call<Meta>) -> bool {
    call.ints("normalized_shape").eq(call.operand("input").shape.last().map(|&size| size as i64))
}

/// Whether `pad` has two sides for each of some dims.
pub(crate) fn in_pairs(call: &Call<Meta>) -> bool {
    let count = call.ints("pad").count();
    count.is_multiple_of(2) && count / 2 <= call.operand("input").rank()
}

/// For a library whose one division is the true one for floats, and truncates for integers.
pub(crate) fn divides(call: &Call<Meta>) -> bool {
    call.text("rounding_mode") == if is_float(call) { "" } else { "trunc" }
}
