//! Seeded random jobs on both tiers. A software driver compiles slowly, so generated kernels get fewer.

use std::ops::Range;

use super::*;
use crate::backend::Rows;
use crate::backend::cpu::{Cpu, CpuOptions};
use crate::ir::circuit::expr::Angle;
use crate::ir::job::{Job, ObservableTerm, Readout};
use crate::testing::{Random, check_handles, check_reads};

fn random_jobs(
    adapter: &'static Gpu,
    settings: Settings,
    seeds: Range<u64>,
    most_qubits: usize,
    most_gates: usize,
) {
    for seed in seeds {
        let gates = Random::new(seed).below(most_gates);
        verify(adapter, &Case::random(seed, 1 + seed as usize % most_qubits, gates), settings);
    }
}

#[test]
fn the_table_kernel_matches_the_reference_with_tiny_tiles() {
    let Some(adapter) = test_adapter() else { return };
    random_jobs(with_tiles(adapter, 512), TABLE, 0..180, 9, 40);
}

#[test]
fn generated_kernels_match_the_reference_with_tiny_tiles() {
    let Some(adapter) = test_adapter() else { return };
    random_jobs(with_tiles(adapter, 512), GENERATED, 200..224, 8, 16);
}

#[test]
fn gathered_phases_and_quarter_turns_match_the_reference() {
    let Some(adapter) = test_adapter() else { return };
    let names = ["h", "sx", "rx", "u3", "s", "sdg", "t", "rz", "cz", "cp", "rzz", "crx", "cx"];
    for (seed, symbols) in [(0, 0), (1, 0), (2, 0), (3, 3), (4, 3)] {
        let mut random = Random::new(seed);
        let gates = (0..48).map(|_| random.one_of(&names, 6, symbols)).collect();
        let (columns, readout) = (vec![true; symbols], random.readout(6));
        let job = Job { qubits: 6, initial: 6, gates, columns, readout, ..Job::default() };
        verify(with_tiles(adapter, 512), &Case::of_job(seed, job, 1), GENERATED);
    }
}

#[test]
fn factored_blocks_match_the_reference() {
    let Some(adapter) = test_adapter() else { return };
    for (seed, settings) in [(0, GENERATED), (1, GENERATED), (2, TABLE)] {
        let mut random = Random::new(seed);
        let gates = [vec![random.named("rx", &[0], 1)], random.blocks(6, 12)].concat();
        let job = Job { qubits: 6, gates, columns: vec![true], readout: random.readout(6), ..Job::default() };
        verify(with_tiles(adapter, 512), &Case::of_job(seed, job, 1), settings);
    }
}

/// Each would multiply the amplitudes by up to 10^12 while its cosine is left out.
#[test]
fn rotations_by_nearly_half_a_turn_do_not_overflow() {
    let Some(adapter) = test_adapter() else { return };
    let mut random = Random::new(6);
    let mut gates = Vec::new();
    for step in 0..70 {
        let (mut ry, qubit) = (random.named("ry", &[step % 5], 0), step % 5);
        ry.angles[0] = Angle::Constant(std::f64::consts::PI + random.pick(&[1e-12, -1e-7, 1e-4, -0.01, 2.0]));
        gates.extend([ry, random.named("ccx", &[qubit, (qubit + 2) % 5, (qubit + 3) % 5], 0)]);
    }
    let job = Job { qubits: 5, initial: 5, gates, readout: random.readout(5), ..Job::default() };
    verify(adapter, &Case::of_job(6, job, 1), GENERATED);
}

#[test]
fn plain_kernels_match_the_reference() {
    let Some(adapter) = test_adapter() else { return };
    random_jobs(with_tiles(adapter, 512), Settings { optimize: false, ..TABLE }, 300..340, 8, 16);
}

#[test]
fn double_precision_matches_the_reference() {
    let Some(adapter) = test_adapter() else { return };
    let double = |settings| Settings { precision: Precision::F64, ..settings };
    if !adapter.has_f64 {
        let refusal = adapter.compile(Case::random(0, 2, 2).job, double(TABLE)).err();
        return assert!(matches!(refusal, Some(Error::Device(text)) if text.contains("no f64")));
    }
    let adapter = with_tiles(adapter, 1024);
    random_jobs(adapter, double(TABLE), 400..432, 8, 30);
    random_jobs(adapter, double(Settings { optimize: false, ..TABLE }), 443..446, 8, 12);
    random_jobs(adapter, double(GENERATED), 452..455, 8, 12);
}

#[test]
fn full_tiles_match_the_reference_at_the_adapters_limits_and_checked_at_the_least() {
    let Some(adapter) = test_adapter() else { return };
    for (adapter, qubits) in [(adapter, 14), (adapter.twin(Limits::WEBGPU, true), 13)] {
        for columns in [0, 3] {
            let shape = Shape { qubits, gates: 60, batch: 2, columns, initial: 0 };
            verify(adapter, &Case::shaped(qubits as u64, shape), TABLE);
            verify(adapter, &Case::shaped(1, Shape { gates: 14, batch: 1, ..shape }), GENERATED);
        }
    }
}

