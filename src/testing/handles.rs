//! Checks each way to start from a handle of states against plain arithmetic on the host.

use std::sync::Arc;

use super::{Case, Random, Shape, reference};
use crate::backend::{
    Amplitudes, Answer, Call, Executable, Reads, RowSource, Rows, Selection, Start, States, Summand,
};
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Control, Gate, NonUnitary, Operator};
use crate::ir::gates;
use crate::ir::job::{Condition, Invariant, Job, Precision, Readout};
use crate::support::bits::{low_bits, move_bits, odd};
use crate::support::linalg::{C64, Matrix};

type Compile<'a> = &'a dyn Fn(Arc<Job>, usize) -> Arc<dyn Executable>;
/// States, and their amplitudes.
type Kept = (States, Vec<C64>);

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
    let kept = cases.each_ref().map(|case| checker.kept(case));
    (0..3).for_each(|_| checker.selection(&kept, &mut random));
    checker.projection(&cases[1], &mut random);
    checker.link(&kept, &mut random);
    checker.chain(qubits.min(5), &mut random);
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
    fn kept(&self, case: &Case) -> Kept {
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

    fn selection(&self, kept: &[Kept], random: &mut Random) {
        let (batch, new) = (random.pick(&[1, 3, 16]), 1 + random.below(kept[0].0.qubits + 1));
        let qubits = new + random.below(2);
        let (selection, rows) = random_selection(kept, batch, new, random);
        let mut expected = vec![C64::ZERO; batch << qubits];
        for (padded, row) in expected.chunks_mut(1 << qubits).zip(rows.chunks(1 << new)) {
            padded[..row.len()].copy_from_slice(row);
        }
        self.assert_close(
            "the selection",
            &self.amplitudes(Start::Select(&selection), batch, qubits, new),
            &expected,
        );
    }

    /// The rows that a call has kept, each times its factor and `unit`.
    fn true_rows(&self, answer: &Answer, unit: f64) -> Vec<C64> {
        let states = answer.states.as_ref().unwrap();
        let mut copies = Selection::copies(states, 0..states.rows);
        assert_eq!(answer.factors.len(), states.rows);
        copies
            .summands
            .iter_mut()
            .zip(&answer.factors)
            .for_each(|(copy, factor)| copy.factor = factor * unit);
        self.amplitudes(Start::Select(&copies), states.rows, states.qubits, states.qubits)
    }

    /// One link of a chain of calls on any vectors: selected rows go forwards, and selected gradients go back.
    fn link(&self, kept: &[Kept], random: &mut Random) {
        let case = link_case(if random.chance(0.1) { 0 } else { kept[0].0.qubits }, random);
        let (Case { job, batch, .. }, columns) = (&case, &case.column_slices());
        let executable = (self.compile)(job.clone(), *batch);
        let (start, initial) = random_selection(kept, *batch, job.initial, random);
        let initial = Rows { data: &initial, width: 1 << job.initial };
        let uploads = job.initial > 0 && random.chance(0.3);
        let call = |reads, keeps| {
            let start = if uploads { Start::Upload(initial) } else { Start::Select(&start) };
            executable.run(start, &Call { batch: *batch, columns, reads, keeps, monitor: &() }).unwrap()
        };
        let state = |sample| reference::state(job, &case.column_values(sample), initial.row(sample));
        let states: Vec<C64> = (0..*batch).flat_map(state).collect();
        let forward = call(Reads { readout: true, ..Reads::default() }, true);
        self.assert_close("the true states", &self.true_rows(&forward, 1.0), &states);

        // The gradient by the final states that a cotangent of the readout stands for.
        let pulled_back = |(sample, state): (usize, &[C64])| {
            weighted_readout_gradient(&job.readout, state, case.cotangent_rows().row(sample))
        };
        let pulled: Vec<C64> = states.chunks(1 << job.qubits).enumerate().flat_map(pulled_back).collect();
        let (mut seeds, seeded) = random_selection(kept, *batch, job.qubits, random);
        // Far beyond the range of `f32`.
        let size = random.pick(&[1.0, 1e-60, 1e60]);
        seeds.summands.iter_mut().for_each(|summand| summand.factor *= size);
        let none = Reads { readout: random.chance(0.5), ..Reads::default() };
        for (reads, finals, size) in [
            (Reads { cotangent: Some(case.cotangent_rows()), ..none }, pulled, 1.0),
            (Reads { cotangent_states: Some(&seeds), ..none }, seeded, size),
        ] {
            let (fetched, held) = (call(reads, false), call(reads, true));
            assert!(held.initial_gradients.is_empty() && fetched.states.is_none());
            assert_eq!(held.readout, fetched.readout);
            assert_eq!(held.column_gradients, fetched.column_gradients);
            let gradients = self.true_rows(&held, size.recip());
            let fetched_gradients = Vec::from_iter(fetched.initial_gradients.iter().map(|it| it / size));
            self.assert_close("the fetched gradients", &fetched_gradients, &gradients);

            let (sample, direction) = (random.below(*batch), random.amplitudes(job.initial));
            let (values, last) = (case.column_values(sample), &finals[sample << job.qubits..]);
            let moved = overlap(last, &reference::state(job, &values, &direction));
            let found = overlap(&gradients[sample << job.initial..], &direction);
            self.assert_close("a kept gradient", &[found], &[moved]);

            let (mut found, mut expected) = (Vec::new(), Vec::new());
            for column in (0..values.len()).filter(|column| job.columns[*column]) {
                let phase = &executable.plan().global_phase;
                let loss = |step: f64| {
                    let mut moved = values.clone();
                    moved[column] +=
                        if column == FACTOR_COLUMN { step.exp_m1() * values[column] } else { step };
                    let turn =
                        phase.evaluate(|at| values[at as usize]) - phase.evaluate(|at| moved[at as usize]);
                    (overlap(last, &reference::state(job, &moved, initial.row(sample))) * C64::cis(turn)).re
                };
                expected.push(reference::derivative(loss).into());
                found.push((held.column_gradients[sample * values.len() + column] / size).into());
            }
            self.assert_close("a link's gradients", &found, &expected);
        }
    }

    /// Many rounds, each of which keeps an unlikely result and scales the state up again. The gradient by the
    /// angle of each round is the same, so it must not fade on its way back.
    fn chain(&self, qubits: usize, random: &mut Random) {
        const ROUNDS: usize = 12;
        let (batch, last) = (random.pick(&[1, 8]), qubits - 1);
        let gates = vec![Gate::new(
            Operator::Standard(gates::find("ry").unwrap()),
            &[Angle::Symbol(0)],
            &[last as Qubit],
        )];
        let (columns, invariant) = (vec![true], Invariant::None);
        let job = Job {
            qubits,
            initial: last,
            gates,
            columns,
            initial_gradient: true,
            invariant,
            ..Job::default()
        };
        let executable = (self.compile)(Arc::new(job), batch);
        let angle: f64 = random.pick(&[5e-3, 1e-2 / 3.0]);
        let call = |start: Option<&Answer>, seeds: Option<&Selection<'_>>| {
            let start = scaled_rows(start, last, (1 << last, 0), (angle / 2.0).sin().recip(), batch);
            let reads = Reads { cotangent_states: seeds, ..Reads::default() };
            let call = Call { batch, columns: &[&[angle]], reads, keeps: true, monitor: &() };
            executable.run(Start::Select(&start), &call).unwrap()
        };
        let mut tape = vec![call(None, None)];
        (1..ROUNDS).for_each(|round| tape.push(call(Some(&tape[round - 1]), None)));
        let mut later = None;
        for round in (0..ROUNDS).rev() {
            let seeds = scaled_rows(later.as_ref(), last, (0, 1 << last), (angle / 2.0).sin().recip(), batch);
            let answer = call(tape[..round].last(), Some(&seeds));
            // The loss is the product of the sines of half the angles, over that of one sine more.
            let unit = 2.0 * (angle / 2.0).tan() * (angle / 2.0).sin();
            let found = Vec::from_iter(answer.column_gradients.iter().map(|it| C64::from(it * unit)));
            self.assert_close("a chain's gradients", &found, &vec![C64::ONE; batch]);
            later = Some(answer);
        }
    }

    fn projection(&self, case: &Case, random: &mut Random) {
        let ((states, rows), qubits) = (self.kept(case), case.job.qubits);
        let mask = (random.below(1 << qubits) & random.below(1 << qubits)) as u64;
        let (condition, factor) = (Condition { mask, value: mask & random.below(1 << qubits) as u64 }, 1.5);
        let mut expected = vec![C64::ZERO; rows.len()];
        for (index, amplitude) in (0u64..).zip(&rows) {
            let (row, position) =
                (index & !low_bits(qubits), move_bits(index & low_bits(qubits), states.layout()));
            expected[(row | position) as usize] = amplitude * factor * f64::from(condition.holds(position));
        }
        let found = self.amplitudes(Start::Project { states, condition, factor }, case.batch, qubits, qubits);
        self.assert_close("the projection", &found, &expected);
    }
}

