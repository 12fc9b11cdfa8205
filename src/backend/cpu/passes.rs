//! Runs a plan's passes over one state, forwards and backwards, with the tiles shared among a thread pool.

use std::time::Instant;

use super::angles::Angles;
use super::arrangement::Prepared;
use super::buffer::{AlignedBuffer, SharedSlice};
use super::code::PassCode;
use super::real::Real;
use super::simd::{BoundPass, Scratch, Setting, SimdKernels, Tile};
use super::threads::ThreadPool;
use crate::backend::{Monitor, Span, Step};
use crate::support::bits::move_bits;
use crate::support::cost::BACKWARD_RUNS;
use crate::support::error::Result;

/// Coefficients that all samples share are bound once for a call if they take no more than this.
const MOST_COEFFICIENT_BYTES: usize = 4 << 20;
/// Threads would wait for each other if they counted less work than this at a time.
const LEAST_REPORTED_WORK: u64 = 1 << 14;

/// One thread's coefficients for one direction.
struct BoundCoefficients<T> {
    numbers: AlignedBuffer<T>,
    /// Where each pass's start, and its settings. Empty if the passes take turns in one place.
    kept: Vec<(usize, Vec<Setting>)>,
    settings: Vec<Setting>,
}

pub(super) struct Passes<'a, T> {
    prepared: &'a Prepared,
    kernels: &'a dyn SimdKernels<T>,
    /// Whether later states of this call can reuse coefficients.
    reuses: bool,
    directions: [Option<BoundCoefficients<T>>; 2],
    tiles: TileRunner<T>,
}

impl<'a, T: Real> Passes<'a, T> {
    pub fn new(prepared: &'a Prepared, kernels: &'a dyn SimdKernels<T>, reuses: bool) -> Self {
        Self { prepared, kernels, reuses, directions: [None, None], tiles: TileRunner::default() }
    }

    pub fn forward(
        &mut self,
        pass: usize,
        angles: &Angles<'_>,
        state: &mut [T],
        (pool, timer): (&ThreadPool<'_>, Option<&dyn Monitor>),
    ) -> Result<()> {
        let (prepared, kernels, state) = (self.prepared, self.kernels, SharedSlice::new(state));
        let (timer, code) = (timer.map(|timer| (timer, Instant::now())), prepared.code(pass));
        let (bound, tiles) = self.bind(pass, &code, angles, false)?;
        let run = |tile: &Tile<'_, T>, scratch: &mut [T], _: &mut [f64]| {
            // SAFETY: tiles are disjoint, and each goes to one thread.
            unsafe { kernels.forward(tile, state, scratch) };
        };
        let sizes = (code.slots * 2 * kernels.lanes(), 0);
        tiles.run((&code, &bound), (prepared.work(pass), pool), sizes, run, |_| ())?;
        self.record(timer, Step::Pass(pass), pass, 1);
        Ok(())
    }

    /// Undoes a pass on psi and lambda, and adds to the lanes of each column's gradient.
    pub fn backward(
        &mut self,
        pass: usize,
        angles: &Angles<'_>,
        states: [&mut [T]; 2],
        (pool, timer): (&ThreadPool<'_>, Option<&dyn Monitor>),
        columns: &mut [f64],
    ) -> Result<()> {
        let (prepared, kernels, states) = (self.prepared, self.kernels, states.map(SharedSlice::new));
        let (plan, lanes) = (&*prepared.plan, kernels.lanes());
        let (timer, code) = (timer.map(|timer| (timer, Instant::now())), prepared.code(pass));
        let (bound, tiles) = self.bind(pass, &code, angles, true)?;
        let (tile_len, work) =
            (code.slots * 2 * lanes, prepared.work(pass).saturating_mul(BACKWARD_RUNS as u64));
        let run = |tile: &Tile<'_, T>, scratch: &mut [T], gradients: &mut [f64]| {
            let (psi, rest) = scratch.split_at_mut(tile_len);
            let (lambda, sums) = rest.split_at_mut(tile_len);
            // SAFETY: tiles are disjoint, and each goes to one thread.
            unsafe { kernels.backward(tile, states, Scratch { psi, lambda, sums }, gradients) };
        };
        let gather = |sums: &[f64]| {
            for (angle, gradient) in code.gradients.iter().cycle().zip(sums.chunks_exact(lanes)) {
                for &(column, weight) in &plan.angles[*angle as usize].value.terms {
                    let totals = columns[column as usize * lanes..][..lanes].iter_mut();
                    totals.zip(gradient).for_each(|(total, gradient)| *total += f64::from(weight) * gradient);
                }
            }
        };
        let sizes = (2 * tile_len + code.coefficients * lanes, code.gradients.len() * lanes);
        tiles.run((&code, &bound), (work, pool), sizes, run, gather)?;
        self.record(timer, Step::BackwardPass(pass), pass, 2);
        Ok(())
    }

