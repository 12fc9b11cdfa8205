//! Takes a group of branches through one call on their device.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Machine;
use super::branch::{Batch, Branch, RowView, live_qubits};
use super::jobs::{JobGates, JobKey, PieceKey};
use super::waves::rows_at_once;
use crate::backend::{Answer, Call, Reads, RowSource, Rows, Selection, Start, Summand};
use crate::compile::dynamic::Segment;
use crate::compile::trajectories::NoisyPiece;
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::output::Factor;
use crate::ir::job::{Condition, Invariant, MAX_STATE_QUBITS, ObservableTerm, Readout};
use crate::runtime::devices::Used;
use crate::support::bits::{BitSet, bits, low_bits, move_bits};
use crate::support::error::{Error, Result};
use crate::support::linalg::C64;

/// After this many loop iterations, a state of at most this many qubits goes on on the CPU, since a
/// round trip to a GPU for each iteration would take far longer than the work.
const LONG_LOOP_ITERATIONS: u32 = 256;
const LONG_LOOP_QUBITS: usize = 12;
const LONG_LOOP: &str = "a long `while` loop on a small state is faster without a GPU's round trips";
/// The most qubits whose joint probabilities one call brings back, and the most that are read as projectors.
const MOST_TABLED: usize = 8;
const MOST_PROJECTED: usize = 4;

/// From this many qubits on, a CPU copies a state far faster than it rearranges one.
const COPIED_QUBITS: usize = 14;
/// A plain copy with a smaller squared norm is normalised, long before f32 could underflow.
const LEAST_COPIED_NORM: f64 = 1e-4;

