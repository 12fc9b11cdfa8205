//! What tests need of a GPU: an adapter, private copies of it, and faults to order.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::adapter::{Gpu, adapters};
use super::device::OpenDevice;
use super::lock;
use crate::backend::wgsl::{Launch, Limits};

use crate::support::error::Result;

/// The best adapter. Without one a test is skipped, with a note, except in CI.
pub(crate) fn test_adapter() -> Option<&'static Gpu> {
    let adapter = adapters().expect("listing the adapters").first();
    if adapter.is_none() {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "CI needs a GPU adapter, such as lavapipe");
        // Written past the test harness, which hides the output of a test that passes.
        let test = std::thread::current().name().unwrap_or("a test").to_owned();
        let note = format!("skipped {test}: no GPU adapter\n");
        std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).expect("writing a note");
    }
    adapter
}

/// The numbers count from 0, from when the fault is ordered. Each strikes once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum InjectedFault {
    /// This allocation finds no memory.
    Allocation(usize),
    /// The device is destroyed just before this submission.
    Loss(usize),
    /// This submission reports success without having run.
    Silence(usize),
}

pub(crate) type LaunchFilter = fn(&Launch) -> bool;

#[derive(Default)]
pub(super) struct Faults {
    ordered: Mutex<Option<InjectedFault>>,
    broken: Mutex<Option<LaunchFilter>>,
    pub allocations: AtomicUsize,
    pub submissions: AtomicUsize,
    pub launches: AtomicUsize,
    pub reads: AtomicUsize,
    /// Copies from the host to the device.
    pub uploads: AtomicUsize,
    /// Pipelines that a call had to wait for.
    pub builds: AtomicUsize,
}

impl Faults {
    fn strikes(&self, fault: InjectedFault) -> bool {
        lock(&self.ordered).take_if(|ordered| *ordered == fault).is_some()
    }

    pub fn allocation(&self, device: &OpenDevice) -> Result<()> {
        let number = self.allocations.fetch_add(1, Ordering::Relaxed);
        if self.strikes(InjectedFault::Allocation(number)) { Err(device.exhausted()) } else { Ok(()) }
    }

    pub fn launch(&self, launch: Launch) -> Launch {
        let is_broken = lock(&self.broken).is_some_and(|is_broken| is_broken(&launch));
        Launch { workgroups: launch.workgroups.saturating_sub(is_broken.into()), ..launch }
    }

    pub fn submission(
        &self,
        device: &OpenDevice,
        commands: wgpu::CommandBuffer,
        launches: usize,
        reads: bool,
    ) -> wgpu::CommandBuffer {
        let number = self.submissions.fetch_add(1, Ordering::Relaxed);
        self.launches.fetch_add(launches, Ordering::Relaxed);
        self.reads.fetch_add(reads.into(), Ordering::Relaxed);
        if self.strikes(InjectedFault::Loss(number)) {
            device.raw.destroy();
        }
        if self.strikes(InjectedFault::Silence(number)) {
            return device.raw.create_command_encoder(&Default::default()).finish();
        }
        commands
    }
}

impl Gpu {
    /// The same adapter with a device of its own, which other tests do not see.
    pub fn twin(&self, limits: Limits, checked: bool) -> &'static Self {
        let mut twin = Self::new(self.raw.clone(), checked);
        twin.limits = limits;
        Box::leak(Box::new(twin))
    }

    pub fn submission_work(&self) -> u64 {
        self.opened().expect("opening the device").submission_size.work()
    }

    /// Makes these launches skip their last workgroup from now on, as if their kernel had been miscompiled.
    pub fn break_launches(&self, broken: Option<LaunchFilter>) {
        let device = self.opened().expect("opening the device");
        *lock(&device.faults.broken) = broken;
        // Results that earlier runs left in the buffers must not stand in for the missing ones.
        super::stream::CommandStream::begin(device, 0, &()).expect("the workspace").release();
    }

    /// Also starts the counts of allocations, submissions and the rest again.
    pub fn order_fault(&self, fault: Option<InjectedFault>) {
        let faults = &self.opened().expect("opening the device").faults;
        *lock(&faults.ordered) = fault;
        for count in [
            &faults.allocations,
            &faults.submissions,
            &faults.launches,
            &faults.reads,
            &faults.uploads,
            &faults.builds,
        ] {
            count.store(0, Ordering::Relaxed);
        }
    }
}
