//! Builds a case's operands in a backend.

use opconform_samples::{Call, Layout, Meta, Operand, Recipe, Step, Tensor, Variant, shape};

use super::{Operands, Stop, Tester};
use crate::{Backend, Conventions, Description, Failure, Phase, Symptom, case::Case};

/// An operand that the harness still holds after the call.
#[derive(Clone)]
pub(super) struct Staged<T> {
    pub view: T,
    pub storage: T,
    /// What was uploaded as the storage.
    pub uploaded: Tensor,
}

/// The operator call that takes one step of a recipe.
pub(super) fn step_call<T>(step: &Step, input: T) -> Call<T> {
    let on = |op| Call::new(op).with("input", opconform_samples::Value::Tensor(input));
    match step {
        Step::Narrow { dim, start, length } => {
            on("narrow").with("dim", *dim).with("start", *start).with("length", *length)
        }
        Step::Reshape(shape) => on("reshape").with("shape", &shape[..]),
        Step::Squeeze(dim) => on("squeeze").with("dim", *dim),
        Step::Permute(dims) => on("permute").with("dims", &dims[..]),
        Step::Expand(shape) => on("expand").with("size", &shape[..]),
    }
}

/// An operand's recipe, and the storage to upload for it.
pub(super) fn recipe(operand: &Operand, conventions: &Conventions) -> (Recipe, Tensor) {
    let tensor = if conventions.no_zero_d && operand.tensor.shape().is_empty() {
        &operand.tensor.reshape(&[1])
    } else {
        &operand.tensor
    };
    let recipe = operand.layout.recipe(tensor.shape());
    let storage = conventions.hold(&recipe.storage_for(tensor));
    (recipe, storage)
}

/// The operator's own call, without the arguments that belong to the backward pass.
pub(super) fn forward<T>(mut call: Call<T>) -> Call<T> {
    if matches!(call.variant, Variant::Gradient | Variant::Decomposition) {
        call.variant = Variant::Plain;
        call.args.retain(|(name, _)| !name.starts_with("grad_"));
    }
    call
}

impl<B: Backend> Tester<B> {
    /// The call to make, and for each tensor of the case what is kept of it.
    #[allow(clippy::type_complexity)]
    pub(super) fn stage(
        &mut self,
        case: &Case,
    ) -> Result<(Call<B::Tensor>, Vec<Option<Staged<B::Tensor>>>), Stop> {
        let call = &case.checked.call;
        let mut staged = Vec::new();
        for (name, operand) in call.tensors() {
            let tracked = call.variant == Variant::Gradient && case.op.is_leaf(name, operand);
            staged.push(if operand.layout.contains(Layout::ALIASED) {
                None
            } else {
                Some(self.build(operand, tracked)?)
            });
        }
        let mut next = 0..;
        let views = call.map(|_, _| {
            let own = next.next().and_then(|i| staged[i].as_ref());
            own.or_else(|| staged[case.op.first_operand(call)?].as_ref())
                .expect("an alias has a first operand")
                .view
                .clone()
        });
        // What the backward pass or an in-place check needs cannot be given away.
        if matches!(call.variant, Variant::Plain | Variant::Decomposition) {
            call.tensors()
                .zip(&mut staged)
                .filter(|((_, operand), _)| operand.layout.contains(Layout::GIVEN))
                .for_each(|(_, kept)| *kept = None);
        }
        Ok((forward(views), staged))
    }

    /// The case of reading `operand` as it is, for a failure that no operator is to blame for.
    fn read_case(&self, operand: &Operand) -> Case {
        let op = self.op("contiguous");
        Case::new(
            "",
            op,
            op.check(
                Call::new("contiguous").with("input", opconform_samples::Value::Tensor(operand.clone())),
            ),
        )
    }

    fn build(&mut self, operand: &Operand, tracked: bool) -> Result<Staged<B::Tensor>, Stop> {
        let ((recipe, uploaded), on_host) =
            (recipe(operand, &self.conventions), operand.layout.contains(Layout::ON_HOST));
        let storage = self.enter(Phase::Setup, |backend| {
            let storage =
                if on_host { backend.upload_to_host(&uploaded) } else { backend.upload(&uploaded) }?;
            if tracked { backend.track(storage) } else { Ok(storage) }
        });
        let storage = storage.map_err(|stop| stop.blaming(|| Some(self.read_case(operand))))?;
        let mut view = storage.clone();
        for step in &recipe.steps {
            let call = step_call(step, view);
            let op = self.op(&call.op);
            view = match self.invoke(Phase::Setup, op, op.with_defaults(call)).map(|mut views| views.pop()) {
                Ok(Some(view)) => view,
                Ok(None) | Err(Stop::Missing) => {
                    return Err(Stop::Skip(format!(
                        "the layout needs `{}`, which the adapter does not implement",
                        op.name()
                    )));
                }
                Err(stop) => return Err(stop.blaming(|| Some(self.read_case(operand)))),
            };
        }
        if !recipe.steps.is_empty() {
            let Description { meta, strides, .. } =
                self.enter(Phase::Setup, |backend| backend.describe(&view))?;
            if meta.shape != recipe.shape {
                let failure = Failure::new(
                    Symptom::Shape,
                    format!("the views of a layout gave {meta}, not shape {:?}", recipe.shape),
                );
                return Err(Stop::from(Failure { phase: Phase::Setup, ..failure })
                    .blaming(|| Some(self.read_case(operand))));
            }
            let as_meant = |(strides, offset): &(_, usize)| {
                shape::same_strides(&meta.shape, &shape::Shape::clone(strides), &recipe.strides)
                    && (*offset == recipe.offset || meta.numel() == 0)
            };
            if !strides.as_ref().is_none_or(as_meant) {
                return Err(Stop::Skip("the library's views do not give this layout its strides".into()));
            }
        }
        Ok(Staged { view, storage, uploaded })
    }

    /// After a wrong result: whether each operand, built anew, reads back as what it should hold.
    pub(super) fn check_setup(&mut self, case: &Case, staged: &Operands<B::Tensor>) -> Result<(), Stop> {
        for ((_, operand), _) in case.checked.call.tensors().zip(staged).filter(|(_, kept)| kept.is_some()) {
            let Ok(read) = self
                .build(operand, false)
                .and_then(|built| self.enter(Phase::Readback, |backend| backend.download(&built.view)))
            else {
                continue;
            };
            if read != self.conventions.hold(&operand.tensor) {
                let failure = Failure {
                    phase: Phase::Setup,
                    ..Failure::new(
                        Symptom::Value,
                        format!("an operand reads back as {read}, not {}", operand.tensor),
                    )
                };
                return Err(Stop::from(failure).blaming(|| Some(self.read_case(operand))));
            }
        }
        Ok(())
    }

    /// One of the backend's tensors as an operand of dtype and shape `meta`, in the nearest layout.
    pub(super) fn operand_of(&mut self, tensor: &B::Tensor, meta: &Meta) -> Result<Operand, Stop> {
        let (description, read) = self
            .enter(Phase::Readback, |backend| Ok((backend.describe(tensor)?, backend.download(tensor)?)))?;
        let layout = description.strides.map(|(strides, offset)| {
            let views = Layout::with_strides(&description.meta.shape, &strides).unwrap_or(Layout::STEPPED);
            if offset > 0 { views | Layout::OFFSET } else { views }
        });
        Ok(Operand::new(read.cast(meta.dtype).reshape(&meta.shape), layout.unwrap_or_default()))
    }
}
