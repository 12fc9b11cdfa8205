//! Building a circuit by calls instead of source text.

use std::ops::Range;

use num_complex::Complex64;
use rustc_hash::{FxHashMap, FxHashSet};

use super::draft::{Draft, check_count, classical_weight};
use super::expr::{Expr, Shared};
use super::integer::Integer;
use super::naming::OpenRun;
use super::noise::check_strengths;
use crate::ir::channels::{self, CHANNELS, Channel};
use crate::ir::circuit::classical::Classical;
use crate::ir::circuit::expr::{Angle, Exprs, Node};
use crate::ir::circuit::gate::{Control, Gate, Operator};
use crate::ir::circuit::inspect::check_distinct;
use crate::ir::circuit::observable::{Observable, spell};
use crate::ir::circuit::{Bit, Circuit, Instruction, Prepare, Qubit};
use crate::ir::gates;
use crate::support::diagnostic::{Fault, counted};
use crate::support::error::Result;
use crate::support::{limits, memory};

/// Builds a [`Circuit`] one operation at a time. Each method does what the language's statement of that name does.
///
/// ```
/// use qcc::{Block, Builder};
///
/// let mut builder = Builder::new(2)?;
/// let x = builder.input("x", &[2])?;
/// builder.gate("h", &[], &[0])?;
/// builder.begin(Block::Control(0))?;
/// builder.gate("ry", &[2.0 * &x[0] + &x[1]], &[1])?;
/// builder.end()?;
/// builder.expect(&"Z0 Z1".parse()?)?;
/// let circuit = builder.finish()?;
/// assert_eq!((circuit.gates(), circuit.outputs()), (2, 1));
/// # Ok::<(), qcc::Error>(())
/// ```
#[derive(Debug)]
pub struct Builder {
    draft: Shared,
    open: Vec<OpenBlock>,
    /// The nodes of the elements of each value that this builder declared.
    values: FxHashMap<String, Range<u32>>,
    registers: FxHashSet<String>,
}

/// What governs the operations between [`Builder::begin`] and [`Builder::end`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Block {
    /// The gates act where this qubit is 1.
    Control(usize),
    /// The gates act where this qubit is 0.
    NegControl(usize),
    /// The inverse of the gates' product.
    Inverse,
    /// A power of the gates' product, on the principal branch.
    Power(Expr),
    /// The operations run if the integer is not 0. [`Builder::otherwise`] starts the other branch.
    If(Integer),
    /// The operations repeat while the integer is not 0.
    While(Integer),
    /// The operations, which may be none, count as one of this name on these qubits when a noise model is matched.
    /// If `whole` is false, they take errors of their own unless the model knows the name.
    #[doc(hidden)]
    Named { name: String, qubits: Vec<usize>, whole: bool },
}

#[derive(Debug)]
struct OpenBlock {
    block: Block,
    mark: usize,
    /// The first branch of an `If`, once the second has begun.
    then: Option<Vec<Instruction>>,
    run: Option<OpenRun>,
}

impl Builder {
    /// Starts a circuit on this many qubits.
    pub fn new(qubits: usize) -> Result<Self> {
        let mut builder = Self::from(Circuit::default());
        builder.add_qubits(qubits)?;
        Ok(builder)
    }

    /// Every name that [`Builder::gate`] takes, with its numbers of angles and of qubits.
    pub fn gates() -> impl Iterator<Item = (&'static str, usize, usize)> {
        let names = gates::GATES.iter().map(|gate| gate.name).chain(gates::ALIASES.iter().map(|it| it.0));
        names.filter_map(|name| gates::find(name).map(|gate| (name, gate.angles, gate.qubits)))
    }

