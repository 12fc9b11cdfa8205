//! Runs a call in chunks of as many samples as the device holds.

use std::time::Instant;

use num_complex::Complex;

use super::adapter::{Gpu, Kind};
use super::search;
use super::stream::CommandStream;
use crate::backend::wgsl::{Buffer, Chunk, KernelSet};
use crate::backend::{Amplitudes, Answer, Call, Step};
use crate::ir::job::Precision;
use crate::ir::plan::order::to_qubit_order;
use crate::support::error::{Error, Result};
use crate::support::linalg::C64;
use crate::support::memory;

/// Asking for the free memory takes longer than a run that needs less than this.
const UNCHECKED_BYTES: u64 = 32 << 20;

pub(super) fn refusal(adapter: &Gpu, qubits: usize, gradients: bool, needed: u128, available: u64) -> Error {
    let what = format!("a state of {qubits} qubits{}", if gradients { " with its gradients" } else { "" });
    Error::Memory { what, device: adapter.name.clone(), needed, available }
}

pub(super) fn run(
    adapter: &Gpu,
    stream: &mut CommandStream<'_>,
    kernel_set: &KernelSet,
    call: &Call<'_>,
) -> Result<Answer> {
    let batch = call.batch as u64;
    let shares_initial = call.initial.is_shared();
    let mut chunk =
        Chunk { kernel_set, samples: batch.min(kernel_set.most_samples()), ask: call.ask, shares_initial };
    shrink_to_fit(adapter, stream, call, &mut chunk)?;
    let mut answer = Answer { states: room_for_states(kernel_set, call)?, ..Answer::default() };
    let mut first = 0;
    while first < batch {
        let part = Chunk { samples: chunk.samples.min(batch - first), ..chunk };
        match run_chunk(stream, &part, call, first as usize, &mut answer) {
            Ok(()) => first += part.samples,
            // Other programs take memory too, so the driver has the last word.
            Err(Error::Memory { .. }) => {
                stream.release();
                if part.samples == 1 {
                    let needed = bytes_of(&part);
                    let available = adapter.memory().min(needed - 1);
                    return Err(refusal(
                        adapter,
                        kernel_set.plan.qubits,
                        part.differentiates(),
                        needed.into(),
                        available,
                    ));
                }
                chunk.samples = part.samples.div_ceil(2);
            }
            Err(other) => return Err(other),
        }
    }
    Ok(answer)
}

fn total(sizes: &[(Buffer, u64)]) -> u64 {
    sizes.iter().map(|size| size.1).sum()
}

fn states(chunk: &Chunk<'_>) -> Vec<(Buffer, u64)> {
    chunk.buffers().into_iter().filter(|size| chunk.ask.state && matches!(size.0, Buffer::Psi(_))).collect()
}

/// The most bytes in one read.
fn read_bytes(chunk: &Chunk<'_>) -> u64 {
    let searched =
        chunk.buffers().into_iter().filter(|size| matches!(size.0, Buffer::Blocks | Buffer::Found));
    let padded = |sizes: Vec<(Buffer, u64)>| total(&sizes) + 16 * sizes.len() as u64;
    searched.map(|size| size.1).fold(padded(chunk.results()).max(padded(states(chunk))), u64::max)
}

fn bytes_of(chunk: &Chunk<'_>) -> u64 {
    total(&CommandStream::needs(&chunk.buffers(), read_bytes(chunk)))
}

/// The host's memory that the answer takes, but for its small parts.
fn answer_bytes(kernel_set: &KernelSet, call: &Call<'_>) -> u128 {
    let plan = &kernel_set.plan;
    let state = u128::from(call.ask.state) * (u128::from(2 * kernel_set.real_bytes()) << plan.qubits);
    let readout = u128::from(call.ask.readout) * 16 * plan.readout.width() as u128;
    (state + readout + 48 * (call.ask.top as u128).min(1 << plan.qubits)).saturating_mul(call.batch as u128)
}

