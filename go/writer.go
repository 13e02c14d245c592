package everbloom

// #include "calls.h"
import "C"

import (
	"context"
	"math"
	"time"
	"unsafe"
)

// A Writer is a handle that may change a store: the only one, unless each asks for Shared in its
// [Options]. It is safe for concurrent use, Close included. Lookups never wait, and inserts go on
// during a sync. From Go 1.24, calls with one key do not allocate.
type Writer struct {
	handle handle
	c      *C.everbloom_writer
}

// Create makes a new store, at a free path or in an empty directory. It never replaces anything.
func Create(ctx context.Context, path string, options *Options) (*Writer, error) {
	return openWriter(ctx, path, C.EVERBLOOM_CREATE, orZero(options))
}

// Open opens a store for writing, and recovers it if its last writer died. It gives [ErrLocked] if
// the store has a writer already, unless both are shared; see [Options] for how to wait.
func Open(ctx context.Context, path string, options *Options) (*Writer, error) {
	return openWriter(ctx, path, C.EVERBLOOM_OPEN, orZero(options))
}

// OpenOrCreate is like [Open], but makes the store if it is missing and options has an error rate.
func OpenOrCreate(ctx context.Context, path string, options *Options) (*Writer, error) {
	return openWriter(ctx, path, C.EVERBLOOM_OPEN_OR_CREATE, orZero(options))
}

func openWriter(ctx context.Context, path string, mode C.everbloom_open_mode, options *Options) (*Writer, error) {
	name, err := cPath(path)
	if err != nil {
		return nil, err
	}
	var c *C.everbloom_writer
	err = whenUnlocked(ctx, options.Wait, func(failure **C.everbloom_error) {
		C.everbloom_writer_open(name, mode, options.toC(), &c, failure)
	})
	if err != nil {
		return nil, err
	}
	w := &Writer{handle: handle{turn: make(semaphore, writerTurns)}, c: c}
	w.handle.adopt(unsafe.Pointer(c), func() error {
		var failure *C.everbloom_error
		C.everbloom_writer_close(c, &failure)
		return takeError(failure)
	})
	return w, nil
}

// Close waits for running calls, syncs, and releases the store, even if the sync fails. Later calls
// give [ErrClosed], except Close, which gives the same result again.
func (w *Writer) Close() error {
	return w.handle.close()
}

// Insert adds a key unless it is present, and says whether it was new. A false positive makes a new
// key look old; an old key never looks new. Of racing inserts of one key, at most one says new.
func (w *Writer) Insert(key []byte) (isNew bool, err error) {
	return w.handle.key(C.WRITER_INSERT, view(key))
}

// InsertString is [Writer.Insert] for a string.
func (w *Writer) InsertString(key string) (isNew bool, err error) {
	return w.handle.key(C.WRITER_INSERT, key)
}

// InsertBatch inserts each key, and says which were new.
func (w *Writer) InsertBatch(keys Keys, isNew []bool) (applied int, err error) {
	return w.handle.ask(C.WRITER_INSERT, keys, isNew)
}

// Append adds a key without looking for it first. That is faster, but a repeated key uses up
// capacity.
func (w *Writer) Append(key []byte) error {
	return w.AppendString(view(key))
}

// AppendString is [Writer.Append] for a string.
func (w *Writer) AppendString(key string) error {
	_, err := w.handle.key(C.WRITER_APPEND, key)
	return err
}

// AppendBatch appends each key.
func (w *Writer) AppendBatch(keys Keys) (applied int, err error) {
	return w.handle.batch(C.WRITER_APPEND, keys, nil)
}

// Contains says whether a key is probably present. If not, it was certainly never added.
func (w *Writer) Contains(key []byte) (present bool, err error) {
	return w.handle.key(C.WRITER_CONTAINS, view(key))
}

// ContainsString is [Writer.Contains] for a string.
func (w *Writer) ContainsString(key string) (present bool, err error) {
	return w.handle.key(C.WRITER_CONTAINS, key)
}

// ContainsBatch says which keys are probably present.
func (w *Writer) ContainsBatch(keys Keys, present []bool) (answered int, err error) {
	return w.handle.ask(C.WRITER_CONTAINS, keys, present)
}

// Preview says which keys are absent and the first of their kind in the batch, and changes nothing.
// Do the work for those, make it durable, and then insert them: a crash may then repeat work, but
// never skips it.
func (w *Writer) Preview(keys Keys, isNew []bool) (answered int, err error) {
	return w.handle.ask(C.WRITER_PREVIEW, keys, isNew)
}

// Sync makes every key that was added before the call survive a power loss. While the store has a
// log, goroutines that sync at the same time share a flush.
func (w *Writer) Sync() error {
	return w.handle.call(func(failure **C.everbloom_error) {
		C.everbloom_writer_sync(w.c, failure)
	})
}

// SyncWithBookmark syncs, and then stores up to [MaxBookmarkBytes] of your own, such as a position
// in your input. The bookmark is durable only once the keys before it are.
func (w *Writer) SyncWithBookmark(bookmark []byte) error {
	return w.handle.call(func(failure **C.everbloom_error) {
		C.everbloom_writer_sync_with_bookmark(w.c, copyOf(bookmark), C.size_t(len(bookmark)), failure)
	})
}

// Bookmark returns the last bookmark, which is empty if there is none.
func (w *Writer) Bookmark() ([]byte, error) {
	return w.handle.bookmark(func(buffer unsafe.Pointer, length *C.size_t, failure **C.everbloom_error) {
		C.everbloom_writer_bookmark(w.c, buffer, MaxBookmarkBytes, length, failure)
	})
}

// AdvanceTime moves the time of a window that has EventTime forward, and forgets the keys that are
// then due. An earlier time changes nothing. The next sync makes the time durable. Time never goes
// back, so one that is over a year and over ten windows ahead gives [ErrInvalidArgument].
func (w *Writer) AdvanceTime(to time.Time) error {
	return w.advanceTime(to, false)
}

// AdvanceTimeConfirmed is [Writer.AdvanceTime], however far ahead the time is.
func (w *Writer) AdvanceTimeConfirmed(to time.Time) error {
	return w.advanceTime(to, true)
}

func (w *Writer) advanceTime(to time.Time, confirmed bool) error {
	// UnixMilli wraps around for such a time, as it is when nanoseconds are taken for seconds.
	milliseconds := int64(math.MaxInt64)
	if to.Unix() < 0 {
		milliseconds = 0
	} else if to.Unix() < math.MaxInt64/1000 {
		milliseconds = to.UnixMilli()
	}
	return w.handle.call(func(failure **C.everbloom_error) {
		C.everbloom_writer_advance_time(w.c, C.int64_t(milliseconds), flag(confirmed), failure)
	})
}

// SetMaxSize changes the size cap. [NoMaxSize] removes it.
func (w *Writer) SetMaxSize(bytes uint64) error {
	return w.handle.call(func(failure **C.everbloom_error) {
		C.everbloom_writer_set_max_size(w.c, C.uint64_t(bytes), failure)
	})
}

// Stats describes the store as it is now.
func (w *Writer) Stats() (Stats, error) {
	var stats *C.everbloom_stats
	err := w.handle.call(func(failure **C.everbloom_error) {
		C.everbloom_writer_stats(w.c, &stats, failure)
	})
	return takeStats(stats), err
}
