//! Which operations must wait for which. The operations on a wire form *groups*, within which they commute.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Operation;
use crate::compile::dynamic::access::{Access, DIAGONAL, Wire, for_each_access, is_readout_error};
use crate::compile::dynamic::switches::is_switchable;
use crate::ir::circuit::inspect::walk;
use crate::ir::circuit::{Instruction, Qubit};
use crate::support::interrupt;

pub(super) struct Dependencies {
    /// One for each operation.
    pub tasks: Vec<Task>,
    pub groups: Vec<CommutingGroup>,
    /// The qubits that are live from the start.
    pub prepared: Vec<Qubit>,
    /// Each qubit with the task that finishes it, in the circuit's order.
    pub goals: Vec<(Qubit, u32)>,
}

#[derive(Default)]
pub(super) struct Task {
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
}

pub(super) struct CommutingGroup {
    pub tasks: Vec<u32>,
    pub previous: Option<u32>,
    pub next: Option<u32>,
    access: Access,
}

impl Dependencies {
    /// With `measures`, a qubit is finished by a measurement, and can still control gates. Otherwise it is traced out.
    pub fn new(operations: &[Operation], prepared: &[Qubit], measures: bool) -> Self {
        let (tasks, groups, goals) = Default::default();
        let mut this = Self { tasks, groups, goals, prepared: prepared.to_vec() };
        let mut latest = FxHashMap::<Wire, u32>::default();
        for (operation, number) in operations.iter().zip(0..) {
            interrupt::poll();
            let (accesses, mut task) = task_of(operation, measures);
            if let Operation::Finish(qubit) = operation {
                let last = latest.get(&Wire::Qubit(*qubit)).map(|group| &this.groups[*group as usize]);
                let last =
                    last.filter(|group| measures && group.access == DIAGONAL).map_or(&[][..], |it| &it.tasks);
                let measurement = last.iter().find(|it| this.tasks[**it as usize].releases == Some(*qubit));
                this.goals.push((*qubit, *measurement.unwrap_or(&number)));
                task.is_redundant = measurement.is_some();
            }
            for (wire, access) in accesses {
                let (previous, fresh) = (latest.get(&wire).copied(), this.groups.len() as u32);
                let commutes =
                    |group: &u32| access != Access::Change && this.groups[*group as usize].access == access;
                let group = previous.filter(commutes).unwrap_or_else(|| {
                    previous.inspect(|previous| this.groups[*previous as usize].next = Some(fresh));
                    this.groups.push(CommutingGroup { tasks: Vec::new(), previous, next: None, access });
                    latest.insert(wire, fresh);
                    fresh
                });
                this.groups[group as usize].tasks.push(number);
                task.groups.push(group);
            }
            this.tasks.push(task);
        }
        this
    }

    /// The groups that a task waits for.
    pub fn awaited(&self, task: u32) -> impl Iterator<Item = u32> {
        self.tasks[task as usize].groups.iter().filter_map(|group| self.groups[*group as usize].previous)
    }
}

/// An operation's one access to each of its wires, and its task without the groups.
fn task_of(operation: &Operation, measures: bool) -> (SmallVec<[(Wire, Access); 4]>, Task) {
    let (mut accesses, mut task) = (SmallVec::<[(Wire, Access); 4]>::new(), Task::default());
    let mut needs_qubits = true;
    match operation {
        Operation::Finish(qubit) => {
            accesses.push((Wire::Qubit(*qubit), if measures { DIAGONAL } else { Access::Change }));
            (task.releases, task.interrupts, needs_qubits) = (Some(*qubit), true, false);
        }
        Operation::Read(part) => {
            let wires = part.output.qubits().map(Wire::Qubit).chain([Wire::Survival]);
            accesses.extend(wires.map(|wire| (wire, Access::Read)));
            (task.interrupts, needs_qubits) = (true, false);
        }
        Operation::Instruction(instruction) => {
            for_each_access(instruction, |wire, access| accesses.push((wire, access)));
            walk(std::slice::from_ref(instruction), &mut |inner| match inner {
                Instruction::Gate(gate) if measures && !is_switchable(gate) => {
                    accesses.extend(gate.qubits().map(|qubit| (Wire::Qubit(qubit), Access::Change)));
                }
                _ => {}
            });
            match *instruction {
                Instruction::Gate(ref gate) => needs_qubits = !is_readout_error(gate),
                Instruction::Measure { qubit, .. } | Instruction::Postselect { qubit, .. } => {
                    (task.releases, task.interrupts, needs_qubits) = (measures.then_some(qubit), true, false);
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
            first.1 = Access::Change;
        }
        later.0 == first.0
    });
    let needed = |&(wire, access): &(Wire, Access)| match wire {
        Wire::Qubit(qubit) if needs_qubits && !(measures && access == DIAGONAL) => Some(qubit),
        _ => None,
    };
    task.needs = accesses.iter().filter_map(needed).collect();
    (accesses, task)
}
