//! A summary in Markdown, for a CI job's page or a pull request.

use std::io::Write;

use anyhow::Result;

use super::{digest::Digest, indented, plural};
use crate::event::{Counts, Summary};

/// Hosts cut a summary short, so this many findings are shown.
const SHOWN: usize = 50;

/// `text` on one line, with nothing in it that Markdown or HTML would act on.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        _ if c.is_control() => " ".into(),
        _ if "\\`*_[]<>|#&~!$@:".contains(c) => format!("\\{c}"),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}

pub(crate) fn markdown(out: &mut dyn Write, digest: &Digest, summary: &Summary) -> Result<()> {
    writeln!(out, "## opconform: {}\n\n{}\n", summary.word(), summary.totals())?;
    writeln!(out, "| Backend | Passed | Known | Skipped | New |\n|---|--:|--:|--:|--:|")?;
    for (name, tally) in digest.backends() {
        let Counts { passed, known, untriaged, skipped, unexpected, .. } =
            tally.map(|tally| tally.total).unwrap_or_default();
        let backend = escaped(&format!("{name} {}", digest.about(name)));
        writeln!(out, "| {backend} | {passed} | {} | {skipped} | {unexpected} |", known + untriaged)?;
    }
    for problem in digest.problems.iter().take(SHOWN) {
        let (title, text) = (escaped(&problem.format_title()), escaped(&problem.text));
        writeln!(out, "\n**{}:** {title}: {text}", problem.label)?;
    }
    if let Some(why) = &summary.stopped {
        writeln!(out, "\n**stopped early:** {}", escaped(why))?;
    }
    for finding in digest.findings.iter().take(SHOWN) {
        // An indented block holds any text as it is.
        let example =
            indented(&[&*finding.smallest, &finding.smallest_message, &finding.explain].join("\n"), 4);
        writeln!(
            out,
            "\n### {}\n\n{}; {}\n\n    {example}",
            escaped(&finding.title()),
            plural(finding.cases, "case"),
            escaped(&finding.trigger)
        )?;
    }
    if digest.findings.len() > SHOWN {
        writeln!(out, "\nAnd {} less severe.", digest.findings.len() - SHOWN)?;
    }
    Ok(())
}
