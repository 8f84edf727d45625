//! Worker processes: this same program, started again to make, run and judge batches of cases.

mod batch;
mod marker;
mod process;
mod server;
mod timeouts;
mod tree;

use opconform_samples::Tensor;
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    batch::{Batch, Cases, Kernels, Settings, Source},
    marker::mark_phase,
    process::{Limits, Process, Worker},
    server::serve_if_asked,
    timeouts::TimeoutTracker,
};
use crate::{Conventions, Library, case::Given, outcome::Record};

/// Names the backend that a process is to serve.
const BACKEND_VARIABLE: &str = "OPCONFORM_WORKER";
/// The file that holds its marker.
const MARKER_VARIABLE: &str = "OPCONFORM_MARKER";

#[derive(Serialize, Deserialize)]
enum Order {
    Configure(Box<Settings>),
    /// Runs a batch, except for the cases of the operators at these indices.
    Run(Batch, Vec<usize>),
    Inspect(Given),
    Reproduce(Given, Box<crate::Failure>),
}

#[derive(Serialize, Deserialize)]
enum Reply {
    Ready(Library, Box<Conventions>),
    Unavailable(String),
    Configured,
    /// The records of a batch up to `next`. A poisoned worker stops early, and exits.
    Records {
        records: Vec<Record>,
        next: usize,
        poisoned: bool,
    },
    Outputs {
        tensors: Vec<Tensor>,
        poisoned: bool,
    },
    Program(Option<String>),
}
