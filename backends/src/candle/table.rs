//! The types of candle's own that the functions of `ops` take and return.

use candle_core::{DType, Device, Tensor};
use opconform::{
    Error, FromValue,
    samples::{Meta, Value},
};

use super::{Candle, candle_dtype, own_dtype};
use crate::forms::{self, Api, Arg, Outputs, Variable};

pub(super) type Form = forms::Form<Candle>;
pub(super) type Table = forms::Table<Candle>;

macro_rules! form {
    ($function:ident($($param:ident),*)) => {
        Form::new(stringify!($function), &[$(stringify!($param)),*], ops::$function)
    };
}

pub(super) use form;

impl Api for Candle {
    const NAME: &str = "candle";
    type Tensor = Tensor;
    type Device = Device;

    fn meta(tensor: &Tensor) -> Option<Meta> {
        Some(Meta::new(own_dtype(tensor).ok()?, tensor.dims()))
    }
}

impl Arg<Candle> for Tensor {
    fn read(value: &Value<Tensor>, _: &Device) -> Option<Self> {
        value.tensor().cloned()
    }

    fn source(value: &Value<Variable>) -> Option<String> {
        Some(format!("{}.clone()", value.tensor()?.name))
    }
}

impl Arg<Candle> for DType {
    fn read(value: &Value<Tensor>, _: &Device) -> Option<Self> {
        candle_dtype(FromValue::from_value(value)?)
    }

    fn source(value: &Value<Variable>) -> Option<String> {
        Some(format!("DType::{:?}", candle_dtype(FromValue::from_value(value)?)?))
    }
}

impl Arg<Candle> for Device {
    fn read(_: &Value<Tensor>, device: &Device) -> Option<Self> {
        Some(device.clone())
    }

    fn source(_: &Value<Variable>) -> Option<String> {
        Some("device.clone()".into())
    }
}

impl Outputs<Candle> for Tensor {
    fn list(self) -> Result<Vec<Tensor>, Error> {
        Ok(vec![self])
    }
}
