//! Ctrl-C and SIGTERM. The first asks the run to stop; a second ends the process at once.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;
use std::{io, process, thread};

use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::flag;
use signal_hook::iterator::Signals;

use crate::exit::Exit;

/// How long a stop may take. A run that is blocked on a reader that never reads ends after this.
const PATIENCE: Duration = Duration::from_secs(5);

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static WAKE: OnceLock<Box<dyn Fn() + Send + Sync>> = OnceLock::new();

/// Starts listening. Until [`on_interrupt`] is called there is nothing to put in order, and a
/// signal ends the process.
pub fn catch_signals() -> io::Result<()> {
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_shutdown(signal, Exit::WorkLeft as i32, INTERRUPTED.clone())?;
        flag::register(signal, INTERRUPTED.clone())?;
    }
    // Caught, a limit on the size of files is a failed write like any other.
    flag::register(SIGXFSZ, Arc::default())?;
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    thread::Builder::new().name("signals".into()).spawn(move || {
        signals.forever().next();
        if let Some(wake) = WAKE.get() {
            wake();
            thread::sleep(PATIENCE);
        }
        process::exit(Exit::WorkLeft as i32)
    })?;
    Ok(())
}

/// Has `wake` called when the first signal comes.
pub fn on_interrupt(wake: impl Fn() + Send + Sync + 'static) {
    WAKE.get_or_init(|| Box::new(wake));
}

/// Whether a signal has asked us to stop.
pub fn interrupted() -> bool {
    INTERRUPTED.load(SeqCst)
}
