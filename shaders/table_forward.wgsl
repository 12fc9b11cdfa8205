// A forward pass has one state and gathers no gradients.

const STATES = 1u;

fn differentiate(op: Op) {}

fn flush_gradients(first: u32, count: u32) {}
