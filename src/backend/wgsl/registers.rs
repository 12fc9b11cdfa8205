//! Writes register operations as straight-line WGSL, one flat `let` to a result.

use std::fmt::{self, Display, Write};

use rustc_hash::FxHashMap;

use super::ops::{PhaseFactor, RegisterOp, RegisterSet, Test};
use super::values::Slot;
use crate::support::bits::bits;

/// Adds a statement to `main`.
macro_rules! statement {
    ($body:expr, $($text:tt)*) => {
        $body.statement(format_args!($($text)*))
    };
}
/// Adds a `let`, and gives its name.
macro_rules! define {
    ($body:expr, $($text:tt)*) => {
        $body.definition(format_args!($($text)*))
    };
}
pub(super) use {define, statement};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Name(u32);

impl Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "v{}", self.0)
    }
}

/// The names of a real and an imaginary part.
pub(super) type ComplexVariable = [Name; 2];

#[derive(Clone, Copy)]
enum Multiplier {
    Real(Name),
    ComplexVariable(ComplexVariable),
}

/// The body of `main`, and what the thread's registers hold at its end.
#[derive(Default)]
pub(super) struct Body {
    pub text: String,
    /// Psi, then in a backward pass lambda.
    pub states: Vec<Vec<ComplexVariable>>,
    names: u32,
    tests: FxHashMap<Test, Name>,
    /// Im(conj(lambda) psi) summed over sets of registers, until the next change that could alter it.
    overlaps: FxHashMap<u32, Name>,
    kept: Vec<Name>,
}

impl Body {
    pub fn statement(&mut self, text: fmt::Arguments<'_>) {
        writeln!(self.text, "    {text}").expect("writing to a string");
    }

    pub fn definition(&mut self, expression: fmt::Arguments<'_>) -> Name {
        self.names += 1;
        let name = Name(self.names);
        statement!(self, "let {name} = {expression};");
        name
    }

    /// Names the parts of a vector.
    pub fn parts(&mut self, vector: Name) -> ComplexVariable {
        [define!(self, "{vector}.x"), define!(self, "{vector}.y")]
    }

    /// Writes the operations of one stage.
    pub fn stage(&mut self, ops: &[RegisterOp]) {
        // Keeping a test from an earlier stage would cost a register for the whole kernel.
        self.tests.clear();
        self.overlaps.clear();
        for op in ops {
            match *op {
                RegisterOp::Shear { bit, slot } => self.shear(bit, slot),
                RegisterOp::Tangent { bit, slot } => self.tangent(bit, slot),
                RegisterOp::Rotation { bit, slot, on } => self.rotation(bit, slot, on),
                RegisterOp::ControlledX { bit, on } => self.cx(bit, on),
                RegisterOp::Dense { bits, slot } => self.dense(bits, slot),
                RegisterOp::FactoredDense { bits, slot } => self.factored_dense(bits, slot),
                RegisterOp::RealDense { bits, used, slot } => self.real_dense(bits, used, slot),
                RegisterOp::Phase(ref factors) => self.phase(factors),
                RegisterOp::QuarterTurns { times_i, negated } => self.quarter_turns(times_i, negated),
                RegisterOp::RotationOverlap { bit, on } => self.rotation_overlap(bit, on),
                RegisterOp::PhaseOverlap(ref selections) => self.phase_overlap(selections),
                RegisterOp::Flush { first, count } => self.flush(first, count),
            }
        }
    }

    fn test(&mut self, test: Test) -> Name {
        if let Some(&name) = self.tests.get(&test) {
            return name;
        }
        let Test { mask, value, parity, odd } = test;
        let controls = format!("(who & {mask:#x}u) == {value:#x}u");
        let not = if odd { "" } else { "!" };
        let name = match (mask, parity) {
            (_, 0) => define!(self, "{controls}"),
            (0, _) => define!(self, "{not}is_odd(who & {parity:#x}u)"),
            _ => define!(self, "({controls}) & {not}is_odd(who & {parity:#x}u)"),
        };
        self.tests.insert(test, name);
        name
    }

