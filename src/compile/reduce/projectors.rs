//! Spells projectors and marginals as sums of Z strings, which Clifford gates can move into.

use crate::ir::circuit::output::{Factor, Output, Term};

/// Each projector doubles the terms, and a marginal has that many outputs too.
const MOST_PROJECTORS: usize = 8;
const MOST_ADDED_TERMS: usize = 1 << 21;

/// Outputs with the same numbers and fewer projectors, if there are any such.
pub(super) fn spelled_out(outputs: &[&Output]) -> Option<Vec<Output>> {
    let (mut spelled, mut added) = (Vec::new(), 0);
    for output in outputs {
        let sums = match output {
            Output::Expect(terms) => vec![terms.clone()],
            Output::Probs(qubits) if qubits.len() <= MOST_PROJECTORS => {
                (0..output.width()).map(|outcome| vec![Term::projector(qubits, outcome)]).collect()
            }
            Output::Probs(_) => {
                spelled.push(Output::clone(output));
                continue;
            }
        };
        for sum in sums {
            let mut terms = Vec::new();
            for strings in sum.into_iter().map(z_strings) {
                added = Some(added + strings.len() - 1).filter(|added| *added <= MOST_ADDED_TERMS)?;
                terms.extend(strings);
            }
            spelled.push(Output::Expect(terms));
        }
    }
    (added > 0).then_some(spelled)
}

/// P0 is (1 + Z) / 2, and P1 is (1 - Z) / 2.
fn z_strings(term: Term) -> Vec<Term> {
    let is_projector = |factor: Factor| matches!(factor, Factor::P0 | Factor::P1);
    if term.factors.iter().filter(|(_, factor)| is_projector(*factor)).count() > MOST_PROJECTORS {
        return vec![term];
    }
    let mut strings = vec![Term { weight: term.weight, factors: Vec::new() }];
    for (qubit, factor) in term.factors {
        if !is_projector(factor) {
            strings.iter_mut().for_each(|string| string.factors.push((qubit, factor)));
            continue;
        }
        strings.iter_mut().for_each(|string| string.weight /= 2.0);
        let plain = strings.len();
        strings.extend_from_within(..);
        for string in &mut strings[plain..] {
            string.weight *= if factor == Factor::P1 { -1.0 } else { 1.0 };
            string.factors.push((qubit, Factor::Z));
        }
    }
    strings
}
