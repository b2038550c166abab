//! See [`politeness_fuzz::headers`].

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| _ = politeness_fuzz::headers(data));
