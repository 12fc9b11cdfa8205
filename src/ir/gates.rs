//! The gate table. Each gate is defined once, as steps; its matrix, inverse and derivative follow from them.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI};

use crate::support::linalg::{C64, Matrix};

/// A built-in gate. Its matrix is Qiskit's, global phase included.
#[derive(Debug)]
pub(crate) struct GateDef {
    pub name: &'static str,
    /// The name that was written, if Qiskit counts it as a gate of its own. A noise model tells those apart.
    pub written: &'static str,
    pub angles: usize,
    pub qubits: usize,
    /// In the order that they act.
    pub steps: &'static [GateStep],
}

/// One elementary operation of a gate.
///
/// `roles` has a byte for each operand of the gate: `1` and `0` are controls, `.` takes no part,
/// and the others are the targets that `action` describes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct GateStep {
    pub action: Action,
    pub roles: &'static [u8],
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Action {
    /// exp(-i angle/2 P), for the Pauli string P spelled by the roles `X`, `Y` and `Z`.
    Rotate(StepAngle),
    /// Multiplies by exp(i angle). It has controls and no target.
    Phase(StepAngle),
    /// X on the operand `+`.
    ControlledX,
    /// Exchanges the two operands `s`.
    Swap,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum StepAngle {
    Fixed(f64),
    /// The gate's angle at this place.
    Argument(usize),
}

use StepAngle::{Argument, Fixed};

const fn rotate(roles: &'static str, angle: StepAngle) -> GateStep {
    GateStep { action: Action::Rotate(angle), roles: roles.as_bytes() }
}

const fn phase(roles: &'static str, angle: StepAngle) -> GateStep {
    GateStep { action: Action::Phase(angle), roles: roles.as_bytes() }
}

const fn controlled_x(roles: &'static str) -> GateStep {
    GateStep { action: Action::ControlledX, roles: roles.as_bytes() }
}

const fn swap(roles: &'static str) -> GateStep {
    GateStep { action: Action::Swap, roles: roles.as_bytes() }
}

const fn gate(name: &'static str, angles: usize, qubits: usize, steps: &'static [GateStep]) -> GateDef {
    GateDef { name, written: name, angles, qubits, steps }
}

const A: StepAngle = Argument(0);
const B: StepAngle = Argument(1);
const C: StepAngle = Argument(2);
const HALF: StepAngle = Fixed(PI);
const QUARTER: StepAngle = Fixed(FRAC_PI_2);
const EIGHTH: StepAngle = Fixed(FRAC_PI_4);

const P: GateDef = gate("p", 1, 1, &[phase("1", A)]);
const U3: GateDef = gate("u3", 3, 1, &[phase("1", C), rotate("Y", A), phase("1", B)]);
const CP: GateDef = gate("cp", 1, 2, &[phase("11", A)]);

pub(crate) static GATES: &[GateDef] = &[
    gate("gphase", 1, 0, &[phase("", A)]),
    gate("id", 0, 1, &[]),
    gate("u0", 1, 1, &[]),
    gate("x", 0, 1, &[controlled_x("+")]),
    gate("y", 0, 1, &[phase("1", HALF), controlled_x("+"), phase(".", QUARTER)]),
    gate("z", 0, 1, &[phase("1", HALF)]),
    gate("h", 0, 1, &[phase("1", HALF), rotate("Y", QUARTER)]),
    gate("s", 0, 1, &[phase("1", QUARTER)]),
    gate("sdg", 0, 1, &[phase("1", Fixed(-FRAC_PI_2))]),
    gate("t", 0, 1, &[phase("1", EIGHTH)]),
    gate("tdg", 0, 1, &[phase("1", Fixed(-FRAC_PI_4))]),
    gate("sx", 0, 1, &[rotate("X", QUARTER), phase(".", EIGHTH)]),
    gate("sxdg", 0, 1, &[rotate("X", Fixed(-FRAC_PI_2)), phase(".", Fixed(-FRAC_PI_4))]),
    gate("rx", 1, 1, &[rotate("X", A)]),
    gate("ry", 1, 1, &[rotate("Y", A)]),
    gate("rz", 1, 1, &[rotate("Z", A)]),
    P,
    gate("u2", 2, 1, &[phase("1", B), rotate("Y", QUARTER), phase("1", A)]),
    U3,
    gate("rot", 3, 1, &[rotate("Z", A), rotate("Y", B), rotate("Z", C)]),
    gate("cx", 0, 2, &[controlled_x("1+")]),
    gate("cy", 0, 2, &[phase("11", HALF), controlled_x("1+"), phase("1.", QUARTER)]),
    gate("cz", 0, 2, &[phase("11", HALF)]),
    gate("ch", 0, 2, &[phase("11", HALF), rotate("1Y", QUARTER)]),
    gate("csx", 0, 2, &[rotate("1X", QUARTER), phase("1.", EIGHTH)]),
    gate("crx", 1, 2, &[rotate("1X", A)]),
    gate("cry", 1, 2, &[rotate("1Y", A)]),
    gate("crz", 1, 2, &[rotate("1Z", A)]),
    CP,
    gate("cu3", 3, 2, &[phase("11", C), rotate("1Y", A), phase("11", B)]),
    gate("cu", 4, 2, &[phase("11", C), rotate("1Y", A), phase("11", B), phase("1.", Argument(3))]),
    gate("swap", 0, 2, &[swap("ss")]),
    gate("iswap", 0, 2, &[phase("1.", QUARTER), phase(".1", QUARTER), phase("11", HALF), swap("ss")]),
    gate("rxx", 1, 2, &[rotate("XX", A)]),
    gate("ryy", 1, 2, &[rotate("YY", A)]),
    gate("rzz", 1, 2, &[rotate("ZZ", A)]),
    gate("single_excitation", 1, 2, &[controlled_x("1+"), rotate("Y1", A), controlled_x("1+")]),
    gate("ccx", 0, 3, &[controlled_x("11+")]),
    gate("cswap", 0, 3, &[swap("1ss")]),
    gate("rccx", 0, 3, &[phase("1.1", HALF), controlled_x("11+"), phase("11.", QUARTER)]),
    gate("c3x", 0, 4, &[controlled_x("111+")]),
    gate("c3sqrtx", 0, 4, &[rotate("111X", QUARTER), phase("111.", EIGHTH)]),
    gate(
        "rc3x",
        0,
        4,
        &[phase("11.1", HALF), phase("110.", QUARTER), phase("111.", HALF), controlled_x("111+")],
    ),
    gate(
        "double_excitation",
        1,
        4,
        &[
            controlled_x("1+.."),
            controlled_x("1.+."),
            controlled_x("1..+"),
            rotate("Y011", A),
            controlled_x("1..+"),
            controlled_x("1.+."),
            controlled_x("1+.."),
        ],
    ),
    gate("c4x", 0, 5, &[controlled_x("1111+")]),
];

/// Other spellings, each with the gate that it means.
pub(crate) static ALIASES: &[(&str, &str)] =
    &[("U", "u3"), ("u", "u3"), ("u1", "p"), ("phase", "p"), ("CX", "cx"), ("cu1", "cp"), ("cphase", "cp")];

/// The aliases that keep their names.
static KEPT_ALIASES: &[GateDef] =
    &[GateDef { written: "u", ..U3 }, GateDef { written: "u1", ..P }, GateDef { written: "cu1", ..CP }];

/// An angle of modest size that gives every gate the same matrix. Angles are added up when gates merge,
/// and a huge one would round away the others or overflow, so it is reduced exactly, modulo 4 pi.
#[inline]
pub(crate) fn modest_angle(angle: f64) -> f64 {
    if angle.abs() <= 64.0 {
        return angle;
    }
    let (sin, cos) = (angle / 2.0).sin_cos();
    2.0 * sin.atan2(cos)
}

/// The built-in gate with this name or alias.
pub(crate) fn find(name: &str) -> Option<&'static GateDef> {
    if let Some(kept) = KEPT_ALIASES.iter().find(|gate| gate.written == if name == "U" { "u" } else { name })
    {
        return Some(kept);
    }
    let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, meaning)| meaning);
    GATES.iter().find(|gate| gate.name == name)
}

