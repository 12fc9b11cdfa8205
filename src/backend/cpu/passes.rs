//! Runs a plan's passes over one state, forwards and backwards, with the tiles shared among a crew.

use std::time::Instant;

use super::angles::Angles;
use super::arrangement::Prepared;
use super::buffer::{Buffer, Shared};
use super::crew::Crew;
use super::real::Real;
use super::route::Route;
use super::simd::{Binding, Kernels, Scratch, Setting, Tile};
use crate::backend::{Monitor, Span, Step};
use crate::support::bits::move_bits;
use crate::support::error::Result;

/// Coefficients that all samples share are bound once for a call if they take no more than this.
const MOST_KEPT_BYTES: usize = 4 << 20;
/// How many times longer a pass takes to undo than to do.
pub(super) const BACKWARD_WORK: u64 = 3;

/// One thread's coefficients for one direction.
struct Coefficients<T> {
    numbers: Buffer<T>,
    /// Where each pass's start, and its settings. Empty if the passes take turns in one place.
    kept: Vec<(usize, Vec<Setting>)>,
    settings: Vec<Setting>,
}

pub(super) struct Passes<'a, T> {
    prepared: &'a Prepared,
    kernels: &'a dyn Kernels<T>,
    /// Whether later states of this call can reuse coefficients.
    reuses: bool,
    directions: [Option<Coefficients<T>>; 2],
}

impl<'a, T: Real> Passes<'a, T> {
    pub fn new(prepared: &'a Prepared, kernels: &'a dyn Kernels<T>, reuses: bool) -> Self {
        Self { prepared, kernels, reuses, directions: [None, None] }
    }

    pub fn forward(
        &mut self,
        angles: &Angles<'_>,
        state: &mut [T],
        crew: &Crew<'_>,
        timer: Option<&dyn Monitor>,
    ) -> Result<()> {
        let (prepared, kernels, state) = (self.prepared, self.kernels, Shared::new(state));
        for pass in 0..prepared.plan.passes.len() {
            let (start, route) = (Instant::now(), prepared.route(pass));
            let binding = self.bind(pass, &route, angles, false)?;
            let scratch = || Buffer::new(route.slots * 2 * kernels.lanes());
            each_tile(&route, &binding, prepared.work(pass), crew, scratch, 0, |tile, scratch, _| {
                // SAFETY: tiles are disjoint, and each goes to one thread.
                unsafe { kernels.forward(tile, state, scratch) };
            })?;
            self.record(timer, Step::Pass(pass), start, pass, 1);
        }
        Ok(())
    }

    /// Undoes the passes on psi and lambda, and adds to the lanes of each column's gradient.
    pub fn backward(
        &mut self,
        angles: &Angles<'_>,
        states: [&mut [T]; 2],
        crew: &Crew<'_>,
        timer: Option<&dyn Monitor>,
        columns: &mut [f64],
    ) -> Result<()> {
        let (prepared, kernels, states) = (self.prepared, self.kernels, states.map(Shared::new));
        let (plan, lanes) = (&*prepared.plan, kernels.lanes());
        for pass in (plan.first_backward_pass.unwrap_or(usize::MAX)..plan.passes.len()).rev() {
            let (start, route) = (Instant::now(), prepared.route(pass));
            let binding = self.bind(pass, &route, angles, true)?;
            let (tile_len, work) =
                (route.slots * 2 * lanes, prepared.work(pass).saturating_mul(BACKWARD_WORK));
            let scratch = || Buffer::new(2 * tile_len + route.coefficients * lanes);
            let width = route.gradients.len() * lanes;
            let parts =
                each_tile(&route, &binding, work, crew, scratch, width, |tile, scratch, gradients| {
                    let (psi, rest) = scratch.split_at_mut(tile_len);
                    let (lambda, sums) = rest.split_at_mut(tile_len);
                    // SAFETY: tiles are disjoint, and each goes to one thread.
                    unsafe { kernels.backward(tile, states, Scratch { psi, lambda, sums }, gradients) };
                })?;
            for (angle, gradient) in
                parts.iter().flat_map(|part| route.gradients.iter().cycle().zip(part.chunks_exact(lanes)))
            {
                for &(column, weight) in &plan.angles[*angle as usize].value.terms {
                    let totals = columns[column as usize * lanes..][..lanes].iter_mut();
                    totals.zip(gradient).for_each(|(total, gradient)| *total += f64::from(weight) * gradient);
                }
            }
            self.record(timer, Step::BackwardPass(pass), start, pass, 2);
        }
        Ok(())
    }

