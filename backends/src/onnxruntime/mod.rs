//! ONNX Runtime, with a model for each shape or with one for them all.

use opconform::Adapter;

pub(crate) fn adapters() -> [Adapter; 2] {
    [("onnxruntime", "static"), ("onnxruntime-dynamic", "dynamic")].map(|(name, shapes)| {
        let modules = [crate::numpy::WORKER, ("onnx_graphs", include_str!("onnx_graphs.py"))];
        let start = move || {
            crate::python::start(&modules, include_str!("onnx_worker.py"), shapes, "onnxruntime and onnx")
        };
        Adapter::new(name, start).expectations(include_str!("onnxruntime.toml")).by_name_only()
    })
}