/// What a call does to the branches' states before it reads them.
#[derive(Clone, Copy, Default)]
pub(super) struct CallTask<'a> {
    pub gates: TaskGates<'a>,
    /// Numbers in [0, 1) that pick basis states.
    pub draws: Option<Rows<'a, f64>>,
    pub keeps: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) enum TaskGates<'a> {
    #[default]
    None,
    Segment(&'a Segment),
    /// With its columns.
    Piece(&'a PieceKey, &'a NoisyPiece, &'a [Vec<f64>]),
    /// The factors, their qubits with the fresh one, and the columns.
    Weighing(&'a [(Qubit, Factor)], &'a BitSet, &'a [Vec<f64>]),
}

/// The bits of one row's number in each column.
pub(super) type RowColumns = Rc<[u64]>;

/// The columns of a call on these rows. One that they all share has a single number.
pub(super) fn transposed(rows: &[RowColumns]) -> Vec<Vec<f64>> {
    let column = |column: usize| {
        let is_shared = rows.iter().all(|row| row[column] == rows[0][column]);
        rows[..if is_shared { 1 } else { rows.len() }].iter().map(|row| f64::from_bits(row[column])).collect()
    };
    (0..rows[0].len()).map(column).collect()
}

/// What a call gave, for the circuit's `qubits` in the job's order.
pub(super) struct Called {
    /// Its readout is that of normalised states.
    pub answer: Answer,
    pub qubits: Vec<Qubit>,
    /// Those of the job's qubits that only keep their places.
    pub idle: u64,
    /// The squared norm that each row started with.
    pub start_norms: Vec<f64>,
    device: Used,
}

impl Machine<'_> {
    /// Applies gates, and finds the odds of the measurements from instruction `next` on. Gives the share of its
    /// squared norm that each state has kept.
    pub(super) fn advance(
        &mut self,
        gates: TaskGates<'_>,
        next: Option<usize>,
        branches: &mut [Branch],
    ) -> Result<Vec<f64>> {
        let code = &self.jobs.code;
        let is_drawn = next.is_some() && next == code.ending && !matches!(gates, TaskGates::None);
        let mut tabled = 0u64;
        let readout = |qubits: &[Qubit]| {
            let measured = next.into_iter().flat_map(|next| code.measured_from(next));
            for place in measured.filter_map(|qubit| qubits.iter().position(|own| *own == qubit)) {
                tabled |= u64::from((tabled.count_ones() as usize) < MOST_TABLED) << place;
            }
            if is_drawn && tabled.count_ones() as usize > MOST_PROJECTED {
                tabled = 0;
            }
            match Vec::from_iter(bits(tabled)) {
                places if places.is_empty() => Readout::default(),
                places if places.len() <= MOST_PROJECTED => {
                    Readout { terms: ObservableTerm::projectors(&places).collect(), ..Default::default() }
                }
                places => Readout {
                    marginals: vec![places.into_iter().map(Qubit::from).collect()],
                    ..Readout::default()
                },
            }
        };
        let called = self.call(CallTask { gates, keeps: true, ..CallTask::default() }, branches, readout)?;
        let kept =
            called.answer.norms.iter().zip(&called.start_norms).map(|(end, start)| end / start).collect();
        attach(called, tabled, branches)?;
        Ok(kept)
    }

    /// Gives each branch the state that its sample's `prepare`s make.
    pub(super) fn prepare(&mut self, branches: &mut [Branch]) -> Result<()> {
        let code = &self.jobs.code;
        let amplitudes =
            self.bound.prepared_states(&code.prepares, branches.iter().map(|branch| branch.sample))?;
        self.upload(self.device.clone(), code.prepared.clone(), &amplitudes, branches)
    }

    /// Runs the branches' states through a task, and reads them out.
    pub(super) fn call(
        &mut self,
        task: CallTask<'_>,
        branches: &mut [Branch],
        readout: impl FnOnce(&[Qubit]) -> Readout,
    ) -> Result<Called> {
        let none = BitSet::default();
        let (touched, columns, invariant) = match task.gates {
            TaskGates::None => (&none, None, Invariant::Norm),
            TaskGates::Segment(segment) => (&segment.touched, None, Invariant::Norm),
            TaskGates::Piece(_, piece, columns) => (&piece.touched, Some(columns), piece.invariant()),
            TaskGates::Weighing(_, touched, columns) => (touched, Some(columns), Invariant::None),
        };
        // A qubit that is 0 in every branch joins the state when the plan first needs it.
        let mut initial = live_qubits(&*branches);
        let is_set = |qubit: &Qubit| branches.iter().any(|branch| branch.ones.get(*qubit));
        touched.ones().filter(is_set).for_each(|qubit| initial.set(qubit, true));
        let mut qubits: Vec<Qubit> = initial.ones().collect();
        let initial_qubits = qubits.len();
        qubits.extend(touched.ones().filter(|qubit| !initial.get(*qubit)));
        if qubits.len() > MAX_STATE_QUBITS {
            return Err(self.engine.too_wide(qubits.len()));
        }
        let device = self.gather_on_one_device(branches, qubits.len())?;

        let in_place = match &mut *branches {
            [only] => InPlace::take(only, touched),
            _ => None,
        };
        let (selection, mut start_norms) = (&mut None, vec![1.0; branches.len()]);
        let (start, initial, flipped, idle) = match in_place {
            Some(in_place) => {
                qubits = in_place.qubits;
                (in_place.start, qubits.len(), in_place.flipped, in_place.idle)
            }
            None if initial_qubits == 0 => (Start::Upload(Rows::NONE), 0, 0, 0),
            None => {
                let initial = &mut qubits[..initial_qubits];
                let copies =
                    self.copies_states(initial_qubits).then(|| copies(branches, initial, &mut start_norms));
                let summands = branches.iter().map(|branch| (branch, 0, C64::ONE));
                let made = copies.flatten().unwrap_or_else(|| select(initial, summands, 1));
                (Start::Select(selection.insert(made)), initial_qubits, 0, 0)
            }
        };
        let gates = match task.gates {
            TaskGates::None => JobGates::None,
            TaskGates::Segment(segment) => JobGates::Segment(segment.number, qubits.clone()),
            TaskGates::Piece(key, ..) => JobGates::Piece(key.clone(), qubits.clone()),
            TaskGates::Weighing(factors, ..) => JobGates::Weighing(factors.into(), qubits.clone()),
        };
        let readout = readout(&qubits);
        let width = readout.width();
        let reads = Reads { readout: width > 0, draws: task.draws, ..Reads::default() };
        let key = JobKey { qubits: qubits.len(), initial, flipped, gates, readout, invariant };
        let mut answer = self.run(&device, key, start, (branches.iter(), columns, reads, task.keeps))?;
        if invariant == Invariant::None && width > 0 {
            let norms = if matches!(task.gates, TaskGates::Piece(..)) { &answer.norms } else { &start_norms };
            for (row, norm) in answer.readout.chunks_mut(width).zip(norms) {
                row.iter_mut().for_each(|sum| *sum /= norm.max(f64::MIN_POSITIVE));
            }
        }
        Ok(Called { answer, qubits, idle, start_norms, device })
    }

    /// Whether states of this size go from call to call as plain copies. Trajectories take many short calls.
    fn copies_states(&self, qubits: usize) -> bool {
        #[cfg(test)]
        let qubits = if super::waves::AT_ONCE.get().is_some() { COPIED_QUBITS } else { qubits };
        self.jobs.code.is_noisy() && qubits >= COPIED_QUBITS && self.device.is_same_device(&Used::cpu(""))
    }

    /// How many of the first branches go in one call, if their states are to have this many qubits.
    pub(super) fn rows_in_a_call(&mut self, branches: &[Branch], qubits: usize) -> Result<usize> {
        let mut rows = branches.len().min(rows_at_once(qubits));
        if !self.copies_states(qubits) || rows <= 1 {
            return Ok(rows);
        }
        // A plain copy needs rows of one batch, and vectors that hold one row each.
        let batch = |branch: &Branch| branch.view.as_ref().map(|view| Rc::as_ptr(&view.batch));
        rows = branches[..rows].iter().take_while(|branch| batch(branch) == batch(&branches[0])).count();
        let (jobs, engine) = (self.jobs, self.engine);
        self.log.compiling(|| {
            let job = jobs.get(JobKey { qubits, initial: qubits, ..JobKey::default() });
            while rows > 1 && engine.plan(&job.compiled, rows)?.target.lanes == 0 {
                rows = rows.div_ceil(2);
            }
            Ok(rows)
        })
    }

    /// Runs one job, with a row for each branch. Unless `columns` are given, they are the circuit's expressions.
    pub(super) fn run<'b>(
        &mut self,
        device: &Used,
        key: JobKey,
        start: Start<'_>,
        (branches, columns, reads, keeps): (
            impl ExactSizeIterator<Item = &'b Branch> + Clone,
            Option<&[Vec<f64>]>,
            Reads<'_>,
            bool,
        ),
    ) -> Result<Answer> {
        let (bound, jobs) = (self.bound, self.jobs);
        let switches = match key.gates {
            JobGates::Segment(segment, _) => &jobs.code.segments.list[segment].switches[..],
            _ => &[],
        };
        let job = self.log.compiling(|| jobs.get(key));
        self.work.spend(&job.compiled, branches.len())?;
        let switch = |symbol: u32| switches.get(symbol.checked_sub(jobs.code.first_switch)? as usize);
        let angle = |symbol: u32| switch(symbol).map_or(Angle::Symbol(symbol), |switch| switch.angle);
        let column = |symbol: &u32| {
            let (angle, switch) = (angle(*symbol), switch(*symbol));
            let number = |branch: &Branch| {
                job.compiled.modest(bound.number(angle, branch.sample))
                    * switch.map_or(1.0, |it| it.factor(&branch.ones))
            };
            let is_shared = switch.is_none() && bound.shared(*symbol).is_some();
            branches.clone().take(if is_shared { 1 } else { usize::MAX }).map(number).collect()
        };
        let evaluated: Vec<Vec<f64>>;
        let columns: Vec<&[f64]> = match columns {
            Some(given) => job.symbols.iter().map(|symbol| &given[*symbol as usize][..]).collect(),
            None => {
                bound.check_finite(job.symbols.iter().filter_map(|symbol| angle(*symbol).node()))?;
                evaluated = job.symbols.iter().map(column).collect();
                evaluated.iter().map(Vec::as_slice).collect()
            }
        };
        let call = Call { batch: branches.len(), columns: &columns, reads, keeps, monitor: &self.watch };
        self.engine.run_on(device, &job.compiled, (start, &call), self.log)
    }

    /// The device for a call on this many qubits. The few states that lie on another are moved to it.
    pub(super) fn gather_on_one_device(&mut self, branches: &mut [Branch], qubits: usize) -> Result<Used> {
        let is_long =
            qubits <= LONG_LOOP_QUBITS && branches.iter().any(|it| it.iterations > LONG_LOOP_ITERATIONS);
        let cpu = Some(Used::cpu(LONG_LOOP))
            .filter(|cpu| is_long && !cpu.is_same_device(self.device) && !self.device.is_distributed());
        let device = cpu.unwrap_or_else(|| self.device.clone());
        let elsewhere = |branch: &Branch| {
            Some(&branch.view.as_ref()?.batch.device).filter(|own| !own.is_same_device(&device)).cloned()
        };
        let Some(old) = branches.iter().find_map(elsewhere) else { return Ok(device) };
        let mut moved: Vec<Branch> = branches.iter().filter(|it| elsewhere(it).is_some()).cloned().collect();
        let qubits: Vec<Qubit> = live_qubits(&moved).ones().collect();
        let key = JobKey { qubits: qubits.len(), initial: qubits.len(), ..JobKey::default() };
        let selection = select(&qubits, moved.iter().map(|branch| (branch, 0, C64::ONE)), 1);
        let reads = Reads { state: true, ..Reads::default() };
        let answer = self.run(&old, key, Start::Select(&selection), (moved.iter(), None, reads, false))?;
        let amplitudes = answer.amplitudes.widened();
        self.upload(device.clone(), qubits, &amplitudes, &mut moved)?;
        branches
            .iter_mut()
            .filter(|it| elsewhere(it).is_some())
            .zip(moved)
            .for_each(|(branch, moved)| *branch = moved);
        Ok(device)
    }

    fn upload(
        &mut self,
        device: Used,
        qubits: Vec<Qubit>,
        amplitudes: &[C64],
        branches: &mut [Branch],
    ) -> Result<()> {
        let key = JobKey { qubits: qubits.len(), initial: qubits.len(), ..JobKey::default() };
        let start = Start::Upload(Rows { data: amplitudes, width: 1 << qubits.len() });
        let answer = self.run(&device, key, start, (branches.iter(), None, Reads::default(), true))?;
        attach(Called { answer, qubits, idle: 0, start_norms: Vec::new(), device }, 0, branches)
    }
}

