//! See [`politeness_fuzz::documents`].

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    politeness_fuzz::documents(data);
});
