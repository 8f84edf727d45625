//! Turns the events of runs into recorded results, limits and new entries.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Context, Error, Result, ensure};
use opconform_opinfo::OpInfo;

use super::{
    Charge, DeviceResults, Editor, Entry, ErrorStats, Expectations, Limits, RECORDED_SEED, RecordedOutcome,
    Section, Series, regression::hash_case_id,
};
use crate::{
    Library, Reason, Suite, Symptom,
    case::{Check, without_kernel},
    event::{Event, Finding, Header, Stale, Verdict, Witness},
};

/// Failures of one operator, check and symptom that no entry covers.
pub(crate) struct UncoveredGroup {
    pub case_count: u64,
    /// The first of them, and how it fails.
    pub id: String,
    pub message: String,
}

#[derive(Default)]
struct WriteCounts {
    cases: usize,
    /// The series of the catalogue that existed, and that this recording has run again or dropped.
    replaced_series: usize,
}

/// The outcomes of one operator's cases on one kernel, by the hash of their ids.
type OutcomesById = HashMap<u64, RecordedOutcome>;

pub(crate) struct Recorder<'a> {
    suite: &'a Suite,
    backend: &'static str,
    all_expectations: Expectations,
    /// Those that hold for the run that is being read.
    expectations: Expectations,
    /// Whether old results and limits are widened to take in the new ones, and not replaced.
    merges: bool,
    /// Whether every case of each operator runs, so that a kernel which does not is gone.
    has_every_case: bool,
    /// Whether the run that is being read leaves out no case with a value to measure.
    has_whole_operators: bool,
    libraries: Vec<Library>,
    seed: u64,
    /// By operator and id suffix.
    outcomes: BTreeMap<(&'static str, String), OutcomesById>,
    /// The operators that ran whole, at any seed. Fewer cases are too few to set an existing entry's limits by.
    whole_ops: BTreeSet<&'static str>,
    errors_by_entry: BTreeMap<String, ErrorStats>,
    witness_messages: BTreeMap<String, String>,
    uncovered: BTreeMap<(String, Check, Symptom), UncoveredGroup>,
    uncovered_ids: HashSet<u64>,
    findings: Vec<Finding>,
    stale: Vec<Stale>,
}

impl<'a> Recorder<'a> {
    pub fn new(suite: &'a Suite, backend: &'static str, expectations: Expectations, merges: bool) -> Self {
        Recorder {
            suite,
            backend,
            all_expectations: expectations,
            expectations: Expectations::default(),
            merges,
            has_every_case: false,
            has_whole_operators: false,
            libraries: Vec::new(),
            seed: RECORDED_SEED,
            outcomes: BTreeMap::new(),
            whole_ops: BTreeSet::new(),
            errors_by_entry: BTreeMap::new(),
            witness_messages: BTreeMap::new(),
            uncovered: BTreeMap::new(),
            uncovered_ids: HashSet::new(),
            findings: Vec::new(),
            stale: Vec::new(),
        }
    }

    pub fn mark_selection_whole(&mut self) {
        self.has_every_case = true;
    }

    pub fn clear_findings(&mut self) {
        self.findings.clear();
    }

