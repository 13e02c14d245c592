//! A scalable Bloom filter that lives on disk.
//!
//! A *store* is a directory that remembers which keys were seen. It grows by adding
//! *sub-filters*, keeps the error rate it was given at any size, and never reports an inserted key
//! as absent. One [`Writer`] or several [shared](Options::shared) ones, and any number of
//! [`Reader`]s, in any processes, can have it open.
//!
//! ```
//! use everbloom::{Options, Reader, Writer};
//!
//! # let scratch = tempfile::tempdir()?;
//! # let path = scratch.path().join("seen.bloom");
//! let writer = Writer::open_or_create(&path, &Options::new().error_rate(1e-6))?;
//! assert!(writer.insert("https://example.com/")?);
//! assert!(!writer.insert("https://example.com/")?);
//! writer.close()?;
//!
//! assert!(Reader::open(&path)?.contains("https://example.com/")?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(not(all(
    any(target_os = "linux", target_os = "macos"),
    target_pointer_width = "64",
    target_endian = "little"
)))]
compile_error!("everbloom needs 64-bit little-endian Linux or macOS");

mod api;
mod atomic;
mod error;
mod error_kind;
#[cfg(feature = "ffi")]
mod ffi;
mod filter;
mod format;
mod os;
#[cfg(test)]
mod simulator;
mod store;
mod window;

pub use api::export::{export, export_to};
pub use api::import::{import, import_from};
pub use api::reader::Reader;
pub use api::tools::{create_like, merge, plan, repair, snapshot, verify};
pub use api::writer::Writer;
pub use error::{BatchError, Error, Result};
pub use error_kind::ErrorKind;
pub use filter::hash::Hashing;
pub use filter::kernel::kernel;
pub use filter::keys::{Keys, Prehashed};
pub use filter::schedule::Parameters;
pub use filter::window::{Window, WindowLength};
pub use format::bookmark::MAX_BOOKMARK_BYTES;
pub use format::record::StoreId;
pub use store::check::damage::Damage;
pub use store::check::repair::Repair;
pub use store::check::verify::Verification;
pub use store::options::{Options, RepairOptions, ShipOptions};
pub use store::plan::Plan;
pub use store::progress::ProgressReply;
pub use store::publish::builder::Builder;
pub use store::stats::{GenerationStats, Stats, SubFilterStats};
pub use store::write::counters::Counters;
// These serve the `everbloom` command, and may change in any release.
#[doc(hidden)]
pub use api::export::open_if_stream;
#[doc(hidden)]
pub use store::write::{key_set::KeySet, transaction::Prepared};
#[doc(hidden)]
pub use {os::memory::spare_memory, store::read::footprint::Footprint};

#[cfg(doctest)]
#[doc = include_str!("../docs/service.md")]
struct ServiceManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/windows.md")]
struct WindowsManual;
