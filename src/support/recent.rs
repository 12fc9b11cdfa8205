//! A small cache that keeps what was used last.

use std::sync::{Arc, Mutex};

use super::error::Result;
use super::lock;

const KEPT: usize = 32;

/// The latest used is last.
pub(crate) struct Recent<K, V>(Mutex<Vec<(K, Arc<V>)>>);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: PartialEq + Clone, V> Recent<K, V> {
    pub fn get(&self, key: &K, make: impl FnOnce() -> Result<V>) -> Result<Arc<V>> {
        {
            let mut entries = lock(&self.0);
            if let Some(at) = entries.iter().rposition(|(known, _)| known == key) {
                entries[at..].rotate_left(1);
                return Ok(entries[entries.len() - 1].1.clone());
            }
        }
        // Made outside the lock: other threads go on, and a fork cannot inherit it locked for long.
        let made = Arc::new(make()?);
        let mut entries = lock(&self.0);
        if entries.len() == KEPT {
            entries.remove(0);
        }
        entries.push((key.clone(), made.clone()));
        Ok(made)
    }
}
