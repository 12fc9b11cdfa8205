//! Which NVIDIA adapters `CUDA_VISIBLE_DEVICES` leaves to this process. Graphics drivers ignore the variable,
//! but schedulers rely on it to share a machine.

use std::sync::Arc;

use super::adapter::Adapter;

pub(super) const NVIDIA: u32 = 0x10de;

pub(super) struct Visibility {
    /// The listed NVIDIA adapters in the variable's order, then the other makers' adapters.
    pub visible: Vec<Arc<Adapter>>,
    pub excluded: Vec<Arc<Adapter>>,
    /// Why the adapters may not be the ones that CUDA would take.
    pub doubt: Option<String>,
}

pub(super) fn visibility(
    adapters: &[Arc<Adapter>],
    variable: Option<&str>,
    counts_by_bus: bool,
) -> Visibility {
    let Some(variable) = variable else {
        return Visibility { visible: adapters.to_vec(), excluded: Vec::new(), doubt: None };
    };
    let (mut nvidia, others): (Vec<_>, Vec<_>) =
        adapters.iter().cloned().partition(|adapter| adapter.facts.vendor == NVIDIA);
    nvidia.sort_by(|a, b| a.facts.pci_bus_id.cmp(&b.facts.pci_bus_id));
    let alike = nvidia.iter().all(|adapter| adapter.facts.model == nvidia[0].facts.model);
    let ordered = nvidia.windows(2).all(|pair| pair[0].facts.pci_bus_id < pair[1].facts.pci_bus_id);
    let (mut listed, mut doubt) = (Vec::new(), None);
    // As in CUDA, the list ends at the first entry that names no adapter.
    for entry in variable.split(',').map(str::trim) {
        let found = match entry.parse::<usize>() {
            Ok(index) => {
                if !ordered {
                    doubt =
                        Some("the driver does not tell where the cards sit, so their numbers are a guess");
                } else if !alike && !counts_by_bus {
                    doubt = Some(
                        "CUDA numbers unlike cards by speed and qcc by PCI address; set CUDA_DEVICE_ORDER=PCI_BUS_ID",
                    );
                }
                (index < nvidia.len()).then_some(index)
            }
            Err(_) => {
                let found = nvidia.iter().position(|adapter| has_uuid(adapter, entry));
                if found.is_none()
                    && !nvidia.is_empty()
                    && (entry.starts_with("GPU-") || entry.starts_with("MIG-"))
                {
                    doubt = Some("no adapter has that identifier, so it is taken to exclude the cards");
                }
                found
            }
        };
        match found.filter(|index| !listed.contains(index)) {
            Some(index) => listed.push(index),
            None => break,
        }
    }
    let excluded =
        (0..nvidia.len()).filter(|index| !listed.contains(index)).map(|index| nvidia[index].clone());
    Visibility {
        visible: listed.iter().map(|index| nvidia[*index].clone()).chain(others).collect(),
        excluded: excluded.collect(),
        doubt: doubt
            .map(|doubt| format!("the meaning of CUDA_VISIBLE_DEVICES={variable} is uncertain: {doubt}")),
    }
}

/// Whether `entry` is `GPU-` and the start of the adapter's UUID.
fn has_uuid(adapter: &Adapter, entry: &str) -> bool {
    let digits = entry.strip_prefix("GPU-").unwrap_or_default().replace('-', "").to_ascii_lowercase();
    let hex = |uuid: [u8; 16]| format!("{:032x}", u128::from_be_bytes(uuid));
    !digits.is_empty() && adapter.facts.uuid.is_some_and(|uuid| hex(uuid).starts_with(&digits))
}
