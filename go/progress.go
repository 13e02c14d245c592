package everbloom

/*
#include <everbloom.h>

extern void everbloomGoProgress(void *context, uint64_t done, uint64_t total);
*/
import "C"

import (
	"runtime/cgo"
	"unsafe"
)

// Progress hears how far a long call has come, on the calling goroutine. It may be nil. If it panics
// it is not called again; the call still runs to its end, and then panics with the same value. It
// must not call [runtime.Goexit].
type Progress func(done, total uint64)

// relay keeps a panic from unwinding through C, which would leak that call's lock and files.
type relay struct {
	progress Progress
	panicked any
}

//export everbloomGoProgress
func everbloomGoProgress(context unsafe.Pointer, done, total C.uint64_t) {
	r := (*cgo.Handle)(context).Value().(*relay)
	if r.panicked == nil {
		defer func() { r.panicked = recover() }()
		r.progress(uint64(done), uint64(total))
	}
}

// during runs call with a C callback and context that lead to p. The call must take over whatever C
// returns, since a panic may follow it.
func (p Progress) during(call func(callback C.everbloom_progress, context unsafe.Pointer)) {
	if p == nil {
		call(nil, nil)
		return
	}
	r := &relay{progress: p}
	context := cgo.NewHandle(r)
	defer context.Delete()
	call(C.everbloom_progress(C.everbloomGoProgress), unsafe.Pointer(&context))
	if r.panicked != nil {
		panic(r.panicked)
	}
}
