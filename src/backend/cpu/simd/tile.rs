//! Takes one tile through a pass: load it, run every loop over every block, and store it.

use super::bind::{lane_marks, lane_signs};
use super::floats::{Floats, Simd};
use super::rotations::{self, Visit};
use super::vector::{Complex, Vector, is_wide, lanes, splat};
use super::{BoundPass, Scratch, Tile, mixers};
use crate::backend::cpu::buffer::SharedSlice;
use crate::backend::cpu::code::{
    BlockLoop, Constraint, DenseForm, Lattice, LoopAction, MOST_LANES, PassCode, Point, entry_at,
};
use crate::backend::cpu::real::Real;
use crate::support::bits::bits;

/// # Safety
/// No other thread may use this tile of the state.
#[inline(always)]
pub(super) unsafe fn forward<S: Simd, T: Real>(
    simd: S,
    tile: &Tile<'_, T>,
    state: SharedSlice<'_, T>,
    scratch: &mut [T],
) {
    let (code, first) = (tile.code, Point { index: tile.first, slot: 0 });
    if code.entry.len() < code.slots {
        scratch.fill(T::default());
    }
    if code.entry_block.is_none() {
        // SAFETY: the lattice covers only this tile.
        unsafe { load::<S, T>(state, &code.entry, first, scratch) };
    }
    let (mut ahead, scale) = (Prefetcher::new(tile, &code.entry), tile.bound.scale());
    for (place, stage) in code.stages.iter().enumerate() {
        let [entry, exit] = block_transfers(code, place);
        for block in stage.blocks.from(first) {
            if let Some(entry) = entry {
                // SAFETY: the lattice covers only this tile.
                unsafe { load::<S, T>(state, entry, block, scratch) };
            }
            for index in stage.loops.clone() {
                if let Some(visit) = visit::<S, T>(code, tile.bound, index, block) {
                    apply(simd, visit, tile.bound.settings[index].full, scratch);
                }
                ahead.fetch::<S, T>(&[state]);
            }
            if let Some(exit) = exit {
                // SAFETY: the lattice covers only this tile.
                unsafe { store(simd, scratch, exit, code.stored(tile.first, block), scale, state) };
            }
        }
    }
    if code.exit_block.is_none() {
        // SAFETY: the lattice covers only this tile.
        unsafe { store(simd, scratch, &code.exit, exit_start(code, first), scale, state) };
    }
}

/// What each block of a stage loads, and what it stores.
#[inline(always)]
fn block_transfers(code: &PassCode, stage: usize) -> [Option<&Lattice>; 2] {
    [
        code.entry_block.as_ref().filter(|_| stage == 0),
        code.exit_block.as_ref().filter(|_| stage + 1 == code.stages.len()),
    ]
}

