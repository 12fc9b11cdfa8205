//! Runs a call in chunks of as many samples as the device holds.

use std::collections::VecDeque;
use std::time::Instant;

use super::adapter::{Gpu, GpuKind};
use super::amplitudes::{check_norms, read_states, shards};
use super::pool::{self, GpuStorage, Lease, StoredChunk};
use super::search;
use super::stand_in::KernelSets;
use super::stream::CommandStream;
use crate::backend::wgsl::{Buffer, Chunk, KernelSet, Origin, Prologue, SourceBuffers};
use crate::backend::{Amplitudes, Answer, Call, Rows, Selection, Start, States, Step, Summand};
use crate::ir::job::{Condition, Invariant};
use crate::support::error::{Error, Result};
use crate::support::linalg::C64;
use crate::support::memory;

/// A call's start, without the states that it takes in place.
enum ChunkStart<'a> {
    Upload(Rows<'a, C64>),
    Select(LocatedSelection<'a>),
    Project(Condition, f64),
    Resume,
}

/// A selection, and where the rows of each of its sources lie.
struct LocatedSelection<'a> {
    selection: &'a Selection<'a>,
    sources: Vec<Option<SourceBuffers>>,
}

/// What all chunks of a call read on the device.
struct ChunkInputs<'a> {
    start: ChunkStart<'a>,
    /// The cotangent states.
    seeds: Option<LocatedSelection<'a>>,
    /// Each [`Buffer::Source`].
    buffers: Vec<&'a Lease>,
}

impl<'a> LocatedSelection<'a> {
    /// Adds the buffers of its sources to `buffers`.
    fn new(
        selection: &'a Selection<'a>,
        stream: &CommandStream<'_>,
        buffers: &mut Vec<&'a Lease>,
    ) -> Result<Self> {
        let mut sources = Vec::new();
        for source in &selection.sources {
            let storage = source.states.map(|states| GpuStorage::of(states, stream.device())).transpose()?;
            sources.push(storage.map(|storage| {
                let (mut chunks, mut first) = (Vec::new(), 0);
                for chunk in &storage.chunks {
                    chunks.push((first, buffers.len() as u32));
                    buffers.extend(&chunk.shards);
                    first += chunk.samples as usize;
                }
                SourceBuffers { shard_bits: storage.shard_bits, chunks }
            }));
        }
        Ok(Self { selection, sources })
    }
}

