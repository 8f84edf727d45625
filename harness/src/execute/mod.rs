//! Runs one case on one backend: setup, call, readback, verdict.

mod adapt;
mod chain;
mod guard;
mod independence;
mod script;
mod stage;
mod verify;

use opconform_opinfo::{Checked, OpInfo};
use opconform_samples::{Call, Layout, Tensor, Variant};

use self::{guard::guarded, stage::Staged};
pub(crate) use self::{
    guard::{backend_time, catch},
    script::script,
};
use crate::{
    Backend, Conventions, Error, Failure, Library, Outcome, Phase, Request, Suite, Symptom,
    case::Case,
    expect::Skips,
    judge::Fit,
    outcome::{Blame, truncate_message},
    script::Script,
};

/// Why a case ended before it could pass.
enum Stop {
    Skip(String),
    Fail(Box<Failure>, Option<Box<Case>>),
    /// The adapter lacks the operator that was called.
    Missing,
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Stop {
        Stop::Fail(Box::new(failure), None)
    }
}

impl Stop {
    /// Counts a failure against `case`, unless it already counts against a step inside that.
    fn blaming(self, case: impl FnOnce() -> Option<Case>) -> Stop {
        match self {
            Stop::Fail(failure, None) => Stop::Fail(failure, case().map(Box::new)),
            other => other,
        }
    }
}

/// What running a case showed.
pub(crate) struct Observed {
    pub outcome: Outcome,
    pub decomposed: bool,
    pub blame: Option<Box<Blame>>,
    /// The message with which an invalid call was refused.
    pub refusal: Option<String>,
}

/// A backend with its tensor type erased.
pub(crate) trait Session {
    fn observe(&mut self, case: &Case, skips: &Skips) -> Observed;
    /// The outputs of the last case, if they were read back.
    fn last_outputs(&mut self) -> Vec<Tensor>;
    fn conventions(&self) -> &Conventions;
    fn library(&self) -> Library;
    fn is_poisoned(&mut self) -> bool;
    fn reproduce(&mut self, script: &Script) -> Option<String>;
}

/// Runs single calls on a backend in this process, with no worker and no expectations.
pub struct Tester<B: Backend> {
    backend: B,
    conventions: Conventions,
    ops: Vec<&'static OpInfo>,
    decomposed: bool,
    outputs: Vec<Tensor>,
    refusal: Option<String>,
}

impl<B: Backend> Tester<B> {
    /// A tester for `backend`, which decompositions may call any of `suite`'s operators on.
    pub fn new(suite: &Suite, backend: B) -> Self {
        Tester {
            conventions: backend.conventions(),
            backend,
            ops: suite.ops().to_vec(),
            decomposed: false,
            outputs: Vec::new(),
            refusal: None,
        }
    }

    /// The backend.
    pub fn backend(&mut self) -> &mut B {
        &mut self.backend
    }

    /// Runs one call of `op`. If a failure counts against another call, such as a step of a
    /// decomposition, that call comes with it.
    pub fn test(&mut self, op: &'static OpInfo, checked: Checked) -> (Outcome, Option<Call>) {
        let observed = self.observe(&Case::new("", op, checked), &Skips::default());
        (observed.outcome, observed.blame.map(|blame| blame.call))
    }

