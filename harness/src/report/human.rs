//! The report for a terminal: totals first, and what needs attention last.

use std::io::Write;

use anstyle::{AnsiColor, Style};
use anyhow::Result;

use super::{
    digest::{Digest, Tally},
    indented, plural,
};
use crate::event::{Counts, Finding, Summary};

const BOLD: Style = Style::new().bold();
const BAD: Style = AnsiColor::Red.on_default().bold();
const GOOD: Style = AnsiColor::Green.on_default().bold();
/// Up to this many operators, each gets a row and each known failure a line.
const FEW: usize = 12;
/// How many lines a list gets in a report that is to fit a screen.
const LINES: usize = 5;
/// How many stale entries, regressions and the like are shown without `--verbose`.
const MAX_PROBLEM_COUNT: usize = 20;

fn and_more(out: &mut dyn Write, all: usize, shown: usize) -> Result<()> {
    if all > shown {
        writeln!(out, "  and {} more; --verbose shows them", all - shown)?;
    }
    Ok(())
}

fn table(out: &mut dyn Write, tally: &Tally, most: usize) -> Result<()> {
    let rows: Vec<_> =
        tally.rows.iter().filter(|(_, row)| most > LINES || row.counts.unexpected > 0).collect();
    let width = rows.iter().take(most).map(|(op, _)| op.len()).fold(18, usize::max);
    writeln!(
        out,
        "  {:<width$} {:>8} {:>8} {:>8} {:>8} {:>13}  path",
        "operator", "passed", "known", "skipped", "new", "uninformative"
    )?;
    let line = |name: &str, counts: &Counts, path: &str| {
        let (Counts { passed, skipped, unexpected, uninformative, .. }, known) =
            (counts, counts.known + counts.untriaged);
        format!(
            "  {name:<width$} {passed:>8} {known:>8} {skipped:>8} {unexpected:>8} {uninformative:>13}  {path}"
        )
    };
    for (op, row) in rows.iter().take(most) {
        let path = [["", "decomposed"], ["native", "native and decomposed"]][usize::from(row.native)]
            [usize::from(row.decomposed)];
        writeln!(out, "{}", line(op, &row.counts, path).trim_end())?;
    }
    and_more(out, rows.len(), most)?;
    if tally.rows.len() > 1 {
        writeln!(out, "{}", line(&format!("all {}", tally.rows.len()), &tally.total, "").trim_end())?;
    }
    Ok(())
}

fn backend(out: &mut dyn Write, tally: &Tally, detailed: bool) -> Result<()> {
    let (skips, most) = (tally.ranked_skips(), if detailed { usize::MAX } else { LINES });
    table(out, tally, most)?;
    if !skips.is_empty() {
        writeln!(out, "\n  Skipped")?;
        skips
            .iter()
            .take(most)
            .try_for_each(|(reason, count)| writeln!(out, "  {count:>8}  {}", indented(reason, 12)))?;
        and_more(out, skips.len(), most)?;
    }
    if detailed && !tally.known.is_empty() {
        writeln!(out, "\n  Known failures")?;
        for ((kind, name), cause) in &tally.known {
            writeln!(out, "  {:>8}  {} {name}: {}", cause.cases, kind.name(), indented(&cause.reason, 12))?;
        }
    } else if !tally.known.is_empty() {
        writeln!(
            out,
            "\n  The known failures have {}; --verbose lists them.",
            plural(tally.known.len() as u64, "cause")
        )?;
    }
    Ok(writeln!(out)?)
}

