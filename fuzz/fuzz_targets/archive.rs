#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    everbloom_fuzz::hostile_archive::archive(input);
});
