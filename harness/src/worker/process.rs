//! The supervisor's side: starts a worker, watches it, and replaces it when it dies.

use std::{
    io::{Read, Write},
    os::{fd::AsRawFd, unix::process::CommandExt},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use opconform_samples::Tensor;

use super::{
    BACKEND_VARIABLE, Batch, Cases, MARKER_VARIABLE, Order, Reply, Settings, Source, TimeoutTracker,
    marker::Marker,
    server::{Server, frame},
    tree::ProcessTree,
};
use crate::{
    Adapter, Conventions, Failure, Library, Outcome, Phase, Suite, Symptom,
    case::{Case, Given},
    interrupt::is_interrupted,
    outcome::Record,
};

pub(super) const GREETING: &[u8] = b"\0opconform worker\0";
/// How much of a dead worker's stderr is kept.
const TAIL: usize = 2000;
/// How many times the time limit a worker gets for starting, and for the harness's own work.
const PATIENCE: u32 = 12;
/// After this many deaths in a row, the backend is checked for any sign of life.
const DEATHS: usize = 8;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// For one call into the backend.
    pub time: Duration,
    pub in_process: bool,
}

pub(crate) struct Process {
    child: Child,
    marker: Marker,
    received: Vec<u8>,
    greeted: bool,
    stderr: Vec<u8>,
    tree: ProcessTree,
    /// Its resident memory once the library had started.
    at_rest: u64,
}

impl Process {
    fn spawn(adapter: &Adapter) -> std::io::Result<(Process, tempfile::TempPath)> {
        let (file, path) = tempfile::NamedTempFile::new()?.into_parts();
        let marker = Marker::map(&file)?;
        let mut command = Command::new(std::env::current_exe()?);
        command.env(BACKEND_VARIABLE, adapter.name).env(MARKER_VARIABLE, &path);
        command.envs(adapter.env.iter().copied().filter(|(name, _)| std::env::var_os(name).is_none()));
        // Libraries that capture a backtrace in each error would be slow, and their messages noisy.
        command.env("RUST_BACKTRACE", "0").env("RUST_LIB_BACKTRACE", "0");
        // In a group of its own, it is spared a Ctrl-C and can be ended with all that it started.
        let child = command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        Ok((
            Process {
                tree: ProcessTree::new(child.id())?,
                child,
                marker,
                received: Vec::new(),
                greeted: false,
                stderr: Vec::new(),

                at_rest: 0,
            },
            path,
        ))
    }

    /// Waits a moment for output, and takes it. Gives whether stdout is still open, and whether stderr had any.
    fn pump(&mut self, milliseconds: i32) -> (bool, bool) {
        let (Some(stdout), Some(stderr)) = (&mut self.child.stdout, &mut self.child.stderr) else {
            return (false, false);
        };
        let mut ready = [stdout.as_raw_fd(), stderr.as_raw_fd()].map(|fd| libc::pollfd {
            fd,
            events: libc::POLLIN,
            revents: 0,
        });
        // SAFETY: `ready` holds two initialised entries.
        unsafe { libc::poll(ready.as_mut_ptr(), 2, milliseconds) };
        let mut buffer = [0; 1 << 16];
        let mut take = |stream: &mut dyn Read, into: &mut Vec<u8>| {
            let length = stream.read(&mut buffer).unwrap_or(0);
            into.extend_from_slice(&buffer[..length]);
            length > 0
        };
        let spoke = ready[1].revents != 0 && take(stderr, &mut self.stderr);
        self.stderr.drain(..self.stderr.len().saturating_sub(TAIL));
        (ready[0].revents == 0 || take(stdout, &mut self.received), spoke)
    }

    fn reply(&mut self) -> Option<Result<Reply, String>> {
        if !self.greeted {
            let start = self.received.windows(GREETING.len()).position(|window| window == GREETING)?;
            self.received.drain(..start + GREETING.len());
            self.greeted = true;
        }
        let (length, rest) = self.received.split_first_chunk()?;
        let length = u64::from_le_bytes(*length) as usize;
        let reply = postcard::from_bytes(rest.get(..length)?).map_err(|error| error.to_string());
        self.received.drain(..8 + length);
        Some(reply)
    }

