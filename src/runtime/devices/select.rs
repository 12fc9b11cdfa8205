//! Turns the text of the `device` option into devices.

use std::sync::Arc;

use super::adapter::Adapter;
use super::log::{Unit, Used};
use super::system::{System, prefer_precision, rank};
use crate::ir::job::Precision;
use crate::support::error::{Error, Result};

const DOCTOR: &str = "`qcc doctor` says why";

pub(super) struct Selector<'a> {
    pub system: &'a System,
    pub precision: Precision,
    pub warnings: Vec<String>,
}

impl Selector<'_> {
    /// The named devices, each once. None for `auto`.
    pub fn select(&mut self, option: Option<&str>) -> Result<Vec<Used>> {
        let variable = self.system.variables.device.as_deref();
        let Some(text) = option.or(variable).map(str::trim).filter(|text| !text.eq_ignore_ascii_case("auto"))
        else {
            return Ok(Vec::new());
        };
        let origin = if option.is_some() { "was asked for" } else { "is set in QCC_DEVICE" };
        let mut named: Vec<Used> = Vec::new();
        for entry in text.split(',').map(str::trim) {
            let found = self.entry(entry).map_err(|error| match error {
                Error::Device(message) if option.is_none() => {
                    Error::Device(format!("QCC_DEVICE={text}: {message}"))
                }
                error => error,
            })?;
            for (unit, detail) in found {
                if !named.iter().any(|known| known.unit.id() == unit.id()) {
                    self.check(&unit)?;
                    named.push(Used::new(unit, format!("`{entry}` {origin}{detail}")));
                }
            }
        }
        Ok(named)
    }

    fn check(&self, unit: &Unit) -> Result<()> {
        match unit {
            Unit::Adapter(adapter) if !adapter.facts.has(self.precision) => {
                Err(Error::Device(format!("{} has no f64; use f32, or the CPU", adapter.label())))
            }
            _ => Ok(()),
        }
    }

    /// The devices of one entry of the list, each with an addition to its reason.
    fn entry(&mut self, entry: &str) -> Result<Vec<(Unit, String)>> {
        let word = entry.to_lowercase();
        let plain = |adapter| Ok(vec![(Unit::Adapter(adapter), String::new())]);
        match word.split_once(':').unwrap_or((&word, "")) {
            ("cpu", "") => Ok(vec![(Unit::Cpu, String::new())]),
            ("gpu", "") => self.best(),
            ("all", "") => self.all(),
            ("gpu", number) => {
                let adapters = (self.system.adapters)()?;
                let found = number.trim().parse().ok().and_then(|index: usize| adapters.get(index).cloned());
                plain(found.ok_or_else(|| missing(entry, &adapters))?)
            }
            ("", "") => Err(Error::Device("a device's name is empty".to_owned())),
            ("auto", "") => Err(Error::Device("`auto` cannot be part of a list of devices".to_owned())),
            ("cuda" | "mps" | "xpu" | "rocm" | "hip", _) => Err(Error::Device(format!(
                "`{entry}` is not a device of qcc, which reaches GPUs through Vulkan, Metal or DirectX: use `gpu`, \
                 `gpu:N` or `auto`. Tensors may stay on any torch device"
            ))),
            _ => {
                let adapters = (self.system.adapters)()?;
                let visible = self.system.visibility(&adapters).visible;
                let matches = |adapter: &&Arc<Adapter>| adapter.facts.name.to_lowercase().contains(&word);
                let found = visible
                    .iter()
                    .chain(&adapters)
                    .filter(matches)
                    .min_by_key(|adapter| rank(adapter.facts.kind));
                plain(found.cloned().ok_or_else(|| missing(entry, &adapters))?)
            }
        }
    }

    /// The adapters that may be chosen without being named, and whether the variable excluded any.
    fn eligible(&mut self) -> Result<(Vec<Arc<Adapter>>, bool)> {
        let visibility = self.system.visibility(&(self.system.adapters)()?);
        self.warnings.extend(visibility.doubt);
        let mut adapters = visibility.visible;
        if adapters.iter().any(|adapter| !adapter.is_software()) {
            adapters.retain(|adapter| !adapter.is_software());
        }
        prefer_precision(&mut adapters, self.precision);
        Ok((adapters, !visibility.excluded.is_empty()))
    }

    fn best(&mut self) -> Result<Vec<(Unit, String)>> {
        let (adapters, excluded) = self.eligible()?;
        let Some(adapter) = self.system.ranked(adapters).into_iter().next() else {
            return Err(Error::Device(match excluded {
                true => "CUDA_VISIBLE_DEVICES excludes every GPU; `gpu:N` takes one all the same".to_owned(),
                false => format!("no GPU was found; {DOCTOR}"),
            }));
        };
        self.warn_of_software(&adapter);
        let detail = match self.system.variables.local_rank {
            Some(rank) => format!(", and this is the adapter for LOCAL_RANK={rank}"),
            None => ", and this is the best adapter".to_owned(),
        };
        Ok(vec![(Unit::Adapter(adapter), detail)])
    }

    fn all(&mut self) -> Result<Vec<(Unit, String)>> {
        let (adapters, excluded) = self.eligible()?;
        if adapters.is_empty() {
            let cause = if excluded { "CUDA_VISIBLE_DEVICES excludes every GPU" } else { "no GPU was found" };
            self.warnings.push(format!("{cause}, so `all` is the CPU alone"));
            return Ok(vec![(Unit::Cpu, format!(", and {cause}"))]);
        }
        adapters.iter().for_each(|adapter| self.warn_of_software(adapter));
        Ok(adapters.into_iter().map(|adapter| (Unit::Adapter(adapter), String::new())).collect())
    }

    fn warn_of_software(&mut self, adapter: &Adapter) {
        if adapter.is_software() {
            self.warnings.push(format!(
                "{} is a software adapter, slower than `cpu`: no hardware GPU is available; {DOCTOR}",
                adapter.label()
            ));
        }
    }
}

fn missing(entry: &str, adapters: &[Arc<Adapter>]) -> Error {
    let known: Vec<String> = adapters.iter().map(|adapter| adapter.label()).collect();
    Error::Device(match known.as_slice() {
        [] => format!("there is no device `{entry}`: only `cpu` is here, and {DOCTOR}"),
        _ => format!("there is no device `{entry}`; there are cpu, {}", known.join(", ")),
    })
}
