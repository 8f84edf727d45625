//! Operators on the bits of integers.

use opconform_samples::{DType, DTypes, Number, Pattern, Tensor, Value};

use crate::{
    OpInfo, Spec,
    family::{binary_rule, ints},
};

const PAIR: [&str; 2] = ["input", "other"];

pub(super) fn ops() -> Vec<OpInfo> {
    // A shift by a negative count, or by all the bits or more, shifts everything out.
    let count = |b: i64, bits: i64| (0..bits).contains(&b).then_some(b);
    vec![
        not(),
        binary("bitwise_and", true, |a, b, _| a & b),
        binary("bitwise_or", true, |a, b, _| a | b),
        binary("bitwise_xor", true, |a, b, _| a ^ b),
        binary("bitwise_left_shift", false, move |a, b, bits| count(b, bits).map_or(0, |b| a << b)),
        binary("bitwise_right_shift", false, move |a, b, bits| a >> count(b, bits).unwrap_or(63)),
    ]
}

fn operand() -> Spec {
    Spec::data(DTypes::INTS.union(DType::Bool.into())).usually(Pattern::Wide)
}

fn not() -> OpInfo {
    OpInfo::new("bitwise_not", |s| {
        let x = s.input(operand())?;
        s.output(x.dtype, &x.shape)
    })
    .reference(|call, out| {
        ints(call, out, ["input"], |[x]| if out.dtype == DType::Bool { x ^ 1 } else { !x })
    })
    .elementwise()
}

/// `f` also gets the width of the dtype. Shifts take no `bools`.
fn binary(
    name: &'static str,
    bools: bool,
    f: impl Fn(i64, i64, i64) -> i64 + Send + Sync + 'static,
) -> OpInfo {
    OpInfo::new(name, move |s| {
        let other = |spec: Spec, _: &_| if bools { spec } else { spec.usually(Pattern::Positive) };
        let (dtype, shape) = binary_rule(s, &PAIR, operand(), true, other)?;
        s.require("input", "bool", bools || dtype != DType::Bool, "and `other` must not both be bool")?;
        s.covers(
            "other",
            !matches!(s.given("other"), Some(Value::Number(Number::Float(_)))),
            "is an integer",
        )?;
        let counts = s
            .data("other")
            .cloned()
            .or(s.given("other").and_then(Value::int).map(|count| Tensor::new(&[], vec![count])));
        let is_out = |count: &i64| !(0..8 * dtype.size() as i64).contains(count);
        s.tag(
            "shifts_everything_out",
            !bools && counts.is_some_and(|counts| counts.cast(dtype).to::<i64>().iter().any(is_out)),
        );
        s.output(dtype, &shape)
    })
    .reference(move |call, out| ints(call, out, PAIR, |[a, b]| f(a, b, 8 * out.dtype.size() as i64)))
    .elementwise()
}