    fn bind(
        &mut self,
        pass: usize,
        route: &Route,
        angles: &Angles<'_>,
        backward: bool,
    ) -> Result<Binding<'_, T>> {
        let size = |route: &Route| route.coefficients * 2 * self.kernels.lanes();
        let own = match self.directions[usize::from(backward)].take() {
            Some(own) if !own.kept.is_empty() || own.numbers.len() >= size(route) => own,
            _ => {
                let (mut kept, mut total) = (Vec::new(), 0);
                for route in self.prepared.routes.iter().filter(|_| self.reuses) {
                    kept.push((total, Vec::new()));
                    total += size(route);
                }
                if kept.is_empty() || total * size_of::<T>() > MOST_KEPT_BYTES {
                    (kept, total) = (Vec::new(), size(route).next_power_of_two().max(4096));
                }
                Coefficients { numbers: Buffer::new(total)?, kept, settings: Vec::new() }
            }
        };
        let length = size(route);
        let own = self.directions[usize::from(backward)].insert(own);
        own.settings.clear();
        let (start, settings) =
            own.kept.get_mut(pass).map_or((0, &mut own.settings), |(start, settings)| (*start, settings));
        let mut binding = Binding { backward, coefficients: &mut own.numbers[start..][..length], settings };
        self.kernels.bind(route, angles, &mut binding);
        Ok(binding)
    }

    fn record(&self, timer: Option<&dyn Monitor>, step: Step, start: Instant, pass: usize, states: u64) {
        let (pass, geometry) = (&self.prepared.plan.passes[pass], self.prepared.arrangement.geometry);
        let bytes = (states * geometry.slot_bytes as u64 * ((1 << pass.live_before) + (1 << pass.live)))
            >> geometry.lane_qubits;
        if let Some(monitor) = timer {
            monitor.record(Span {
                step,
                start,
                seconds: start.elapsed().as_secs_f64(),
                bytes,
                device_clock: false,
            });
        }
    }
}

/// Runs every tile. Consecutive ones add to the same `width` sums, whose grouping and order do not
/// depend on the crew. The sums of each share of the work come in one list.
fn each_tile<T: Real>(
    route: &Route,
    binding: &Binding<'_, T>,
    work: u64,
    crew: &Crew<'_>,
    scratch: impl Fn() -> Result<Buffer<T>> + Sync,
    width: usize,
    run: impl Fn(&Tile<'_, T>, &mut [T], &mut [f64]) + Sync,
) -> Result<Vec<Vec<f64>>> {
    let tiles = route.tiles();
    let group = (tiles >> 8).max(1);
    // Shares are long enough for prefetching to pay, and many enough to keep every thread busy.
    let shares = if crew.size() == 1 { 1 } else { 4 * crew.size().next_power_of_two() };
    let each = (tiles / shares).clamp(1, 16).max(group);
    crew.map(tiles / each, scratch, |scratch, share, crew| {
        let mut sums = vec![0.0; width * (each / group)];
        let first = |place: usize| move_bits((share * each + place) as u64, &route.outer);
        for place in 0..each {
            let tile = Tile {
                route,
                binding,
                first: first(place),
                next: (place + 1 < each).then(|| first(place + 1)),
            };
            run(&tile, scratch, &mut sums[place / group * width..][..width]);
            crew.advance(work / tiles as u64)?;
        }
        Ok(sums)
    })
}
