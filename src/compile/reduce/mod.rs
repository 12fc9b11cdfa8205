//! Finds the least simulation that answers a request: it drops the gates that the answer cannot see,
//! moves trailing gates into observables or onto sampled bits, and splits the rest into small states.
//! Each step is taken only where a cost estimate says that it pays. It knows no back end.

mod clifford;
mod combine;
mod cone;
mod differences;
mod part;
mod projectors;
mod split;
mod static_circuit;
mod strings;
mod tail;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub(crate) use combine::{Combination, spread};
pub(crate) use cone::axis_of;
pub(crate) use part::{Part, hash_gates, observable_term, renumber};
use rustc_hash::{FxHashMap, FxHashSet};
pub(crate) use static_circuit::{BitSource, StaticCircuit, for_each_operand, is_idle};
pub(crate) use tail::Tail;

use self::cone::Query;
use self::differences::{Products, Subproduct};
use self::split::{ORDINARY_QUBITS, Partition, Wanted, light_cone};
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::Gate;
use crate::ir::circuit::output::Output;
use crate::ir::job::MAX_STATE_QUBITS;

/// What a request needs of the final state.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Needs {
    /// The circuit's own outputs.
    pub outputs: bool,
    /// One more marginal, after those.
    pub probabilities: Option<Vec<Qubit>>,
    /// The shots, roughly: they only weigh in the costs.
    pub shots: Option<u64>,
    pub top: bool,
    pub state: bool,
}

#[derive(Debug)]
pub(crate) struct Reduction {
    /// Exactly one, with one copy, when the state is needed.
    pub parts: Vec<Part>,
    pub combination: Combination,
    /// What is still to be done to the basis states of the sampled parts.
    pub tail: Tail,
    /// The bits of a sample, least significant first.
    pub shown: Vec<BitSource>,
    /// The readout errors in the order that they act: a place in `shown`, and the probabilities that its 0 reads
    /// as 1 and its 1 as 0.
    pub readout_errors: Vec<(usize, [Angle; 2])>,
    pub summary: Summary,
}

/// What the reduction did.
#[derive(Debug, Clone, Default, serde::Serialize)]
pub(crate) struct Summary {
    pub idle_qubits: usize,
    pub gates_outside_light_cones: usize,
    pub gates_moved_into_observables: usize,
    pub gates_applied_to_samples: usize,
    pub states: usize,
}

/// A state that no machine holds.
#[derive(Debug)]
pub(crate) struct TooWide {
    pub qubits: usize,
    pub is_mixed: bool,
}

/// One way to answer a request.
#[derive(Default)]
struct Candidate {
    split: Partition,
    products: Products,
    absorbed: usize,
    tail: Tail,
}

impl Candidate {
    /// The split answers the queries as they were asked.
    fn of(split: Partition) -> Self {
        Self { products: Products::unchanged(split.factors.len()), split, ..Self::default() }
    }
}

