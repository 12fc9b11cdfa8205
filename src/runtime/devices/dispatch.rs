//! Sends calls to devices: from the host to wherever they run best, and from held states to where those lie.

use std::ops::Range;
use std::sync::Arc;

use super::compiled::CompiledJob;
use super::cost::Work;
use super::division::{Division, Load};
use super::engine::Engine;
use super::log::{Log, Unit, Used};

use super::saved::{self, Resident, Ticket};
use super::self_test::Subject;
use super::share::{self, Done, Share};

use crate::backend::{Answer, Call, Executable, Rows, Selection, Start, Step};
use crate::ir::plan::Plan;
use crate::support::cost::SUM_PRODUCTS;
use crate::support::error::{Error, Result};
use crate::support::linalg::C64;

/// What a method expects of a series of calls that must all run on one device.
pub(crate) struct Outlook {
    /// The job that stands for them.
    pub compiled: Arc<CompiledJob>,
    /// The batch of that job that costs as much as their mean.
    pub rows: f64,
    pub calls: f64,
}

/// A job that is ready on a device.
pub(super) struct Loaded {
    used: Used,
    pub executable: Arc<dyn Executable>,
}

/// A device's part in a call.
struct Portion<'a> {
    used: Used,
    work: Work,
    share: Share<'a>,
}

impl Engine {
    /// Runs a call that starts from the host. If `later_runs` backward runs are to follow for each sample, the
    /// choice of device counts them, and the final states are saved for them where the budget allows.
    pub fn run(
        &self,
        compiled: &Arc<CompiledJob>,
        (initial, call): (Rows<'_, C64>, &Call<'_>),
        later_runs: f64,
        log: &mut Log,
    ) -> Result<(Answer, Option<Ticket>)> {
        if compiled.has_sums() {
            let answer = (!call.reads.is_empty()).then(|| self.run_in_legs(compiled, (initial, call), log));
            return Ok((answer.transpose()?.unwrap_or_default(), None));
        }
        let division = self.divide(Load::of_call(compiled, call));
        if matches!(division, Division::Alone(_)) {
            return self.run_here(compiled, (initial, call), later_runs, log);
        }
        // Saved states come and go with each process's own garbage, and the ranks must stay in step.
        if call.reads.is_empty() {
            return Ok((Answer::default(), None));
        }
        if let Division::Distributed(qubits) = division {
            let device = self.group(qubits, log)?;
            return Ok((self.run_on(&device, compiled, (Start::Upload(initial), call), log)?, None));
        }
        let (samples, mut own) = (division.samples(call.batch), Answer::default());
        if !samples.is_empty() {
            let columns = call.columns_of(&samples);
            own = self
                .run_here(compiled, (initial.slice(&samples), &call.part(&samples, &columns)), 0.0, log)?
                .0;
        }
        Ok((self.pool_answers(division, own, (compiled, call))?, None))
    }

    /// The same on this process's devices, with each state on one.
    fn run_here(
        &self,
        compiled: &Arc<CompiledJob>,
        (initial, call): (Rows<'_, C64>, &Call<'_>),
        later_runs: f64,
        log: &mut Log,
    ) -> Result<(Answer, Option<Ticket>)> {
        let work = Work::of(compiled, &Start::Upload(initial), call, self.options.precision);
        let whole = Work { backward: work.backward + later_runs, ..work };
        let calls = compiled.begin_call(self.options.repeats);
        let run = |places: &[(Used, Range<usize>)], log: &mut Log| {
            let bytes = |rows: usize| (rows as f64 * (compiled.job().qubits as f64).exp2()) as u64;
            let amplitude = self.options.precision.amplitude_bytes() as u64;
            let sizes =
                places.iter().map(|(used, rows)| (&used.unit, bytes(rows.len()).saturating_mul(amplitude)));
            let mut charges = (later_runs > 0.0).then(|| self.make_room(sizes)).flatten();
            loop {
                if charges.is_none() && call.reads.is_empty() {
                    return Ok((Answer::default(), None));
                }
                let call = &Call { keeps: charges.is_some(), ..*call };
                let mut portions = Vec::new();
                for (used, samples) in places.iter().cloned() {
                    if samples.is_empty() {
                        continue;
                    }
                    let part = samples.len() as f64 / call.batch as f64;
                    let own = &Call { batch: samples.len(), ..*call };
                    let (executable, kernels) =
                        self.prepare(&used.unit, compiled, (&whole.part(part), calls), own, log)?;
                    let share = Share { executable, start: Start::Upload(initial.slice(&samples)), samples };
                    portions.push(Portion { used: Used { kernels, ..used }, work: work.part(part), share });
                }
                places.iter().filter(|_| places.len() > 1).for_each(|place| log.add(place.0.clone()));
                match (self.execute(compiled, portions, call, log), charges.take()) {
                    // The states need not fit all at once if they are not saved.
                    (Err(Error::Memory { .. }), Some(_)) => {}
                    (outcome, charges) => {
                        let (answer, residents) = outcome?;
                        return Ok((answer, charges.map(|charges| saved::save(residents, charges))));
                    }
                }
            }
        };
        if self.named.len() > 1 {
            let places = self.apportion(compiled, &whole, call, log)?;
            return saved::evicting(places.iter().map(|place| &place.0.unit), || run(&places, log));
        }
        let used = self.named.first().cloned().unwrap_or_else(|| self.choose(compiled, &whole, calls, log));
        self.recovering(used, Some(compiled), |used| run(&[(used.clone(), 0..call.batch)], log))
    }

