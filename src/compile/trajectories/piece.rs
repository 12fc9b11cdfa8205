//! Gates and channels as one job for all histories, with the rules that give a history its columns.
//!
//! The true state is a Pauli string, the *frame*, times the state on the device. A Clifford gate only changes the
//! frame. A rotation keeps it, and turns the other way if the two anticommute. A frame's X changes which value a
//! control waits for. Before any other gate the frame is *flushed*: applied by rotations whose angles are columns.

use std::f64::consts::{FRAC_PI_2, PI};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::givens::{self, Givens};
use super::unravelling::{ChannelSlot, Unravelling};
use super::{NoiseSource, X, Z, standard};
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Control, Gate, Operator, Pauli};
use crate::ir::gates::{Action, GateStep, StepAngle, modest_angle};
use crate::ir::job::Invariant;
use crate::support::bits::{BitSet, odd};
use crate::support::interrupt;

/// A gate is written out for each value that the frame can give this many controls. More are flushed.
const MOST_OPEN_CONTROLS: usize = 2;
/// An angle this near to a quarter turn is one.
const NEGLIGIBLE: f64 = 1e-14;

/// The place of a channel in its piece, and which of its operators a history takes instead of the first.
pub(crate) type ChosenError = (u32, u32);

/// Qubits by their places in the piece's list.
type FramePlaces = SmallVec<[u32; 4]>;
/// The Pauli on each of some places.
type FrameString = SmallVec<[(u32, u8); 2]>;

#[derive(Default)]
pub(crate) struct NoisyPiece {
    /// The qubits of its frames, which have a byte for each.
    pub qubits: Vec<Qubit>,
    /// The gates for the device, whose symbols are columns.
    pub gates: Vec<Gate>,
    /// The qubits of those gates.
    pub touched: BitSet,
    pub columns: usize,
    /// The source of each channel.
    pub channels: Vec<usize>,
    /// The expression nodes that its angles read.
    pub nodes: Vec<u32>,
    /// Whether a history can lose norm, and so be rejected.
    pub has_scales: bool,
    rules: Vec<FrameRule>,
}

enum FrameRule {
    ControlledX(u32, u32),
    ControlledZ(u32, u32),
    Swap(u32, u32),
    QuarterTurn(FrameString),
    /// A column that the frame leaves as it is.
    Number(Angle),
    /// A column for each value of the frame's X on the controls. One has the angle, and the others 0.
    Rotation {
        axis: FrameString,
        controls: FramePlaces,
        angle: Angle,
        inverse: bool,
    },
    /// The column of a half turn, about Y to take away an X, or about Z.
    Flush(u32, u8),
    Channel(FramePlaces, ChannelSlot),
}

/// Whether two strings, with two bits for each qubit, anticommute.
pub(crate) fn anticommute(a: u32, b: u32) -> bool {
    const LOW: u32 = 0x5555_5555;
    odd(u64::from(a & ((b & LOW) << 1 | b >> 1 & LOW)))
}

fn opposes(frame: &[u8], string: &FrameString) -> bool {
    let each =
        string.iter().map(|(place, pauli)| anticommute(frame[*place as usize].into(), (*pauli).into()));
    each.fold(false, |all, own| all ^ own)
}

/// The X parts of the frame on these places, as a mask.
fn flips(frame: &[u8], places: &FramePlaces) -> usize {
    places.iter().enumerate().map(|(bit, place)| usize::from(frame[*place as usize] & X) << bit).sum()
}

impl NoisyPiece {
    /// `sources` has an entry for each gate. If it `starts_clean`, every frame is the identity at its start.
    pub fn new(gates: &[Gate], sources: &[Option<usize>], all: &[NoiseSource], starts_clean: bool) -> Self {
        let unknown = if starts_clean { 0 } else { X | Z };
        let mut writer = PieceWriter { unknown, ..PieceWriter::default() };
        for (gate, source) in gates.iter().zip(sources) {
            interrupt::poll();
            match source {
                Some(source) => writer.channel(&gate.targets, *source, all[*source].slot()),
                None => writer.gate(gate),
            }
        }
        writer.piece
    }

    pub fn invariant(&self) -> Invariant {
        if self.has_scales { Invariant::None } else { Invariant::Norm }
    }

