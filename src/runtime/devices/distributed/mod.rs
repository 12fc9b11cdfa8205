//! Answers a call with its states distributed over several devices, each of which is one rank.
//!
//! The ranks are other processes, or threads of this one. To the methods they are one device: a call has the same
//! starts and reads, and its handle stands for a sub-state on each rank. The rows of a call run one after the other.

mod adjoint;
mod compiled;
mod forward;
mod gather;
mod outcomes;
mod rank;
mod select;
mod substate;
mod transfer;

use std::sync::Arc;

pub(super) use self::compiled::CompiledEpochs;
use self::rank::{RankCall, RankStart};
use self::substate::{SubState, SubStates};
use super::compiled::CompiledJob;
use super::engine::Engine;
use super::log::{Log, Unit, Used};
use crate::backend::wgsl::Tier;
use crate::backend::{Answer, Call, Start, States};
use crate::ir::distributed::global_qubits;
use crate::runtime::ranks::{Channels, Ranks};
use crate::support::error::{Error, Result};
use crate::support::memory;

/// The devices that hold each state together.
pub(super) struct Group {
    /// Those of this process.
    members: Vec<Used>,
    /// The least [`Target::buffer`](crate::ir::plan::Target::buffer) of all.
    buffer: usize,
}

impl Engine {
    /// All devices as one, for states of up to this many qubits.
    pub(super) fn group(&self, qubits: usize, log: &mut Log) -> Result<Used> {
        let devices = self.devices_in_all();
        let (holders, globals) = (self.most_holders(), global_qubits(qubits, devices));
        if holders < devices {
            let kind = if self.ranks().is_some() { "ranks" } else { "devices" };
            self.warn(format!("a state is cut into a power of two of parts, so it lies on only {holders} of the {devices} {kind}"));
        }
        let own = if self.named.is_empty() {
            vec![self.choose_for_part(qubits - globals, log)]
        } else {
            self.named.clone()
        };
        let member = |used: Used| {
            Used::new(used.unit, format!("{}; it holds 1/{} of the state", used.reason, 1u64 << globals))
        };
        let members = Vec::from_iter(own.into_iter().map(member));
        let buffer = |member: &Used| match &member.unit {
            Unit::Cpu => usize::MAX,
            Unit::Adapter(adapter) => adapter.facts.limits.buffer_qubits(&self.options.settings(Tier::Table)),
        };
        let buffer = members.iter().map(buffer).fold(usize::MAX, usize::min);
        let buffer = self.ranks().map_or(Ok(buffer), |ranks| ranks.reduce(buffer, usize::min))?;
        let first = members[0].clone();
        Ok(Used { group: Some(Arc::new(Group { members, buffer })), ..first })
    }

    pub(super) fn run_distributed(
        &self,
        Group { members, buffer }: &Group,
        compiled: &CompiledJob,
        (start, call): (Start<'_>, &Call<'_>),
        log: &mut Log,
    ) -> Result<Answer> {
        let epochs =
            log.compiling(|| compiled.distributed((self.devices_in_all(), *buffer), &self.options))?;
        self.admit(members, epochs, (&start, call))?;
        let run = |ranks: &Ranks, member: usize, start: RankStart<'_>, call: &Call<'_>, log: &mut Log| {
            let device = &members[member];
            ranks.together(|| RankCall::new((self, device, log), (ranks, member), epochs, call).run(start))
        };
        let mut starts = RankStart::for_each(start, members.len(), (compiled.job(), call))?;
        let (mut answer, kept) = match self.ranks() {
            Some(ranks) => {
                run(ranks, 0, starts.remove(0), call, log).map(|(answer, kept)| (answer, vec![kept]))?
            }
            None => on_threads(starts, call, log, run)?,
        };
        let job = compiled.job();
        answer.states = (!kept[0].is_empty()).then(|| States {
            plan: None,
            qubits: if call.keeps_states() { job.qubits } else { job.initial },
            rows: call.batch,
            gradient_norms: answer.gradient_norms.clone(),
            storage: Box::new(SubStates(kept)),
        });
        Ok(answer)
    }

    /// Refuses a call that does not fit on some device, before any rank allocates.
    fn admit(
        &self,
        members: &[Used],
        epochs: &CompiledEpochs,
        (start, call): (&Start<'_>, &Call<'_>),
    ) -> Result<()> {
        let (plan, amplitude) = (&epochs.plan, self.precision().amplitude_bytes());
        if call.reads.state && !call.reads.streams {
            self.admit_copies(call.batch, plan.qubits)?;
        }
        let rows = if call.keeps { call.batch } else { 1 };
        let adjoint = usize::from(call.reads.differentiates()) * (1 + plan.sweep.checkpoints);
        let states = rows * usize::from(!matches!(start, Start::Project { .. })) + adjoint;
        let needed = memory::state_bytes(states, plan.local, amplitude);
        if memory::is_small(needed) {
            return Ok(());
        }
        let holders = 1 << (plan.qubits - plan.local);
        let own = members
            .iter()
            .take(holders)
            .map(|member| (self.room_for_a_part(&member.unit), member.unit.label()))
            .min();
        let own = own.filter(|_| self.ranks().is_none_or(|ranks| ranks.rank() < holders));
        let least = |a: Option<(u64, String)>, b| a.into_iter().chain(b).min();
        let (room, device) = match self.ranks() {
            Some(ranks) => ranks.reduce(own, least)?,
            None => own,
        }
        .unwrap_or_default();
        let extra = if adjoint > 0 { " with its gradients" } else { "" };
        let what = format_args!("each of the {holders} parts of a state of {} qubits{extra}", plan.qubits);
        memory::admit(needed, what, &device, room)
    }
}

/// Runs each rank on a thread. Rank 0 has the caller's, and with it the caller's monitor.
fn on_threads(
    starts: Vec<RankStart<'_>>,
    call: &Call<'_>,
    log: &mut Log,
    run: impl Fn(&Ranks, usize, RankStart<'_>, &Call<'_>, &mut Log) -> Result<(Answer, Vec<SubState>)> + Sync,
) -> Result<(Answer, Vec<Vec<SubState>>)> {
    let (Call { batch, columns, reads, keeps, .. }, profiling) = (*call, log.profiling);
    std::thread::scope(|scope| {
        // Should this thread leave early, dropping its channels ends the others.
        let mut ranks = Channels::between(starts.len()).into_iter().map(Ranks::of_thread).zip(starts);
        let (first, start) = ranks.next().ok_or_else(unexpected)?;
        let spawn = |(ranks, start): (Ranks, _)| {
            let (run, mut log) = (&run, Log::new(profiling));
            let work = move || {
                let call = Call { batch, columns, reads, keeps, monitor: &() };
                run(&ranks, ranks.rank(), start, &call, &mut log).map(|(_, kept)| (kept, log))
            };
            std::thread::Builder::new().spawn_scoped(scope, work).map_err(|error| {
                Error::Device(format!("no thread could be started to drive a device: {error}"))
            })
        };
        let threads = ranks.map(spawn).collect::<Result<Vec<_>>>()?;
        let (answer, kept) = run(&first, 0, start, call, log)?;
        let mut all = vec![kept];
        for thread in threads {
            let (kept, own) = thread.join().map_err(|_| unexpected())??;
            log.traffic += own.traffic;
            own.used.into_iter().for_each(|used| log.add(used));
            all.push(kept);
        }
        Ok((answer, all))
    })
}

fn unexpected() -> Error {
    Error::Internal("a call does not fit its distributed states".to_owned())
}
