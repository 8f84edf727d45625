//! Batches name their cases and do not hold them: each side makes a case from its place and the seed.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use opconform_opinfo::{Plan, Tier, Traits};
use opconform_samples::{DType, stable_hash};
use serde::{Deserialize, Serialize};

use crate::{
    Outcome, Suite,
    case::{Case, Check, Given, without_kernel},
    expect::{RECORDED_SEED, Selector, Skips},
    outcome::Record,
};

/// The kernels of each operator that a backend has several for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Kernels(pub BTreeMap<String, Vec<String>>);

impl Kernels {
    fn of(&self, op: &str) -> &[String] {
        self.0.get(op).map_or(&[], Vec::as_slice)
    }

    /// Returns whether cases of `op` run with the id suffix `@kernel`.
    pub fn has_suffix(&self, op: &str, kernel: &str) -> bool {
        self.of(op).iter().skip(1).any(|name| name == kernel)
    }

    /// How many times each case of `op` runs.
    pub fn count(&self, op: &str) -> usize {
        self.of(op).len().max(1)
    }

    /// A case's id on the `nth` kernel. On the usual one it stays as it is on every backend.
    pub fn id(&self, op: &str, id: String, nth: usize) -> String {
        self.of(op).get(nth).filter(|_| nth > 0).into_iter().fold(id, |id, kernel| format!("{id}@{kernel}"))
    }

    /// `case` on the usual kernel, unless it names another that the backend has.
    fn settle(&self, mut case: Case) -> Case {
        let (names, kernel) = (self.of(case.op.name()), &mut case.checked.call.kernel);
        let named = names.iter().find(|&name| kernel.as_deref() == Some(name));
        *kernel = named.or(names.first()).map(|name| name.clone().into());
        case
    }
}