/// Undoes the pass on psi and lambda, and adds to the lanes of each of the pass's gradients.
///
/// # Safety
/// No other thread may use this tile of either state.
#[inline(always)]
pub(super) unsafe fn backward<S: Simd, T: Real>(
    simd: S,
    tile: &Tile<'_, T>,
    states: [SharedSlice<'_, T>; 2],
    scratch: Scratch<'_, T>,
    gradients: &mut [f64],
) {
    let (code, first, lanes) = (tile.code, Point { index: tile.first, slot: 0 }, lanes::<S, T>());
    let Scratch { psi, lambda, sums } = scratch;
    let (mut tiles, used) = ([psi, lambda], usize::from(!code.restores_psi)..2);
    sums.fill(T::default());
    if !code.restores_psi {
        // The kernels of rotations work on it all the same.
        tiles[0].fill(T::default());
    }
    for at in used.clone().filter(|_| code.exit_block.is_none()) {
        // SAFETY: the lattice covers only this tile.
        unsafe { load::<S, T>(states[at], &code.exit, exit_start(code, first), tiles[at]) };
    }
    let (mut ahead, scale) = (Prefetcher::new(tile, &code.exit), tile.bound.scale());
    for (place, stage) in code.stages.iter().enumerate().rev() {
        let [entry, exit] = block_transfers(code, place);
        for block in stage.blocks.from(first) {
            if let Some(exit) = exit {
                for at in used.clone() {
                    // SAFETY: the lattice covers only this tile.
                    unsafe { load::<S, T>(states[at], exit, code.stored(tile.first, block), tiles[at]) };
                }
            }
            for index in stage.loops.clone().rev() {
                if let Some(visit) = visit::<S, T>(code, tile.bound, index, block) {
                    let (slots, [psi, lambda]) = (visit.block_loop.coefficients(), &mut tiles);
                    let sums = &mut sums[slots.start * lanes..slots.end * lanes];
                    undo(
                        simd,
                        visit,
                        (tile.bound.settings[index].full, code.restores_psi),
                        [psi, lambda, sums],
                    );
                }
                ahead.fetch::<S, T>(&states[used.clone()]);
            }
            if let Some(entry) = entry {
                for at in used.clone() {
                    // SAFETY: the lattice covers only this tile.
                    unsafe { store(simd, tiles[at], entry, block, scale, states[at]) };
                }
            }
        }
    }
    for at in used.filter(|_| code.entry_block.is_none()) {
        // SAFETY: the lattice covers only this tile.
        unsafe { store(simd, tiles[at], &code.entry, first, scale, states[at]) };
    }
    gather_gradients(simd, tile, sums, gradients);
}

#[inline(always)]
fn exit_start(code: &PassCode, first: Point) -> Point {
    Point { index: first.index, slot: Constraint::meet(&code.exit_origin, first).unwrap_or(first).slot }
}

/// Calls `transfer` with each vector of the state that a lattice reaches, and with its slot.
///
/// # Safety
/// No other thread may use those vectors.
#[inline(always)]
unsafe fn each_slot<S: Simd, T: Real>(
    state: SharedSlice<'_, T>,
    lattice: &Lattice,
    start: Point,
    scratch: &mut [T],
    transfer: impl Fn(&mut [T], &mut [T]),
) {
    let (size, scratch) = (2 * lanes::<S, T>(), SharedSlice::new(scratch));
    // The fewer instructions lie between two loads, the more of them wait for memory at once.
    let mut point = start;
    for count in (0..lattice.len()).step_by(lattice.near().len()) {
        for step in lattice.near() {
            let Point { index, slot } = point ^ *step;
            // SAFETY: the caller's promise, and the scratch is borrowed whole and lent a slot at a time.
            unsafe {
                transfer(
                    state.part(index as usize, size),
                    scratch.part(slot as usize / size_of::<Complex<S, T>>(), size),
                );
            }
        }
        point =
            point ^ lattice.near()[lattice.near().len() - 1] ^ lattice.step_to(count + lattice.near().len());
    }
}

/// # Safety
/// As for [`each_slot`].
#[inline(always)]
unsafe fn load<S: Simd, T: Real>(
    state: SharedSlice<'_, T>,
    lattice: &Lattice,
    start: Point,
    scratch: &mut [T],
) {
    // SAFETY: the caller's promise.
    unsafe {
        each_slot::<S, T>(
            state,
            lattice,
            start,
            scratch,
            #[inline(always)]
            |vector, slot| slot.copy_from_slice(vector),
        );
    }
}

/// # Safety
/// As for [`each_slot`].
#[inline(always)]
unsafe fn store<S: Simd, T: Real>(
    simd: S,
    scratch: &mut [T],
    lattice: &Lattice,
    start: Point,
    scale: f64,
    state: SharedSlice<'_, T>,
) {
    let scale = splat::<S, T>(simd, scale);
    // SAFETY: the caller's promise.
    unsafe {
        each_slot::<S, T>(
            state,
            lattice,
            start,
            scratch,
            #[inline(always)]
            |vector, slot| Complex::<S, T>::read(simd, slot, 0).scaled(scale).write(vector, 0),
        );
    }
}

/// Brings the next tile into the cache a few vectors at a time, so that memory works while the loops do.
struct Prefetcher<'a> {
    lattice: &'a Lattice,
    next: u64,
    fetched: usize,
    each_time: usize,
}

impl<'a> Prefetcher<'a> {
    #[inline(always)]
    fn new<T>(tile: &Tile<'_, T>, lattice: &'a Lattice) -> Self {
        let loops: usize = tile.code.stages.iter().map(|stage| stage.blocks.len() * stage.loops.len()).sum();
        let each_time = if tile.next.is_some() { lattice.len().div_ceil(loops.max(1)) } else { 0 };
        Self { lattice, next: tile.next.unwrap_or(0), fetched: 0, each_time }
    }