    /// Every name that [`Builder::channel`] takes, with the names of its strengths, how many of those must be
    /// given, and its number of qubits.
    pub fn channels() -> impl Iterator<Item = (&'static str, &'static [&'static str], usize, usize)> {
        CHANNELS.iter().map(|channel| (channel.name, channel.strengths, channel.required, channel.qubits))
    }

    /// Adds qubits after the others, and returns their numbers.
    pub fn add_qubits(&mut self, count: usize) -> Result<Range<usize>> {
        let qubits = self.draft.lock().add_qubits(count)?;
        Ok(qubits.start as usize..qubits.end as usize)
    }

    /// Declares an input, and returns its elements in row-major order. An empty shape is a scalar.
    pub fn input(&mut self, name: &str, shape: &[usize]) -> Result<Vec<Expr>> {
        self.declare(name, false, shape)
    }

    /// Declares a trainable value, and returns its elements in row-major order.
    pub fn param(&mut self, name: &str, shape: &[usize]) -> Result<Vec<Expr>> {
        self.declare(name, true, shape)
    }

    /// The shape and the elements of the input or param of this name.
    pub fn value(&mut self, name: &str) -> Result<(Vec<usize>, Vec<Expr>)> {
        let mut draft = self.draft.lock();
        let Circuit { values, exprs, .. } = &mut draft.circuit;
        let value = values.iter().position(|value| value.name == name).ok_or_else(|| {
            Fault::new(format!("the circuit has no input or param `{name}`"))
                .suggest(name, values.iter().map(|value| value.name.as_str()))
        })?;
        let shape = values[value].shape.clone();
        let elements = match self.values.get(name) {
            Some(nodes) => self.elements(nodes.clone())?,
            None => {
                let count = shape.iter().product();
                check_elements(name, count, Exprs::BYTES_FOR_A_NODE)?;
                let element = |index| exprs.add(Node::Element { value: value as u32, index });
                (0..count as u32).map(element).map(|angle| Expr::new(&self.draft, angle)).collect()
            }
        };
        Ok((shape, elements))
    }

    /// Applies the built-in gate of this name.
    pub fn gate(&mut self, name: &str, angles: &[Expr], qubits: &[usize]) -> Result<()> {
        let definition = gates::find(name).ok_or_else(|| {
            Fault::new(format!("unknown gate `{name}`"))
                .suggest(name, gates::GATES.iter().map(|gate| gate.name))
        })?;
        check_count(name, "angle", definition.angles, angles.len())?;
        check_count(name, "qubit", definition.qubits, qubits.len())?;
        let (angles, qubits) = (self.angles(angles)?, self.qubits(qubits)?);
        self.write(2, |draft| draft.gate(Gate::new(Operator::Standard(definition), &angles, &qubits)))
    }

    /// Applies exp(-i angle/2 P), where `paulis` has one of `I`, `X`, `Y` and `Z` for each qubit.
    pub fn evolve(&mut self, angle: &Expr, paulis: &str, qubits: &[usize]) -> Result<()> {
        self.qubits(qubits)?;
        let (angle, factors) = (angle.angle(&self.draft)?, spell(paulis, qubits)?);
        self.write(3 + qubits.len(), |draft| draft.evolve(angle, &factors))
    }

    /// Applies a constant unitary, given row by row. The first qubit is the least significant.
    pub fn unitary(&mut self, matrix: &[Complex64], qubits: &[usize]) -> Result<()> {
        let qubits = self.qubits(qubits)?;
        self.write(2 + matrix.len(), |draft| {
            draft.budget.grant(0, (matrix.len() * matrix.len().isqrt()) as u64);
            let operator = draft.unitary(matrix.to_vec())?;
            check_count("unitary", "qubit", matrix.len().ilog2() as usize / 2, qubits.len())?;
            draft.gate(Gate::new(operator, &[], &qubits))
        })
    }

    /// Applies the built-in noise channel of this name. Optional strengths that are left out are 0.
    pub fn channel(&mut self, name: &str, strengths: &[Expr], qubits: &[usize]) -> Result<()> {
        let definition = channels::find(name).ok_or_else(|| {
            Fault::new(format!("unknown channel `{name}`")).suggest(name, CHANNELS.iter().map(|it| it.name))
        })?;
        check_strengths(definition, strengths.len())?;
        check_count(name, "qubit", definition.qubits, qubits.len())?;
        let (mut strengths, qubits) = (self.angles(strengths)?, self.qubits(qubits)?);
        strengths.resize(definition.strengths.len(), Angle::Constant(0.0));
        let operator = Operator::Channel(Channel::Standard(definition));
        self.write(2, |draft| draft.gate(Gate::new(operator, &strengths, &qubits)))
    }

    /// Applies the channel of constant Kraus operators, each given row by row. The first qubit is the least
    /// significant.
    pub fn kraus(&mut self, matrices: &[impl AsRef<[Complex64]>], qubits: &[usize]) -> Result<()> {
        let qubits = self.qubits(qubits)?;
        let size = matrices.first().map_or(0, |matrix| matrix.as_ref().len().isqrt());
        if matrices.iter().any(|matrix| matrix.as_ref().len() != size * size) {
            return Err(Fault::new("the operators of `kraus` must be square matrices of one size").into());
        }
        let entries: Vec<Complex64> = matrices.iter().flat_map(|it| it.as_ref().iter().copied()).collect();
        self.write(2 + entries.len(), |draft| {
            draft.budget.grant(0, (entries.len() * size) as u64);
            let channel = draft.kraus(size, &entries)?;
            check_count("kraus", "qubit", size.ilog2() as usize, qubits.len())?;
            draft.gate(Gate::new(Operator::Channel(channel), &[], &qubits))
        })
    }

    /// Sets fresh qubits to these amplitudes, padded with zeros and normalised. `imaginary` may be empty.
    pub fn prepare(&mut self, real: &[Expr], imaginary: &[Expr], qubits: &[usize]) -> Result<()> {
        let (real, imaginary) = (self.angles(real)?, self.angles(imaginary)?);
        let prepare = Prepare { qubits: self.qubits(qubits)?, real, imaginary };
        self.write(1 + prepare.real.len(), |draft| draft.prepare(prepare))
    }

    /// Declares a register that samples show, and returns the numbers of its bits. They start at 0.
    pub fn register(&mut self, name: &str, width: usize) -> Result<Range<usize>> {
        if self.registers.contains(name) {
            return Err(declared_twice(name).into());
        }
        let bits = self.new_bits(Some(name), width)?;
        self.registers.insert(name.to_owned());
        Ok(bits)
    }

    /// Declares bits that samples do not show, and returns their numbers. They start at 0.
    pub fn variable(&mut self, width: usize) -> Result<Range<usize>> {
        self.new_bits(None, width)
    }

    /// Measures a qubit into a bit.
    pub fn measure(&mut self, qubit: usize, bit: usize) -> Result<()> {
        self.write(1, |draft| draft.measure(draft.circuit.qubit(qubit)?, check_bit(draft, bit)?))
    }

    /// Returns a qubit to 0.
    pub fn reset(&mut self, qubit: usize) -> Result<()> {
        self.write(1, |draft| draft.reset(draft.circuit.qubit(qubit)?))
    }

    /// Measures a qubit, and keeps only the runs in which it reads `value`. Later outputs and the shots are
    /// conditional on that.
    pub fn postselect(&mut self, qubit: usize, value: bool) -> Result<()> {
        self.write(1, |draft| draft.postselect(draft.circuit.qubit(qubit)?, value))
    }

    /// Stores the low bits of `value`, in two's complement, the first least significant.
    pub fn assign(&mut self, bits: &[usize], value: &Integer) -> Result<()> {
        let value = self.classical(value)?;
        self.write(1 + bits.len(), |draft| {
            draft.assign(bits.iter().map(|bit| check_bit(draft, *bit)).collect::<Result<_, _>>()?, value)
        })
    }

    /// Opens a block, which [`Builder::end`] closes. Blocks nest.
    pub fn begin(&mut self, block: Block) -> Result<()> {
        if self.open.len() >= limits::NESTING {
            return Err(Fault::limit("blocks nest too deeply", limits::NESTING).into());
        }
        let (mark, mut run) = (self.draft.lock().mark(), None);
        match &block {
            Block::Named { name, qubits, whole } => {
                let qubits = self.qubits(qubits)?;
                run = Some(self.draft.lock().open_run(name, &qubits, *whole)?);
            }
            Block::Control(qubit) | Block::NegControl(qubit) => drop(self.qubits(&[*qubit])?),
            Block::Power(exponent) => drop(exponent.angle(&self.draft)?),
            Block::If(condition) | Block::While(condition) => drop(self.classical(condition)?),
            Block::Inverse => {}
        }
        open_count(&mut self.draft.lock(), &block).into_iter().for_each(|count| *count += 1);
        self.open.push(OpenBlock { block, mark, then: None, run });
        Ok(())
    }

    /// Starts the second branch of the innermost block, which must be a [`Block::If`].
    pub fn otherwise(&mut self) -> Result<()> {
        let Some(OpenBlock { block: Block::If(_), mark, then: then @ None, .. }) = self.open.last_mut()
        else {
            return Err(Fault::new("`otherwise` needs an open `If` block that has not had one").into());
        };
        *then = Some(self.draft.lock().take_block(*mark));
        Ok(())
    }

    /// Closes the innermost block. If that fails, the block's operations are left out.
    pub fn end(&mut self) -> Result<()> {
        let OpenBlock { block, mark, then, run } =
            self.open.pop().ok_or_else(|| Fault::new("no block is open"))?;
        let mut draft = self.draft.lock();
        open_count(&mut draft, &block).into_iter().for_each(|count| *count -= 1);
        let size = (draft.mark() - mark) as u64;
        draft.budget.grant(1 + size, 100 + 4 * size);
        let closed = match block {
            Block::Control(qubit) | Block::NegControl(qubit) => {
                let value = matches!(block, Block::Control(_));
                draft.control(mark, &[Control { qubit: qubit as Qubit, value }])
            }
            Block::Named { .. } => run.map_or(Ok(()), |run| draft.close_run(run)),
            Block::Inverse => draft.invert(mark),
            Block::Power(exponent) => {
                exponent.angle(&self.draft).and_then(|exponent| draft.power(mark, exponent))
            }
            Block::If(condition) => match (then, draft.take_block(mark)) {
                (Some(then), otherwise) => draft.branch(condition.value, then, otherwise),
                (None, then) => draft.branch(condition.value, then, Vec::new()),
            },
            Block::While(condition) => {
                let body = draft.take_block(mark);
                draft.repeat(condition.value, body)
            }
        };
        Ok(closed.inspect_err(|_| draft.circuit.body.truncate(mark))?)
    }

    /// Adds one output: the expectation of `observable` in the final state.
    pub fn expect(&mut self, observable: &Observable) -> Result<()> {
        self.draft.lock().circuit.add_expectation(observable)
    }

    /// Adds 2^n outputs: the final distribution of `qubits`, the first least significant.
    pub fn probs(&mut self, qubits: &[usize]) -> Result<()> {
        self.draft.lock().circuit.add_probabilities(qubits)
    }

    /// Adds one output: the expectation of `observable` in the state at this point, which must be outside blocks.
    pub fn snapshot_expect(&mut self, observable: &Observable) -> Result<()> {
        self.write(1, |draft| draft.output(draft.circuit.expectation_of(observable)?, Vec::new(), true))
    }

    /// Adds 2^n outputs: the distribution of `qubits` at this point, which must be outside blocks. The first qubit
    /// is the least significant.
    pub fn snapshot_probs(&mut self, qubits: &[usize]) -> Result<()> {
        self.write(1, |draft| draft.output(draft.circuit.probabilities_of(qubits)?, Vec::new(), true))
    }

    /// The circuit, once every block is closed.
    pub fn finish(self) -> Result<Circuit> {
        self.check_closed()?;
        self.draft.lock().take_circuit()
    }

    /// A copy of the circuit so far, once every block is closed. It leaves out the expressions that no
    /// operation uses.
    pub fn to_circuit(&self) -> Result<Circuit> {
        self.check_closed()?;
        self.draft.lock().copy_circuit()
    }

    fn check_closed(&self) -> Result<(), Fault> {
        if self.open.is_empty() {
            return Ok(());
        }
        Err(Fault::new(format!("`end` is missing for {}", counted(self.open.len(), "block"))))
    }

    /// Adds something of about `size` gates. A call is written out, not unrolled, so it is paid for.
    pub(super) fn write(&self, size: usize, add: impl FnOnce(&mut Draft) -> Result<(), Fault>) -> Result<()> {
        let mut draft = self.draft.lock();
        draft.budget.grant(size as u64, 32 * size as u64);
        Ok(add(&mut draft)?)
    }

    fn declare(&mut self, name: &str, trainable: bool, shape: &[usize]) -> Result<Vec<Expr>> {
        let mut draft = self.draft.lock();
        // A circuit that this builder continues has its own values first.
        let earlier = &draft.circuit.values[..draft.circuit.values.len() - self.values.len()];
        if self.values.contains_key(name) || earlier.iter().any(|value| value.name == name) {
            return Err(declared_twice(name).into());
        }
        let value = draft.add_value(name, trainable, shape.to_vec())?;
        let count = shape.iter().product();
        let nodes = check_elements(name, count, size_of::<Node>()).and_then(|()| {
            let nodes = draft.circuit.exprs.add_elements(value, 0..count as u32);
            Ok(nodes.ok_or_else(|| Fault::new(format!("the elements of `{name}` do not fit in memory")))?)
        });
        let nodes = nodes.inspect_err(|_| drop(draft.circuit.values.pop()))?;
        self.values.insert(name.to_owned(), nodes.clone());
        self.elements(nodes)
    }

    fn elements(&self, nodes: Range<u32>) -> Result<Vec<Expr>> {
        let mut elements = Vec::new();
        memory::reserve(&mut elements, nodes.len(), "the elements of a value")?;
        elements.extend(nodes.map(|node| Expr::new(&self.draft, Angle::Symbol(node))));
        Ok(elements)
    }

    fn new_bits(&mut self, name: Option<&str>, width: usize) -> Result<Range<usize>> {
        let bits = self.draft.lock().add_bits(name, width)?;
        Ok(bits.start as usize..bits.end as usize)
    }

    pub(super) fn angle(&self, expr: &Expr) -> Result<Angle, Fault> {
        expr.angle(&self.draft)
    }

    pub(super) fn angles(&self, exprs: &[Expr]) -> Result<Vec<Angle>, Fault> {
        exprs.iter().map(|expr| expr.angle(&self.draft)).collect()
    }

    pub(super) fn qubits(&self, numbers: &[usize]) -> Result<Vec<Qubit>, Fault> {
        let draft = self.draft.lock();
        let qubits =
            numbers.iter().map(|number| draft.circuit.qubit(*number)).collect::<Result<Vec<_>, _>>()?;
        check_distinct(&qubits)?;
        Ok(qubits)
    }

    fn classical(&self, integer: &Integer) -> Result<Classical, Fault> {
        let mut draft = self.draft.lock();
        let mut highest = None;
        integer.value.for_each_bit(&mut |bit| highest = highest.max(Some(bit)));
        highest.map(|bit| check_bit(&draft, bit as usize)).transpose()?;
        draft.budget.grant(classical_weight(&integer.value), 0);
        Ok(integer.value.clone())
    }
}

/// Continues a circuit: new operations follow its own, and new outputs its outputs.
impl From<Circuit> for Builder {
    fn from(circuit: Circuit) -> Self {
        let registers = circuit.registers.iter().map(|register| register.name.clone()).collect();
        let draft = Shared::default();
        draft.lock().resume(circuit);
        Self { draft, open: Vec::new(), values: FxHashMap::default(), registers }
    }
}

fn open_count<'a>(draft: &'a mut Draft, block: &Block) -> Option<&'a mut usize> {
    match block {
        Block::If(_) | Block::While(_) => Some(&mut draft.branches),
        Block::Named { .. } => None,
        _ => Some(&mut draft.modified),
    }
}

/// Refuses a value whose elements do not fit, each with a node of this size.
fn check_elements(name: &str, count: usize, node_bytes: usize) -> Result<()> {
    memory::check(
        count as u128 * (node_bytes + size_of::<Expr>()) as u128,
        format_args!("the value `{name}`"),
    )
}

fn declared_twice(name: &str) -> Fault {
    Fault::new(format!("`{name}` is declared twice"))
}

fn check_bit(draft: &Draft, bit: usize) -> Result<Bit, Fault> {
    if bit < draft.circuit.bits {
        return Ok(bit as Bit);
    }
    let hint = format!("the circuit has {}, numbered from 0", counted(draft.circuit.bits, "bit"));
    Err(Fault::new(format!("bit {bit} is out of range")).hint(hint))
}
