//! `auto` comes back to a device that has lost a job. The times are made up, so no test waits for them.

use super::super::compiled::CompiledJob;
use super::super::cost::{SECOND_CHANCE_SECONDS, Work};
use super::super::log::{Log, Unit};
use super::super::self_test::layered_job;
use super::*;

/// A large job that keeps running beside one adapter.
struct Training {
    adapter: Arc<Adapter>,
    engine: Engine,
    compiled: CompiledJob,
    work: Work,
}

impl Training {
    fn on(adapter: Arc<Adapter>) -> Self {
        let system = system_of(vec![adapter.clone()], Variables::default());
        let options = Options::new().threads(1).kernels(crate::Kernels::Table);
        let compiled = CompiledJob::new(layered_job(22, 10, false));
        let work = Work::forward(&compiled, 1.0, Precision::F32);
        Self { adapter, engine: Engine::on(system, &options).unwrap(), compiled, work }
    }

    fn cpu_seconds(&self) -> f64 {
        self.engine.cpu_estimate(&self.work, CpuRates::ASSUMED)
    }

    /// How many of these calls go to the adapter, if they take these multiples of the CPU's estimate on the CPU
    /// and there.
    fn calls_on_gpu(&self, calls: usize, [cpu, gpu]: [f64; 2]) -> usize {
        let is_on_gpu = |_: &usize| {
            let used = self.engine.choose(&self.compiled, &self.work, 1e6, &mut Log::new(false));
            let is_on_gpu = matches!(used.unit, Unit::Adapter(_));
            let seconds = self.cpu_seconds() * if is_on_gpu { gpu } else { cpu };
            self.engine.note_time(&used, &self.compiled, (&self.work, 1), seconds);
            is_on_gpu
        };
        (0..calls).filter(is_on_gpu).count()
    }

    /// Somewhat fewer calls than the CPU makes before the second chance.
    fn calls_before_second_chance(&self) -> usize {
        (0.9 * SECOND_CHANCE_SECONDS / self.cpu_seconds()) as usize
    }
}

fn card(rates: Rates) -> Described {
    Described::new("card", GpuKind::Discrete, 12, rates)
}

#[test]
fn an_adapter_that_was_busy_wins_the_job_back() {
    let training = Training::on(card(DISCRETE).adapter(0));
    assert_eq!(training.calls_on_gpu(100, [1.0, 2.0]), 2);
    training.calls_on_gpu(200, [1.0, 0.1]);
    assert_eq!(training.calls_on_gpu(1000, [1.0, 0.1]), 1000);
}

#[test]
fn an_adapter_that_stays_slow_gets_longer_trials_ever_more_seldom() {
    let training = Training::on(card(DISCRETE).adapter(0));
    let trials = [100, 400, 1500, 4000].map(|calls| training.calls_on_gpu(calls, [1.0, 2.0]));
    assert_eq!(trials, [2, 4, 8, 16]);
}

#[test]
fn a_cpu_that_was_busy_wins_the_job_back() {
    let training = Training::on(card(DISCRETE).adapter(0));
    assert_eq!(training.calls_on_gpu(100, [4.0, 2.0]), 98);
    training.calls_on_gpu(200, [1.0, 2.0]);
    assert_eq!(training.calls_on_gpu(100, [1.0, 2.0]), 0);
}

#[test]
fn a_lack_of_memory_is_forgotten_and_a_fault_is_not() {
    let lack =
        Error::Memory { what: "the run".to_owned(), device: "card".to_owned(), needed: 2, available: 1 };
    for (error, returns) in [(lack, true), (Error::Device("lost".to_owned()), false)] {
        let training = Training::on(card(DISCRETE).adapter(0));
        training.engine.give_up(&training.adapter, &training.compiled, &error);
        let calls = training.calls_before_second_chance();
        assert_eq!(training.calls_on_gpu(calls, [1.0, 0.1]), 0);
        assert_eq!(training.calls_on_gpu(calls, [1.0, 0.1]) > 0, returns);
    }
}

#[test]
fn a_calibration_that_keeps_a_long_job_off_an_adapter_is_repeated_once() {
    let busy = Rates { gate_seconds: 1e-5, ..DISCRETE };
    let described = card(busy);
    let training = Training::on(described.adapter(0));
    let calls = training.calls_before_second_chance();
    let has_measured = [0; 3].map(|_| {
        training.calls_on_gpu(calls, [1.0, 2.0]);
        described.behaviour.runs.swap(0, Relaxed) > 0
    });
    assert_eq!(has_measured, [false, true, false]);
    let rates = training.adapter.rates(Precision::F32);
    assert!(
        rates.gate_seconds < busy.gate_seconds && rates.copy_bytes_per_second == busy.copy_bytes_per_second
    );
}
