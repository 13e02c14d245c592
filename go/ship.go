package everbloom

// #include <everbloom.h>
// #include <stdlib.h>
import "C"

import (
	"context"
	"unsafe"
)

// Snapshot makes a closed, verified copy of a store, which appears at destination whole or not at
// all, and describes it. It works beside a live writer, and holds the bookmark and at least every
// key inserted before the call. Progress is in bytes. The context can stop it, leaving nothing
// behind.
func Snapshot(ctx context.Context, path, destination string, ship *ShipOptions, progress Progress) (Stats, error) {
	return shipping(ctx, ship, progress, []string{path, destination}, func(c *shipCall) {
		C.everbloom_snapshot(c.paths[0], c.paths[1], c.options, c.progress, c.relay, c.stats, c.failure)
	})
}

// CreateLike makes an empty store at destination that can be merged with the one at model, and
// describes it. It has the model's parameters, seed and size cap.
func CreateLike(ctx context.Context, model, destination string, ship *ShipOptions) (Stats, error) {
	return shipping(ctx, ship, nil, []string{model, destination}, func(c *shipCall) {
		C.everbloom_create_like(c.paths[0], c.paths[1], c.options, c.stats, c.failure)
	})
}

// Merge makes a store at destination that has every key of the stores at parts, and the first one's
// bookmark. It appears whole or not at all, and may replace one of them. They may have live writers.
// Each must have one sub-filter, with the same seed and size, as [CreateLike] gives; otherwise Merge
// fails with [ErrMismatch]. If their union does not fit that capacity, it fails with [ErrFull].
// Progress is in bytes.
func Merge(ctx context.Context, parts []string, destination string, ship *ShipOptions, progress Progress) (Stats, error) {
	return shipping(ctx, ship, progress, append([]string{destination}, parts...), func(c *shipCall) {
		// The array that C gets may not point into Go's memory. It has one element more than it
		// needs, so that it has an address.
		copies := make([]*C.char, len(parts)+1)
		for i, part := range parts {
			copies[i] = C.CString(part)
			defer C.free(unsafe.Pointer(copies[i]))
		}
		C.everbloom_merge(&copies[0], C.size_t(len(parts)), c.paths[0], c.options, c.progress, c.relay, c.stats, c.failure)
	})
}

// shipCall has the arguments of a C function that makes a store or an archive.
type shipCall struct {
	paths    []*C.char
	options  *C.everbloom_ship_options
	progress C.everbloom_progress
	relay    unsafe.Pointer
	stats    **C.everbloom_stats
	failure  **C.everbloom_error
}

// shipping makes such a call, and repeats it while the destination has a writer.
func shipping(ctx context.Context, ship *ShipOptions, progress Progress, paths []string, call func(*shipCall)) (stats Stats, err error) {
	ship = orZero(ship)
	c := shipCall{options: ship.toC(), paths: make([]*C.char, len(paths))}
	for i, path := range paths {
		if c.paths[i], err = cPath(path); err != nil {
			return stats, err
		}
	}
	err = progress.during(ctx, func(callback C.everbloom_progress, relay unsafe.Pointer) error {
		var made *C.everbloom_stats
		c.progress, c.relay, c.stats = callback, relay, &made
		err := whenUnlocked(ctx, ship.Wait, func(failure **C.everbloom_error) {
			c.failure = failure
			call(&c)
		})
		stats = takeStats(made)
		return err
	})
	return stats, err
}
