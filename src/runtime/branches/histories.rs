//! Takes branches through a piece of a noisy circuit, and splits them by the errors that their shots meet there.
//!
//! Each shot draws a history for the whole piece. Histories with the same state and the same columns share a row.
//! A shot is accepted with the share of the squared norm that its row keeps, and otherwise draws again.

use std::sync::Arc;

use rand::Rng;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Machine;
use super::branch::{Branch, PauliFrame, live_qubits, take_states};
use super::calls::{RowColumns, TaskGates, transposed};
use super::ending::{MOST_SHOTS, is_drawn};
use super::jobs::PieceKey;
use super::waves::{Wave, Waves, rows_at_once};
use crate::compile::dynamic::Segment;
use crate::compile::trajectories::{ChosenError, NoisyPiece, Unravelling};
use crate::support::draws::binomial;
use crate::support::error::{Error, Result};
use crate::support::interrupt;

/// The most histories that are drawn before some go on, and the most numbers in their columns.
const MOST_HISTORIES: usize = 1 << 16;
const MOST_NUMBERS: usize = 1 << 20;
/// The most rows that are drawn, in calls.
const MOST_CALLS: usize = 256;
/// No channel rejects a shot nearly this often on average, unless a device has failed.
const MOST_REJECTIONS: u64 = 10_000;

pub(super) struct Histories {
    /// The instruction.
    at: usize,
    key: PieceKey,
    piece: Arc<NoisyPiece>,
    is_last: bool,
    /// The branches that have come to the piece, without their states.
    parents: Vec<Parent>,
    starts: Vec<Branch>,
    /// The most qubits that a row can have, and how many rows run together.
    qubits: usize,
    room: usize,
    /// The channels of the piece, and their sample if they depend on it.
    channels: (Option<usize>, Vec<Arc<Unravelling>>),
    undrawn: Vec<HistoryPrefix>,
    rows: Vec<HistoryRow>,
    /// By the start, and the bits of the columns.
    row_places: FxHashMap<(usize, RowColumns), usize>,
    drawn: Vec<DrawnHistory>,
    /// By the parent, the row and the frame.
    drawn_places: FxHashMap<(usize, usize, PauliFrame), usize>,
    /// The parents that have rejected shots.
    retrying: Vec<usize>,
    rejections_left: u64,
}

struct Parent {
    branch: Branch,
    start: usize,
    rejected: u64,
}

/// Shots that have drawn the same errors from the channels before the `next`.
struct HistoryPrefix {
    parent: usize,
    errors: SmallVec<[ChosenError; 4]>,
    next: usize,
    shots: u64,
}

struct HistoryRow {
    start: usize,
    columns: RowColumns,
    /// Known once it has run, or if the piece has no scales.
    acceptance: Option<f64>,
    /// It has the row's state, from its run until its shots go on.
    end: Option<Branch>,
    /// The shots of its histories, proposed or accepted.
    shots: u64,
}

struct DrawnHistory {
    parent: usize,
    row: usize,
    /// At the end of the piece.
    frame: PauliFrame,
    /// The shots that wait for the row's acceptance, and those that have passed it.
    proposed: u64,
    accepted: u64,
}

