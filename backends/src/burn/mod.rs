//! burn on its `flex` CPU backend, with autodiff.

mod forms;
mod handle;
mod ops;
mod reproduce;

use burn::tensor::{BoolStore, DType as BurnDType, Device, Tensor, TensorData};
use opconform::{
    Adapter, Backend, Conventions, Description, Error, Library, Request,
    samples::{DType, Tensor as Host},
    script::Script,
};

use self::handle::Handle;
use crate::{forms::Table, processor::describe_processor};

const DTYPES: [(DType, BurnDType); 11] = [
    (DType::Bool, BurnDType::Bool(BoolStore::Native)),
    (DType::U8, BurnDType::U8),
    (DType::U32, BurnDType::U32),
    (DType::I8, BurnDType::I8),
    (DType::I16, BurnDType::I16),
    (DType::I32, BurnDType::I32),
    (DType::I64, BurnDType::I64),
    (DType::F16, BurnDType::F16),
    (DType::BF16, BurnDType::BF16),
    (DType::F32, BurnDType::F32),
    (DType::F64, BurnDType::F64),
];

/// burn has no errors to return. These are from the messages with which its own checks of a call panic.
const REFUSALS: &[&str] = &[
    "=== Tensor Operation Error ===",
    "BoundsError",
    "Step cannot be zero",
    "Too many slices",
    "Unable to convert value to usize",
    "assert_shape!",
    "cannot expand",
    "Cannot substitute -1",
    "cannot reduce an empty tensor",
    "does not match",
    "has size 0",
    "incompatible dimensions",
    "invalid batch norm",
    "min > max",
    "mismatch",
    " must ",
    "out of bounds for dimension",
    "requires an input rank",
    "should match",
    "smaller than window size",
    "step != 0",
    "unsupported ",
    "would overflow",
];

/// Only a panic from these crates is a refusal, so none of the adapter's own can pass for one.
const REFUSAL_PATHS: &[&str] = &[
    "/burn-autodiff",
    "/burn-backend",
    "/burn-flex",
    "/burn-linalg",
    "/burn-nn",
    "/burn-std",
    "/burn-tensor",
    "/cubecl-zspace",
    // burn leaves the step of `arange` and the limits of `clamp` to the standard library's checks.
    "library/core/src/iter/adapters/step_by.rs",
    "library/core/src/num/",
];

pub(crate) fn adapter() -> Adapter {
    let adapter =
        Adapter::new("burn-flex", || Ok(Burn { device: Device::flex(), table: Table::new(forms::all()) }));
    // Two threads split the work the same way on every machine.
    adapter.env("RAYON_NUM_THREADS", "2").expectations(include_str!("burn-flex.toml"))
}

struct Burn {
    device: Device,
    table: Table<Burn>,
}

fn burn_dtype(dtype: DType) -> BurnDType {
    DTYPES.iter().find(|pair| pair.0 == dtype).expect("burn has every dtype").1
}

fn own_dtype(dtype: BurnDType) -> Option<DType> {
    DTYPES.iter().find(|pair| pair.1 == dtype).map(|pair| pair.0)
}

impl Backend for Burn {
    type Tensor = Handle;

    fn upload(&mut self, host: &Host) -> Result<Handle, Error> {
        let data = TensorData::from_bytes_vec(host.bytes().to_vec(), host.shape(), burn_dtype(host.dtype()));
        Handle::from_data(data, host.dtype().kind(), &self.device)
    }

    fn describe(&mut self, tensor: &Handle) -> Result<Description, Error> {
        Ok(tensor.meta().clone().into())
    }

    fn download(&mut self, tensor: &Handle) -> Result<Host, Error> {
        let meta = tensor.meta();
        Host::from_bytes(meta.dtype, &meta.shape, tensor.data().as_bytes())
            .ok_or_else(|| Error::Panicked("the data does not fill the tensor's shape".into()))
    }

    fn call(&mut self, request: &Request<Handle>) -> Result<Vec<Handle>, Error> {
        self.table.call(request, &self.device)
    }

    fn conventions(&self) -> Conventions {
        Conventions {
            index_results_as: own_dtype(self.device.settings().int_dtype.into()),
            no_promotion: true,
            no_zero_d: true,
            refusal_panics: REFUSALS.iter().map(|&text| text.into()).collect(),
            refusal_paths: REFUSAL_PATHS.iter().map(|&path| path.into()).collect(),
            gradients: true,
            ..Conventions::default()
        }
    }

    fn library(&self) -> Library {
        Library {
            name: "burn".into(),
            version: env!("BURN_VERSION").into(),
            device: describe_processor().into(),
        }
    }

    fn track(&mut self, tensor: Handle) -> Result<Handle, Error> {
        tensor.tracked()
    }

    fn backward(
        &mut self,
        seeds: &[(Handle, Handle)],
        leaves: &[Handle],
    ) -> Result<Vec<Option<Handle>>, Error> {
        let terms = seeds.iter().map(|(tensor, gradient)| tensor.weighted(gradient));
        let gradients = ops::backward(terms.collect::<Result<Vec<Tensor<1>>, Error>>()?);
        leaves
            .iter()
            .map(|leaf| gradients.as_ref().map_or(Ok(None), |gradients| leaf.gradient(gradients)))
            .collect()
    }

    fn reproduce(&mut self, script: &Script) -> Option<String> {
        reproduce::program(self, script)
    }
}
