package everbloom

/*
#include <everbloom.h>

extern void everbloomGoProgress(void *context, uint64_t done, uint64_t total);
*/
import "C"

import (
	"context"
	"errors"
	"runtime/cgo"
	"unsafe"
)

// Progress hears how far a long call has come, on the calling goroutine. It may be nil. To stop the
// call, cancel its context. If Progress panics it is not called again; the call still runs to its
// end, and then panics with the same value. It must not call [runtime.Goexit].
type Progress func(done, total uint64)

// relay passes a C call's reports to a Progress, and a context's end back to the call.
type relay struct {
	ctx      context.Context
	progress Progress
	panicked any
}

// report keeps a panic from unwinding through C, which would leak that call's lock and files.
func (r *relay) report(done, total uint64) {
	if r.progress != nil && r.panicked == nil {
		defer func() { r.panicked = recover() }()
		r.progress(done, total)
	}
}

//export everbloomGoProgress
func everbloomGoProgress(handle unsafe.Pointer, done, total C.uint64_t) {
	r := (*cgo.Handle)(handle).Value().(*relay)
	r.report(uint64(done), uint64(total))
	if r.ctx.Err() != nil {
		// A goroutine stays on its thread during a callback from C, as this function requires.
		C.everbloom_cancel(nil)
	}
}

// during runs call with a C callback, and its argument, that report to p and cancel once ctx ends.
// The call must take over whatever C returns, since a panic may follow it.
func (p Progress) during(ctx context.Context, call func(C.everbloom_progress, unsafe.Pointer) error) error {
	r := &relay{ctx: ctx, progress: p}
	handle := cgo.NewHandle(r)
	defer handle.Delete()
	err := call(C.everbloom_progress(C.everbloomGoProgress), unsafe.Pointer(&handle))
	if r.panicked != nil {
		panic(r.panicked)
	}
	if errors.Is(err, ErrCancelled) {
		return interrupted{err, ctx.Err()}
	}
	return err
}
