//! Where the time of one call went, and what would shorten it.

mod advice;
mod text;
mod trace;

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::backend::{Span, Step};
use crate::runtime::devices::{Device, DeviceKind, Engine, Log};

/// The timed steps of one call. Printing it gives a table that ends with advice.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// The whole call, and parsing if [`Profile::set_parse_time`] was told of it.
    pub total_ms: f64,
    /// The number of samples.
    pub batch: usize,
    /// In the order in which each first ran.
    pub steps: Vec<ProfileStep>,
    /// How well each device was used.
    pub devices: Vec<DeviceLoad>,
    /// What would make the call faster, computed from these figures.
    pub advice: Vec<String>,
    #[serde(skip)]
    events: Vec<trace::Event>,
}

/// All the runs of one step on one device.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ProfileStep {
    /// Such as `compile`, `upload` or `pass 3`.
    pub name: String,
    /// A device's id, or `host`.
    pub device: String,
    /// How often it ran, as in a batch that is run in chunks.
    pub count: usize,
    /// The time of all those runs.
    pub ms: f64,
    /// The bytes read and written.
    pub bytes: u64,
    /// The same as a rate, if it moved any.
    pub gb_per_s: Option<f64>,
    /// That rate over the device's copy rate. Caches can take it past 1.
    pub copy_share: Option<f64>,
}

/// How well one device was used.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct DeviceLoad {
    /// The device, with the reason for its use.
    #[serde(flatten)]
    pub device: Device,
    /// The measured rate of copying within its memory, read plus written.
    pub copy_gb_per_s: Option<f64>,
    /// The time in its kernels.
    pub busy_ms: f64,
    /// The same over the call's time, less compilation and start-up.
    pub busy_share: f64,
    /// Whether the kernels were timed by the GPU's timestamps rather than the host's clock.
    pub timestamps: bool,
    /// The amplitudes of its largest call.
    #[serde(skip)]
    amplitudes: f64,
}

const HOST: &str = "host";

impl Profile {
    pub(crate) fn new(engine: &Engine, log: &Log, started: Instant, seconds: f64, batch: usize) -> Self {
        let spans = log.used.iter().flat_map(|used| &used.spans).chain(&log.spans);
        let once: f64 = spans.filter(|span| is_start_up(span.step)).map(|span| span.seconds).sum();
        let mut profile = Self {
            total_ms: seconds * 1e3,
            batch,
            steps: Vec::new(),
            devices: Vec::new(),
            advice: Vec::new(),
            events: Vec::new(),
        };
        profile.add_spans(HOST, None, &log.spans, started);
        for used in &log.used {
            let (device, copy_rate) =
                (engine.describe(used), engine.copy_rate(used).ok().filter(|rate| *rate > 0.0));
            let (start_up, own): (Vec<Span>, _) =
                used.spans.iter().cloned().partition(|span| span.step == Step::Compile);
            profile.add_spans(HOST, None, &start_up, started);
            profile.add_spans(&device.id, copy_rate, &own, started);
            let kernels = || used.spans.iter().filter(|span| is_kernel(span.step));
            let busy: f64 = kernels().map(|span| span.seconds).sum();
            profile.devices.push(DeviceLoad {
                timestamps: device.kind != DeviceKind::Cpu && kernels().any(|span| span.device_clock),
                device,
                copy_gb_per_s: copy_rate.map(|rate| rate / 1e9),
                busy_ms: busy * 1e3,
                busy_share: busy / (seconds - once).max(busy).max(f64::MIN_POSITIVE),
                amplitudes: used.amplitudes,
            });
        }
        profile.advice = advice::advise(&profile, once * 1e3);
        profile
    }

    /// Adds the time that it took to parse the circuit, which a program does not see.
    pub fn set_parse_time(&mut self, time: Duration) {
        let ms = time.as_secs_f64() * 1e3;
        self.total_ms += ms;
        self.steps.insert(0, ProfileStep { count: 1, ms, ..ProfileStep::new("parse".to_owned(), HOST) });
        self.events.iter_mut().for_each(|event| event.start_ms += ms);
        let (name, track) = ("parse".to_owned(), HOST.to_owned());
        self.events.insert(0, trace::Event { name, track, start_ms: 0.0, ms, bytes: 0 });
    }

    /// A timeline in the JSON that Perfetto and `chrome://tracing` open.
    pub fn trace(&self) -> String {
        trace::json(&self.events)
    }

    fn add_spans(&mut self, device: &str, copy_rate: Option<f64>, spans: &[Span], started: Instant) {
        let own = self.steps.iter().enumerate().filter(|(_, step)| step.device == device);
        let mut places: FxHashMap<String, usize> = own.map(|(at, step)| (step.name.clone(), at)).collect();
        for span in spans {
            let (name, ms) = (step_name(span.step), span.seconds * 1e3);
            let at = *places.entry(name.clone()).or_insert_with(|| {
                self.steps.push(ProfileStep::new(name.clone(), device));
                self.steps.len() - 1
            });
            let step = &mut self.steps[at];
            (step.count, step.ms, step.bytes) = (step.count + 1, step.ms + ms, step.bytes + span.bytes);
            step.gb_per_s = (step.bytes > 0 && step.ms > 0.0).then(|| step.bytes as f64 / step.ms / 1e6);
            let copy_rate = copy_rate.filter(|_| is_kernel(span.step));
            step.copy_share = step.gb_per_s.zip(copy_rate).map(|(own, copy)| own * 1e9 / copy);
            let start_ms = span.start.saturating_duration_since(started).as_secs_f64() * 1e3;
            let track = if span.device_clock { format!("{device} kernels") } else { device.to_owned() };
            self.events.push(trace::Event { name, track, start_ms, ms, bytes: span.bytes });
        }
    }
}

impl ProfileStep {
    fn new(name: String, device: &str) -> Self {
        Self {
            name,
            device: device.to_owned(),
            count: 0,
            ms: 0.0,
            bytes: 0,
            gb_per_s: None,
            copy_share: None,
        }
    }
}

fn is_start_up(step: Step) -> bool {
    matches!(step, Step::Compile | Step::DeviceStart | Step::ShaderBuild)
}

fn is_kernel(step: Step) -> bool {
    !is_start_up(step) && !matches!(step, Step::Upload | Step::ReadBack | Step::Exchange)
}

fn step_name(step: Step) -> String {
    match step {
        Step::Compile => "compile".to_owned(),
        Step::DeviceStart => "device start".to_owned(),
        Step::ShaderBuild => "shader build".to_owned(),
        Step::Upload => "upload".to_owned(),
        Step::Select => "select".to_owned(),
        Step::Pass(index) => format!("pass {}", index + 1),
        Step::BackwardPass(index) => format!("backward pass {}", index + 1),
        Step::WholeSamples => "all passes".to_owned(),
        Step::Exchange => "exchange".to_owned(),
        Step::Readout => "readout".to_owned(),
        Step::ReadBack => "read-back".to_owned(),
    }
}
