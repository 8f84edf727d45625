//! The worker's side: takes orders, and gives replies.

use std::{
    fs::File,
    io::{self, BufReader, Read, Write},
    os::fd::{AsFd, AsRawFd},
    time::{Duration, Instant},
};

use serde::{Serialize, de::DeserializeOwned};

use super::{
    BACKEND_VARIABLE, Batch, Cases, MARKER_VARIABLE, Order, Reply, Settings, Source,
    marker::{Marker, mark_case},
    tree::kill_group,
};
use crate::{
    Failure, Outcome, Phase, Suite, Symptom,
    case::Given,
    execute::{Session, backend_time, catch, script},
    outcome::Record,
};

/// A message is its length, then its bytes.
pub(super) fn frame(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = vec![0; 8];
    postcard::to_extend(message, &mut bytes).expect("messages serialise");
    let length = bytes.len() as u64 - 8;
    bytes[..8].copy_from_slice(&length.to_le_bytes());
    bytes
}

fn receive<T: DeserializeOwned>(input: &mut impl Read) -> io::Result<T> {
    let mut length = [0; 8];
    input.read_exact(&mut length)?;
    let mut bytes = vec![0; u64::from_le_bytes(length) as usize];
    input.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

pub(super) struct Server<'a> {
    suite: &'a Suite,
    session: Box<dyn Session>,
    cases: Cases<'a>,
}

impl<'a> Server<'a> {
    pub fn start(suite: &'a Suite, backend: &str) -> Result<Self, String> {
        let adapter = suite.find_backend(backend)?;
        let session = catch(|| (adapter.start)(suite))
            .unwrap_or_else(|panic| Err(format!("it panicked while starting: {panic}")))?;
        Ok(Server { suite, session, cases: Cases::new(suite, Settings::default()) })
    }

    pub fn ready(&self) -> Reply {
        Reply::Ready(self.session.library(), Box::new(self.session.conventions().clone()))
    }

    pub fn obey(&mut self, order: Order) -> Reply {
        let as_case = |given: Given| given.case(self.suite).ok();
        match order {
            Order::Configure(settings) => {
                self.cases = Cases::new(self.suite, *settings);
                Reply::Configured
            }
            Order::Run(batch, abandoned_ops) => self.run(batch, &abandoned_ops),
            Order::Inspect(given) => {
                let _ = as_case(given)
                    .map(|case| catch(|| self.session.observe(&case, &self.cases.settings.skips)));
                Reply::Outputs { tensors: self.session.last_outputs(), poisoned: self.session.is_poisoned() }
            }
            Order::Reproduce(given, failure) => {
                let script = as_case(given)
                    .and_then(|case| script(self.suite, &case, self.session.conventions(), &failure));
                Reply::Program(script.and_then(|script| self.session.reproduce(&script)))
            }
        }
    }

    fn run(&mut self, Batch { source, range }: Batch, abandoned_ops: &[usize]) -> Reply {
        let mut records = Vec::with_capacity(range.len());
        for place in range.clone() {
            if !abandoned_ops.is_empty() && abandoned_ops.contains(&self.cases.find_op_index(&source, place))
            {
                continue;
            }
            mark_case(place);
            records.extend(catch(|| self.one(&source, place)).unwrap_or_else(|panic| {
                let failure = Failure {
                    phase: Phase::Reference,
                    ..Failure::new(Symptom::Panic, format!("the operator's record panicked: {panic}"))
                };
                Some(self.cases.unmade(&source, place, failure.into()))
            }));
            if self.session.is_poisoned() {
                return Reply::Records { records, next: place + 1, poisoned: true };
            }
        }
        Reply::Records { records, next: range.end, poisoned: false }
    }

    fn one(&mut self, source: &Source, place: usize) -> Option<Record> {
        let start = self.cases.settings.timed.then(|| (Instant::now(), backend_time()));
        let case = match self.cases.make(source, place)? {
            Ok(case) => case,
            Err(reason) => return Some(self.cases.unmade(source, place, Outcome::Skip(reason))),
        };
        let Settings { skips, reruns, blanket_refusals, .. } = &self.cases.settings;
        if let Some(reason) = skips.for_case(&case) {
            return Some(self.cases.record(case, Outcome::Skip(reason)));
        }
        let (mut observed, mut varies) = (self.session.observe(&case, skips), false);
        for _ in 0..*reruns {
            if self.session.is_poisoned() {
                break;
            }
            let again = self.session.observe(&case, skips);
            varies |= again.outcome.name() != observed.outcome.name();
            if matches!(again.outcome, Outcome::Fail(_)) {
                observed = again;
            }
        }
        if let Outcome::Pass { uninformative, .. } = &mut observed.outcome
            && observed.refusal.is_some()
        {
            *uninformative = observed.refusal.as_ref() == blanket_refusals.get(case.op.name());
        }
        let seconds = start
            .map(|(start, before)| (start.elapsed().as_secs_f64(), (backend_time() - before).as_secs_f64()));
        Some(Record {
            seconds,
            decomposed: observed.decomposed,
            blame: observed.blame,
            varies,
            ..self.cases.record(case, observed.outcome)
        })
    }
}

/// Takes the standard streams for the protocol, so that whatever the library prints goes to stderr.
fn take_streams() -> io::Result<(File, File)> {
    let streams =
        (io::stdin().as_fd().try_clone_to_owned()?.into(), io::stdout().as_fd().try_clone_to_owned()?.into());
    let null = File::open("/dev/null")?;
    // SAFETY: all of these descriptors are open, and nothing else is using 0 and 1 yet.
    if unsafe { libc::dup2(null.as_raw_fd(), 0) < 0 || libc::dup2(2, 1) < 0 } {
        return Err(io::Error::last_os_error());
    }
    Ok(streams)
}

fn serve(suite: &Suite, backend: &str) -> io::Result<()> {
    let (input, mut output) = take_streams()?;
    let mut input = BufReader::new(input);
    // What the program printed before it got here is in the stream, and is skipped up to this.
    output.write_all(super::process::GREETING)?;
    Marker::map(
        &File::options()
            .read(true)
            .write(true)
            .open(std::env::var_os(MARKER_VARIABLE).unwrap_or_default())?,
    )?
    .adopt();
    // A hung worker would never see its input close.
    let parent = std::os::unix::process::parent_id();
    std::thread::spawn(move || {
        while std::os::unix::process::parent_id() == parent {
            std::thread::sleep(Duration::from_millis(200));
        }
        kill_group(std::process::id());
    });
    let mut server = match Server::start(suite, backend) {
        Ok(server) => server,
        Err(why) => return output.write_all(&frame(&Reply::Unavailable(why))),
    };
    output.write_all(&frame(&server.ready()))?;
    loop {
        output.write_all(&frame(&server.obey(receive(&mut input)?)))?;
    }
}

/// If this process was started as a worker, serves until its input closes, and exits.
pub(crate) fn serve_if_asked(suite: &Suite) {
    if let Ok(backend) = std::env::var(BACKEND_VARIABLE) {
        if let Err(error) = serve(suite, &backend) {
            eprintln!("the worker stopped: {error}");
        }
        std::process::exit(0);
    }
}
