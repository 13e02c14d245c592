//! Directories, files, maps and locks. Every system call of the library goes through `sys`, which
//! is where the crash simulator watches and fails them.

pub mod access;
pub mod clock;
pub mod directory;
pub mod file;
pub mod lock;
#[allow(unsafe_code)]
pub mod mapping;
pub mod memory;
pub mod overlay;
pub mod roster;
#[cfg(test)]
pub mod seam;
pub mod shared_memory;
#[allow(unsafe_code)]
mod sys;

pub use sys::{Hold, disk_use, with_signals_blocked};
