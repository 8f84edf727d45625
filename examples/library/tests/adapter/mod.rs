use opconform::samples::{DType, Meta, Tensor as Host};
use opconform::{Adapter, Backend, Description, Error, Request, Suite};
use tiny::Tensor;

struct Tiny;

impl Backend for Tiny {
    type Tensor = Tensor;

    fn upload(&mut self, host: &Host) -> Result<Tensor, Error> {
        match host.dtype() {
            DType::F32 => Ok(Tensor { shape: host.shape().to_vec(), data: host.values().to_vec() }),
            _ => Err(Error::inexpressible("tiny has only f32")),
        }
    }

    fn describe(&mut self, tensor: &Tensor) -> Result<Description, Error> {
        Ok(Meta::new(DType::F32, &tensor.shape).into())
    }

    fn download(&mut self, tensor: &Tensor) -> Result<Host, Error> {
        Ok(Host::new(&tensor.shape, tensor.data.clone()))
    }

    fn call(&mut self, request: &Request<Tensor>) -> Result<Vec<Tensor>, Error> {
        let input = || request.tensor("input");
        Ok(vec![match request.op() {
            "neg" => input()?.neg(),
            "exp" => input()?.exp(),
            "relu" => input()?.relu(),
            "sum" => input()?.sum(),
            "add" => input()?.add(&request.tensor("other")?).map_err(Error::refused)?,
            _ => return Err(Error::NotImplemented),
        }])
    }
}

pub fn suite() -> Suite {
    let expectations = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/expectations.toml");
    let adapter = Adapter::new("tiny", || Ok(Tiny)).expectations_file(expectations);
    Suite::new().backend(adapter).only(&["neg", "exp", "relu", "sum", "add"])
}
