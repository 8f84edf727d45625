//! Reads a call's results back and checks them, and everything around them.

use opconform_opinfo::{Answer, Values};
use opconform_samples::{Call, Meta, Number, Operand, Tensor, Value, Variant};
use smallvec::SmallVec;

use super::{Operands, Stop, Tester, stage::recipe};
use crate::{
    Backend, Failure, Phase, Symptom,
    case::{Case, Expect},
    judge::{Fit, Terms, judge, recentred},
    outcome::{Claim, Subject},
    script::Allowed,
};

type Metas = SmallVec<Meta, 2>;

/// The dtype and shape of each output.
pub(super) fn output_metas(case: &Case) -> Metas {
    match (&case.expect, &case.checked.verdict) {
        (Expect::Outputs(outputs), _) => outputs.iter().filter_map(Value::meta).collect(),
        (_, verdict) => verdict.as_ref().map(|signature| signature.outputs.clone()).unwrap_or_default(),
    }
}

/// The right results of `call`. Where a case file gives outputs that the reference allows, the whole of
/// the reference's set is right; where it gives others, they win.
fn answer(case: &Case, call: &Call) -> Answer {
    let signature = case.checked.verdict.as_ref().ok();
    let Expect::Outputs(given) = &case.expect else {
        return case.op.answer(call, signature.expect("the call is valid"));
    };
    let agreed = signature.filter(|signature| signature.outputs == output_metas(case));
    let reference = agreed.map(|signature| case.op.answer(call, signature));
    let tensors: Option<Vec<Tensor>> =
        given.iter().map(|output| Some(output.tensor()?.tensor.clone())).collect();
    let is_open = |answer: &Answer| answer.outputs.iter().any(|values| matches!(values, Values::Unspecified));
    match (reference, tensors) {
        (Some(answer), Some(tensors))
            if !is_open(&answer) && judge(&answer, &tensors, Terms::default()).is_ok() =>
        {
            answer
        }
        (reference, _) => {
            let own = |i: usize| reference.as_ref().map_or(&Values::Unspecified, |answer| &answer.outputs[i]);
            given
                .iter()
                .enumerate()
                .map(|(i, output)| {
                    output.tensor().map_or(Values::Unspecified, |given| recentred(own(i), &given.tensor))
                })
                .collect()
        }
    }
}

fn flushed(operand: &Operand) -> Operand {
    let tensor = &operand.tensor;
    let flush = |i| match tensor.get(i) {
        Number::Float(x) if x.abs() < tensor.dtype().min_normal() => Number::Float(0.0_f64.copysign(x)),
        other => other,
    };
    Operand::new(Tensor::from_fn(tensor.dtype(), tensor.shape(), flush), operand.layout)
}

impl<B: Backend> Tester<B> {
    /// Checks the results' dtypes and shapes first, since a wrong shape may be too large to read.
    fn read_back(&mut self, case: &Case, metas: &[Meta], results: &[B::Tensor]) -> Result<Vec<Tensor>, Stop> {
        if results.len() != metas.len() {
            return Err(Failure::new(
                Symptom::Shape,
                format!("expected {} outputs, got {}", metas.len(), results.len()),
            )
            .into());
        }
        let mut tensors = Vec::with_capacity(results.len());
        for (output, (result, meta)) in results.iter().zip(metas).enumerate() {
            let (wanted, got) = (
                self.conventions.result(case, output, meta),
                self.enter(Phase::Readback, |backend| backend.describe(result))?.meta,
            );
            // A library that need not promote still may.
            if got.shape != wanted.shape || (got.dtype != wanted.dtype && got.dtype != meta.dtype) {
                let symptom = if got.shape == wanted.shape { Symptom::Dtype } else { Symptom::Shape };
                return Err(Failure::new(symptom, format!("expected {wanted}, got {got}")).into());
            }
            let tensor = self.enter(Phase::Readback, |backend| backend.download(result))?;
            if tensor.meta() != got {
                return Err(Failure {
                    phase: Phase::Readback,
                    ..Failure::new(Symptom::Shape, format!("{got} was read back as {}", tensor.meta()))
                }
                .into());
            }
            tensors.push(tensor);
        }
        Ok(tensors)
    }

    /// Judges results against the reference.
    pub(super) fn compare(&mut self, case: &Case, results: &[B::Tensor]) -> Result<Fit, Stop> {
        let metas = output_metas(case);
        self.outputs = self.read_back(case, &metas, results)?;
        let (actual, flushes) = (&self.outputs, self.conventions.flush_to_zero);
        let greatest =
            |incoming: &Operand| incoming.tensor.iter().fold(0.0, |most, x| x.to::<f64>().abs().max(most));
        let length = case.checked.verdict.as_ref().ok().and_then(|signature| signature.worked).unwrap_or(0);
        let terms =
            Terms { flushes, length, incoming: case.checked.call.arg("grad_output").tensor().map(greatest) };
        let against = |call: &Call| {
            let mut answer = answer(case, call);
            for (values, tensor) in answer.outputs.iter_mut().zip(actual) {
                if let Values::Exact(expected, others) = values
                    && expected.dtype() != tensor.dtype()
                {
                    *expected = expected.cast(tensor.dtype());
                    others
                        .iter_mut()
                        .for_each(|(_, other)| *other = other.map(|other| other.cast(tensor.dtype())));
                }
            }
            let open = call.variant == Variant::Gradient && matches!(answer.outputs[0], Values::Unspecified);
            judge(&answer, actual, terms).map(|fit| if open { Fit::uninformative() } else { fit })
        };
        let call = &case.checked.call;
        Ok(against(call).or_else(|failure| {
            if flushes {
                against(&call.map(|_, operand| flushed(operand))).or(Err(failure))
            } else {
                Err(failure)
            }
        })?)
    }

