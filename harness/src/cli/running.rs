//! `run`, `replay` and `fuzz`: from options to work, backends and reporters.

use std::{path::PathBuf, time::Duration};

use anyhow::{Error, Result, anyhow, bail, ensure};
use opconform_opinfo::Plan;

use super::{
    Unavailable,
    args::{Engine, Output, Selection},
    output::{check_output, with_reporter},
};
use crate::{
    Suite,
    case::{Case, without_kernel},
    case_file,
    coverage::{Named, Scope},
    event::Started,
    expect::Expectations,
    report::Format,
    run::{Options, Run, Work},
    suite::{Adapter, Expected},
    target::Target,
};

/// The case of the catalogue or the fuzzer that has this id.
pub(super) fn find_case(suite: &Suite, whole: &str, seed: u64) -> Result<Case> {
    let id = without_kernel(whole);
    let op = suite.find_op(id.split('/').next().unwrap_or_default()).map_err(Error::msg)?;
    whole
        .split_once('@')
        .iter()
        .try_for_each(|(_, kernel)| suite.check_kernel(Some(op.name()), kernel))
        .map_err(Error::msg)?;
    let Some(plan) = Plan::find(op, id) else {
        let ids: Vec<String> = op.plan(Default::default()).iter().map(|plan| plan.id(op)).collect();
        bail!("{}", opconform_samples::unknown("case", id, ids.iter().map(String::as_str)));
    };
    Ok(Case::new(
        id,
        op,
        plan.build(op, id, seed)
            .ok_or_else(|| anyhow!("the rule of `{}` allows no call like `{id}`", op.name()))?,
    )
    .named(whole))
}

/// A case that `--case` names must not be left out by another option.
fn check_named(suite: &Suite, selection: &Selection, case: &Case) -> Result<()> {
    let ops = suite.matching(&selection.op).map_err(Error::msg)?;
    ensure!(
        (selection.op.is_empty() || suite.place_of(case.op.name()).is_some_and(|op| ops.contains(&op)))
            && selection.filter().selects(case.op.name(), case.check(), &case.op.traits(&case.checked))
            && selection.max_elements.is_none_or(|most| case.most_elements() <= most),
        "--case names `{}`, which the other options leave out",
        case.id
    );
    Ok(())
}

/// The cases that `--case` names.
pub(super) fn named(suite: &Suite, selection: &Selection, engine: &Engine) -> Result<Vec<Case>> {
    let find = |id: &String| {
        find_case(suite, id, engine.seed).and_then(|case| check_named(suite, selection, &case).map(|()| case))
    };
    selection.case.iter().map(find).collect()
}

pub(super) fn catalogue(suite: &Suite, selection: &Selection, engine: &Engine) -> Result<Work> {
    Ok(match &named(suite, selection, engine)?[..] {
        [] => Work::Catalogue(suite.matching(&selection.op).map_err(Error::msg)?),
        cases => Work::Given(cases.iter().map(Case::given).collect(), Vec::new()),
    })
}

/// Also returns each file, as something that must compare a case.
pub(super) fn replay(suite: &Suite, selection: &Selection, files: &[PathBuf]) -> Result<(Work, Vec<Named>)> {
    let (ops, mut cases) = (suite.matching(&selection.op).map_err(Error::msg)?, Vec::new());
    let mut ids_by_file = vec![Vec::new(); files.len()];
    case_file::read_all(suite, files, |case, file_index| {
        cases.extend(selection.case.iter().filter_map(|id| case.known_as(id)));
        if selection.case.is_empty() && suite.place_of(&case.op).is_some_and(|op| ops.contains(&op)) {
            ids_by_file[file_index].push(case.id.clone());
            cases.push(case);
        }
    })?;
    for id in &selection.case {
        let given = cases
            .iter()
            .find(|case| case.id == *id)
            .ok_or_else(|| anyhow!("the files have no case `{id}`"))?;
        check_named(suite, selection, &given.case(suite).map_err(Error::msg)?)?;
    }
    let name_file = |(file, ids): (&PathBuf, _)| Named {
        subject: format!("file {}", file.display()),
        scope: Scope::Cases(ids),
    };
    // With --case, the files only say where the cases are.
    let named = files.iter().zip(ids_by_file).filter(|_| selection.case.is_empty()).map(name_file).collect();
    Ok((Work::Given(cases, files.to_vec()), named))
}

/// Returns the operators, dtypes, checks and cases that `selection` names, or else that the suite does.
pub(super) fn list_named(suite: &Suite, selection: &Selection, work: &Work) -> Result<Vec<Named>> {
    let runs_whole_ops = !matches!(work, Work::Given(..));
    let is_narrowed = selection.is_filtered();
    let globs =
        if selection.op.is_empty() && runs_whole_ops && !is_narrowed { &suite.usual } else { &selection.op };
    let mut named = Vec::new();
    for glob in globs {
        let op_indices = suite.matching(std::slice::from_ref(glob)).map_err(Error::msg)?;
        let ops = op_indices.into_iter().map(|index| suite.ops()[index].name()).collect();
        named.push(Named { subject: format!("operator `{glob}`"), scope: Scope::Ops(ops) });
    }
    for &dtype in &selection.dtype {
        named.push(Named { subject: format!("dtype {dtype}"), scope: Scope::DType(dtype) });
    }
    for &check in &selection.check {
        named.push(Named { subject: format!("check {}", check.name()), scope: Scope::Check(check) });
    }
    for id in &selection.case {
        named.push(Named { subject: format!("case `{id}`"), scope: Scope::Cases(vec![id.clone()]) });
    }
    Ok(named)
}