    /// Takes a frame through the piece, and appends the columns of the history with these rising `errors`.
    pub fn follow(
        &self,
        frame: &mut [u8],
        (channels, mut errors): (&[impl AsRef<Unravelling>], &[ChosenError]),
        number: impl Fn(Angle) -> f64,
        columns: &mut Vec<f64>,
    ) {
        let mut channel = 0;
        for rule in &self.rules {
            match *rule {
                FrameRule::ControlledX(control, target) => {
                    frame[target as usize] ^= frame[control as usize] & X;
                    frame[control as usize] ^= frame[target as usize] & Z;
                }
                FrameRule::ControlledZ(a, b) => {
                    frame[a as usize] ^= (frame[b as usize] & X) * Z;
                    frame[b as usize] ^= (frame[a as usize] & X) * Z;
                }
                FrameRule::Swap(a, b) => frame.swap(a as usize, b as usize),
                FrameRule::QuarterTurn(ref axis) => {
                    if opposes(frame, axis) {
                        axis.iter().for_each(|(place, pauli)| frame[*place as usize] ^= pauli);
                    }
                }
                FrameRule::Rotation { ref axis, ref controls, angle, inverse } => {
                    let angle = modest_angle(number(angle));
                    // Adding 0 makes -0 and 0 the same column.
                    let angle = if opposes(frame, axis) == inverse { angle } else { -angle } + 0.0;
                    let acting = flips(frame, controls);
                    columns.extend((0..1 << controls.len()).map(|it| if it == acting { angle } else { 0.0 }));
                }
                FrameRule::Number(angle) => columns.push(number(angle)),
                FrameRule::Flush(place, part) => {
                    let is_due = frame[place as usize] & part != 0;
                    columns.push(if is_due { PI } else { 0.0 });
                    frame[place as usize] ^= if is_due { part | Z } else { 0 };
                }
                FrameRule::Channel(ref targets, slot) => {
                    let unravelling = channels[channel as usize].as_ref();
                    let is_here = errors.first().is_some_and(|error| error.0 == channel);
                    let choice =
                        if is_here { errors.split_off_first().map_or(0, |error| error.1) } else { 0 };
                    let choice = &unravelling.choices[choice as usize];
                    // A dense slot follows a flush, so only diagonals are ever permuted.
                    let (shape, flipped) = (&unravelling.shapes[choice.shape], flips(frame, targets));
                    let moved = |at: usize| {
                        if slot == ChannelSlot::Product { flipped >> (at / 2) & 1 } else { flipped }
                    };
                    columns.extend((0..shape.len()).map(|at| shape[at ^ moved(at)]));
                    for (at, place) in targets.iter().enumerate() {
                        frame[*place as usize] ^= (choice.string >> (2 * at)) as u8 & (X | Z);
                    }
                    channel += 1;
                }
            }
        }
    }
}

#[derive(Default)]
struct PieceWriter {
    piece: NoisyPiece,
    places: FxHashMap<Qubit, u32>,
    /// For each place, the parts that a frame may have there by now. Gates that meet none keep constant angles.
    possible: Vec<u8>,
    /// Those that it may have at the start.
    unknown: u8,
}

impl PieceWriter {
    fn place(&mut self, qubit: Qubit) -> u32 {
        *self.places.entry(qubit).or_insert_with(|| {
            self.piece.qubits.push(qubit);
            self.possible.push(self.unknown);
            self.possible.len() as u32 - 1
        })
    }

    fn emit(&mut self, gate: Gate) {
        for qubit in gate.qubits() {
            self.place(qubit);
            self.piece.touched.set(qubit, true);
        }
        self.piece.gates.push(gate);
    }

    fn column(&mut self) -> Angle {
        self.piece.columns += 1;
        Angle::Symbol(self.piece.columns as u32 - 1)
    }

    fn flush(&mut self, qubit: Qubit, parts: u8) {
        let place = self.place(qubit);
        for (part, name, left) in [(X, "ry", Z), (Z, "p", 0)] {
            let possible = &mut self.possible[place as usize];
            if *possible & parts & part != 0 {
                *possible = *possible & !part | left;
                self.piece.rules.push(FrameRule::Flush(place, part));
                let angle = self.column();
                self.emit(standard(name, &[angle], &[qubit], &[]));
            }
        }
    }

    fn flush_controls(&mut self, controls: &[Control]) {
        controls.iter().for_each(|control| self.flush(control.qubit, X));
    }

