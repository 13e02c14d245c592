//! The same promises for windows, whose generations come and go meanwhile.

mod damage;
mod kills;
mod ledger;
mod readers;
mod replacing;
mod space;
mod support;
