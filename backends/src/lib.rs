//! The adapters that ship with opconform: candle, burn, PyTorch, NumPy and ONNX Runtime.

#[cfg(feature = "burn")]
mod burn;
mod candle;
mod forms;
mod numpy;
mod onnxruntime;
mod processor;
mod python;
mod torch;

use opconform::Suite;

pub use self::candle::{CandleKernels, candle_with};

/// The built-in catalogue with every bundled backend.
pub fn suite() -> Suite {
    #[cfg(feature = "burn")]
    let burn = burn::adapter();
    #[cfg(not(feature = "burn"))]
    let burn = opconform::Adapter::new("burn-flex", || {
        Err::<opconform::Reference, _>("this binary was built without the `burn` feature".into())
    })
    .by_name_only();
    let others = torch::adapters().into_iter().chain([numpy::adapter()]).chain(onnxruntime::adapters());
    candle::adapters().into_iter().chain([burn]).chain(others).fold(Suite::new(), Suite::backend)
}