impl GateDef {
    /// The matrix at these angles. The first operand is the least significant bit.
    pub fn matrix(&self, angles: &[f64]) -> Matrix {
        self.steps
            .iter()
            .fold(Matrix::identity(1 << self.qubits), |so_far, step| step.matrix(angles).times(&so_far))
    }
}

impl GateStep {
    /// The operands that have one of these roles, as a bit mask.
    pub fn operands(&self, roles: &[u8]) -> usize {
        self.roles.iter().enumerate().map(|(i, role)| usize::from(roles.contains(role)) << i).sum()
    }

    fn matrix(&self, angles: &[f64]) -> Matrix {
        let value = |angle| match angle {
            Fixed(value) => value,
            Argument(place) => angles[place],
        };
        let mut matrix = Matrix::identity(1 << self.roles.len());
        for column in (0..matrix.size).filter(|column| column & self.operands(b"01") == self.operands(b"1")) {
            matrix[(column, column)] = C64::ZERO;
            match self.action {
                Action::Phase(angle) => matrix[(column, column)] = C64::cis(value(angle)),
                Action::ControlledX => matrix[(column ^ self.operands(b"+"), column)] = C64::ONE,
                Action::Swap => {
                    let pair = self.operands(b"s");
                    let row = if (column & pair).count_ones() == 1 { column ^ pair } else { column };
                    matrix[(row, column)] = C64::ONE;
                }
                Action::Rotate(angle) => {
                    let (sin, cos) = (value(angle) / 2.0).sin_cos();
                    let quarter_turns = 3
                        + self.operands(b"Y").count_ones()
                        + 2 * (column & self.operands(b"YZ")).count_ones();
                    matrix[(column, column)] = cos.into();
                    matrix[(column ^ self.operands(b"XY"), column)] += C64::I.powu(quarter_turns) * sin;
                }
            }
        }
        matrix
    }
}

impl PartialEq for GateDef {
    fn eq(&self, other: &Self) -> bool {
        self.written == other.written
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_gate_is_unitary_and_names_each_operand() {
        for gate in GATES {
            assert!(gate.steps.iter().all(|step| step.roles.len() == gate.qubits), "{}", gate.name);
            let matrix = gate.matrix(&[0.3, -1.1, 2.5, 7.0][..gate.angles]);
            let error = matrix.times(&matrix.adjoint()).distance(&Matrix::identity(matrix.size));
            assert!(error < 1e-14, "{}", gate.name);
        }
    }

    #[test]
    fn every_alias_names_a_gate() {
        for (alias, meaning) in ALIASES {
            assert_eq!(find(alias).map(|gate| gate.name), Some(*meaning));
        }
    }
}
