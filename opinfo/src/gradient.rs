//! Collects the reference's derivatives.
//!
//! A gradient is taken with respect to an operand's whole storage. So elements that share memory sum
//! their gradients, a tensor passed twice gets both, and the padding must get none.

use std::collections::{BTreeMap, BTreeSet};

use opconform_samples::{Call, DType, Layout, Meta, Operand, Tensor};

use crate::{Answer, Broken, Real, Sum, Values};

/// One tensor of a call, as a place to send gradient. Those that are not differentiable drop it.
#[derive(Clone, Copy, Debug)]
pub struct Leaf(usize);

/// A differentiable tensor of the call.
#[derive(Clone)]
struct Tracked {
    dtype: DType,
    /// Which storage holds it, and where each element lies there.
    storage: usize,
    positions: Vec<usize>,
    sums: Vec<Sum>,
}

/// An element of a storage, as (storage, position).
type Slot = (usize, usize);

/// The gradients of one call, as a backward formula builds them up.
pub struct Gradients<'a> {
    call: &'a Call,
    first: usize,
    tensors: Vec<Option<Tracked>>,
    storages: Vec<Meta>,
    /// Gradients that may be split in any way between several elements.
    shared: Vec<(Vec<(Leaf, usize)>, Real)>,
    /// The coarsest dtype of the call, which any step of the backward pass may be stored in.
    pub work: DType,
    /// The gradient of the first output.
    pub incoming: Vec<Real>,
}

/// Whether the backward pass gives this operand a gradient of its own.
pub(crate) fn is_leaf(differentiable: &[&str], name: &str, operand: &Operand) -> bool {
    differentiable.contains(&name)
        && operand.tensor.dtype().is_float()
        && !operand.layout.contains(Layout::ALIASED)
}

/// The dtype and shape of the storage that holds `operand`.
pub(crate) fn storage_of(operand: &Operand) -> Meta {
    Meta::new(operand.tensor.dtype(), &operand.layout.recipe(operand.tensor.shape()).storage)
}

fn stepwise(tensor: &Tensor, work: DType) -> Vec<Real> {
    tensor
        .to::<f64>()
        .iter()
        .map(|&x| {
            Real::stepwise(x, work)
                .stored(if work == DType::F64 { work } else { DType::F32 })
                .in_working_precision()
        })
        .collect()
}

impl<'a> Gradients<'a> {
    pub(crate) fn new(call: &'a Call, differentiable: &[&str], first: usize) -> Self {
        let (mut tensors, mut storages) = (Vec::new(), Vec::new());
        for (name, operand @ Operand { tensor, layout, .. }) in call.tensors() {
            tensors.push(is_leaf(differentiable, name, operand).then(|| {
                storages.push(storage_of(operand));
                let (positions, sums) =
                    (layout.recipe(tensor.shape()).positions(), vec![Sum::default(); tensor.numel()]);
                Tracked { dtype: tensor.dtype(), storage: storages.len() - 1, positions, sums }
            }));
        }
        for (i, (name, operand)) in call.tensors().enumerate() {
            if operand.layout.contains(Layout::ALIASED) && differentiable.contains(&name) {
                tensors[i] = tensors[first].clone();
            }
        }
        let floats =
            call.tensors().map(|(_, operand)| operand.tensor.dtype()).filter(|dtype| dtype.is_float());
        let work = floats.min_by_key(|dtype| dtype.digits()).unwrap_or(DType::F64);
        Gradients {
            call,
            first,
            work,
            tensors,
            storages,
            shared: Vec::new(),
            incoming: stepwise(call.tensor("grad_output"), work),
        }
    }

    /// The first tensor of an argument. An argument with none gives a leaf that drops its gradient.
    pub fn leaf(&self, name: &str) -> Leaf {
        self.leaves(name).next().unwrap_or(Leaf(usize::MAX))
    }

    /// Each tensor of an argument.
    pub fn leaves(&self, name: &str) -> impl Iterator<Item = Leaf> {
        self.call.tensors().enumerate().filter(move |(_, (key, _))| *key == name).map(|(i, _)| Leaf(i))
    }

    /// The values of a tensor argument, as the backward formula sees them.
    pub fn saved(&self, name: &str) -> Vec<Real> {
        stepwise(&self.call.tensor(name).cast(self.call.tensor("grad_output").dtype()), self.work)
    }

    fn slot(&self, (leaf, element): (Leaf, usize)) -> Option<Slot> {
        let tracked = self.tensors.get(leaf.0)?.as_ref()?;
        Some((tracked.storage, tracked.positions[element]))
    }

    /// Adds `term` to the gradient of one element.
    pub fn add(&mut self, leaf: Leaf, element: usize, term: Real) {
        if let Some(Some(tracked)) = self.tensors.get_mut(leaf.0) {
            tracked.sums[element].add(term);
        }
    }

    /// Adds `term` to tied elements, which may split it in any way that keeps its sum.
    pub fn share(&mut self, elements: &[(Leaf, usize)], term: Real) {
        if elements.iter().all(|&element| self.slot(element).is_some()) {
            self.shared.push((elements.to_vec(), term.rounded().rounded()));
        } else {
            elements.iter().for_each(|&(leaf, i)| self.add(leaf, i, term.or(term.exactly(0.0))));
        }
    }