/// Multiples of the true rows that a call has kept, or else of the number 1, with their first qubits carried over.
fn scaled_rows(
    kept: Option<&Answer>,
    carried: usize,
    (from, to): (u64, u64),
    factor: f64,
    batch: usize,
) -> Selection<'_> {
    let states = kept.and_then(|kept| kept.states.as_ref());
    let carried = states.iter().flat_map(|_| (0..carried as u8).map(|qubit| (qubit, qubit))).collect();
    let summand = |row| match kept {
        Some(kept) => Summand { source: 0, row, from, to, factor: kept.factors[row] * factor },
        None => Summand { source: 0, row: 0, from: 0, to, factor: factor.into() },
    };
    let summands = (0..batch).map(summand).collect();
    Selection { sources: vec![RowSource { states, carried }], summands, summands_in_a_row: 1 }
}

fn overlap(bra: &[C64], ket: &[C64]) -> C64 {
    bra.iter().zip(ket).map(|(bra, ket)| bra.conj() * ket).sum()
}

/// The gradient of a weighted readout by the amplitudes.
fn weighted_readout_gradient(readout: &Readout, state: &[C64], weights: &[f64]) -> Vec<C64> {
    let (mut gradient, mut weights) = (vec![C64::ZERO; state.len()], weights);
    for (term, weight) in readout.terms.iter().zip(weights.split_off(..readout.terms.len()).unwrap()) {
        let factor = C64::I.powu((term.x & term.z).count_ones()) * 2.0 * weight;
        for index in (0..state.len()).filter(|index| term.projector.holds(*index as u64)) {
            let sign = if odd(index as u64 & term.z) { -1.0 } else { 1.0 };
            gradient[index ^ term.x as usize] += factor * sign * state[index];
        }
    }
    for qubits in &readout.marginals {
        let own = weights.split_off(..1 << qubits.len()).unwrap();
        for (index, amplitude) in state.iter().enumerate() {
            gradient[index] += 2.0 * own[reference::gather(index, qubits)] * amplitude;
        }
    }
    readout.entries.iter().zip(weights).for_each(|(index, weight)| gradient[*index as usize] += weight);
    gradient
}