    fn bind(
        &mut self,
        pass: usize,
        code: &PassCode,
        angles: &Angles<'_>,
        backward: bool,
    ) -> Result<(BoundPass<'_, T>, &mut TileRunner<T>)> {
        let size = |code: &PassCode| code.coefficients * 2 * self.kernels.lanes();
        let own = match self.directions[usize::from(backward)].take() {
            Some(own) if !own.kept.is_empty() || own.numbers.len() >= size(code) => own,
            _ => {
                let (mut kept, mut total) = (Vec::new(), 0);
                for code in self.prepared.codes.iter().filter(|_| self.reuses) {
                    kept.push((total, Vec::new()));
                    total += size(code);
                }
                if kept.is_empty() || total * size_of::<T>() > MOST_COEFFICIENT_BYTES {
                    (kept, total) = (Vec::new(), size(code).next_power_of_two());
                }
                BoundCoefficients { numbers: AlignedBuffer::new(total)?, kept, settings: Vec::new() }
            }
        };
        let length = size(code);
        let own = self.directions[usize::from(backward)].insert(own);
        own.settings.clear();
        let (start, settings) =
            own.kept.get_mut(pass).map_or((0, &mut own.settings), |(start, settings)| (*start, settings));
        let mut bound = BoundPass { backward, coefficients: &mut own.numbers[start..][..length], settings };
        self.kernels.bind(code, angles, &mut bound);
        Ok((bound, &mut self.tiles))
    }

    fn record(&self, timer: Option<(&dyn Monitor, Instant)>, step: Step, pass: usize, states: u64) {
        let Some((monitor, start)) = timer else { return };
        let (pass, geometry) = (&self.prepared.plan.passes[pass], self.prepared.geometry);
        let bytes = (states * geometry.slot_bytes as u64 * ((1 << pass.live_before) + (1 << pass.live)))
            >> geometry.lane_qubits;
        monitor.record(Span::until_now(step, start, bytes));
    }
}

/// What a thread keeps from one state of a single tile to the next.
#[derive(Default)]
struct TileRunner<T> {
    scratch: Option<AlignedBuffer<T>>,
    unreported_work: u64,
}

impl<T: Real> TileRunner<T> {
    /// Runs every tile, with `len` numbers of scratch space. Consecutive ones add to the same `width` sums, whose
    /// grouping and order do not depend on the thread pool. `gather` gets those of each share of the work in one list.
    fn run(
        &mut self,
        (code, bound): (&PassCode, &BoundPass<'_, T>),
        (work, pool): (u64, &ThreadPool<'_>),
        (len, width): (usize, usize),
        run: impl Fn(&Tile<'_, T>, &mut [T], &mut [f64]) + Sync,
        mut gather: impl FnMut(&[f64]),
    ) -> Result<()> {
        let (tiles, scratch) = (code.tiles(), || AlignedBuffer::new(len));
        if tiles == 1 {
            let own = self.scratch.take().filter(|own| own.len() >= len).map_or_else(scratch, Ok)?;
            let mut sums = vec![0.0; width];
            run(&Tile { code, bound, first: 0, next: None }, &mut self.scratch.insert(own)[..len], &mut sums);
            gather(&sums);
            self.unreported_work += work;
            let is_due = self.unreported_work >= LEAST_REPORTED_WORK;
            return if is_due { pool.advance(std::mem::take(&mut self.unreported_work)) } else { Ok(()) };
        }
        let group = (tiles >> 8).max(1);
        // Shares are long enough for prefetching to pay, and many enough to keep every thread busy.
        let shares = if pool.size() == 1 { 1 } else { 4 * pool.size().next_power_of_two() };
        let each = (tiles / shares).clamp(1, 16).max(group);
        let parts = pool.map(tiles / each, scratch, |scratch, share, pool| {
            let mut sums = vec![0.0; width * (each / group)];
            let first = |place: usize| move_bits((share * each + place) as u64, &code.outer);
            for place in 0..each {
                let tile = Tile {
                    code,
                    bound,
                    first: first(place),
                    next: (place + 1 < each).then(|| first(place + 1)),
                };
                run(&tile, scratch, &mut sums[place / group * width..][..width]);
                pool.advance(work / tiles as u64)?;
            }
            Ok(sums)
        })?;
        parts.iter().for_each(|sums| gather(sums));
        Ok(())
    }
}
