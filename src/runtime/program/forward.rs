//! Answers a request on a static circuit.

use std::ops::Range;
use std::sync::Arc;

use rand::RngExt;

use super::backward::{CHUNK_NUMBERS, Weights};
use super::basis::{self, Finish, Found, Generator};
use super::request::{Request, RequestKey};
use super::results::{Gradients, Results, State};
use super::samples::{BitLayout, Samples};
use super::saved::ForwardRun;
use super::statevector::{JobRow, StateVectorRun, gather_gradients};
use super::{generator, store_outputs};
use crate::backend::{Amplitudes, Answer, Reads, Rows};
use crate::compile::reduce::{Part, spread};
use crate::ir::circuit::{Circuit, Qubit};
use crate::ir::job::{MAX_STATE_QUBITS, Precision};
use crate::runtime::bind::{Adjoints, GradientSink};
use crate::runtime::devices::{Division, Load, Ticket};
use crate::support::cost::BACKWARD_RUNS;
use crate::support::error::Result;
use crate::support::{interrupt, memory};

/// With this many shots for each amplitude, reading the state is cheaper than drawing from it.
const SHOTS_PER_AMPLITUDE: u64 = 16;

pub(super) const SHOTS: &str = "the list of shots";
/// What the small allocations of one sample's shots, or of one group's draws, take beside their contents.
pub(super) const BYTES_FOR_A_LIST: usize = 128;

/// What the forward runs of all parts gave.
struct Collected<'a> {
    /// Sample after sample.
    slots: Vec<f64>,
    /// For each sample, what each independent group of qubits gave.
    drawn: Vec<Vec<Found<'a, u64>>>,
    likeliest: Vec<Vec<Found<'a, f64>>>,
    states: Amplitudes,
    /// For each part, its final states if they were saved.
    tickets: Vec<Option<Ticket>>,
    held: memory::Tally,
}

/// The basis states that a request asks for.
struct BasisReads {
    shots: Option<(u64, Generator)>,
    top: usize,
    state: bool,
    /// Whether the state goes from its devices straight to the caller.
    streams: bool,
}

impl<'a> StateVectorRun<'a> {
    pub fn answer(
        &mut self,
        circuit: &Circuit,
        request: &Request<'_>,
        key: &RequestKey,
        results: &mut Results,
    ) -> Result<()> {
        let (method, bound) = (self.method, self.bound);
        let (combination, batch) = (&method.reduction.combination, bound.batch());
        bound.check_prepares(&method.prepares)?;
        let mut basis = self.basis(circuit, request)?;
        let wanted = key.gradients.as_deref().unwrap_or_default();
        let mut vjp = request.cotangent.map(|_| GradientSink::vjp(bound, wanted)).transpose()?;
        let mut jacobian = request.jacobian.then(|| GradientSink::jacobian(bound, wanted)).transpose()?;
        let returns_outputs = request.outputs || request.probabilities.is_some();
        let reads = returns_outputs || !combination.is_linear();
        let reads_basis = basis.shots.is_some() || basis.top > 0 || basis.state;
        let earlier =
            (request.wants_gradients() && !reads_basis).then(|| method.waiting.take(bound)).flatten();
        let runs_forward = earlier.is_none() && (reads || reads_basis);
        let is_announced =
            key.gradients.is_some() && !request.wants_gradients() && self.engine.ranks().is_none();
        let backward_rows: usize = vjp.iter().chain(&jacobian).map(GradientSink::rows).sum();
        let runs = f64::from(earlier.is_none()) * batch as f64 + BACKWARD_RUNS * backward_rows as f64;
        self.meter.expect(runs * method.total_work());

        // Where the cotangent does not depend on the readout, one call gives both.
        let fused =
            runs_forward && jacobian.is_none() && combination.is_linear() && batch <= self.chunk_rows();
        let mut adjoints =
            vjp.as_mut().filter(|_| fused).map(|sink| Adjoints::new(sink, &method.trainable, 0..batch));
        let weights = adjoints.as_ref().map(|adjoints| self.weights(adjoints, &[])).transpose()?;
        let later_runs = match backward_rows as f64 / batch.max(1) as f64 {
            _ if is_announced => 1.0,
            // A lone backward run makes its own states.
            runs if earlier.is_some() || fused || !runs_forward && runs <= 1.0 => 0.0,
            runs => runs,
        };
        if is_announced {
            method.waiting.release_latest();
        }
        let fused_part = weights.as_ref().zip(adjoints.as_mut());
        let mut collected = self.forward(reads && earlier.is_none(), &mut basis, fused_part, later_runs)?;
        if let Some(adjoints) = &mut adjoints {
            adjoints.flush();
        }
        if let Some(earlier) = &earlier {
            collected.slots.clone_from(&earlier.slots);
        }
        if reads {
            let mut outputs = memory::filled(batch, combination.width, 0.0, "the outputs")?;
            let rows =
                collected.slots.chunks_mut(combination.slots).zip(outputs.chunks_mut(combination.width));
            for (sample, (slots, outputs)) in rows.enumerate() {
                interrupt::poll_at(sample);
                combination.forward(slots, outputs);
            }
            store_outputs(circuit, (outputs, combination.width), request, results)?;
        }
        // The VJP uses the states up, so it comes last.
        let tickets = earlier.as_ref().map_or(&collected.tickets, |earlier| &earlier.tickets);
        if let Some(sink) = &mut jacobian {
            self.jacobian(sink, &collected.slots, tickets)?;
        }
        if let Some(sink) = vjp.as_mut().filter(|_| !fused) {
            self.backward(sink, &collected.slots, tickets)?;
        }
        let (slots, tickets) = (std::mem::take(&mut collected.slots), std::mem::take(&mut collected.tickets));
        if is_announced && (tickets.iter().any(Option::is_some) || !combination.is_linear()) {
            results.saved = Some(method.waiting.add(ForwardRun { values: bound.values()?, slots, tickets }));
        }
        results.vjp = vjp.map(GradientSink::finish).transpose()?.map(Gradients);
        results.jacobian = jacobian.map(GradientSink::finish).transpose()?.map(Gradients);
        self.store_basis(circuit, request, basis, collected, results)
    }

