//! A long evolution under a constant sum on a few qubits. The host applies it in the sum's eigenbasis, which takes
//! as long for any angle, and loses no more digits.

use super::vectors::{Combined, LegCalls};
use crate::backend::{Reads, Rows, Start};
use crate::compile::reduce::spread;
use crate::compile::sums::SumGate;
use crate::ir::circuit::output::Term;
use crate::ir::circuit::{Qubit, pauli};
use crate::support::error::Result;
use crate::support::linalg::{C64, Eigen};
use crate::support::{interrupt, limits};

/// None if a weight is not constant, or the matrix would be too large.
pub(super) fn of<'s>(sum: &'s SumGate, strings: &[Term]) -> Result<Option<&'s Eigen>> {
    if sum.eigen.get().is_none() && sum.gate.targets.len() <= limits::UNITARY_QUBITS {
        let Some(strings) = pauli::weighted(strings, &sum.gate.angles[1..]) else { return Ok(None) };
        let qubits: Vec<Qubit> = (0..sum.gate.targets.len() as Qubit).collect();
        let found = pauli::matrix(&strings, &qubits).interruptible_eigen()?;
        sum.eigen.get_or_init(|| found);
    }
    Ok(sum.eigen.get().and_then(Option::as_ref))
}

/// Applies exp(-i time H), with each row's own time.
pub(super) fn apply(
    calls: &mut LegCalls<'_>,
    (sum, Eigen { values, vectors }): (&SumGate, &Eigen),
    time: impl Fn(usize) -> f64,
    states: &Combined,
) -> Result<Combined> {
    let reads = Reads { state: true, ..Reads::default() };
    let read = calls.run(sum.product, &[], Start::Select(&states.selection()), reads, false)?;
    let (mut all, width) = (read.amplitudes.widened(), 1 << calls.jobs[sum.product].job().qubits);
    let places: Vec<u8> = sum.gate.targets.iter().map(|qubit| *qubit as u8).collect();
    let offsets: Vec<usize> = spread(&places).collect();
    let is_first = |index: &usize| {
        index & offsets[offsets.len() - 1] == 0
            && sum.gate.controls.iter().all(|control| (index >> control.qubit & 1 == 1) == control.value)
    };
    let rows = || offsets.iter().zip(vectors.entries.chunks(vectors.size));
    for (row, state) in all.chunks_mut(width).enumerate() {
        let phases: Vec<C64> = values.iter().map(|energy| C64::cis(-time(row) * energy)).collect();
        for first in (0..width).filter(is_first) {
            interrupt::poll();
            let mut own = vec![C64::ZERO; phases.len()];
            for (offset, entries) in rows() {
                own.iter_mut().zip(entries).for_each(|(own, it)| *own += it.conj() * state[first + offset]);
            }
            own.iter_mut().zip(&phases).for_each(|(own, phase)| *own *= phase);
            for (offset, entries) in rows() {
                state[first + offset] = own.iter().zip(entries).map(|(own, entry)| own * entry).sum();
            }
        }
    }
    let start = Start::Upload(Rows { data: &all, width });
    Combined::kept(calls.run(sum.product, &[], start, Reads::default(), true)?)
}
