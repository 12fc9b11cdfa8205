//! Runs compiled kernels through wgpu. No other module imports wgpu.

use std::path::Path;
use std::sync::Arc;

use crate::backend::{Answer, Call, Executable};
use crate::codegen::{Limits, Settings, Tier};
use crate::error::{Error, Result};
use crate::job::{Job, Precision};
use crate::plan::Plan;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Discrete,
    Integrated,
    Other,
    Software,
}

pub(crate) struct Adapter {
    pub name: String,
    pub kind: Kind,
    pub backend: &'static str,
    pub vendor: u32,
    pub device: u32,
    pub driver: String,
    pub pci_bus_id: String,
    pub uuid: Option<[u8; 16]>,
    pub limits: Limits,
    pub has_f64: bool,
    pub has_timestamps: bool,
}

pub(crate) fn adapters() -> Result<&'static [Adapter]> {
    Ok(&[])
}

pub(crate) fn is_forked() -> bool {
    false
}

fn unbuilt<T>() -> Result<T> {
    Err(Error::Device("the GPU back end is not built yet".to_owned()))
}

impl Adapter {
    pub fn memory(&self) -> u64 {
        0
    }
    pub fn largest_circuit(&self, _: Precision, _gradients: bool) -> usize {
        0
    }
    pub fn open(&self, _cache: Option<&Path>) -> Result<()> {
        unbuilt()
    }
    pub fn is_open(&self) -> bool {
        false
    }
    pub fn copy_rate(&self) -> Result<f64> {
        unbuilt()
    }
    pub fn compile(&'static self, _: Arc<Job>, _: Settings) -> Result<Arc<Compiled>> {
        unbuilt()
    }
}

pub(crate) struct Compiled;

impl Compiled {
    pub fn promote(&self) {}
    pub fn tier(&self) -> Tier {
        Tier::Table
    }
}

impl Executable for Compiled {
    fn plan(&self, _: usize) -> Result<Arc<Plan>> {
        unbuilt()
    }
    fn run(&self, _: &Call<'_>) -> Result<Answer> {
        unbuilt()
    }
}
