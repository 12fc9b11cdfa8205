//! The main kernel: real rotations across and within vectors, with a table of phases before or after them; and its adjoint.
//!
//! A visit takes `N` slots, which differ along `AXES` rotated axes and then along idle ones. Stores
//! limit the speed, so a visit does all that registers allow. A rotation is real, so where they run short
//! it takes the real parts and the imaginary parts in turn.
//! A coefficient holds a cosine and a sine, or with `FULL` off only a tangent in the sine's place, the
//! cosine having been left to the state's scale.

use super::floats::{Floats, Simd};
use super::vector::{Complex, LaneSwap, Sum, Vector, lanes, splat};
use super::walker::{IMAGINARY, REAL, Slots, Walker};
use crate::backend::cpu::code::BlockLoop;
use crate::backend::cpu::real::Real;

/// One loop over one block.
#[derive(Clone, Copy)]
pub(super) struct Visit<'a, T> {
    pub block_loop: &'a BlockLoop,
    pub coefficients: &'a [T],
    /// The offsets of the first vector and of its table entry.
    pub slot: u32,
    pub entry: u32,
}

impl<'a, T: Real> Visit<'a, T> {
    #[inline(always)]
    pub fn vectors<'b, S: Simd, const N: usize>(&self, tile: &'b mut [T]) -> Slots<'b, S, T, N>
    where
        'a: 'b,
    {
        Walker::writing(tile, &self.block_loop.vectors, self.slot)
    }

    /// Without a table, this walks over the first coefficient, and nothing reads it.
    #[inline(always)]
    fn table<S: Simd, const N: usize>(&self) -> Walker<'a, &'a [T], Complex<S, T>, N> {
        let start = self.coefficients.len() - 2 * lanes::<S, T>() * self.block_loop.table_size().max(1);
        Walker::reading(&self.coefficients[start..], &self.block_loop.entries, self.entry)
    }
}

struct Rotations<S: Simd, T: Real, const AXES: usize, const FULL: bool> {
    across: [Complex<S, T>; AXES],
    within: [(Complex<S, T>, LaneSwap<S, T>); 4],
    lane_rotations: usize,
}

impl<S: Simd, T: Real, const AXES: usize, const FULL: bool> Rotations<S, T, AXES, FULL> {
    #[inline(always)]
    fn new<const WITHIN: bool>(simd: S, visit: &Visit<'_, T>) -> Self {
        let none = Complex::splat(simd, 0.0, 0.0);
        let mut this =
            Self { across: [none; AXES], within: [(none, LaneSwap::new(simd, 0)); 4], lane_rotations: 0 };
        for axis in 0..AXES {
            this.across[axis] = Complex::read(simd, visit.coefficients, axis);
        }
        if WITHIN {
            this.lane_rotations = visit.block_loop.lane_targets.len().min(4);
            for (place, target) in visit.block_loop.lane_targets.iter().enumerate() {
                let coefficient = Complex::read(simd, visit.coefficients, AXES + place);
                this.within[place] = (coefficient, LaneSwap::new(simd, *target));
            }
        }
        this
    }

    #[inline(always)]
    fn mix(own: Vector<S, T>, other: Vector<S, T>, coefficient: Complex<S, T>) -> Vector<S, T> {
        // A product with a cosine just below 1 would always round the same way, so it is the one that is fused.
        if FULL {
            own.mul_add(coefficient.re, other * coefficient.im)
        } else {
            other.mul_add(coefficient.im, own)
        }
    }

    #[inline(always)]
    fn apply<const N: usize, const PARTS: usize>(
        &self,
        mut parts: [[Vector<S, T>; N]; PARTS],
    ) -> [[Vector<S, T>; N]; PARTS] {
        for values in &mut parts {
            for (axis, coefficient) in self.across.into_iter().enumerate() {
                for pair in 0..N / 2 {
                    let zero = pair + (pair >> axis << axis);
                    let (a0, a1) = (values[zero], values[zero | 1 << axis]);
                    values[zero] = Self::mix(a0, -a1, coefficient);
                    values[zero | 1 << axis] = Self::mix(a1, a0, coefficient);
                }
            }
        }
        for (coefficient, exchange) in &self.within[..self.lane_rotations] {
            exchange.pair(
                parts.as_flattened_mut(),
                #[inline(always)]
                |_, own, other| Self::mix(own, other, *coefficient),
            );
        }
        parts
    }

    #[inline(always)]
    fn apply_to<const N: usize>(&self, slots: &mut Slots<'_, S, T, N>, part: usize) {
        let [values] = self.apply([slots.parts(part)]);
        slots.set_parts(part, values);
    }
}

#[inline(never)]
pub(super) fn forward<
    S: Simd,
    T: Real,
    const AXES: usize,
    const N: usize,
    const FULL: bool,
    const WITHIN: bool,
