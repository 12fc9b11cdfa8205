//! Splits a circuit into pieces that can be simulated apart, and estimates what they cost.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::cone::{Query, Reach, Wires};
use super::static_circuit::StaticCircuit;
use crate::ir::circuit::Qubit;
use crate::ir::circuit::output::Factor;
use crate::ir::job::MAX_STATE_QUBITS;
use crate::support::cost;
use crate::support::groups::Groups;

/// A state of more qubits takes so long, if it fits at all, that a long search for smaller ones pays.
pub(super) const ORDINARY_QUBITS: usize = 26;
/// Below this many qubits, separate light cones cannot repay their calls.
const FEWEST_QUBITS_FOR_CONES: usize = 7;
/// How many of the latest groups are searched for a cone that contains another.
const GROUPS_SEARCHED: usize = 256;

/// Qubits that are simulated as one state.
#[derive(Debug, Default)]
pub(super) struct Piece {
    /// Rising.
    pub qubits: Vec<Qubit>,
    /// Indices into [`StaticCircuit::prepares`].
    pub prepares: Vec<usize>,
    pub gates: Vec<u32>,
    pub queries: Vec<Query>,
    /// Whether samples or the likeliest states are taken from it.
    pub sampled: bool,
    /// Whether its state is a density matrix.
    pub is_mixed: bool,
}

/// A piece, and one of its queries.
pub(super) type Leaf = (usize, usize);

#[derive(Debug, Default)]
pub(super) struct Partition {
    pub pieces: Vec<Piece>,
    /// Each query is the product of these leaves, or 0.
    pub factors: Vec<Option<Vec<Leaf>>>,
}

/// What a split has to provide.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub queries: &'a [Query],
    /// The qubits whose joint distribution is needed.
    pub sampled: &'a [Qubit],
    pub shots: f64,
}

impl Partition {
    /// The cheapest way to get what is wanted from `gates`.
    pub fn cheapest(unrolled: &StaticCircuit<'_>, gates: &[u32], wanted: Wanted<'_>) -> Self {
        let (gates, prepares) = light_cone(unrolled, gates, wanted);
        let apart = Self::new(unrolled, &gates, &prepares, wanted, false);
        let joined = (apart.pieces.len() > 1).then(|| Self::new(unrolled, &gates, &prepares, wanted, true));
        let apart = apart.with_separate_cones(unrolled);
        joined.filter(|joined| joined.cost(wanted.shots) < apart.cost(wanted.shots)).unwrap_or(apart)
    }

    /// One piece for each group of qubits that interact, or one for all if `join`. Idle qubits are in none.
    pub fn new(
        unrolled: &StaticCircuit<'_>,
        gates: &[u32],
        prepares: &[usize],
        wanted: Wanted<'_>,
        join: bool,
    ) -> Self {
        let prepared = |index: &usize| unrolled.prepares[*index].1.qubits.iter().copied();
        let acted = |gate: &u32| unrolled.operands(*gate).iter().map(|operand| operand.0);
        let (mut pieces, homes) = into_pieces(linked(unrolled, gates, prepares.iter().copied()), join);
        let home = |qubit: Option<Qubit>| qubit.map_or(0, |qubit| homes[&qubit]);
        prepares.iter().for_each(|prepare| pieces[home(prepared(prepare).next())].prepares.push(*prepare));
        gates.iter().for_each(|gate| pieces[home(acted(gate).next())].gates.push(*gate));
        let is_channel = |gate: &u32| unrolled.gates[*gate as usize].gate.channel().is_some();
        pieces
            .iter_mut()
            .for_each(|piece| piece.is_mixed = unrolled.is_mixed || piece.gates.iter().any(is_channel));
        wanted.sampled.iter().filter_map(|qubit| homes.get(qubit)).for_each(|at| pieces[*at].sampled = true);

        let mut known: FxHashMap<Query, Leaf> = FxHashMap::default();
        let mut leaf = |(piece, query): (usize, Query)| {
            *known.entry(query).or_insert_with_key(|query| {
                pieces[piece].queries.push(query.clone());
                (piece, pieces[piece].queries.len() - 1)
            })
        };
        let factors = wanted
            .queries
            .iter()
            .map(|query| Some(factorise(query, &homes)?.into_iter().map(&mut leaf).collect()))
            .collect();
        Self { pieces, factors }
    }

    pub fn cost(&self, shots: f64) -> f64 {
        let sampled = self.pieces.iter().filter(|piece| piece.sampled).count();
        let pairing = if sampled > 1 { sampled as f64 * shots * cost::SHOT } else { 0.0 };
        pairing + self.pieces.iter().map(Piece::cost).sum::<f64>()
    }

