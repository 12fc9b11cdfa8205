//! Whatever goes wrong, a run ends in the right answer or in a typed error, and the next one works.

use std::sync::atomic::Ordering;

use super::*;
use crate::backend::Rows;
use crate::backend::gpu::InjectedFault;
use crate::testing::check_reads;

const DRAWS: [f64; 4] = [0.125, 0.375, 0.625, 0.875];

fn everything(case: &Case) -> Reads<'_> {
    Reads { draws: Some(Rows { data: &DRAWS, width: DRAWS.len() }), top: 2, state: true, ..step(case) }
}

#[test]
fn each_allocation_can_fail() {
    let Some(adapter) = test_adapter() else { return };
    let adapter = with_tiles(adapter, 512);
    let device = adapter.opened().unwrap();
    for batch in [1, 5] {
        let case = training(7, batch);
        let (compiled, reads) = (adapter.compile(case.job.clone(), TABLE).unwrap(), everything(&case));
        let start = |fault| {
            crate::backend::gpu::stream::CommandStream::begin(device, 0, &()).unwrap().release();
            adapter.order_fault(fault);
        };
        start(None);
        check_reads(&*compiled, &case, Precision::F32, &[reads]);
        let allocations = device.faults.allocations.load(Ordering::Relaxed);
        assert!(allocations > 10);
        for failing in 0..allocations {
            start(Some(InjectedFault::Allocation(failing)));
            if batch == 1 {
                let error = run(&*compiled, &case, reads, &()).unwrap_err();
                assert!(matches!(error, Error::Memory { needed, .. } if needed > 16 << 7), "{error}");
            }
            // A larger batch goes on in smaller chunks.
            check_reads(&*compiled, &case, Precision::F32, &[reads]);
            assert!(device.faults.allocations.load(Ordering::Relaxed) > allocations);
        }
    }
}

#[test]
fn a_device_that_is_destroyed_or_skips_work_gives_an_error_and_is_replaced() {
    let Some(adapter) = test_adapter() else { return };
    let (adapter, case) = (with_tiles(adapter, 512), training(7, 2));
    let (compiled, reads) = (adapter.compile(case.job.clone(), TABLE).unwrap(), everything(&case));
    check_reads(&*compiled, &case, Precision::F32, &[reads]);
    adapter.order_fault(None);
    check_reads(&*compiled, &case, Precision::F32, &[reads]);
    let submissions = adapter.opened().unwrap().faults.submissions.load(Ordering::Relaxed);
    assert!(submissions > 2);
    for fault in [
        InjectedFault::Loss(0),
        InjectedFault::Loss(submissions - 1),
        InjectedFault::Silence(1),
        InjectedFault::Silence(submissions - 1),
    ] {
        adapter.order_fault(Some(fault));
        let error = run(&*compiled, &case, reads, &()).unwrap_err();
        assert!(matches!(&error, Error::Device(text) if text.contains("was lost")), "{fault:?}: {error}");
        assert!(!adapter.is_open());
        check_reads(&*compiled, &case, Precision::F32, &[reads]);
    }
}

#[test]
fn a_state_of_the_wrong_length_is_never_returned() {
    let Some(adapter) = test_adapter() else { return };
    let mut case = Case::shaped(1, Shape { qubits: 5, gates: 9, batch: 1, columns: 0, initial: 5 });
    // To the host this looks the same as a kernel that loses amplitudes.
    case.initial[..16].fill(crate::support::linalg::C64::ZERO);
    let (compiled, none) =
        (with_tiles(adapter, 512).compile(case.job.clone(), TABLE).unwrap(), Reads::default());
    for reads in [Reads { readout: true, ..none }, Reads { top: 1, ..none }, Reads { state: true, ..none }] {
        let error = run(&*compiled, &case, reads, &()).unwrap_err();
        assert!(matches!(&error, Error::Device(text) if text.contains("squared norm")), "{error}");
    }
}

#[test]
fn what_wgpu_refuses_or_panics_over_is_a_typed_error() {
    let Some(adapter) = test_adapter() else { return };
    let device = with_tiles(adapter, 512).opened().unwrap();
    let refusal = device.allocate(16, wgpu::BufferUsages::empty()).unwrap_err();
    assert!(matches!(&refusal, Error::Device(text) if text.contains("refused")), "{refusal}");
    assert!(!device.is_lost());
    let panic = device.guarded::<()>(|| std::panic::resume_unwind(Box::new("hung"))).unwrap_err();
    assert!(matches!(&panic, Error::Device(text) if text.contains("hung")), "{panic}");
    assert!(device.is_lost());
}

#[test]
fn a_state_that_cannot_fit_is_refused_before_any_allocation() {
    let Some(adapter) = test_adapter() else { return };
    let adapter = with_tiles(adapter, 32 << 10);
    adapter.order_fault(None);
    for qubits in [adapter.largest_circuit(Precision::F32, false) + 2, 50] {
        let case = Case::shaped(1, Shape { qubits, gates: 5, batch: 1, columns: 0, initial: 0 });
        let reads = Reads { readout: true, ..Reads::default() };
        let refusal = adapter
            .compile(case.job.clone(), TABLE)
            .and_then(|compiled| run(&*compiled, &case, reads, &()))
            .unwrap_err();
        assert!(matches!(refusal, Error::Memory { needed, .. } if needed >> qubits == 8), "{refusal}");
    }
    assert_eq!(adapter.opened().unwrap().faults.allocations.load(Ordering::Relaxed), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_forked_process_gets_errors_and_leaves_the_device_alone() {
    unsafe extern "C" {
        fn fork() -> i32;
        fn waitpid(child: i32, status: &mut i32, options: i32) -> i32;
        fn _exit(status: i32) -> !;
    }
    let Some(adapter) = test_adapter() else { return };
    let (adapter, case) = (with_tiles(adapter, 512), training(4, 2));
    let compiled = adapter.compile(case.job.clone(), TABLE).unwrap();
    check(&*compiled, &case, Precision::F32);
    // SAFETY: the child takes no lock but the allocator's, which the C library keeps sound across a fork.
    let child = unsafe { fork() };
    if child == 0 {
        let refused = matches!(run(&*compiled, &case, step(&case), &()), Err(Error::Device(_)));
        drop(compiled);
        let is_sound = refused && crate::backend::gpu::adapters().is_err() && !adapter.is_open();
        // SAFETY: ends the child without running the parent's exit handlers.
        unsafe { _exit(if is_sound { 0 } else { 1 }) };
    }
    let mut status = -1;
    // SAFETY: waits for the child that this test started.
    assert_eq!((unsafe { waitpid(child, &mut status, 0) }, status), (child, 0));
    check(&*compiled, &case, Precision::F32);
}
