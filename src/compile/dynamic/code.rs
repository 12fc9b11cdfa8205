//! A dynamic or noisy circuit as a flat list of instructions with jumps, so that branches can meet again at an index.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Demand;
use super::access::{Wire, can_end, for_each_access, has_noise, is_readout_error};
use super::chain::Chain;
use super::cone::{LightCone, drop_trailing_phases};
use super::liveness::without_unused_measurements;
use super::reuse::{Reuse, ShotOrders};
use super::segment::{Segment, Segments, job_of};
use super::switches::without_known_qubits;
use crate::compile::trajectories::{NoiseSources, NoisyPiece};
use crate::ir::circuit::classical::Classical;
use crate::ir::circuit::gate::Gate;
use crate::ir::circuit::output::Output;
use crate::ir::circuit::{Bit, Circuit, Instruction, Qubit};
use crate::ir::job::Job;
use crate::support::bits::BitSet;
use crate::support::error::Result;
use crate::support::interrupt;

/// How many instructions are searched for the measurements to come.
const LOOKAHEAD: usize = 64;
/// A reordered state often grows and shrinks, and is then held twice. From this size on, an order must save a qubit.
const LARGE_STATE_QUBITS: usize = 20;

/// Those of each qubit, in order.
pub(crate) type ReadoutErrors = FxHashMap<Qubit, Vec<Gate>>;

#[derive(Default)]
pub(crate) struct DynamicCode {
    pub instructions: Vec<FlatInstruction>,
    pub segments: Segments,
    /// The `prepare`s, as indices of the circuit's body. Their qubits are fresh, so they can all act first.
    pub prepares: Vec<usize>,
    pub prepared: Vec<Qubit>,
    /// The bits of a shot, least significant first.
    pub shown: Vec<Bit>,
    /// The circuit's number of qubits.
    pub qubits: usize,
    /// The symbol of a segment's first switch.
    pub first_switch: u32,
    pub noise: NoiseSources,
    /// They stand at the top level, so a measurement knows which come before it.
    pub readout_errors: ReadoutErrors,
    /// In noisy shots, the instruction from which on states are only measured.
    pub ending: Option<usize>,
    pub gates: usize,
    pub postselects: bool,
    /// Whether its gates were reordered to reuse qubits.
    pub reuses_qubits: bool,
    /// If it is one, and a CPU draws its shots sooner that way.
    pub chain: Option<Chain>,
}

pub(crate) enum FlatInstruction {
    Gates(Arc<Segment>),
    /// Without a bit it is a reset.
    Measure {
        qubit: Qubit,
        bit: Option<Bit>,
    },
    /// Spoils a bit that was just measured, by so many of its qubit's readout errors.
    Misread {
        qubit: Qubit,
        errors: usize,
        bit: Bit,
    },
    /// Ends a postselection: it rejects the runs in which the bit that the qubit was read into has another value.
    Require {
        qubit: Qubit,
        bit: Bit,
        value: bool,
    },
    /// With the readout errors of its qubits so far.
    Snapshot {
        output: usize,
        errors: Box<ReadoutErrors>,
    },
    Assign {
        bits: Vec<Bit>,
        value: Box<Classical>,
    },
    JumpUnless {
        condition: Box<Classical>,
        to: usize,
    },
    Jump {
        to: usize,
    },
    /// Stands for the body of a loop that cannot end once it is entered.
    Endless,
    /// The jump back to a loop's condition.
    Repeat {
        to: usize,
    },
}

