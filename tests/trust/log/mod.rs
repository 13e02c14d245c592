//! The same promises for a writer that has a log. Its kills and its sandbox are with the others'.

mod damage;
mod index;
mod sharing;
mod space;
mod threads;
