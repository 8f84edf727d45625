//! One call of an operator.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::{Number, Operand, Tensor, Value};

/// An operator's or argument's name.
pub type Name = Cow<'static, str>;

/// The form in which an operator is called.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Variant {
    /// It returns new results.
    #[default]
    Plain,
    /// It writes its result into `input`.
    InPlace,
    /// It writes its results into the extra argument `out`.
    Out,
    /// Its backward pass runs, from the extra argument `grad_output`.
    Gradient,
    /// Its decomposition runs in its place.
    Decomposition,
}

impl Variant {
    /// Every variant.
    pub const ALL: [Variant; 5] =
        [Variant::Plain, Variant::InPlace, Variant::Out, Variant::Gradient, Variant::Decomposition];

    /// The name used in ids and files.
    pub fn name(self) -> &'static str {
        ["plain", "in_place", "out", "gradient", "decomposition"][self as usize]
    }
}

/// An operator's name and arguments, where `T` is how tensors are held.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call<T = Operand> {
    /// The operator, under PyTorch's name.
    pub op: Name,
    /// The form of the call.
    pub variant: Variant,
    /// Which kernel is to run, where a backend has several for the operator.
    pub kernel: Option<Name>,
    /// The arguments, under PyTorch's names.
    pub args: Vec<(Name, Value<T>)>,
}

impl<T> Call<T> {
    /// A plain call with no arguments yet.
    pub fn new(op: impl Into<Name>) -> Self {
        Call { op: op.into(), variant: Variant::Plain, kernel: None, args: Vec::new() }
    }

    /// The call with one argument set.
    #[must_use]
    pub fn with(mut self, name: &'static str, value: impl Into<Value<T>>) -> Self {
        self.set(name, value.into());
        self
    }

    /// Sets one argument.
    pub fn set(&mut self, name: &'static str, value: Value<T>) {
        match self.get_mut(name) {
            Some(slot) => *slot = value,
            None => self.args.push((name.into(), value)),
        }
    }

    /// An argument, if the call has it.
    pub fn get(&self, name: &str) -> Option<&Value<T>> {
        self.args.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// An argument, to change it.
    pub fn get_mut(&mut self, name: &str) -> Option<&mut Value<T>> {
        self.args.iter_mut().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// Each tensor with its argument's name, those in lists included.
    pub fn tensors(&self) -> impl Iterator<Item = (&str, &T)> {
        self.args.iter().flat_map(|(name, value)| {
            value.items().iter().filter_map(move |item| Some((&**name, item.tensor()?)))
        })
    }

    /// Each tensor in the order of [`tensors`](Self::tensors), to change it.
    pub fn tensors_mut(&mut self) -> impl Iterator<Item = &mut T> {
        let items = self.args.iter_mut().flat_map(|(_, value)| value.items_mut());
        items.filter_map(|item| if let Value::Tensor(tensor) = item { Some(tensor) } else { None })
    }

    /// The same call with each tensor replaced by `f(argument name, tensor)`.
    pub fn try_map<U, E>(&self, mut f: impl FnMut(&str, &T) -> Result<U, E>) -> Result<Call<U>, E> {
        let mut args = Vec::with_capacity(self.args.len());
        for (name, value) in &self.args {
            args.push((name.clone(), value.try_map(&mut |tensor| f(name, tensor))?));
        }
        Ok(Call { op: self.op.clone(), variant: self.variant, kernel: self.kernel.clone(), args })
    }

    /// As [`try_map`](Self::try_map), where nothing can fail.
    pub fn map<U>(&self, mut f: impl FnMut(&str, &T) -> U) -> Call<U> {
        let Ok(call) = self.try_map(|name, tensor| Ok::<_, std::convert::Infallible>(f(name, tensor)));
        call
    }
}

/// Readers for a call that its rule has accepted. They panic on an argument of another type.
impl<T> Call<T> {
    /// An argument; one that is left out is `None`.
    pub fn arg(&self, name: &str) -> &Value<T> {
        self.get(name).unwrap_or(&Value::None)
    }

    /// A tensor argument.
    pub fn operand(&self, name: &str) -> &T {
        self.arg(name).tensor().unwrap_or_else(|| panic!("`{name}` is not a tensor"))
    }

    /// A number.
    pub fn number(&self, name: &str) -> Number {
        self.arg(name).number().unwrap_or_else(|| panic!("`{name}` is not a number"))
    }

    /// An integer.
    pub fn int(&self, name: &str) -> i64 {
        self.number(name).to()
    }

    /// A bool.
    pub fn flag(&self, name: &str) -> bool {
        self.number(name).to()
    }

    /// The integers of an argument that is `None`, one integer or a list.
    pub fn ints(&self, name: &str) -> impl Iterator<Item = i64> + Clone {
        self.arg(name).items().iter().filter_map(Value::int)
    }

    /// A word, or `""` for `None`.
    pub fn text(&self, name: &str) -> &str {
        if let Value::Text(text) = self.arg(name) { text } else { "" }
    }
}

impl Call {
    /// A tensor argument's values.
    pub fn tensor(&self, name: &str) -> &Tensor {
        &self.operand(name).tensor
    }

    /// The values of `input`.
    pub fn input(&self) -> &Tensor {
        self.tensor("input")
    }
}