    /// The value in a slot where the test holds, and 1 elsewhere.
    fn value(&mut self, slot: Slot, test: Test) -> ComplexVariable {
        let mut vector = match slot {
            Slot { index, is_own: true } => define!(self, "own_values[own + {index}u]"),
            Slot { index, .. } => {
                define!(self, "shared_values[{}].{}", index / 2, ["xy", "zw"][index as usize % 2])
            }
        };
        if !test.always() {
            let holds = self.test(test);
            vector = define!(self, "select(complex(1.0, 0.0), {vector}, {holds})");
        }
        self.parts(vector)
    }

    /// The lower registers of the selected pairs.
    fn pairs(&self, bit: u32, registers: u32) -> impl Iterator<Item = (usize, usize)> + use<> {
        let lows =
            (0..self.states[0].len()).filter(move |&low| low as u32 & bit == 0 && registers >> low & 1 == 1);
        lows.map(move |low| (low, low + bit as usize))
    }

    /// Applies a real map to the real parts and to the imaginary parts of each selected pair.
    fn mix(&mut self, bit: u32, registers: u32, map: impl Fn(&mut Self, Name, Name) -> (Name, Name)) {
        self.overlaps.clear();
        for state in 0..self.states.len() {
            for (low, high) in self.pairs(bit, registers) {
                for part in 0..2 {
                    let (a, b) = map(self, self.states[state][low][part], self.states[state][high][part]);
                    (self.states[state][low][part], self.states[state][high][part]) = (a, b);
                }
            }
        }
    }

    fn shear(&mut self, bit: u32, slot: Slot) {
        let [tangent, sine] = self.value(slot, Test::default());
        self.mix(bit, u32::MAX, |body, a, b| {
            let a = define!(body, "{a} - {tangent} * {b}");
            let b = define!(body, "{b} + {sine} * {a}");
            (define!(body, "{a} - {tangent} * {b}"), b)
        });
    }

    fn tangent(&mut self, bit: u32, slot: Slot) {
        let [tangent, _] = self.value(slot, Test::default());
        self.mix(bit, u32::MAX, |body, a, b| {
            (define!(body, "{a} - {tangent} * {b}"), define!(body, "{b} + {tangent} * {a}"))
        });
    }

    fn rotation(&mut self, bit: u32, slot: Slot, on: RegisterSet) {
        let [cosine, sine] = self.value(slot, on.test);
        self.mix(bit, on.registers, |body, a, b| {
            (define!(body, "{cosine} * {a} - {sine} * {b}"), define!(body, "{sine} * {a} + {cosine} * {b}"))
        });
    }

    fn cx(&mut self, bit: u32, on: RegisterSet) {
        let holds = (!on.test.always()).then(|| self.test(on.test));
        self.mix(bit, on.registers, |body, a, b| match holds {
            None => (b, a),
            Some(holds) => {
                (define!(body, "select({a}, {b}, {holds})"), define!(body, "select({b}, {a}, {holds})"))
            }
        });
    }

    fn dense(&mut self, bits: [u32; 2], slot: Slot) {
        self.overlaps.clear();
        let offsets = [0, bits[0], bits[1], bits[0] | bits[1]].map(|offset| offset as usize);
        let old = self.states.clone();
        for (row, &offset) in offsets.iter().enumerate() {
            let entry = |column| Slot { index: slot.index + 4 * row as u32 + column, ..slot };
            let entries = [0, 1, 2, 3].map(|column| self.value(entry(column), Test::default()));
            for (state, old) in old.iter().enumerate() {
                for base in (0..old.len()).filter(|base| base & offsets[3] == 0) {
                    let mut sum = self.times(entries[0], old[base]);
                    for ([c, s], offset) in entries.iter().zip(offsets).skip(1) {
                        let ([x, y], [re, im]) = (old[base + offset], sum);
                        sum = [
                            define!(self, "{re} + {c} * {x} - {s} * {y}"),
                            define!(self, "{im} + {c} * {y} + {s} * {x}"),
                        ];
                    }
                    self.states[state][base + offset] = sum;
                }
            }
        }
    }

