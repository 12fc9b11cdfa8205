//! The circuit IR that every language and the builder lower to. Loops over constants are unrolled,
//! gate definitions inlined and powers resolved; angles stay symbolic.

pub(crate) mod algebra;
pub(crate) mod array;
pub(crate) mod classical;
pub(crate) mod expr;
pub(crate) mod gate;
mod gate_matrix;
pub(crate) mod inspect;
pub(crate) mod named;
pub(crate) mod observable;
pub(crate) mod output;
pub(crate) mod pauli;
mod prune;
pub(crate) mod sum;

use std::path::PathBuf;

use classical::Classical;
use expr::{Angle, Exprs};
use gate::Gate;
use named::RunEdge;
use output::{Output, SymbolicPart};

pub(crate) type Qubit = u32;
pub(crate) type Bit = u32;

/// A quantum circuit with its inputs, parameters and outputs.
///
/// Two circuits are equal if they were written alike, operation for operation.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Circuit {
    pub(crate) qubits: usize,
    /// The names that OpenQASM gave to runs of qubits, in rising order. Empty in the other sources.
    pub(crate) qubit_registers: Vec<Register>,
    /// Every classical bit, those of hidden variables included. All start at 0.
    pub(crate) bits: usize,
    /// The registers that samples show, in declaration order.
    pub(crate) registers: Vec<Register>,
    pub(crate) values: Vec<ValueDecl>,
    pub(crate) exprs: Exprs,
    pub(crate) body: Vec<Instruction>,
    /// Where the body's named runs start and end, in order.
    pub(crate) named: Vec<RunEdge>,
    pub(crate) outputs: Vec<Output>,
    /// In the order of their outputs.
    pub(crate) parts: Vec<SymbolicPart>,
    pub(crate) files: SourcePaths,
}

impl Circuit {
    /// The files that it was read from, those that it includes too. No output may replace them.
    #[doc(hidden)]
    pub fn files(&self) -> &[PathBuf] {
        &self.files.0
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct SourcePaths(pub Vec<PathBuf>);

/// Where a circuit came from is no part of what it is.
impl PartialEq for SourcePaths {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Register {
    pub name: String,
    pub first: Bit,
    pub width: u32,
}

/// An `input` or a `param`.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ValueDecl {
    pub name: String,
    pub trainable: bool,
    /// Empty for a scalar.
    pub shape: Vec<usize>,
    /// Names that bind single elements, as Qiskit's `_w_0_` does, each with its flat index.
    pub element_names: Vec<(String, usize)>,
    /// The least and the greatest number, if it takes whole numbers only.
    pub whole: Option<(f64, f64)>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Instruction {
    Gate(Gate),
    Prepare(Box<Prepare>),
    Measure {
        qubit: Qubit,
        bit: Bit,
    },
    Reset {
        qubit: Qubit,
    },
    /// Measures the qubit, and keeps only the runs in which it reads `value`.
    Postselect {
        qubit: Qubit,
        value: bool,
    },
    /// Takes one of the circuit's outputs from the state at this point, and not from the final one. It only stands
    /// at the top level of a circuit. The snapshots' outputs rise, so none has two.
    Snapshot {
        output: u32,
    },
    /// Stores the low bits of `value` in two's complement, least significant first.
    Assign {
        bits: Vec<Bit>,
        value: Box<Classical>,
    },
    If {
        condition: Box<Classical>,
        then: Vec<Instruction>,
        otherwise: Vec<Instruction>,
    },
    While {
        condition: Box<Classical>,
        body: Vec<Instruction>,
    },
}

/// Sets qubits that nothing has touched to given amplitudes, padded with zeros and normalised when
/// values are bound. It only stands at the top level of a circuit.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Prepare {
    /// The first is the least significant.
    pub qubits: Vec<Qubit>,
    pub real: Vec<Angle>,
    /// Empty, or as long as `real`.
    pub imaginary: Vec<Angle>,
}
