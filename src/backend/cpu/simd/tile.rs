//! Takes one tile through a pass: load it, run every sweep over every block, and store it.

use fearless_simd::{Simd, SimdBase};

use super::bind::{lane_marks, lane_signs};
use super::turns::{self, Visit};
use super::vector::{Complex, Vector, lanes, splat};
use super::{Binding, Scratch, Tile, mixers};
use crate::backend::cpu::buffer::Shared;
use crate::backend::cpu::real::Real;
use crate::backend::cpu::route::{Action, Constraint, Point, Route, Span, Sweep, entry_at};
use crate::support::bits::bits;

/// # Safety
/// No other thread may use this tile of the state.
#[inline(always)]
pub(super) unsafe fn forward<S: Simd, T: Real>(
    simd: S,
    tile: &Tile<'_, T>,
    state: Shared<'_, T>,
    scratch: &mut [T],
) {
    let (route, first) = (tile.route, Point { index: tile.first, slot: 0 });
    if route.entry.len() < route.slots {
        scratch.fill(T::default());
    }
    // SAFETY: both spans cover only this tile.
    unsafe { load::<S, T>(state, &route.entry, first, scratch) };
    let mut ahead = Prefetcher::new(tile, &route.entry);
    for stage in &route.stages {
        for block in stage.blocks.from(first) {
            for index in stage.sweeps.clone() {
                if let Some(visit) = visit::<S, T>(route, tile.binding, index, block) {
                    apply(simd, visit, tile.binding.settings[index].full, scratch);
                }
                ahead.fetch::<S, T>(&[state]);
            }
        }
    }
    // SAFETY: as above.
    unsafe { store(simd, scratch, &route.exit, exit_start(route, first), tile.binding.scale(), state) };
}

