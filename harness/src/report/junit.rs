//! JUnit XML, with a suite for each backend and a test for each operator.

use std::io::Write;

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::digest::{Digest, Row};
use crate::event::Summary;

fn failed(kind: NonSuccessKind, message: &str, description: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(kind);
    status.set_message(message).set_description(description);
    status
}

fn operator(digest: &Digest, backend: &str, op: &str, row: &Row) -> TestCaseStatus {
    let findings = digest
        .findings
        .iter()
        .filter(|finding| finding.backend == backend && finding.id.split('/').next() == Some(op));
    let details: Vec<String> = findings
        .map(|finding| {
            [
                &finding.title(),
                &finding.trigger,
                &finding.smallest,
                &finding.smallest_message,
                &finding.explain,
            ]
            .map(String::as_str)
            .join("\n")
        })
        .collect();
    match row.counts {
        counts if counts.unexpected > 0 => failed(
            NonSuccessKind::Failure,
            &format!("{} of {} cases fail unexpectedly", counts.unexpected, counts.cases),
            &details.join("\n\n"),
        ),
        counts if counts.compared() == 0 => {
            let mut status = TestCaseStatus::skipped();
            status.set_message(row.skip.as_deref().unwrap_or("no case was informative"));
            status
        }
        // pytest reports an expected failure in the same way.
        counts if counts.known + counts.untriaged > 0 => {
            let known_count = counts.known + counts.untriaged;
            let mut status = TestCaseStatus::skipped();
            status.set_message(format!(
                "expected failure: {known_count} cases fail and {} pass",
                counts.passed
            ));
            status
        }
        _ => TestCaseStatus::success(),
    }
}

/// Returns a failed test for each problem of `backend`.
fn list_problems(digest: &Digest, backend: Option<&str>) -> impl Iterator<Item = (String, TestCaseStatus)> {
    let problems = digest.problems.iter().filter(move |problem| problem.backend.as_deref() == backend);
    problems.map(|problem| {
        let name = format!("{}: {}", problem.label, problem.subject);
        (name, failed(NonSuccessKind::Failure, problem.label, &problem.text))
    })
}

pub(crate) fn junit(out: &mut dyn Write, digest: &Digest, summary: &Summary) -> Result<()> {
    let mut report = Report::new("opconform");
    let mut add = |name: &str, tests: Vec<(String, TestCaseStatus)>| {
        let mut suite = TestSuite::new(name);
        for (test, status) in tests {
            let mut case = TestCase::new(test, status);
            case.set_classname(name);
            suite.add_test_case(case);
        }
        report.add_test_suite(suite);
    };
    for (backend, tally) in digest.backends() {
        let rows = tally
            .iter()
            .flat_map(|tally| &tally.rows)
            .map(|(op, row)| (op.clone(), operator(digest, backend, op, row)));
        add(backend, rows.chain(list_problems(digest, Some(backend))).collect());
    }
    let mut general: Vec<_> = list_problems(digest, None).collect();
    if summary.stopped.is_some() || summary.counts.compared() == 0 {
        let message = summary.stopped.as_deref().unwrap_or(summary.word());
        general.push(("run".into(), failed(NonSuccessKind::Error, message, "")));
    }
    if !general.is_empty() {
        add("opconform", general);
    }
    // XML has no way to write these two.
    Ok(out.write_all(report.to_string()?.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}").as_bytes())?)
}
