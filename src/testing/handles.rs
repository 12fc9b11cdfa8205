//! Checks each way to start from a handle of states against plain arithmetic on the host.

use std::sync::Arc;

use super::{Case, Random, Shape, reference};
use crate::backend::{
    Amplitudes, Answer, Call, Executable, Reads, RowSource, Selection, Start, States, Summand,
};
use crate::ir::job::{Condition, Invariant, Job, Precision};
use crate::support::bits::{low_bits, move_bits};
use crate::support::linalg::C64;

type Compile<'a> = &'a dyn Fn(Arc<Job>, usize) -> Arc<dyn Executable>;

/// `compile` loads a job for a batch.
pub(crate) fn check_handles(compile: Compile<'_>, seed: u64, qubits: usize, precision: Precision) {
    let mut random = Random::new(seed);
    let tolerance = if precision == Precision::F32 { 1e-4 } else { 1e-9 };
    let case = |random: &mut Random| {
        let (batch, initial) = (random.pick(&[1, 2, 5, 16]), random.pick(&[0, qubits.min(2)]));
        Case::shaped(
            random.below(1 << 30) as u64,
            Shape { qubits, gates: 3 * qubits, batch, columns: 3, initial },
        )
    };
    let checker = Checker { compile, seed, tolerance };
    let cases = [case(&mut random), case(&mut random)];
    checker.gradients(&cases[0], &mut random);
    checker.selection(&cases, &mut random);
    checker.projection(&cases[1], &mut random);
}

struct Checker<'a> {
    compile: Compile<'a>,
    seed: u64,
    tolerance: f64,
}

fn run(
    executable: &dyn Executable,
    start: Start<'_>,
    batch: usize,
    columns: &[&[f64]],
    reads: Reads<'_>,
) -> Answer {
    executable.run(start, &Call { batch, columns, reads, keeps: false, monitor: &() }).unwrap()
}

fn keep(executable: &dyn Executable, case: &Case) -> States {
    let call = Call {
        batch: case.batch,
        columns: &case.column_slices(),
        reads: Reads::default(),
        keeps: true,
        monitor: &(),
    };
    executable.run(Start::Upload(case.initial_rows()), &call).unwrap().states.unwrap()
}

fn gradients(answer: &Answer) -> Vec<C64> {
    answer.column_gradients.iter().map(C64::from).chain(answer.initial_gradients.iter().copied()).collect()
}

