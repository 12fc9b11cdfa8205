//! Outputs as means over trajectories, with their standard errors.
//!
//! A trajectory's frame and the readout errors turn each factor into `constant + slope * s`, where s is the factor's
//! Pauli on the device's state. So they add no variance of their own, and all trajectories share one readout.

use rand::rngs::Xoshiro256PlusPlus;
use rustc_hash::FxHashMap;

use super::branch::{Branch, live_qubits, take_states};
use super::calls::{CallTask, TaskGates};
use super::noise::Misreading;
use super::outputs::{add_row, readout_width};
use super::rounds::Rounds;
use super::{Chance, Machine};
use crate::compile::dynamic::{FlatInstruction, ReadoutErrors};
use crate::compile::trajectories::{X, Z, anticommute};
use crate::ir::channels::Channel;
use crate::ir::circuit::Qubit;
use crate::ir::circuit::gate::Gate;
use crate::ir::circuit::output::{Factor, Output, Term};
use crate::ir::job::{ObservableTerm, Readout};
use crate::support::bits::BitSet;
use crate::support::error::Result;
use crate::support::{interrupt, memory};

/// A term is multiplied out if at most this many of its factors have a constant. Otherwise it takes its own call.
const MOST_EXPANDED: usize = 4;

/// Outputs, with what is read from the states for them.
struct Estimated<'a> {
    outputs: &'a [Output],
    errors: &'a ReadoutErrors,
    /// The qubits whose readings are spoilt.
    spoilt: BitSet,
    /// Each `probs`, and a lone Pauli string for each product that a term is multiplied out to.
    read: Vec<Output>,
    /// The terms that are not multiplied out.
    long: Vec<&'a Term>,
}

/// Running means, by Welford's method.
struct Moments {
    /// The numbers of one sample.
    width: usize,
    /// The trajectories of each sample so far.
    counts: Vec<f64>,
    means: Vec<f64>,
    /// The sums of the squared distances from the means.
    squares: Vec<f64>,
}

/// How one branch's readings differ from those of the device's state.
struct Lens<'a> {
    branch: &'a Branch,
    misreadings: &'a FxHashMap<Qubit, Misreading>,
}

