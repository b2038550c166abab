//! See [`politeness_fuzz::response`].

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    politeness_fuzz::response(data);
});
