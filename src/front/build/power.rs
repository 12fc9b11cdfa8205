//! Powers of gates and blocks, on the principal branch: an eigenvalue exp(i a), with a in (-pi, pi],
//! becomes exp(i k a).

use std::f64::consts::PI;
use std::sync::Arc;

use super::draft::{Draft, weight};
use super::eigen::{Spectrum, spectrum, times_adjoint};
use super::elementary::Elementary;
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::Angle::{self, Constant};
use crate::ir::circuit::expr::Binary;
use crate::ir::circuit::gate::{Control, Gate, Operator};
use crate::support::diagnostic::Fault;
use crate::support::limits;
use crate::support::linalg::{C64, Matrix};

/// Up to this many gates, repeating a block beats a dense matrix.
const SHORT_REPETITION: f64 = 256.0;
/// Beyond this, an `f64` cannot tell an odd exponent from an even one.
const LARGEST_EXPONENT: f64 = (1u64 << 53) as f64;

impl Draft {
    /// Replaces the block by its power.
    pub fn power(&mut self, mark: usize, exponent: Angle) -> Result<(), Fault> {
        let whole = match exponent {
            Constant(k) if k.abs() >= LARGEST_EXPONENT => {
                return Err(Fault::limit("the exponent is too large", "2^53"));
            }
            Constant(k) if k.fract() == 0.0 => Some(k),
            _ => None,
        };
        self.forget_runs(mark);
        let gates: Vec<Gate> = self.gates_from(mark).map(|gate| gate.clone()).collect();
        let size: u64 = gates.iter().map(weight).sum();
        self.budget.work(8 + 8 * size)?;
        self.budget.grant(size, 0);
        self.circuit.body.truncate(mark);
        if whole == Some(0.0) {
            return Ok(());
        }
        self.raise(&gates, exponent, whole, true)
    }

    /// Emits the power of `gates`. `composite` says that they may still be split into elementary steps.
    fn raise(
        &mut self,
        gates: &[Gate],
        exponent: Angle,
        whole: Option<f64>,
        composite: bool,
    ) -> Result<(), Fault> {
        // (A B A^-1)^k = A B^k A^-1, and a control commutes with a power.
        let pairs = gates.iter().zip(gates.iter().rev()).take(gates.len() / 2);
        let outer = pairs.take_while(|(first, last)| undoes(first, last)).count();
        let mut inner = gates[outer..gates.len() - outer].to_vec();
        let controls = take_shared_controls(&mut inner);
        self.gates(&gates[..outer])?;
        let mark = self.mark();
        self.raise_core(&inner, exponent, whole, composite)?;
        self.control(mark, &controls)?;
        self.gates(&gates[gates.len() - outer..])
    }

    fn raise_core(
        &mut self,
        gates: &[Gate],
        exponent: Angle,
        whole: Option<f64>,
        composite: bool,
    ) -> Result<(), Fault> {
        match gates {
            [] => return Ok(()),
            [gate] => {
                if let Some(step) = Elementary::of(gate) {
                    return self.raise_elementary(gate, step, exponent, whole.is_some());
                }
            }
            _ => {}
        }
        let mut qubits: Vec<Qubit> = gates.iter().flat_map(Gate::qubits).collect();
        qubits.sort_unstable();
        qubits.dedup();
        let constant = gates.iter().flat_map(|gate| &gate.angles).all(|angle| matches!(angle, Constant(_)));
        let dense = constant && qubits.len() <= limits::POWER_QUBITS;
        match whole {
            Some(k) if !dense || k.abs() * gates.len() as f64 <= SHORT_REPETITION => {
                self.repeat_gates(gates, k)
            }
            // One gate of the table may have a structure that its matrix would hide.
            None if composite && (!dense || gates.len() == 1) => {
                self.budget.work(32 * gates.iter().map(weight).sum::<u64>())?;
                let steps: Vec<Gate> = gates.iter().flat_map(Gate::steps).collect();
                self.raise(&steps, exponent, None, false)
            }
            _ if dense => self.raise_matrix(gates, &qubits, exponent),
            _ if qubits.len() <= 1 && !gates.iter().any(|gate| matches!(gate.operator, Operator::Sum(_))) => self.raise_on_one_qubit(gates, qubits.first().copied(), exponent),
            _ if constant => Err(Fault::new(format!(
                "not supported: a fractional power of a gate on more than {} qubits, controls apart",
                limits::POWER_QUBITS
            ))),
            _ if gates.iter().any(|gate| matches!(gate.operator, Operator::Sum(_))) => Err(Fault::new(
                "not supported: a fractional power of a symbolic `unitary`, or of an `evolve` whose terms do not commute",
            )
            .hint("use a whole exponent, or scale the angle of the evolution")),
            _ => Err(Fault::new(
                "not supported: a fractional power of several symbolic gates on several qubits",
            )
            .hint("use a whole exponent or constant angles, or raise each rotation by itself")),
        }
    }

    fn gates(&mut self, gates: &[Gate]) -> Result<(), Fault> {
        gates.iter().try_for_each(|gate| self.gate(gate.clone()))
    }

    fn repeat_gates(&mut self, gates: &[Gate], times: f64) -> Result<(), Fault> {
        let (mark, count) = (self.mark(), times.abs() as u64);
        let total = gates.iter().map(weight).sum::<u64>().saturating_mul(count);
        self.budget.store(total)?;
        self.budget.grant(total, 0);
        self.budget.work(4 * total)?;
        (0..count).try_for_each(|_| self.gates(gates))?;
        if times < 0.0 { self.invert(mark) } else { Ok(()) }
    }

