//! The whole state vector, in the order of the job's qubits.
//!
//! It moves a block at a time through a small buffer, so that whole cache lines are read and written
//! however the layout mixes the qubits.

use std::mem::MaybeUninit;

use num_complex::Complex;

use super::Final;
use crate::backend::cpu::buffer::SharedSlice;
use crate::backend::cpu::real::Real;
use crate::backend::cpu::threads::ThreadPool;
use crate::ir::plan::order::qubit_index;
use crate::support::bits::{bits, low_bits, move_bits};
use crate::support::error::Result;
use crate::support::linalg::C64;

/// The output is written in rows, which differ in this many of the lowest qubits.
const ROW_QUBITS: usize = 7;

/// Every sum of some of these bits.
fn subsets(steps: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut sums = vec![0];
    for step in steps {
        (0..sums.len()).for_each(|at| sums.push(sums[at] | step));
    }
    sums
}

impl<T: Real> Final<'_, T> {
    /// Writes every one of a sample's normalised amplitudes.
    pub fn amplitudes(
        &self,
        sample: usize,
        global_phase: f64,
        pool: &ThreadPool<'_>,
        output: &mut [MaybeUninit<Complex<T>>],
    ) -> Result<()> {
        let (output, layout, lane_qubits) =
            (SharedSlice::new(output), &self.plan.layout, self.geometry.lane_qubits);
        let factor = C64::cis(global_phase) / self.divisor(sample).sqrt();
        let in_row = &layout[..layout.len().min(ROW_QUBITS)];
        let across_rows = low_bits(lane_qubits) & !move_bits(low_bits(in_row.len()), in_row);
        let in_block = across_rows | move_bits(low_bits(in_row.len()), in_row);
        // In the buffer the lanes come first, and then the other positions in the order of their qubits.
        let above_lanes = || in_row.iter().copied().filter(|position| usize::from(*position) >= lane_qubits);
        let in_buffer = |position: u8| {
            1 << above_lanes()
                .position(|other| other == position)
                .map_or(position.into(), |at| lane_qubits + at)
        };
        let in_output = |positions: u64| qubit_index(self.plan, positions) as usize;

        let vectors = subsets(above_lanes().map(|position| 1 << position >> lane_qubits));
        let columns = subsets(in_row.iter().copied().map(in_buffer));
        let is_ordered = columns.iter().copied().eq(0..columns.len());
        let row_sources = subsets(bits(across_rows).map(in_buffer));
        let rows = subsets(bits(across_rows).map(|position| in_output(1 << position) >> in_row.len()));
        let outer: Vec<u8> = bits(low_bits(layout.len()) & !in_block).collect();
        let outer_rows: Vec<u8> =
            outer.iter().map(|position| (in_output(1 << position) >> in_row.len()).ilog2() as u8).collect();

        let shares = (1usize << layout.len() >> 13).clamp(1, 256);
        let each = (1 << outer.len()) / shares;
        let buffer = || Ok(vec![Complex::<T>::new(T::default(), T::default()); 1 << in_block.count_ones()]);
        let write = |buffer: &mut Vec<Complex<T>>, share: usize, pool: &ThreadPool<'_>| {
            for block in (share * each..(share + 1) * each).map(|block| block as u64) {
                let first = move_bits(block, &outer) as usize >> lane_qubits;
                if lane_qubits > 0 {
                    let state = &self.state[first * 2 * self.geometry.lanes..];
                    self.kernels.interleave(state, &vectors, factor, bytemuck::cast_slice_mut(buffer));
                } else {
                    for (vector, place) in vectors.iter().zip(buffer.iter_mut()) {
                        let value = self.amplitude(first | vector, sample) * factor;
                        *place = Complex::new(T::narrow(value.re), T::narrow(value.im));
                    }
                }
                let first_row = move_bits(block, &outer_rows) as usize;
                for (row, source) in rows.iter().zip(&row_sources) {
                    // SAFETY: each row belongs to one block, and each block to one share.
                    let row = unsafe { output.part(first_row | row, columns.len()) };
                    let source = &buffer[*source..];
                    if is_ordered {
                        row.iter_mut().zip(source).for_each(|(place, value)| _ = place.write(*value));
                    } else {
                        row.iter_mut()
                            .zip(&columns)
                            .for_each(|(place, column)| _ = place.write(source[*column]));
                    }
                }
            }
            pool.advance(0)
        };
        pool.map(shares, buffer, write).map(drop)
    }
}
