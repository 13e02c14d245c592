//! Where the store's system calls meet the simulator. Other threads are not affected.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::panic::Location;
use std::path::Path;

#[derive(Debug)]
pub enum Call<'a> {
    Open,
    Examine,
    List,
    Read,
    Map,
    Lock,
    SetAccess,
    Create,
    Remove,
    Rename(&'a Path),
    Resize,
    Write(&'a File, u64, &'a [u8]),
    Sync(&'a File),
    Flush(&'a File, Range<usize>),
    /// Stores that change nothing, and so cannot be seen in the file.
    MarkDirty(&'a File, Range<usize>),
    /// The calls that follow write again what the cache may have already.
    Rewrite,
}

impl Call<'_> {
    pub fn open(creates: bool) -> Self {
        if creates { Self::Create } else { Self::Open }
    }

    pub fn is_flush(&self) -> bool {
        matches!(self, Self::Sync(_) | Self::Flush(..))
    }
}

/// Says whether it has stood in for the call.
type Hook = Box<dyn FnMut(Call, &'static Location<'static>) -> io::Result<bool>>;

thread_local! {
    static HOOK: RefCell<Option<Hook>> = const { RefCell::new(None) };
}

#[track_caller]
pub fn intercept(call: Call) -> io::Result<bool> {
    let caller = Location::caller();
    HOOK.with(|hook| match hook.try_borrow_mut().as_deref_mut() {
        Ok(Some(hook)) => hook(call, caller),
        Ok(None) => Ok(false),
        // The hook itself is using a store.
        Err(_) => Ok(call.is_flush()),
    })
}

#[track_caller]
pub fn marked_dirty(file: &File, range: Range<usize>) {
    intercept(Call::MarkDirty(file, range)).expect("a store to memory does not fail");
}

/// Runs `work` with its system calls going to `hook`.
pub fn with_hook<T>(hook: Hook, work: impl FnOnce() -> T) -> T {
    let outer = HOOK.replace(Some(hook));
    let result = work();
    HOOK.set(outer);
    result
}

/// Runs `work` outside the simulation, without waiting for the real disk.
pub fn unobserved<T>(work: impl FnOnce() -> T) -> T {
    with_hook(Box::new(|call, _| Ok(call.is_flush())), work)
}
