//! Observables as the differences between neighbours, and as products that share their parts.
//!
//! Behind a chain of CX gates, a Z on each of n qubits becomes n strings with n^2 / 2 factors. Yet each differs
//! from the one before in one factor, and Clifford gates act on such a difference as on a string. So only the
//! differences are moved, and a tree over the independent groups of qubits multiplies each string's expectation
//! together from those of a few changed parts.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::cone::Query;
use super::strings::{PauliString, times};
use crate::ir::circuit::Qubit;
use crate::ir::circuit::gate::Pauli;
use crate::ir::circuit::output::Factor;

/// A result of the simulation, or the product of two earlier ones.
#[derive(Debug, Clone, Copy)]
pub(super) enum Subproduct {
    Query(usize),
    Pair(usize),
}

/// How the queries that were asked follow from those that are simulated.
#[derive(Debug, Default)]
pub(super) struct Products {
    pub pairs: Vec<[Subproduct; 2]>,
    /// For each query that was asked, its product and the weight of that.
    pub asked: Vec<(Subproduct, f64)>,
}

impl Products {
    /// Each query is simulated as it is.
    pub fn unchanged(queries: usize) -> Self {
        Self { pairs: Vec::new(), asked: (0..queries).map(|query| (Subproduct::Query(query), 1.0)).collect() }
    }
}

type Factors = [(Qubit, Factor)];

pub(super) struct Differences<'a> {
    queries: &'a [Query],
    /// The products among the queries, like ones together. Each comes with the power of i in
    /// `own string = previous string * i^power * difference`.
    order: Vec<(usize, &'a Factors, u8)>,
}

impl<'a> Differences<'a> {
    /// With the differences themselves.
    pub fn of(queries: &'a [Query]) -> (Self, Vec<PauliString>) {
        let product = |(index, query): (usize, &'a Query)| match query {
            Query::Product(factors) => Some((index, &factors[..], 0)),
            Query::Marginal(_) => None,
        };
        let mut order: Vec<_> = queries.iter().enumerate().filter_map(product).collect();
        let kinds = |factors: &'a Factors| factors.iter().map(|factor| factor.1);
        order.sort_by(|a, b| kinds(a.1).cmp(kinds(b.1)).then_with(|| a.1.cmp(b.1)));
        let (mut previous, mut strings) = (&[][..], Vec::with_capacity(order.len()));
        for (_, factors, power) in &mut order {
            let mut difference: BTreeMap<Qubit, Pauli> = paulis(previous).collect();
            *power = multiply(&mut difference, paulis(factors));
            strings.push(difference.into_iter().collect());
            previous = *factors;
        }
        (Self { queries, order }, strings)
    }

    /// The query that each difference leads to.
    pub fn queries(&self) -> impl Iterator<Item = usize> {
        self.order.iter().map(|entry| entry.0)
    }

