//! Chooses the tile of each pass.

use super::beam::{self, Effort, PartialSchedule};
use super::layout::WireLayout;
use super::ops::Emitter;
use super::queue::{self, Footprint, MOST_URGENT};
use super::search::{Choice, QubitSearch};
use super::stages;
use crate::ir::job::Job;
use crate::ir::plan::{Pass, Target};
use crate::support::bits::{bits, low_bits};
use crate::support::interrupt;

/// How many waiting elements a pass may choose from, which keeps scheduling linear in the gates.
const WINDOW: usize = 2048;
/// About how much work, as a [`Footprint::score`], costs as much time as one pass over memory.
const PASS_SCORE: u32 = 12 * MOST_URGENT as u32;

/// The passes, and the final position of each wire.
pub(super) fn passes(job: &Job, target: &Target, emitter: &mut Emitter<'_>) -> (Vec<Pass>, Vec<u8>) {
    let sourced = emitter.sourced;
    let footprints = Footprint::all(sourced);
    let touched = footprints.iter().fold(low_bits(job.initial), |wires, element| wires | element.targets());
    let mut stream =
        footprints.into_iter().chain(bits(low_bits(job.qubits) & !touched).map(Footprint::touch));
    let window = if job.qubits <= target.tile { 0 } else { WINDOW }.max(target.pass_length.saturating_add(1));
    let layout = WireLayout::new(target, job.qubits, job.initial);
    let mut schedule = TileSchedule { target, layout, waiting: Vec::new() };
    let (mut passes, mut planned): (Vec<Pass>, Vec<u64>) = Default::default();
    emitter.angles.reserve(sourced.len());
    let [for_tiles, for_stages] = efforts(job, target);
    loop {
        interrupt::poll();
        schedule.waiting.extend(stream.by_ref().take(window - schedule.waiting.len()));
        if schedule.waiting.is_empty() && !passes.is_empty() {
            return (passes, schedule.layout.positions);
        }
        // Looking ahead does not see the stages, which have a say in the layout.
        if !planned.last().is_some_and(|wires| schedule.allows(*wires)) {
            let rest = if schedule.waiting.len() < window { 0 } else { window / 2 };
            if for_tiles.width > 1 {
                queue::set_urgencies(&mut schedule.waiting);
            }
            planned = beam::steps(&schedule, for_tiles, rest);
            planned.reverse();
        }
        let wires = planned.pop().unwrap_or_default();
        let (mut pass, taken) = schedule.open_pass(wires, passes.last_mut());
        pass.gates = taken.iter().filter_map(|element| Some(sourced[element.index()?].gate)).collect();
        pass.stages = stages::split(taken, &pass, &schedule.layout.positions, target, for_stages, emitter);
        passes.push(pass);
    }
}

/// For tiles, and for stages.
fn efforts(job: &Job, target: &Target) -> [Effort; 2] {
    // A job with values to bind is run many times.
    let patience = if job.columns.is_empty() { target.patience } else { (target.patience + 4).min(6) };
    let mut efforts = match job.qubits.saturating_add_signed(patience) {
        ..19 => [(0, 1), (0, 1)],
        19..22 => [(1, 2), (1, 1)],
        22..24 => [(2, 2), (1, 1)],
        24..27 => [(4, 4), (2, 1)],
        27..30 => [(4, 8), (2, 4)],
        _ => [(32, 64), (2, 4)],
    };
    if job.qubits <= target.tile {
        efforts[0] = (0, 1);
    }
    efforts.map(|(breadth, width)| Effort { breadth, width })
}

#[derive(Clone)]
struct TileSchedule<'a> {
    target: &'a Target,
    layout: WireLayout<'a>,
    waiting: Vec<Footprint>,
}

impl TileSchedule<'_> {
    fn allows(&self, wires: u64) -> bool {
        self.layout.required() & !wires == 0 && self.layout.fits(usize::MAX)(wires)
    }

    /// A pass that holds these wires and has no stages yet, with its elements.
    fn open_pass(&mut self, wires: u64, previous: Option<&mut Pass>) -> (Pass, Vec<Footprint>) {
        let length = self.target.pass_length;
        let mut taken = queue::take(&mut self.waiting, wires, length, |_| true);
        queue::postpone_phases(&mut taken, &mut self.waiting, length / 4);
        let last = previous.iter().flat_map(|pass| &pass.stages).rfind(|stage| !stage.ops.is_empty());
        let store = self.layout.rearrange(wires, &self.waiting, last.map_or(0, |stage| stage.held));
        if let Some(previous) = previous {
            previous.store = store;
        }
        (self.layout.open_pass(&taken, &self.waiting), taken)
    }
}

impl PartialSchedule for TileSchedule<'_> {
    fn waiting(&self) -> &[Footprint] {
        &self.waiting
    }

    /// Where passes are cheap to start, the last few qubits stay out of the state for as long as there is
    /// work worth a pass without them: each halves the cost of that work.
    fn choices(&self, breadth: usize) -> Vec<Choice> {
        let Self { target, layout, waiting } = self;
        let qubits = layout.positions.len();
        if qubits <= target.tile {
            return vec![Choice { wires: low_bits(qubits), score: 0 }];
        }
        let best = |most_live| {
            let fits = layout.fits(most_live);
            QubitSearch {
                waiting,
                wires: low_bits(qubits),
                required: layout.required(),
                limit: target.pass_length,
                fits,
            }
            .best(breadth)
        };
        let most_spared =
            if target.grow_slowly { (qubits - layout.live().max(target.tile)).min(3) } else { 0 };
        let mut frugal = (1..=most_spared).rev().map(|spared| (best(qubits - spared)[0], spared));
        let worthwhile = frugal.find(|(choice, spared)| choice.score * ((1 << spared) - 1) >= PASS_SCORE);
        worthwhile.map_or_else(|| best(qubits), |(choice, _)| vec![choice])
    }

    fn advance(&mut self, wires: u64) {
        self.open_pass(wires, None);
    }
}
