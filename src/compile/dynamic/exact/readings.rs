//! How outputs are read, whole or a qubit at a time.
//!
//! When a qubit of a term is finished before the others, its factor is traced with the density matrix. What is left
//! is an operator on the other qubits, which goes through the rest of the circuit beside the matrix, under a *tag*.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::ExactStep;
use crate::compile::dynamic::Segment;
use crate::compile::dynamic::reuse::OutputPart;
use crate::ir::circuit::Qubit;
use crate::ir::circuit::output::{Factor, Output, Term};
use crate::support::bits::BitSet;
use crate::support::interrupt;

/// The factors that have been taken. The state itself has the tag 0.
pub(crate) type Tag = u32;

/// What one call reads.
pub(crate) struct OutputReading {
    /// Distinct terms of weight 1, and distributions. The first is the identity, which gives the total weight.
    pub queries: Vec<Output>,
    /// By the tag of the rows that they are read from.
    pub uses: BTreeMap<Tag, Vec<QueryUse>>,
    pub qubits: BitSet,
    /// The readout errors of those qubits.
    pub errors: Option<Arc<Segment>>,
}

pub(crate) struct QueryUse {
    pub query: usize,
    /// The first number of the outputs that it adds to.
    pub slot: usize,
    pub weight: f64,
}

pub(crate) struct Opening {
    pub from: Tag,
    pub factor: Factor,
    pub to: Tag,
}

impl OutputReading {
    pub(super) fn new(parts: Vec<(Tag, OutputPart)>) -> Self {
        let unit = |factors| Output::Expect(vec![Term { weight: 1.0, factors }]);
        let (mut queries, mut known) = (vec![unit(Vec::new())], FxHashMap::from_iter([(Vec::new(), 0)]));
        let (mut uses, mut qubits) = (BTreeMap::from([(0, Vec::new())]), BitSet::default());
        for (tag, OutputPart { slot, output, .. }) in parts {
            output.qubits().for_each(|qubit| qubits.set(qubit, true));
            let uses: &mut Vec<_> = uses.entry(tag).or_default();
            let Output::Expect(terms) = output else {
                uses.push(QueryUse { query: queries.len(), slot, weight: 1.0 });
                queries.push(output);
                continue;
            };
            for Term { weight, factors } in terms {
                let query = *known.entry(factors).or_insert_with_key(|factors| {
                    queries.push(unit(factors.clone()));
                    queries.len() - 1
                });
                uses.push(QueryUse { query, slot, weight });
            }
        }
        Self { queries, uses, qubits, errors: None }
    }
}

/// The outputs that are read as their qubits are finished.
#[derive(Default)]
pub(super) struct GradualReads {
    /// What is left of each, until it is read.
    parts: Vec<Option<(Tag, OutputPart)>>,
    by_qubit: FxHashMap<Qubit, Vec<usize>>,
    /// How many parts have each tag but 0.
    holders: FxHashMap<Tag, usize>,
    /// Those that have lost their last holder.
    unheld: Vec<Tag>,
    latest: Tag,
}

impl GradualReads {
    pub fn add(&mut self, part: OutputPart) {
        part.output.qubits().for_each(|qubit| self.by_qubit.entry(qubit).or_default().push(self.parts.len()));
        self.parts.push(Some((0, part)));
    }

    /// Takes out the parts that have no other qubits left than these.
    pub fn take_within(&mut self, finished: &[Qubit]) -> Vec<(Tag, OutputPart)> {
        let all: BitSet = finished.iter().copied().collect();
        let mut taken = Vec::new();
        for at in finished.iter().filter_map(|qubit| self.by_qubit.get(qubit)).flatten() {
            taken.extend(
                self.parts[*at].take_if(|(_, part)| part.output.qubits().all(|qubit| all.get(qubit))),
            );
        }
        taken.iter().for_each(|(tag, _)| self.let_go(*tag));
        taken
    }

    pub fn take_all(&mut self) -> Vec<(Tag, OutputPart)> {
        self.parts.drain(..).flatten().collect()
    }

    /// Takes this qubit's factor out of each part.
    pub fn open(&mut self, qubit: Qubit) -> Option<ExactStep> {
        for at in self.by_qubit.get(&qubit).cloned().unwrap_or_default() {
            let distribution = self.parts[at].take_if(|(_, part)| matches!(part.output, Output::Probs(_)));
            distribution.into_iter().flat_map(|(_, part)| outcomes(part)).for_each(|part| self.add(part));
        }
        let mut openings = BTreeMap::new();
        for at in self.by_qubit.remove(&qubit)? {
            interrupt::poll();
            let Some((tag, OutputPart { output: Output::Expect(terms), .. })) = &mut self.parts[at] else {
                continue;
            };
            let Some((_, factor)) = terms[0].factors.extract_if(.., |it| it.0 == qubit).last() else {
                continue;
            };
            let to = *openings.entry((*tag, factor)).or_insert_with(|| {
                self.latest += 1;
                self.latest
            });
            *self.holders.entry(to).or_default() += 1;
            let from = std::mem::replace(tag, to);
            self.let_go(from);
        }
        let openings =
            Vec::from_iter(openings.into_iter().map(|((from, factor), to)| Opening { from, factor, to }));
        (!openings.is_empty()).then_some(ExactStep::Open(qubit, openings))
    }

    pub fn close(&mut self) -> Option<ExactStep> {
        self.unheld.sort_unstable();
        (!self.unheld.is_empty()).then(|| ExactStep::Close(std::mem::take(&mut self.unheld)))
    }

    fn let_go(&mut self, tag: Tag) {
        if let Some(holders) = self.holders.get_mut(&tag) {
            *holders -= 1;
            self.unheld.extend((*holders == 0).then_some(tag));
        }
    }
}

/// A distribution as one product of projectors for each outcome.
fn outcomes(part: OutputPart) -> impl Iterator<Item = OutputPart> {
    (0..part.output.width()).map(move |outcome| {
        let factor = |(place, qubit)| (qubit, [Factor::P0, Factor::P1][outcome >> place & 1usize]);
        let mut factors: Vec<_> = part.output.qubits().enumerate().map(factor).collect();
        factors.sort_unstable();
        let output = Output::Expect(vec![Term { weight: 1.0, factors }]);
        OutputPart { slot: part.slot + outcome, output, is_gradual: true }
    })
}
