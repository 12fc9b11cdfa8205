//! Runs a part on its density matrix. The caller sees a call to the part's own job, with its columns and its readout.

use num_complex::Complex;

use crate::backend::{Amplitudes, Answer, Call, Reads, Rows};
use crate::compile::density::DensityJob;
use crate::ir::circuit::expr::{Angle, Node};
use crate::ir::gates::modest_angle;
use crate::ir::job::Invariant;
use crate::support::bits::move_bits;
use crate::support::error::{Error, Result};
use crate::support::linalg::C64;
use crate::support::{interrupt, memory};

/// A factor whose gradient is wanted is at least this large. That changes no result, and floating point keeps
/// the digits of what it multiplies, so that the gradient by its logarithm can be divided by it.
const LEAST_FACTOR: f64 = 1.0 / (1u64 << 50) as f64;

/// The state of a sampled job comes back as the roots of its probabilities, and any other as the job leaves it.
pub(super) fn call(
    density: &DensityJob,
    (initial, call): (Rows<'_, C64>, &Call<'_>),
    run: impl FnOnce(Rows<'_, C64>, &Call<'_>) -> Result<Answer>,
) -> Result<Answer> {
    let (job, readout, reads) = (&*density.job, &density.readout, call.reads);
    let (width, trace) = (job.readout.width(), Invariant::trace(job.qubits));
    let numbers = NodeNumbers::new(density, call.columns)?;
    let columns = numbers.columns(density);
    let mut weights = Vec::new();
    if let Some(cotangent) = reads.cotangent {
        weights = memory::filled(call.batch, width, 0.0, "the cotangent")?;
        let rows = weights.chunks_mut(width).enumerate();
        for (sample, weights) in rows {
            readout.add_weights(cotangent.row(sample), trace, weights);
            // The trace is constant, and would add nothing but rounding errors to the gradients.
            weights[0] = 0.0;
        }
    }
    let samples = readout.is_sampled() && (reads.draws.is_some() || reads.top > 0 || reads.state);
    let own_reads = Reads {
        readout: reads.readout || samples,
        cotangent: reads.cotangent.map(|_| Rows { data: &weights, width }),
        state: reads.state && !samples,
        ..Reads::default()
    };
    let products = outer_products(initial)?;
    let found = run(
        Rows { data: &products, width: initial.width.pow(2) },
        &Call { columns: &Vec::from_iter(columns.iter().map(Vec::as_slice)), reads: own_reads, ..*call },
    );
    let found = found.map_err(|error| of_matrix(error, job.qubits / 2, reads.cotangent.is_some()))?;

    let (mut answer, mut roots) = (Answer { amplitudes: found.amplitudes, ..Answer::default() }, Vec::new());
    for (sample, entries) in found.readout.chunks(width.max(1)).enumerate() {
        interrupt::poll();
        if reads.readout {
            readout.read(entries, entries[0], &mut answer.readout);
        }
        if samples {
            let probabilities = readout.probabilities(entries);
            add_basis_states(&probabilities, &reads, sample, &mut answer);
            roots.extend(probabilities.iter().filter(|_| reads.state).map(|it| Complex::from(it.sqrt())));
        }
    }
    if samples {
        answer.amplitudes = Amplitudes::F64(roots);
    }
    if reads.cotangent.is_some() {
        for sample in 0..call.batch {
            let own = found.column_gradients.get(sample * columns.len()..).unwrap_or_default();
            let by_node = numbers.gradients(density, (&columns, own), sample);
            answer.column_gradients.extend(&by_node[..call.columns.len()]);
        }
        for (sample, gradient) in found.initial_gradients.chunks(initial.width.pow(2).max(1)).enumerate() {
            add_amplitude_gradients(initial.row(sample), gradient, &mut answer.initial_gradients);
        }
    }
    Ok(answer)
}

/// Words a refusal of memory for a density matrix, whose job has twice its qubits.
pub(super) fn of_matrix(error: Error, qubits: usize, with_gradients: bool) -> Error {
    let Error::Memory { device, needed, available, .. } = error else { return error };
    let what = match with_gradients {
        true => format!(
            "the density matrix of {qubits} qubits with its gradients (which trajectories do not give)"
        ),
        false => {
            format!("the density matrix of {qubits} qubits (which the method `trajectories` does without)")
        }
    };
    Error::Memory { what, device, needed, available }
}

/// For each node of the job's expressions, one number for all samples or one for each.
pub(super) struct NodeNumbers(Vec<Vec<f64>>);

impl NodeNumbers {
    pub fn new(density: &DensityJob, columns: &[impl AsRef<[f64]>]) -> Result<Self> {
        let (mut numbers, mut held) = (Self(Vec::new()), memory::Tally::default());
        for node in density.exprs.nodes() {
            let samples =
                0..node.operands().map(|operand| numbers.0[operand as usize].len()).max().unwrap_or(1);
            held.add(16 * samples.len() as u128, "the angles of the batch")?;
            numbers.0.push(match *node {
                Node::Element { index, .. } => columns[index as usize].as_ref().to_vec(),
                Node::Unary(op, a) => samples.map(|at| op.apply(numbers.get(a, at))).collect(),
                Node::Binary(op, a, b) => {
                    samples.map(|at| op.apply(numbers.get(a, at), numbers.get(b, at))).collect()
                }
            });
        }
        Ok(numbers)
    }

