//! The table of noise channels. Each is defined once, by what it does to the expectation of every Pauli string.
//!
//! A Pauli string is numbered with two bits for each qubit, the first qubit lowest: I is 0, X is 1, Z is 2 and Y is 3.

use std::sync::Arc;

use crate::ir::circuit::expr::{Angle, Binary, Exprs, Node, Unary};
use crate::support::diagnostic::Fault;
use crate::support::limits;
use crate::support::linalg::{C64, Matrix};

/// Probabilities that were rounded to f32 may add up to this much more than 1.
const ROUNDING: f64 = 1e-6;

/// How far Kraus operators may be from preserving the trace: `0.7071` stands for the root of a half.
pub(crate) const TYPED_ERROR: f64 = 1e-3;
/// Those that are this near are left as they are, so printed ones read back exactly.
const NEGLIGIBLE_ERROR: f64 = 1e-13;

/// A trace-preserving map of density matrices.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Channel {
    Standard(&'static ChannelDef),
    /// Constant Kraus operators, of which there is at least one. The first target is the least significant.
    Kraus(Arc<[Matrix]>),
}

#[derive(Debug)]
pub(crate) struct ChannelDef {
    pub name: &'static str,
    /// The name of each strength.
    pub strengths: &'static [&'static str],
    /// How many of those must be written. The others are then 0, so an application always has all.
    pub required: usize,
    pub qubits: usize,
    pub kind: ChannelKind,
    transfer: fn(&mut Exprs, &[Angle]) -> Transfer,
    /// Names a strength that is out of range. A NaN stands for one that is not known yet, and passes.
    check: fn(&Self, &[f64]) -> Result<(), String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ChannelKind {
    /// A mixture of Pauli strings, so its shift is 0.
    Pauli,
    /// It pulls one qubit towards 0 or 1.
    Relaxation,
    /// It leaves the state alone, and spoils every later reading of its qubit, along whichever axis.
    /// It only stands at the top level of a circuit.
    ReadoutError,
}

/// The expectation of each Pauli string is multiplied by its factor, and then the shift is added to that of Z.
#[derive(Debug, Clone)]
pub(crate) struct Transfer {
    pub factors: Vec<Angle>,
    pub shift: Angle,
}

const ZERO: Angle = Angle::Constant(0.0);
const ONE: Angle = Angle::Constant(1.0);

const fn channel(
    name: &'static str,
    strengths: &'static [&'static str],
    kind: ChannelKind,
    transfer: fn(&mut Exprs, &[Angle]) -> Transfer,
) -> ChannelDef {
    ChannelDef { name, strengths, required: strengths.len(), qubits: 1, kind, transfer, check: probabilities }
}

pub(crate) static CHANNELS: &[ChannelDef] = &[
    channel("depolarize", &["p"], ChannelKind::Pauli, |exprs, p| uniform(less(exprs, 4.0 / 3.0, p), 1)),
    ChannelDef {
        qubits: 2,
        ..channel("depolarize2", &["p"], ChannelKind::Pauli, |exprs, p| {
            uniform(less(exprs, 16.0 / 15.0, p), 2)
        })
    },
    ChannelDef {
        check: alternatives,
        ..channel("pauli_channel", &["px", "py", "pz"], ChannelKind::Pauli, |exprs, p| {
            paulis(exprs, [p[0], p[1], p[2]])
        })
    },
    channel("bit_flip", &["p"], ChannelKind::Pauli, |exprs, p| paulis(exprs, [p[0], ZERO, ZERO])),
    channel("phase_flip", &["p"], ChannelKind::Pauli, |exprs, p| paulis(exprs, [ZERO, ZERO, p[0]])),
    ChannelDef {
        qubits: 2,
        ..channel("phase_flip2", &["p"], ChannelKind::Pauli, |exprs, p| {
            let kept = less(exprs, 4.0 / 3.0, p);
            let factors = (0..16).map(|string| if string & 0b0101 == 0 { ONE } else { kept });
            Transfer { factors: factors.collect(), shift: ZERO }
        })
    },
    channel("phase_damp", &["g"], ChannelKind::Pauli, |exprs, g| {
        let kept = less(exprs, 1.0, g);
        axial(exprs.add(Node::Unary(Unary::Sqrt, kept)), ONE, ZERO)
    }),
    channel("amplitude_damp", &["g"], ChannelKind::Relaxation, |exprs, g| damping(exprs, g[0], ZERO)),
    channel("generalized_amplitude_damp", &["g", "excited"], ChannelKind::Relaxation, |exprs, strengths| {
        damping(exprs, strengths[0], strengths[1])
    }),
    ChannelDef {
        check: alternatives,
        ..channel("reset_error", &["p0", "p1"], ChannelKind::Relaxation, |exprs, p| {
            let kept = less(exprs, 1.0, p);
            axial(kept, kept, exprs.add(Node::Binary(Binary::Subtract, p[0], p[1])))
        })
    },
    ChannelDef {
        required: 3,
        check: times,
        ..channel("thermal_relax", &["t1", "t2", "time", "excited"], ChannelKind::Relaxation, thermal)
    },
    channel("readout_error", &["p01", "p10"], ChannelKind::ReadoutError, misreading),
];

