//! Plans a job for several ranks: its elements are cut into epochs, and its readout is dealt among the last of them.

use super::globals::GlobalSearch;
use super::search::Choice;
use super::sections::{Section, sections};
use crate::compile::optimize::optimize;
use crate::ir::distributed::{DistributedPlan, DistributedTarget, Epoch};
use crate::ir::elements::{Element, Sourced};
use crate::ir::job::{Condition, Job, ObservableTerm, Readout};
use crate::ir::plan::{AdjointSweep, ControlledX, Linear, Reversal, stops};
use crate::support::bits::{bits, low_bits, odd};
use crate::support::error::Result;
use crate::support::memory;

pub(crate) fn distribute(job: &Job, target: &DistributedTarget) -> Result<DistributedPlan> {
    let DistributedTarget { globals, precision, .. } = *target;
    memory::check(job.gates.len() as u128 * 2 * super::BYTES_FOR_A_GATE, "planning the circuit")?;
    let Spelt { elements, reversals, wires, global_phase } = spell(job, target)?;
    let search = GlobalSearch { qubits: job.qubits, count: globals, current: 0 };
    let mut draft = EpochDraft { search, epochs: Vec::new() };
    draft.add(&elements, |index| reversals[index]);
    draft.read(job.readout.moved(&wires));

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

fn spell(job: &Job, target: &DistributedTarget) -> Result<Spelt> {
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

        let optimized = optimize(&own, target.optimize, target.allow_dense)?;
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

    fn read(&mut self, Readout { terms, marginals, entries }: Readout) {
        let mut waiting: Vec<(usize, ObservableTerm)> = terms.into_iter().enumerate().collect();
        self.suit_last_epochs(&needs(&waiting));
        let all = low_bits(self.search.qubits);
        while let Some(&(_, first)) = waiting.first() {
            let mut globals = self.search.current;
            if waiting.iter().all(|(_, term)| term.x & globals != 0) {
                globals = self.search.best(&needs(&waiting), all);
            }
            // A string with X or Y on too many wires sheds some of them through CX gates from one that stays local.
            // Those only move amplitudes, whereas a change of basis would round the small half of a tangent away.
            let mut ladder = Ladder::default();
            if waiting.iter().all(|(_, term)| term.x & globals != 0) {
                globals = self.search.best(&Vec::from_iter(bits(first.x).map(|wire| need(1 << wire))), all);
                ladder = Ladder {
                    control: 1 << (first.x & !globals).trailing_zeros(),
                    targets: first.x & globals,
                };
            }
            let (mut places, mut terms) = (Vec::new(), Vec::new());
            waiting.retain(|(place, term)| {
                let readable = ladder.conjugate(*term).filter(|(term, _)| term.x & globals == 0);
                terms.extend(readable.map(|(term, _)| term));
                places.extend(readable.map(|(_, sign)| (*place, sign)));
                readable.is_none()
            });
            self.add(&ladder.elements(), |_| Reversal::Inverse);
            let epoch = self.open(globals, Reversal::Inverse);
            (epoch.term_places, epoch.readout.terms) = (places, terms);
            self.add(&ladder.elements(), |_| Reversal::Inverse);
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

fn need(wires: u64) -> Choice {
    Choice { wires, score: 1 }
}

fn needs(terms: &[(usize, ObservableTerm)]) -> Vec<Choice> {
    terms.iter().map(|(_, term)| need(term.x)).collect()
}

/// A CX from one wire to each of some others. It is its own inverse.
#[derive(Clone, Copy, Default)]
struct Ladder {
    /// As a mask.
    control: u64,
    targets: u64,
}

impl Ladder {
    fn elements(self) -> Vec<Sourced> {
        let cx =
            |target| Element::ControlledX(ControlledX { target, controls: Condition::ones(self.control) });
        bits(self.targets).map(|target| Sourced { element: cx(target), gate: 0 }).collect()
    }

    /// What to read after the gates in place of this term before them, with a sign. A projector stands in the way.
    fn conjugate(self, term: ObservableTerm) -> Option<(ObservableTerm, f64)> {
        let x = term.x ^ if term.x & self.control == 0 { 0 } else { self.targets };
        let z = term.z ^ if odd(term.z & self.targets) { self.control } else { 0 };
        // Each Y is i X Z, and the gates change their number by an even one.
        let sign = if (x & z).count_ones().abs_diff((term.x & term.z).count_ones()).is_multiple_of(4) {
            1.0
        } else {
            -1.0
        };
        (term.projector.mask & (self.control | self.targets) == 0)
            .then_some((ObservableTerm { x, z, ..term }, sign))
    }
}
