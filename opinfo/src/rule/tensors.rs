//! The declaration of a tensor: checking it, drawing it, repairing it and spoiling it.

use opconform_samples::{
    DType, DTypes, Fill, Layout, Meta, Number, Operand, Pattern, Shape, Tensor, Value, shape,
};

use super::{
    Key, Role, Rule, Size, Spec, Verdict, Violation,
    draw::{Draw, rejected},
    profile,
};
use crate::Hazard;

/// Indices with no upper bound are counts, which multiply a result's size.
const USUAL_COUNT: i64 = 3;

impl Spec {
    fn verify(&self, name: &'static str, meta: &Meta, data: Option<&Tensor>) -> Verdict {
        let broken = |aspect, wanted: String| match self.uncovered.contains(&aspect) {
            true => Err(Violation::new(name, "type", format!("{wanted}, for the call to be covered"))),
            false => Err(Violation::new(name, aspect, wanted)),
        };
        if !self.dtypes.contains(meta.dtype) {
            return broken("dtype", format!("must be {}, not {}", self.dtypes, meta.dtype));
        }
        let ranks = Size::from(self.rank.0..=self.rank.1);
        if !ranks.allows(meta.rank()) {
            return broken("rank", format!("must have rank {}, not {}", ranks.describe(), meta.rank()));
        }
        for (back, (&size, allowed)) in meta.shape.iter().rev().zip(self.sizes.iter().rev()).enumerate() {
            if !allowed.allows(size) {
                return broken(
                    "size",
                    format!(
                        "must have size {} in dim {}, not {size}",
                        allowed.describe(),
                        meta.rank() - 1 - back
                    ),
                );
            }
        }
        if self.range.is_some_and(|(low, high)| low > high) && meta.numel() > 0 {
            return broken("range", "cannot index an empty dim".into());
        }
        let Some(data) = data else { return Ok(()) };
        if let Some((low, high)) = self.range
            && let Some(outside) = data.to::<i64>().iter().find(|i| !(low..=high).contains(i))
        {
            let range =
                if high == i64::MAX { format!("at least {low}") } else { format!("from {low} to {high}") };
            return broken("range", format!("must hold values {range}, not {outside}"));
        }
        if self.trues != Size::ANY && !self.trues.allows(data.to::<bool>().iter().filter(|&&b| b).count()) {
            return broken("count", format!("must have {} true elements", self.trues.describe()));
        }
        Ok(())
    }

    /// `tensor` with the elements changed that this does not allow, or `None` if there are none.
    fn tame(&self, tensor: &Tensor) -> Option<Tensor> {
        let (dtype, shape) = (tensor.dtype(), tensor.shape());
        let tamed = if let Some((low, high)) = self.range {
            Tensor::from_fn(dtype, shape, |i| Number::Int(tensor.get(i).to::<i64>().min(high).max(low)))
        } else if self.nonzero {
            Tensor::from_fn(dtype, shape, |i| if tensor.get(i).to() { tensor.get(i) } else { Number::Int(2) })
        } else if self.trues != Size::ANY {
            let count = if self.trues.min <= tensor.numel() { self.trues.min } else { 1 };
            let mut order: Vec<usize> = (0..tensor.numel()).collect();
            order.sort_by_key(|&i| !tensor.get(i).to::<bool>());
            order.truncate(count);
            Tensor::full(dtype, shape, Number::Int(0))
                .put(&order, &Tensor::full(dtype, &[count], Number::Int(1)))
        } else {
            return None;
        };
        (tamed != *tensor).then_some(tamed)
    }

    /// The allowed tensor that is nearest to `operand`.
    fn repair(&self, operand: &Operand) -> Operand {
        let (tensor, old) = (&operand.tensor, operand.tensor.shape());
        let rank = old.len().clamp(self.rank.0, self.rank.1);
        let shape: Shape = (0..rank)
            .rev()
            .map(|back| self.size(back).nearest(old.iter().rev().nth(back).copied().unwrap_or(1)))
            .collect();
        let dtype =
            if self.dtypes.contains(tensor.dtype()) { tensor.dtype() } else { self.dtypes.plainest() };
        let resized = resize(tensor, &shape).cast(dtype);
        Operand::new(self.tame(&resized).unwrap_or(resized), operand.layout - Layout::ALIASED)
    }
}

/// `tensor` cropped or tiled to `shape`, matching dims from the last.
fn resize(tensor: &Tensor, shape: &[usize]) -> Tensor {
    if tensor.numel() == 0 {
        return Tensor::full(tensor.dtype(), shape, Number::Int(0));
    }
    let (old, strides) = (tensor.shape(), shape::strides(tensor.shape()));
    let source = |i| {
        shape::unravel(i, shape)
            .iter()
            .rev()
            .zip(old.iter().zip(&strides).rev())
            .map(|(at, (size, stride))| at % size * stride)
            .sum()
    };
    tensor.take(&(0..shape::numel(shape)).map(source).collect::<Vec<usize>>(), shape)
}