/// Hands each branch its row of a call's states. The readout holds the probabilities of the `tabled` qubits.
fn attach(
    Called { answer, qubits, idle, device, .. }: Called,
    tabled: u64,
    branches: &mut [Branch],
) -> Result<()> {
    let states = answer.states.ok_or_else(|| Error::Internal("a call did not keep its states".to_owned()))?;
    let (batch, width) = (Rc::new(Batch { states, device, qubits }), 1 << tabled.count_ones());
    for (row, (branch, norm)) in branches.iter_mut().zip(answer.norms).enumerate() {
        let odds = if tabled == 0 { &[1.0] } else { &answer.readout[row * width..][..width] };
        branch.attach((&batch, row), idle, (tabled, odds.iter().map(|share| share * norm).collect()));
    }
    Ok(())
}

/// New states on these rising qubits, which include all that the branches hold. Each summand is a branch's
/// normalised state, with further new qubits that are 1, and a factor.
pub(super) fn select<'a>(
    qubits: &[Qubit],
    summands: impl Iterator<Item = (&'a Branch, u64, C64)>,
    summands_in_a_row: usize,
) -> Selection<'a> {
    let (mut sources, mut known) = (Vec::new(), FxHashMap::default());
    let summand = |(branch, further, factor): (&'a Branch, u64, C64)| {
        let view = branch.view.as_ref();
        let shape = view.map(|view| (Rc::as_ptr(&view.batch), view.live));
        let (source, outside) = *known.entry(shape).or_insert_with(|| {
            let places = branch.live().map(|qubit| qubits.partition_point(|own| *own < qubit) as u8);
            let carried: Vec<(u8, u8)> = bits(view.map_or(0, |view| view.live)).zip(places).collect();
            let outside =
                carried.iter().fold(low_bits(qubits.len()), |outside, (_, to)| outside & !(1 << to));
            sources.push(RowSource { states: view.map(|view| &view.batch.states), carried });
            (sources.len() - 1, outside)
        });
        let ones: u64 =
            bits(outside).map(|place| u64::from(branch.ones.get(qubits[usize::from(place)])) << place).sum();
        let (row, from, norm) = view.map_or((0, 0, 1.0), |view| (view.row, view.found, view.squared_norm()));
        Summand { source, row, from, to: ones | further, factor: factor / norm.sqrt() }
    };
    let summands = summands.map(summand).collect();
    Selection { sources, summands, summands_in_a_row }
}

