//! `explain`: everything about one case.

use std::io::Write;

use anyhow::{Context, Error, Result};
use opconform_opinfo::{Tier, Values};
use opconform_samples::{Number, Tensor};

use super::{args::Explain, running};
use crate::{
    Outcome, Suite,
    case::{Case, Expect},
    case_file,
    event::Verdict,
    expect::{Charge, ErrorStats, RegressionCheck, Section},
    files,
    interrupt::is_interrupted,
    outcome::Record,
    report::indented,
    target::Target,
    triage::{Shrunk, Triage, subject},
};

fn field(out: &mut impl Write, label: &str, text: impl std::fmt::Display) -> Result<()> {
    Ok(writeln!(out, "  {label:<13}{}", indented(&text.to_string(), 15))?)
}

/// The call, and what it must give.
fn describe(out: &mut impl Write, case: &Case) -> Result<()> {
    case.checked.call.args.iter().try_for_each(|(name, value)| field(out, name, value))?;
    field(out, "tags", case.op.traits(&case.checked).tags.into_iter().collect::<Vec<_>>().join(" "))?;
    let signature = match (&case.expect, &case.checked.verdict) {
        (Expect::Outputs(outputs), _) => {
            return outputs
                .iter()
                .try_for_each(|output| field(out, "expected", format!("{output}, from the case file")));
        }
        (_, Err(violation)) => return field(out, "expected", format!("an error: {violation}")),
        (Expect::Error, _) => return field(out, "expected", "an error, from the case file"),
        (_, Ok(signature)) => signature,
    };
    for (values, meta) in case.op.answer(&case.checked.call, signature).outputs.iter().zip(&signature.outputs)
    {
        let mut radii = Vec::new();
        // Two digits say how wide a bound is.
        let radius = |lo: f64, hi: f64| {
            if lo < hi { format!("{:.1e}", (hi - lo) / 2.0).parse().unwrap_or(f64::INFINITY) } else { 0.0 }
        };
        values.bounds(0..meta.numel(), |_, run| {
            radii.extend(run.iter().map(|bound| radius(bound.lo, bound.hi)))
        });
        let (expected, bound) = match values {
            Values::Unspecified => (meta.to_string(), "any values".into()),
            Values::Exact(tensor, others) => (
                tensor.to_string(),
                if others.is_empty() { "exact" } else { "exact, with several right answers" }.into(),
            ),
            _ => (
                values.tensor(meta).to_string(),
                format!(
                    "plus or minus {}, then rounded",
                    Tensor::from_fn(opconform_samples::DType::F64, &meta.shape, |i| Number::Float(radii[i]))
                ),
            ),
        };
        field(out, "expected", expected)?;
        field(out, "bound", bound)?;
    }
    Ok(())
}

/// Says so if the case is worse than its recorded result.
fn describe_regression(out: &mut impl Write, target: &Target, case: &Case, record: &Record) -> Result<()> {
    let sections = if case.is_generated() { vec![Section::Quick, Section::Full] } else { vec![Section::Llm] };
    let Some(recorded) = target.find_recorded_results(sections) else { return Ok(()) };
    let entry = Charge::of(target.suite, record).and_then(|charge| target.expectations.covering(charge));
    let verdict = Verdict::new(target.suite, target.adapter.name, record.clone(), entry);
    match RegressionCheck::new(recorded).add(case.op, &verdict, entry) {
        Some(kind) => field(out, "regression", format!("it is among the cases that {}", kind.describe())),
        None => Ok(()),
    }
}

