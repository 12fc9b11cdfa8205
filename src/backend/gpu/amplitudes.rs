//! Brings state vectors to the host, and checks the norm of every state.

use std::time::Instant;

use num_complex::Complex;

use super::stream::CommandStream;
use crate::backend::wgsl::{Buffer, Chunk, KernelSet};
use crate::backend::{Call, Step};
use crate::ir::plan::order::to_qubit_order;
use crate::support::error::{Error, Result};
use crate::support::linalg::C64;

/// The buffers of a chunk's states, with the bytes that it uses of each.
pub(super) fn shards(chunk: &Chunk<'_>) -> Vec<(Buffer, u64)> {
    chunk.buffers().into_iter().filter(|size| matches!(size.0, Buffer::Psi(_))).collect()
}

/// Work that a driver cut short or miscompiled hardly ever leaves a state of length 1.
pub(super) fn check_norms(stream: &CommandStream<'_>, kernel_set: &KernelSet, norms: &[f64]) -> Result<()> {
    let steps = kernel_set.plan.angles.len().max(kernel_set.value_count());
    match norms.iter().find(|norm| !kernel_set.plan.invariant.allows(**norm, steps)) {
        None => Ok(()),
        Some(norm) => {
            let name = &stream.device().name;
            Err(Error::Device(format!(
                "{name} gave a wrong result: a state has the squared norm {norm}, not 1"
            )))
        }
    }
}

/// Fills in the chunk's states, normalised and in the job's order, and returns their squared norms.
pub(super) fn read_states<T: bytemuck::Pod + Into<f64>>(
    stream: &mut CommandStream<'_>,
    chunk: &Chunk<'_>,
    call: &Call<'_>,
    first: usize,
    all: &mut [Complex<T>],
    narrow: impl Fn(f64) -> T,
) -> Result<Vec<f64>> {
    let (kernel_set, qubits) = (chunk.kernel_set, chunk.kernel_set.plan.qubits);
    let (own, sizes) = (&mut all[first << qubits..][..(chunk.samples as usize) << qubits], shards(chunk));
    let (length, padded) =
        (size_of::<Complex<T>>() << qubits, size_of::<Complex<T>>() << kernel_set.state_bits());
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(own);
    stream.stream(&sizes, |shard, offset, mut piece| {
        let mut at = shard * sizes[0].1 as usize + offset as usize;
        while !piece.is_empty() {
            let (sample, within) = (at / padded, at % padded);
            let row = piece.split_off(..piece.len().min(padded - within)).unwrap_or_default();
            if within < length {
                let kept = row.len().min(length - within);
                bytes[sample * length + within..][..kept].copy_from_slice(&row[..kept]);
            }
            at += row.len();
        }
    })?;

    let (start, widen) = (Instant::now(), |number: &Complex<T>| C64::new(number.re.into(), number.im.into()));
    let mut norms = Vec::new();
    for (state, sample) in own.chunks_mut(1 << qubits).zip(first..) {
        let norm: f64 = state.iter().map(|amplitude| widen(amplitude).norm_sqr()).sum();
        let factor = kernel_set.phase(call, sample) / kernel_set.plan.invariant.divisor(norm).sqrt();
        for amplitude in state.iter_mut() {
            let scaled = widen(amplitude) * factor;
            *amplitude = Complex::new(narrow(scaled.re), narrow(scaled.im));
        }
        to_qubit_order(&kernel_set.plan, state);
        norms.push(norm);
    }
    stream.record(Step::ReadBack, start, 0);
    Ok(norms)
}
