//! The names of values, and which of them each place sees.

use rustc_hash::FxHashMap;

use super::Lowerer;
use super::report::{Failure, Lowered};
use super::value::Value;
use crate::support::diagnostic::Fault;

pub(super) struct Symbol<'a> {
    /// As it stands in its declaration.
    pub name: &'a str,
    pub value: Value,
    pub mutability: Mutability,
    shadowed: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mutability {
    Const,
    /// The name keeps its meaning, though bits that it stands for may change.
    Fixed,
    /// A variable, or an array of them.
    Variable,
}

/// The bindings that the body of a gate or a subroutine sees: its own, and those that preceded its definition.
#[derive(Clone, Copy, Default)]
pub(super) struct View {
    own_from: usize,
    globals: usize,
}

#[derive(Default)]
pub(super) struct Scope<'a> {
    bindings: Vec<Symbol<'a>>,
    latest: FxHashMap<&'a str, usize>,
    /// Where the innermost block's bindings start.
    block: usize,
    view: View,
}

impl<'a> Scope<'a> {
    pub fn len(&self) -> usize {
        self.bindings.len()
    }

    #[inline]
    fn position(&self, name: &str) -> Option<usize> {
        let mut index = *self.latest.get(name)?;
        while !self.sees(index) {
            index = self.bindings[index].shadowed?;
        }
        Some(index)
    }

    fn sees(&self, index: usize) -> bool {
        index >= self.view.own_from || index < self.view.globals
    }

    #[inline]
    pub fn find(&self, name: &str) -> Option<&Symbol<'a>> {
        self.position(name).map(|index| &self.bindings[index])
    }

    /// Whether the name was declared outside the gate that is being looked at.
    pub fn is_global(&self, name: &str) -> bool {
        self.position(name).is_some_and(|index| index < self.view.own_from)
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        (0..self.len()).filter(|index| self.sees(*index)).map(|index| self.bindings[index].name)
    }

    pub fn constants(&self) -> Vec<&'a str> {
        let constants =
            self.bindings.iter().filter(|binding| matches!(binding.mutability, Mutability::Const));
        constants.map(|binding| binding.name).collect()
    }

    pub fn declare(&mut self, name: &'a str, value: Value, mutability: Mutability) -> Lowered<'a, ()> {
        let shadowed = self.latest.insert(name, self.bindings.len());
        self.bindings.push(Symbol { name, value, mutability, shadowed });
        let Some(earlier) = shadowed.filter(|index| *index >= self.block) else { return Ok(()) };
        self.truncate(self.len() - 1);
        let fault = Fault::new(format!("`{name}` is declared twice")).hint("rename one of them");
        Err(Failure::new(name, fault).note("it is first declared here", self.bindings[earlier].name))
    }

    fn truncate(&mut self, length: usize) {
        for binding in self.bindings.drain(length..).rev() {
            match binding.shadowed {
                Some(index) => self.latest.insert(binding.name, index),
                None => self.latest.remove(binding.name),
            };
        }
    }
}

impl Lowerer<'_> {
    /// Runs `inner` in a block of its own, whose names end with it.
    pub(super) fn scoped<T>(&mut self, inner: impl FnOnce(&mut Self) -> T) -> T {
        let start = self.scope.len();
        let outer = std::mem::replace(&mut self.scope.block, start);
        let result = inner(self);
        self.scope.truncate(start);
        self.scope.block = outer;
        result
    }

    /// The same, with only the first `globals` of the present names in sight.
    pub(super) fn secluded<T>(&mut self, globals: usize, inner: impl FnOnce(&mut Self) -> T) -> T {
        let view = View { own_from: self.scope.len(), globals };
        let outer = std::mem::replace(&mut self.scope.view, view);
        let result = self.scoped(inner);
        self.scope.view = outer;
        result
    }
}
