//! A graphics adapter, with what has been learnt about it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use super::cache::{self, Record};
use super::cost::{CpuRates, Rates};
use super::self_test::SelfTest;
use super::tiers::{GpuJob, Tiered};
use super::{calibrate, lock};
use crate::backend::Monitor;
use crate::backend::gpu::{self, GpuKind};
use crate::backend::wgsl::{Limits, Settings};
use crate::ir::job::{Job, Precision};
use crate::support::error::{Error, Result};

/// What an adapter tells about itself without being opened.
#[derive(Debug, Clone)]
pub(super) struct Facts {
    pub name: String,
    pub kind: GpuKind,
    pub backend: &'static str,
    pub vendor: u32,
    pub model: u32,
    pub driver: String,
    pub pci_bus_id: String,
    pub uuid: Option<[u8; 16]>,
    pub limits: Limits,
    pub has_f64: bool,
}

/// What the choice of device needs of the GPU runtime. Tests describe hardware by implementing it.
pub(super) trait Driver: Send + Sync {
    fn memory(&self) -> u64;
    fn largest_circuit(&self, precision: Precision, gradients: bool) -> usize;
    fn open(&self, cache: Option<&Path>) -> Result<()>;
    fn is_open(&self) -> bool;
    fn size_submissions(&self, work_per_second: f64);
    fn copy_rate(&self) -> Result<f64>;
    fn compile(&self, job: Arc<Job>, settings: Settings) -> Result<Arc<dyn Tiered>>;
}

pub(super) struct Adapter {
    /// `gpu:N`.
    pub id: String,
    pub facts: Facts,
    pub driver: Box<dyn Driver>,
    cache: Option<PathBuf>,
    /// Read from the cache on first use.
    record: Mutex<Option<Record>>,
    /// Of the self-tests that this process has needed. Failures are not cached, so the next one tries again.
    verdicts: Mutex<Vec<(SelfTest, Result<()>)>>,
    /// The precisions that this process has calibrated.
    calibrated: Mutex<Vec<Precision>>,
    copy_rate: OnceLock<f64>,
}

impl Adapter {
    pub fn new(index: usize, facts: Facts, driver: Box<dyn Driver>, cache: Option<PathBuf>) -> Self {
        let id = format!("gpu:{index}");
        Self {
            id,
            facts,
            driver,
            cache,
            record: Mutex::default(),
            verdicts: Mutex::default(),
            calibrated: Mutex::default(),
            copy_rate: OnceLock::new(),
        }
    }

    pub fn is_software(&self) -> bool {
        self.facts.kind == GpuKind::Software
    }

    /// The id and the name, for messages.
    pub fn label(&self) -> String {
        format!("{} ({})", self.id, self.facts.name)
    }

    pub fn open(&self) -> Result<()> {
        if self.driver.is_open() {
            return Ok(());
        }
        self.driver.open(self.cache.as_deref())?;
        self.size_submissions()
    }

    /// By the slower of the calibrated precisions, since jobs of both share the device.
    fn size_submissions(&self) -> Result<()> {
        let calibrated = [Precision::F32, Precision::F64].map(|it| Some((it, self.calibration(it)?.0)));
        let speed = |(precision, rates)| calibrate::work_per_second(&self.facts.limits, precision, rates);
        let speeds = calibrated.into_iter().flatten().map(speed).collect::<Result<Vec<f64>>>()?;
        speeds.into_iter().reduce(f64::min).inspect(|slowest| self.driver.size_submissions(*slowest));
        Ok(())
    }

    /// Measured once in a process.
    pub fn copy_rate(&self) -> Result<f64> {
        if let Some(rate) = self.copy_rate.get() {
            return Ok(*rate);
        }
        self.open()?;
        self.driver.copy_rate().map(|rate| *self.copy_rate.get_or_init(|| rate))
    }

    /// How a self-test ended, if this process has needed it before.
    pub fn verdict(&self, test: &SelfTest) -> Option<Result<()>> {
        lock(&self.verdicts).iter().find(|known| known.0 == *test).map(|known| known.1.clone())
    }

    /// Opens the adapter, and runs a self-test unless that has passed before with this driver.
    pub fn prove(&self, test: &SelfTest, monitor: &dyn Monitor) -> Result<()> {
        if let Some(verdict) = self.verdict(test) {
            return verdict;
        }
        self.open()?;
        let (name, mut verdict) = (test.to_string(), Ok(()));
        if !self.with_record(|record| record.passed.contains(&name)) {
            let failed =
                |fault| Error::Device(format!("{} failed its self-test ({name}): {fault}", self.label()));
            verdict = test.judge(self.deviation(test, monitor)?).map_err(failed);
            if verdict.is_ok() {
                self.update(|record| record.passed.push(name));
            }
        }
        lock(&self.verdicts).push((*test, verdict.clone()));
        verdict
    }

