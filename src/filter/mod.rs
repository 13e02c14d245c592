//! The filter itself: hashing, sizing, the growth schedule and the SIMD kernels. No I/O.

mod case;
pub mod hash;
#[allow(unsafe_code)]
pub mod kernel;
pub mod keys;
pub mod model;
pub mod page;
pub mod places;
pub mod probe;
pub mod repeats;
pub mod schedule;
pub mod window;
