//! In test builds, lets the crash simulator watch and fail one thread's system calls. Other threads are not affected.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::panic::Location;
use std::path::Path;

#[derive(Debug)]
pub enum Call<'a> {
    /// One whose whole effect shows in the files, if it has any.
    Plain(Kind),
    Rename(&'a Path),
    Write(&'a File, u64, &'a [u8]),
    Sync(&'a File),
    Flush(&'a File, Range<usize>),
    /// Makes nothing durable, but its failure loses pages as a flush's does.
    WriteOut(&'a File, Range<usize>),
    /// Stores that change nothing, and so cannot be seen in the file.
    MarkDirty(&'a File, Range<usize>),
    /// The calls that follow write again what the cache may have already.
    Rewrite,
    /// Standing in for it says yes.
    IsOnNetwork,
}

impl Call<'_> {
    pub fn open(creates: bool) -> Self {
        Self::Plain(if creates { Kind::Create } else { Kind::Open })
    }

    pub fn is_flush(&self) -> bool {
        matches!(self, Self::Sync(_) | Self::Flush(..))
    }
}

/// What a system call does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Open,
    Examine,
    List,
    Read,
    Map,
    Lock,
    SetAccess,
    Create,
    Remove,
    Rename,
    RenameManifest,
    Resize,
    Write,
    FlushFile,
    FlushDirectory,
    /// Not a call of its own: making what looks right in the cache count as dirty.
    Redirty,
}

impl Kind {
    pub fn of(call: &Call) -> Self {
        match call {
            Call::Plain(kind) => *kind,
            Call::Rename(to) if to.as_os_str() == "MANIFEST" => Self::RenameManifest,
            Call::Rename(_) => Self::Rename,
            Call::IsOnNetwork => Self::Examine,
            Call::Write(..) | Call::WriteOut(..) => Self::Write,
            Call::Sync(file) if file.metadata().unwrap().is_dir() => Self::FlushDirectory,
            Call::Sync(_) | Call::Flush(..) => Self::FlushFile,
            Call::MarkDirty(..) | Call::Rewrite => Self::Redirty,
        }
    }

    pub fn is_flush(self) -> bool {
        matches!(self, Self::FlushFile | Self::FlushDirectory)
    }

    pub fn changes_nothing(self) -> bool {
        self <= Self::SetAccess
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

/// Whether this thread's system calls go to a hook.
pub fn is_hooked() -> bool {
    HOOK.with(|hook| hook.try_borrow().map_or(true, |hook| hook.is_some()))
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
    match HOOK.with(|hook| hook.try_borrow().is_err()) {
        // The hook itself is running, so its calls are not observed anyway.
        true => work(),
        false => with_hook(Box::new(|call, _| Ok(call.is_flush())), work),
    }
}
