//! The sums that a last pass takes, and those by subgroups.

use std::collections::BTreeSet;

use super::*;
use crate::backend::wgsl::{Buffer, Chunk, KernelSet, Launch};
use crate::backend::{Rows, Step};
use crate::ir::job::{ObservableTerm, Readout};
use crate::testing::{Random, check_reads};

/// A job that touches every qubit and ends in CX gates, which fold into the addresses of the last pass.
fn entangled(seed: u64, qubits: usize, columns: usize) -> Job {
    let mut random = Random::new(seed);
    let mut gates: Vec<_> = (0..qubits as u32).map(|qubit| random.named("ry", &[qubit], columns)).collect();
    if qubits > 1 {
        gates.extend((0..qubits).map(|_| random.one_of(&["crx", "cp", "cx"], qubits, columns)));
        gates.extend((0..seed % 4).map(|_| random.one_of(&["cx", "x"], qubits, 0)));
    }
    Job { qubits, gates, columns: vec![true; columns], ..Job::default() }
}

/// Checks a call against the reference, and returns the launches with which it goes forwards.
fn checked(adapter: &'static Gpu, case: &Case, settings: Settings, reads: Reads<'_>) -> Vec<Launch> {
    let compiled = adapter.compile(case.job.clone(), settings).unwrap();
    check_reads(&*compiled, case, settings.precision, &[reads]);
    let varying = vec![true; case.columns.len()];
    let kernel_set = &KernelSet::new(compiled.plan(), &adapter.limits, &settings, varying).unwrap();
    Chunk::single(kernel_set, reads).forward()
}

fn sweeps_apart(launches: &[Launch]) -> bool {
    launches.iter().any(|launch| launch.step == Step::Readout)
}

#[test]
fn the_last_pass_sums_the_terms_within_its_tile() {
    let Some(adapter) = test_adapter() else { return };
    let (tiny, mut bindings) = (with_tiles(adapter, 512), BTreeSet::new());
    let split = |settings| Settings { max_buffer: Some(8 << 6), ..settings };
    let variants = [(tiny, TABLE, 0..20), (tiny, split(TABLE), 20..60), (tiny, split(GENERATED), 66..70)];
    for (adapter, settings, seeds) in variants.into_iter().chain([(adapter, GENERATED, 73..74)]) {
        for seed in seeds {
            let qubits = if seed == 73 { 13 } else { 1 + seed as usize % 10 };
            let (mut job, mut random) =
                (entangled(seed, qubits, 2 * (seed as usize / 2 % 2)), Random::new(seed));
            let plan = adapter.compile(job.clone().into(), settings).unwrap().plan().clone();
            let tile = plan.passes[plan.passes.len() - 1].tile;
            let inside = (0..qubits).fold(0, |mask, qubit| mask | (tile >> plan.layout[qubit] & 1) << qubit);
            job.readout =
                Readout { marginals: vec![random.qubits(qubits, qubits.min(3))], ..Readout::default() };
            for number in 0..40 {
                let [x, z] = [0; 2].map(|_| random.below(1 << qubits) as u64);
                let x = if number < 12 { 0 } else { x & inside };
                job.readout.terms.push(ObservableTerm { x, z, ..ObservableTerm::default() });
            }
            let case = Case::of_job(seed, job, 3);
            let reads = Reads {
                cotangent: step(&case).cotangent.filter(|_| case.job.wants_gradients()),
                ..step(&case)
            };
            let launches = checked(adapter, &case, settings, reads);
            assert!(!sweeps_apart(&launches), "seed {seed}");
            let last = launches.iter().rfind(|launch| launch.kernel.name != "fold").unwrap();
            bindings.insert(last.buffers.iter().filter(|buffer| matches!(buffer, Buffer::Psi(_))).count());
        }
    }
    assert_eq!(Vec::from_iter(bindings), [1, 2, 4]);
}

#[test]
fn the_last_pass_sums_the_blocks_for_draws() {
    let Some(adapter) = test_adapter() else { return };
    let width = 1 << 16;
    let draws: Vec<f64> = (0..width).map(|draw| (draw as f64 + 0.5) / width as f64).collect();
    let reads = Reads { draws: Some(Rows { data: &draws, width }), ..Reads::default() };
    let (tiny, small) = (with_tiles(adapter, 512), with_tiles(adapter, 8 << 10));
    let split = Settings { max_buffer: Some(8 << 7), ..TABLE };
    for (adapter, settings, sizes) in [
        (tiny, TABLE, &[1, 2, 5, 6, 7, 9][..]),
        (tiny, GENERATED, &[2, 8]),
        (tiny, split, &[8, 9, 10]),
        (small, TABLE, &[9, 10, 11, 12, 11, 12]),
        (small, GENERATED, &[12, 11]),
        (adapter, GENERATED, &[13]),
    ] {
        let fuses = |(seed, &qubits): (u64, &usize)| {
            // Where the high qubits come from the host and stay idle, the tile keeps within one buffer.
            let (busy, initial) = if seed % 3 == 2 { (qubits.min(6), qubits) } else { (qubits, 0) };
            let case = Case::of_job(seed, Job { qubits, initial, ..entangled(seed, busy, 0) }, 2);
            !sweeps_apart(&checked(adapter, &case, settings, reads))
        };
        // A tile that crosses buffers, or that cannot be cut as finely as so many draws need, leaves a sweep.
        assert!(
            (0..).zip(sizes).map(fuses).collect::<BTreeSet<_>>().contains(&true),
            "{settings:?}, {sizes:?}"
        );
    }
}

#[test]
fn sums_match_the_reference_with_subgroups_and_without() {
    let Some(adapter) = test_adapter() else { return };
    // The workgroups are smaller than most subgroups, and larger than any.
    for (adapter, qubits) in [(with_tiles(adapter, 256), 7), (adapter, 13)] {
        let mut job = entangled(1, qubits, 3);
        job.readout.terms = (0..37)
            .map(|at| ObservableTerm { x: 1 << (at % qubits), z: at as u64, ..Default::default() })
            .collect();
        let case = Case::of_job(1, job, 2);
        for (settings, subgroups) in [(TABLE, false), (TABLE, true), (GENERATED, false), (GENERATED, true)] {
            let launches = checked(adapter, &case, Settings { subgroups, ..settings }, step(&case));
            let uses_them = launches.iter().any(|launch| launch.kernel.uses_subgroups);
            assert_eq!(uses_them, subgroups && adapter.limits.subgroups);
        }
    }
}
