//! Values that hold several: their lengths, items, slices and concatenations.

use std::rc::Rc;

use num_bigint::BigInt;

use super::Lowerer;
use super::alternatives::Alternatives;
use super::assign::VariablePart;
use super::eval::{ALLOCATION, ITEM};
use super::report::{At, Lowered};
use super::types::MACHINE_BITS;
use super::value::{Progression, Value};
use crate::front::syntax::Language;
use crate::front::syntax::ast::{self, Expression, ExpressionKind};
use crate::ir::circuit::array::Array;
use crate::ir::circuit::classical::ClassicalOp::{BitAnd, BitOr, ShiftLeft, ShiftRight};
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
            Value::Measured(measured) => measured.kind.map(|(width, _)| width as usize),
            Value::Part(part) => Some(part.places.len()),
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
            Value::List(list) => match &list.items[place as usize] {
                Value::Variable(variable) => variable.borrow().value.clone(),
                item => item.clone(),
            },
            &Value::Input { value, axis, offset } => {
                let inner = &self.draft.circuit.values[value as usize].shape[axis as usize + 1..];
                let offset = offset + place as u32 * inner.iter().product::<usize>() as u32;
                if inner.is_empty() {
                    self.input_element(value, offset)?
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
        if self.is_qcc() && items.iter().any(|item| matches!(item, Value::Measured(_))) {
            return Err(Fault::unsupported("an array or a slice of numbers computed from bits"));
        }
        Value::list(items)
    }

    /// The unsigned integer that bits spell, the first least significant.
    pub(super) fn pack(&mut self, mut bits: Vec<Value>) -> Result<Value, Fault> {
        let width = bits.len() as u32;
        if !bits.iter().any(Value::is_measured) {
            let mut value = BigInt::ZERO;
            for (place, bit) in (0..).zip(&bits) {
                value.set_bit(place, bit.holds()?);
            }
            return Ok(Value::word(value, Some(width)));
        }
        if bits.iter().all(|bit| matches!(bit, Value::Bits(_))) {
            return self.gather(bits);
        }
        for (place, bit) in (0..).zip(&mut bits).skip(1) {
            *bit = self.integers(ShiftLeft, bit.clone(), Value::Int(place))?;
        }
        let whole = self.balanced(&bits, &mut |this, left, right| this.integers(BitOr, left, right))?;
        self.with_width(whole, width)
    }

    pub(super) fn concatenate(&mut self, parts: Vec<Value>) -> Result<Value, Fault> {
        let (mut items, are_bits) = (Vec::new(), parts.iter().all(|part| part.integer_type().is_some()));
        for part in parts {
            match part {
                Value::Qubit(_) => items.push(part),
                _ => items.extend(self.items(&part)?),
            }
        }
        if are_bits { self.pack(items) } else { self.gather(items) }
    }

    /// In OpenQASM 3 an angle has bits, and so has an integer with no declared width.
    pub(super) fn indexable(&mut self, value: Value) -> Result<Value, Fault> {
        match &value {
            Value::Int(number) if self.is_qasm3() => {
                Ok(Value::word((*number as u64).into(), Some(MACHINE_BITS)))
            }
            Value::Measured(measured) if self.is_qasm3() && measured.kind.is_none() => {
                let size = measured.integer.value.size();
                let width =
                    size.bits.saturating_add(size.signed.into()).clamp(MACHINE_BITS, limits::BITS as u32);
                self.truncated(value, width, true)
            }
            _ => self.bit_pattern(value),
        }
    }

    /// `base[indices]`, with one index for each of its first axes. A part of a reference is a reference.
    pub(super) fn indexed(&mut self, base: &Value, indices: &[Expression<'a>]) -> Lowered<'a, Value> {
        let [expr, deeper @ ..] = indices else { return Ok(base.clone()) };
        if let (Value::Qubits(qubits), ExpressionKind::Integer(index), []) = (base, &expr.kind, deeper)
            && let Some(qubit) = usize::try_from(*index).ok().and_then(|index| qubits.get(index))
        {
            return Ok(Value::Qubit(*qubit));
        }
        if let Value::Alternatives(alternatives) = base {
            self.require_repeatable(indices)?;
            let items =
                alternatives.items.iter().map(|item| self.indexed(item, indices)).collect::<Lowered<_>>()?;
            return Ok(Value::Alternatives(Rc::new(Alternatives {
                place: alternatives.place.clone(),
                items,
            })));
        }
        let whole =
            if let Value::Variable(variable) = base { variable.borrow().value.clone() } else { base.clone() };
        let whole = self.indexable(whole).at(expr.span)?;
        let length = self.length(&whole).map_err(|_| not_indexable(&whole)).at(expr.span)?;
        let index = self.without_doubt(|this| match &expr.kind {
            ExpressionKind::Range(range) if !this.is_qcc() => this.slice(expr.span, range, length),
            _ => this.eval(expr),
        })?;
        let element = |this: &mut Self, place: u64| {
            let item = match base {
                Value::List(list) => list.items[place as usize].clone(),
                Value::Variable(variable) => VariablePart::wrap(variable, vec![place]),
                Value::Part(part) => VariablePart::wrap(&part.variable, vec![part.places[place as usize]]),
                _ => this.item(&whole, place).at(expr.span)?,
            };
            if deeper.is_empty() { Ok(item) } else { this.indexed(&item, deeper) }
        };
        let pick = |this: &mut Self, index: &Value| {
            let place = index.index().and_then(|index| this.place(&whole, index, length)).at(expr.span)?;
            element(this, place)
        };
        if index.is_measured() && self.is_qasm3() {
            self.require_repeatable(deeper)?;
            self.draft.budget.work(length.saturating_mul(ITEM)).at(expr.span)?;
            let items = (0..length).map(|place| element(self, place)).collect::<Lowered<_>>()?;
            return self.alternatives(index, items).at(expr.span);
        }
        if !index.is_array() {
            return pick(self, &index);
        }
        self.require_repeatable(deeper)?;
        let mut picked = Vec::new();
        for place in 0..self.length(&index).at(expr.span)? {
            self.draft.budget.work(ITEM).at(expr.span)?;
            let index = self.item(&index, place).at(expr.span)?;
            picked.push(pick(self, &index)?);
        }
        if let Some(other) = picked.iter().find(|item| matches!(item, Value::Alternatives(_))) {
            return Err(other.mismatch("an element")).at(expr.span);
        }
        let parts: Vec<_> = picked
            .iter()
            .filter_map(|it| if let Value::Part(part) = it { Some(part) } else { None })
            .collect();
        if let (Value::Variable(variable), []) = (base, &picked[..]) {
            return Ok(VariablePart::wrap(variable, Vec::new()));
        }
        let slice = match (&whole, parts.first()) {
            (Value::List(_), Some(_)) => Err(Fault::unsupported("bits of several elements in one slice")),
            (_, Some(first)) => {
                Ok(VariablePart::wrap(&first.variable, parts.iter().map(|part| part.places[0]).collect()))
            }
            (Value::Word(_) | Value::Measured(_), _) => self.pack(picked),
            (Value::Qubits(_), _) if picked.is_empty() => Ok(Value::Qubits([].into())),
            _ => self.gather(picked),
        };
        slice.at(expr.span).inspect(|slice| self.check_register(expr.span, slice))
    }

    /// Refuses indices that would run a subroutine once for each element that they apply to.
    fn require_repeatable(&self, indices: &[Expression<'a>]) -> Lowered<'a, ()> {
        let Some(index) = indices.iter().find(|index| self.calls_subroutine(index)) else { return Ok(()) };
        Err(Fault::unsupported("a call in this index").hint("store its result in a variable first"))
            .at(index.span)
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
        let step = range.step.as_ref().map_or(Ok(1), |step| self.eval(step)?.index().at(step.span))?;
        let length = length as i64;
        let mut bound = |bound: &Option<Expression<'a>>, default| {
            let Some(expr) = bound else { return Ok(default) };
            match self.eval(expr)?.index().at(expr.span)? {
                index if index < -length => {
                    Err(Fault::new(format!("index {index} is out of range"))).at(expr.span)
                }
                index => Ok(if index < 0 { index + length } else { index }),
            }
        };
        let (first, last) = if step < 0 { (length - 1, 0) } else { (0, length - 1) };
        let (start, end) = (bound(&range.start, first)?, bound(&range.end, last)?);
        let places = Progression::new(start, i128::from(end) + i128::from(step.signum()), step).at(span)?;
        if places.count == 0 && length > 0 {
            self.warn_of_empty_range(span);
        }
        Ok(Value::Range(places))
    }

    /// Nested lists of known real numbers as an array.
    pub(super) fn array(&mut self, value: &Value) -> Result<Array, Fault> {
        let (shape, elements) = self.rectangular(value)?;
        let data = elements.iter().map(Value::number).collect::<Result<Vec<_>, _>>()?;
        Array::new(shape, data).map_err(|error| Fault::new(error.to_string()))
    }

    /// The length of an array, of its first item, and so on.
    pub(super) fn shape(&mut self, value: &Value) -> Result<Vec<usize>, Fault> {
        let (mut shape, mut first) = (Vec::new(), value.clone());
        while first.is_array() {
            shape.push(self.length(&first)? as usize);
            if shape.last() == Some(&0) {
                break;
            }
            first = self.item(&first, 0)?;
        }
        Ok(shape)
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

fn not_indexable(base: &Value) -> Fault {
    Fault::new(format!("{} cannot be indexed", base.description())).hint("remove this index")
}
