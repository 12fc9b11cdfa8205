#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    qcc_fuzz::check_circuit(&[b"OPENQASM 3.0;\n", bytes].concat());
});
