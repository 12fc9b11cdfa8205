//! The named arrays of a call, checked against the circuit's declarations and broadcast to one batch.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use crate::ir::circuit::array::{Array, element_count};
use crate::ir::circuit::{Circuit, ValueDecl};
use crate::support::diagnostic::closest;
use crate::support::error::{Error, Result};
use crate::support::memory;

/// The numbers for a circuit's `input`s and `param`s, by name.
///
/// Each value has its declared shape, after any leading batch axes. Those broadcast as in NumPy.
///
/// ```
/// let values = qcc::Values::new().with("x", [[0.1, 0.2], [0.3, 0.4]]).with("t", 0.5);
/// ```
#[derive(Debug, Clone, Default)]
pub struct Values<'a> {
    entries: FxHashMap<Cow<'a, str>, Entry<'a>>,
}

#[derive(Debug, Clone)]
enum Entry<'a> {
    Owned(Array),
    Borrowed(&'a [usize], &'a [f64]),
}

impl<'a> Values<'a> {
    /// No values, which is all that a circuit without inputs and params needs.
    pub fn new() -> Self {
        Self::default()
    }

    /// These values and one more.
    #[must_use]
    pub fn with(mut self, name: impl AsRef<str>, value: impl Into<Array>) -> Self {
        self.set(name, value);
        self
    }

    /// Sets or replaces a value.
    pub fn set(&mut self, name: impl AsRef<str>, value: impl Into<Array>) {
        self.entries.insert(name.as_ref().to_owned().into(), Entry::Owned(value.into()));
    }

    /// Sets or replaces a value without copying it. `data` is row-major and must fill `shape`.
    pub fn set_slice(&mut self, name: &'a str, shape: &'a [usize], data: &'a [f64]) -> Result<()> {
        if element_count(shape) != Some(data.len()) {
            let (count, shape) = (data.len(), shape_text(shape));
            return Err(Error::Value(format!(
                "`{name}` has {count} numbers, which do not fill the shape {shape}"
            )));
        }
        self.entries.insert(name.into(), Entry::Borrowed(shape, data));
        Ok(())
    }

    /// The same values, without a copy of their numbers.
    pub(crate) fn borrowed(&self) -> Values<'_> {
        let entry = |name| self.get(name).map(|(shape, data)| (name.into(), Entry::Borrowed(shape, data)));
        Values { entries: self.names().filter_map(entry).collect() }
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(AsRef::as_ref)
    }

    pub(crate) fn get(&self, name: &str) -> Option<(&[usize], &[f64])> {
        self.entries.get(name).map(|entry| match entry {
            Entry::Owned(array) => (array.shape(), array.data()),
            Entry::Borrowed(shape, data) => (*shape, *data),
        })
    }
}

/// With the length that its last axis must have.
pub(crate) type Cotangent<'a> = (&'a Array, usize);

/// One array that the caller passed.
pub(crate) struct PassedValue<'a> {
    pub name: &'a str,
    /// The index of the declaration that it gives, in whole or in part.
    pub value: usize,
    pub shape: &'a [usize],
    pub data: &'a [f64],
    batch_axes: &'a [usize],
    /// Numbers in one row.
    size: usize,
    rows: RowOfSample,
}

enum RowOfSample {
    First,
    Same,
    Table(Vec<usize>),
}

impl<'a> PassedValue<'a> {
    fn new(
        name: &'a str,
        value: usize,
        passed: (&'a [usize], &'a [f64]),
        declared: &[usize],
    ) -> Result<Self> {
        let (shape, data) = passed;
        let Some(batch_axes) = shape.strip_suffix(declared) else {
            let (found, declared) = (shape_text(shape), shape_text(declared));
            return Err(Error::Value(format!(
                "`{name}` has the shape {found}, but it must be {declared}, after any batch axes"
            )));
        };
        // Without an early exit this loop is vectorised.
        if !data.iter().fold(true, |finite, number| finite & number.is_finite()) {
            let at = data.iter().take_while(|number| number.is_finite()).count();
            let element = element_text(name, shape, at);
            return Err(Error::Value(format!("`{element}` is {}, but it must be a finite number", data[at])));
        }
        let size = declared.iter().product();
        Ok(Self { name, value, shape, data, batch_axes, size, rows: RowOfSample::First })
    }

