// One gate in one sweep, without tiles. KIND is a constant, so a kernel keeps one branch.

fn is_selected(index: u32) -> bool {
    return (index & launch.mask) == launch.expected && (launch.parity == 0u || is_odd(index & launch.parity));
}

fn mix_pair(low: u32, sample: u32) {
    let high = low + launch.bit;
    let a = psi[low];
    let b = psi[high];
    if KIND == CONTROLLED_X {
        psi[low] = b;
        psi[high] = a;
    } else {
        let rotation = value_in(launch.slot + 2u, sample);
        let rotated = times(b, value_in(launch.slot, sample));
        psi[low] = rotation.x * a - rotation.y * rotated;
        psi[high] = times(rotation.y * a + rotation.x * rotated, value_in(launch.slot + 4u, sample));
    }
}

fn mix_four(base: u32, sample: u32) {
    let at = vec4(base) + vec4(0u, launch.bit, launch.high_bit, launch.bit + launch.high_bit);
    let a = psi[at.x];
    let b = psi[at.y];
    let c = psi[at.z];
    let d = psi[at.w];
    for (var row = 0u; row < 4u; row++) {
        let slot = launch.slot + 8u * row;
        psi[at[row]] = times(value_in(slot, sample), a) + times(value_in(slot + 2u, sample), b)
            + times(value_in(slot + 4u, sample), c) + times(value_in(slot + 6u, sample), d);
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let item = item_of(group, thread);
    var index = item;
    if KIND != PHASE {
        index = with_zero_at(index, launch.bit);
    }
    if KIND == DENSE {
        index = with_zero_at(index, launch.high_bit);
    }
    if item < launch.end && is_selected(index) {
        let sample = index >> launch.state_bits;
        if KIND == PHASE {
            psi[index] = times(psi[index], value_in(launch.slot, sample));
        } else if KIND == DENSE {
            mix_four(index, sample);
        } else {
            mix_pair(index, sample);
        }
    }
}
