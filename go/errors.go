package everbloom

// #include <everbloom.h>
import "C"

import (
	"fmt"
	"io/fs"
	"syscall"
)

// The kinds of failure. Test for them with [errors.Is].
var (
	// ErrInvalidArgument means a value out of range, a bad offset or too short a slice of answers.
	ErrInvalidArgument error = status(C.EVERBLOOM_INVALID_ARGUMENT)
	// ErrNotFound means that there is nothing at the path. It matches [fs.ErrNotExist] too.
	ErrNotFound error = status(C.EVERBLOOM_NOT_FOUND)
	// ErrAlreadyExists means that something is already at the path. It matches [fs.ErrExist] too.
	ErrAlreadyExists error = status(C.EVERBLOOM_ALREADY_EXISTS)
	// ErrNotAStore means that the path names something other than a store.
	ErrNotAStore error = status(C.EVERBLOOM_NOT_A_STORE)
	// ErrDamaged means that the store is damaged. See [Verify] and [Repair].
	ErrDamaged error = status(C.EVERBLOOM_DAMAGED)
	// ErrTooNew means that the store needs a later version of the library.
	ErrTooNew error = status(C.EVERBLOOM_TOO_NEW)
	// ErrMismatch means that a given parameter contradicts the stored one.
	ErrMismatch error = status(C.EVERBLOOM_MISMATCH)
	// ErrLocked means that another writer has the store.
	ErrLocked error = status(C.EVERBLOOM_LOCKED)
	// ErrFull means that the store has reached its size cap, or its capacity if it does not grow.
	// It stays usable.
	ErrFull error = status(C.EVERBLOOM_FULL)
	// ErrNoSpace means a full disk, a quota or a file-size limit. Nothing is lost.
	ErrNoSpace error = status(C.EVERBLOOM_NO_SPACE)
	// ErrPermissionDenied also covers a read-only file system. It matches [fs.ErrPermission] too.
	ErrPermissionDenied error = status(C.EVERBLOOM_PERMISSION_DENIED)
	// ErrIO is any other failure of a system call.
	ErrIO error = status(C.EVERBLOOM_IO)
	// ErrReplaced means that the path now names another store. Open it again.
	ErrReplaced error = status(C.EVERBLOOM_REPLACED)
	// ErrPoisoned means that an earlier failure disabled the writer. Close it and open it again.
	ErrPoisoned error = status(C.EVERBLOOM_POISONED)
	// ErrForked means that the writer was inherited through fork, and works only in the parent.
	ErrForked error = status(C.EVERBLOOM_FORKED)
	// ErrNetworkFileSystem means that the store is on NFS, SMB or FUSE, and SingleHost was not set.
	ErrNetworkFileSystem error = status(C.EVERBLOOM_NETWORK_FILE_SYSTEM)
	// ErrRateNotAccepted means that a repair would pass the promised error rate, and AcceptRate was
	// not set.
	ErrRateNotAccepted error = status(C.EVERBLOOM_RATE_NOT_ACCEPTED)
	// ErrKeysLost means that a repair was refused, because a missing or stale file held keys.
	ErrKeysLost error = status(C.EVERBLOOM_KEYS_LOST)
	// ErrEmptyInput means that a builder was given no keys. See [Builder.AllowEmpty].
	ErrEmptyInput error = status(C.EVERBLOOM_EMPTY_INPUT)
	// ErrPanic means that a bug in the library stopped the call, which may have done part of its
	// work. Close the handle.
	ErrPanic error = status(C.EVERBLOOM_PANIC)
	// ErrClosed means that the handle was closed. It matches [fs.ErrClosed] too.
	ErrClosed error = closed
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

// interrupted is a failure that a context brought about. It matches the context's error too.
type interrupted struct{ failure, reason error }

func (i interrupted) Error() string        { return i.failure.Error() + ": " + i.reason.Error() }
func (i interrupted) Unwrap() error        { return i.failure }
func (i interrupted) Is(target error) bool { return target == i.reason }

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