    /// Refuses what is not a whole number between these two.
    fn check_whole(&self, (least, most): (f64, f64)) -> Result<()> {
        let fits = |number: &f64| number.fract() == 0.0 && (least..=most).contains(number);
        let Some(at) = self.data.iter().position(|number| !fits(number)) else { return Ok(()) };
        let (element, number) = (element_text(self.name, self.shape, at), self.data[at]);
        Err(Error::Value(format!(
            "`{element}` is {number}, but it must be a whole number from {least} to {most}"
        )))
    }

    /// Where a sample's row starts in the array.
    #[inline]
    pub fn start(&self, sample: usize) -> usize {
        self.size
            * match &self.rows {
                RowOfSample::First => 0,
                RowOfSample::Same => sample,
                RowOfSample::Table(rows) => rows[sample],
            }
    }

    #[inline]
    pub(super) fn row(&self, sample: usize) -> &'a [f64] {
        &self.data[self.start(sample)..][..self.size]
    }

    pub(super) fn shared_row(&self) -> Option<&'a [f64]> {
        matches!(self.rows, RowOfSample::First).then_some(self.data)
    }

    fn stretch(&mut self, shape: &[usize], batch: usize) -> Result<()> {
        self.rows = match element_count(self.batch_axes) {
            Some(1) => RowOfSample::First,
            count if count == Some(batch) => RowOfSample::Same,
            _ => {
                let mut rows = memory::filled(batch, 1, 0, "the broadcast batch")?;
                for (mut sample, row) in rows.iter_mut().enumerate() {
                    let mut stride = 1;
                    for (own, full) in self.batch_axes.iter().rev().zip(shape.iter().rev()) {
                        *row += stride * (sample % full % own);
                        (sample, stride) = (sample / full, stride * own);
                    }
                }
                RowOfSample::Table(rows)
            }
        };
        Ok(())
    }
}

pub(super) struct PassedValues<'a> {
    /// In declaration order.
    pub list: Vec<PassedValue<'a>>,
    pub cotangent: Option<PassedValue<'a>>,
    pub shape: Vec<usize>,
    pub batch: usize,
    /// For each declaration, where its elements are.
    homes: Vec<Home>,
}

enum Home {
    Whole(usize),
    Elements(FxHashMap<usize, usize>),
}

impl<'a> PassedValues<'a> {
    pub fn new(
        circuit: &'a Circuit,
        values: &'a Values<'_>,
        cotangent: Option<Cotangent<'a>>,
    ) -> Result<Self> {
        let mut list = Vec::with_capacity(values.entries.len());
        let homes = circuit
            .values
            .iter()
            .enumerate()
            .map(|(value, declared)| gather(value, declared, values, &mut list));
        let homes = homes.collect::<Result<Vec<Home>>>();
        // A misspelt name explains a missing one, so it is reported first.
        if homes.is_err() || list.len() < values.entries.len() {
            let known: rustc_hash::FxHashSet<&str> = names(circuit).collect();
            if let Some(name) = values.entries.keys().filter(|name| !known.contains(name.as_ref())).min() {
                return Err(unknown_name(circuit, name));
            }
        }
        let homes = homes?;
        for source in &list {
            circuit.values[source.value].whole.map_or(Ok(()), |bounds| source.check_whole(bounds))?;
        }
        let passed = |(array, width): Cotangent<'a>| {
            PassedValue::new("cotangent", 0, (array.shape(), array.data()), &[width])
        };
        let mut cotangent = cotangent.map(passed).transpose()?;
        let shape = broadcast(list.iter().chain(&cotangent))?;
        let too_large = || Error::Value(format!("a batch of the shape {} is too large", shape_text(&shape)));
        let batch = element_count(&shape).ok_or_else(too_large)?;
        list.iter_mut().chain(&mut cotangent).try_for_each(|source| source.stretch(&shape, batch))?;
        Ok(Self { list, cotangent, shape, batch, homes })
    }

    /// For each sample, the one that it stands for in a batch of this shape, which broadcasts to this one.
    pub fn samples_of<'s>(&self, own: &'s [usize]) -> Result<impl Iterator<Item = usize> + use<'s>> {
        let mut rows = PassedValue::new("", 0, (own, &[]), &[])?;
        rows.stretch(&self.shape, self.batch)?;
        Ok((0..self.batch).map(move |sample| rows.start(sample)))
    }

    /// The source of an element, and its index in that source's rows.
    #[inline]
    pub fn find(&self, circuit: &Circuit, value: u32, index: u32) -> Result<(usize, u32)> {
        match &self.homes[value as usize] {
            Home::Whole(source) => Ok((*source, index)),
            Home::Elements(sources) => {
                sources.get(&(index as usize)).map(|source| (*source, 0)).ok_or_else(|| {
                    let declared = &circuit.values[value as usize];
                    let element = element_text(&declared.name, &declared.shape, index as usize);
                    Error::Value(format!(
                        "`{element}` has no value: pass all of `{}` as one array",
                        declared.name
                    ))
                })
            }
        }
    }
}

