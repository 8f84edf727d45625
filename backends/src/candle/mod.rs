//! candle on the CPU, CUDA and Metal.

mod forms;
mod ops;
mod reproduce;
mod table;

use candle_core::{DType as CandleDType, Device, Tensor, Var, WithDType};
use opconform::{
    Adapter, Backend, Conventions, Description, Error, Library, Request,
    samples::{DType, Element, Meta, Tensor as Host, bf16, f16},
    script::Script,
};

const DTYPES: [(DType, CandleDType); 9] = [
    (DType::U8, CandleDType::U8),
    (DType::U32, CandleDType::U32),
    (DType::I16, CandleDType::I16),
    (DType::I32, CandleDType::I32),
    (DType::I64, CandleDType::I64),
    (DType::F16, CandleDType::F16),
    (DType::BF16, CandleDType::BF16),
    (DType::F32, CandleDType::F32),
    (DType::F64, CandleDType::F64),
];

pub(crate) fn adapters() -> [Adapter; 3] {
    let on_gpu = |feature: &'static str, built: bool, open: fn(usize) -> candle_core::Result<Device>| {
        move || match built {
            true => open(0)
                .map(Candle::new)
                .map_err(|error| format!("candle found no usable {feature} device: {error}")),
            false => Err(format!("this binary was built without the `{feature}` feature")),
        }
    };
    let cuda = Adapter::new("candle-cuda", on_gpu("cuda", cfg!(feature = "cuda"), Device::new_cuda))
        .expectations(include_str!("candle.toml"));
    let metal = Adapter::new("candle-metal", on_gpu("metal", cfg!(feature = "metal"), Device::new_metal))
        .expectations(include_str!("candle-metal.toml"));
    let table = table::Table::new(forms::all());
    let if_built =
        |adapter: Adapter, built: bool| if built { adapter.one_worker() } else { adapter.by_name_only() };
    [
        // Two threads split the work the same way on every machine. Left unset, candle also reads
        // /proc/cpuinfo in each matrix product.
        Adapter::new("candle-cpu", || Ok(on_cpu()))
            .env("RAYON_NUM_THREADS", "2")
            .env("CANDLE_NUM_THREADS", "2")
            .expectations(include_str!("candle.toml")),
        if_built(cuda, cfg!(feature = "cuda")),
        if_built(metal, cfg!(feature = "metal")),
    ]
    .map(|adapter| table.declare_kernels(adapter))
}

fn on_cpu() -> Candle {
    // From outside the pool, each of a kernel's thousands of parallel loops would put this thread to sleep.
    // A thread joins one pool for good, so a second start on it fails and changes nothing.
    std::mem::forget(rayon::ThreadPoolBuilder::new().use_current_thread().build());
    Candle::new(Device::Cpu)
}

/// Runs operators of your own on candle's tensors, and gives [`Error::NotImplemented`] for any other.
pub type CandleKernels = fn(&Request<Tensor>) -> Result<Vec<Tensor>, Error>;

/// A backend on `device` that tries `kernels` first, and leaves layouts and gradients to candle.
pub fn candle_with(device: Device, kernels: CandleKernels) -> impl Backend<Tensor = Tensor> {
    Candle { own: kernels, ..Candle::new(device) }
}

struct Candle {
    device: Device,
    table: table::Table,
    own: CandleKernels,
}

impl Candle {
    fn new(device: Device) -> Candle {
        Candle { device, table: table::Table::new(forms::all()), own: |_| Err(Error::NotImplemented) }
    }

    /// Waits for the kernels, whose errors only show once they have run. An assert is a kernel's way to
    /// refuse. Any other error, such as an illegal address, is a crash even for an invalid call.
    fn finish(&self) -> Result<(), Error> {
        self.device.synchronize().map_err(|error| match error.to_string() {
            message if message.contains("CUDA_ERROR_ASSERT") => Error::Refused(message),
            message => Error::Died(message),
        })
    }
}

fn candle_dtype(dtype: DType) -> Option<CandleDType> {
    DTYPES.iter().find(|pair| pair.0 == dtype).map(|pair| pair.1)
}