    fn get(&self, angle: Angle, sample: usize) -> f64 {
        match angle {
            Angle::Constant(number) => number,
            Angle::Symbol(node) => of_sample(&self.0[node as usize], sample),
        }
    }

    pub fn columns(&self, density: &DensityJob) -> Vec<Vec<f64>> {
        let has_sums = density.job.has_sums();
        let columns = density.columns.iter().zip(&density.job.columns).map(|(column, is_wanted)| {
            let adjusted = |number: &f64| match column.is_factor {
                true if *is_wanted && number.abs() < LEAST_FACTOR => LEAST_FACTOR,
                true => *number,
                false if has_sums => *number,
                false => modest_angle(*number),
            };
            self.0[column.node as usize].iter().map(adjusted).collect()
        });
        columns.collect()
    }

    /// The gradient of each node, given those of the job's columns. Only an exact 0 outweighs the infinite
    /// slope of a full damping's root: the product of two such roots has a slope, and must not lose it in silence.
    pub fn gradients(
        &self,
        density: &DensityJob,
        (columns, gradients): (&[Vec<f64>], &[f64]),
        sample: usize,
    ) -> Vec<f64> {
        let mut by_node = vec![0.0; self.0.len()];
        for (at, column) in density.columns.iter().enumerate().filter(|(at, _)| density.job.columns[*at]) {
            let divisor = if column.is_factor { of_sample(&columns[at], sample) } else { 1.0 };
            by_node[column.node as usize] += gradients[at] / divisor;
        }
        for (index, node) in density.exprs.nodes().iter().enumerate().rev() {
            let gradient = by_node[index];
            let mut pass_on = |operand: Angle, slope: f64| match operand {
                Angle::Symbol(node) if gradient != 0.0 => {
                    by_node[node as usize] += gradient * slope;
                }
                _ => {}
            };
            match *node {
                Node::Element { .. } => {}
                Node::Unary(op, a) => pass_on(a, op.derivative(self.get(a, sample))),
                Node::Binary(op, a, b) => {
                    let (by_a, by_b) = op.derivatives(self.get(a, sample), self.get(b, sample));
                    pass_on(a, by_a);
                    pass_on(b, by_b);
                }
            }
        }
        by_node
    }
}

fn of_sample(numbers: &[f64], sample: usize) -> f64 {
    numbers[sample.min(numbers.len() - 1)]
}

/// The index of each row and column of a matrix, with that of its entry in the job.
fn entry_indices(size: usize) -> impl Iterator<Item = (usize, usize, usize)> {
    let places: Vec<u8> = (0..size.max(1).ilog2() as u8).map(|qubit| 2 * qubit).collect();
    let spaced: Vec<usize> = (0..size as u64).map(|index| move_bits(index, &places) as usize).collect();
    (0..size * size).map(move |at| (at / size, at % size, spaced[at / size] | spaced[at % size] << 1))
}

pub(super) fn outer_products(states: Rows<'_, C64>) -> Result<Vec<C64>> {
    let size = states.width;
    let mut products = memory::filled(states.data.len(), size, C64::ZERO, "the prepared density matrices")?;
    for (state, product) in states.data.chunks(size.max(1)).zip(products.chunks_mut(size.pow(2).max(1))) {
        entry_indices(size).for_each(|(row, column, at)| product[at] = state[row] * state[column].conj());
    }
    Ok(products)
}

pub(super) fn add_amplitude_gradients(state: &[C64], by_entry: &[C64], gradients: &mut Vec<C64>) {
    let start = gradients.len();
    gradients.resize(start + state.len(), C64::ZERO);
    for (row, column, at) in entry_indices(state.len()) {
        gradients[start + row] += by_entry[at] * state[column];
        gradients[start + column] += by_entry[at].conj() * state[row];
    }
}

/// Answers one sample's draws, and lists its likeliest states.
fn add_basis_states(probabilities: &[f64], reads: &Reads<'_>, sample: usize, answer: &mut Answer) {
    let total: f64 = probabilities.iter().sum();
    let mut possible = probabilities.iter().zip(0u64..).filter(|(probability, _)| **probability > 0.0);
    let (mut reached, mut state) = (0.0, 0);
    for (step, point) in reads.draws.iter().flat_map(|draws| draws.row(sample)).enumerate() {
        interrupt::poll_at(step);
        while let Some((probability, next)) = (reached <= point * total).then(|| possible.next()).flatten() {
            (reached, state) = (reached + probability, next);
        }
        answer.draws.push(state);
    }
    if reads.top > 0 {
        let mut ranked: Vec<(u64, f64)> = (0..).zip(probabilities.iter().map(|it| it / total)).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        answer.top.extend(ranked.into_iter().take(reads.top));
    }
}
