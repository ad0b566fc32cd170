#![no_main]

libfuzzer_sys::fuzz_target!(|data: &str| apihog_fuzz::printed_struct(data));
