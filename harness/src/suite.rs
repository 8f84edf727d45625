//! The operators and backends of one program.

use std::{
    path::PathBuf,
    process::{Command, ExitCode},
};

use opconform_opinfo::{OpInfo, catalogue};
use opconform_samples::unknown;

use crate::{Backend, Reference, Remote, Tester, execute::Session, worker::Kernels};

type Start = dyn Fn(&Suite) -> Result<Box<dyn Session>, String> + Send + Sync;

/// Where a backend's expectations are.
#[derive(Clone, Debug)]
pub(crate) enum Expected {
    None,
    Embedded(&'static str),
    File(PathBuf),
}

/// A named backend, and how to start it.
pub struct Adapter {
    pub(crate) name: &'static str,
    pub(crate) start: Box<Start>,
    pub(crate) expected: Expected,
    pub(crate) by_name_only: bool,
    pub(crate) one_worker: bool,
    pub(crate) env: Vec<(&'static str, &'static str)>,
    pub(crate) kernels: Kernels,
}

impl Adapter {
    /// `start` runs in each worker process. Its error says why the backend is unavailable, and what to do.
    pub fn new<B: Backend + 'static>(
        name: &'static str,
        start: impl Fn() -> Result<B, String> + Send + Sync + 'static,
    ) -> Adapter {
        let start =
            Box::new(move |suite: &Suite| Ok(Box::new(Tester::new(suite, start()?)) as Box<dyn Session>));
        Adapter {
            name,
            start,
            expected: Expected::None,
            by_name_only: false,
            one_worker: false,
            env: Vec::new(),
            kernels: Kernels::default(),
        }
    }

    /// Its expectations are in this file, which need not exist until `baseline` writes it.
    #[must_use]
    pub fn expectations_file(self, path: impl Into<PathBuf>) -> Adapter {
        Adapter { expected: Expected::File(path.into()), ..self }
    }

    /// Its expectations are this text, so that the program runs from any folder.
    #[must_use]
    pub fn expectations(self, toml: &'static str) -> Adapter {
        Adapter { expected: Expected::Embedded(toml), ..self }
    }

    /// It runs only when `--backend` names it, and not under `cargo test`.
    #[must_use]
    pub fn by_name_only(self) -> Adapter {
        Adapter { by_name_only: true, ..self }
    }

    /// Its workers get this environment variable, unless the user has set it.
    #[must_use]
    pub fn env(mut self, name: &'static str, value: &'static str) -> Adapter {
        self.env.push((name, value));
        self
    }

    /// The library has several kernels for `op`, such as a fused and a slow one, and each case runs on
    /// each. [`Request::kernel`](crate::Request::kernel) says which is meant. The first is the usual one.
    #[must_use]
    pub fn kernels(mut self, op: &str, names: &[&str]) -> Adapter {
        self.kernels.0.insert(op.into(), names.iter().map(|&name| name.into()).collect());
        self
    }

    /// It gets one worker unless `--jobs` asks for more, as suits a GPU.
    #[must_use]
    pub fn one_worker(self) -> Adapter {
        Adapter { one_worker: true, ..self }
    }
}

/// Tells a worker process the `--worker` option that it serves.
const WORKER_VARIABLE: &str = "OPCONFORM_WORKER_COMMAND";

/// The backend that `NAME=COMMAND` names.
pub(crate) fn worker(text: &str) -> Result<Adapter, &'static str> {
    let text: &'static str = text.to_owned().leak();
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let parsed = text.split_once('=').and_then(|(name, command)| Some((name, shlex::split(command)?)));
    let (name, words) = parsed
        .filter(|(name, words)| is_name(name) && !words.is_empty())
        .ok_or("expected NAME=COMMAND, such as 'mine=python3 worker.py'")?;
    let start = move || {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        Remote::start(command)
    };
    Ok(Adapter::new(name, start).by_name_only().env(WORKER_VARIABLE, text))
}

/// Where an operator is among a suite's, which are sorted.
pub(crate) fn place_among(ops: &[&OpInfo], name: &str) -> Option<usize> {
    ops.binary_search_by_key(&name, |op| op.name()).ok()
}

/// The built-in catalogue and the `reference` backend, with whatever a program adds to them.
pub struct Suite {
    ops: Vec<&'static OpInfo>,
    pub(crate) backends: Vec<Adapter>,
    /// The operators that run when none is named; all of them if this is empty.
    pub(crate) usual: Vec<String>,
}

