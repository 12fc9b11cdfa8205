//! The state vector and density matrices, with their derivatives and gradients.

use num_complex::Complex32;

use super::outputs::DerivedOutputs;
use super::quadratic::Subsystem;
use super::tangent::TangentProgram;
use super::{DerivedCall, NamedGradients};
use crate::backend::Amplitudes;
use crate::compile::density::string_weights;
use crate::compile::derive::{Direction, Jets, TangentCircuit};
use crate::ir::circuit::{Circuit, Qubit};
use crate::ir::job::Precision;
use crate::runtime::program::choice::no_single_state;
use crate::runtime::program::rewrites::has_one_state;
use crate::runtime::program::{Program, State, reduced};
use crate::support::error::{Error, Result};
use crate::support::linalg::C64;
use crate::support::{limits, memory};

pub(super) enum DerivedState {
    Vector(TangentProgram),
    /// The density matrix of these qubits, from the state vector.
    Traced(TangentProgram, Vec<Qubit>),
    /// That of so many qubits, from the expectations of their Pauli strings.
    Strings(Box<DerivedOutputs>, usize),
}

impl DerivedState {
    pub fn vector(owner: &Program, circuit: &Circuit, directions: &[Direction]) -> Result<Self> {
        if !has_one_state(circuit) {
            return Err(no_single_state());
        }
        let tangents = TangentCircuit::of_state(circuit, &mut Jets::new(circuit, directions)?)?;
        Ok(Self::Vector(TangentProgram::new(owner, tangents)))
    }

    pub fn matrix(
        owner: &Program,
        circuit: &Circuit,
        directions: &[Direction],
        qubits: &[Qubit],
    ) -> Result<Self> {
        if !reduced::takes_outputs(qubits.len(), circuit.qubits) && has_one_state(circuit) {
            let tangents = TangentCircuit::of_state(circuit, &mut Jets::new(circuit, directions)?)?;
            return Ok(Self::Traced(TangentProgram::new(owner, tangents), qubits.to_vec()));
        }
        if qubits.len() > limits::STRING_QUBITS {
            return Err(Error::Circuit(format!(
                "the circuit has noise or is dynamic, so qcc differentiates the density matrix of at most {} of its \
                 qubits",
                limits::STRING_QUBITS
            )));
        }
        let mut circuit = circuit.clone();
        reduced::read_strings(&mut circuit, qubits);
        Ok(Self::Strings(DerivedOutputs::new(owner, &circuit, directions)?.into(), qubits.len()))
    }

    pub fn evaluate(&self, call: &mut DerivedCall<'_>) -> Result<State> {
        let (program, numbers, axes) = match self {
            Self::Strings(strings, qubits) => {
                let (outputs, precision) = (strings.evaluate(call)?.0, strings.measuring().precision());
                return reduced::of_strings(call.shape, *qubits, precision, outputs.data());
            }
            Self::Vector(program) => {
                let (states, size) = (program.states(call)?, vector_size(program));
                let highest =
                    states.chunks(size << program.directions).flat_map(|jet| &jet[jet.len() - size..]);
                (program, highest.copied().collect(), vec![size])
            }
            Self::Traced(program, qubits) => {
                let what = format!("the density matrix of {} qubits", qubits.len());
                let mut matrices = memory::filled(call.batch(), 1 << (2 * qubits.len()), C64::ZERO, &what)?;
                let (states, size) = (program.states(call)?, 1 << qubits.len());
                let part = Subsystem::new(program, qubits);
                let each = states.chunks(part.state_numbers()).zip(matrices.chunks_mut(size * size));
                each.for_each(|(state, matrix)| part.add_matrix(state, matrix));
                (program, matrices, vec![size; 2])
            }
        };
        let amplitudes = match program.program.precision() {
            Precision::F32 => {
                Amplitudes::F32(numbers.iter().map(|it| Complex32::new(it.re as f32, it.im as f32)).collect())
            }
            Precision::F64 => Amplitudes::F64(numbers),
        };
        Ok(State { shape: [call.shape, &axes].concat(), amplitudes })
    }

    /// The cotangent has the real part of each number next to its imaginary part.
    pub fn pull_back(&self, call: &mut DerivedCall<'_>, cotangent: &[f64]) -> Result<NamedGradients> {
        let cotangent: &[C64] = bytemuck::cast_slice(cotangent);
        match self {
            Self::Strings(strings, qubits) => {
                let each =
                    cotangent.chunks(1 << (2 * qubits)).flat_map(|matrix| string_weights(matrix, *qubits));
                strings.pull_back(call, &Vec::from_iter(each))
            }
            Self::Vector(program) => {
                let size = vector_size(program);
                let mut by_state =
                    memory::filled(call.batch(), size << program.directions, C64::ZERO, "the cotangent")?;
                for (jet, own) in by_state.chunks_mut(size << program.directions).zip(cotangent.chunks(size))
                {
                    jet[(size << program.directions) - size..].copy_from_slice(own);
                }
                program.pull_back_states(call, by_state)
            }
            Self::Traced(program, qubits) => {
                let states = program.states(call)?;
                let (part, mut by_state) = (Subsystem::new(program, qubits), vec![C64::ZERO; states.len()]);
                let given =
                    states.chunks(part.state_numbers()).zip(cotangent.chunks(1 << (2 * qubits.len())));
                for ((state, by_matrix), by_state) in given.zip(by_state.chunks_mut(part.state_numbers())) {
                    part.pull_back_matrix(state, by_matrix, by_state);
                }
                program.pull_back_states(call, by_state)
            }
        }
    }
}

fn vector_size(program: &TangentProgram) -> usize {
    1 << (program.program.circuit.qubits - program.directions)
}