/// `trainable` says for each expression node whether its gradient is wanted. Without `optimize`, only idle
/// qubits are left out.
pub(crate) fn reduce(
    unrolled: &StaticCircuit<'_>,
    needs: &Needs,
    trainable: &[bool],
    optimize: bool,
) -> Result<Reduction, TooWide> {
    let extra = needs.probabilities.clone().map(Output::Probs);
    let mut outputs: Vec<&Output> =
        unrolled.circuit.outputs.iter().filter(|_| needs.outputs).chain(&extra).collect();
    let (queries, mut indices) = distinct_queries(&outputs);
    let (shown, readout_errors) =
        if needs.shots.is_some() { shown_bits(unrolled) } else { Default::default() };
    let measured = |source: &BitSource| match source {
        BitSource::Measured(qubit) => Some(*qubit),
        BitSource::Constant(_) => None,
    };
    let sampled =
        if needs.top { unrolled.active_qubits() } else { shown.iter().filter_map(measured).collect() };
    let wanted = Wanted { queries: &queries, sampled: &sampled, shots: needs.shots.unwrap_or(0) as f64 };
    let gates: Vec<u32> = (0..unrolled.gates.len() as u32).collect();
    let reduces = optimize && !needs.state && !unrolled.trains_a_matrix(trainable);
    let mut chosen = if reduces {
        cheapest(unrolled, &gates, wanted)
    } else {
        let prepares: Vec<usize> = (0..unrolled.prepares.len()).collect();
        Candidate::of(Partition::new(unrolled, &gates, &prepares, wanted, true))
    };
    // Sums of Z strings lose the digits of small probabilities, so they are only a way round large states.
    let is_large = reduces && chosen.split.widest() > ORDINARY_QUBITS;
    let spelled = is_large.then(|| projectors::spelled_out(&outputs)).flatten();
    if let Some(spelled) = &spelled {
        let spelled = Vec::from_iter(spelled);
        let (queries, own_indices) = distinct_queries(&spelled);
        let other = cheapest(unrolled, &gates, Wanted { queries: &queries, ..wanted });
        if other.split.widest() < chosen.split.widest() && other.split.cost(0.0) < chosen.split.cost(0.0) {
            (chosen, outputs, indices) = (other, spelled, own_indices);
        }
    }
    let widest = chosen.split.pieces.iter().max_by_key(|piece| piece.index_bits());
    if let Some(piece) = widest.filter(|piece| piece.index_bits() > MAX_STATE_QUBITS) {
        return Err(TooWide { qubits: piece.qubits.len(), is_mixed: piece.is_mixed });
    }

    let (mut builder, mut parts) = (combine::CombinationBuilder::new(), part::Parts::default());
    let slots: Vec<Vec<Range<usize>>> = chosen
        .split
        .pieces
        .iter()
        .map(|piece| parts.add(unrolled, piece, (trainable, needs.state), &mut builder))
        .collect();
    let mut product =
        |leaves: &Vec<split::Leaf>| builder.product(leaves.iter().map(|leaf| slots[leaf.0][leaf.1].clone()));
    let results: Vec<Option<Range<usize>>> =
        chosen.split.factors.iter().map(|leaves| leaves.as_ref().map(&mut product)).collect();
    let mut pairs: Vec<Option<Range<usize>>> = Vec::new();
    let found = |pairs: &[Option<Range<usize>>], at: Subproduct| match at {
        Subproduct::Query(query) => results[query].clone(),
        Subproduct::Pair(pair) => pairs[pair].clone(),
    };
    for &[left, right] in &chosen.products.pairs {
        let both = found(&pairs, left).zip(found(&pairs, right));
        pairs.push(both.map(|(left, right)| builder.product([left, right].into_iter())));
    }
    for (output, indices) in outputs.iter().zip(indices) {
        match output {
            Output::Expect(terms) => {
                let weighted = terms.iter().zip(indices).filter_map(|(term, query)| {
                    let (product, weight) = chosen.products.asked[query];
                    Some((found(&pairs, product)?.start, weight * term.weight))
                });
                builder.add_sum(weighted.collect());
            }
            Output::Probs(qubits) => {
                let Subproduct::Query(query) = chosen.products.asked[indices[0]].0 else {
                    unreachable!("a marginal stays one query")
                };
                let first = results[query].as_ref().expect("a marginal never vanishes").start;
                builder.add_spread(first, places(&chosen.split, query, qubits), output.width());
            }
        }
    }
    let summary = summarise(unrolled, &chosen);
    Ok(Reduction {
        parts: parts.parts,
        combination: builder.finish(),
        tail: chosen.tail,
        shown,
        readout_errors,
        summary,
    })
}

/// The distinct queries, and for each output those of its terms.
fn distinct_queries(outputs: &[&Output]) -> (Vec<Query>, Vec<Vec<usize>>) {
    let (mut queries, mut known) = (Vec::new(), FxHashMap::default());
    let mut index = |query: Query| {
        *known.entry(query).or_insert_with_key(|query| {
            queries.push(query.clone());
            queries.len() - 1
        })
    };
    let of_output = |output: &&Output| match output {
        Output::Expect(terms) => {
            terms.iter().map(|term| index(Query::Product(term.factors.clone()))).collect()
        }
        Output::Probs(qubits) => vec![index(Query::Marginal(qubits.clone()))],
    };
    let indices = outputs.iter().map(of_output).collect();
    (queries, indices)
}

