//! One call's use of a device: launches become short submissions, and nothing is read from work that
//! did not finish.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::adapter::GpuKind;
use super::clock::{self, Clock};
use super::constants;
use super::device::OpenDevice;
use super::outbox::{self, Outbox};
use super::pipelines::Pipeline;
use super::pool::Lease;
use super::workspace::Workspace;
use crate::backend::wgsl::{ALIGNMENT, Buffer, Launch, PARAMETER_BYTES, SHARED_VALUE_BYTES};
use crate::backend::{Monitor, Span, Step, Traffic};
use crate::support::error::Result;

/// Launches in one submission, besides its stamp. Metal loses the device at 4096 command buffers, and
/// a timed launch takes a few.
const MOST_LAUNCHES: usize = 511;
/// One submission runs while the next waits, so that the device is never idle and can soon be stopped.
const MOST_IN_FLIGHT: usize = 2;
/// What writes may take of an outbox. The rest is for one more padding, and the parameters of the launches.
const ROOM: u64 = outbox::BYTES - ALIGNMENT - (MOST_LAUNCHES as u64 + 1) * PARAMETER_BYTES;
/// The most bytes that are read from the device at a time.
const READ_BYTES: u64 = 32 << 20;
/// The staging buffer starts with the count of stamps, padded so that what follows stays aligned.
const STAMP_BYTES: u64 = 16;
/// How many times a stream that ends early waits for what it has submitted.
const LAST_WAITS: usize = 10;

/// A part of a buffer, and where it goes in [`Buffer::Staging`].
struct StagedPiece {
    /// Its buffer's place in the list to read.
    index: usize,
    buffer: Buffer,
    bytes: Range<u64>,
    to: u64,
}

/// A submission that has not been seen to end.
struct InFlight {
    index: wgpu::SubmissionIndex,
    /// The progress that its end stands for.
    done: f64,
    /// When the device was last idle, and the work from then to its end.
    since: Instant,
    work: u64,
}

pub(super) struct CommandStream<'a> {
    device: &'static OpenDevice,
    monitor: &'a dyn Monitor,
    workspace: Workspace,
    /// Whether every submission has been seen to finish.
    is_settled: bool,
    to_clear: Vec<(Buffer, u64)>,
    pending: Vec<(Launch, Arc<Pipeline>)>,
    pending_work: u64,
    outbox: Outbox,
    in_flight: VecDeque<InFlight>,
    clock: Option<Clock>,
    pub traffic: Traffic,
    /// Whether it has built kernels, which later calls need not.
    pub is_cold: bool,
    /// The share of the call that is done, the share that is submitted, and the share of a unit of work.
    done: f64,
    submitted: f64,
    share_of_work: f64,
}

impl<'a> CommandStream<'a> {
    /// Waits for the device's workspace. `job` tells whose buffers it leaves behind.
    pub fn begin(device: &'static OpenDevice, job: u64, monitor: &'a dyn Monitor) -> Result<Self> {
        let clock = monitor.is_profiling().then(|| Clock::new(device));
        let mut workspace = device.borrow_workspace(monitor)?;
        workspace.job = job;
        Ok(Self {
            device,
            monitor,
            workspace,
            is_settled: true,
            to_clear: Vec::new(),
            pending: Vec::new(),
            pending_work: 0,
            outbox: Outbox::default(),
            in_flight: VecDeque::new(),
            clock,
            traffic: Traffic::default(),
            is_cold: false,
            done: 0.0,
            submitted: 0.0,
            share_of_work: 0.0,
        })
    }

