//! Turns outputs that depend on values into plain ones, and sums of those.

use super::jets::{Formula, Jets};
use crate::ir::circuit::algebra::{ONE, ZERO};
use crate::ir::circuit::expr::{Angle, Exprs, Unary};
use crate::ir::circuit::output::{Output, PartForm, Term};
use crate::ir::circuit::{Circuit, Instruction, Prepare, Qubit};
use crate::support::error::{Error, Result};
use crate::support::{interrupt, limits, memory};

/// Up to here an overlap is read as Pauli strings, which lets every reduction act.
const FEW_QUBITS: usize = 4;
/// Few machines hold a state of more qubits.
const WIDEST_STATE: usize = 30;

pub(crate) struct PlainOutputs {
    /// It has no parts, and its values and expressions are those of the jets.
    pub circuit: Circuit,
    /// For each number of the original's outputs, the weights and the places of the plain numbers that add up to it.
    pub(super) sums: Vec<Vec<(Angle, usize)>>,
    /// The sums leave these out.
    pub overlaps: Vec<WideOverlap>,
}

/// One that is found from the state's amplitudes.
pub(crate) struct WideOverlap {
    /// Among the numbers of the outputs.
    pub place: usize,
    pub qubits: Vec<Qubit>,
    /// For each subset of the directions, the real and the imaginary part of each normalised amplitude.
    pub amplitudes: Formula,
}

impl PlainOutputs {
    /// `has_state` says that the circuit ends in one state vector.
    pub fn of(original: &Circuit, has_state: bool, jets: &mut Jets) -> Result<Self> {
        memory::check(original.outputs() as u128 * 256, "the formulas of the outputs")?;
        let (mut outputs, mut sums, mut overlaps) = (Vec::new(), Vec::new(), Vec::new());
        let (mut numbers, mut ends) = (0, vec![0]);
        for (at, output) in original.outputs.iter().enumerate() {
            sums.extend((0..output.width()).map(|number| vec![(ONE, numbers + number)]));
            outputs.push(output.clone());
            numbers += output.width();
            for part in original.parts_of(at) {
                let summands = match &part.form {
                    PartForm::Weighted(weight, terms) => vec![(*weight, terms.clone())],
                    PartForm::Overlap(state) if has_state && needs_state(state, original) => {
                        overlaps.push(WideOverlap::new(sums.len() - 1, state, jets)?);
                        continue;
                    }
                    PartForm::Overlap(state) => strings(&mut jets.exprs, state)?,
                };
                for (weight, terms) in summands {
                    sums.last_mut().into_iter().for_each(|sum: &mut Vec<_>| sum.push((weight, numbers)));
                    outputs.push(Output::Expect(terms));
                    numbers += 1;
                }
            }
            ends.push(outputs.len() as u32);
        }
        let body = with_snapshots(&original.body, |output| ends[output as usize]..ends[output as usize + 1]);
        let (exprs, named, parts) = (jets.exprs.clone(), Vec::new(), Vec::new());
        Ok(Self {
            circuit: Circuit {
                values: jets.values.clone(),
                outputs,
                body,
                exprs,
                named,
                parts,
                ..original.clone()
            },
            sums,
            overlaps,
        })
    }
}

/// The body, in which each snapshot has become those of some other outputs.
pub(super) fn with_snapshots<I: Iterator<Item = u32>>(
    body: &[Instruction],
    outputs: impl Fn(u32) -> I,
) -> Vec<Instruction> {
    let mut written = Vec::with_capacity(body.len());
    for instruction in body {
        match instruction {
            Instruction::Snapshot { output } => {
                written.extend(outputs(*output).map(|output| Instruction::Snapshot { output }))
            }
            _ => written.push(instruction.clone()),
        }
    }
    written
}

fn needs_state(state: &Prepare, circuit: &Circuit) -> bool {
    state.qubits.len() > if circuit.qubits > WIDEST_STATE { limits::STRING_QUBITS } else { FEW_QUBITS }
}

impl WideOverlap {
    fn new(place: usize, state: &Prepare, jets: &mut Jets) -> Result<Self> {
        let nodes = memory::state_bytes(3usize.pow(jets.directions() as u32), state.qubits.len(), 8);
        memory::check(nodes.saturating_mul(Exprs::BYTES_FOR_A_NODE as u128), "the state of an overlap")?;
        let numbers = normalised(&mut jets.exprs, state);
        let each: Vec<Vec<Angle>> = numbers.as_flattened().iter().map(|number| jets.jet(*number)).collect();
        let results = (0..1 << jets.directions()).flat_map(|subset| each.iter().map(move |jet| jet[subset]));
        Ok(Self { place, qubits: state.qubits.clone(), amplitudes: jets.formula(results.collect(), 0) })
    }
}

/// The real and the imaginary part of each amplitude, those of the padding too.
pub(super) fn normalised(exprs: &mut Exprs, state: &Prepare) -> Vec<[Angle; 2]> {
    let parts = || state.real.iter().chain(&state.imaginary).copied();
    // Constants are scaled first, so that their squares neither overflow nor vanish.
    let largest = parts()
        .try_fold(0f64, |most, part| Some(most.max(part.constant()?.abs())))
        .map_or(ONE, Angle::Constant);
    let scaled: Vec<Angle> = parts().map(|part| exprs.over(part, largest)).collect();
    let square = exprs.sum_of_squares(scaled.iter().copied());
    let (norm, (real, imaginary)) = (exprs.call(Unary::Sqrt, square), scaled.split_at(state.real.len()));
    let amplitude = |at: usize| {
        interrupt::poll_at(at);
        [real, imaginary].map(|part| exprs.over(part.get(at).copied().unwrap_or(ZERO), norm))
    };
    (0..1 << state.qubits.len()).map(amplitude).collect()
}

/// The projector on a state as Pauli strings. The weights of those with one X mask are a Walsh transform.
fn strings(exprs: &mut Exprs, state: &Prepare) -> Result<Vec<(Angle, Vec<Term>)>> {
    if state.qubits.len() > limits::STRING_QUBITS {
        return Err(Error::Circuit(format!(
            "the circuit has noise or is dynamic, so `overlap` takes at most {} qubits",
            limits::STRING_QUBITS
        )));
    }
    let (amplitudes, mut strings) = (normalised(exprs, state), Vec::new());
    let size = amplitudes.len();
    for x in 0..size {
        interrupt::poll();
        let entry = |column: usize| {
            let [real, imaginary] = amplitudes[column];
            let conjugate = [real, exprs.call(Unary::Negate, imaginary)];
            exprs.complex_product(amplitudes[column ^ x], conjugate)
        };
        let mut weights: Vec<[Angle; 2]> = (0..size).map(entry).collect();
        for half in (0..state.qubits.len()).map(|bit| 1 << bit) {
            for (low, part) in (0..size).filter(|at| at & half == 0).flat_map(|at| [(at, 0), (at, 1)]) {
                let (a, b) = (weights[low][part], weights[low | half][part]);
                (weights[low][part], weights[low | half][part]) = (exprs.plus(a, b), exprs.minus(a, b));
            }
        }
        for (z, weight) in weights.into_iter().enumerate() {
            // Each Y turns the weight by a quarter, which leaves it real.
            let ys = (x & z).count_ones() as usize;
            let term = Term {
                weight: if ys & 2 == 0 { 1.0 } else { -1.0 } / size as f64,
                ..Term::string(&state.qubits, x, z)
            };
            strings.extend((weight[ys & 1] != ZERO).then(|| (weight[ys & 1], vec![term])));
        }
    }
    Ok(strings)
}
