//! Ctrl-C, and the other signals that end the command. None leaves a file half written.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::data::remove_temporary_files;
use super::terminal;
use crate::{Error, Result};

static INTERRUPT: AtomicBool = AtomicBool::new(false);

/// How long the work has to stop by itself. Ranks first have to tell each other.
pub(super) const GRACE: Duration = Duration::from_millis(300);
pub(super) const GRACE_AMONG_RANKS: Duration = Duration::from_secs(3);

/// Ctrl-C first asks the work to stop. Steps that never look, such as a driver's compiler or a read from
/// a terminal, are cut short soon after.
pub(super) fn watch(grace: Duration) {
    // Without a handler, a signal still ends the process.
    let _ = ctrlc::set_handler(move || {
        INTERRUPT.store(true, Ordering::Relaxed);
        std::thread::sleep(grace);
        let _no_half_written_file = remove_temporary_files();
        let screen = console::Term::stderr();
        if screen.is_term() {
            let _ = screen.clear_line();
        }
        terminal::tell("interrupted");
        // Plain `exit` would wait for the kernels that are being built.
        #[cfg(unix)]
        signal_hook::low_level::exit(super::INTERRUPTED.into());
        #[cfg(not(unix))]
        std::process::exit(super::INTERRUPTED.into());
    });
    #[cfg(unix)]
    let _ = watch_others();
}

pub(super) fn check_interrupt() -> Result<()> {
    if INTERRUPT.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
}

/// Each still ends the process, so that its parent learns the cause.
#[cfg(unix)]
fn watch_others() -> std::io::Result<()> {
    use libc::{SIGALRM, SIGHUP, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ};

    // SAFETY: ignoring a signal runs no code. A write past `ulimit -f` then fails as any other write can.
    unsafe { libc::signal(SIGXFSZ, libc::SIG_IGN) };
    // One that is ignored stays so, as `nohup` expects.
    let is_fatal = |signal: &libc::c_int| {
        // SAFETY: zeros are a valid `sigaction`, and without a new action the call only fills it in.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(*signal, std::ptr::null(), &mut action) == 0
                && action.sa_sigaction == libc::SIG_DFL
        }
    };
    let fatal = [SIGTERM, SIGHUP, SIGQUIT, SIGXCPU, SIGALRM, SIGUSR1, SIGUSR2].into_iter().filter(is_fatal);
    let mut signals = signal_hook::iterator::Signals::new::<_, libc::c_int>([])?;
    let handle = signals.handle();
    std::thread::Builder::new().spawn(move || {
        for signal in signals.forever() {
            let _no_half_written_file = remove_temporary_files();
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    })?;
    // Only now, because a signal that no thread waits for would be lost.
    fatal.into_iter().try_for_each(|signal| handle.add_signal(signal))
}
