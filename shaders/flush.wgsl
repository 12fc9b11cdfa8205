// Sums through workgroup memory alone, for teams of any size.

fn scratch_at(row: u32, member: u32) -> u32 {
    return row * THREADS + (member << local_tile_bits()) + here.local_tile;
}

fn flush(first: u32, count: u32) {
    workgroupBarrier();
    for (var row = 0u; row < 8u; row++) {
        amplitudes[row * THREADS + here.thread] = kept[row];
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

    for (var row = here.member; 2u * row < count && here.stores; row += team) {
        var sum = vec2<real>();
        for (var part = 0u; part < (1u << part_bits); part++) {
            // Each row starts at another bank.
            sum += amplitudes[scratch_at(row, (part + row) & low_bits(part_bits))];
        }
        write_sums(first, count, row, sum);
    }
}
