#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| apihog_fuzz::input(data));
