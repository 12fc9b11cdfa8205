//! Text as editors and shells save it.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// Decodes UTF-8, UTF-16 or UTF-32, with or without a byte-order mark, or else Windows-1252.
/// Every line end becomes `\n`.
pub fn decode(bytes: Vec<u8>) -> Result<String, String> {
    let text = match bytes[..] {
        [0xFF, 0xFE, 0, 0, ..] | [1..=255, 0, 0, 0, ..] => utf32(&bytes, u32::from_le_bytes)?,
        [0, 0, 0xFE, 0xFF, ..] | [0, 0, 0, 1..=255, ..] => utf32(&bytes, u32::from_be_bytes)?,
        [0xFF, 0xFE, ..] | [1..=255, 0, ..] => strictly(UTF_16LE, &bytes)?,
        [0xFE, 0xFF, ..] | [0, 1..=255, ..] => strictly(UTF_16BE, &bytes)?,
        [0xEF, 0xBB, 0xBF, ..] => strictly(UTF_8, &bytes)?,
        _ => String::from_utf8(bytes).or_else(|error| strictly(WINDOWS_1252, error.as_bytes()))?,
    };
    let text = normalize(text);
    if text.contains('\0') {
        return Err("it is not text: it holds NUL bytes".to_owned());
    }
    Ok(text)
}

/// Drops a byte-order mark and DOS's end-of-file marks, and makes every line end `\n`.
pub(crate) fn normalize(mut text: String) -> String {
    text.truncate(text.trim_end_matches(['\x1a', '\0']).len());
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    if text.contains('\r') {
        text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n")
    } else {
        text
    }
}

fn strictly(encoding: &'static Encoding, bytes: &[u8]) -> Result<String, String> {
    let text = encoding.decode_without_bom_handling_and_without_replacement(bytes);
    text.map(String::from)
        .ok_or_else(|| format!("it is not text: it starts as {} but is not", encoding.name()))
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> Result<String, String> {
    let (units, rest) = bytes.as_chunks();
    let text: Option<String> = units.iter().map(|bytes| char::from_u32(unit(*bytes))).collect();
    text.filter(|_| rest.is_empty())
        .ok_or_else(|| "it is not text: it starts as UTF-32 but is not".to_owned())
}
