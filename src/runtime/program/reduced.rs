//! The density matrix of some qubits, from the expectations of their Pauli strings.

use num_complex::Complex;

use super::results::State;
use super::rewrites::spare_outputs;
use super::statevector::{JobRow, StateVectorRun};
use crate::backend::{Amplitudes, Reads};
use crate::compile::density::to_matrix;
use crate::compile::reduce::spread;
use crate::ir::circuit::output::{Output, Term};
use crate::ir::circuit::{Circuit, Instruction, Qubit};
use crate::ir::job::Precision;
use crate::support::error::Result;
use crate::support::linalg::C64;
use crate::support::memory;

/// Whether the strings are asked for one by one as outputs, which lets any reduction and any exact method
/// find them. Otherwise the matrix of the whole circuit is read.
pub(super) fn takes_outputs(qubits: usize, circuit_qubits: usize) -> bool {
    qubits <= 4 || qubits <= 8 && circuit_qubits > qubits + 4
}

/// Makes every Pauli string on these qubits an output in place of the circuit's own, in the order that [`to_matrix`]
/// takes.
pub(super) fn read_strings(circuit: &mut Circuit, qubits: &[Qubit]) {
    let string = |index: usize| Output::Expect(vec![Term::string(qubits, index >> qubits.len(), index)]);
    (circuit.outputs, circuit.parts) = ((0..1 << (2 * qubits.len())).map(string).collect(), Vec::new());
    circuit.body.retain(|instruction| !matches!(instruction, Instruction::Snapshot { .. }));
    spare_outputs(&mut circuit.body);
}

/// The matrices of a batch that has these outputs.
pub(super) fn of_strings(
    batch: &[usize],
    qubits: usize,
    precision: Precision,
    outputs: &[f64],
) -> Result<State> {
    let width = 1 << (2 * qubits);
    matrices(batch, qubits, precision, &|sample, set| {
        outputs[sample * width..][..width].iter().enumerate().for_each(|(place, value)| set(place, *value));
    })
}

/// Is given a sample, and a way to set the expectation of the string at each place. Those that it leaves are 0.
type Expectations<'a> = &'a dyn Fn(usize, &mut dyn FnMut(usize, f64));

/// The matrices of a batch.
fn matrices(batch: &[usize], qubits: usize, precision: Precision, fill: Expectations<'_>) -> Result<State> {
    fn each<T: Copy + bytemuck::Zeroable + Into<f64>>(
        (samples, qubits): (usize, usize),
        fill: Expectations<'_>,
        narrow: fn(f64) -> T,
    ) -> Result<Vec<Complex<T>>> {
        let what = format!("the density matrix of {qubits} qubits");
        memory::check(memory::state_bytes(samples, 2 * qubits, size_of::<Complex<T>>()), &what)?;
        let mut all: Vec<Complex<T>> = memory::zeros(samples << (2 * qubits), &what)?;
        for (sample, entries) in all.chunks_mut(1 << (2 * qubits)).enumerate() {
            fill(sample, &mut |place, expectation| entries[place].re = narrow(expectation));
            let widen = |entry: Complex<T>| C64::new(entry.re.into(), entry.im.into());
            to_matrix(entries, qubits, widen, |entry| Complex::new(narrow(entry.re), narrow(entry.im)));
        }
        Ok(all)
    }
    let size = (batch.iter().product(), qubits);
    let amplitudes = match precision {
        Precision::F32 => Amplitudes::F32(each(size, fill, |number| number as f32)?),
        Precision::F64 => Amplitudes::F64(each(size, fill, |number| number)?),
    };
    Ok(State { shape: [batch, &[1 << qubits; 2]].concat(), amplitudes })
}

impl StateVectorRun<'_> {
    /// Reads the one part's matrix, and traces the other qubits out.
    pub fn density_matrix(&mut self, qubits: &[Qubit]) -> Result<State> {
        let (bound, part, precision) = (self.bound, &self.method.reduction.parts[0], self.engine.precision());
        bound.check_prepares(&self.method.prepares)?;
        let picks: Vec<_> =
            (0..bound.batch()).map(|sample| JobRow { copy: 0, sample, row: sample }).collect();
        self.meter.begin(1.0)?;
        let reads = Reads { state: true, ..Reads::default() };
        let found = if picks.is_empty() {
            Amplitudes::default()
        } else {
            self.call(0, &picks, reads, 0.0)?.0.amplitudes
        };
        let expectation = |at: usize| match &found {
            Amplitudes::F32(all) => f64::from(all[at].re),
            Amplitudes::F64(all) => all[at].re,
        };
        // The bits that each simulated qubit has in the job and in the matrix. An idle one has the expectation 1 for Z.
        let (mut from, mut to, mut idle) = (Vec::new(), Vec::new(), Vec::new());
        for (place, qubit) in (0u8..).zip(qubits) {
            match part.copies[0].qubits.iter().position(|own| own == qubit) {
                Some(own) => {
                    from.extend([2 * own as u8, 2 * own as u8 + 1]);
                    to.extend([qubits.len() as u8 + place, place]);
                }
                None => idle.push(place),
            }
        }
        matrices(bound.shape(), qubits.len(), precision, &|sample, set| {
            let first = sample << (2 * part.job.qubits);
            for (from, to) in spread(&from).zip(spread(&to)) {
                let value = expectation(first + from) / expectation(first);
                spread(&idle).for_each(|others| set(to | others, value));
            }
        })
    }
}
