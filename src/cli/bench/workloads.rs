//! What is measured. Results are compared across releases by a workload's name, so any change to a
//! circuit needs a new version in that name.

use std::f64::consts::PI;
use std::sync::Arc;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

use crate::{Array, Circuit, Error, Result, Values};

const TRAINING_BATCH: usize = 32;

struct Family {
    name: &'static str,
    /// In the qcc language, after `const n`, `qubits n`, and arrays of random angles `r` and orders `order`.
    source: &'static str,
    training: bool,
}

const FAMILIES: [Family; 8] = [
    Family { name: "qft-v1", source: include_str!("workloads/qft.qcc"), training: false },
    Family { name: "grid-v1", source: include_str!("workloads/grid.qcc"), training: false },
    Family { name: "volume-v1", source: include_str!("workloads/volume.qcc"), training: false },
    Family { name: "ansatz-v1", source: include_str!("workloads/ansatz.qcc"), training: false },
    Family { name: "qaoa-v1", source: include_str!("workloads/qaoa.qcc"), training: false },
    Family { name: "toffoli-v1", source: include_str!("workloads/toffoli.qcc"), training: false },
    Family { name: "train-chain-v1", source: include_str!("workloads/chain.qcc"), training: true },
    Family { name: "train-deep-v1", source: include_str!("workloads/deep.qcc"), training: true },
];

/// One circuit with everything that calling it needs.
pub(crate) struct Workload {
    pub name: String,
    pub circuit: Arc<Circuit>,
    pub values: Values<'static>,
    pub batch: usize,
    /// The weights of the outputs, when a training step is timed.
    pub cotangent: Option<Array>,
}

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    FAMILIES.iter().map(|family| family.name)
}

/// The chosen workloads, or all, at the chosen sizes, or their usual ones; the cheapest first.
pub(crate) fn built_in(names: &[String], sizes: &[usize], batch: Option<usize>) -> Result<Vec<Workload>> {
    let mut workloads = Vec::new();
    for family in
        FAMILIES.iter().filter(|family| names.is_empty() || names.iter().any(|name| name == family.name))
    {
        let usual: &[usize] =
            if family.training { &[4, 8, 12, 16, 18, 20] } else { &[12, 16, 20, 22, 24, 26, 28] };
        for qubits in if sizes.is_empty() { usual } else { sizes } {
            let batch = if family.training { batch.unwrap_or(TRAINING_BATCH) } else { 1 };
            let circuit = Circuit::parse(&family.text(*qubits))?;
            workloads.push(Workload::new(
                family.name.to_owned(),
                circuit,
                Vec::new(),
                batch,
                family.training,
            )?);
        }
    }
    workloads.sort_by(|a, b| a.size().total_cmp(&b.size()));
    workloads.dedup_by(|a, b| a.name == b.name && a.circuit.qubits() == b.circuit.qubits());
    Ok(workloads)
}

/// A user's circuit. Its name ends in a hash, so that a report keeps different circuits apart.
pub(crate) fn own(
    name: &str,
    source: &str,
    circuit: Circuit,
    set: Vec<(String, Array)>,
    batch: usize,
    gradients: bool,
) -> Result<Workload> {
    Workload::new(format!("{name}#{:08x}", fingerprint(source)), circuit, set, batch, gradients)
}

/// FNV-1a, which unlike the standard library's hashes is the same in every release.
pub(super) fn fingerprint(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

impl Family {
    fn text(&self, n: usize) -> String {
        let mut random = Random::new();
        let angles: Vec<Vec<Vec<f64>>> =
            (0..n.max(20)).map(|_| (0..n).map(|_| random.angles(12)).collect()).collect();
        let orders: Vec<Vec<usize>> = (0..8 * n).map(|_| random.order(n)).collect();
        format!("const n = {n}\nqubits n\nconst r = {angles:.6?}\nconst order = {orders:?}\n{}", self.source)
    }
}

impl Workload {
    /// Values that are not set get random angles: one row for each sample of an input, one for all of a param.
    fn new(
        name: String,
        circuit: Circuit,
        set: Vec<(String, Array)>,
        batch: usize,
        gradients: bool,
    ) -> Result<Self> {
        let mut random = Random::new();
        let mut values = Values::new();
        let is_set = |name: &str| set.iter().any(|(it, _)| it == name);
        let has_inputs = circuit.values().any(|value| !value.is_param() && !is_set(value.name()));
        for value in circuit.values().filter(|value| !is_set(value.name())) {
            if !value.element_names().any(|(name, _)| is_set(name)) {
                let samples = (batch > 1 && !(value.is_param() && has_inputs)).then_some(batch);
                values.set(value.name(), random.array([samples.as_slice(), value.shape()].concat())?);
            }
        }
        let values = set.into_iter().fold(values, |values, (name, array)| values.with(name, array));
        let shape = [(batch > 1).then_some(batch).as_slice(), &[circuit.outputs()]].concat();
        let cotangent = gradients.then(|| random.array(shape)).transpose()?;
        Ok(Self { name, circuit: Arc::new(circuit), values, batch, cotangent })
    }

    /// A rough measure of the work, to order workloads and to guess a time from that of a smaller size.
    pub(super) fn size(&self) -> f64 {
        let runs = if self.cotangent.is_some() { 4.0 } else { 1.0 };
        runs * self.batch as f64 * (self.circuit.qubits() as f64).exp2()
    }
}

/// Uses only the generator's raw words, which no release of `rand` changes.
struct Random(Xoshiro256PlusPlus);

impl Random {
    fn new() -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(1))
    }

    fn angles(&mut self, count: usize) -> Vec<f64> {
        (0..count).map(|_| PI * ((self.0.next_u64() >> 11) as f64 / (1u64 << 52) as f64 - 1.0)).collect()
    }

    fn array(&mut self, shape: Vec<usize>) -> Result<Array> {
        let count = shape.iter().fold(1usize, |count, axis| count.saturating_mul(*axis));
        if count > 1 << 27 {
            return Err(Error::Value(format!(
                "random values of the shape {shape:?} are too many; lower --batch"
            )));
        }
        Array::new(shape, self.angles(count))
    }

    fn order(&mut self, count: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..count).collect();
        order.sort_by_cached_key(|_| self.0.next_u64());
        order
    }
}
