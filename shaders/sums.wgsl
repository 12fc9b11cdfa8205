// Sums up to sixteen numbers at a time over a team, always in the same order.

// The newest number is first.
var<private> kept: array<vec2<real>, 8>;

fn keep(number: real) {
    for (var row = 7u; row > 0u; row--) {
        kept[row] = vec2(kept[row - 1u].y, kept[row].x);
    }
    kept[0] = vec2(number, kept[0].x);
}

fn scratch_at(row: u32, member: u32) -> u32 {
    return SCRATCH + row * THREADS + (member << local_tile_bits()) + here.local_tile;
}

// Writes the team's sums of the newest `count` numbers, oldest first, from slot `first` on.
// It overwrites eight amplitudes to a thread of workgroup memory, from SCRATCH on.
fn flush(first: u32, count: u32) {
    workgroupBarrier();
    for (var row = 0u; row < 8u; row++) {
        amplitudes[SCRATCH + row * THREADS + here.thread] = kept[row];
    }
    workgroupBarrier();

    let team = 1u << team_bits();
    let part_bits = max(team_bits(), 3u) - 3u;
    for (var task = here.member; task < (8u << part_bits); task += team) {
        let row = task >> part_bits;
        let part = task & low_bits(part_bits);
        var sum = vec2<real>();
        for (var step = 0u; step < min(team, 8u); step++) {
            sum += amplitudes[scratch_at(row, part + (step << part_bits))];
        }
        amplitudes[scratch_at(row, part)] = sum;
    }
    workgroupBarrier();

    let newest = launch.sums_at + (here.tile - launch.first) * launch.sums_stride + first + count - 1u;
    for (var row = here.member; 2u * row < count && here.stores; row += team) {
        var sum = vec2<real>();
        for (var part = 0u; part < (1u << part_bits); part++) {
            // Each row starts at another bank.
            sum += amplitudes[scratch_at(row, (part + row) & low_bits(part_bits))];
        }
        sums[newest - 2u * row] = sum.x;
        if 2u * row + 1u < count {
            sums[newest - 2u * row - 1u] = sum.y;
        }
    }
    workgroupBarrier();
}
