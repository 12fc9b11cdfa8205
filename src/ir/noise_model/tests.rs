//! The placing of errors, read from the printed circuit.