    pub fn device(&self) -> &'static OpenDevice {
        self.device
    }

    pub fn job(&self) -> u64 {
        self.workspace.job
    }

    /// These buffers, and the stream's own for reading up to `read` bytes at a time.
    pub fn needs(sizes: &[(Buffer, u64)], read: u64) -> Vec<(Buffer, u64)> {
        let own = [
            (Buffer::SharedValues, SHARED_VALUE_BYTES),
            (Buffer::Inputs, ROOM + SHARED_VALUE_BYTES),
            (Buffer::Parameters, constants::BYTES),
            (Buffer::Stamps, 4),
            (Buffer::Timestamps, clock::BYTES),
            (Buffer::Staging, STAMP_BYTES + read.clamp(clock::BYTES, READ_BYTES)),
        ];
        let outboxes = (0..MOST_IN_FLIGHT as u32).map(|number| (Buffer::Outbox(number), outbox::BYTES));
        let shared_by_jobs = |&(buffer, bytes): &(Buffer, u64)| match buffer {
            Buffer::Table => (buffer, bytes.max(constants::BYTES)),
            _ => (buffer, bytes),
        };
        sizes.iter().map(shared_by_jobs).chain(own).chain(outboxes).collect()
    }

    /// How many bytes [`Self::reserve`] would allocate.
    pub fn missing(&self, sizes: &[(Buffer, u64)], read: u64) -> u64 {
        self.workspace.missing(&Self::needs(sizes, read))
    }

    /// Lays as many of these buffers as one outbox holds side by side in [`Buffer::Inputs`], so that writing them
    /// in this order takes one copy. Kernels must only read them, and all earlier launches must have been submitted.
    pub fn pack(&mut self, sizes: &[(Buffer, u64)]) {
        self.workspace.parts.clear();
        let mut end = 0;
        for &(buffer, bytes) in sizes {
            if end + bytes <= ROOM {
                self.workspace.parts.insert(buffer, (Buffer::Inputs, end));
                end = (end + bytes).next_multiple_of(ALIGNMENT);
            }
        }
    }

    pub fn reserve(&mut self, sizes: &[(Buffer, u64)], read: u64) -> Result<()> {
        self.workspace.reserve(self.device, &Self::needs(sizes, read))
    }

    pub fn lease(&mut self, bytes: u64, stays: bool) -> Result<Lease> {
        self.workspace.lease(self.device, bytes, stays)
    }

    /// Says which buffers of states the next launches mean. All earlier launches must have been submitted.
    pub fn bind<'b>(&mut self, states: impl Iterator<Item = (Buffer, &'b Lease)>) {
        self.workspace.states.clear();
        self.workspace.states.extend(states.map(|(role, lease)| (role, lease.buffer().clone())));
    }

    /// Abandons the work so far, and frees every buffer.
    pub fn release(&mut self) {
        // A process that exits while a driver is at work can crash.
        (0..LAST_WAITS).any(|_| !matches!(self.device.has_ended(None), Ok(false)));
        self.to_clear.clear();
        self.pending.clear();
        self.in_flight.clear();
        self.clock = self.clock.take().map(|_| Clock::new(self.device));
        (self.pending_work, self.outbox, self.is_settled) = (0, Outbox::default(), true);
        self.workspace.empty(self.device);
    }

    /// Says that the next launches, with this much work, take the call through these shares of it.
    pub fn expect(&mut self, shares: Range<f64>, work: u64) {
        (self.done, self.submitted) = (self.done.max(shares.start), shares.start);
        self.share_of_work = (shares.end - shares.start) / work.max(1) as f64;
    }

    /// Lets the monitor show the progress, or stop the run.
    pub fn report(&self) -> Result<()> {
        self.monitor.progress(self.done.min(1.0))
    }

    /// Tells a profiling monitor of a step that the host has just finished.
    pub fn record(&self, step: Step, start: Instant, bytes: u64) {
        if self.clock.is_some() {
            self.monitor.record(Span::until_now(step, start, bytes));
        }
    }

    /// Builds the pipelines that these launches still lack.
    pub fn prepare<'b>(&mut self, launches: impl Iterator<Item = &'b Launch>) -> Result<()> {
        let (start, device) = (Instant::now(), self.device);
        let missing = device.pipelines.missing(launches.chain([&device.stamp]).map(|launch| &launch.kernel));
        if !missing.is_empty() {
            self.is_cold = true;
            device.pipelines.build_all(device, &missing, || self.report())?;
            self.record(Step::ShaderBuild, start, 0);
        }
        Ok(())
    }

    pub fn write(&mut self, buffer: Buffer, offset: u64, bytes: &[u8]) -> Result<()> {
        let (buffer, start) = self.workspace.place(buffer);
        for (piece, offset) in bytes.chunks(ROOM as usize).zip((start + offset..).step_by(ROOM as usize)) {
            // Writes happen at the start of the next submission, so earlier launches must go first.
            if !self.pending.is_empty() || self.outbox.len() + piece.len() as u64 > ROOM {
                self.submit(&[])?;
            }
            self.outbox.push(buffer, offset, piece);
        }
        self.traffic.uploaded_bytes += bytes.len() as u64;
        Ok(())
    }

    /// Says what [`Buffer::Table`] holds for the next launches, and sends it unless the device has it.
    pub fn use_table(&mut self, table: &[[u32; 4]]) -> Result<()> {
        let (size, mut is_new) = (self.workspace.get(Buffer::Table).size(), false);
        let tables = self.workspace.constants.entry(Buffer::Table).or_default();
        let offset = tables.place(&[table.as_flattened()], size, |_, _| is_new = true)[0];
        self.workspace.parts.insert(Buffer::Table, (Buffer::Table, offset));
        if is_new {
            self.write(Buffer::Table, 0, bytemuck::cast_slice(table))?;
        }
        Ok(())
    }

    /// Zeroes the start of these buffers before the launches that have not been submitted.
    pub fn clear(&mut self, sizes: Vec<(Buffer, u64)>) {
        self.to_clear.extend(sizes);
    }

    pub fn launch(&mut self, launches: Vec<Launch>) -> Result<()> {
        let device = self.device;
        for launch in launches {
            #[cfg(test)]
            let launch = device.faults.launch(launch);
            let pipeline = device.pipelines.get(device, &launch.kernel)?;
            // Software drivers compile a kernel when it first runs, which can take a second.
            let is_slow = device.kind == GpuKind::Software && !pipeline.has_run.swap(true, Ordering::Relaxed);
            let is_timed_apart = self.clock.as_ref().is_some_and(|clock| {
                !clock.is_on_device() && self.pending.last().is_some_and(|last| last.0.step != launch.step)
            });
            let is_full = self.pending.len() == MOST_LAUNCHES
                || self.pending_work + launch.work > device.submission_size.work();
            if !self.pending.is_empty() && (is_full || is_slow || is_timed_apart) {
                self.submit(&[])?;
            }
            self.pending_work += launch.work;
            self.pending.push((launch, pipeline));
        }
        Ok(())
    }

    /// Finishes the work so far, and returns the first bytes of these buffers.
    pub fn read(&mut self, sizes: &[(Buffer, u64)]) -> Result<Vec<Vec<u8>>> {
        let mut contents: Vec<Vec<u8>> =
            sizes.iter().map(|size| Vec::with_capacity(size.1 as usize)).collect();
        self.stream(sizes, |index, _, bytes| contents[index].extend_from_slice(bytes))?;
        Ok(contents)
    }

    /// Like [`Self::read`], but hands over pieces in order, each with its buffer's index and its offset.
    pub fn stream(&mut self, sizes: &[(Buffer, u64)], mut take: impl FnMut(usize, u64, &[u8])) -> Result<()> {
        let room = self.workspace.get(Buffer::Staging).size();
        let (mut transfers, mut to) = (Vec::new(), STAMP_BYTES);
        for (index, &(buffer, size)) in sizes.iter().enumerate() {
            let mut from = 0;
            while from < size {
                if to == room {
                    self.fetch(&std::mem::take(&mut transfers), &mut take)?;
                    to = STAMP_BYTES;
                }
                let length = (size - from).min(room - to);
                transfers.push(StagedPiece { index, buffer, bytes: from..from + length, to });
                (from, to) = (from + length, (to + length).next_multiple_of(STAMP_BYTES));
            }
        }
        self.fetch(&transfers, &mut take)
    }

    /// Hands the timings of the device's work to the monitor.
    pub fn report_timings(&mut self) -> Result<()> {
        // Without its clock, the stream does not time this read.
        let Some(mut clock) = self.clock.take_if(|clock| clock.used_bytes() > 0) else { return Ok(()) };
        let pending = (std::mem::take(&mut self.pending), std::mem::take(&mut self.pending_work));
        let ticks = self.read(&[(Buffer::Timestamps, clock.used_bytes())]);
        let spans = ticks.map(|ticks| clock.spans(self.device, &ticks[0]));
        ((self.pending, self.pending_work), self.clock) = (pending, Some(clock));
        spans?.into_iter().for_each(|span| self.monitor.record(span));
        Ok(())
    }

    fn fetch(&mut self, transfers: &[StagedPiece], take: &mut impl FnMut(usize, u64, &[u8])) -> Result<()> {
        let device = self.device;
        if self.clock.as_ref().is_some_and(|clock| !clock.is_on_device()) && !self.pending.is_empty() {
            self.submit(&[])?;
        }
        let stamps = StagedPiece { index: 0, buffer: Buffer::Stamps, bytes: 0..4, to: 0 };
        self.submit(&transfers.iter().chain([&stamps]).collect::<Vec<_>>())?;
        let length = transfers.last().map_or(STAMP_BYTES, |last| last.to + last.bytes.end - last.bytes.start);
        let (staging, range) =
            (self.workspace.get(Buffer::Staging).clone(), ..length.next_multiple_of(STAMP_BYTES));
        self.wait(0)?;
        self.map(&staging, wgpu::MapMode::Read, range.end)?;

        let start = Instant::now();
        let view = device.guarded(|| staging.get_mapped_range(range))?;
        let view = view.map_err(|_| device.lose("its results could not be read"))?;
        if view[..4] != self.workspace.stamps.to_le_bytes() {
            return Err(device.lose("it did not finish its work"));
        }
        for StagedPiece { index, bytes, to, .. } in transfers {
            take(*index, bytes.start, &view[*to as usize..][..(bytes.end - bytes.start) as usize]);
        }
        drop(view);
        device.guarded(|| staging.unmap())?;
        self.is_settled = true;
        self.traffic.downloaded_bytes += length;
        self.record(Step::ReadBack, start, length - STAMP_BYTES);
        Ok(())
    }

    /// Maps the start of a buffer that no submission in flight uses.
    fn map(&self, buffer: &wgpu::Buffer, mode: wgpu::MapMode, bytes: u64) -> Result<()> {
        let (device, mapped) = (self.device, Arc::new(OnceLock::new()));
        let report = mapped.clone();
        device.guarded(|| {
            buffer.map_async(mode, ..bytes, move |outcome| drop(report.set(outcome)));
            drop(device.raw.poll(wgpu::PollType::Poll));
        })?;
        while mapped.get().is_none() {
            device.has_ended(None)?;
            self.report()?;
        }
        Ok(())
    }

    /// Waits until no more than this many submissions are in flight.
    fn wait(&mut self, left: usize) -> Result<()> {
        while self.in_flight.len() > left {
            let InFlight { ref index, done, since, work } = self.in_flight[0];
            if self.device.has_ended(Some(index))? {
                self.device.submission_size.adapt(work, since.elapsed());
                self.done = self.done.max(done);
                self.in_flight.pop_front();
            }
            self.report()?;
        }
        Ok(())
    }

    /// Submits the writes, the clearing, the pending launches, a stamp and these transfers.
    fn submit(&mut self, transfers: &[&StagedPiece]) -> Result<()> {
        let device = self.device;
        if self.clock.as_ref().is_some_and(|clock| !clock.has_room(self.pending.len())) {
            self.report_timings()?;
        }
        self.wait(MOST_IN_FLIGHT - 1)?;
        self.is_settled = false;
        let mut launches = std::mem::take(&mut self.pending);
        let count = launches.len();
        launches.push((device.stamp.clone(), device.pipelines.get(device, &device.stamp.kernel)?));
        let parameters = self.place_parameters(&launches);
        let outbox =
            self.workspace.get(Buffer::Outbox(self.workspace.stamps % MOST_IN_FLIGHT as u32)).clone();
        if self.outbox.copies() > 0 {
            self.map(&outbox, wgpu::MapMode::Write, self.outbox.len())?;
        }
        #[cfg(test)]
        device.faults.uploads.fetch_add(self.outbox.copies(), Ordering::Relaxed);
        let start = Instant::now();
        let submission = device.guarded(|| {
            let commands = self.encode(&outbox, &launches, &parameters, transfers)?;
            #[cfg(test)]
            let commands = device.faults.submission(device, commands, count, !transfers.is_empty());
            device.queue.submit([commands])
        })?;
        let index = submission.ok_or_else(|| device.lose("it took no more work"))?;
        self.traffic.submissions += 1;
        self.workspace.stamps = self.workspace.stamps.wrapping_add(1);
        let work = std::mem::take(&mut self.pending_work);
        self.submitted += work as f64 * self.share_of_work;
        let (since, before) = self.in_flight.back().map_or((start, 0), |last| (last.since, last.work));
        self.in_flight.push_back(InFlight { index, done: self.submitted, since, work: before + work });
        if count > 0 && self.clock.as_ref().is_some_and(|clock| !clock.is_on_device()) {
            self.wait(0)?;
            self.record(launches[0].0.step, start, launches.iter().map(|launch| launch.0.bytes).sum());
        }
        Ok(())
    }

    /// Where each launch finds its parameters. Those that the device lacks join the outbox.
    fn place_parameters(&mut self, launches: &[(Launch, Arc<Pipeline>)]) -> Vec<u64> {
        let parameters: Vec<&[u32]> = launches.iter().map(|launch| &launch.0.parameters[..]).collect();
        let known = self.workspace.constants.entry(Buffer::Parameters).or_default();
        known.place(&parameters, constants::BYTES, |offset, words| {
            self.outbox.push(Buffer::Parameters, offset, bytemuck::cast_slice(words));
            self.traffic.uploaded_bytes += PARAMETER_BYTES;
        })
    }

    /// The last launch is the stamp.
    fn encode(
        &mut self,
        outbox: &wgpu::Buffer,
        launches: &[(Launch, Arc<Pipeline>)],
        parameters: &[u64],
        transfers: &[&StagedPiece],
    ) -> Option<wgpu::CommandBuffer> {
        let Self { device, workspace, clock, .. } = self;
        let mut encoder = device.raw.create_command_encoder(&Default::default());
        std::mem::take(&mut self.outbox).send(outbox, workspace, &mut encoder)?;
        for (buffer, bytes) in self.to_clear.drain(..) {
            encoder.clear_buffer(workspace.get(buffer), 0, Some(bytes));
        }
        // Timestamps belong to whole passes. Otherwise there is one, since Metal can hold only so many.
        let mut clock = clock.as_mut().filter(|clock| clock.is_on_device());
        let (is_timed, mut number) = (clock.is_some(), 0);
        let is_stamp = |launch: &Launch| Arc::ptr_eq(&launch.kernel, &device.stamp.kernel);
        for group in launches.chunk_by(|a, b| !is_timed || a.0.step == b.0.step && !is_stamp(&b.0)) {
            let timer = clock.as_mut().filter(|_| !is_stamp(&group[0].0));
            let timestamp_writes = timer.and_then(|clock| clock.time(group.iter().map(|launch| &launch.0)));
            let mut pass =
                encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
            for (launch, pipeline) in group {
                let offsets = [parameters[number] as u32, launch.shared_offset];
                pass.set_pipeline(&pipeline.raw);
                pass.set_bind_group(0, workspace.bind_group(device, pipeline, &launch.buffers), &offsets);
                pass.dispatch_workgroups(launch.workgroups, 1, 1);
                number += 1;
            }
        }
        if let Some(clock) = clock {
            clock.resolve(&mut encoder, workspace.get(Buffer::Timestamps));
        }
        for StagedPiece { buffer, bytes, to, .. } in transfers {
            let (from, staging) = (workspace.get(*buffer), workspace.get(Buffer::Staging));
            encoder.copy_buffer_to_buffer(from, bytes.start, staging, *to, bytes.end - bytes.start);
        }
        Some(encoder.finish())
    }
}

impl Drop for CommandStream<'_> {
    fn drop(&mut self) {
        if !self.is_settled || self.device.is_lost() {
            self.release();
        }
        if self.outbox.copies() > 0 {
            // Some of them may be among the writes that were never submitted.
            self.workspace.constants.clear();
        }
        self.workspace.states.clear();
        self.workspace.parts.clear();
        self.device.return_workspace(std::mem::take(&mut self.workspace));
    }
}