/// Copies of whole rows of one batch with all these `qubits`, which are put in the order that they lie in. The
/// copies keep their squared `norms`, unless those are small.
fn copies<'a>(branches: &'a [Branch], qubits: &mut [Qubit], norms: &mut [f64]) -> Option<Selection<'a>> {
    let batch = &branches[0].view.as_ref()?.batch;
    let is_whole = |view: &&RowView| Rc::ptr_eq(&view.batch, batch) && view.live == low_bits(qubits.len());
    let views = branches.iter().map(|branch| branch.view.as_ref().filter(is_whole));
    let views = views.collect::<Option<Vec<_>>>().filter(|_| batch.qubits.len() == qubits.len())?;
    let mut selection = Selection::copies(&batch.states, views.iter().map(|view| view.row));
    for (qubit, position) in &mut selection.sources[0].carried {
        *position = batch.states.layout()[usize::from(*qubit)];
        qubits[usize::from(*position)] = batch.qubits[usize::from(*qubit)];
    }
    for ((summand, view), norm) in selection.summands.iter_mut().zip(views).zip(norms) {
        match view.squared_norm() {
            small if small < LEAST_COPIED_NORM => summand.factor /= small.sqrt(),
            own => *norm = own,
        }
    }
    Some(selection)
}

/// A large state that goes on in its own memory. New qubits take the places of measured ones.
struct InPlace {
    start: Start<'static>,
    /// The qubit at each position.
    qubits: Vec<Qubit>,
    /// The positions whose measured value is not the one that their qubit has now.
    flipped: u64,
    idle: u64,
}