impl DynamicCode {
    /// The circuit has no snapshots. Its gates are reordered if that makes so many shots cheaper.
    pub fn for_shots(circuit: &Circuit, shots: u64, reuse: Reuse) -> Result<Self> {
        let mut body = Cow::Borrowed(&circuit.body[..]);
        let shown: Vec<Bit> = if circuit.shows_registers() {
            circuit.registers.iter().flat_map(|own| own.first..own.first + own.width).collect()
        } else {
            let shown = (circuit.bits as Bit..).take(circuit.qubits);
            body.to_mut()
                .extend((0..).zip(shown.clone()).map(|(qubit, bit)| Instruction::Measure { qubit, bit }));
            shown.collect()
        };
        if circuit.channels() > 0 {
            body = LightCone::of_bits(&shown).prune(&body, &[]).into();
        }
        let mut code = Self::new(circuit, &body, true)?;
        let plain = code.demand(shots);
        if reuse.is_worth_trying(&plain, code.postselects) {
            let (orders, mut least) =
                (ShotOrders::new(circuit, &body, &shown, spare_bit(circuit) + 1), plain.cost);
            for body in orders.bodies() {
                let mut other = Self { reuses_qubits: true, ..Self::new(circuit, &body, true)? };
                let Demand { cost: branching, live_qubits } = other.demand(shots);
                if live_qubits >= plain.live_qubits.max(LARGE_STATE_QUBITS) {
                    continue;
                }
                other.chain =
                    Chain::of(&other, shots).filter(|chain| chain.cost < branching || reuse == Reuse::Always);
                let cost = other.chain.as_ref().map_or(branching, |chain| chain.cost);
                let is_better = if code.reuses_qubits { cost < least } else { reuse.prefers(cost, least) };
                if is_better {
                    (code, least) = (other, cost);
                }
            }
        }
        code.shown = shown;
        code.find_ending();
        Ok(code)
    }

    /// The circuit's snapshots take some of these outputs, and the others are read at its end. Leaves out each
    /// measurement whose qubit and bit nothing later uses.
    pub fn for_outputs(circuit: &Circuit, outputs: &[Output]) -> Result<Self> {
        let (mut cone, snapshots) = (LightCone::default(), circuit.snapshot_numbers());
        let finals =
            outputs.iter().enumerate().filter(|(at, _)| snapshots.get(*at).is_none_or(Option::is_none));
        finals.for_each(|(_, output)| cone.read(output));
        Self::new(circuit, &cone.prune(&without_unused_measurements(&circuit.body, outputs), outputs), false)
    }

    /// Whether it has channels that act on states. All its gates then run as [`NoisyPiece`]s.
    pub fn is_noisy(&self) -> bool {
        !self.noise.list.is_empty()
    }

    /// The number of the segment that instruction `at` applies.
    pub fn segment_at(&self, at: usize) -> Option<usize> {
        if let FlatInstruction::Gates(segment) = &self.instructions[at] { Some(segment.number) } else { None }
    }

    /// Some of the gates of a segment.
    pub fn piece(&self, segment: usize, gates: Range<usize>) -> NoisyPiece {
        let is_first = self.segment_at(0) == Some(segment) && gates.start == 0;
        let segment = &self.segments.list[segment];
        NoisyPiece::new(&segment.gates[gates.clone()], &segment.sources[gates], &self.noise.list, is_first)
    }

    /// The job of each distinct run of gates, on the qubits that it touches.
    pub fn jobs(&self) -> impl Iterator<Item = (Vec<Qubit>, Arc<Job>)> {
        let (mut initial, mut seen) = (!self.prepares.is_empty(), BitSet::default());
        (0..self.instructions.len()).filter_map(move |at| {
            let segment = &self.segments.list[self.segment_at(at).filter(|it| !seen.get(*it as u32))?];
            seen.set(segment.number as u32, true);
            let piece = self.is_noisy().then(|| self.piece(segment.number, 0..segment.gates.len()));
            let (gates, touched) =
                piece.as_ref().map_or((&segment.gates, &segment.touched), |it| (&it.gates, &it.touched));
            let qubits: Vec<Qubit> = touched.ones().collect();
            if qubits.is_empty()
                || self.reuses_qubits && segment.permutation.is_some() && self.is_last_segment(at)
            {
                return None;
            }
            let initial = if std::mem::replace(&mut initial, true) { qubits.len() } else { 0 };
            let invariant = piece.as_ref().map(NoisyPiece::invariant).unwrap_or_default();
            let job = Job { initial, invariant, ..job_of(gates, &qubits).0 };
            Some((qubits, Arc::new(job)))
        })
    }

