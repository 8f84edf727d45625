//! From one failure to its smallest form and what triggers it.

use opconform_opinfo::{Checked, Shrinker, Tier, Traits};
use opconform_samples::{DType, Layout};
use regex::Regex;

use crate::{
    Failure, Outcome, Suite, Symptom,
    case::{Case, Check, Expect},
    expect::{Cause, Charge, Limits, Selector},
    interrupt::is_interrupted,
    outcome::Record,
    worker::Worker,
};

/// The trigger of a failure that needs nothing unusual.
pub(crate) const PLAIN: &str = "fails on plain inputs";

/// How many trials one failure gets. It is a count and not a time, so that results do not vary.
const BUDGET: u32 = 4000;
/// Up to this size, a size is not part of a trigger.
const SMALL: usize = 8;

/// Traits that a shrunk call has whether its failure needs them or not, and how a trigger words them.
const INCIDENTAL: [(&str, &str); 5] = [
    ("unit_dim", "has a dim of 1"),
    ("ties", "holds equal values"),
    ("repeated_index", "repeats an index"),
    ("mask", "is a mask"),
    ("all_true", "is all true"),
];
/// Such a trait is needed if at least this many calls that lack it pass, and none fails.
const ENOUGH: usize = 4;
const MOST_TRIED: usize = 96;

const STRIDED: Layout = Layout::VIEWS.difference(Layout::OFFSET);

/// A failure in its smallest form.
pub(crate) struct Shrunk {
    pub case: Case,
    pub failure: Failure,
    /// The failures that are taken to share its cause.
    pub cause: Cause,
    when: String,
}

impl Shrunk {
    /// What it takes to fail this way.
    pub fn trigger(&self) -> String {
        let dtypes: Vec<&str> = self.cause.selector.dtypes.iter().map(|dtype| dtype.name()).collect();
        let kernel = self.case.checked.call.kernel.iter().map(|kernel| format!("; the {kernel} kernel"));
        let dtypes = if dtypes.is_empty() { "any dtype".into() } else { dtypes.join(", ") };
        format!("{}; {dtypes}{}", self.when, kernel.collect::<String>())
    }

    /// Takes in more dtypes; no dtypes stands for all.
    pub fn widen(&mut self, more: &[DType]) {
        let own = &mut self.cause.selector.dtypes;
        *own = DType::ALL
            .into_iter()
            .filter(|dtype| {
                !own.is_empty() && !more.is_empty() && (own.contains(dtype) || more.contains(dtype))
            })
            .collect();
    }
}

pub(crate) struct Triage<'a, 'w> {
    pub suite: &'a Suite,
    pub worker: &'w mut Worker<'a>,
    /// Whether a smaller failure may stand for the first. One that an entry covers is another bug.
    pub admits: &'w dyn Fn(Charge) -> bool,
}

/// The call that a record's failure counts against.
pub(crate) fn subject(suite: &Suite, case: Case, record: &Record) -> Case {
    let blamed = record
        .blame
        .as_ref()
        .and_then(|blame| Some((suite.find_op(&blame.call.op).ok()?, blame.call.clone())));
    blamed.map_or(case.clone(), |(op, call)| Case::new(case.id, op, op.check(call)))
}

impl Triage<'_, '_> {
    /// The case's outcome, with a failure that is not like `first` taken as a pass.
    fn trial(&mut self, case: &Case, first: &Failure, budget: &mut u32) -> Option<Result<Failure, ()>> {
        let lost = self.worker.lost;
        // An interrupt, or a backend that cannot start again, leaves every later trial unanswered too.
        let record = self.worker.probe(case.given()).inspect_err(|_| *budget = 0).ok()?;
        *budget = budget.saturating_sub(match record.failure().map(|failure| failure.symptom) {
            Some(Symptom::Timeout) => BUDGET / 3,
            _ if self.worker.lost > lost => BUDGET / 40,
            _ => 1 + case.op.size_of(&case.checked) as u32 / 4096,
        });
        let alike = Charge::of(self.suite, &record).filter(|charge| {
            charge.op == case.op.name() && charge.failure.is_like(first) && (self.admits)(*charge)
        });
        (!matches!(record.outcome, Outcome::Skip(_)))
            .then(|| alike.map(|charge| charge.failure.clone()).ok_or(()))
    }

    /// The arguments whose layout matters only in not being contiguous: quite another fails alike.
    fn any_strides(&mut self, case: &Case, first: &Failure, budget: &mut u32) -> Vec<String> {
        let mut args = Vec::new();
        for (place, (arg, operand)) in case
            .checked
            .call
            .tensors()
            .enumerate()
            .filter(|(_, (_, operand))| operand.layout.intersects(STRIDED))
        {
            let other = if !operand.layout.intersects(Layout::STEPPED) {
                Layout::STEPPED
            } else {
                Layout::SLICED.fitted(operand.tensor.shape())
            };
            let mut call = case.checked.call.clone();
            call.tensors_mut()
                .nth(place)
                .into_iter()
                .for_each(|operand| operand.layout = (operand.layout - STRIDED) | other);
            let changed = case.op.admit(call).ok().filter(|_| *budget > 0 && !other.is_empty());
            if changed.is_some_and(|checked| {
                matches!(self.trial(&Case { checked, ..case.clone() }, first, budget), Some(Ok(_)))
            }) && !args.iter().any(|seen| seen == arg)
            {
                args.push(arg.into());
            }
        }
        args
    }

