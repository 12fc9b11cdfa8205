//! Remembers the results of cubic work on matrices. A framework adapter builds its circuit anew for every
//! call, only to find the program that it has compiled already.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};
use std::sync::{Arc, Mutex, Weak};

use crate::support::diagnostic::Fault;
use crate::support::linalg::Matrix;
use crate::support::lock;

/// Smaller matrices are quicker to work on than to look up.
const LEAST_SIZE: usize = 8;

/// The results of one function of a matrix. Each lasts only as long as some circuit holds its matrix.
pub(super) struct Memo<T>(Mutex<BTreeMap<Digest, (Weak<Matrix>, T)>>);

/// Too long for two matrices to share one by chance.
type Digest = [u64; 2];

impl<T: Clone> Memo<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub fn get(
        &self,
        argument: &Matrix,
        compute: impl FnOnce() -> Result<(Matrix, T), Fault>,
    ) -> Result<(Arc<Matrix>, T), Fault> {
        if argument.size < LEAST_SIZE {
            return compute().map(|(matrix, rest)| (Arc::new(matrix), rest));
        }
        let digest = [0, 1].map(|salt| {
            let mut hasher = DefaultHasher::new();
            hasher.write_u64(salt);
            hasher.write(bytemuck::cast_slice(&argument.entries));
            hasher.finish()
        });
        if let Some(found) =
            lock(&self.0).get(&digest).and_then(|(it, rest)| Some((it.upgrade()?, rest.clone())))
        {
            return Ok(found);
        }
        let (matrix, rest) = compute()?;
        let (matrix, mut known) = (Arc::new(matrix), lock(&self.0));
        known.insert(digest, (Arc::downgrade(&matrix), rest.clone()));
        if known.len().is_power_of_two() {
            known.retain(|_, (matrix, _)| matrix.strong_count() > 0);
        }
        Ok((matrix, rest))
    }
}
