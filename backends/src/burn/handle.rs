//! burn's tensors have their rank and kind in their type. A handle holds one of any type.

use std::{any::Any, cell::RefCell, rc::Rc};

use burn::tensor::{
    Bool, DType, Device, Gradients, Int, Tensor, TensorData,
    kind::{self, Basic},
};
use opconform::{
    Error, FromValue,
    samples::{Kind, Meta, Value},
};

use super::{Burn, burn_dtype, ops, own_dtype};
use crate::forms::{Api, Arg, Outputs, Variable};

trait Held: Any {
    fn data(&self) -> TensorData;
}

impl<const D: usize, K: Basic + 'static> Held for Tensor<D, K> {
    fn data(&self) -> TensorData {
        self.to_data()
    }
}

/// Empty once the tensor has been handed over to a call.
type Slot = RefCell<Option<Box<dyn Held>>>;

#[derive(Clone)]
pub(super) struct Handle(Rc<(Meta, Slot)>);

/// Evaluates `$body` with `$rank` as the constant `D`.
macro_rules! with_rank {
    ($rank:expr, $body:expr) => { with_rank!($rank, $body, 1 2 3 4 5 6) };
    ($rank:expr, $body:expr, $($each:literal)*) => {
        match $rank {
            $($each => { const D: usize = $each; $body })*
            _ => Err(Error::inexpressible("the adapter is built for tensors of up to six dims")),
        }
    };
}

impl Handle {
    fn new<const D: usize, K: Basic + 'static>(tensor: Tensor<D, K>) -> Result<Handle, Error> {
        Handle::erased(tensor.dtype(), &tensor.dims(), Box::new(tensor))
    }

    #[inline(never)]
    fn erased(dtype: DType, shape: &[usize], tensor: Box<dyn Held>) -> Result<Handle, Error> {
        let dtype =
            own_dtype(dtype).ok_or_else(|| Error::Panicked(format!("a result of dtype {dtype:?}")))?;
        Ok(Handle(Rc::new((Meta::new(dtype, shape), RefCell::new(Some(tensor))))))
    }

    pub fn from_data(data: TensorData, kind: Kind, device: &Device) -> Result<Handle, Error> {
        let options = (device, data.dtype());
        with_rank!(
            data.rank(),
            match kind {
                Kind::Float => Handle::new(Tensor::<D>::from_data(data, options)),
                Kind::Int => Handle::new(Tensor::<D, Int>::from_data(data, options)),
                Kind::Bool => Handle::new(Tensor::<D, Bool>::from_data(data, options)),
            }
        )
    }

    pub fn meta(&self) -> &Meta {
        &self.0.0
    }

    pub fn data(&self) -> TensorData {
        self.0.1.borrow().as_ref().expect("a tensor that was handed over is not read").data()
    }

    #[inline(never)]
    fn get<const D: usize, K: Basic + 'static>(&self) -> Option<Tensor<D, K>> {
        (self.0.1.borrow().as_deref()? as &dyn Any).downcast_ref().cloned()
    }

    fn float<const D: usize>(&self) -> Result<Tensor<D>, Error> {
        self.get().ok_or_else(|| Error::Panicked("only floats of one rank have a gradient".into()))
    }

    pub fn tracked(&self) -> Result<Handle, Error> {
        with_rank!(self.meta().rank(), Handle::new(ops::tracked(self.float::<D>()?)))
    }

    pub fn weighted(&self, gradient: &Handle) -> Result<Tensor<1>, Error> {
        with_rank!(self.meta().rank(), Ok(ops::weighted(self.float::<D>()?, gradient.float()?)))
    }

    pub fn gradient(&self, gradients: &Gradients) -> Result<Option<Handle>, Error> {
        with_rank!(self.meta().rank(), self.float::<D>()?.grad(gradients).map(Handle::new).transpose())
    }
}

impl Api for Burn {
    const NAME: &str = "burn";
    type Tensor = Handle;
    type Device = Device;

    fn meta(tensor: &Handle) -> Option<Meta> {
        Some(tensor.meta().clone())
    }

    /// burn reuses a buffer that nobody else holds, so one that the harness let go must not linger here.
    fn passed(operand: &Handle) {
        if Rc::strong_count(&operand.0) == 1 {
            operand.0.1.take();
        }
    }
}

impl<const D: usize, K: Basic + 'static> Arg<Burn> for Tensor<D, K> {
    fn read(value: &Value<Handle>, _: &Device) -> Option<Self> {
        value.tensor()?.get()
    }

    fn source(value: &Value<Variable>) -> Option<String> {
        variable(value, D, K::KIND)
    }
}

#[inline(never)]
fn variable(value: &Value<Variable>, rank: usize, kind: kind::Kind) -> Option<String> {
    let kind = match kind {
        kind::Kind::Float => Kind::Float,
        kind::Kind::Int => Kind::Int,
        kind::Kind::Bool => Kind::Bool,
    };
    let Variable { name, meta } = value.tensor()?;
    (meta.rank().max(1) == rank && meta.dtype.kind() == kind).then(|| format!("{name}.clone()"))
}

impl<const D: usize, K: Basic + 'static> Outputs<Burn> for Tensor<D, K> {
    #[inline(never)]
    fn list(self) -> Result<Vec<Handle>, Error> {
        Ok(vec![Handle::new(self)?])
    }
}

macro_rules! args {
    ($([$($generics:tt)*] $type:ty => |$value:ident| $read:expr, $format:literal;)*) => {$(
        impl<$($generics)*> Arg<Burn> for $type {
            fn read($value: &Value<Handle>, _: &Device) -> Option<Self> { $read }
            fn source($value: &Value<Variable>) -> Option<String> { $read.map(|own: Self| format!($format, own)) }
        }
    )*};
}

args! {
    [] DType => |value| FromValue::from_value(value).filter(|&dtype: &opconform::samples::DType| dtype.kind() != Kind::Bool).map(burn_dtype), "DType::{:?}";
    // A shape or a list of dims. A 0-d shape is held as [1].
    [const N: usize] [i64; N] => |value| Vec::<i64>::from_value(value).and_then(|sizes| if sizes.is_empty() { vec![1] } else { sizes }.try_into().ok()), "{:?}";
    // A size for each dim of a window, or one for them all.
    [const N: usize] [usize; N] => |value| Vec::<usize>::from_value(value).and_then(|sizes| if sizes.len() == 1 { vec![sizes[0]; N] } else { sizes }.try_into().ok()), "{:?}";
}

impl Arg<Burn> for Device {
    fn read(_: &Value<Handle>, device: &Device) -> Option<Self> {
        Some(device.clone())
    }

    fn source(_: &Value<Variable>) -> Option<String> {
        Some("device.clone()".into())
    }
}
