//! What each variant adds to an operator's own rule.

use opconform_samples::{DType, DTypes, Layout, Meta, Number, Operand, Shape, Tensor, Value, Variant, shape};

use super::{Rule, Spec, Verdict, Violation};
use crate::{Hazard, OpInfo, gradient};

/// An `out` buffer is allocated before the draw's element limit is checked. This caps that allocation.
const MAX_OUT_ELEMENT_COUNT: usize = 1 << 24;

impl Rule<'_> {
    pub(super) fn variant(&mut self, op: &OpInfo) -> Verdict {
        let variant = self.call.variant;
        if !op.has_variant(variant) {
            return Err(Violation::new(
                "variant",
                "type",
                format!("cannot be `{}` for this operator", variant.name()),
            ));
        }
        match variant {
            Variant::Plain | Variant::Decomposition => Ok(()),
            Variant::InPlace => self.in_place(op),
            Variant::Out => self.out(),
            Variant::Gradient => self.gradient(op),
        }
    }

    fn in_place(&mut self, op: &OpInfo) -> Verdict {
        let (result, input) = (self.signature.outputs[0].clone(), self.given("input").and_then(Value::meta));
        let Some(input) = input.filter(|_| !op.is_view()) else { return Ok(()) };
        // A write through overlapping memory has no one meaning, nor has one that feeds itself.
        let overlaps = self
            .given("input")
            .and_then(Value::tensor)
            .is_some_and(|input| input.layout.intersects(Layout::OVERLAPS | Layout::GIVEN));
        let aliased = self.call.tensors().any(|(_, operand)| operand.layout.contains(Layout::ALIASED));
        self.avoid(overlaps || (aliased && !op.elementwise))?;
        self.require(
            "input",
            "broadcast",
            op.resizes || result.shape == input.shape,
            "would have to broadcast to hold the result",
        )?;
        self.require(
            "input",
            "cast",
            result.dtype.kind() <= input.dtype.kind(),
            "has a dtype that cannot hold the result",
        )?;
        self.signature.outputs[0].dtype = input.dtype;
        Ok(())
    }

    fn out(&mut self) -> Verdict {
        let results = self.signature.outputs.clone();
        let count = self.list("out", results.len()..=results.len())?;
        let mut resized = false;
        for (item, result) in results.iter().enumerate().take(count) {
            let key = ("out", item);
            let old =
                self.given(key).and_then(Value::tensor).map(|buffer| (buffer.tensor.meta(), buffer.layout));
            let wrong_dtype = result.dtype.is_float() && self.breaks("out", "dtype");
            if let Some(draw) =
                self.draw.as_mut().filter(|_| old.as_ref().is_none_or(|(meta, _)| meta != result))
            {
                let mut shape = result.shape.clone();
                let layout = draw.grant(|hazard| {
                    if let Hazard::Layout("out", layout) = hazard {
                        (layout.fitted(&shape) == layout).then_some(layout)
                    } else {
                        None
                    }
                });
                match draw.grant(
                    |hazard| if let Hazard::Size("out", _, extra) = hazard { Some(extra) } else { None },
                ) {
                    Some(0) => shape = Shape::from([0]),
                    Some(extra) if !shape.is_empty() => shape[0] += extra,
                    Some(extra) => shape.push(extra),
                    None => {}
                }
                if shape::numel(&shape) > draw.wish.limit.max(MAX_OUT_ELEMENT_COUNT) {
                    return Err(draw.reject_unmet());
                }
                let buffer = Tensor::junk(if wrong_dtype { DType::I64 } else { result.dtype }, &shape);
                self.put(
                    key.into(),
                    Value::Tensor(Operand::new(
                        buffer,
                        layout.or(old.map(|(_, layout)| layout)).unwrap_or_default(),
                    )),
                );
            }
            let buffer = self.given(key).and_then(Value::meta).ok_or(Violation::new(
                "out",
                "type",
                "must hold tensors",
            ))?;
            if buffer.dtype != result.dtype {
                return Err(Violation::new(
                    "out",
                    "dtype",
                    format!("must be {}, not {}", result.dtype, buffer.dtype),
                ));
            }
            resized |= buffer.shape != result.shape;
        }
        self.tag("out:resized", resized);
        self.signature.resizes_out = resized;
        Ok(())
    }

    fn gradient(&mut self, op: &OpInfo) -> Verdict {
        self.covers("variant", !self.signature.outputs.is_empty(), "has a result to differentiate")?;
        let result = self.signature.outputs[0].clone();
        let lacks_data = self
            .call
            .args
            .iter()
            .flat_map(|(_, value)| value.items())
            .any(|item| matches!(item, Value::Meta(_)));
        if lacks_data && self.draw.is_none() {
            return Ok(());
        }
        let leaves: Vec<Meta> = self
            .call
            .tensors()
            .filter(|(name, operand)| op.is_leaf(name, operand))
            .map(|(_, leaf)| gradient::storage_of(leaf))
            .collect();
        if leaves.is_empty() || !DTypes::FLOATS.contains(result.dtype) {
            return Err(Violation::new(
                "variant",
                "type",
                "cannot be `gradient` without a floating-point operand and result",
            ));
        }
        self.tensor("grad_output", Spec::like(&result))?;
        // The first operand may have a second use in the graph, recorded before the call or after it.
        let first = op.first_operand(&self.call).and_then(|first| self.call.tensors().nth(first));
        let first = first
            .filter(|(name, operand)| op.is_leaf(name, operand))
            .map(|(_, operand)| operand.tensor.meta());
        for name in ["grad_before", "grad_after"] {
            let asked = self.given(name).is_some()
                || self.draw.as_mut().is_some_and(|draw| draw.has(Hazard::Toggle(name)));
            if asked {
                let first = first.as_ref().ok_or(Violation::new(
                    name,
                    "type",
                    "needs a differentiable first operand",
                ))?;
                self.tensor(name, Spec::like(first))?;
            }
        }
        // A leaf must not also be passed as an argument that is not differentiable.
        let is_stray = |(name, operand): (&str, &Operand)| {
            operand.layout.contains(Layout::ALIASED)
                && !op.is_leaf(name, &Operand::new(operand.tensor.clone(), Layout::empty()))
        };
        let stray = self.call.tensors().any(is_stray);
        self.avoid(stray)?;
        // No derivative is defined at NaN.
        let nan = |(_, operand): (&str, &Operand)| {
            operand.tensor.dtype().is_float()
                && operand.tensor.iter().any(|x| x.same(Number::Float(f64::NAN)))
        };
        self.avoid(self.draw.is_some() && self.call.tensors().any(nan))?;
        self.signature.outputs = leaves.into();
        self.signature.ends_in_indices = false;
        Ok(())
    }
}
