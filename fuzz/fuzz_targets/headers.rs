//! See [`politeness_fuzz::headers`].

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    politeness_fuzz::headers(data);
});