impl Machine<'_> {
    /// The branches have all been through the same number of the pieces of instruction `at`.
    pub(super) fn histories(
        &mut self,
        at: usize,
        segment: &Segment,
        mut branches: Vec<Branch>,
    ) -> Result<Box<Histories>> {
        let (jobs, cuts, first) = (self.jobs, self.noise.cuts(at), &branches[0]);
        let (key, is_last) = (
            (segment.number, cuts[first.pieces as usize].gates.clone()),
            first.pieces as usize + 1 == cuts.len(),
        );
        let piece = self.log.compiling(|| jobs.piece(&key));
        self.bound.check_finite(piece.nodes.iter().copied())?;
        let sample = piece.channels.iter().any(|source| self.noise.varies(*source)).then_some(first.sample);
        let channels = self.noise.channels(&jobs.code, &piece.channels, (self.bound, first.sample))?;

        let mut qubits = live_qubits(&branches);
        qubits.add(&piece.touched);
        let qubits = qubits.ones().count();
        let (starts, places) = take_states(&mut branches, &piece.touched);
        let prefix = |(parent, branch): (usize, &Branch)| HistoryPrefix::start(parent, branch.weight as u64);
        let undrawn: Vec<HistoryPrefix> = branches.iter().enumerate().rev().map(prefix).collect();
        let parent = |(branch, start)| Parent { branch, start, rejected: 0 };
        Ok(Box::new(Histories {
            at,
            key,
            is_last,
            parents: branches.into_iter().zip(places).map(parent).collect(),
            starts,
            qubits,
            room: rows_at_once(if piece.gates.is_empty() { 0 } else { qubits }),
            channels: (sample, channels),
            rejections_left: undrawn
                .iter()
                .map(|prefix| prefix.shots)
                .sum::<u64>()
                .saturating_mul(MOST_REJECTIONS),
            undrawn,
            rows: Vec::new(),
            row_places: FxHashMap::default(),
            drawn: Vec::new(),
            drawn_places: FxHashMap::default(),
            retrying: Vec::new(),
            piece,
        }))
    }

    /// Goes on until all shots are through the piece, or so many states are that those must go on first.
    pub(super) fn follow_histories(
        &mut self,
        mut histories: Box<Histories>,
        waves: &mut Waves,
        generator: &mut impl Rng,
    ) -> Result<()> {
        let (at, room) = (histories.at, histories.room);
        let next = at + usize::from(histories.is_last);
        loop {
            self.draw(&mut histories, generator)?;
            if self.jobs.code.ending == Some(next) && histories.can_end() {
                waves.add(next, self.end_histories(*histories, generator)?);
                return Ok(());
            }
            let (mut held, mut waiting) = (0, Vec::new());
            for (place, row) in histories.rows.iter_mut().enumerate() {
                match row.end {
                    _ if row.shots == 0 => row.end = None,
                    Some(_) => held += 1,
                    None => waiting.push(place),
                }
            }
            if held + waiting.len() >= 2 * room {
                // Light histories go first, since the heavy ones are the likeliest to be drawn again.
                waiting.sort_by_key(|row| (histories.rows[*row].shots, histories.rows[*row].start));
                waiting.truncate(if 2 * held < room { room - held } else { 0 });
            }
            if !waiting.is_empty() {
                self.run_rows(&mut histories, waiting, generator)?;
                continue;
            }
            let through = histories.take_branches();
            match histories.shots_left() {
                0 => {
                    waves.add(next, through);
                    return Ok(());
                }
                _ if through.is_empty() => {}
                left if through.iter().map(|branch| branch.weight).sum::<f64>() > left as f64 => {
                    waves.postpone(next, Wave::Branches(through));
                }
                _ => {
                    waves.add(next, through);
                    waves.postpone(at, Wave::Histories(histories));
                    return Ok(());
                }
            }
        }
    }

    /// Draws the shots' basis states in the calls that run their rows, so that no state has to be kept.
    fn end_histories(&mut self, histories: Histories, generator: &mut impl Rng) -> Result<Vec<Branch>> {
        let Histories { key, piece, parents, starts, qubits, rows, drawn, .. } = histories;
        let mut rows: Vec<_> = rows.into_iter().map(|row| (row, Vec::new())).collect();
        for mut history in drawn.into_iter().filter(|history| history.accepted > 0) {
            let parent = &parents[history.parent].branch;
            rows[history.row].1.push(Branch { pieces: 0, ..history.take_accepted(parent) });
        }
        rows.retain(|(_, owners)| !owners.is_empty());
        rows.sort_by_key(|(row, _)| row.start);
        let mut states: Vec<Branch> = rows.iter().map(|(row, _)| starts[row.start].clone()).collect();
        drop(starts);
        let (columns, owners): (Vec<_>, Vec<_>) =
            rows.into_iter().map(|(row, own)| (row.columns, own)).unzip();
        self.draw_basis_states((&mut states, qubits), Some((&key, &piece, &columns)), &owners, generator)
    }

    /// Draws until each shot has a history that is accepted or has not run, or until the histories are too many.
    fn draw(&self, histories: &mut Histories, generator: &mut impl Rng) -> Result<()> {
        let most_rows = (MOST_NUMBERS / histories.piece.columns.max(1)).clamp(1, MOST_CALLS * histories.room);
        let (mut paulis, mut columns) = (Vec::new(), Vec::new());
        while histories.rows.len() < most_rows && histories.drawn.len() < MOST_HISTORIES {
            interrupt::poll();
            let Some(mut prefix) = histories.next_prefix()? else { break };
            let (piece, parent) = (&histories.piece, &histories.parents[prefix.parent].branch);
            if histories.channels.0.is_some_and(|sample| sample != parent.sample) {
                let own =
                    self.noise.channels(&self.jobs.code, &piece.channels, (self.bound, parent.sample))?;
                histories.channels = (Some(parent.sample), own);
            }
            prefix.split(&histories.channels.1, generator, &mut histories.undrawn);
            if prefix.shots == 0 {
                continue;
            }
            paulis.clear();
            paulis.extend(piece.qubits.iter().map(|qubit| parent.frame.get(*qubit)));
            columns.clear();
            let number = |angle| self.bound.number(angle, parent.sample);
            piece.follow(&mut paulis, (&histories.channels.1, &prefix.errors), number, &mut columns);
            let mut frame = parent.frame.clone();
            piece.qubits.iter().zip(&paulis).for_each(|(qubit, pauli)| frame.set(*qubit, *pauli));
            histories.propose(&prefix, &columns, frame, generator);
        }
        Ok(())
    }

    fn run_rows(
        &mut self,
        histories: &mut Histories,
        mut rows: Vec<usize>,
        generator: &mut impl Rng,
    ) -> Result<()> {
        rows.sort_by_key(|row| histories.rows[*row].start);
        let mut ends: Vec<Branch> =
            rows.iter().map(|row| histories.starts[histories.rows[*row].start].clone()).collect();
        let is_settled = |row: &HistoryRow| row.shots == 0 || row.end.is_some();
        if !histories.piece.has_scales
            && histories.undrawn.is_empty()
            && histories.rows.iter().filter(|row| !is_settled(row)).count() == rows.len()
        {
            // Nothing will start again, so a large state can go on in place.
            histories.starts.clear();
        }
        let (Histories { key, piece, .. }, mut done) = (&*histories, 0);
        let numbers: Vec<RowColumns> = rows.iter().map(|row| histories.rows[*row].columns.clone()).collect();
        let mut kept = Vec::new();
        while done < rows.len() && !piece.gates.is_empty() {
            let end = done + self.rows_in_a_call(&ends[done..], histories.qubits)?;
            let columns = transposed(&numbers[done..end]);
            let next = histories.is_last.then_some(histories.at + 1);
            kept.extend(self.advance(TaskGates::Piece(key, piece, &columns), next, &mut ends[done..end])?);
            done = end;
        }
        if !kept.iter().all(|share| share.is_finite()) {
            return Err(Error::Internal("a trajectory's norm is not a number".to_owned()));
        }
        for (at, (row, end)) in rows.into_iter().zip(ends).enumerate() {
            let row = &mut histories.rows[row];
            row.acceptance = row.acceptance.or_else(|| kept.get(at).copied());
            row.end = Some(end);
        }
        (0..histories.drawn.len()).for_each(|history| histories.judge(history, generator));
        Ok(())
    }
}

