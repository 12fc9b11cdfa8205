//! Turns a plan into WGSL kernels and the dispatches that run them. It needs no device.

mod limits;

use limits::Geometry;
pub(crate) use limits::{Limits, Settings, Tier};

use crate::error::{Error, Result};
use crate::job::Job;
use crate::plan::Plan;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Language {
    Wgsl,
    Spirv,
    Msl,
    Hlsl,
}

pub(crate) struct File {
    pub name: String,
    pub bytes: Vec<u8>,
}

pub(crate) fn plan(job: &Job, limits: &Limits, settings: &Settings) -> Result<Plan> {
    Geometry::new(job, limits, settings)?;
    Err(Error::Device("the GPU back end is not built yet".to_owned()))
}

pub(crate) fn emit(job: &Job, limits: &Limits, settings: &Settings, _: Language) -> Result<Vec<File>> {
    plan(job, limits, settings).map(|_| Vec::new())
}
