//! One error of a noise model, and the channel that it amounts to.

use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use crate::ir::channels::{self, Channel};
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Gate, Operator};
use crate::support::error::Result;
use crate::support::linalg::{C64, Matrix};
use crate::support::{interrupt, memory};

#[derive(Debug)]
pub(super) struct QuantumError {
    pub qubits: usize,
    mixture: Mixture,
    /// A circuit meets few of a device's errors, so each is worked out at its first use.
    channel: OnceLock<Option<Gate>>,
}

/// Alternatives, whose probabilities add up to 1.
#[derive(Debug, PartialEq)]
pub(super) enum Mixture {
    /// The probability of each Pauli string, numbered as in the table of channels.
    Paulis(Vec<f64>),
    Sequences(Vec<(f64, Vec<ErrorStep>)>),
}

#[derive(Debug, PartialEq)]
pub(super) enum ErrorStep {
    /// A string over all the error's qubits.
    Pauli(usize),
    /// Kraus operators, on these of the error's qubits.
    Operators(Arc<[Matrix]>, SmallVec<[usize; 2]>),
}

impl PartialEq for QuantumError {
    fn eq(&self, other: &Self) -> bool {
        (self.qubits, &self.mixture) == (other.qubits, &other.mixture)
    }
}

impl QuantumError {
    pub fn new(qubits: usize, mixture: Mixture) -> Self {
        Self { qubits, mixture, channel: OnceLock::new() }
    }

    /// The channel, without targets. An error that never does anything has none.
    pub fn channel(&self) -> Result<Option<&Gate>> {
        if let Some(known) = self.channel.get() {
            return Ok(known.as_ref());
        }
        let channel = match &self.mixture {
            Mixture::Paulis(probabilities) => self.pauli_channel(probabilities)?,
            Mixture::Sequences(sequences) => {
                Some(self.products(sequences.iter().map(|(probability, steps)| (*probability, &steps[..])))?)
            }
        };
        Ok(self.channel.get_or_init(|| channel).as_ref())
    }

    fn pauli_channel(&self, probabilities: &[f64]) -> Result<Option<Gate>> {
        let errors = &probabilities[1..];
        let total: f64 = errors.iter().sum();
        let is_uniform = errors.iter().all(|it| (it - errors[0]).abs() <= f64::EPSILON * errors[0]);
        let (name, strengths) = match *errors {
            _ if total == 0.0 => return Ok(None),
            _ if is_uniform && self.qubits == 1 => ("depolarize", vec![total]),
            _ if is_uniform && self.qubits == 2 => ("depolarize2", vec![total]),
            [x, z, y] => ("pauli_channel", vec![x, y, z]),
            _ => {
                let steps: Vec<ErrorStep> = (0..probabilities.len()).map(ErrorStep::Pauli).collect();
                return self.products(probabilities.iter().copied().zip(steps.chunks(1))).map(Some);
            }
        };
        let strengths: Vec<Angle> = strengths.into_iter().map(|it| Angle::Constant(it.min(1.0))).collect();
        Ok(channels::find(name)
            .map(|it| Gate::new(Operator::Channel(Channel::Standard(it)), &strengths, &[])))
    }

    /// One Kraus operator for each way through each sequence. They are not combined, because trajectories are
    /// quickest with operators as simple as these.
    fn products<'a>(&self, sequences: impl Iterator<Item = (f64, &'a [ErrorStep])>) -> Result<Gate> {
        let size = 1 << self.qubits;
        let mut operators = Vec::new();
        for (probability, steps) in sequences.filter(|(probability, _)| *probability > 0.0) {
            let root = probability.sqrt();
            let mut products = vec![Matrix::from_fn(size, |i, j| C64::from(root * f64::from(i == j)))];
            for step in steps {
                interrupt::poll();
                let factors = step.operators(self.qubits);
                let count = operators.len() + products.len() * factors.len();
                if count > 1024 {
                    memory::check(
                        (count * size * size * size_of::<C64>()) as u128,
                        "an error of the noise model",
                    )?;
                }
                products =
                    products.iter().flat_map(|it| factors.iter().map(|factor| factor.times(it))).collect();
            }
            operators.append(&mut products);
        }
        Ok(Gate::new(Operator::Channel(Channel::kraus(operators)?), &[], &[]))
    }
}

impl ErrorStep {
    pub fn count(&self) -> usize {
        match self {
            Self::Pauli(_) => 1,
            Self::Operators(operators, _) => operators.len(),
        }
    }

    /// Its operators over all the error's qubits.
    fn operators(&self, qubits: usize) -> Vec<Matrix> {
        let (operators, targets) = match self {
            Self::Pauli(string) => return vec![pauli_matrix(*string, qubits)],
            Self::Operators(operators, targets) => (operators, targets),
        };
        let mask: usize = targets.iter().map(|target| 1 << target).sum();
        let own =
            |index: usize| targets.iter().enumerate().map(|(i, target)| (index >> target & 1) << i).sum();
        let widened = |operator: &Matrix| {
            Matrix::from_fn(1 << qubits, |row, column| match (row ^ column) & !mask {
                0 => operator[(own(row), own(column))],
                _ => C64::ZERO,
            })
        };
        operators.iter().map(widened).collect()
    }
}

fn pauli_matrix(string: usize, qubits: usize) -> Matrix {
    Matrix::from_fn(1 << qubits, |row, column| {
        let entry = |qubit| match (string >> (2 * qubit) & 3, row >> qubit & 1, column >> qubit & 1) {
            (0, 0, 0) | (0, 1, 1) | (1, 0, 1) | (1, 1, 0) | (2, 0, 0) => C64::ONE,
            (2, 1, 1) => -C64::ONE,
            (3, 0, 1) => -C64::I,
            (3, 1, 0) => C64::I,
            _ => C64::ZERO,
        };
        (0..qubits).map(entry).product()
    })
}
