//! Runs a decomposition on a backend, and finds the step to blame when it goes wrong.

use opconform_opinfo::{Extent, Halt, OpInfo, Steps, Var};
use opconform_samples::{Call, Layout, Meta, Number, Tensor, Value, Variant};

use super::{Operands, Stop, Tester};
use crate::{Backend, Failure, Phase, Symptom, case::Case, expect::Skips, judge::Fit};

struct Chain<'a, B: Backend> {
    tester: &'a mut Tester<B>,
    skips: &'a Skips,
    tensors: Vec<B::Tensor>,
    /// Whether each step is judged on the inputs that it got, which is slow.
    judging: bool,
    stop: Option<Stop>,
}

impl<B: Backend> Chain<'_, B> {
    fn hold(&mut self, tensor: B::Tensor, meta: Meta) -> Var {
        self.tensors.push(tensor);
        Var { id: self.tensors.len() - 1, meta }
    }

    fn halt(&mut self, stop: Stop) -> Halt {
        self.stop = Some(stop);
        Halt::Failed
    }

    fn native(&mut self, op: &'static OpInfo, call: &Call<Var>) -> Result<Vec<B::Tensor>, Stop> {
        self.tester.invoke(Phase::Call, op, call.map(|_, var| self.tensors[var.id].clone()))
    }

    /// The step as a case of its own, on the values that it got.
    fn as_case(&mut self, op: &'static OpInfo, call: &Call<Var>) -> Result<Case, Stop> {
        let call = call.try_map(|_, var| self.tester.operand_of(&self.tensors[var.id], &var.meta))?;
        Ok(Case::new("", op, op.check(call)))
    }

    fn step(&mut self, op: &'static OpInfo, call: &Call<Var>) -> Result<Var, Stop> {
        let broken = |why: String| {
            Stop::from(Failure::new(
                Symptom::Value,
                format!("the decomposition made an invalid call of `{}`: {why}", op.name()),
            ))
        };
        let shapes = without_data(call);
        let inferred = op.infer(&shapes).map_err(|violation| broken(violation.to_string()))?.swap_remove(0);
        if let Some(reason) = self.skips.for_step(op, shapes) {
            return Err(Stop::Skip(reason));
        }
        let case = if self.judging { Some(self.as_case(op, call)?) } else { None };
        if let Some(Err(violation)) = case.as_ref().map(|case| &case.checked.verdict) {
            return Err(broken(violation.to_string()));
        }
        let results = match self.native(op, call) {
            Err(Stop::Missing) if op.has_variant(Variant::Decomposition) => op
                .decompose(self, call)
                .map(|var| vec![self.tensors[var.id].clone()])
                .map_err(|halt| self.stopped(halt)),
            Err(Stop::Missing) => Err(Stop::Skip(format!(
                "the decomposition needs `{}`, which the adapter does not implement",
                op.name()
            ))),
            results => results,
        };
        let judged = results.and_then(|results| {
            case.as_ref()
                .map_or(Ok(Fit::default()), |case| self.tester.compare(case, &results))
                .map(|_| results)
        });
        let result = judged
            .map_err(|stop| stop.blaming(|| case))?
            .into_iter()
            .next()
            .ok_or(Failure::new(Symptom::Shape, "a step gave no output"))?;
        let got = self.tester.enter(Phase::Readback, |backend| backend.describe(&result))?.meta;
        let size = |(dim, extent): (usize, &Extent)| {
            if let Extent::Known(size) = extent { *size } else { got.size(dim) }
        };
        let meta =
            Meta { dtype: inferred.dtype, shape: inferred.shape.iter().enumerate().map(size).collect() };
        if self.tester.conventions.held(&meta).shape != got.shape {
            return Err(
                Failure::new(Symptom::Shape, format!("`{}` gave {got}, not {meta}", op.name())).into()
            );
        }
        // Indices in a dtype of the library's own are converted by whichever step needs that.
        let dtype =
            if self.tester.conventions.held(&meta).dtype == got.dtype { meta.dtype } else { got.dtype };
        Ok(self.hold(result, Meta { dtype, ..meta }))
    }

    fn stopped(&mut self, halt: Halt) -> Stop {
        match halt {
            Halt::NotCovered(reason) => Stop::Skip(reason.into()),
            Halt::Failed => self
                .stop
                .take()
                .unwrap_or_else(|| Failure::new(Symptom::Refused, "the decomposition gave up").into()),
        }
    }
}