    pub(super) fn verify(
        &mut self,
        case: &Case,
        results: &[B::Tensor],
        staged: &Operands<B::Tensor>,
    ) -> Result<Fit, Stop> {
        let fit = if case.checked.call.variant == Variant::Gradient {
            self.differentiate(case, results, staged)
        } else {
            self.compare(case, results)
        }?;
        self.check_state(case, results, staged)?;
        Ok(fit)
    }

    fn differentiate(
        &mut self,
        case: &Case,
        results: &[B::Tensor],
        staged: &Operands<B::Tensor>,
    ) -> Result<Fit, Stop> {
        let call = &case.checked.call;
        let operands = || {
            call.tensors()
                .zip(staged)
                .filter_map(|((name, operand), kept)| Some((name, operand, kept.as_ref()?)))
        };
        let view = |wanted| operands().find(|(name, ..)| *name == wanted).map(|(.., kept)| kept.view.clone());
        let first = case.op.first_operand(call).and_then(|first| Some(staged[first].as_ref()?.view.clone()));
        let seeds = [
            first.clone().zip(view("grad_before")),
            results.first().cloned().zip(view("grad_output")),
            first.zip(view("grad_after")),
        ];
        let leaves: Vec<_> = operands().filter(|(name, operand, _)| case.op.is_leaf(name, operand)).collect();
        let storages: Vec<_> = leaves.iter().map(|(.., kept)| kept.storage.clone()).collect();
        let gradients = self.enter(Phase::Call, |backend| {
            backend.backward(&seeds.into_iter().flatten().collect::<Vec<_>>(), &storages)
        })?;
        // No gradient stands for zeros, which may be right.
        let (mut filled, mut missing) = (Vec::new(), Vec::new());
        for (output, (gradient, (name, _, kept))) in gradients.into_iter().zip(&leaves).enumerate() {
            missing.extend(gradient.is_none().then_some((Subject::Output(output), name)));
            let zeros = || Tensor::full(kept.uploaded.dtype(), kept.uploaded.shape(), Number::Int(0));
            filled.push(
                gradient.map_or_else(|| self.enter(Phase::Setup, |backend| backend.upload(&zeros())), Ok)?,
            );
        }
        self.compare(case, &filled).map_err(|mut stop| {
            if let Stop::Fail(failure, _) = &mut stop
                && let Some((_, name)) = missing.iter().find(|(output, _)| {
                    failure.claim.as_ref().is_some_and(|claim| claim.terms[0].0 == *output)
                })
            {
                **failure = Failure {
                    claim: failure.claim.take(),
                    ..Failure::new(Symptom::NoGradient, format!("`{name}` got no gradient"))
                };
            }
            stop
        })
    }

    /// Checks that a write landed where it should and nowhere else, and that a view is one.
    fn check_state(
        &mut self,
        case: &Case,
        results: &[B::Tensor],
        staged: &Operands<B::Tensor>,
    ) -> Result<(), Stop> {
        let (call, mut written) = (&case.checked.call, 0..);
        let resized = case.checked.verdict.as_ref().is_ok_and(|signature| signature.resizes_out);
        for (place, ((name, operand), kept)) in call.tensors().zip(staged).enumerate() {
            let Some(kept) = kept else { continue };
            let state = |message: String| Failure::new(Symptom::State, message);
            let is_target = (call.variant, name) == (Variant::InPlace, "input")
                || (call.variant, name) == (Variant::Out, "out");
            let output = if is_target { written.next() } else { None };
            let is_base = name == "input"
                && case.op.is_view()
                && self.conventions.views
                && call.variant == Variant::Plain;
            if let Some(output) = output
                .or(is_base.then_some(0))
                .filter(|&output| self.outputs.get(output).is_some_and(|meta| meta.numel() > 0))
            {
                let (result, own) = self.enter(Phase::Readback, |backend| {
                    Ok((backend.describe(&results[output])?, backend.describe(&kept.view)?))
                })?;
                if is_base && own.storage.is_none() {
                    let message = "the backend declares `views`, but describes no `storage` to show them by";
                    return Err(state(message.into()).into());
                }
                if result.storage != own.storage {
                    return Err(state(format!("the result does not share the storage of `{name}`")).into());
                }
            }
            let mut expected = kept.uploaded.clone();
            if let Some(output) = output {
                // With no storage to go by, the handle itself must show the result.
                if resized || !case.op.writes_in_place() {
                    if self.enter(Phase::Readback, |backend| backend.download(&kept.view))?
                        != self.outputs[output]
                    {
                        return Err(state(format!("`{name}` does not hold the result")).into());
                    }
                    continue;
                }
                expected = expected.put(
                    &recipe(operand, &self.conventions).0.positions(),
                    &self.outputs[output].cast(expected.dtype()),
                );
            }
            let after = self.enter(Phase::Readback, |backend| backend.download(&kept.storage))?;
            if after != expected {
                let position = after.iter().zip(expected.iter()).position(|(a, b)| !a.same(b));
                let claim = position.map(|position| Claim {
                    terms: vec![(Subject::Storage(place), position)],
                    allowed: Allowed::Exactly(expected.get(position)),
                });
                let what = if is_target {
                    "does not hold the result in its place and the old values elsewhere"
                } else {
                    "was changed by the call"
                };
                return Err(Failure {
                    claim,
                    ..state(format!("the storage of `{name}` {what}: it is {after}, not {expected}"))
                }
                .into());
            }
        }
        Ok(())
    }
}
