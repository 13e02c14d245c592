//! The filters that are compared, each behind the same two calls.

mod boost;
mod common;
pub mod floor;
mod others;
mod ours;
mod split_block;

pub use self::common::Contender;

/// Makes an empty contender for this many keys. Those that grow do not look at the number.
pub type Start = fn(usize) -> Box<dyn Contender>;

pub const BATCHED: &str = "everbloom, batches";
pub const SINGLE: &str = "everbloom, one key a call";
pub const SPLIT_BLOCK: &str = "split-block chain";
pub const PREFETCHED: &str = "split-block chain, prefetched";
pub const GROWABLE: &str = "growable-bloom-filter";
pub const QFILTER: &str = "qfilter, told a maximum";
pub const FIXED: &str = "everbloom, told the size";
pub const BOOST: &str = "Boost.Bloom, told the size";
pub const FASTBLOOM: &str = "fastbloom, told the size";

pub const ALL: [(&str, Start); 9] = [
    (BATCHED, ours::batched),
    (SINGLE, ours::single),
    (SPLIT_BLOCK, split_block::plain),
    (PREFETCHED, split_block::prefetched),
    (GROWABLE, others::growable),
    (QFILTER, others::qfilter),
    (FIXED, ours::fixed),
    (BOOST, boost::start),
    (FASTBLOOM, others::fastbloom),
];
