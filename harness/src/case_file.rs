//! Case files: JSON Lines, one call a line.

use std::{collections::HashMap, path::PathBuf, sync::LazyLock};

use anyhow::Result;
use opconform_opinfo::OpInfo;
use opconform_samples::{Call, Variant, json as spelling, unknown};
use regex::{Captures, Regex};
use serde_json::{Value as Json, json};

use crate::{
    Suite,
    case::{Body, Case, Expect, Given},
    files,
};

/// The calls that language models make, in bf16. The name `@llm` stands for them, also in f16 and f32.
const LLM: &str = include_str!("llm.jsonl");

/// Python writes these bare, though JSON has no such words.
fn quote_non_finite(line: &str) -> std::borrow::Cow<'_, str> {
    static WORDS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|(NaN|-?Infinity)"#).expect("it is valid"));
    WORDS.replace_all(line, |found: &Captures| {
        if found.get(1).is_some() { format!("\"{}\"", &found[0]) } else { found[0].into() }
    })
}

/// A key that `line` gives twice in one object. Parsing it into `json` has kept only the last.
fn repeated_key<'a>(line: &'a str, json: &Json) -> Option<&'a str> {
    static STRINGS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""((?:[^"\\]|\\.)*)"(\s*:)?"#).expect("it is valid"));
    fn count<'a>(json: &'a Json, kept: &mut HashMap<&'a str, usize>) {
        json.as_array().into_iter().flatten().for_each(|item| count(item, kept));
        for (key, value) in json.as_object().into_iter().flatten() {
            *kept.entry(key).or_default() += 1;
            count(value, kept);
        }
    }
    let (mut kept, mut written) = (HashMap::new(), HashMap::<&str, usize>::new());
    count(json, &mut kept);
    let keys: Vec<&str> = STRINGS
        .captures_iter(line)
        .filter_map(|found| found.get(2).and(found.get(1)))
        .map(|key| key.as_str())
        .collect();
    keys.iter().for_each(|key| *written.entry(key).or_default() += 1);
    keys.into_iter().find(|key| kept.get(key).is_some_and(|&kept| kept < written[key]))
}

/// Reads one line. The case has no id yet.
pub(crate) fn parse(suite: &Suite, line: &str) -> Result<Case, String> {
    parse_with(suite, line, spelling::Reader::default())
}

fn parse_with(suite: &Suite, line: &str, mut reader: spelling::Reader) -> Result<Case, String> {
    let parsed = serde_json::from_str(line).or_else(|_| serde_json::from_str(&quote_non_finite(line)));
    let json: Json = parsed.map_err(|error| {
        format!("a case is one line of JSON: {}", error.to_string().replace("line 1 ", ""))
    })?;
    if let Some(key) = reader.is_checking().then(|| repeated_key(line, &json)).flatten() {
        return Err(format!("the key `{key}` is given twice"));
    }
    let fields = spelling::fields(&json, "a case", &["op", "args", "expect", "variant", "kernel", "note"])?;
    let op = suite.find_op(fields.get("op").and_then(Json::as_str).ok_or("a case needs an `op`")?)?;
    let variant = match fields
        .get("variant")
        .filter(|variant| !variant.is_null())
        .map(|variant| variant.as_str().unwrap_or_default())
    {
        Some(name) => Variant::ALL
            .into_iter()
            .find(|variant| variant.name() == name)
            .ok_or_else(|| unknown("variant", name, Variant::ALL.map(Variant::name)))?,
        None => Variant::Plain,
    };
    let kernel =
        fields.get("kernel").map(|name| name.as_str().ok_or("`kernel` must be a name")).transpose()?;
    kernel.iter().try_for_each(|kernel| suite.check_kernel(Some(op.name()), kernel))?;
    let mut call =
        Call { variant, kernel: kernel.map(|name| name.to_owned().into()), ..Call::new(op.name()) };
    for (name, value) in
        fields.get("args").and_then(Json::as_object).ok_or("a case needs `args`, as an object")?
    {
        call.args
            .push((name.clone().into(), reader.operand(value).map_err(|why| format!("`{name}`: {why}"))?));
    }
    let expect = match fields.get("expect") {
        None | Some(Json::Null) => Expect::Reference,
        Some(word) if word == "error" => Expect::Error,
        Some(Json::Array(outputs)) if outputs.iter().all(Json::is_object) => Expect::Outputs(
            outputs
                .iter()
                .map(|output| reader.output(output))
                .collect::<Result<_, _>>()
                .map_err(|why| format!("`expect`: {why}"))?,
        ),
        Some(_) => return Err("`expect` must be a list of tensors, or \"error\"".into()),
    };
    // Files that `record` wrote may hold invalid calls that end at the argument which is wrong. They are skipped.
    let is_truncated = expect == Expect::Error
        && op.find_missing_argument(&call).is_some()
        && call.args.iter().all(|(name, _)| op.param(name).is_some());
    let checked = if is_truncated { op.check(call) } else { op.admit(with_buffers(op, call))? };
    let has_outputs = !checked.verdict.as_ref().is_ok_and(|signature| signature.outputs.is_empty());
    if has_outputs && matches!(&expect, Expect::Outputs(outputs) if outputs.is_empty()) {
        return Err("`expect` must be a list of tensors, or \"error\"".into());
    }
    if let Some(large) = checked
        .verdict
        .iter()
        .flat_map(|signature| &signature.outputs)
        .find(|meta| meta.numel() > spelling::MAX_ELEMENTS)
    {
        return Err(format!("the result, {large}, is past the limit of {} elements", spelling::MAX_ELEMENTS));
    }
    Ok(Case { id: String::new(), op, checked, expect })
}

/// An `out` call that names no buffers gets junk-filled ones.
fn with_buffers(op: &OpInfo, call: Call) -> Call {
    if call.variant != Variant::Out || call.get("out").is_some() {
        return call;
    }
    let outputs = op
        .check(Call { variant: Variant::Plain, ..call.clone() })
        .verdict
        .map(|signature| signature.outputs)
        .unwrap_or_default();
    let small = outputs.iter().filter(|meta| meta.numel() <= spelling::MAX_ELEMENTS);
    let buffers: Vec<_> =
        small.map(|meta| opconform_samples::Tensor::junk(meta.dtype, &meta.shape)).collect();
    let fallback =
        buffers.is_empty().then(|| opconform_samples::Tensor::junk(opconform_samples::DType::F32, &[0]));
    call.with("out", buffers.into_iter().chain(fallback).collect::<opconform_samples::Value>())
}

/// The path that stands for the built-in suite of a language model's calls.
pub(crate) const LLM_PATH: &str = "@llm";
const LLM_DTYPES: [&str; 3] = ["bf16", "f16", "f32"];

/// Returns the ids of the `llm` suite's cases of `op`.
pub(crate) fn list_llm_ids(op: &str) -> Vec<String> {
    let is_of_op = |line: &str| serde_json::from_str::<Json>(line).is_ok_and(|case| case["op"] == op);
    let line_numbers: Vec<usize> =
        (1..).zip(LLM.lines()).filter(|(_, line)| is_of_op(line)).map(|(number, _)| number).collect();
    let ids_in = |dtype| line_numbers.iter().map(move |number| format!("{op}/llm.{dtype}:{number}"));
    LLM_DTYPES.into_iter().flat_map(ids_in).collect()
}

/// Passes each case of some files to `visit`, with the index of its file. Its id is its operator, its file's
/// name and its line.
pub(crate) fn read_all(suite: &Suite, paths: &[PathBuf], mut visit: impl FnMut(Given, usize)) -> Result<()> {
    let stem = |path: &PathBuf| {
        path.file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "_")
    };
    for (i, path) in paths.iter().enumerate() {
        let name = match paths[..i].iter().filter(|other| stem(other) == stem(path)).count() {
            0 => stem(path),
            earlier => format!("{}.{}", stem(path), earlier + 1),
        };
        let mut each = |name: &str, number: usize, line: &str| {
            let Case { op, checked, expect, .. } =
                parse_with(suite, line, spelling::Reader::checking()).map_err(anyhow::Error::msg)?;
            let kernel = checked.call.kernel.map(|kernel| format!("@{kernel}")).unwrap_or_default();
            let (id, body) = (format!("{}/{name}:{number}{kernel}", op.name()), Body::Line(line.into()));
            let broken = checked.verdict.err().filter(|_| expect == Expect::Reference);
            let unstated_violation = broken.map(|violation| violation.to_string());
            visit(Given { id, op: op.name().into(), body, unstated_violation }, i);
            Ok(())
        };
        if path.as_os_str() != LLM_PATH {
            files::for_each_line(path, |number, line| each(&name, number, line))?;
            continue;
        }
        for dtype in LLM_DTYPES {
            (1..).zip(LLM.lines()).try_for_each(|(number, line)| {
                each(&format!("llm.{dtype}"), number, &line.replace("bf16", dtype))
            })?;
        }
    }
    Ok(())
}

/// One line for a case, without the arguments that are at their default.
pub(crate) fn line(case: &Case) -> String {
    let call = case.brief();
    let mut json = json!({"op": call.op});
    if call.variant != Variant::Plain {
        json["variant"] = json!(call.variant);
    }
    if let Some(kernel) = &call.kernel {
        json["kernel"] = json!(kernel);
    }
    json["args"] = call
        .args
        .iter()
        .map(|(name, value)| (name.to_string(), spelling::write_value(value)))
        .collect::<serde_json::Map<_, _>>()
        .into();
    match &case.expect {
        Expect::Reference => {}
        Expect::Error => json["expect"] = json!("error"),
        Expect::Outputs(outputs) => json["expect"] = outputs.iter().map(spelling::write_value).collect(),
    }
    json.to_string()
}