fn without_data(call: &Call<Var>) -> Call {
    fn convert(value: &Value<Var>) -> Value {
        match value {
            Value::List(items) => Value::List(items.iter().map(convert).collect()),
            other => other.try_map(&mut |var| Err(var.meta.clone())).unwrap_or_else(Value::Meta),
        }
    }
    Call {
        op: call.op.clone(),
        kernel: None,
        variant: call.variant,
        args: call.args.iter().map(|(name, value)| (name.clone(), convert(value))).collect(),
    }
}

impl<B: Backend> Steps for Chain<'_, B> {
    fn run(&mut self, call: Call<Var>) -> Result<Var, Halt> {
        let op = self.tester.op(&call.op);
        self.step(op, &op.with_defaults(call)).map_err(|stop| self.halt(stop))
    }

    fn supports(&mut self, call: Call<Var>) -> bool {
        let op = self.tester.op(&call.op);
        self.native(op, &op.with_defaults(call)).is_ok()
    }

    fn constant(&mut self, tensor: Tensor) -> Result<Var, Halt> {
        let held = self.tester.conventions.hold(&tensor);
        let uploaded = self
            .tester
            .enter(Phase::Setup, |backend| backend.upload(&held))
            .map_err(|stop| self.halt(stop))?;
        Ok(self.hold(uploaded, tensor.meta()))
    }

    fn count(&mut self, var: &Var) -> Result<usize, Halt> {
        let read = self
            .tester
            .enter(Phase::Readback, |backend| backend.download(&self.tensors[var.id]))
            .map_err(|stop| self.halt(stop))?;
        Ok(read.iter().next().map_or(0, Number::to::<i64>) as usize)
    }
}

impl<B: Backend> Tester<B> {
    fn chain(
        &mut self,
        case: &Case,
        call: &Call<B::Tensor>,
        skips: &Skips,
        judging: bool,
    ) -> Result<B::Tensor, Stop> {
        let mut chain = Chain { tester: self, skips, tensors: Vec::new(), judging, stop: None };
        let mut metas = case.checked.call.tensors().map(|(_, operand)| operand.tensor.meta());
        let vars = call.map(|_, tensor| {
            chain.hold(tensor.clone(), metas.next().expect("both calls have the same tensors"))
        });
        let result = case.op.decompose(&mut chain, &vars).map_err(|halt| chain.stopped(halt))?;
        Ok(chain.tensors.swap_remove(result.id))
    }

    pub(super) fn run_decomposed(
        &mut self,
        case: &Case,
        call: &Call<B::Tensor>,
        staged: &Operands<B::Tensor>,
        skips: &Skips,
    ) -> Result<Fit, Stop> {
        if case.checked.call.tensors().any(|(_, operand)| operand.layout.contains(Layout::ON_HOST)) {
            return Err(Stop::Skip("a decomposition needs all of its operands on one device".into()));
        }
        self.decomposed = true;
        let result =
            self.chain(case, call, skips, false).and_then(|result| self.verify(case, &[result], staged));
        if !matches!(&result, Err(Stop::Fail(failure, _)) if !failure.symptom.is_death())
            || self.backend.is_poisoned()
        {
            return result;
        }
        // If every step is right for its inputs, the decomposition itself is wrong.
        let outputs = std::mem::take(&mut self.outputs);
        let judged = self.chain(case, call, skips, true);
        self.outputs = outputs;
        match judged {
            Err(stop @ Stop::Fail(..)) => Err(stop),
            _ => result,
        }
    }
}
