//! SIGINT, SIGTERM and SIGHUP: a run stops its workers and finishes its report, within a deadline.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use crate::files;

/// The exit code of an interrupted command.
pub(crate) const EXIT_CODE: u8 = 130;

/// How long a command has to finish after the first signal, whatever it is blocked in.
const GRACE_PERIOD: Duration = Duration::from_millis(1500);

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Workers notice that their parent has gone, and kill their own process groups.
fn exit_now() -> ! {
    files::remove_temporary_files();
    std::process::exit(EXIT_CODE.into());
}

/// Makes the first signal set [`is_interrupted`]. A second one, or the end of `GRACE_PERIOD`, ends the process.
pub(crate) fn install_signal_handler() {
    let _ = ctrlc::set_handler(|| {
        if IS_INTERRUPTED.swap(true, Ordering::Relaxed) {
            exit_now();
        }
        std::thread::spawn(|| {
            std::thread::sleep(GRACE_PERIOD);
            exit_now()
        });
    });
}

pub(crate) fn is_interrupted() -> bool {
    IS_INTERRUPTED.load(Ordering::Relaxed)
}
