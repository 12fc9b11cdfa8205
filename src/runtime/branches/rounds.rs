//! Draws shots, in as many rounds as it takes for enough of them to pass the postselections.
//!
//! The time of a round grows with its distinct histories and not with its runs, so rare results cost little.

use rand::Rng;
use rand::rngs::Xoshiro256PlusPlus;

use super::branch::Branch;
use super::{Chance, Machine};
use crate::ir::circuit::Bit;
use crate::runtime::devices::Used;
use crate::support::cost;
use crate::support::draws::binomial;
use crate::support::error::{Error, Result};
use crate::support::memory;

/// The most runs of one sample in a round, which a weight still counts exactly.
const MOST_RUNS: f64 = (1u64 << 52) as f64;
/// How many more runs a round has than all before it, at most.
const GROWTH: f64 = 16.0;
/// While no run of a sample has passed, rounds go on for so many seconds of work, or for so many times the first.
const PATIENCE_SECONDS: f64 = 3.0;
const PATIENCE_ROUNDS: f64 = 64.0;

pub(super) struct Rounds {
    wanted: f64,
    /// For each sample, the runs so far and those that have passed.
    runs: Vec<[f64; 2]>,
    /// The work of the first round.
    first_work: Option<f64>,
}

impl Rounds {
    pub fn new(batch: usize, wanted: u64) -> Result<Self> {
        Ok(Self {
            wanted: wanted as f64,
            runs: memory::filled(batch, 1, [0.0; 2], "the batch")?,
            first_work: None,
        })
    }

    pub fn pass(&mut self, sample: usize, runs: f64) {
        self.runs[sample][1] += runs;
    }

    /// The runs of each sample in the next round, unless all have enough.
    pub fn next(&mut self, machine: &Machine<'_>) -> Result<Option<Vec<f64>>> {
        let hopeless = self.runs.iter().position(|[runs, passed]| *runs > 0.0 && *passed == 0.0);
        let mut growth = GROWTH;
        if let Some((sample, (qubit, value))) = hopeless.zip(machine.rejecting) {
            let (runs, work) = (self.runs[sample][0], machine.work.spent);
            let patience = PATIENCE_ROUNDS * *self.first_work.get_or_insert(work);
            let patience = patience.max(PATIENCE_SECONDS / cost::GATE_SECONDS);
            growth = (patience / work - 1.0).clamp(0.25, GROWTH);
            if runs >= MOST_RUNS || work > patience {
                return Err(Error::Circuit(format!(
                    "the circuit postselects what cannot happen{}, or is too rare to draw: none of {runs} runs passed, \
                     and the last failed to read {} from qubit {qubit}",
                    machine.bound.sample_text(sample),
                    u8::from(value),
                )));
            }
        }
        let more = |[runs, passed]: &mut [f64; 2]| {
            let missing = self.wanted - *passed;
            let more = match () {
                () if missing <= 0.0 || *runs == 0.0 => missing.max(0.0),
                // With a margin, so that this round is likely to be the last.
                () => ((missing + 2.0 * missing.sqrt()) * *runs / *passed)
                    .min(growth * *runs)
                    .ceil()
                    .min(MOST_RUNS),
            };
            *runs += more;
            more
        };
        let next: Vec<f64> = self.runs.iter_mut().map(more).collect();
        Ok(next.iter().any(|runs| *runs > 0.0).then_some(next))
    }
}

impl Machine<'_> {
    /// Calls `found` with a sample, a packed outcome and its count, until all shots are told.
    pub fn sample(
        &mut self,
        shots: u64,
        generator: &mut Xoshiro256PlusPlus,
        mut found: impl FnMut(usize, &[u8], u64) -> Result<()>,
    ) -> Result<()> {
        let (code, batch) = (&*self.jobs.code, self.bound.batch());
        if let Some(chain) = code.chain.as_ref().filter(|_| self.device.is_same_device(&Used::cpu(""))) {
            return self.sample_chain(chain, shots, generator, found);
        }
        let (mut rounds, mut outcome) = (Rounds::new(batch, shots)?, Vec::new());
        // A round may pass more runs than are wanted, so they wait for its end.
        let (mut passed, mut held) = (Vec::<(usize, Vec<u8>, u64)>::new(), memory::Tally::default());
        while let Some(runs) = rounds.next(self)? {
            self.follow(&|sample| runs[sample], Chance::Drawn(generator), None, &mut |_, _, branches| {
                branches.iter().try_for_each(|branch| {
                    rounds.pass(branch.sample, branch.weight);
                    pack(branch, &code.shown, &mut outcome);
                    if !code.postselects {
                        return found(branch.sample, &outcome, branch.weight as u64);
                    }
                    passed.push((branch.sample, outcome.clone(), branch.weight as u64));
                    held.add(128 + outcome.len() as u128, "the list of shots")
                })
            })?;
        }
        passed.sort_by_key(|entry| entry.0);
        for own in passed.chunk_by(|a, b| a.0 == b.0) {
            let counts = thinned(own.iter().map(|entry| entry.2).collect(), shots, generator);
            let mut kept = own.iter().zip(counts).filter(|(_, count)| *count > 0);
            kept.try_for_each(|((sample, outcome, _), count)| found(*sample, outcome, count))?;
        }
        Ok(())
    }
}

fn pack(branch: &Branch, shown: &[Bit], outcome: &mut Vec<u8>) {
    let byte =
        |bits: &[Bit]| (0..).zip(bits).map(|(at, bit)| u8::from(branch.bits.get(*bit)) << at).sum::<u8>();
    outcome.clear();
    outcome.extend(shown.chunks(8).map(byte));
}

/// The counts of `wanted` of these shots, of which each is as likely to be taken as any other.
fn thinned(mut pool: Vec<u64>, mut wanted: u64, generator: &mut impl Rng) -> Vec<u64> {
    let mut taken = vec![0; pool.len()];
    while wanted > 0 {
        let share = wanted as f64 / pool.iter().sum::<u64>() as f64;
        let drawn: Vec<u64> = pool.iter().map(|count| binomial(*count, share, generator)).collect();
        match wanted.checked_sub(drawn.iter().sum()) {
            None => pool = drawn,
            Some(missing) => {
                wanted = missing;
                for ((taken, left), drawn) in taken.iter_mut().zip(&mut pool).zip(drawn) {
                    (*taken, *left) = (*taken + drawn, *left - drawn);
                }
            }
        }
    }
    taken
}
