//! Takes a group of branches through one call on their device.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Machine;
use super::branch::{Batch, Branch, RowView, live_qubits};
use super::jobs::{JobGates, JobKey};
use super::waves::rows_at_once;
use crate::backend::{Amplitudes, Answer, Call, Reads, RowSource, Rows, Selection, Start, Summand};
use crate::compile::dynamic::FlatInstruction;
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::Angle;
use crate::ir::gates::modest_angle;
use crate::ir::job::{Condition, MAX_STATE_QUBITS, ObservableTerm, Readout};
use crate::runtime::devices::Used;
use crate::support::bits::{BitSet, bits, low_bits, move_bits};
use crate::support::error::{Error, Result};
use crate::support::linalg::C64;
use crate::support::memory;

/// After this many loop iterations, a state of at most this many qubits goes on on the CPU, since a
/// round trip to a GPU for each iteration would take far longer than the work.
const LONG_LOOP_ITERATIONS: u32 = 256;
const LONG_LOOP_QUBITS: usize = 12;
const LONG_LOOP: &str = "a long `while` loop on a small state is faster without a GPU's round trips";
/// The most qubits whose joint probabilities one call brings back, and the most that are read as projectors.
const MOST_TABLED: usize = 8;
const MOST_PROJECTED: usize = 4;

/// What a call gave, for the circuit's `qubits` in the job's order.
pub(super) struct Called {
    pub answer: Answer,
    pub qubits: Vec<Qubit>,
    /// Those of the job's qubits that only keep their places.
    idle: u64,
    device: Used,
}

impl Machine<'_> {
    /// Applies the gates of instruction `at`, if it has any, and finds the odds of the measurements that come next.
    pub(super) fn advance(&mut self, at: usize, branches: &mut [Branch]) -> Result<()> {
        let code = &self.jobs.code;
        let gates = matches!(code.instructions[at], FlatInstruction::Gates(_)).then_some(at);
        let mut tabled = 0u64;
        let readout = |qubits: &[Qubit]| {
            let measured = code.measured_from(at + usize::from(gates.is_some()));
            for place in measured.filter_map(|qubit| qubits.iter().position(|own| *own == qubit)) {
                tabled |= u64::from((tabled.count_ones() as usize) < MOST_TABLED) << place;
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
        let called = self.call(gates, branches, readout, true)?;
        attach(called, tabled, branches)
    }

    /// Gives each branch the state that its sample's `prepare`s make.
    pub(super) fn prepare(&mut self, branches: &mut [Branch]) -> Result<()> {
        let code = &self.jobs.code;
        let rows = if self.bound.prepares_vary(&code.prepares) { &branches[..] } else { &branches[..1] };
        let bytes = memory::state_bytes(rows.len() + 1, code.prepared.len(), size_of::<C64>());
        memory::check(bytes, "the prepared states")?;
        let mut amplitudes = Vec::with_capacity(rows.len() << code.prepared.len());
        rows.iter()
            .for_each(|branch| self.bound.push_prepared(&code.prepares, branch.sample, &mut amplitudes));
        self.upload(self.device.clone(), code.prepared.clone(), &amplitudes, branches)
    }

    /// Runs the branches' states through the gates of an instruction, if one is named, and reads them out.
    pub(super) fn call(
        &mut self,
        gates: Option<usize>,
        branches: &mut [Branch],
        readout: impl FnOnce(&[Qubit]) -> Readout,
        keeps: bool,
    ) -> Result<Called> {
        let none = BitSet::default();
        let touched = match gates.map(|at| &self.jobs.code.instructions[at]) {
            Some(FlatInstruction::Gates(segment)) => &segment.touched,
            _ => &none,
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
        let selection;
        let (start, initial, flipped, idle) = match in_place {
            Some(in_place) => {
                qubits = in_place.qubits;
                (in_place.start, qubits.len(), in_place.flipped, in_place.idle)
            }
            None if initial_qubits == 0 => (Start::Upload(Rows::NONE), 0, 0, 0),
            None => {
                let summands = branches.iter().map(|branch| (branch, 0, C64::ONE));
                selection = select(&qubits[..initial_qubits], summands, 1);
                (Start::Select(&selection), initial_qubits, 0, 0)
            }
        };
        let gates = gates.map_or(JobGates::None, |at| JobGates::Segment(at, qubits.clone()));
        let readout = readout(&qubits);
        let reads = Reads { readout: readout.width() > 0, ..Reads::default() };
        let key = JobKey { qubits: qubits.len(), initial, flipped, gates, readout, ..JobKey::default() };
        let answer = self.run(&device, key, start, (branches.iter(), reads, keeps))?;
        Ok(Called { answer, qubits, idle, device })
    }

    /// Runs one job, with a row for each branch.
    pub(super) fn run<'b>(
        &mut self,
        device: &Used,
        key: JobKey,
        start: Start<'_>,
        (branches, reads, keeps): (impl ExactSizeIterator<Item = &'b Branch> + Clone, Reads<'_>, bool),
    ) -> Result<Answer> {
        let (bound, jobs) = (self.bound, self.jobs);
        let job = self.log.compiling(|| jobs.get(key));
        bound.check_finite(job.nodes.iter().copied())?;
        let column = |node: &u32| match bound.shared(*node) {
            Some(number) => vec![modest_angle(*number)],
            None => branches
                .clone()
                .map(|it| modest_angle(bound.number(Angle::Symbol(*node), it.sample)))
                .collect(),
        };
        let columns: Vec<Vec<f64>> = job.nodes.iter().map(column).collect();
        let columns: Vec<&[f64]> = columns.iter().map(Vec::as_slice).collect();
        let call = Call { batch: branches.len(), columns: &columns, reads, keeps, monitor: &self.watch };
        self.engine.run_on(device, &job.compiled, (start, &call), self.log)
    }

    /// The device for a call on this many qubits. The few states that lie on another are moved to it.
    pub(super) fn gather_on_one_device(&mut self, branches: &mut [Branch], qubits: usize) -> Result<Used> {
        let is_long =
            qubits <= LONG_LOOP_QUBITS && branches.iter().any(|it| it.iterations > LONG_LOOP_ITERATIONS);
        let cpu = Some(Used::cpu(LONG_LOOP)).filter(|cpu| is_long && !cpu.is_same_device(self.device));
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
        let amplitudes =
            match self.run(&old, key, Start::Select(&selection), (moved.iter(), reads, false))?.amplitudes {
                Amplitudes::F32(all) => all.iter().map(|it| C64::new(it.re.into(), it.im.into())).collect(),
                Amplitudes::F64(all) => all,
            };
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
        let answer = self.run(&device, key, start, (branches.iter(), Reads::default(), true))?;
        attach(Called { answer, qubits, idle: 0, device }, 0, branches)
    }
}

/// Hands each branch its row of a call's states. The readout holds the probabilities of the `tabled` qubits.
fn attach(
    Called { answer, qubits, idle, device }: Called,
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
        let layout = &batch.states.plan.layout;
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
