//! Draws the shots of a chain on the CPU. Each link's gates run once, on every basis state, which gives its matrices.

use rand::rngs::Xoshiro256PlusPlus;
use rustc_hash::FxHashMap;

use super::Machine;
use super::branch::Branch;
use super::jobs::{JobGates, JobKey};
use crate::backend::cpu::Isometry;
use crate::backend::{Monitor, Reads, Rows, Start};
use crate::compile::dynamic::{Chain, ChainLink, DynamicCode, FlatInstruction};
use crate::support::bits::{bits, low_bits, move_bits};
use crate::support::error::Result;
use crate::support::linalg::{C64, Matrix};

impl Machine<'_> {
    /// As [`Machine::sample`].
    pub(super) fn sample_chain(
        &mut self,
        chain: &Chain,
        shots: u64,
        generator: &mut Xoshiro256PlusPlus,
        mut found: impl FnMut(usize, &[u8], u64) -> Result<()>,
    ) -> Result<()> {
        let (code, batch, engine) = (&*self.jobs.code, self.bound.batch(), self.engine);
        self.bound.check_finite(code.segments.list.iter().flat_map(|segment| segment.nodes()))?;
        for sample in (0..batch).filter(|_| shots > 0) {
            let links =
                chain.links.iter().map(|link| self.isometry(link, sample)).collect::<Result<Vec<_>>>()?;
            engine.cpu.draw_chain(&links, shots, generator, &mut |counts, results| {
                let (planes, mut outcome) = (shown_planes(code, chain, results), Vec::new());
                for (history, count) in counts.iter().enumerate() {
                    let bit = |plane: &Vec<u64>| {
                        plane.get(history / 64).map_or(0, |word| (word >> (history % 64) & 1) as u8)
                    };
                    outcome.clear();
                    outcome.extend(
                        planes.chunks(8).map(|byte| byte.iter().rfold(0, |high, it| high << 1 | bit(it))),
                    );
                    found(sample, &outcome, *count)?;
                }
                self.watch.done += counts.iter().sum::<u64>() as f64 / (batch as f64 * shots as f64);
                self.watch.progress(0.0)
            })?;
        }
        Ok(())
    }

    fn isometry(&mut self, link: &ChainLink, sample: usize) -> Result<Isometry> {
        let ChainLink { segment, ref qubits, initial, measured, .. } = *link;
        let (inputs, branch) = (1 << initial, Branch::new(sample, 1.0));
        let identity = Matrix::identity(inputs);
        let start = if initial == 0 { Rows::NONE } else { Rows { data: &identity.entries, width: inputs } };
        let gates = JobGates::Segment(segment, qubits.clone());
        let key = JobKey { qubits: qubits.len(), initial, gates, ..JobKey::default() };
        let (rows, reads) = (std::iter::repeat_n(&branch, inputs), Reads { state: true, ..Reads::default() });
        let columns = self
            .run(self.device, key, Start::Upload(start), (rows, None, reads, false))?
            .amplitudes
            .widened();

        let indices = |mask: u64| {
            let places = Vec::from_iter(bits(mask));
            Vec::from_iter((0..1 << places.len()).map(|number| move_bits(number, &places) as usize))
        };
        let (results, outputs) = (indices(measured), indices(low_bits(qubits.len()) & !measured));
        let mut entries = Vec::<C64>::with_capacity(columns.len());
        for result in results {
            for column in columns.chunks(1 << qubits.len()) {
                entries.extend(outputs.iter().map(|output| column[result | output]));
            }
        }
        Ok(Isometry { inputs, outputs: outputs.len(), entries })
    }
}

/// Each shown bit as a plane, which has a bit for each of the histories with these results. An empty one is all zeros.
fn shown_planes(code: &DynamicCode, chain: &Chain, results: &[u8]) -> Vec<Vec<u64>> {
    let (count, mut links) = (chain.links.len(), chain.links.iter().enumerate().peekable());
    let (mut qubits, mut stored) = (vec![Vec::new(); code.qubits], FxHashMap::default());
    for (at, instruction) in code.instructions.iter().enumerate() {
        match (instruction, links.next_if(|(_, link)| link.at == at)) {
            (_, Some((number, link))) => {
                for (place, qubit) in link.qubits_that(true).enumerate() {
                    let word = |histories: &[u8]| {
                        histories
                            .chunks_exact(count)
                            .rfold(0, |high, own| high << 1 | u64::from(own[number] >> place & 1))
                    };
                    qubits[qubit as usize] = results.chunks(64 * count).map(word).collect();
                }
            }
            (FlatInstruction::Gates(segment), _) => {
                segment
                    .permutation
                    .iter()
                    .for_each(|it| it.apply(&mut qubits, results.len().div_ceil(64 * count)));
            }
            (&FlatInstruction::Measure { qubit, bit: Some(bit) }, _) => {
                _ = stored.insert(bit, qubits[qubit as usize].clone())
            }
            _ => {}
        }
    }
    code.shown.iter().map(|bit| stored.remove(bit).unwrap_or_default()).collect()
}
