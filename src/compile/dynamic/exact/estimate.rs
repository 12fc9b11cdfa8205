//! Estimates what exact steps take, if every measurement can give both results.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{ExactCode, ExactStep};
use crate::compile::dynamic::access::Wire;
use crate::compile::dynamic::demand::amplitudes;
use crate::compile::dynamic::{Demand, Segment};
use crate::ir::circuit::Qubit;
use crate::ir::circuit::classical::Classical;
use crate::support::bits::BitSet;
use crate::support::{cost, interrupt};

/// How often a loop is taken to run.
const ITERATIONS: usize = 16;
/// A gate on a density matrix takes about so many on its amplitudes.
const GATES_ON_A_MATRIX: usize = 3;
/// Many measurements have one result only, so samples are batched as if there were no more branches than these.
const USUAL_BRANCHES: f64 = 256.0;

/// A guess at one sample's run.
#[derive(Clone, Default)]
pub(crate) struct ExactDemand {
    pub total: Demand,
    pub calls: f64,
    /// The most amplitudes in one call.
    pub amplitudes: f64,
    /// The segment that costs most for a row, with that cost and the qubits that are live then.
    pub heaviest: Option<(f64, Arc<Segment>, Vec<Qubit>)>,
}

impl ExactDemand {
    /// The samples of a batch share their calls.
    pub fn cost(&self, batch: usize) -> f64 {
        let calls = self.calls * cost::CALL;
        calls + (self.total.cost - calls) * batch as f64
    }
}

pub(super) fn demand(code: &ExactCode) -> ExactDemand {
    let live = code.prepared.iter().copied().collect();
    let (demand, wires, holders) = Default::default();
    let mut walk =
        DemandWalk { code, demand, live, wires, holders, coins: 0, tags: 1, repeats: 1.0, deciding: None };
    walk.call(0);
    walk.steps(&code.steps);
    walk.demand
}

struct DemandWalk<'a> {
    code: &'a ExactCode,
    demand: ExactDemand,
    live: BitSet,
    /// The *coin*, a random result, that each bit and known qubit holds, and how many wires hold each coin.
    wires: FxHashMap<Wire, usize>,
    holders: FxHashMap<usize, usize>,
    coins: usize,
    tags: usize,
    /// How often the current block runs, and how many coins decide whether it does.
    repeats: f64,
    deciding: Option<usize>,
}