pub(super) fn run(
    gpu: &Gpu,
    stream: &mut CommandStream<'_>,
    kernel_sets: &KernelSets,
    start: Start<'_>,
    call: &Call<'_>,
) -> Result<Answer> {
    if let Start::Undo(pair) = start {
        return undo(gpu, stream, &kernel_sets.newest, pair, call);
    }
    let (kernel_set, batch, is_final) = (&*kernel_sets.newest, call.batch as u64, start.is_final());
    let norms = final_norms(&start)?;
    let mut buffers = Vec::new();
    let (start, mut in_place) = enter(start, stream, kernel_set, &mut buffers)?;
    let seeds = call
        .reads
        .cotangent_states
        .map(|seeds| LocatedSelection::new(seeds, stream, &mut buffers))
        .transpose()?;
    let inputs = ChunkInputs { start, seeds, buffers };
    let origin = match inputs.start {
        ChunkStart::Upload(rows) => Origin::Host { shared: rows.is_shared() },
        ChunkStart::Select(_) => Origin::Selected { is_final },
        ChunkStart::Project(..) | ChunkStart::Resume => Origin::InPlace { is_final },
    };
    let samples = in_place.front().map_or(batch.min(kernel_set.most_samples()), |chunk| chunk.samples);
    let keeps_gradients = call.keeps_gradients(kernel_set.plan.initial_gradient);
    let mut chunk = Chunk { kernel_set, samples, reads: call.reads, origin, keeps_gradients };
    shrink_to_fit(gpu, stream, call, &mut chunk)?;
    let mut answer = Answer { amplitudes: room_for_amplitudes(kernel_set, call)?, ..Answer::default() };
    let (mut first, mut kept, keeps) = (0, Vec::new(), keeps_gradients || call.keeps_states());
    while first < batch {
        let own = in_place.pop_front();
        let mut part = Chunk {
            samples: own.as_ref().map_or(chunk.samples.min(batch - first), |own| own.samples),
            ..chunk
        };
        if let Some(stand_in) = kernel_sets.stand_in.as_ref().filter(|stand_in| stand_in.is_needed()) {
            // No column varies within one sample, so any kernels can run that.
            let samples = if stand_in.kernel_set.allows(&call.varying()) { part.samples } else { 1 };
            if own.is_none() || samples == part.samples {
                (part.kernel_set, part.samples, stream.is_cold) = (&stand_in.kernel_set, samples, true);
            }
        }
        let known = norms.get(first as usize..).unwrap_or_default();
        let leased = match own {
            Some(own) => Ok(own.shards),
            None => shards(&part).iter().map(|shard| stream.lease(shard.1, call.keeps_states())).collect(),
        };
        let outcome = leased.and_then(|shards| {
            let gradients: Vec<Lease> =
                gradients(&part).iter().map(|shard| stream.lease(shard.1, true)).collect::<Result<_>>()?;
            run_chunk(
                stream,
                &part,
                (&inputs, [&shards, &gradients], known),
                call,
                first as usize,
                &mut answer,
            )?;
            Ok(if keeps_gradients { gradients } else { shards })
        });
        match outcome {
            Ok(shards) => {
                kept.extend(keeps.then_some(StoredChunk { samples: part.samples, shards }));
                first += part.samples;
            }
            // Other programs take memory too, so the driver has the last word.
            Err(Error::Memory { .. }) => {
                stream.release();
                if !can_shrink(&part) {
                    let needed = bytes_of(&part);
                    admit(gpu, &part, needed.into(), gpu.memory().min(needed - 1))?;
                }
                chunk.samples = part.samples.div_ceil(2);
            }
            Err(other) => return Err(other),
        }
    }
    answer.states = keeps.then(|| {
        let (shard_bits, norms) = match keeps_gradients {
            true => (kernel_set.initial_shards().0, Vec::new()),
            false => (kernel_set.shard_bits(), answer.norms.clone()),
        };
        States {
            plan: (!keeps_gradients).then(|| kernel_set.plan.clone()),
            qubits: if keeps_gradients { kernel_set.plan.initial } else { kernel_set.plan.qubits },
            rows: call.batch,
            gradient_norms: answer.gradient_norms.clone(),
            storage: Box::new(GpuStorage {
                shard_bits,
                chunks: kept,
                norms,
                kernel_set: kernel_sets.newest.clone(),
                job: stream.job(),
            }),
        }
    });
    Ok(answer)
}

fn undo(
    gpu: &Gpu,
    stream: &mut CommandStream<'_>,
    kernel_set: &KernelSet,
    pair: [&mut States; 2],
    call: &Call<'_>,
) -> Result<Answer> {
    let [psi, lambda] =
        pair.map(|states| GpuStorage::of(states, stream.device()).map(|it| &it.chunks[0].shards[..]));
    let mut chunk = Chunk { origin: Origin::Undone, ..Chunk::single(kernel_set, call.reads) };
    shrink_to_fit(gpu, stream, call, &mut chunk)?;
    let (inputs, mut answer) =
        (ChunkInputs { start: ChunkStart::Resume, seeds: None, buffers: Vec::new() }, Answer::default());
    run_chunk(stream, &chunk, (&inputs, [psi?, lambda?], &[1.0]), call, 0, &mut answer)?;
    Ok(answer)
}

