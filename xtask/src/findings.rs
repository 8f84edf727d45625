//! Writes docs/findings.md from the expectations and their snapshots.

use std::{fmt::Write, fs};

use anyhow::{Context, Result, ensure};
use toml::Table;

use crate::shell;

/// Each library's section: its heading, its expectations and its backend.
const LIBRARIES: [(&str, &str, &str); 3] = [
    ("candle", "candle/candle.toml", "candle-cpu"),
    ("burn", "burn/burn-flex.toml", "burn-flex"),
    ("candle on CUDA", "candle/candle.toml", CUDA),
];
/// Its section has what is not under candle's already. Snapshots come from machines with no GPU, so it has none.
const CUDA: &str = "candle-cuda";
const SAME_CAUSE: &str = "same_cause_as";

const INTRODUCTION: &str = "\
# Findings

The `bug` entries of candle's and burn's [expectations](expectations.md), silent wrong values first. An
entry is a `bug` if the library's maintainers would likely call it one. That classification is
model-labelled, from the library's source and documentation; the maintainers have not confirmed it. Missing
features, deliberate differences and limitations such as intermediate overflow are in the expectations
files, as is what is known of the other [backends](backends.md).

The table counts each cause once, though some have several entries. *Source* is the faulty line in the
pinned version of the crate, and *upstream* is an existing report, where a search found one. Each command
prints a reproduction that uses only the library, and the tests run every one that needs no GPU; those for
CUDA have not been run. `cargo xtask findings` writes this page.
";

fn words<'a>(entry: &'a Table, key: &str) -> Vec<&'a str> {
    let value = entry.get(key);
    let items = value
        .and_then(toml::Value::as_array)
        .map_or(value.map_or(&[][..], std::slice::from_ref), Vec::as_slice);
    items.iter().filter_map(toml::Value::as_str).collect()
}

/// The string at `key`, unless it is absent or blank.
fn get_text<'a>(entry: &'a Table, key: &str) -> Option<&'a str> {
    entry.get(key)?.as_str().filter(|text| !text.trim().is_empty())
}

fn require_text<'a>(entry: &'a Table, key: &str) -> Result<&'a str> {
    get_text(entry, key).with_context(|| format!("the `bug` entry has no `{key}`"))
}

fn is_silent(entry: &Table) -> bool {
    words(entry, "fails").iter().any(|how| ["value", "nan", "no_gradient", "state"].contains(how))
}

/// The lines of the entry's snapshot that give the call and its expected result.
fn read_call_and_expected(backend: &str, name: &str) -> Result<Vec<String>> {
    let path = shell::root().join(format!("fixtures/snapshots/{backend}__{name}.snap"));
    let snapshot = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let lines: Vec<String> = snapshot
        .lines()
        .skip_while(|line| !line.starts_with("call "))
        .take_while(|line| !line.starts_with("actual "))
        .map(String::from)
        .collect();
    ensure!(
        lines.iter().any(|line| line.starts_with("expected ")),
        "{} has no `expected` line",
        path.display()
    );
    Ok(lines)
}

fn render_example(backend: &str, entry: &Table) -> Result<String> {
    let (mut lines, actual) = if backend == CUDA {
        (
            vec![format!("witness   {}", require_text(entry, "witness")?)],
            get_text(entry, "observed")
                .unwrap_or("not recorded: the entry has no `observed` value from a GPU"),
        )
    } else {
        let observed = require_text(entry, "observed")?;
        (read_call_and_expected(backend, require_text(entry, "name")?)?, observed)
    };
    lines.push(format!("actual    {actual}"));
    Ok(lines.iter().map(|line| format!("    {line}\n")).collect())
}

fn render_finding(backend: &str, entry: &Table) -> Result<String> {
    let name = require_text(entry, "name")?;
    let source = require_text(entry, "source")?;
    let reason = require_text(entry, "reason")?.replace('*', "\\*").replace('<', "\\<");
    let example = render_example(backend, entry)?;
    let witness: serde_json::Value = serde_json::from_str(require_text(entry, "witness")?)?;
    let op = witness["op"].as_str().context("`witness` has no `op`")?;

    let mut text = format!("\n#### {name}\n\n{reason}");
    if let Some(cause) = get_text(entry, SAME_CAUSE) {
        write!(text, " It counts as one with `{cause}`.")?;
    }
    writeln!(text, "\n\n{example}\n- Source: `{source}`")?;
    if let Some(upstream) = get_text(entry, "upstream") {
        writeln!(text, "- Upstream: <{upstream}>")?;
    }
    writeln!(text, "- `cargo xtask explain {op}/witness/{name} --backend {backend} --reproduction`")?;
    Ok(text)
}

fn count_causes(entries: &[&Table]) -> usize {
    entries.iter().filter(|entry| !entry.contains_key(SAME_CAUSE)).count()
}

