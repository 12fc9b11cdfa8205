//! Gate matrices written out from their textbook definitions, independent of the gate table's steps.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, FRAC_PI_4};

use crate::ir::circuit::gate::{NonUnitary, Operator, Pauli};
use crate::support::linalg::{C64, Matrix};

const O: C64 = C64::ZERO;
const L: C64 = C64::ONE;
const I: C64 = C64::I;

/// The operator's matrix on its targets, the first least significant.
pub(super) fn matrix(operator: &Operator, angles: &[f64]) -> Matrix {
    match operator {
        Operator::Standard(gate) => standard(gate.name, angles),
        Operator::Evolve(paulis) => rotation(paulis, angles[0]),
        Operator::Unitary(matrix) | Operator::NonUnitary(NonUnitary::Matrix(matrix)) => Matrix::clone(matrix),
        Operator::NonUnitary(NonUnitary::Scale) => Matrix::from_fn(1, |_, _| angles[0].into()),
        Operator::Sum(sum) => panic!("a job with a symbolic `{}` has no plan to check", sum.name()),
        Operator::Channel(channel) => panic!("`{}` has no matrix", channel.name()),
    }
}

fn standard(name: &str, a: &[f64]) -> Matrix {
    let h = C64::from(FRAC_1_SQRT_2);
    match name {
        "gphase" => Matrix { size: 1, entries: vec![C64::cis(a[0])] },
        "id" | "u0" => Matrix::identity(2),
        "x" => pauli(Pauli::X),
        "y" => pauli(Pauli::Y),
        "z" => pauli(Pauli::Z),
        "h" => two_by_two([h, h, h, -h]),
        "s" => two_by_two([L, O, O, I]),
        "sdg" => two_by_two([L, O, O, -I]),
        "t" => standard("p", &[FRAC_PI_4]),
        "tdg" => standard("p", &[-FRAC_PI_4]),
        "sx" => two_by_two([L + I, L - I, L - I, L + I].map(|entry| entry / 2.0)),
        "sxdg" => standard("sx", a).adjoint(),
        "rx" => rotation(&[Pauli::X], a[0]),
        "ry" => rotation(&[Pauli::Y], a[0]),
        "rz" => rotation(&[Pauli::Z], a[0]),
        "p" => two_by_two([L, O, O, C64::cis(a[0])]),
        "u2" => euler(FRAC_PI_2, a[0], a[1], 0.0),
        "u3" => euler(a[0], a[1], a[2], 0.0),
        "rot" => euler(a[1], a[2], a[0], -(a[0] + a[2]) / 2.0),
        "cx" | "cy" | "cz" | "ch" | "csx" | "crx" | "cry" | "crz" | "cp" | "cu3" | "ccx" | "cswap" => {
            controlled(1, &standard(&name[1..], a))
        }
        "cu" => controlled(1, &euler(a[0], a[1], a[2], a[3])),
        "c3x" => controlled(3, &pauli(Pauli::X)),
        "c4x" => controlled(4, &pauli(Pauli::X)),
        "c3sqrtx" => controlled(3, &standard("sx", a)),
        "swap" => mixing(4, 1, 2, [O, L, L, O]),
        "iswap" => mixing(4, 1, 2, [O, I, I, O]),
        "rxx" => rotation(&[Pauli::X; 2], a[0]),
        "ryy" => rotation(&[Pauli::Y; 2], a[0]),
        "rzz" => rotation(&[Pauli::Z; 2], a[0]),
        "single_excitation" => mixing(4, 0b10, 0b01, givens(a[0])),
        "double_excitation" => mixing(16, 0b1100, 0b0011, givens(a[0])),
        "rccx" => mixing(8, 3, 7, [O, -I, I, O]).times(&mixing(8, 1, 5, [L, O, O, -L])),
        "rc3x" => mixing(16, 7, 15, [O, L, -L, O]).times(&mixing(16, 3, 11, [I, O, O, -I])),
        _ => panic!("the reference has no matrix for `{name}`"),
    }
}

fn two_by_two(entries: [C64; 4]) -> Matrix {
    Matrix { size: 2, entries: entries.to_vec() }
}

fn pauli(pauli: Pauli) -> Matrix {
    two_by_two(match pauli {
        Pauli::X => [O, L, L, O],
        Pauli::Y => [O, -I, I, O],
        Pauli::Z => [L, O, O, -L],
    })
}

fn givens(angle: f64) -> [C64; 4] {
    let (sin, cos) = (angle / 2.0).sin_cos();
    [cos, -sin, sin, cos].map(C64::from)
}

fn euler(theta: f64, phi: f64, lambda: f64, global: f64) -> Matrix {
    let (real, phases) = (givens(theta), [0.0, lambda, phi, phi + lambda]);
    two_by_two(std::array::from_fn(|i| real[i] * C64::cis(phases[i] + global)))
}

fn rotation(paulis: &[Pauli], angle: f64) -> Matrix {
    let (sin, cos) = (angle / 2.0).sin_cos();
    let factors: Vec<Matrix> = paulis.iter().map(|factor| pauli(*factor)).collect();
    Matrix::from_fn(1 << paulis.len(), |row, column| {
        let string: C64 =
            factors.iter().enumerate().map(|(k, p)| p[(row >> k & 1, column >> k & 1)]).product();
        cos * f64::from(row == column) - I * sin * string
    })
}

/// The identity, but for a two-by-two block on two basis states.
fn mixing(size: usize, a: usize, b: usize, block: [C64; 4]) -> Matrix {
    let mut matrix = Matrix::identity(size);
    for (place, entry) in [(a, a), (a, b), (b, a), (b, b)].into_iter().zip(block) {
        matrix[place] = entry;
    }
    matrix
}

/// The controls are the first operands.
fn controlled(controls: usize, inner: &Matrix) -> Matrix {
    let all = (1 << controls) - 1;
    Matrix::from_fn(inner.size << controls, |row, column| {
        if row & column & all == all {
            inner[(row >> controls, column >> controls)]
        } else {
            f64::from(row == column).into()
        }
    })
}

#[test]
fn the_gate_table_agrees_with_the_textbook() {
    for gate in crate::ir::gates::GATES {
        let angles = &[0.3, -1.1, 2.5, 7.0][..gate.angles];
        assert!(gate.matrix(angles).distance(&standard(gate.name, angles)) < 1e-14, "{}", gate.name);
    }
}
