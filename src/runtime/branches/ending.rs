//! Ends trajectories whose states will only be measured, by drawing a whole basis state for each shot.

use rand::seq::SliceRandom;
use rand::{Rng, RngExt};

use super::Machine;
use super::branch::{Branch, live_qubits, take_states};
use super::calls::{CallTask, RowColumns, TaskGates, transposed};
use super::jobs::PieceKey;
use super::waves::Waves;
use crate::backend::Rows;
use crate::compile::trajectories::NoisyPiece;
use crate::ir::job::Readout;
use crate::support::bits::{BitSet, bits};
use crate::support::error::Result;

/// The most shots that draw at once. Measurements halve a heavier branch first, in a time that shots do not add to.
pub(super) const MOST_SHOTS: f64 = 65_536.0;
const SHOTS_FOR_AN_AMPLITUDE: f64 = 64.0;
/// The most draws in a call, in which every row takes as many as the heaviest.
const MOST_DRAWS: usize = 1 << 18;

/// Whether so many shots of one state are light enough to be drawn.
pub(super) fn is_drawn(shots: f64, qubits: usize) -> bool {
    shots <= MOST_SHOTS.min(SHOTS_FOR_AN_AMPLITUDE * (qubits as f64).exp2())
}

impl Machine<'_> {
    /// Takes out the branches that are light enough, and gives those that they end as, which have no states.
    pub(super) fn draw_endings(
        &mut self,
        at: usize,
        branches: &mut Vec<Branch>,
        waves: &mut Waves,
        generator: &mut impl Rng,
    ) -> Result<Vec<Branch>> {
        let is_light = |branch: &mut Branch| {
            is_drawn(branch.weight, branch.view.as_ref().map_or(0, |view| view.live.count_ones() as usize))
        };
        let mut light: Vec<Branch> = branches.extract_if(.., is_light).collect();
        waves.halve_while(at, &mut light, |all| all.iter().map(|it| it.weight).sum::<f64>() > MOST_SHOTS);
        let qubits = live_qubits(&light).ones().count();
        let (mut states, places) = take_states(&mut light, &BitSet::default());
        let mut owners = vec![Vec::new(); states.len()];
        light.into_iter().zip(places).for_each(|(branch, place)| owners[place].push(branch));
        self.draw_basis_states((&mut states, qubits), None, &owners, generator)
    }

    /// Takes states through a last piece, if there is one, and ends the branches that own each of them.
    pub(super) fn draw_basis_states(
        &mut self,
        (states, qubits): (&mut [Branch], usize),
        last: Option<(&PieceKey, &NoisyPiece, &[RowColumns])>,
        owners: &[Vec<Branch>],
        generator: &mut impl Rng,
    ) -> Result<Vec<Branch>> {
        let shots: Vec<usize> =
            owners.iter().map(|own| own.iter().map(|it| it.weight as usize).sum()).collect();
        let (mut ended, mut done) = (Vec::new(), 0);
        while done < states.len() {
            let (mut rows, mut width) = (0, 0);
            for own in &shots[done..][..self.rows_in_a_call(&states[done..], qubits)?] {
                if (rows + 1) * width.max(*own) > MOST_DRAWS {
                    break;
                }
                (rows, width) = (rows + 1, width.max(*own));
            }
            let mut points = Vec::with_capacity(rows * width);
            for own in &shots[done..][..rows] {
                let first = points.len();
                points.extend((0..*own).map(|_| generator.random::<f64>()));
                points[first..].sort_unstable_by(f64::total_cmp);
                points.resize(first + width, points[first + own - 1]);
            }
            let columns = last.map(|(.., all)| transposed(&all[done..][..rows])).unwrap_or_default();
            let gates =
                last.map_or(TaskGates::None, |(key, piece, _)| TaskGates::Piece(key, piece, &columns));
            let task = CallTask { gates, draws: Some(Rows { data: &points, width }), keeps: false };
            let mut called = self.call(task, &mut states[done..][..rows], |_| Readout::default())?;
            for (draws, state) in called.answer.draws.chunks_mut(width).zip(done..) {
                let mut draws = &mut draws[..shots[state]];
                if owners[state].len() > 1 {
                    draws.shuffle(generator);
                }
                for owner in &owners[state] {
                    let own = draws.split_off_mut(..owner.weight as usize).unwrap_or_default();
                    own.sort_unstable();
                    ended.extend(own.chunk_by(|a, b| a == b).map(|equal| {
                        let mut branch = Branch { weight: equal.len() as f64, ..owner.clone() };
                        let ones =
                            bits(equal[0] & !called.idle).map(|place| called.qubits[usize::from(place)]);
                        ones.for_each(|qubit| branch.ones.set(qubit, true));
                        branch.settle_frame();
                        branch
                    }));
                }
            }
            done += rows;
        }
        Ok(ended)
    }
}