    /// Real numbers that lie two to a value.
    fn reals(&mut self, slot: Slot, count: u32) -> Vec<Name> {
        let value = |at| self.value(Slot { index: slot.index + at, ..slot }, Test::default());
        (0..count.div_ceil(2)).flat_map(value).collect()
    }

    fn real_dense(&mut self, [low, high]: [u32; 2], used: u16, slot: Slot) {
        self.overlaps.clear();
        let offsets = [0, low, high, low | high].map(|offset| offset as usize);
        let entries =
            Vec::from_iter(bits(used.into()).map(usize::from).zip(self.reals(slot, used.count_ones())));
        for (state, old) in self.states.clone().iter().enumerate() {
            for (base, row) in (0..old.len())
                .filter(|base| base & offsets[3] == 0)
                .flat_map(|base| (0..4).map(move |row| (base, row)))
            {
                self.states[state][base + offsets[row]] = [0, 1].map(|part| {
                    let own = entries.iter().filter(|(at, _)| at / 4 == row);
                    let products =
                        own.map(|(at, entry)| format!("{entry} * {}", old[base + offsets[at % 4]][part]));
                    let sum = products.reduce(|sum, product| format!("{sum} + {product}"));
                    define!(self, "{}", sum.as_deref().unwrap_or("real(0.0)"))
                });
            }
        }
    }

    fn factored_dense(&mut self, bits: [u32; 2], slot: Slot) {
        let numbers = self.reals(slot, 30);
        let (entries, [cosine, sine, tangent]) = (&numbers[..27], [27, 28, 29].map(|at| numbers[at]));
        let offsets = [bits[0], bits[1], bits[0] | bits[1]].map(|offset| offset as usize);
        for base in (0..self.states[0].len()).filter(|base| base & offsets[2] == 0) {
            let inputs = offsets.map(|offset| self.states[0][base + offset]);
            let [u, v, w] = inputs.map(|[x, y]| define!(self, "{x} + {y}"));
            for (row, offset) in entries.chunks(9).zip(offsets) {
                let mut sum = [define!(self, "{} * {u} + {} * {v} + {} * {w}", row[0], row[3], row[6]); 2];
                for (entry, [x, y]) in row.chunks(3).zip(inputs) {
                    sum = [
                        define!(self, "{} + {} * {y}", sum[0], entry[1]),
                        define!(self, "{} + {} * {x}", sum[1], entry[2]),
                    ];
                }
                self.states[0][base + offset] = sum;
            }
            for part in 0..2 {
                let (first, last) = (self.states[0][base][part], self.states[0][base + offsets[2]][part]);
                self.states[0][base][part] = define!(self, "{cosine} * {first} + {tangent} * {last}");
                self.states[0][base + offsets[2]][part] = define!(self, "{last} + {sine} * {first}");
            }
        }
    }

    fn times(&mut self, [c, s]: ComplexVariable, [x, y]: ComplexVariable) -> ComplexVariable {
        [define!(self, "{c} * {x} - {s} * {y}"), define!(self, "{c} * {y} + {s} * {x}")]
    }

    fn scaled(&mut self, by: Multiplier, number: ComplexVariable) -> ComplexVariable {
        match by {
            Multiplier::Real(by) => number.map(|part| define!(self, "{by} * {part}")),
            Multiplier::ComplexVariable(by) => self.times(by, number),
        }
    }

    fn product(&mut self, left: Option<Multiplier>, right: Multiplier) -> Multiplier {
        match (left, right) {
            (None, right) => right,
            (Some(Multiplier::Real(a)), Multiplier::Real(b)) => Multiplier::Real(define!(self, "{a} * {b}")),
            (Some(Multiplier::ComplexVariable(number)), by)
            | (Some(by), Multiplier::ComplexVariable(number)) => {
                Multiplier::ComplexVariable(self.scaled(by, number))
            }
        }
    }

