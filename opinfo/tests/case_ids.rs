//! Resolving a case id with `Plan::find`.

use std::sync::LazyLock;

use opconform_opinfo::{OpInfo, Plan, Tier, catalogue};
use opconform_samples::{DType, Layout, Rng};

static OPS: LazyLock<Vec<OpInfo>> = LazyLock::new(catalogue);

fn find_op(id: &str) -> &'static OpInfo {
    OPS.iter().find(|op| id.split('/').next() == Some(op.name())).unwrap()
}

#[test]
fn every_planned_id_parses_to_its_plan() {
    let fuzz_plans = [Plan::fuzz(0, true), Plan::fuzz(7, false), Plan::fuzz(u64::MAX, true)];
    for op in OPS.iter() {
        for plan in op.plan(Tier::Stress).iter().chain(&fuzz_plans) {
            let id = plan.id(op);
            assert_eq!(Plan::find(op, &id).as_ref(), Some(plan), "{id}");
        }
    }
}

#[test]
fn unplanned_ids_resolve_and_build() {
    for id in [
        "neg/f16/rank3+input.dim-1.777+input.stepped",
        "add/i16/other.broadcast_inner+input.offset.stepped+all.ties",
        "add/f64/out/out.offset.stepped+rank5",
        "sum/bf16/gradient/vary.grad_after+grad_output.tiny+draw99",
        "cumsum/f32/rank4+along-4+negative_dims",
        "matmul/f16/bad.other.size+draw1000",
    ] {
        let op = find_op(id);
        assert!(op.plan(Tier::Stress).iter().all(|plan| plan.id(op) != id), "the stress tier plans {id}");
        let plan = Plan::find(op, id).unwrap_or_else(|| panic!("{id} does not resolve"));
        let checked = plan.build(op, id, 0).unwrap_or_else(|| panic!("{id} builds no call"));
        assert_eq!(checked.verdict.is_err(), id.contains("/bad."), "{id}");
    }
}

#[test]
fn unplanned_id_builds_the_call_that_it_names() {
    let id = "neg/f16/rank3+input.dim-1.777+input.stepped";
    let op = find_op(id);
    let call = Plan::find(op, id).unwrap().build(op, id, 0).unwrap().call;
    let input = call.operand("input");
    assert!(matches!(input.tensor.shape(), [_, _, 777]), "{call}");
    assert_eq!((input.tensor.dtype(), input.layout), (DType::F16, Layout::STEPPED));
}

#[track_caller]
fn assert_refused(ids: &[&str]) {
    for id in ids {
        assert_eq!(Plan::find(find_op(id), id), None, "{id}");
    }
}

#[test]
fn malformed_ids_are_refused() {
    assert_refused(&[
        "neg",
        "neg/",
        "neg/f32",
        "neg/f32/",
        "neg/f32/plian",
        "neg/f33/plain",
        "neg/f32/plain/",
        "neg/f32/plain+rank2",
        "neg/f32/rank2+",
        "neg/f32/input.",
        "neg/f32/input.é",
        "neg/f32/input.dim-0.3",
        "neg/f32/rank2+rank2",
        "neg/fuzz/",
        "neg/fuzz/badbad1",
        "neg/f32/fuzz/1",
        "matmul/f32/draw0+bad.other.size",
    ]);
    assert_eq!(Plan::find(find_op("neg"), "abs/f32/plain"), None);
}

#[test]
fn noncanonical_ids_are_refused() {
    assert_refused(&[
        "neg/float32/plain",
        "neg/f32/plain/plain",
        "neg/f32/rank02",
        "neg/f32/input.dim-1.017",
        "neg/f32/input.transposed.offset",
        "neg/f32/input.offset.offset",
        "neg/fuzz/01",
        "neg/fuzz/+1",
    ]);
}

#[test]
fn ids_that_do_not_apply_to_the_operator_are_refused() {
    assert_refused(&[
        "softmax/i64/plain",
        "argmax/f32/gradient/plain",
        "neg/i64/gradient/plain",
        "neg/i64/input.nan_first",
        "neg/f32/other.offset",
        "neg/f32/out.offset",
        "neg/f32/input.on_host",
        "neg/f32/vary.input",
        "neg/f32/vary.grad_after",
        "neg/f32/bad.input.size",
        "add/f32/bad.out.dtype",
        "add/f32/out/out.expanded",
    ]);
}

#[test]
fn oversized_ids_are_refused() {
    let many_draws: Vec<String> = (0..40).map(|number| format!("draw{number}")).collect();
    assert_refused(&[
        "neg/f32/rank7",
        "neg/f32/rank18446744073709551615",
        "neg/f32/input.dim-1000000.2",
        "neg/f32/input.dim-1.1048577",
        "neg/f32/input.dim-1.99999999999999999999999",
        "neg/f32/rank6+input.dim-1.2147483651",
        "neg/f32/gradient/rank1+input.dim-1.2147483651",
        "neg/f32/input.dim-1.4096+input.dim-2.4096",
        "cumsum/f32/along-1000000",
        "neg/fuzz/18446744073709551616",
        &format!("neg/f32/{}", many_draws.join("+")),
    ]);
}

#[test]
fn oversized_out_buffer_is_not_allocated() {
    let id = "add/f64/out/input.dim-1.64+rank4+sizes.medium+out.dim-1.1048576";
    let op = find_op(id);
    assert!(Plan::find(op, id).unwrap().build(op, id, 0).is_none());
}

/// Joins the names of planned cases at random, which gives combinations that no tier plans.
#[test]
fn recombined_ids_build_without_panic() {
    let mut rng = Rng::new(0);
    let mut built_count = 0;
    for op in OPS.iter() {
        let plans = op.plan(Tier::Quick);
        let ids: Vec<String> =
            plans.iter().filter(|plan| plan.longest() < 300).map(|plan| plan.id(op)).collect();
        for _ in 0..200 {
            let mut id = ids[rng.below(ids.len())].clone();
            for _ in 0..=rng.below(3) {
                let (_, name) = ids[rng.below(ids.len())].rsplit_once('/').unwrap();
                id = format!("{id}+{name}");
            }
            let Some(plan) = Plan::find(op, &id) else { continue };
            let Some(checked) = plan.build(op, &id, 0) else { continue };
            assert_eq!(checked.verdict.is_err(), plan.breaks_the_rule(), "{id}");
            let admitted = op.admit(checked.call).unwrap_or_else(|error| panic!("{id}: {error}"));
            assert_eq!(admitted.verdict.is_ok(), checked.verdict.is_ok(), "{id}");
            built_count += 1;
        }
    }
    assert!(built_count > 1000, "only {built_count} recombined ids built a call");
}
