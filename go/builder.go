package everbloom

// #include "calls.h"
import "C"

import (
	"context"
	"sync"
	"unsafe"
)

// A Builder collects keys, and then makes a store that is sized for exactly those. Their hashes wait
// on disk, not in memory. It is safe for concurrent use, though its calls take turns.
type Builder struct {
	handle handle
	turn   sync.Mutex // shared with handle, so that it covers every call
	c      *C.everbloom_builder
}

// NewBuilder starts a store that will appear at destination. The options must have an error rate.
// A capacity leaves room for that many keys in all. Waiting is governed by ship, and by the
// context.
func NewBuilder(ctx context.Context, destination string, options *Options, ship *ShipOptions) (*Builder, error) {
	name, err := cPath(destination)
	if err != nil {
		return nil, err
	}
	ship = orZero(ship)
	var c *C.everbloom_builder
	err = whenUnlocked(ctx, ship.Wait, func(failure **C.everbloom_error) {
		C.everbloom_builder_new(name, orZero(options).toC(), ship.toC(), &c, failure)
	})
	if err != nil {
		return nil, err
	}
	b := &Builder{c: c}
	b.handle.turn = &b.turn
	b.handle.adopt(unsafe.Pointer(c), func() error {
		C.everbloom_builder_free(c)
		return nil
	})
	return b, nil
}

// Add adds a key. Repeats take no room in the store.
func (b *Builder) Add(key []byte) error {
	return b.AddString(view(key))
}

// AddString is [Builder.Add] for a string.
func (b *Builder) AddString(key string) error {
	b.turn.Lock()
	defer b.turn.Unlock()
	_, err := b.handle.key(C.BUILDER_ADD, key)
	return err
}

// AddBatch adds each key. After an error, the whole batch can be added again.
func (b *Builder) AddBatch(keys Keys) error {
	b.turn.Lock()
	defer b.turn.Unlock()
	_, err := b.handle.batch(C.BUILDER_ADD, keys, nil)
	return err
}

// AllowEmpty lets the builder finish with no keys. That is refused by default, so that a failed
// download cannot replace a list with an empty one.
func (b *Builder) AllowEmpty() error {
	return b.handle.call(func(failure **C.everbloom_error) {
		C.everbloom_builder_allow_empty(b.c, failure)
	})
}

// SetBookmark sets the new store's bookmark, of up to [MaxBookmarkBytes].
func (b *Builder) SetBookmark(bookmark []byte) error {
	return b.handle.call(func(failure **C.everbloom_error) {
		C.everbloom_builder_set_bookmark(b.c, copyOf(bookmark), C.size_t(len(bookmark)), failure)
	})
}

// Finish makes the store, which appears whole or not at all, and describes it. It closes the builder
// even if it fails. Progress is in keys.
func (b *Builder) Finish(progress Progress) (Stats, error) {
	return b.FinishContext(context.Background(), progress)
}

// FinishContext is [Builder.Finish] with a context that can stop it, leaving nothing behind.
func (b *Builder) FinishContext(ctx context.Context, progress Progress) (stats Stats, err error) {
	if !b.handle.release() {
		return stats, ErrClosed
	}
	if err := ctx.Err(); err != nil {
		C.everbloom_builder_free(b.c)
		return stats, err
	}
	err = progress.during(ctx, func(callback C.everbloom_progress, relay unsafe.Pointer) error {
		var c *C.everbloom_stats
		var failure *C.everbloom_error
		C.everbloom_builder_finish(b.c, callback, relay, &c, &failure)
		stats = takeStats(c)
		return takeError(failure)
	})
	return stats, err
}

// Close abandons the build and leaves nothing behind on disk. Once Finish has been called it does
// nothing, so it suits a defer. It always returns nil.
func (b *Builder) Close() error {
	return b.handle.close()
}
