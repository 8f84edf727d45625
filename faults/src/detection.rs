//! The share of faults, planted in the reference, that each tier catches.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
};

use opconform::{
    Outcome, Suite, Tester,
    opinfo::{Checked, Tier},
};
use rayon::prelude::*;

use crate::{
    backend::{Fault, Faulty, Op},
    planted,
};

/// The quick tier must catch more than this share, as the README says. The full tier must catch all.
const MIN_QUICK_SHARE: f64 = 0.99;

/// One fault in one operator, and the first tier that catches it.
struct Detection {
    op: Op,
    axis: &'static str,
    name: String,
    tier: Option<Tier>,
}

#[derive(Clone, Copy, Default)]
struct DetectionCounts {
    planted: usize,
    quick: usize,
    full: usize,
}

fn build_cases(op: Op, tier: Tier) -> Vec<Checked> {
    let mut plans = op.plan(tier);
    // Any case may be the one that catches a fault, so the cheap ones go first.
    plans.sort_by_key(|plan| plan.longest());
    plans.iter().filter_map(|plan| plan.build(op, &plan.id(op), 0)).collect()
}

fn detect_faults(suite: &Suite, op: Op, only_quick: bool) -> Vec<Detection> {
    let quick_cases = build_cases(op, Tier::Quick);
    let full_cases = LazyCell::new(|| build_cases(op, Tier::Full));
    let detect = |fault: Fault| {
        let (axis, name) = (fault.axis, fault.name.clone());
        let mut tester = Tester::new(suite, Faulty::new(op, fault));
        let mut is_caught_by = |cases: &[Checked]| {
            cases.iter().any(|case| matches!(tester.test(op, case.clone()).0, Outcome::Fail(_)))
        };
        let tier = if is_caught_by(&quick_cases) {
            Some(Tier::Quick)
        } else if !only_quick && is_caught_by(&full_cases) {
            Some(Tier::Full)
        } else {
            None
        };
        Detection { op, axis, name, tier }
    };
    planted::list_applicable(op).into_iter().map(detect).collect()
}

/// Prints the score by axis, and returns whether it meets the targets.
pub fn measure_detection(suite: &Suite, ops: &[Op], only_quick: bool) -> bool {
    let detections: Vec<Detection> =
        ops.par_iter().with_max_len(1).flat_map_iter(|op| detect_faults(suite, op, only_quick)).collect();
    let mut counts_by_axis = BTreeMap::<&str, DetectionCounts>::new();
    let mut late_ops = BTreeMap::<(&str, &str), Vec<&str>>::new();
    for Detection { op, axis, name, tier } in &detections {
        for row in [axis, "total"] {
            let counts = counts_by_axis.entry(row).or_default();
            counts.planted += 1;
            counts.quick += usize::from(*tier == Some(Tier::Quick));
            counts.full += usize::from(tier.is_some());
        }
        if *tier != Some(Tier::Quick) {
            let label = if tier.is_some() { "only in full" } else { "MISSED" };
            late_ops.entry((label, name)).or_default().push(op.name());
        }
    }
    println!("{:<14} {:>8} {:>8} {:>8}", "axis", "planted", "quick", "full");
    for (axis, DetectionCounts { planted, quick, full }) in &counts_by_axis {
        println!("{axis:<14} {planted:>8} {quick:>8} {full:>8}");
    }
    let kinds: BTreeSet<&String> = detections.iter().map(|detection| &detection.name).collect();
    println!("\n{} kinds of fault, each planted in every operator that it applies to", kinds.len());
    for ((label, name), ops) in &late_ops {
        println!("{label}: {name}: {}", ops.join(", "));
    }
    let total = counts_by_axis.get("total").copied().unwrap_or_default();
    (only_quick || total.full == total.planted) && total.quick as f64 > MIN_QUICK_SHARE * total.planted as f64
}
