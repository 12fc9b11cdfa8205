//! Answers a request on a dynamic circuit.

use std::sync::Arc;

use rand::RngExt;

use super::meter::Meter;
use super::request::{Request, RequestKey};
use super::results::Results;
use super::samples::{BitLayout, Samples};
use super::{generator, store_outputs};
use crate::compile::dynamic::DynamicCode;
use crate::ir::circuit::Circuit;
use crate::ir::circuit::output::Output;
use crate::runtime::branches::Machine;
use crate::support::error::{Error, Result};
use crate::support::memory;

pub(super) struct Branching {
    /// What makes the circuit dynamic.
    pub cause: String,
    pub for_outputs: Option<(DynamicCode, Vec<Output>)>,
    pub for_shots: Option<DynamicCode>,
}

impl Branching {
    pub fn new(circuit: &Circuit, cause: String, key: &RequestKey) -> Result<Self> {
        let needs = &key.needs;
        let refused = [
            (needs.state, "single state vector"),
            (needs.top, "single state to rank"),
            (key.gradients.is_some(), "gradients"),
        ];
        if let Some((_, what)) = refused.into_iter().find(|(asked, _)| *asked) {
            return Err(Error::Circuit(format!(
                "the circuit is dynamic ({cause}), so it has no {what}; ask for shots or expectation values"
            )));
        }
        let own = circuit.outputs.iter().filter(|_| needs.outputs).cloned();
        let outputs: Vec<Output> = own.chain(needs.probabilities.clone().map(Output::Probs)).collect();
        Ok(Self {
            cause,
            for_outputs: (!outputs.is_empty()).then(|| (DynamicCode::for_outputs(circuit), outputs)),
            for_shots: needs.shots.map(|_| DynamicCode::for_shots(circuit)),
        })
    }

    pub fn answer(
        &self,
        circuit: &Circuit,
        machine: &mut Machine<'_>,
        meter: &Meter<'_>,
        request: &Request<'_>,
        results: &mut Results,
    ) -> Result<()> {
        let batch = machine.bound.batch();
        meter.expect(f64::from(self.for_outputs.is_some()) + f64::from(self.for_shots.is_some()));
        if let Some((code, outputs)) = &self.for_outputs {
            meter.begin(1.0)?;
            let width = outputs.iter().map(Output::width).sum();
            store_outputs(machine.average(code, outputs, width)?, width, request, results)?;
        }
        if let (Some(code), Some(shots)) = (&self.for_shots, request.shots) {
            meter.begin(1.0)?;
            let (layout, mut generator) = (Arc::new(BitLayout::of(circuit)), generator(request.seed)?);
            let mut found = memory::filled(batch, 1, (Vec::new(), Vec::new()), "the batch")?;
            machine.sample(code, shots, &mut generator, |sample, outcome, count| {
                let (outcomes, counts) = &mut found[sample];
                memory::reserve(outcomes, outcome.len(), "the list of shots")?;
                memory::reserve(counts, 1, "the list of shots")?;
                outcomes.extend_from_slice(outcome);
                counts.push(count);
                Ok(())
            })?;
            let samples =
                |(outcomes, counts)| Samples::new(layout.clone(), outcomes, counts, generator.random());
            results.samples = found.into_iter().map(samples).collect();
        }
        Ok(())
    }
}
