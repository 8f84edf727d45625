//! Makes a call simpler, one edit at a time. The rule repairs what an edit breaks.

use std::{collections::VecDeque, ops::Range};

use opconform_samples::{Call, DType, Layout, Meta, Number, Operand, Rng, Shape, Tensor, Value, Variant};

use crate::{Checked, OpInfo, Role, Rule, rule::Wish};

/// How many runs of one operand's elements are tried in a pass.
const RUNS: usize = 64;

#[derive(Clone, Copy, Debug)]
enum Keep {
    Head,
    Tail,
    /// The same seeded fill at the new size, which keeps a special value in its place.
    Fill,
}

/// Tensors are numbered as in `Call::tensors`; `None` means all that the edit suits.
#[derive(Clone, Debug)]
enum Edit {
    Plain,
    /// Every empty dim gets size 1.
    Unempty,
    /// Every 0-d tensor, or one, gets a dim.
    Lift(Option<usize>),
    Remove(usize),
    Set(usize, Value),
    RemoveItem(usize, usize),
    SetItem(usize, usize, i64),
    Unlay(usize, Layout),
    Retype(Option<usize>, DType, DType),
    /// The dim counted from the last; `None` crops every dim and count of that size.
    Crop {
        at: Option<(usize, usize)>,
        from: usize,
        to: usize,
        keep: Keep,
    },
    DropDim(Option<usize>, usize),
    Fill(usize, Range<usize>, i64),
    Count(usize),
    Round(usize),
}

/// Proposes simpler forms of a call, each as valid or invalid as the call itself.
pub struct Shrinker<'a> {
    op: &'a OpInfo,
    best: Checked,
    cost: [u64; 7],
    edits: Vec<Edit>,
    next: usize,
    /// Edits tried since the last that was accepted.
    idle: usize,
}

fn smaller_sizes(size: usize) -> Vec<usize> {
    let closer = (1..usize::BITS).map(|shift| size - (size >> shift));
    let mut sizes: Vec<usize> =
        [1, 2].into_iter().chain(closer).filter(|&smaller| smaller > 0 && smaller < size).collect();
    sizes.sort_unstable();
    sizes.dedup();
    sizes
}

/// How far a value is from the plainest one.
fn oddness(x: Number, plainest: i64) -> u64 {
    match x.to::<f64>() {
        x if x.to_bits() == (plainest as f64).to_bits() => 0,
        x if x.fract() == 0.0 && x > 0.0 && x <= 100.0 => 2,
        x if x.fract() == 0.0 && x.abs() <= 100.0 => 3,
        x if x.abs() < 1e6 && x.abs() > 0.01 => 5 - u64::from(x.fract() == 0.0),
        x if x.is_finite() => 6,
        _ => 7,
    }
}

impl<'a> Shrinker<'a> {
    /// Starts from `call`.
    pub fn new(op: &'a OpInfo, call: Checked) -> Self {
        let mut shrinker =
            Shrinker { op, best: call.clone(), cost: [0; 7], edits: Vec::new(), next: 1, idle: 0 };
        shrinker.accept(call);
        shrinker
    }

    /// The simplest call accepted so far.
    pub fn best(&self) -> &Checked {
        &self.best
    }

    /// Goes on from `candidate`, the last one proposed.
    pub fn accept(&mut self, candidate: Checked) {
        self.cost = self.cost(&candidate.call);
        self.best = candidate;
        self.edits = self.edits();
        (self.next, self.idle) = (self.next.saturating_sub(1), 0);
    }

    /// A call simpler than the best, or `None` once every edit has been tried on it.
    pub fn propose(&mut self) -> Option<Checked> {
        while self.idle < self.edits.len() {
            let edit = &self.edits[self.next % self.edits.len()];
            let candidate = self.settle(self.apply(edit));
            (self.next, self.idle) = (self.next % self.edits.len() + 1, self.idle + 1);
            // New kinds of trouble would lead to another bug.
            let stays = |new: &Checked| {
                kinds_of_trouble(new)
                    .into_iter()
                    .zip(kinds_of_trouble(&self.best))
                    .all(|(new, old)| old || !new)
            };
            if let Some(candidate) = candidate.filter(|new| self.cost(&new.call) < self.cost && stays(new)) {
                return Some(candidate);
            }
        }
        None
    }

    /// The best call with its data in another dtype, if the rule says the same of that.
    pub fn in_dtype(&self, dtype: DType) -> Option<Checked> {
        let retyped = self.settle(self.apply(&Edit::Retype(None, self.op.dtype_of(&self.best), dtype)));
        retyped.filter(|checked| self.op.dtype_of(checked) == dtype)
    }

