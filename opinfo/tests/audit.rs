//! What must hold of every record in the catalogue.

use std::{collections::HashSet, sync::LazyLock};

use opconform_opinfo::{Checked, Extent, OpInfo, Plan, Tier, Values, catalogue};
use opconform_samples::{Call, DType, Meta, Value, Variant};
use proptest::{
    prelude::*,
    test_runner::{RngSeed, TestError, TestRunner},
};

static OPS: LazyLock<Vec<OpInfo>> = LazyLock::new(catalogue);

fn op(name: &str) -> &'static OpInfo {
    OPS.iter().find(|op| op.name() == name).unwrap()
}

fn built(op: &OpInfo, plans: impl IntoIterator<Item = Plan>) -> impl Iterator<Item = (String, Checked)> {
    plans
        .into_iter()
        .filter(|plan| plan.longest() < 300)
        .filter_map(|plan| Some((plan.id(op), plan.build(op, &plan.id(op), 0)?)))
}

fn quick(op: &OpInfo) -> impl Iterator<Item = (String, Checked)> {
    built(op, op.plan(Tier::Quick))
}

fn fuzzed(op: &OpInfo, count: u64) -> impl Iterator<Item = (String, Checked)> {
    built(op, (0..count).map(|number| Plan::fuzz(number, true)))
}

fn holds(condition: bool) -> Result<(), TestCaseError> {
    prop_assert!(condition);
    Ok(())
}

fn runner() -> TestRunner {
    TestRunner::new(ProptestConfig {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 5000,
        ..ProptestConfig::default()
    })
}

#[test]
fn rule_and_reference_agree_on_every_sample() {
    for op in OPS.iter() {
        for (id, Checked { call, verdict }) in quick(op).chain(fuzzed(op, 200)) {
            let again = op.admit(call.clone()).unwrap_or_else(|why| panic!("{id}: {why}")).verdict;
            assert_eq!(
                again.as_ref().map(|signature| &signature.outputs),
                verdict.as_ref().map(|signature| &signature.outputs),
                "{id}"
            );
            let Ok(signature) = verdict else { continue };
            let answer = op.answer(&call, &signature);
            assert_eq!(answer.outputs.len(), signature.outputs.len(), "{id}");
            for (values, meta) in answer.outputs.iter().zip(&signature.outputs) {
                assert_eq!(values.tensor(meta).meta(), *meta, "{id}");
                assert!(
                    !matches!(values, Values::Bounded(_) | Values::Streamed(_)) || meta.dtype.is_float(),
                    "{id}"
                );
            }
        }
    }
}

#[test]
fn inference_needs_no_data() {
    for op in OPS.iter() {
        for (id, Checked { mut call, verdict }) in
            fuzzed(op, 300).filter(|(_, checked)| checked.call.variant == Variant::Plain)
        {
            call.args
                .iter_mut()
                .flat_map(|(_, value)| value.items_mut())
                .for_each(|item| *item = item.meta().map_or(item.clone(), Value::Meta));
            let inferred = op.infer(&call).unwrap_or_else(|violation| panic!("{id}: {violation}"));
            for (inferred, actual) in inferred.iter().zip(&verdict.unwrap().outputs) {
                let allows = |(extent, &size): (&Extent, &usize)| match *extent {
                    Extent::Known(known) => size == known,
                    Extent::AtMost(most) => size <= most,
                    Extent::Unbounded => ["one_hot", "repeat_interleave"].contains(&op.name()),
                };
                assert!(
                    inferred.dtype == actual.dtype
                        && inferred.shape.len() == actual.rank()
                        && inferred.shape.iter().zip(&actual.shape).all(allows),
                    "{id}: {inferred:?}, {actual}"
                );
            }
        }
    }
}

#[test]
fn inference_names_the_broken_constraint() {
    let call = Call::new("matmul")
        .with("input", Meta::new(DType::F32, &[2, 3]))
        .with("other", Meta::new(DType::F32, &[4, 5]));
    let violation = op("matmul").infer(&call).unwrap_err();
    assert_eq!(violation.constraint.to_string(), "other.size");
    assert_eq!(violation.to_string(), "`other` must have size 3 in dim 0, not 4");
}

#[test]
fn rows_are_as_valid_as_they_say() {
    for op in OPS.iter() {
        for row in op.rows() {
            let id = format!("{}/{}/{}", op.name(), op.dtypes().plainest(), row.name);
            let checked = Plan::find(op, &id)
                .and_then(|plan| plan.build(op, &id, 0))
                .unwrap_or_else(|| panic!("{id} is not a case"));
            assert!(
                row.valid.is_none_or(|valid| valid == checked.verdict.is_ok()),
                "{id}: {:?}",
                checked.verdict
            );
        }
    }
}