/// The column of a link's scales.
const FACTOR_COLUMN: usize = 2;

/// A job on any vectors, which may have gates that are not unitary, and any kind of readout.
fn link_case(qubits: usize, random: &mut Random) -> Case {
    let length = random.pick(&[0, 3, 3, 3]) * qubits;
    let mut gates = if length == 0 { Vec::new() } else { random.gates(qubits, length, FACTOR_COLUMN) };
    for _ in 0..random.pick(&[0, 0, 1, 4]).min(4 * qubits) {
        let qubit = random.below(qubits) as Qubit;
        let gate = match random.chance(0.5) {
            true => Gate::scale(Angle::Symbol(FACTOR_COLUMN as u32), &[Control { qubit, value: true }]),
            false => {
                let matrix = Matrix { size: 2, entries: random.amplitudes(2) };
                Gate::new(Operator::NonUnitary(NonUnitary::Matrix(matrix.into())), &[], &[qubit])
            }
        };
        gates.insert(random.below(gates.len() + 1), gate);
    }
    let readout = match random.below(4) {
        0 => Readout::default(),
        1 if qubits == 0 => Readout { entries: vec![0], ..Readout::default() },
        _ if qubits == 0 => Readout { terms: vec![Default::default()], ..Readout::default() },
        1 => Readout { entries: vec![low_bits(qubits), 0], ..Readout::default() },
        _ => random.readout(qubits),
    };
    let (initial, columns) =
        (random.below(qubits + 1), (0..=FACTOR_COLUMN).map(|_| random.chance(0.8)).collect());
    let job = Job {
        elements: None,
        qubits,
        initial,
        gates,
        columns,
        initial_gradient: true,
        readout,
        invariant: Invariant::None,
    };
    let batch = if qubits > 12 { 2 } else { random.pick(&[1, 3, 16, 30]) };
    let mut case = Case::of_job(random.below(1 << 30) as u64, job, batch);
    case.columns[FACTOR_COLUMN].iter_mut().for_each(|factor| *factor = 0.5 + random.unit());
    case
}