    fn settle(&self, call: Call) -> Option<Checked> {
        let resized = self.best.verdict.as_ref().is_ok_and(|signature| signature.resizes_out);
        if self.best.verdict.is_err() || resized {
            let checked = self.op.admit(call.clone()).ok();
            let broken =
                |checked: &Checked| checked.verdict.as_ref().err().map(|violation| violation.constraint);
            let same = checked.filter(|checked| broken(checked) == broken(&self.best));
            if same.is_some() || !resized {
                return same;
            }
        }
        let wish = Wish { limit: usize::MAX, ..Wish::new(self.op.dtype_of(&self.best), &[]) };
        let (call, verdict) = Rule::fit(self.op, call, &wish, &mut Rng::new(0), None);
        verdict.is_ok().then_some(Checked { call, verdict })
    }

    fn plainest(&self, name: &str, operand: &Operand) -> (DType, i64) {
        match self.op.role(name, operand.tensor.dtype()) {
            Role::Data if self.op.param(name).is_some() => (self.op.dtypes().plainest(), 1),
            Role::Index => (DType::I64, 0),
            _ => (operand.tensor.dtype(), 1),
        }
    }

    /// Compared in order: the lesser is the simpler call.
    fn cost(&self, call: &Call) -> [u64; 7] {
        let mut cost =
            [100 * (u64::from(call.variant != Variant::Plain) + call.args.len() as u64), 0, 0, 0, 0, 0, 0];
        for (name, operand) in call.tensors() {
            let ((dtype, plainest), shape) = (self.plainest(name, operand), operand.tensor.shape());
            cost[1] += 1 + shape.iter().map(|&size| size.max(1) as u64).product::<u64>();
            cost[0] +=
                u64::from(shape.contains(&0)) + u64::from(shape.is_empty() && self.op.param(name).is_some());
            cost[2] += shape.len() as u64;
            cost[3] +=
                u64::from(operand.layout.bits().count_ones()) + u64::from(operand.tensor.dtype() != dtype);
            cost[6] +=
                if name == "out" { 0 } else { operand.tensor.iter().map(|x| oddness(x, plainest)).sum() };
        }
        for (name, value) in &call.args {
            cost[4] += u64::from(
                self.op
                    .param(name)
                    .is_some_and(|param| param.default.as_ref().is_some_and(|default| default != value)),
            );
            for item in value.items() {
                cost[5] = cost[5].saturating_add(match item {
                    Value::Number(Number::Int(i)) => {
                        i.unsigned_abs().saturating_mul(2).saturating_add(if *i < 0 { 20 } else { 1 })
                    }
                    Value::Number(x) => 100 * oddness(*x, 1),
                    Value::DType(dtype) => 1 + u64::from(*dtype != DType::F32),
                    _ => 1,
                });
            }
        }
        cost
    }

