package everbloom

// #include "calls.h"
import "C"

import "unsafe"

// A Reader is a read-only handle. It never writes and never waits, and it sees a live writer's keys
// and growth at once. It is safe for concurrent use, Close included. From Go 1.24, calls with one
// key do not allocate.
type Reader struct {
	handle handle
	c      *C.everbloom_reader
}

// OpenReader opens a store for reading. It reads only headers, so it is quick at any size.
func OpenReader(path string) (*Reader, error) {
	name, err := cPath(path)
	if err != nil {
		return nil, err
	}
	var c *C.everbloom_reader
	var failure *C.everbloom_error
	C.everbloom_reader_open(name, &c, &failure)
	if err := takeError(failure); err != nil {
		return nil, err
	}
	r := &Reader{c: c}
	r.handle.adopt(unsafe.Pointer(c), func() error {
		C.everbloom_reader_close(c)
		return nil
	})
	return r, nil
}

// Close waits for running calls and lets go of the store's files. It always returns nil. Other calls
// then give [ErrClosed].
func (r *Reader) Close() error {
	return r.handle.close()
}

// Contains says whether a key is probably present. If not, it was certainly never added.
func (r *Reader) Contains(key []byte) (present bool, err error) {
	return r.handle.key(C.READER_CONTAINS, view(key))
}

// ContainsString is [Reader.Contains] for a string.
func (r *Reader) ContainsString(key string) (present bool, err error) {
	return r.handle.key(C.READER_CONTAINS, key)
}

// ContainsBatch says which keys are probably present.
func (r *Reader) ContainsBatch(keys Keys, present []bool) (answered int, err error) {
	return r.handle.ask(C.READER_CONTAINS, keys, present)
}

// Preview says which keys are absent and the first of their kind in the batch.
func (r *Reader) Preview(keys Keys, isNew []bool) (answered int, err error) {
	return r.handle.ask(C.READER_PREVIEW, keys, isNew)
}

// IsReplaced says whether the reader's path now names another store, at the cost of a few system
// calls. If so, open the path again and close this reader, which keeps the old files alive.
func (r *Reader) IsReplaced() (bool, error) {
	var replaced C.bool
	err := r.handle.call(func(failure **C.everbloom_error) {
		C.everbloom_reader_is_replaced(r.c, &replaced, failure)
	})
	return bool(replaced), err
}

// Bookmark returns the last bookmark, which is empty if there is none.
func (r *Reader) Bookmark() ([]byte, error) {
	return r.handle.bookmark(func(buffer unsafe.Pointer, length *C.size_t, failure **C.everbloom_error) {
		C.everbloom_reader_bookmark(r.c, buffer, MaxBookmarkBytes, length, failure)
	})
}

// Stats describes the store as it is now.
func (r *Reader) Stats() (Stats, error) {
	var stats *C.everbloom_stats
	err := r.handle.call(func(failure **C.everbloom_error) {
		C.everbloom_reader_stats(r.c, &stats, failure)
	})
	return takeStats(stats), err
}
