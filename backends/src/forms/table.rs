//! Which function serves which call. The same choice is made for a run and for its reproduction.

use std::collections::HashMap;

use opconform::{
    Adapter, Error, Request,
    samples::{Call, Meta, Value, Variant},
};

use super::{Api, Arg, Arity, Invocation, Outputs, Variable};

type Names = &'static [&'static str];
type Results<L> = Result<Vec<<L as Api>::Tensor>, Error>;
/// Gives `None` if the arguments are not of the function's types.
type Run<L> = Box<dyn Fn(&Call<<L as Api>::Tensor>, Names, &<L as Api>::Device) -> Option<Results<L>>>;
type Source = fn(&Value<Variable>) -> Option<String>;
/// A condition on a call, which sees each tensor as its dtype and shape.
type Guard = fn(&Call<Meta>) -> bool;

/// A function with its types erased.
pub(crate) struct Erased<L: Api> {
    name: &'static str,
    run: Run<L>,
    sources: Vec<Source>,
    arity: Arity,
}

/// An operator's function, whose parameter types say how to read its arguments.
pub(crate) trait Function<L: Api, Args> {
    fn erase(self, name: &'static str) -> Erased<L>;
}

macro_rules! functions {
    () => {};
    ($First:ident $first:ident $(, $A:ident $a:ident)*) => {
        impl<L: Api, F, O: Outputs<L>, $First: Arg<L>, $($A: Arg<L>),*> Function<L, ($First, $($A,)*)> for F
        where
            F: Fn($First, $($A),*) -> O + 'static,
        {
            // Tables call this thousands of times, with far fewer types.
            #[inline(never)]
            fn erase(self, name: &'static str) -> Erased<L> {
                let run: Run<L> = Box::new(move |call, params, device| {
                    let mut values = params.iter().map(|param| call.arg(param));
                    let $first = $First::read(values.next()?, device)?;
                    $(let $a = $A::read(values.next()?, device)?;)*
                    pass::<L>(call);
                    Some(self($first, $($a),*).list())
                });
                Erased { name, run, sources: vec![$First::source, $($A::source),*], arity: O::ARITY }
            }
        }
        functions!($($A $a),*);
    };
}

functions!(A a, B b, C c, D d, E e, G g, H h, I i, J j, K k);

#[inline(never)]
fn pass<L: Api>(call: &Call<L::Tensor>) {
    call.tensors().for_each(|(_, operand)| L::passed(operand));
}

/// One way in which a library can make a call.
pub(crate) struct Form<L: Api> {
    variant: Variant,
    kernel: Option<&'static str>,
    params: Names,
    /// The arguments that the guard accounts for, and the guard.
    guard: Option<(Names, Guard)>,
    /// The function; or, if it is generic, each instance of it.
    functions: Vec<Erased<L>>,
}

impl<L: Api> Form<L> {
    /// `function` takes the arguments that `params` names. A reproduction calls it as `name`.
    pub fn new<Args>(name: &'static str, params: Names, function: impl Function<L, Args>) -> Self {
        Form::generic(params, vec![function.erase(name)])
    }

    /// The instances of a generic function. The first whose types fit makes the call.
    pub fn generic(params: Names, functions: Vec<Erased<L>>) -> Self {
        Form { variant: Variant::Plain, kernel: None, params, guard: None, functions }
    }

    pub fn kernel(self, name: &'static str) -> Self {
        Form { kernel: Some(name), ..self }
    }

    pub fn when(self, args: Names, guard: Guard) -> Self {
        Form { guard: Some((args, guard)), ..self }
    }

    pub fn in_place(self) -> Self {
        Form { variant: Variant::InPlace, ..self }
    }

    fn suits<T>(&self, request: &Request<T>, metas: impl FnOnce() -> Option<Call<Meta>>) -> bool {
        let covers = |name: &str| {
            self.params.contains(&name) || self.guard.is_some_and(|(args, _)| args.contains(&name))
        };
        request.needed().all(covers)
            && self.guard.is_none_or(|(_, guard)| metas().is_some_and(|call| guard(&call)))
    }
}

/// Each operator's forms. The first that suits a call makes it.
pub(crate) struct Table<L: Api>(HashMap<&'static str, Vec<Form<L>>>);

impl<L: Api> Table<L> {
    pub fn new(forms: Vec<(&'static str, Vec<Form<L>>)>) -> Self {
        Table(forms.into_iter().collect())
    }

    /// Tells `adapter` the names of the kernels of each operator that has several.
    pub fn declare_kernels(&self, adapter: Adapter) -> Adapter {
        self.0.iter().fold(adapter, |adapter, (op, forms)| {
            let mut names: Vec<_> = forms.iter().filter_map(|form| form.kernel).collect();
            names.dedup();
            if names.is_empty() { adapter } else { adapter.kernels(op, &names) }
        })
    }

    /// The forms that a request may use. One that names no kernel serves the usual one.
    fn forms<T>(&self, request: &Request<T>) -> impl Iterator<Item = &Form<L>> {
        let forms = self.0.get(request.op()).map_or(&[][..], Vec::as_slice);
        let usual = forms.iter().find_map(|form| form.kernel);
        let wanted = forms
            .iter()
            .filter_map(|form| form.kernel)
            .find(|&name| Some(name) == request.kernel())
            .or(usual);
        let variant = request.variant();
        forms.iter().filter(move |form| form.variant == variant && form.kernel.or(usual) == wanted)
    }

    pub fn call(&self, request: &Request<L::Tensor>, device: &L::Device) -> Results<L> {
        let mut forms = self.forms(request).peekable();
        forms.peek().ok_or(Error::NotImplemented)?;
        let metas = || request.call().try_map(|_, tensor| L::meta(tensor).ok_or(())).ok();
        let run = |form: &Form<L>| {
            form.functions.iter().find_map(|function| (function.run)(request.call(), form.params, device))
        };
        forms.filter(|form| form.suits(request, metas)).find_map(run).unwrap_or_else(|| {
            Err(Error::inexpressible(format!(
                "{} has no form of the operator that takes these arguments",
                L::NAME
            )))
        })
    }

    /// The source of a call to the function that [`call`](Self::call) would run.
    pub fn source(&self, request: &Request<Variable>) -> Option<Invocation> {
        let metas = || Some(request.call().map(|_, variable| variable.meta.clone()));
        let invocation = |form: &Form<L>, function: &Erased<L>| {
            let args = form.params.iter().zip(&function.sources);
            let args: Vec<String> =
                args.map(|(param, source)| source(request.call().arg(param))).collect::<Option<_>>()?;
            Some(Invocation {
                source: format!("{}({})", function.name, args.join(", ")),
                arity: function.arity,
            })
        };
        self.forms(request)
            .filter(|form| form.suits(request, metas))
            .find_map(|form| form.functions.iter().find_map(|function| invocation(form, function)))
    }
}