>(
    simd: S,
    visit: Visit<'_, T>,
    tile: &mut [T],
) {
    simd.vectorize(
        #[inline(always)]
        move || {
            let rotations = Rotations::<S, T, AXES, FULL>::new::<WITHIN>(simd, &visit);
            let (mut slots, visits) = (visit.vectors::<S, N>(tile), visit.block_loop.visits);
            if visit.block_loop.patches.is_empty() {
                for next in 1..visits + 1 {
                    if N > 4 {
                        rotations.apply_to(&mut slots, REAL);
                        rotations.apply_to(&mut slots, IMAGINARY);
                    } else {
                        let parts = rotations.apply([slots.parts(REAL), slots.parts(IMAGINARY)]);
                        slots.set_parts(REAL, parts[REAL]);
                        slots.set_parts(IMAGINARY, parts[IMAGINARY]);
                    }
                    slots.advance(next);
                }
                return;
            }
            let mut table = visit.table::<S, N>();
            if visit.block_loop.table_is_last {
                for next in 1..visits + 1 {
                    let [real, imaginary] = rotations.apply([slots.parts(REAL), slots.parts(IMAGINARY)]);
                    for partner in 0..N {
                        let value = Complex::<S, T> { re: real[partner], im: imaginary[partner] };
                        slots.set(partner, value.times(table.get(partner)));
                    }
                    slots.advance(next);
                    table.advance(next);
                }
                return;
            }
            for next in 1..visits + 1 {
                let [mut real, mut imaginary] = [[splat::<S, T>(simd, 0.0); N]; 2];
                for partner in 0..N {
                    let value = slots.get(partner).times(table.get(partner));
                    (real[partner], imaginary[partner]) = (value.re, value.im);
                }
                let parts = rotations.apply([real, imaginary]);
                slots.set_parts(REAL, parts[REAL]);
                slots.set_parts(IMAGINARY, parts[IMAGINARY]);
                slots.advance(next);
                table.advance(next);
            }
        },
    );
}

/// Undoes a loop's rotations on both states, with coefficients that were bound for that. `sums` has a
/// vector for each coefficient, which gathers the gradient of its rotation or of its table entry's phase.
#[inline(never)]
pub(super) fn backward<
    S: Simd,
    T: Real,
    const AXES: usize,
    const N: usize,
    const FULL: bool,
    const WITHIN: bool,
>(
    simd: S,
    visit: Visit<'_, T>,
    [psi, lambda, sums]: [&mut [T]; 3],
) {
    simd.vectorize(
        #[inline(always)]
        move || {
            let (block_loop, lanes) = (visit.block_loop, lanes::<S, T>());
            let rotations = Rotations::<S, T, AXES, FULL>::new::<WITHIN>(simd, &visit);
            let zero = splat::<S, T>(simd, 0.0);
            let (mut across, mut within) = ([zero; AXES], [zero; 4]);
            let (mut psi, mut lambda) = (visit.vectors::<S, N>(psi), visit.vectors::<S, N>(lambda));
            for next in 1..block_loop.visits + 1 {
                for part in [REAL, IMAGINARY] {
                    let mut kets = psi.parts(part);
                    if block_loop.rotation_gradients {
                        let mut overlaps = [zero; AXES];
                        for partner in 0..N {
                            let bra = lambda.part(partner, part);
                            for (axis, overlap) in overlaps.iter_mut().enumerate() {
                                let ket = kets[partner ^ 1 << axis];
                                let signed = if partner >> axis & 1 == 1 { ket } else { -ket };
                                *overlap =
                                    if partner == 0 { bra * signed } else { bra.mul_add(signed, *overlap) };
                            }
                        }
                        for (total, overlap) in across.iter_mut().zip(overlaps) {
                            *total += overlap;
                        }
                        for ((_, exchange), total) in
                            rotations.within[..rotations.lane_rotations].iter().zip(&mut within)
                        {
                            let mut overlap = zero;
                            exchange.pair(
                                &mut kets,
                                #[inline(always)]
                                |partner, own, other| {
                                    overlap = lambda.part(partner, part).mul_add(other, overlap);
                                    own
                                },
                            );
                            *total += overlap;
                        }
                    }
                    psi.set_parts(part, rotations.apply([kets])[0]);
                    rotations.apply_to(&mut lambda, part);
                }
                psi.advance(next);
                lambda.advance(next);
            }
            let totals = across.iter().chain(&within[..rotations.lane_rotations]);
            for (total, sum) in totals.zip(sums.chunks_exact_mut(lanes)) {
                (*total + Vector::<S, T>::from_slice(simd, sum)).store_slice(sum);
            }
        },
    );
}

/// Undoes a loop's table on both states.
#[inline(never)]
pub(super) fn backward_table<S: Simd, T: Real, const N: usize>(
    simd: S,
    visit: Visit<'_, T>,
    [psi, lambda, sums]: [&mut [T]; 3],
) {
    simd.vectorize(
        #[inline(always)]
        move || {
            let block_loop = visit.block_loop;
            let (mut psi, mut lambda) = (visit.vectors::<S, N>(psi), visit.vectors::<S, N>(lambda));
            let mut table = visit.table::<S, N>();
            let start = sums.len() - lanes::<S, T>() * block_loop.table_size().max(1);
            let mut entry_sums = Walker::<_, Sum<S, T>, N, true>::writing(
                &mut sums[start..],
                &block_loop.entries,
                visit.entry,
            );
            for next in 1..block_loop.visits + 1 {
                for partner in 0..N {
                    let factor = table.get(partner);
                    let (ket, bra) = (psi.get(partner).times(factor), lambda.get(partner).times(factor));
                    psi.set(partner, ket);
                    lambda.set(partner, bra);
                    if block_loop.table_gradients {
                        let overlap = bra.re.mul_add(ket.im, -(bra.im * ket.re));
                        entry_sums.set(partner, Sum(entry_sums.get(partner).0 + overlap));
                    }
                }
                psi.advance(next);
                lambda.advance(next);
                table.advance(next);
                entry_sums.advance(next);
            }
        },
    );
}
