//! A backend that has started, with its expectations and its findings.

use crate::{
    Conventions, Library, Outcome, Suite, Symptom,
    case::Case,
    event::{Started, Verdict, Witness},
    expect::{Charge, Entry, Expectations, RecordedResults, Section},
    finding::{Findings, Known},
    outcome::Record,
    run::Options,
    suite::Adapter,
    worker::{Settings, TimeoutTracker, Worker},
};

/// The search for blanket refusals ends after this many crashes or timeouts, which the run itself reports.
const MAX_PROBE_DEATHS: usize = 2;

pub(crate) struct Target<'a> {
    pub suite: &'a Suite,
    pub adapter: &'a Adapter,
    pub library: Library,
    pub conventions: Conventions,
    pub expectations: Expectations,
    pub settings: Settings,
    pub worker: Worker<'a>,
    pub findings: Findings,
    pub known: Known,
}

/// What running an entry's witness showed.
pub(crate) enum WitnessResult {
    /// It fails as the entry says.
    Confirmed(Box<Witness>),
    /// It does not, for this reason.
    Stale(String),
}

impl<'a> Target<'a> {
    /// The error says why the backend is unavailable.
    pub fn start(
        suite: &'a Suite,
        adapter: &'a Adapter,
        mut expectations: Expectations,
        options: &Options,
    ) -> Result<Target<'a>, String> {
        let mut worker = Worker::new(suite, adapter.name, options.limits, options.settings.clone());
        let (library, conventions) = worker.start()?;
        expectations.narrow_to(&library);
        let settings = Settings {
            skips: expectations.skips(),
            kernels: adapter.kernels.clone(),
            ..options.settings.clone()
        };
        worker.configure(settings.clone());
        Ok(Target {
            suite,
            adapter,
            library,
            conventions,
            expectations,
            settings,
            worker,
            findings: Findings::default(),
            known: Known::default(),
        })
    }

    /// Returns its item in a run's header.
    pub fn describe(&self, is_default: bool) -> Started {
        let has_results = self.expectations.find_results(&self.library).is_some();
        Started {
            backend: self.adapter.name.into(),
            library: Some(self.library.clone()),
            unavailable: None,
            conventions: Some(self.conventions.clone()),
            is_default,
            lacks_results: !has_results
                && self.expectations.entries.iter().any(|entry| entry.witness.is_some()),
        }
    }

    /// Returns its recorded results for cases of these `sections`, if it has any.
    pub fn find_recorded_results(&self, sections: Vec<Section>) -> Option<RecordedResults> {
        let results = self.expectations.find_results(&self.library)?;
        Some(RecordedResults::new(results.clone(), &self.library, sections, self.settings.seed))
    }

    /// Runs `witness`, which is that of `entry`. An error ends the run.
    pub fn run_witness(
        &mut self,
        entry: &Entry,
        witness: &Case,
        timeouts: Option<&TimeoutTracker>,
    ) -> Result<WitnessResult, String> {
        let record = self.worker.probe(witness.given())?;
        timeouts.inspect(|timeouts| timeouts.add(std::slice::from_ref(&record)));
        let charge = Charge::of(self.suite, &record);
        let why = match &record.outcome {
            Outcome::Pass { .. } => "its witness passes".into(),
            Outcome::Skip(reason) => format!("its witness is skipped: {reason}"),
            Outcome::Fail(_) if charge.is_some_and(|charge| entry.cause.covers(charge)) => {
                let case = Verdict::new(self.suite, self.adapter.name, record, Some(entry));
                return Ok(WitnessResult::Confirmed(Box::new(Witness { entry: entry.name.clone(), case })));
            }
            Outcome::Fail(failure)
                if charge.is_some_and(|charge| entry.cause.covers_at_any_error(charge)) =>
            {
                format!("its witness's error is past the entry's limit: {}", failure.message)
            }
            Outcome::Fail(failure) => format!(
                "its witness fails in a way that the entry does not cover ({}): {}",
                failure.symptom.name(),
                failure.message
            ),
        };
        Ok(WitnessResult::Stale(why))
    }

    /// Makes the default call of each operator, and notes in the settings those that refuse it.
    pub fn find_blanket_refusals(&mut self, op_indices: &[usize]) -> Result<(), String> {
        let mut death_count = 0;
        for case in op_indices.iter().filter_map(|&index| Case::build_default(self.suite.ops()[index])) {
            let record: Record = self.worker.probe(case.given())?;
            let Some(failure) = record.failure() else { continue };
            if failure.symptom == Symptom::Refused {
                self.settings.blanket_refusals.insert(case.op.name().into(), failure.message.clone());
            }
            death_count += usize::from(failure.symptom.is_death());
            if death_count == MAX_PROBE_DEATHS {
                break;
            }
        }
        self.worker.configure(self.settings.clone());
        Ok(())
    }
}
