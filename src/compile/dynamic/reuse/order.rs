//! Finds an order with few live qubits (after DeCross et al., arXiv:2210.08039).
//!
//! The next goal is the live qubit whose finish adds the fewest new ones. What it waits for is done depth first, and
//! whatever else needs no new qubit is done at once.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use rustc_hash::FxHashMap;

use super::graph::Dependencies;
use crate::ir::circuit::Qubit;
use crate::ir::job::MAX_STATE_QUBITS;
use crate::support::interrupt;

/// The search for goals visits at most so many tasks, and so many more for each task. Later goals come in the
/// circuit's order.
const VISITS: usize = 1 << 20;
const VISITS_FOR_A_TASK: usize = 16;

pub(super) struct NarrowOrder {
    pub operations: Vec<u32>,
    /// The most qubits that are live at once.
    pub widest: usize,
}

/// Tasks that interrupt gates wait until more than `waiting` qubits would be live.
pub(super) fn fewest_live(graph: &Dependencies, waiting: usize) -> NarrowOrder {
    let tasks = graph.tasks.len();
    let qubits = graph.goals.iter().map(|(qubit, _)| *qubit as usize + 1).max().unwrap_or(0);
    let mut orderer = Orderer {
        graph,
        waiting,
        order: NarrowOrder { operations: Vec::with_capacity(tasks), widest: graph.prepared.len() },
        progress: vec![TaskProgress::Open; tasks],
        first_open: vec![0; graph.groups.len()],
        live: graph.prepared.iter().copied().collect(),
        woken: (0..tasks as u32).map(Reverse).collect(),
        held: Vec::new(),
        blocked: vec![Vec::new(); qubits],
        goals: graph.goals.iter().enumerate().map(|(place, (qubit, _))| (*qubit, place)).collect(),
        first_goal: 0,
        visits_left: VISITS + VISITS_FOR_A_TASK * tasks,
        visited: (0, vec![0; graph.groups.len()], vec![0; qubits]),
    };
    orderer.do_what_is_free();
    while let Some(goal) = orderer.next_goal() {
        orderer.clear_way(goal);
    }
    for task in 0..tasks as u32 {
        orderer.clear_way(task);
        orderer.release_held();
        orderer.complete_with_room(task);
    }
    orderer.order
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum TaskProgress {
    Open,
    /// It could be done, and waits for company.
    Held,
    Done,
}

struct Orderer<'a> {
    graph: &'a Dependencies,
    waiting: usize,
    order: NarrowOrder,
    progress: Vec<TaskProgress>,
    /// For each group, the place of its first task that is not done.
    first_open: Vec<usize>,
    live: BTreeSet<Qubit>,
    /// The tasks that may have become free.
    woken: BinaryHeap<Reverse<u32>>,
    held: Vec<u32>,
    /// For each qubit, the tasks that wait only for qubits, and for this one first.
    blocked: Vec<Vec<u32>>,
    /// The place of each qubit's goal, and that of the first which may be open.
    goals: FxHashMap<Qubit, usize>,
    first_goal: usize,
    visits_left: usize,
    /// The number of the latest search, and of the latest that came by each group and each qubit.
    visited: (u32, Vec<u32>, Vec<u32>),
}