#[test]
fn states_split_over_2_to_64_buffers_match_the_reference() {
    let Some(adapter) = test_adapter() else { return };
    let adapter = with_tiles(adapter, 256);
    for seed in 0..66 {
        let split = |settings| Settings { max_buffer: Some(8 << 5), ..settings };
        let settings = if seed % 11 == 0 { Settings { optimize: false, ..TABLE } } else { TABLE };
        verify(adapter, &Case::random(seed, 6 + seed as usize % 6, 24), split(settings));
        if seed % 13 == 0 {
            verify(adapter, &Case::random(seed, 6 + seed as usize % 6, 8), split(GENERATED));
        }
    }
}

#[test]
fn the_smallest_buffers_split_states_and_batches() {
    let Some(adapter) = test_adapter() else { return };
    random_jobs(adapter, Settings { max_buffer: Some(64), ..TABLE }, 500..528, 7, 16);
    let refusal =
        adapter.compile(Case::random(0, 5, 2).job, Settings { max_buffer: Some(63), ..TABLE }).err();
    assert!(matches!(refusal, Some(Error::Value(text)) if text.contains("at least 64 bytes")));
}

#[test]
fn launches_cut_short_by_the_watchdogs_budget_match_the_reference() {
    let Some(adapter) = test_adapter() else { return };
    let adapter = adapter.twin(Limits { workgroup_bytes: 512, submission_work: 1, ..adapter.limits }, false);
    for (seed, qubits, batch) in [(1, 10, 3), (2, 11, 1), (3, 4, 150), (4, 7, 21)] {
        verify(
            adapter,
            &Case::shaped(seed, Shape { qubits, gates: 20, batch, columns: 4, initial: 2 }),
            TABLE,
        );
    }
}

#[test]
fn a_batch_of_thousands_matches_the_reference() {
    let Some(adapter) = test_adapter() else { return };
    let mut case = training(3, 5000);
    case.columns =
        (1..=4).map(|column| (0..5000).map(|sample| f64::from(sample * column)).collect()).collect();
    let compiled = with_tiles(adapter, 512).compile(case.job.clone(), TABLE).unwrap();
    check_reads(&*compiled, &case, Precision::F32, &[Reads { state: true, ..step(&case) }]);
}

#[test]
fn thousands_of_terms_and_wide_marginals_share_few_sweeps() {
    let Some(adapter) = test_adapter() else { return };
    let (mut random, qubits) = (Random::new(5), 14);
    let pair = |random: &mut Random| random.qubits(qubits, 2).iter().fold(0, |mask, qubit| mask | 1 << qubit);
    let terms = (0..2000)
        .map(|_| ObservableTerm { x: pair(&mut random), z: pair(&mut random), ..ObservableTerm::default() })
        .collect();
    let marginals = vec![random.qubits(qubits, 5), random.qubits(qubits, qubits)];
    let mut job =
        (*Case::shaped(5, Shape { qubits, gates: 40, batch: 1, columns: 1, initial: 0 }).job).clone();
    (job.readout, job.columns) = (Readout { terms, marginals, entries: Vec::new() }, vec![true]);
    let plan = adapter.compile(job.clone().into(), TABLE).unwrap().plan().clone();
    assert!(crate::backend::wgsl::readout_sweeps(&plan, &adapter.limits, &TABLE, false).unwrap() <= 32);
    let case = Case::of_job(5, job, 1);
    let reads = Reads { readout: true, cotangent: Some(case.cotangent_rows()), ..Reads::default() };
    check_reads(&*adapter.compile(case.job.clone(), TABLE).unwrap(), &case, Precision::F32, &[reads]);
}

/// Some drivers end a thread's loops in silence, and checks keep them from being unrolled.
#[test]
fn the_longest_passes_run_to_their_end_with_checks_and_without() {
    let Some(adapter) = test_adapter() else { return };
    let mut job = (*training(6, 1).job).clone();
    let mut random = Random::new(8);
    job.gates = (0..1200).map(|_| random.one_of(&["ry", "rzz", "rzz", "cp", "crx"], 6, 4)).collect();
    let case = Case::of_job(8, job, 1);
    for checked in [false, true] {
        let compiled = adapter.twin(Limits::WEBGPU, checked).compile(case.job.clone(), TABLE).unwrap();
        check_reads(&*compiled, &case, Precision::F32, &[step(&case)]);
    }
}

#[test]
fn ten_thousand_gates_hold_the_stated_accuracy() {
    let Some(adapter) = test_adapter() else { return };
    let case = Case::shaped(9, Shape { qubits: 8, gates: 10_000, batch: 1, columns: 0, initial: 0 });
    let reads = Reads { readout: true, state: true, ..Reads::default() };
    check_reads(&*adapter.compile(case.job.clone(), TABLE).unwrap(), &case, Precision::F32, &[reads]);
}

