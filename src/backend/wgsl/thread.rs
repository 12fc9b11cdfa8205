//! A pass, in one direction, as the addresses and register operations of one thread.
//!
//! A thread loads its amplitudes, and works on them in stages. Between stages the team exchanges them
//! through workgroup memory. Each thread writes back to the slots that it read, so one barrier is
//! enough, and the controlled X gates of `Stage::moves` only change where the next stage looks.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::bitwise::{AffineMap, Basis, combine, mask_of, packed, spread};
use super::limits::{FIXED_STAGE, Geometry};
use super::ops::{Lowering, RegisterMap, RegisterOp};
use super::tiling::Tiling;
use super::values::Coefficients;
use crate::ir::plan::{AngleId, ControlledX, Op, Pass, Plan};
use crate::support::bits::{bits, low_bits, move_bits};

/// How many layouts of workgroup memory are tried in search of one without bank conflicts.
const SWIZZLES: usize = 64;

/// An index into memory: `constant`, XOR the columns of the set bits of the register's number and of `who`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Address {
    pub constant: u32,
    pub registers: Vec<u32>,
    pub who: Vec<u32>,
}

impl Address {
    fn new(frame: &AffineMap, placement: &RegisterMap) -> Self {
        let columns =
            |positions: &[u8]| positions.iter().map(|&at| frame.columns[usize::from(at)] as u32).collect();
        Self {
            constant: frame.constant as u32,
            registers: columns(&placement.held),
            who: columns(&placement.who),
        }
    }

    /// The address of a register where `who` is 0.
    pub fn offset(&self, register: usize) -> u32 {
        self.constant ^ combine(&self.registers, register as u64)
    }
}

#[derive(Debug, Clone)]
pub(super) struct ThreadStage {
    /// In workgroup memory, less the team's local tile.
    pub slots: Address,
    pub ops: Vec<RegisterOp>,
}

#[derive(Debug, Clone)]
pub(super) struct ThreadCode {
    pub backward: bool,
    pub tiling: Tiling,
    /// Within the sample's state. The bits above a shard's own pick one of the bound shards.
    pub load: Address,
    pub store: Address,
    /// An amplitude whose address has one of these bits is 0, and is not read.
    pub unread: u32,
    /// An amplitude whose address has one of these bits is not written.
    pub unwritten: u32,
    /// Never empty.
    pub stages: Vec<ThreadStage>,
    /// For each of its sums: the angle, and the factor that makes the sum its gradient.
    pub gradients: Vec<(AngleId, f64)>,
}

/// A stage before its threads are placed.
#[derive(Default)]
struct UnplacedStage<'a> {
    moves: Vec<ControlledX>,
    ops: Vec<&'a Op>,
    /// The positions that neighbouring threads must differ in, to touch global memory in whole runs.
    lanes: Vec<u8>,
}

impl UnplacedStage<'_> {
    fn targets(&self) -> u64 {
        self.ops.iter().fold(0, |targets, op| targets | op.targets())
    }

    /// The targets, and enough other positions to fill the registers. Controls are cheapest there.
    fn held(&self, tile: u64, count: usize) -> u64 {
        let controls = self.ops.iter().fold(0, |controls, op| match op {
            Op::ControlledX(cx) => controls | cx.controls.mask,
            Op::Rotation(rotation) => controls | rotation.controls.mask,
            _ => controls,
        });
        let targets = self.targets();
        let mut spare: Vec<u8> = bits(tile & !targets & !mask_of(&self.lanes)).collect();
        spare.sort_by_key(|&position| std::cmp::Reverse((controls >> position & 1, position)));
        targets | mask_of(&spare[..count - targets.count_ones() as usize])
    }
}

/// The stages of a pass in the order that they run, and the moves after the last.
fn sketches(pass: &Pass, backward: bool) -> (Vec<UnplacedStage<'_>>, Vec<ControlledX>) {
    let (mut stages, mut moves) = (Vec::new(), Vec::new());
    let mut close = |moves: &mut Vec<ControlledX>, ops: Vec<_>| {
        if !ops.is_empty() {
            stages.push(UnplacedStage { moves: std::mem::take(moves), ops, lanes: Vec::new() });
        }
    };
    if backward {
        for stage in pass.stages.iter().rev() {
            close(&mut moves, stage.ops.iter().rev().collect());
            moves.extend(stage.moves.iter().rev());
        }
    } else {
        for stage in &pass.stages {
            moves.extend(&stage.moves);
            close(&mut moves, stage.ops.iter().collect());
        }
    }
    (stages, moves)
}