impl Draw<'_> {
    fn dtype(&mut self, key: Key, spec: &Spec) -> DType {
        let aims = self.aims_at(key, spec.role);
        let asked = self.grant(|hazard| {
            if let Hazard::DType(arg, dtype) = hazard {
                (aims(arg) && spec.dtypes.contains(dtype)).then_some(dtype)
            } else {
                None
            }
        });
        let own =
            (spec.role == Role::Data && spec.dtypes.contains(self.wish.dtype)).then_some(self.wish.dtype);
        asked.or(own).unwrap_or(spec.dtypes.plainest())
    }

    /// The layout that a hazard asks for, if it has only `allowed` traits and fits `shape`.
    fn layout(&mut self, key: Key, spec: &Spec, shape: &[usize], allowed: Layout) -> Layout {
        let aims = self.aims_at(key, spec.role);
        let suits = |layout: Layout| allowed.contains(layout) && layout.fitted(shape) == layout;
        self.grant(|hazard| match hazard {
            Hazard::Layout(arg, layout) if aims(arg) && suits(layout) => Some(layout),
            _ => None,
        })
        .unwrap_or_default()
    }

    /// Values and a layout for a tensor whose dtype and shape are settled.
    fn operand(&mut self, key: Key, spec: &Spec, meta: &Meta) -> Verdict<Operand> {
        if meta.numel() > self.wish.limit {
            return Err(rejected());
        }
        let aims = self.aims_at(key, spec.role);
        let layout = self.layout(key, spec, &meta.shape, Layout::all());
        if layout.contains(Layout::ALIASED) {
            let first = self.first.clone().ok_or_else(rejected)?;
            return Ok(Operand { layout: first.layout & Layout::VIEWS | Layout::ALIASED, ..first });
        }
        let suits = |pattern: Pattern| spec.role == Role::Index || pattern.suits(meta.dtype);
        let pattern = self.grant(|hazard| {
            if let Hazard::Values(arg, pattern) = hazard {
                (aims(arg) && suits(pattern)).then_some(pattern)
            } else {
                None
            }
        });
        let long = self.wish.long_runs.filter(|_| spec.role == Role::Data && self.largest_pin() > 64);
        let pattern =
            pattern.or(long.or(Some(spec.pattern)).filter(|&usual| suits(usual))).unwrap_or_default();
        if let Some((low, high)) = spec.range.filter(|_| !meta.dtype.is_float()) {
            let high = if high == i64::MAX { low + USUAL_COUNT } else { high };
            return Ok(Operand::new(
                pattern.indices(meta.dtype, &meta.shape, (low, high.max(low)), self.rng),
                layout,
            ));
        }
        let pattern = if meta.numel() > self.wish.kept { Pattern::Ones } else { pattern };
        let operand = Operand::filled(Fill { pattern, seed: self.rng.bits() as u32 }, meta, layout);
        Ok(spec.tame(&operand.tensor).map_or(operand, |tamed| Operand::new(tamed, layout)))
    }
}

