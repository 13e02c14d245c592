//! The choice of a probe kernel.

use std::process::Command;

const VARIABLE: &str = "EVERBLOOM_KERNEL";

/// Tests share their environment, so this one starts itself again with its own.
#[test]
fn the_environment_can_name_the_kernel() {
    if std::env::var_os(VARIABLE).is_some_and(|name| name == "portable") {
        return assert_eq!(everbloom::kernel().unwrap(), "portable");
    }
    let child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "kernel::the_environment_can_name_the_kernel"])
        .env(VARIABLE, "portable")
        .output()
        .unwrap();
    let printed = String::from_utf8(child.stdout).unwrap();
    assert!(printed.contains("ok. 1 passed"), "{printed}");
}
