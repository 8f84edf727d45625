//! The record that describes one operator.

use std::sync::OnceLock;

use opconform_samples::{
    Call, DType, DTypes, Layout, Meta, Number, Operand, Pattern, Value, Variant, unknown,
};

use crate::{
    Answer, Gradients, Halt, Param, Role, Rule, Sample, Signature, Steps, Values, Var, Verdict, Violation,
    axes::Axis,
    gradient,
    rule::{OPEN, Profile},
};

type RuleFn = dyn Fn(&mut Rule) -> Verdict + Send + Sync;
type Reference = dyn Fn(&Call, &Meta) -> Answer + Send + Sync;
type Backward = dyn Fn(&Call, &Meta, &mut Gradients) + Send + Sync;
type Decomposition = fn(&mut dyn Steps, &Call<Var>) -> Result<Var, Halt>;

/// Everything known about one operator: which calls are valid, what they give, and samples of them.
pub struct OpInfo {
    name: &'static str,
    pub(crate) rule: Box<RuleFn>,
    samples: Option<fn() -> Vec<Sample>>,
    reference: Option<Box<Reference>>,
    backward: Option<(&'static [&'static str], Box<Backward>)>,
    decomposition: Option<Decomposition>,
    variants: Vec<Variant>,
    view: bool,
    may_alias: bool,
    pub(crate) resizes: bool,
    pub(crate) elementwise: bool,
    pub(crate) out_sets_dtype: bool,
    pub(crate) long_runs: Option<Pattern>,
    pub(crate) sizes: Vec<usize>,
    profile: OnceLock<Profile>,
    rows: OnceLock<Vec<Sample>>,
    pub(crate) fuzz_axes: OnceLock<Vec<Axis>>,
}

/// A call together with what its rule says of it.
#[derive(Clone, Debug)]
pub struct Checked {
    /// The call, with every default filled in.
    pub call: Call,
    /// Its outputs, or why it must be refused.
    pub verdict: Verdict<Signature>,
}

/// One size of an inferred output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// It follows from the arguments' shapes.
    Known(usize),
    /// It depends on the data, and is at most this.
    AtMost(usize),
    /// It depends on the data, with no upper bound.
    Unbounded,
}

/// An output, as far as it can be told without running the operator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inferred {
    /// The element type.
    pub dtype: DType,
    /// The size of each dim.
    pub shape: Vec<Extent>,
}

/// Building a record.
impl OpInfo {
    /// An operator under PyTorch's `name`, with the rule that says which calls are valid.
    pub fn new(name: &'static str, rule: impl Fn(&mut Rule) -> Verdict + Send + Sync + 'static) -> OpInfo {
        OpInfo {
            name,
            rule: Box::new(rule),
            samples: None,
            reference: None,
            backward: None,
            decomposition: None,
            variants: Vec::new(),
            view: false,
            may_alias: false,
            resizes: false,
            elementwise: false,
            out_sets_dtype: false,
            long_runs: None,
            sizes: Vec::new(),
            profile: OnceLock::new(),
            rows: OnceLock::new(),
            fuzz_axes: OnceLock::new(),
        }
    }

    /// Another rule, in place of the one that a family gave it.
    #[must_use]
    pub fn rule(self, rule: impl Fn(&mut Rule) -> Verdict + Send + Sync + 'static) -> OpInfo {
        OpInfo { rule: Box::new(rule), ..self }
    }

    /// Its table of named cases. Layouts, special values, sizes and errors need no rows.
    #[must_use]
    pub fn samples(self, table: fn() -> Vec<Sample>) -> OpInfo {
        OpInfo { samples: Some(table), ..self }
    }

    /// Computes the right results of a valid call, given the dtype and shape of its first output.
    #[must_use]
    pub fn reference<A: Into<Answer>>(
        self,
        reference: impl Fn(&Call, &Meta) -> A + Send + Sync + 'static,
    ) -> OpInfo {
        OpInfo { reference: Some(Box::new(move |call, out| reference(call, out).into())), ..self }
    }