/// Returns the failure in its smallest form, if the case fails.
fn on_backend<'a>(
    out: &mut impl Write,
    suite: &'a Suite,
    target: &mut Target<'a>,
    case: &Case,
) -> Result<Option<Shrunk>> {
    let record = target.worker.probe(case.given()).map_err(Error::msg)?;
    let path = record.kernel.as_deref().unwrap_or(if record.decomposed { "decomposed" } else { "native" });
    writeln!(out, "\n{} ({path})", target.adapter.name)?;
    let mut case = case.clone();
    case.checked.call.kernel = record.kernel.clone();
    if !matches!(record.outcome, Outcome::Skip(_))
        && record.failure().is_none_or(|failure| !failure.symptom.is_death())
    {
        target.worker.outputs(case.given()).iter().try_for_each(|tensor| field(out, "actual", tensor))?;
    }
    match &record.outcome {
        Outcome::Pass { uninformative: true, .. } => {
            field(out, "outcome", "pass, but the bound is too wide for that to mean much")?
        }
        Outcome::Pass { used, .. } => {
            field(out, "outcome", format!("pass, using {:.0}% of its bound", used * 100.0))?
        }
        Outcome::Skip(reason) => field(out, "outcome", format!("skip: {reason}"))?,
        Outcome::Fail(failure) => field(
            out,
            "outcome",
            format!("{} in {}: {}", failure.symptom.outcome(), failure.phase.name(), failure.message),
        )?,
    }
    describe_regression(out, target, &case, &record)?;
    let Some(charge) = Charge::of(suite, &record) else { return Ok(None) };
    let (subject, expectations) = (subject(suite, case.clone(), &record), &target.expectations);
    if record.blame.is_some() {
        field(out, "blamed step", subject.brief())?;
    }
    let entry = expectations.covering(charge);
    let admits = |charge: Charge| {
        entry.map_or_else(|| expectations.covering(charge).is_none(), |entry| entry.cause.covers(charge))
    };
    let shrunk = Triage { suite, worker: &mut target.worker, admits: &admits }.shrink(subject, charge);
    anyhow::ensure!(!is_interrupted(), "interrupted");
    field(out, "trigger", shrunk.trigger())?;
    field(out, "smallest", format!("{}\n{}", shrunk.case.brief(), shrunk.failure.message))?;
    match entry {
        Some(entry) => {
            field(out, "known", format!("{} {}: {}", entry.kind.name(), entry.name, entry.reason))?
        }
        None => {
            let mut errors = ErrorStats::default();
            errors.add(charge.failure);
            field(out, "to expect it", shrunk.render_entry(&errors))?;
        }
    }
    Ok(Some(shrunk))
}

pub(super) fn explain(suite: &Suite, program: &str, args: &Explain) -> Result<u8> {
    let (options, mut stdout) = (args.engine.options(program, Tier::Quick), anstream::stdout());
    running::check_exists(&args.engine)?;
    let mut given = None;
    case_file::read_all(suite, &args.file, |case, _| {
        given = given.take().or_else(|| case.known_as(&args.id))
    })?;
    // What is there already must be cases, or one more line would spoil it.
    case_file::read_all(suite, args.save.clone().filter(|path| path.exists()).as_slice(), |_, _| {})?;
    let given = given.map(|given| given.case(suite)).transpose().map_err(Error::msg)?;
    let (mut targets, _) = running::start(suite, &args.engine, &options, true)?;
    let witnesses = targets
        .iter()
        .flat_map(|target| &target.expectations.entries)
        .filter_map(|entry| entry.witness.as_ref());
    let case = match given.or_else(|| witnesses.into_iter().find(|witness| witness.id == args.id).cloned()) {
        Some(case) => case,
        None if args.id.contains(':') => {
            anyhow::bail!("`{}` names a line of a case file; give that file with --file", args.id)
        }
        None => running::find_case(suite, &args.id, args.engine.seed)?,
    };
    let (mut text, mut failed) = (Vec::new(), false);
    writeln!(text, "{} ({})", case.id, case.check().name())?;
    describe(&mut text, &case)?;
    for target in &mut targets {
        let Some(Shrunk { case, failure, .. }) = on_backend(&mut text, suite, target, &case)? else {
            continue;
        };
        let expect = if case.is_invalid() { Expect::Error } else { case.expect.clone() };
        let line = case_file::line(&Case { expect, ..case.clone() }) + "\n";
        let program = target.worker.reproduction(case.given(), &failure);
        let heading =
            if program.is_some() { "Reproduction" } else { "Reproduction, as a case file for `replay`" };
        let program = program.unwrap_or_else(|| line.clone());
        write!(text, "\n{heading}:\n\n{program}")?;
        if args.reproduction && !failed {
            write!(stdout, "{program}")?;
        }
        args.save.iter().try_for_each(|path| files::append(path, &line))?;
        failed = true;
    }
    if !args.reproduction {
        stdout.write_all(&text)?;
    }
    (failed || !(args.reproduction || args.save.is_some()))
        .then_some(0)
        .context("the case does not fail, so there is nothing to reproduce or save")
}
