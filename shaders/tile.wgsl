// A team of threads works on one tile of one sample. When tiles are small, a workgroup holds
// several teams.

struct Place {
    thread: u32,
    local_tile: u32,
    // The thread's number in its team.
    member: u32,
    // Counts the tiles of all samples.
    tile: u32,
    // The bits of an amplitude's index that all the thread's registers share: `member`, then the
    // tile's number in its sample.
    who: u32,
    sample: u32,
    // Where the sample's state starts.
    origin: u32,
    // A team past the last tile repeats it, to reach every barrier, and stores nothing.
    stores: bool,
}

var<private> here: Place;

fn local_tile_bits() -> u32 {
    return THREAD_BITS - team_bits();
}

fn enter(group: vec3<u32>, thread: u32) {
    let local_tile = thread & low_bits(local_tile_bits());
    let member = thread >> local_tile_bits();
    let wanted = launch.first + (group.x << local_tile_bits()) + local_tile;
    let tile = select(min(wanted, launch.end - 1u), wanted, local_tile_bits() == 0u);
    let who = member | ((tile & low_bits(outer_bits())) << team_bits());
    let sample = tile >> outer_bits();
    let stores = local_tile_bits() == 0u || wanted < launch.end;
    here = Place(thread, local_tile, member, tile, who, sample, sample << launch.state_bits, stores);
}
