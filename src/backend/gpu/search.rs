//! Draws and the likeliest states. The device sums blocks of amplitudes, the host picks among the
//! blocks in double precision, and the device looks inside the chosen ones.

use super::amplitudes::check_norms;
use super::stream::CommandStream;
use crate::backend::Rows;
use crate::backend::wgsl::{Buffer, Chunk, MOST_LOOKUPS, decode, encode};
use crate::ir::plan::order::qubit_index;
use crate::support::bits::low_bits;
use crate::support::error::Result;

#[derive(Default)]
pub(super) struct SearchResults {
    pub draws: Vec<u64>,
    pub top: Vec<(u64, f64)>,
    /// The squared norm of each state.
    pub norms: Vec<f64>,
}

#[derive(Clone, Copy)]
struct BlockSums {
    total: f64,
    /// Only a call that asks for the likeliest states is sure to have more than a bound on it.
    largest: f64,
}

struct Search<'a, 'b> {
    stream: &'a mut CommandStream<'b>,
    chunk: &'a Chunk<'a>,
    /// Sample after sample.
    blocks: Vec<BlockSums>,
    per_sample: usize,
    norms: Vec<f64>,
}

/// `first` is the chunk's first sample in the call.
pub(super) fn run(stream: &mut CommandStream<'_>, chunk: &Chunk<'_>, first: usize) -> Result<SearchResults> {
    let kernel_set = chunk.kernel_set;
    let per_sample = 1 << (kernel_set.state_bits() - chunk.block_bits());
    let width = chunk.block_numbers();
    let bytes = width * kernel_set.real_bytes() * chunk.samples * per_sample as u64;
    let bytes = stream.read(&[(Buffer::Blocks, bytes)])?;
    let mut numbers = decode(kernel_set.precision(), &bytes[0]);
    let block = || {
        let total = numbers.next()?;
        Some(BlockSums { total, largest: if width > 1 { numbers.next()? } else { total } })
    };
    let blocks: Vec<BlockSums> = std::iter::from_fn(block).collect();
    let norms: Vec<f64> =
        blocks.chunks(per_sample).map(|row| row.iter().map(|block| block.total).sum()).collect();
    check_norms(stream, kernel_set, &norms)?;

    let mut search = Search { stream, chunk, blocks, per_sample, norms };
    let draws = chunk.reads.draws.map(|draws| search.draws(draws, first)).transpose()?.unwrap_or_default();
    let top = (chunk.reads.top > 0).then(|| search.top()).transpose()?.unwrap_or_default();
    Ok(SearchResults { draws, top, norms: search.norms })
}

impl Search<'_, '_> {
    fn draws(&mut self, draws: Rows<'_, f64>, first: usize) -> Result<Vec<u64>> {
        let mut found = Vec::with_capacity(self.norms.len() * draws.width);
        let (mut chosen, mut rests) = (Vec::new(), Vec::new());
        for sample in 0..self.norms.len() {
            let start = sample * self.per_sample;
            let row = &self.blocks[start..][..self.per_sample];
            let last = start + row.iter().rposition(|block| block.total > 0.0).unwrap_or(0);
            let (mut block, mut passed) = (start, 0.0);
            for draw in draws.row(first + sample) {
                let point = draw * self.norms[sample];
                while block < last && passed + self.blocks[block].total <= point {
                    passed += self.blocks[block].total;
                    block += 1;
                }
                chosen.push(block as u64);
                rests.push(point - passed);
                if chosen.len() == MOST_LOOKUPS {
                    self.pick(&mut chosen, &mut rests, &mut found)?;
                }
            }
        }
        self.pick(&mut chosen, &mut rests, &mut found)?;
        Ok(found)
    }

    /// Finishes the draws that lie this far into these blocks, and empties both lists.
    fn pick(&mut self, blocks: &mut Vec<u64>, rests: &mut Vec<f64>, found: &mut Vec<u64>) -> Result<()> {
        if blocks.is_empty() {
            return Ok(());
        }
        let (stream, chunk, kernel_set) = (&mut *self.stream, self.chunk, self.chunk.kernel_set);
        stream.write(Buffer::Starts, 0, &chunk.starts(blocks))?;
        stream.write(Buffer::Rests, 0, &encode(kernel_set.precision(), rests.drain(..)))?;
        stream.launch(chunk.pick(blocks))?;
        let offsets = stream.read(&[(Buffer::Found, 4 * blocks.len() as u64)])?;
        // Draws rise, so equal ones are neighbours.
        let (mut previous, layout) = (((u64::MAX, 0), 0), chunk.block_layout());
        found.extend(blocks.drain(..).zip(offsets[0].chunks_exact(4)).map(|(block, offset)| {
            let offset = u64::from(bytemuck::pod_read_unaligned::<u32>(offset));
            if (block, offset) != previous.0 {
                previous = ((block, offset), qubit_index(&kernel_set.plan, layout.start(block) | offset));
            }
            previous.1
        }));
        Ok(())
    }

    /// The likeliest states lie in the blocks with the likeliest maxima, one or more to a block.
    fn top(&mut self) -> Result<Vec<(u64, f64)>> {
        let (chunk, kernel_set) = (self.chunk, self.chunk.kernel_set);
        let (plan, bits) = (&kernel_set.plan, chunk.block_bits());
        let count = chunk.reads.top.min(1 << plan.qubits);
        let mut chosen = Vec::new();
        for start in (0..self.blocks.len()).step_by(self.per_sample) {
            let mut row: Vec<(u64, f64)> = (start..start + self.per_sample)
                .map(|block| (block as u64, self.blocks[block].largest))
                .collect();
            keep_likeliest(&mut row, count);
            chosen.extend(row.into_iter().map(|block| block.0));
        }
        chosen.sort_unstable();

        let mut rows = vec![Vec::new(); self.norms.len()];
        for blocks in chosen.chunks(MOST_LOOKUPS >> bits) {
            self.stream.write(Buffer::Starts, 0, &chunk.starts(blocks))?;
            self.stream.launch(chunk.gather(blocks))?;
            let bytes = self
                .stream
                .read(&[(Buffer::Found, (kernel_set.real_bytes() * blocks.len() as u64) << bits)])?;
            let mut probabilities = decode(kernel_set.precision(), &bytes[0]);
            for &block in blocks {
                let (row, start) = (&mut rows[block as usize / self.per_sample], block << bits);
                let indices =
                    (start..start + (1 << bits)).map(|index| index & low_bits(kernel_set.state_bits()));
                row.extend(indices.zip(&mut probabilities).filter(|state| state.0 >> plan.qubits == 0));
                if row.len() >= 2 * count {
                    keep_likeliest(row, count);
                }
            }
        }
        let ranked = rows.into_iter().zip(&self.norms).flat_map(|(mut row, norm)| {
            keep_likeliest(&mut row, count);
            row.iter_mut().for_each(|state| {
                *state = (qubit_index(plan, state.0), state.1 / plan.invariant.divisor(*norm))
            });
            row.sort_unstable_by(likelier);
            row
        });
        Ok(ranked.collect())
    }
}

fn likelier(a: &(u64, f64), b: &(u64, f64)) -> std::cmp::Ordering {
    b.1.total_cmp(&a.1).then(a.0.cmp(&b.0))
}

fn keep_likeliest(entries: &mut Vec<(u64, f64)>, count: usize) {
    if entries.len() > count {
        entries.select_nth_unstable_by(count, likelier);
        entries.truncate(count);
    }
}
