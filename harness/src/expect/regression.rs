//! Holds a run against the recorded results, so that an entry excuses only the cases that failed before.
//!
//! On the processor of the recording, one worse outcome is a regression. On another, single cases change for no
//! reason, as often for the better as for the worse, so a sign test decides. Under another seed a case has other
//! data, so each one whose outcome differs is run again at the recorded seed, and that run is compared.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use opconform_opinfo::OpInfo;
use opconform_samples::stable_hash;

use super::{DeviceResults, Entry, RECORDED_SEED, RecordedOutcome, RegressionKind, Section};
use crate::{
    Library,
    case::without_kernel,
    event::{Changes, Regression, Stale, Verdict},
    worker::Kernels,
};

/// Changes for the worse are a regression if chance would give so many with a lower probability than this.
const SIGNIFICANCE_LEVEL: f64 = 1e-6;

/// Returns the probability of at least `worse_count` heads in `worse_count + better_count` tosses of a coin.
fn compute_sign_test(worse_count: u64, better_count: u64) -> f64 {
    let total = (worse_count + better_count) as f64;
    let mut log_term = -total * 2_f64.ln();
    let mut probability = 0.0;
    for tail_count in 0..=better_count {
        probability += log_term.exp();
        log_term += ((total - tail_count as f64) / (tail_count as f64 + 1.0)).ln();
    }
    probability
}

impl Changes {
    fn new(verdict: &Verdict, change: RegressionKind, id_part: &str) -> Changes {
        let (backend, op) = (verdict.backend.to_string(), verdict.op.to_string());
        Changes { backend, op, change, id_part: id_part.into(), better_count: 0, worse: None }
    }

    /// Adds the counts of the same changes in another shard.
    pub fn merge(&mut self, other: Changes) {
        self.better_count += other.better_count;
        match (&mut self.worse, other.worse) {
            (Some(own), Some(other)) => own.cases += other.cases,
            (own, other) => *own = own.take().or(other),
        }
    }

    /// Returns the changes for the worse, if they are too many to be chance.
    pub fn find_regression(&self) -> Option<&Regression> {
        self.worse.as_ref().filter(|worse| {
            worse.cases > self.better_count
                && compute_sign_test(worse.cases, self.better_count) < SIGNIFICANCE_LEVEL
        })
    }

    fn add_worse(&mut self, verdict: &Verdict, entry: Option<&Entry>) {
        let change = self.change;
        let first = || Regression {
            backend: verdict.backend.to_string(),
            op: verdict.op.to_string(),
            change,
            cases: 0,
            id: verdict.id.clone(),
            message: match &verdict.failure {
                Some(failure) => failure.message.clone(),
                None => verdict.reason.clone().unwrap_or_default(),
            },
            entry: entry.map(|entry| entry.name.clone()),
            rerun: String::new(),
        };
        self.worse.get_or_insert_with(first).cases += 1;
    }
}

type OutcomesById = HashMap<u64, RecordedOutcome>;

/// Compares one backend's verdicts with its recorded results.
#[derive(Clone)]
pub(crate) struct RecordedResults {
    results: Arc<DeviceResults>,
    sections: Vec<Section>,
    has_recorded_data: bool,
    has_recorded_processor: bool,
}

impl RecordedResults {
    /// `sections` are those that the run's cases may be from.
    pub fn new(results: Arc<DeviceResults>, library: &Library, sections: Vec<Section>, seed: u64) -> Self {
        // The suite has fixed data, and too few cases for a sign test.
        let is_llm = sections == [Section::Llm];
        RecordedResults {
            has_recorded_data: is_llm || seed == RECORDED_SEED,
            has_recorded_processor: is_llm || results.recorded_on.contains(&library.device),
            results,
            sections,
        }
    }

    /// Returns a regression for each kernel of `op` that ran when results were recorded and is now undeclared.
    pub fn find_lost_kernels(&self, backend: &str, op: &str, kernels: &Kernels) -> Vec<Regression> {
        let names =
            self.results.list_series(Section::Quick, op).filter_map(|(suffix, _)| suffix.strip_prefix('@'));
        let to_regression = |kernel: &str| Regression {
            backend: backend.into(),
            op: op.into(),
            change: RegressionKind::Skipped,
            cases: 1,
            id: format!("{op}@{kernel}"),
            message: format!("the adapter no longer declares the kernel `{kernel}`"),
            entry: None,
            rerun: String::new(),
        };
        names.filter(|kernel| !kernels.has_suffix(op, kernel)).map(to_regression).collect()
    }