    fn gate(&mut self, gate: &Gate) {
        match &gate.operator {
            Operator::Standard(definition) if gate.inverse => {
                definition.steps.iter().rev().for_each(|step| self.step(step, gate));
            }
            Operator::Standard(definition) => definition.steps.iter().for_each(|step| self.step(step, gate)),
            Operator::Evolve(paulis) => {
                let axis: Vec<_> = gate.targets.iter().copied().zip(paulis.iter().copied()).collect();
                let rotation = |angle, controls: &[Control]| Gate {
                    controls: controls.into(),
                    ..Gate::new(gate.operator.clone(), &[angle], &gate.targets)
                };
                self.rotate(&axis, &gate.controls, (gate.angles[0], gate.inverse), rotation);
            }
            _ => {
                self.flush_controls(&gate.controls);
                gate.targets.iter().for_each(|qubit| self.flush(*qubit, X | Z));
                let mut gate = gate.clone();
                for angle in gate.angles.iter_mut().filter(|angle| angle.node().is_some()) {
                    self.piece.rules.push(FrameRule::Number(*angle));
                    *angle = self.column();
                }
                self.emit(gate);
            }
        }
    }

    fn step(&mut self, step: &GateStep, gate: &Gate) {
        let (mut controls, mut targets) = (gate.controls.clone(), SmallVec::<[Qubit; 4]>::new());
        let mut axis = SmallVec::<[(Qubit, Pauli); 2]>::new();
        for (role, &qubit) in step.roles.iter().zip(&gate.targets) {
            match role {
                b'.' => continue,
                b'0' | b'1' => {
                    controls.push(Control { qubit, value: *role == b'1' });
                    continue;
                }
                b'X' => axis.push((qubit, Pauli::X)),
                b'Y' => axis.push((qubit, Pauli::Y)),
                b'Z' => axis.push((qubit, Pauli::Z)),
                _ => {}
            }
            targets.push(qubit);
        }
        let angle = |angle| match angle {
            StepAngle::Fixed(value) => (Angle::Constant(value), gate.inverse),
            StepAngle::Argument(place) => (gate.angles[place], gate.inverse),
        };
        match step.action {
            Action::Rotate(own) => {
                let operator = Operator::Evolve(axis.iter().map(|it| it.1).collect());
                let rotation = |angle, controls: &[Control]| Gate {
                    controls: controls.into(),
                    ..Gate::new(operator.clone(), &[angle], &targets)
                };
                self.rotate(&axis, &controls, angle(own), rotation);
            }
            Action::Phase(own) => self.phase(&controls, angle(own)),
            Action::ControlledX => {
                match controls[..] {
                    [] => {}
                    [control] => {
                        let [control, target] = [control.qubit, targets[0]].map(|qubit| self.place(qubit));
                        self.possible[target as usize] |= self.possible[control as usize] & X;
                        self.possible[control as usize] |= self.possible[target as usize] & Z;
                        self.piece.rules.push(FrameRule::ControlledX(control, target));
                    }
                    _ => {
                        self.flush_controls(&controls);
                        self.flush(targets[0], Z);
                    }
                }
                self.emit(standard("x", &[], &targets, &controls));
            }
            Action::Swap => {
                if controls.is_empty() {
                    let [a, b] = [targets[0], targets[1]].map(|qubit| self.place(qubit));
                    self.possible.swap(a as usize, b as usize);
                    self.piece.rules.push(FrameRule::Swap(a, b));
                } else {
                    self.flush_controls(&controls);
                    targets.iter().for_each(|qubit| self.flush(*qubit, X | Z));
                }
                self.emit(standard("swap", &[], &targets, &controls));
            }
        }
    }

    fn phase(&mut self, controls: &[Control], angle: (Angle, bool)) {
        let phase = |angle, controls: &[Control]| standard("gphase", &[angle], &[], controls);
        match *controls {
            [] => {}
            // It differs from a rotation about Z by a global phase.
            [only] => self.rotate(&[(only.qubit, Pauli::Z)], &[], angle, |angle, _| phase(angle, controls)),
            [a, b] if quarter_turns(angle.0) == Some(2) => {
                let [a, b] = [a, b].map(|control| self.place(control.qubit));
                self.possible[a as usize] |= (self.possible[b as usize] & X) * Z;
                self.possible[b as usize] |= (self.possible[a as usize] & X) * Z;
                self.piece.rules.push(FrameRule::ControlledZ(a, b));
                self.emit(phase(angle.0, controls));
            }
            _ => self.rotate(&[], controls, angle, phase),
        }
    }

