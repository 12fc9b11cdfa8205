//! JSON: a number, nested lists of numbers, or an object that holds one under the value's name.

use serde_json::Value;

use super::{DataProblem, excerpt, new_array, subscripts};
use crate::Array;

/// What the parsed document and the array take.
pub(super) const BYTES_FOR_A_VALUE: usize = size_of::<Value>() + 16;
pub(super) const BYTES_FOR_A_LIST: usize = 2 * size_of::<Value>();

pub(super) fn parse(text: &str, name: &str) -> Result<Array, DataProblem> {
    let document: Value = serde_json::from_str(text).map_err(|error| invalid(text, &error))?;
    let value = match &document {
        Value::Object(fields) => fields.get(name).ok_or_else(|| {
            let keys = excerpt(&fields.keys().map(String::as_str).collect::<Vec<_>>().join(", "));
            format!("the object has no key `{name}`, only: {keys}")
        })?,
        other => other,
    };
    let firsts = std::iter::successors(value.as_array(), |list| list.first()?.as_array());
    let shape: Vec<usize> = firsts.map(Vec::len).collect();
    let mut data = Vec::new();
    flatten(value, &shape, &mut Vec::new(), &mut data)?;
    if data.is_empty() { Err("the list holds no numbers".into()) } else { new_array(shape, data) }
}

fn invalid(text: &str, error: &serde_json::Error) -> DataProblem {
    let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default().as_bytes();
    let hint = match line.get(error.column().saturating_sub(1)..).unwrap_or_default() {
        [b'N', b'a', b'N', ..] | [b'I', b'n', b'f', ..] => "; NaN and infinity are not values",
        [b'/' | b'#', ..] => "; JSON has no comments",
        _ => "",
    };
    format!("not valid JSON: {error}{hint}")
}

/// Appends the numbers of the part at `index`, which must have the shape of the first part at its depth.
fn flatten(
    value: &Value,
    shape: &[usize],
    index: &mut Vec<usize>,
    data: &mut Vec<f64>,
) -> Result<(), DataProblem> {
    match (value, value.as_f64(), shape) {
        (_, Some(number), []) => data.push(number),
        (Value::Array(items), _, [length, rest @ ..]) if items.len() == *length => {
            for (place, item) in items.iter().enumerate() {
                index.push(place);
                flatten(item, rest, index, data)?;
                index.pop();
            }
        }
        _ => {
            let place = if index.is_empty() { "the top".to_owned() } else { subscripts(index) };
            let expected =
                shape.first().map_or("a number".to_owned(), |length| format!("a list of {length}"));
            let found = match value {
                Value::Array(items) => format!("a list of {}", items.len()),
                Value::Object(_) => "an object".to_owned(),
                Value::String(text) => format!("the text \"{}\"", excerpt(text)),
                other => other.to_string(),
            };
            return Err(format!("at {place}: expected {expected}, found {found}"));
        }
    }
    Ok(())
}