impl Orderer<'_> {
    fn next_goal(&mut self) -> Option<u32> {
        let graph = self.graph;
        while self.progress[graph.goals.get(self.first_goal)?.1 as usize] != TaskProgress::Open {
            self.first_goal += 1;
        }
        let is_open = |place: &usize| self.progress[graph.goals[*place].1 as usize] == TaskProgress::Open;
        let (mut places, first) = (Vec::new(), self.first_goal);
        if self.visits_left > 0 && self.live.len() <= MAX_STATE_QUBITS {
            places.extend(self.live.iter().map(|qubit| self.goals[qubit]).filter(is_open));
            places.sort_unstable();
            if places.is_empty() {
                places.extend((first..graph.goals.len()).filter(is_open));
            }
        }
        self.visits_left = self.visits_left.saturating_sub(places.len());
        // Small limits first, so that no large cone is walked while a small one is to be had.
        for mut limit in [2, 4, 8, 16, MAX_STATE_QUBITS].into_iter().filter(|_| places.len() > 1) {
            let mut best = None;
            for place in &places {
                let Some(count) = self.new_qubits(graph.goals[*place].1, limit) else { continue };
                best = Some(graph.goals[*place].1);
                if count <= 1 {
                    break;
                }
                limit = count - 1;
            }
            if best.is_some() {
                return best;
            }
        }
        Some(graph.goals[*places.first().unwrap_or(&first)].1)
    }

    /// How many qubits must become live before a task can be done, unless they are more than the limit.
    fn new_qubits(&mut self, goal: u32, limit: usize) -> Option<usize> {
        let (search, groups, qubits) = &mut self.visited;
        *search += 1;
        let (mut tasks, mut count) = (vec![goal], 0);
        while let Some(task) = tasks.pop() {
            self.visits_left = self.visits_left.checked_sub(1)?;
            for qubit in &self.graph.tasks[task as usize].needs {
                let is_new = std::mem::replace(&mut qubits[*qubit as usize], *search) != *search;
                count += usize::from(is_new && !self.live.contains(qubit));
            }
            if count > limit {
                return None;
            }
            for group in self.graph.awaited(task).map(|group| group as usize) {
                if std::mem::replace(&mut groups[group], *search) != *search {
                    let open = &self.graph.groups[group].tasks[self.first_open[group]..];
                    self.visits_left = self.visits_left.checked_sub(open.len() / 16)?;
                    tasks.extend(open.iter().filter(|it| self.progress[**it as usize] != TaskProgress::Done));
                }
            }
        }
        Some(count)
    }

    /// Does all that a task waits for.
    fn clear_way(&mut self, goal: u32) {
        let mut tasks = vec![goal];
        while let Some(&task) = tasks.last() {
            interrupt::poll();
            match self.first_awaited(task) {
                Some(earlier) => tasks.push(earlier),
                None => {
                    tasks.pop();
                    if task != goal {
                        self.complete_with_room(task);
                    }
                }
            }
        }
    }

    /// The deepest comes first, so that no qubit starts early and then waits for it.
    fn first_awaited(&self, task: u32) -> Option<u32> {
        let first = |group: u32| self.graph.groups[group as usize].tasks.get(self.first_open[group as usize]);
        self.graph
            .awaited(task)
            .filter_map(first)
            .copied()
            .min_by_key(|it| Reverse(self.graph.tasks[*it as usize].depth))
    }

    /// Does a task that waits for no other, after those that make room for its qubits.
    fn complete_with_room(&mut self, task: u32) {
        let progress = self.progress[task as usize];
        let new = self.graph.tasks[task as usize].needs.iter().filter(|it| !self.live.contains(it)).count();
        if progress == TaskProgress::Held
            || progress == TaskProgress::Open && self.live.len() + new > self.waiting
        {
            self.release_held();
        }
        self.complete(task);
        self.do_what_is_free();
    }

    fn release_held(&mut self) {
        while !self.held.is_empty() {
            std::mem::take(&mut self.held).into_iter().for_each(|task| self.complete(task));
            self.do_what_is_free();
        }
    }

    fn do_what_is_free(&mut self) {
        while let Some(Reverse(task)) = self.woken.pop() {
            if self.progress[task as usize] != TaskProgress::Open || self.first_awaited(task).is_some() {
                continue;
            }
            let own = &self.graph.tasks[task as usize];
            match own.needs.iter().find(|qubit| !self.live.contains(qubit)) {
                Some(qubit) => self.blocked[*qubit as usize].push(task),
                None if own.interrupts => {
                    self.progress[task as usize] = TaskProgress::Held;
                    self.held.push(task);
                }
                None => self.complete(task),
            }
        }
    }

    fn complete(&mut self, task: u32) {
        let (graph, own) = (self.graph, &self.graph.tasks[task as usize]);
        if std::mem::replace(&mut self.progress[task as usize], TaskProgress::Done) == TaskProgress::Done {
            return;
        }
        self.order.operations.extend((!own.is_redundant).then_some(task));
        for qubit in own.needs.iter().filter(|qubit| self.live.insert(**qubit)) {
            self.woken.extend(self.blocked[*qubit as usize].drain(..).map(Reverse));
        }
        self.order.widest = self.order.widest.max(self.live.len());
        own.releases.inspect(|qubit| _ = self.live.remove(qubit));
        for number in &own.groups {
            let (group, first) = (&graph.groups[*number as usize], &mut self.first_open[*number as usize]);
            while group.tasks.get(*first).is_some_and(|it| self.progress[*it as usize] == TaskProgress::Done)
            {
                *first += 1;
            }
            if let Some(next) = group.next.filter(|_| *first == group.tasks.len()) {
                self.woken.extend(graph.groups[next as usize].tasks.iter().copied().map(Reverse));
            }
        }
    }
}
