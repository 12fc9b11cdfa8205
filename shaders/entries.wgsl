// Copies single amplitudes of each sample's state to a short row, or adds a row to them. Each item of the table
// has an amplitude's address and its place in the row.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let item = item_of(group, thread);
    if item < launch.end {
        let sample = item / launch.count;
        let entry = table[launch.table_at + item % launch.count];
        let address = (sample << launch.state_bits) + entry.x;
        let place = sample * launch.row_length + entry.y;
        if launch.inward != 0u {
            copies[address] += originals[place];
        } else {
            copies[place] = originals[address];
        }
    }
}
