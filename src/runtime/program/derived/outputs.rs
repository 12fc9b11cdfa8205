//! A derivative of a circuit's outputs, or outputs that depend on its values.

use super::quadratic::Subsystem;
use super::tangent::{TangentProgram, TangentSteps, without_extra};
use super::{DerivedCall, NamedGradients, add_gradients};
use crate::compile::derive::{
    Direction, EXTRA, Formula, Jets, OutputRecipe, PlainOutputs, TangentCircuit, WideOverlap,
};
use crate::compile::reduce::Needs;
use crate::ir::circuit::Circuit;
use crate::ir::circuit::array::Array;
use crate::runtime::devices::Method;
use crate::runtime::program::choice::{CompiledRequest, Simulation};
use crate::runtime::program::request::RequestKey;
use crate::runtime::program::rewrites::has_one_state;
use crate::runtime::program::{Program, Request, asked};
use crate::support::error::{Error, Result};
use crate::support::linalg::C64;
use crate::support::memory;

pub(super) struct DerivedOutputs {
    measuring: TangentProgram,
    /// [As they were derived](OutputRecipe::leaves). One that the formula does not read has no place.
    leaves: Vec<(usize, usize)>,
    formula: Formula,
    is_linear: bool,
    /// With the program for the state, if there are any.
    overlaps: Option<(TangentProgram, Vec<WideOverlap>)>,
}

impl DerivedOutputs {
    pub fn new(owner: &Program, circuit: &Circuit, directions: &[Direction]) -> Result<Self> {
        let mut jets = Jets::new(circuit, directions)?;
        let mut plain = PlainOutputs::of(circuit, has_one_state(circuit), &mut jets)?;
        let overlaps = std::mem::take(&mut plain.overlaps);
        let state =
            (!overlaps.is_empty()).then(|| TangentCircuit::of_state(circuit, &mut jets)).transpose()?;
        let measured = if directions.is_empty() {
            OutputRecipe::of_values(&plain, &mut jets)?
        } else {
            let (needs, gradients) =
                (Needs { outputs: true, ..Needs::default() }, Some(vec![true; jets.values.len()]));
            let key = RequestKey { needs, density_matrix: None, shows_errors: false, gradients };
            let compiled = CompiledRequest::new(&plain.circuit.clone().into(), None, &key, &owner.engine)?;
            if compiled.method == Method::Trajectories {
                return Err(Error::Circuit(
                    "trajectories give no derivatives: those need the density matrix".to_owned(),
                ));
            }
            let reduced = if let Simulation::Static(it) = &compiled.simulation {
                Some((&it.reduction, &*compiled.circuit))
            } else {
                None
            };
            OutputRecipe::of_derivative(&plain, reduced, &mut jets)?
        };
        let (is_linear, OutputRecipe { tangents, leaves, formula }) = (measured.is_linear(), measured);
        let overlaps = state.map(|state| (TangentProgram::new(owner, state), overlaps));
        Ok(Self { measuring: TangentProgram::new(owner, tangents), leaves, formula, is_linear, overlaps })
    }

    pub fn measuring(&self) -> &Program {
        &self.measuring.program
    }

    /// With bounds on their standard errors, if they are estimates.
    pub fn evaluate(&self, call: &mut DerivedCall<'_>) -> Result<(Array, Option<Array>)> {
        let (measured, errors) = self.measure(call, &self.measuring.steps(call)?)?;
        let errors = errors.map(|errors| self.error_bounds(call, &measured, &errors)).transpose()?;
        Ok((self.combine(call, measured)?, errors))
    }

    /// The outputs, given the formula's extra value.
    pub fn combine(&self, call: &mut DerivedCall<'_>, measured: Array) -> Result<Array> {
        let (mut outputs, width) = (
            self.formula.evaluate(&call.values.borrowed().with(EXTRA, measured))?,
            self.formula.results.len(),
        );
        if let Some((program, overlaps)) = &self.overlaps {
            let states = program.states(call)?;
            for overlap in overlaps {
                let (part, amplitudes) = subsystem(call, program, overlap)?;
                let each = states.chunks(part.state_numbers()).zip(amplitudes.chunks(part.own_numbers()));
                for (row, (state, own)) in outputs.chunks_mut(width).zip(each) {
                    row[overlap.place] = part.overlap(state, own);
                }
            }
        }
        call.array(width, outputs)
    }

