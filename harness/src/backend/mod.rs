//! What a tensor library implements to be tested.

mod reason;
mod reference;
mod remote;
mod request;
pub mod script;

use opconform_samples::{DType, Meta, Shape, Tensor};
use serde::{Deserialize, Serialize};

pub use self::{
    reason::Reason,
    reference::{HostView, Reference},
    remote::Remote,
    request::{FromValue, Request},
};

/// A thin adapter over a tensor library.
///
/// It translates arguments and calls the library as its users do. It never repairs a result, copies an
/// operand to dodge a bug, or validates arguments on the library's behalf.
///
/// Layouts need no code of their own: the harness builds them by calling `narrow`, `reshape`,
/// `squeeze`, `permute` and `expand`, and skips those that need an operator which is missing.
pub trait Backend {
    /// A cheap handle to one of the library's tensors.
    type Tensor: Clone;

    /// Copies a tensor into the library.
    fn upload(&mut self, host: &Tensor) -> Result<Self::Tensor, Error>;

    /// Tells a tensor's dtype and shape without reading its data.
    fn describe(&mut self, tensor: &Self::Tensor) -> Result<Description, Error>;

    /// Copies a tensor's elements out, in row-major order.
    fn download(&mut self, tensor: &Self::Tensor) -> Result<Tensor, Error>;

    /// Runs one operator, and returns its outputs once the device has finished with them.
    fn call(&mut self, request: &Request<Self::Tensor>) -> Result<Vec<Self::Tensor>, Error>;

    /// Where the library deliberately differs from PyTorch, and what it offers.
    fn conventions(&self) -> Conventions {
        Conventions::default()
    }

    /// Which library this is, for reports and for expectations that name a version or a device.
    fn library(&self) -> Library {
        Library::default()
    }

    /// As [`upload`](Self::upload), but leaves the tensor on the host. For [`Conventions::host_indices`].
    fn upload_to_host(&mut self, _host: &Tensor) -> Result<Self::Tensor, Error> {
        Err(Error::NotImplemented)
    }

    /// The same values as a leaf of the backward pass. For [`Conventions::gradients`].
    fn track(&mut self, _tensor: Self::Tensor) -> Result<Self::Tensor, Error> {
        Err(Error::NotImplemented)
    }

    /// Each leaf's gradient, given pairs of a tensor and its own incoming gradient.
    fn backward(
        &mut self,
        _seeds: &[(Self::Tensor, Self::Tensor)],
        _leaves: &[Self::Tensor],
    ) -> Result<Vec<Option<Self::Tensor>>, Error> {
        Err(Error::NotImplemented)
    }

    /// Whether an error has left the process unusable, as a device-side assert does. It is then replaced.
    fn is_poisoned(&mut self) -> bool {
        false
    }

    /// A standalone program, in the library's own terms, that does what `script` says.
    fn reproduce(&mut self, _script: &script::Script) -> Option<String> {
        None
    }
}

/// Why a backend gave no result.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The adapter does not map this operator. Its decomposition runs, or the case is skipped.
    #[error("the adapter does not implement this operator")]
    NotImplemented,
    /// The library has no way to express this dtype or argument. The case is skipped.
    #[error("{0}")]
    Inexpressible(Reason),
    /// The library returned an error.
    #[error("{0}")]
    Refused(String),
    /// The library hit an internal error, which is no way to refuse a call.
    #[error("{0}")]
    Panicked(String),
    /// The library's own process ended, or stopped making sense.
    #[error("{0}")]
    Died(String),
}

impl Error {
    /// The library's own error.
    pub fn refused(error: impl std::fmt::Display) -> Error {
        Error::Refused(error.to_string())
    }

    /// A skip.
    ///
    /// # Panics
    /// If `reason` is blank or a placeholder.
    pub fn inexpressible(reason: impl Into<String>) -> Error {
        Error::Inexpressible(Reason::new(reason).unwrap_or_else(|why| panic!("{why}")))
    }
}

/// What can be told of a tensor without reading it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    /// Its dtype and shape.
    pub meta: Meta,
    /// Its strides and its offset into its storage, in elements, where the library shows them.
    pub strides: Option<(Shape, usize)>,
    /// A number that tensors have in common exactly when they share storage, where the library shows that.
    pub storage: Option<u64>,
}

impl From<Meta> for Description {
    fn from(meta: Meta) -> Self {
        Description { meta, strides: None, storage: None }
    }
}

/// A library's name and version, and where it runs.
///
/// `device` may end in the processor features that decide which kernels run, as in "cpu with avx2, avx512".
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Library {
    pub name: String,
    pub version: String,
    pub device: String,
}

impl Library {
    /// Splits `device`, such as "cpu with avx2, avx512", into its name and its processor features.
    pub(crate) fn split_device(&self) -> (&str, Vec<&str>) {
        match self.device.split_once(" with ") {
            Some((name, features)) => (name, features.split(',').map(str::trim).collect()),
            None => (&self.device, Vec::new()),
        }
    }
}

/// How a library differs from PyTorch by design. Values are still compared under each of these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Conventions {
    /// It has no bool, and holds masks as 0 and 1 in this dtype.
    pub bool_as: Option<DType>,
    /// It gives indices, as from `argmax`, in this dtype.
    pub index_results_as: Option<DType>,
    /// Dtypes that it lacks and that are tested through i64.
    pub through_i64: Vec<DType>,
    /// Index dtypes that its users widen to i64 first.
    pub indices_through_i64: Vec<DType>,
    /// It does not promote: mixed operands are cast first, and an integer sum keeps its dtype.
    pub no_promotion: bool,
    /// It has no 0-d tensors, and uses shape `[1]` for them.
    pub no_zero_d: bool,
    /// It may take subnormal numbers as zero, going in and coming out.
    pub flush_to_zero: bool,
    /// It refuses calls by panicking with a message that holds one of these.
    pub refusal_panics: Vec<String>,
    /// If this is not empty, such a panic must also come from a source file whose path holds one of these.
    /// That keeps the adapter's own assertions from counting as refusals.
    pub refusal_paths: Vec<String>,
    /// Its view operators share storage. [`Description::storage`] must then show that.
    pub views: bool,
    /// The adapter handles [`Variant::InPlace`](opconform_samples::Variant).
    pub in_place: bool,
    /// The adapter handles [`Variant::Out`](opconform_samples::Variant).
    pub out: bool,
    /// It resizes an `out` buffer of the wrong shape. Otherwise it must refuse one.
    pub resizes_out: bool,
    /// The adapter has [`Backend::track`] and [`Backend::backward`].
    pub gradients: bool,
    /// It runs on a device, and takes indices that are on the host.
    pub host_indices: bool,
}
