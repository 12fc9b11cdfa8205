//! Looks ahead: the set of qubits that releases the most work now may leave little for the sets after it.

use super::queue::Footprint;
use super::search::Choice;

/// How hard to search. It rises with the state, since a saved pass must repay the search.
#[derive(Debug, Clone, Copy)]
pub(super) struct Effort {
    /// For [`QubitSearch::best`](super::search::QubitSearch::best).
    pub breadth: usize,
    /// How many schedules are followed side by side. At least 1.
    pub width: usize,
}

/// A schedule of passes, or of stages, that is partly made.
pub(super) trait PartialSchedule: Clone {
    fn waiting(&self) -> &[Footprint];

    /// At least one set of wires for the next step, the best first.
    fn choices(&self, breadth: usize) -> Vec<Choice>;

    fn advance(&mut self, wires: u64);
}

/// The wires of at least one step, and of as few as it can find that leave at most `rest` elements waiting.
/// A `width` of 1 gives the next step alone.
pub(super) fn steps<S: PartialSchedule>(start: &S, effort: Effort, rest: usize) -> Vec<u64> {
    if effort.width == 1 {
        return vec![start.choices(effort.breadth)[0].wires];
    }
    let mut beam = vec![(Backlog::of(start), start.clone(), Vec::new())];
    loop {
        let mut options = Vec::new();
        for (parent, (backlog, schedule, _)) in beam.iter().enumerate() {
            let choices = schedule.choices(effort.breadth).into_iter().take(effort.width);
            options.extend(
                choices.map(|choice| (backlog.score.saturating_sub(choice.score), parent, choice.wires)),
            );
        }
        options.sort_unstable();
        let mut next: Vec<(Backlog, S, Vec<u64>)> = Vec::new();
        for (_, parent, wires) in options.into_iter().take(4 * effort.width) {
            let (_, mut schedule, mut steps) = beam[parent].clone();
            schedule.advance(wires);
            steps.push(wires);
            let backlog = Backlog::of(&schedule);
            if next.iter().all(|known| known.0 != backlog) {
                next.push((backlog, schedule, steps));
            }
            if next.len() == effort.width {
                break;
            }
        }
        next.sort_by_key(|(backlog, ..)| (backlog.score, backlog.elements));
        if next[0].0.elements <= rest {
            return next.swap_remove(0).2;
        }
        beam = next;
    }
}

/// What a schedule still has to do.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Backlog {
    score: u32,
    elements: usize,
    /// Tells different sets of elements apart, nearly always.
    fingerprint: u64,
}

impl Backlog {
    fn of(schedule: &impl PartialSchedule) -> Self {
        let waiting = schedule.waiting();
        let square = |element: &Footprint| (element.index().unwrap_or(0) as u64).pow(2);
        Self {
            score: waiting.iter().map(Footprint::score).sum(),
            elements: waiting.len(),
            fingerprint: waiting.iter().map(square).fold(0, u64::wrapping_add),
        }
    }
}
