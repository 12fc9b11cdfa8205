//! Follows what is known without simulating: qubits that are still 0, and X gates not yet applied.
//!
//! Afterwards nothing reads a qubit before something has targeted it, which lets the state grow.

use std::f64::consts::PI;
use std::sync::Arc;

use super::sink::Sink;
use super::subspace::Subspace;
use crate::ir::elements::Element;
use crate::ir::job::Condition;
use crate::ir::plan::{ControlledX, Dense, Linear};
use crate::support::bits::{bits, odd};
use crate::support::error::Result;

pub(super) struct KnownBits<S> {
    /// Wires that are 0 in everything passed on so far.
    zero: u64,
    /// Wires that are owed an X.
    owed: u64,
    /// The gate that last changed each wire's debt.
    debtors: [u32; 64],
    next: S,
}

impl<S: Sink> KnownBits<S> {
    pub fn new(zero: u64, next: S) -> Self {
        Self { zero, owed: 0, debtors: [0; 64], next }
    }

    /// The condition on the wires as they really are, or `None` if it cannot hold.
    fn actual(&self, controls: Condition) -> Option<Condition> {
        let value = controls.value ^ (self.owed & controls.mask);
        (value & self.zero == 0).then_some(Condition { mask: controls.mask & !self.zero, value })
    }

    fn rotation(&mut self, target: u8, mut angle: Linear, controls: Condition, gate: u32) {
        let bit = 1 << target;
        if self.owed & bit != 0 && controls == Condition::ALWAYS {
            // X is Z and then RY(pi), so the rotation pays the debt for nothing.
            if self.zero & bit == 0 {
                self.next.push(Element::phase_on(target, Linear::constant(PI)), gate);
            }
            angle.constant += PI;
            self.owed ^= bit;
        } else if self.owed & bit != 0 {
            angle = angle.scaled(-1.0);
        }
        self.zero &= !bit;
        self.next.push(Element::Rotation { target, angle, controls }, gate);
    }

    fn dense(&mut self, mut dense: Dense, gate: u32) {
        let [a, b] = dense.targets;
        let debts = (self.owed >> a & 1 | (self.owed >> b & 1) << 1) as usize;
        if debts != 0 {
            dense.matrix =
                Arc::new(dense.matrix.map(|row| std::array::from_fn(|column| row[column ^ debts])));
        }
        self.owed &= !(1 << a | 1 << b);
        self.zero &= !(1 << a | 1 << b);
        self.next.push(Element::Dense(dense), gate);
    }
}

impl<S: Sink> Sink for KnownBits<S> {
    #[inline]
    fn push(&mut self, element: Element, gate: u32) {
        match element {
            Element::Rotation { target, angle, controls } => {
                if let Some(controls) = self.actual(controls) {
                    self.rotation(target, angle, controls, gate);
                }
            }
            Element::ControlledX(ControlledX { target, controls }) => match self.actual(controls) {
                None => {}
                Some(Condition::ALWAYS) => {
                    self.owed ^= 1 << target;
                    self.debtors[usize::from(target)] = gate;
                }
                Some(controls) => {
                    self.zero &= !(1 << target);
                    self.next.push(Element::ControlledX(ControlledX { target, controls }), gate);
                }
            },
            Element::Phase { support, angle } => {
                if let Some(controls) = self.actual(support.controls) {
                    let odd = (support.parity != 0) ^ odd(support.parity & self.owed);
                    let subspace = Subspace { controls, parity: support.parity & !self.zero, odd };
                    subspace.phase(angle, |element| self.next.push(element, gate));
                }
            }
            Element::Scale { controls, factor } => {
                if let Some(controls) = self.actual(controls) {
                    self.next.push(Element::Scale { controls, factor }, gate);
                }
            }
            Element::Dense(dense) => self.dense(dense, gate),
        }
    }

    fn finish(&mut self) -> Result<()> {
        for target in bits(std::mem::take(&mut self.owed)) {
            let cx = ControlledX { target, controls: Condition::ALWAYS };
            self.next.push(Element::ControlledX(cx), self.debtors[usize::from(target)]);
        }
        self.next.finish()
    }
}