    /// Those of `tags` that the failure needs beside `selector`, going by the operator's small cases.
    fn needed_among(
        &mut self,
        tags: Vec<&String>,
        selector: &Selector,
        case: &Case,
        first: &Failure,
        budget: &mut u32,
    ) -> Vec<String> {
        let (op, mut tried) = (case.op, 0);
        let mut passes: Vec<(&String, usize)> = tags.into_iter().map(|tag| (tag, 0)).collect();
        for plan in if passes.is_empty() { Vec::new() } else { op.plan(Tier::Quick) } {
            if passes.is_empty() || tried == MOST_TRIED || *budget == 0 {
                break;
            }
            let may_match = plan.longest() <= 64
                && plan.variant() == Some(case.checked.call.variant)
                && plan.dtype().is_some_and(|dtype| selector.allows_dtype(dtype));
            let Some(mut checked) = may_match.then(|| plan.build(op, &plan.id(op), 0)).flatten() else {
                continue;
            };
            checked.call.kernel = case.checked.call.kernel.clone();
            let (traits, other) = (op.traits(&checked), Case::new("", op, checked));
            let lacks = |tag: &String| !traits.tags.contains(tag);
            if !selector.selects(op.name(), other.check(), &traits)
                || !passes.iter().any(|(tag, _)| lacks(tag))
            {
                continue;
            }
            tried += 1;
            match self.trial(&other, first, budget) {
                Some(Ok(_)) => passes.retain(|(tag, _)| !lacks(tag)),
                Some(Err(())) => passes.iter_mut().for_each(|(tag, count)| *count += usize::from(lacks(tag))),
                None => {}
            }
        }
        passes.into_iter().filter(|&(_, count)| count >= ENOUGH).map(|(tag, _)| tag.clone()).collect()
    }

    /// Shrinks the call that `charge` counts against.
    pub fn shrink(&mut self, subject: Case, charge: Charge) -> Shrunk {
        let (op, mut budget, mut failure) = (subject.op, BUDGET, charge.failure.clone());
        let with = |checked: &Checked| Case::new(subject.id.clone(), op, checked.clone());
        // A failure that only a case file's own `expect` shows cannot be shrunk.
        if subject.expect != Expect::Reference
            && !matches!(self.trial(&with(&subject.checked), charge.failure, &mut budget), Some(Ok(_)))
        {
            return unshrunk(subject, charge, "differs from the case file's `expect`");
        }
        let mut shrinker = Shrinker::new(op, subject.checked.clone());
        while let Some(candidate) = (budget > 0).then(|| shrinker.propose()).flatten() {
            if let Some(Ok(smaller)) = self.trial(&with(&candidate), charge.failure, &mut budget) {
                failure = smaller;
                shrinker.accept(candidate);
            }
        }
        let (case, exhausted) = (with(shrinker.best()), budget == 0);
        let traits = op.traits(&case.checked);
        let (mut failing, mut anywhere) = (vec![traits.dtype, charge.traits.dtype], !exhausted);
        for retyped in op
            .dtypes()
            .iter()
            .filter(|&dtype| dtype != traits.dtype && !exhausted)
            .filter_map(|dtype| Some((dtype, shrinker.in_dtype(dtype)?)))
        {
            match self.trial(&with(&retyped.1), charge.failure, &mut budget) {
                Some(Ok(_)) => failing.push(retyped.0),
                Some(Err(())) => anywhere = false,
                None => {}
            }
        }
        failing.sort();
        failing.dedup();
        // Each trait that could be put back to plain has been, so those that are left are needed.
        let mut needed: Vec<(String, String)> = traits
            .tags
            .intersection(&charge.traits.tags)
            .filter_map(|tag| Some((tag.clone(), phrase(tag, &traits)?)))
            .collect();
        for arg in self
            .any_strides(&case, charge.failure, &mut budget)
            .into_iter()
            .filter(|arg| charge.traits.tags.contains(&format!("{arg}:strided")))
        {
            needed.retain(|(tag, _)| {
                tag.split_once(':').is_none_or(|(own, what)| {
                    own != arg || !Layout::named(what).is_ok_and(|layout| STRIDED.contains(layout))
                })
            });
            needed.push((format!("{arg}:strided"), format!("`{arg}` is not contiguous")));
        }
        let mut selector = Selector {
            ops: vec![op.name().into()],
            dtypes: if anywhere { Vec::new() } else { failing },
            checks: [case.check(), charge.check]
                .into_iter()
                .collect::<std::collections::BTreeSet<Check>>()
                .into_iter()
                .collect(),
            all_tags: needed
                .iter()
                .map(|(tag, _)| tag)
                .chain(traits.tags.iter().filter(|tag| tag.starts_with("kernel:")))
                .cloned()
                .collect(),
            min_size: Some(traits.size.min(charge.traits.size)).filter(|&size| size > SMALL && !exhausted),
            ..Selector::default()
        };
        // Rounding misses its bound now and then, so a few passes say nothing about it.
        let unsure = traits
            .tags
            .intersection(&charge.traits.tags)
            .filter(|tag| !failure.is_slight() && incidental(tag).is_some());
        for tag in self.needed_among(unsure.collect(), &selector, &case, charge.failure, &mut budget) {
            needed.extend(incidental(&tag).map(|phrase| (tag.clone(), phrase)));
            selector.all_tags.push(tag);
        }
        let conditions: Vec<String> = needed
            .into_iter()
            .map(|(_, phrase)| phrase)
            .chain(selector.min_size.map(|size| format!("the size is {size} or more")))
            .collect();
        if is_interrupted() {
            return unshrunk(subject.clone(), charge, "not shrunk: the run was interrupted");
        }
        let when = match (conditions.is_empty(), exhausted) {
            (true, true) => "not fully shrunk, and no condition was found".into(),
            (true, false) => PLAIN.into(),
            (_, true) => format!("fails when {} (not fully shrunk)", conditions.join(" and ")),
            _ => format!("fails only when {}", conditions.join(" and ")),
        };
        Shrunk { cause: cause(selector, &failure), when, case, failure }
    }
}

