//! Shots and bit strings as Python holds them, which takes far more memory and time than the library's form.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use qcc::Samples;
use qcc::host::{Tally, check_memory, poll, zeros};

use crate::convert::Result;
use crate::signals::{detached, interruptible};

/// A string's header and its entry in a dict that is still growing.
pub const BYTES_FOR_AN_ENTRY: usize = 128;
const BYTES_FOR_A_DICT: u128 = 192;
const SHOTS: &str = "the list of shots";

/// A dict for each sample, from its bit strings of about `bits` characters.
pub fn dicts<'py, V: IntoPyObject<'py>, E: ExactSizeIterator<Item = (String, V)>>(
    py: Python<'py>,
    bits: usize,
    samples: impl Iterator<Item = Result<E>>,
) -> Result<Vec<Bound<'py, PyDict>>> {
    let mut held = Tally::default();
    let dict = |entries: Result<E>| {
        let (entries, dict) = (entries?, PyDict::new(py));
        let bytes = BYTES_FOR_A_DICT + entries.len() as u128 * (bits + BYTES_FOR_AN_ENTRY) as u128;
        held.add(bytes, "the dict of bit strings")?;
        for (text, value) in entries {
            poll();
            dict.set_item(PyString::from_bytes(py, text.as_bytes())?, value)?;
        }
        Ok(dict)
    };
    interruptible(|| samples.map(dict).collect())
}

pub fn counts<'py>(py: Python<'py>, samples: &[Samples]) -> Result<Vec<Bound<'py, PyDict>>> {
    // Other threads can run while many shots are sorted.
    let sorted = samples.iter().map(|samples| match samples.shots() > 100_000 {
        true => detached(py, || Ok(samples.each_count())),
        false => Ok(samples.each_count()),
    });
    dicts(py, samples.first().map_or(0, Samples::bits), sorted)
}

/// Every shot of every sample, in rows of `width` bytes: packed, or else one for each bit.
pub fn rows(samples: &[Samples], shots: usize, width: usize, packed: bool) -> qcc::Result<Vec<u8>> {
    if let ([only], true) = (samples, packed) {
        return only.packed();
    }
    let packed_width = if packed { width } else { width.div_ceil(8) };
    // One sample at a time is also held packed, with the order of its shots.
    let bytes =
        shots as u128 * (samples.len() as u128 * width as u128 + (packed_width + size_of::<u32>()) as u128);
    check_memory(bytes, SHOTS)?;
    let mut all = zeros(samples.len() * shots * width, SHOTS)?;
    for (samples, own) in samples.iter().zip(all.chunks_mut((shots * width).max(1))) {
        for (from, to) in samples.packed()?.chunks(packed_width).zip(own.chunks_mut(width)) {
            poll();
            match packed {
                true => to.copy_from_slice(from),
                false => to.chunks_mut(8).zip(from).for_each(|(bits, byte)| {
                    bits.iter_mut().enumerate().for_each(|(place, bit)| *bit = byte >> place & 1);
                }),
            }
        }
    }
    Ok(all)
}
