//! See [`politeness_fuzz::response`].

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| _ = politeness_fuzz::response(data));
