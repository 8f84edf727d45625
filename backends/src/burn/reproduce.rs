//! A failing case as a Rust test that uses only burn, and quotes the functions that ran.

use opconform::{
    Request,
    samples::{Meta, Tensor},
    script::Script,
};

use super::{Burn, REFUSALS, burn_dtype, ops};
use crate::forms::{Invocation, Syntax, Variable, quoted, statements, values};

fn dtype(meta: &Meta) -> String {
    format!("DType::{:?}", burn_dtype(meta.dtype)).replace("Native", "BoolStore::Native")
}

impl Syntax for Burn {
    const UNWRAP: &str = "";

    fn upload(&self, tensor: &Tensor, _: bool, tracked: bool) -> Option<String> {
        let ((type_name, values), meta) = (values(tensor), tensor.meta());
        let source = format!(
            "Tensor::<{}, {:?}>::from_data(TensorData::new::<{type_name}, _>({values}, {:?}), (&device, {}))",
            meta.rank(),
            meta.dtype.kind(),
            meta.shape,
            dtype(&meta),
        );
        Some(if tracked { format!("tracked({source})") } else { source })
    }

    fn call(&self, request: &Request<Variable>) -> Option<Invocation> {
        self.table.source(request)
    }

    fn refuses(&self, call: &str) -> String {
        format!("refuses(|| {call}, &{REFUSALS:?})")
    }

    fn backward(&self, seeds: &[(String, String)]) -> String {
        let terms: Vec<String> = seeds
            .iter()
            .map(|(tensor, gradient)| format!("weighted({tensor}.clone(), {gradient}.clone())"))
            .collect();
        format!("backward(vec![{}])", terms.join(", "))
    }

    fn gradient(&self, leaf: &str) -> String {
        format!(
            "gradients.as_ref().and_then(|gradients| {leaf}.grad(gradients)).unwrap_or({leaf}.zeros_like())"
        )
    }

    fn has_meta(&self, name: &str, meta: &Meta) -> Option<[String; 2]> {
        Some([
            format!("({name}.dtype(), &{name}.dims()[..])"),
            format!("({}, &{:?}[..])", dtype(meta), meta.shape),
        ])
    }

    fn elements(&self, name: &str, wide: &str) -> String {
        format!("{name}.to_data().iter::<{wide}>().collect::<Vec<_>>()")
    }
}

pub(super) fn program(burn: &Burn, script: &Script) -> Option<String> {
    let body = statements(burn, script)?;
    Some(format!(
        "// {}\n// Needs burn {} with the features flex, simd, rayon, autodiff and linalg. Run with `cargo test --release`.\n\
         #![allow(unused)]\nuse burn::tensor::{{kind::*, ops::*, *}};\n\n\
         #[test]\nfn reproduction() {{\n    let device = Device::flex();\n{body}}}\n{}",
        script.title,
        env!("BURN_VERSION"),
        quoted(ops::SOURCES, &body),
    ))
}
