//! A custom kernel for candle: `cap * tanh(x / cap)`.

use candle_core::{CpuStorage, CustomOp1, Layout, Result, Shape, Tensor};

pub struct Softcap(pub f32);

impl CustomOp1 for Softcap {
    fn name(&self) -> &'static str {
        "softcap"
    }

    fn cpu_fwd(&self, storage: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        let capped = candle_core::cpu_backend::unary_map(storage.as_slice()?, layout, |x: f32| {
            self.0 * (x / self.0).tanh()
        });
        Ok((CpuStorage::F32(capped), layout.shape().clone()))
    }

    fn bwd(&self, _: &Tensor, result: &Tensor, incoming: &Tensor) -> Result<Option<Tensor>> {
        let slope = (1.0 - (result / f64::from(self.0))?.sqr()?)?;
        (incoming * slope).map(Some)
    }
}