    /// Refuses results that would not fit, before anything runs.
    fn basis(&self, circuit: &Circuit, request: &Request<'_>) -> Result<BasisReads> {
        let (batch, reduction) = (self.bound.batch(), &self.method.reduction);
        let top = request.top.min(1usize.checked_shl(circuit.qubits as u32).unwrap_or(usize::MAX));
        let listed = (batch as u128 * top as u128).saturating_mul(circuit.qubits as u128 + 128);
        memory::check(listed, basis::LIKELIEST)?;
        let streams = batch > 0 && self.streams(circuit, request);
        if streams {
            self.meter.stream(
                &reduction.parts[0].copies[0].qubits,
                [self.bound.shape(), &[1 << circuit.qubits]].concat(),
            );
        } else if request.state
            && (batch == 0 || !in_order(&reduction.parts[0].copies[0].qubits, circuit.qubits))
        {
            let bytes =
                memory::state_bytes(batch.max(1), circuit.qubits, self.engine.precision().amplitude_bytes());
            memory::check(bytes, format_args!("a state of {} qubits", circuit.qubits))?;
        }
        let shots = request
            .shots
            .map(|shots| Ok::<_, crate::Error>((shots, generator(request.seed)?)))
            .transpose()?;
        Ok(BasisReads { shots, top, state: request.state, streams })
    }

    /// Whether the state is asked for in pieces, and is distributed. Shots that are drawn on the host need it there.
    fn streams(&self, circuit: &Circuit, request: &Request<'_>) -> bool {
        let Some(load) = self.method.compiled.first().map(|it| Load::of(it, 1)) else { return false };
        request.state
            && request.state_to.is_some()
            && circuit.qubits <= MAX_STATE_QUBITS
            && request.shots.is_none_or(|shots| shots >> load.qubits < SHOTS_PER_AMPLITUDE)
            && matches!(self.engine.divide(load), Division::Distributed(_))
    }