/// The squared norm of each sample's state, if the states are final.
fn final_norms(start: &Start<'_>) -> Result<Vec<f64>> {
    match start {
        Start::Resume(states) => Ok(states.storage::<GpuStorage>()?.norms.clone()),
        Start::ResumeCopies(selection) => {
            let norm =
                |copy: &Summand| match selection.sources.get(copy.source).and_then(|source| source.states) {
                    Some(states) => {
                        Ok(states.storage::<GpuStorage>()?.norms.get(copy.row).copied().unwrap_or(1.0))
                    }
                    None => Ok(1.0),
                };
            selection.summands.iter().map(norm).collect()
        }
        Start::Upload(_) | Start::Select(_) | Start::Project { .. } | Start::Undo(_) => Ok(Vec::new()),
    }
}

fn enter<'a>(
    start: Start<'a>,
    stream: &CommandStream<'_>,
    kernel_set: &KernelSet,
    buffers: &mut Vec<&'a Lease>,
) -> Result<(ChunkStart<'a>, VecDeque<StoredChunk>)> {
    let (entry, states) = match start {
        Start::Upload(rows) => return Ok((ChunkStart::Upload(rows), VecDeque::new())),
        Start::Select(selection) | Start::ResumeCopies(selection) => {
            return Ok((
                ChunkStart::Select(LocatedSelection::new(selection, stream, buffers)?),
                VecDeque::new(),
            ));
        }
        Start::Project { states, condition, factor } => (ChunkStart::Project(condition, factor), states),
        Start::Resume(states) => (ChunkStart::Resume, states),
        Start::Undo(_) => {
            return Err(Error::Internal("states that are borrowed were to be used up".to_owned()));
        }
    };
    if GpuStorage::of(&states, stream.device())?.shard_bits != kernel_set.shard_bits() {
        return Err(Error::Internal("states were to change their buffers in place".to_owned()));
    }
    Ok((entry, states.into_storage::<GpuStorage>()?.chunks.into()))
}

fn admit(gpu: &Gpu, chunk: &Chunk<'_>, needed: u128, available: u64) -> Result<()> {
    let extra = if chunk.differentiates() { " with its gradients" } else { "" };
    memory::admit(
        needed,
        format_args!("a state of {} qubits{extra}", chunk.kernel_set.plan.qubits),
        &gpu.name,
        available,
    )
}

fn can_shrink(chunk: &Chunk<'_>) -> bool {
    chunk.samples > 1 && !chunk.is_in_place()
}

fn total(sizes: &[(Buffer, u64)]) -> u64 {
    sizes.iter().map(|size| size.1).sum()
}

/// The chunk's buffers that belong to the workspace.
fn workspace(chunk: &Chunk<'_>) -> Vec<(Buffer, u64)> {
    let is_leased = |buffer| match buffer {
        Buffer::Lambda(_) => chunk.origin == Origin::Undone,
        other => matches!(other, Buffer::Psi(_) | Buffer::Gradient(_)),
    };
    chunk.buffers().into_iter().filter(|size| !is_leased(size.0)).collect()
}

/// The buffers that it has to lease for the gradients that it keeps.
fn gradients(chunk: &Chunk<'_>) -> Vec<(Buffer, u64)> {
    let buffers = if chunk.keeps_gradients { chunk.buffers() } else { Vec::new() };
    buffers.into_iter().filter(|size| matches!(size.0, Buffer::Gradient(_))).collect()
}

/// Those that it has to lease for its states.
fn leases(chunk: &Chunk<'_>) -> Vec<(Buffer, u64)> {
    if chunk.is_in_place() { Vec::new() } else { shards(chunk) }
}

/// The most bytes in one read.
fn read_bytes(chunk: &Chunk<'_>) -> u64 {
    let searched =
        chunk.buffers().into_iter().filter(|size| matches!(size.0, Buffer::Blocks | Buffer::Found));
    let padded = |sizes: Vec<(Buffer, u64)>| total(&sizes) + 16 * sizes.len() as u64;
    let states = if chunk.reads.state { padded(shards(chunk)) } else { 0 };
    searched.map(|size| size.1).fold(padded(chunk.results()).max(states), u64::max)
}

