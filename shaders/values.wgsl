// For kernels that learn their slots as they run. Sines and cosines come from the host, which computes
// them in double precision.

// `slot` is twice an index, plus 1 for a value that each sample has its own of.
fn value_in(slot: u32, sample: u32) -> complex {
    let index = slot >> 1u;
    if (slot & 1u) == 1u {
        return own_values[sample * launch.own_stride + launch.own_at + index];
    }
    let two = shared_values[index >> 1u];
    return select(two.xy, two.zw, (index & 1u) == 1u);
}
