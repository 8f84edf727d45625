//! Writes to expectations files, and keeps their comments and layout.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use regex::Regex;
use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, Table, Value, value};

use super::{Cause, DeviceResults, Kind, Limits, file::FORMAT};
use crate::{Phase, Reason, files};

const HEADERS: &str = "write each entry under an `[[expect]]` header";

const RESULTS_COMMENT: &str = "# `baseline` writes these tables: the outcome of each case when it last ran.";

/// The most characters of a failure's message that `observed` keeps.
const MAX_OBSERVED_LENGTH: usize = 300;

/// Sets `key`, and keeps any comment that follows its old value.
fn replace_value(table: &mut Table, key: &str, mut new: Value) {
    if let Some(old) = table.get(key).and_then(Item::as_value) {
        *new.decor_mut() = old.decor().clone();
    }
    table[key] = new.into();
}

fn set_limits(entry: &mut Table, limits: Limits) {
    for (key, limit) in [("factor", limits.factor), ("deviation", limits.deviation)] {
        match limit {
            None => drop(entry.remove(key)),
            Some(limit) if entry.get(key).and_then(Item::as_float) == Some(limit) => {}
            Some(limit) => {
                replace_value(entry, key, format!("{limit:e}").parse().expect("a finite float is valid TOML"))
            }
        }
    }
}

fn set_observed(entry: &mut Table, message: &str) {
    let first_line = message.lines().next().unwrap_or_default();
    entry["observed"] = value(first_line.chars().take(MAX_OBSERVED_LENGTH).collect::<String>());
}

/// Returns an entry to add to a file, with its reason left blank. `message` is that of the witness's failure.
pub(crate) fn render(name: &str, kind: Kind, cause: &Cause, witness: &str, message: &str) -> String {
    let (mut table, selector) = (Table::new(), &cause.selector);
    let mut words = |key: &str, words: Vec<&str>| match words[..] {
        [] => {}
        [word] => table[key] = value(word),
        _ => table[key] = value(Array::from_iter(words)),
    };
    words("name", vec![name]);
    words("kind", vec![kind.name()]);
    words("reason", vec![""]);
    words("op", selector.ops.iter().map(String::as_str).collect());
    words("dtype", selector.dtypes.iter().map(|dtype| dtype.name()).collect());
    words("check", selector.checks.iter().map(|check| check.name()).collect());
    words("tags", selector.all_tags.iter().map(String::as_str).collect());
    words("fails", cause.fails.iter().map(|symptom| symptom.name()).collect());
    if cause.phases != [Phase::Call] {
        words("phase", cause.phases.iter().map(|phase| phase.name()).collect());
    }
    words("message", cause.message.iter().map(Regex::as_str).collect());
    if let Some(size) = selector.min_size {
        table["min_size"] = value(size as i64);
    }
    set_limits(&mut table, cause.limits);
    table["witness"] = value(witness);
    set_observed(&mut table, message);
    format!("[[expect]]\n{table}")
}

/// Returns the comments that users wrote above the headers of `table` and of the tables in it.
fn collect_comments(table: &Table) -> String {
    let prefix = table.decor().prefix().and_then(|prefix| prefix.as_str()).unwrap_or_default();
    let own = prefix.lines().filter(|line| !line.trim().is_empty() && *line != RESULTS_COMMENT);
    let nested = table.iter().filter_map(|(_, item)| item.as_table()).map(collect_comments);
    own.map(|line| format!("{line}\n")).chain(nested).collect()
}

/// An expectations file that is being changed. Nothing is written until [`save`](Self::save).
pub(crate) struct Editor {
    path: PathBuf,
    /// The file without its `results`, which are written last.
    document: DocumentMut,
    pub results: BTreeMap<String, DeviceResults>,
}

impl Editor {
    /// Opens the file at `path`, which need not exist.
    pub fn open(path: &Path) -> Result<Editor> {
        #[derive(serde::Deserialize)]
        struct ResultsOnly {
            #[serde(default)]
            results: BTreeMap<String, DeviceResults>,
        }
        let text = if path.exists() { files::read(path)? } else { String::new() };
        let results = toml::from_str::<ResultsOnly>(&text)?.results;
        let mut document: DocumentMut = text.parse()?;
        if let Some(Item::Table(table)) = document.remove("results") {
            let trailing = document.trailing().as_str().unwrap_or_default();
            document.set_trailing(collect_comments(&table) + trailing);
        }
        let entries = document.entry("expect").or_insert(ArrayOfTables::new().into());
        entries.as_array_of_tables().with_context(|| format!("{}: {HEADERS}", path.display()))?;
        Ok(Editor { path: path.into(), document, results })
    }

    fn get_entries(&mut self) -> &mut ArrayOfTables {
        self.document["expect"].as_array_of_tables_mut().expect("`open` has checked that")
    }

    fn find_entry(&mut self, name: &str) -> Option<&mut Table> {
        self.get_entries().iter_mut().find(|entry| entry.get("name").and_then(Item::as_str) == Some(name))
    }

    /// Adds a [rendered](render) entry as `untriaged`, under a name that no other has.
    pub fn add_untriaged(&mut self, rendered: &str, reason: &Reason) -> Result<()> {
        let parsed: DocumentMut = rendered.parse()?;
        let parsed = parsed.get("expect").and_then(|entries| entries.get(0)?.as_table()).context(HEADERS)?;
        let mut entry = Table::from_iter(parsed.iter().map(|(key, item)| (key, item.clone())));
        let stem = entry.get("name").and_then(Item::as_str).context("the entry has no name")?.to_owned();
        let mut names = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}-{number}")));
        entry["name"] = value(names.find(|name| self.find_entry(name).is_none()).unwrap_or_default());
        entry["kind"] = value(Kind::Untriaged.name());
        entry["reason"] = value(reason.to_string());
        entry.set_position(Some(isize::MAX));
        self.get_entries().push(entry);
        Ok(())
    }

    pub fn set_witness(&mut self, name: &str, witness: &str) {
        if let Some(entry) = self.find_entry(name) {
            entry["witness"] = value(witness);
            entry.remove("observed");
        }
    }

    pub fn set_limits(&mut self, name: &str, limits: Limits) {
        if let Some(entry) = self.find_entry(name) {
            set_limits(entry, limits);
        }
    }

    /// Notes how an entry's witness fails, unless the entry says so already.
    pub fn add_observed(&mut self, name: &str, message: &str) {
        if let Some(entry) = self.find_entry(name).filter(|entry| !entry.contains_key("observed")) {
            set_observed(entry, message);
        }
    }

    /// Marks the file as being in the current format.
    pub fn upgrade_format(&mut self) {
        replace_value(&mut self.document, "format", i64::from(FORMAT).into());
    }

    pub fn save(self) -> Result<()> {
        let mut text = self.document.to_string();
        if !self.results.is_empty() {
            let results = toml::to_string(&BTreeMap::from([("results", &self.results)]))?;
            text = format!("{}\n\n{RESULTS_COMMENT}\n{results}", text.trim_end());
        }
        files::rewrite(&self.path, &text)
    }
}