/// A readout error that spoils measured bits, but not `expect` and `probs`. Noise models add it, and
/// the language has it so that their circuits can be printed.
pub(crate) static MEASURED_BIT_ERROR: ChannelDef =
    channel("measured_bit_error", &["p01", "p10"], ChannelKind::ReadoutError, misreading);

/// The built-in channel with this name.
pub(crate) fn find(name: &str) -> Option<&'static ChannelDef> {
    CHANNELS.iter().chain([&MEASURED_BIT_ERROR]).find(|channel| channel.name == name)
}

impl ChannelDef {
    /// What it does at these strengths. Constant strengths give constants, and leave `exprs` alone.
    pub fn transfer(&self, exprs: &mut Exprs, strengths: &[Angle]) -> Transfer {
        (self.transfer)(exprs, strengths)
    }

    /// Names the channel and the first strength that is out of range. A NaN stands for an unknown one.
    pub fn check(&self, strengths: &[f64]) -> Result<(), String> {
        (self.check)(self, strengths).map_err(|fault| format!("in `{}`, {fault}", self.name))
    }
}

impl PartialEq for ChannelDef {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Channel {
    /// The channel of operators of one size, without those that are 0, and with their rounding corrected.
    pub fn kraus(mut operators: Vec<Matrix>) -> Result<Self, Fault> {
        let size = operators.first().map_or(0, |operator| operator.size);
        if size < 2 || !size.is_power_of_two() {
            return Err(Fault::new("`kraus` needs at least one square matrix, with 2, 4, 8 or 16 rows"));
        }
        if size > 1 << limits::KRAUS_QUBITS {
            return Err(Fault::limit("too many qubits in one `kraus`", limits::KRAUS_QUBITS));
        }
        if !operators.iter().flat_map(|it| &it.entries).all(|entry| entry.is_finite() && entry.norm() < 2.0) {
            return Err(Fault::new("`kraus` is not trace-preserving: its entries must be at most 1 in size"));
        }
        operators.retain(|operator| operator.entries.iter().any(|entry| *entry != C64::ZERO));
        let identity = Matrix::identity(size);
        // Newton-Schulz steps towards the nearest isometry; each squares the error.
        for _ in 0..8 {
            let gram = Matrix::from_fn(size, |i, j| {
                let rows = operators.iter().flat_map(|operator| operator.entries.chunks(size));
                rows.map(|row| row[i].conj() * row[j]).sum()
            });
            let error = gram.distance(&identity);
            if error > TYPED_ERROR {
                let fault = format!(
                    "`kraus` is not trace-preserving: the sum of K^H K differs from the identity by {error:.2e}"
                );
                return Err(Fault::new(fault).hint("scale each operator by the root of its probability"));
            }
            if error < NEGLIGIBLE_ERROR {
                break;
            }
            let correction = Matrix::from_fn(size, |i, j| identity[(i, j)] * 1.5 - gram[(i, j)] * 0.5);
            operators.iter_mut().for_each(|operator| *operator = operator.times(&correction));
        }
        Ok(Self::Kraus(operators.into()))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Standard(definition) => definition.name,
            Self::Kraus(_) => "kraus",
        }
    }

    /// The probability that it changes a state at all, roughly. Symbolic strengths may be anything, and give 1.
    pub fn error_rate(&self, strengths: &[Angle]) -> f64 {
        let fidelity = match self {
            Self::Standard(definition) if definition.kind == ChannelKind::ReadoutError => 1.0,
            Self::Standard(definition) => {
                let factors = definition.transfer(&mut Exprs::default(), strengths).factors;
                let sum: Option<f64> = factors.iter().map(|factor| factor.constant()).sum();
                sum.unwrap_or(0.0) / factors.len() as f64
            }
            Self::Kraus(operators) => {
                let mean = |matrix: &Matrix| {
                    (0..matrix.size).map(|at| matrix[(at, at)]).sum::<C64>() / matrix.size as f64
                };
                operators.iter().map(|operator| mean(operator).norm_sqr()).sum()
            }
        };
        (1.0 - fidelity).max(0.0)
    }

    pub fn is_readout_error(&self) -> bool {
        matches!(self, Self::Standard(definition) if definition.kind == ChannelKind::ReadoutError)
    }