    /// The qubits that are likely to be measured from instruction `at` on, before any gates mix amplitudes again.
    pub fn measured_from(&self, at: usize) -> impl Iterator<Item = Qubit> {
        let mixes = |instruction: &FlatInstruction| matches!(instruction, FlatInstruction::Gates(segment) if segment.permutation.is_none());
        let ahead =
            self.instructions[at..].iter().take(LOOKAHEAD).take_while(move |instruction| !mixes(instruction));
        ahead.filter_map(|instruction| match instruction {
            FlatInstruction::Measure { qubit, .. } => Some(*qubit),
            _ => None,
        })
    }

    fn is_last_segment(&self, at: usize) -> bool {
        (at + 1..self.instructions.len()).all(|later| self.segment_at(later).is_none())
    }

    fn new(circuit: &Circuit, body: &[Instruction], is_for_shots: bool) -> Result<Self> {
        let (prepares, prepared) = prepares_of(circuit);
        let (qubits, first_switch) = (circuit.qubits, circuit.exprs.nodes().len() as u32);
        let has_channels = has_noise(body);
        let mut writer = CodeWriter {
            circuit,
            live: prepared.iter().copied().collect(),
            code: Self { prepares, prepared, qubits, first_switch, ..Self::default() },
            gates: Vec::new(),
            has_channels,
            switches: is_for_shots && !has_channels,
        };
        writer.block(body)?;
        Ok(writer.code)
    }

    fn find_ending(&mut self) {
        let goes_on =
            |it: &FlatInstruction| matches!(it, FlatInstruction::Gates(_) | FlatInstruction::Repeat { .. });
        self.ending =
            self.instructions.iter().rposition(goes_on).filter(|_| self.is_noisy()).map(|at| at + 1);
        if let Some(FlatInstruction::Gates(last)) =
            self.ending.map(|ending| &mut self.instructions[ending - 1])
        {
            let mut shorter = Segment::clone(last);
            drop_trailing_phases(&mut shorter, &self.noise.list);
            *last = self.segments.add(shorter);
        }
    }
}

/// The places of a circuit's `prepare`s in its body, and their qubits.
pub(super) fn prepares_of(circuit: &Circuit) -> (Vec<usize>, Vec<Qubit>) {
    let (mut places, mut qubits) = (Vec::new(), Vec::new());
    for (place, instruction) in circuit.body.iter().enumerate() {
        if let Instruction::Prepare(prepare) = instruction {
            places.push(place);
            qubits.extend(&prepare.qubits);
        }
    }
    (places, qubits)
}

/// The first bit after the circuit's own and those that show its qubits.
pub(super) fn spare_bit(circuit: &Circuit) -> Bit {
    (circuit.bits + if circuit.shows_registers() { 0 } else { circuit.qubits }) as Bit
}

struct CodeWriter<'a> {
    circuit: &'a Circuit,
    code: DynamicCode,
    /// The gates that are in no segment yet.
    gates: Vec<Gate>,
    /// The qubits that may be in some branch's state.
    live: BitSet,
    has_channels: bool,
    /// Whether known qubits stay outside the state where they only control gates.
    switches: bool,
}