fn bytes_of(chunk: &Chunk<'_>) -> u64 {
    total(&CommandStream::needs(&workspace(chunk), read_bytes(chunk)))
        + total(&leases(chunk))
        + total(&gradients(chunk))
}

fn answer_bytes(kernel_set: &KernelSet, call: &Call<'_>) -> u128 {
    let (plan, amplitude) = (&kernel_set.plan, kernel_set.precision().amplitude_bytes());
    call.reads.answer_bytes(plan.qubits, plan.readout.width(), amplitude).saturating_mul(call.batch as u128)
}

/// Halves the chunk until every buffer can be bound and all fit in memory, or refuses what cannot shrink.
fn shrink_to_fit(
    gpu: &Gpu,
    stream: &mut CommandStream<'_>,
    call: &Call<'_>,
    chunk: &mut Chunk<'_>,
) -> Result<()> {
    let mut budget = None;
    loop {
        let largest = chunk.buffers().iter().map(|size| size.1).fold(0, u64::max);
        let unleased = |leases: Vec<(Buffer, u64)>, stays| {
            leases.first().map_or(0, |shard| pool::missing(stream.device(), leases.len(), shard.1, stays))
        };
        let missing = stream.missing(&workspace(chunk), read_bytes(chunk))
            + unleased(leases(chunk), call.keeps_states())
            + unleased(gradients(chunk), true);
        let verdict = if largest > gpu.limits.binding_bytes {
            let limit = gpu.limits.binding_bytes;
            Err(Error::Device(format!(
                "the circuit needs a buffer of {largest} bytes, but {} binds only {limit}",
                gpu.name
            )))
        } else if memory::is_small(missing.into()) {
            Ok(())
        } else {
            let shares_memory = matches!(gpu.kind, GpuKind::Software | GpuKind::Integrated);
            let results = if shares_memory { answer_bytes(chunk.kernel_set, call) } else { 0 };
            let available = *budget.get_or_insert_with(|| gpu.memory());
            admit(gpu, chunk, results.saturating_add(bytes_of(chunk).into()), available).inspect(|()| {
                // Buffers of other jobs make way.
                if stream.device().held_bytes() + missing > available / 2 {
                    stream.release();
                }
            })
        };
        if verdict.is_ok() || !can_shrink(chunk) {
            return verdict;
        }
        chunk.samples = chunk.samples.div_ceil(2);
    }
}

fn room_for_amplitudes(kernel_set: &KernelSet, call: &Call<'_>) -> Result<Amplitudes> {
    let what = format!("the result of {} qubits", kernel_set.plan.qubits);
    memory::check(answer_bytes(kernel_set, call), &what)?;
    let length = if call.reads.state { call.batch << kernel_set.plan.qubits } else { 0 };
    Amplitudes::zeros(kernel_set.precision(), length, &what)
}