/// For each bit of the product of a marginal's leaves, its place among the marginal's `qubits`.
fn places(split: &Partition, query: usize, qubits: &[Qubit]) -> Vec<u8> {
    let leaves = split.factors[query].iter().flatten();
    let found = leaves.flat_map(|&(piece, query)| match &split.pieces[piece].queries[query] {
        Query::Marginal(qubits) => qubits.as_slice(),
        Query::Product(_) => &[],
    });
    found
        .filter_map(|qubit| qubits.iter().position(|other| other == qubit))
        .map(|place| place as u8)
        .collect()
}

/// With their readout errors.
fn shown_bits(unrolled: &StaticCircuit<'_>) -> (Vec<BitSource>, Vec<(usize, [Angle; 2])>) {
    let circuit = unrolled.circuit;
    let shown: Vec<_> = match circuit.shows_registers() {
        false => {
            let of_qubit = |qubit| (BitSource::Measured(qubit), unrolled.qubit_errors.get(&qubit));
            (0..circuit.qubits as Qubit).map(of_qubit).collect()
        }
        true => {
            let bits =
                circuit.registers.iter().flat_map(|register| register.first..register.first + register.width);
            bits.map(|bit| (unrolled.bits[bit as usize], unrolled.bit_errors.get(&bit))).collect()
        }
    };
    let errors = shown.iter().enumerate().flat_map(|(place, (_, errors))| {
        errors.iter().copied().flatten().map(move |probabilities| (place, *probabilities))
    });
    (shown.iter().map(|(source, _)| *source).collect(), errors.collect())
}

fn cheapest(unrolled: &StaticCircuit<'_>, gates: &[u32], wanted: Wanted<'_>) -> Candidate {
    let mut apart = for_queries(unrolled, gates, Wanted { sampled: &[], ..wanted });
    if wanted.sampled.is_empty() {
        return apart;
    }
    let (cone, _) = light_cone(unrolled, gates, Wanted { queries: &[], ..wanted });
    let (tail, rest) = Tail::peel(unrolled, &cone);
    let sampled: FxHashSet<Qubit> = wanted.sampled.iter().copied().chain(tail.qubits()).collect();
    let sampled = Vec::from_iter(sampled);
    apart.split.append(Partition::cheapest(
        unrolled,
        &rest,
        Wanted { queries: &[], sampled: &sampled, ..wanted },
    ));
    apart.tail = tail;
    if wanted.queries.is_empty() {
        return apart;
    }
    let shared = Partition::cheapest(unrolled, gates, wanted);
    if shared.cost(wanted.shots) < apart.split.cost(wanted.shots) {
        return Candidate::of(shared);
    }
    apart
}

/// Gates that permute basis states never add a sweep to the readout. Other Clifford gates can turn cheap
/// Z strings into many sweeps, or narrow cones into wide ones, so each choice is costed.
fn for_queries(unrolled: &StaticCircuit<'_>, gates: &[u32], wanted: Wanted<'_>) -> Candidate {
    if wanted.queries.is_empty() {
        return Candidate::default();
    }
    let (cone, _) = light_cone(unrolled, gates, wanted);
    let mut best = Candidate::of(Partition::cheapest(unrolled, &cone, wanted));
    let mut tried = 0;
    let rules: [fn(&Gate) -> bool; 2] = [tail::permutes, |_| true];
    for allowed in rules {
        let Some(clifford::Absorbed { gates, queries, products, moved }) =
            clifford::absorb(unrolled, &cone, wanted.queries, (allowed, tried))
        else {
            continue;
        };
        tried = moved;
        let split = Partition::cheapest(unrolled, &gates, Wanted { queries: &queries, ..wanted });
        if split.cost(0.0) < best.split.cost(0.0) {
            best = Candidate { split, products, absorbed: moved, tail: Tail::default() };
        }
    }
    best
}

fn summarise(unrolled: &StaticCircuit<'_>, chosen: &Candidate) -> Summary {
    let mut unused = vec![true; unrolled.gates.len()];
    chosen.split.pieces.iter().flat_map(|piece| &piece.gates).for_each(|gate| unused[*gate as usize] = false);
    let unused = unused.into_iter().filter(|unused| *unused).count();
    Summary {
        idle_qubits: unrolled.circuit.qubits - unrolled.active_qubits().len(),
        gates_outside_light_cones: unused.saturating_sub(chosen.absorbed + chosen.tail.gates),
        gates_moved_into_observables: chosen.absorbed,
        gates_applied_to_samples: chosen.tail.gates,
        states: chosen.split.pieces.len(),
    }
}
