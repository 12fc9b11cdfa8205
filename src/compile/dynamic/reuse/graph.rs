//! Which operations must wait for which. The operations on a wire form *groups*, within which they commute.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Operation;
use crate::compile::dynamic::access::{DIAGONAL, Wire, WireAccess, for_each_access, is_readout_error};
use crate::compile::dynamic::switches::is_switchable;
use crate::ir::circuit::inspect::walk;
use crate::ir::circuit::{Instruction, Qubit};
use crate::support::interrupt;

pub(super) struct Dependencies {
    /// One for each operation.
    pub tasks: Vec<OrderedTask>,
    pub groups: Vec<CommutingGroup>,
    /// The qubits that are live from the start.
    pub prepared: Vec<Qubit>,
    /// Each qubit with the task that finishes it, in the circuit's order.
    pub goals: Vec<(Qubit, u32)>,
}

#[derive(Default)]
pub(super) struct OrderedTask {
    /// Its group on each of its wires. It waits for the groups before those.
    pub groups: SmallVec<[u32; 2]>,
    /// The qubits that must be live for it.
    pub needs: SmallVec<[Qubit; 2]>,
    /// The qubit that it takes out of the state.
    pub releases: Option<Qubit>,
    /// Whether it ends a run of gates, so that it is best done beside others that do.
    pub interrupts: bool,
    /// A finish that a measurement stands for.
    pub is_redundant: bool,
    /// The longest line of operations on several wires that ends in it.
    pub depth: u32,
}

pub(super) struct CommutingGroup {
    pub tasks: Vec<u32>,
    pub previous: Option<u32>,
    pub next: Option<u32>,
    access: WireAccess,
    /// That of its deepest task.
    depth: u32,
}

impl Dependencies {
    /// With `switches`, a qubit that has been measured can still control gates. Otherwise it must stay for them.
    pub fn new(operations: &[Operation], prepared: &[Qubit], switches: bool) -> Self {
        let (tasks, groups, goals) = Default::default();
        let mut this = Self { tasks, groups, goals, prepared: prepared.to_vec() };
        let mut latest = FxHashMap::<Wire, u32>::default();
        for (operation, number) in operations.iter().zip(0..) {
            interrupt::poll();
            let (accesses, mut task) = task_of(operation, switches);
            if let Operation::Finish(qubit) = operation {
                let last = latest.get(&Wire::Qubit(*qubit)).map(|group| &this.groups[*group as usize]);
                let last =
                    last.filter(|group| switches && group.access == DIAGONAL).map_or(&[][..], |it| &it.tasks);
                let measurement = last.iter().find(|it| this.tasks[**it as usize].releases == Some(*qubit));
                this.goals.push((*qubit, *measurement.unwrap_or(&number)));
                task.is_redundant = measurement.is_some();
            }
            for (wire, access) in accesses {
                let (previous, fresh) = (latest.get(&wire).copied(), this.groups.len() as u32);
                let commutes = |group: &u32| {
                    access != WireAccess::Change && this.groups[*group as usize].access == access
                };
                let group = previous.filter(commutes).unwrap_or_else(|| {
                    previous.inspect(|previous| this.groups[*previous as usize].next = Some(fresh));
                    this.groups.push(CommutingGroup {
                        tasks: Vec::new(),
                        previous,
                        next: None,
                        access,
                        depth: 0,
                    });
                    latest.insert(wire, fresh);
                    fresh
                });
                this.groups[group as usize].tasks.push(number);
                task.groups.push(group);
            }
            let joins = u32::from(task.groups.len() > 1);
            this.tasks.push(task);
            let depth =
                this.awaited(number).map(|it| this.groups[it as usize].depth).max().unwrap_or(0) + joins;
            this.tasks[number as usize].depth = depth;
            for group in &this.tasks[number as usize].groups {
                this.groups[*group as usize].depth = depth.max(this.groups[*group as usize].depth);
            }
        }
        this
    }

    /// The groups that a task waits for.
    pub fn awaited(&self, task: u32) -> impl Iterator<Item = u32> {
        self.tasks[task as usize].groups.iter().filter_map(|group| self.groups[*group as usize].previous)
    }
}

/// An operation's one access to each of its wires, and its task without the groups.
fn task_of(operation: &Operation, switches: bool) -> (SmallVec<[(Wire, WireAccess); 4]>, OrderedTask) {
    let (mut accesses, mut task) = (SmallVec::<[(Wire, WireAccess); 4]>::new(), OrderedTask::default());
    let mut needs_qubits = true;
    match operation {
        Operation::Finish(qubit) => {
            accesses.push((Wire::Qubit(*qubit), if switches { DIAGONAL } else { WireAccess::Change }));
            (task.releases, task.interrupts, needs_qubits) = (Some(*qubit), true, false);
        }
        Operation::Read(part) => {
            let wires = part.output.qubits().map(Wire::Qubit).chain([Wire::Survival]);
            accesses.extend(wires.map(|wire| (wire, WireAccess::Read)));
            (task.interrupts, needs_qubits) = (true, false);
        }
        Operation::Instruction(instruction) => {
            for_each_access(instruction, |wire, access| accesses.push((wire, access)));
            walk(std::slice::from_ref(instruction), &mut |inner| match inner {
                Instruction::Gate(gate) if switches && !is_switchable(gate) => {
                    accesses.extend(gate.qubits().map(|qubit| (Wire::Qubit(qubit), WireAccess::Change)));
                }
                _ => {}
            });
            match *instruction {
                Instruction::Gate(ref gate) => needs_qubits = !is_readout_error(gate),
                Instruction::Measure { qubit, .. } | Instruction::Postselect { qubit, .. } => {
                    (task.releases, task.interrupts, needs_qubits) = (switches.then_some(qubit), true, false);
                }
                Instruction::Reset { qubit } => {
                    (task.releases, task.interrupts, needs_qubits) = (Some(qubit), true, false);
                }
                _ => {}
            }
        }
    }
    accesses.sort_unstable();
    accesses.dedup_by(|later, first| {
        if later.0 == first.0 && later.1 != first.1 {
            first.1 = WireAccess::Change;
        }
        later.0 == first.0
    });
    let needed = |&(wire, access): &(Wire, WireAccess)| match wire {
        Wire::Qubit(qubit) if needs_qubits && !(switches && access == DIAGONAL) => Some(qubit),
        _ => None,
    };
    task.needs = accesses.iter().filter_map(needed).collect();
    (accesses, task)
}
