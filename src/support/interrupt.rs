//! Stops long work on the host, such as compiling or pairing shots, when its caller asks.
//!
//! Long loops call [`poll`], which unwinds to the enclosing [`watch`]. So the compiler's functions need
//! neither a monitor nor a `Result`. Work that polls must leave shared data whole at each of those points.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::support::error::{Error, Result};

/// A hook reads the clock, which costs more than many a loop's step.
const POLLS_FOR_EACH_QUESTION: u32 = 32;
const WAIT_BETWEEN_QUESTIONS: Duration = Duration::from_millis(20);

type Hook = NonNull<dyn Fn() -> bool>;

thread_local! {
    static HOOK: Cell<Option<Hook>> = const { Cell::new(None) };
    static POLLS: Cell<u32> = const { Cell::new(0) };
}

/// What unwinding carries.
struct Interruption;

/// Puts the thread's earlier hook back.
struct EarlierHook(Option<Hook>);

impl Drop for EarlierHook {
    fn drop(&mut self) {
        HOOK.set(self.0);
    }
}

/// Runs `work`, and stops it with [`Error::Interrupted`] once `go_on` says no. That is asked often, on this thread.
pub fn watch<T>(go_on: &dyn Fn() -> bool, work: impl FnOnce() -> Result<T>) -> Result<T> {
    // SAFETY: only the lifetime changes, and `EarlierHook` removes the pointer before this function ends.
    let hook = unsafe { std::mem::transmute::<NonNull<dyn Fn() -> bool + '_>, Hook>(go_on.into()) };
    let _earlier = EarlierHook(HOOK.replace(cfg!(panic = "unwind").then_some(hook)));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|cause| match cause.is::<Interruption>() {
        true => Err(Error::Interrupted),
        false => resume_unwind(cause),
    })
}

/// A point at which watched work may stop. A loop calls it for each step of up to a few milliseconds.
#[inline]
pub fn poll() {
    if POLLS.with(|polls| polls.replace(polls.get().wrapping_add(1))).is_multiple_of(POLLS_FOR_EACH_QUESTION)
    {
        ask();
    }
}

/// The same for the `step`th round of a loop whose rounds take nanoseconds. A short loop never polls.
#[inline]
pub fn poll_at(step: usize) {
    if step % 1024 == 1023 {
        poll();
    }
}

#[cold]
fn ask() {
    // The hook is taken out while it runs, since it may itself call code that polls.
    let taken = EarlierHook(HOOK.take());
    // SAFETY: a hook is in place only while the `watch` that borrows it is running on this thread.
    if taken.0.is_some_and(|hook| !unsafe { hook.as_ref() }()) {
        resume_unwind(Box::new(Interruption));
    }
}

/// Runs `work` on a thread of its own, so that the caller can be stopped even where the work cannot poll, as
/// in a read from a pipe. The thread is then left behind, until its next poll.
pub fn on_thread<T: Send + 'static>(
    thread: std::thread::Builder,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    struct Wanted(Arc<AtomicBool>);
    impl Drop for Wanted {
        fn drop(&mut self) {
            self.0.store(false, Ordering::Relaxed);
        }
    }
    let wanted = Wanted(Arc::new(AtomicBool::new(true)));
    let (is_wanted, (sender, receiver)) = (wanted.0.clone(), mpsc::channel());
    let thread = thread
        .spawn(move || drop(sender.send(watch(&|| is_wanted.load(Ordering::Relaxed), work))))
        .map_err(|error| Error::Io(format!("cannot start a thread: {error}")))?;
    loop {
        match receiver.recv_timeout(WAIT_BETWEEN_QUESTIONS) {
            Ok(outcome) => {
                // Its stack is then free for the next one.
                drop(thread.join());
                return outcome;
            }
            Err(mpsc::RecvTimeoutError::Timeout) => ask(),
            Err(mpsc::RecvTimeoutError::Disconnected) => {
                return Err(Error::Internal("a thread panicked".to_owned()));
            }
        }
    }
}
