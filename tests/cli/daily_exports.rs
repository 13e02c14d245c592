//! A quick run of tests/daily_exports.py. scripts/long-tests runs it on Debian's paths.

use crate::sandbox::Sandbox;

#[test]
fn days_of_exports_give_the_rows_that_python_gives() {
    let sandbox = Sandbox::new();
    let mut random = fastrand::Rng::with_seed(3);
    let path = |_| format!("usr/share/{}/{}\n", random.u8(..), random.u8(..));
    sandbox.write("paths", (0..30_000).map(path).collect::<String>());
    sandbox.write("daily_exports.py", include_str!("../daily_exports.py"));
    let report = sandbox.ok("python3 daily_exports.py paths");
    assert!(report.contains("csv: 30,000 paths") && report.contains("jsonl: 30,000 paths"));
}