    /// The index bits of its largest state.
    pub fn widest(&self) -> usize {
        self.pieces.iter().map(Piece::index_bits).max().unwrap_or(0)
    }

    /// Takes in another split's pieces, and returns its factors under their new numbers.
    pub fn append(&mut self, mut other: Self) -> Vec<Option<Vec<Leaf>>> {
        other.factors.iter_mut().flatten().flatten().for_each(|leaf| leaf.0 += self.pieces.len());
        self.pieces.append(&mut other.pieces);
        other.factors
    }

    /// Replaces each piece by the light cones of its queries, where those cost less.
    fn with_separate_cones(self, unrolled: &StaticCircuit<'_>) -> Self {
        let mut all = Self::default();
        let mut replacements = Vec::new();
        for piece in self.pieces {
            let split = separate_cones(unrolled, &piece).unwrap_or_else(|| Self {
                factors: (0..piece.queries.len()).map(|query| Some(vec![(0, query)])).collect(),
                pieces: vec![piece],
            });
            replacements.push(all.append(split));
        }
        let substitute = |leaves: Vec<Leaf>| {
            leaves.into_iter().try_fold(Vec::new(), |mut product, (piece, query)| {
                product.extend(replacements[piece][query].as_ref()?);
                Some(product)
            })
        };
        all.factors = self.factors.into_iter().map(|leaves| leaves.and_then(substitute)).collect();
        all
    }
}

impl Piece {
    /// A density matrix has two for each qubit.
    pub fn index_bits(&self) -> usize {
        self.qubits.len() << u8::from(self.is_mixed)
    }

    fn cost(&self) -> f64 {
        if self.is_mixed {
            // Its readout is a few of its amplitudes.
            return cost::STATE
                + cost::per_amplitude(2 * self.gates.len(), 0, 0) * amplitudes(self.index_bits());
        }
        let flipped = |query: &Query| match query {
            Query::Marginal(_) => Vec::new(),
            Query::Product(factors) => factors
                .iter()
                .filter(|(_, f)| matches!(f, Factor::X | Factor::Y))
                .map(|(qubit, _)| *qubit)
                .collect(),
        };
        let groups = self.queries.iter().map(flipped).collect::<FxHashSet<_>>().len();
        let work = cost::per_amplitude(self.gates.len(), groups, self.queries.len());
        cost::STATE + work * amplitudes(self.qubits.len())
    }
}

/// Finite even for thousands of qubits, so that costs can be added and compared.
fn amplitudes(qubits: usize) -> f64 {
    (qubits.min(900) as f64).exp2()
}

/// The gates and the prepares that what is wanted depends on.
pub(super) fn light_cone(
    unrolled: &StaticCircuit<'_>,
    gates: &[u32],
    wanted: Wanted<'_>,
) -> (Vec<u32>, Vec<usize>) {
    let mut reach = Reach::of(wanted.queries);
    reach.measure(wanted.sampled, 1 << 63);
    let gates = reach.cone(unrolled, gates);
    let is_reached =
        |index: &usize| unrolled.prepares[*index].1.qubits.iter().any(|qubit| reach.lanes(*qubit) != 0);
    (gates, (0..unrolled.prepares.len()).filter(is_reached).collect())
}

/// The part of a query that lies in each piece, or `None` if idle qubits make it 0.
fn factorise(query: &Query, homes: &FxHashMap<Qubit, usize>) -> Option<Vec<(usize, Query)>> {
    fn by_piece<T: Copy>(
        items: &[T],
        home: impl Fn(T) -> Option<usize>,
        query: impl Fn(Vec<T>) -> Query,
    ) -> Vec<(usize, Query)> {
        let mut placed: Vec<(usize, T)> =
            items.iter().filter_map(|item| Some((home(*item)?, *item))).collect();
        placed.sort_by_key(|item| item.0);
        let part = |run: &[(usize, T)]| (run[0].0, query(run.iter().map(|item| item.1).collect()));
        placed.chunk_by(|a, b| a.0 == b.0).map(part).collect()
    }
    let home = |qubit| homes.get(&qubit).copied();
    match query {
        Query::Marginal(qubits) => Some(by_piece(qubits, home, Query::Marginal)),
        Query::Product(factors) => factors
            .iter()
            .all(|(qubit, factor)| matches!(factor, Factor::Z | Factor::P0) || homes.contains_key(qubit))
            .then(|| by_piece(factors, |(qubit, _)| home(qubit), Query::Product)),
    }
}