/// Adds a chunk's results to the answer. After an error it can be run again, unless it ran in place.
/// The `others` hold the gradients that it keeps, or the lambda that it was given.
fn run_chunk(
    stream: &mut CommandStream<'_>,
    chunk: &Chunk<'_>,
    (inputs, [shards, others], known_norms): (&ChunkInputs<'_>, [&[Lease]; 2], &[f64]),
    call: &Call<'_>,
    first: usize,
    answer: &mut Answer,
) -> Result<()> {
    let (kernel_set, samples) = (chunk.kernel_set, chunk.samples as usize);
    let rows = first..first + samples;
    let select = |LocatedSelection { selection, sources }: &LocatedSelection<'_>,
                  is_final,
                  weights: Option<&[C64]>| {
        let layout = kernel_set.plan.layout_at(is_final);
        Prologue::select(kernel_set, (selection, rows.clone()), sources, &layout, weights)
    };
    let (mut prologue, initial) = match &inputs.start {
        ChunkStart::Upload(rows) => (Prologue::default(), Some(*rows)),
        ChunkStart::Select(selection) => (select(selection, chunk.is_final(), None), None),
        ChunkStart::Project(Condition::ALWAYS, 1.0) => (Prologue::default(), None),
        ChunkStart::Project(condition, factor) => {
            (Prologue::project(kernel_set, chunk.samples, *condition, *factor), None)
        }
        ChunkStart::Resume => (Prologue::default(), None),
    };
    let (mut forward, mut backward) = (prologue.launches, Vec::new());
    if let Some(seeds) = inputs.seeds.as_ref().filter(|_| chunk.differentiates()) {
        let phases = rows.clone().zip(kernel_set.phases(call, rows.clone()));
        let weights: Vec<C64> = phases.map(|(row, phase)| seeds.selection.seed(row, phase).0).collect();
        let seeding = select(seeds, true, Some(&weights));
        backward = seeding.launches;
        prologue.contents.extend(seeding.contents);
    }
    backward.extend(chunk.backward());
    forward.extend(chunk.forward());
    let share = |samples: u64| (first as u64 + samples) as f64 / call.batch as f64;
    stream.expect(
        share(0)..share(chunk.samples),
        forward.iter().chain(&backward).map(|launch| launch.work).sum(),
    );
    stream.prepare(forward.iter().chain(&backward).chain(&chunk.lookups()))?;

    let (start, before) = (Instant::now(), stream.traffic.uploaded_bytes);
    let own: Vec<_> = prologue.contents.iter().map(|(buffer, bytes)| (*buffer, bytes.len() as u64)).collect();
    stream.pack(&[&own[..], &chunk.inputs()].concat());
    stream.reserve(&[workspace(chunk), own].concat(), read_bytes(chunk))?;
    stream.use_table(kernel_set.table())?;
    let sources = (0..).map(Buffer::Source).zip(inputs.buffers.iter().copied());
    let other = if chunk.origin == Origin::Undone { Buffer::Lambda } else { Buffer::Gradient };
    stream.bind((0..).map(Buffer::Psi).zip(shards).chain((0..).map(other).zip(others)).chain(sources));
    prologue.contents.iter().try_for_each(|(buffer, bytes)| stream.write(*buffer, 0, bytes))?;
    chunk.upload(call, initial, first, |buffer, offset, data| stream.write(buffer, offset, data))?;
    stream.record(Step::Upload, start, stream.traffic.uploaded_bytes - before);
    stream.clear(chunk.cleared());
    stream.launch(forward)?;

    // The adjoint method uses the final states up, so whatever needs them comes first.
    let found = chunk.searches().then(|| search::run(stream, chunk, first)).transpose()?.unwrap_or_default();
    let mut norms = found.norms;
    if call.reads.state {
        norms.extend(match &mut answer.amplitudes {
            Amplitudes::F32(all) => read_states(stream, chunk, call, first, all, |number| number as f32)?,
            Amplitudes::F64(all) => read_states(stream, chunk, call, first, all, |number| number)?,
        });
    }
    if chunk.sums_terms() {
        stream.launch(backward)?;
        let sizes = chunk.results();
        let contents = stream.read(&sizes)?;
        let contents = sizes.iter().map(|size| size.0).zip(contents).collect();
        norms.extend(chunk.answer(&contents, (call, first, known_norms), answer));
    }
    check_norms(stream, kernel_set, &norms)?;
    answer.norms.extend(&norms[norms.len() - samples..]);
    if call.keeps_states() && kernel_set.plan.invariant == Invariant::None {
        answer.factors.extend(kernel_set.phases(call, rows));
    }
    answer.draws.extend(found.draws);
    answer.top.extend(found.top);
    Ok(())
}