    fn wait(&mut self, time: Duration, memory: u64) -> Result<Reply, Failure> {
        let (mut tick, mut since, mut measured) = (self.marker.tick(), Instant::now(), Instant::now());
        let mut has_exited = false;
        let (symptom, why) = loop {
            let received_length = self.received.len();
            match self.reply() {
                Some(Ok(reply)) => return Ok(reply),
                Some(Err(error)) => {
                    break (Symptom::Crash, Some(format!("the worker's reply is corrupt: {error}")));
                }
                None if is_interrupted() || !self.pump(10).0 => break (Symptom::Crash, None),
                // Something that it started is holding its output open, and all that it wrote has been read.
                None if has_exited && self.received.len() == received_length => break (Symptom::Crash, None),
                None => {}
            }
            let limit = if self.marker.phase() == Phase::Reference {
                time.max(Duration::from_secs(10)) * PATIENCE
            } else {
                time
            };
            if self.marker.tick() != tick {
                (tick, since) = (self.marker.tick(), Instant::now());
            } else if since.elapsed() > limit {
                break (Symptom::Timeout, Some(format!("no answer in {} s", limit.as_secs_f32())));
            } else if measured.elapsed() > Duration::from_millis(20) {
                measured = Instant::now();
                if self.tree.measure_memory() > memory {
                    break (
                        Symptom::Crash,
                        Some(format!("it outgrew the limit of {} MiB of memory", memory >> 20)),
                    );
                }
                has_exited = !matches!(self.child.try_wait(), Ok(None));
            }
        };
        self.tree.kill();
        let status = self
            .child
            .wait()
            .map_or_else(|error| error.to_string(), |status| format!("the process ended ({status})"));
        Err(Failure {
            phase: self.marker.phase(),
            ..Failure::new(symptom, why.unwrap_or(status) + &self.last_words())
        })
    }

    /// The end of stderr, to follow a message.
    fn last_words(&mut self) -> String {
        (0..100).take_while(|_| self.pump(0).1).count();
        let text = String::from_utf8_lossy(&self.stderr);
        if text.trim().is_empty() { String::new() } else { format!("\n{}", text.trim()) }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            self.tree.kill();
            let _ = self.child.wait();
        }
    }
}

enum Link<'a> {
    Process(Box<Process>),
    Local(Box<Server<'a>>),
}

/// One backend in one process at a time, started when it is needed.
pub(crate) struct Worker<'a> {
    suite: &'a Suite,
    backend: &'static str,
    limits: Limits,
    cases: Cases<'a>,
    link: Option<Link<'a>>,
    deaths: usize,
    /// How many of its processes have died or been poisoned.
    pub lost: u64,
    last_measured: Instant,
}

impl<'a> Worker<'a> {
    pub fn new(suite: &'a Suite, backend: &'static str, limits: Limits, settings: Settings) -> Self {
        Worker {
            suite,
            backend,
            limits,
            cases: Cases::new(suite, settings),
            link: None,
            deaths: 0,
            lost: 0,
            last_measured: Instant::now(),
        }
    }

    /// Starts the backend. The error says why it is unavailable.
    pub fn start(&mut self) -> Result<(Library, Conventions), String> {
        let (link, reply) = if self.limits.in_process {
            let server = Server::start(self.suite, self.backend)?;
            let ready = server.ready();
            (Link::Local(Box::new(server)), ready)
        } else {
            let (mut process, _marker_file) = Process::spawn(self.suite.find_backend(self.backend)?)
                .map_err(|error| format!("cannot start a worker: {error}"))?;
            match process
                .wait(self.limits.time, self.cases.settings.memory)
                .map_err(|death| format!("it died while starting: {}", death.message))?
            {
                Reply::Unavailable(why) => return Err(why + &process.last_words()),
                reply => {
                    process.tree.scan();
                    process.at_rest = process.tree.measure_memory();
                    (Link::Process(Box::new(process)), reply)
                }
            }
        };
        self.link = Some(link);
        self.configure(self.cases.settings.clone());
        match reply {
            Reply::Ready(library, conventions) => Ok((library, *conventions)),
            _ => Err("the worker did not greet".into()),
        }
    }

    /// Gives up its process, for a worker on another thread to take over.
    pub fn detach(&mut self) -> Option<Box<Process>> {
        if let Some(Link::Process(process)) = self.link.take() { Some(process) } else { None }
    }

    #[must_use]
    pub fn attach(self, process: Option<Box<Process>>) -> Self {
        Worker { link: process.map(Link::Process), ..self }
    }

    pub fn configure(&mut self, settings: Settings) {
        self.cases = Cases::new(self.suite, settings.clone());
        if self.link.is_some() {
            let _ = self.ask(Order::Configure(Box::new(settings)));
        }
    }

    /// The reply, or how the worker died and on which case. The outer error ends the run.
    fn ask(&mut self, order: Order) -> Result<Result<Reply, (Failure, Option<usize>)>, String> {
        if is_interrupted() {
            return Err("interrupted".into());
        }
        if self.link.is_none() {
            self.start().map_err(|why| format!("the backend could not be started again: {why}"))?;
        }
        let result = match self.link.as_mut().ok_or("the backend died as it started")? {
            Link::Local(server) => Ok(server.obey(order)),
            Link::Process(process) => {
                process.marker.clear();
                process.stderr.clear();
                // A failed write shows up as the worker's death.
                let _ = process.child.stdin.as_mut().map(|stdin| stdin.write_all(&frame(&order)));
                process
                    .wait(self.limits.time, self.cases.settings.memory)
                    .map_err(|death| (death, process.marker.case()))
            }
        };
        if result.is_err() {
            self.lost += 1;
            self.link = None;
        }
        if is_interrupted() { Err("interrupted".into()) } else { Ok(result) }
    }