    fn op(&self, name: &str) -> &'static OpInfo {
        self.ops[crate::suite::place_among(&self.ops, name)
            .unwrap_or_else(|| panic!("there is no operator `{name}`"))]
    }

    /// Whether a panic with this `message` is one of the library's own checks of a call.
    fn is_refusal_panic(&self, message: &str) -> bool {
        let Conventions { refusal_panics, refusal_paths, .. } = &self.conventions;
        let is_library_file = |file: String| refusal_paths.iter().any(|path| file.contains(path));
        refusal_panics.iter().any(|text| message.contains(text))
            && (refusal_paths.is_empty() || guard::find_panic_file(message).is_some_and(is_library_file))
    }

    /// Calls into the backend. Whatever goes wrong there is put down to `phase`.
    fn enter<T>(&mut self, phase: Phase, action: impl FnOnce(&mut B) -> Result<T, Error>) -> Result<T, Stop> {
        let fail = |symptom, message| Stop::from(Failure { phase, ..Failure::new(symptom, message) });
        guarded(phase, || action(&mut self.backend)).map_err(|error| match error {
            Error::NotImplemented => Stop::Missing,
            Error::Inexpressible(reason) => Stop::Skip(truncate_message(reason.to_string())),
            Error::Refused(message) => fail(Symptom::Refused, message),
            Error::Panicked(message) if self.is_refusal_panic(&message) => fail(Symptom::Refused, message),
            Error::Panicked(message) => fail(Symptom::Panic, message),
            Error::Died(message) => fail(Symptom::Crash, message),
        })
    }

    fn invoke(
        &mut self,
        phase: Phase,
        op: &'static OpInfo,
        call: Call<B::Tensor>,
    ) -> Result<Vec<B::Tensor>, Stop> {
        let request = Request::new(op, call);
        let result = self.enter(phase, |backend| backend.call(&request));
        match (&result, request.ignored()) {
            (Ok(_), Some(name)) => Err(Stop::Skip(format!("the adapter does not pass `{name}` on"))),
            _ => result,
        }
    }

    fn offers(&self, call: &Call) -> Result<(), Stop> {
        let lacking = match call.variant {
            Variant::InPlace if !self.conventions.in_place => "the backend has no in-place operators",
            Variant::Out if !self.conventions.out => "the backend has no `out` arguments",
            Variant::Gradient if !self.conventions.gradients => "the backend has no backward pass",
            _ if !self.conventions.host_indices
                && call.tensors().any(|(_, operand)| operand.layout.contains(Layout::ON_HOST)) =>
            {
                "the backend takes no host indices beside device data"
            }
            _ => return Ok(()),
        };
        Err(Stop::Skip(lacking.into()))
    }

    fn run(&mut self, case: &Case, skips: &Skips) -> Result<Fit, Stop> {
        self.offers(&case.checked.call)?;
        if case.is_invalid()
            && let Some(name) = case.op.find_missing_argument(&case.checked.call)
        {
            return Err(Stop::Skip(format!("the call lacks `{name}`, so its refusal would show nothing")));
        }
        let adapted = adapt::adapt(case, &self.conventions).map_err(|reason| Stop::Skip(reason.into()))?;
        let case = adapted.as_ref().unwrap_or(case);
        let (op, variant) = (case.op, case.checked.call.variant);
        let must_refuse = case.is_invalid()
            || (!self.conventions.resizes_out
                && case.checked.verdict.as_ref().is_ok_and(|signature| signature.resizes_out));
        let (call, staged) = self.stage(case)?;
        let decomposes =
            op.has_variant(Variant::Decomposition) && case.checked.verdict.is_ok() && !must_refuse;
        let spare =
            (decomposes && matches!(variant, Variant::Plain | Variant::Decomposition)).then(|| call.clone());
        let repeated_call = independence::is_repeatable(case).then(|| call.clone());
        let native = if variant == Variant::Decomposition {
            Err(Stop::Missing)
        } else {
            self.invoke(Phase::Call, op, call)
        };
        match (native, spare) {
            (Err(Stop::Missing), Some(call)) => self.run_decomposed(case, &call, &staged, skips),
            (Err(Stop::Missing), None) => Err(Stop::Skip(match variant {
                _ if !op.has_variant(Variant::Decomposition)
                    && matches!(variant, Variant::Plain | Variant::Gradient) =>
                {
                    Error::NotImplemented.to_string()
                }
                Variant::InPlace | Variant::Out => {
                    format!("the adapter does not implement this operator's `{}` form", variant.name())
                }
                _ => "error and gradient cases run on native operators only".into(),
            })),
            (Err(Stop::Fail(failure, _)), _) if must_refuse && failure.symptom == Symptom::Refused => {
                self.refusal = Some(failure.message);
                Ok(Fit::default())
            }
            (Ok(_), _) if must_refuse => {
                let why = case
                    .checked
                    .verdict
                    .as_ref()
                    .err()
                    .map_or("the call must be refused".into(), |violation| violation.to_string());
                Err(Failure::new(Symptom::Accepted, format!("no error, though {why}")).into())
            }
            (native, _) => {
                let results = native?;
                let fit = self
                    .verify(case, &results, &staged)
                    .map_err(|stop| self.check_setup(case, &staged).err().unwrap_or(stop))?;
                self.check_storage_is_independent(case, &results, &staged)?;
                if let Some(call) = repeated_call {
                    self.check_later_calls(case, call, &results, skips)?;
                }
                Ok(fit)
            }
        }
    }
}

impl<B: Backend> Session for Tester<B> {
    fn observe(&mut self, case: &Case, skips: &Skips) -> Observed {
        (self.decomposed, self.outputs) = (false, Vec::new());
        let mut result = self.run(case, skips);
        let decomposed = self.decomposed;
        // A variant that fails where the plain call does too says nothing about the variant.
        let is_variant =
            matches!(case.checked.call.variant, Variant::InPlace | Variant::Out | Variant::Gradient)
                && !case.is_invalid();
        if is_variant
            && matches!(&result, Err(Stop::Fail(failure, None)) if !failure.symptom.is_death())
            && !self.backend.is_poisoned()
        {
            let mut plain = Call { variant: Variant::Plain, ..case.checked.call.clone() };
            plain.args.retain(|(name, _)| case.op.param(name).is_some());
            let (plain, outputs) =
                (Case::new("", case.op, case.op.check(plain)), std::mem::take(&mut self.outputs));
            if let Err(stop @ Stop::Fail(..)) = self.run(&plain, skips) {
                result = Err(stop.blaming(|| Some(plain)));
            }
            self.outputs = outputs;
        }
        let (outcome, blamed) = match result {
            Ok(fit) => (Outcome::Pass { used: fit.used, uninformative: fit.is_uninformative() }, None),
            Err(Stop::Skip(reason)) => (Outcome::Skip(reason), None),
            Err(Stop::Missing) => {
                (Outcome::Skip("the adapter lacks a method that its conventions declare".into()), None)
            }
            Err(Stop::Fail(failure, blamed)) => (Outcome::Fail(failure), blamed),
        };
        let blame = blamed.map(|step| {
            Box::new(Blame {
                check: step.check(),
                traits: step.op.traits(&step.checked),
                call: step.checked.call,
            })
        });
        Observed { outcome, decomposed, blame, refusal: self.refusal.take() }
    }

    fn last_outputs(&mut self) -> Vec<Tensor> {
        std::mem::take(&mut self.outputs)
    }

    fn conventions(&self) -> &Conventions {
        &self.conventions
    }

    fn library(&self) -> Library {
        self.backend.library()
    }

    fn is_poisoned(&mut self) -> bool {
        catch(|| self.backend.is_poisoned()).unwrap_or(true)
    }

    fn reproduce(&mut self, script: &Script) -> Option<String> {
        catch(|| self.backend.reproduce(script)).ok()?
    }
}

type Operands<T> = [Option<Staged<T>>];
