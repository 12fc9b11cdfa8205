//! What all ranks have done in a request, which each then reports.

use serde::{Deserialize, Serialize};

use super::device::{Device, DeviceKind};
use super::engine::Engine;
use super::log::Log;
use super::options::Kernels;
use crate::backend::Traffic;
use crate::support::error::Result;

#[derive(Serialize, Deserialize)]
struct RankSummary {
    passes: usize,
    runs: [u64; 2],
    traffic: Traffic,
    /// Each with the ranks that used one of its id and name.
    devices: Vec<(DeviceMessage, usize)>,
}

#[derive(Serialize, Deserialize)]
struct DeviceMessage {
    id: String,
    name: String,
    reason: String,
    kind: DeviceKind,
    kernels: Option<Kernels>,
}

impl RankSummary {
    fn and(mut self, other: Self) -> Self {
        self.passes = self.passes.max(other.passes);
        self.runs = [0, 1].map(|way| self.runs[way] + other.runs[way]);
        self.traffic += other.traffic;
        for (device, ranks) in other.devices {
            match self
                .devices
                .iter_mut()
                .find(|(known, _)| (&known.id, &known.name) == (&device.id, &device.name))
            {
                Some((_, known)) => *known += ranks,
                None => self.devices.push((device, ranks)),
            }
        }
        self
    }
}

impl Engine {
    /// Makes the log's counts those of all ranks, and gives their devices. `None` if there are no ranks, or none has
    /// used a device.
    pub(super) fn pool_logs(&self, log: &mut Log) -> Result<Option<Vec<Device>>> {
        let Some(ranks) = self.ranks() else { return Ok(None) };
        let message = |Device { id, name, reason, kind, kernels, .. }| {
            (DeviceMessage { id, name, reason, kind, kernels }, 1)
        };
        let devices = log.used.iter().map(|used| message(self.describe(used))).collect();
        let runs = [log.forward_runs, log.backward_runs];
        let all = ranks.reduce(
            RankSummary { passes: log.passes, runs, traffic: log.traffic, devices },
            RankSummary::and,
        )?;
        (log.passes, [log.forward_runs, log.backward_runs], log.traffic) =
            (all.passes, all.runs, all.traffic);
        self.pool_warnings()?;
        let device = |(DeviceMessage { id, name, reason, kind, kernels }, count)| {
            let reason = format!("{reason}; on {count} of {} ranks", ranks.size());
            Device { id, kind, name, reason, kernels, limits: None }
        };
        Ok((!all.devices.is_empty()).then(|| all.devices.into_iter().map(device).collect()))
    }

    /// Gives every rank the warnings of all, since often only rank 0 is heard.
    pub fn pool_warnings(&self) -> Result<()> {
        let Some(ranks) = self.ranks() else { return Ok(()) };
        let own = Vec::from_iter(self.take_warnings().into_iter().map(|warning| (ranks.rank(), warning)));
        let all = ranks.reduce(own, |mut all, mut more| {
            more.retain(|(_, warning)| all.iter().all(|(_, known)| known != warning));
            all.append(&mut more);
            all
        })?;
        for (rank, warning) in all {
            self.warn(if rank == 0 { warning } else { format!("on rank {rank}: {warning}") });
        }
        Ok(())
    }
}
