//! The stream that carries elements from one rewrite to the next, and the checks between them.

use std::f64::consts::TAU;

use crate::ir::elements::verify::Bounds;
use crate::ir::elements::{Element, ElementCircuit, Sourced};
use crate::ir::plan::Linear;
use crate::support::error::{Error, Result};

/// The checks would slow a release build's optimiser, so it verifies only the finished plan.
pub(super) const VERIFY: bool = cfg!(any(test, debug_assertions));

/// The input of a rewrite. Rewrites are chained, so a long circuit is never held twice.
pub(super) trait Sink {
    fn push(&mut self, element: Element, gate: u32);

    /// Passes on whatever is held back.
    fn finish(&mut self) -> Result<()>;
}

pub(super) fn blame(rewrite: &str, fault: &str) -> Error {
    Error::Internal(format!("the rewrite `{rewrite}` made a bad circuit: {fault}"))
}

/// Checks what one rewrite emits. A bad element goes no further, so no later rewrite trips over it.
pub(super) struct Verifier<'a, S> {
    rewrite: &'a str,
    bounds: Bounds,
    fault: Option<String>,
    next: S,
}

impl<'a, S: Sink> Verifier<'a, S> {
    pub fn after(rewrite: &'a str, bounds: Bounds, next: S) -> Self {
        Self { rewrite, bounds, fault: None, next }
    }
}

impl<S: Sink> Sink for Verifier<'_, S> {
    #[inline]
    fn push(&mut self, element: Element, gate: u32) {
        if VERIFY && let Err(fault) = self.bounds.verify_element(&element, gate) {
            self.fault.get_or_insert(fault);
        } else {
            self.next.push(element, gate);
        }
    }

    fn finish(&mut self) -> Result<()> {
        self.fault.take().map_or_else(|| self.next.finish(), |fault| Err(blame(self.rewrite, &fault)))
    }
}

/// The end of the chain, which keeps the global phase apart.
pub(super) struct Collector {
    elements: Vec<Sourced>,
    phase: f64,
    /// The weight of each column in the global phase.
    weights: Vec<f32>,
}

impl Collector {
    pub fn new(columns: usize) -> Self {
        Self { elements: Vec::new(), phase: 0.0, weights: vec![0.0; columns] }
    }

    pub fn into_circuit(self, initial: usize, wires: Vec<u8>) -> ElementCircuit {
        let (qubits, columns) = (wires.len(), self.weights.len());
        let terms = (0..).zip(self.weights).filter(|(_, weight)| *weight != 0.0).collect();
        let global_phase = Linear { constant: self.phase, terms };
        ElementCircuit { qubits, initial, columns, elements: self.elements, global_phase, wires }
    }
}

impl Sink for &mut Collector {
    #[inline]
    fn push(&mut self, element: Element, gate: u32) {
        match element {
            Element::Phase { support, angle } if support.mask() == 0 => {
                self.phase += angle.constant;
                self.phase -= TAU * (self.phase / TAU).trunc();
                angle.terms.iter().for_each(|&(column, weight)| self.weights[column as usize] += weight);
            }
            _ => self.elements.push(Sourced { element, gate }),
        }
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
