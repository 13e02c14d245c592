package everbloom

// #include <everbloom.h>
import "C"

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
)

// The kinds of failure. Test for them with [errors.Is]. ErrNotFound, ErrAlreadyExists,
// ErrPermissionDenied and ErrClosed also match [fs.ErrNotExist], [fs.ErrExist], [fs.ErrPermission]
// and [fs.ErrClosed].
var (
	// The handle was closed.
	ErrClosed error = closed

	// Generated: failures of everbloom_status.

	// A bug in the library stopped the call. It may have done part of its work, even in a batch that
	// reports no keys as applied. Close the handle.
	ErrPanic error = status(C.EVERBLOOM_PANIC)

	// An argument is missing, malformed or outside its accepted range.
	ErrInvalidArgument error = status(C.EVERBLOOM_INVALID_ARGUMENT)

	// There is no store at the path.
	ErrNotFound error = status(C.EVERBLOOM_NOT_FOUND)

	// Something is already where a new store was to go.
	ErrAlreadyExists error = status(C.EVERBLOOM_ALREADY_EXISTS)

	// The path holds something other than a store.
	ErrNotAStore error = status(C.EVERBLOOM_NOT_A_STORE)

	// A file of the store is corrupt, missing, stale or from another store. Repair the store, or
	// restore it from a copy.
	ErrDamaged error = status(C.EVERBLOOM_DAMAGED)

	// The store needs a later release of everbloom.
	ErrTooNew error = status(C.EVERBLOOM_TOO_NEW)

	// A given parameter contradicts the stored one.
	ErrMismatch error = status(C.EVERBLOOM_MISMATCH)

	// The store has another writer, or a shared writer has held this one up for too long.
	ErrLocked error = status(C.EVERBLOOM_LOCKED)

	// A new key needs growth that the parameters or the size cap forbid. The store stays usable.
	ErrFull error = status(C.EVERBLOOM_FULL)

	// The disk, a quota or the file-size limit leaves no room. Nothing is lost.
	ErrNoSpace error = status(C.EVERBLOOM_NO_SPACE)

	// Permissions or a read-only mount forbid the call.
	ErrPermissionDenied error = status(C.EVERBLOOM_PERMISSION_DENIED)

	// Any other failure of the operating system. The error carries its errno.
	ErrIO error = status(C.EVERBLOOM_IO)

	// The store's files were replaced or deleted. Open the path again.
	ErrReplaced error = status(C.EVERBLOOM_REPLACED)

	// An earlier failure, such as that of a flush, disabled this writer. Close it, and open the
	// store again.
	ErrPoisoned error = status(C.EVERBLOOM_POISONED)

	// The handle was inherited through a fork, and works only in the parent.
	ErrForked error = status(C.EVERBLOOM_FORKED)

	// The store is on a file system such as NFS, SMB or FUSE, where other hosts would see neither
	// the lock nor the maps, and the single-host option was not set.
	ErrNetworkFileSystem error = status(C.EVERBLOOM_NETWORK_FILE_SYSTEM)

	// A repair would exceed the promised error rate, and its options did not accept that.
	ErrRateNotAccepted error = status(C.EVERBLOOM_RATE_NOT_ACCEPTED)

	// A repair was refused, because a missing or stale file held keys.
	ErrKeysLost error = status(C.EVERBLOOM_KEYS_LOST)

	// A builder was given no keys, and was not told to allow an empty store.
	ErrEmptyInput error = status(C.EVERBLOOM_EMPTY_INPUT)

	// The caller stopped the call, which changed nothing.
	ErrCancelled error = status(C.EVERBLOOM_CANCELLED)
	// End of generated code.
)

// status is a status of the C library, or closed.
type status int32

const closed status = -1

func (s status) Error() string {
	if s == closed {
		return "everbloom: the handle is closed"
	}
	return "everbloom: " + C.GoString(C.everbloom_status_message(C.everbloom_status(s)))
}

func (s status) Is(target error) bool {
	switch target {
	case fs.ErrNotExist:
		return s == ErrNotFound
	case fs.ErrExist:
		return s == ErrAlreadyExists
	case fs.ErrPermission:
		return s == ErrPermissionDenied
	case fs.ErrClosed:
		return s == closed
	}
	return false
}

// Error describes a failed call.
type Error struct {
	Kind    error         // one of the Err variables, or a kind from a later version of the library
	Message string        // what happened, and to which file
	Errno   syscall.Errno // from the system call that failed, or 0 if there was none
}

// Error returns the message, after the package's name.
func (e *Error) Error() string {
	return "everbloom: " + e.Message
}

// interrupted is a failure that a context or a stream brought about. It matches that one's error too.
type interrupted struct{ failure, reason error }

func (i interrupted) Error() string        { return i.failure.Error() + ": " + i.reason.Error() }
func (i interrupted) Unwrap() error        { return i.failure }
func (i interrupted) Is(target error) bool { return errors.Is(i.reason, target) }
func (i interrupted) As(target any) bool   { return errors.As(i.reason, target) }

func newError(kind error, format string, arguments ...any) error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, arguments...)}
}

// takeError converts and frees what a C call left in its last parameter. Every failure leaves an
// error there, so callers need not look at the status.
func takeError(failure *C.everbloom_error) error {
	if failure == nil {
		return nil
	}
	return takeFailure(failure)
}

// takeFailure stands apart so that takeError is inlined.
func takeFailure(failure *C.everbloom_error) error {
	defer C.everbloom_error_free(failure)
	return &Error{
		Kind:    status(C.everbloom_error_status(failure)),
		Message: C.GoString(C.everbloom_error_message(failure)),
		Errno:   syscall.Errno(C.everbloom_error_errno(failure)),
	}
}
