//! Plans for random jobs and targets, carried out literally and compared with the reference.

use super::plan;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Gate, Operator};
use crate::ir::job::{Condition, Job, Readout};
use crate::ir::plan::{ControlledX, Op, PhaseTerm, Plan, Target, order};
use crate::support::bits::move_bits;
use crate::support::linalg::C64;
use crate::testing::noise::density_job;
use crate::testing::{Case, Random, reference};

/// Does what the documentation of a plan says, one amplitude at a time.
fn interpret(plan: &Plan, columns: &[f64], initial: &[C64]) -> Vec<C64> {
    let angle = |id: u32| plan.angles[id as usize].value.evaluate(|column| columns[column as usize]);
    let phases = |state: &mut [C64], terms: &[PhaseTerm], only: Condition| {
        for term in terms {
            let factor = plan.angles[term.angle as usize].kind.multiplier(angle(term.angle));
            let chosen = state
                .iter_mut()
                .zip(0..)
                .filter(|(_, index)| only.holds(*index) && term.support.holds(*index));
            chosen.for_each(|(amplitude, _)| *amplitude *= factor);
        }
    };
    let pairs = |length: usize, target: u8, controls: Condition| {
        let zeros =
            (0..length).filter(move |index| index >> target & 1 == 0 && controls.holds(*index as u64));
        zeros.map(move |zero| (zero, zero | 1 << target))
    };
    let cx = |state: &mut [C64], cx: &ControlledX| {
        pairs(state.len(), cx.target, cx.controls).for_each(|(zero, one)| state.swap(zero, one));
    };
    let mut state = if initial.is_empty() { vec![C64::ONE] } else { initial.to_vec() };
    for pass in &plan.passes {
        state.resize(1 << pass.live, C64::ZERO);
        for stage in &pass.stages {
            stage.moves.iter().for_each(|step| cx(&mut state, step));
            for op in &stage.ops {
                match op {
                    Op::ControlledX(step) => cx(&mut state, step),
                    Op::Phase(terms) => phases(&mut state, terms, Condition::ALWAYS),
                    Op::Rotation(rotation) => {
                        let upper = rotation.controls.and(Condition::ones(1 << rotation.target));
                        let (sin, cos) = (angle(rotation.angle) / 2.0).sin_cos();
                        phases(&mut state, &rotation.before, upper);
                        for (zero, one) in pairs(state.len(), rotation.target, rotation.controls) {
                            let (a0, a1) = (state[zero], state[one]);
                            (state[zero], state[one]) = (a0 * cos - a1 * sin, a0 * sin + a1 * cos);
                        }
                        phases(&mut state, &rotation.after, upper);
                    }
                    Op::Dense(dense) => {
                        for base in (0..state.len() as u64).filter(|index| index & op.targets() == 0) {
                            let places = [0, 1, 2, 3].map(|k| (base | move_bits(k, &dense.targets)) as usize);
                            let old = places.map(|place| state[place]);
                            for (place, row) in places.into_iter().zip(*dense.matrix) {
                                state[place] = row.iter().zip(old).map(|(entry, a)| entry * a).sum();
                            }
                        }
                    }
                }
            }
        }
        for (amplitude, index) in state.clone().into_iter().zip(0..) {
            state[move_bits(index, &pass.store) as usize] = amplitude;
        }
    }
    let stored = state.clone();
    order::to_qubit_order(plan, &mut state);
    assert!(stored.iter().zip(0..).all(|(a, index)| *a == state[order::qubit_index(plan, index) as usize]));
    let phase = C64::cis(plan.global_phase.evaluate(|column| columns[column as usize]));
    state.into_iter().map(|amplitude| amplitude * phase).collect()
}

fn random_target(random: &mut Random) -> Target {
    let lanes = random.pick(&[0, 0, 1, 2]);
    let run = lanes + random.below(3);
    let tile = run + 2 + random.below(3);
    Target {
        tile,
        run,
        lanes,
        stage: 2 + random.below(2),
        buffer: tile + random.pick(&[0, 1, 2, 30]),
        crossing: 1 + random.below(3),
        pass_length: random.pick(&[1, 5, 40, 1000]),
        grow_slowly: random.chance(0.5),
        patience: random.pick(&[0, 0, 10, 15, 20, 30]),
        spare_run: lanes == 0 && random.chance(0.7),
        optimize: random.chance(0.9),
    }
}

fn assert_faithful(case: &Case, target: &Target) {
    let plan =
        plan(&case.job, target).unwrap_or_else(|error| panic!("seed {}, {target:?}: {error}", case.seed));
    let (columns, initial) = (case.column_values(0), case.initial_rows().row(0));
    let (found, expected) =
        (interpret(&plan, &columns, initial), reference::state(&case.job, &columns, initial));
    let distance = found.iter().zip(&expected).map(|(a, b)| (a - b).norm()).fold(0.0, f64::max);
    assert!(distance < 1e-11, "seed {}, {target:?}: off by {distance}\n{plan}", case.seed);
    let mut gates: Vec<u32> = plan.passes.iter().flat_map(|pass| pass.gates.clone()).collect();
    gates.sort_unstable();
    assert!(gates.into_iter().eq(0..case.job.gates.len() as u32));
}

