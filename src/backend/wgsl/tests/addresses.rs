//! How kernels touch memory, worked out from the addresses that they are given.

use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::backend::wgsl::bitwise::{Basis, combine};
use crate::backend::wgsl::limits::Geometry;
use crate::backend::wgsl::thread::{Address, ThreadCode};
use crate::backend::wgsl::values::Coefficients;
use crate::backend::wgsl::{Buffer, Chunk, KernelSet, Launch, Origin};
use crate::backend::{Reads, Rows, Step};
use crate::ir::job::Job;
use crate::support::bits::low_bits;
use crate::testing::{Case, Random, Shape};

const WARP: u64 = 32;
const BANKS: u64 = 32;

/// Random gates, and layers whose CX gates fold into the addresses.
fn jobs(qubits: usize, columns: usize) -> Vec<Job> {
    let job = |seed| {
        let mut job =
            (*Case::shaped(seed, Shape { qubits, gates: 150, batch: 1, columns, initial: 0 }).job).clone();
        let mut random = Random::new(seed);
        for _ in 0..seed * 3 {
            job.gates.extend((0..qubits as u32).map(|qubit| random.named("ry", &[qubit], columns)));
            let ring = |qubit| [qubit, (qubit + seed as u32) % qubits as u32];
            job.gates.extend((0..qubits as u32).map(|qubit| random.named("cx", &ring(qubit), 0)));
            job.gates.extend((0..seed).map(|_| random.one_of(&["cx", "ccx", "swap"], qubits, 0)));
        }
        Job { columns: vec![true; columns], ..job }
    };
    (0..3).map(job).collect()
}

fn sweeps((plan, geometry): &(Arc<Plan>, Geometry)) -> Vec<(Step, ThreadCode)> {
    let mut values = Coefficients::new(vec![false; plan.columns], geometry.precision);
    let undone = plan.first_backward_pass.unwrap_or(usize::MAX)..plan.passes.len();
    let passes = (0..plan.passes.len()).map(|index| (index, false)).chain(undone.map(|index| (index, true)));
    let pass_code = |(index, backward)| {
        let step = if backward { Step::BackwardPass(index) } else { Step::Pass(index) };
        (step, ThreadCode::new(plan, index, backward, geometry, &mut values))
    };
    passes.map(pass_code).collect()
}

/// For each register and each warp of one team, the bytes at which the warp's threads start to access.
fn accesses(address: &Address, team_bits: usize, geometry: &Geometry) -> Vec<Vec<u64>> {
    let tile = low_bits(address.who.len()) & 0x5_5555_5555 & !low_bits(team_bits);
    let byte = |register, member| {
        u64::from(address.offset(register) ^ combine(&address.who, tile | member)) * 2 * geometry.real_bytes()
    };
    let warps = |register| (0..1 << team_bits).step_by(WARP as usize).map(move |first| (register, first));
    let warps = (0..1 << address.registers.len()).flat_map(warps);
    warps
        .map(|(register, first)| (first..first + WARP).map(|member| byte(register, member)).collect())
        .collect()
}

/// The fewest bytes that a warp uses of any aligned 128 that it touches.
fn shortest_run(warp: &[u64], amplitude_bytes: u64) -> u64 {
    let mut lines = BTreeMap::<u64, BTreeSet<u64>>::new();
    warp.iter().for_each(|&byte| _ = lines.entry(byte / 128).or_default().insert(byte));
    lines.values().map(|line| line.len() as u64 * amplitude_bytes).min().unwrap()
}

/// The most words in one bank among the threads that are served together: 128 bytes' worth.
fn conflicts(warp: &[u64], amplitude_bytes: u64) -> usize {
    let worst = |threads: &[u64]| {
        let mut banks = BTreeMap::<u64, BTreeSet<u64>>::new();
        let words = threads.iter().flat_map(|byte| byte / 4..(byte + amplitude_bytes) / 4);
        words.for_each(|word| _ = banks.entry(word % BANKS).or_default().insert(word));
        banks.values().map(BTreeSet::len).max().unwrap()
    };
    warp.chunks((4 * BANKS / amplitude_bytes) as usize).map(worst).max().unwrap()
}

#[test]
fn the_measures_notice_strides() {
    let warp = |stride: u64| (0..WARP).map(|thread| thread * stride).collect::<Vec<_>>();
    assert_eq!([8, 16, 128].map(|stride| shortest_run(&warp(stride), 8)), [128, 64, 8]);
    assert_eq!([8, 16, 128].map(|stride| conflicts(&warp(stride), 8)), [1, 2, 16]);
}