    /// Whether `expect` and `probs` feel it. They feel all but [`MEASURED_BIT_ERROR`].
    pub fn spoils_outputs(&self) -> bool {
        *self != Self::Standard(&MEASURED_BIT_ERROR)
    }
}

/// 1 less a multiple of the sum of these.
fn less(exprs: &mut Exprs, multiple: f64, terms: &[Angle]) -> Angle {
    let terms = terms.iter().copied().filter(|term| *term != ZERO);
    let sum = terms.reduce(|sum, term| exprs.add(Node::Binary(Binary::Add, sum, term))).unwrap_or(ZERO);
    let product = exprs.add(Node::Binary(Binary::Multiply, Angle::Constant(multiple), sum));
    exprs.add(Node::Binary(Binary::Subtract, ONE, product))
}

fn uniform(factor: Angle, qubits: usize) -> Transfer {
    let factors = (0..1 << (2 * qubits)).map(|string| if string == 0 { ONE } else { factor });
    Transfer { factors: factors.collect(), shift: ZERO }
}

/// The same factor for X and Y.
fn axial(coherence: Angle, z: Angle, shift: Angle) -> Transfer {
    Transfer { factors: vec![ONE, coherence, z, coherence], shift }
}

/// An error negates the expectations of the two other Paulis.
fn paulis(exprs: &mut Exprs, [x, y, z]: [Angle; 3]) -> Transfer {
    let factors = [[ZERO, ZERO], [y, z], [x, y], [x, z]].map(|errors| less(exprs, 2.0, &errors));
    Transfer { factors: factors.into(), shift: ZERO }
}

/// The shift of a qubit that has gone this share of its way to an equilibrium.
fn towards(exprs: &mut Exprs, share: Angle, excited: Angle) -> Angle {
    let equilibrium = less(exprs, 2.0, &[excited]);
    exprs.add(Node::Binary(Binary::Multiply, share, equilibrium))
}

fn damping(exprs: &mut Exprs, share: Angle, excited: Angle) -> Transfer {
    let kept = less(exprs, 1.0, &[share]);
    axial(exprs.add(Node::Unary(Unary::Sqrt, kept)), kept, towards(exprs, share, excited))
}

fn thermal(exprs: &mut Exprs, strengths: &[Angle]) -> Transfer {
    let before = exprs.add(Node::Unary(Unary::Negate, strengths[2]));
    let [kept, coherence] = [strengths[0], strengths[1]].map(|lifetime| {
        let exponent = exprs.add(Node::Binary(Binary::Divide, before, lifetime));
        exprs.add(Node::Unary(Unary::Exp, exponent))
    });
    let share = less(exprs, 1.0, &[kept]);
    axial(coherence, kept, towards(exprs, share, strengths[3]))
}

fn misreading(exprs: &mut Exprs, p: &[Angle]) -> Transfer {
    let kept = less(exprs, 1.0, p);
    axial(kept, kept, exprs.add(Node::Binary(Binary::Subtract, p[1], p[0])))
}

fn probability(name: &str, value: f64) -> Result<(), String> {
    match value.is_nan() || (0.0..=1.0).contains(&value) {
        true => Ok(()),
        false => Err(format!("the probability `{name}` is {value}, but must lie between 0 and 1")),
    }
}

fn probabilities(definition: &ChannelDef, strengths: &[f64]) -> Result<(), String> {
    definition.strengths.iter().zip(strengths).try_for_each(|(name, value)| probability(name, *value))
}

/// Probabilities of which at most one comes true.
fn alternatives(definition: &ChannelDef, strengths: &[f64]) -> Result<(), String> {
    probabilities(definition, strengths)?;
    match strengths.iter().filter(|value| !value.is_nan()).sum::<f64>() {
        sum if sum > 1.0 + ROUNDING => {
            Err(format!("the probabilities add up to {sum}, which is more than 1"))
        }
        _ => Ok(()),
    }
}

fn times(_: &ChannelDef, strengths: &[f64]) -> Result<(), String> {
    let (t1, t2, time) = (strengths[0], strengths[1], strengths[2]);
    if let Some((name, value)) = [("t1", t1), ("t2", t2)].into_iter().find(|(_, value)| *value <= 0.0) {
        return Err(format!("`{name}` is {value}, but must be positive"));
    }
    if time < 0.0 {
        return Err(format!("`time` is {time}, but cannot be negative"));
    }
    if t2 > 2.0 * t1 * (1.0 + ROUNDING) {
        return Err(format!("`t2` is {t2}, but no qubit has one of more than twice its `t1`, which is {t1}"));
    }
    probability("excited", strengths[3])
}