    /// `make` gives the rotation about `axis` at some angle and under some controls.
    fn rotate(
        &mut self,
        axis: &[(Qubit, Pauli)],
        controls: &[Control],
        (angle, inverse): (Angle, bool),
        make: impl Fn(Angle, &[Control]) -> Gate,
    ) {
        let bits = |pauli| match pauli {
            Pauli::X => X,
            Pauli::Y => X | Z,
            Pauli::Z => Z,
        };
        let axis: FrameString =
            axis.iter().map(|(qubit, pauli)| (self.place(*qubit), bits(*pauli))).collect();
        let places: FramePlaces = controls.iter().map(|control| self.place(control.qubit)).collect();
        let mut open: SmallVec<[usize; 2]> =
            (0..controls.len()).filter(|at| self.possible[places[*at] as usize] & X != 0).collect();
        if open.len() > MOST_OPEN_CONTROLS {
            self.flush_controls(controls);
            open.clear();
        }
        let may_oppose = axis.iter().any(|(place, pauli)| {
            let possible = self.possible[*place as usize];
            [X, Z].iter().any(|part| anticommute((possible & part).into(), (*pauli).into()))
        });
        let turns = quarter_turns(angle).filter(|_| controls.is_empty());
        if matches!(angle, Angle::Constant(_)) && (turns.is_some() || !may_oppose && open.is_empty()) {
            if may_oppose && turns.is_some_and(|turns| turns % 2 == 1) {
                axis.iter().for_each(|(place, pauli)| self.possible[*place as usize] |= pauli);
                self.piece.rules.push(FrameRule::QuarterTurn(axis));
            }
            return self.emit(Gate { inverse, ..make(angle, controls) });
        }
        if let Angle::Symbol(node) = angle {
            self.piece.nodes.push(node);
        }
        for flipped in 0..1 << open.len() {
            let mut controls = SmallVec::<[Control; 2]>::from_slice(controls);
            open.iter().enumerate().for_each(|(bit, at)| controls[*at].value ^= flipped >> bit & 1 == 1);
            let column = self.column();
            self.emit(make(column, &controls));
        }
        let controls = open.iter().map(|at| places[*at]).collect();
        self.piece.rules.push(FrameRule::Rotation { axis, controls, angle, inverse });
    }

    fn channel(&mut self, targets: &[Qubit], source: usize, slot: ChannelSlot) {
        match slot {
            ChannelSlot::Product => targets.chunks(1).for_each(|qubit| self.diagonal(qubit, Gate::scale)),
            ChannelSlot::Diagonal { scales, phases } => {
                if scales {
                    self.diagonal(targets, Gate::scale);
                }
                if phases {
                    self.phases(targets);
                }
            }
            ChannelSlot::Dense { scales } => {
                targets.iter().for_each(|qubit| self.flush(*qubit, X | Z));
                if scales {
                    self.unitary(targets);
                    self.diagonal(targets, Gate::scale);
                }
                self.unitary(targets);
            }
        }
        let places: FramePlaces = targets.iter().map(|qubit| self.place(*qubit)).collect();
        if !matches!(slot, ChannelSlot::Dense { .. }) {
            places.iter().for_each(|place| self.possible[*place as usize] = X | Z);
        }
        self.piece.rules.push(FrameRule::Channel(places, slot));
        self.piece.channels.push(source);
        self.piece.has_scales |= !slot.is_unitary();
    }

    /// A gate with a column of its own for each basis state.
    fn diagonal(&mut self, targets: &[Qubit], make: impl Fn(Angle, &[Control]) -> Gate) {
        for state in 0..1 << targets.len() {
            let column = self.column();
            self.emit(make(column, &basis_state(targets, state)));
        }
    }

    fn phases(&mut self, targets: &[Qubit]) {
        self.diagonal(targets, |angle, controls| standard("gphase", &[angle], &[], controls));
    }

    /// The gates whose angles [`givens::factor`] finds.
    fn unitary(&mut self, targets: &[Qubit]) {
        self.phases(targets);
        for Givens { zero, one, .. } in givens::rotations(1 << targets.len()).rev() {
            let (angle, shift, mut controls) = (self.column(), self.column(), basis_state(targets, zero));
            let target = controls.remove((zero ^ one).ilog2() as usize).qubit;
            self.emit(standard("ry", &[angle], &[target], &controls));
            self.emit(standard("gphase", &[shift], &[], &basis_state(targets, one)));
        }
    }
}

fn basis_state(qubits: &[Qubit], state: usize) -> SmallVec<[Control; 4]> {
    qubits.iter().enumerate().map(|(bit, &qubit)| Control { qubit, value: state >> bit & 1 == 1 }).collect()
}

/// From 0 to 3, if the angle is a whole number of them.
fn quarter_turns(angle: Angle) -> Option<u8> {
    let Angle::Constant(angle) = angle else { return None };
    let turns = modest_angle(angle) / FRAC_PI_2;
    ((turns - turns.round()).abs() < NEGLIGIBLE).then(|| turns.round().rem_euclid(4.0) as u8)
}
