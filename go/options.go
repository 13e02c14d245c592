package everbloom

// #include <everbloom.h>
import "C"

import (
	"context"
	"errors"
	"math"
	"time"
)

// NoMaxSize is the size cap of a store that has none.
const NoMaxSize uint64 = math.MaxUint64

// MaxBookmarkBytes is the most bytes that a bookmark can have.
const MaxBookmarkBytes = C.EVERBLOOM_MAX_BOOKMARK_BYTES

// Forever is a Wait that only the context can end.
const Forever time.Duration = math.MaxInt64

// Options says how to make or open a store. A nil pointer means the zero value.
//
// A parameter that is zero takes the stored value, or the default in a new store. One that
// contradicts the stored value gives [ErrMismatch], except MaxSize, which replaces it. Seed and
// MaxLogSize are pointers because zero is a value for them: MaxLogSize: new(uint64) turns the log off.
type Options struct {
	// Generated: fields of everbloom_options.

	// How often, at most, an absent key may be reported as present: 1e-15 to 0.5. A new store needs
	// it, as there is no default.
	ErrorRate float64

	// How many keys the first sub-filter holds. The default is 1,000,000.
	Capacity uint64

	// Each sub-filter's capacity over that of the one before: 1.5 to 16. The default is 2.
	Growth float64

	// Each sub-filter's error rate over that of the one before: 0.5 to 0.95. The default is 0.85.
	Tightening float64

	// If true: keep to one sub-filter, which is smaller and faster. A new key past Capacity then
	// gives [ErrFull]. It does not go with Growth or Tightening.
	NoGrowth bool

	// The most bytes that the store may take. The default is [NoMaxSize].
	MaxSize uint64

	// The hash seed. The default is random.
	Seed *uint64

	// The most bytes that this writer's log may take: 32 KiB and up, or 0 for no log. The default
	// is just under half of the newest sub-filter, and at least 8 MiB. It is not stored.
	MaxLogSize *uint64

	// Makes the store a window: a key stays for at least this long, and is then forgotten. There,
	// Capacity is a first guess at the keys in one window, and Tightening defaults to 0.5.
	Window time.Duration

	// Makes the store a window that keeps at least this many of the latest new keys.
	WindowKeys uint64

	// A key leaves a window at most this fraction of its length late: 1 to 32. The default is 4, for
	// a quarter.
	Generations uint64

	// If true: inserting a key that a window has already restarts its time.
	Refresh bool

	// If true: a window's time moves only by [Writer.AdvanceTime], and not with the clock.
	EventTime bool

	// If true: the store takes A to Z for a to z in every key, whoever gives it. All other bytes count
	// as they are.
	IgnoreCase bool

	// If true: other processes may write to the store at the same time, if they ask for this too. Each
	// opens a writer of its own. Shared writers and any other kind keep each other out.
	Shared bool

	// How long another shared writer, such as a stopped one, may hold up a call before
	// [ErrLocked]. The default is Wait if that is not 0, and otherwise a minute.
	TurnWait time.Duration

	// End of generated code.

	// Wait is how long to wait for another writer to leave, before [ErrLocked]. The call's context
	// can end the wait sooner.
	Wait time.Duration
	// SingleHost states that only this machine uses the store, so it may be on NFS, SMB or FUSE.
	SingleHost bool
}

// ShipOptions says how [Snapshot] or a [Builder] puts its store in place. A nil pointer means the
// zero value.
type ShipOptions struct {
	// Generated: fields of everbloom_ship_options.

	// If true: atomically swap out a store that is at the destination. Its readers carry on, and can
	// ask [Reader.IsReplaced]. Anything but a store is never replaced.
	Replace bool

	// End of generated code.

	Wait       time.Duration // as in [Options], for the destination
	SingleHost bool          // as in [Options], for the destination
}

// RepairOptions says how to [Repair] a store. A nil pointer means the zero value.
type RepairOptions struct {
	// Generated: fields of everbloom_repair_options.

	// If true: report what would be done, and change nothing.
	DryRun bool

	// If true: go ahead even if the error rate will exceed the promised one.
	AcceptRate bool

	// End of generated code.

	Wait       time.Duration // as in [Options]
	SingleHost bool          // as in [Options]
}

func orZero[T any](options *T) *T {
	if options == nil {
		return new(T)
	}
	return options
}

func flag(set bool) C.uint32_t {
	if set {
		return 1
	}
	return 0
}

func (o *Options) toC() *C.everbloom_options {
	c := &C.everbloom_options{size: C.sizeof_everbloom_options, single_host: flag(o.SingleHost)}
	// Generated: conversion of everbloom_options.
	c.error_rate = C.double(o.ErrorRate)
	c.capacity = C.uint64_t(o.Capacity)
	c.growth = C.double(o.Growth)
	c.tightening = C.double(o.Tightening)
	c.no_growth = flag(o.NoGrowth)
	c.max_size = C.uint64_t(o.MaxSize)
	if o.Seed != nil {
		c.seed = C.uint64_t(*o.Seed)
		c.given |= C.EVERBLOOM_GIVEN_SEED
	}
	if o.MaxLogSize != nil {
		c.max_log_size = C.uint64_t(*o.MaxLogSize)
		c.given |= C.EVERBLOOM_GIVEN_MAX_LOG_SIZE
	}
	setMilliseconds(&c.window_ms, o.Window)
	c.window_keys = C.uint64_t(o.WindowKeys)
	c.generations = C.uint64_t(o.Generations)
	c.refresh = flag(o.Refresh)
	c.event_time = flag(o.EventTime)
	c.ignore_case = C.uint64_t(flag(o.IgnoreCase))
	c.shared = flag(o.Shared)
	setMilliseconds(&c.turn_wait_ms, o.TurnWait)
	// End of generated code.
	// A negative window has become 0. Unless that counts as given, the store would never forget.
	if o.Window < 0 {
		c.given |= C.EVERBLOOM_GIVEN_WINDOW_MS
	}
	// The library is not told of Wait, so it cannot default to that by itself.
	if o.TurnWait <= 0 {
		setMilliseconds(&c.turn_wait_ms, o.Wait)
	}
	return c
}

func (o *ShipOptions) toC() *C.everbloom_ship_options {
	c := &C.everbloom_ship_options{size: C.sizeof_everbloom_ship_options, single_host: flag(o.SingleHost)}
	// Generated: conversion of everbloom_ship_options.
	c.replace = flag(o.Replace)
	// End of generated code.
	return c
}

func (o *RepairOptions) toC() *C.everbloom_repair_options {
	c := &C.everbloom_repair_options{size: C.sizeof_everbloom_repair_options, single_host: flag(o.SingleHost)}
	// Generated: conversion of everbloom_repair_options.
	c.dry_run = flag(o.DryRun)
	c.accept_rate = flag(o.AcceptRate)
	// End of generated code.
	return c
}

// whenUnlocked repeats a C call while another writer has its store. The waiting is done here, since
// a context could not end a wait inside C.
func whenUnlocked(ctx context.Context, wait time.Duration, call func(**C.everbloom_error)) error {
	const poll = 5 * time.Millisecond
	if err := ctx.Err(); err != nil {
		return err
	}
	began := time.Now()
	for {
		var failure *C.everbloom_error
		call(&failure)
		err, waited := takeError(failure), time.Since(began)
		if !errors.Is(err, ErrLocked) || waited >= wait {
			return err
		}
		select {
		case <-ctx.Done():
			return interrupted{err, ctx.Err()}
		case <-time.After(poll):
		}
	}
}
