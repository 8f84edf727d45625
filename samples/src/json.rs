//! Argument values as case files spell them.

use serde_json::{Map, Value as Json, json};

use crate::{
    DType, Fill, Kind, Layout, Meta, Number, Operand, Pattern, Shape, Tensor, Value, shape, unknown,
};

/// The most dims that a tensor in a file or a reply may have.
pub const MAX_RANK: usize = 16;
/// The most elements that a tensor in a file may have.
pub const MAX_ELEMENTS: usize = 1 << 28;
/// Data longer than this is written as a fill where it can be.
const SHORT: usize = 32;

type Result<T> = std::result::Result<T, String>;

/// An object's entries, if it has no key outside `known`.
pub fn fields<'a>(json: &'a Json, what: &str, known: &[&str]) -> Result<&'a Map<String, Json>> {
    let object = json.as_object().ok_or_else(|| format!("{what} must be a JSON object"))?;
    match object.keys().find(|key| !known.contains(&key.as_str())) {
        Some(key) => Err(unknown("key", key, known.iter().copied())),
        None => Ok(object),
    }
}

/// Writes a number. JSON has no spelling for those that are not finite, so they are strings.
pub fn write_number(number: Number) -> Json {
    match number {
        Number::Bool(b) => json!(b),
        Number::Int(i) => json!(i),
        Number::Float(x) if x.is_finite() => json!(x),
        Number::Float(x) => json!(x.to_string().to_lowercase()),
    }
}

fn read_number(json: &Json) -> Option<Number> {
    match json {
        Json::Bool(b) => Some(Number::Bool(*b)),
        Json::Number(n) => n.as_i64().map(Number::Int).or(n.as_f64().map(Number::Float)),
        Json::String(text) if !text.contains(|c: char| c.is_ascii_digit()) => {
            text.parse().ok().map(Number::Float)
        }
        _ => None,
    }
}

fn read_element(json: &Json, dtype: DType) -> Result<Number> {
    let (low, high) = dtype.int_range();
    let fits = |number: &Number| match *number {
        Number::Bool(_) => dtype.kind() == Kind::Bool,
        _ if dtype.is_float() => dtype.round(number.to()).is_finite() == number.to::<f64>().is_finite(),
        Number::Int(i) => (low..=high).contains(&i),
        Number::Float(x) => {
            x.fract() == 0.0 && x >= low as f64 && x <= high as f64 && x.abs() < 2f64.powi(53)
        }
    };
    read_number(json).filter(fits).ok_or_else(|| format!("{json} is not a value of {dtype}"))
}

/// Reads the `dtype` and `shape` of an object.
pub fn read_meta(object: &Map<String, Json>) -> Result<Meta> {
    let dtype = object.get("dtype").and_then(Json::as_str).ok_or("a tensor needs a `dtype`")?.parse()?;
    let sizes = object.get("shape").and_then(Json::as_array).ok_or("a tensor needs a `shape` list")?;
    if sizes.len() > MAX_RANK {
        return Err(format!("rank {} is past the limit of {MAX_RANK}", sizes.len()));
    }
    let size = |json: &Json| json.as_u64().map(|n| n as usize).ok_or_else(|| format!("{json} is not a size"));
    Ok(Meta { dtype, shape: sizes.iter().map(size).collect::<Result<Shape>>()? })
}

/// Reads the values of one call, whose tensors share one limit on their elements.
#[derive(Default)]
pub struct Reader {
    elements: usize,
    checking: bool,
}

impl Reader {
    /// A reader that finds every mistake, but gives a large filled tensor no data.
    pub fn checking() -> Reader {
        Reader { elements: 0, checking: true }
    }

    /// Whether it is one of those.
    pub fn is_checking(&self) -> bool {
        self.checking
    }

    /// Reads one argument.
    pub fn operand(&mut self, json: &Json) -> Result<Value> {
        Ok(match (json, read_number(json)) {
            (_, Some(number)) => Value::Number(number),
            (Json::String(text), _) => {
                text.parse().map_or_else(|_| Value::Text(text.clone().into()), Value::DType)
            }
            (Json::Array(items), _) if items.iter().any(Json::is_array) => {
                return Err("a list cannot hold lists".into());
            }
            (Json::Array(items), _) => {
                Value::List(items.iter().map(|item| self.operand(item)).collect::<Result<_>>()?)
            }
            (Json::Object(object), _) if object.contains_key("data") || object.contains_key("fill") => {
                self.output(json)?
            }
            (Json::Object(_), _) => {
                return self.output(json).and(Err("a tensor needs `data` or a `fill`".into()));
            }
            _ => Value::None,
        })
    }