#[test]
fn edge_shapes_are_covered_wherever_the_rule_allows_them() {
    let edges = |op: &OpInfo, cases: &mut dyn Iterator<Item = (String, Checked)>| -> HashSet<String> {
        let plain =
            cases.filter(|(_, checked)| checked.verdict.is_ok() && checked.call.variant == Variant::Plain);
        plain
            .flat_map(|(_, checked)| op.traits(&checked).tags)
            .filter(|tag| tag == "0d" || tag.contains("empty_to_"))
            .collect()
    };
    let gap = |op: &OpInfo| {
        let (allowed, covered) = (edges(op, &mut fuzzed(op, 1500)), edges(op, &mut quick(op)));
        (!allowed.is_subset(&covered))
            .then(|| format!("{} lacks {:?}", op.name(), allowed.difference(&covered)))
    };
    assert_eq!(OPS.iter().filter_map(gap).collect::<Vec<_>>(), [""; 0]);
}

/// PyTorch accepts every call of these that their records cover.
const NO_INVALID_CALL: &str = "
    affine clone contiguous empty_like equal full_like is_same_size isfinite isinf isnan isneginf isposinf
    logical_not nonzero ones_like relu6 resize_as scalar_tensor signbit softsign tanhshrink threshold to
    zeros_like";

#[test]
fn every_constraint_has_an_error_case() {
    let gap = |op: &OpInfo| {
        let broken: Vec<_> =
            quick(op).filter_map(|(_, checked)| Some(checked.verdict.err()?.constraint)).collect();
        let missing: Vec<_> = op
            .constraints()
            .iter()
            .filter(|constraint| !broken.contains(constraint))
            .map(ToString::to_string)
            .collect();
        let is_total = NO_INVALID_CALL.split_whitespace().any(|name| name == op.name());
        (!missing.is_empty() || broken.is_empty() != is_total)
            .then(|| format!("{} lacks {missing:?}", op.name()))
    };
    assert_eq!(OPS.iter().filter_map(gap).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn ids_are_unique_and_safe_in_a_shell() {
    for op in OPS.iter() {
        let full: Vec<String> = op.plan(Tier::Full).iter().map(|plan| plan.id(op)).collect();
        assert_eq!(full.iter().collect::<HashSet<_>>().len(), full.len());
        assert!(
            full.iter().all(|id| id.chars().all(|c| c.is_ascii_alphanumeric() || "/_.+-".contains(c))),
            "{}",
            op.name()
        );
    }
}

#[test]
fn a_case_depends_on_its_id_and_the_seed_only() {
    let (op, id) = (op("index_put"), "index_put/f32/mask_on_two_dims");
    let build = |seed| Plan::find(op, id).unwrap().build(op, id, seed).unwrap().call;
    assert_eq!(build(1), build(1));
    assert_ne!(build(1), build(2));
}

#[test]
fn a_size_limit_leaves_cases_out_and_changes_none() {
    const MOST: usize = 20;
    for op in OPS.iter() {
        for plan in op.plan(Tier::Quick).into_iter().filter(|plan| plan.longest() <= MOST).step_by(3) {
            let id = plan.id(op);
            let fits = |call: &Call| call.tensors().all(|(_, operand)| operand.tensor.numel() <= MOST);
            let whole = plan.build(op, &id, 0).map(|checked| checked.call).filter(fits);
            assert_eq!(plan.build_within(op, &id, 0, MOST).map(|checked| checked.call), whole, "{id}");
        }
    }
}

#[test]
fn strategies_give_valid_and_invalid_calls() {
    for op in OPS.iter() {
        runner().run(&op.valid_calls(), |call| holds(op.check(call).verdict.is_ok())).unwrap();
        if !op.constraints().is_empty() {
            runner()
                .run(&op.invalid_calls(), |call| holds(op.admit(call).unwrap().verdict.is_err()))
                .unwrap();
        }
    }
}

#[test]
fn strategies_shrink() {
    let result = runner().run(&op("gather").valid_calls(), |call| holds(call.tensor("index").numel() < 3));
    let Err(TestError::Fail(_, call)) = result else { panic!("no call had a larger index") };
    assert!(
        call.tensor("index").numel() <= 4 && call.input().numel() <= 4 && call.variant == Variant::Plain,
        "{call}"
    );
}

/// A call that lacks an argument is refused for that, whatever constraint it was meant to break.
#[test]
fn invalid_calls_have_every_required_argument() {
    let mut incomplete = Vec::new();
    for op in OPS.iter() {
        let fuzz_plans = (0..100).map(|number| Plan::fuzz(number, false));
        for (id, Checked { call, .. }) in quick(op).chain(built(op, fuzz_plans)) {
            if let Some(name) = op.find_missing_argument(&call) {
                incomplete.push(format!("{id} lacks `{name}`"));
                break;
            }
        }
    }
    assert!(incomplete.is_empty(), "{incomplete:#?}");
}
