//! How a call's rows are summed from those of earlier calls. Read backwards, it says how their gradients are summed.

use std::f64::consts::FRAC_1_SQRT_2;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::branch::{DeviceRows, ExactBranch, KeptRows};
use super::units::{RowUnits, scale};
use crate::backend::{RowSource, Selection, Summand};
use crate::ir::circuit::Qubit;
use crate::support::bits::{bits, low_bits, move_bits, odd};
use crate::support::error::Result;
use crate::support::linalg::C64;
use crate::support::{interrupt, memory};

const WHAT: &str = "the list of branches";

#[derive(Default)]
pub(super) struct Gathering {
    pub sources: Vec<GatheredSource>,
    /// Those of each source.
    pub links: Vec<Vec<BlockLink>>,
    pub blocks: usize,
    /// Those of the new rows.
    pub units: RowUnits,
    pub is_mixed: bool,
}

pub(super) struct GatheredSource {
    /// The place on the tape of the call that made it, if its gradient is needed.
    pub call: Option<usize>,
    /// Each index bit that stays, with the one that it becomes.
    pub carried: Vec<(u8, u8)>,
    pub units: RowUnits,
}

/// One summand of a new block.
#[derive(Clone, Copy)]
pub(super) struct BlockLink {
    /// The old block and the new one.
    pub blocks: [usize; 2],
    /// The bits that are 1 among those of each that are not carried.
    pub ones: [u64; 2],
    pub factor: f64,
}

/// The rows of a source, with what a selection takes from them.
pub(super) struct LinkedRows<'a> {
    pub rows: Option<&'a DeviceRows>,
    pub gathering: &'a Gathering,
    /// The source's place there.
    pub source: usize,
}

impl Gathering {
    /// Blocks on these rising qubits, which include all that the branches hold. Each branch comes with the block
    /// that it adds to. It also gives the rows of each source. Blocks that are to be read need `one_unit` for a sample.
    pub fn new<'b>(
        branches: impl Iterator<Item = (&'b ExactBranch, usize)>,
        qubits: &[Qubit],
        (samples, is_mixed): (usize, bool),
        one_unit: bool,
    ) -> Result<(Self, Vec<Option<Rc<KeptRows>>>)> {
        let (mut this, mut kept, mut known) =
            (Self { is_mixed, ..Self::default() }, Vec::new(), FxHashMap::default());
        let mut held = memory::Tally::default();
        for (branch, block) in branches {
            interrupt::poll();
            this.blocks = this.blocks.max(block + 1);
            for part in &branch.parts {
                let shape = (part.kept.as_ref().map(Rc::as_ptr), part.live);
                let (source, outside) = known.entry(shape).or_insert_with(|| {
                    let places = part.qubits().map(|qubit| qubits.partition_point(|own| *own < qubit) as u8);
                    let mut carried: Vec<(u8, u8)> = bits(part.live).zip(places).collect();
                    let outside =
                        carried.iter().fold(low_bits(qubits.len()), |outside, (_, to)| outside & !(1 << to));
                    if is_mixed {
                        carried = carried
                            .iter()
                            .flat_map(|(a, b)| [(2 * a, 2 * b), (2 * a + 1, 2 * b + 1)])
                            .collect();
                    }
                    let call = part.kept.as_ref().and_then(|kept| kept.call);
                    let units = part.kept.as_ref().map(|kept| kept.units.clone()).unwrap_or_default();
                    this.sources.push(GatheredSource { call, carried, units });
                    this.links.push(Vec::new());
                    kept.push(part.kept.clone());
                    (kept.len() - 1, Vec::from_iter(bits(outside)))
                });
                let is_one = |at: &usize| branch.record.ones.get(qubits[usize::from(outside[*at])]);
                let ones: u64 = (0..outside.len()).filter(is_one).map(|at| 1 << at).sum();
                let link =
                    |to, factor| BlockLink { blocks: [part.block, block], ones: [part.found, to], factor };
                if !is_mixed {
                    this.links[*source].push(link(move_bits(ones, outside), part.factor));
                    continue;
                }
                // A known qubit has the expectation 1 for I, and 1 or -1 for Z.
                held.add((size_of::<BlockLink>() as u128) << outside.len(), WHAT)?;
                let places: Vec<u8> = outside.iter().map(|place| 2 * place + 1).collect();
                let factor = part.factor * FRAC_1_SQRT_2.powi(places.len() as i32);
                let of_string =
                    |zs: u64| link(move_bits(zs, &places), if odd(zs & ones) { -factor } else { factor });
                this.links[*source].extend((0..1 << places.len()).map(of_string));
            }
        }
        if kept.iter().flatten().any(|rows| !rows.units.are_zero() || !rows.suited_units.are_zero()) {
            this.units = this.largest_units(&kept, samples, one_unit)?;
        }
        Ok((this, kept))
    }