    fn load_outcomes(&self, op: &OpInfo) -> Result<OutcomesById, String> {
        let mut outcomes = OutcomesById::new();
        for &section in &self.sections {
            let ids = std::cell::LazyCell::new(|| section.list_ids(op));
            for (suffix, series) in self.results.list_series(section, op.name()) {
                let decoded = series.decode(&ids).map_err(|error| error.to_string())?;
                let keys = ids.iter().map(|id| stable_hash(id, stable_hash(suffix, 0)));
                outcomes.extend(keys.zip(decoded).filter(|(_, outcome)| *outcome != RecordedOutcome::NotRun));
            }
        }
        Ok(outcomes)
    }
}

/// Returns the key of a case among recorded outcomes.
pub(crate) fn hash_case_id(id: &str) -> u64 {
    let (base, suffix) = id.split_at(without_kernel(id).len());
    stable_hash(base, stable_hash(suffix, 0))
}

/// Notes that the results of `op` are stale, unless that is known already.
fn add_stale(stale: &mut BTreeMap<&'static str, Stale>, op: &'static OpInfo, verdict: &Verdict, why: &str) {
    stale.entry(op.name()).or_insert_with(|| Stale {
        backend: verdict.backend.to_string(),
        entry: format!("results of {}", op.name()),
        why: format!("{why}; `baseline` records them"),
    });
}

