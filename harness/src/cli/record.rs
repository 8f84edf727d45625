//! `record`: a backend's answers, as a case file that can be checked without it.

use std::{io::Write, path::Path};

use anyhow::{Error, Result, bail};
use opconform_opinfo::Values;
use opconform_samples::{Value, stable_hash};

use super::{
    args::{Engine, Selection},
    output::check_not_read,
    running,
};
use crate::{
    Outcome, Suite,
    case::{Case, Expect},
    case_file,
    expect::Charge,
    files,
    target::Target,
    worker::{Cases, Source},
};

/// What the backend itself says of a case. `None` where it has no answer worth keeping: the case is
/// skipped, a known failure, or run in other dtypes under a convention.
fn answer(suite: &Suite, target: &mut Target, case: &Case) -> Result<Option<Expect>> {
    let record = target.worker.probe(case.given()).map_err(Error::msg)?;
    if let Some(charge) =
        Charge::of(suite, &record).filter(|charge| target.expectations.covering(*charge).is_none())
    {
        bail!("nothing was written, since {} fails: {}", case.id, charge.failure.message);
    }
    if !matches!(record.outcome, Outcome::Pass { .. }) || record.decomposed {
        return Ok(None);
    }
    let Ok(signature) = &case.checked.verdict else { return Ok(Some(Expect::Error)) };
    let (tensors, reference) =
        (target.worker.outputs(case.given()), case.op.answer(&case.checked.call, signature));
    let as_stated = tensors.iter().map(|tensor| tensor.meta()).eq(signature.outputs.iter().cloned());
    let outputs = tensors.into_iter().zip(&reference.outputs).map(|(tensor, values)| {
        if matches!(values, Values::Unspecified) { Value::Meta(tensor.meta()) } else { tensor.into() }
    });
    Ok(as_stated.then(|| Expect::Outputs(outputs.collect())))
}

/// Refuses to overwrite a file, unless `force` is true and the command does not read it.
pub(super) fn check_target(path: &Path, force: bool, engine: &Engine) -> Result<()> {
    check_not_read(path, engine.expectation_files().map(|(_, path)| path))?;
    anyhow::ensure!(force || !files::has_contents(path), "{} exists; --force overwrites it", path.display());
    Ok(())
}

pub(super) fn record(
    suite: &Suite,
    program: &str,
    path: &Path,
    per_op: usize,
    selection: &Selection,
    engine: &Engine,
) -> Result<u8> {
    let options = running::options(suite, program, selection, engine)?;
    running::check_exists(engine)?;

    let named = running::named(suite, selection, engine)?;
    let (mut targets, _) = running::start(suite, engine, &options, true)?;
    let [target] = &mut targets[..] else { bail!("name one backend with --backend") };
    let (mut cases, mut lines) = (Cases::new(suite, options.settings.clone()), Vec::new());
    let mut keep = |case: Case, lines: &mut Vec<String>| {
        let expect = answer(suite, target, &case)?;
        lines.extend(expect.map(|expect| case_file::line(&Case { expect, ..case }) + "\n"));
        anyhow::Ok(())
    };
    let ops = if named.is_empty() { suite.matching(&selection.op).map_err(Error::msg)? } else { Vec::new() };
    named.into_iter().try_for_each(|case| keep(case, &mut lines))?;
    for place in ops {
        let (op, before) = (suite.ops()[place], lines.len());
        let mut order: Vec<(u64, usize)> =
            op.plan(selection.tier).iter().map(|plan| stable_hash(&plan.id(op), 1)).zip(0..).collect();
        order.sort_unstable();
        for case in order.into_iter().filter_map(|(_, plan)| cases.make(&Source::Planned(place), plan)?.ok())
        {
            if lines.len() - before == per_op {
                break;
            }
            keep(case, &mut lines)?;
        }
    }
    anyhow::ensure!(!lines.is_empty(), "nothing was selected");
    files::write(path, &lines.concat())?;
    writeln!(
        anstream::stdout(),
        "Wrote {} answers of {} {} to {}",
        lines.len(),
        target.library.name,
        target.library.version,
        path.display()
    )?;
    Ok(0)
}
