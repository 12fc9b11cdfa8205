//! What a program's outputs, state or density matrix, and their derivatives, are as functions of its values.

use pyo3::prelude::*;
use qcc::{Array, Request};

/// `"outputs"`, `"state"`, or the qubits of a density matrix.
#[derive(FromPyObject)]
pub enum Quantity {
    Named(String),
    DensityMatrix(Vec<usize>),
}

impl Quantity {
    pub fn value<'a>(&'a self, request: Request<'a>) -> Request<'a> {
        match self {
            Self::Named(name) if name == "state" => request.state(),
            Self::Named(_) => request.outputs(),
            Self::DensityMatrix(qubits) => request.density_matrix(qubits),
        }
    }

    pub fn vjp<'a>(&'a self, request: Request<'a>, cotangent: &'a Array) -> Request<'a> {
        match self {
            Self::Named(name) if name == "state" => request.state_vjp(cotangent),
            Self::Named(_) => request.vjp(cotangent),
            Self::DensityMatrix(qubits) => request.density_matrix_vjp(qubits, cotangent),
        }
    }
}

/// For each direction, the names of the values that it moves and of their tangents.
pub type Directions = Vec<Vec<(String, String)>>;

pub fn with_directions<T>(directions: &Directions, work: impl FnOnce(&[&[(&str, &str)]]) -> T) -> T {
    let named: Vec<Vec<(&str, &str)>> = directions
        .iter()
        .map(|pairs| pairs.iter().map(|(value, tangent)| (&**value, &**tangent)).collect())
        .collect();
    work(&Vec::from_iter(named.iter().map(Vec::as_slice)))
}