    fn forward(
        &mut self,
        reads: bool,
        basis: &mut BasisReads,
        mut fused: Option<(&Weights, &mut Adjoints<'_, '_>)>,
        later_runs: f64,
    ) -> Result<Collected<'a>> {
        let (reduction, batch) = (&self.method.reduction, self.bound.batch());
        let slots = reduction.combination.slots;
        let mut collected = Collected {
            slots: memory::filled(if reads { batch } else { 0 }, slots, 0.0, "the outputs")?,
            drawn: for_each_sample(batch, basis.shots.is_some())?,
            likeliest: for_each_sample(batch, basis.top > 0)?,
            states: match self.engine.precision() {
                Precision::F32 => Amplitudes::F32(Vec::new()),
                Precision::F64 => Amplitudes::F64(Vec::new()),
            },
            tickets: reduction.parts.iter().map(|_| None).collect(),
            held: memory::Tally::default(),
        };
        for (index, part) in reduction.parts.iter().enumerate() {
            let width = part.job.readout.width();
            let readout = reads && width > 0;
            let is_differentiated = part.job.wants_gradients() && (fused.is_some() || later_runs > 0.0);
            if batch == 0 || !(readout || part.sampled || basis.state || is_differentiated) {
                continue;
            }
            let mut shots = basis.shots.as_mut().filter(|(shots, _)| part.sampled && *shots > 0);
            let rows = batch.saturating_mul(part.copies.len());
            // States are returned whole, so only the back end can chunk them.
            let chunk =
                if basis.state { rows } else { rows_at_once(part, shots.as_ref().map_or(0, |it| it.0)) };
            let later_runs = if part.job.wants_gradients() && rows <= chunk { later_runs } else { 0.0 };
            for first in (0..rows).step_by(chunk) {
                let picks = picks(first..rows.min(first + chunk), batch)?;
                let backward = fused.as_mut().filter(|_| part.job.wants_gradients());
                let cotangent = backward.as_ref().map(|(weights, _)| weights.gather(part, &picks));
                let runs = if cotangent.is_some() { 1.0 + BACKWARD_RUNS } else { 1.0 };
                self.meter
                    .begin(runs * self.method.work(index) * picks.len() as f64 / part.copies.len() as f64)?;

                let draws =
                    shots.as_mut().map(|(shots, generator)| draws(part, picks.len(), *shots, generator));
                let draws = draws.transpose()?.flatten();
                let reads = Reads {
                    readout,
                    cotangent: cotangent.as_ref().map(|data| Rows { data, width }),
                    cotangent_states: None,
                    draws: draws.as_ref().map(|data| Rows { data, width: data.len() / picks.len() }),
                    top: if part.sampled { basis.top } else { 0 },
                    state: basis.state || (shots.is_some() && draws.is_none()),
                    streams: basis.streams,
                    omits_norms: false,
                };
                let answer;
                (answer, collected.tickets[index]) = self.call(index, &picks, reads, later_runs)?;
                drop(draws);
                if let Some((_, adjoints)) = backward {
                    gather_gradients(part, &picks, answer.gradients(), adjoints);
                }
                collected.add(part, &picks, &answer, slots, shots.as_deref_mut())?;
                if basis.state {
                    collected.states = answer.amplitudes;
                }
            }
        }
        Ok(collected)
    }

    fn store_basis(
        &self,
        circuit: &Circuit,
        request: &Request<'_>,
        basis: BasisReads,
        collected: Collected<'_>,
        results: &mut Results,
    ) -> Result<()> {
        let (reduction, qubits) = (&self.method.reduction, circuit.qubits);
        results.top = collected
            .likeliest
            .iter()
            .map(|groups| basis::top(groups, basis.top, &reduction.tail, qubits))
            .collect::<Result<_>>()?;
        if let Some((shots, mut generator)) = basis.shots {
            let layout = Arc::new(BitLayout::of(circuit));
            let finish = Finish { tail: &reduction.tail, shown: &reduction.shown, qubits };
            let (bits, row_bytes) = (reduction.shown.len(), layout.row_bytes());
            let (mut kept, mut most_rows) = (0, 0);
            for groups in &collected.drawn {
                let rows = u128::from(basis::rows(groups, shots));
                let counts = request.bytes_for_a_count.map_or(0, |bytes| {
                    u128::from(basis::fewest_outcomes(groups, shots, bits)) * (bits + bytes) as u128
                });
                kept += BYTES_FOR_A_LIST as u128 + rows * (size_of::<u64>() + row_bytes) as u128 + counts;
                most_rows = most_rows.max(rows);
            }
            // One sample at a time also has a group's states, and a plane of bits for each qubit.
            memory::check(kept + most_rows * (size_of::<u64>() + qubits.div_ceil(8)) as u128, SHOTS)?;
            for (sample, groups) in collected.drawn.iter().enumerate() {
                self.meter.begin(0.0)?;
                let (mut outcomes, mut counts) = basis::shots(groups, shots, &finish, &mut generator);
                for (bit, odds) in &reduction.readout_errors {
                    let odds = odds.map(|probability| self.bound.number(probability, sample));
                    basis::misread((&mut outcomes, &mut counts), row_bytes, (*bit, odds), &mut generator)?;
                }
                results.samples.push(Samples::new(layout.clone(), outcomes, counts, generator.random()));
            }
        }
        if basis.state && !basis.streams {
            let simulated = &reduction.parts[0].copies[0].qubits;
            let amplitudes = match collected.states {
                states if in_order(simulated, qubits) => states,
                Amplitudes::F32(states) => Amplitudes::F32(widen(&states, simulated, qubits)?),
                Amplitudes::F64(states) => Amplitudes::F64(widen(&states, simulated, qubits)?),
            };
            results.state = Some(State { shape: [self.bound.shape(), &[1 << qubits]].concat(), amplitudes });
        }
        Ok(())
    }
}

