package everbloom

/*
#include <everbloom.h>

extern int everbloomGoSink(void *stream, void *bytes, size_t length);
extern int everbloomGoSource(void *stream, void *buffer, size_t capacity, size_t *length);
*/
import "C"

import (
	"context"
	"io"
	"runtime/cgo"
	"syscall"
	"unsafe"
)

// Export writes a verified snapshot of a store to a file, as a plain tar for [Import], and describes
// it. It works beside a live writer, as [Snapshot] does. A closed store that is no window gives the
// same bytes each time. The file appears whole or not at all. It replaces an earlier export, and any
// other file only if ship says so. Progress is in bytes.
func Export(ctx context.Context, path, file string, ship *ShipOptions, progress Progress) (Stats, error) {
	return shipping(ctx, ship, progress, []string{path, file}, func(c *shipCall) {
		C.everbloom_export(c.paths[0], c.paths[1], c.options, c.progress, c.relay, c.stats, c.failure)
	})
}

// ExportTo is [Export] to a stream. Nothing is written until a whole copy is in the directory for
// temporary files (TMPDIR), which must have room for it. The context cannot end a Write that blocks.
func ExportTo(ctx context.Context, path string, w io.Writer, progress Progress) (Stats, error) {
	s := &stream{writer: w}
	return s.during(func(handle unsafe.Pointer) (Stats, error) {
		return shipping(ctx, nil, progress, []string{path}, func(c *shipCall) {
			C.everbloom_export_to(c.paths[0], C.everbloom_sink(C.everbloomGoSink), handle, c.progress, c.relay, c.stats, c.failure)
		})
	})
}

// Import makes the store that [Export] wrote to a file appear at destination, whole or not at all,
// and describes it. Every byte is checked first. It fails with [ErrNotAStore] for a file that is no
// export, and with [ErrDamaged] for one that is corrupt or cut short. Progress is in bytes, and its
// total grows as the archive tells more.
func Import(ctx context.Context, file, destination string, ship *ShipOptions, progress Progress) (Stats, error) {
	return shipping(ctx, ship, progress, []string{file, destination}, func(c *shipCall) {
		C.everbloom_import(c.paths[0], c.paths[1], c.options, c.progress, c.relay, c.stats, c.failure)
	})
}

// ImportFrom is [Import] from a stream, such as a response's body, which it reads to its end. For a
// compressed file, give a decompressor. The context cannot end a Read that blocks.
func ImportFrom(ctx context.Context, r io.Reader, destination string, ship *ShipOptions, progress Progress) (Stats, error) {
	s := &stream{reader: r}
	return s.during(func(handle unsafe.Pointer) (Stats, error) {
		return shipping(ctx, ship, progress, []string{destination}, func(c *shipCall) {
			C.everbloom_import_from(C.everbloom_source(C.everbloomGoSource), handle, c.paths[0], c.options, c.progress, c.relay, c.stats, c.failure)
		})
	})
}

// stream passes a C call's reads or writes on, and keeps what went wrong with them.
type stream struct {
	reader   io.Reader
	writer   io.Writer
	ended    bool
	err      error
	panicked any
}

// during runs call with the handle that the callbacks need. Its error then matches the stream's own.
func (s *stream) during(call func(handle unsafe.Pointer) (Stats, error)) (Stats, error) {
	handle := cgo.NewHandle(s)
	defer handle.Delete()
	stats, err := call(unsafe.Pointer(&handle))
	if s.panicked != nil {
		panic(s.panicked)
	}
	if err != nil && s.err != nil {
		return stats, interrupted{newError(ErrIO, "the archive's stream failed"), s.err}
	}
	return stats, err
}

// use keeps a panic from unwinding through C, which would leak that call's lock and files.
func use(handle unsafe.Pointer, work func(*stream) error) (errno C.int) {
	s := (*cgo.Handle)(handle).Value().(*stream)
	defer func() {
		if s.panicked = recover(); s.panicked != nil || s.err != nil {
			errno = C.int(syscall.EIO)
		}
	}()
	s.err = work(s)
	return 0
}

//export everbloomGoSink
func everbloomGoSink(handle, bytes unsafe.Pointer, length C.size_t) C.int {
	return use(handle, func(s *stream) error {
		_, err := s.writer.Write(unsafe.Slice((*byte)(bytes), length))
		return err
	})
}

//export everbloomGoSource
func everbloomGoSource(handle, buffer unsafe.Pointer, capacity C.size_t, length *C.size_t) C.int {
	return use(handle, func(s *stream) error {
		// C takes a length of 0 for the end, but a Reader may give that at any time.
		for *length = 0; *length == 0 && !s.ended; {
			count, err := s.reader.Read(unsafe.Slice((*byte)(buffer), capacity))
			*length, s.ended = C.size_t(count), err == io.EOF
			if err != nil && !s.ended {
				return err
			}
		}
		return nil
	})
}
