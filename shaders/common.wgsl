// Starts every kernel, after the declarations that the generator writes: `real`, THREADS, the
// `launch` parameters and the bindings.

alias complex = vec2<real>;

fn times(a: complex, b: complex) -> complex {
    return complex(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

// The real part of conj(a) b.
fn overlap(a: complex, b: complex) -> real {
    return a.x * b.x + a.y * b.y;
}

fn is_odd(bits: u32) -> bool {
    return (countOneBits(bits) & 1u) == 1u;
}

fn low_bits(count: u32) -> u32 {
    return (1u << count) - 1u;
}

// Makes room for a 0 at the place of `bit`, a power of two.
fn with_zero_at(index: u32, bit: u32) -> u32 {
    return index + (index & ~(bit - 1u));
}

// For kernels with one thread to an item. Those from `launch.end` on do not exist.
fn item_of(group: vec3<u32>, thread: u32) -> u32 {
    return launch.first + group.x * THREADS + thread;
}
