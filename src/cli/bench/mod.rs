//! The cross-vendor benchmark: fixed workloads, checked answers, stored results and a report.

mod answer;
mod command;
mod html;
mod measure;
mod plot;
pub(crate) mod record;
#[cfg(test)]
mod tests;
pub(crate) mod workloads;

pub(super) use command::bench;
pub(crate) use html::report;
pub(crate) use measure::{BenchEvent, Setup, measure};
