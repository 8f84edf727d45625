//! Runs cases on backends, and turns their records into events.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::{Arc, Mutex, mpsc},
    time::{Duration, Instant},
};

use anyhow::Result;
use opconform_opinfo::Tier;

use crate::{
    Suite,
    case::{Check, Given, without_kernel},
    case_file,
    coverage::{CoverageCheck, Named},
    event::{Changes, Event, FORMAT, Finding, Header, Stale, Started, Summary, Uncompared, Verdict},
    expect::{Charge, Entry, RECORDED_SEED, RegressionCheck, Section, list_significant},
    finding::Group,
    interrupt::is_interrupted,
    outcome::Record,
    report::Reporter,
    target::{Target, WitnessResult},
    triage::{Triage, subject},
    worker::{Batch, Cases, Kernels, Limits, Settings, Source, TimeoutTracker, Worker},
};

/// Enough to make a pipe's round trip small beside the work, and few enough to lose little in a crash.
const BATCH: usize = 256;
/// How many more batches may be done while the report waits for one of long cases.
const AHEAD: usize = 128;
/// A fuzz run whose filters reject this many batches in a row will never find a case.
const BARREN: usize = 200;

/// Which cases to run.
#[derive(Clone)]
pub(crate) enum Work {
    /// The plans of the operators at these places.
    Catalogue(Vec<usize>),
    Fuzz {
        ops: Vec<usize>,
        cases: Option<u64>,
        time: Option<Duration>,
    },
    /// These cases, and the files that they come from.
    Given(Vec<Given>, Vec<PathBuf>),
}

impl Work {
    /// How many fuzzed calls of each operator `cargo test` runs, and so `baseline` too.
    const SHORT_FUZZ_COUNT: u64 = 200;

    /// Returns the short fuzz run of the operators at `op_indices`.
    pub fn fuzz_briefly(op_indices: Vec<usize>) -> Work {
        Work::Fuzz {
            cases: Some(Work::SHORT_FUZZ_COUNT * op_indices.len() as u64),
            ops: op_indices,
            time: None,
        }
    }

    /// Returns the sections of recorded results that its cases may be from.
    pub fn list_sections(&self, tier: Tier) -> Vec<Section> {
        match self {
            Work::Catalogue(_) if tier == Tier::Quick => vec![Section::Quick],
            Work::Given(_, files) if files.iter().any(|file| file == case_file::LLM_PATH) => {
                vec![Section::Llm]
            }
            Work::Given(_, files) if !files.is_empty() => Vec::new(),
            Work::Catalogue(_) | Work::Given(..) => vec![Section::Quick, Section::Full],
            Work::Fuzz { .. } => Vec::new(),
        }
    }
}

/// How to run them.
#[derive(Clone)]
pub(crate) struct Options {
    pub settings: Settings,
    pub limits: Limits,
    pub jobs: Option<usize>,
    /// Whether known failures are shrunk too, and each cause gets a reproduction.
    pub explains: bool,
    /// How a user starts this program, and the options that a rerun must repeat.
    pub program: String,
    pub repeated: Vec<String>,
    /// The expectations files that were named, by backend. The one for all has no name.
    pub expectations: BTreeMap<String, String>,
    /// What must compare at least one case.
    pub named: Vec<Named>,
    /// Whether the backends were named too, so that `named` holds for each of them.
    pub has_named_backends: bool,
}

pub(crate) struct Run<'a, 'r> {
    suite: &'a Suite,
    options: &'r Options,
    work: &'r Work,
    reporter: &'r mut dyn Reporter,
    summary: Summary,
    coverage: CoverageCheck<'r>,
    regressions: Option<RegressionCheck>,
    /// The constraint that each invalid line of a case file breaks, where the line has no `expect`.
    unstated_violations: BTreeMap<&'r str, &'r str>,
    /// The ids of such lines that ran.
    invalid_lines: BTreeSet<&'r str>,
}

