//! A crash simulator. The real code runs on a real directory, which stands for the page cache,
//! while a model keeps track of what the disk may hold.
//!
//! A *life* is one process's run of a script, with at most one failed system call. Each of its
//! I/O steps is a *moment*, at which it may be killed or lose power. That leaves an *image*, which
//! must keep every promise made so far, and on which the next life may start.
//!
//! `EVERBLOOM_LONG=1 cargo test --lib simulator -- --nocapture` runs the long version.

mod action;
mod check;
mod disk;
mod explore;
mod machine;
mod promises;
mod scenarios;
mod user;
mod world;

mod crashes;
mod failures;
mod races;
mod rate;
mod removals;
mod survivors;

/// An objection: how a promise was broken.
type Verdict<T = ()> = Result<T, String>;

/// How much to do: `quick`, or with `EVERBLOOM_LONG=1`, `long`.
fn effort<T>(quick: T, long: T) -> T {
    match std::env::var_os("EVERBLOOM_LONG").is_some_and(|value| value == "1") {
        true => long,
        false => quick,
    }
}

/// In memory where that is possible, since thousands of stores are written.
fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in("/dev/shm")
        .or_else(|_| tempfile::tempdir())
        .unwrap()
}
