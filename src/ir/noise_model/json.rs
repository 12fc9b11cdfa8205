//! Reads the JSON that Aer writes for a noise model. Every field is known, or the model is refused.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::ErrorTables;
use super::quantum_error::{ErrorStep, Mixture, QuantumError};
use crate::ir::channels::{Channel, TYPED_ERROR};
use crate::ir::circuit::Qubit;
use crate::ir::circuit::inspect::check_distinct;
use crate::ir::circuit::named::spellable;
use crate::ir::gates;
use crate::support::diagnostic::counted;
use crate::support::labels::fitted;
use crate::support::linalg::{C64, Matrix};
use crate::support::{interrupt, limits};

type Reading<T> = Result<T, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a list of `errors`")]
struct ModelJson<'a> {
    #[serde(borrow)]
    errors: Vec<ErrorJson<'a>>,
    /// Early versions of Aer always wrote it.
    #[serde(default)]
    x90_gates: Vec<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an error, which is an object with a `type`")]
struct ErrorJson<'a> {
    #[serde(rename = "type")]
    kind: String,
    #[serde(rename = "id")]
    _id: Option<IgnoredAny>,
    #[serde(default)]
    operations: Vec<String>,
    gate_qubits: Option<Vec<Vec<Qubit>>>,
    #[serde(borrow)]
    instructions: Option<Vec<Vec<InstructionJson<'a>>>>,
    probabilities: Option<Vec<Value>>,
    rates: Option<Vec<Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an instruction, which is an object with a `name` and `qubits`")]
struct InstructionJson<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    qubits: Vec<Qubit>,
    #[serde(default)]
    params: Vec<Value>,
    #[serde(rename = "label")]
    _label: Option<IgnoredAny>,
}

pub(super) fn tables(text: &str) -> Reading<ErrorTables> {
    const HINT: &str = "it must hold the JSON of Aer's `NoiseModel.to_dict(serializable=True)`";
    let text = text.trim_start_matches('\u{feff}');
    // Serde would take a list for the fields of an object.
    if !text.trim_start().starts_with('{') {
        return Err(format!("it is not a JSON object; {HINT}"));
    }
    let model: ModelJson =
        serde_json::from_str(text).map_err(|error| format!("{}; {HINT}", fitted(&error.to_string(), 300)))?;
    if !model.x90_gates.is_empty() {
        return Err("`x90_gates` is not supported; give those gates errors of their own".to_owned());
    }
    let mut tables = ErrorTables::default();
    for (error, number) in model.errors.iter().zip(1..) {
        interrupt::poll();
        error.add_to(&mut tables).map_err(|why| match error.operations.first() {
            Some(name) => format!("error {number}, of `{}`: {why}", fitted(name, 60)),
            None => format!("error {number}: {why}"),
        })?;
    }
    Ok(tables)
}

impl ErrorJson<'_> {
    fn add_to(&self, tables: &mut ErrorTables) -> Reading<()> {
        let operands = self.gate_qubits.as_deref();
        match (&*self.kind, &self.instructions, &self.probabilities, &self.rates) {
            ("roerror", None, Some(rows), None) => {
                if self.operations.iter().any(|name| name != "measure") {
                    return Err("a readout error can only belong to `measure`".to_owned());
                }
                let flips = readout_error(rows)?;
                self.check_operands(1)?;
                tables.readout.add(flips, operands);
            }
            ("qerror", Some(sequences), Some(numbers), None)
            | ("plerror", Some(sequences), None, Some(numbers)) => {
                if self.operations.is_empty() {
                    return Err("it names no `operations`".to_owned());
                }
                let error = Arc::new(quantum_error(sequences, numbers, self.rates.is_some())?);
                self.check_operands(error.qubits)?;
                for name in &self.operations {
                    let errors = tables.operations.entry(spellable(name).into_owned()).or_default();
                    errors.add(error.clone(), operands);
                }
            }
            ("roerror", ..) => {
                return Err("a `roerror` has `probabilities`, and no `instructions` or `rates`".to_owned());
            }
            ("qerror", ..) => {
                return Err("a `qerror` has `instructions` and `probabilities`, and no `rates`".to_owned());
            }
            ("plerror", ..) => {
                return Err("a `plerror` has `instructions` and `rates`, and no `probabilities`".to_owned());
            }
            (other, ..) => {
                return Err(format!(
                    "its type is `{}`, not `qerror`, `plerror` or `roerror`",
                    fitted(other, 60)
                ));
            }
        }
        Ok(())
    }

    fn check_operands(&self, qubits: usize) -> Reading<()> {
        let Some(lists) = &self.gate_qubits else { return Ok(()) };
        if lists.is_empty() {
            return Err("`gate_qubits` is empty; leave it out to mean all qubits".to_owned());
        }
        lists.iter().try_for_each(|list| match list.len() {
            count if count == qubits => check_distinct(list).map_err(|fault| fault.message),
            count => Err(format!("it acts on {}, but `gate_qubits` lists {count}", counted(qubits, "qubit"))),
        })
    }
}