/// Halves the chunk until every buffer can be bound and all fit in memory, or refuses a single sample.
fn shrink_to_fit(
    adapter: &Gpu,
    stream: &mut CommandStream<'_>,
    call: &Call<'_>,
    chunk: &mut Chunk<'_>,
) -> Result<()> {
    let (qubits, results) = (chunk.kernel_set.plan.qubits, answer_bytes(chunk.kernel_set, call));
    let mut budget = None;
    loop {
        let (sizes, needed) = (chunk.buffers(), bytes_of(chunk));
        let largest = sizes.iter().map(|size| size.1).fold(0, u64::max);
        let missing = stream.missing(&sizes, read_bytes(chunk));
        let refused = if largest > adapter.limits.binding_bytes {
            let limit = adapter.limits.binding_bytes;
            Error::Device(format!(
                "the circuit needs a buffer of {largest} bytes, but {} binds only {limit}",
                adapter.name
            ))
        } else if missing <= UNCHECKED_BYTES {
            return Ok(());
        } else {
            let shares_memory = matches!(adapter.kind, Kind::Software | Kind::Integrated);
            let needed = u128::from(needed).saturating_add(if shares_memory { results } else { 0 });
            let available = *budget.get_or_insert_with(|| adapter.memory());
            if needed <= available.into() {
                // Buffers of other jobs make way.
                if stream.device().held_bytes() + missing > available / 2 {
                    stream.release();
                }
                return Ok(());
            }
            refusal(adapter, qubits, chunk.differentiates(), needed, available)
        };
        if chunk.samples == 1 {
            return Err(refused);
        }
        chunk.samples = chunk.samples.div_ceil(2);
    }
}

fn room_for_states(kernel_set: &KernelSet, call: &Call<'_>) -> Result<Amplitudes> {
    let needed = answer_bytes(kernel_set, call);
    let what = format!("the result of {} qubits", kernel_set.plan.qubits);
    if needed > UNCHECKED_BYTES.into() && needed > memory::available().into() {
        return Err(memory::refusal(&what, needed, memory::available()));
    }
    let length = if call.ask.state { call.batch << kernel_set.plan.qubits } else { 0 };
    Ok(match kernel_set.precision() {
        Precision::F32 => Amplitudes::F32(memory::zeros(length, &what)?),
        Precision::F64 => Amplitudes::F64(memory::zeros(length, &what)?),
    })
}

/// Adds a chunk's results to the answer. After an error it can be run again.
fn run_chunk(
    stream: &mut CommandStream<'_>,
    chunk: &Chunk<'_>,
    call: &Call<'_>,
    first: usize,
    answer: &mut Answer,
) -> Result<()> {
    let (forward, backward) = (chunk.forward(), chunk.backward());
    let share = |samples: u64| (first as u64 + samples) as f64 / call.batch as f64;
    stream.expect(
        share(0)..share(chunk.samples),
        forward.iter().chain(&backward).map(|launch| launch.work).sum(),
    );
    stream.prepare(forward.iter().chain(&backward).chain(&chunk.lookups()))?;

    let (start, mut bytes) = (Instant::now(), 0);
    stream.reserve(&chunk.buffers(), read_bytes(chunk))?;
    chunk.upload(call, first, |buffer, offset, data| {
        bytes += data.len() as u64;
        stream.write(buffer, offset, data)
    })?;
    stream.record(Step::Upload, start, bytes);
    stream.clear(chunk.cleared());
    stream.launch(forward)?;

    // The backward sweep uses the final states up, so whatever needs them comes first.
    let found = chunk.searches().then(|| search::run(stream, chunk, first)).transpose()?.unwrap_or_default();
    let mut norms = found.norms;
    if call.ask.state {
        norms.extend(match &mut answer.states {
            Amplitudes::F32(all) => read_states(stream, chunk, call, first, all, |number| number as f32)?,
            Amplitudes::F64(all) => read_states(stream, chunk, call, first, all, |number| number)?,
        });
    }
    if chunk.sums_terms() || norms.is_empty() {
        stream.launch(backward)?;
        let sizes = chunk.results();
        let contents = stream.read(&sizes)?;
        if chunk.sums_terms() {
            norms.extend(chunk.answer(&sizes.iter().map(|size| size.0).zip(contents).collect(), answer));
        }
    }
    check_norms(stream, chunk.kernel_set, &norms)?;
    answer.draws.extend(found.draws);
    answer.top.extend(found.top);
    Ok(())
}

/// Work that a driver cut short or miscompiled hardly ever leaves a state of length 1.
pub(super) fn check_norms(stream: &CommandStream<'_>, kernel_set: &KernelSet, norms: &[f64]) -> Result<()> {
    let drift =
        1e-3 + kernel_set.plan.angles.len().max(kernel_set.value_count()) as f64 * f64::from(f32::EPSILON);
    match norms.iter().find(|norm| !(-drift..drift).contains(&norm.ln())) {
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
fn read_states<T: bytemuck::Pod + Into<f64>>(
    stream: &mut CommandStream<'_>,
    chunk: &Chunk<'_>,
    call: &Call<'_>,
    first: usize,
    all: &mut [Complex<T>],
    narrow: impl Fn(f64) -> T,
) -> Result<Vec<f64>> {
    let (kernel_set, qubits) = (chunk.kernel_set, chunk.kernel_set.plan.qubits);
    let (own, sizes) = (&mut all[first << qubits..][..(chunk.samples as usize) << qubits], states(chunk));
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
        let factor = kernel_set.phase(call, sample) / norm.sqrt();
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
