//! How much work goes into one submission. A fast device idles between short ones, and a watchdog ends
//! long ones.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// Estimates of work can be off by a factor of ten between kernels, which still leaves a watchdog far away.
const SECONDS: f64 = 0.025;
const MOST_GROWTH: u64 = 64;

pub(super) struct SubmissionSize {
    least: u64,
    work: AtomicU64,
}

impl SubmissionSize {
    /// `least` is safe on a slow device.
    pub fn new(least: u64) -> Self {
        Self { least, work: AtomicU64::new(least) }
    }

    pub fn work(&self) -> u64 {
        self.work.load(Ordering::Relaxed)
    }

    /// Learns from work that took at most this long. Small work shows only the latency.
    pub fn adapt(&self, work: u64, time: Duration) {
        if work >= self.least {
            let fitting = (work as f64 * SECONDS / time.as_secs_f64()) as u64;
            self.work.store(fitting.clamp(self.least, MOST_GROWTH * self.least), Ordering::Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn submissions_follow_the_speed_of_large_work_within_bounds() {
        let size = SubmissionSize::new(1000);
        for (work, milliseconds, expected) in
            [(2000, 5, 10_000), (999, 500, 10_000), (2000, 0, 64_000), (2000, 500, 1000)]
        {
            size.adapt(work, Duration::from_millis(milliseconds));
            assert_eq!(size.work(), expected);
        }
    }
}