impl Default for Suite {
    fn default() -> Self {
        Suite::new()
    }
}

impl Suite {
    /// The built-in operators. Records live as long as the program, so make one suite.
    pub fn new() -> Suite {
        Suite {
            ops: catalogue().leak().iter().collect(),
            backends: vec![Adapter::new("reference", || Ok(Reference)).by_name_only()],
            usual: Vec::new(),
        }
    }

    /// Adds a backend.
    #[must_use]
    pub fn backend(mut self, adapter: Adapter) -> Suite {
        self.backends.retain(|other| other.name != adapter.name);
        self.backends.push(adapter);
        self
    }

    /// Adds an operator, in place of any of the same name.
    #[must_use]
    pub fn op(mut self, op: OpInfo) -> Suite {
        self.ops.retain(|other| other.name() != op.name());
        self.ops.push(Box::leak(Box::new(op)));
        self.ops.sort_by_key(|op| op.name());
        self
    }

    /// Only these operators run, unless `--op` names others. Globs are allowed.
    #[must_use]
    pub fn only(self, ops: &[&str]) -> Suite {
        Suite { usual: ops.iter().map(|&op| op.into()).collect(), ..self }
    }

    /// The operators, sorted by name.
    pub fn ops(&self) -> &[&'static OpInfo] {
        &self.ops
    }

    /// The operator of this name, or a message with the nearest one.
    pub fn find_op(&self, name: &str) -> Result<&'static OpInfo, String> {
        self.place_of(name)
            .map(|place| self.ops[place])
            .ok_or_else(|| unknown("operator", name, self.ops.iter().map(|op| op.name())))
    }

    pub(crate) fn place_of(&self, name: &str) -> Option<usize> {
        place_among(&self.ops, name)
    }

    /// The places of the operators that match any of `globs`; the usual ones, if there are none.
    pub(crate) fn matching(&self, globs: &[String]) -> Result<Vec<usize>, String> {
        let globs = if globs.is_empty() { &self.usual } else { globs };
        let mut chosen = vec![globs.is_empty(); self.ops.len()];
        for glob in globs {
            if let Some(place) = self.place_of(glob) {
                chosen[place] = true;
                continue;
            }
            let matcher = globset::Glob::new(glob).map_err(|error| error.to_string())?.compile_matcher();
            let places: Vec<usize> =
                (0..self.ops.len()).filter(|&place| matcher.is_match(self.ops[place].name())).collect();
            if places.is_empty() {
                self.find_op(glob)?;
            }
            places.into_iter().for_each(|place| chosen[place] = true);
        }
        Ok((0..self.ops.len()).filter(|&place| chosen[place]).collect())
    }

    /// Checks that some backend has a kernel of this name, for `op` if that is given.
    pub(crate) fn check_kernel(&self, op: Option<&str>, name: &str) -> Result<(), String> {
        let all = self.backends.iter().flat_map(|adapter| &adapter.kernels.0);
        let names: Vec<&str> = all
            .filter(|(own, _)| op.is_none_or(|op| op == *own))
            .flat_map(|(_, names)| names)
            .map(String::as_str)
            .collect();
        if names.contains(&name) { Ok(()) } else { Err(unknown("kernel", name, names)) }
    }

    /// Checks that a tag which a user typed could ever be on a case of one of `ops`.
    pub(crate) fn check_tag(&self, tag: &str, ops: &[&'static OpInfo]) -> Result<(), String> {
        match tag.strip_prefix("kernel:") {
            Some(name) => self.check_kernel(None, name),
            None => opconform_opinfo::Traits::check_tag(tag, ops.iter().copied()),
        }
    }

    pub(crate) fn find_backend(&self, name: &str) -> Result<&Adapter, String> {
        self.backends
            .iter()
            .find(|adapter| adapter.name == name)
            .ok_or_else(|| unknown("backend", name, self.backends.iter().map(|adapter| adapter.name)))
    }

    /// Runs the `opconform` command line. Call it first thing in `main`: workers are this same program.
    pub fn main(self) -> ExitCode {
        crate::cli::main(self.serve_if_asked(), "opconform", std::env::args_os())
    }

    /// If this process was started as a worker, serves and exits.
    pub(crate) fn serve_if_asked(self) -> Suite {
        let named = std::env::var(WORKER_VARIABLE).ok().and_then(|text| worker(&text).ok());
        let suite = named.into_iter().fold(self, Suite::backend);
        crate::worker::serve_if_asked(&suite);
        suite
    }
}