fn cause(selector: Selector, failure: &Failure) -> Cause {
    let message = failure.pattern().and_then(|pattern| Regex::new(&pattern).ok());
    Cause {
        selector,
        fails: vec![failure.symptom],
        phases: vec![failure.phase],
        message,
        limits: Limits { factor: failure.is_slight().then_some(crate::outcome::SLIGHT), deviation: None },
    }
}

/// A failure as it is, standing for all of its operator's that fail alike.
pub(crate) fn unshrunk(case: Case, charge: Charge, trigger: &str) -> Shrunk {
    let selector =
        Selector { ops: vec![charge.op.into()], checks: vec![charge.check], ..Selector::default() };
    Shrunk {
        case,
        cause: cause(selector, charge.failure),
        failure: charge.failure.clone(),
        when: trigger.into(),
    }
}

fn incidental(tag: &str) -> Option<String> {
    let (arg, what) = tag.split_once(':')?;
    INCIDENTAL.iter().find(|(own, _)| *own == what).map(|(_, words)| format!("`{arg}` {words}"))
}

/// How a trigger words a tag. `None` for one that plain calls have too, or that another implies.
fn phrase(tag: &str, traits: &Traits) -> Option<String> {
    let implied = |arg: &str, stronger: &[&str]| {
        stronger.iter().any(|other| traits.tags.contains(&format!("{arg}:{other}")))
    };
    let Some((arg, what)) = tag.split_once(':') else {
        return Some(match tag {
            "broadcast" => "operands broadcast".into(),
            "nonempty_to_empty" => "the result is empty".into(),
            "mixed_dtypes" => return None,
            _ if Traits::check_tag(tag, []).is_ok()
                && !["negative_dim", "several_dims", "none_index"].contains(&tag) =>
            {
                return None;
            }
            own => format!("it is tagged `{own}`"),
        });
    };
    Some(match (arg, what) {
        ("rank", rank) if rank.parse::<usize>().is_ok_and(|rank| rank > 4) => format!("the rank is {rank}"),
        ("rank" | "without" | "kernel", _) | (_, "high_rank" | "strided" | "i64") => return None,
        _ if incidental(tag).is_some() => return None,
        ("grad_output", "0d") => return None,
        ("with", name)
            if traits.tags.iter().any(|other| {
                other
                    .strip_prefix(name)
                    .is_some_and(|rest| rest.starts_with(':') && phrase(other, traits).is_some())
            }) =>
        {
            return None;
        }
        ("with", name) => format!("`{name}` is given"),
        ("breaks", constraint) => format!("the call breaks `{constraint}`"),
        (_, "large") if implied(arg, &["huge"]) => return None,
        (_, "tiny") if implied(arg, &["subnormal"]) => return None,
        (_, "zero") if implied(arg, &["negative_zero"]) => return None,
        (_, "0d") => format!("`{arg}` is 0-d"),
        (_, "number") => format!("`{arg}` is a number"),
        (_, "nan") => format!("`{arg}` holds NaN"),
        (_, "inf") => format!("`{arg}` holds an infinity"),
        (_, "negative" | "subnormal" | "tiny" | "large" | "huge") => format!("`{arg}` holds a {what} value"),
        (_, "zero" | "negative_zero" | "big_int" | "negative_index") => {
            format!("`{arg}` holds a {}", what.replace('_', " "))
        }
        (_, "index_at_max") => format!("`{arg}` holds its dtype's greatest value"),
        _ if Layout::named(what).is_ok() || what.parse::<DType>().is_ok() => {
            format!("`{arg}` is {}", what.replace('_', " "))
        }
        _ => format!("`{arg}` is `{what}`"),
    })
}
