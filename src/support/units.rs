//! Quantities as people read them.

/// Milliseconds to three digits, in the unit that suits them.
pub fn duration(ms: f64) -> String {
    let (value, unit) = match ms {
        999.5.. => (ms / 1e3, "s"),
        0.9995.. => (ms, "ms"),
        _ => (ms * 1e3, "µs"),
    };
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}

/// "1 pass", "2 passes".
pub fn passes(count: usize) -> String {
    format!("{count} pass{}", if count == 1 { "" } else { "es" })
}

/// From here on, a size says more as a power of two than in any unit.
pub(crate) const BEYOND_UNITS: u128 = 1 << 60;

/// A size in binary units, to one decimal.
pub fn rounded_bytes(count: u128) -> String {
    const UNITS: [&str; 6] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
    let power = count.max(1).ilog2();
    if count >= BEYOND_UNITS {
        return format!("{}2^{power} bytes", if count.is_power_of_two() { "" } else { "more than " });
    }
    let unit = power as usize / 10;
    format!("{:.*} {}", unit.min(1), count as f64 / (1u64 << (10 * unit)) as f64, UNITS[unit])
}
