//! Random jobs against the reference, on every instruction set that this processor has.

use std::cell::Cell;

use super::*;
use crate::backend::{Answer, Monitor, Reads, Rows, Start};
use crate::support::error::Error;
use crate::testing::{Case, Random, Shape, check, check_handles, check_reads, reference};

const OPTIONS: CpuOptions = CpuOptions { precision: Precision::F32, threads: Some(2), optimize: true };

impl Cpu {
    pub fn compile(&self, job: &Job, batch: usize) -> Arc<dyn Executable> {
        self.load(Arc::new(crate::compile::schedule::plan(job, &self.target(job, batch)).unwrap()))
    }
}

/// Every instruction set in both precisions.
pub(super) fn variants(caches: Caches) -> Vec<Cpu> {
    let both = |instructions: InstructionSet| {
        [Precision::F32, Precision::F64].map(|precision| Cpu {
            options: CpuOptions { precision, ..OPTIONS },
            instructions: instructions.clone(),
            caches,
        })
    };
    InstructionSet::available().into_iter().flat_map(both).collect()
}

/// So small that short circuits on a few qubits take many passes and stages.
fn tiny_caches(random: &mut Random) -> Caches {
    Caches {
        tile: random.pick(&[256, 512, 2048]),
        block: random.pick(&[128, 512]),
        run: random.pick(&[1, 128]),
    }
}

fn verify(cpu: &Cpu, case: &Case) {
    check(&*cpu.compile(&case.job, case.batch), case, cpu.options.precision);
}

fn run(cpu: &Cpu, case: &Case, reads: Reads<'_>, monitor: &dyn Monitor) -> Result<Answer> {
    case.run(&*cpu.compile(&case.job, case.batch), reads, monitor)
}

#[test]
fn random_jobs_match_the_reference_with_tiny_tiles() {
    for seed in 0..180 {
        let mut random = Random::new(seed);
        let case = Case::random(seed, 1 + seed as usize % 9, random.below(40));
        for mut cpu in variants(tiny_caches(&mut random)) {
            cpu.options.optimize = seed % 10 != 0;
            verify(&cpu, &case);
        }
    }
}

#[test]
fn batches_in_lanes_match_the_reference() {
    for seed in 0..48 {
        let mut random = Random::new(seed);
        let (qubits, batch) = (1 + seed as usize % 8, random.pick(&[7, 8, 16, 23, 50]));
        let shape = Shape { qubits, gates: 25, batch, columns: 4, initial: random.pick(&[0, 0, qubits]) };
        let caches = if seed % 3 == 0 { Caches::default() } else { tiny_caches(&mut random) };
        variants(caches).iter().for_each(|cpu| verify(cpu, &Case::shaped(seed, shape)));
    }
}

/// Their columns are angles and factors, and the gradient of a factor is that by its logarithm.
#[test]
fn jobs_of_density_matrices_match_the_reference() {
    for seed in 0..24 {
        let (density, mut random) =
            (crate::testing::noise::density_job(seed, 1 + seed as usize % 4), Random::new(seed));
        let (job, batch) = (&*density.job, random.pick(&[1, 16]));
        let columns = Vec::from_iter(job.columns.iter().map(|_| 0.5 + 0.5 * random.unit()));
        let weights = Vec::from_iter(job.readout.entries.iter().map(|_| random.signed()));
        let entries = |columns: &[f64]| {
            let state = reference::state(job, columns, &[]);
            Vec::from_iter(job.readout.entries.iter().map(|index| state[*index as usize].re))
        };
        let slope = |at: usize| {
            reference::derivative(|step| {
                let mut moved = columns.clone();
                moved[at] =
                    if density.columns[at].is_factor { moved[at] * step.exp() } else { moved[at] + step };
                entries(&moved).iter().zip(&weights).map(|(entry, weight)| entry * weight).sum()
            })
        };
        let wanted = Vec::from_iter((0..columns.len()).filter(|at| job.columns[*at]).take(3));
        let expected = [entries(&columns), wanted.iter().map(|at| slope(*at)).collect()].concat();
        for cpu in variants(tiny_caches(&mut random)) {
            let reads = Reads {
                readout: true,
                cotangent: Some(Rows { data: &weights, width: weights.len() }),
                ..Reads::default()
            };
            let call = Call {
                batch,
                columns: &Vec::from_iter(columns.chunks(1)),
                reads,
                keeps: false,
                monitor: &(),
            };
            let answer = cpu.compile(job, batch).run(Start::Upload(Rows::NONE), &call).unwrap();
            let gradients = wanted.iter().map(|at| &answer.column_gradients[*at]);
            let found = answer.readout[..weights.len()].iter().chain(gradients);
            let tolerance = if cpu.options.precision == Precision::F32 { 1e-4 } else { 1e-9 };
            assert!(
                found.zip(&expected).all(|(a, b)| (a - b).abs() < tolerance),
                "seed {seed}, {}",
                cpu.name()
            );
        }
    }
}

