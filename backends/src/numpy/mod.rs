//! NumPy, through the short worker that users copy.

use opconform::Adapter;

pub(crate) const WORKER: (&str, &str) = ("numpy_worker", include_str!("numpy_worker.py"));

pub(crate) fn adapter() -> Adapter {
    Adapter::new("numpy", || crate::python::start(&[], WORKER.1, "", "NumPy"))
        .expectations(include_str!("numpy.toml"))
        .by_name_only()
}