impl Machine<'_> {
    /// The outputs of each sample, `width` to a row, and their standard errors. At least so many `trajectories` of
    /// each sample pass all postselections.
    pub fn estimate(
        &mut self,
        (outputs, width): (&[Output], usize),
        trajectories: u64,
        generator: &mut Xoshiro256PlusPlus,
    ) -> Result<(Vec<f64>, Vec<f64>)> {
        let (code, batch) = (&*self.jobs.code, self.bound.batch());
        // The outputs that are read together, by the instruction of their snapshot, and each output's group.
        let (mut groups, mut homes) = (FxHashMap::default(), vec![None; outputs.len()]);
        for (at, instruction) in code.instructions.iter().enumerate() {
            if let FlatInstruction::Snapshot { output, errors } = instruction {
                let estimated = Estimated::new(&outputs[*output..=*output], errors);
                groups.insert(Some(at), (Moments::new(batch, estimated.outputs)?, estimated));
                homes[*output] = Some(at);
            }
        }
        let finals = outputs.iter().zip(&homes).filter(|(_, home)| home.is_none());
        let finals: Vec<Output> = finals.map(|(output, _)| output.clone()).collect();
        groups.insert(None, (Moments::new(batch, &finals)?, Estimated::new(&finals, &code.readout_errors)));

        let mut rounds = Rounds::new(batch, trajectories)?;
        while let Some(runs) = rounds.next(self)? {
            self.follow(
                &|sample| runs[sample],
                Chance::Drawn(generator),
                None,
                &mut |machine, at, branches| {
                    branches.iter().filter(|_| at.is_none()).for_each(|it| rounds.pass(it.sample, it.weight));
                    match groups.get_mut(&at).filter(|(moments, _)| moments.width > 0) {
                        Some((moments, estimated)) => machine.add_trajectories(estimated, branches, moments),
                        None => Ok(()),
                    }
                },
            )?;
        }

        let zeros = || memory::filled(batch, width, 0.0, "the outputs");
        let (mut means, mut errors, mut first, mut first_final) = (zeros()?, zeros()?, 0, 0);
        for (output, home) in outputs.iter().zip(homes) {
            let (moments, own) = (&groups[&home].0, if home.is_none() { first_final } else { 0 });
            for (sample, count) in moments.counts.iter().enumerate() {
                for (from, to) in
                    (sample * moments.width + own..).zip(sample * width + first..).take(output.width())
                {
                    means[to] = moments.means[from];
                    errors[to] = (moments.squares[from].max(0.0) / (count * (count - 1.0))).sqrt();
                }
            }
            first += output.width();
            first_final += if home.is_none() { output.width() } else { 0 };
        }
        Ok((means, errors))
    }

    fn add_trajectories(
        &mut self,
        estimated: &Estimated<'_>,
        branches: &mut [Branch],
        moments: &mut Moments,
    ) -> Result<()> {
        let live = live_qubits(&*branches);
        let least = (readout_width(&estimated.read) + estimated.long.len()).ilog2() as usize;
        let qubits = live.ones().count().max(least);
        let (mut states, places) = take_states(branches, &BitSet::default());
        let mut order: Vec<usize> = (0..branches.len()).collect();
        order.sort_by_key(|branch| places[*branch]);
        let mut raw = memory::filled(1, estimated.read.iter().map(Output::width).sum(), 0.0, "the outputs")?;
        let mut values = memory::filled(1, moments.width, 0.0, "the outputs")?;
        let (mut order, mut done, mut misreadings) = (&order[..], 0, (None, FxHashMap::default()));
        while done < states.len() {
            let end = done + self.rows_in_a_call(&states[done..], qubits)?;
            let own =
                order.split_off(..order.partition_point(|branch| places[*branch] < end)).unwrap_or_default();
            let rows = own.iter().map(|branch| (&branches[*branch], &states[places[*branch]]));
            let long = self.weigh(estimated, &live, rows.collect())?;
            let (qubits, numbers) = self.read(&estimated.read, &mut states[done..end])?;
            let each = numbers.len() / (end - done);
            for (at, (branch, row)) in own.iter().map(|it| (&branches[*it], places[*it] - done)).enumerate() {
                interrupt::poll();
                self.update_misreadings(estimated, branch.sample, &mut misreadings);
                raw.fill(0.0);
                add_row(&estimated.read, (&qubits, &numbers[row * each..][..each]), branch, 1.0, &mut raw);
                let lens = Lens { branch, misreadings: &misreadings.1 };
                estimated.combine(&lens, (&raw, long.iter().map(|term| term[at])), &mut values);
                moments.add(branch, &values);
            }
            done = end;
        }
        Ok(())
    }

    /// The value of each long term in each of these branches, which come with their states.
    fn weigh(
        &mut self,
        estimated: &Estimated<'_>,
        live: &BitSet,
        rows: Vec<(&Branch, &Branch)>,
    ) -> Result<Vec<Vec<f64>>> {
        let (fresh, mut misreadings) = (self.jobs.code.qubits as Qubit, (None, FxHashMap::default()));
        let mut states: Vec<Branch> =
            rows.iter().filter(|_| !estimated.long.is_empty()).map(|row| row.1.clone()).collect();
        let mut all = Vec::new();
        for term in &estimated.long {
            let (inside, outside): (Vec<_>, Vec<_>) = term.factors.iter().partition(|it| live.get(it.0));
            let touched: BitSet =
                inside.iter().map(|factor: &(Qubit, Factor)| factor.0).chain([fresh]).collect();
            let mut values = Vec::with_capacity(rows.len());
            while values.len() < rows.len() {
                let done = values.len();
                let end = done + self.rows_in_a_call(&states[done..], live.ones().count() + 1)?;
                let mut columns = vec![Vec::new(); 2 * inside.len()];
                for (branch, _) in &rows[done..end] {
                    self.update_misreadings(estimated, branch.sample, &mut misreadings);
                    let lens = Lens { branch, misreadings: &misreadings.1 };
                    for (factor, pair) in inside.iter().zip(columns.chunks_mut(2)) {
                        let (constant, slope) = lens.line(*factor);
                        pair[0].push(constant + slope);
                        pair[1].push(constant - slope);
                    }
                    values.push(outside.iter().map(|factor| lens.known(*factor)).product::<f64>());
                }
                let readout = |qubits: &[Qubit]| {
                    let x = qubits.iter().position(|qubit| *qubit == fresh).map_or(0, |place| 1 << place);
                    Readout {
                        terms: vec![ObservableTerm { x, ..ObservableTerm::default() }],
                        ..Readout::default()
                    }
                };
                let task = CallTask {
                    gates: TaskGates::Weighing(&inside, &touched, &columns),
                    ..CallTask::default()
                };
                let found = self.call(task, &mut states[done..end], readout)?.answer.readout;
                values[done..].iter_mut().zip(found).for_each(|(value, inside)| *value *= inside);
            }
            all.push(values);
        }
        Ok(all)
    }

    /// Makes `known` hold the readout errors of this sample.
    fn update_misreadings(
        &self,
        estimated: &Estimated<'_>,
        sample: usize,
        known: &mut (Option<usize>, FxHashMap<Qubit, Misreading>),
    ) {
        if known.0.replace(sample) != Some(sample) {
            for qubit in estimated.spoilt.ones() {
                let errors = estimated.errors[&qubit].iter().filter(|it| spoils_outputs(it));
                known.1.insert(qubit, Misreading::of(errors, self.bound, sample));
            }
        }
    }
}