/// Undoes the pass on psi and lambda, and adds to the lanes of each of the route's gradients.
///
/// # Safety
/// No other thread may use this tile of either state.
#[inline(always)]
pub(super) unsafe fn backward<S: Simd, T: Real>(
    simd: S,
    tile: &Tile<'_, T>,
    states: [Shared<'_, T>; 2],
    scratch: Scratch<'_, T>,
    gradients: &mut [f64],
) {
    let (route, first, lanes) = (tile.route, Point { index: tile.first, slot: 0 }, lanes::<S, T>());
    let Scratch { psi, lambda, sums } = scratch;
    sums.fill(T::default());
    for (state, scratch) in states.into_iter().zip([&mut *psi, &mut *lambda]) {
        // SAFETY: both spans cover only this tile.
        unsafe { load::<S, T>(state, &route.exit, exit_start(route, first), scratch) };
    }
    let mut ahead = Prefetcher::new(tile, &route.exit);
    for stage in route.stages.iter().rev() {
        for block in stage.blocks.from(first) {
            for index in stage.sweeps.clone().rev() {
                if let Some(visit) = visit::<S, T>(route, tile.binding, index, block) {
                    let slots = visit.sweep.coefficients();
                    let sums = &mut sums[slots.start * lanes..slots.end * lanes];
                    undo(simd, visit, tile.binding.settings[index].full, [psi, lambda, sums]);
                }
                ahead.fetch::<S, T>(&states);
            }
        }
    }
    for (state, scratch) in states.into_iter().zip([psi, lambda]) {
        // SAFETY: as above.
        unsafe { store(simd, scratch, &route.entry, first, tile.binding.scale(), state) };
    }
    gather_gradients(simd, tile, sums, gradients);
}

#[inline(always)]
fn exit_start(route: &Route, first: Point) -> Point {
    Point { index: first.index, slot: Constraint::meet(&route.exit_origin, first).unwrap_or(first).slot }
}

/// Calls `transfer` with each vector of the state that a span reaches, and with its slot.
///
/// # Safety
/// No other thread may use those vectors.
#[inline(always)]
unsafe fn each_slot<S: Simd, T: Real>(
    state: Shared<'_, T>,
    span: &Span,
    start: Point,
    scratch: &mut [T],
    transfer: impl Fn(&mut [T], &mut [T]),
) {
    let (size, scratch) = (2 * lanes::<S, T>(), Shared::new(scratch));
    // The fewer instructions lie between two loads, the more of them wait for memory at once.
    let mut point = start;
    for count in (0..span.len()).step_by(span.near().len()) {
        for step in span.near() {
            let Point { index, slot } = point ^ *step;
            // SAFETY: the caller's promise, and the scratch is borrowed whole and lent a slot at a time.
            unsafe {
                transfer(
                    state.part(index as usize, size),
                    scratch.part(slot as usize / size_of::<Complex<S, T>>(), size),
                );
            }
        }
        point = point ^ span.near()[span.near().len() - 1] ^ span.step_to(count + span.near().len());
    }
}

/// # Safety
/// As for [`each_slot`].
#[inline(always)]
unsafe fn load<S: Simd, T: Real>(state: Shared<'_, T>, span: &Span, start: Point, scratch: &mut [T]) {
    // SAFETY: the caller's promise.
    unsafe {
        each_slot::<S, T>(
            state,
            span,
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
    span: &Span,
    start: Point,
    scale: f64,
    state: Shared<'_, T>,
) {
    let scale = splat::<S, T>(simd, scale);
    // SAFETY: the caller's promise.
    unsafe {
        each_slot::<S, T>(
            state,
            span,
            start,
            scratch,
            #[inline(always)]
            |vector, slot| Complex::<S, T>::read(simd, slot, 0).scaled(scale).write(vector, 0),
        );
    }
}

/// Brings the next tile into the cache a few vectors at a time, so that memory works while the sweeps do.
struct Prefetcher<'a> {
    span: &'a Span,
    next: u64,
    fetched: usize,
    each_time: usize,
}

impl<'a> Prefetcher<'a> {
    #[inline(always)]
    fn new<T>(tile: &Tile<'_, T>, span: &'a Span) -> Self {
        let sweeps: usize =
            tile.route.stages.iter().map(|stage| stage.blocks.len() * stage.sweeps.len()).sum();
        let each_time = if tile.next.is_some() { span.len().div_ceil(sweeps.max(1)) } else { 0 };
        Self { span, next: tile.next.unwrap_or(0), fetched: 0, each_time }
    }

    #[inline(always)]
    fn fetch<S: Simd, T: Real>(&mut self, states: &[Shared<'_, T>]) {
        let size = 2 * lanes::<S, T>();
        for _ in 0..self.each_time.min(self.span.len() - self.fetched) {
            for state in states {
                for line in (0..size).step_by(64 / size_of::<T>()) {
                    state.prefetch(self.next as usize * size + line);
                }
            }
            self.fetched += 1;
            self.next ^= self.span.step_to(self.fetched).index;
        }
    }
}

#[inline(always)]
fn visit<'a, S: Simd, T: Real>(
    route: &'a Route,
    binding: &'a Binding<'_, T>,
    index: usize,
    block: Point,
) -> Option<Visit<'a, T>> {
    let (sweep, size) = (&route.sweeps[index], 2 * lanes::<S, T>());
    let start = Constraint::meet(&sweep.constraints, block)?;
    let (slots, entry) = (sweep.coefficients(), entry_at(&sweep.basis, start.index));
    let coefficients = &binding.coefficients[slots.start * size..slots.end * size];
    Some(Visit { sweep, coefficients, slot: start.slot, entry: entry * size_of::<Complex<S, T>>() as u32 })
}

/// Calls the version of a turn kernel that suits a sweep. One with `FULL` or `WITHIN` on also serves
/// sweeps that have no need of it.
macro_rules! turn_kernel {
    ($kernel:ident $arguments:tt, $sweep:expr, $full:expr) => {
        match ($sweep.axes, $sweep.width, $full, !$sweep.lane_targets.is_empty()) {
            (0, 0, _, _) => turns::$kernel::<S, T, 0, 1, true, true> $arguments,
            (0, _, false, _) => turns::$kernel::<S, T, 0, 4, false, true> $arguments,
            (0, _, true, _) => turns::$kernel::<S, T, 0, 4, true, true> $arguments,
            (1, 1, _, _) => turns::$kernel::<S, T, 1, 2, true, true> $arguments,
            (1, _, false, false) => turns::$kernel::<S, T, 1, 4, false, false> $arguments,
            (1, _, false, true) => turns::$kernel::<S, T, 1, 4, false, true> $arguments,
            (1, _, true, _) => turns::$kernel::<S, T, 1, 4, true, true> $arguments,
            (2, _, false, false) => turns::$kernel::<S, T, 2, 4, false, false> $arguments,
            (2, _, false, true) => turns::$kernel::<S, T, 2, 4, false, true> $arguments,
            (2, _, true, _) => turns::$kernel::<S, T, 2, 4, true, true> $arguments,
            (_, _, false, _) => turns::$kernel::<S, T, 3, 8, false, false> $arguments,
            (_, _, true, _) => turns::$kernel::<S, T, 3, 8, true, false> $arguments,
        }
    };
}

#[inline(always)]
fn apply<S: Simd, T: Real>(simd: S, visit: Visit<'_, T>, full: bool, scratch: &mut [T]) {
    match &visit.sweep.action {
        Action::Turns(_) => turn_kernel!(forward(simd, visit, scratch), visit.sweep, full),
        Action::Flip | Action::Dense(_) => mix(simd, visit, scratch),
    }
}

#[inline(always)]
fn undo<S: Simd, T: Real>(simd: S, visit: Visit<'_, T>, full: bool, [psi, lambda, sums]: [&mut [T]; 3]) {
    let Action::Turns(turns) = &visit.sweep.action else {
        mix(simd, visit, psi);
        return mix(simd, visit, lambda);
    };
    if !turns.is_empty() {
        turn_kernel!(backward(simd, visit, [psi, lambda, sums]), visit.sweep, full);
    }
    match visit.sweep.width {
        _ if visit.sweep.patches.is_empty() => {}
        0 => turns::backward_table::<S, T, 1>(simd, visit, [psi, lambda, sums]),
        1 => turns::backward_table::<S, T, 2>(simd, visit, [psi, lambda, sums]),
        2 => turns::backward_table::<S, T, 4>(simd, visit, [psi, lambda, sums]),
        _ => turns::backward_table::<S, T, 8>(simd, visit, [psi, lambda, sums]),
    }
}

#[inline(always)]
fn mix<S: Simd, T: Real>(simd: S, visit: Visit<'_, T>, scratch: &mut [T]) {
    match (&visit.sweep.action, visit.sweep.axes) {
        (Action::Flip, 0) => mixers::flip::<S, T, true>(simd, visit, scratch),
        (Action::Flip, _) => mixers::flip::<S, T, false>(simd, visit, scratch),
        (_, 0) => mixers::dense::<S, T, 1>(simd, visit, scratch),
        (_, 1) => mixers::dense::<S, T, 2>(simd, visit, scratch),
        (_, _) => mixers::dense::<S, T, 4>(simd, visit, scratch),
    }
}

/// Turns the kernels' sums into each angle's gradient, in `f64` so that many tiles add up exactly enough.
#[inline(always)]
fn gather_gradients<S: Simd, T: Real>(simd: S, tile: &Tile<'_, T>, sums: &[T], gradients: &mut [f64]) {
    let lanes = lanes::<S, T>();
    let mut totals = gradients.chunks_exact_mut(lanes);
    for (sweep, setting) in tile.route.sweeps.iter().zip(tile.binding.settings.iter()) {
        let sums = &sums[sweep.first_coefficient * lanes..];
        if sweep.turn_gradients {
            for (place, total) in (0..sweep.turns().len()).zip(&mut totals) {
                let sum = turn_sum::<S, T>(simd, sweep, place, sums);
                add::<S, T>(sum, setting.scale_before.powi(2), total);
            }
        }
        if sweep.table_gradients {
            for (patch, total) in sweep.patches.iter().zip(&mut totals) {
                let mut sum = splat::<S, T>(simd, 0.0);
                for entry in bits(patch.entries) {
                    sum += Vector::<S, T>::from_slice(
                        simd,
                        &sums[(sweep.action_size() + usize::from(entry)) * lanes..][..lanes],
                    );
                }
                add::<S, T>(
                    sum * lane_marks::<S, T>(simd, patch.lanes),
                    -2.0 * setting.scale_after.powi(2),
                    total,
                );
            }
        }
    }
}

#[inline(always)]
fn turn_sum<S: Simd, T: Real>(simd: S, sweep: &Sweep, place: usize, sums: &[T]) -> Vector<S, T> {
    let lanes = lanes::<S, T>();
    let sum = Vector::<S, T>::from_slice(simd, &sums[place * lanes..][..lanes])
        * lane_marks::<S, T>(simd, sweep.lanes);
    match place.checked_sub(sweep.axes) {
        Some(lane_turn) => sum * lane_signs::<S, T>(simd, sweep.lane_targets[lane_turn]),
        None => sum,
    }
}

#[inline(always)]
pub(super) fn add<S: Simd, T: Real>(sum: Vector<S, T>, factor: f64, total: &mut [f64]) {
    for (total, lane) in total[..lanes::<S, T>()].iter_mut().zip(sum.as_slice()) {
        *total += factor * (*lane).into();
    }
}