    /// Runs a call on these rising rows of saved states, which are used up if it takes each once. Gives `None`
    /// if they are gone or their device fails, so that the caller computes them again.
    pub fn resume(
        &self,
        compiled: &CompiledJob,
        (ticket, rows): (&Ticket, &[usize]),
        call: &Call<'_>,
        log: &mut Log,
    ) -> Result<Option<Answer>> {
        let Some(mut entry) = ticket.take() else { return Ok(None) };
        let outcome = if rows.iter().copied().eq(0..entry.residents.iter().map(|it| it.states.rows).sum()) {
            let in_place = |Resident { states, samples, used, executable }| {
                self.portion(
                    compiled,
                    used,
                    Share { executable, samples, start: Start::Resume(states) },
                    call,
                )
            };
            self.execute(compiled, entry.residents.drain(..).map(in_place).collect(), call, log)
        } else {
            let outcome = self.run_on_copies(compiled, &entry.residents, rows, call, log);
            if outcome.is_ok() {
                ticket.put_back(entry);
            }
            outcome
        };
        self.unless_lost(outcome.map(|(answer, _)| answer))
    }

    /// The outcome of a call on saved states, or `None` if it should start from the host instead.
    pub(super) fn unless_lost(&self, outcome: Result<Answer>) -> Result<Option<Answer>> {
        match outcome {
            Err(Error::Memory { .. }) => Ok(None),
            Err(Error::Device(cause)) => {
                self.warn(format!("{cause}; the forward run is repeated"));
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    /// Gives `method` the one device that all its calls should use, and starts it afresh on the CPU if an adapter
    /// that `auto` chose fails.
    pub fn pinned<T>(
        &self,
        division: Division<'_>,
        outlook: impl FnOnce() -> Option<Outlook>,
        log: &mut Log,
        mut method: impl FnMut(&Used, &mut Log) -> Result<T>,
    ) -> Result<T> {
        if let Division::Distributed(qubits) = division {
            return method(&self.group(qubits, log)?, log);
        }
        let is_open = self.named.is_empty() && (self.system.may_have_gpu)();
        let outlook =
            is_open.then(|| log.compiling(outlook)).flatten().map(|outlook| match outlook.compiled.legs() {
                Some(legs) => Outlook {
                    compiled: legs.busiest().clone(),
                    calls: outlook.calls * SUM_PRODUCTS as f64,
                    ..outlook
                },
                None => outlook,
            });
        let used = match (self.named.as_slice(), &outlook) {
            ([only], _) => only.clone(),
            ([first, ..], _) => {
                let load = if let Division::Alone(load) = division { Some(load) } else { None };
                let fits = |named: &&Used| load.is_none_or(|load| self.fits_on(&named.unit, load));
                let Used { unit, reason, .. } = self.named.iter().find(fits).unwrap_or(first);
                Used::new(
                    unit.clone(),
                    format!(
                        "{reason}; states that are held between calls stay on the first device that has room"
                    ),
                )
            }
            ([], None) => Used::cpu(if is_open { super::auto::TOO_SMALL } else { super::auto::NO_GPU }),
            ([], Some(Outlook { compiled, rows, calls })) => {
                let work = Work::forward(compiled, *rows, self.options.precision);
                self.choose(compiled, &work, calls * compiled.begin_call(self.options.repeats), log)
            }
        };
        self.recovering(used, outlook.as_ref().map(|it| &*it.compiled), |used| method(used, log))
    }

    /// Runs a call on this device, which holds any states that it starts from.
    pub fn run_on(
        &self,
        used: &Used,
        compiled: &CompiledJob,
        (start, call): (Start<'_>, &Call<'_>),
        log: &mut Log,
    ) -> Result<Answer> {
        if let Some(legs) = compiled.legs() {
            return self.run_legs(used, legs, (start, call), log);
        }
        if let Some(group) = &used.group {
            return self.run_distributed(group, compiled, (start, call), log);
        }
        let loaded = self.load_on(used, compiled, (&start, call), log)?;
        self.run_loaded(&loaded, compiled, (start, call), log)
    }

    /// Makes a job ready for this call on one device.
    pub(super) fn load_on(
        &self,
        used: &Used,
        compiled: &CompiledJob,
        (start, call): (&Start<'_>, &Call<'_>),
        log: &mut Log,
    ) -> Result<Loaded> {
        let work = Work::of(compiled, start, call, self.options.precision);
        let calls = compiled.begin_call(self.options.repeats);
        let (executable, kernels) = self.prepare(&used.unit, compiled, (&work, calls), call, log)?;
        Ok(Loaded { used: Used { kernels, ..used.clone() }, executable })
    }

    pub(super) fn run_loaded(
        &self,
        Loaded { used, executable }: &Loaded,
        compiled: &CompiledJob,
        (start, call): (Start<'_>, &Call<'_>),
        log: &mut Log,
    ) -> Result<Answer> {
        let work = Work::of(compiled, &start, call, self.options.precision);
        self.prove_call(used, compiled, (&start, call), log)?;
        let progress = |done| call.monitor.progress(done);
        let mut done = share::run_one(&**executable, (start, *call), &progress, log.profiling)?;
        log.passes +=
            self.note((used.clone(), compiled), (&work, executable.plan(), call.batch), &mut done, log);
        Ok(done.answer)
    }

    fn recovering<T>(
        &self,
        used: Used,
        compiled: Option<&CompiledJob>,
        mut attempt: impl FnMut(&Used) -> Result<T>,
    ) -> Result<T> {
        let mut attempt = |used: &Used| saved::evicting([&used.unit], || attempt(used));
        match (attempt(&used), &used.unit, compiled) {
            (
                Err(error @ (Error::Device(_) | Error::Memory { .. } | Error::Internal(_))),
                Unit::Adapter(adapter),
                Some(compiled),
            ) if self.named.is_empty() => {
                attempt(&Used::new(Unit::Cpu, self.give_up(adapter, compiled, &error)))
            }
            (outcome, ..) => outcome,
        }
    }

    fn portion<'a>(
        &self,
        compiled: &CompiledJob,
        used: Used,
        share: Share<'a>,
        call: &Call<'_>,
    ) -> Portion<'a> {
        let own = &Call { batch: share.samples.len(), ..*call };
        Portion { used, work: Work::of(compiled, &share.start, own, self.options.precision), share }
    }

    fn run_on_copies(
        &self,
        compiled: &CompiledJob,
        residents: &[Resident],
        rows: &[usize],
        call: &Call<'_>,
        log: &mut Log,
    ) -> Result<(Answer, Vec<Resident>)> {
        let mut parts = Vec::new();
        for resident in residents {
            let [first, end] = [resident.samples.start, resident.samples.end]
                .map(|bound| rows.partition_point(|row| *row < bound));
            let own = rows[first..end].iter().map(|row| row - resident.samples.start);
            parts.extend(
                (first < end).then(|| (resident, first..end, Selection::copies(&resident.states, own))),
            );
        }
        let mut portions = Vec::new();
        for (resident, samples, selection) in &parts {
            // A GPU's tiers leave states with different signs, so the plan stays, unless the CPU's lanes have to change.
            let lanes = || self.cpu.target(compiled.job(), samples.len()).lanes;
            let executable = match resident.used.unit {
                Unit::Cpu if lanes() != resident.executable.plan().target.lanes => {
                    log.compiling(|| compiled.on_cpu(&self.cpu, samples.len(), || Ok(())))?
                }
                _ => resident.executable.clone(),
            };
            let share = Share { executable, samples: samples.clone(), start: Start::ResumeCopies(selection) };
            portions.push(self.portion(compiled, resident.used.clone(), share, call));
        }
        self.execute(compiled, portions, call, log)
    }

    /// Proves the kernels that the call needs besides its plan's.
    fn prove_call(
        &self,
        used: &Used,
        compiled: &CompiledJob,
        (start, call): (&Start<'_>, &Call<'_>),
        log: &mut Log,
    ) -> Result<()> {
        let Unit::Adapter(adapter) = &used.unit else { return Ok(()) };
        let settings = compiled.settings(adapter, &self.options, used.tier());
        self.prove(
            adapter,
            (compiled.job(), settings),
            Subject::of_call(start, &call.reads),
            call.monitor,
            log,
        )
    }

    /// Logs a device's finished part in a call, and returns the passes that it took.
    fn note(
        &self,
        (used, compiled): (Used, &CompiledJob),
        (work, plan, samples): (&Work, &Plan, usize),
        done: &mut Done,
        log: &mut Log,
    ) -> usize {
        let [forward, backward] = [work.forward, work.backward].map(|runs| runs as usize);
        if !done.answer.is_cold {
            self.note_time(&used, compiled, (work, plan.passes.len()), done.seconds);
        }
        log.forward_runs += (forward * samples) as u64;
        log.backward_runs += (backward * samples) as u64;
        log.traffic += done.answer.traffic;
        for span in &mut done.spans {
            if let Step::Pass(pass) | Step::BackwardPass(pass) = &mut span.step {
                *pass += log.first_pass;
            }
        }
        log.add(Used { spans: std::mem::take(&mut done.spans), amplitudes: work.amplitudes, ..used });
        forward * plan.passes.len() + backward * plan.backward_passes()
    }

    /// Runs the portions side by side, and logs them.
    fn execute(
        &self,
        compiled: &CompiledJob,
        portions: Vec<Portion<'_>>,
        call: &Call<'_>,
        log: &mut Log,
    ) -> Result<(Answer, Vec<Resident>)> {
        let (mut shares, mut notes) = (Vec::new(), Vec::new());
        for Portion { used, work, share } in portions {
            self.prove_call(&used, compiled, (&share.start, call), log)?;
            notes.push((used, work, share.executable.clone(), share.samples.clone()));
            shares.push(share);
        }
        let (mut answers, mut residents, mut passes) = (Vec::new(), Vec::new(), 0);
        for (mut done, (used, work, executable, samples)) in
            share::run(shares, call, log.profiling)?.into_iter().zip(notes)
        {
            let shape = (&work, &**executable.plan(), samples.len());
            passes = passes.max(self.note((used.clone(), compiled), shape, &mut done, log));
            residents.extend(done.answer.states.take().map(|states| Resident {
                states,
                samples,
                used,
                executable,
            }));
            answers.push(done.answer);
        }
        log.passes += passes;
        Ok((Answer::join(answers), residents))
    }

    /// Splits the batch among the named devices.
    fn apportion(
        &self,
        compiled: &CompiledJob,
        work: &Work,
        call: &Call<'_>,
        log: &mut Log,
    ) -> Result<Vec<(Used, Range<usize>)>> {
        // Draws depend on the device, so a seed repeats only if the shares owe nothing to a clock.
        let mut speeds = match call.reads.draws {
            Some(_) => vec![1.0; self.named.len()],
            None => log.starting(|| self.speeds(compiled, work))?,
        };
        let fits =
            Vec::from_iter(self.named.iter().map(|it| self.fits_on(&it.unit, Load::of_call(compiled, call))));
        if fits.contains(&true) {
            speeds.iter_mut().zip(fits).for_each(|(speed, fits)| *speed *= f64::from(fits));
        }
        let place = |(named, samples): (&Used, Range<usize>)| {
            let reason = format!("{}; it took {} of {} samples", named.reason, samples.len(), call.batch);
            (Used::new(named.unit.clone(), reason), samples)
        };
        Ok(self.named.iter().zip(share::apportion(call.batch, &speeds)).map(place).collect())
    }
}
