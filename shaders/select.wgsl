// Writes multiples of old states into new ones. A piece is an address in each and a factor; the steps say
// what each run of an item's bits adds to both addresses.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let item = item_of(group, thread);
    if item < launch.end {
        let piece = launch.pieces_at + (item >> launch.piece_bits);
        var at = addresses[piece].xy;
        var rest = item;
        for (var number = 0u; number < launch.steps; number++) {
            let stride = addresses[launch.steps_at + number];
            at += stride.xy * (rest & low_bits(stride.z));
            rest >>= stride.z;
        }
        var value = times(factors[piece], originals[at.x]);
        if launch.adds != 0u {
            value += psi[at.y];
        }
        psi[at.y] = value;
    }
}
