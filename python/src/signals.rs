//! Lets Python's signal handlers run during long calls, so that Ctrl-C stops them, and reports their progress.

use std::cell::Cell;
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use crate::convert::Result;

/// Taking the GIL back can cost milliseconds while other threads hold it, so short calls never do.
const BETWEEN_CHECKS: Duration = Duration::from_millis(100);

/// Runs `work`, which gets a hook that says no once a handler has raised. That exception is then the outcome.
///
/// The hook passes on the share that is done, if it gets one, and then the package also hears of the end.
pub fn with_hook<T>(
    work: impl FnOnce(&dyn Fn(Option<f64>) -> bool) -> qcc::Result<T>,
) -> Result<qcc::Result<T>> {
    let (checked, raised, has_reported) = (Cell::new(Instant::now()), Cell::new(None), Cell::new(false));
    let outcome = work(&|share| {
        if checked.get().elapsed() < BETWEEN_CHECKS {
            return true;
        }
        has_reported.set(has_reported.get() || share.is_some());
        let handled = Python::attach(|py| {
            py.check_signals()?;
            share.map_or(Ok(()), |share| progress(py)?.call_method1("advance", (share,)).map(drop))
        });
        checked.set(Instant::now());
        handled.map_err(|error| raised.set(Some(error))).is_ok()
    });
    let raised = raised.take();
    if has_reported.get() {
        Python::attach(|py| progress(py)?.call_method1("finish", (outcome.is_ok(),)).map(drop))?;
    }
    raised.map_or(Ok(outcome), |error| Err(error.into()))
}

fn progress(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("qcc._progress")
}

/// Runs work that polls.
pub fn interruptible<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    with_hook(|go_on| qcc::host::watch(&|| go_on(None), || Ok(work())))??
}

/// The same without the GIL.
pub fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> qcc::Result<T> + Send) -> Result<T> {
    py.detach(|| interruptible(|| Ok(work()?)))
}

/// For work that cannot poll, because it waits for a file.
pub fn on_thread<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> qcc::Result<T> + Send + 'static,
) -> Result<T> {
    detached(py, || qcc::host::on_thread(std::thread::Builder::new(), work))
}
