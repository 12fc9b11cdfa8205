//! Threads that build kernels while a program keeps running. A process that exits with one of them
//! inside a driver can crash, so it waits for them.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

static AT_WORK: AtomicUsize = AtomicUsize::new(0);
static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// Starts `work`, unless the system has no thread to spare.
pub(crate) fn spawn(work: impl FnOnce() + Send + 'static) {
    #[cfg(unix)]
    wait_at_exit();
    drop(std::thread::Builder::new().name("qcc-kernels".to_owned()).spawn(work));
}

/// Calls into a driver from such a thread, unless the process is exiting.
pub(super) fn in_driver<T>(call: impl FnOnce() -> T) -> Option<T> {
    AT_WORK.fetch_add(1, Ordering::SeqCst);
    let outcome = (!IS_EXITING.load(Ordering::SeqCst)).then(call);
    AT_WORK.fetch_sub(1, Ordering::SeqCst);
    outcome
}

/// Windows needs none of this: it ends a process's other threads before it unloads the drivers.
#[cfg(unix)]
fn wait_at_exit() {
    use std::time::{Duration, Instant};

    extern "C" fn wait() {
        IS_EXITING.store(true, Ordering::SeqCst);
        let deadline = Instant::now() + Duration::from_secs(5);
        while AT_WORK.load(Ordering::SeqCst) > 0 && !super::is_forked() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
    static REGISTERED: std::sync::Once = std::sync::Once::new();
    // SAFETY: `wait` touches only statics without destructors.
    REGISTERED.call_once(|| _ = unsafe { libc::atexit(wait) });
}

/// Drivers join their own threads at exit. A forked child inherits those handlers without the threads, and would
/// crash in them. So it gets one more, which runs before all that it inherits and ends the process there.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(super) fn spare_forks_the_exit_handlers() {
    use std::ffi::{c_int, c_void};
    use std::ptr::null_mut;

    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn leave(status: c_int, _: *mut c_void) {
        // SAFETY: a null stream means all of them, and the process is exiting already.
        unsafe {
            libc::fflush(null_mut());
            libc::_exit(status);
        }
    }
    extern "C" fn in_child() {
        // SAFETY: this is the C library's signature, and `leave` ignores its argument.
        unsafe { on_exit(leave, null_mut()) };
    }
    // SAFETY: `in_child` only adds to the C library's list of handlers.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}