    /// The queries to simulate and their products, given what the differences have become. `group` numbers the
    /// groups of qubits that share no state, below `groups`. `None` if that takes more than `allowance` factors.
    pub fn rebuild(
        &self,
        moved: &[(PauliString, bool)],
        (groups, group): (usize, impl Fn(Qubit) -> usize),
        mut allowance: usize,
    ) -> Option<(Vec<Query>, Products)> {
        let (mut queries, mut known) = (Vec::new(), FxHashMap::default());
        let mut simulate = |query: Query| {
            Subproduct::Query(*known.entry(query).or_insert_with_key(|query| {
                queries.push(query.clone());
                queries.len() - 1
            }))
        };
        let mut products = Products::unchanged(self.queries.len());
        let mut tree = ProductTree(vec![None; 2 * groups.next_power_of_two()]);
        let (mut string, mut power) = (BTreeMap::new(), 0);
        let mut projectors: BTreeMap<(usize, Qubit), Factor> = BTreeMap::new();
        for (&(index, factors, own_power), (difference, is_negated)) in self.order.iter().zip(moved) {
            let difference = difference.iter().map(|&(qubit, pauli)| ((group(qubit), qubit), pauli));
            let own = factors.iter().filter(|(_, factor)| pauli(*factor).is_none());
            let own = own.map(|&(qubit, factor)| ((group(qubit), qubit), factor)).collect();
            let before = std::mem::replace(&mut projectors, own);
            let places = difference.clone().map(|it| it.0).chain(before.into_keys());
            let mut changed: Vec<usize> = places.chain(projectors.keys().copied()).map(|it| it.0).collect();
            changed.sort_unstable();
            changed.dedup();
            power = (power + own_power + 2 * u8::from(*is_negated) + multiply(&mut string, difference)) % 4;

            for &group in &changed {
                let within = (group, 0)..(group + 1, 0);
                let as_factor = |(at, pauli): (&(usize, Qubit), &Pauli)| {
                    (at.1, [Factor::X, Factor::Y, Factor::Z][*pauli as usize])
                };
                let mut part: Vec<_> = projectors.range(within.clone()).map(|(at, it)| (at.1, *it)).collect();
                part.extend(string.range(within).filter(|it| !projectors.contains_key(it.0)).map(as_factor));
                part.sort_unstable();
                allowance = allowance.checked_sub(part.len())?;
                tree.set(group, (!part.is_empty()).then(|| simulate(Query::Product(part))));
            }
            let pairs = products.pairs.len();
            let whole = tree.update(changed, &mut products.pairs);
            allowance = allowance.checked_sub(products.pairs.len() - pairs)?;
            // Only Z can reach a projector's qubit, and Z P1 = -P1.
            let flips = projectors.iter().filter(|(at, it)| **it == Factor::P1 && string.contains_key(at));
            let is_negated = (power == 2) != (flips.count() % 2 == 1);
            products.asked[index] = (
                whole.unwrap_or_else(|| simulate(Query::Product(Vec::new()))),
                if is_negated { -1.0 } else { 1.0 },
            );
        }
        for (query, asked) in self.queries.iter().zip(&mut products.asked) {
            if let Query::Marginal(_) = query {
                asked.0 = simulate(query.clone());
            }
        }
        Some((queries, products))
    }
}

/// A binary tree, with its root at 1, whose leaves are the groups. `None` stands for the number 1.
struct ProductTree(Vec<Option<Subproduct>>);

impl ProductTree {
    fn set(&mut self, group: usize, part: Option<Subproduct>) {
        let leaves = self.0.len() / 2;
        self.0[leaves + group] = part;
    }

    /// The product of all groups, after these rising ones have been set.
    fn update(&mut self, mut changed: Vec<usize>, pairs: &mut Vec<[Subproduct; 2]>) -> Option<Subproduct> {
        changed.iter_mut().for_each(|group| *group += self.0.len() / 2);
        while changed.first().is_some_and(|at| *at > 1) {
            changed.iter_mut().for_each(|at| *at /= 2);
            changed.dedup();
            for &at in &changed {
                self.0[at] = match (self.0[2 * at], self.0[2 * at + 1]) {
                    (Some(left), Some(right)) => {
                        pairs.push([left, right]);
                        Some(Subproduct::Pair(pairs.len() - 1))
                    }
                    (left, right) => left.or(right),
                };
            }
        }
        self.0[1]
    }
}

/// Multiplies a string by more factors from the right, and returns the power of i that this leaves out.
fn multiply<K: Ord>(string: &mut BTreeMap<K, Pauli>, factors: impl Iterator<Item = (K, Pauli)>) -> u8 {
    factors.fold(0, |power, (place, pauli)| {
        let (product, own) = times(string.remove(&place), pauli);
        string.extend(product.map(|product| (place, product)));
        (power + own) % 4
    })
}

fn paulis(factors: &Factors) -> impl Iterator<Item = (Qubit, Pauli)> {
    factors.iter().filter_map(|&(qubit, factor)| Some((qubit, pauli(factor)?)))
}

fn pauli(factor: Factor) -> Option<Pauli> {
    match factor {
        Factor::X => Some(Pauli::X),
        Factor::Y => Some(Pauli::Y),
        Factor::Z => Some(Pauli::Z),
        Factor::P0 | Factor::P1 => None,
    }
}
