//! One self-contained page. Its size follows the operators and causes, not the cases.

use std::{collections::BTreeSet, io::Write};

use anyhow::Result;
use serde_json::{Value, json};

use super::digest::{Digest, Row, Tally};
use crate::{
    event::{Finding, Summary},
    expect::Kind,
};

/// The plot's axis, in powers of ten of the bound.
const AXIS: (f64, f64) = (-2.0, 4.0);

fn cell(row: &Row) -> Value {
    let (counts, known) = (row.counts, row.counts.known + row.counts.untriaged);
    let state = match () {
        () if counts.unexpected > 0 => "new",
        () if known > 0 => "known",
        () if counts.passed > 0 => "pass",
        () => "skip",
    };
    let dot = |(dtype, &used): (_, &f64)| {
        // A miss is drawn clear of the line, however slight.
        let at = (if used > 1.0 { used.max(1.5) } else { used }.log10().clamp(AXIS.0, AXIS.1) - AXIS.0)
            / (AXIS.1 - AXIS.0);
        json!({"dtype": dtype, "percent": (at * 1000.0).round() / 10.0, "used": format!("{used:.2e}")})
    };
    let dots: Vec<Value> = row.worst.iter().map(dot).collect();
    json!({"state": state, "counts": counts, "known": known, "decomposed": row.decomposed && !row.native, "dots": dots, "skip": row.skip})
}

fn elsewhere(digest: &Digest, id: &str) -> Vec<Value> {
    digest
        .tallies
        .iter()
        .zip(digest.side_by_side(id))
        .map(|(tally, word)| json!([tally.backend, word]))
        .collect()
}

fn known<'a>(digest: &'a Digest, tally: &'a Tally) -> impl Iterator<Item = ((Kind, crate::Symptom), Value)> {
    tally.known.iter().map(move |((kind, name), cause)| {
        let explained = digest.explained.iter().find(|finding| finding.backend == tally.backend && finding.entry == *name);
        let item = json!({
            "kind": kind, "title": format!("{} {name}", tally.backend), "reason": cause.reason, "cases": cause.cases, "id": cause.id,
            "message": cause.message, "detail": explained, "elsewhere": elsewhere(digest, &cause.id),
        });
        ((*kind, cause.fails), item)
    })
}

pub(crate) fn html(out: &mut dyn Write, digest: &Digest, summary: &Summary) -> Result<()> {
    let ops: BTreeSet<&String> = digest.tallies.iter().flat_map(|tally| tally.rows.keys()).collect();
    let rows: Vec<Value> =
        ops.into_iter().map(|op| json!({"op": op, "cells": digest.tallies.iter().map(|tally| tally.rows.get(op).map(cell)).collect::<Vec<_>>()})).collect();
    let new = |finding: &Finding| {
        json!({
            "kind": "new", "title": finding.title(), "cases": finding.cases, "id": finding.id, "message": finding.message,
            "detail": finding, "elsewhere": elsewhere(digest, &finding.id),
        })
    };
    let mut causes: Vec<_> = digest.tallies.iter().flat_map(|tally| known(digest, tally)).collect();
    causes.sort_by_key(|&(severity, _)| severity);
    let page = json!({
        "word": summary.word(), "totals": summary.totals(), "summary": summary, "header": digest.header,
        "backends": digest.backends().map(|(name, _)| [name.into(), digest.about(name)]).collect::<Vec<_>>(),
        "tallies": digest.tallies.iter().map(|tally| json!({"backend": tally.backend, "skips": tally.ranked_skips()})).collect::<Vec<_>>(),
        "rows": rows, "problems": digest.problems,
        "findings": digest.findings.iter().map(new).chain(causes.into_iter().map(|(_, item)| item)).collect::<Vec<_>>(),
    });
    // The name's extension turns escaping on.
    Ok(out.write_all(
        minijinja::Environment::new()
            .render_named_str("page.html", include_str!("page.html"), minijinja::value::Serde(page))?
            .as_bytes(),
    )?)
}