    fn raise_elementary(
        &mut self,
        gate: &Gate,
        step: Elementary,
        exponent: Angle,
        whole: bool,
    ) -> Result<(), Fault> {
        let mut scaled = Gate { inverse: false, ..gate.clone() };
        let angle = self.signed_angle(gate)?;
        let angle = match step {
            _ if whole => angle,
            Elementary::Phase => self.principal(angle)?,
            Elementary::Rotation => {
                let half = self.binary(Binary::Divide, angle, Constant(2.0))?;
                let (phase, half) = self.principal_pair(Constant(0.0), half)?;
                self.scaled_phase(phase, exponent, &[])?;
                self.binary(Binary::Multiply, Constant(2.0), half)?
            }
        };
        scaled.angles[0] = self.binary(Binary::Multiply, exponent, angle)?;
        self.gate(scaled)
    }

    /// Multiplies by exp(i exponent phase) where the controls hold.
    pub(super) fn scaled_phase(
        &mut self,
        phase: Angle,
        exponent: Angle,
        controls: &[Control],
    ) -> Result<(), Fault> {
        if phase == Constant(0.0) {
            return Ok(());
        }
        let angle = self.binary(Binary::Multiply, exponent, phase)?;
        self.gate(Gate { controls: controls.into(), ..Gate::standard("gphase", &[angle], &[]) })
    }

    fn raise_matrix(&mut self, gates: &[Gate], qubits: &[Qubit], exponent: Angle) -> Result<(), Fault> {
        let size = 1usize << qubits.len();
        self.budget.work(100 + 4 * size.pow(3) as u64)?;
        let mut matrix = Matrix::identity(size);
        for gate in gates {
            self.budget.work(100 + (size * size) as u64 * (1 + (1 << gate.targets.len()) / 2))?;
            matrix = gate.times(qubits, &matrix);
        }
        let Spectrum { vectors, phases } = spectrum(&matrix)?;
        let unitary = |matrix| Gate::new(Operator::Unitary(Arc::new(matrix)), &[], qubits);
        self.budget.store((size * size / 2) as u64)?;
        match exponent {
            Constant(k) if !qubits.is_empty() => {
                let raised: Vec<C64> = phases.iter().map(|phase| C64::cis(multiple(*phase, k))).collect();
                let scaled = Matrix::from_fn(size, |row, column| vectors[(row, column)] * raised[column]);
                self.gate(unitary(times_adjoint(&scaled, &vectors)))
            }
            _ => {
                let basis = (vectors != Matrix::identity(size)).then(|| unitary(vectors));
                basis.iter().try_for_each(|basis| self.gate(Gate { inverse: true, ..basis.clone() }))?;
                for (state, phase) in phases.into_iter().enumerate().filter(|(_, phase)| phase.abs() > 1e-14)
                {
                    let control =
                        |(i, qubit): (usize, &Qubit)| Control { qubit: *qubit, value: state >> i & 1 == 1 };
                    let controls: Vec<Control> = qubits.iter().enumerate().map(control).collect();
                    self.scaled_phase(Constant(phase), exponent, &controls)?;
                }
                basis.into_iter().try_for_each(|basis| self.gate(basis))
            }
        }
    }
}

/// `k * phase`, exact when the phase is a binary fraction of a turn, however large `k` is.
fn multiple(phase: f64, k: f64) -> f64 {
    const PARTS: f64 = 1024.0;
    let parts = phase / PI * PARTS;
    if (parts - parts.round()).abs() > 1e-11 {
        return phase * k;
    }
    k % (2.0 * PARTS) * parts.round() % (2.0 * PARTS) * PI / PARTS
}

fn undoes(first: &Gate, last: &Gate) -> bool {
    const OWN_INVERSES: [&str; 11] = ["x", "y", "z", "h", "cx", "cy", "cz", "ch", "swap", "ccx", "cswap"];
    let is_same = match (&first.operator, &last.operator) {
        (Operator::Standard(first), Operator::Standard(last)) => first.name == last.name,
        (first, last) => first == last,
    };
    if !is_same || (&first.targets, &first.controls) != (&last.targets, &last.controls) {
        return false;
    }
    match (&first.operator, &first.angles[..], &last.angles[..]) {
        (Operator::Standard(gate), ..) if OWN_INVERSES.contains(&gate.name) => true,
        (_, [Constant(a)], [Constant(b)]) if first.inverse == last.inverse => *a == -b,
        _ => first.angles == last.angles && first.inverse != last.inverse,
    }
}

/// Removes the controls that every gate has, and returns them.
fn take_shared_controls(gates: &mut [Gate]) -> Vec<Control> {
    gates.iter_mut().for_each(|gate| gate.controls.sort_unstable_by_key(|control| control.qubit));
    let among = |controls: &[Control], control: &Control| {
        controls.binary_search_by_key(&(control.qubit, control.value), |it| (it.qubit, it.value)).is_ok()
    };
    let mut shared = gates.first().map_or_else(Vec::new, |gate| gate.controls.to_vec());
    gates.iter().for_each(|gate| shared.retain(|control| among(&gate.controls, control)));
    gates.iter_mut().for_each(|gate| gate.controls.retain(|control| !among(&shared, control)));
    shared
}
