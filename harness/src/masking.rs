//! Measures what a backend's expectations would hide. Only this project's planted faults use it.
//!
//! The real backend runs an operator's quick tier once. A fault then replaces its result in each case that it
//! passed and that the fault changes, and the whole is held against the entries and the recorded results.

use std::collections::HashSet;

use opconform_opinfo::{OpInfo, Tier};

use crate::{
    Backend, Outcome, Suite, Tester,
    case::Case,
    cli,
    event::Verdict,
    execute::Session,
    expect::{
        Charge, Entry, Expectations, RECORDED_SEED, RecordedResults, RegressionCheck, Section, Skips,
        list_significant,
    },
    outcome::Record,
    run::Options,
    target::Target,
    worker::{Batch, Cases, Process, Settings, Source, Worker},
};

/// If this process was started as a worker, serves and exits. Call it first thing in `main`.
pub fn serve_if_asked(suite: Suite) -> Suite {
    suite.serve_if_asked()
}

/// What a fault does to a run.
pub enum FaultEffect {
    /// It makes no passing case clearly wrong.
    Harmless,
    /// It does, and the run fails.
    Caught,
    /// It does, first in the case `id`, which `entry` excuses, and the run passes.
    Masked { id: String, entry: String },
}

/// A backend that has started, with its own expectations.
pub struct BackendRun<'a> {
    suite: &'a Suite,
    backend: &'static str,
    options: Options,
    expectations: Expectations,
    /// The worker's process, between operators.
    process: Option<Box<Process>>,
    recorded: Option<RecordedResults>,
}

impl<'a> BackendRun<'a> {
    pub fn start(suite: &'a Suite, backend: &str, seed: u64) -> Result<Self, String> {
        let adapter = suite.find_backend(backend)?;
        let expectations = Expectations::load(suite, adapter.name, &adapter.expected, true)
            .map_err(|error| error.to_string())?;
        let mut options = cli::defaults("");
        options.settings.seed = seed;
        let mut target = Target::start(suite, adapter, expectations, &options)?;
        Ok(BackendRun {
            suite,
            backend: adapter.name,
            recorded: target.find_recorded_results(vec![Section::Quick]),
            process: target.worker.detach(),
            options: Options { settings: target.settings, ..options },
            expectations: target.expectations,
        })
    }

    /// Runs the quick tier of `op`.
    pub fn run_operator(&mut self, op: &'static OpInfo) -> Result<OperatorRun<'a>, String> {
        let seed = self.options.settings.seed;
        Ok(OperatorRun {
            suite: self.suite,
            backend: self.backend,
            expectations: self.expectations.clone(),
            recorded: self.recorded.clone(),
            results: self.run_at_seed(op, seed)?,
            results_at_recorded_seed: if seed == RECORDED_SEED {
                Vec::new()
            } else {
                self.run_at_seed(op, RECORDED_SEED)?
            },
        })
    }

    fn run_at_seed(&mut self, op: &'static OpInfo, seed: u64) -> Result<Vec<(Case, Record)>, String> {
        let settings = &Settings { seed, ..self.options.settings.clone() };
        let source = Source::Planned(self.suite.place_of(op.name()).ok_or("the suite lacks the operator")?);
        let range = 0..op.plan(Tier::Quick).len() * settings.kernels.count(op.name());
        let mut worker = Worker::new(self.suite, self.backend, self.options.limits, settings.clone())
            .attach(self.process.take());
        worker.configure(settings.clone());
        let mut records = Vec::new();
        worker.run(&Batch { source: source.clone(), range: range.clone() }, None, &mut records)?;
        self.process = worker.detach();

        let mut maker = Cases::new(self.suite, settings.clone());
        let cases = range.filter_map(|index| maker.make(&source, index)?.ok());
        let mut results: Vec<(Case, Record)> = cases.zip(records).collect();
        assert!(results.iter().all(|(case, record)| case.id == record.id), "each case has one record");
        // Any case may be the one that catches a fault, so the cheap ones go first.
        results.sort_by_key(|(case, _)| case.most_elements().max(1024));
        Ok(results)
    }
}

/// The real results of one operator.
pub struct OperatorRun<'a> {
    suite: &'a Suite,
    backend: &'static str,
    expectations: Expectations,
    recorded: Option<RecordedResults>,
    results: Vec<(Case, Record)>,
    /// Empty if `results` are of that seed.
    results_at_recorded_seed: Vec<(Case, Record)>,
}

