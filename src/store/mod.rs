//! Stores. Each folder imports only those after it in this list, and the files that follow them.

pub mod publish;

pub mod check;

pub mod write;

pub mod read;

pub mod chain;

pub mod locate;
pub mod options;
pub mod plan;
pub mod progress;
pub mod sizing;
pub mod stats;
