//! Windows. The kills of `dedupe --output` are in `faults`.

mod dedupe;
mod options;
mod time;

use crate::sandbox::Sandbox;

/// A line stays on the day that it comes, and on the two after it.
const TWO_DAYS: &str = "--window 2d --generations 2 --event-time --capacity 1k";
/// The start of 2020, in seconds.
const NEW_YEAR: u64 = 1_577_836_800;

/// With an empty window `s`, in which no test meets a false positive.
fn with_window(options: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok(&format!(
        "everbloom create s --error-rate 1e-12 --seed 1 {options}"
    ));
    sandbox
}
