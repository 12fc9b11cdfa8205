//! Quantities as people read them.

/// Milliseconds to three digits, in the unit that suits them.
pub(crate) fn duration(ms: f64) -> String {
    let (value, unit) = match ms {
        999.5.. => (ms / 1e3, "s"),
        0.9995.. => (ms, "ms"),
        _ => (ms * 1e3, "µs"),
    };
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}

pub(crate) fn passes(count: usize) -> String {
    format!("{count} pass{}", if count == 1 { "" } else { "es" })
}
