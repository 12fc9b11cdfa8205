//! Allocations on the host whose size the user controls: they are refused rather than attempted.

use crate::error::{Error, Result};

/// Asking the system takes longer than a small call, so smaller allocations are taken on trust.
const UNCHECKED_BYTES: u128 = 64 << 20;

pub(crate) fn check(needed: u128, what: &str) -> Result<()> {
    if needed <= UNCHECKED_BYTES {
        return Ok(());
    }
    let available = crate::memory::available();
    if needed <= available.into() {
        return Ok(());
    }
    Err(Error::Memory { what: what.to_owned(), device: "the host".to_owned(), needed, available })
}

/// The bytes of `rows` states, saturating.
pub(crate) fn state_bytes(rows: usize, qubits: usize, amplitude_bytes: usize) -> u128 {
    let amplitudes = u32::try_from(qubits).ok().and_then(|qubits| 1u128.checked_shl(qubits));
    amplitudes.unwrap_or(u128::MAX).saturating_mul(rows as u128 * amplitude_bytes as u128)
}

/// `rows` times `width` copies of `value`.
pub(crate) fn filled<T: Clone>(rows: usize, width: usize, value: T, what: &str) -> Result<Vec<T>> {
    check((rows as u128 * width as u128).saturating_mul(size_of::<T>() as u128), what)?;
    Ok(vec![value; rows * width])
}

/// Makes room for `more` items.
pub(crate) fn reserve<T>(items: &mut Vec<T>, more: usize, what: &str) -> Result<()> {
    if more > items.capacity() - items.len() {
        check(more.max(items.capacity()) as u128 * size_of::<T>() as u128, what)?;
        items.reserve(more);
    }
    Ok(())
}
