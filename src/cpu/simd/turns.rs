//! The main kernel: a table of phases, then real rotations across and within vectors; and its adjoint.
//!
//! `N` vectors are in registers at once. A coefficient holds a cosine and a sine, or with `FULL` off
//! only a tangent in the sine's place, the cosine having been left to the state's scale.

use fearless_simd::{Simd, SimdBase};

use super::vector::{Complex, Exchange, Sum, Vector, lanes, splat};
use super::walker::Walker;
use crate::cpu::real::Real;
use crate::cpu::route::Sweep;

/// One sweep over one block.
#[derive(Clone, Copy)]
pub(super) struct Visit<'a, T> {
    pub sweep: &'a Sweep,
    pub coefficients: &'a [T],
    /// The offsets of the first vector and of its table entry.
    pub slot: u32,
    pub entry: u32,
}

impl<'a, T: Real> Visit<'a, T> {
    #[inline(always)]
    pub fn vectors<'b, S: Simd, const N: usize>(
        &self,
        tile: &'b mut [T],
    ) -> Walker<'b, &'b mut [T], Complex<S, T>, N>
    where
        'a: 'b,
    {
        Walker::writing(tile, &self.sweep.vectors, self.slot)
    }

    /// Without a table, this walks over the first coefficient, and nothing reads it.
    #[inline(always)]
    fn table<S: Simd, const N: usize>(&self) -> Walker<'a, &'a [T], Complex<S, T>, N> {
        let start = self.coefficients.len() - 2 * lanes::<S, T>() * self.sweep.table_size().max(1);
        Walker::reading(&self.coefficients[start..], &self.sweep.entries, self.entry)
    }
}

struct Rotations<S: Simd, T: Real, const N: usize, const FULL: bool> {
    across: [Complex<S, T>; 3],
    within: [(Complex<S, T>, Exchange<S, T>); 4],
    lane_turns: usize,
}

impl<S: Simd, T: Real, const N: usize, const FULL: bool> Rotations<S, T, N, FULL> {
    const AXES: usize = N.ilog2() as usize;

    #[inline(always)]
    fn new<const WITHIN: bool>(simd: S, visit: &Visit<'_, T>) -> Self {
        let none = Complex::splat(simd, 0.0, 0.0);
        let mut this = Self { across: [none; 3], within: [(none, Exchange::new(simd, 0)); 4], lane_turns: 0 };
        for axis in 0..Self::AXES {
            this.across[axis] = Complex::read(simd, visit.coefficients, axis);
        }
        if WITHIN {
            this.lane_turns = visit.sweep.lane_targets.len().min(4);
            for (place, target) in visit.sweep.lane_targets.iter().enumerate() {
                let coefficient = Complex::read(simd, visit.coefficients, Self::AXES + place);
                this.within[place] = (coefficient, Exchange::new(simd, *target));
            }
        }
        this
    }

    #[inline(always)]
    fn mix(
        own: Complex<S, T>,
        cosine: Vector<S, T>,
        other: Complex<S, T>,
        sine: Vector<S, T>,
    ) -> Complex<S, T> {
        if FULL { own.scaled(cosine) } else { own }.plus(other, sine)
    }

    #[inline(always)]
    fn apply(&self, mut values: [Complex<S, T>; N]) -> [Complex<S, T>; N] {
        for axis in 0..Self::AXES {
            let Complex { re: cosine, im: sine } = self.across[axis];
            for pair in 0..N / 2 {
                let zero = lower(pair, axis);
                let (a0, a1) = (values[zero], values[zero | 1 << axis]);
                values[zero] = Self::mix(a0, cosine, a1.negated(), sine);
                values[zero | 1 << axis] = Self::mix(a1, cosine, a0, sine);
            }
        }
        for (coefficient, exchange) in &self.within[..self.lane_turns] {
            let others = exchange.apply(values);
            for (value, other) in values.iter_mut().zip(&others) {
                *value = Self::mix(*value, coefficient.re, *other, coefficient.im);
            }
        }
        values
    }
}

/// The member of pair number `pair` whose bit `axis` is 0.
#[inline(always)]
fn lower(pair: usize, axis: usize) -> usize {
    pair + (pair >> axis << axis)
}

