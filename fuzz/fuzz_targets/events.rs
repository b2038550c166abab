//! See [`politeness_fuzz::events`].

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    politeness_fuzz::events(data);
});
