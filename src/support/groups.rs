//! Disjoint sets of qubits.

use rustc_hash::FxHashMap;

/// The root of each set is its lowest qubit.
#[derive(Default)]
pub(crate) struct Groups {
    parents: FxHashMap<u32, u32>,
}

impl Groups {
    pub fn root(&mut self, mut qubit: u32) -> u32 {
        loop {
            let parent = *self.parents.entry(qubit).or_insert(qubit);
            let grandparent = if parent == qubit { parent } else { self.parents[&parent] };
            if parent == grandparent {
                return parent;
            }
            self.parents.insert(qubit, grandparent);
            qubit = grandparent;
        }
    }

    pub fn join(&mut self, mut qubits: impl Iterator<Item = u32>) {
        let Some(mut root) = qubits.next().map(|first| self.root(first)) else { return };
        for qubit in qubits {
            let other = self.root(qubit);
            if other != root {
                self.parents.insert(root.max(other), root.min(other));
                root = root.min(other);
            }
        }
    }

    /// All that it has met, rising.
    pub fn qubits(&self) -> Vec<u32> {
        let mut qubits: Vec<u32> = self.parents.keys().copied().collect();
        qubits.sort_unstable();
        qubits
    }
}
