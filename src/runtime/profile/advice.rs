//! What a profile's figures suggest.

use super::{DeviceLoad, Profile};
use crate::runtime::devices::{DeviceKind, Kernels};
use crate::support::units::duration;

/// A device is taken to be full when it is busy for this share of a run.
const FULL: f64 = 0.9;
/// Below this share, a device is mostly waiting.
const IDLE: f64 = 0.6;
/// The amplitudes that give every thread of a large GPU some work: 2^18 threads hold 16 each.
const FILLING_AMPLITUDES: f64 = (1 << 22) as f64;
/// Kernels that reach this share of the copy rate are bound by memory.
const MEMORY_BOUND: f64 = 0.6;

/// `once_ms` is the time that a second call would not spend.
pub(super) fn advise(profile: &Profile, once_ms: f64) -> Vec<String> {
    let run_ms = (profile.total_ms - once_ms).max(0.0);
    let mut advice = Vec::new();
    if once_ms > run_ms {
        advice.push(format!(
            "Compiling and starting took {}, and is paid once. Keep the program: a later call should take about {}.",
            duration(once_ms),
            duration(run_ms)
        ));
    }
    for load in &profile.devices {
        if load.device.kind == DeviceKind::SoftwareGpu {
            advice.push(format!(
                "{} only imitates a GPU; `cpu` is faster. `qcc doctor` says why there is no real one.",
                load.device.id
            ));
        }
        advice.extend(
            exchanges(profile, load, run_ms)
                .or_else(|| transfers(profile, load, run_ms))
                .or_else(|| filling(profile, load, run_ms))
                .or_else(|| bound(profile, load)),
        );
    }
    if advice.is_empty() {
        advice.push("Nothing stands out: the call spent almost no time on a device.".to_owned());
    }
    advice
}

/// A device that shares a state waits for the others, however large the batch is.
fn exchanges(profile: &Profile, load: &DeviceLoad, run_ms: f64) -> Option<String> {
    let step = profile.steps.iter().find(|step| step.device == load.device.id && step.name == "exchange")?;
    (load.busy_share < IDLE).then(|| {
        format!(
            "{} spent {:.0}% of the run on exchanges. A state that fits on one device runs without any.",
            load.device.id,
            100.0 * step.ms / run_ms
        )
    })
}

fn transfers(profile: &Profile, load: &DeviceLoad, run_ms: f64) -> Option<String> {
    let own = || {
        profile
            .steps
            .iter()
            .filter(|step| step.device == load.device.id && ["upload", "read-back"].contains(&&*step.name))
    };
    let (ms, bytes): (f64, u64) = (own().map(|step| step.ms).sum(), own().map(|step| step.bytes).sum());
    (bytes >= 1 << 20 && ms > run_ms / 2.0).then(|| {
        format!(
            "Moving {} to and from {} took {:.0}% of the run. Expectations and samples stay on the device; states do not.",
            crate::support::units::rounded_bytes(bytes.into()),
            load.device.id,
            100.0 * ms / run_ms
        )
    })
}

/// The time outside the kernels hardly grows with the batch, and the time inside does.
fn filling(profile: &Profile, load: &DeviceLoad, run_ms: f64) -> Option<String> {
    let is_gpu = load.device.kind == DeviceKind::Gpu;
    let by_size = if is_gpu { FILLING_AMPLITUDES / load.amplitudes } else { 1.0 };
    if load.busy_ms <= 0.0 || load.busy_share >= IDLE && by_size <= 2.0 {
        return None;
    }
    let by_time = FULL / (1.0 - FULL) * (run_ms - load.busy_ms) / load.busy_ms;
    let batch = (profile.batch as f64 * by_time.max(by_size).max(2.0)).log2().ceil().exp2();
    Some(format!(
        "{} computed for {} of a run of {}: a batch of {} is too little work. One of about {batch} would fill it{}.",
        load.device.id,
        duration(load.busy_ms),
        duration(run_ms),
        profile.batch,
        if is_gpu { "; below that, `cpu` may be faster" } else { "" }
    ))
}

fn bound(profile: &Profile, load: &DeviceLoad) -> Option<String> {
    let id = &load.device.id;
    let kernels = profile
        .steps
        .iter()
        .filter(|step| step.device == *id)
        .filter_map(|step| Some(step.copy_share? * step.ms));
    let share = (load.busy_ms > 0.0).then(|| kernels.sum::<f64>() / load.busy_ms)?;
    let percent = 100.0 * share;
    Some(match load.device.kernels {
        _ if share >= MEMORY_BOUND => {
            format!(
                "{id} runs at {percent:.0}% of its copy rate, so memory is the limit: only fewer passes or faster memory would help."
            )
        }
        Some(Kernels::Table) => format!(
            "The table-driven kernel reaches {percent:.0}% of the copy rate of {id}. For repeated calls, the `generated` kernels are faster."
        ),
        _ if load.device.kind == DeviceKind::Cpu => {
            "The CPU is busy with arithmetic: fewer gates, more threads or a GPU would help.".to_owned()
        }
        _ => format!(
            "{id} is busy with arithmetic, at {percent:.0}% of its copy rate: fewer gates or more devices would help."
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::super::ProfileStep;
    use super::*;
    use crate::Device;

    /// The advice for a call of 10 ms with a batch of 32, of which one step on a GPU took `ms`.
    fn advice(name: &str, ms: f64, copy_share: f64, qubits: u32, once_ms: f64) -> String {
        let [id, model, reason] = ["gpu:0", "card", "named"].map(str::to_owned);
        let device = Device {
            id,
            kind: DeviceKind::Gpu,
            name: model,
            reason,
            kernels: Some(Kernels::Table),
            limits: None,
        };
        let step = ProfileStep {
            ms,
            bytes: 1 << 30,
            copy_share: Some(copy_share),
            ..ProfileStep::new(name.to_owned(), "gpu:0")
        };
        let amplitudes = f64::from(32 << qubits);
        let load = DeviceLoad {
            device,
            copy_gb_per_s: None,
            busy_ms: ms,
            busy_share: ms / 10.0,
            timestamps: true,
            amplitudes,
        };
        let profile = Profile {
            total_ms: 10.0 + once_ms,
            batch: 32,
            steps: vec![step],
            devices: vec![load],
            advice: Vec::new(),
            events: Vec::new(),
        };
        advise(&profile, once_ms).join("\n")
    }

    #[test]
    fn the_advice_follows_the_figures() {
        for (found, expected) in [
            (advice("pass 1", 2.0, 0.1, 20, 0.0), "about 2048 would fill it"),
            (advice("pass 1", 9.5, 0.1, 8, 0.0), "about 16384 would fill it"),
            (advice("pass 1", 9.5, 0.8, 20, 0.0), "memory is the limit"),
            (advice("pass 1", 9.5, 0.1, 20, 0.0), "`generated` kernels"),
            (advice("read-back", 8.0, 0.0, 20, 0.0), "took 80% of the run"),
            (advice("pass 1", 9.5, 0.8, 20, 500.0), "took 500 ms, and is paid once"),
        ] {
            assert!(found.contains(expected), "{found}");
        }
    }
}
