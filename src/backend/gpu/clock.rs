//! Times the steps of a profiled run with the device's own timestamps.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::device::OpenDevice;
use crate::backend::wgsl::Launch;
use crate::backend::{Span, Step};

/// Two for each step, and as many as any device allows in one set.
const QUERIES: u32 = 4096;
/// The size of the buffer that they are resolved into.
pub(super) const BYTES: u64 = 8 * QUERIES as u64;

struct Timed {
    step: Step,
    bytes: u64,
    work: u64,
    submitted: Instant,
}

pub(super) struct Clock {
    /// Without them, the stream submits each step alone and takes the time on the host.
    queries: Option<wgpu::QuerySet>,
    steps: Vec<Timed>,
}

/// A device's one set of timestamps. wgpu loses the device if Metal refuses it, so it is made before any job has
/// work or states there.
pub(super) fn queries(device: &OpenDevice) -> Option<wgpu::QuerySet> {
    let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: QUERIES };
    let queries = device.guarded(|| device.raw.create_query_set(&descriptor)).ok()?;
    // A loss may be announced only when the device is polled.
    device.has_ended(None).ok().map(|_| queries)
}

impl Clock {
    /// Streams take turns on the device, and so on its timestamps.
    pub fn new(device: &OpenDevice) -> Self {
        let queries = device.queries.clone().filter(|_| device.has_timestamps.load(Ordering::Relaxed));
        Self { queries, steps: Vec::new() }
    }

    pub fn is_on_device(&self) -> bool {
        self.queries.is_some()
    }

    pub fn has_room(&self, steps: usize) -> bool {
        2 * (self.steps.len() + steps) <= QUERIES as usize
    }

    pub fn used_bytes(&self) -> u64 {
        16 * self.steps.len() as u64
    }

    /// The timestamps for a pass that holds these launches, all of one step.
    pub fn time<'a>(
        &mut self,
        launches: impl Iterator<Item = &'a Launch>,
    ) -> Option<wgpu::ComputePassTimestampWrites<'_>> {
        let (query_set, first) = (self.queries.as_ref()?, 2 * self.steps.len() as u32);
        let mut timed = Timed { step: Step::Readout, bytes: 0, work: 0, submitted: Instant::now() };
        for launch in launches {
            timed = Timed {
                step: launch.step,
                bytes: timed.bytes + launch.bytes,
                work: timed.work + launch.work,
                ..timed
            };
        }
        self.steps.push(timed);
        Some(wgpu::ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: Some(first),
            end_of_pass_write_index: Some(first + 1),
        })
    }

    pub fn resolve(&self, encoder: &mut wgpu::CommandEncoder, buffer: &wgpu::Buffer) {
        if let Some(queries) = self.queries.as_ref().filter(|_| !self.steps.is_empty()) {
            encoder.resolve_query_set(queries, 0..2 * self.steps.len() as u32, buffer, 0);
        }
    }

    /// Turns the resolved timestamps into spans, and starts afresh.
    pub fn spans(&mut self, device: &OpenDevice, resolved: &[u8]) -> Vec<Span> {
        let steps = std::mem::take(&mut self.steps);
        let ticks: Vec<[u64; 2]> = resolved.chunks_exact(16).map(bytemuck::pod_read_unaligned).collect();
        let tick = f64::from(device.queue.get_timestamp_period()) * 1e-9;
        let Some(origin) = steps.first().map(|first| first.submitted) else { return Vec::new() };
        let wall = origin.elapsed().as_secs_f64();
        let since_first = |ticks_now: u64| ticks_now.saturating_sub(ticks[0][0]) as f64 * tick;

        // Some drivers write zeros, and Metal's period is a guess.
        let total = since_first(ticks[ticks.len() - 1][1]);
        let device_clock = total > 0.0 && total < 1.5 * wall && ticks.iter().all(|[start, end]| start <= end);
        if !device_clock {
            device.has_timestamps.store(false, Ordering::Relaxed);
        }
        let seconds_of_work = wall / steps.iter().map(|timed| timed.work).sum::<u64>().max(1) as f64;
        let mut shared_out = 0.0;
        let span = |(timed, [start, end]): (&Timed, &[u64; 2])| {
            let (offset, seconds) = match device_clock {
                true => (since_first(*start).min(total), (end - start) as f64 * tick),
                false => (shared_out, timed.work as f64 * seconds_of_work),
            };
            shared_out += seconds;
            Span {
                step: timed.step,
                start: origin + Duration::from_secs_f64(offset),
                seconds,
                bytes: timed.bytes,
                device_clock,
            }
        };
        steps.iter().zip(&ticks).map(span).collect()
    }
}
