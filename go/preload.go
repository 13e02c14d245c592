package everbloom

// #include <everbloom.h>
import "C"

import (
	"context"
	"unsafe"
)

// Preload reads and checks every sub-filter in sequence, at the disk's speed, so that the first
// lookups do not each wait for the disk. Other goroutines may use the writer meanwhile. The progress
// is in bytes. Close waits for Preload, so progress must not call Close.
func (w *Writer) Preload(ctx context.Context, progress Progress) error {
	return w.handle.preload(ctx, progress, func(callback C.everbloom_progress, relay unsafe.Pointer, failure **C.everbloom_error) {
		C.everbloom_writer_preload(w.c, callback, relay, failure)
	})
}

// Preload is like [Writer.Preload].
func (r *Reader) Preload(ctx context.Context, progress Progress) error {
	return r.handle.preload(ctx, progress, func(callback C.everbloom_progress, relay unsafe.Pointer, failure **C.everbloom_error) {
		C.everbloom_reader_preload(r.c, callback, relay, failure)
	})
}

func (h *handle) preload(ctx context.Context, progress Progress, function func(C.everbloom_progress, unsafe.Pointer, **C.everbloom_error)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return h.useUnder(&h.preloading, func() error {
		return progress.during(ctx, func(callback C.everbloom_progress, relay unsafe.Pointer) error {
			var failure *C.everbloom_error
			function(callback, relay, &failure)
			return takeError(failure)
		})
	})
}
