//! Seeded random jobs on both tiers. A software driver compiles slowly, so generated kernels get fewer.

use super::*;
use crate::testing::Random;

fn random_jobs(
    adapter: &'static Adapter,
    settings: Settings,
    seeds: std::ops::Range<u64>,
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
    random_jobs(with_tiles(adapter, 512), GENERATED, 200..232, 8, 16);
}

#[test]
fn plain_kernels_match_the_reference() {
    let Some(adapter) = test_adapter() else { return };
    random_jobs(with_tiles(adapter, 512), Settings { optimize: false, ..TABLE }, 300..340, 8, 16);
}
