//! Compares what a back end answers with the reference.

use std::fmt::Write;

use super::{Case, reference};
use crate::backend::{Amplitudes, Answer, Executable, Reads, Rows};
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::Operator;
use crate::ir::job::Precision;
use crate::support::linalg::C64;

const DRAWS: usize = 512;
/// Finite differences are slow, so large cases check gradients at a spread of this many places.
const GRADIENT_PLACES: usize = 8;

/// Panics, printing the case, unless `executable` (compiled from `case.job`) agrees with the reference.
/// It makes one call that asks for everything, and one that asks for a single thing chosen by the seed.
pub(crate) fn check(executable: &dyn Executable, case: &Case, precision: Precision) {
    // Evenly spaced, so that each state's count is known to within one in any order of states.
    let mut draws: Vec<f64> = (0..DRAWS).map(|i| i as f64 / DRAWS as f64).collect();
    draws[DRAWS - 1] = 1.0 - f64::EPSILON / 2.0;
    let all = Reads {
        readout: true,
        cotangent: case.job.wants_gradients().then(|| case.cotangent_rows()),
        cotangent_states: None,
        draws: Some(Rows { data: &draws, width: DRAWS }),
        top: [1, 3, 20][case.seed as usize % 3],
        state: true,
        ..Reads::default()
    };
    let none = Reads::default();
    let single = match case.seed % 5 {
        0 => Reads { state: true, ..none },
        1 => Reads { draws: all.draws, ..none },
        2 => Reads { top: all.top, ..none },
        3 if all.cotangent.is_some() => Reads { cotangent: all.cotangent, ..none },
        _ => Reads { readout: true, ..none },
    };
    check_reads(executable, case, precision, &[all, single]);
}

/// Like [`check`], with one call for each of these asks. Draws must be evenly spaced.
pub(crate) fn check_reads(
    executable: &dyn Executable,
    case: &Case,
    precision: Precision,
    calls: &[Reads<'_>],
) {
    let tolerance = if precision == Precision::F32 { 1e-4 } else { 1e-9 };
    let sample = |index| {
        let (columns, initial) = (case.column_values(index), case.initial_rows().row(index));
        let state = reference::state(&case.job, &columns, initial);
        Sample { case, index, columns, initial, state, tolerance }
    };
    let samples: Vec<Sample<'_>> = (0..case.batch).map(sample).collect();

    for &reads in calls {
        let verdict =
            case.run(executable, reads, &()).map_err(|error| error.to_string()).and_then(|answer| {
                samples.iter().try_for_each(|sample| {
                    sample
                        .compare(&reads, &answer)
                        .map_err(|fault| format!("sample {}: {fault}", sample.index))
                })
            });
        if let Err(fault) = verdict {
            panic!("{}\nseed {}, {precision:?}, {fault}", describe(case), case.seed);
        }
    }
}

type Verdict = Result<(), String>;

struct Sample<'a> {
    case: &'a Case,
    index: usize,
    columns: Vec<f64>,
    initial: &'a [C64],
    state: Vec<C64>,
    tolerance: f64,
}

