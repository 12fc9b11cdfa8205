//! The bounds that keep any input from exhausting time, memory or the stack. `docs/limits.md` lists them.

/// Bytes of source text, included files counted.
pub(crate) const SOURCE_BYTES: usize = 256 << 20;
/// Source files, the main one counted.
pub(crate) const FILES: usize = 256;
/// Bytes in one name.
pub(crate) const NAME_BYTES: usize = 512;
/// Digits of one integer.
pub(crate) const DIGITS: usize = 10_000;
/// Brackets, blocks, operators and gate calls inside one another.
pub(crate) const NESTING: usize = 256;
/// Operators inside one another in an expression on measured bits.
pub(crate) const CONDITION_NESTING: usize = 1024;
/// Operands in one such expression that is built by calls. A wide one counts for several.
pub(crate) const CONDITION_SIZE: u64 = 250_000;
/// Measured bits that decide the angles of one gate which is written out for each of their values.
pub(crate) const DECIDING_BITS: usize = 12;
/// Words, numbers and brackets held at once: those of one top-level statement and of all definitions.
pub(crate) const SYNTAX_NODES: usize = 6_000_000;
/// Operations that unrolling may add to those written out.
pub(crate) const OPERATIONS: u64 = 5_000_000 / FUZZING_DIVISOR;
/// Statements and operators that unrolling may evaluate beyond those written out.
pub(crate) const STEPS: u64 = 40_000_000 / FUZZING_DIVISOR;
pub(crate) const QUBITS: usize = 100_000;
/// Classical bits, those of variables counted.
pub(crate) const BITS: usize = 1_000_000;
/// Elements of one `input` or `param`.
pub(crate) const VALUE_ELEMENTS: usize = 1 << 28;
/// Axes of one array.
pub(crate) const AXES: usize = 32;
/// Qubits of one `unitary`.
pub(crate) const UNITARY_QUBITS: usize = 10;
/// Qubits of one `unitary` whose entries depend on inputs or params.
pub(crate) const SYMBOLIC_UNITARY_QUBITS: usize = 8;
/// The order of a Trotter product.
pub(crate) const TROTTER_ORDER: usize = 16;
/// Fermions that one excitation moves.
pub(crate) const EXCITED_FERMIONS: usize = 4;
/// The phase that an evolution's polynomial covers: half its angle times the sum of its weights' sizes.
pub(crate) const EVOLUTION_PHASE: u64 = 10_000_000;
/// Directions of one derivative. Its gradient is one order more.
pub(crate) const DIRECTIONS: usize = 4;
/// Qubits of a mixed state's `overlap`, or of its density matrix where that is differentiated or the circuit dynamic.
pub(crate) const STRING_QUBITS: usize = 8;
/// Qubits of one `kraus`.
pub(crate) const KRAUS_QUBITS: usize = 4;
/// Kraus operators of one error in a noise model.
pub(crate) const KRAUS_OPERATORS: usize = 16_384;
/// Calls of defined gates, delays and named blocks whose names a circuit keeps for noise models.
pub(crate) const NAMED_RUNS: usize = 1_000_000;
/// Target qubits of a gate or block whose power needs its eigenvectors.
pub(crate) const POWER_QUBITS: usize = 6;
/// Qubits of one `probs` or `prepare`.
pub(crate) const AMPLITUDE_QUBITS: usize = 30;
/// Iterations of `while` loops in one shot.
pub(crate) const LOOP_ITERATIONS: u32 = 100_000;
/// Shots of one sample.
pub(crate) const SHOTS: u64 = 1_000_000_000;
/// Errors reported for one source text, and warnings.
pub(crate) const ERRORS: usize = 20;

/// A fuzzer would spend all its time on endless loops.
const FUZZING_DIVISOR: u64 = if cfg!(fuzzing) { 1000 } else { 1 };