    /// Names the differentiable arguments, and gives their standard backward formula.
    #[must_use]
    pub fn gradient(
        self,
        args: &'static [&'static str],
        backward: impl Fn(&Call, &Meta, &mut Gradients) + Send + Sync + 'static,
    ) -> OpInfo {
        OpInfo { backward: Some((args, Box::new(backward))), ..self }
    }

    /// What runs on a backend that lacks the operator.
    #[must_use]
    pub fn decomposition(self, steps: Decomposition) -> OpInfo {
        OpInfo { decomposition: Some(steps), ..self }
    }

    /// Which of `InPlace` and `Out` it has.
    #[must_use]
    pub fn variants(self, variants: impl Into<Vec<Variant>>) -> OpInfo {
        OpInfo { variants: variants.into(), ..self }
    }

    /// Its result shares `input`'s storage.
    #[must_use]
    pub fn view(self) -> OpInfo {
        OpInfo { view: true, may_alias: true, resizes: true, ..self }
    }

    /// Its result may share an operand's storage, as that of `reshape` does when no copy is needed.
    #[must_use]
    pub fn may_alias(self) -> OpInfo {
        OpInfo { may_alias: true, ..self }
    }

    /// In place, it changes `input`'s shape and writes no element.
    #[must_use]
    pub fn resizes(self) -> OpInfo {
        OpInfo { resizes: true, ..self }
    }

    /// It has the `Out` variant, where PyTorch takes the buffer's dtype as the one to work in.
    #[must_use]
    pub fn out_sets_dtype(self) -> OpInfo {
        OpInfo { out_sets_dtype: true, ..self.variants([Variant::Out]) }
    }

    /// It accumulates, so long inputs hold `pattern`, under which its bound stays tight.
    #[must_use]
    pub fn accumulates(self, pattern: Pattern) -> OpInfo {
        OpInfo { long_runs: Some(pattern), ..self }
    }

    /// Sizes that its kernels treat specially, tried in every free dim beside the shared thresholds.
    #[must_use]
    pub fn sizes(self, sizes: impl Into<Vec<usize>>) -> OpInfo {
        OpInfo { sizes: sizes.into(), ..self }
    }
}

