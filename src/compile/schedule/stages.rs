//! Splits the elements of one pass into stages.

use super::beam::{self, Effort, PartialSchedule};
use super::ops::Emitter;
use super::queue::{self, Footprint};
use super::search::{Choice, QubitSearch};
use crate::ir::plan::{Pass, Stage, Target};
use crate::support::bits::{bits, low_bits, move_bits};

/// `elements` speak of wires, which lie at `positions` during this pass.
pub(super) fn split(
    mut elements: Vec<Footprint>,
    pass: &Pass,
    positions: &[u8],
    target: &Target,
    effort: Effort,
    emitter: &mut Emitter<'_>,
) -> Vec<Stage> {
    let lanes = low_bits(target.lanes) & pass.tile;
    elements.retain(|element| element.index().is_some());
    for element in &mut elements {
        [element.z, element.x, element.y] =
            [element.z, element.x, element.y].map(|mask| move_bits(mask, positions));
        // A move costs nothing between stages, so it is no reason to hold a qubit.
        element.worth *= u8::from(!is_move(element, lanes));
    }
    let size = (target.lanes + target.stage).min(pass.tile.count_ones() as usize);
    let mut schedule = StageSchedule { tile: pass.tile, lanes, size, spared: 0, waiting: elements };
    let mut moves = schedule.first_moves(if target.spare_run { low_bits(target.run) } else { 0 });
    let (mut stages, mut planned) = (Vec::new(), Vec::new().into_iter());
    while !(schedule.waiting.is_empty() && moves.is_empty()) {
        if planned.len() == 0 {
            let width = if schedule.is_whole() { 1 } else { effort.width };
            planned = beam::steps(&schedule, Effort { width, ..effort }, 0).into_iter();
        }
        let mut held = planned.next().unwrap_or(lanes);
        let (mut taken, next_moves) = schedule.take(held);
        // High positions fill the stage, so that neighbouring threads keep the low ones.
        while (held.count_ones() as usize) < size {
            held |= 1 << (pass.tile & !held).ilog2();
        }
        layer(&mut taken, pass.live_before);
        stages.push(Stage {
            moves: emitter.moves(&std::mem::replace(&mut moves, next_moves), positions),
            held,
            ops: emitter.ops(&taken, positions),
        });
    }
    stages
}

fn is_move(element: &Footprint, lanes: u64) -> bool {
    element.is_affine() && (element.x | element.z) & lanes == 0
}

#[derive(Clone)]
struct StageSchedule {
    tile: u64,
    lanes: u64,
    /// How many positions a stage holds.
    size: usize,
    /// The positions that the next stage must not hold.
    spared: u64,
    /// The next stage's moves have left already.
    waiting: Vec<Footprint>,
}

impl StageSchedule {
    fn is_whole(&self) -> bool {
        self.tile.count_ones() as usize <= self.size
    }

    /// Threads that leave the run alone can load straight into registers, which saves an exchange. So the
    /// first stage spares `run`, if that leaves it any work.
    fn first_moves(&mut self, run: u64) -> Vec<Footprint> {
        self.spared = run;
        let mut moves = self.moves();
        if run != 0 && (self.is_whole() || self.choices(0)[0].score == 0) {
            self.spared = 0;
            moves.extend(self.moves());
        }
        moves
    }

    fn moves(&mut self) -> Vec<Footprint> {
        let Self { tile, lanes, spared, .. } = *self;
        queue::take(&mut self.waiting, tile & !lanes, usize::MAX, |element| {
            is_move(element, lanes) && (element.z & spared == 0 || element.x & spared != 0)
        })
    }

    /// The elements of a stage that holds these positions, and the moves of the next one.
    fn take(&mut self, held: u64) -> (Vec<Footprint>, Vec<Footprint>) {
        let mut taken = queue::take(&mut self.waiting, held, usize::MAX, |_| true);
        queue::postpone_phases(&mut taken, &mut self.waiting, usize::MAX);
        self.spared = 0;
        (taken, self.moves())
    }
}

impl PartialSchedule for StageSchedule {
    fn waiting(&self) -> &[Footprint] {
        &self.waiting
    }

    fn choices(&self, breadth: usize) -> Vec<Choice> {
        if self.is_whole() {
            return vec![Choice { wires: self.tile, score: 0 }];
        }
        let fits = |held: u64| held.count_ones() as usize <= self.size && held & self.spared == 0;
        QubitSearch {
            waiting: &self.waiting,
            wires: self.tile,
            required: self.lanes,
            limit: usize::MAX,
            fits,
        }
        .best(breadth)
    }

    fn advance(&mut self, held: u64) {
        self.take(held);
    }
}

/// Sorts elements into layers of independent rotations, which back ends can apply together. What needs
/// no further fresh position comes first, because it acts on fewer amplitudes.
fn layer(elements: &mut Vec<Footprint>, live_before: usize) {
    let (mut written, mut read) = ([0u32; 64], [0u32; 64]);
    let mut keys: Vec<u64> = Vec::with_capacity(elements.len());
    for (element, place) in elements.iter().zip(0..) {
        // The fresh positions that it needs are in the top byte, and its layer is below.
        let (targets, mut earlier) = (element.targets(), 0);
        bits(targets | element.z).for_each(|at| earlier = written[usize::from(at)].max(earlier));
        bits(targets).for_each(|at| earlier = read[usize::from(at)].max(earlier));
        let needed = 64 - (targets >> live_before).leading_zeros();
        let key = earlier.max(needed << 24 | earlier & 0xff_ffff) + u32::from(element.worth != 0);
        bits(targets).for_each(|at| written[usize::from(at)] = key);
        bits(element.z).for_each(|at| read[usize::from(at)] = key.max(read[usize::from(at)]));
        keys.push(u64::from(key) << 32 | place);
    }
    keys.sort_unstable();
    *elements = keys.into_iter().map(|key| elements[key as u32 as usize]).collect();
}