    pub fn add(&mut self, event: &Event) -> Result<()> {
        match event {
            Event::Run(header) => self.start_run(header)?,
            Event::Case(verdict) if verdict.backend == self.backend => self.add_case(verdict)?,
            Event::Witness(witness) if witness.case.backend == self.backend => self.add_witness(witness),
            Event::Finding(finding) if finding.backend == self.backend => self.findings.push(finding.clone()),
            Event::Stale(stale) if stale.backend == self.backend => {
                let has_entry = self.expectations.entries.iter().any(|entry| entry.name == stale.entry);
                if has_entry && !self.stale.contains(stale) {
                    self.stale.push(stale.clone());
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn start_run(&mut self, header: &Header) -> Result<()> {
        let started = header.backends.iter().find(|started| started.backend == self.backend);
        let library = started.and_then(|started| started.library.clone());
        let library = library.with_context(|| format!("this is not a run of {}", self.backend))?;
        if let Some(first) = self.libraries.first() {
            let is_same_device = DeviceResults::get_key(first) == DeviceResults::get_key(&library);
            ensure!(
                is_same_device,
                "this run is on `{}`, and the first on `{}`",
                library.device,
                first.device
            );
        }
        self.expectations = self.all_expectations.clone();
        self.expectations.narrow_to(&library);
        self.libraries.push(library);
        self.seed = header.seed;
        self.has_whole_operators = header.has_whole_operators;
        Ok(())
    }

    fn add_witness(&mut self, Witness { entry, case }: &Witness) {
        if let Some(failure) = case.to_failure() {
            self.errors_by_entry.entry(entry.clone()).or_default().add(&failure);
            self.witness_messages.entry(entry.clone()).or_insert(failure.message);
        }
    }

    fn add_case(&mut self, verdict: &Verdict) -> Result<()> {
        let op = self.suite.find_op(&verdict.op).map_err(Error::msg)?.name();
        // A line of a case file has the same data at every seed.
        let is_from_file = verdict.id.contains(':');
        if self.has_whole_operators {
            self.whole_ops.insert(op);
        }
        if is_from_file || self.seed == RECORDED_SEED {
            let suffix = &verdict.id[without_kernel(&verdict.id).len()..];
            let outcomes = self.outcomes.entry((op, suffix.into())).or_default();
            let outcome = outcomes.entry(hash_case_id(&verdict.id)).or_insert(RecordedOutcome::NotRun);
            *outcome = outcome.merge(RecordedOutcome::from_verdict(verdict));
        }

        let (Some(failed), Some(failure)) = (&verdict.failure, verdict.to_failure()) else { return Ok(()) };
        let (check, traits) =
            verdict.to_selection().context("the run was saved without `selected_by`; run it again")?;
        let charge = Charge { op: &failed.blamed, check, traits: &traits, failure: &failure };
        let can_cover = |entry: &&Entry| {
            entry.cause.covers_at_any_error(charge) && entry.cause.limits.can_be_raised_for(&failure)
        };
        let past_limit = || self.expectations.entries.iter().find(can_cover);
        match self.expectations.covering(charge).or_else(|| past_limit().filter(|_| self.merges)) {
            Some(entry) => self.errors_by_entry.entry(entry.name.clone()).or_default().add(&failure),
            None => {
                let first = || UncoveredGroup {
                    case_count: 0,
                    id: verdict.id.clone(),
                    message: failed.message.clone(),
                };
                let key = (failed.blamed.clone(), check, failure.symptom);
                self.uncovered.entry(key).or_insert_with(first).case_count += 1;
                self.uncovered_ids.insert(hash_case_id(&verdict.id));
            }
        }
        Ok(())
    }

    pub fn list_uncovered(&self) -> Vec<&UncoveredGroup> {
        self.uncovered.values().collect()
    }

    pub fn list_stale(&self) -> &[Stale] {
        &self.stale
    }

    /// Adds an entry for each finding whose first case is still uncovered, and returns how many.
    pub fn write_new_entries(&self, editor: &mut Editor, reason: &Reason) -> Result<usize> {
        let mut added = HashSet::new();
        for finding in &self.findings {
            if self.uncovered_ids.contains(&hash_case_id(&finding.id)) && added.insert(&finding.entry) {
                editor.add_untriaged(&finding.entry, reason)?;
            }
        }
        Ok(added.len())
    }

    /// Returns the limits that `entry` should have, given the `errors` that it covered.
    fn choose_limits(&self, entry: &Entry, errors: &ErrorStats) -> Limits {
        let raised = errors.raise_limits(entry.cause.limits);
        let has_run_every_op = entry.cause.selector.ops.iter().all(|op| self.whole_ops.contains(op.as_str()));
        // A merge adds to an earlier measurement, in which a missing limit was infinite.
        if self.merges || !has_run_every_op {
            return raised;
        }
        raised.or(errors.derive_limits())
    }

    /// Writes the limits that entries lack, and how their witnesses fail. Returns a line for each change.
    pub fn write_limits(&self, editor: &mut Editor) -> Vec<String> {
        self.witness_messages.iter().for_each(|(entry, message)| editor.add_observed(entry, message));
        let mut lines = Vec::new();
        for entry in &self.all_expectations.entries {
            let Some(errors) = self.errors_by_entry.get(&entry.name) else { continue };
            let limits = self.choose_limits(entry, errors);
            if limits != entry.cause.limits {
                editor.set_limits(&entry.name, limits);
                lines.push(format!("`{}`: {} (was {})", entry.name, limits, entry.cause.limits));
            }
        }
        lines
    }

    /// Writes the outcomes of the cases that ran. Returns a line for each kind of change in an operator.
    pub fn write_results(&self, editor: &mut Editor) -> Result<Vec<String>, String> {
        let library = self.libraries.first().ok_or("no run was read")?;
        if self.outcomes.is_empty() {
            return Ok(vec![format!("No results were recorded: that needs seed {RECORDED_SEED}")]);
        }
        let results = editor.results.entry(DeviceResults::get_key(library).into()).or_default();
        let mut lines = Vec::new();
        let old_series_count = results.count_series();
        let mut totals = WriteCounts::default();
        for op in self.outcomes.keys().map(|(op, _)| *op).collect::<BTreeSet<_>>() {
            let mut changes = BTreeMap::<&str, (u64, String)>::new();
            for section in Section::ALL {
                self.write_section(results, section, self.suite.find_op(op)?, &mut changes, &mut totals);
            }
            let describe = |(change, (count, id))| format!("{op}: {count} cases {change}, such as {id}");
            lines.extend(changes.into_iter().map(describe));
        }
        self.update_processors(results, totals.replaced_series == old_series_count)?;
        lines.push(format!("Recorded the results of {} cases", totals.cases));
        Ok(lines)
    }

    /// Keeps `recorded_on` to the processors that every series holds for.
    fn update_processors(
        &self,
        results: &mut DeviceResults,
        has_run_every_series: bool,
    ) -> Result<(), String> {
        let devices: BTreeSet<String> = self.libraries.iter().map(|library| library.device.clone()).collect();
        match (has_run_every_series, self.merges) {
            (true, true) => results.recorded_on.extend(devices),
            (true, false) => results.recorded_on = devices,
            (false, true) => {}
            (false, false) if devices.is_disjoint(&results.recorded_on) => {
                return Err(format!(
                    "nothing was written: the other results were recorded on {:?}, and these on {devices:?}. \
                     Record them all again, with every operator and tier, or use --merge",
                    results.recorded_on
                ));
            }
            (false, false) => results.recorded_on.retain(|device| devices.contains(device)),
        }
        Ok(())
    }

    /// Updates the series of `op` in one section.
    fn write_section(
        &self,
        results: &mut DeviceResults,
        section: Section,
        op: &'static OpInfo,
        changes: &mut BTreeMap<&str, (u64, String)>,
        totals: &mut WriteCounts,
    ) {
        let ids = section.list_ids(op);
        let mut case_count = 0;
        let own_outcomes = || self.outcomes.iter().filter(|((name, _), _)| *name == op.name());
        for ((_, suffix), outcomes) in own_outcomes() {
            let key = format!("{}{suffix}", op.name());
            let series_map = results.get_section_mut(section);
            // An outdated series is dropped even if none of its cases ran, since it can no longer be read.
            let old_series = series_map.remove(&key);
            let old = old_series.as_ref().and_then(|series| series.decode(&ids).ok());
            let is_outdated = old.is_none();
            let earlier_case_count = case_count;
            let mut merged = old.unwrap_or_else(|| vec![RecordedOutcome::NotRun; ids.len()]);
            for (id, recorded) in ids.iter().zip(&mut merged) {
                let id = format!("{id}{suffix}");
                let Some(&outcome) = outcomes.get(&hash_case_id(&id)) else { continue };
                let new = if self.merges { recorded.merge(outcome) } else { outcome };
                if let Some(change) = describe_change(*recorded, new) {
                    changes.entry(change).or_insert((0, id)).0 += 1;
                }
                *recorded = new;
                case_count += 1;
            }
            let is_replaced = old_series.is_some() && (is_outdated || case_count > earlier_case_count);
            totals.replaced_series += usize::from(is_replaced && section != Section::Llm);
            // Where nothing ran, nothing can get worse.
            if merged.iter().any(|outcome| outcome.has_run()) {
                series_map.insert(key, Series::encode(&ids, &merged));
            }
        }
        if section == Section::Quick && case_count > 0 && self.has_every_case && !self.merges {
            let has_run = |suffix: &str| own_outcomes().any(|((_, own), _)| own == suffix);
            let series_count = results.count_series();
            let removed_keys = results.remove_kernels(op.name(), has_run);
            totals.replaced_series += series_count - results.count_series();
            for key in removed_keys {
                changes.entry("are of a kernel that is gone").or_insert((0, key)).0 += 1;
            }
        }
        totals.cases += case_count;
    }
}

/// Returns a phrase that follows "3 cases", unless the change is too small to mention.
fn describe_change(old: RecordedOutcome, new: RecordedOutcome) -> Option<&'static str> {
    if let Some(kind) = old.find_regression(new) {
        return Some(kind.describe());
    }
    match old {
        RecordedOutcome::NotRun => None,
        RecordedOutcome::Skip if new.has_run() => Some("were skipped and now run"),
        _ if new.is_pass() && !old.is_pass() => Some("failed and now pass"),
        _ => new.find_regression(old).map(|_| "have improved"),
    }
}