impl CodeWriter<'_> {
    fn block(&mut self, body: &[Instruction]) -> Result<()> {
        body.iter().try_for_each(|instruction| self.add(instruction))?;
        self.end_segment()
    }

    fn add(&mut self, instruction: &Instruction) -> Result<()> {
        interrupt::poll();
        match instruction {
            Instruction::Gate(gate) if is_readout_error(gate) => {
                self.code.readout_errors.entry(gate.targets[0]).or_default().push(gate.clone());
            }
            // A global phase shows in no shot and no expectation.
            Instruction::Gate(gate) => self.gates.extend(gate.qubits().next().map(|_| gate.clone())),
            Instruction::Prepare(_) => {}
            Instruction::Measure { qubit, bit } => self.measure(*qubit, Some(*bit))?,
            Instruction::Reset { qubit } => self.measure(*qubit, None)?,
            &Instruction::Postselect { qubit, value } => {
                let bit = spare_bit(self.circuit);
                self.measure(qubit, Some(bit))?;
                self.push(FlatInstruction::Require { qubit, bit, value })?;
                self.code.postselects = true;
            }
            &Instruction::Snapshot { output } => {
                let of_qubit = |qubit| Some((qubit, self.code.readout_errors.get(&qubit)?.clone()));
                let errors = self.circuit.outputs[output as usize].qubits().filter_map(of_qubit).collect();
                self.push(FlatInstruction::Snapshot { output: output as usize, errors: Box::new(errors) })?;
            }
            Instruction::Assign { bits, value } => {
                self.push(FlatInstruction::Assign { bits: bits.clone(), value: value.clone() })?;
            }
            Instruction::If { condition, then, otherwise } => {
                let mut jump =
                    self.push(FlatInstruction::JumpUnless { condition: condition.clone(), to: 0 })?;
                let before = self.live.clone();
                self.block(then)?;
                let after = std::mem::replace(&mut self.live, before);
                if !otherwise.is_empty() {
                    let past_then = self.push(FlatInstruction::Jump { to: 0 })?;
                    self.aim_here(jump);
                    self.block(otherwise)?;
                    jump = past_then;
                }
                self.aim_here(jump);
                self.live.add(&after);
            }
            Instruction::While { condition, body } => {
                let head = self.push(FlatInstruction::JumpUnless { condition: condition.clone(), to: 0 })?;
                if can_end(condition, body) {
                    for_each_access(instruction, |wire, _| {
                        if let Wire::Qubit(qubit) = wire {
                            self.live.set(qubit, true);
                        }
                    });
                    let at_head = self.live.clone();
                    self.block(body)?;
                    self.push(FlatInstruction::Repeat { to: head })?;
                    self.live = at_head;
                } else {
                    self.push(FlatInstruction::Endless)?;
                }
                self.aim_here(head);
            }
        }
        Ok(())
    }

    fn measure(&mut self, qubit: Qubit, bit: Option<Bit>) -> Result<()> {
        self.push(FlatInstruction::Measure { qubit, bit })?;
        self.live.set(qubit, false);
        let errors = self.code.readout_errors.get(&qubit).map(Vec::len).zip(bit);
        self.code.instructions.extend(errors.map(|(errors, bit)| FlatInstruction::Misread {
            qubit,
            errors,
            bit,
        }));
        Ok(())
    }

    /// Adds an instruction after the gates so far, and returns its index.
    fn push(&mut self, instruction: FlatInstruction) -> Result<usize> {
        self.end_segment()?;
        self.code.instructions.push(instruction);
        Ok(self.code.instructions.len() - 1)
    }

    fn end_segment(&mut self) -> Result<()> {
        let (code, mut segment) = (&mut self.code, Segment::new(std::mem::take(&mut self.gates)));
        if self.switches {
            segment = without_known_qubits(segment, &self.live, code.first_switch);
        }
        if segment.gates.is_empty() {
            return Ok(());
        }
        code.gates += segment.gates.len();
        if segment.permutation.is_none() || segment.touched.ones().any(|qubit| self.live.get(qubit)) {
            self.live.add(&segment.touched);
        }
        if self.has_channels {
            let source = |gate: &Gate| gate.channel().map(|it| code.noise.add(it, &gate.angles)).transpose();
            segment.sources = segment.gates.iter().map(source).collect::<Result<_>>()?;
        }
        // The first piece of a noisy circuit knows that it starts without a frame.
        let is_alone = self.has_channels && code.instructions.is_empty();
        let segment = if is_alone { code.segments.add(segment) } else { code.segments.share(segment) };
        code.instructions.push(FlatInstruction::Gates(segment));
        Ok(())
    }

    fn aim_here(&mut self, jump: usize) {
        let here = self.code.instructions.len();
        if let FlatInstruction::JumpUnless { to, .. } | FlatInstruction::Jump { to } =
            &mut self.code.instructions[jump]
        {
            *to = here;
        }
    }
}