impl DrawnHistory {
    /// Its accepted shots, as a branch that has no state yet.
    fn take_accepted(&mut self, parent: &Branch) -> Branch {
        Branch {
            weight: std::mem::take(&mut self.accepted) as f64,
            frame: self.frame.clone(),
            ..parent.clone()
        }
    }
}

impl Histories {
    /// Whether all shots are accepted in rows that have yet to run the last gates, and are few enough to be drawn.
    fn can_end(&self) -> bool {
        let is_light = |row: &HistoryRow| row.end.is_none() && is_drawn(row.shots as f64, self.qubits);
        (self.is_last && !self.piece.has_scales && !self.piece.gates.is_empty() && self.undrawn.is_empty())
            && self.rows.iter().all(is_light)
            && self.shots_left() as f64 <= MOST_SHOTS
    }

    fn next_prefix(&mut self) -> Result<Option<HistoryPrefix>> {
        if self.undrawn.is_empty()
            && let Some(parent) = self.retrying.pop()
        {
            let shots = std::mem::take(&mut self.parents[parent].rejected);
            self.rejections_left = (self.rejections_left.checked_sub(shots))
                .ok_or_else(|| Error::Internal("no Kraus operator leaves a state any norm".to_owned()))?;
            return Ok(Some(HistoryPrefix::start(parent, shots)));
        }
        Ok(self.undrawn.pop())
    }