/// The state of one run's comparison with [`RecordedResults`].
pub(crate) struct RegressionCheck {
    recorded: RecordedResults,
    /// The operator of the latest verdict, and its recorded outcomes.
    loaded: Option<(&'static str, OutcomesById)>,
    /// Regressions that one case shows, by operator and kind.
    certain: BTreeMap<(&'static str, RegressionKind), Changes>,
    /// The other changes, by operator, kind and part of the id.
    uncertain: BTreeMap<(&'static str, RegressionKind, String), Changes>,
    stale: BTreeMap<&'static str, Stale>,
    /// Under another seed, the cases whose outcomes differ from the recorded ones.
    changed_ids: Vec<String>,
    /// Whether the verdicts are those of `changed_ids` at the recorded seed, which no report shows.
    is_confirming: bool,
}

impl RegressionCheck {
    pub fn new(recorded: RecordedResults) -> Self {
        RegressionCheck {
            recorded,
            loaded: None,
            certain: BTreeMap::new(),
            uncertain: BTreeMap::new(),
            stale: BTreeMap::new(),
            changed_ids: Vec::new(),
            is_confirming: false,
        }
    }

    /// Returns the ids of the cases to run again at [`RECORDED_SEED`], whose verdicts are to be added next.
    pub fn start_confirmation(&mut self) -> Vec<String> {
        self.is_confirming = true;
        std::mem::take(&mut self.changed_ids)
    }

    fn find_outcome(&mut self, op: &'static OpInfo, verdict: &Verdict) -> Option<RecordedOutcome> {
        if self.recorded.sections.is_empty() {
            return None;
        }
        self.loaded.take_if(|(name, _)| *name != op.name());
        let (_, outcomes) = self.loaded.get_or_insert_with(|| {
            let outcomes = self.recorded.load_outcomes(op).unwrap_or_else(|why| {
                add_stale(&mut self.stale, op, verdict, &why);
                OutcomesById::new()
            });
            (op.name(), outcomes)
        });
        // The suite has few operators, and another seed has cases that the recorded one lacks.
        let must_be_recorded =
            self.recorded.has_recorded_data && self.recorded.sections.contains(&Section::Quick);
        if must_be_recorded && outcomes.is_empty() && verdict.failure.is_some() && verdict.reason.is_some() {
            add_stale(
                &mut self.stale,
                op,
                verdict,
                "the operator has known failures but no recorded results",
            );
        }
        outcomes.get(&hash_case_id(&verdict.id)).copied()
    }

    /// Returns the kind of regression that this case alone shows. `entry` is the one that covers its failure.
    pub fn add(
        &mut self,
        op: &'static OpInfo,
        verdict: &Verdict,
        entry: Option<&Entry>,
    ) -> Option<RegressionKind> {
        let before = self.find_outcome(op, verdict)?;
        let after = RecordedOutcome::from_verdict(verdict);
        let is_new_finding = verdict.failure.is_some() && entry.is_none() && !self.is_confirming;
        // An entry for a processor feature speaks of kernels that the recording did not run.
        let is_unrecorded_kernel =
            !self.recorded.has_recorded_processor && entry.is_some_and(Entry::selects_by_feature);
        if before == after || is_new_finding || is_unrecorded_kernel {
            return None;
        }
        let worse = before.find_regression(after);
        let better = after.find_regression(before);
        if !self.recorded.has_recorded_data && !self.is_confirming {
            if worse.or(better).is_some() {
                self.changed_ids.push(verdict.id.clone());
            }
            return None;
        }
        if let Some(kind) = worse.filter(|&kind| self.is_certain(kind, entry)) {
            let changes =
                self.certain.entry((op.name(), kind)).or_insert_with(|| Changes::new(verdict, kind, ""));
            changes.add_worse(verdict, entry);
            return Some(kind);
        }
        // The parts are the operator, the dtype, the variant, each hazard and the kernel.
        for part in verdict.id.split(['/', '+', '@']) {
            if let Some(kind) = worse {
                self.get_uncertain_changes(op, verdict, kind, part).add_worse(verdict, entry);
            }
            if let Some(kind) = better {
                self.get_uncertain_changes(op, verdict, kind, part).better_count += 1;
            }
        }
        None
    }

    fn get_uncertain_changes(
        &mut self,
        op: &'static OpInfo,
        verdict: &Verdict,
        kind: RegressionKind,
        id_part: &str,
    ) -> &mut Changes {
        self.uncertain
            .entry((op.name(), kind, id_part.into()))
            .or_insert_with(|| Changes::new(verdict, kind, id_part))
    }

    fn is_certain(&self, kind: RegressionKind, entry: Option<&Entry>) -> bool {
        let is_reproducible = self.recorded.has_recorded_processor
            && kind != RegressionKind::MissedBound
            && !entry.is_some_and(|entry| entry.varies);
        kind.is_lost_coverage() || is_reproducible
    }

    pub fn finish(self) -> Comparison {
        let uncertain =
            self.uncertain.into_iter().filter(|((op, kind, _), _)| !self.certain.contains_key(&(op, *kind)));
        Comparison {
            uncertain: uncertain.map(|(_, changes)| changes).collect(),
            certain: self.certain.into_values().filter_map(|changes| changes.worse).collect(),
            stale: self.stale.into_values().collect(),
        }
    }
}

/// How a run differs from the recorded results.
#[derive(Default)]
pub(crate) struct Comparison {
    /// The regressions that single cases show, one for each operator and kind.
    pub certain: Vec<Regression>,
    /// The other changes, which are for [`list_significant`] to judge.
    pub uncertain: Vec<Changes>,
    /// The operators whose results are missing or cannot be read.
    pub stale: Vec<Stale>,
}

/// Returns one regression for each backend, operator and kind that has too many changes for the worse.
pub(crate) fn list_significant<'a>(changes: impl IntoIterator<Item = &'a Changes>) -> Vec<Regression> {
    let mut regressions = BTreeMap::new();
    for regression in changes.into_iter().filter_map(Changes::find_regression) {
        regressions.entry((&regression.backend, &regression.op, regression.change)).or_insert(regression);
    }
    regressions.into_values().cloned().collect()
}

#[test]
fn sign_test_gives_the_binomial_tail() {
    for (worse_count, better_count, expected) in
        [(20, 0, 0.5_f64.powi(20)), (3, 1, 5.0 / 16.0), (8, 2, 56.0 / 1024.0)]
    {
        let actual = compute_sign_test(worse_count, better_count);
        assert!((actual / expected - 1.0).abs() < 1e-12, "{worse_count} to {better_count}: {actual}");
    }
    let balanced = compute_sign_test(5001, 5000);
    assert!((balanced - 0.5).abs() < 1e-6, "{balanced}");
}