fn spoils_outputs(error: &Gate) -> bool {
    error.channel().is_some_and(Channel::spoils_outputs)
}

impl<'a> Estimated<'a> {
    fn new(outputs: &'a [Output], errors: &'a ReadoutErrors) -> Self {
        let spoilt = errors.iter().filter(|(_, errors)| errors.iter().any(spoils_outputs));
        let spoilt = spoilt.map(|(qubit, _)| *qubit).collect();
        let mut this = Self { outputs, errors, spoilt, read: Vec::new(), long: Vec::new() };
        for output in outputs {
            let Output::Expect(terms) = output else {
                this.read.push(output.clone());
                continue;
            };
            for term in terms {
                interrupt::poll();
                let Some(products) = this.products(term) else {
                    this.long.push(term);
                    continue;
                };
                for product in 0..products {
                    let kept = this.choices(term, product).filter(|(_, is_kept)| *is_kept);
                    let factors = kept.map(|((qubit, factor), _)| (qubit, axis(factor))).collect();
                    this.read.push(Output::Expect(vec![Term { weight: 1.0, factors }]));
                }
            }
        }
        this
    }

    fn has_constant(&self, (qubit, factor): (Qubit, Factor)) -> bool {
        axis(factor) != factor || self.spoilt.get(qubit)
    }

    /// How many products the term is multiplied out to, unless it is long.
    fn products(&self, term: &Term) -> Option<usize> {
        let count = term.factors.iter().filter(|factor| self.has_constant(**factor)).count();
        (count <= MOST_EXPANDED).then(|| 1 << count)
    }

    /// Says of each factor whether one of those products takes its Pauli, and not its constant.
    fn choices(&self, term: &Term, mut product: usize) -> impl Iterator<Item = ((Qubit, Factor), bool)> {
        term.factors.iter().map(move |factor| {
            let is_open = self.has_constant(*factor);
            let is_kept = !is_open || product & 1 == 1;
            product >>= usize::from(is_open);
            (*factor, is_kept)
        })
    }

