//! Checks that a result is independent of the call's operands and of later calls.

use opconform_opinfo::Role;
use opconform_samples::{Call, Layout, Number, Operand, Tensor, Variant, stable_hash};

use super::{Operands, Stop, Tester};
use crate::{Backend, Failure, Phase, Symptom, case::Case, expect::Skips};

/// One in this many generated cases is followed by further calls.
const REPEAT_INTERVAL: u64 = 8;
/// Witnesses and lines of case files are followed by further calls if they have at most this many elements.
const MAX_REPEATED_ELEMENT_COUNT: usize = 1 << 20;

/// Returns whether [`Tester::check_later_calls`] runs on `case`.
///
/// A generated case is chosen by its id, which shrinking keeps. Any small case from a file is chosen, so
/// that a saved failure still fails.
pub(super) fn is_repeatable(case: &Case) -> bool {
    let call = &case.checked.call;
    if call.variant != Variant::Plain || !case.op.has_independent_results() || case.is_invalid() {
        return false;
    }
    let is_chosen = if case.is_generated() {
        case.id.ends_with("/plain") || stable_hash(&case.id, 2).is_multiple_of(REPEAT_INTERVAL)
    } else {
        case.most_elements() <= MAX_REPEATED_ELEMENT_COUNT
    };
    is_chosen && call.tensors().all(|(_, operand)| !operand.layout.contains(Layout::GIVEN))
}

/// Returns `case` with `1 - x` for each data element `x`, if that call is valid.
///
/// This reverses every comparison and keeps probabilities in range.
fn with_other_data(case: &Case) -> Option<Case> {
    let call = case.checked.call.map(|name, operand| {
        let tensor = &operand.tensor;
        if case.op.role(name, tensor.dtype()) != Role::Data {
            return operand.clone();
        }
        let complement = |index| match tensor.get(index) {
            Number::Bool(x) => Number::Bool(!x),
            Number::Int(x) => Number::Int(1_i64.wrapping_sub(x)),
            Number::Float(x) if x.is_finite() => Number::Float(1.0 - x),
            Number::Float(_) => Number::Float(0.5),
        };
        Operand::new(Tensor::from_fn(tensor.dtype(), tensor.shape(), complement), operand.layout)
    });
    let other = Case::new("", case.op, case.op.check(call));
    other.checked.verdict.is_ok().then_some(other)
}

fn fail_state(message: String) -> Stop {
    Failure::new(Symptom::State, message).into()
}

impl<B: Backend> Tester<B> {
    /// Returns the identity of a tensor's storage, if the backend shows it and the tensor has elements.
    fn find_storage(&mut self, tensor: &B::Tensor) -> Result<Option<u64>, Stop> {
        let description = self.enter(Phase::Readback, |backend| backend.describe(tensor))?;
        Ok(description.storage.filter(|_| description.meta.numel() > 0))
    }

    /// Checks that no result of a plain call shares storage with an operand or with another result.
    pub(super) fn check_storage_is_independent(
        &mut self,
        case: &Case,
        results: &[B::Tensor],
        staged: &Operands<B::Tensor>,
    ) -> Result<(), Stop> {
        if case.checked.call.variant != Variant::Plain || !case.op.has_independent_results() {
            return Ok(());
        }
        for (output_index, result) in results.iter().enumerate() {
            let Some(storage) = self.find_storage(result)? else { continue };
            for ((name, _), operand) in case.checked.call.tensors().zip(staged) {
                if let Some(operand) = operand
                    && self.find_storage(&operand.storage)? == Some(storage)
                {
                    return Err(fail_state(format!(
                        "the result is no view, but shares the storage of `{name}`"
                    )));
                }
            }
            for earlier in &results[..output_index] {
                if self.find_storage(earlier)? == Some(storage) {
                    return Err(fail_state(format!(
                        "output {output_index} shares the storage of an earlier output"
                    )));
                }
            }
        }
        Ok(())
    }

    fn download_all(&mut self, tensors: &[B::Tensor]) -> Result<Vec<Tensor>, Stop> {
        self.enter(Phase::Readback, |backend| tensors.iter().map(|tensor| backend.download(tensor)).collect())
    }

    /// Makes `call` a second time and then on other data, while holding `first_results`, which have passed.
    pub(super) fn check_later_calls(
        &mut self,
        case: &Case,
        call: Call<B::Tensor>,
        first_results: &[B::Tensor],
        skips: &Skips,
    ) -> Result<(), Stop> {
        let first_outputs = self.outputs.clone();
        self.check_second_call(case, call, first_results, &first_outputs)?;
        self.outputs.clone_from(&first_outputs);

        let Some(other) = with_other_data(case).filter(|other| skips.for_case(other).is_none()) else {
            return Ok(());
        };
        // Other cases judge such data. Here only a failure that leaves the backend unusable matters.
        let later_results = self.stage(&other).and_then(|(call, _)| self.invoke(Phase::Call, case.op, call));
        if self.backend.is_poisoned() {
            return later_results.map(drop).map_err(|stop| stop.blaming(|| Some(other)));
        }
        for (before, after) in first_outputs.iter().zip(self.download_all(first_results)?) {
            if *before != after {
                return Err(fail_state(format!("a later call changed the result from {before} to {after}")));
            }
        }
        Ok(())
    }

    fn check_second_call(
        &mut self,
        case: &Case,
        call: Call<B::Tensor>,
        first_results: &[B::Tensor],
        first_outputs: &[Tensor],
    ) -> Result<(), Stop> {
        let as_second_call = |stop| match stop {
            // Rounding may vary between calls, so a miss that is near its bound keeps its own symptom.
            Stop::Fail(failure, _) if !failure.symptom.is_death() && !failure.is_near_bound() => {
                fail_state(format!("a second call on the same tensors is wrong: {}", failure.message))
            }
            Stop::Missing | Stop::Skip(_) => {
                fail_state("a second call on the same tensors is skipped".into())
            }
            other => other,
        };
        let second_results = self.invoke(Phase::Call, case.op, call).map_err(as_second_call)?;
        if self.download_all(&second_results).map_err(as_second_call)? != first_outputs {
            self.compare(case, &second_results).map_err(as_second_call)?;
        }
        for (first, second) in first_results.iter().zip(&second_results) {
            let storage = self.find_storage(first)?;
            if storage.is_some() && storage == self.find_storage(second)? {
                return Err(fail_state("the results of two calls share their storage".into()));
            }
        }
        Ok(())
    }
}