/// Asking a record.
impl OpInfo {
    /// The operator's name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    pub(crate) fn profile(&self) -> &Profile {
        self.profile.get_or_init(|| Profile::of(self))
    }

    /// Its named samples.
    pub fn rows(&self) -> &[Sample] {
        self.rows.get_or_init(|| self.samples.map_or_else(Vec::new, |table| table()))
    }

    /// Its arguments.
    pub fn params(&self) -> &[Param] {
        &self.profile().params
    }

    /// One argument.
    pub fn param(&self, name: &str) -> Option<&Param> {
        self.params().iter().find(|param| param.name == name)
    }

    /// Returns the name of an argument that has no default and that `call` lacks.
    pub fn find_missing_argument<T>(&self, call: &Call<T>) -> Option<&'static str> {
        let mut required = self.params().iter().filter(|param| param.default.is_none());
        required.find(|param| call.get(param.name).is_none()).map(|param| param.name)
    }

    /// The dtypes that its cases have.
    pub fn dtypes(&self) -> DTypes {
        self.profile().dtypes
    }

    /// Whether it can be called in this form.
    pub fn has_variant(&self, variant: Variant) -> bool {
        match variant {
            Variant::Plain => true,
            Variant::Gradient => self.backward.is_some(),
            Variant::Decomposition => self.decomposition.is_some(),
            _ => self.variants.contains(&variant),
        }
    }

    /// Whether its result shares `input`'s storage.
    pub fn is_view(&self) -> bool {
        self.view
    }

    /// Whether its results must have storage of their own.
    pub fn has_independent_results(&self) -> bool {
        !self.may_alias
    }

    /// Whether its in-place form writes elements, as opposed to changing a shape.
    pub fn writes_in_place(&self) -> bool {
        !self.resizes
    }

    /// Whether a call's validity depends on its operands' strides.
    pub fn reads_strides(&self) -> bool {
        self.profile().reads_strides
    }

    /// What a tensor of `dtype` is, when passed as the argument `name`.
    pub fn role(&self, name: &str, dtype: DType) -> Role {
        match self.param(name).map_or(&[][..], |param| &param.roles) {
            [role] => *role,
            [_, _, ..] if dtype == DType::Bool => Role::Mask,
            roles @ [_, _, ..] => {
                roles.iter().copied().find(|&role| role != Role::Mask).unwrap_or(Role::Index)
            }
            [] => Role::Data,
        }
    }

    /// Whether a gradient call gives this operand a gradient of its own.
    pub fn is_leaf(&self, name: &str, operand: &Operand) -> bool {
        self.backward.as_ref().is_some_and(|(args, _)| gradient::is_leaf(args, name, operand))
    }

    fn first_param(&self) -> Option<&Param> {
        self.params().iter().find(|param| param.roles == [Role::Data])
    }

    /// The place, among `call.tensors()`, of the first data operand: the one that another may alias.
    pub fn first_operand<T>(&self, call: &Call<T>) -> Option<usize> {
        let first = self.first_param()?;
        call.tensors().position(|(name, _)| name == first.name)
    }

    /// The dtype that a call is filed under: its first data operand's, or else its result's.
    pub fn dtype_of(&self, checked: &Checked) -> DType {
        let first = self.first_param().and_then(|param| checked.call.arg(param.name).items().first()?.meta());
        let named = || {
            checked
                .call
                .args
                .iter()
                .find_map(|(_, value)| if let Value::DType(dtype) = value { Some(*dtype) } else { None })
        };
        let result = || Some(checked.verdict.as_ref().ok()?.outputs.first()?.dtype);
        first.map(|meta| meta.dtype).or_else(named).or_else(result).unwrap_or(DType::F32)
    }

    /// `call` with its arguments in the rule's order and a default for each one that is left out.
    pub fn with_defaults<T>(&self, mut call: Call<T>) -> Call<T> {
        for param in self.params() {
            if let (None, Some(default)) = (call.get(param.name), &param.default)
                && let Ok(default) = default.try_map(&mut |_| Err(()))
            {
                call.set(param.name, default);
            }
        }
        call.args.sort_by_key(|(name, _)| {
            self.params().iter().position(|param| param.name == name).unwrap_or(usize::MAX)
        });
        call
    }

    /// Runs the rule on a call.
    pub fn check(&self, call: Call) -> Checked {
        let call = self.with_defaults(call);
        Checked { verdict: Rule::check(self, &call), call }
    }

    /// Runs the rule on a call from outside. One that is not well formed is an error, not an error case.
    pub fn admit(&self, call: Call) -> Result<Checked, String> {
        let extras: &[&str] = match call.variant {
            Variant::Out => &["out"],
            Variant::Gradient => &["grad_output", "grad_before", "grad_after"],
            _ => &[],
        };
        let known = || self.params().iter().map(|param| param.name).chain(extras.iter().copied());
        for (name, _) in &call.args {
            if !known().any(|known| known == name) {
                return Err(format!("`{}`: {}", self.name, unknown("argument", name, known())));
            }
        }
        let checked = self.check(call);
        let first = self.first_operand(&checked.call);
        // An operand that has no data yet cannot be compared.
        let is_whole = !checked
            .call
            .args
            .iter()
            .flat_map(|(_, value)| value.items())
            .any(|item| matches!(item, Value::Meta(_)));
        let target = first.and_then(|first| checked.call.tensors().nth(first)).map(|(_, operand)| operand);
        for (i, (name, operand)) in checked
            .call
            .tensors()
            .enumerate()
            .filter(|(_, (_, operand))| is_whole && operand.layout.contains(Layout::ALIASED))
        {
            if first == Some(i)
                || target.is_none_or(|first| {
                    first.tensor != operand.tensor
                        || first.layout & Layout::VIEWS != operand.layout & Layout::VIEWS
                })
            {
                return Err(format!("`{name}` is `aliased`, so it must repeat the first operand"));
            }
        }
        match &checked.verdict {
            Err(violation) if violation.is_malformed() => Err(format!("`{}`: {violation}", self.name)),
            _ => Ok(checked),
        }
    }

    /// The outputs of a call, or the constraint that it breaks. Tensors need no data: pass [`Meta`]s.
    ///
    /// ```
    /// use opconform_opinfo::{Extent, catalogue};
    /// use opconform_samples::{Call, DType, Meta};
    ///
    /// let nonzero = catalogue().into_iter().find(|op| op.name() == "nonzero").unwrap();
    /// let call = Call::new("nonzero").with("input", Meta::new(DType::F32, &[2, 3]));
    /// assert_eq!(nonzero.infer(&call).unwrap()[0].shape, [Extent::AtMost(6), Extent::Known(2)]);
    /// ```
    pub fn infer(&self, call: &Call) -> Result<Vec<Inferred>, Violation> {
        let extent = |&size: &usize| match size.checked_sub(OPEN) {
            None => Extent::Known(size),
            Some(limit) if limit >= OPEN - 1 => Extent::Unbounded,
            Some(limit) => Extent::AtMost(limit),
        };
        let outputs = Rule::check(self, call)?.outputs;
        Ok(outputs
            .iter()
            .map(|meta| Inferred { dtype: meta.dtype, shape: meta.shape.iter().map(extent).collect() })
            .collect())
    }

    /// The right results of a valid call, whose rule gave `signature`.
    ///
    /// # Panics
    /// If the record has no reference.
    pub fn answer(&self, call: &Call, signature: &Signature) -> Answer {
        let reference = self.reference.as_ref().unwrap_or_else(|| panic!("`{}` has no reference", self.name));
        if signature.outputs.is_empty() {
            return Answer::from_iter([]);
        }
        let plain = || {
            Rule::check(self, &Call { variant: Variant::Plain, ..call.clone() })
                .expect("a variant narrows its rule")
                .outputs
                .swap_remove(0)
        };
        match (call.variant, &self.backward) {
            (Variant::InPlace, _) => {
                let result = plain();
                reference(call, &result)
                    .outputs
                    .into_iter()
                    .map(|values| values.cast(&result, signature.outputs[0].dtype))
                    .collect()
            }
            (Variant::Gradient, _)
                if call
                    .tensors()
                    .any(|(_, operand)| operand.tensor.iter().any(|x| x.same(Number::Float(f64::NAN)))) =>
            {
                signature.outputs.iter().map(|_| Values::Unspecified).collect()
            }
            (Variant::Gradient, Some((args, backward))) => {
                let mut gradients = Gradients::new(call, args, self.first_operand(call).unwrap_or(0));
                backward(call, &plain(), &mut gradients);
                gradients.finish()
            }
            _ => reference(call, &signature.outputs[0]),
        }
    }

    /// Runs the decomposition on `steps`.
    pub fn decompose(&self, steps: &mut dyn Steps, call: &Call<Var>) -> Result<Var, Halt> {
        self.decomposition.ok_or(Halt::NotCovered("the operator has no decomposition"))?(steps, call)
    }
}
