//! Numbers as spreadsheets write them, with either decimal mark and with digit groups.

/// The character before a number's decimals. The other one may group thousands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum DecimalMark {
    Point,
    Comma,
}

/// What a cell means under each decimal mark.
#[derive(Debug, Clone, Copy)]
pub(super) struct Readings {
    pub point: Option<f64>,
    pub comma: Option<f64>,
}

/// Spaces and apostrophes that only ever group digits.
const GROUPERS: [char; 5] = ['\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

impl Readings {
    pub fn of(cell: &str) -> Self {
        // Nearly every cell is plain, and has no point that could be taken for a thousands mark.
        let plain = cell.parse().ok().filter(|x: &f64| x.is_finite());
        match cell.split_once('.') {
            None if plain.is_some() => Self { point: plain, comma: plain },
            Some((_, decimals)) if plain.is_some() && decimals.len() != 3 => {
                Self { point: plain, comma: None }
            }
            _ => Self { point: parse(cell, '.', ','), comma: parse(cell, ',', '.') },
        }
    }

    pub fn with(self, mark: DecimalMark) -> Option<f64> {
        match mark {
            DecimalMark::Point => self.point,
            DecimalMark::Comma => self.comma,
        }
    }

    /// The mark that the cell must use, if it is a number with only one of them.
    pub fn evidence(self) -> Option<DecimalMark> {
        match (self.point, self.comma) {
            (Some(_), None) => Some(DecimalMark::Point),
            (None, Some(_)) => Some(DecimalMark::Comma),
            _ => None,
        }
    }
}

pub(super) fn is_number(cell: &str) -> bool {
    parse(cell, '.', ',').or_else(|| parse(cell, ',', '.')).is_some()
}

fn parse(cell: &str, decimal: char, thousands: char) -> Option<f64> {
    let cell = cell.replace(['−', '–'], "-");
    let (sign, digits) = cell.split_at(usize::from(cell.starts_with(['-', '+'])));
    let (whole, rest) = digits.split_at(digits.find([decimal, 'e', 'E']).unwrap_or(digits.len()));
    let groups: Vec<&str> = whole.split(|c| c == thousands || GROUPERS.contains(&c)).collect();
    let well_grouped = match groups[..] {
        [first, ref others @ ..] if !others.is_empty() => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && others.iter().all(|group| group.len() == 3)
                && !rest.starts_with(['e', 'E'])
        }
        _ => true,
    };
    if !well_grouped || rest.contains(thousands) {
        return None;
    }
    format!("{sign}{}{}", groups.concat(), rest.replace(',', "."))
        .parse()
        .ok()
        .filter(|x: &f64| x.is_finite())
}

/// What spreadsheets and data frames write where a number is missing or undefined.
pub(super) fn is_missing_marker(cell: &str) -> bool {
    const WORDS: [&str; 12] =
        ["nan", "inf", "infinity", "∞", "n/a", "na", "<na>", "null", "none", "missing", "?", ""];
    let word = cell.trim_start_matches(['-', '+', '−', '–']).to_lowercase();
    let spreadsheet_error = cell.len() > 1 && cell.starts_with('#') && !cell.contains(char::is_lowercase);
    !cell.is_empty() && (WORDS.contains(&word.as_str()) || spreadsheet_error || word.starts_with("err:"))
}

/// Whether the cell is more likely a spoiled number, such as `50%`, `(0.5)` or `about 0.5`, than a name.
pub(super) fn is_numeric_looking(cell: &str) -> bool {
    let has_decimals = |word: &str| word.contains(['.', ',']) && is_number(word.trim_end_matches(['.', ',']));
    let opens_with_digit = cell.chars().find(|c| c.is_alphanumeric()).is_some_and(char::is_numeric);
    opens_with_digit || is_missing_marker(cell) || cell.split_whitespace().any(has_decimals)
}
