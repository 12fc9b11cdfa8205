//! Each rewrite by itself, on random circuits and on the cases in `tests/filetests/`.

mod files;
mod meaning;

use super::fuse::Fusion;
use super::known::KnownBits;
use super::monomials::Monomials;
use super::optimize;
use super::peephole::Peephole;
use super::schmidt::is_sparse;
use super::sink::{Collector, Sink, Verifier};
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Gate, Operator};
use crate::ir::elements::verify::Bounds;
use crate::ir::elements::{Element, ElementCircuit, parse};
use crate::ir::job::Job;
use crate::support::bits::low_bits;
use crate::support::error::{Error, Result};
use crate::support::linalg::Matrix;
use crate::testing::{Case, Random};

const REWRITES: [&str; 4] = ["known", "peephole", "monomials", "fuse"];

fn job(qubits: usize, initial: usize, columns: usize, gates: Vec<Gate>) -> Job {
    Job { qubits, initial, gates, columns: vec![true; columns], ..Job::clone(&Case::random(0, 1, 0).job) }
}

fn rewrite(name: &str, circuit: &ElementCircuit, allow_dense: bool) -> Result<ElementCircuit> {
    let ElementCircuit { qubits, initial, columns, .. } = *circuit;
    let mut collector = Collector::new(columns);
    let mut next =
        Verifier::after(name, Bounds { qubits, columns, is_unitary: !has_scale(circuit) }, &mut collector);
    next.push(Element::global_phase(circuit.global_phase.clone()), 0);
    let run = |sink: &mut dyn Sink| {
        circuit.elements.iter().for_each(|held| sink.push(held.element.clone(), held.gate));
        sink.finish()
    };
    match name {
        "known" => run(&mut KnownBits::new(!low_bits(initial), next)),
        "peephole" => run(&mut Peephole::new(qubits, 0, next)),
        "monomials" => run(&mut Monomials(next)),
        "fuse" => run(&mut Fusion::new(qubits, allow_dense, next)),
        _ => panic!("there is no rewrite `{name}`"),
    }?;
    Ok(collector.into_circuit(initial, circuit.wires.clone()))
}

#[test]
fn rewrites_in_any_order_keep_the_unitary_and_their_text_parses_back() {
    for seed in 0..300 {
        let mut random = Random::new(seed);
        let (qubits, columns) = (1 + random.below(4), random.pick(&[0, 3]));
        let job = job(qubits, random.below(qubits + 1), columns, random.gates(qubits, 12, columns));
        let expected = meaning::of_job(&job);
        let mut circuit = optimize(&job, false, true).unwrap();
        for _ in 0..4 {
            let name = random.pick(&REWRITES);
            let result = rewrite(name, &circuit, true).unwrap();
            let same = meaning::same(&meaning::of_circuit(&result), &expected);
            assert!(same, "seed {seed} changes the unitary:\nrewrites {name}\n{circuit}");
            assert_eq!(parse::circuit(&result.to_string()), result, "seed {seed}");
            circuit = result;
        }
    }
}

#[test]
fn blocks_that_others_follow_are_factored_and_keep_the_unitary() {
    for seed in 0..200 {
        let (mut random, qubits) = (Random::new(seed), 2 + seed as usize % 3);
        let job = job(qubits, qubits, 0, random.blocks(qubits, 10));
        let circuit = optimize(&job, true, true).unwrap();
        assert!(meaning::same(&meaning::of_circuit(&circuit), &meaning::of_job(&job)), "seed {seed}");
        let mut later = 0;
        for element in circuit.elements.iter().rev().map(|held| &held.element) {
            let Element::Dense(dense) = element else { panic!("seed {seed} has more than blocks") };
            let is_followed = element.qubits() & !later == 0;
            assert!(!is_followed || is_sparse(&dense.matrix) || dense.factors().is_some(), "seed {seed}");
            later |= element.qubits();
        }
    }
}

#[test]
fn a_sparse_unitary_rotates_only_the_levels_that_it_mixes() {
    for seed in 0..40 {
        let (mut random, qubits) = (Random::new(seed), 1 + seed as usize % 4);
        // One qubit's unitary on two levels, and then a shuffle of all.
        let (block, rows) = (random.unitary(1), random.qubits(1 << qubits, 1 << qubits));
        let matrix = Matrix::from_fn(1 << qubits, |row, column| match (rows[row] as usize, column) {
            at @ (0..2, 0..2) => block[at],
            (row, column) => f64::from(row == column).into(),
        });
        let gate = Gate::new(Operator::Unitary(matrix.into()), &[], &random.qubits(qubits, qubits));
        let job = job(qubits, qubits, 0, vec![gate]);
        let circuit = optimize(&job, false, false).unwrap();
        assert!(meaning::same(&meaning::of_circuit(&circuit), &meaning::of_job(&job)), "seed {seed}");
        let rotations = circuit.elements.iter().filter(|it| matches!(it.element, Element::Rotation { .. }));
        let mixes = block.entries.iter().all(|entry| entry.norm() > 0.0);
        assert_eq!(rotations.count(), usize::from(mixes), "seed {seed}\n{circuit}");
    }
}

fn internal(result: Result<ElementCircuit>) -> String {
    match result {
        Err(Error::Internal(message)) => message,
        other => panic!("expected an internal error, found {other:?}"),
    }
}

#[test]
fn the_first_rewrite_to_emit_a_fault_is_blamed() {
    let mut gate = Random::new(0).named("ry", &[0], 0);
    gate.angles[0] = Angle::Symbol(5);
    for simplify in [false, true] {
        assert_eq!(
            internal(optimize(&job(1, 1, 1, vec![gate.clone()]), simplify, true)),
            "the rewrite `decompose` made a bad circuit: a column is out of range in `rotation(a5) 0 @0`"
        );
    }
    // Each weight is finite, but their sum is not.
    let circuit = parse::circuit("qubits 1, columns 1\nphase(3e38 a0) if 0\nphase(3e38 a0) if 0");
    assert_eq!(
        internal(rewrite("peephole", &circuit, true)),
        "the rewrite `peephole` made a bad circuit: an angle is not finite in `phase(inf a0) if 0 @0`"
    );
}

fn has_scale(circuit: &ElementCircuit) -> bool {
    circuit.elements.iter().any(|sourced| matches!(sourced.element, Element::Scale { .. }))
}