fn is_native_pass(record: &Record) -> bool {
    matches!(record.outcome, Outcome::Pass { .. }) && !record.decomposed
}

impl OperatorRun<'_> {
    /// Returns whether the library has a kernel in which a fault could be.
    pub fn has_native_passes(&self) -> bool {
        self.results.iter().any(|(_, record)| is_native_pass(record))
    }

    /// Judges a case as a run would, with the fault of `tester` in place of a `real` pass that it turns into a failure.
    fn judge_case<B: Backend>(
        &self,
        tester: &mut Tester<B>,
        (case, real): &(Case, Record),
        regressions: &mut Option<RegressionCheck>,
    ) -> Option<FaultyCase<'_>> {
        let mut record = real.clone();
        let observed = is_native_pass(real).then(|| tester.observe(case, &Skips::default()));
        let mut is_near_bound = None;
        if let Some(observed) = observed
            && let Outcome::Fail(failure) = &observed.outcome
        {
            is_near_bound = Some(failure.is_near_bound());
            let traits = Some(Box::new(case.op.traits(&case.checked)));
            record = Record { outcome: observed.outcome, blame: observed.blame, traits, ..record };
        }
        let entry = Charge::of(self.suite, &record).and_then(|charge| self.expectations.covering(charge));
        let verdict = Verdict::new(self.suite, self.backend, record, entry);
        let regression = regressions.as_mut().and_then(|check| check.add(case.op, &verdict, entry));
        // What the real backend gets wrong by itself is no credit to the fault's detection.
        Some(FaultyCase { is_near_bound: is_near_bound?, entry, is_regression: regression.is_some() })
    }

    /// `tester` is the reference with the fault planted in it.
    pub fn apply_fault<B: Backend>(&self, tester: &mut Tester<B>) -> FaultEffect {
        let mut regressions = self.recorded.clone().map(RegressionCheck::new);
        let mut first_wrong = None;
        let mut fails_run = false;
        for result in &self.results {
            let Some(faulty) = self.judge_case(tester, result, &mut regressions) else { continue };
            fails_run |= faulty.entry.is_none() || faulty.is_regression;
            if !faulty.is_near_bound {
                first_wrong.get_or_insert((&result.0.id, faulty.entry));
            }
            if fails_run && first_wrong.is_some() {
                return FaultEffect::Caught;
            }
        }
        let Some((id, entry)) = first_wrong else { return FaultEffect::Harmless };

        let changed_ids: HashSet<String> =
            regressions.iter_mut().flat_map(RegressionCheck::start_confirmation).collect();
        for result in self.results_at_recorded_seed.iter().filter(|(case, _)| changed_ids.contains(&case.id))
        {
            self.judge_case(tester, result, &mut regressions);
        }
        let comparison = regressions.map(RegressionCheck::finish).unwrap_or_default();
        if !comparison.certain.is_empty() || !list_significant(&comparison.uncertain).is_empty() {
            return FaultEffect::Caught;
        }
        FaultEffect::Masked {
            id: id.clone(),
            entry: entry.map(|entry| entry.name.clone()).unwrap_or_default(),
        }
    }
}

/// A case that passed on the real backend, and fails with a fault.
struct FaultyCase<'a> {
    is_near_bound: bool,
    /// The entry that covers its failure.
    entry: Option<&'a Entry>,
    is_regression: bool,
}
