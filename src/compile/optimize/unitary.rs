//! Splits any unitary into real rotations and swaps of two basis states, and phases of one.

use super::NEGLIGIBLE;
use crate::ir::job::Condition;
use crate::support::bits::low_bits;
use crate::support::linalg::{C64, Matrix};

/// A gate that acts where its controls hold.
pub(super) enum TwoLevel {
    Ry { target: usize, angle: f64 },
    X { target: usize },
    Phase(f64),
}

/// The factors of `matrix` with their controls, in the order that they act.
///
/// Givens rotations clear each column. Rows go in Gray-code order, so that neighbours differ in one qubit.
pub(super) fn two_level_factors(matrix: &Matrix) -> Vec<(TwoLevel, Condition)> {
    let (size, all) = (matrix.size, low_bits(matrix.size.ilog2() as usize));
    let gray = |index: usize| index ^ index >> 1;
    let phase = |state: usize, angle| (TwoLevel::Phase(angle), Condition { mask: all, value: state as u64 });
    let mut rest = matrix.clone();
    let mut last_first = Vec::new();
    for done in 0..size {
        let column = gray(done);
        for place in (done + 1..size).rev() {
            let (kept, cleared) = (gray(place - 1), gray(place));
            if rest[(cleared, column)].norm() < NEGLIGIBLE {
                continue;
            }
            let (zero, one) = (kept & cleared, kept | cleared);
            let bit = (zero ^ one) as u64;
            let (target, controls) =
                (bit.ilog2() as usize, Condition { mask: all & !bit, value: zero as u64 });
            // A quarter turn would do too, but its rounded cosine leaks large amplitudes into a tangent qubit's tiny ones.
            if rest[(kept, column)].norm() < NEGLIGIBLE {
                for other in (done..size).map(gray) {
                    (rest[(zero, other)], rest[(one, other)]) = (rest[(one, other)], rest[(zero, other)]);
                }
                last_first.push((TwoLevel::X { target }, controls));
                continue;
            }
            let (a0, a1) = (rest[(zero, column)], rest[(one, column)]);
            let shift = a1.arg() - a0.arg();
            let half = if cleared == one { a1.norm().atan2(a0.norm()) } else { -a0.norm().atan2(a1.norm()) };
            let ((sin, cos), unshift) = (half.sin_cos(), C64::cis(-shift));
            for other in (done..size).map(gray) {
                let (b0, b1) = (rest[(zero, other)], rest[(one, other)] * unshift);
                (rest[(zero, other)], rest[(one, other)]) = (b0 * cos + b1 * sin, b1 * cos - b0 * sin);
            }
            last_first.push(phase(one, shift));
            last_first.push((TwoLevel::Ry { target, angle: 2.0 * half }, controls));
        }
    }
    last_first.extend((0..size).map(|state| phase(state, rest[(state, state)].arg())));
    last_first.retain(|(factor, _)| !matches!(factor, TwoLevel::Phase(angle) if angle.abs() < NEGLIGIBLE));
    last_first.reverse();
    last_first
}
