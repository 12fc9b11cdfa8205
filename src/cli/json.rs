//! The JSON that scripts read. It is written as it is made, a sample at a time.

use std::io::{self, Write};

use serde::{Serialize, Serializer};

use super::CommandResult;
use super::run::Finished;
use crate::{Array, Device, Method, Profile, Samples, Stats};

pub(super) fn print(document: &impl Serialize, out: &mut dyn Write) -> CommandResult {
    serde_json::to_writer(&mut *out, document).map_err(io::Error::from)?;
    Ok(writeln!(out)?)
}

#[derive(Serialize)]
struct Run<'a> {
    qubits: usize,
    precision: String,

    devices: &'a [Device],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    snapshots: Vec<SnapshotPlaces>,
    rows: SampleRows<'a>,
    stats: Times<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    profile: Option<&'a Profile>,
}

#[derive(Serialize)]
struct Times<'a> {
    #[serde(flatten)]
    stats: &'a Stats,
    parse_ms: f64,
    first_run_ms: f64,
    method: Method,
    #[serde(skip_serializing_if = "Option::is_none")]
    method_reason: Option<&'a str>,
}

/// Which of a row's `expectations` a snapshot gives.
#[derive(Serialize)]
struct SnapshotPlaces {
    first: usize,
    count: usize,
}

struct SampleRows<'a>(&'a Finished<'a>);

#[derive(Serialize)]
struct SampleRow<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    expectations: Option<Nested<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    standard_errors: Option<Nested<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    probabilities: Option<Object<&'a str, f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    counts: Option<Counts<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gradients: Option<Object<&'a str, Nested<'a>>>,
}

struct Counts<'a>(&'a Samples);

/// An object whose keys keep their order.
struct Object<K, V>(Vec<(K, V)>);

/// An array as nested lists.
struct Nested<'a> {
    shape: &'a [usize],
    data: &'a [f64],
}

pub(super) fn print_run(run: &Finished<'_>, out: &mut dyn Write) -> CommandResult {
    let results = &run.results;
    let snapshots = run.program.circuit().snapshots().filter(|_| results.outputs.is_some());
    let document = Run {
        qubits: run.program.circuit().qubits(),
        precision: run.program.precision().to_string(),

        devices: &results.devices,
        snapshots: snapshots
            .map(|places| SnapshotPlaces { first: places.start, count: places.len() })
            .collect(),
        rows: SampleRows(run),
        stats: Times {
            stats: &results.stats,
            parse_ms: run.parse.as_secs_f64() * 1e3,
            first_run_ms: run.first_run_ms,
            method: results.method,
            method_reason: results.method_reason.as_deref(),
        },
        profile: results.profile.as_ref(),
    };
    print(&document, out)
}

impl Serialize for SampleRows<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let results = &self.0.results;
        let axes = results.batch.len();
        serializer.collect_seq((0..self.0.samples()).map(|sample| SampleRow {
            expectations: results.outputs.as_ref().map(|array| Nested::sample(array, axes, sample)),
            standard_errors:
                results.standard_errors.as_ref().map(|array| Nested::sample(array, axes, sample)),
            probabilities: (results.top.get(sample)).map(|top| {
                Object(top.iter().map(|(bits, probability)| (bits.as_str(), *probability)).collect())
            }),
            counts: results.samples.get(sample).map(Counts),
            gradients: results.jacobian.as_ref().map(|gradients| {
                Object(
                    gradients
                        .iter()
                        .map(|(name, array)| (name, Nested::sample(array, axes, sample)))
                        .collect(),
                )
            }),
        }))
    }
}

impl Serialize for Counts<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.each_count())
    }
}

impl<K: Serialize, V: Serialize> Serialize for Object<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'a> Nested<'a> {
    fn sample(array: &'a Array, batch_axes: usize, sample: usize) -> Self {
        Self::part(&array.shape()[batch_axes..], array.data(), sample)
    }

    fn part(shape: &'a [usize], all: &'a [f64], index: usize) -> Self {
        let size: usize = shape.iter().product();
        Self { shape, data: &all[index * size..][..size] }
    }
}

impl Serialize for Nested<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.shape {
            [] => serializer.serialize_f64(self.data[0]),
            [length, inner @ ..] => {
                serializer.collect_seq((0..*length).map(|index| Self::part(inner, self.data, index)))
            }
        }
    }
}
