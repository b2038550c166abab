//! See [`politeness_fuzz::robots`].

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    politeness_fuzz::robots(data);
});
