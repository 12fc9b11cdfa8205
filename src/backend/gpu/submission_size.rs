//! How much work goes into one submission. A fast device idles between short ones, and a watchdog ends
//! long ones.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// Estimates of work can be off by a factor of ten between kernels, which still leaves a watchdog far away.
const SECONDS: f64 = 0.025;
const MOST_CHANGE: u64 = 64;

pub(super) struct SubmissionSize {
    /// Safe on a slow device of its kind.
    assumed: u64,
    least: AtomicU64,
    work: AtomicU64,
}

impl SubmissionSize {
    pub fn new(assumed: u64) -> Self {
        Self { assumed, least: AtomicU64::new(assumed), work: AtomicU64::new(assumed) }
    }

    pub fn work(&self) -> u64 {
        self.work.load(Ordering::Relaxed)
    }

    /// Starts from a calibrated speed. Only this can go below the assumed size, because the times of other work
    /// include whatever the host did meanwhile.
    pub fn calibrate(&self, work_per_second: f64) {
        let work = ((work_per_second * SECONDS) as u64)
            .clamp(self.assumed / MOST_CHANGE, self.assumed * MOST_CHANGE);
        self.least.store(work.min(self.assumed), Ordering::Relaxed);
        self.work.store(work, Ordering::Relaxed);
    }

    /// Learns from work that took at most this long. Small work shows only the latency.
    pub fn adapt(&self, work: u64, time: Duration) {
        let least = self.least.load(Ordering::Relaxed);
        if work >= least {
            let fitting = (work as f64 * SECONDS / time.as_secs_f64()) as u64;
            self.work.store(fitting.clamp(least, MOST_CHANGE * self.assumed), Ordering::Relaxed);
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

    #[test]
    fn a_calibration_sets_the_first_size_and_can_lower_the_least() {
        for (speed, first, least) in
            [(4e6, 100_000, 6400), (4e4, 1000, 1000), (0.0, 100, 100), (1e30, 409_600, 6400)]
        {
            let size = SubmissionSize::new(6400);
            size.calibrate(speed);
            assert_eq!(size.work(), first);
            size.adapt(6400, Duration::from_secs(60));
            assert_eq!(size.work(), least);
        }
    }
}