    /// Reads a tensor that may leave its data out.
    pub fn output(&mut self, json: &Json) -> Result<Value> {
        let object =
            fields(json, "a tensor", &["dtype", "shape", "data", "fill", "seed", "except", "layout"])?;
        let meta = read_meta(object)?;
        let (dtype, count) = (meta.dtype, meta.numel());
        // An empty tensor is charged for its other dims, since a result may be that large.
        let span = shape::numel(&meta.shape.iter().map(|&size| size.max(1)).collect::<Shape>());
        self.elements = self.elements.saturating_add(span);
        if self.elements > MAX_ELEMENTS {
            return Err(format!(
                "shape {:?} takes the call past the limit of {MAX_ELEMENTS} elements",
                meta.shape
            ));
        }
        let layout = object.get("layout").map_or(Ok(Layout::empty()), |names| read_layout(names, &meta))?;
        let tensor = match (object.get("data"), object.get("fill"), object.get("seed"), object.get("except")) {
        (None, None, None, None) if layout.is_empty() => return Ok(Value::Meta(meta)),
        (Some(Json::Array(data)), None, None, None) if data.len() == count && !data.iter().any(Json::is_array) => {
            let values = data.iter().map(|item| read_element(item, dtype)).collect::<Result<Vec<_>>>()?;
            Tensor::from_fn(dtype, &meta.shape, |i| values[i])
        }
        (Some(_), None, None, None) => return Err(format!("`data` must be a flat list of {count} values for shape {:?}", meta.shape)),
        (None, Some(fill @ Json::String(name)), seed, None) if read_number(fill).is_none() => {
            let seed = seed.map_or(Some(0), |seed| seed.as_u64()?.try_into().ok()).ok_or("`seed` must be a 32-bit unsigned integer")?;
            let (fill, skip) = (Fill { pattern: Pattern::named(name)?, seed }, self.checking && count > 1 << 16 && !layout.contains(Layout::ALIASED));
            return Ok(if skip { Value::Meta(meta) } else { Value::Tensor(Operand::filled(fill, &meta, layout)) });
        }
        (None, Some(fill), None, except) => {
            let (places, values) = except.map_or(Ok(Default::default()), |except| read_exceptions(except, &meta))?;
            Tensor::full(dtype, &meta.shape, read_element(fill, dtype)?).put(&places, &Tensor::from_fn(dtype, &[values.len()], |i| values[i]))
        }
        _ => return Err("a tensor takes `data`, or a pattern as `fill` with a `seed`, or a number as `fill` with `except`".into()),
    };
        let operand = Operand::new(tensor.clone(), layout);
        if operand.tensor != tensor {
            return Err("an expanded layout needs data that repeats along the expanded dim".into());
        }
        Ok(Value::Tensor(operand))
    }
}

fn read_layout(json: &Json, meta: &Meta) -> Result<Layout> {
    let names = json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice);
    let named = |name: &Json| Layout::named(name.as_str().ok_or("`layout` must be a list of names")?);
    let layout: Layout = names.iter().map(named).collect::<Result<_>>()?;
    match (layout - layout.fitted(&meta.shape)).names().next() {
        Some(name) => Err(format!("layout `{name}` means nothing for shape {:?}", meta.shape)),
        None => Ok(layout),
    }
}

fn read_exceptions(json: &Json, meta: &Meta) -> Result<(Vec<usize>, Vec<Number>)> {
    let entry = |(key, value): (&String, &Json)| match key.parse::<usize>() {
        Ok(place) if place < meta.numel() => Ok((place, read_element(value, meta.dtype)?)),
        _ => Err(format!("`{key}` is not a position below {}", meta.numel())),
    };
    json.as_object().ok_or("`except` must map positions to values")?.iter().map(entry).collect()
}

/// Writes one argument, so that a [`Reader`] gives it back bit for bit.
pub fn write_value(value: &Value) -> Json {
    write_with(value, &write_operand)
}

/// Writes one argument, its tensors by `tensor`.
pub fn write_with<T>(value: &Value<T>, tensor: &impl Fn(&T) -> Json) -> Json {
    match value {
        Value::None => Json::Null,
        Value::Number(number) => write_number(*number),
        Value::Text(text) => json!(text),
        Value::DType(dtype) => json!(dtype),
        Value::Meta(meta) => json!(meta),
        Value::List(items) => items.iter().map(|item| write_with(item, tensor)).collect(),
        Value::Tensor(operand) => tensor(operand),
    }
}

fn write_operand(Operand { tensor, layout, fill }: &Operand) -> Json {
    let mut json = json!(tensor.meta());
    let element = |number: Number| match number {
        // The f32's shortest digits, where they survive being read as an f64.
        Number::Float(x) if x.is_finite() && tensor.dtype() != DType::F64 => {
            let short = number.show(DType::F32).parse::<f64>().ok().filter(|&short| short as f32 == x as f32);
            json!(short.unwrap_or(x))
        }
        _ => write_number(number),
    };
    let count = tensor.numel();
    let exceptions = |common: Number| tensor.iter().enumerate().filter(move |(_, x)| !x.same(common));
    let common = || {
        [0, count / 2, count - 1]
            .map(|i| tensor.get(i))
            .into_iter()
            .find(|&x| exceptions(x).nth(count / 8).is_none())
    };
    if let Some(fill) = fill.filter(|_| count > SHORT) {
        json["fill"] = json!(fill.pattern.name());
        json["seed"] = json!(fill.seed);
    } else if let Some(common) = (count > SHORT).then(common).flatten() {
        json["fill"] = element(common);
        exceptions(common).for_each(|(i, x)| json["except"][i.to_string()] = element(x));
    } else {
        json["data"] = tensor.iter().map(element).collect();
    }
    if !layout.is_empty() {
        json["layout"] = layout.names().collect();
    }
    json
}