    pub fn pull_back(&self, call: &mut DerivedCall<'_>, cotangent: &[f64]) -> Result<NamedGradients> {
        let (steps, count, program) = (self.measuring.steps(call)?, self.leaves.len(), self.measuring());
        let measured = match self.is_linear {
            true => call.array(count, memory::filled(call.batch(), count, 0.0, "the outputs")?)?,
            false => self.measure(call, &steps)?.0,
        };
        let (values, wanted) =
            (call.values.borrowed().with(EXTRA, measured), [call.wanted, &[true]].concat());
        let mut gradients = self.formula.pull_back(&values, cotangent, &wanted)?;
        let (by_leaf, width) = (asked(gradients.pop())?.1, program.circuit.outputs());
        if width > 0 && !call.names.is_empty() {
            let mut weights = memory::filled(call.batch(), width, 0.0, "the cotangent")?;
            self.for_each_leaf(call, &steps, |leaf, output, unit| {
                weights[output] = by_leaf.data()[leaf] * unit
            });
            let weights = call.array(width, weights)?;
            let request = Request::new().vjp(&weights).gradients_of(call.names);
            add_gradients(
                &mut gradients,
                asked(call.run(program, &steps.beside(call.values), &request)?.vjp)?,
            );
        }
        if let Some((program, overlaps)) = &self.overlaps {
            let (states, width) = (program.states(call)?, self.formula.results.len());
            let mut by_state = vec![C64::ZERO; states.len()];
            for overlap in overlaps {
                let (part, amplitudes) = subsystem(call, program, overlap)?;
                let (mut by_own, sizes) =
                    (vec![C64::ZERO; amplitudes.len()], (part.state_numbers(), part.own_numbers()));
                let given = states.chunks(sizes.0).zip(amplitudes.chunks(sizes.1));
                let found = by_state.chunks_mut(sizes.0).zip(by_own.chunks_mut(sizes.1));
                for ((given, found), row) in given.zip(found).zip(cotangent.chunks(width)) {
                    part.pull_back_overlap(given, row[overlap.place], found);
                }
                let (values, wanted) = (without_extra(call.values), [call.wanted, &[false]].concat());
                add_gradients(
                    &mut gradients,
                    overlap.amplitudes.pull_back(&values, bytemuck::cast_slice(&by_own), &wanted)?,
                );
            }
            add_gradients(&mut gradients, program.pull_back_states(call, by_state)?);
        }
        Ok(gradients)
    }

    /// The formula's extra value, and its standard errors if it has any.
    fn measure(&self, call: &mut DerivedCall<'_>, steps: &TangentSteps) -> Result<(Array, Option<Array>)> {
        let mut measured = memory::filled(call.batch(), self.leaves.len(), 0.0, "the outputs")?;
        let mut errors = None;
        if self.measuring().circuit.outputs() > 0 {
            let Request { seed, standard_errors, .. } = *call.request;
            // With gradients announced the method is exact, and merges no branches that only a step tells apart.
            let is_exact = self.measuring.directions > 0 || !call.names.is_empty();
            let request = Request {
                seed,
                standard_errors,
                gradients_of: is_exact.then_some(call.names),
                ..Request::new()
            };
            let found = call.run(self.measuring(), &steps.beside(call.values), &request.outputs())?;
            let outputs = asked(found.outputs)?;
            self.for_each_leaf(call, steps, |leaf, output, unit| {
                measured[leaf] = outputs.data()[output] * unit
            });
            errors = found.standard_errors;
        }
        Ok((call.array(self.leaves.len(), measured)?, errors))
    }

    /// Gives the index of each sample's leaves and of their outputs, with the factor between them.
    fn for_each_leaf(
        &self,
        call: &DerivedCall<'_>,
        steps: &TangentSteps,
        mut visit: impl FnMut(usize, usize, f64),
    ) {
        let width = self.measuring().circuit.outputs();
        for sample in 0..call.batch() {
            for (leaf, &(place, subset)) in self.leaves.iter().enumerate().filter(|(_, leaf)| leaf.0 < width)
            {
                visit(sample * self.leaves.len() + leaf, sample * width + place, steps.unit(sample, subset));
            }
        }
    }

    /// The estimates share their trajectories, so their errors may all add up. Each serves only one output.
    fn error_bounds(&self, call: &DerivedCall<'_>, measured: &Array, errors: &Array) -> Result<Array> {
        let (width, mut wanted) = (self.formula.results.len(), vec![false; call.wanted.len()]);
        wanted.push(true);
        let values = call.values.borrowed().with(EXTRA, measured.clone());
        let weights =
            asked(self.formula.pull_back(&values, &vec![1.0; call.batch() * width], &wanted)?.pop())?.1;
        let signed = errors.data().iter().zip(weights.data()).map(|(error, weight)| error.copysign(*weight));
        let signed = call.array(self.leaves.len(), signed.collect())?;
        call.array(width, self.formula.evaluate(&values.with(EXTRA, signed))?)
    }
}

/// With the overlap's own amplitudes.
fn subsystem(
    call: &DerivedCall<'_>,
    program: &TangentProgram,
    overlap: &WideOverlap,
) -> Result<(Subsystem, Vec<C64>)> {
    let numbers = overlap.amplitudes.evaluate(&without_extra(call.values))?;
    Ok((Subsystem::new(program, &overlap.qubits), bytemuck::cast_slice(&numbers).to_vec()))
}
