//! See [`politeness_fuzz::documents`].

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| _ = politeness_fuzz::documents(data));
