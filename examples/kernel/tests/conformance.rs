use candle_core::{Device, Tensor};
use opconform::opinfo::family::{reals, slopes};
use opconform::opinfo::{OpInfo, Real, Spec};
use opconform::samples::{Call, DType};
use opconform::{Adapter, Error, Request, Suite};
use softcap::Softcap;

/// Arithmetic on `Real` gives both the value and its bound.
fn capped(x: Real, cap: f64) -> Real {
    cap * (x / cap).tanh()
}

fn record() -> OpInfo {
    let cap = |call: &Call| call.number("cap").to::<f64>();
    OpInfo::new("softcap", |s| {
        let x = s.input(Spec::data(DType::F32))?;
        s.real("cap", 30.0, &[0.5, 50.0])?;
        s.output(x.dtype, &x.shape)
    })
    .reference(move |call, out| {
        let cap = cap(call);
        reals(call, out, ["input"], move |[x]| capped(x, cap))
    })
    .gradient(&["input"], move |call, out, gradients| {
        let slope = |x: Real| 1.0 - capped(x, cap(call)).per(cap(call)).square();
        slopes(call, out, gradients, ["input"], |[x]| [slope(x)]);
    })
}

fn kernels(request: &Request<Tensor>) -> Result<Vec<Tensor>, Error> {
    if request.op() != "softcap" {
        return Err(Error::NotImplemented);
    }
    let (input, cap) = (request.tensor("input")?, request.get::<f64>("cap")?);
    Ok(vec![input.apply_op1(Softcap(cap as f32)).map_err(Error::refused)?])
}

fn suite() -> Suite {
    let adapter = Adapter::new("cpu", || Ok(opconform_backends::candle_with(Device::Cpu, kernels)));
    let expectations = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/expectations.toml");
    Suite::new().op(record()).only(&["softcap"]).backend(adapter.expectations_file(expectations))
}

opconform::tests!(suite());