    /// Gives the shots of a whole history to its row.
    fn propose(
        &mut self,
        history: &HistoryPrefix,
        columns: &[f64],
        frame: PauliFrame,
        generator: &mut impl Rng,
    ) {
        let (parent, start) = (history.parent, self.parents[history.parent].start);
        let columns: RowColumns = columns.iter().map(|number| number.to_bits()).collect();
        let row = *self.row_places.entry((start, columns.clone())).or_insert_with(|| {
            let acceptance = (!self.piece.has_scales).then_some(1.0);
            self.rows.push(HistoryRow { start, columns, acceptance, end: None, shots: 0 });
            self.rows.len() - 1
        });
        let place = *self.drawn_places.entry((parent, row, frame.clone())).or_insert_with(|| {
            self.drawn.push(DrawnHistory { parent, row, frame, proposed: 0, accepted: 0 });
            self.drawn.len() - 1
        });
        self.drawn[place].proposed += history.shots;
        self.rows[row].shots += history.shots;
        self.judge(place, generator);
    }

    /// Accepts or rejects a history's proposed shots, if its row's acceptance is known.
    fn judge(&mut self, history: usize, generator: &mut impl Rng) {
        let history = &mut self.drawn[history];
        let (row, parent) = (&mut self.rows[history.row], &mut self.parents[history.parent]);
        let Some(acceptance) = row.acceptance else { return };
        let proposed = std::mem::take(&mut history.proposed);
        let rejected = if acceptance < 1.0 { binomial(proposed, 1.0 - acceptance, generator) } else { 0 };
        history.accepted += proposed - rejected;
        row.shots -= rejected;
        if parent.rejected == 0 && rejected > 0 {
            self.retrying.push(history.parent);
        }
        parent.rejected += rejected;
    }

    /// The accepted shots whose rows have run.
    fn take_branches(&mut self) -> Vec<Branch> {
        let mut branches = Vec::new();
        for history in self.drawn.iter_mut().filter(|history| history.accepted > 0) {
            let row = &mut self.rows[history.row];
            let Some(end) = &row.end else { continue };
            row.shots -= history.accepted;
            let parent = &self.parents[history.parent].branch;
            let pieces = if self.is_last { 0 } else { parent.pieces + 1 };
            let mut branch = Branch { view: end.view.clone(), pieces, ..history.take_accepted(parent) };
            branch.settle_frame();
            branches.push(branch);
        }
        self.rows.iter_mut().for_each(|row| row.end = None);
        if self.rows.iter().all(|row| row.shots == 0) {
            (self.rows, self.row_places, self.drawn, self.drawn_places) = Default::default();
        }
        branches
    }

    fn shots_left(&self) -> u64 {
        let undrawn = self.undrawn.iter().map(|prefix| prefix.shots);
        let rejected = self.retrying.iter().map(|parent| self.parents[*parent].rejected);
        self.rows.iter().map(|row| row.shots).chain(undrawn).chain(rejected).sum()
    }
}

impl HistoryPrefix {
    fn start(parent: usize, shots: u64) -> Self {
        Self { parent, errors: SmallVec::new(), next: 0, shots }
    }

    /// Keeps the shots that meet no further error, and splits off the others by the first that they meet.
    fn split(&mut self, channels: &[Arc<Unravelling>], generator: &mut impl Rng, others: &mut Vec<Self>) {
        for (place, channel) in channels.iter().enumerate().skip(self.next) {
            let mut later = binomial(self.shots, channel.error_rate(), generator);
            self.shots -= later;
            for (choice, operator) in (0..).zip(&channel.choices).skip(1) {
                if later == 0 {
                    break;
                }
                let shots = later - binomial(later, operator.beyond, generator);
                later -= shots;
                if shots > 0 {
                    let errors = self.errors.iter().copied().chain([(place as u32, choice)]).collect();
                    others.push(Self { parent: self.parent, errors, next: place + 1, shots });
                }
            }
            if self.shots == 0 {
                break;
            }
        }
    }
}
