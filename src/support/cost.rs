//! The one cost model. Its unit is one gate on one f32 amplitude, on one thread of a CPU.

/// The unit's time, unless a calibration has measured it.
pub(crate) const GATE_SECONDS: f64 = 4e-11;
/// One more state in a batch, however small.
pub(crate) const STATE: f64 = 50e-9 / GATE_SECONDS;
/// Drawing a shot of one more group of qubits, and pairing it with those of the others.
pub(crate) const SHOT: f64 = 10e-9 / GATE_SECONDS;
/// One call on states that a device holds, however small.
pub(crate) const CALL: f64 = 10e-6 / GATE_SECONDS;
/// The host's work to take one branch through a call, and through a measurement.
pub(crate) const BRANCH: f64 = 300e-9 / GATE_SECONDS;
pub(crate) const MEASUREMENT: f64 = 40e-9 / GATE_SECONDS;
/// A small dense matrix times a state, however small, and each of its entries.
pub(crate) const PRODUCT: f64 = 12e-9 / GATE_SECONDS;
pub(crate) const ENTRY: f64 = 2.5;
/// Roughly how much sooner a GPU is through a large state.
pub(crate) const GPU_GAIN: f64 = 30.0;
/// About how often a gate that is a sum of Pauli strings is applied to a state. The true number depends on its angle.
pub(crate) const SUM_PRODUCTS: usize = 30;
/// Undoing a run's passes on two states, in forward runs.
pub(crate) const BACKWARD_RUNS: f64 = 3.0;
/// One sweep of the readout, for each amplitude.
const READOUT_SWEEP: f64 = 4.0;

/// A forward run with its readout, for each amplitude. One sweep finds the norm, and one more serves
/// each group of terms that have X or Y on the same qubits.
pub(crate) fn per_amplitude(gates: usize, term_groups: usize, terms: usize) -> f64 {
    gates as f64 + READOUT_SWEEP * (term_groups + 1) as f64 + terms as f64 / 2.0
}
