//! A failing case as a Rust test that uses only candle, and quotes the functions that ran.

use opconform::{
    Request,
    samples::{Meta, Tensor},
    script::Script,
};

use super::{Candle, candle_dtype};
use crate::forms::{Invocation, Syntax, Variable, quoted, statements, values};

impl Syntax for Candle {
    const UNWRAP: &str = "?";

    fn upload(&self, tensor: &Tensor, on_host: bool, tracked: bool) -> Option<String> {
        let (type_name, values) = values(tensor);
        let shape = if tensor.shape().is_empty() { "()".into() } else { format!("vec!{:?}", tensor.shape()) };
        let device = if on_host { "&Device::Cpu" } else { "&device" };
        let mut source = format!("Tensor::from_vec::<_, {type_name}>({values}, {shape}, {device})?");
        if type_name != tensor.dtype().name() {
            source += &format!(".to_dtype(DType::{:?})?", candle_dtype(tensor.dtype())?);
        }
        Some(if tracked { format!("candle_core::Var::from_tensor(&{source})?.into_inner()") } else { source })
    }

    fn call(&self, request: &Request<Variable>) -> Option<Invocation> {
        self.table.source(request)
    }

    fn refuses(&self, call: &str) -> String {
        format!("{call}.is_err()")
    }

    fn backward(&self, seeds: &[(String, String)]) -> String {
        let seeds: Vec<String> = seeds
            .iter()
            .map(|(tensor, gradient)| format!("({tensor}.clone(), {gradient}.clone())"))
            .collect();
        format!("backward(&[{}])?", seeds.join(", "))
    }

    fn gradient(&self, leaf: &str) -> String {
        format!("gradients.get(&{leaf}).cloned().unwrap_or({leaf}.zeros_like()?)")
    }

    fn has_meta(&self, name: &str, meta: &Meta) -> Option<[String; 2]> {
        Some([
            format!("({name}.dtype(), {name}.dims())"),
            format!("(DType::{:?}, &{:?}[..])", candle_dtype(meta.dtype)?, meta.shape),
        ])
    }

    fn elements(&self, name: &str, wide: &str) -> String {
        format!("{name}.flatten_all()?.to_dtype(DType::{})?.to_vec1::<{wide}>()?", wide.to_uppercase())
    }
}

pub(super) fn program(candle: &Candle, script: &Script) -> Option<String> {
    let open = if candle.device.is_cuda() {
        "Device::new_cuda(0)?"
    } else if candle.device.is_metal() {
        "Device::new_metal(0)?"
    } else {
        "Device::Cpu"
    };
    let body = statements(candle, script)?;
    let functions = quoted(super::ops::SOURCES, &body);
    let needs: String = [("candle_nn", ", candle-nn"), ("half::", ", half")]
        .iter()
        .filter(|(path, _)| functions.contains(path))
        .map(|(_, name)| *name)
        .collect();
    Some(format!(
        "// {}\n// Needs candle-core {}{needs}. Run with `cargo test --release`.\n#![allow(unused)]\nuse candle_core::{{DType, Device, Module, ModuleT, Result, Tensor}};\n\n\
         #[test]\nfn reproduction() -> Result<()> {{\n    let device = {open};\n{body}    Ok(())\n}}\n{functions}",
        script.title,
        env!("CANDLE_VERSION"),
    ))
}
