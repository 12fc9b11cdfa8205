//! What every layer needs: errors, limits, memory, interrupts, bits, small matrices and text.

pub(crate) mod bits;
pub(crate) mod cost;
pub(crate) mod decode;
pub(crate) mod diagnostic;
pub(crate) mod dither;
pub(crate) mod draws;
pub(crate) mod error;
pub(crate) mod groups;
pub(crate) mod interrupt;
pub(crate) mod labels;
pub(crate) mod limits;
pub(crate) mod linalg;
pub(crate) mod markup;
pub(crate) mod memory;
pub(crate) mod recent;
pub(crate) mod series;
pub(crate) mod units;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// qcc's locks guard caches, which are whole after every step, so another thread's panic does not matter.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