    /// Adds the records of a batch to `records`, in order. An error ends the run.
    pub fn run(
        &mut self,
        batch: &Batch,
        timeouts: Option<&TimeoutTracker>,
        records: &mut Vec<Record>,
    ) -> Result<(), String> {
        let mut range = batch.range.clone();
        while !range.is_empty() {
            let before = records.len();
            let remaining = Batch { source: batch.source.clone(), range: range.clone() };
            let abandoned_ops = timeouts.map(TimeoutTracker::list_abandoned_ops).unwrap_or_default();
            match self.ask(Order::Run(remaining, abandoned_ops))? {
                Ok(Reply::Records { records: mut new, next, poisoned }) => {
                    self.tidy(new.last_mut(), poisoned);
                    timeouts.inspect(|timeouts| timeouts.add(&new));
                    records.append(&mut new);
                    range.start = next;
                }
                Err((death, Some(place))) => {
                    // The records before it died with the worker.
                    self.run(
                        &Batch { source: batch.source.clone(), range: range.start..place },
                        timeouts,
                        records,
                    )?;
                    records.push(
                        match (death.phase != Phase::Reference)
                            .then(|| self.cases.make(&batch.source, place))
                            .flatten()
                        {
                            Some(Ok(case)) => self.cases.record(case, death.into()),
                            _ => self.cases.unmade(&batch.source, place, death.into()),
                        },
                    );
                    timeouts.inspect(|timeouts| timeouts.add(&records[records.len() - 1..]));
                    range.start = place + 1;
                }
                Err((death, None)) => {
                    return Err(format!("the worker died between cases: {}", death.message));
                }
                Ok(_) => return Err("the worker gave the wrong reply".into()),
            }
            self.count_deaths(&batch.source, &records[before..])?;
        }
        Ok(())
    }

    /// Replaces a worker that is poisoned, or so large that an innocent case would take it over the limit.
    fn tidy(&mut self, last: Option<&mut Record>, poisoned: bool) {
        let mut bloated = false;
        if let Some(Link::Process(process)) = &mut self.link {
            if let Some(Outcome::Fail(failure)) = last.map(|record| &mut record.outcome).filter(|_| poisoned)
            {
                failure.message += &process.last_words();
            }
            if self.last_measured.elapsed() > Duration::from_millis(100) {
                bloated =
                    process.tree.measure_memory() > process.at_rest.midpoint(self.cases.settings.memory);
                self.last_measured = Instant::now();
            }
        }
        self.lost += u64::from(poisoned);
        if poisoned || bloated {
            self.link = None;
        }
    }

    fn count_deaths(&mut self, source: &Source, new: &[Record]) -> Result<(), String> {
        let died = |record: &Record| record.failure().is_some_and(|failure| failure.symptom.is_death());
        let ran = |record: &&Record| !matches!(record.outcome, Outcome::Skip(_));
        if matches!(source, Source::Probes(_)) {
            return Ok(());
        }
        new.iter()
            .filter(ran)
            .for_each(|record| self.deaths = if died(record) { self.deaths + 1 } else { 0 });
        if self.deaths < DEATHS {
            return Ok(());
        }
        self.deaths = 0;
        let mut deaths = 0;
        for op in self.suite.ops() {
            let Some(case) = Case::build_default(op) else { continue };
            match Some(self.probe(case.given())?).filter(|record| ran(&record)) {
                Some(record) if !died(&record) => return Ok(()),
                Some(_) => deaths += 1,
                None => {}
            }
            if deaths == DEATHS {
                break;
            }
        }
        let last = new.iter().rev().find_map(Record::failure).map_or("", |failure| &failure.message);
        Err(format!("the backend dies on everything, even the plainest calls of other operators: {last}"))
    }

    /// Runs one case that no filter applies to.
    pub fn probe(&mut self, given: Given) -> Result<Record, String> {
        let mut records = Vec::new();
        self.run(&Batch { source: Source::Probes([given].into()), range: 0..1 }, None, &mut records)?;
        records.pop().ok_or_else(|| "the worker gave no record".into())
    }

    /// What the backend gives for a case, if that can be read.
    pub fn outputs(&mut self, given: Given) -> Vec<Tensor> {
        let Ok(Ok(Reply::Outputs { tensors, poisoned })) = self.ask(Order::Inspect(given)) else {
            return Vec::new();
        };
        self.tidy(None, poisoned);
        tensors
    }

    /// A program in the library's own terms that shows a failure.
    pub fn reproduction(&mut self, given: Given, failure: &Failure) -> Option<String> {
        if let Ok(Ok(Reply::Program(program))) = self.ask(Order::Reproduce(given, Box::new(failure.clone())))
        {
            program
        } else {
            None
        }
    }
}
