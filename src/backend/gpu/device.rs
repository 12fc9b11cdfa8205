//! An open device, and the guard that turns everything that wgpu reports into typed errors.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use super::adapter::{Gpu, GpuKind};
use super::lock;
use super::pipelines::Pipelines;
use super::submission_size::SubmissionSize;
use super::workspace::Workspace;
use crate::backend::Monitor;
use crate::backend::wgsl::{self, Launch};
use crate::support::error::{Error, Result};

/// How long a thread waits before it asks its monitor whether to go on.
pub(super) const PATIENCE: Duration = Duration::from_millis(50);
/// Buffers larger than this together do not outlive the job that used them last.
pub(super) const KEPT_BYTES: u64 = 64 << 20;

pub(super) struct OpenDevice {
    pub name: String,
    pub raw: wgpu::Device,
    pub queue: wgpu::Queue,
    pub pipelines: Pipelines,
    pub kind: GpuKind,
    pub submission_size: SubmissionSize,
    pub queries: Option<wgpu::QuerySet>,
    /// Cleared once its timestamps have made no sense.
    pub has_timestamps: AtomicBool,
    pub stamp: Launch,
    #[cfg(test)]
    pub faults: super::faults::Faults,
    /// Why it can no longer be used.
    loss: Arc<OnceLock<String>>,
    /// Empty while a stream has it: calls take turns, as the device would make them anyway.
    workspace: Mutex<Option<Workspace>>,
    returned: Condvar,
    /// The pool: buffers for states that nothing holds.
    pub spare: Mutex<Vec<wgpu::Buffer>>,
    held_bytes: AtomicU64,
}

pub(super) fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no reason given")
}

