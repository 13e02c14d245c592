//! The logic of the fuzzers, which `cargo test` also runs on seeded inputs.

#[path = "../tests/format/envelope.rs"]
mod envelope;
#[path = "../tests/format/hostile.rs"]
pub mod hostile;
#[path = "../tests/format/hostile_archive.rs"]
pub mod hostile_archive;
#[path = "../tests/format/hostile_log.rs"]
pub mod hostile_log;
#[path = "../tests/format/hostile_window.rs"]
pub mod hostile_window;
