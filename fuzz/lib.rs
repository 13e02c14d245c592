//! The logic of the fuzzers, which `cargo test` also runs on seeded inputs.

#[path = "../tests/format/envelope.rs"]
mod envelope;
#[path = "../tests/format/hostile.rs"]
pub mod hostile;