/// A pass's tile, padded for the smallest states.
struct PaddedTile<'a> {
    geometry: &'a Geometry,
    live: usize,
    mask: u64,
}

impl PaddedTile<'_> {
    fn size(&self) -> usize {
        self.mask.count_ones() as usize
    }

    /// The part of an index that is not settled by the choice of bindings.
    fn address(&self, index: u64) -> u64 {
        let shard_bits = self.geometry.shard_bits();
        index & low_bits(shard_bits) | packed(index, self.mask & !low_bits(shard_bits)) << shard_bits
    }

    /// The positions that move a stage's accesses within one run, if none is a target and they fill it.
    fn lanes(&self, addresses: &AffineMap, stage: &UnplacedStage<'_>) -> Option<Vec<u8>> {
        let target = &self.geometry.target;
        let run = if self.size() >= target.run + target.stage { target.run } else { 0 };
        let column = |position: &u8| addresses.columns[usize::from(*position)];
        let mut lanes: Vec<u8> =
            bits(self.mask & !stage.targets()).filter(|at| column(at) >> run == 0).collect();
        lanes.sort_by_key(column);
        (lanes.len() == run).then_some(lanes)
    }

    /// Gives the first and the last stage their lanes, adding stages without operations where the ones
    /// there cannot touch memory in runs. Returns where the first loads and where the last stores.
    fn connect(
        &self,
        stages: &mut Vec<UnplacedStage<'_>>,
        trailing: Vec<ControlledX>,
        places: [&[u8]; 2],
    ) -> [AffineMap; 2] {
        let through =
            |frame: AffineMap, places: &[u8]| frame.then(|index| self.address(move_bits(index, places)));
        let identity = || AffineMap::identity(self.live);
        let direct = stages.first().map(|stage| (through(identity().after(&stage.moves), places[0]), stage));
        let load = match direct {
            Some((frame, stage)) if self.lanes(&frame, stage).is_some() => frame,
            _ => {
                stages.insert(0, UnplacedStage::default());
                through(identity(), places[0])
            }
        };
        stages[0].lanes = self.lanes(&load, &stages[0]).unwrap_or_default();

        let mut store = through(identity().after(trailing.iter().rev()), places[1]);
        let last = &stages[stages.len() - 1];
        let suits = |lanes: &Vec<u8>| stages.len() > 1 || mask_of(lanes) == mask_of(&last.lanes);
        if !self.lanes(&store, last).is_some_and(|lanes| suits(&lanes)) {
            stages.push(UnplacedStage { moves: trailing, ..UnplacedStage::default() });
            store = through(identity(), places[1]);
        }
        let last = stages.len() - 1;
        stages[last].lanes = self.lanes(&store, &stages[last]).unwrap_or_default();
        [load, store]
    }
}

/// Orders the positions that number a team's threads, so that neighbours reach different banks.
/// Also returns the base-2 logarithm of the conflicts that remain.
fn members(free: u64, lanes: &[u8], slots: &AffineMap, bank_bits: usize) -> (Vec<u8>, usize) {
    let bank = |position: u8| slots.columns[usize::from(position)] & low_bits(bank_bits);
    let (mut order, mut rest, mut banks) = (lanes.to_vec(), Vec::new(), Basis::default());
    for &lane in lanes.iter().take(bank_bits) {
        banks.extend(bank(lane));
    }
    for position in bits(free & !mask_of(lanes)) {
        let helps = order.len() < bank_bits && banks.extend(bank(position));
        if helps { &mut order } else { &mut rest }.push(position);
    }
    order.extend(rest);
    let conflicts = bank_bits.min(order.len()) - banks.vectors.len();
    (order, conflicts)
}