/// Adds the sources of one declaration to `list`.
fn gather<'a>(
    value: usize,
    declared: &'a ValueDecl,
    values: &'a Values<'_>,
    list: &mut Vec<PassedValue<'a>>,
) -> Result<Home> {
    let name = &declared.name;
    let element = declared.element_names.iter().find(|(element, _)| values.get(element).is_some());
    match (values.get(name), element) {
        (Some(passed), None) => {
            list.push(PassedValue::new(name, value, passed, &declared.shape)?);
            Ok(Home::Whole(list.len() - 1))
        }
        (Some(_), Some((element, _))) => {
            Err(Error::Value(format!("`{element}` is an element of `{name}`: pass one or the other")))
        }
        (None, None) => {
            let kind = if declared.trainable { "param" } else { "input" };
            let shape = match declared.shape.as_slice() {
                [] => "a number".to_owned(),
                shape => format!("the shape {}", shape_text(shape)),
            };
            Err(Error::Value(format!("the {kind} `{name}` has no value; it takes {shape}")))
        }
        (None, Some(_)) => {
            let add = |(element, index): &'a (String, usize)| {
                let missing = || Error::Value(format!("`{element}` has no value; it takes a number"));
                list.push(PassedValue::new(element, value, values.get(element).ok_or_else(missing)?, &[])?);
                Ok((*index, list.len() - 1))
            };
            declared.element_names.iter().map(add).collect::<Result<_>>().map(Home::Elements)
        }
    }
}

fn broadcast<'s, 'a: 's>(sources: impl Iterator<Item = &'s PassedValue<'a>> + Clone) -> Result<Vec<usize>> {
    let mut shape = vec![1; sources.clone().map(|source| source.batch_axes.len()).max().unwrap_or(0)];
    for source in sources.clone() {
        for (from_end, (full, &own)) in shape.iter_mut().rev().zip(source.batch_axes.iter().rev()).enumerate()
        {
            if *full == 1 {
                *full = own;
            } else if own != 1 && own != *full {
                let sets_it =
                    |other: &&PassedValue<'_>| other.batch_axes.iter().rev().nth(from_end) == Some(&*full);
                let [first, second] =
                    [sources.clone().find(sets_it).unwrap_or(source), source].map(|source| {
                        format!("`{}` has the batch axes {}", source.name, shape_text(source.batch_axes))
                    });
                return Err(Error::Value(format!("{first} and {second}, which do not broadcast")));
            }
        }
    }
    Ok(shape)
}

fn names(circuit: &Circuit) -> impl Iterator<Item = &str> {
    let elements = circuit.values.iter().flat_map(|value| &value.element_names).map(|(name, _)| name);
    circuit.values.iter().map(|value| &value.name).chain(elements).map(String::as_str)
}

pub(crate) fn unknown_name(circuit: &Circuit, name: &str) -> Error {
    const MOST_LISTED: usize = 8;
    let listed: Vec<String> =
        circuit.values.iter().take(MOST_LISTED).map(|value| format!("`{}`", value.name)).collect();
    let hint = match closest(name, names(circuit)) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if listed.is_empty() => "it has none".to_owned(),
        None if circuit.values.len() > MOST_LISTED => format!("it has {} and more", listed.join(", ")),
        None => format!("it has {}", listed.join(", ")),
    };
    Error::Value(format!("the circuit has no input or param `{name}`; {hint}"))
}

/// A shape as NumPy prints it.
pub(crate) fn shape_text(shape: &[usize]) -> String {
    let axes: Vec<String> = shape.iter().map(usize::to_string).collect();
    format!("({}{})", axes.join(", "), if shape.len() == 1 { "," } else { "" })
}

/// The element at a flat index, as in `w[1, 2]`.
pub(super) fn element_text(name: &str, shape: &[usize], mut index: usize) -> String {
    let mut places = Vec::new();
    for axis in shape.iter().rev() {
        places.insert(0, (index % axis).to_string());
        index /= axis;
    }
    if places.is_empty() { name.to_owned() } else { format!("{name}[{}]", places.join(", ")) }
}