    #[inline(always)]
    fn fetch<S: Simd, T: Real>(&mut self, states: &[SharedSlice<'_, T>]) {
        let size = 2 * lanes::<S, T>();
        for _ in 0..self.each_time.min(self.lattice.len() - self.fetched) {
            for state in states {
                for line in (0..size).step_by(64 / size_of::<T>()) {
                    state.prefetch(self.next as usize * size + line);
                }
            }
            self.fetched += 1;
            self.next ^= self.lattice.step_to(self.fetched).index;
        }
    }
}

#[inline(always)]
fn visit<'a, S: Simd, T: Real>(
    code: &'a PassCode,
    bound: &'a BoundPass<'_, T>,
    index: usize,
    block: Point,
) -> Option<Visit<'a, T>> {
    let (block_loop, size) = (&code.loops[index], 2 * lanes::<S, T>());
    let start = Constraint::meet(&block_loop.constraints, block)?;
    let (slots, entry) = (block_loop.coefficients(), entry_at(&block_loop.basis, start.index));
    let coefficients = &bound.coefficients[slots.start * size..slots.end * size];
    Some(Visit {
        block_loop,
        coefficients,
        slot: start.slot,
        entry: entry * size_of::<Complex<S, T>>() as u32,
    })
}

/// Calls the version of a rotation kernel that suits a loop. One with `FULL` or `WITHIN` on also serves
/// loops that have no need of it.
macro_rules! rotation_kernel {
    ($kernel:ident $arguments:tt, $block_loop:expr, $full:expr) => {
        match ($block_loop.axes, $block_loop.width, $full, !$block_loop.lane_targets.is_empty()) {
            (0, 0, _, _) => rotations::$kernel::<S, T, 0, 1, true, true> $arguments,
            (0, _, false, _) => rotations::$kernel::<S, T, 0, 4, false, true> $arguments,
            (0, _, true, _) => rotations::$kernel::<S, T, 0, 4, true, true> $arguments,
            (1, 1, _, _) => rotations::$kernel::<S, T, 1, 2, true, true> $arguments,
            (1, _, false, false) => rotations::$kernel::<S, T, 1, 4, false, false> $arguments,
            (1, _, false, true) => rotations::$kernel::<S, T, 1, 4, false, true> $arguments,
            (1, _, true, _) => rotations::$kernel::<S, T, 1, 4, true, true> $arguments,
            (2, _, false, false) => rotations::$kernel::<S, T, 2, 4, false, false> $arguments,
            (2, _, false, true) => rotations::$kernel::<S, T, 2, 4, false, true> $arguments,
            (2, _, true, _) => rotations::$kernel::<S, T, 2, 4, true, true> $arguments,
            (_, _, false, false) => rotations::$kernel::<S, T, 3, 8, false, false> $arguments,
            _ if const { !is_wide::<S, T>() } => rotations::$kernel::<S, T, 3, 8, true, false> $arguments,
            (_, _, false, true) => rotations::$kernel::<S, T, 3, 8, false, true> $arguments,
            (_, _, true, _) => rotations::$kernel::<S, T, 3, 8, true, true> $arguments,
        }
    };
}

#[inline(always)]
fn apply<S: Simd, T: Real>(simd: S, visit: Visit<'_, T>, full: bool, scratch: &mut [T]) {
    match &visit.block_loop.action {
        LoopAction::Rotations(_) => rotation_kernel!(forward(simd, visit, scratch), visit.block_loop, full),
        _ => mix(simd, visit, false, scratch),
    }
}

#[inline(always)]
fn undo<S: Simd, T: Real>(
    simd: S,
    visit: Visit<'_, T>,
    (full, restores_psi): (bool, bool),
    [psi, lambda, sums]: [&mut [T]; 3],
) {
    let LoopAction::Rotations(rotations) = &visit.block_loop.action else {
        if restores_psi {
            mix(simd, visit, true, psi);
        }
        return mix(simd, visit, true, lambda);
    };
    if !restores_psi && (rotations.is_empty() || visit.block_loop.patches.is_empty()) {
        // The adjoint's coefficients have been bound, and there is no order to reverse.
        return apply(simd, visit, full, lambda);
    }
    if visit.block_loop.table_is_last {
        undo_table(simd, visit, [psi, lambda, sums]);
    }
    if !rotations.is_empty() {
        rotation_kernel!(backward(simd, visit, [psi, lambda, sums]), visit.block_loop, full);
    }
    if !visit.block_loop.table_is_last {
        undo_table(simd, visit, [psi, lambda, sums]);
    }
}

