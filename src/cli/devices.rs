//! `qcc devices` and `qcc doctor`.

use std::io::Write;

use console::style;

use super::args::Format;
use super::{CommandResult, json, table};
use crate::text::rounded_bytes;
use crate::{Device, DeviceKind, Error};

pub(super) fn list(format: Format, out: &mut dyn Write) -> CommandResult {
    let devices = crate::devices();
    if format.json {
        return json::print(&devices, out);
    }
    for (index, device) in devices.iter().enumerate() {
        writeln!(out, "{}{}  {}", if index > 0 { "\n" } else { "" }, style(&device.id).bold(), device.name)?;
        table::print_fields(&fields(device), out)?;
    }
    if devices.iter().all(|device| device.kind != DeviceKind::Gpu) {
        writeln!(out, "\nNo hardware GPU was found; `qcc doctor` says why.")?;
    }
    Ok(())
}

fn fields(device: &Device) -> Vec<(&'static str, String)> {
    let mut fields = vec![("  kind", device.kind.to_string())];
    if let Some(limits) = &device.limits {
        let size = |bytes: u64| rounded_bytes(bytes.into());
        if device.kind != DeviceKind::Cpu {
            fields.push(("  driver", format!("{}, {}", limits.backend, limits.driver)));
        }
        fields.push(("  memory", size(limits.memory_bytes)));
        fields.extend(limits.max_binding_bytes.map(|bytes| ("  largest binding", size(bytes))));
        fields.extend(limits.workgroup_memory_bytes.map(|bytes| ("  workgroup memory", size(bytes.into()))));
        fields.push(("  precision", if limits.f64 { "f32, f64" } else { "f32" }.to_owned()));
        fields.push(("  largest circuit", format!("{} qubits in f32", limits.max_qubits)));
    }
    fields.push(("  note", device.reason.clone()));
    fields
}

pub(super) fn doctor(format: Format, out: &mut dyn Write) -> CommandResult {
    let checkup = crate::doctor();
    if format.json {
        json::print(&checkup, out)?;
    } else {
        writeln!(out, "{}", checkup.to_string().trim_end())?;
    }
    if checkup.is_healthy() {
        Ok(())
    } else {
        Err(Error::Device("a device failed its test".to_owned()).into())
    }
}
