//! `qcc check`.

use std::io::Write;

use serde::Serialize;

use super::args::{CheckArgs, OutputArgs};
use super::data::UsedFiles;
use super::{CommandResult, json, load, table};
use crate::text::{counted, rounded_bytes};
use crate::{Circuit, Complex32};

#[derive(Serialize)]
struct CircuitSummary<'a> {
    qubits: usize,
    used_qubits: usize,
    gates: usize,
    channels: usize,
    depth: usize,
    dynamic: bool,
    outputs: usize,
    snapshots: usize,
    values: Vec<ValueSummary<'a>>,
    registers: Vec<RegisterSummary<'a>>,
    /// Of the whole state in f32; none if that is more than 64 bits count.
    state_bytes: Option<u64>,
    /// The same for the whole density matrix.
    density_matrix_bytes: Option<u64>,
}

#[derive(Serialize)]
struct ValueSummary<'a> {
    name: &'a str,
    kind: &'static str,
    shape: &'a [usize],
    #[serde(skip)]
    declaration: String,
}

#[derive(Serialize)]
struct RegisterSummary<'a> {
    name: &'a str,
    bits: usize,
}

pub(super) fn check(args: &CheckArgs, out: &mut dyn Write) -> CommandResult {
    let files = &mut UsedFiles::default();
    let circuit = load::circuit(&args.circuit.file, &args.circuit.defines, files)?;
    let circuit = load::with_noise(circuit, args.noise.read(files)?.as_ref(), &OutputArgs::default())?;
    let summary = CircuitSummary::of(&circuit);
    if args.format.json {
        json::print(&summary, out)
    } else {
        Ok(table::print_fields(&summary.fields(), out)?)
    }
}

impl<'a> CircuitSummary<'a> {
    fn of(circuit: &'a Circuit) -> Self {
        let (used_qubits, channels) = (circuit.used_qubits(), circuit.channels());
        let bytes = |qubits| (qubits <= 60).then(|| (size_of::<Complex32>() as u64) << qubits);
        let values = circuit.values().map(|value| ValueSummary {
            name: value.name(),
            kind: if value.is_param() { "param" } else { "input" },
            shape: value.shape(),
            declaration: load::declaration(&value),
        });
        Self {
            qubits: circuit.qubits(),
            used_qubits,
            gates: circuit.gates() - channels,
            channels,
            depth: circuit.depth(),
            dynamic: circuit.is_dynamic(),
            outputs: circuit.outputs(),
            snapshots: circuit.snapshots().count(),
            values: values.collect(),
            registers: circuit.registers().map(|(name, bits)| RegisterSummary { name, bits }).collect(),
            state_bytes: bytes(used_qubits),
            density_matrix_bytes: bytes(2 * used_qubits),
        }
    }

    fn fields(&self) -> Vec<(&'static str, String)> {
        let idle = match self.qubits - self.used_qubits {
            0 => String::new(),
            idle => format!(", of which {idle} idle"),
        };
        let memory = match self.state_bytes.map(u128::from) {
            Some(bytes) => format!(
                "{} for the whole state in f32, {} in f64",
                rounded_bytes(bytes),
                rounded_bytes(2 * bytes)
            ),
            None => format!(
                "2^{} bytes for the whole state in f32; outputs that need few qubits can still run",
                self.used_qubits + 3
            ),
        };
        let mut fields = vec![
            ("qubits", format!("{}{idle}", self.qubits)),
            ("gates", self.gates.to_string()),
            ("depth", self.depth.to_string()),
            ("memory", memory),
        ];
        if self.channels > 0 {
            let bytes = match self.density_matrix_bytes {
                Some(bytes) => rounded_bytes(bytes.into()),
                None => format!("2^{} bytes", 2 * self.used_qubits + 3),
            };
            let channels = counted(self.channels, "channel");
            let noise = format!(
                "{channels}; the whole density matrix takes {bytes} in f32, and a trajectory one state"
            );
            fields.push(("noise", noise));
        }
        fields.extend(self.values.iter().map(|value| (value.kind, value.declaration.clone())));
        fields.extend(
            self.registers.iter().map(|register| ("bits", format!("{}[{}]", register.name, register.bits))),
        );
        if self.outputs > 0 {
            let snapshots = match self.snapshots {
                0 => String::new(),
                count => format!(", with those of {}", counted(count, "snapshot")),
            };
            fields
                .push(("outputs", format!("{} for each sample{snapshots}", counted(self.outputs, "number"))));
        }
        if self.dynamic {
            fields
                .push(("dynamic", "it measures, postselects, resets or branches in mid-circuit".to_owned()));
        }
        fields
    }
}