impl DemandWalk<'_> {
    fn steps(&mut self, steps: &[ExactStep]) {
        steps.iter().for_each(|step| self.step(step));
    }

    fn step(&mut self, step: &ExactStep) {
        interrupt::poll();
        match step {
            ExactStep::Gates(segment)
                if self.code.permutation(segment).is_some()
                    && !segment.touched.ones().any(|it| self.live.get(it)) =>
            {
                let held =
                    segment.touched.ones().filter(|it| self.wires.contains_key(&Wire::Qubit(*it))).count();
                let coins = held + self.deciding.unwrap_or(0);
                self.hold_some(segment.touched.ones().map(Wire::Qubit), coins);
            }
            ExactStep::Gates(segment) => {
                segment.touched.ones().for_each(|qubit| self.hold(Wire::Qubit(qubit), None));
                self.live.add(&segment.touched);
                let cost = self.call(segment.gates.len());
                if self.demand.heaviest.as_ref().is_none_or(|heaviest| cost > heaviest.0) {
                    self.demand.heaviest = Some((cost, segment.clone(), self.live.ones().collect()));
                }
            }
            ExactStep::Measure { qubit, bit } => {
                self.collapse(*qubit);
                self.hold(Wire::Bit(*bit), self.wires.get(&Wire::Qubit(*qubit)).copied());
            }
            ExactStep::Reset(qubit) => {
                self.collapse(*qubit);
                self.hold(Wire::Qubit(*qubit), None);
            }
            ExactStep::Postselect { qubit, .. } => {
                self.live.set(*qubit, false);
                self.call(0);
            }
            ExactStep::Forget(bits) => bits.iter().for_each(|bit| self.hold(Wire::Bit(*bit), None)),
            ExactStep::Assign { bits, value } => {
                let coins = self.coins_in(value) + self.deciding.unwrap_or(0);
                self.hold_some(bits.iter().copied().map(Wire::Bit), coins);
            }
            ExactStep::If { condition, then, otherwise } => {
                let before = self.live.clone();
                self.block(condition, then, 1.0);
                let after = std::mem::replace(&mut self.live, before);
                self.block(condition, otherwise, 1.0);
                self.live.add(&after);
            }
            ExactStep::While { condition, body, .. } => {
                let coins = self.coins;
                self.block(condition, body, ITERATIONS as f64);
                if !self.code.is_mixed {
                    self.coins = self.coins.saturating_add((self.coins - coins).saturating_mul(ITERATIONS));
                    self.coins = self.coins.min(1 << 20);
                    self.call(0);
                }
            }
            ExactStep::Read(reading) => _ = self.call(reading.queries.len()),
            ExactStep::Open(_, openings) => self.tags += openings.len(),
            ExactStep::Close(tags) => self.tags -= tags.len(),
        }
    }

    fn block(&mut self, condition: &Classical, steps: &[ExactStep], repeats: f64) {
        let outer = (self.repeats, self.deciding);
        self.deciding = Some(self.deciding.unwrap_or(0) + self.coins_in(condition));
        self.repeats = (self.repeats * repeats).min(1e9);
        self.steps(steps);
        (self.repeats, self.deciding) = outer;
    }

    /// Counts a call on all rows, and gives the cost of one row.
    fn call(&mut self, gates: usize) -> f64 {
        let (code, demand) = (self.code, &mut self.demand);
        let rows = self.tags as f64 * amplitudes(if code.is_mixed { self.holders.len() } else { self.coins });
        let size = amplitudes(code.index_bits(self.live.len()));
        let row =
            size * cost::per_amplitude(if code.is_mixed { GATES_ON_A_MATRIX * gates } else { gates }, 1, 0);
        demand.total.cost += self.repeats * (cost::CALL + rows * (cost::BRANCH + row));
        demand.calls += self.repeats;
        demand.amplitudes = demand.amplitudes.max(size * rows.min(USUAL_BRANCHES));
        if self.deciding.is_none() {
            demand.total.live_qubits = demand.total.live_qubits.max(self.live.len());
        }
        row
    }

    fn collapse(&mut self, qubit: Qubit) {
        if self.live.get(qubit) {
            self.live.set(qubit, false);
            let coin = self.toss();
            self.hold(Wire::Qubit(qubit), Some(coin));
        }
    }

    fn toss(&mut self) -> usize {
        self.coins += 1;
        self.coins
    }

    fn coins_in(&self, expression: &Classical) -> usize {
        let mut count = 0;
        expression.for_each_bit(&mut |bit| count += usize::from(self.wires.contains_key(&Wire::Bit(bit))));
        count
    }

    /// The wires get values that so many coins decide. Only density matrices tell those from their histories.
    fn hold_some(&mut self, wires: impl Iterator<Item = Wire>, coins: usize) {
        for (place, wire) in wires.enumerate().filter(|_| self.code.is_mixed) {
            let coin = (place < coins).then(|| self.toss());
            self.hold(wire, coin);
        }
    }

    fn hold(&mut self, wire: Wire, coin: Option<usize>) {
        let old = self.wires.remove(&wire);
        if let Some(coin) = coin {
            self.wires.insert(wire, coin);
            *self.holders.entry(coin).or_default() += 1;
        }
        if let Some(old) = old {
            self.holders.entry(old).and_modify(|holders| *holders -= 1);
            if self.holders.get(&old) == Some(&0) {
                self.holders.remove(&old);
            }
        }
    }
}
