//! An operator conformance harness for tensor libraries.
//!
//! Implement [`Backend`] for your library, put it in a [`Suite`], and hand that to [`tests!`] in a test
//! file with `harness = false`. Each operator in the catalogue then runs on your library, in a worker
//! process, and is compared with a reference under a derived error bound.
//!
//! ```
//! use opconform::{Backend, Description, Error, Request, samples::Tensor};
//!
//! struct Mine;
//!
//! impl Backend for Mine {
//!     type Tensor = Tensor;
//!
//!     fn upload(&mut self, host: &Tensor) -> Result<Tensor, Error> {
//!         Ok(host.clone())
//!     }
//!
//!     fn describe(&mut self, tensor: &Tensor) -> Result<Description, Error> {
//!         Ok(tensor.meta().into())
//!     }
//!
//!     fn download(&mut self, tensor: &Tensor) -> Result<Tensor, Error> {
//!         Ok(tensor.clone())
//!     }
//!
//!     fn call(&mut self, request: &Request<Tensor>) -> Result<Vec<Tensor>, Error> {
//!         match request.op() {
//!             "contiguous" => Ok(vec![request.tensor("input")?]),
//!             _ => Err(Error::NotImplemented),
//!         }
//!     }
//! }
//!
//! let suite = opconform::Suite::new().backend(opconform::Adapter::new("mine", || Ok(Mine)));
//! ```

mod backend;
#[doc(hidden)]
pub mod bridge;
mod case;
mod case_file;
mod cli;
mod coverage;
mod event;
mod execute;
mod expect;
mod files;
mod finding;
mod interrupt;
mod judge;
#[doc(hidden)]
pub mod masking;
mod outcome;
mod report;
mod run;
mod suite;
mod target;
mod triage;
mod worker;

pub use backend::{
    Backend, Conventions, Description, Error, FromValue, HostView, Library, Reason, Reference, Remote,
    Request, script,
};
pub use execute::Tester;
pub use opconform_opinfo as opinfo;
pub use opconform_samples as samples;
pub use outcome::{Failure, Outcome, Phase, Symptom};
pub use suite::{Adapter, Suite};
