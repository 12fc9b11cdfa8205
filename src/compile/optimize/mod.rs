//! The optimiser: a chain of *rewrites* that spells a job's gates in as few elements as it can find.
//! It knows nothing of devices, and angles stay symbolic.

mod decompose;
mod fuse;
mod known;
mod monomials;
mod peephole;
mod schmidt;
mod sink;
mod subspace;
#[cfg(test)]
mod tests;
mod unitary;

use decompose::Decomposer;
use fuse::Fusion;
use known::KnownBits;
use monomials::Monomials;
use peephole::Peephole;
use sink::{Collector, Sink, VERIFY, Verifier, blame};

use crate::ir::elements::ElementCircuit;
use crate::ir::elements::verify::Bounds;
use crate::ir::job::{Invariant, Job};
use crate::support::bits::low_bits;
use crate::support::error::Result;

/// Angles and matrix entries below this are rounding errors. 10,000 of them stay far below the f64 tolerance.
const NEGLIGIBLE: f64 = 1e-14;

/// With `simplify` off, each gate is only decomposed into elements.
pub(crate) fn optimize(job: &Job, simplify: bool, allow_dense: bool) -> Result<ElementCircuit> {
    let (qubits, zero) = (job.qubits, !low_bits(job.initial));
    let bounds = Bounds { qubits, columns: job.columns.len(), is_unitary: job.is_unitary() };
    let mut collector = Collector::new(bounds.columns);
    let run = |sink: &mut dyn Sink| {
        let mut decomposer = Decomposer::new(qubits, allow_dense, sink);
        decomposer.decompose_all(&job.gates)?;
        let wires = decomposer.wires;
        sink.finish().map(|()| wires)
    };
    let wires = if simplify {
        // The chain is built from its end.
        let chain = Fusion::new(qubits, allow_dense, Verifier::after("fuse", bounds, &mut collector));
        let chain = KnownBits::new(zero, Verifier::after("known, round 2", bounds, chain));
        let chain =
            Peephole::new(qubits, 3 * job.gates.len(), Verifier::after("peephole, round 2", bounds, chain));
        // Parities must survive the first round, in which ladders of CX gates fold from the inside out.
        let chain = Monomials(Verifier::after("monomials", bounds, chain));
        let chain = Peephole::new(qubits, 3 * job.gates.len(), Verifier::after("peephole", bounds, chain));
        let chain = KnownBits::new(zero, Verifier::after("known", bounds, chain));
        run(&mut Verifier::after("decompose", bounds, chain))?
    } else {
        run(&mut Verifier::after("decompose", bounds, &mut collector))?
    };
    if VERIFY {
        bounds.verify_wires(&wires).map_err(|fault| blame("decompose", &fault))?;
    }
    let mut circuit = collector.into_circuit(job.initial, wires);
    // The blocks of a density matrix are real, which is cheaper still.
    if simplify && bounds.is_unitary && job.invariant != Invariant::Trace {
        schmidt::factor_blocks(&mut circuit.elements);
    }
    Ok(circuit)
}