    /// A new row takes the largest unit among its summands, of those that are not 0 if there are any.
    fn largest_units(
        &self,
        kept: &[Option<Rc<KeptRows>>],
        samples: usize,
        one_unit: bool,
    ) -> Result<RowUnits> {
        let blocks = if one_unit { 1 } else { self.blocks };
        let mut largest = memory::filled(blocks, samples, (false, f64::MIN), WHAT)?;
        for (rows, link) in
            kept.iter().zip(&self.links).flat_map(|(rows, links)| links.iter().map(move |it| (rows, it)))
        {
            interrupt::poll();
            for (sample, best) in
                largest[link.blocks[1] % blocks * samples..][..samples].iter_mut().enumerate()
            {
                let row = link.blocks[0] * samples + sample;
                let own = rows
                    .as_ref()
                    .map_or((true, 0.0), |it| (it.squared_norms[row] > 0.0, it.suited_units.get(row)));
                *best = if own > *best { own } else { *best };
            }
        }
        Ok(RowUnits::new(largest.iter().map(|best| best.1).cycle().take(self.blocks * samples).collect()))
    }
}

impl LinkedRows<'_> {
    fn links(&self) -> &[BlockLink] {
        &self.gathering.links[self.source]
    }
}

/// The selection that makes so many `blocks`. Backwards, it takes the new blocks' gradients to the old blocks.
pub(super) fn selection<'a>(
    linked: &[LinkedRows<'a>],
    (blocks, samples): (usize, usize),
    is_backwards: bool,
) -> Result<Selection<'a>> {
    let (old, new) = (usize::from(is_backwards), usize::from(!is_backwards));
    let mut counts = vec![0; blocks];
    linked.iter().flat_map(LinkedRows::links).for_each(|link| counts[link.blocks[new]] += 1);
    let most = counts.iter().copied().fold(1, usize::max);
    let none = Summand { source: 0, row: 0, from: 0, to: 0, factor: C64::ZERO };
    let mut summands = memory::filled(blocks * samples, most, none, WHAT)?;
    counts.fill(0);
    for (source, own) in linked.iter().enumerate() {
        let Gathering { sources, units, is_mixed, .. } = own.gathering;
        for link in own.links() {
            interrupt::poll();
            let (first, place) = (link.blocks[new] * samples, counts[link.blocks[new]]);
            counts[link.blocks[new]] += 1;
            for sample in 0..samples {
                let [from, to] = link.blocks.map(|block| block * samples + sample);
                let scale =
                    scale(sources[own.source].units.get(from), units.get(to), *is_mixed, is_backwards);
                let row = own.rows.map_or(0, |_| link.blocks[old] * samples + sample);
                let factor = own.rows.map_or(C64::ONE, |rows| rows.factors[row]) * (link.factor * scale);
                summands[(first + sample) * most + place] =
                    Summand { source, row, from: link.ones[old], to: link.ones[new], factor };
            }
        }
    }
    let source = |own: &LinkedRows<'a>| RowSource {
        states: own.rows.map(|rows| &rows.states),
        carried: own.gathering.sources[own.source]
            .carried
            .iter()
            .map(|&(a, b)| if is_backwards { (b, a) } else { (a, b) })
            .collect(),
    };
    Ok(Selection { sources: linked.iter().map(source).collect(), summands, summands_in_a_row: most })
}
