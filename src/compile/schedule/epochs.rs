//! Plans a job for several ranks: its elements are cut into epochs, and its readout is dealt among the last of them.

use std::f64::consts::FRAC_PI_2;

use super::globals::GlobalSearch;
use super::search::Choice;
use super::sections::{Section, sections};
use crate::compile::optimize::optimize;
use crate::ir::distributed::{DistributedPlan, Epoch};
use crate::ir::elements::{Element, Sourced};
use crate::ir::job::{Condition, Job, ObservableTerm, Precision, Readout};
use crate::ir::plan::{AdjointSweep, Linear, Reversal, stops};
use crate::support::bits::{bits, inverse, low_bits};
use crate::support::error::Result;
use crate::support::memory;

/// `globals` leaves at least two qubits local, unless it is 0.
pub(crate) fn distribute(
    job: &Job,
    globals: usize,
    (simplify, precision): (bool, Precision),
) -> Result<DistributedPlan> {
    memory::check(job.gates.len() as u128 * 2 * super::BYTES_FOR_A_GATE, "planning the circuit")?;
    let Spelt { elements, reversals, wires, global_phase } = spell(job, simplify)?;
    let search = GlobalSearch { qubits: job.qubits, count: globals, current: 0 };
    let mut draft = EpochDraft { search, epochs: Vec::new() };
    draft.add(&elements, |index| reversals[index]);
    draft.read(job.readout.moved(&wires), &inverse(&wires));

    let (epochs, local) = (draft.epochs, job.qubits - globals);
    let gathers = |epoch: usize| epochs[epoch].gathers_gradients(&job.columns);
    let first_backward =
        (0..epochs.len()).find(|epoch| job.initial_gradient || gathers(*epoch)).unwrap_or(epochs.len());
    let undone = first_backward..epochs.len();
    let stops = stops(undone.clone(), |epoch| epochs[epoch].reversal, gathers);
    let bytes = memory::state_bytes(1, local, precision.amplitude_bytes());
    Ok(DistributedPlan {
        qubits: job.qubits,
        local,
        initial: job.initial,
        columns: job.columns.clone(),
        initial_gradient: job.initial_gradient,
        sweep: AdjointSweep::through(undone, &stops, |_| local, bytes),
        epochs,
        wires,
        global_phase,
        first_backward,
    })
}

/// All of a job's elements.
#[derive(Default)]
struct Spelt {
    elements: Vec<Sourced>,
    /// That of each element's section.
    reversals: Vec<Reversal>,
    wires: Vec<u8>,
    global_phase: Linear,
}

fn spell(job: &Job, simplify: bool) -> Result<Spelt> {
    let whole =
        || vec![Section { gates: (0..job.gates.len() as u32).collect(), reversal: Reversal::Inverse }];
    let mut spelt = Spelt { wires: (0..job.qubits as u8).collect(), ..Spelt::default() };
    for (number, Section { gates, reversal }) in sections(job).unwrap_or_else(whole).into_iter().enumerate() {
        let on_wires =
            |gate: &u32| job.gates[*gate as usize].moved(|qubit| spelt.wires[qubit as usize].into());
        let own = Job {
            qubits: job.qubits,
            initial: if number == 0 { job.initial } else { job.qubits },
            gates: gates.iter().map(on_wires).collect(),
            columns: job.columns.clone(),
            invariant: job.invariant,
            ..Job::default()
        };
        // A GPU's tile with gradients spans only two buffers, which a dense block can exceed.
        let optimized = optimize(&own, simplify, !job.wants_gradients())?;
        let in_job = |it: Sourced| Sourced { gate: gates[it.gate as usize], ..it };
        spelt.elements.extend(optimized.elements.into_iter().map(in_job));
        spelt.reversals.resize(spelt.elements.len(), reversal);
        spelt.wires.iter_mut().for_each(|wire| *wire = optimized.wires[usize::from(*wire)]);
        spelt.global_phase.add(&optimized.global_phase);
    }
    Ok(spelt)
}

struct EpochDraft {
    search: GlobalSearch,
    epochs: Vec<Epoch>,
}

impl EpochDraft {
    /// The last epoch if it can go on like this, and otherwise a new one.
    fn open(&mut self, globals: u64, reversal: Reversal) -> &mut Epoch {
        let goes_on = |last: &Epoch| {
            (last.globals, last.reversal) == (globals, reversal) && last.readout.terms.is_empty()
        };
        if !self.epochs.last().is_some_and(goes_on) {
            self.epochs.push(Epoch { globals, reversal, ..Epoch::default() });
        }
        self.search.current = globals;
        let last = self.epochs.len() - 1;
        &mut self.epochs[last]
    }