    /// Each storage's gradient so far. An operand's is a tensor of its own before it gets there.
    fn totals(&self) -> Vec<Vec<Real>> {
        let mut totals: Vec<Vec<(Sum, Option<Real>)>> =
            self.storages.iter().map(|meta| vec![Default::default(); meta.numel()]).collect();
        let mut add = |tracked: &Tracked, terms: &mut dyn Iterator<Item = Real>| {
            for (&position, term) in tracked.positions.iter().zip(terms) {
                let (sum, only) = &mut totals[tracked.storage][position];
                *only = sum.is_empty().then_some(term);
                sum.add(term.stored(self.work).stored(tracked.dtype));
            }
        };
        for tracked in self.tensors.iter().flatten() {
            let work = if tracked.dtype == self.work { DType::F64 } else { self.work };
            // Beside bf16, a result in f16 has more digits but less range.
            let narrow = Some(self.call.tensor("grad_output").dtype())
                .filter(|&dtype| dtype == DType::F16)
                .unwrap_or(DType::F64);
            add(
                tracked,
                &mut tracked.sums.iter().map(|sum| sum.total(self.work).stored(work).stored(narrow)),
            );
        }
        for (_, other_use) in
            self.call.tensors().filter(|(name, _)| ["grad_before", "grad_after"].contains(name))
        {
            self.tensors[self.first]
                .iter()
                .for_each(|first| add(first, &mut stepwise(&other_use.tensor, self.work).into_iter()));
        }
        let total = |(sum, only): (Sum, Option<Real>)| only.unwrap_or_else(|| sum.total_stepwise(self.work));
        totals.into_iter().map(|storage| storage.into_iter().map(total).collect()).collect()
    }

    /// The slots that ties connect, each group with the sum that it must reach.
    fn tied_sums(&self) -> Vec<(Vec<Slot>, Real)> {
        fn root(parents: &mut BTreeMap<Slot, Slot>, slot: Slot) -> Slot {
            let mut top = slot;
            while *parents.entry(top).or_insert(top) != top {
                top = parents[&top];
            }
            parents.insert(slot, top);
            top
        }
        if self.shared.is_empty() {
            return Vec::new();
        }
        let coarsest = self.work;
        let slots = |elements: &[(Leaf, usize)]| {
            elements.iter().filter_map(|&element| self.slot(element)).collect::<Vec<_>>()
        };
        let (mut parents, own) = (BTreeMap::new(), self.totals());
        for tied in self.shared.iter().map(|(elements, _)| slots(elements)) {
            for &slot in &tied {
                let (a, b) = (root(&mut parents, tied[0]), root(&mut parents, slot));
                parents.insert(a.max(b), a.min(b));
            }
        }
        let mut groups: BTreeMap<Slot, (Vec<Slot>, Vec<Real>)> = BTreeMap::new();
        for slot in parents.keys().copied().collect::<Vec<_>>() {
            let group = groups.entry(root(&mut parents, slot)).or_default();
            group.0.push(slot);
            group.1.push(own[slot.0][slot.1]);
        }
        for (elements, term) in &self.shared {
            // Shares that land in one slot are added up there.
            let merged = elements.len() - slots(elements).into_iter().collect::<BTreeSet<_>>().len();
            let term = term.within(merged as f64 * Real::new(0.0, coarsest).roundoff() * term.value.abs());
            groups.entry(root(&mut parents, slots(&elements[..1])[0])).or_default().1.push(term);
        }
        // Each slot is rounded on its own before the group is summed.
        let total = |(slots, terms): (Vec<Slot>, Vec<Real>)| {
            let error = 3.0 * coarsest.ulp(terms.iter().map(|term| term.value.abs()).sum())
                + slots.len() as f64 * coarsest.ulp(0.0);
            (slots, Sum::of(terms, coarsest).within(error))
        };
        groups.into_values().map(total).collect()
    }

    pub(crate) fn finish(mut self) -> Answer {
        let sums = self.tied_sums();
        for (elements, term) in std::mem::take(&mut self.shared) {
            for (k, &(leaf, i)) in elements.iter().enumerate() {
                self.add(
                    leaf,
                    i,
                    if k == 0 { term.or(term.exactly(0.0)) } else { term.exactly(0.0).or(term) },
                );
            }
        }
        // Where the formula gives no number, there is no derivative to get right.
        let max = self.work.max_value();
        let defined =
            |total: Real| if total.value.abs() <= max && !total.nan { total } else { total.anything() };
        let answer: Answer = self
            .totals()
            .into_iter()
            .map(|storage| Values::Bounded(storage.into_iter().map(defined).collect()))
            .collect();
        answer.such_that(move |actual| {
            for (slots, expected) in sums.iter().filter(|(_, expected)| expected.is_finite()) {
                let got: f64 =
                    slots.iter().map(|&(storage, position)| actual[storage].get(position).to::<f64>()).sum();
                if !(expected.lo..=expected.hi).contains(&got) {
                    let message = format!(
                        "the gradients of {} tied elements sum to {got}, not {}",
                        slots.len(),
                        expected.value
                    );
                    return Err(Broken { message, sum: Some((slots.clone(), *expected)) });
                }
            }
            Ok(())
        })
    }
}