#[test]
fn global_accesses_run_for_128_bytes_and_bank_conflicts_are_at_most_two_way() {
    let double = Settings { precision: Precision::F64, ..GENERATED };
    let variants = [(LARGE, GENERATED), (LARGE, TABLE), (LARGE, double), (Limits::WEBGPU, GENERATED)];
    for (job, (limits, settings)) in [0, 4]
        .into_iter()
        .flat_map(|columns| jobs(17, columns))
        .flat_map(|job| variants.map(|variant| (job.clone(), variant)))
    {
        let layout = planned(&job, &limits, &settings);
        let (geometry, amplitude_bytes) = (&layout.1, settings.precision.amplitude_bytes() as u64);
        for (step, pass_code) in sweeps(&layout) {
            let warps = |address| accesses(address, pass_code.tiling.team_bits, geometry);
            for warp in [&pass_code.load, &pass_code.store].into_iter().flat_map(warps) {
                assert!(shortest_run(&warp, amplitude_bytes) >= 128, "{step:?}, {settings:?}: {warp:?}");
            }
            for warp in pass_code.stages.iter().flat_map(|stage| warps(&stage.slots)) {
                assert!(conflicts(&warp, amplitude_bytes) <= 2, "{step:?}, {settings:?}: {warp:?}");
            }
        }

        // A measurement group's table has the offsets of eight registers, then the columns of `who`.
        let kernel_set =
            KernelSet::new(&layout.0, &limits, &settings, vec![false; job.columns.len()]).unwrap();
        let chunk = Chunk {
            kernel_set: &kernel_set,
            samples: 1,
            reads: Reads { readout: true, ..Reads::default() },
            origin: Origin::Host { shared: true },
            keeps_gradients: false,
        };
        for launch in chunk.forward().iter().filter(|launch| launch.kernel.name == "expect") {
            let columns = &kernel_set.table[launch.get("columns_at") as usize + 8..];
            let columns: Vec<u64> =
                columns.iter().map(|column| u64::from(column[0]) * amplitude_bytes).collect();
            let warp: Vec<u64> = (0..WARP).map(|member| combine(&columns, member)).collect();
            assert!(shortest_run(&warp, amplitude_bytes) >= 128, "{warp:?}");
        }
    }
}

/// The index in the whole state that a thread reaches, by the 32-bit arithmetic of `shaders/tile.wgsl`.
fn reached(launches: &[&Launch], address: &Address, tile: u32, member: u32, register: usize) -> u64 {
    let launch =
        launches.iter().find(|launch| (launch.get("first")..launch.get("end")).contains(&tile)).unwrap();
    let who = member | tile.checked_mul(1 << launch.get("team_bits")).unwrap();
    let (at, shard_bits) =
        (address.offset(register) ^ combine(&address.who, who.into()), launch.get("state_bits"));
    let Buffer::Psi(shard) = launch.buffers[(at >> shard_bits) as usize] else {
        panic!("{at} is past the bindings")
    };
    u64::from(shard) << shard_bits | u64::from(at) & low_bits(shard_bits as usize)
}

#[test]
fn plans_of_33_qubits_reach_every_amplitude_once_within_the_limits() {
    for (columns, settings) in [(0, GENERATED), (0, TABLE), (3, TABLE)] {
        let job = jobs(33, columns).swap_remove(1);
        let layout = planned(&job, &LARGE, &settings);
        let kernel_set = KernelSet::new(&layout.0, &LARGE, &settings, vec![false; columns]).unwrap();
        let reads = Reads { readout: true, cotangent: Some(Rows::NONE), top: 5, ..Reads::default() };
        let chunk = Chunk::single(&kernel_set, reads);
        let buffers: BTreeMap<Buffer, u64> = chunk.buffers().into_iter().collect();
        assert!(buffers.values().all(|bytes| *bytes <= LARGE.binding_bytes));
        assert_eq!(buffers.values().sum::<u64>() >> 30, if columns == 0 { 64 } else { 128 });

        let last_block = low_bits(33 - chunk.block_bits());
        assert_eq!(chunk.pick(&[last_block])[0].buffers[0], Buffer::Psi(63));
        assert_eq!(chunk.starts(&[last_block]), ((1u32 << 27) - (1 << chunk.block_bits())).to_le_bytes());

        let launches = [chunk.forward(), chunk.backward()].concat();
        for launch in &launches {
            assert!(
                launch.workgroups <= 65535
                    && launch.buffers.len() <= 8
                    && launch.work <= LARGE.submission_work
            );
            assert!(launch.buffers.iter().all(|buffer| buffers.contains_key(buffer)));
        }
        for (step, pass_code) in sweeps(&layout) {
            let own: Vec<&Launch> = launches
                .iter()
                .filter(|launch| launch.step == step && launch.kernel.name != "fold")
                .collect();
            let covered =
                own.iter().try_fold(0, |end, launch| (launch.get("first") == end).then(|| launch.get("end")));
            assert_eq!(covered, Some(1 << pass_code.tiling.outer_bits));

            // The map is affine, so it is one to one if its columns are independent.
            let (Step::Pass(index) | Step::BackwardPass(index)) = step else { unreachable!() };
            let live = layout.0.passes[index].live;
            for address in [&pass_code.load, &pass_code.store] {
                let tiles = (0..pass_code.tiling.outer_bits).map(|bit| (1 << bit, 0, 0));
                let members = (0..pass_code.tiling.team_bits).map(|bit| (0, 1 << bit, 0));
                let registers = (0..address.registers.len()).map(|bit| (0, 0, 1 << bit));
                let (mut span, origin) = (Basis::default(), reached(&own, address, 0, 0, 0));
                for (tile, member, register) in tiles.chain(members).chain(registers) {
                    assert!(span.extend(reached(&own, address, tile, member, register) ^ origin), "{step:?}");
                }
                assert!(span.pivots() == low_bits(live) && origin >> live == 0, "{step:?}");
            }
        }
    }
}
