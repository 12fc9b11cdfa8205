// Sums within subgroups and then across them, for a team that has the workgroup to itself. A subgroup may
// have any size, be partly empty, and hold any of the threads.

var<private> subgroup: u32;
var<private> subgroup_count: u32;

fn flush(first: u32, count: u32) {
    workgroupBarrier();
    for (var row = 0u; row < 8u; row++) {
        if 2u * row < count {
            kept[row] = subgroupAdd(kept[row]);
        }
    }
    if subgroupBroadcastFirst(here.thread) == here.thread {
        for (var row = 0u; row < 8u; row++) {
            if 2u * row < count {
                amplitudes[8u * subgroup + row] = kept[row];
            }
        }
    }
    workgroupBarrier();

    for (var first_row = 0u; 2u * first_row < count; first_row += THREADS) {
        let row = first_row + here.thread;
        if 2u * row < count {
            var sum = vec2<real>();
            for (var other = 0u; other < subgroup_count; other++) {
                sum += amplitudes[8u * other + row];
            }
            write_sums(first, count, row, sum);
        }
    }
}