impl Sample<'_> {
    fn compare(&self, reads: &Reads<'_>, answer: &Answer) -> Verdict {
        if reads.state {
            self.compare_state(&answer.amplitudes)?;
        }
        if reads.readout {
            let expected = reference::readout(&self.case.job.readout, &self.state);
            let found = self.row("readout", &answer.readout, expected.len())?;
            for (place, (found, expected)) in found.iter().zip(expected).enumerate() {
                close(&format!("readout {place}"), *found, expected, self.tolerance)?;
            }
        }
        if let Some(cotangent) = reads.cotangent {
            self.compare_gradients(cotangent.row(self.index), answer)?;
        }
        if let Some(draws) = reads.draws {
            self.compare_draws(self.row("draws", &answer.draws, draws.width)?)?;
        }
        self.compare_top(self.row("top", &answer.top, reads.top.min(self.state.len()))?)
    }

    fn row<'a, T>(&self, what: &str, all: &'a [T], width: usize) -> Result<&'a [T], String> {
        if all.len() != width * self.case.batch {
            return Err(format!("{what} has {} numbers, not {}", all.len(), width * self.case.batch));
        }
        Ok(&all[self.index * width..][..width])
    }

    fn probability(&self, index: u64) -> Result<f64, String> {
        self.state.get(index as usize).map(C64::norm_sqr).ok_or_else(|| format!("no state has index {index}"))
    }

    fn compare_state(&self, states: &Amplitudes) -> Verdict {
        let widen = |a: &num_complex::Complex32| C64::new(a.re.into(), a.im.into());
        let found: Vec<C64> = match states {
            Amplitudes::F32(all) => self.row("state", all, self.state.len())?.iter().map(widen).collect(),
            Amplitudes::F64(all) => self.row("state", all, self.state.len())?.to_vec(),
        };
        let pairs = || found.iter().zip(&self.state);
        let distance = pairs().map(|(a, b)| (a - b).norm_sqr()).sum::<f64>().sqrt();
        let overlap: C64 = pairs().map(|(a, b)| a * b.conj()).sum();
        close(&format!("the distance of the state (overlap {overlap:.6})"), distance, 0.0, self.tolerance)
    }

    fn compare_gradients(&self, cotangent: &[f64], answer: &Answer) -> Verdict {
        let job = &*self.case.job;
        if !spread(self.case.batch).any(|sample| sample == self.index) {
            return Ok(());
        }
        let tolerance = self.tolerance * cotangent.iter().map(|weight| weight.abs()).sum::<f64>().max(1.0);
        let found = self.row("column gradients", &answer.column_gradients, job.columns.len())?;
        for at in spread(job.columns.len()).filter(|at| job.columns[*at]) {
            let expected = reference::column_gradient(job, &self.columns, self.initial, cotangent, at);
            close(&format!("the gradient of column {at}"), found[at], expected, tolerance)?;
        }
        if job.initial_gradient {
            let found = self.row("initial gradients", &answer.initial_gradients, self.initial.len())?;
            for at in spread(self.initial.len()) {
                let expected = reference::initial_gradient(job, &self.columns, self.initial, cotangent, at);
                close(&format!("the real gradient of amplitude {at}"), found[at].re, expected.re, tolerance)?;
                close(
                    &format!("the imaginary gradient of amplitude {at}"),
                    found[at].im,
                    expected.im,
                    tolerance,
                )?;
            }
        }
        Ok(())
    }

    fn compare_draws(&self, draws: &[u64]) -> Verdict {
        let mut counts = vec![0.0; self.state.len()];
        for &index in draws {
            self.probability(index)?;
            counts[index as usize] += 1.0;
        }
        let total = draws.len() as f64;
        // The first and last draws lie at the very ends, where rounding noise can be picked.
        let strays = draws.iter().filter(|index| self.state[**index as usize].norm_sqr() < 1e-20).count();
        close("the number of draws of impossible states", strays as f64, 0.0, 2.0)?;
        counts.iter().zip(&self.state).enumerate().try_for_each(|(index, (count, amplitude))| {
            close(&format!("the count of state {index}"), *count, total * amplitude.norm_sqr(), 2.1)
        })
    }

    fn compare_top(&self, top: &[(u64, f64)]) -> Verdict {
        let mut ranked: Vec<f64> = self.state.iter().map(C64::norm_sqr).collect();
        ranked.sort_by(|a, b| b.total_cmp(a));
        for (rank, &(index, probability)) in top.iter().enumerate() {
            close(&format!("the probability of rank {rank}"), probability, ranked[rank], self.tolerance)?;
            close(&format!("top state {index}"), probability, self.probability(index)?, self.tolerance)?;
            if top[..rank].iter().any(|earlier| earlier.0 == index) {
                return Err(format!("state {index} is among the top twice"));
            }
        }
        Ok(())
    }
}

/// Every index below `count`, or a few from the first to the last.
fn spread(count: usize) -> impl Iterator<Item = usize> {
    let places = count.min(GRADIENT_PLACES);
    (0..places).map(move |place| place * (count - 1) / (places - 1).max(1))
}

fn close(what: &str, found: f64, expected: f64, tolerance: f64) -> Verdict {
    if (found - expected).abs() <= tolerance {
        Ok(())
    } else {
        Err(format!("{what} is {found}, not {expected}"))
    }
}

/// The case in the syntax of the language, cut short if it is long.
fn describe(case: &Case) -> String {
    let job = &case.job;
    let mut text = format!("qubits {}  # {} initial, batch {}\n", job.qubits, job.initial, case.batch);
    for gate in job.gates.iter().take(200) {
        let angle = |angle: &Angle| match angle {
            Angle::Constant(value) => value.to_string(),
            Angle::Symbol(column) => format!("c[{column}]"),
        };
        let name = match &gate.operator {
            Operator::Standard(definition) => definition.name.to_owned(),
            Operator::Evolve(paulis) => format!("evolve{paulis:?}"),
            Operator::Unitary(_) => "unitary".to_owned(),
            other => format!("{other:?}"),
        };
        text.extend(gate.controls.iter().map(|control| if control.value { "ctrl @ " } else { "negctrl @ " }));
        let inverse = if gate.inverse { "inv @ " } else { "" };
        let angles = gate.angles.iter().map(angle).collect::<Vec<_>>().join(", ");
        let qubits = gate.qubits().map(|qubit| qubit.to_string()).collect::<Vec<_>>().join(", ");
        writeln!(text, "{inverse}{name}({angles}) {qubits}").expect("writing to a string");
    }
    let columns = case.column_values(0);
    format!("{text}# c = {columns:?} in sample 0, wanted {:?}\n# {:?}", job.columns, job.readout)
}
