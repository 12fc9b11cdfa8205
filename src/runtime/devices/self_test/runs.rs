//! The calls of each self-test, which every sound device answers with the same numbers.

use super::{SelfTest, Subject};
use crate::backend::{
    Amplitudes, Answer, Call, Executable, Monitor, Reads, RowSource, Rows, Selection, Start, States, Summand,
};
use crate::ir::job::Condition;
use crate::support::bits::move_bits;
use crate::support::error::{Error, Result};
use crate::support::linalg::C64;

/// The sum of the weights in [`few_outcomes`].
const DRAWS: usize = 40;
const TOP: usize = 6;

pub(super) fn numbers(
    test: &SelfTest,
    executable: &dyn Executable,
    monitor: &dyn Monitor,
) -> Result<Vec<f64>> {
    let (plan, batch) = (executable.plan(), test.batch());
    let own: Vec<f64> = (0..batch).map(|sample| 0.4 - 2.7 * sample as f64).collect();
    let columns = &[&own[..], &[1.1]][..plan.columns];
    let run = |start, reads, keeps| executable.run(start, &Call { batch, columns, reads, keeps, monitor });

    let amplitudes = match test.subject {
        Subject::Passes | Subject::SplitStates => Vec::new(),
        Subject::Draws => few_outcomes(test.qubits, batch),
        _ => distinct_amplitudes(test.qubits, batch),
    };
    let upload = Start::Upload(Rows { data: &amplitudes, width: amplitudes.len() / batch });
    let weights: Vec<f64> = (1..=plan.readout.width()).map(|place| 0.5 * (place as f64).cos()).collect();
    let points: Vec<f64> = (0..DRAWS).map(|draw| (draw as f64 + 0.5) / DRAWS as f64).collect();
    let none = Reads::default();
    let state = Reads { state: true, ..none };
    let kept = |upload, reads| {
        let mut answer = run(upload, reads, true)?;
        let states =
            answer.states.take().ok_or_else(|| Error::Internal("a device kept no states".to_owned()))?;
        Ok::<_, Error>((states, flatten(answer)))
    };
    // A last pass takes sums for which states that are final already need a sweep.
    let twice = |upload, reads, cotangent| {
        let (states, first) = kept(upload, reads)?;
        let second = run(Start::Resume(states), Reads { cotangent, state: false, ..reads }, false)?;
        Ok([first, flatten(second)].concat())
    };
    let held;
    let selection;
    let (start, reads) = match test.subject {
        Subject::Passes | Subject::SplitStates | Subject::Marginals => {
            let cotangent = test.gradients.then_some(Rows { data: &weights, width: weights.len() });
            return twice(upload, Reads { readout: true, ..state }, cotangent);
        }
        Subject::Draws => {
            return twice(upload, Reads { draws: Some(Rows { data: &points, width: DRAWS }), ..none }, None);
        }
        Subject::Entries => {
            let cotangent = test.gradients.then_some(Rows { data: &weights, width: weights.len() });
            (upload, Reads { readout: true, cotangent, ..none })
        }
        Subject::Top => (upload, Reads { top: TOP, ..none }),
        Subject::Select => {
            held = kept(upload, none)?.0;
            selection = mixture(&held);
            (Start::Select(&selection), state)
        }
        Subject::Project => {
            let condition = Condition { mask: 1 | 1 << (test.qubits - 1), value: 1 };
            (Start::Project { states: kept(upload, none)?.0, condition, factor: 1.5 }, state)
        }
    };
    run(start, reads, false).map(flatten)
}

/// Rows of a norm near 1. No two probabilities of a row are close enough for rounding to change their order.
fn distinct_amplitudes(qubits: usize, batch: usize) -> Vec<C64> {
    let (golden, largest) = ((5f64.sqrt() - 1.0) / 2.0, (3.0 / (qubits as f64).exp2()).sqrt());
    let amplitude = |index| C64::from_polar(largest * (index as f64 * golden).fract(), index as f64);
    (0..batch << qubits).map(amplitude).collect()
}

/// Rows whose probabilities are multiples of `1 / DRAWS`, so that evenly spaced draws pick the same states in any
/// order of the basis. Some are neighbours, and some far apart.
fn few_outcomes(qubits: usize, batch: usize) -> Vec<C64> {
    let places = [0, qubits / 2, qubits - 2, qubits - 1].map(|qubit| qubit as u8);
    let mut amplitudes = vec![C64::ZERO; batch << qubits];
    for (sample, row) in (0u64..).zip(amplitudes.chunks_mut(1 << qubits)) {
        for outcome in 0..16 {
            let weight = 1 + (outcome + outcome / 4 + sample) % 4;
            row[move_bits(outcome, &places) as usize | 2] =
                C64::from_polar((weight as f64 / DRAWS as f64).sqrt(), outcome as f64);
        }
    }
    amplitudes
}

/// Each new row adds halves of two old rows and one basis state. Qubit 0 goes, the others move up by two in a
/// circle, and qubit 2 is new.
fn mixture(states: &States) -> Selection<'_> {
    let qubits = states.qubits as u8;
    let carried = (1..qubits).map(|qubit| (qubit, (qubit + 2) % qubits)).collect();
    let summands = (0..states.rows).flat_map(|row| {
        let own = Summand { source: 0, row, from: 0, to: (row as u64 & 1) << 2, factor: C64::new(0.6, -0.8) };
        let next = Summand { row: (row + 1) % states.rows, from: 1, factor: C64::new(-0.3, 0.4), ..own };
        [own, next, Summand { source: 1, row: 0, to: row as u64 % (1 << qubits), ..own }]
    });
    Selection {
        sources: vec![
            RowSource { states: Some(states), carried },
            RowSource { states: None, carried: Vec::new() },
        ],
        summands: summands.collect(),
        summands_in_a_row: 3,
    }
}

fn flatten(mut answer: Answer) -> Vec<f64> {
    let mut numbers: Vec<f64> = match answer.amplitudes {
        Amplitudes::F32(all) => all.iter().flat_map(|a| [a.re.into(), a.im.into()]).collect(),
        Amplitudes::F64(all) => all.iter().flat_map(|a| [a.re, a.im]).collect(),
    };
    answer.draws.chunks_mut(DRAWS).for_each(<[u64]>::sort_unstable);
    numbers.extend([answer.norms, answer.readout, answer.column_gradients].concat());
    numbers.extend(answer.initial_gradients.iter().flat_map(|a| [a.re, a.im]));
    numbers.extend(answer.draws.iter().map(|index| *index as f64));
    // The probabilities of a wide state are below the tolerance, and their roots are not.
    numbers.extend(answer.top.iter().flat_map(|(index, probability)| [*index as f64, probability.sqrt()]));
    numbers
}
