//! Runs a tangent circuit: chooses its steps, and divides by them again.

use super::{DerivedCall, NamedGradients};
use crate::compile::derive::{EXTRA, Formula, TangentCircuit};
use crate::compile::dynamic::postselects;
use crate::ir::circuit::array::Array;
use crate::ir::job::Precision;
use crate::runtime::bind::Values;
use crate::runtime::program::{Program, Request, asked};
use crate::support::bits::bits;
use crate::support::error::{Error, Result};
use crate::support::linalg::C64;
use crate::support::memory;

/// Samples share their steps, which lets them share their angles, if that makes none smaller by more than 2 to this.
const SPREAD: f64 = 4.0;
/// The most that the exponents of the steps add up to. It keeps their product within the range of `f64`.
const MOST_EXPONENT: f64 = 960.0;
/// The most that those of their angles add up to in `f32`, whose range must hold the smallest part of the state.
const MOST_F32_EXPONENT: f64 = 80.0;

pub(super) struct TangentProgram {
    pub program: Program,
    speeds: Formula,
    pub directions: usize,
}

/// A power of two for each direction, for all samples or for each.
pub(super) struct TangentSteps(Array);

impl TangentSteps {
    /// What the measured derivative by a subset of the directions must be multiplied by.
    pub fn unit(&self, sample: usize, subset: usize) -> f64 {
        let first = if let [.., _, directions] = self.0.shape() { sample * directions } else { 0 };
        bits(subset as u64).map(|direction| self.0.data()[first + usize::from(direction)].recip()).product()
    }

    pub fn beside<'v>(&self, values: &'v Values<'_>) -> Values<'v> {
        values.borrowed().with(EXTRA, self.0.clone())
    }
}

/// The values of a formula that reads no measured numbers.
pub(super) fn without_extra<'v>(values: &'v Values<'_>) -> Values<'v> {
    values.borrowed().with(EXTRA, Vec::new())
}

impl TangentProgram {
    pub fn new(owner: &Program, TangentCircuit { circuit, speeds }: TangentCircuit) -> Self {
        Self { program: owner.inner(circuit), directions: speeds.results.len().ilog2() as usize, speeds }
    }

    /// Each step turns the state by so little that the square of that angle is below the precision's rounding.
    pub fn steps(&self, call: &DerivedCall<'_>) -> Result<TangentSteps> {
        let count = self.directions;
        if count == 0 {
            return Ok(TangentSteps(Vec::new().into()));
        }
        // A postselection divides the error by its probability, so it takes the square of the usual angle.
        let power = if postselects(&self.program.circuit.body) { 2.0 } else { 1.0 };
        let angle = -match self.program.precision() {
            Precision::F32 => f64::min(12.0 * power, MOST_F32_EXPONENT / count as f64),
            Precision::F64 => 27.0 * power,
        };
        let mut exponents = Vec::new();
        for speeds in self.speeds.evaluate(&without_extra(call.values))?.chunks(1 << count) {
            let own =
                |direction: u8| Some(speeds[1 << direction]).filter(|it| *it > 0.0).map_or(0.0, f64::log2);
            // Where an angle bends, a subset can be faster than its directions are together.
            let excess = |subset: usize| {
                (speeds[subset].log2() - bits(subset as u64).map(own).sum::<f64>())
                    / f64::from(subset.count_ones())
            };
            let excess = (1..speeds.len()).map(excess).fold(f64::NEG_INFINITY, f64::max);
            exponents.extend((0..count as u8).map(|direction| (angle - excess - own(direction)).floor()));
        }
        // A sample that nothing moves has infinite exponents, and takes any step.
        let of = |direction: usize| {
            exponents.iter().skip(direction).step_by(count).copied().filter(|it| it.is_finite())
        };
        let least: Vec<f64> =
            (0..count).map(|direction| of(direction).reduce(f64::min).unwrap_or(angle)).collect();
        let most = MOST_EXPONENT / count as f64;
        if least.iter().any(|exponent| *exponent < -most) {
            return Err(Error::Value(
                "the derivative of an angle is too large: scale the tangents down".to_owned(),
            ));
        }
        let step = |exponent: &f64| if exponent.is_finite() { exponent.min(most) } else { angle }.exp2();
        if (0..count).all(|direction| of(direction).all(|exponent| exponent <= least[direction] + SPREAD)) {
            return Ok(TangentSteps(Vec::from_iter(least.iter().map(step)).into()));
        }
        call.array(count, exponents.iter().map(step).collect()).map(TangentSteps)
    }

    /// For each sample and each subset of the directions, that derivative of the state.
    pub fn states(&self, call: &mut DerivedCall<'_>) -> Result<Vec<C64>> {
        let (steps, qubits) = (self.steps(call)?, self.program.circuit.qubits);
        memory::check(
            memory::state_bytes(call.batch(), qubits, 3 * size_of::<C64>()),
            format_args!("a state of {qubits} qubits"),
        )?;
        let found = call.run(&self.program, &steps.beside(call.values), &Request::new().state())?;
        let mut states = asked(found.state)?.amplitudes.widened();
        self.divide(&steps, &mut states);
        Ok(states)
    }

    /// The gradients of a loss that has this gradient by what [`Self::states`] gives.
    pub fn pull_back_states(
        &self,
        call: &mut DerivedCall<'_>,
        mut cotangent: Vec<C64>,
    ) -> Result<NamedGradients> {
        let steps = self.steps(call)?;
        self.divide(&steps, &mut cotangent);
        let cotangent =
            call.array(2 << self.program.circuit.qubits, bytemuck::cast_slice(&cotangent).to_vec())?;
        let request = Request::new().state_vjp(&cotangent).gradients_of(call.names);
        Ok(asked(call.run(&self.program, &steps.beside(call.values), &request)?.vjp)?.0)
    }

    fn divide(&self, steps: &TangentSteps, states: &mut [C64]) {
        let size = 1 << (self.program.circuit.qubits - self.directions);
        for (at, state) in states.chunks_mut(size).enumerate().filter(|_| self.directions > 0) {
            let unit = steps.unit(at >> self.directions, at % (1 << self.directions));
            state.iter_mut().for_each(|amplitude| *amplitude *= unit);
        }
    }
}