    /// Goes through `proof` with these settings and, if that fails, without subgroups. Returns the settings that
    /// passed, with the failure that ruled subgroups out.
    pub fn prove_either_way(
        &self,
        settings: Settings,
        mut proof: impl FnMut(Settings) -> Result<()>,
    ) -> Result<(Settings, Option<Error>)> {
        match proof(settings) {
            // A device that was lost says nothing about its subgroups.
            Err(error @ Error::Device(_))
                if settings.subgroups && self.facts.limits.subgroups && self.driver.is_open() =>
            {
                let plain = Settings { subgroups: false, ..settings };
                proof(plain).map(|()| (plain, Some(error)))
            }
            outcome => outcome.map(|()| (settings, None)),
        }
    }

    /// Runs a self-test on the open adapter.
    pub fn deviation(&self, test: &SelfTest, monitor: &dyn Monitor) -> Result<f64> {
        test.deviation(|job| Ok(self.driver.compile(job, test.settings)?.current().0), monitor)
    }

    /// Makes every kind of kernel pass its test again before its next use.
    pub fn distrust(&self) {
        self.update(|record| record.passed.clear());
        lock(&self.verdicts).retain(|known| known.1.is_err());
    }

    /// The rates of the adapter, and of the CPU beside it, if they have been measured.
    pub fn calibration(&self, precision: Precision) -> Option<(Rates, CpuRates)> {
        self.with_record(|record| *record.calibration(precision))
    }

    /// The measured rates if there are any, and otherwise those assumed of its kind.
    pub fn rates(&self, precision: Precision) -> Rates {
        self.calibration(precision).map_or(Rates::assumed(self.facts.kind, precision), |known| known.0)
    }

    /// The measured rates, which take a moment if they are not cached.
    pub fn calibrate(&self, precision: Precision) -> Result<(Rates, CpuRates)> {
        self.calibration(precision).map_or_else(|| self.recalibrate(precision), Ok)
    }

    /// Measures the rates unless this process has, because the cached ones may be those of a busy adapter.
    pub fn recalibrate(&self, precision: Precision) -> Result<(Rates, CpuRates)> {
        let known = self.calibration(precision);
        if let Some(known) = known.filter(|_| lock(&self.calibrated).contains(&precision)) {
            return Ok(known);
        }
        let (rates, cpu_rates) = calibrate::measure(self, precision)?;
        let best = (known.map_or(rates, |known| rates.best(known.0)), cpu_rates);
        self.update(|record| *record.calibration(precision) = Some(best));
        lock(&self.calibrated).push(precision);
        self.size_submissions()?;
        Ok(best)
    }

    fn with_record<T>(&self, with: impl FnOnce(&mut Record) -> T) -> T {
        with(lock(&self.record).get_or_insert_with(|| cache::load(self.cache.as_deref(), &self.facts)))
    }

    pub fn update(&self, change: impl FnOnce(&mut Record)) {
        self.with_record(|record| {
            change(record);
            cache::store(self.cache.as_deref(), &self.facts, record);
        });
    }
}

/// This machine's adapters. The first call loads the drivers.
pub(super) fn installed() -> Result<Vec<Arc<Adapter>>> {
    static ADAPTERS: OnceLock<Vec<Arc<Adapter>>> = OnceLock::new();
    let gpus = gpu::adapters()?;
    let adapter = |(index, gpu): (usize, &'static gpu::Gpu)| {
        Arc::new(Adapter::new(index, Facts::of(gpu), Box::new(gpu), cache::folder()))
    };
    Ok(ADAPTERS.get_or_init(|| gpus.iter().enumerate().map(adapter).collect()).clone())
}

impl Facts {
    pub fn has(&self, precision: Precision) -> bool {
        self.has_f64 || precision == Precision::F32
    }

    pub fn of(gpu: &gpu::Gpu) -> Self {
        Self {
            name: gpu.name.clone(),
            kind: gpu.kind,
            backend: gpu.backend,
            vendor: gpu.vendor,
            model: gpu.device,
            driver: gpu.driver.clone(),
            pci_bus_id: gpu.pci_bus_id.clone(),
            uuid: gpu.uuid,
            limits: gpu.limits,
            has_f64: gpu.has_f64,
        }
    }
}

impl Driver for &'static gpu::Gpu {
    fn memory(&self) -> u64 {
        gpu::Gpu::memory(self)
    }

    fn largest_circuit(&self, precision: Precision, gradients: bool) -> usize {
        gpu::Gpu::largest_circuit(self, precision, gradients)
    }

    fn open(&self, cache: Option<&Path>) -> Result<()> {
        gpu::Gpu::open(self, cache)
    }

    fn is_open(&self) -> bool {
        gpu::Gpu::is_open(self)
    }

    fn size_submissions(&self, work_per_second: f64) {
        gpu::Gpu::size_submissions(self, work_per_second);
    }

    fn copy_rate(&self) -> Result<f64> {
        gpu::Gpu::copy_rate(self)
    }

    fn compile(&self, job: Arc<Job>, settings: Settings) -> Result<Arc<dyn Tiered>> {
        Ok(Arc::new(GpuJob::new(self, job, settings)?))
    }
}
