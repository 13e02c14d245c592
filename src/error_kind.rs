//! The one table of error kinds.
//!
//! The C statuses and Go's errors are made from it, so its text must suit every language. To add a
//! kind, give it the next number and run `scripts/generate`. The numbers are part of the C ABI, which
//! keeps 0 for success and 20 for a panic. `build.rs` compiles this file too.

macro_rules! error_kinds {
    ($($(#[doc = $doc:literal])+ $kind:ident = $status:literal, $summary:literal;)+) => {
        /// What went wrong, for programs to act on.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ErrorKind {
            $($(#[doc = $doc])+ $kind = $status,)+
        }

        /// Each kind, a few words for it, and the lines of its documentation.
        #[cfg(feature = "ffi")]
        pub const KINDS: &[(ErrorKind, &std::ffi::CStr, &[&str])] =
            &[$((ErrorKind::$kind, $summary, &[$($doc),+])),+];
    };
}

error_kinds! {
    /// An argument is missing, malformed or outside its accepted range.
    InvalidArgument = 1, c"invalid argument";
    /// There is no store at the path.
    NotFound = 2, c"not found";
    /// Something is already where a new store was to go.
    AlreadyExists = 3, c"already exists";
    /// The path holds something other than a store.
    NotAStore = 4, c"not a store";
    /// A file of the store is corrupt, missing, stale or from another store. Repair the store, or
    /// restore it from a copy.
    Damaged = 5, c"store is damaged";
    /// The store needs a later release of everbloom.
    TooNew = 6, c"store needs a later version";
    /// A given parameter contradicts the stored one.
    Mismatch = 7, c"parameter contradicts the stored one";
    /// The store has another writer, or a shared writer has held this one up for too long.
    Locked = 8, c"store has another writer";
    /// A new key needs growth that the parameters or the size cap forbid. The store stays usable.
    Full = 9, c"store is full";
    /// The disk, a quota or the file-size limit leaves no room. Nothing is lost.
    NoSpace = 10, c"no space";
    /// Permissions or a read-only mount forbid the call.
    PermissionDenied = 11, c"permission denied";
    /// Any other failure of the operating system. The error carries its errno.
    Io = 12, c"input/output error";
    /// The store's files were replaced or deleted. Open the path again.
    Replaced = 13, c"store was replaced";
    /// An earlier failure, such as that of a flush, disabled this writer. Close it, and open the
    /// store again.
    Poisoned = 14, c"writer was disabled by an earlier failure";
    /// The handle was inherited through a fork, and works only in the parent.
    Forked = 15, c"writer was inherited through fork";
    /// The store is on a file system such as NFS, SMB or FUSE, where other hosts would see neither
    /// the lock nor the maps, and the single-host option was not set.
    NetworkFileSystem = 16, c"store is on a network file system";
    /// A repair would exceed the promised error rate, and its options did not accept that.
    RateNotAccepted = 17, c"repair would exceed the promised error rate";
    /// A repair was refused, because a missing or stale file held keys.
    KeysLost = 18, c"keys are lost";
    /// A builder was given no keys, and was not told to allow an empty store.
    EmptyInput = 19, c"no keys were given";
    /// The caller stopped the call, which changed nothing.
    Cancelled = 21, c"cancelled";
}