/// The piece as one smaller simulation for each group of its queries, if that costs less.
fn separate_cones(unrolled: &StaticCircuit<'_>, piece: &Piece) -> Option<Partition> {
    if piece.sampled || piece.index_bits() < FEWEST_QUBITS_FOR_CONES || piece.queries.len() < 2 {
        return None;
    }
    let (mut split, mut spent, budget) = (Partition::default(), 0.0, piece.cost());
    split.factors.resize(piece.queries.len(), None);
    let extra = if piece.index_bits() > ORDINARY_QUBITS { 1 << 27 } else { 0 };
    let mut wires = Wires::new(unrolled, &piece.gates, extra);
    let prepared =
        |index: &usize| unrolled.prepares[*index].1.qubits.iter().copied().zip(std::iter::repeat(*index));
    let prepare_of: FxHashMap<Qubit, usize> = piece.prepares.iter().flat_map(prepared).collect();
    for members in nested_cones(piece, &mut wires)? {
        let queries: Vec<Query> = members.iter().map(|query| piece.queries[*query].clone()).collect();
        let wanted = Wanted { queries: &queries, sampled: &[], shots: 0.0 };
        let mut reach = Reach::of(&queries);
        let gates = wires.cone(&mut reach)?;
        let reached = if prepare_of.is_empty() { Vec::new() } else { reach.qubits() };
        let prepares: BTreeSet<usize> =
            reached.iter().filter_map(|it| prepare_of.get(&it.0).copied()).collect();
        let prepares = Vec::from_iter(prepares);
        let group = Partition::new(unrolled, &gates, &prepares, wanted, false);
        // Each group is compiled too, which costs about as much as a run on eight qubits.
        spent += group.cost(0.0) + gates.len() as f64 * amplitudes(8);
        if spent >= budget {
            return None;
        }
        for (query, factors) in members.into_iter().zip(split.append(group)) {
            split.factors[query] = factors;
        }
    }
    Some(split)
}

/// Groups the queries so that the first of each group has a cone that contains the others'.
/// `None` if one cone covers the whole piece or is too wide for a state, or the cones are too large to list.
fn nested_cones(piece: &Piece, wires: &mut Wires<'_, '_>) -> Option<Vec<Vec<usize>>> {
    let mut cones: Vec<(Vec<Qubit>, usize)> = Vec::new();
    for queries in piece.queries.chunks(64) {
        let mut reach = Reach::of(queries);
        wires.cone(&mut reach)?;
        let reached = reach.qubits();
        for (lane, query) in queries.iter().enumerate() {
            let inside: Vec<Qubit> =
                reached.iter().filter(|(_, lanes)| lanes >> lane & 1 == 1).map(|it| it.0).collect();
            // Each qubit of the query leads to at most one group of the cone.
            if inside.len() == piece.qubits.len() || inside.len() > MAX_STATE_QUBITS * query.qubits() {
                return None;
            }
            wires.spend(inside.len())?;
            cones.push((inside, cones.len()));
        }
    }
    cones.sort_by_key(|(qubits, _)| std::cmp::Reverse(qubits.len()));
    let mut groups: Vec<(Vec<Qubit>, Vec<usize>)> = Vec::new();
    for (qubits, query) in cones {
        let contains = |outer: &[Qubit]| qubits.iter().all(|qubit| outer.binary_search(qubit).is_ok());
        match groups.iter_mut().rev().take(GROUPS_SEARCHED).find(|group| contains(&group.0)) {
            Some(group) => group.1.push(query),
            None => groups.push((qubits, vec![query])),
        }
    }
    Some(groups.into_iter().map(|group| group.1).collect())
}

/// The qubits that these gates and prepares link.
pub(super) fn linked(
    unrolled: &StaticCircuit<'_>,
    gates: &[u32],
    prepares: impl Iterator<Item = usize>,
) -> Groups {
    let mut groups = Groups::default();
    prepares.for_each(|prepare| groups.join(unrolled.prepares[prepare].1.qubits.iter().copied()));
    gates.iter().for_each(|gate| groups.join(unrolled.operands(*gate).iter().map(|operand| operand.0)));
    groups
}

/// The pieces with only their qubits filled in, and the piece of each qubit.
fn into_pieces(mut groups: Groups, join: bool) -> (Vec<Piece>, FxHashMap<Qubit, usize>) {
    let mut pieces = Vec::from_iter(join.then(Piece::default));
    let mut homes = FxHashMap::default();
    for qubit in groups.qubits() {
        let home = if join { 0 } else { homes.get(&groups.root(qubit)).copied().unwrap_or(pieces.len()) };
        pieces.resize_with(pieces.len().max(home + 1), Piece::default);
        pieces[home].qubits.push(qubit);
        homes.insert(qubit, home);
    }
    (pieces, homes)
}
