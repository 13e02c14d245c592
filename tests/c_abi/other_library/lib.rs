//! Another static Rust library, for panic.c to link beside everbloom.

#[unsafe(no_mangle)]
pub extern "C" fn other_catches_its_panic() -> bool {
    std::panic::catch_unwind(|| panic!("in the other library")).is_err()
}