/// The same layer again and again needs few kernels, and lets their rounding add up the most.
#[test]
fn ten_thousand_gates_hold_the_stated_accuracy_in_generated_kernels() {
    let Some(adapter) = test_adapter() else { return };
    for symbols in [6, 0] {
        let mut random = Random::new(3);
        let mut layer: Vec<_> = (0..4).map(|qubit| random.named("u3", &[qubit], symbols)).collect();
        layer.extend((0..4).map(|qubit| random.named("cz", &[qubit, (qubit + 1) % 4], 0)));
        let (gates, readout) = (layer.iter().cycle().take(10_000).cloned().collect(), random.readout(4));
        let job = Job { qubits: 4, gates, columns: vec![false; symbols], readout, ..Job::default() };
        let case = Case::of_job(3, job, 1);
        let compiled = with_tiles(adapter, 512).compile(case.job.clone(), GENERATED).unwrap();
        check_reads(&*compiled, &case, Precision::F32, &[Reads { readout: true, ..Reads::default() }]);
    }
}

#[test]
fn more_draws_than_one_lookup_holds_match_the_reference() {
    let Some(adapter) = test_adapter() else { return };
    let case = Case::shaped(2, Shape { qubits: 10, gates: 30, batch: 3, columns: 2, initial: 0 });
    let width = crate::backend::wgsl::MOST_LOOKUPS / 2;
    let draws: Vec<f64> = (0..width).map(|draw| (draw as f64 + 0.5) / width as f64).collect();
    let reads = Reads { draws: Some(Rows { data: &draws, width }), ..Reads::default() };
    check_reads(&*adapter.compile(case.job.clone(), TABLE).unwrap(), &case, Precision::F32, &[reads]);
}

#[test]
fn an_entangled_state_of_25_qubits_in_two_buffers_matches_the_cpu() {
    let Some(adapter) = test_adapter() else { return };
    let (mut random, qubits) = (Random::new(25), 25);
    let mut gates = vec![random.named("h", &[0], 0)];
    for qubit in 1..qubits {
        gates.extend([random.named("ry", &[qubit], 25), random.named("cx", &[qubit - 1, qubit], 0)]);
    }
    gates.push(random.named("crx", &[qubits - 1, 0], 25));
    let terms = [(0, 1 << 24), (1 << 24 | 1, 0), (3 << 23, 1 << 22), (1, 1 | 1 << 12)];
    let terms = terms.map(|(x, z)| ObservableTerm { x, z, ..ObservableTerm::default() }).to_vec();
    let readout = Readout { terms, marginals: vec![vec![24, 0]], entries: Vec::new() };
    let job = Job { qubits: 25, initial: 0, gates, columns: vec![false; 25], readout, ..Job::default() };
    let (case, reads) = (Case::of_job(25, job, 1), Reads { readout: true, state: true, ..Reads::default() });

    let gpu = adapter.compile(case.job.clone(), Settings { max_buffer: Some(128 << 20), ..TABLE }).unwrap();
    let cpu = Cpu::new(CpuOptions { precision: Precision::F32, threads: None, optimize: true });
    let (found, expected) = (
        run(&*gpu, &case, reads, &()).unwrap(),
        run(&*cpu.compile(&case.job, 1), &case, reads, &()).unwrap(),
    );
    assert!(found.readout.iter().zip(&expected.readout).all(|(a, b)| (a - b).abs() < 1e-5));
    let (Amplitudes::F32(found), Amplitudes::F32(expected)) = (found.amplitudes, expected.amplitudes) else {
        panic!("not f32")
    };
    assert_eq!((found.len(), expected.len()), (1 << 25, 1 << 25));
    assert!(
        found.iter().zip(&expected).map(|(a, b)| f64::from((a - b).norm_sqr())).sum::<f64>().sqrt() < 1e-5
    );
}

#[test]
fn handles_of_states_match_the_reference_on_both_tiers_and_over_many_buffers() {
    let Some(adapter) = test_adapter() else { return };
    let adapter = with_tiles(adapter, 512);
    let double =
        Settings { precision: if adapter.has_f64 { Precision::F64 } else { Precision::F32 }, ..TABLE };
    let split = Settings { max_buffer: Some(8 << 4), ..TABLE };
    let plain = Settings { optimize: false, ..TABLE };
    for (settings, seeds) in
        [(TABLE, 0..24), (split, 24..48), (plain, 48..54), (double, 54..58), (GENERATED, 58..62)]
    {
        for seed in seeds {
            let compile = |job, _| -> Arc<dyn Executable> { adapter.compile(job, settings).unwrap() };
            check_handles(&compile, seed, 1 + seed as usize % 8, settings.precision);
        }
    }
}
