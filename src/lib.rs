//! A scalable Bloom filter that lives on disk.
