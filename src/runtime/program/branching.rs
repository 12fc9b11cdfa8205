//! Answers a request with branches whose course is drawn: shots of a dynamic or wide circuit, and trajectories.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};

use super::basis::Generator;
use super::forward::{BYTES_FOR_A_LIST, SHOTS};
use super::meter::Meter;
use super::request::{Request, RequestKey};
use super::results::Results;
use super::samples::{BitLayout, Samples};
use super::{generator, store_outputs};
use crate::compile::dynamic::DynamicCode;
use crate::compile::dynamic::reuse::Reuse;
use crate::ir::circuit::Circuit;
use crate::ir::circuit::array::Array;
use crate::ir::circuit::output::Output;
use crate::runtime::bind::Bound;
use crate::runtime::branches::{BoundNoise, Jobs, Machine};
use crate::runtime::devices::{Division, Engine, Load, Log};
use crate::support::error::{Error, Result};
use crate::support::memory;

pub(super) struct Branching {
    /// What makes the circuit dynamic, or why it takes trajectories.
    pub cause: Option<String>,
    /// Only trajectories give outputs.
    pub for_outputs: Option<(Jobs, Vec<Output>)>,
    pub for_shots: Option<Jobs>,
    /// In the method of trajectories, how many of them outputs are estimated from.
    pub trajectories: Option<u64>,
}

impl Branching {
    pub fn new(
        circuit: &Circuit,
        cause: Option<String>,
        (key, reuse): (&RequestKey, Reuse),
        trajectories: Option<u64>,
    ) -> Result<Self> {
        let needs = &key.needs;
        if needs.state || needs.top {
            let what = if needs.state { "single state vector" } else { "single state to rank" };
            return Err(refusal(cause.as_deref().unwrap_or_default(), trajectories, what));
        }
        let outputs = key.outputs(circuit);
        let for_outputs = (!outputs.is_empty()).then(|| DynamicCode::for_outputs(circuit, &outputs));
        Ok(Self {
            cause,
            for_outputs: for_outputs.transpose()?.map(|code| (Jobs::new(code), outputs)),
            for_shots: needs
                .shots
                .map(|shots| DynamicCode::for_shots(circuit, shots, reuse))
                .transpose()?
                .map(Jobs::new),
            trajectories,
        })
    }

    /// The code is that of a static circuit.
    pub fn for_wide_shots(code: DynamicCode) -> Self {
        Self { cause: None, for_outputs: None, for_shots: Some(Jobs::new(code)), trajectories: None }
    }

    /// Gradients that were only announced are no reason to refuse the outputs.
    pub fn check(&self, request: &Request<'_>) -> Result<()> {
        if request.wants_gradients() {
            Err(refusal(self.cause.as_deref().unwrap_or_default(), self.trajectories, "gradients"))
        } else {
            Ok(())
        }
    }