pub(super) fn fuzz(
    suite: &Suite,
    selection: &Selection,
    engine: &Engine,
    cases: Option<u64>,
    time: Option<Duration>,
) -> Result<Work> {
    Ok(match catalogue(suite, selection, engine)? {
        Work::Catalogue(ops) => Work::Fuzz { ops, cases: cases.or(time.is_none().then_some(10_000)), time },
        given => given,
    })
}

pub(super) fn options(
    suite: &Suite,
    program: &str,
    selection: &Selection,
    engine: &Engine,
) -> Result<Options> {
    let mut options = engine.options(program, selection.tier);
    options.settings.shard = selection.shard;
    options.settings.most_elements = selection.max_elements;
    options.settings.filter = selection.filter();
    options
        .settings
        .filter
        .tags()
        .try_for_each(|tag| suite.check_tag(tag, suite.ops()))
        .map_err(Error::msg)?;
    Ok(options)
}

pub(super) fn adapters<'a>(suite: &'a Suite, engine: &Engine) -> Result<Vec<&'a Adapter>> {
    let mut adapters: Vec<&Adapter> =
        suite.backends.iter().filter(|adapter| engine.backend.is_empty() && !adapter.by_name_only).collect();
    for name in &engine.backend {
        if !adapters.iter().any(|adapter| adapter.name == name) {
            adapters.push(suite.find_backend(name).map_err(Error::msg)?);
        }
    }
    ensure!(!adapters.is_empty(), "name a backend with --backend");
    Ok(adapters)
}

pub(super) fn expected(adapter: &Adapter, engine: &Engine) -> Expected {
    let wanted = |backend| engine.expectation_files().find(|&(own, _)| own == backend);
    wanted(Some(adapter.name))
        .or(wanted(None))
        .map_or_else(|| adapter.expected.clone(), |(_, path)| Expected::File(path.into()))
}

pub(super) fn start_one<'a>(
    suite: &'a Suite,
    adapter: &'a Adapter,
    engine: &Engine,
    options: &Options,
    needs_witness: bool,
) -> Result<Target<'a>> {
    let expectations = Expectations::load(suite, adapter.name, &expected(adapter, engine), needs_witness)?;
    Ok(Target::start(suite, adapter, expectations, options).map_err(|why| Unavailable(adapter.name, why))?)
}

/// Starts each backend. A default one that is unavailable lets the others run, and fails the run at its end.
pub(super) fn start<'a>(
    suite: &'a Suite,
    engine: &Engine,
    options: &Options,
    needs_witness: bool,
) -> Result<(Vec<Target<'a>>, Vec<Started>)> {
    let (mut targets, mut unavailable) = (Vec::new(), Vec::new());
    for adapter in adapters(suite, engine)? {
        match start_one(suite, adapter, engine, options, needs_witness) {
            Ok(target) => targets.push(target),
            Err(error) if engine.backend.is_empty() => unavailable.push(Started {
                backend: adapter.name.into(),
                unavailable: Some(error.downcast::<Unavailable>()?.1),
                is_default: true,
                ..Started::default()
            }),
            Err(error) => return Err(error),
        }
    }
    Ok((targets, unavailable))
}

/// A file that was named must be there: with no entries, every known failure would be news.
pub(super) fn check_exists(engine: &Engine) -> Result<()> {
    engine.expectation_files().try_for_each(|(_, path)| {
        path.metadata().map(drop).map_err(|error| anyhow!("cannot read {}: {error}", path.display()))
    })
}

/// Runs `work` and reports it. `named_files` are the case files that must each compare a case.
pub(super) fn report(
    suite: &Suite,
    program: &str,
    selection: &Selection,
    engine: &Engine,
    output: &Output,
    work: &Work,
    named_files: Vec<Named>,
) -> Result<u8> {
    let mut options = options(suite, program, selection, engine)?;
    options.settings.all_traits = output.format == Format::Json || output.output.is_some();
    options.settings.timed = output.timings;
    options.explains = output.explain || output.format == Format::Html;
    options.named = [list_named(suite, selection, work)?, named_files].concat();
    check_exists(engine)?;
    let case_files = if let Work::Given(_, files) = work { &files[..] } else { &[] };
    let expectation_files = engine.expectation_files().map(|(_, path)| path);
    check_output(output, expectation_files.chain(case_files.iter().map(PathBuf::as_path)))?;
    let (mut targets, unavailable) = start(suite, engine, &options, true)?;
    let total = if let Work::Fuzz { cases: Some(cases), .. } = work {
        Some(cases.saturating_mul(targets.len() as u64))
    } else {
        None
    };
    with_reporter(output, total, selection.shard.is_some(), |reporter| {
        Run::execute(suite, &options, work, &mut targets, unavailable, reporter)
    })
}
