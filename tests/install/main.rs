//! Using everbloom from outside the checkout. `scripts/test-install` sets the scene and runs these.

mod languages;
mod layout;
mod project;
mod python;
mod readme;
mod routes;
#[path = "../toolchain/mod.rs"]
mod toolchain;
