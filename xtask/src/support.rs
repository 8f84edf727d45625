//! Writes docs/support.md from a run of the quick tier.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
    fs::{self, File},
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::shell;

const BACKENDS: [&str; 3] = ["candle-cpu", "burn-flex", "torch-cpu"];
const DTYPES: [&str; 11] = ["bool", "u8", "u32", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"];

const INTRODUCTION: &str = "\
# Support matrix

The dtypes in which an operator passed a forward case of the quick tier that was compared with the
reference. Cases with an empty operand or result, or with mixed dtypes, do not count. A dtype is omitted if
the adapter [emulates](backends.md#conventions) it, or if most of its plain calls (those with no strided or
0-d operand) panic or are refused. A restriction that also holds in the operator's most often accepted dtype,
such as one on rank, does not count against any dtype.

`grad` means that gradient cases passed too, by the same rule, in a listed dtype. `decomposed` means that the
backend ran it as other operators, and ✗ that some case met a [known bug](findings.md).
`cargo xtask support` writes this page. Given the paths of saved runs, it reads those and runs nothing.
";

fn has_any_tag(case: &Value, tags: &[&str]) -> bool {
    case["tags"].as_array().into_iter().flatten().filter_map(Value::as_str).any(|tag| tags.contains(&tag))
}

fn find_dtype_index(dtype: &Value) -> Option<usize> {
    DTYPES.iter().position(|&name| dtype == name)
}

/// The outcomes of one check of one operator in one dtype.
#[derive(Default)]
struct Tally {
    passed: bool,
    passed_natively: bool,
    /// Plain calls that returned a result, right or wrong.
    returned_count: usize,
    /// Plain calls that panicked or were refused, by the name of the expectation that covers them.
    rejected_counts: BTreeMap<String, usize>,
}

impl Tally {
    fn add_case(&mut self, case: &Value) {
        if has_any_tag(case, &["empty", "mixed_dtypes"]) {
            return;
        }
        let has_elements = case["elements"].as_u64().is_some_and(|count| count > 0);
        if case["outcome"] == "pass" && case["uninformative"] == false && has_elements {
            self.passed = true;
            self.passed_natively |= case["path"] == "native";
        }
        // Many kernels refuse or special-case these operands in every dtype, which says nothing of this one.
        if !has_any_tag(case, &["strided", "0d"]) {
            match case["outcome"].as_str() {
                Some("pass" | "mismatch") => self.returned_count += 1,
                Some("panic" | "refused") => {
                    let entry = case["failure"]["entry"].as_str().unwrap_or_default();
                    *self.rejected_counts.entry(entry.into()).or_default() += 1;
                }
                _ => {}
            }
        }
    }
}

/// Whether `tallies[dtype]` has a pass, and at most half of its plain calls are rejected for their dtype.
///
/// An expectation that also rejects calls in the dtype with the greatest `returned_count` is taken to be a
/// restriction on shapes or parameters, so its rejections are ignored.
fn is_supported(tallies: &[Tally], dtype: usize) -> bool {
    let tally = &tallies[dtype];
    let baseline = tallies.iter().max_by_key(|other| other.returned_count).unwrap_or(tally);
    let rejected_count: usize = (tally.rejected_counts.iter())
        .filter_map(|(entry, count)| (!baseline.rejected_counts.contains_key(entry)).then_some(count))
        .sum();
    tally.passed && rejected_count <= tally.returned_count
}

/// What the cases of one operator showed on one backend. The tallies are indexed as `DTYPES` is.
#[derive(Default)]
struct Cell {
    forward: [Tally; DTYPES.len()],
    gradient: [Tally; DTYPES.len()],
    bug: bool,
}

impl Cell {
    fn add_case(&mut self, case: &Value, emulated_dtypes: &BTreeSet<usize>) {
        self.bug |= case["failure"]["kind"] == "bug";
        let tallies = match case["check"].as_str() {
            Some("forward") => &mut self.forward,
            Some("gradient") => &mut self.gradient,
            _ => return,
        };
        if let Some(dtype) = find_dtype_index(&case["dtype"])
            && !emulated_dtypes.contains(&dtype)
        {
            tallies[dtype].add_case(case);
        }
    }

    fn list_supported_dtypes(&self) -> Vec<usize> {
        (0..DTYPES.len()).filter(|&dtype| is_supported(&self.forward, dtype)).collect()
    }

    fn render_text(&self) -> String {
        let dtypes = self.list_supported_dtypes();
        let gradient = dtypes.iter().any(|&dtype| is_supported(&self.gradient, dtype));
        let native = dtypes.iter().any(|&dtype| self.forward[dtype].passed_natively);
        let notes = [("grad", gradient), ("decomposed", !native && !dtypes.is_empty()), ("✗", self.bug)];
        let mut words: Vec<&str> = dtypes.iter().map(|&dtype| DTYPES[dtype]).collect();
        for (name, group) in [("all", &DTYPES[..]), ("ints", &DTYPES[1..7]), ("floats", &DTYPES[7..])] {
            if let Some(start) = words.windows(group.len()).position(|run| run == group) {
                words.splice(start..start + group.len(), [name]);
            }
        }
        words.extend(notes.into_iter().filter_map(|(note, holds)| holds.then_some(note)));
        words.join(" ")
    }
}

/// One backend, from an item of `backends` in a run's header.
struct Column {
    heading: String,
    emulated_dtypes: BTreeSet<usize>,
}

impl Column {
    fn from_header(started: &Value) -> Result<Self> {
        let (library, conventions) = (&started["library"], &started["conventions"]);
        let (name, version) = (library["name"].as_str().zip(library["version"].as_str()))
            .context("the header has no `library` name and version")?;
        ensure!(conventions.is_object(), "the header has no `conventions`");
        let through_i64 = conventions["through_i64"].as_array().into_iter().flatten();
        let mut emulated_dtypes: BTreeSet<usize> = through_i64.filter_map(find_dtype_index).collect();
        if !conventions["bool_as"].is_null() {
            emulated_dtypes.extend(find_dtype_index(&"bool".into()));
        }
        Ok(Self { heading: format!("{name} {version}"), emulated_dtypes })
    }
}

/// The columns, and the cells of each row, are indexed as `BACKENDS` is.
#[derive(Default)]
struct Matrix {
    columns: [Option<Column>; BACKENDS.len()],
    rows: BTreeMap<String, [Cell; BACKENDS.len()]>,
}

fn find_backend_index(item: &Value) -> Option<usize> {
    BACKENDS.iter().position(|&backend| item["backend"] == backend)
}

impl Matrix {
    fn add_header(&mut self, header: &Value) -> Result<()> {
        ensure!(header["tier"] == "quick", "`tier` is {}, expected \"quick\"", header["tier"]);
        ensure!(header["shard"].is_null(), "`shard` is {}, expected a whole run", header["shard"]);
        for started in header["backends"].as_array().into_iter().flatten() {
            if let Some(index) = find_backend_index(started) {
                ensure!(self.columns[index].is_none(), "{} is in two runs", BACKENDS[index]);
                self.columns[index] = Some(Column::from_header(started).context(BACKENDS[index])?);
            }
        }
        Ok(())
    }

    /// Adds a whole run in JSON Lines, which must have succeeded.
    fn add_run(&mut self, run: impl BufRead) -> Result<()> {
        let mut exit_code = None;
        for line in run.lines() {
            let event: Value = serde_json::from_str(&line?)?;
            match (event["type"].as_str(), find_backend_index(&event)) {
                (Some("run"), _) => self.add_header(&event)?,
                (Some("case"), Some(index)) => {
                    let column = self.columns[index].as_ref().context("a case precedes its run's header")?;
                    let op = event["op"].as_str().context("a case has no `op`")?;
                    self.rows.entry(op.into()).or_default()[index].add_case(&event, &column.emulated_dtypes);
                }
                (Some("summary"), _) => exit_code = event["exit_code"].as_i64(),
                _ => {}
            }
        }
        let exit_code = exit_code.context("the run has no `summary`, so it is incomplete")?;
        ensure!(exit_code == 0, "the run failed with `exit_code` {exit_code}");
        Ok(())
    }

    fn render_page(&self) -> Result<String> {
        let mut page = format!("{INTRODUCTION}\n| Operator |");
        for (column, backend) in self.columns.iter().zip(BACKENDS) {
            write!(page, " {} |", column.as_ref().with_context(|| format!("no run has {backend}"))?.heading)?;
        }
        writeln!(page, "\n|---|{}", "---|".repeat(BACKENDS.len()))?;
        for (op, cells) in &self.rows {
            writeln!(page, "| `{op}` | {} |", cells.each_ref().map(Cell::render_text).join(" | "))?;
        }
        write!(page, "| Of {} operators |", self.rows.len())?;
        for index in 0..BACKENDS.len() {
            let supported =
                self.rows.values().filter(|cells| !cells[index].list_supported_dtypes().is_empty());
            write!(page, " {} |", supported.count())?;
        }
        Ok(page + "\n")
    }
}

fn run_backends(matrix: &mut Matrix) -> Result<()> {
    let opconform = shell::build(shell::cargo("build").args(["--features", "opconform-backends/burn"]))?;
    let mut child = Command::new(opconform)
        .args(["run", "--format", "json", "--backend", &BACKENDS.join(",")])
        .stdout(Stdio::piped())
        .spawn()?;
    // An error closes the pipe, which ends the child.
    let result = matrix.add_run(BufReader::new(child.stdout.take().context("the output is piped")?));
    let status = child.wait()?;
    result?;
    ensure!(status.success(), "the run failed ({status})");
    Ok(())
}

/// Writes the page from the files in `saved_runs` or, if there are none, from a new run.
pub fn run(saved_runs: &[String]) -> Result<()> {
    let mut matrix = Matrix::default();
    if saved_runs.is_empty() {
        run_backends(&mut matrix).context("nothing was written")?;
    }
    for path in saved_runs {
        let file = File::open(path).with_context(|| format!("cannot read {path}"))?;
        matrix.add_run(BufReader::new(file)).with_context(|| format!("cannot use {path}"))?;
    }
    Ok(fs::write(shell::root().join("docs/support.md"), matrix.render_page()?)?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn make_header(conventions: Value) -> Value {
        let library = json!({"name": "candle", "version": "1.0"});
        let started = json!({"backend": "candle-cpu", "library": library, "conventions": conventions});
        json!({"type": "run", "tier": "quick", "shard": null, "backends": [started]})
    }

    /// A passing forward case, with the fields of `overrides` replaced.
    fn make_case(dtype: &str, overrides: Value) -> Value {
        let mut case = json!({
            "type": "case", "backend": "candle-cpu", "op": "neg", "dtype": dtype, "check": "forward",
            "tags": [], "outcome": "pass", "uninformative": false, "path": "native", "elements": 4,
        });
        case.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
        case
    }

    fn read_events(events: &[Value]) -> Result<Matrix> {
        let lines: String = events.iter().map(|event| format!("{event}\n")).collect();
        let mut matrix = Matrix::default();
        matrix.add_run(lines.as_bytes()).map(|()| matrix)
    }

    fn render_cell(conventions: Value, cases: &[Value]) -> String {
        let summary = json!({"type": "summary", "exit_code": 0});
        let events = [&[make_header(conventions)][..], cases, &[summary][..]].concat();
        read_events(&events).unwrap().rows["neg"][0].render_text()
    }

    #[test]
    fn empty_mixed_and_uninformative_passes_do_not_count() {
        for mut overrides in [
            json!({"tags": ["empty"]}),
            json!({"elements": 0}),
            json!({"tags": ["mixed_dtypes"]}),
            json!({"uninformative": true}),
        ] {
            assert_eq!(render_cell(json!({}), &[make_case("f32", overrides.clone())]), "");
            overrides["check"] = "gradient".into();
            let cases = [make_case("f32", json!({})), make_case("f32", overrides)];
            assert_eq!(render_cell(json!({}), &cases), "f32");
        }
        let cases = [make_case("f32", json!({})), make_case("f32", json!({"check": "gradient"}))];
        assert_eq!(render_cell(json!({}), &cases), "f32 grad");
    }

    #[test]
    fn emulated_dtypes_are_not_listed() {
        let cases = ["bool", "u8", "u32", "i64"].map(|dtype| make_case(dtype, json!({})));
        assert_eq!(render_cell(json!({"through_i64": [], "bool_as": null}), &cases), "bool u8 u32 i64");
        assert_eq!(render_cell(json!({"through_i64": ["u32"], "bool_as": "u8"}), &cases), "u8 i64");
    }

    #[test]
    fn dtype_is_not_listed_if_most_plain_calls_are_rejected() {
        let make_failure = |dtype, outcome: &str, tags: &[&str], entry: &str| {
            make_case(dtype, json!({"outcome": outcome, "tags": tags, "failure": {"entry": entry}}))
        };
        // Most f32 calls are refused too, but for their rank.
        let mut f32_cases = vec![make_case("f32", json!({})); 4];
        f32_cases.extend(vec![make_failure("f32", "refused", &[], "needs-rank-4"); 5]);
        for (failure, expected) in [
            (make_failure("i64", "panic", &[], "no-integers"), "f32"),
            (make_failure("i64", "refused", &[], "no-integers"), "f32"),
            (make_failure("i64", "refused", &[], "needs-rank-4"), "i64 f32"),
            (make_failure("i64", "refused", &["strided"], "contiguous-only"), "i64 f32"),
            (make_failure("i64", "mismatch", &[], "wrong-value"), "i64 f32"),
        ] {
            let mut cases = f32_cases.clone();
            cases.extend([make_case("i64", json!({})), failure.clone(), failure.clone()]);
            assert_eq!(render_cell(json!({}), &cases), expected, "{failure}");
        }
        // candle's cumsum returns a 0-d input of any dtype without running a kernel.
        let mut cases = f32_cases;
        cases.extend([
            make_case("i64", json!({"tags": ["0d"]})),
            make_failure("i64", "refused", &[], "no-integers"),
        ]);
        assert_eq!(render_cell(json!({}), &cases), "f32");
    }

    #[test]
    fn incomplete_and_failed_runs_are_refused() {
        let header = make_header(json!({}));
        let make_summary = |exit_code: i32| json!({"type": "summary", "exit_code": exit_code});
        let mut shard_header = header.clone();
        shard_header["shard"] = json!([1, 2]);
        for (events, expected) in [
            (vec![header.clone()], "no `summary`"),
            (vec![header.clone(), make_summary(1)], "`exit_code` 1"),
            (vec![shard_header, make_summary(0)], "expected a whole run"),
            (vec![make_header(Value::Null), make_summary(0)], "no `conventions`"),
            (vec![header.clone(), header.clone(), make_summary(0)], "is in two runs"),
            (vec![header, make_summary(0)], "no run has burn-flex"),
        ] {
            let error = read_events(&events).and_then(|matrix| matrix.render_page()).unwrap_err();
            assert!(format!("{error:#}").contains(expected), "{error:#}");
        }
    }
}