/// What holds for a whole run on one backend.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub seed: u64,
    pub tier: Tier,
    pub filter: Selector,
    /// The shard's number, from 1, and how many there are.
    pub shard: Option<(u64, u64)>,
    pub most_elements: Option<usize>,
    pub skips: Skips,
    pub kernels: Kernels,
    /// The message of each operator that refuses even its default call. An invalid call that is refused with
    /// the same message shows nothing, so its pass is uninformative.
    pub blanket_refusals: BTreeMap<String, String>,
    pub timed: bool,
    /// How many more times each case runs.
    pub reruns: usize,
    /// Whether cases that pass need their tags too.
    pub all_traits: bool,
    /// The most bytes that a worker may use.
    pub memory: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Source {
    /// The plan of the operator at this place in the suite.
    Planned(usize),
    /// Fuzzed calls of these operators, in turn.
    Fuzzed(Vec<usize>),
    /// Planned cases by id, with the data of the seed at which results are recorded.
    Recorded(Arc<[String]>),
    Given(Arc<[Given]>),
    /// Witnesses and the shrinker's trials, which no filter applies to.
    Probes(Arc<[Given]>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Batch {
    pub source: Source,
    pub range: Range<usize>,
}

/// Makes the cases of batches.
pub(crate) struct Cases<'a> {
    suite: &'a Suite,
    pub settings: Settings,
    last: Option<Planned>,
}

/// An operator's plan, kept from one batch to the next.
struct Planned {
    op: usize,
    plans: Vec<Plan>,
    kernels: usize,
}

impl<'a> Cases<'a> {
    pub fn new(suite: &'a Suite, settings: Settings) -> Self {
        Cases { suite, settings, last: None }
    }

    /// The operator, plan and kernel at `place`.
    fn plan(&mut self, source: &Source, place: usize) -> Option<(usize, Plan, usize)> {
        let checks = &self.settings.filter.checks;
        let kernels = |op: usize| self.settings.kernels.count(self.suite.ops()[op].name());
        match source {
            &Source::Planned(op) => {
                self.last.take_if(|last| last.op != op);
                let last = self.last.get_or_insert_with(|| Planned {
                    op,
                    plans: self.suite.ops()[op].plan(self.settings.tier),
                    kernels: kernels(op),
                });
                Some((op, last.plans[place / last.kernels].clone(), place % last.kernels))
            }
            Source::Fuzzed(ops) => {
                let number = (place / ops.len()) as u64;
                let invalid = if checks.is_empty() || (checks.len() > 1 && checks.contains(&Check::Error)) {
                    number % 4 == 3
                } else {
                    checks.contains(&Check::Error)
                };
                let op = ops[place % ops.len()];
                Some((op, Plan::fuzz(number, !invalid), number as usize / 4 % kernels(op)))
            }
            Source::Recorded(ids) => {
                let (op_index, id) = (self.find_op_index(source, place), &ids[place]);
                let op = self.suite.ops()[op_index];
                let plan = Plan::find(op, without_kernel(id)).expect("a recorded case is a planned one");
                let kernel = id.split_once('@').map(|(_, kernel)| kernel);
                let kernel_index =
                    self.settings.kernels.of(op.name()).iter().position(|name| Some(&**name) == kernel);
                Some((op_index, plan, kernel_index.unwrap_or(0)))
            }
            Source::Given(_) | Source::Probes(_) => None,
        }
    }

    /// Returns the index of the operator of the case at `case_index`.
    pub fn find_op_index(&self, source: &Source, case_index: usize) -> usize {
        match source {
            Source::Planned(op_index) => *op_index,
            Source::Fuzzed(op_indices) => op_indices[case_index % op_indices.len()],
            Source::Recorded(ids) => {
                ids[case_index].split('/').next().and_then(|op| self.suite.place_of(op)).unwrap_or(0)
            }
            Source::Given(cases) | Source::Probes(cases) => {
                self.suite.place_of(&cases[case_index].op).unwrap_or(0)
            }
        }
    }

    /// The record of a case that could not be made, with what is known of it beforehand.
    pub fn unmade(&mut self, source: &Source, place: usize, outcome: Outcome) -> Record {
        let (op, id, dtype, variant) = match (self.plan(source, place), source) {
            (Some((op, plan, kernel)), _) => {
                let info = self.suite.ops()[op];
                (
                    op,
                    self.settings.kernels.id(info.name(), plan.id(info), kernel),
                    plan.dtype(),
                    plan.variant(),
                )
            }
            (None, Source::Given(all) | Source::Probes(all)) => {
                (self.find_op_index(source, place), all[place].id.clone(), None, None)
            }
            (None, _) => unreachable!("the other sources have plans"),
        };
        let dtype = dtype.unwrap_or(DType::F32);
        let traits = Some(Box::new(Traits { dtype, size: 0, tags: Default::default() }));
        Record {
            id,
            op,
            dtype,
            check: Check::of(variant.unwrap_or_default()),
            decomposed: false,
            kernel: None,
            outcome,
            varies: false,
            traits,
            blame: None,
            elements: 0,
            seconds: None,
        }
    }

    /// The case at `place`, if there is one and it is selected; or why it is too large to make.
    pub fn make(&mut self, source: &Source, place: usize) -> Option<Result<Case, String>> {
        let planned = self.plan(source, place);
        let Settings { filter, shard, seed, memory, most_elements, kernels, .. } = &self.settings;
        let seed = if matches!(source, Source::Recorded(_)) { RECORDED_SEED } else { *seed };
        let in_shard =
            |id: &str| shard.is_none_or(|(number, count)| stable_hash(id, 0) % count + 1 == number);
        let case = match (planned, source) {
            (Some((op, plan, kernel)), _) => {
                let may_match = most_elements.is_none_or(|most| plan.longest() <= most)
                    && plan.dtype().is_none_or(|dtype| filter.allows_dtype(dtype))
                    && (!plan.breaks_the_rule() || filter.allows_check(Check::Error))
                    && plan.variant().is_none_or(|variant| {
                        filter.allows_check(Check::of(variant)) || filter.allows_check(Check::Error)
                    });
                let op = self.suite.ops()[op];
                let id = may_match.then(|| plan.id(op)).filter(|id| in_shard(id))?;
                if plan.memory(op) > *memory {
                    return Some(Err(format!(
                        "it would not fit in a worker's {} GiB of memory",
                        memory >> 30
                    )));
                }
                let checked = plan.build_within(op, &id, seed, most_elements.unwrap_or(usize::MAX))?;
                kernels.settle(Case::new("", op, checked).named(kernels.id(op.name(), id, kernel)))
            }
            (None, Source::Given(all) | Source::Probes(all)) => {
                let is_probe = matches!(source, Source::Probes(_));
                let case = (is_probe || in_shard(&all[place].id)).then(|| {
                    kernels.settle(all[place].case(self.suite).unwrap_or_else(|why| panic!("{why}")))
                })?;
                if is_probe {
                    return Some(Ok(case));
                }
                case
            }
            (None, _) => unreachable!("the other sources have plans"),
        };
        let selected = match filter.tags().next() {
            Some(_) => filter.selects(case.op.name(), case.check(), &case.op.traits(&case.checked)),
            None => {
                filter.allows_check(case.check())
                    && (filter.dtypes.is_empty() || filter.allows_dtype(case.op.dtype_of(&case.checked)))
            }
        };
        (selected && most_elements.is_none_or(|most| case.most_elements() <= most)).then_some(Ok(case))
    }

    /// The case of a batch that has this id.
    pub fn remake(&mut self, Batch { source, range }: &Batch, id: &str) -> Option<Case> {
        let place =
            range.clone().find(|&place| self.unmade(source, place, Outcome::Skip(String::new())).id == id)?;
        crate::execute::catch(|| self.make(source, place)).ok()??.ok()
    }

    pub fn record(&self, case: Case, outcome: Outcome) -> Record {
        let traits = (self.settings.all_traits || matches!(outcome, Outcome::Fail(_)))
            .then(|| Box::new(case.op.traits(&case.checked)));
        let (op, dtype, check) =
            (self.suite.place_of(case.op.name()).unwrap_or(0), case.op.dtype_of(&case.checked), case.check());
        Record {
            elements: case.result_elements(),
            seconds: None,
            id: case.id,
            kernel: case.checked.call.kernel,
            op,
            dtype,
            check,
            decomposed: false,
            outcome,
            varies: false,
            traits,
            blame: None,
        }
    }
}
