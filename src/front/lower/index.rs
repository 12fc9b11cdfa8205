//! Values that hold several: their lengths, items, slices and concatenations.

use num_bigint::BigInt;

use super::Lowerer;
use super::eval::{ALLOCATION, ITEM};
use super::report::{At, Lowered};
use super::value::{Progression, Value};
use crate::front::syntax::Language;
use crate::front::syntax::ast::{self, Expression, ExpressionKind};
use crate::ir::circuit::array::Array;
use crate::ir::circuit::classical::ClassicalOp::{BitAnd, ShiftRight};
use crate::ir::circuit::expr::Node;
use crate::support::diagnostic::{Fault, counted};
use crate::support::limits;

impl<'a> Lowerer<'a> {
    #[inline]
    pub(super) fn length(&self, value: &Value) -> Result<u64, Fault> {
        let length = match value {
            Value::Qubits(qubits) => Some(qubits.len()),
            Value::Range(range) => return Ok(range.count),
            Value::List(list) => Some(list.items.len()),
            Value::Input { value, axis, .. } => {
                Some(self.draft.circuit.values[*value as usize].shape[*axis as usize])
            }
            Value::Bits(bits) => Some(bits.bits.len()),
            Value::Word(word) => word.width.map(|width| width as usize),
            Value::Measured(measured) => measured.width.map(|width| width as usize),
            _ => None,
        };
        let wanted = if self.is_qcc() { "an array or a range" } else { "a register, an array or a range" };
        length.map(|length| length as u64).ok_or_else(|| value.mismatch(wanted))
    }

    /// The item at a place below the value's length.
    #[inline]
    pub(super) fn item(&mut self, value: &Value, place: u64) -> Result<Value, Fault> {
        Ok(match value {
            Value::Qubits(qubits) => Value::Qubit(qubits[place as usize]),
            Value::Range(range) => Value::Int(range.at(place)),
            Value::List(list) => list.items[place as usize].clone(),
            &Value::Input { value, axis, offset } => {
                let inner = &self.draft.circuit.values[value as usize].shape[axis as usize + 1..];
                let offset = offset + place as u32 * inner.iter().product::<usize>() as u32;
                if inner.is_empty() {
                    Value::Real(self.draft.node(Node::Element { value, index: offset })?)
                } else {
                    Value::Input { value, axis: axis + 1, offset }
                }
            }
            Value::Bits(bits) => {
                self.draft.budget.work(ALLOCATION)?;
                Value::bits(vec![bits.bits[place as usize]])
            }
            Value::Word(word) => {
                self.draft.budget.work(ALLOCATION + word.value.bits() / 256)?;
                Value::word(word.value.bit(place).into(), Some(1))
            }
            _ => {
                let shifted = self.integers(ShiftRight, value.clone(), Value::Int(place as i64))?;
                let bit = self.integers(BitAnd, shifted, Value::Int(1))?;
                self.with_width(bit, 1)?
            }
        })
    }

    pub(super) fn items(&mut self, value: &Value) -> Result<Vec<Value>, Fault> {
        let length = self.length(value)?;
        self.draft.budget.work(length.saturating_mul(ITEM))?;
        (0..length).map(|place| self.item(value, place)).collect()
    }

    /// Calls `visit` with each element of nested arrays, or with the value itself if it is no array.
    pub(super) fn flatten(
        &mut self,
        value: &Value,
        visit: &mut impl FnMut(&mut Self, &Value) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        if !value.is_array() {
            return visit(self, value);
        }
        for place in 0..self.length(value)? {
            self.draft.budget.work(2)?;
            let item = self.item(value, place)?;
            self.flatten(&item, visit)?;
        }
        Ok(())
    }

    /// The items as one value: a register if all are qubits or all are bits, and otherwise a list.
    pub(super) fn gather(&mut self, items: Vec<Value>) -> Result<Value, Fault> {
        self.draft.budget.work(ALLOCATION + ITEM * items.len() as u64)?;
        if items.is_empty() {
            return Value::list(items);
        }
        let qubit = |item: &Value| if let Value::Qubit(qubit) = item { Some(*qubit) } else { None };
        if let Some(qubits) = items.iter().map(qubit).collect() {
            return Ok(Value::Qubits(qubits));
        }
        let bit = |item: &Value| match item {
            Value::Bits(bits) if bits.bits.len() == 1 => Some(bits.bits[0]),
            _ => None,
        };
        if let Some(bits) = items.iter().map(bit).collect() {
            return Ok(Value::bits(bits));
        }
        if items.iter().any(|item| matches!(item, Value::Measured(_))) {
            return Err(Fault::unsupported("an array or a slice of numbers computed from bits"));
        }
        Value::list(items)
    }

    pub(super) fn concatenate(&mut self, left: Value, right: Value) -> Result<Value, Fault> {
        let mut items = Vec::new();
        for part in [left, right] {
            match part {
                Value::Qubit(_) => items.push(part),
                _ => items.extend(self.items(&part)?),
            }
        }
        self.gather(items)
    }

