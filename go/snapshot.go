package everbloom

// #include <everbloom.h>
import "C"

import (
	"context"
	"unsafe"
)

// Snapshot makes a closed, verified copy of a store, which appears at destination whole or not at
// all, and describes it. It works beside a live writer, and holds the bookmark and at least every
// key inserted before the call. Progress is in bytes. The context can stop it, leaving nothing
// behind.
func Snapshot(ctx context.Context, path, destination string, ship *ShipOptions, progress Progress) (stats Stats, err error) {
	from, err := cPath(path)
	if err != nil {
		return stats, err
	}
	to, err := cPath(destination)
	if err != nil {
		return stats, err
	}
	ship = orZero(ship)
	err = progress.during(ctx, func(callback C.everbloom_progress, relay unsafe.Pointer) error {
		var c *C.everbloom_stats
		err := whenUnlocked(ctx, ship.Wait, func(failure **C.everbloom_error) {
			C.everbloom_snapshot(from, to, ship.toC(), callback, relay, &c, failure)
		})
		stats = takeStats(c)
		return err
	})
	return stats, err
}
