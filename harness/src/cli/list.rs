//! `list`: the operators, and what the quick tier covers of each.

use std::io::Write;

use anyhow::{Error, Result};
use opconform_opinfo::{OpInfo, Tier};
use opconform_samples::DType;
use serde::Serialize;

use super::args::Format;
use crate::{
    Suite,
    case::{Case, Check},
};

const EDGES: [&str; 4] = ["0d", "empty_to_empty", "empty_to_nonempty", "nonempty_to_empty"];

#[derive(Serialize)]
struct Coverage {
    op: &'static str,
    args: Vec<&'static str>,
    dtypes: Vec<DType>,
    checks: Vec<Check>,
    cases: usize,
    error_cases: usize,
    constraints: Vec<String>,
    /// Which of the edge shapes its valid cases have.
    edges: Vec<&'static str>,
}

fn coverage(op: &'static OpInfo) -> Coverage {
    let (mut checks, mut seen) = (Vec::new(), [false; EDGES.len()]);
    for plan in op.plan(Tier::Quick) {
        let id = plan.id(op);
        let Some(case) = plan.build(op, &id, 0).map(|checked| Case::new(id, op, checked)) else { continue };
        checks.push(case.check());
        if case.check() == Check::Forward && plan.longest() < 2 {
            let tags = op.traits(&case.checked).tags;
            seen.iter_mut().zip(EDGES).for_each(|(seen, edge)| *seen |= tags.contains(edge));
        }
    }
    let (cases, error_cases) = (checks.len(), checks.iter().filter(|&&check| check == Check::Error).count());
    checks.sort();
    checks.dedup();
    Coverage {
        op: op.name(),
        args: op.params().iter().map(|param| param.name).collect(),
        dtypes: op.dtypes().iter().collect(),
        checks,
        cases,
        error_cases,
        constraints: op.constraints().iter().map(ToString::to_string).collect(),
        edges: EDGES.into_iter().zip(seen).filter_map(|(edge, seen)| seen.then_some(edge)).collect(),
    }
}

pub(super) fn list(suite: &Suite, globs: &[String], format: Format) -> Result<u8> {
    let (ops, mut out) = (suite.matching(globs).map_err(Error::msg)?, anstream::stdout());
    if format == Format::Human {
        writeln!(
            out,
            "{:<18} {:>6} {:>6} {:>6}  0-d  e>e  e>n  n>e  other checks",
            "operator", "dtypes", "cases", "errors"
        )?;
    }
    for coverage in ops.into_iter().map(|op| coverage(suite.ops()[op])) {
        let Coverage { op, dtypes, checks, cases, error_cases, edges, .. } = &coverage;
        let edges = EDGES.map(|edge| if edges.contains(&edge) { "yes" } else { "-  " }).join("  ");
        let checks: Vec<&str> =
            checks.iter().filter(|&&check| check > Check::Error).map(|check| check.name()).collect();
        match format {
            Format::Human => writeln!(
                out,
                "{}",
                format!(
                    "{op:<18} {:>6} {cases:>6} {error_cases:>6}  {edges}  {}",
                    dtypes.len(),
                    checks.join(" ")
                )
                .trim_end()
            )?,
            Format::Json => writeln!(out, "{}", serde_json::to_string(&coverage)?)?,
        }
    }
    if format == Format::Human {
        writeln!(
            out,
            "\nCases are those of the quick tier. e>n is an empty operand with a result that is not empty; - means that the rule allows no such call."
        )?;
    }
    Ok(0)
}