    /// `base[indices]`, with one index for each of its first axes.
    pub(super) fn indexed(&mut self, base: &Value, indices: &[Expression<'a>]) -> Lowered<'a, Value> {
        let [expr, deeper @ ..] = indices else { return Ok(base.clone()) };
        if let (Value::Qubits(qubits), ExpressionKind::Integer(index), []) = (base, &expr.kind, deeper)
            && let Some(qubit) = usize::try_from(*index).ok().and_then(|index| qubits.get(index))
        {
            return Ok(Value::Qubit(*qubit));
        }
        let length = match base {
            // An integer with no declared width still has bits.
            Value::Int(value) if self.language == Language::Qasm3 => {
                return self.indexed(&Value::word((*value as u64).into(), Some(64)), indices);
            }
            _ => self.length(base).map_err(|_| not_indexable(base)).at(expr.span)?,
        };
        let index = match &expr.kind {
            ExpressionKind::Range(range) if !self.is_qcc() => self.slice(expr.span, range, length)?,
            _ => self.eval(expr)?,
        };
        let pick = |this: &mut Self, index: &Value| {
            let place = index.whole().and_then(|index| this.place(base, index, length)).at(expr.span)?;
            let item = this.item(base, place).at(expr.span)?;
            if deeper.is_empty() { Ok(item) } else { this.indexed(&item, deeper) }
        };
        if !index.is_array() {
            return pick(self, &index);
        }
        let mut picked = Vec::new();
        for place in 0..self.length(&index).at(expr.span)? {
            self.draft.budget.work(ITEM).at(expr.span)?;
            let index = self.item(&index, place).at(expr.span)?;
            picked.push(pick(self, &index)?);
        }
        match base {
            Value::Word(_) => word_of(&picked),
            Value::Qubits(_) if picked.is_empty() => Ok(Value::Qubits([].into())),
            _ => self.gather(picked),
        }
        .at(expr.span)
    }

    #[inline]
    fn place(&self, base: &Value, index: i64, length: u64) -> Result<u64, Fault> {
        let from_end = index < 0 && self.language == Language::Qasm3;
        let place = if from_end { length.checked_add_signed(index) } else { index.try_into().ok() };
        place.filter(|place| *place < length).ok_or_else(|| {
            let noun = match base {
                Value::Qubits(_) => "qubit",
                _ if base.is_array() => "element",
                _ => "bit",
            };
            let hint = format!("what it indexes has {}, numbered from 0", counted(length as usize, noun));
            Fault::new(format!("index {index} is out of range")).hint(hint)
        })
    }

    /// OpenQASM's slice, whose bounds are included, may count from the end and may be left out.
    fn slice(&mut self, span: &'a str, range: &ast::Range<'a>, length: u64) -> Lowered<'a, Value> {
        let step = range.step.as_ref().map_or(Ok(1), |step| self.eval_whole(step))?;
        let length = length as i64;
        let mut bound = |bound: &Option<Expression<'a>>, default| {
            let Some(expr) = bound else { return Ok(default) };
            match self.eval_whole(expr)? {
                index if index < -length => {
                    Err(Fault::new(format!("index {index} is out of range"))).at(expr.span)
                }
                index => Ok(if index < 0 { index + length } else { index }),
            }
        };
        let (first, last) = if step < 0 { (length - 1, 0) } else { (0, length - 1) };
        let (start, end) = (bound(&range.start, first)?, bound(&range.end, last)?);
        Progression::new(start, i128::from(end) + i128::from(step.signum()), step).map(Value::Range).at(span)
    }

    /// Nested lists of known real numbers as an array.
    pub(super) fn array(&mut self, value: &Value) -> Result<Array, Fault> {
        let (shape, elements) = self.rectangular(value)?;
        let data = elements.iter().map(Value::number).collect::<Result<Vec<_>, _>>()?;
        Array::new(shape, data).map_err(|error| Fault::new(error.to_string()))
    }

    /// The shape of nested arrays whose rows are equally long, and their elements.
    pub(super) fn rectangular(&mut self, value: &Value) -> Result<(Vec<usize>, Vec<Value>), Fault> {
        let (mut shape, mut level) = (Vec::new(), vec![value.clone()]);
        while let Some(first) = level.iter().find(|item| item.is_array()) {
            let length = self.length(first)?;
            let mut next = Vec::new();
            for row in &level {
                if !row.is_array() || self.length(row)? != length {
                    return Err(Fault::new("the rows of the array differ in length"));
                }
                next.extend(self.items(row)?);
            }
            shape.push(length as usize);
            level = next;
        }
        Ok((shape, level))
    }

    /// An array as nested lists, in which whole numbers are integers.
    pub(super) fn nested(&mut self, shape: &[usize], data: &[f64]) -> Result<Value, Fault> {
        self.draft.budget.work(ITEM)?;
        match shape {
            _ if shape.len() > limits::AXES => Err(Fault::limit("too many axes", limits::AXES)),
            [] if !data[0].is_finite() => {
                Err(Fault::new(format!("it holds {}, not a finite number", data[0])))
            }
            [] if data[0] as i32 as f64 == data[0] => Ok(Value::Int(data[0] as i64)),
            [] => Ok(Value::real(data[0])),
            [rows, inner @ ..] => {
                let size = data.len() / rows.max(&1);
                let rows = (0..*rows).map(|row| self.nested(inner, &data[row * size..][..size]));
                Value::list(rows.collect::<Result<_, _>>()?)
            }
        }
    }
}

/// The integer that known bits spell, the first least significant.
pub(super) fn word_of(bits: &[Value]) -> Result<Value, Fault> {
    let mut value = BigInt::ZERO;
    for (place, bit) in bits.iter().enumerate() {
        value.set_bit(place as u64, bit.holds()?);
    }
    Ok(Value::word(value, Some(bits.len() as u32)))
}

fn not_indexable(base: &Value) -> Fault {
    Fault::new(format!("{} cannot be indexed", base.description())).hint("remove this index")
}
