//! Turns a panic into a message.

use std::{
    cell::Cell,
    panic::{self, AssertUnwindSafe},
    sync::{Mutex, Once},
    time::{Duration, Instant},
};

use crate::{Error, Phase, worker};

thread_local! {
    /// The time spent in the backend, once anyone has asked for it.
    static SPENT: Cell<Option<Duration>> = const { Cell::new(None) };
    static CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// The message and source file of the latest panic. It is global because a library may panic on a pool's thread.
static LAST_PANIC: Mutex<(String, String)> = Mutex::new((String::new(), String::new()));

/// Returns the source file of the latest panic, if that had this `message`.
pub(super) fn find_panic_file(message: &str) -> Option<String> {
    let last_panic = LAST_PANIC.lock().ok()?;
    (last_panic.0 == message).then(|| last_panic.1.clone())
}

/// Runs `action`, and gives a panic's message in place of printing it.
pub(crate) fn catch<T>(action: impl FnOnce() -> T) -> Result<T, String> {
    static QUIET: Once = Once::new();
    QUIET.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if let (Ok(mut last_panic), Some(location)) = (LAST_PANIC.lock(), info.location()) {
                *last_panic = (info.payload_as_str().unwrap_or_default().into(), location.file().into());
            }
            if !CATCHING.get() {
                print(info);
            }
        }));
    });
    let outer = CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(action));
    CATCHING.set(outer);
    result.map_err(|payload| {
        let text =
            payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        text.unwrap_or("a panic with no message").into()
    })
}

/// Runs `action` in the backend, leaving word of the phase in case the process dies.
pub(super) fn guarded<T>(phase: Phase, action: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    worker::mark_phase(phase);
    let start = SPENT.get().map(|spent| (spent, Instant::now()));
    let result = catch(action).unwrap_or_else(|message| Err(Error::Panicked(message)));
    SPENT.set(start.map(|(spent, start)| spent + start.elapsed()));
    worker::mark_phase(Phase::Reference);
    result
}

/// The time spent in the backend since this was first called.
pub(crate) fn backend_time() -> Duration {
    SPENT.set(SPENT.get().or(Some(Duration::ZERO)));
    SPENT.get().unwrap_or_default()
}
