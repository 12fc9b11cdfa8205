//! The optimiser: a job's gates become rotations, controlled X gates, phases and dense blocks, as few as it can find.
//! It knows nothing of devices, and angles stay symbolic.

mod element;
mod fuse;
mod known;
mod lower;
mod monomials;
mod peephole;
mod unitary;

use std::f64::consts::TAU;

use element::Sink;
pub(crate) use element::{Element, Node};

use crate::ir::job::Job;
use crate::ir::plan::Linear;
use crate::support::bits::low_bits;

/// Angles and matrix entries below this are rounding errors. 10,000 of them stay far below the f64 tolerance.
const NEGLIGIBLE: f64 = 1e-14;

#[derive(Debug)]
pub(crate) struct Optimized {
    pub nodes: Vec<Node>,
    pub global_phase: Linear,
    /// The wire on which each of the job's qubits ends. Wire `i` starts as qubit `i`.
    pub wires: Vec<u8>,
}

/// With `simplify` off, each gate is only spelled in elements.
pub(crate) fn optimize(job: &Job, simplify: bool, allow_dense: bool) -> Optimized {
    let mut output = Output { nodes: Vec::new(), phase: 0.0, weights: vec![0.0; job.columns.len()] };
    let run = |sink: &mut dyn Sink| {
        let mut lowering = lower::Lowering::new(job.qubits, allow_dense, sink);
        job.gates.iter().zip(0..).for_each(|(gate, index)| lowering.lower(index, gate));
        let wires = lowering.wires;
        sink.finish();
        wires
    };
    let wires = if simplify {
        let zero = !low_bits(job.initial);
        // Parities must survive the first round, in which ladders of CX gates fold from the inside out.
        let last = known::KnownBits::new(zero, fuse::Fusion::new(job.qubits, allow_dense, &mut output));
        let second_round = monomials::Monomials(peephole::Peephole::new(job.qubits, last));
        run(&mut known::KnownBits::new(zero, peephole::Peephole::new(job.qubits, second_round)))
    } else {
        run(&mut &mut output)
    };
    let terms = (0..).zip(output.weights).filter(|(_, weight)| *weight != 0.0).collect();
    Optimized { nodes: output.nodes, global_phase: Linear { constant: output.phase, terms }, wires }
}

/// The end of the chain, which keeps the global phase apart.
struct Output {
    nodes: Vec<Node>,
    phase: f64,
    /// The weight of each column in the global phase.
    weights: Vec<f32>,
}

impl Sink for &mut Output {
    fn push(&mut self, element: Element, gate: u32) {
        match element {
            Element::Phase { support, angle } if support.mask() == 0 => {
                self.phase += angle.constant;
                self.phase -= TAU * (self.phase / TAU).trunc();
                angle.terms.iter().for_each(|&(column, weight)| self.weights[column as usize] += weight);
            }
            _ => self.nodes.push(Node { element, gate }),
        }
    }

    fn finish(&mut self) {}
}