/// Lays the tile out in workgroup memory with its high bits mixed into the bits that choose the bank.
/// Returns each stage's slots and the order of its threads.
fn swizzle(
    tile: &PaddedTile<'_>,
    stages: &[UnplacedStage<'_>],
    held: &[u64],
    bank_bits: usize,
) -> Vec<(AffineMap, Vec<u8>)> {
    let mut frame = AffineMap::identity(tile.live);
    let track = |stage: &UnplacedStage<'_>| {
        frame = frame.clone().after(&stage.moves);
        frame.then(|index| packed(index, tile.mask))
    };
    let frames: Vec<AffineMap> = stages.iter().map(track).collect();
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut best = ((usize::MAX, usize::MAX), Vec::new());
    for _ in 0..SWIZZLES {
        let mut column = |bit| if bit < bank_bits { 0 } else { random.random::<u64>() & low_bits(bank_bits) };
        let columns: Vec<u64> = (0..tile.size()).map(|bit| 1 << bit | column(bit)).collect();
        let (mut conflicts, mut layout) = ((0, 0), Vec::new());
        for ((frame, stage), held) in frames.iter().zip(stages).zip(held) {
            let slots = frame.then(|index| combine(&columns, index));
            let (order, found) = members(tile.mask & !held, &stage.lanes, &slots, bank_bits);
            conflicts = (conflicts.0.max(found), conflicts.1 + found);
            layout.push((slots, order));
        }
        if conflicts < best.0 {
            best = (conflicts, layout);
        }
        if conflicts.1 == 0 {
            break;
        }
    }
    best.1
}

impl ThreadCode {
    pub fn new(
        plan: &Plan,
        index: usize,
        backward: bool,
        geometry: &Geometry,
        values: &mut Coefficients,
    ) -> Self {
        let pass = &plan.passes[index];
        let live = pass.live.max(FIXED_STAGE);
        let padding = low_bits(live) & !low_bits(pass.live);
        let tile = PaddedTile { geometry, live, mask: pass.tile | padding };
        let outer = low_bits(live) & !tile.mask;
        let crossed = tile.mask >> geometry.shard_bits();
        let bound = (0..1 << crossed.count_ones()).map(|binding| spread(binding, crossed)).collect();
        let size = geometry.target.stage;
        let tiling = Tiling::new(geometry, tile.size() - size, outer, bound);

        let unmoved: Vec<u8> = (0..live as u8).collect();
        let moved = [&pass.store[..pass.live], &unmoved[pass.live..]].concat();
        let (mut sketches, trailing) = sketches(pass, backward);
        let places: [&[u8]; 2] = if backward { [&moved, &unmoved] } else { [&unmoved, &moved] };
        let [load, store] = tile.connect(&mut sketches, trailing, places);

        let held: Vec<u64> = sketches.iter().map(|stage| stage.held(tile.mask, size)).collect();
        let layout =
            swizzle(&tile, &sketches, &held, geometry.bank_bits().saturating_sub(tiling.local_tile_bits));
        let placement = |stage: usize| RegisterMap {
            held: bits(held[stage]).collect(),
            who: layout[stage].1.iter().copied().chain(bits(outer)).collect(),
        };
        let mut lowering = Lowering::new(plan, pass, values, backward, geometry.generated);
        let last = sketches.len() - 1;
        let lower = |stage: usize| ThreadStage {
            slots: Address::new(
                &layout[stage].0.then(|slot| slot << tiling.local_tile_bits),
                &placement(stage),
            ),
            ops: lowering.stage(&sketches[stage].ops, &placement(stage), stage == last),
        };
        let stages = (0..=last).map(lower).collect();

        let fresh = tile.address(low_bits(live) & !low_bits(pass.live_before)) as u32;
        let (unread, unwritten) = if backward { (0, fresh) } else { (fresh, 0) };
        let (load, store) = (Address::new(&load, &placement(0)), Address::new(&store, &placement(last)));
        Self { backward, tiling, load, store, unread, unwritten, stages, gradients: lowering.gradients }
    }

    pub fn states(&self) -> usize {
        1 + usize::from(self.backward)
    }

    /// The amplitudes of one state that a thread holds.
    pub fn registers(&self) -> usize {
        1 << self.load.registers.len()
    }

    /// Multiply-adds for each amplitude of one state, roughly, counting an exchange as eight.
    pub fn arithmetic(&self) -> u64 {
        self.stages.iter().map(|stage| 8 + stage.ops.iter().map(RegisterOp::arithmetic).sum::<u64>()).sum()
    }
}