/// A case of each cause, and how every backend did on it.
fn side_by_side(out: &mut dyn Write, digest: &Digest, detailed: bool) -> Result<()> {
    let known = digest
        .tallies
        .iter()
        .filter(|_| detailed)
        .flat_map(|tally| tally.known.values())
        .map(|cause| &cause.id);
    let mut ids: Vec<_> = digest
        .findings
        .iter()
        .take(if detailed { usize::MAX } else { LINES })
        .map(|finding| &finding.id)
        .chain(known)
        .collect();
    ids.sort();
    ids.dedup();
    if digest.tallies.len() < 2 || ids.is_empty() {
        return Ok(());
    }
    let line = |words: Vec<&str>| -> String {
        words
            .iter()
            .zip(&digest.tallies)
            .map(|(word, tally)| format!("  {word:<0$}", tally.backend.len().max(4)))
            .collect()
    };
    writeln!(out, "{BOLD}Side by side{BOLD:#}, one failing case of each cause")?;
    writeln!(out, "{}  case", line(digest.tallies.iter().map(|tally| tally.backend.as_str()).collect()))?;
    Ok(ids.into_iter().try_for_each(|id| writeln!(out, "{}  {id}", line(digest.side_by_side(id))))?)
}

fn finding(out: &mut dyn Write, finding: &Finding, whole: bool) -> Result<()> {
    let (title, cases) = (finding.title(), plural(finding.cases, "case"));
    writeln!(out, "{}{BAD}NEW{BAD:#} {BOLD}{title}{BOLD:#}, {cases}", if whole { "\n" } else { "" })?;
    if !whole {
        return Ok(writeln!(
            out,
            "  {}\n  {}\n  {}",
            indented(&finding.trigger, 2),
            indented(finding.message.lines().next().unwrap_or_default(), 2),
            finding.explain
        )?);
    }
    let lines = [
        ("trigger", &finding.trigger),
        ("smallest", &finding.smallest),
        ("", &finding.smallest_message),
        ("first case", &finding.id),
        ("", &finding.message),
        ("rerun", &finding.rerun),
        ("explain", &finding.explain),
    ];
    lines.into_iter().try_for_each(|(label, text)| writeln!(out, "  {label:<11}{}", indented(text, 13)))?;
    Ok(writeln!(
        out,
        "  To expect it, add this to the backend's expectations and write the reason:\n    {}",
        indented(&finding.entry, 4)
    )?)
}

pub(crate) fn human(out: &mut dyn Write, digest: &Digest, summary: &Summary, verbose: bool) -> Result<()> {
    let detailed = verbose || digest.tallies.iter().all(|tally| tally.rows.len() <= FEW);
    for (name, tally) in digest.backends() {
        writeln!(out, "{}", format!("{BOLD}{name}{BOLD:#} {}", indented(&digest.about(name), 2)).trim_end())?;
        tally.into_iter().try_for_each(|tally| backend(out, tally, detailed))?;
    }
    side_by_side(out, digest, detailed)?;
    for backend in digest.list_unrecorded_backends() {
        writeln!(
            out,
            "{backend} has no recorded results, so its entries excuse new failures too. `baseline` records them."
        )?;
    }
    let max_problem_count = if verbose { usize::MAX } else { MAX_PROBLEM_COUNT };
    for problem in digest.problems.iter().take(max_problem_count) {
        let (label, title) = (problem.label.to_uppercase(), indented(&problem.format_title(), 2));
        writeln!(out, "\n{BAD}{label}{BAD:#} {title}: {}", indented(&problem.text, 2))?;
    }
    and_more(out, digest.problems.len(), max_problem_count)?;
    if summary.regressions > 0 {
        writeln!(out, "\nIf a regression is intended, `baseline` records the results again.")?;
    }
    let (all, most) = (digest.findings.len(), if verbose { usize::MAX } else { LINES });
    digest.findings.iter().take(most).try_for_each(|each| finding(out, each, verbose || all <= 3))?;
    and_more(out, all, most)?;
    if let Some(why) = &summary.stopped {
        writeln!(out, "\n{BAD}STOPPED EARLY{BAD:#} {}", indented(why, 2))?;
    }
    let (style, seed) = (
        if summary.exit_code == 0 { GOOD } else { BAD },
        digest.header.as_ref().map_or(0, |header| header.seed),
    );
    Ok(writeln!(out, "\n{style}{}{style:#}: {} (seed {seed})", summary.word(), summary.totals())?)
}