impl<'a> Collected<'a> {
    fn add(
        &mut self,
        part: &'a Part,
        picks: &[JobRow],
        answer: &Answer,
        slots: usize,
        mut shots: Option<&mut (u64, Generator)>,
    ) -> Result<()> {
        let [width, top, draws] =
            [answer.readout.len(), answer.top.len(), answer.draws.len()].map(|all| all / picks.len());
        for (row, pick) in picks.iter().enumerate() {
            interrupt::poll_at(row);
            let copy = &part.copies[pick.copy];
            if width > 0 {
                self.slots[pick.sample * slots..][copy.slots.clone()]
                    .copy_from_slice(&answer.readout[row * width..][..width]);
            }
            if top > 0 {
                let states = answer.top[row * top..][..top].to_vec();
                self.held.add((BYTES_FOR_A_LIST + size_of_val(&*states)) as u128, basis::LIKELIEST)?;
                self.likeliest[pick.sample].push(Found { qubits: &copy.qubits, states });
            }
            if let Some((shots, generator)) = &mut shots {
                let states = match draws {
                    0 => basis::multinomial(
                        &answer.amplitudes,
                        row << part.job.qubits..(row + 1) << part.job.qubits,
                        *shots,
                        generator,
                    ),
                    _ => basis::tally(&answer.draws[row * draws..][..draws]),
                };
                self.held.add((BYTES_FOR_A_LIST + size_of_val(&*states)) as u128, SHOTS)?;
                self.drawn[pick.sample].push(Found { qubits: &copy.qubits, states });
            }
        }
        Ok(())
    }
}

/// How many rows of a part share one call, so that what the host holds for it stays bounded.
fn rows_at_once(part: &Part, shots: u64) -> usize {
    let job = &part.job;
    let draws = shots.min(SHOTS_PER_AMPLITUDE.saturating_mul(1 << job.qubits));
    let numbers =
        (job.columns.len() + job.readout.width()) as u64 + part.initial_numbers() as u64 + 2 * draws;
    (CHUNK_NUMBERS as u64 / numbers).max(1) as usize
}

/// These rows of a part, which has `batch` of them for each copy.
fn picks(rows: Range<usize>, batch: usize) -> Result<Vec<JobRow>> {
    let mut picks = Vec::new();
    memory::reserve(&mut picks, rows.len(), "the batch")?;
    for copy in rows.start / batch..rows.end.div_ceil(batch) {
        let samples = rows.start.saturating_sub(copy * batch)..batch.min(rows.end - copy * batch);
        picks.extend(samples.map(|sample| JobRow { copy, sample, row: sample }));
    }
    Ok(picks)
}

fn for_each_sample<T>(batch: usize, needed: bool) -> Result<Vec<Vec<T>>> {
    let (mut lists, count) = (Vec::new(), if needed { batch } else { 0 });
    memory::reserve(&mut lists, count, "the batch")?;
    lists.resize_with(count, Vec::new);
    Ok(lists)
}

/// The draws for each row, or `None` if the state is much smaller than they are and is read instead.
fn draws(part: &Part, rows: usize, shots: u64, generator: &mut Generator) -> Result<Option<Vec<f64>>> {
    if shots >> part.job.qubits >= SHOTS_PER_AMPLITUDE {
        return Ok(None);
    }
    // The draws, the states that they pick, and those states' counts.
    memory::check(rows as u128 * u128::from(shots) * 32, SHOTS)?;
    let mut draws = vec![0.0; rows * shots as usize];
    draws.chunks_mut(shots as usize).for_each(|row| basis::fill_rising(row, generator));
    Ok(Some(draws))
}

/// Whether a job's qubits are exactly those of the circuit.
pub(super) fn in_order(simulated: &[Qubit], qubits: usize) -> bool {
    !simulated.is_empty() && simulated.iter().copied().eq(0..qubits as Qubit)
}

/// The states of some qubits as states of all, with the others at 0.
fn widen<T: Copy + bytemuck::Zeroable>(states: &[T], simulated: &[Qubit], qubits: usize) -> Result<Vec<T>> {
    let places: Vec<u8> = simulated.iter().map(|qubit| *qubit as u8).collect();
    let rows = states.chunks(1 << simulated.len().max(1));
    let what = format!("a state of {qubits} qubits");
    memory::check(memory::state_bytes(rows.len(), qubits, size_of::<T>()), &what)?;
    let mut wide = memory::zeros(rows.len() << qubits, &what)?;
    for (narrow, wide) in rows.zip(wide.chunks_mut(1 << qubits)) {
        spread(&places).zip(narrow).for_each(|(index, amplitude)| wide[index] = *amplitude);
    }
    Ok(wide)
}
