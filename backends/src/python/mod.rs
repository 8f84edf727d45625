//! Starts a Python worker whose source ships inside the binary.

use std::process::Command;

use opconform::Remote;

/// Runs each pair of a name and its source, from the second argument on, as a module. The current
/// folder leaves the import path, so that a checkout of the library there is not taken for it.
const LOADER: &str = "\
import sys, types
sys.path = [folder for folder in sys.path if folder]
for name, source in zip(sys.argv[2::2], sys.argv[3::2]):
    sys.modules[name] = types.ModuleType(name)
    exec(compile(source, name + '.py', 'exec'), sys.modules[name].__dict__)";

/// Runs `main` with `arg`, after `protocol` and `modules`. `needs` says what the interpreter must have.
pub(crate) fn start(modules: &[(&str, &str)], main: &str, arg: &str, needs: &str) -> Result<Remote, String> {
    let python = std::env::var_os("OPCONFORM_PYTHON").filter(|name| !name.is_empty());
    let mut command = Command::new(python.unwrap_or("python3".into()));
    command.args(["-c", LOADER, arg]);
    let all = [&[("protocol", include_str!("protocol.py"))], modules, &[("__main__", main)]].concat();
    command.args(all.into_iter().flat_map(<[&str; 2]>::from));
    Remote::start(command)
        .map_err(|why| format!("{why}\nSet OPCONFORM_PYTHON to a Python interpreter that has {needs}."))
}
