#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    qcc_fuzz::check_noise_model(bytes);
});