#[inline(always)]
fn undo_table<S: Simd, T: Real>(simd: S, visit: Visit<'_, T>, scratch: [&mut [T]; 3]) {
    match visit.block_loop.width {
        _ if visit.block_loop.patches.is_empty() => {}
        0 => rotations::backward_table::<S, T, 1>(simd, visit, scratch),
        1 => rotations::backward_table::<S, T, 2>(simd, visit, scratch),
        2 => rotations::backward_table::<S, T, 4>(simd, visit, scratch),
        _ => rotations::backward_table::<S, T, 8>(simd, visit, scratch),
    }
}

#[inline(always)]
fn mix<S: Simd, T: Real>(simd: S, visit: Visit<'_, T>, backward: bool, scratch: &mut [T]) {
    let within = !visit.block_loop.lane_targets.is_empty();
    match (&visit.block_loop.action, within) {
        (LoopAction::Dense(_, form), _) => match form {
            DenseForm::Real => mixers::dense::<S, T, { mixers::REAL_ENTRIES }>(simd, visit, scratch),
            DenseForm::Factored(_) if !backward => {
                mixers::dense::<S, T, { mixers::FACTORED }>(simd, visit, scratch)
            }
            _ => mixers::dense::<S, T, { mixers::COMPLEX_ENTRIES }>(simd, visit, scratch),
        },
        (LoopAction::Permutation(_), _) => mixers::permute(simd, visit, scratch),
        (_, false) => mixers::cx::<S, T, false>(simd, visit, scratch),
        (_, true) => mixers::cx::<S, T, true>(simd, visit, scratch),
    }
}

/// Turns the kernels' sums into each angle's gradient, in `f64` so that many tiles add up exactly enough.
#[inline(always)]
fn gather_gradients<S: Simd, T: Real>(simd: S, tile: &Tile<'_, T>, sums: &[T], gradients: &mut [f64]) {
    let lanes = lanes::<S, T>();
    let mut totals = gradients.chunks_exact_mut(lanes);
    for (block_loop, setting) in tile.code.loops.iter().zip(tile.bound.settings.iter()) {
        let sums = &sums[block_loop.first_coefficient * lanes..];
        if block_loop.rotation_gradients {
            for (place, total) in (0..block_loop.rotations().len()).zip(&mut totals) {
                let sum = rotation_sum::<S, T>(simd, block_loop, place, sums);
                add::<S, T>(sum, setting.rotation_scale.powi(2), total);
            }
        }
        if block_loop.table_gradients {
            for (patch, total) in block_loop.patches.iter().zip(&mut totals) {
                let mut sum = splat::<S, T>(simd, 0.0);
                for entry in bits(patch.entries) {
                    sum += Vector::<S, T>::from_slice(
                        simd,
                        &sums[(block_loop.action_size + usize::from(entry)) * lanes..][..lanes],
                    );
                }
                add::<S, T>(
                    sum * lane_marks::<S, T>(simd, patch.lanes),
                    -2.0 * setting.table_scale.powi(2),
                    total,
                );
            }
        }
    }
}

#[inline(always)]
fn rotation_sum<S: Simd, T: Real>(simd: S, block_loop: &BlockLoop, place: usize, sums: &[T]) -> Vector<S, T> {
    let lanes = lanes::<S, T>();
    let sum = Vector::<S, T>::from_slice(simd, &sums[place * lanes..][..lanes])
        * lane_marks::<S, T>(simd, block_loop.lanes);
    match place.checked_sub(block_loop.axes) {
        Some(lane_rotation) => sum * lane_signs::<S, T>(simd, block_loop.lane_targets[lane_rotation]),
        None => sum,
    }
}

#[inline(always)]
pub(super) fn add<S: Simd, T: Real>(sum: Vector<S, T>, factor: f64, total: &mut [f64]) {
    let numbers = &mut [T::default(); MOST_LANES][..lanes::<S, T>()];
    sum.store_slice(numbers);
    for (total, lane) in total[..lanes::<S, T>()].iter_mut().zip(numbers) {
        *total += factor * (*lane).into();
    }
}
