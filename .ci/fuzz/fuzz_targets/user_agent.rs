#![no_main]

libfuzzer_sys::fuzz_target!(|data: &str| apihog_fuzz::user_agent(data));