fn readout_error(rows: &[Value]) -> Reading<[f64; 2]> {
    let row = |row: &Value| match row.as_array() {
        Some(entries) if entries.len() == 2 => distribution(entries),
        _ => Err("its `probabilities` must be two rows of two numbers".to_owned()),
    };
    match rows {
        [zero, one] => Ok([row(zero)?[1], row(one)?[0]]),
        _ if rows.len() > 2 && rows.len().is_power_of_two() && rows[0].is_array() => Err(format!(
            "a readout error on {} together is not supported; give each qubit its own",
            counted(rows.len().ilog2() as usize, "qubit")
        )),
        _ => Err("its `probabilities` must be two rows of two numbers".to_owned()),
    }
}

/// Numbers that add up to 1, with their rounding corrected.
fn distribution(values: &[Value]) -> Reading<Vec<f64>> {
    let probability = |value: &Value| match number(value)? {
        // Aer's calibrations leave such traces of subtraction.
        found if (-1e-12..=1.0 + TYPED_ERROR).contains(&found) => Ok(found.max(0.0)),
        found => Err(format!("the probability {found} does not lie between 0 and 1")),
    };
    let found = values.iter().map(probability).collect::<Reading<Vec<f64>>>()?;
    match found.iter().sum::<f64>() {
        sum if (sum - 1.0).abs() > TYPED_ERROR => {
            Err(format!("its probabilities add up to {}, not 1", sum + 0.0))
        }
        sum => Ok(found.into_iter().map(|probability| probability / sum).collect()),
    }
}

/// `numbers` has a rate or a probability for each sequence.
fn quantum_error(
    written: &[Vec<InstructionJson>],
    numbers: &[Value],
    are_rates: bool,
) -> Reading<QuantumError> {
    if written.len() != numbers.len() {
        let field = if are_rates { "rates" } else { "probabilities" };
        return Err(format!(
            "`instructions` has {} entries, but `{field}` has {}",
            written.len(),
            numbers.len()
        ));
    }
    let highest = written.iter().flatten().flat_map(|instruction| &instruction.qubits).max();
    let qubits = *highest.ok_or("its `instructions` act on no qubit")? as usize + 1;
    if qubits > limits::KRAUS_QUBITS {
        return Err(format!("it acts on {qubits} qubits, and the limit is {}", limits::KRAUS_QUBITS));
    }
    let steps = |sequence: &Vec<InstructionJson>| sequence.iter().map(InstructionJson::step).collect();
    let sequences = written.iter().map(steps).collect::<Reading<Vec<Vec<ErrorStep>>>>()?;
    let string = |steps: &Vec<ErrorStep>| {
        steps.iter().try_fold(0, |string, step| match step {
            ErrorStep::Pauli(factor) => Some(string ^ factor),
            ErrorStep::Operators(..) => None,
        })
    };
    let mut paulis = vec![0.0; 1 << (2 * qubits)];
    let mixture = match (sequences.iter().map(string).collect::<Option<Vec<usize>>>(), are_rates) {
        (Some(strings), true) => {
            paulis[0] = 1.0;
            for (string, rate) in strings.into_iter().zip(numbers) {
                let fires = match number(rate)? {
                    rate if rate < 0.0 => return Err(format!("the rate {rate} is negative")),
                    rate => -(-2.0 * rate).exp_m1() / 2.0,
                };
                paulis = (0..paulis.len())
                    .map(|i| (1.0 - fires) * paulis[i] + fires * paulis[i ^ string])
                    .collect();
            }
            Mixture::Paulis(paulis)
        }
        (None, true) => return Err("a `plerror` can only hold Paulis".to_owned()),
        (Some(strings), false) => {
            strings.into_iter().zip(distribution(numbers)?).for_each(|(string, it)| paulis[string] += it);
            Mixture::Paulis(paulis)
        }
        (None, false) => {
            let ways =
                |steps: &Vec<ErrorStep>| steps.iter().map(ErrorStep::count).fold(1, usize::saturating_mul);
            if sequences.iter().map(ways).fold(0, usize::saturating_add) > limits::KRAUS_OPERATORS {
                let limit = limits::KRAUS_OPERATORS;
                return Err(format!(
                    "it has more than {limit} Kraus operators; `QuantumError(Kraus(error))` has fewer"
                ));
            }
            Mixture::Sequences(distribution(numbers)?.into_iter().zip(sequences).collect())
        }
    };
    Ok(QuantumError::new(qubits, mixture))
}

