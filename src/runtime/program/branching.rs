//! Answers a request on a dynamic circuit.

use std::sync::Arc;

use rand::RngExt;

use super::forward::{BYTES_FOR_A_LIST, SHOTS};
use super::meter::Meter;
use super::request::{Request, RequestKey};
use super::results::Results;
use super::samples::{BitLayout, Samples};
use super::{generator, store_outputs};
use crate::compile::dynamic::DynamicCode;
use crate::ir::circuit::Circuit;
use crate::ir::circuit::output::Output;
use crate::runtime::bind::Bound;
use crate::runtime::branches::{Jobs, Machine};
use crate::runtime::devices::{Engine, Log};
use crate::support::error::{Error, Result};
use crate::support::memory;

pub(super) struct Branching {
    /// What makes the circuit dynamic.
    pub cause: String,
    pub for_outputs: Option<(Jobs, Vec<Output>)>,
    pub for_shots: Option<Jobs>,
    /// In the method of trajectories, how many of them outputs are estimated from.
    pub trajectories: Option<u64>,
}

impl Branching {
    pub fn new(
        circuit: &Circuit,
        cause: String,
        key: &RequestKey,
        trajectories: Option<u64>,
    ) -> Result<Self> {
        let needs = &key.needs;
        if needs.state || needs.top {
            return Err(refusal(
                &cause,
                if needs.state { "single state vector" } else { "single state to rank" },
            ));
        }
        let own = circuit.outputs.iter().filter(|_| needs.outputs).cloned();
        let outputs: Vec<Output> = own.chain(needs.probabilities.clone().map(Output::Probs)).collect();
        Ok(Self {
            cause,
            for_outputs: (!outputs.is_empty())
                .then(|| (Jobs::new(DynamicCode::for_outputs(circuit)), outputs)),
            for_shots: needs.shots.map(|_| Jobs::new(DynamicCode::for_shots(circuit))),
            trajectories,
        })
    }

    /// Gradients that were only announced are no reason to refuse the outputs.
    pub fn check(&self, request: &Request<'_>) -> Result<()> {
        if request.wants_gradients() { Err(refusal(&self.cause, "gradients")) } else { Ok(()) }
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
        if let Some((jobs, outputs)) = &self.for_outputs {
            meter.begin(1.0)?;
            let width = outputs.iter().map(Output::width).sum();
            let rows = engine.pinned(
                || jobs.outlook(batch, None),
                log,
                |device, log| Machine::new(jobs, (engine, device, log), bound, meter).average(outputs, width),
            )?;
            store_outputs(circuit, (rows, width), request, results)?;
        }
        if let (Some(jobs), Some(shots)) = (&self.for_shots, request.shots) {
            meter.begin(1.0)?;
            let (layout, generator) = (Arc::new(BitLayout::of(circuit)), generator(request.seed)?);
            results.samples = engine.pinned(
                || jobs.outlook(batch, Some(shots)),
                log,
                |device, log| {
                    let mut generator = generator.clone();
                    let mut found = memory::filled(batch, 1, (Vec::new(), Vec::new()), "the batch")?;
                    let mut held = memory::Tally::default();
                    let mut machine = Machine::new(jobs, (engine, device, log), bound, meter);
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
                    let samples = |(outcomes, counts)| {
                        Samples::new(layout.clone(), outcomes, counts, generator.random())
                    };
                    Ok(found.into_iter().map(samples).collect())
                },
            )?;
        }
        Ok(())
    }
}

fn refusal(cause: &str, what: &str) -> Error {
    Error::Circuit(format!(
        "the circuit is dynamic ({cause}), so it has no {what}; ask for shots or expectation values"
    ))
}
