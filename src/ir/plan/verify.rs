//! Checks that a plan keeps every promise that back ends rely on.

use super::{ControlledX, Op, Pass, PhaseTerm, Plan, Reversal, Stage, Target};
use crate::ir::job::Condition;
use crate::support::bits::{low_bits, move_bits};

pub(crate) type Verdict = Result<(), String>;

pub(crate) fn require(holds: bool, fault: &str) -> Verdict {
    if holds { Ok(()) } else { Err(fault.to_owned()) }
}

pub(crate) fn is_permutation(places: &[u8]) -> bool {
    let all = low_bits(places.len());
    places.iter().all(|place| *place < 64) && move_bits(all, places) == all
}

impl Plan {
    /// Names the first broken promise.
    pub fn verify(&self, target: &Target) -> Verdict {
        let mut live = if target.optimize { self.initial } else { self.qubits };
        for (index, pass) in self.passes.iter().enumerate() {
            require(
                pass.live_before == live && (live..=self.qubits).contains(&pass.live),
                "the state's size jumps",
            )
            .and_then(|()| self.verify_pass(pass, target))
            .map_err(|fault| format!("pass {}: {fault}", index + 1))?;
            live = pass.live;
        }
        let spoils = |pass: &Pass| pass.reversal == Reversal::Adjoint && self.gathers_gradients(pass);
        require(!self.passes.iter().any(spoils), "a pass that cannot be undone gathers gradients")?;
        require(
            self.readout.entries.iter().all(|index| index >> self.qubits == 0),
            "an entry is out of range",
        )?;
        require(!self.passes.is_empty() && live == self.qubits, "the state is never complete")?;
        require(self.layout.len() == self.qubits && is_permutation(&self.layout), "the layout loses a qubit")
    }

    fn verify_pass(&self, pass: &Pass, target: &Target) -> Verdict {
        let (live, tile) = (low_bits(pass.live), pass.tile);
        let needed = low_bits(target.run.min(self.qubits)) | live & !low_bits(pass.live_before);
        require(tile.count_ones() as usize == target.tile.min(self.qubits), "the tile has the wrong size")?;
        require(tile & !live == 0 && needed & !tile == 0, "the tile has the wrong positions")?;
        let crossing = (tile >> target.buffer.min(63)).count_ones() as usize;
        require(crossing <= target.crossing, "the tile spans too many buffers")?;
        require(pass.store.len() == pass.live && is_permutation(&pass.store), "the store loses a position")?;
        let movable = tile & !low_bits(target.lanes);
        let legal = pass.store.iter().zip(0..).all(|(to, from)| *to == from || movable >> from & 1 == 1);
        require(legal, "the store moves a position that must stay")?;
        require(pass.angles().all(|angle| (angle as usize) < self.angles.len()), "an angle is missing")?;
        pass.stages.iter().try_for_each(|stage| verify_stage(stage, pass, target))
    }
}

fn verify_stage(stage: &Stage, pass: &Pass, target: &Target) -> Verdict {
    let (live, lanes) = (low_bits(pass.live), low_bits(target.lanes) & pass.tile);
    let size = (target.lanes + target.stage).min(pass.tile.count_ones() as usize);
    let held = stage.held;
    require(
        held.count_ones() as usize == size && held & !pass.tile | lanes & !held == 0,
        "a stage holds the wrong positions",
    )?;
    let within =
        |controls: Condition, allowed: u64| controls.mask & !allowed | controls.value & !controls.mask == 0;
    let terms_within = |terms: &[PhaseTerm], allowed: u64| {
        terms.iter().map(|term| term.support).all(|support| {
            within(support.controls, allowed & !support.parity) && support.parity & !allowed == 0
        })
    };
    for ControlledX { target, controls } in &stage.moves {
        let affine = controls.mask.count_ones() <= 1 && within(*controls, live & !lanes & !(1 << target));
        require(affine && (pass.tile & !lanes) >> target & 1 == 1, "a move cannot fold into addresses")?;
    }
    stage.ops.iter().try_for_each(|op| {
        let others = live & !op.targets();
        require(op.targets() & !held == 0, "a target is not held")?;
        let sound = match op {
            Op::Rotation(rotation) => {
                let free = others & !rotation.controls.mask;
                within(rotation.controls, others)
                    && terms_within(&rotation.before, free)
                    && terms_within(&rotation.after, free)
            }
            Op::ControlledX(cx) => within(cx.controls, others),
            Op::Phase(terms) => terms_within(terms, live),
            Op::Dense(dense) => dense.targets[0] != dense.targets[1],
        };
        require(sound, "an operation reads a position that it must not")
    })
}
