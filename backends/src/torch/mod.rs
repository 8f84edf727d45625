//! PyTorch, through a Python worker that ships inside the binary.

use opconform::{Adapter, Remote};

pub(crate) fn adapters() -> [Adapter; 2] {
    [
        // Each core has a worker of its own, so OpenMP's idle threads must sleep.
        Adapter::new("torch-cpu", || start("cpu"))
            .env("OMP_WAIT_POLICY", "PASSIVE")
            .expectations(include_str!("torch.toml"))
            .by_name_only(),
        Adapter::new("torch-cuda", || start("cuda"))
            .expectations(include_str!("torch.toml"))
            .by_name_only()
            .one_worker(),
    ]
}

fn start(device: &str) -> Result<Remote, String> {
    let modules = [("torch_calls", include_str!("torch_calls.py"))];
    crate::python::start(&modules, include_str!("worker.py"), device, "PyTorch for this device")
}