/// Sums of projected and reordered rows from handles and from no state at all, and their amplitudes.
fn random_selection<'a>(
    kept: &'a [Kept],
    batch: usize,
    new: usize,
    random: &mut Random,
) -> (Selection<'a>, Vec<C64>) {
    let mut sources: Vec<RowSource<'_>> = Vec::new();
    for (states, _) in kept {
        let old = states.qubits;
        let count = old.min(new).saturating_sub(random.pick(&[0, 0, 1, 2]));
        let (mut from, mut to) = (random.qubits(old, count), random.qubits(new, count));
        if random.chance(0.5) {
            // In the order of their positions, which lets a copy take long runs.
            from.sort_by_key(|qubit| states.layout()[*qubit as usize]);
            to.sort_unstable();
        }
        let carried = from.into_iter().zip(to).map(|(from, to)| (from as u8, to as u8)).collect();
        sources.push(RowSource { states: Some(states), carried });
    }
    sources.push(RowSource { states: None, carried: Vec::new() });

    // The rows of a block take neighbouring rows, or all the same one, in the same way.
    let (summands_in_a_row, block) = (random.pick(&[1, 1, 3]), random.pick(&[1, 1, 4, 16]));
    let (step, is_real, has_one_source) = (random.below(2), random.chance(0.5), random.chance(0.5));
    let (mut summands, mut expected) = (Vec::<Summand>::new(), vec![C64::ZERO; batch << new]);
    for place in 0..batch * summands_in_a_row {
        let row = place / summands_in_a_row;
        let leader = (row % block > 0).then(|| summands[place - summands_in_a_row]);
        let source = if has_one_source { 0 } else { random.below(sources.len()) };
        let source = leader.map_or(source, |leader| leader.source);
        let (from, to): (Vec<u8>, Vec<u8>) = sources[source].carried.iter().copied().unzip();
        let (rows, width) = kept.get(source).map_or((&[C64::ONE][..], 0), |kept| (&kept.1, kept.0.qubits));
        let factor = match random.below(8) {
            0 => C64::ZERO,
            1 => C64::ONE,
            _ => C64::new(random.signed(), if is_real { 0.0 } else { random.signed() }),
        };
        let summand = match leader {
            Some(leader) => Summand { row: (leader.row + step) % (rows.len() >> width), factor, ..leader },
            None => Summand {
                source,
                row: random.below(rows.len() >> width) / block * block,
                from: random.below(1 << width) as u64 & !move_bits(low_bits(from.len()), &from),
                to: random.below(1 << new) as u64 & !move_bits(low_bits(to.len()), &to),
                factor,
            },
        };
        for index in 0..1 << from.len() {
            let amplitude = rows[summand.row << width | (summand.from | move_bits(index, &from)) as usize];
            expected[row << new | (summand.to | move_bits(index, &to)) as usize] += factor * amplitude;
        }
        summands.push(summand);
    }
    (Selection { sources, summands, summands_in_a_row }, expected)
}