    /// A branch's outputs, from those in `read` and from the long terms.
    fn combine(
        &self,
        lens: &Lens<'_>,
        (mut raw, mut long): (&[f64], impl Iterator<Item = f64>),
        mut values: &mut [f64],
    ) {
        for output in self.outputs {
            let values = values.split_off_mut(..output.width()).unwrap_or_default();
            match output {
                Output::Probs(qubits) => {
                    values.copy_from_slice(raw.split_off(..values.len()).unwrap_or_default());
                    qubits.iter().enumerate().for_each(|(bit, qubit)| lens.spoil(*qubit, bit, values));
                }
                Output::Expect(terms) => {
                    let of_term = |term: &Term| {
                        let Some(products) = self.products(term) else { return long.next().unwrap_or(0.0) };
                        let strings = raw.split_off(..products).unwrap_or_default().iter().enumerate();
                        let product = |(product, string): (usize, &f64)| {
                            self.choices(term, product).fold(*string, |so_far, (factor, is_kept)| {
                                let (constant, slope) = lens.line(factor);
                                so_far * if is_kept { slope } else { constant }
                            })
                        };
                        strings.map(product).sum()
                    };
                    values[0] = terms.iter().map(of_term).zip(terms).map(|(it, term)| it * term.weight).sum();
                }
            }
        }
    }
}

/// The Pauli that a factor is a function of.
fn axis(factor: Factor) -> Factor {
    if matches!(factor, Factor::P0 | Factor::P1) { Factor::Z } else { factor }
}

impl Lens<'_> {
    fn misreading(&self, qubit: Qubit) -> Misreading {
        self.misreadings.get(&qubit).copied().unwrap_or(Misreading::NONE)
    }

    /// The factor's constant and slope.
    fn line(&self, (qubit, factor): (Qubit, Factor)) -> (f64, f64) {
        let (pauli, constant, slope) = match factor {
            Factor::X => (X, 0.0, 1.0),
            Factor::Y => (X | Z, 0.0, 1.0),
            Factor::Z => (Z, 0.0, 1.0),
            Factor::P0 => (Z, 0.5, 0.5),
            Factor::P1 => (Z, 0.5, -0.5),
        };
        let sign = if anticommute(pauli.into(), self.branch.frame.get(qubit).into()) { -1.0 } else { 1.0 };
        let Misreading { factor, shift } = self.misreading(qubit);
        (constant + slope * shift, slope * factor * sign)
    }

    /// The value of a factor whose qubit is outside the state.
    fn known(&self, (qubit, factor): (Qubit, Factor)) -> f64 {
        let (constant, slope) = self.line((qubit, factor));
        match (axis(factor), self.branch.ones.get(qubit)) {
            (Factor::Z, false) => constant + slope,
            (Factor::Z, true) => constant - slope,
            _ => constant,
        }
    }

    /// Turns the device's probabilities into those that are read, for the qubit at this bit of their index.
    fn spoil(&self, qubit: Qubit, bit: usize, probabilities: &mut [f64]) {
        let (is_flipped, misreading) = (self.branch.frame.get(qubit) & X != 0, self.misreading(qubit));
        let [rise, fall] = [false, true].map(|value| misreading.flip(value));
        for block in probabilities.chunks_mut(2 << bit).filter(|_| is_flipped || rise + fall > 0.0) {
            let (zeros, ones) = block.split_at_mut(1 << bit);
            for (zero, one) in zeros.iter_mut().zip(ones) {
                if is_flipped {
                    std::mem::swap(zero, one);
                }
                let moved = *zero * rise - *one * fall;
                (*zero, *one) = (*zero - moved, *one + moved);
            }
        }
    }
}

impl Moments {
    fn new(batch: usize, outputs: &[Output]) -> Result<Self> {
        let width = outputs.iter().map(Output::width).sum();
        let zeros = |width| memory::filled(batch, width, 0.0, "the outputs");
        Ok(Self { width, counts: zeros(1)?, means: zeros(width)?, squares: zeros(width)? })
    }

    fn add(&mut self, branch: &Branch, values: &[f64]) {
        self.counts[branch.sample] += branch.weight;
        let (share, first) = (branch.weight / self.counts[branch.sample], branch.sample * values.len());
        for ((value, mean), sum) in
            values.iter().zip(&mut self.means[first..]).zip(&mut self.squares[first..])
        {
            let distance = value - *mean;
            *mean += share * distance;
            *sum += branch.weight * distance * (value - *mean);
        }
    }
}