impl Rule<'_> {
    /// The tensor `input`.
    pub fn input(&mut self, spec: Spec) -> Verdict<Meta> {
        self.tensor("input", spec)
    }

    /// A tensor, whose dtype and shape it returns.
    pub fn tensor(&mut self, key: impl Into<Key>, mut spec: Spec) -> Verdict<Meta> {
        let key = key.into();
        if self.draw.is_some() {
            self.settle(key, &mut spec)?;
        }
        let meta = self.given(key).and_then(Value::meta);
        let meta = meta.ok_or_else(|| {
            Violation::new(
                key.name,
                "type",
                if self.given(key).is_some() { "must be a tensor" } else { "is missing: it takes a tensor" },
            )
        })?;
        spec.verify(key.name, &meta, self.data(key))?;
        if let Some(dims) = spec.broadcasts {
            let own = &meta.shape[..meta.rank().saturating_sub(spec.sizes.len() - dims)];
            let same = own.len() == dims
                && own
                    .iter()
                    .zip(&spec.sizes)
                    .all(|(&size, allowed)| size == if allowed.is_free() { 1 } else { allowed.min });
            self.tag("broadcast", !same);
        }
        if self.draw.as_ref().is_some_and(|draw| {
            draw.wish.probing || draw.wish.hazards.iter().any(|hazard| matches!(hazard, Hazard::Break(_)))
        }) {
            self.offer_spoils(key, &spec, &meta);
        }
        Ok(meta)
    }

    /// Draws the tensor if the call lacks it, fills it if it has no data, and repairs it if need be.
    fn settle(&mut self, key: Key, spec: &mut Spec) -> Verdict {
        let is_first = spec.role == Role::Data && self.draw.as_ref().is_some_and(|draw| draw.first.is_none());
        self.note(|profile| {
            if is_first {
                profile.dtypes = profile.dtypes.union(spec.dtypes);
            }
            let param = profile.param(key.name);
            profile::add(&mut param.roles, spec.role);
            param.broadcasts |= spec.broadcasts.is_some();
            if spec.dtypes.iter().nth(1).is_some() && (!is_first || key.item.is_some()) {
                param.dtypes = param.dtypes.union(spec.dtypes);
            }
        });
        // The rest of the call follows a wrong dtype, so that nothing else is wrong with it.
        if spec.dtypes != DTypes::ALL && !spec.uncovered.contains(&"dtype") && self.breaks(key.name, "dtype")
        {
            let wrong: &[DType] =
                if spec.role == Role::Data { &[DType::F32, DType::I64, DType::Bool] } else { &[DType::F32] };
            spec.dtypes = wrong
                .iter()
                .copied()
                .find(|&dtype| !spec.dtypes.contains(dtype))
                .ok_or_else(rejected)?
                .into();
        }
        let (given, repairs) = (self.given(key).cloned(), self.repairs());
        let Some(draw) = &mut self.draw else { return Ok(()) };
        let operand = match given {
            None => {
                let meta = Meta { dtype: draw.dtype(key, spec), shape: draw.shape(key, spec) };
                draw.operand(key, spec, &meta)?
            }
            // In a row, f32 stands for the dtype that the case or a hazard gives.
            Some(Value::Meta(meta)) => {
                let dtype = if meta.dtype == DType::F32 && spec.role == Role::Data {
                    draw.dtype(key, spec)
                } else {
                    meta.dtype
                };
                draw.operand(key, spec, &Meta { dtype, ..meta })?
            }
            Some(Value::Tensor(operand)) => match &draw.first {
                Some(first) if operand.layout.contains(Layout::ALIASED) => {
                    Operand { layout: first.layout & Layout::VIEWS | Layout::ALIASED, ..first.clone() }
                }
                _ if repairs
                    && spec.verify(key.name, &operand.tensor.meta(), Some(&operand.tensor)).is_err() =>
                {
                    spec.repair(&operand)
                }
                // One that the rule proposed still takes the hazards that keep its values.
                _ if repairs && operand.layout.is_empty() => {
                    let layout =
                        draw.layout(key, spec, operand.tensor.shape(), Layout::VIEWS - Layout::OVERLAPS);
                    Operand { layout, ..operand }
                }
                _ => operand,
            },
            Some(_) => return Ok(()),
        };
        draw.tensors += 1;
        if is_first {
            draw.first = Some(operand.clone());
        }
        if self.profile.is_some() {
            (0..operand.tensor.shape().len())
                .for_each(|back| self.note_free(key.name, back, spec.size(back)));
        }
        self.put(key, Value::Tensor(operand));
        Ok(())
    }

    fn offer_spoils(&mut self, key: Key, spec: &Spec, meta: &Meta) {
        let Some(Operand { tensor, layout, .. }) = self.given(key).and_then(Value::tensor).cloned() else {
            return;
        };
        let changed = |tensor: Tensor| Some(Value::Tensor(Operand::new(tensor, layout - Layout::ALIASED)));
        let (min, max) = spec.rank;
        if (min > 0 || max < usize::MAX) && spec.role != Role::Mask && !spec.uncovered.contains(&"rank") {
            self.spoil(key, "rank", |s| {
                let lower = min > 0 && (max == usize::MAX || s.random(2) == 0);
                let mut shape = Shape::from(&meta.shape[if lower { meta.rank() + 1 - min } else { 0 }..]);
                (if lower { 0 } else { meta.rank() }..if lower { 0 } else { max + 1 })
                    .for_each(|_| shape.insert(0, 2));
                changed(resize(&tensor, &shape))
            });
        }
        let limited: Shape =
            (0..meta.rank()).filter(|&back| Size { usual: None, ..spec.size(back) } != Size::ANY).collect();
        if !limited.is_empty() && !spec.uncovered.contains(&"size") {
            self.spoil(key, "size", |s| {
                let back = limited[s.random(limited.len())];
                let (allowed, mut shape) = (spec.size(back), meta.shape.clone());
                let size = &mut shape[meta.rank() - 1 - back];
                let near = [*size + 1, allowed.min.saturating_sub(1), allowed.max.saturating_add(1), 1];
                *size = near
                    .into_iter()
                    .cycle()
                    .skip(s.random(4))
                    .take(4)
                    .find(|&size| size < usize::MAX && !allowed.allows(size))?;
                changed(resize(&tensor, &shape))
            });
        }
        let one_changed = |s: &mut Self, value: i64| {
            let place = (meta.numel() > 0).then(|| s.random(meta.numel()))?;
            changed(tensor.put(&[place], &Tensor::full(meta.dtype, &[], Number::Int(value))))
        };
        if let Some((low, high)) = spec.range.filter(|_| !spec.uncovered.contains(&"range")) {
            self.spoil(key, "range", |s| {
                let far = if high == i64::MAX { low - 1 } else { meta.dtype.int_range().1 };
                let value =
                    [high.checked_add(1).unwrap_or(far), high.checked_add(1).unwrap_or(far), low - 1, far]
                        [s.random(4)];
                one_changed(s, value)
            });
        }
        if spec.nonzero {
            self.spoil(key, "zero", |s| one_changed(s, 0));
        }
    }
}