/// The `bug` entries of `file`. Each one's cause must be a bug too, or the counts would omit it.
fn select_bugs(file: &Table) -> Result<Vec<&Table>> {
    let entries = file.get("expect").and_then(toml::Value::as_array).context("there is no `expect` array")?;
    let bugs: Vec<&Table> = entries
        .iter()
        .filter_map(toml::Value::as_table)
        .filter(|entry| get_text(entry, "kind") == Some("bug"))
        .collect();
    for cause in bugs.iter().filter_map(|entry| get_text(entry, SAME_CAUSE)) {
        ensure!(
            bugs.iter().any(|entry| get_text(entry, "name") == Some(cause)),
            "a `bug` entry has `{SAME_CAUSE} = \"{cause}\"`, which is not a `bug` entry"
        );
    }
    Ok(bugs)
}

fn render_page() -> Result<String> {
    let (mut counts, mut sections) =
        ("\n| Library | Silent wrong values | Other bugs |\n|---|---|---|\n".to_string(), String::new());
    for (library, path, backend) in LIBRARIES {
        let file: Table = fs::read_to_string(shell::root().join("backends/src").join(path))?.parse()?;
        let (silent, other): (Vec<_>, Vec<_>) = select_bugs(&file)
            .context(path)?
            .into_iter()
            .filter(|entry| (words(entry, "device") == ["cuda"]) == (backend == CUDA))
            .partition(|entry| is_silent(entry));
        let anchor = library.to_lowercase().replace(' ', "-");
        writeln!(
            counts,
            "| [{library}](#{anchor}) | {} | {} |",
            count_causes(&silent),
            count_causes(&other)
        )?;
        write!(sections, "\n## {library}\n")?;
        for (heading, entries) in [("Silent wrong values", silent), ("Other bugs", other)] {
            write!(sections, "\n### {heading}\n")?;
            for entry in entries {
                sections += &render_finding(backend, entry)
                    .with_context(|| format!("{path}: `{}`", get_text(entry, "name").unwrap_or_default()))?;
            }
        }
    }
    Ok(format!("{INTRODUCTION}{counts}{sections}"))
}

pub fn run() -> Result<()> {
    Ok(fs::write(shell::root().join("docs/findings.md"), render_page()?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An entry whose snapshot exists, without `omitted_keys`.
    fn make_entry(omitted_keys: &[&str]) -> Table {
        let mut entry = toml::toml! {
            name = "relu-drops-nan"
            kind = "bug"
            reason = "relu returns 0 for NaN."
            source = "candle-core/src/op.rs:1"
            upstream = "https://example.com/report"
            observed = "expected NaN, got 0.0"
            witness = "{\"op\":\"relu\"}"
        };
        entry.retain(|key, _| !omitted_keys.contains(&key));
        entry
    }

    #[test]
    fn the_page_is_fresh() {
        let written = fs::read_to_string(shell::root().join("docs/findings.md")).unwrap();
        assert!(written == render_page().unwrap(), "run `cargo xtask findings`");
    }

    #[test]
    fn finding_shows_values_source_and_upstream() {
        let text = render_finding("candle-cpu", &make_entry(&[])).unwrap();
        assert!(
            text.contains("    expected  f32[1] [NaN]\n    actual    expected NaN, got 0.0\n\n"),
            "{text}"
        );
        assert!(text.contains("- Source: `candle-core/src/op.rs:1`\n"), "{text}");
        assert!(text.contains("- Upstream: <https://example.com/report>\n"), "{text}");
        assert!(!render_finding("candle-cpu", &make_entry(&["upstream"])).unwrap().contains("Upstream"));
    }

    #[test]
    fn source_is_required_and_observed_is_optional_only_on_cuda() {
        for (backend, key) in [("candle-cpu", "source"), (CUDA, "source"), ("candle-cpu", "observed")] {
            let error = render_finding(backend, &make_entry(&[key])).unwrap_err();
            assert_eq!(error.to_string(), format!("the `bug` entry has no `{key}`"));
        }
        assert!(render_finding(CUDA, &make_entry(&["observed"])).unwrap().contains("actual    not recorded"));
    }

    #[test]
    fn only_causes_of_kind_bug_are_counted() {
        let parse_file = |cause: &str| -> Table {
            format!(
                r#"expect = [
                    {{ name = "first", kind = "bug" }},
                    {{ name = "overflow", kind = "limitation" }},
                    {{ name = "second", kind = "bug", same_cause_as = "{cause}" }},
                ]"#
            )
            .parse()
            .unwrap()
        };
        assert_eq!(count_causes(&select_bugs(&parse_file("first")).unwrap()), 1);
        assert!(select_bugs(&parse_file("overflow")).is_err());
    }
}