fn own_dtype(tensor: &Tensor) -> Result<DType, Error> {
    DTYPES
        .iter()
        .find(|pair| pair.1 == tensor.dtype())
        .map(|pair| pair.0)
        .ok_or_else(|| Error::Panicked(format!("a result of dtype {:?}", tensor.dtype())))
}

/// Calls a function that is generic over the element type.
macro_rules! typed {
    ($dtype:expr, $function:ident($($arg:expr),*)) => {
        match $dtype {
            DType::U8 => $function::<u8>($($arg),*),
            DType::U32 => $function::<u32>($($arg),*),
            DType::I16 => $function::<i16>($($arg),*),
            DType::I32 => $function::<i32>($($arg),*),
            DType::I64 => $function::<i64>($($arg),*),
            DType::F16 => $function::<f16>($($arg),*),
            DType::BF16 => $function::<bf16>($($arg),*),
            DType::F32 => $function::<f32>($($arg),*),
            DType::F64 => $function::<f64>($($arg),*),
            other => return Err(Error::inexpressible(format!("candle has no {other} dtype"))),
        }
        .map_err(Error::refused)
    };
}

fn upload<T: Element + WithDType>(host: &Host, device: &Device) -> candle_core::Result<Tensor> {
    Tensor::from_slice(host.values::<T>(), host.shape(), device)
}

fn download<T: Element + WithDType>(tensor: &Tensor) -> candle_core::Result<Host> {
    Ok(Host::new(tensor.dims(), tensor.flatten_all()?.to_vec1::<T>()?))
}

impl Backend for Candle {
    type Tensor = Tensor;

    fn upload(&mut self, host: &Host) -> Result<Tensor, Error> {
        typed!(host.dtype(), upload(host, &self.device))
    }

    fn describe(&mut self, tensor: &Tensor) -> Result<Description, Error> {
        let (storage, layout) = tensor.storage_and_layout();
        Ok(Description {
            meta: Meta::new(own_dtype(tensor)?, tensor.dims()),
            strides: Some((layout.stride().into(), layout.start_offset())),
            storage: Some(std::ptr::from_ref(&*storage).addr() as u64),
        })
    }

    fn download(&mut self, tensor: &Tensor) -> Result<Host, Error> {
        typed!(own_dtype(tensor)?, download(tensor))
    }

    fn call(&mut self, request: &Request<Tensor>) -> Result<Vec<Tensor>, Error> {
        let outputs = match (self.own)(request) {
            Err(Error::NotImplemented) => self.table.call(request, &self.device),
            own => own,
        };
        self.finish().and(outputs)
    }

    fn conventions(&self) -> Conventions {
        Conventions {
            bool_as: Some(DType::U8),
            index_results_as: Some(DType::U32),
            no_promotion: true,
            views: true,
            in_place: true,
            gradients: true,
            ..Conventions::default()
        }
    }

    fn library(&self) -> Library {
        let device = if self.device.is_cuda() {
            "cuda"
        } else if self.device.is_metal() {
            "metal"
        } else {
            crate::processor::describe_processor()
        };
        Library { name: "candle".into(), version: env!("CANDLE_VERSION").into(), device: device.into() }
    }

    fn track(&mut self, tensor: Tensor) -> Result<Tensor, Error> {
        Var::from_tensor(&tensor).map(Var::into_inner).map_err(Error::refused)
    }

    fn backward(
        &mut self,
        seeds: &[(Tensor, Tensor)],
        leaves: &[Tensor],
    ) -> Result<Vec<Option<Tensor>>, Error> {
        let gradients = ops::backward(seeds).map_err(Error::refused);
        let gradients = self.finish().and(gradients)?;
        Ok(leaves.iter().map(|leaf| gradients.get(leaf).cloned()).collect())
    }

    /// After a device-side assert, every CUDA call in the process fails.
    fn is_poisoned(&mut self) -> bool {
        self.device.synchronize().is_err()
    }

    fn reproduce(&mut self, script: &Script) -> Option<String> {
        reproduce::program(self, script)
    }
}
