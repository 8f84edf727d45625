//! `witness`: writes a witness into each entry that lacks one.

use std::io::Write;

use anyhow::{Error, Result};

use super::{
    args::{Engine, Selection},
    baseline::find_editable_file,
    running,
};
use crate::{
    Suite,
    case::Case,
    case_file,
    expect::{Charge, Editor, Entry, Kind, Selector},
    interrupt::is_interrupted,
    target::Target,
    triage::{Triage, subject},
    worker::{Cases, Settings, Source},
};

/// How many fuzzed calls are searched for a witness that the selected tier lacks.
const FUZZED: usize = 50_000;

/// The smallest call that fails as `entry` says, from the first of `cases` that does.
fn find_witness<'a>(
    suite: &'a Suite,
    target: &mut Target<'a>,
    entry: &Entry,
    cases: impl Iterator<Item = Case>,
) -> Result<Option<Case>> {
    let expectations = &target.expectations;
    let admits = |charge: Charge| expectations.covering(charge).is_some_and(|first| first.name == entry.name);
    let selected = |case: &Case| {
        entry.cause.selector.selects(case.op.name(), case.check(), &case.op.traits(&case.checked))
    };
    // A result that is only slightly off may be so for another cause, so it is the last resort.
    let (mut best, may_be_slight) = (None, entry.kind == Kind::Imprecise);
    for case in cases.filter(selected) {
        let record = target.worker.probe(case.given()).map_err(Error::msg)?;
        let Some(slight) = Charge::of(suite, &record)
            .filter(|&charge| admits(charge))
            .map(|charge| charge.failure.is_slight())
        else {
            continue;
        };
        if best.is_none() || !slight {
            best = Some((case, record));
        }
        if may_be_slight || !slight {
            break;
        }
    }
    let mut triage = Triage { suite, worker: &mut target.worker, admits: &admits };
    Ok(best.and_then(|(case, record)| {
        Some(triage.shrink(subject(suite, case, &record), Charge::of(suite, &record)?).case)
    }))
}

pub(super) fn witness(suite: &Suite, program: &str, selection: &Selection, engine: &Engine) -> Result<u8> {
    let options = running::options(suite, program, selection, engine)?;
    running::check_exists(engine)?;
    let chosen = suite.matching(&selection.op).map_err(Error::msg)?;
    let (adapter, path) = find_editable_file(suite, engine)?;
    let mut target = running::start_one(suite, adapter, engine, &options, false)?;
    let (entries, mut out, mut counts) = (target.expectations.entries.clone(), anstream::stdout(), [0, 0]);
    for entry in entries.iter().filter(|entry| entry.kind != Kind::Skip && entry.witness.is_none()) {
        let (selector, kernels) = (&entry.cause.selector, &target.adapter.kernels);
        let ops: Vec<usize> =
            chosen.iter().copied().filter(|&op| selector.names(suite.ops()[op].name())).collect();
        if ops.is_empty() {
            continue;
        }
        let named = selection.case.iter().map(|id| running::find_case(suite, id, engine.seed));
        let named = named.collect::<Result<Vec<Case>>>()?;
        let planned = ops.iter().map(|&op| {
            (Source::Planned(op), {
                let info = suite.ops()[op];
                info.plan(selection.tier).len() * kernels.count(info.name())
            })
        });
        let sources = planned.chain([(Source::Fuzzed(ops.clone()), FUZZED)]);
        let filter = Selector {
            dtypes: selector.dtypes.clone(),
            checks: selector.checks.clone(),
            ..Selector::default()
        };
        let mut maker = Cases::new(suite, Settings { filter, ..target.settings.clone() });
        let places = sources.flat_map(|(source, count)| (0..count).map(move |place| (source.clone(), place)));
        let made = places.filter_map(|(source, place)| maker.make(&source, place)?.ok());
        let witness = find_witness(suite, &mut target, entry, named.into_iter().chain(made))?;
        counts[usize::from(witness.is_some())] += 1;
        match witness {
            Some(case) => {
                anyhow::ensure!(!is_interrupted(), "interrupted");
                let mut editor = Editor::open(&path)?;
                editor.set_witness(&entry.name, &case_file::line(&case));
                editor.save()?;
            }
            None => writeln!(
                out,
                "No case fails as `{}` says; try --tier full, --case or another --seed",
                entry.name
            )?,
        }
    }
    writeln!(out, "Wrote {} witnesses to {}", counts[1], path.display())?;
    Ok(u8::from(counts[0] > 0))
}