impl<'a: 'r, 'r> Run<'a, 'r> {
    /// Runs `work` on each target, and passes `reporter` every event from the first to the last.
    pub fn execute(
        suite: &'a Suite,
        options: &'r Options,
        work: &'r Work,
        targets: &mut [Target<'a>],
        unavailable: Vec<Started>,
        reporter: &'r mut dyn Reporter,
    ) -> Result<Summary> {
        let given = if let Work::Given(cases, _) = work { &cases[..] } else { &[] };
        let unstated_violations = given
            .iter()
            .filter_map(|case| Some((without_kernel(&case.id), case.unstated_violation.as_deref()?)))
            .collect();
        let backends = targets.iter().map(|target| options.has_named_backends.then_some(target.adapter.name));
        let run = Run {
            suite,
            options,
            work,
            reporter,
            summary: Summary::default(),
            coverage: CoverageCheck::new(&options.named, backends),
            regressions: None,
            unstated_violations,
            invalid_lines: BTreeSet::new(),
        };
        run.run_targets(targets, unavailable)
    }

    fn emit(&mut self, event: Event) -> Result<()> {
        self.summary.add(&event);
        self.reporter.event(&event)
    }

    fn build_header(&self, targets: &[Target], unavailable: Vec<Started>) -> Header {
        let Settings { seed, tier, shard, filter, most_elements, .. } = &self.options.settings;
        let what = match self.work {
            Work::Catalogue(ops) | Work::Fuzz { ops, .. } => {
                ops.iter().map(|&op| self.suite.ops()[op].name()).collect::<String>()
            }
            Work::Given(cases, _) => cases.iter().map(|case| case.id.as_str()).collect(),
        };
        let selection = opconform_samples::stable_hash(
            &format!("{what}{filter:?}{most_elements:?}"),
            u64::from(matches!(self.work, Work::Fuzz { .. })),
        );
        let has_whole_operators = matches!(self.work, Work::Catalogue(_))
            && most_elements.is_none()
            && filter.dtypes.is_empty()
            && filter.tags().next().is_none()
            && [Check::Forward, Check::Gradient].into_iter().all(|check| filter.allows_check(check));
        let started = targets.iter().map(|target| target.describe(!self.options.has_named_backends));
        Header {
            format: FORMAT,
            opconform: env!("CARGO_PKG_VERSION").into(),
            seed: *seed,
            tier: *tier,
            shard: *shard,
            selection: format!("{selection:016x}"),
            has_whole_operators,
            backends: started.chain(unavailable).collect(),
        }
    }

    fn run_targets(mut self, targets: &mut [Target<'a>], unavailable: Vec<Started>) -> Result<Summary> {
        self.emit(Event::Run(self.build_header(targets, unavailable)))?;
        let mut findings = Vec::new();
        for target in targets.iter_mut().take_while(|_| !is_interrupted()) {
            let name = target.adapter.name;
            if let Err(why) = self.run_target(target)? {
                self.summary.stopped = Some(format!("{name}: {why}"));
            }
            findings
                .extend(target.findings.groups().map(|group| self.finding(group, name, &mut target.worker)));
            for (entry, group) in &target.known.0 {
                self.emit(Event::Known(Finding {
                    entry: entry.clone(),
                    ..self.finding(group, name, &mut target.worker)
                }))?;
            }
        }
        if is_interrupted() {
            self.summary.stopped = Some("interrupted".into());
        }
        self.report_uncompared()?;
        findings.sort_by(|a, b| a.rank(b));
        findings.into_iter().try_for_each(|finding| self.emit(Event::Finding(finding)))?;
        let summary = self.summary.close(is_interrupted());
        self.reporter.event(&Event::Summary(summary.clone()))?;
        Ok(summary)
    }

    /// The outer error is the reporter's; the inner one says why this backend's run is incomplete.
    fn run_target(&mut self, target: &mut Target<'a>) -> Result<Result<(), String>> {
        let recorded = target.find_recorded_results(self.work.list_sections(target.settings.tier));
        if let (Some(recorded), Work::Catalogue(op_indices)) = (&recorded, self.work) {
            for op in op_indices.iter().map(|&index| self.suite.ops()[index].name()) {
                let lost = recorded.find_lost_kernels(target.adapter.name, op, &target.adapter.kernels);
                lost.into_iter().try_for_each(|regression| self.emit(Event::Regression(regression)))?;
            }
        }
        self.regressions = recorded.map(RegressionCheck::new);
        if let Some(devices) = target.expectations.find_unmatched_devices(&target.library) {
            let why = format!(
                "they are for the device `{}`, and this is `{}`; `baseline` records them for this one",
                devices.join("`, `"),
                target.library.device
            );
            self.emit(Event::Stale(Stale {
                backend: target.adapter.name.into(),
                entry: "results".into(),
                why,
            }))?;
        }

        let timeouts = TimeoutTracker::new(self.suite, target.expectations.clone());
        let mut result = self.run_witnesses(target, &timeouts)?;
        if let Work::Catalogue(op_indices) | Work::Fuzz { ops: op_indices, .. } = self.work
            && target.settings.filter.allows_check(Check::Error)
        {
            result = result.and_then(|()| target.find_blanket_refusals(op_indices));
        }
        if result.is_ok() {
            result = self.cases(target, &timeouts)?;
        }
        if result.is_ok() {
            result = self.confirm_changes(target, &timeouts);
        }

        self.report_regressions(target.adapter.name)?;
        let abandoned: Vec<&str> =
            timeouts.list_abandoned_ops().into_iter().map(|index| self.suite.ops()[index].name()).collect();
        if result.is_ok() && !abandoned.is_empty() {
            result = Err(format!(
                "the remaining cases of `{}` were not run, after repeated timeouts; a `skip` entry leaves out \
                 those that hang",
                abandoned.join("`, `")
            ));
        }
        Ok(result)
    }

    fn report_regressions(&mut self, backend: &str) -> Result<()> {
        let mut comparison = self.regressions.take().map(RegressionCheck::finish).unwrap_or_default();
        for regression in &mut comparison.certain {
            regression.rerun = self.command("run", &regression.id, backend, RECORDED_SEED);
        }
        // One case does not show these, so the command runs the whole operator.
        for regression in comparison.uncertain.iter_mut().filter_map(|changes| changes.worse.as_mut()) {
            let tier = if self.options.settings.tier == Tier::Quick { "quick" } else { "full" };
            let words = ["run", "--op", &regression.op, "--tier", tier].map(String::from);
            regression.rerun = self.format_command(words.into(), backend, RECORDED_SEED);
        }
        let significant = list_significant(&comparison.uncertain);
        let is_reported = |changes: &Changes| {
            significant.iter().any(|own| (&own.op, own.change) == (&changes.op, changes.change))
        };
        comparison.uncertain.retain(|changes| self.options.settings.shard.is_some() && !is_reported(changes));
        (comparison.stale.into_iter().map(Event::Stale))
            .chain(comparison.certain.into_iter().chain(significant).map(Event::Regression))
            .chain(comparison.uncertain.into_iter().map(Event::Changes))
            .try_for_each(|event| self.emit(event))
    }

    /// Runs each case whose outcome under another seed differs from its recorded one again, at the recorded seed.
    fn confirm_changes(&mut self, target: &mut Target<'a>, timeouts: &TimeoutTracker) -> Result<(), String> {
        let Some(check) = &mut self.regressions else { return Ok(()) };
        for ids in check.start_confirmation().chunks(BATCH) {
            let batch = Batch { source: Source::Recorded(ids.into()), range: 0..ids.len() };
            let mut records = Vec::new();
            target.worker.run(&batch, Some(timeouts), &mut records)?;
            for record in records {
                let entry =
                    Charge::of(self.suite, &record).and_then(|charge| target.expectations.covering(charge));
                let op = self.suite.ops()[record.op];
                check.add(op, &Verdict::new(self.suite, target.adapter.name, record, entry), entry);
            }
        }
        Ok(())
    }

    fn report_uncompared(&mut self) -> Result<()> {
        for id in std::mem::take(&mut self.invalid_lines) {
            let violation = self.unstated_violations[id];
            self.emit(Event::Uncompared(Uncompared {
                backend: None,
                subject: format!("case `{id}`"),
                why: format!("the call is invalid: {violation}. Correct it, or add \"expect\": \"error\""),
                left_to_other_shards: false,
            }))?;
        }
        if self.summary.stopped.is_some() {
            return Ok(());
        }
        let events = self.coverage.list_uncompared(self.options.settings.shard.is_some());
        events.into_iter().try_for_each(|event| self.emit(Event::Uncompared(event)))
    }

    fn finding(&self, group: &Group, backend: &str, worker: &mut Worker) -> Finding {
        let (case, explains) = (&group.shrunk.case, self.options.explains && !is_interrupted());
        let reproduction = explains.then(|| {
            worker.reproduction(case.given(), &group.shrunk.failure).unwrap_or_else(|| case_file::line(case))
        });
        Finding {
            reproduction,
            ..group.event(backend, |verb, id| self.command(verb, id, backend, self.options.settings.seed))
        }
    }

    /// The command line that applies `verb` to one case.
    fn command(&self, verb: &str, id: &str, backend: &str, seed: u64) -> String {
        let files = if let Work::Given(_, files) = self.work { &files[..] } else { &[] };
        let files = files.iter().map(|file| file.to_string_lossy().into_owned());
        let words: Vec<String> = match verb {
            "explain" => ["explain".into(), id.into()]
                .into_iter()
                .chain(files.flat_map(|file| ["--file".into(), file]))
                .collect(),
            _ if files.len() > 0 => {
                ["replay".into()].into_iter().chain(files).chain(["--case".into(), id.into()]).collect()
            }
            _ => vec!["run".into(), "--case".into(), id.into()],
        };
        self.format_command(words, backend, seed)
    }

    /// Returns the command line that starts with `words`, with the options that a rerun must repeat.
    fn format_command(&self, mut words: Vec<String>, backend: &str, seed: u64) -> String {
        words.extend(["--backend".into(), backend.into()]);
        if let Some(path) = self.options.expectations.get(backend).or(self.options.expectations.get("")) {
            words.extend(["--expectations".into(), path.clone()]);
        }
        if seed != 0 {
            words.extend(["--seed".into(), seed.to_string()]);
        }
        words.extend(self.options.repeated.iter().cloned());
        format!(
            "{} {}",
            self.options.program,
            shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
        )
    }

    /// The outer error is the reporter's; the inner one ends this backend's run.
    fn run_witnesses(
        &mut self,
        target: &mut Target<'a>,
        timeouts: &TimeoutTracker,
    ) -> Result<Result<(), String>> {
        let Work::Catalogue(ops) = self.work else { return Ok(Ok(())) };
        let is_selected =
            |entry: &&Entry| ops.iter().any(|&op| entry.cause.selector.names(self.suite.ops()[op].name()));
        let entries: Vec<Entry> = target.expectations.entries.iter().filter(is_selected).cloned().collect();
        for entry in &entries {
            let Some(witness) = &entry.witness else { continue };
            if timeouts
                .list_abandoned_ops()
                .iter()
                .any(|&index| self.suite.ops()[index].name() == witness.op.name())
            {
                continue;
            }
            match target.run_witness(entry, witness, Some(timeouts)) {
                Ok(WitnessResult::Confirmed(witness)) => self.emit(Event::Witness(*witness))?,
                Ok(WitnessResult::Stale(why)) => self.emit(Event::Stale(Stale {
                    backend: target.adapter.name.into(),
                    entry: entry.name.clone(),
                    why: format!("{why}. Remove or correct the entry"),
                }))?,
                Err(why) => return Ok(Err(why)),
            }
        }
        Ok(Ok(()))
    }

    fn batches(&self, kernels: &'r Kernels) -> Box<dyn Iterator<Item = Batch> + Send + 'r> {
        let (suite, tier) = (self.suite, self.options.settings.tier);
        let split = |source: Source, count: usize| {
            (0..count)
                .step_by(BATCH)
                .map(move |start| Batch { source: source.clone(), range: start..count.min(start + BATCH) })
        };
        match self.work {
            Work::Catalogue(ops) => Box::new(ops.iter().flat_map(move |&op| {
                let info = suite.ops()[op];
                split(Source::Planned(op), info.plan(tier).len() * kernels.count(info.name()))
            })),
            Work::Fuzz { ops, .. } => Box::new(split(Source::Fuzzed(ops.clone()), usize::MAX - BATCH)),
            Work::Given(cases, files) => Box::new(cases.chunks(BATCH).map(move |chunk| {
                let on_each = |case: &Given| {
                    let is_open = !files.is_empty() && without_kernel(&case.id) == case.id;
                    let on = |nth| Given { id: kernels.id(&case.op, case.id.clone(), nth), ..case.clone() };
                    (0..if is_open { kernels.count(&case.op) } else { 1 }).map(on).collect::<Vec<_>>()
                };
                let all: Arc<[Given]> = chunk.iter().flat_map(on_each).collect();
                Batch { range: 0..all.len(), source: Source::Given(all) }
            })),
        }
    }

    fn cases(&mut self, target: &mut Target<'a>, timeouts: &TimeoutTracker) -> Result<Result<(), String>> {
        let (suite, name, limits, settings) =
            (self.suite, target.adapter.name, self.options.limits, target.settings.clone());
        let adapter = target.adapter;
        let alone = target.adapter.one_worker || limits.in_process || settings.tier == Tier::Stress;
        let jobs = self.options.jobs.unwrap_or_else(|| {
            if alone { 1 } else { std::thread::available_parallelism().map_or(1, usize::from) }
        });
        // The worker that has started goes to the first job, and shrinking starts its own when it must.
        let mut started = target.worker.detach();
        // Batches are handed out in order, each with a slot for its records, so jobs cannot reorder them.
        let (slots, ordered) = mpsc::sync_channel(AHEAD + 4 * jobs);
        let queue = Mutex::new(Some((self.batches(&adapter.kernels), slots)));
        std::thread::scope(|scope| {
            for _ in 0..jobs {
                let (queue, settings, process) = (&queue, settings.clone(), started.take());
                scope.spawn(move || {
                    let mut worker = Worker::new(suite, name, limits, settings).attach(process);
                    while let Some((batch, slot)) = next_batch(queue) {
                        let mut records = Vec::new();
                        let result = worker.run(&batch, Some(timeouts), &mut records);
                        let failed = result.is_err();
                        if slot.send((batch, records, result)).is_err() || failed {
                            break;
                        }
                    }
                });
            }
            self.consume(target, ordered)
        })
    }

    fn consume(
        &mut self,
        target: &mut Target<'a>,
        ordered: mpsc::Receiver<mpsc::Receiver<Done>>,
    ) -> Result<Result<(), String>> {
        let (limit, time) =
            if let Work::Fuzz { cases, time, .. } = self.work { (*cases, *time) } else { (None, None) };
        let (start, mut count, mut barren) = (Instant::now(), 0, 0);
        let mut maker = Cases::new(self.suite, target.settings.clone());
        for slot in ordered {
            let Ok((batch, records, result)) = slot.recv() else { return Ok(Err("a job panicked".into())) };
            barren =
                if records.is_empty() && matches!(batch.source, Source::Fuzzed(_)) { barren + 1 } else { 0 };
            for record in records {
                let verdict = self.verdict(target, record, &batch, &mut maker);
                self.emit(Event::Case(verdict))?;
                count += 1;
                if limit == Some(count) {
                    return Ok(Ok(()));
                }
            }
            if result.is_err()
                || is_interrupted()
                || barren == BARREN
                || time.is_some_and(|time| start.elapsed() >= time)
            {
                return Ok(result);
            }
        }
        Ok(Ok(()))
    }

    fn verdict(
        &mut self,
        target: &mut Target<'a>,
        record: Record,
        batch: &Batch,
        maker: &mut Cases,
    ) -> Verdict {
        let (suite, expectations) = (self.suite, &target.expectations);
        let charge = Charge::of(suite, &record);
        let entry = charge.and_then(|charge| expectations.covering(charge));
        if let Some(charge) = charge.filter(|_| entry.is_none() || self.options.explains) {
            let make = || Some(subject(suite, maker.remake(batch, &record.id)?, &record));
            let admits = |charge: Charge| {
                expectations.covering(charge).map(|entry| &entry.name) == entry.map(|entry| &entry.name)
            };
            let triage = Triage { suite, worker: &mut target.worker, admits: &admits };
            match entry {
                Some(entry) => target.known.add(&entry.name, &record.id, charge, make, triage),
                None => target.findings.add(&record.id, charge, make, triage),
            }
        }
        let op = suite.ops()[record.op];
        let mut verdict = Verdict::new(suite, target.adapter.name, record, entry);
        if let Some(kind) = self.regressions.as_mut().and_then(|check| check.add(op, &verdict, entry)) {
            verdict.set_regression(kind);
        }
        // Such a line is most likely mistyped, and its refusal compares none of the values that it was meant to.
        if let Some((&id, _)) = self.unstated_violations.get_key_value(without_kernel(&verdict.id)) {
            self.invalid_lines.insert(id);
            verdict.uninformative = verdict.failure.is_none() && !verdict.is_skip();
        }
        self.coverage.add(self.options.has_named_backends.then_some(target.adapter.name), &verdict);
        verdict
    }
}

type Done = (Batch, Vec<Record>, Result<(), String>);
type Queue<'a> =
    Mutex<Option<(Box<dyn Iterator<Item = Batch> + Send + 'a>, mpsc::SyncSender<mpsc::Receiver<Done>>)>>;

/// The next batch, with the slot for its records. The queue closes when either side is done.
fn next_batch(queue: &Queue) -> Option<(Batch, mpsc::SyncSender<Done>)> {
    let mut queue = queue.lock().ok()?;
    let (batches, slots) = queue.as_mut()?;
    let (slot, receiver) = mpsc::sync_channel(1);
    let next = batches.next().filter(|_| slots.send(receiver).is_ok());
    if next.is_none() {
        *queue = None;
    }
    Some((next?, slot))
}
