//! How a job's times on one device compare with the estimates. A device that has lost the job by its times may only
//! have been busy or asleep, so those are forgotten after a while, and the estimate gets it another trial.

/// The calls of the first trial. One call alone is all warm-up.
const FIRST_TRIAL: usize = 2;
/// Each trial has twice the calls of the last, up to this many, which gives a GPU time to raise its clock.
const LONGEST_TRIAL: usize = 32;
/// A trial of n calls waits for this many times n² of them, so the trials take 3% of the time, and then ever less.
const PATIENCE: f64 = 8.0;

#[derive(Clone, Copy)]
pub(super) struct Pace {
    /// Measured time over estimated time, for the latest few calls.
    ratios: [f64; 4],
    calls: usize,
    trial: usize,
    latest_seconds: f64,
    idle_seconds: f64,
}

impl Default for Pace {
    fn default() -> Self {
        Self { ratios: [0.0; 4], calls: 0, trial: FIRST_TRIAL, latest_seconds: 0.0, idle_seconds: 0.0 }
    }
}

impl Pace {
    pub fn add(&mut self, seconds: f64, estimate: f64) {
        self.ratios[self.calls % self.ratios.len()] = seconds / estimate;
        (self.calls, self.latest_seconds, self.idle_seconds) = (self.calls + 1, seconds, 0.0);
    }

    /// The least ratio, since noise only adds time. `None` until the trial is over.
    pub fn measured(&self) -> Option<f64> {
        self.ratios.iter().copied().take(self.calls).reduce(f64::min).filter(|_| self.calls >= self.trial)
    }

    /// Counts a call that ran on another device.
    pub fn wait(&mut self, seconds: f64) {
        self.idle_seconds += seconds;
        let trial = (2 * self.trial).min(LONGEST_TRIAL);
        let is_due = self.idle_seconds > PATIENCE * (trial * trial) as f64 * self.latest_seconds;
        if is_due && self.measured().is_some_and(|ratio| ratio > 1.0) {
            (self.calls, self.trial) = (0, trial);
        }
    }

    /// How long the job has run elsewhere since it last ran here.
    pub fn idle_seconds(&self) -> f64 {
        self.idle_seconds
    }
}