    fn multiplier(&mut self, factor: &PhaseFactor) -> Option<Multiplier> {
        let (mut product, mut negative) = (None, None);
        for &(test, slot) in &factor.parts {
            if let Some(slot) = slot {
                let value = Multiplier::ComplexVariable(self.value(slot, test));
                product = Some(self.product(product, value));
            } else {
                let holds = self.test(test);
                negative = Some(negative.map_or(holds, |so_far| define!(self, "{so_far} != {holds}")));
            }
        }
        if let Some(negative) = negative {
            let sign = Multiplier::Real(define!(self, "select(real(1.0), real(-1.0), {negative})"));
            product = Some(self.product(product, sign));
        }
        product
    }

    /// Multiplies each register once, by the product of its factors.
    fn phase(&mut self, factors: &[PhaseFactor]) {
        // Sets of registers whose factors have been the same so far, with their product.
        let mut classes = vec![(u32::MAX >> (32 - self.states[0].len()), None)];
        for factor in factors {
            let Some(multiplier) = self.multiplier(factor) else { continue };
            for (registers, so_far) in std::mem::take(&mut classes) {
                if registers & factor.registers != 0 {
                    classes.push((registers & factor.registers, Some(self.product(so_far, multiplier))));
                }
                classes.extend(Some((registers & !factor.registers, so_far)).filter(|class| class.0 != 0));
            }
        }
        for (registers, product) in classes {
            let Some(product) = product else { continue };
            for state in 0..self.states.len() {
                for register in bits(registers.into()).map(usize::from) {
                    self.states[state][register] = self.scaled(product, self.states[state][register]);
                }
            }
        }
    }

    /// A GPU negates the operands of an instruction for nothing.
    fn quarter_turns(&mut self, times_i: u32, negated: u32) {
        for state in 0..self.states.len() {
            for register in bits((times_i | negated).into()).map(usize::from) {
                let [x, y] = self.states[state][register];
                self.states[state][register] = match (times_i >> register & 1, negated >> register & 1) {
                    (1, 0) => [define!(self, "-{y}"), x],
                    (1, _) => [y, define!(self, "-{x}")],
                    _ => [define!(self, "-{x}"), define!(self, "-{y}")],
                };
            }
        }
    }

    /// Adds `term` to `sum` in the threads that pass the test.
    fn add_where(&mut self, sum: Option<Name>, mut term: Name, test: Test) -> Option<Name> {
        if !test.always() {
            let holds = self.test(test);
            term = define!(self, "select(real(), {term}, {holds})");
        }
        Some(sum.map_or(term, |sum| define!(self, "{sum} + {term}")))
    }

    fn rotation_overlap(&mut self, bit: u32, on: RegisterSet) {
        let mut sum = define!(self, "real()");
        for (low, high) in self.pairs(bit, on.registers) {
            for part in 0..2 {
                let [psi, lambda] = [0, 1].map(|state| [low, high].map(|at| self.states[state][at][part]));
                sum = define!(self, "{sum} + {} * {} - {} * {}", lambda[1], psi[0], lambda[0], psi[1]);
            }
        }
        let sum = self.add_where(None, sum, on.test);
        self.kept.extend(sum);
    }

    fn overlap(&mut self, registers: u32) -> Name {
        if let Some(&name) = self.overlaps.get(&registers) {
            return name;
        }
        let highest = registers.ilog2() as usize;
        let name = if registers.is_power_of_two() {
            let (psi, lambda) = (self.states[0][highest], self.states[1][highest]);
            define!(self, "{} * {} - {} * {}", lambda[0], psi[1], lambda[1], psi[0])
        } else {
            let (rest, last) = (self.overlap(registers ^ 1 << highest), self.overlap(1 << highest));
            define!(self, "{rest} + {last}")
        };
        self.overlaps.insert(registers, name);
        name
    }

    fn phase_overlap(&mut self, selections: &[RegisterSet]) {
        let mut sum = None;
        for on in selections {
            let term = self.overlap(on.registers);
            sum = self.add_where(sum, term, on.test);
        }
        self.kept.extend(sum);
    }

    fn flush(&mut self, first: u32, count: u32) {
        let kept = std::mem::take(&mut self.kept);
        for (row, two) in kept.rchunks(2).enumerate() {
            statement!(self, "kept[{row}] = vec2({}, {});", two[two.len() - 1], two[0]);
        }
        statement!(self, "flush({first}u, {count}u);");
    }
}