impl InstructionJson<'_> {
    /// Its qubits are below the limit.
    fn step(&self) -> Reading<ErrorStep> {
        static RESET: LazyLock<Arc<[Matrix]>> = LazyLock::new(|| {
            [0, 1].map(|from| Matrix::from_fn(2, |i, j| C64::from(f64::from((i, j) == (0, from))))).into()
        });
        let name = &*self.name;
        check_distinct(&self.qubits).map_err(|fault| fault.message)?;
        let operators = match (name, &self.params[..]) {
            ("id" | "barrier", []) | ("delay", _) => return Ok(ErrorStep::Pauli(0)),
            ("x" | "y" | "z", []) => return self.pauli(name),
            ("pauli", [Value::String(letters)]) => return self.pauli(letters),
            ("reset", []) => RESET.clone(),
            ("unitary", [_]) => self.operators().map_err(|why| why.replace("`kraus`", "`unitary`"))?,
            ("kraus", _) => self.operators()?,
            _ => match gates::find(name) {
                Some(gate) if gate.angles == self.params.len() && gate.qubits > 0 => {
                    [gate.matrix(&self.params.iter().map(number).collect::<Reading<Vec<f64>>>()?)].into()
                }
                None if !matches!(name, "pauli" | "reset" | "unitary" | "barrier") => {
                    let name = fitted(name, 60);
                    return Err(format!(
                        "the instruction `{name}` is not supported; write a gate as a `unitary`"
                    ));
                }
                _ => return Err(format!("the instruction `{name}` has the wrong `params`")),
            },
        };
        self.check_width(operators[0].size.ilog2() as usize)?;
        Ok(ErrorStep::Operators(operators, self.qubits.iter().map(|qubit| *qubit as usize).collect()))
    }

    /// The last letter acts on the first qubit.
    fn pauli(&self, letters: &str) -> Reading<ErrorStep> {
        let code = |letter: char| {
            let unknown = || format!("`{}` is not a string of I, X, Y and Z", fitted(letters, 60));
            "IXZY".find(letter.to_ascii_uppercase()).ok_or_else(unknown)
        };
        let codes = letters.chars().rev().map(code).collect::<Reading<Vec<usize>>>()?;
        self.check_width(codes.len())?;
        Ok(ErrorStep::Pauli(codes.iter().zip(&self.qubits).map(|(code, qubit)| code << (2 * qubit)).sum()))
    }

    fn operators(&self) -> Reading<Arc<[Matrix]>> {
        let operators = self.params.iter().map(matrix).collect::<Reading<Vec<Matrix>>>()?;
        if operators.iter().any(|operator| operator.size != operators[0].size) {
            return Err("the matrices of `kraus` differ in size".to_owned());
        }
        match Channel::kraus(operators).map_err(|fault| fault.message)? {
            Channel::Kraus(operators) => Ok(operators),
            Channel::Standard(_) => unreachable!("operators are kept as they are"),
        }
    }

    fn check_width(&self, qubits: usize) -> Reading<()> {
        match self.qubits.len() {
            given if given == qubits => Ok(()),
            given => {
                Err(format!("its `{}` acts on {}, but is given {given}", self.name, counted(qubits, "qubit")))
            }
        }
    }
}

fn matrix(value: &Value) -> Reading<Matrix> {
    let misshapen = || "a matrix must be a list of rows, and square".to_owned();
    let rows = value.as_array().ok_or_else(misshapen)?;
    let mut entries = Vec::new();
    for row in rows {
        for entry in row.as_array().filter(|row| row.len() == rows.len()).ok_or_else(misshapen)? {
            entries.push(match entry.as_array().map(Vec::as_slice) {
                Some([real, imaginary]) => C64::new(number(real)?, number(imaginary)?),
                _ => number(entry)?.into(),
            });
        }
    }
    Ok(Matrix { size: rows.len(), entries })
}

fn number(value: &Value) -> Reading<f64> {
    value.as_f64().ok_or_else(|| format!("expected a number, found {}", fitted(&value.to_string(), 60)))
}