impl Checker<'_> {
    fn assert_close(&self, what: &str, found: &[C64], expected: &[C64]) {
        let distance = found.iter().zip(expected).map(|(a, b)| (a - b).norm_sqr()).sum::<f64>().sqrt();
        let size = expected.iter().map(C64::norm_sqr).sum::<f64>().sqrt().max(1.0);
        let is_close = found.len() == expected.len() && distance <= self.tolerance * size;
        assert!(is_close, "seed {}: {what} off by {distance}", self.seed);
    }

    /// The amplitudes that a start gives a job without gates, which divides them by nothing.
    fn amplitudes(&self, start: Start<'_>, batch: usize, qubits: usize, initial: usize) -> Vec<C64> {
        let job = Job { qubits, initial, invariant: Invariant::None, ..Job::default() };
        let reads = Reads { state: true, ..Reads::default() };
        let answer = run(&*(self.compile)(Arc::new(job), batch), start, batch, &[], reads);
        let amplitudes: Vec<C64> = match answer.amplitudes {
            Amplitudes::F32(all) => all.iter().map(|it| C64::new(it.re.into(), it.im.into())).collect(),
            Amplitudes::F64(all) => all,
        };
        let norms =
            amplitudes.chunks(1 << qubits).map(|row| row.iter().map(C64::norm_sqr).sum::<f64>().into());
        self.assert_close(
            "the norms",
            &Vec::from_iter(answer.norms.iter().map(C64::from)),
            &Vec::from_iter(norms),
        );
        amplitudes
    }

    /// A case's kept states, and their amplitudes: the reference's, but for each row's global phase.
    fn kept(&self, case: &Case) -> (States, Vec<C64>) {
        let (states, qubits) = (keep(&*(self.compile)(case.job.clone(), case.batch), case), case.job.qubits);
        let rows = self.amplitudes(
            Start::Select(&Selection::copies(&states, 0..case.batch)),
            case.batch,
            qubits,
            qubits,
        );
        for (sample, row) in rows.chunks(1 << qubits).enumerate() {
            let expected =
                reference::state(&case.job, &case.column_values(sample), case.initial_rows().row(sample));
            let phase = C64::cis(row.iter().zip(&expected).map(|(a, b)| a * b.conj()).sum::<C64>().arg());
            self.assert_close("a kept state", row, &Vec::from_iter(expected.iter().map(|it| it * phase)));
        }
        (states, rows)
    }

    /// Saved states give the gradients that a call from the start gives, as copies and then in place.
    fn gradients(&self, case: &Case, random: &mut Random) {
        let executable = (self.compile)(case.job.clone(), case.batch);
        let states = keep(&*executable, case);

        let rows: Vec<usize> = (0..random.pick(&[1, 3, 16])).map(|_| random.below(case.batch)).collect();
        let column = |column: &Vec<f64>| rows.iter().map(|row| column[row % column.len()]).collect();
        let copied = Case {
            batch: rows.len(),
            columns: case.columns.iter().map(column).collect(),
            initial: rows.iter().flat_map(|row| case.initial_rows().row(*row)).copied().collect(),
            cotangent: rows.iter().flat_map(|row| case.cotangent_rows().row(*row)).copied().collect(),
            ..case.clone()
        };
        let check = |executable: &dyn Executable, start: Start<'_>, case: &Case| {
            let reads = Reads { cotangent: Some(case.cotangent_rows()), ..Reads::default() };
            let found = run(executable, start, case.batch, &case.column_slices(), reads);
            self.assert_close(
                "the gradients",
                &gradients(&found),
                &gradients(&case.run(executable, reads, &()).unwrap()),
            );
        };
        let copies = Selection::copies(&states, rows.iter().copied());
        check(&*(self.compile)(case.job.clone(), rows.len()), Start::ResumeCopies(&copies), &copied);
        check(&*executable, Start::Resume(states), case);
    }

    /// Sums of projected and reordered rows from two handles and from no state at all.
    fn selection(&self, cases: &[Case; 2], random: &mut Random) {
        let (old, kept) = (cases[0].job.qubits, cases.each_ref().map(|case| self.kept(case)));
        let new = 1 + random.below(old + 1);
        let mut sources: Vec<RowSource<'_>> = Vec::new();
        for (states, _) in &kept {
            let count = old.min(new).saturating_sub(random.below(3));
            let pairs = random.qubits(old, count).into_iter().zip(random.qubits(new, count));
            sources.push(RowSource {
                states: Some(states),
                carried: pairs.map(|(from, to)| (from as u8, to as u8)).collect(),
            });
        }
        sources.push(RowSource { states: None, carried: Vec::new() });

        let (batch, summands_in_a_row, qubits) =
            (random.pick(&[1, 3, 16]), random.pick(&[1, 3]), new + random.below(2));
        let (mut summands, mut expected) = (Vec::new(), vec![C64::ZERO; batch << qubits]);
        for place in 0..batch * summands_in_a_row {
            let source = random.below(sources.len());
            let (from, to): (Vec<u8>, Vec<u8>) = sources[source].carried.iter().copied().unzip();
            let (rows, width) = kept.get(source).map_or((&[C64::ONE][..], 0), |kept| (&kept.1, old));
            let summand = Summand {
                source,
                row: random.below(rows.len() >> width),
                from: random.below(1 << width) as u64 & !move_bits(low_bits(from.len()), &from),
                to: random.below(1 << new) as u64 & !move_bits(low_bits(to.len()), &to),
                factor: C64::new(random.signed(), random.signed()),
            };
            for index in 0..1 << from.len() {
                let amplitude =
                    rows[summand.row << width | (summand.from | move_bits(index, &from)) as usize];
                expected[(place / summands_in_a_row) << qubits
                    | (summand.to | move_bits(index, &to)) as usize] += summand.factor * amplitude;
            }
            summands.push(summand);
        }
        let selection = Selection { sources, summands, summands_in_a_row };
        self.assert_close(
            "the selection",
            &self.amplitudes(Start::Select(&selection), batch, qubits, new),
            &expected,
        );
    }

    fn projection(&self, case: &Case, random: &mut Random) {
        let ((states, rows), qubits) = (self.kept(case), case.job.qubits);
        let mask = (random.below(1 << qubits) & random.below(1 << qubits)) as u64;
        let (condition, factor) = (Condition { mask, value: mask & random.below(1 << qubits) as u64 }, 1.5);
        let mut expected = vec![C64::ZERO; rows.len()];
        for (index, amplitude) in (0u64..).zip(&rows) {
            let (row, position) =
                (index & !low_bits(qubits), move_bits(index & low_bits(qubits), &states.plan.layout));
            expected[(row | position) as usize] = amplitude * factor * f64::from(condition.holds(position));
        }
        let found = self.amplitudes(Start::Project { states, condition, factor }, case.batch, qubits, qubits);
        self.assert_close("the projection", &found, &expected);
    }
}
