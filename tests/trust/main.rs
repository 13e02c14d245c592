//! The library's promises when things go wrong: kills, damage, full disks and sharing.
//!
//! With `EVERBLOOM_LONG=1` the same tests run long. Add `--nocapture` to see their counts.

#![cfg(target_os = "linux")]

mod archives;
mod bookmarks;
mod building;
mod copies;
mod damage;
mod file_systems;
mod forks;
mod full_disk;
mod kills;
mod leftovers;
mod limits;
mod links;
mod locking;
mod log;
mod merging;
mod overlay;
mod permissions;
mod repaired_rate;
mod replacing;
mod restores;
mod sandboxes;
mod shared;
mod snapshots;
mod support;
mod threads;
mod window;
