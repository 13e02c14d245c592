//! This release beside release 0.1, which knows nothing of the log. `scripts/test` runs these.

mod case;
mod exchange;
mod flushes;
mod logging;
mod old;
mod shared;
mod stores;
mod window;