#[inline(never)]
pub(super) fn forward<S: Simd, T: Real, const N: usize, const FULL: bool, const WITHIN: bool>(
    simd: S,
    visit: Visit<'_, T>,
    tile: &mut [T],
) {
    simd.vectorize(
        #[inline(always)]
        move || {
            let rotations = Rotations::<S, T, N, FULL>::new::<WITHIN>(simd, &visit);
            let (mut vectors, visits) = (visit.vectors::<S, N>(tile), visit.sweep.visits);
            if visit.sweep.patches.is_empty() {
                for next in 1..visits + 1 {
                    vectors.set_all(rotations.apply(vectors.all()));
                    vectors.advance(next);
                }
                return;
            }
            let mut table = visit.table::<S, N>();
            for next in 1..visits + 1 {
                let mut values = vectors.all();
                for (partner, value) in values.iter_mut().enumerate() {
                    *value = value.times(table.get(partner));
                }
                vectors.set_all(rotations.apply(values));
                vectors.advance(next);
                table.advance(next);
            }
        },
    );
}

/// Undoes the sweep on both states, with coefficients that were bound for that. `sums` has a vector
/// for each coefficient, which gathers the gradient of its turn or of its table entry's phase.
#[inline(never)]
pub(super) fn backward<S: Simd, T: Real, const N: usize, const FULL: bool, const WITHIN: bool>(
    simd: S,
    visit: Visit<'_, T>,
    [psi, lambda, sums]: [&mut [T]; 3],
) {
    simd.vectorize(
        #[inline(always)]
        move || {
            let (sweep, lanes) = (visit.sweep, lanes::<S, T>());
            let rotations = Rotations::<S, T, N, FULL>::new::<WITHIN>(simd, &visit);
            let (mut psi, mut lambda) = (visit.vectors::<S, N>(psi), visit.vectors::<S, N>(lambda));
            let mut table = visit.table::<S, N>();
            let start = sums.len() - lanes * sweep.table_size().max(1);
            let mut entry_sums =
                Walker::<_, Sum<S, T>, N, true>::writing(&mut sums[start..], &sweep.entries, visit.entry);
            let (has_table, turn_gradients, table_gradients) =
                (!sweep.patches.is_empty(), sweep.turn_gradients, sweep.table_gradients);
            let zero = splat::<S, T>(simd, 0.0);
            let (mut across, mut within) = ([zero; 3], [zero; 4]);
            for next in 1..sweep.visits + 1 {
                let (mut kets, mut bras) = (psi.all(), lambda.all());
                if turn_gradients {
                    for (axis, total) in across.iter_mut().enumerate().take(N.ilog2() as usize) {
                        let mut sum = zero;
                        for pair in 0..N / 2 {
                            let (a0, a1) = (lower(pair, axis), lower(pair, axis) | 1 << axis);
                            sum = bras[a1].dot(kets[a0], bras[a0].dot(kets[a1].negated(), sum));
                        }
                        *total += sum;
                    }
                    for ((_, exchange), total) in
                        rotations.within[..rotations.lane_turns].iter().zip(&mut within)
                    {
                        let mut sum = zero;
                        for (bra, other) in bras.iter().zip(&exchange.apply(kets)) {
                            sum = bra.dot(*other, sum);
                        }
                        *total += sum;
                    }
                }
                (kets, bras) = (rotations.apply(kets), rotations.apply(bras));
                if has_table {
                    for partner in 0..N {
                        let factor = table.get(partner);
                        let (ket, bra) = (kets[partner].times(factor), bras[partner].times(factor));
                        psi.set(partner, ket);
                        lambda.set(partner, bra);
                        if table_gradients {
                            entry_sums.set(partner, Sum(bra.cross(ket, entry_sums.get(partner).0)));
                        }
                    }
                } else {
                    psi.set_all(kets);
                    lambda.set_all(bras);
                }
                psi.advance(next);
                lambda.advance(next);
                table.advance(next);
                entry_sums.advance(next);
            }
            let totals = across[..N.ilog2() as usize].iter().chain(&within[..rotations.lane_turns]);
            for (total, sum) in totals.zip(sums.chunks_exact_mut(lanes)) {
                (*total + Vector::<S, T>::from_slice(simd, sum)).store_slice(sum);
            }
        },
    );
}