impl InPlace {
    /// Takes the branch's state, unless another branch shares it, or it has to grow, or a copy would be a quarter
    /// of its size or less.
    fn take(branch: &mut Branch, touched: &BitSet) -> Option<Self> {
        let RowView { batch, live, found, .. } = branch.view.as_ref()?;
        if Rc::strong_count(batch) > 1 || batch.states.rows > 1 || rows_at_once(batch.qubits.len()) > 1 {
            return None;
        }
        let layout = batch.states.layout();
        let mut qubits = vec![0; layout.len()];
        layout
            .iter()
            .zip(&batch.qubits)
            .for_each(|(position, qubit)| qubits[usize::from(*position)] = *qubit);
        let condition = Condition {
            mask: move_bits(low_bits(layout.len()) & !live, layout),
            value: move_bits(*found, layout),
        };
        let mut free: Vec<u8> =
            bits(condition.mask).filter(|at| !touched.get(qubits[usize::from(*at)])).collect();
        for qubit in touched.ones().filter(|qubit| !batch.qubits.contains(qubit)) {
            qubits[usize::from(free.pop()?)] = qubit;
        }
        let idle = match free[..] {
            [] => 0,
            [position] => 1 << position,
            _ => return None,
        };
        let ones: u64 =
            bits(condition.mask).map(|at| u64::from(branch.ones.get(qubits[usize::from(at)])) << at).sum();
        let view = branch.view.take()?;
        let factor = view.squared_norm().sqrt().recip();
        let start = Start::Project { states: Rc::into_inner(view.batch)?.states, condition, factor };
        Some(Self { start, qubits, flipped: ones ^ condition.value, idle })
    }
}
