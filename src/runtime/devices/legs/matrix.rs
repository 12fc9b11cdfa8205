//! A unitary whose entries come with each call, applied as the sum of all Pauli strings on its qubits.

use super::vectors::{AngleSink, Combined, LegCalls};
use crate::compile::sums::SumGate;
use crate::ir::circuit::pauli;
use crate::support::error::{Error, Result};
use crate::support::linalg::{C64, Matrix};
use crate::support::{interrupt, memory};

/// A matrix that was computed in f32, or moved by a tangent's step, is well within this of a unitary.
const UNITARY_ERROR: f64 = 2e-3;

/// The matrix of each distinct sample.
fn matrices(calls: &LegCalls<'_>, sum: &SumGate, conjugated: bool) -> Result<Vec<Matrix>> {
    let (gate, samples) = (&sum.gate, calls.distinct(sum));
    memory::check(samples as u128 * 6 * size_of_val(&*gate.angles) as u128, "the matrices of the batch")?;
    let of_sample = |sample: usize| {
        let matrix = gate.entries(conjugated, |place| calls.number(gate.angles[place], sample));
        if gate.inverse { matrix.adjoint() } else { matrix }
    };
    Ok((0..samples).map(of_sample).collect())
}

fn apply(
    calls: &mut LegCalls<'_>,
    sum: &SumGate,
    matrices: &[Matrix],
    states: &Combined,
) -> Result<Combined> {
    let (mut real, mut imaginary) = (Vec::new(), Vec::new());
    for matrix in matrices {
        let mut weights = pauli::weights(matrix).entries;
        // Where the controls fail, the identity is all that acts.
        let identity = f64::from(!sum.gate.controls.is_empty());
        weights[0] -= identity;
        real.extend(weights.iter().map(|weight| weight.re).chain([identity]));
        imaginary.extend(weights.iter().map(|weight| weight.im).chain([0.0]));
    }
    let (real, imaginary) = (calls.product(sum, &real, states)?, calls.product(sum, &imaginary, states)?);
    Ok(real.plus(imaginary.scaled(|_| C64::I)))
}

pub(super) fn forward(
    calls: &mut LegCalls<'_>,
    sum: &SumGate,
    conjugated: bool,
    psi: &Combined,
) -> Result<Combined> {
    let matrices = matrices(calls, sum, conjugated)?;
    for matrix in &matrices {
        interrupt::poll();
        let error = matrix.times(&matrix.adjoint()).distance(&Matrix::identity(matrix.size));
        if error.is_nan() || error > UNITARY_ERROR {
            return Err(Error::Value(format!(
                "these values do not make the matrix of `unitary` unitary: its product with its adjoint is {error:.1e} \
                 from the identity"
            )));
        }
    }
    apply(calls, sum, &matrices, psi)
}

/// The gradient is that by each entry alone, also in the directions that do not keep the matrix unitary.
pub(super) fn backward(
    calls: &mut LegCalls<'_>,
    sum: &SumGate,
    conjugated: bool,
    (psi, lambda): (Combined, Combined),
    add: AngleSink<'_>,
) -> Result<(Combined, Combined)> {
    let matrices = matrices(calls, sum, conjugated)?;
    // A tangent in such a direction makes the inverse differ from the adjoint.
    let inverses: Vec<Matrix> =
        matrices.iter().map(Matrix::inverse).collect::<Option<_>>().ok_or_else(super::unexpected)?;
    let earlier = apply(calls, sum, &inverses, &{ psi })?;
    if let Some(crossing) = sum.crossing {
        let (size, sign) = (matrices[0].size, if conjugated == sum.gate.inverse { -1.0 } else { 1.0 });
        for (sample, crossed) in
            calls.crossed(crossing, &earlier, &lambda)?.chunks(2 * size * size).enumerate()
        {
            let (imaginary, real) = crossed.split_at(size * size);
            let weight = |x: usize, z: usize| {
                C64::new(real[x * size + z], imaginary[x * size + z]) / (2 * size) as f64
            };
            // This is psi times the adjoint of lambda, so a change D of the matrix changes the loss by Re tr(D outer).
            let outer = pauli::from_weights(&Matrix::from_fn(size, weight));
            for (row, column) in (0..size).flat_map(|row| (0..size).map(move |column| (row, column))) {
                let entry = if sum.gate.inverse { outer[(row, column)] } else { outer[(column, row)] };
                add(sample, row * size + column, entry.re);
                add(sample, (size + row) * size + column, sign * entry.im);
            }
        }
    }
    let adjoints: Vec<Matrix> = matrices.iter().map(Matrix::adjoint).collect();
    Ok((earlier, apply(calls, sum, &adjoints, &lambda)?))
}
