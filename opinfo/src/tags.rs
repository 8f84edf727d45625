//! A call's traits, computed from the call itself, so that fuzzed, shrunk and replayed cases have them.

use std::collections::BTreeSet;

use opconform_samples::{DType, Kind, Layout, Operand, Tensor, Value, shape};
use serde::{Deserialize, Serialize};

use crate::{Checked, OpInfo, Role};

/// What expectations and filters select a case by.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traits {
    /// The dtype that it is filed under.
    pub dtype: DType,
    /// The length along which the operator works; if it has none, the most elements of any tensor.
    pub size: usize,
    /// Its tags. One about an operand is there twice: bare, and as `argument:tag`.
    pub tags: BTreeSet<String>,
}

/// Every tag about an operand.
const OPERAND_TAGS: [&str; 22] = [
    "0d",
    "empty",
    "high_rank",
    "unit_dim",
    "strided",
    "nan",
    "inf",
    "zero",
    "negative_zero",
    "negative",
    "subnormal",
    "tiny",
    "large",
    "huge",
    "big_int",
    "ties",
    "mask",
    "all_true",
    "all_false",
    "negative_index",
    "repeated_index",
    "index_at_max",
];
/// Every tag about the call as a whole that no rule adds.
const CALL_TAGS: [&str; 11] = [
    "half",
    "broadcast",
    "empty_output",
    "empty_to_empty",
    "empty_to_nonempty",
    "nonempty_to_empty",
    "mixed_dtypes",
    "negative_dim",
    "several_dims",
    "none_index",
    "long_gradient",
];
/// An incoming gradient of more elements than this can make a long sum in the backward pass.
const LONG_GRADIENT: usize = 100;

impl Traits {
    /// Checks that a tag which a user typed could ever be on a case of one of `ops`.
    pub fn check_tag<'a>(tag: &str, ops: impl IntoIterator<Item = &'a OpInfo>) -> Result<(), String> {
        let mut known: Vec<String> = bare_tags().chain(CALL_TAGS).map(String::from).collect();
        let mut ops = ops.into_iter();
        // Most tags are found at once, which saves asking every rule.
        while !known.iter().any(|other| other == tag) {
            let Some(op) = ops.next() else {
                return Err(opconform_samples::unknown("tag", tag, known.iter().map(String::as_str)));
            };
            known.extend(op.own_tags());
        }
        Ok(())
    }
}

fn bare_tags() -> impl Iterator<Item = &'static str> {
    OPERAND_TAGS.into_iter().chain(Layout::all().names())
}

fn has_repeats(mut keys: Vec<i64>) -> bool {
    // Most large tensors repeat early, which saves sorting them.
    let early = keys.len() > 64 && has_repeats(keys[..keys.len() / 8].to_vec());
    early || {
        keys.sort_unstable();
        keys.windows(2).any(|pair| pair[0] == pair[1])
    }
}