    fn add(&mut self, elements: &[Sourced], reversal: impl Fn(usize) -> Reversal) {
        for (globals, indices) in self.search.cut(elements) {
            for alike in indices.chunk_by(|a, b| reversal(*a) == reversal(*b)) {
                let own = alike.iter().map(|index| elements[*index].clone());
                self.open(globals, reversal(alike[0])).elements.extend(own);
            }
        }
    }

    /// `qubits` has the job's qubit on each wire.
    fn read(&mut self, Readout { terms, marginals, entries }: Readout, qubits: &[u8]) {
        let mut waiting: Vec<(usize, ObservableTerm)> = terms.into_iter().enumerate().collect();
        self.suit_last_epochs(&needs(&waiting));
        let all = low_bits(self.search.qubits);
        while let Some(&(_, first)) = waiting.first() {
            let mut globals = self.search.current;
            if waiting.iter().all(|(_, term)| term.x & globals != 0) {
                globals = self.search.best(&needs(&waiting), all);
            }
            // A string of too many X and Y has some of them turned into Z, and those wires can then be global.
            let mut turned = 0;
            if waiting.iter().all(|(_, term)| term.x & globals != 0) {
                // Tangent qubits come last. Turning one would round its small half away.
                let harm =
                    |wire: u8| Choice { wires: 1 << wire, score: 1 + u32::from(qubits[usize::from(wire)]) };
                globals = self.search.best(&Vec::from_iter(bits(first.x).map(harm)), all);
                turned = globals & first.x;
            }
            let is_readable = |(_, term): &mut (usize, ObservableTerm)| {
                let differs = term.x & (term.z ^ first.z) | !term.x & term.z | term.projector.mask;
                term.x & globals & !turned == 0 && differs & turned == 0
            };
            let diagonal = |(place, term): (usize, ObservableTerm)| {
                (place, ObservableTerm { x: term.x & !turned, z: term.z | term.x & turned, ..term })
            };
            let (places, terms) = waiting.extract_if(.., is_readable).map(diagonal).unzip();
            self.add(&turning(turned, first.z, -1.0), |_| Reversal::Inverse);
            let epoch = self.open(globals, Reversal::Inverse);
            (epoch.term_places, epoch.readout.terms) = (places, terms);
            self.add(&Vec::from_iter(turning(turned, first.z, 1.0).into_iter().rev()), |_| Reversal::Inverse);
        }
        // The adjoint method needs psi as it was read, which it restores for the other kinds of epoch.
        if self.epochs.last().is_none_or(|last| last.reversal != Reversal::Inverse) {
            self.open(self.search.current, Reversal::Inverse);
        }
        let last = self.epochs.len() - 1;
        (self.epochs[last].readout.marginals, self.epochs[last].readout.entries) = (marginals, entries);
    }

    /// The last elements often leave a choice of global wires, which the readout then makes.
    fn suit_last_epochs(&mut self, needs: &[Choice]) {
        let kept =
            self.epochs.iter().rposition(|epoch| epoch.globals != self.search.current).map_or(0, |at| at + 1);
        let before = kept.checked_sub(1).map_or(0, |at| self.epochs[at].globals);
        let free = self.epochs[kept..]
            .iter()
            .fold(low_bits(self.search.qubits), |free, it| free & !it.local_wires());
        self.search.current = GlobalSearch { current: before, ..self.search }.best(needs, free);
        self.epochs[kept..].iter_mut().for_each(|epoch| epoch.globals = self.search.current);
    }
}

fn needs(terms: &[(usize, ObservableTerm)]) -> Vec<Choice> {
    terms.iter().map(|(_, term)| Choice { wires: term.x, score: 1 }).collect()
}

/// With the sign -1, what takes X on these wires to Z, or Y on those in `y`. With 1, the inverse of each element.
fn turning(wires: u64, y: u64, sign: f64) -> Vec<Sourced> {
    let angle = || Linear::constant(sign * FRAC_PI_2);
    let phases = bits(wires & y).map(|wire| Element::phase_on(wire, angle()));
    let rotations =
        bits(wires).map(|target| Element::Rotation { target, angle: angle(), controls: Condition::ALWAYS });
    phases.chain(rotations).map(|element| Sourced { element, gate: 0 }).collect()
}
