package everbloom

// #include <everbloom.h>
import "C"

import "time"

// Counters says what a [Writer] has done since it was opened.
type Counters struct {
	// Generated: fields of everbloom_counters.

	// The keys given to inserts and appends that succeeded.
	KeysOffered uint64

	// How many of those were reported as new, or appended.
	KeysNew uint64

	// The new keys that a power loss could take now.
	KeysUnsynced uint64

	// The new keys that are in the log, and not yet in a sub-filter.
	KeysPending uint64

	// The calls to sync that succeeded.
	Syncs uint64

	// How often the log's keys were moved to the sub-filters.
	Checkpoints uint64

	// How many sub-filters were added.
	Growths uint64

	// The pages of the log and of the sub-filters that flushes covered, in bytes.
	BytesFlushed uint64

	// End of generated code.

	// The time spent in the calls that Syncs counts, summed over all goroutines.
	SyncTime time.Duration
}

// Counters says what the writer has done since it was opened. It never waits for a sync or any other
// call, and works even after a failed flush. Its only error is [ErrClosed].
func (w *Writer) Counters() (counters Counters, err error) {
	err = w.handle.useUnder(&w.handle.monitoring, func() error {
		var result *C.everbloom_counters
		var failure *C.everbloom_error
		if C.everbloom_writer_counters(w.c, &result, &failure) == C.EVERBLOOM_OK {
			counters = takeCounters(result)
		}
		return takeError(failure)
	})
	return counters, err
}

// takeCounters converts and frees the result of a C call.
func takeCounters(result *C.everbloom_counters) (to Counters) {
	defer C.everbloom_counters_free(result)
	c := known(result)
	// Generated: conversion of everbloom_counters.
	to.KeysOffered = uint64(c.keys_offered)
	to.KeysNew = uint64(c.keys_new)
	to.KeysUnsynced = uint64(c.keys_unsynced)
	to.KeysPending = uint64(c.keys_pending)
	to.Syncs = uint64(c.syncs)
	to.Checkpoints = uint64(c.checkpoints)
	to.Growths = uint64(c.growths)
	to.BytesFlushed = uint64(c.bytes_flushed)
	// End of generated code.
	to.SyncTime = time.Duration(c.sync_nanoseconds)
	return to
}
