//! The final states of a forward call, kept so that the gradients that follow need not compute them again.

use super::buffer::Buffer;
use super::real::Real;
use crate::backend::Call;
use crate::support::linalg::C64;

/// More would be a burden on a program that never asks for the gradients.
pub(super) const MOST_KEPT_BYTES: u128 = 128 << 20;

pub(super) struct Kept<T> {
    batch: usize,
    columns: Vec<Vec<f64>>,
    initial: Vec<C64>,
    pub states: Buffer<T>,
}

impl<T: Real> Kept<T> {
    /// Room for the `len` numbers of this call's states, if it can be had.
    pub fn new(call: &Call<'_>, len: usize) -> Option<Self> {
        let columns = call.columns.iter().map(|column| column.to_vec()).collect();
        Some(Self {
            batch: call.batch,
            columns,
            initial: call.initial.data.to_vec(),
            states: Buffer::new(len).ok()?,
        })
    }

    /// Whether this call leads to the very same states.
    pub fn serves(&self, call: &Call<'_>) -> bool {
        self.batch == call.batch && self.columns == call.columns && self.initial == call.initial.data
    }
}
