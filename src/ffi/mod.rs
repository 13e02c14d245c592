//! The C ABI: conversion only, no logic.
//!
//! The doc comments of the public items become `include/everbloom.h`, so they are written for C
//! programmers. The rules that all calls share are at the top of `cbindgen.toml`, from where
//! they go into the header. Pointers to single values arrive as `Option<&T>`, `Option<Box<T>>` or, for
//! outputs, `Option<&mut MaybeUninit<T>>`, so only buffers, strings and callbacks need `unsafe`.

#![allow(unsafe_code, non_camel_case_types)]
#![allow(
    clippy::too_many_arguments,
    reason = "cgo cannot pass a struct of pointers"
)]

// The header declares things in this order, which the blank lines keep from being sorted.
mod status;

mod error;

mod options;

mod batch;

mod writer;

mod reader;

mod stats;

mod counters;

mod progress;

mod damage;

mod ship;

mod archive;

mod library;

mod owned;
mod pointer;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod unloading;