    pub fn answer(
        &self,
        circuit: &Circuit,
        (engine, bound, log): (&Engine, &Bound<'_>, &mut Log),
        meter: &Meter<'_>,
        request: &Request<'_>,
        results: &mut Results,
    ) -> Result<()> {
        let batch = bound.batch();
        meter.expect(f64::from(self.for_outputs.is_some()) + f64::from(self.for_shots.is_some()));
        if let Some(((jobs, outputs), count)) = self.for_outputs.as_ref().zip(self.trajectories) {
            check_room(engine, jobs.live_qubits)?;
            meter.begin(1.0)?;
            let width = outputs.iter().map(Output::width).sum();
            let noise = &log.compiling(|| BoundNoise::new(&jobs.code, bound, count))?;
            // Estimates and shots of one seed must not draw the same numbers.
            let generator = Generator::from_rng(&mut generator(request.seed)?);
            let division = engine.divide(load(jobs, count));
            let (own, generator) = hand(division, (count, 2), &generator);
            let (mut rows, mut errors) = engine.pinned(
                division,
                || jobs.outlook(batch, Some(own), noise),
                log,
                |device, log| {
                    let mut machine = Machine::new((jobs, noise), (engine, device, log), bound, meter);
                    match own {
                        0 => memory::filled(batch, width, 0.0, "the outputs")
                            .map(|zeros| (zeros.clone(), zeros)),
                        _ => machine.estimate((outputs, width), own, &mut generator.clone()),
                    }
                },
            )?;
            if let Division::Dealt(ranks) = division {
                // The ranks' estimates are independent, so their variances add.
                let share = own as f64 / count as f64;
                let moments =
                    rows.iter().map(|it| share * it).chain(errors.iter().map(|it| (share * it).powi(2)));
                rows = ranks.sum(moments.collect())?;
                errors = rows.split_off(errors.len()).into_iter().map(f64::sqrt).collect();
            }
            store_outputs(circuit, (rows, width), request, results)?;
            store_errors((errors, width), results)?;
        }
        if let (Some(jobs), Some(shots)) = (&self.for_shots, request.shots) {
            check_room(engine, jobs.live_qubits)
                .map_err(|error| with_live_qubits(error, jobs.live_qubits, false))?;
            meter.begin(1.0)?;
            let (layout, mut generator) = (Arc::new(BitLayout::of(circuit)), generator(request.seed)?);
            let noise = &log.compiling(|| BoundNoise::new(&jobs.code, bound, shots))?;
            let division = engine.divide(load(jobs, shots));
            let (shots, own_generator) = hand(division, (shots, 1), &Generator::from_rng(&mut generator));
            let own = engine.pinned(
                division,
                || jobs.outlook(batch, Some(shots), noise),
                log,
                |device, log| {
                    let mut generator = own_generator.clone();
                    let mut found = memory::filled(batch, 1, (Vec::new(), Vec::new()), "the batch")?;
                    let mut held = memory::Tally::default();
                    let mut machine = Machine::new((jobs, noise), (engine, device, log), bound, meter);
                    machine.sample(shots, &mut generator, |sample, outcome, count| {
                        let (outcomes, counts) = &mut found[sample];
                        let list = if counts.is_empty() { BYTES_FOR_A_LIST } else { 0 };
                        held.add((list + outcome.len() + size_of::<u64>()) as u128, SHOTS)?;
                        memory::reserve(outcomes, outcome.len(), SHOTS)?;
                        memory::reserve(counts, 1, SHOTS)?;
                        outcomes.extend_from_slice(outcome);
                        counts.push(count);
                        Ok(())
                    })?;
                    Ok(found)
                },
            )?;
            let found = division.pool(own, |mut all: Vec<(Vec<u8>, Vec<u64>)>, more| {
                for ((outcomes, counts), more) in all.iter_mut().zip(more) {
                    outcomes.extend(more.0);
                    counts.extend(more.1);
                }
                all
            })?;
            let samples =
                |(outcomes, counts)| Samples::new(layout.clone(), outcomes, counts, generator.random());
            results.samples = found.into_iter().map(samples).collect();
        }
        Ok(())
    }
}

fn load(jobs: &Jobs, runs: u64) -> Load {
    Load {
        qubits: jobs.live_qubits,
        states: 2,
        rows: runs.try_into().unwrap_or(usize::MAX),
        is_one_call: false,
    }
}

/// How many of the runs of each sample this rank takes, unless that is fewer than `least`, and its own generator.
fn hand(division: Division<'_>, (runs, least): (u64, u64), common: &Generator) -> (u64, Generator) {
    let hand = division.hand(runs, least);
    (hand.end - hand.start, Generator::seed_from_u64(common.clone().random::<u64>().wrapping_add(hand.start)))
}

/// Sorts rows of standard errors into `results`, which have the estimates already.
fn store_errors((errors, width): (Vec<f64>, usize), results: &mut Results) -> Result<()> {
    memory::check(size_of_val(errors.as_slice()) as u128, "the standard errors")?;
    let like = |estimates: &Array, is_last: bool| {
        let own = estimates.shape().last().copied().unwrap_or(0);
        let first = if is_last { width - own } else { 0 };
        let data: Vec<f64> = errors.chunks(width).flat_map(|row| &row[first..][..own]).copied().collect();
        Array::new(estimates.shape().to_vec(), data)
    };
    results.standard_errors = results.outputs.as_ref().map(|it| like(it, false)).transpose()?;
    results.probability_errors = results.probabilities.as_ref().map(|it| like(it, true)).transpose()?;
    Ok(())
}

/// Refuses at once a state that branches would only grow to after much work. One that is nearly small enough is left
/// to the device, which may have more memory than the host.
pub(super) fn check_room(engine: &Engine, index_bits: usize) -> Result<()> {
    let bytes = memory::state_bytes(1, index_bits.saturating_sub(2), engine.precision().amplitude_bytes());
    if engine.can_hold(bytes) { Ok(()) } else { Err(engine.too_wide(index_bits)) }
}

/// Adds to a refusal of memory that reusing qubits does not help enough.
pub(super) fn with_live_qubits(mut error: Error, live: usize, in_a_matrix: bool) -> Error {
    if let Error::Memory { what, .. } = &mut error {
        let place = if in_a_matrix { " in a density matrix" } else { "" };
        *what = format!("{what} (with qubits reused, the circuit still has {live} live qubits{place})");
    }
    error
}

pub(super) fn refusal(cause: &str, trajectories: Option<u64>, what: &str) -> Error {
    const ADVICE: &str = "ask for shots or expectation values";
    Error::Circuit(match trajectories {
        Some(_) => format!(
            "the circuit runs as trajectories ({cause}), which have no {what}; {ADVICE}, or choose the method `density`"
        ),
        None => format!("the circuit is dynamic ({cause}), so it has no {what}; {ADVICE}"),
    })
}