impl OpenDevice {
    pub fn open(adapter: &Gpu, cache: Option<&Path>) -> Result<Self> {
        let optional = wgpu::Features::SHADER_F64
            | wgpu::Features::SUBGROUP
            | wgpu::Features::TIMESTAMP_QUERY
            | wgpu::Features::PIPELINE_CACHE;
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.raw.features() & optional,
            required_limits: adapter.raw.limits(),
            // The card is often shared with a training framework, so small jobs take small blocks.
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        let refused = |reason: &str| Error::Device(format!("{} could not be opened: {reason}", adapter.name));
        let (raw, queue) =
            catch_unwind(AssertUnwindSafe(|| pollster::block_on(adapter.raw.request_device(&descriptor))))
                .map_err(|panic| refused(panic_message(&*panic)))?
                .map_err(|error| refused(&error.to_string()))?;

        let loss = Arc::new(OnceLock::new());
        let (lost, uncaptured) = (loss.clone(), loss.clone());
        raw.set_device_lost_callback(move |reason, message| {
            lost.get_or_init(
                || if message.is_empty() { format!("{reason:?}").to_lowercase() } else { message },
            );
        });
        raw.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            uncaptured.get_or_init(|| error.to_string());
        }));
        Ok(Self {
            name: adapter.name.clone(),
            pipelines: Pipelines::new(&raw, adapter, cache),
            raw,
            queue,
            kind: adapter.kind,
            submission_size: SubmissionSize::new(adapter.limits.submission_work),
            queries: None,
            has_timestamps: AtomicBool::new(adapter.has_timestamps),
            stamp: wgsl::stamp(),
            #[cfg(test)]
            faults: Default::default(),
            loss,
            workspace: Mutex::new(Some(Workspace::default())),
            returned: Condvar::new(),
            spare: Mutex::default(),
            held_bytes: AtomicU64::new(0),
        })
    }

    pub fn is_lost(&self) -> bool {
        self.loss.get().is_some()
    }

    /// Gives the device up, so that the next run opens a new one.
    pub fn lose(&self, reason: &str) -> Error {
        let reason = self.loss.get_or_init(|| reason.to_owned());
        Error::Device(format!("{} was lost during the run: {reason}", self.name))
    }

    /// The error of an allocation that failed. The caller knows the sizes, and fills them in.
    pub fn exhausted(&self) -> Error {
        Error::Memory { what: "the run".to_owned(), device: self.name.clone(), needed: 0, available: 0 }
    }

    /// Makes calls to wgpu, which reports their errors on the side, or panics.
    pub fn guarded<T>(&self, calls: impl FnOnce() -> T) -> Result<T> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let internal = self.raw.push_error_scope(Internal);
            let invalid = self.raw.push_error_scope(Validation);
            let exhausted = self.raw.push_error_scope(OutOfMemory);
            let value = calls();
            (value, [exhausted, invalid, internal].map(|scope| pollster::block_on(scope.pop())))
        }));
        let (value, errors) = outcome.map_err(|panic| self.lose(panic_message(&*panic)))?;
        if let Some(reason) = self.loss.get() {
            return Err(self.lose(reason));
        }
        match errors.into_iter().flatten().next() {
            None => Ok(value),
            Some(wgpu::Error::OutOfMemory { .. }) => Err(self.exhausted()),
            Some(error) => {
                // A loss shows first as invalid objects, and is announced only when the device is polled.
                let wait = wgpu::PollType::Wait { submission_index: None, timeout: Some(10 * PATIENCE) };
                drop(catch_unwind(AssertUnwindSafe(|| self.raw.poll(wait))));
                Err(match self.loss.get() {
                    Some(reason) => self.lose(reason),
                    None => {
                        Error::Device(format!("{} refused the work: {}", self.name, error.to_string().trim()))
                    }
                })
            }
        }
    }

    pub fn allocate(&self, size: u64, usage: wgpu::BufferUsages) -> Result<wgpu::Buffer> {
        #[cfg(test)]
        self.faults.allocation(self)?;
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        self.guarded(|| self.raw.create_buffer(&descriptor))
    }

    /// Waits a short while for a submission, or for all, and says whether it has ended.
    pub fn has_ended(&self, submission: Option<&wgpu::SubmissionIndex>) -> Result<bool> {
        let wait = wgpu::PollType::Wait { submission_index: submission.cloned(), timeout: Some(PATIENCE) };
        match self.guarded(|| self.raw.poll(wait))? {
            Ok(_) => Ok(true),
            Err(wgpu::PollError::Timeout) => Ok(false),
            Err(error) => Err(self.lose(&error.to_string())),
        }
    }

    pub fn borrow_workspace(&self, monitor: &dyn Monitor) -> Result<Workspace> {
        loop {
            let waited =
                self.returned.wait_timeout_while(lock(&self.workspace), PATIENCE, |kept| kept.is_none());
            if let Some(workspace) = waited.unwrap_or_else(PoisonError::into_inner).0.take() {
                return Ok(workspace);
            }
            monitor.progress(0.0)?;
        }
    }

    pub fn return_workspace(&self, workspace: Workspace) {
        *lock(&self.workspace) = Some(workspace);
        self.returned.notify_one();
    }

    /// The size of the buffers that a call may reuse: the workspace's and the pool's.
    pub fn held_bytes(&self) -> u64 {
        self.held_bytes.load(Ordering::Relaxed) + super::pool::total(&lock(&self.spare))
    }

    pub fn set_held_bytes(&self, bytes: u64) {
        self.held_bytes.store(bytes, Ordering::Relaxed);
    }

    pub fn forget_job(&self, job: u64) {
        let mut kept = lock(&self.workspace);
        // The pool may hold the saved states of any job, so it is trimmed whichever job goes.
        let is_large = |kept: &&mut Workspace| {
            let spare = super::pool::total(&lock(&self.spare));
            spare > KEPT_BYTES || kept.job == job && self.held_bytes() > KEPT_BYTES
        };
        if let Some(workspace) = kept.as_mut().filter(is_large) {
            workspace.empty(self);
        }
    }
}
