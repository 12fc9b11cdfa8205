//! Users' names as they are shown in tables and drawings.

/// The element at a row-major index, such as `w[2,0]`.
pub fn element_name(name: &str, shape: &[usize], flat: usize) -> String {
    let index: Vec<String> = unravel(flat, shape).iter().map(usize::to_string).collect();
    if index.is_empty() { name.to_owned() } else { format!("{name}[{}]", index.join(",")) }
}

/// The place along each axis of the element at a row-major index.
pub fn unravel(mut flat: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (place, axis) in index.iter_mut().zip(shape).rev() {
        (flat, *place) = (flat / axis, flat % axis);
    }
    index
}

/// The text cut to a width on screen, with characters that would act on a terminal or break XML replaced.
pub fn fitted(text: &str, width: usize) -> String {
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    console::truncate_str(&text.replace(is_unsafe, "\u{fffd}"), width, "…").into_owned()
}