fn value_tags(tensor: &Tensor, role: Role, mut tag: impl FnMut(&'static str, bool)) {
    let dtype = tensor.dtype();
    match (role, dtype.kind()) {
        (Role::Mask, _) => {
            let values = tensor.to::<bool>();
            tag("mask", true);
            tag("all_true", !values.is_empty() && !values.contains(&false));
            tag("all_false", !values.is_empty() && !values.contains(&true));
        }
        (Role::Index, _) => {
            let values = tensor.to::<i64>();
            tag("negative_index", values.iter().any(|&i| i < 0));
            tag("index_at_max", values.contains(&dtype.int_range().1));
            tag("repeated_index", has_repeats(values.into_owned()));
        }
        (Role::Data, kind) => {
            let values = tensor.to::<f64>();
            let (mut least, mut greatest, mut negative, mut negative_zero) =
                (f64::INFINITY, 0.0, false, false);
            for &x in values.iter() {
                let size = x.abs();
                least = if size > 0.0 && size < least { size } else { least };
                greatest = if size > greatest && size < f64::INFINITY { size } else { greatest };
                negative |= x < 0.0;
                negative_zero |= x.to_bits() == (-0.0_f64).to_bits();
            }
            tag("zero", values.contains(&0.0));
            tag("negative", negative);
            tag("large", greatest > 10.0);
            tag("huge", greatest > dtype.max_value().sqrt().max(10.0));
            if kind == Kind::Float {
                tag("nan", values.iter().any(|x| x.is_nan()));
                tag("inf", values.iter().any(|x| x.is_infinite()));
                tag("negative_zero", negative_zero);
                tag("subnormal", least < dtype.min_normal());
                tag("tiny", least < 0.01);
            } else {
                tag("big_int", greatest >= 16_777_216.0);
            }
            tag(
                "ties",
                has_repeats(values.iter().take(1 << 19).map(|x| (x + 0.0).to_bits() as i64).collect()),
            );
        }
    }
}

fn shape_tags(Operand { tensor, layout, .. }: &Operand, mut tag: impl FnMut(&'static str, bool)) {
    let shape = tensor.shape();
    tag("0d", shape.is_empty());
    tag("empty", shape.contains(&0));
    tag("unit_dim", shape.contains(&1));
    tag("high_rank", shape.len() > 4);
    // A library may go by the strides even where the tensor is too small for them to matter.
    tag("strided", layout.intersects(Layout::VIEWS - Layout::OFFSET));
    layout.names().for_each(|name| tag(name, true));
}

impl OpInfo {
    /// The tags that its calls can have, beside those of every operator.
    fn own_tags(&self) -> Vec<String> {
        let of_variants = [
            "out:resized",
            "with:grad_before",
            "with:grad_after",
            "breaks:input.broadcast",
            "breaks:input.cast",
            "breaks:out.dtype",
        ];
        let mut tags: Vec<String> =
            of_variants.iter().chain(&self.profile().tags).map(|tag| tag.to_string()).collect();
        tags.extend(
            ["out", "grad_output"].iter().flat_map(|arg| bare_tags().map(move |tag| format!("{arg}:{tag}"))),
        );
        tags.extend((0..=16).map(|rank| format!("rank:{rank}")));
        tags.extend(self.constraints().iter().map(|constraint| format!("breaks:{constraint}")));
        for param in self.params() {
            let (name, words) = (param.name, param.words.iter().copied().chain(DType::ALL.map(DType::name)));
            let own = bare_tags().chain(["number"]).filter(|_| !param.roles.is_empty()).chain(words);
            tags.extend(
                own.map(|tag| format!("{name}:{tag}"))
                    .chain(["with", "without"].map(|how| format!("{how}:{name}"))),
            );
            tags.extend(
                ["size", "rank", "range", "dtype", "length", "count", "repeat", "word"]
                    .map(|aspect| format!("breaks:{name}.{aspect}")),
            );
        }
        tags
    }

    /// The size that expectations select a call by.
    pub fn size_of(&self, checked: &Checked) -> usize {
        let signature = checked.verdict.as_ref().ok();
        let operands = checked
            .call
            .args
            .iter()
            .flat_map(|(_, value)| value.items())
            .filter_map(|item| Some(item.meta()?.numel()));
        let results = signature
            .into_iter()
            .flat_map(|signature| &signature.outputs)
            .map(|meta| shape::numel(&meta.shape));
        signature
            .and_then(|signature| signature.worked)
            .unwrap_or_else(|| operands.chain(results).max().unwrap_or(0))
    }

    /// A call's traits.
    pub fn traits(&self, checked: &Checked) -> Traits {
        let (call, dtype, mut tags) = (&checked.call, self.dtype_of(checked), BTreeSet::new());
        for (name, operand) in call.tensors() {
            let (own, role) = (operand.tensor.dtype(), self.role(name, operand.tensor.dtype()));
            let mut tag = |tag: &'static str, holds: bool| {
                tags.extend(holds.then(|| [tag.into(), format!("{name}:{tag}")]).into_iter().flatten())
            };
            shape_tags(operand, &mut tag);
            if name != "out" {
                value_tags(&operand.tensor, role, tag);
            }
            if name == "grad_output" && operand.tensor.numel() > LONG_GRADIENT {
                tags.insert("long_gradient".into());
            }
            let mixed = role == Role::Data && own != dtype && self.param(name).is_some();
            if mixed || role == Role::Index {
                tags.insert(format!("{name}:{own}"));
            }
            tags.extend(mixed.then(|| "mixed_dtypes".into()));
        }
        if let Some((_, first)) = self.first_operand(call).and_then(|first| call.tensors().nth(first)) {
            tags.insert(format!("rank:{}", first.tensor.shape().len()));
        }
        for (name, value) in &call.args {
            let Some(param) = self.param(name) else {
                tags.extend(["grad_before", "grad_after"].contains(&&**name).then(|| format!("with:{name}")));
                continue;
            };
            tags.extend(
                param
                    .default
                    .as_ref()
                    .map(|default| format!("{}:{name}", if value == default { "without" } else { "with" })),
            );
            match value {
                Value::Number(_) if !param.roles.is_empty() => tags.extend([format!("{name}:number")]),
                Value::Text(_) if param.default.as_ref() == Some(value) => {}
                Value::Text(word) => tags.extend([format!("{name}:{word}")]),
                Value::DType(dtype) => tags.extend([format!("{name}:{dtype}")]),
                Value::List(items) if items.iter().any(Value::is_none) => tags.extend(["none_index".into()]),
                _ => {}
            }
            if param.is_dim && param.default.as_ref() != Some(value) {
                tags.extend(call.ints(name).any(|dim| dim < 0).then(|| "negative_dim".into()));
                tags.extend((value.items().len() > 1).then(|| "several_dims".into()));
            }
        }
        tags.extend(call.kernel.iter().map(|kernel| format!("kernel:{kernel}")));
        let results = checked.verdict.iter().flat_map(|signature| &signature.outputs).map(|meta| meta.dtype);
        let mut dtypes = call.tensors().map(|(_, operand)| operand.tensor.dtype()).chain(results);
        tags.extend(dtypes.any(|dtype| matches!(dtype, DType::F16 | DType::BF16)).then(|| "half".into()));
        match &checked.verdict {
            Ok(signature) => {
                tags.extend(signature.tags.iter().map(|&tag| tag.into()));
                let edge: &[&str] =
                    match (tags.contains("empty"), signature.outputs.iter().any(|meta| meta.numel() == 0)) {
                        (true, true) => &["empty_output", "empty_to_empty"],
                        (true, false) => &["empty_to_nonempty"],
                        (false, true) => &["empty", "empty_output", "nonempty_to_empty"],
                        (false, false) => &[],
                    };
                tags.extend(edge.iter().map(|&tag| tag.into()));
            }
            Err(violation) => tags.extend([format!("breaks:{}", violation.constraint)]),
        }
        Traits { dtype, size: self.size_of(checked), tags }
    }
}
