//! A script as the statements of a Rust test.

use std::collections::HashMap;

use opconform::{
    Request,
    samples::{Call, DType, Meta, Number, Tensor, Value},
    script::{Allowed, Line, Script, Statement},
};

use super::{Arity, Variable};

/// The source of a call to an operator's function.
pub(crate) struct Invocation {
    pub source: String,
    pub arity: Arity,
}

/// How a library spells each part of a reproduction. `None` means that it cannot.
pub(crate) trait Syntax {
    /// What follows a call that has to succeed.
    const UNWRAP: &str;

    /// An expression that makes a tensor.
    fn upload(&self, tensor: &Tensor, on_host: bool, tracked: bool) -> Option<String>;
    fn call(&self, request: &Request<Variable>) -> Option<Invocation>;
    /// A condition that holds if the library refuses `call`.
    fn refuses(&self, call: &str) -> String;
    /// An expression that runs the backward pass from (tensor, incoming gradient) pairs.
    fn backward(&self, seeds: &[(String, String)]) -> String;
    /// A leaf's gradient, out of the variable `gradients`.
    fn gradient(&self, leaf: &str) -> String;
    /// Two expressions that are equal if the variable `name` has this dtype and shape.
    fn has_meta(&self, name: &str, meta: &Meta) -> Option<[String; 2]>;
    /// The variable `name` as a row-major `Vec` of `wide`, which is `i64` or `f64`.
    fn elements(&self, name: &str, wide: &str) -> String;
}

pub(super) fn float_source(x: f64, type_name: &str) -> String {
    match x {
        f64::INFINITY => format!("{type_name}::INFINITY"),
        f64::NEG_INFINITY => format!("{type_name}::NEG_INFINITY"),
        _ if x.is_nan() => format!("{type_name}::NAN"),
        _ if type_name == "f32" => format!("{:?}", x as f32),
        _ => format!("{x:?}"),
    }
}

fn literal(x: Number, type_name: &str) -> String {
    match x {
        Number::Float(x) => float_source(x, type_name),
        _ if type_name == "bool" => x.to::<bool>().to_string(),
        _ => x.to::<i64>().to_string(),
    }
}

/// A primitive type that holds a tensor's elements, and an expression for a `Vec` of them.
pub(crate) fn values(tensor: &Tensor) -> (&'static str, String) {
    let (dtype, count) = (tensor.dtype(), tensor.numel());
    let type_name = if matches!(dtype, DType::F16 | DType::BF16) { "f32" } else { dtype.name() };
    let literal = |x| literal(x, type_name);
    let odd = |common: Number| tensor.iter().enumerate().filter(move |(_, x)| !x.same(common));
    let values = match (count > 16).then(|| tensor.get(count / 2)).filter(|&common| odd(common).count() <= 4)
    {
        Some(common) => {
            let arms: String = odd(common).map(|(i, x)| format!("{i} => {}, ", literal(x))).collect();
            if arms.is_empty() {
                format!("vec![{}; {count}]", literal(common))
            } else {
                format!("(0..{count}).map(|i| match i {{ {arms}_ => {} }}).collect()", literal(common))
            }
        }
        None => format!("vec![{}]", tensor.iter().map(literal).collect::<Vec<_>>().join(", ")),
    };
    (type_name, values)
}

fn assertion(syntax: &impl Syntax, terms: &[(String, usize)], allowed: Allowed) -> String {
    let wide =
        if matches!(allowed, Allowed::Exactly(Number::Int(_) | Number::Bool(_))) { "i64" } else { "f64" };
    let read = |(name, position): &(String, usize)| format!("{}[{position}]", syntax.elements(name, wide));
    let holds = match allowed {
        Allowed::Exactly(Number::Float(x)) if x.is_nan() => "got.is_nan()".into(),
        Allowed::Exactly(Number::Float(x @ 0.0)) => format!("got.to_bits() == ({x:?}f64).to_bits()"),
        Allowed::Exactly(x) => format!("got == {}", literal(x, wide)),
        Allowed::Between { lo, hi, nan } => format!(
            "({}..={}).contains(&got){}",
            float_source(lo, wide),
            float_source(hi, wide),
            if nan { " || got.is_nan()" } else { "" }
        ),
    };
    format!(
        "let got = {};\n    assert!({holds}, \"wrong value: {{got}}\");",
        terms.iter().map(read).collect::<Vec<_>>().join("\n        + ")
    )
}

/// Names the outputs of `call`.
fn binding(results: &[String], arity: Arity, call: &str) -> String {
    let names = results.join(", ");
    match arity {
        Arity::One => format!("let {names} = {call};"),
        Arity::Tuple => format!("let ({names}) = {call};"),
        Arity::List => format!(
            "let [{names}] = &{call}[..] else {{ panic!(\"wrong dtype or shape: not {} outputs\") }};",
            results.len()
        ),
    }
}

/// The dtype and shape of each variable so far.
#[derive(Default)]
struct Scope(HashMap<String, Meta>);

impl Scope {
    fn request(&mut self, Statement { op, call, metas }: &Statement) -> Option<Request<Variable>> {
        self.0.extend(metas.iter().cloned());
        let variable = |name: &String| Some(Variable { name: name.clone(), meta: self.0.get(name)?.clone() });
        Some(Request::new(op, call.try_map(|_, name| variable(name).ok_or(())).ok()?))
    }

    /// A script does not say what a step of a layout gives, so its operator's rule is asked.
    fn follow_step(&mut self, results: &[String], request: &Request<Variable>) -> Option<()> {
        let mut call = Call::new(request.op());
        for (name, value) in &request.call().args {
            let value = match value.tensor() {
                Some(variable) => Value::Meta(variable.meta.clone()),
                None => value.try_map(&mut |_| Err(())).ok()?,
            };
            call.args.push((name.clone(), value));
        }
        self.0.extend(results.iter().cloned().zip(request.info().check(call).verdict.ok()?.outputs));
        Some(())
    }
}

/// The body of a test that does what `script` says.
pub(crate) fn statements<S: Syntax>(syntax: &S, script: &Script) -> Option<String> {
    let mut scope = Scope::default();
    let statement = |line: &Line| {
        Some(match line {
            Line::Upload { name, tensor, on_host, tracked } => {
                scope.0.insert(name.clone(), tensor.meta());
                format!("let {name} = {};", syntax.upload(tensor, *on_host, *tracked)?)
            }
            Line::Call { results, call } => {
                let request = scope.request(call)?;
                if call.metas.is_empty() {
                    scope.follow_step(results, &request);
                }
                let Invocation { source, arity } = syntax.call(&request)?;
                binding(results, arity, &(source + S::UNWRAP))
            }
            Line::Refuses(call) => {
                let refuses = syntax.refuses(&syntax.call(&scope.request(call)?)?.source);
                format!("assert!({refuses}, \"an invalid call was accepted\");")
            }
            Line::Backward { results, seeds, leaves } => {
                let each = results.iter().zip(leaves);
                let each = each.map(|(name, leaf)| format!("\n    let {name} = {};", syntax.gradient(leaf)));
                format!("let gradients = {};{}", syntax.backward(seeds), each.collect::<String>())
            }
            Line::HasMeta { name, meta } => {
                let [got, wanted] = syntax.has_meta(name, meta)?;
                format!("assert_eq!({got}, {wanted}, \"wrong dtype or shape\");")
            }
            Line::Holds { terms, allowed } => assertion(syntax, terms, *allowed),
        })
    };
    script.lines.iter().map(statement).map(|statement| Some(format!("    {}\n", statement?))).collect()
}