fn job(qubits: usize, initial: usize, gates: Vec<Gate>) -> Job {
    Job {
        elements: None,
        qubits,
        initial,
        gates,
        columns: vec![true; 3],
        invariant: Default::default(),
        initial_gradient: false,
        readout: Readout::default(),
    }
}

const WIDE: Target = Target {
    tile: 12,
    run: 4,
    lanes: 0,
    stage: 3,
    buffer: 27,
    crossing: 2,
    pass_length: 1000,
    grow_slowly: false,
    patience: 0,
    spare_run: true,
    optimize: true,
};

#[test]
fn plans_of_density_matrices_match_the_reference() {
    for seed in 0..150 {
        let (job, mut random) = (density_job(seed, 1 + seed as usize % 4).job, Random::new(seed));
        let (target, columns) =
            (random_target(&mut random), Vec::from_iter(job.columns.iter().map(|_| random.signed())));
        let plan = plan(&job, &target).unwrap_or_else(|error| panic!("seed {seed}, {target:?}: {error}"));
        let (found, expected) = (interpret(&plan, &columns, &[]), reference::state(&job, &columns, &[]));
        assert!(
            found.iter().zip(expected).all(|(a, b)| (a - b).norm() < 1e-10),
            "seed {seed}, {target:?}\n{plan}"
        );
    }
}

#[test]
fn plans_match_the_reference() {
    for seed in 0..1200 {
        let mut random = Random::new(seed);
        assert_faithful(
            &Case::random(seed, 1 + seed as usize % 9, random.below(60)),
            &random_target(&mut random),
        );
    }
}

#[test]
fn circuits_full_of_cancellations_match_the_reference() {
    let sets: [&[&str]; 4] = [
        &["cx", "cx", "x", "rz", "t", "cz"],
        &["h", "sx", "sxdg", "rz", "ry", "x", "cx"],
        &["cx", "ccx", "cp", "rzz", "h", "swap", "cry"],
        &["u3", "cx", "rxx", "ryy", "y"],
    ];
    for seed in 0..2000 {
        let mut random = Random::new(seed);
        let (qubits, symbols) = (1 + random.below(4), random.pick(&[0, 3]));
        let gates = (0..30).map(|_| random.one_of(sets[seed as usize % 4], qubits, symbols)).collect();
        let case = Case::of_job(seed, job(qubits, random.pick(&[0, qubits]), gates), 1);
        assert_faithful(&case, &random_target(&mut random));
    }
}

#[test]
fn a_circuit_longer_than_every_window_matches_the_reference() {
    assert_faithful(&Case::random(7, 6, 12_000), &Target { tile: 4, run: 2, ..WIDE });
}

/// The operations left of gates written as `name qubit...`, whose angles are all one symbol.
fn surviving(qubits: usize, text: &str) -> Vec<Op> {
    let gate = |line: &str| {
        let mut words = line.split_whitespace();
        let definition = crate::ir::gates::find(words.next().unwrap()).unwrap();
        let targets: Vec<u32> = words.map(|word| word.parse().unwrap()).collect();
        Gate::new(Operator::Standard(definition), &vec![Angle::Symbol(0); definition.angles], &targets)
    };
    let plan = plan(&job(qubits, qubits, text.split(';').map(gate).collect()), &WIDE).unwrap();
    let stages = plan.passes.into_iter().flat_map(|pass| pass.stages);
    stages.flat_map(|stage| stage.moves.into_iter().map(Op::ControlledX).chain(stage.ops)).collect()
}

#[test]
fn gates_cancel_merge_and_keep_their_structure() {
    assert!(surviving(3, "h 0; cx 0 1; t 0; ccx 0 2 1; cx 0 1; ccx 0 2 1; tdg 0; h 0; swap 1 2").is_empty());
    assert!(
        matches!(&surviving(3, "cx 0 1; cx 1 2; rz 2; cx 1 2; cx 0 1")[..], [Op::Phase(terms)] if terms.len() == 1)
    );
    assert!(matches!(surviving(1, "rz 0; sx 0; rz 0; sx 0; rz 0")[..], [Op::Rotation(_)]));
    let block = "cx 0 1; h 0; t 0; sx 0; sx 1; t 1; cx 0 1; sx 0; t 1; sx 1; cx 0 1; h 1";
    assert!(matches!(surviving(2, block)[..], [Op::Dense(_)]));
}

#[test]
fn looking_ahead_saves_passes() {
    let passes = |patience| -> usize {
        let jobs = (0..4).map(|seed| job(20, 0, Random::new(seed).blocks(20, 100)));
        jobs.map(|job| plan(&job, &Target { patience, ..WIDE }).unwrap().passes.len()).sum()
    };
    assert!(passes(8) < passes(-8));
}

#[test]
fn a_state_of_many_buffers_is_planned_without_being_allocated() {
    let gates = Random::new(1).gates(33, 400, 3);
    let plan = plan(&job(33, 0, gates), &WIDE).unwrap();
    let spanning = plan.passes.iter().filter(|pass| pass.tile >> WIDE.buffer != 0).count();
    assert!(0 < spanning && spanning < plan.passes.len());
}
