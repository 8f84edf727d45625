//! Writes down what running a case does, with the assertion that it failed.

use opconform_samples::{Layout, Variant};

use super::{
    adapt::adapt,
    stage::{forward, recipe, step_call},
    verify::output_metas,
};
use crate::{
    Conventions, Failure, Suite, Symptom,
    case::Case,
    outcome::Subject,
    script::{Line, Script, Statement},
};

/// The script of a native call. `None` if no assertion could show its failure.
pub(crate) fn script(
    suite: &Suite,
    case: &Case,
    conventions: &Conventions,
    failure: &Failure,
) -> Option<Script> {
    let adapted = adapt(case, conventions).ok()?;
    let case = adapted.as_ref().unwrap_or(case);
    let (call, mut lines) = (&case.checked.call, Vec::new());
    // For each tensor of the call, the names of its view and its storage.
    let mut names: Vec<(String, String)> = Vec::new();
    let mut leaves = Vec::new();
    for (place, (arg, operand)) in call.tensors().enumerate() {
        let view = if call.tensors().filter(|(other, _)| *other == arg).count() > 1 {
            format!("{arg}{place}")
        } else {
            arg.to_string()
        };
        let (recipe, tensor) = recipe(operand, conventions);
        let storage = if recipe.steps.is_empty() { view.clone() } else { format!("{view}_storage") };
        if !operand.layout.contains(Layout::ALIASED) {
            let tracked = call.variant == Variant::Gradient && case.op.is_leaf(arg, operand);
            leaves.extend(tracked.then(|| storage.clone()));
            lines.push(Line::Upload {
                name: storage.clone(),
                tensor,
                on_host: operand.layout.contains(Layout::ON_HOST),
                tracked,
            });
            for (i, step) in recipe.steps.iter().enumerate() {
                let step = step_call(step, if i == 0 { storage.clone() } else { view.clone() });
                let op = suite.find_op(&step.op).ok()?;
                lines.push(Line::Call {
                    results: vec![view.clone()],
                    call: Statement { op, call: op.with_defaults(step), metas: Vec::new() },
                });
            }
        }
        names.push((view, storage));
    }
    let first = case.op.first_operand(call).map(|first| names[first].0.clone());
    let mut views = names.iter().map(|(view, _)| view.clone());
    let named = call.map(|_, operand| {
        views
            .next()
            .filter(|_| !operand.layout.contains(Layout::ALIASED))
            .or(first.clone())
            .unwrap_or_default()
    });
    let metas = names
        .iter()
        .zip(call.tensors())
        .map(|((view, _), (_, operand))| (view.clone(), conventions.held(&operand.tensor.meta())))
        .collect();
    let statement = Statement { op: case.op, call: forward(named.clone()), metas };
    let title = format!("{}: {}", call.op, failure.message.lines().next().unwrap_or_default())
        .replace(char::is_control, " ");
    if case.is_invalid() || failure.symptom == Symptom::Accepted {
        lines.push(Line::Refuses(statement));
        return Some(Script { title, lines });
    }
    let numbered = |stem: &str, count: usize| {
        (0..count)
            .map(|i| if count == 1 { stem.into() } else { format!("{stem}{i}") })
            .collect::<Vec<String>>()
    };
    let metas = output_metas(case);
    let plain =
        case.op.check(forward(call.clone())).verdict.map_or(metas.len(), |signature| signature.outputs.len());
    let mut results = numbered("result", plain);
    lines.push(Line::Call { results: results.clone(), call: statement });
    if call.variant == Variant::Gradient {
        let gradient = |name| named.arg(name).tensor().cloned();
        let seeds = [
            first.clone().zip(gradient("grad_before")),
            results.first().cloned().zip(gradient("grad_output")),
            first.zip(gradient("grad_after")),
        ];
        results = numbered("gradient", leaves.len());
        lines.push(Line::Backward {
            results: results.clone(),
            seeds: seeds.into_iter().flatten().collect(),
            leaves,
        });
    }
    match (&failure.claim, failure.symptom) {
        (Some(claim), _) => {
            let name = |subject| match subject {
                Subject::Output(output) => results[output].clone(),
                Subject::Storage(place) => names[place].1.clone(),
            };
            lines.push(Line::Holds {
                terms: claim.terms.iter().map(|&(subject, position)| (name(subject), position)).collect(),
                allowed: claim.allowed,
            });
        }
        (None, Symptom::Shape | Symptom::Dtype) => {
            lines.extend(results.into_iter().zip(&metas).enumerate().map(|(output, (name, meta))| {
                Line::HasMeta { name, meta: conventions.result(case, output, meta) }
            }));
        }
        (None, Symptom::Value | Symptom::Nan | Symptom::State) => return None,
        (None, _) => {}
    }
    Some(Script { title, lines })
}
