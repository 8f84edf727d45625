//! Short text for tensors and calls.

use std::fmt::{self, Display, Formatter};

use crate::{Call, DType, Meta, Number, Operand, Tensor, Value, Variant, shape};

/// Past this many elements, only the ends of a tensor are shown.
const SHOWN: usize = 24;

impl Number {
    /// The shortest text that reads back as the same value of `dtype`.
    pub fn show(self, dtype: DType) -> String {
        match self {
            Number::Float(x) if dtype != DType::F64 => format!("{:?}", x as f32),
            _ => self.to_string(),
        }
    }
}

impl Display for Number {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Number::Bool(b) => write!(f, "{b}"),
            Number::Int(i) => write!(f, "{i}"),
            Number::Float(x) => write!(f, "{x:?}"),
        }
    }
}

impl Display for Meta {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}

fn nested(tensor: &Tensor, shape: &[usize], start: usize) -> String {
    let [size, inner @ ..] = shape else {
        return tensor.get(start).show(tensor.dtype());
    };
    let rows: Vec<String> =
        (0..*size).map(|i| nested(tensor, inner, start + i * shape::numel(inner))).collect();
    format!("[{}]", rows.join(", "))
}

impl Display for Tensor {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let count = self.numel();
        let list = |range: std::ops::Range<usize>| {
            range.map(|i| self.get(i).show(self.dtype())).collect::<Vec<_>>().join(", ")
        };
        match count {
            0 => write!(f, "{}", self.meta()),
            1..=SHOWN => write!(f, "{} {}", self.meta(), nested(self, self.shape(), 0)),
            _ if self.iter().all(|x| x.same(self.get(0))) => write!(f, "{} all {}", self.meta(), list(0..1)),
            _ => write!(f, "{} [{}, ..., {}]", self.meta(), list(0..4), list(count - 3..count)),
        }
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.tensor)?;
        self.layout.names().try_for_each(|name| write!(f, " {name}"))
    }
}

impl<T: Display> Display for Value<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Value::None => f.write_str("None"),
            Value::Number(number) => number.fmt(f),
            Value::Text(text) => write!(f, "{text:?}"),
            Value::DType(dtype) => dtype.fmt(f),
            Value::Tensor(tensor) => tensor.fmt(f),
            Value::Meta(meta) => meta.fmt(f),
            Value::List(items) => {
                write!(f, "[{}]", items.iter().map(Value::to_string).collect::<Vec<_>>().join(", "))
            }
        }
    }
}

impl<T: Display> Display for Call<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let args: Vec<String> = self.args.iter().map(|(name, value)| format!("{name} = {value}")).collect();
        write!(f, "{}({})", self.op, args.join(", "))?;
        self.kernel.iter().try_for_each(|kernel| write!(f, " @{kernel}"))?;
        match self.variant {
            Variant::Plain => Ok(()),
            variant => write!(f, " [{}]", variant.name()),
        }
    }
}
