// Writes multiples of old states into new ones. A piece is an address in each and a factor; the steps say
// what each bit of an item adds to both addresses.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let item = item_of(group, thread);
    if item < launch.end {
        let piece = launch.pieces_at + (item >> launch.steps);
        var at = addresses[piece];
        for (var bit = 0u; bit < launch.steps; bit++) {
            at += addresses[launch.steps_at + bit] * ((item >> bit) & 1u);
        }
        var value = times(factors[piece], originals[at.x]);
        if launch.adds != 0u {
            value += psi[at.y];
        }
        psi[at.y] = value;
    }
}