#[test]
fn larger_states_match_the_reference() {
    for (seed, qubits, columns) in [(1, 11, 3), (2, 12, 2), (3, 13, 1), (4, 15, 0), (5, 17, 0), (6, 16, 2)] {
        let case = Case::shaped(seed, Shape { qubits, gates: 70, batch: 1, columns, initial: 0 });
        verify(&Cpu::new(OPTIONS), &case);
    }
}

/// Layers of rotations fill the widest kernels, and turns near a half drive the scale to its limit.
#[test]
fn layered_circuits_match_the_reference() {
    for seed in 0..16 {
        let (mut random, qubits) = (Random::new(seed), 7 + seed as usize % 3);
        let mut job = (*Case::shaped(
            seed,
            Shape { qubits, gates: 0, batch: 1, columns: seed as usize % 2 * 3, initial: 0 },
        )
        .job)
            .clone();
        for _ in 0..5 {
            let (rotation, symbols) = (random.pick(&["ry", "rx", "rot", "h"]), job.columns.len());
            job.gates.extend((0..qubits as u32).map(|qubit| random.named(rotation, &[qubit], symbols)));
            job.gates.extend((0..qubits).map(|_| random.one_of(&["cx", "cz", "rzz"], qubits, symbols)));
        }
        let case = Case::of_job(seed, job, random.pick(&[1, 8]));
        variants(Caches::default()).iter().for_each(|cpu| verify(cpu, &case));
    }
}

/// The rotation in front makes the adjoint method undo the blocks.
#[test]
fn dense_blocks_on_and_off_the_lanes_match_the_reference() {
    for seed in 0..24 {
        let (mut random, qubits) = (Random::new(seed), 2 + seed as usize % 8);
        let gates = [vec![random.named("rx", &[0], 1)], random.blocks(qubits, 40)].concat();
        let job =
            Job { qubits, gates, columns: vec![true], readout: random.readout(qubits), ..Job::default() };
        let case = Case::of_job(seed, job, random.pick(&[1, 1, 16]));
        let caches = if seed % 3 == 0 { Caches::default() } else { tiny_caches(&mut random) };
        variants(caches).iter().for_each(|cpu| verify(cpu, &case));
    }
}

#[test]
fn ten_thousand_gates_hold_the_stated_accuracy() {
    let case = Case::shaped(9, Shape { qubits: 8, gates: 10_000, batch: 1, columns: 0, initial: 0 });
    for cpu in variants(Caches::default()) {
        let reads = Reads { readout: true, state: true, ..Reads::default() };
        check_reads(&*cpu.compile(&case.job, case.batch), &case, cpu.options.precision, &[reads]);
    }
}

#[test]
fn results_do_not_depend_on_the_threads() {
    for batch in [1, 3, 40] {
        let case = Case::shaped(3, Shape { qubits: 13, gates: 80, batch, columns: 5, initial: 0 });
        let reads = Reads { readout: true, cotangent: Some(case.cotangent_rows()), ..Reads::default() };
        let answers = [1, 2, 5].map(|threads| {
            let mut cpu = Cpu::new(CpuOptions { threads: Some(threads), ..OPTIONS });
            cpu.caches.tile = 8 << 10;
            let answer = run(&cpu, &case, reads, &()).unwrap();
            (answer.readout, answer.column_gradients)
        });
        assert!(answers[0].1.iter().any(|gradient| *gradient != 0.0));
        assert!(answers.iter().all(|answer| *answer == answers[0]));
    }
}

#[test]
fn a_state_that_cannot_fit_is_refused_with_its_size() {
    let case = Case::shaped(1, Shape { qubits: 50, gates: 5, batch: 1, columns: 0, initial: 0 });
    let refusal = run(&Cpu::new(OPTIONS), &case, Reads::default(), &()).unwrap_err();
    assert!(matches!(refusal, Error::Memory { needed, .. } if needed == 8 << 50), "{refusal}");
}

#[test]
fn a_monitor_stops_a_long_run() {
    struct Impatient(Cell<bool>);
    impl Monitor for Impatient {
        fn progress(&self, done: f64) -> Result<()> {
            self.0.set(done < 1.0);
            Err(Error::Interrupted)
        }
    }
    let case = Case::shaped(2, Shape { qubits: 22, gates: 5000, batch: 1, columns: 0, initial: 0 });
    let monitor = Impatient(Cell::new(false));
    assert!(matches!(run(&Cpu::new(OPTIONS), &case, Reads::default(), &monitor), Err(Error::Interrupted)));
    assert!(monitor.0.get());
}

#[test]
fn handles_of_states_match_the_reference() {
    for seed in 0..60 {
        for mut cpu in variants(tiny_caches(&mut Random::new(seed))) {
            cpu.options.optimize = seed % 7 != 0;
            check_handles(
                &|job, batch| cpu.compile(&job, batch),
                seed,
                1 + seed as usize % 10,
                cpu.options.precision,
            );
        }
    }
    // Large enough for threads to share one row.
    let cpu = Cpu::new(OPTIONS);
    check_handles(&|job, batch| cpu.compile(&job, batch), 5, 18, Precision::F32);
}
