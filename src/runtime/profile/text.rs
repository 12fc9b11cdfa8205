//! A profile as a table.

use std::fmt::{self, Display, Formatter};

use super::{HOST, Profile, ProfileStep};
use crate::runtime::devices::DeviceKind;
use crate::support::units::duration;

/// A longer table shows only its slowest steps.
const MOST_ROWS: usize = 60;

impl Display for Profile {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut shown: Vec<usize> = (0..self.steps.len()).collect();
        shown.sort_by(|a, b| self.steps[*b].ms.total_cmp(&self.steps[*a].ms));
        let hidden = shown.split_off(shown.len().min(MOST_ROWS));
        shown.sort_unstable();
        writeln!(
            f,
            "{:<20} {:<7} {:>9} {:>6} {:>8} {:>8}",
            "step", "device", "time", "share", "GB/s", "of copy"
        )?;
        shown.iter().try_for_each(|at| self.row(f, &self.steps[*at]))?;
        let summary = |name: String, ms| ProfileStep { ms, ..ProfileStep::new(name, "") };
        if !hidden.is_empty() {
            let ms = hidden.iter().map(|at| self.steps[*at].ms).sum();
            self.row(f, &summary(format!("{} shorter steps", hidden.len()), ms))?;
        }
        let untimed = self.total_ms - self.steps.iter().map(|step| step.ms).sum::<f64>();
        if untimed > 0.0 {
            self.row(f, &summary("other".to_owned(), untimed))?;
        }
        self.row(f, &summary("total".to_owned(), self.total_ms))?;
        writeln!(f)?;
        for load in &self.devices {
            let clock = match load.device.kind {
                DeviceKind::Cpu => "",
                _ if load.timestamps => ", by its timestamps",
                _ => ", by the host's clock",
            };
            write!(f, "{} was busy for {:.0}% of the run{clock}", load.device.id, 100.0 * load.busy_share)?;
            load.copy_gb_per_s.map_or(Ok(()), |rate| write!(f, "; it copies at {rate:.1} GB/s"))?;
            writeln!(f, ".")?;
        }
        self.advice.iter().try_for_each(|advice| writeln!(f, "advice: {advice}"))
    }
}

impl Profile {
    fn row(&self, f: &mut Formatter<'_>, step: &ProfileStep) -> fmt::Result {
        let name = if step.count > 1 && step.device != HOST {
            format!("{} ×{}", step.name, step.count)
        } else {
            step.name.clone()
        };
        let percent = |share: f64| format!("{:.0}%", 100.0 * share);
        let (time, share) = (duration(step.ms), percent(step.ms / self.total_ms));
        let rate = step.gb_per_s.map_or(String::new(), |rate| format!("{rate:.1}"));
        let of_copy = step.copy_share.map_or(String::new(), percent);
        let line = format!("{name:<20} {:<7} {time:>9} {share:>6} {rate:>8} {of_copy:>8}", step.device);
        writeln!(f, "{}", line.trim_end())
    }
}