    fn edits(&self) -> Vec<Edit> {
        let call = &self.best.call;
        let mut edits = vec![Edit::Plain, Edit::Unempty, Edit::Lift(None)];
        edits.extend((0..call.tensors().count()).map(|t| Edit::Lift(Some(t))));
        for (i, (name, value)) in call.args.iter().enumerate() {
            match self.op.param(name) {
                Some(param) => edits.extend(param.default.clone().map(|default| Edit::Set(i, default))),
                None if name.starts_with("grad_") && name != "grad_output" => edits.push(Edit::Remove(i)),
                None => {}
            }
            edits.extend(
                (0..value.items().len())
                    .filter(|_| matches!(value, Value::List(_)))
                    .map(|item| Edit::RemoveItem(i, item)),
            );
        }
        let tensors = || call.tensors().enumerate();
        edits.extend(
            tensors()
                .flat_map(|(t, (_, operand))| operand.layout.iter().map(move |flag| Edit::Unlay(t, flag))),
        );
        edits.push(Edit::Retype(None, self.op.dtype_of(&self.best), self.op.dtypes().plainest()));
        for (t, (name, operand)) in tensors() {
            edits.push(Edit::Retype(Some(t), operand.tensor.dtype(), self.plainest(name, operand).0));
            for (back, &from) in operand.tensor.shape().iter().rev().enumerate() {
                let ways = [
                    (Some((t, back)), Keep::Fill),
                    (Some((t, back)), Keep::Head),
                    (None, Keep::Head),
                    (None, Keep::Tail),
                    (Some((t, back)), Keep::Tail),
                ];
                let ways = &ways[usize::from(operand.fill.is_none())..];
                edits.extend(
                    smaller_sizes(from)
                        .into_iter()
                        .flat_map(|to| ways.iter().map(move |&(at, keep)| Edit::Crop { at, from, to, keep })),
                );
                if from == 1 {
                    edits.extend([Edit::DropDim(None, back), Edit::DropDim(Some(t), back)]);
                }
            }
        }
        for (i, (_, value)) in call.args.iter().enumerate() {
            for (item, number) in
                value.items().iter().enumerate().filter_map(|(item, value)| Some((item, value.number()?)))
            {
                let nearer = smaller_sizes(number.to::<i64>().unsigned_abs() as usize)
                    .into_iter()
                    .map(|size| size as i64 * number.to::<i64>().signum());
                if number.kind() != opconform_samples::Kind::Bool {
                    edits.extend([0, 1, 2].into_iter().chain(nearer).map(|to| Edit::SetItem(i, item, to)));
                }
            }
        }
        for (t, (name, operand)) in tensors().filter(|(_, (name, _))| *name != "out") {
            let (plainest, tensor) = (self.plainest(name, operand).1, &operand.tensor);
            let mut runs = VecDeque::from_iter([0..tensor.numel(), 0..0]);
            let limit = edits.len() + RUNS;
            while let Some(run) = runs.pop_front().filter(|_| edits.len() < limit) {
                if run.clone().all(|i| oddness(tensor.get(i), plainest) == 0) {
                    continue;
                }
                edits.push(Edit::Fill(t, run.clone(), plainest));
                if run.len() == tensor.numel() {
                    edits.extend([Edit::Count(t), Edit::Round(t)]);
                }
                match run.start.midpoint(run.end) {
                    middle if middle > run.start => runs.extend([run.start..middle, middle..run.end]),
                    _ => edits.extend([2, -2].map(|value| Edit::Fill(t, run.clone(), value))),
                }
            }
        }
        edits
    }

    fn apply(&self, edit: &Edit) -> Call {
        let mut call = self.best.call.clone();
        let mut change = |which: Option<usize>, f: &dyn Fn(&Operand) -> Option<Operand>| {
            for (_, operand) in
                call.tensors_mut().enumerate().filter(|(t, _)| which.is_none_or(|which| which == *t))
            {
                *operand = f(operand).unwrap_or_else(|| operand.clone());
            }
        };
        let with_values = |operand: &Operand, value: &dyn Fn(usize, Number) -> Number| {
            let tensor = &operand.tensor;
            Some(Operand::new(
                Tensor::from_fn(tensor.dtype(), tensor.shape(), |i| value(i, tensor.get(i))),
                operand.layout,
            ))
        };
        match edit.clone() {
            Edit::Plain => {
                call.variant = Variant::Plain;
                call.args.retain(|(name, _)| self.op.param(name).is_some());
            }
            Edit::Unempty => change(None, &|operand| {
                let shape: Shape = operand.tensor.shape().iter().map(|&size| size.max(1)).collect();
                (operand.tensor.numel() == 0).then(|| {
                    Operand::new(Tensor::full(operand.tensor.dtype(), &shape, Number::Int(1)), operand.layout)
                })
            }),
            Edit::Lift(which) => change(which, &|operand| {
                operand
                    .tensor
                    .shape()
                    .is_empty()
                    .then(|| Operand::new(operand.tensor.reshape(&[1]), operand.layout))
            }),
            Edit::Remove(i) => drop(call.args.remove(i)),
            Edit::Set(i, value) => call.args[i].1 = value,
            Edit::RemoveItem(i, item) => {
                call.args[i].1 = Value::List(
                    [&call.args[i].1.items()[..item], &call.args[i].1.items()[item + 1..]].concat(),
                )
            }
            Edit::SetItem(i, item, to) => {
                let slot = &mut call.args[i].1.items_mut()[item];
                *slot = if slot.int().is_some() { to.into() } else { (to as f64).into() };
            }
            // The values stay, so a stride-0 operand no longer matches its fill.
            Edit::Unlay(t, flag) => change(Some(t), &|operand| {
                Some(Operand {
                    layout: operand.layout - flag,
                    fill: operand.fill.filter(|_| !flag.intersects(Layout::OVERLAPS)),
                    ..operand.clone()
                })
            }),
            Edit::Retype(which, from, to) => {
                let roles: Vec<bool> = self
                    .best
                    .call
                    .tensors()
                    .map(|(name, operand)| self.op.role(name, operand.tensor.dtype()) == Role::Data)
                    .collect();
                for t in (0..roles.len()).filter(|&t| which.map_or(roles[t], |which| which == t)) {
                    change(Some(t), &|operand| {
                        (operand.tensor.dtype() == from && from != to)
                            .then(|| Operand::new(operand.tensor.cast(to), operand.layout))
                    });
                }
                call.args
                    .iter_mut()
                    .filter(|(_, value)| which.is_none() && *value == from.into())
                    .for_each(|(_, value)| *value = to.into());
            }
            Edit::Crop { at, from, to, keep } => {
                change(at.map(|(t, _)| t), &|operand| {
                    crop(operand, at.map(|(_, back)| back), from, to, keep)
                });
                let counts = call.args.iter_mut().filter(|(name, _)| {
                    at.is_none() && self.op.param(name).is_some_and(|param| !param.is_dim)
                });
                counts
                    .flat_map(|(_, value)| value.items_mut())
                    .filter(|item| **item == from.into())
                    .for_each(|item| *item = to.into());
            }
            Edit::DropDim(which, back) => {
                change(which, &|operand| {
                    let mut shape = Shape::from(operand.tensor.shape());
                    (shape.remove(shape.len().checked_sub(back + 1)?) == 1)
                        .then(|| Operand::new(operand.tensor.reshape(&shape), operand.layout))
                });
                let rank =
                    self.best.call.tensors().next().map_or(0, |(_, first)| first.tensor.shape().len()) as i64;
                let dims = call.args.iter_mut().filter(|(name, _)| {
                    which.unwrap_or(0) == 0 && self.op.param(name).is_some_and(|param| param.is_dim)
                });
                for item in dims.flat_map(|(_, value)| value.items_mut()) {
                    match item.int() {
                        Some(dim) if dim >= rank - back as i64 => *item = (dim - 1).max(0).into(),
                        Some(dim) if dim < -(back as i64) - 1 => *item = (dim + 1).into(),
                        _ => {}
                    }
                }
            }
            Edit::Fill(t, run, value) => change(Some(t), &|operand| {
                with_values(operand, &|i, x| if run.contains(&i) { Number::Int(value) } else { x })
            }),
            Edit::Count(t) => {
                change(Some(t), &|operand| with_values(operand, &|i, _| Number::Int(i as i64 % 100 + 1)))
            }
            Edit::Round(t) => change(Some(t), &|operand| {
                with_values(operand, &|_, x| {
                    if let Number::Float(x) = x { Number::Float(x.round() + 0.0) } else { x }
                })
            }),
        }
        call
    }
}

fn crop(operand: &Operand, back: Option<usize>, from: usize, to: usize, keep: Keep) -> Option<Operand> {
    let (mut tensor, rank) = (operand.tensor.clone(), operand.tensor.shape().len());
    for dim in (0..rank)
        .filter(|&dim| operand.tensor.shape()[dim] == from && back.is_none_or(|back| dim + back + 1 == rank))
    {
        tensor = tensor.narrow(dim, if matches!(keep, Keep::Tail) { from - to } else { 0 }, to);
    }
    (tensor.shape() != operand.tensor.shape()).then(|| match (keep, operand.fill) {
        (Keep::Fill, Some(fill)) => {
            Operand::filled(fill, &Meta::new(tensor.dtype(), tensor.shape()), operand.layout)
        }
        _ => Operand::new(tensor, operand.layout),
    })
}

fn kinds_of_trouble(Checked { call, verdict }: &Checked) -> [bool; 6] {
    let any = |holds: fn(&Tensor) -> bool| {
        call.tensors().any(|(name, operand)| name != "grad_output" && name != "out" && holds(&operand.tensor))
    };
    let tagged = |tag| verdict.as_ref().is_ok_and(|signature| signature.tags.contains(&tag));
    let mut floats =
        call.tensors().map(|(_, operand)| operand.tensor.dtype()).filter(|dtype| dtype.is_float());
    [
        any(|tensor| tensor.shape().is_empty()),
        any(|tensor| tensor.numel() == 0),
        verdict.as_ref().is_ok_and(|signature| signature.outputs.iter().any(|meta| meta.numel() == 0)),
        floats.next().is_some_and(|first| floats.any(|dtype| dtype != first)),
        tagged("broadcast"),
        tagged("out:resized"),
    ]
}
