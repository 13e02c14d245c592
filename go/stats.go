package everbloom

// #include <everbloom.h>
import "C"

import (
	"encoding/hex"
	"time"
	"unsafe"
)

// StoreID tells a store from any other, its snapshots included.
type StoreID [16]byte

// String returns the id in hexadecimal.
func (id StoreID) String() string {
	return hex.EncodeToString(id[:])
}

// Stats describes a store at one moment.
type Stats struct {
	ID StoreID

	// Generated: fields of everbloom_stats.

	// The promised error rate.
	ErrorRate float64

	// The capacity that the store was made with. See [Options] for the parameters.
	Capacity uint64

	// The growth of capacity from one sub-filter to the next.
	Growth float64

	// The tightening of the error rate from one sub-filter to the next.
	Tightening float64

	// The hash seed.
	Seed uint64

	// The size cap, or [NoMaxSize].
	MaxSize uint64

	// True if the store keeps to one sub-filter, otherwise false.
	NoGrowth bool

	// True if the store was closed; false if a writer has it, or died with it.
	Closed bool

	// How many keys it holds: inserts that said new, and appends. After a crash it is an estimate.
	Keys uint64

	// The total length of its files.
	Bytes uint64

	// The error rate once the present sub-filters are full, repairs included.
	CompoundErrorRate float64

	// An estimate of the error rate now.
	CurrentErrorRate float64

	// How many of Keys are in the log, and not yet in a sub-filter.
	PendingKeys uint64

	// The length of the log, which counts in Bytes. It is 0 when there is no log.
	LogBytes uint64

	// How long a window keeps a key. It is 0 unless the store is a window of time.
	Window time.Duration

	// How many of the latest new keys a window keeps. It is 0 unless the store is a window of keys.
	WindowKeys uint64

	// The parameter of a window. It is 0 for any other store.
	Generations uint64

	// True if the store is a window that refreshes its keys, otherwise false.
	Refresh bool

	// True if the store is a window with event time, otherwise false.
	EventTime bool

	// A window's time now: milliseconds since 1970 or, for a window of keys, how many new keys it has
	// had. It is 0 for any other store, and until the first event time is given.
	Time uint64

	// True if the store ignores the case of ASCII letters, otherwise false.
	IgnoreCase bool

	// End of generated code.

	SubFilters []SubFilterStats // oldest first
	Next       *SubFilterStats  // what the next growth adds, or nil if the store cannot grow

	LiveGenerations []GenerationStats // those of a window that have not expired, oldest first
}

// GenerationStats describes one generation of a window. Its times are of the same kind as the Time
// of [Stats].
type GenerationStats struct {
	// Generated: fields of everbloom_generation_stats.

	// The number in its directory's name.
	Number uint64

	// When it began to take keys.
	Start uint64

	// When it stops taking keys.
	End uint64

	// When its keys are forgotten.
	Expiry uint64

	// How many keys it holds.
	Keys uint64

	// The total length of its files.
	Bytes uint64

	// How many of the window's sub-filters are its own.
	ChainLength uint64

	// End of generated code.
}

// SubFilterStats describes one sub-filter of a store.
type SubFilterStats struct {
	// Generated: fields of everbloom_sub_filter_stats.

	// How many keys it holds when full.
	Capacity uint64

	// Its error rate when full.
	Target float64

	// How many keys it holds now.
	Keys uint64

	// How many bits it has.
	Bits uint64

	// How many of them a key sets.
	BitsSetPerKey uint64

	// The length of its file.
	Bytes uint64

	// How many of its pages a repair has filled with ones.
	FilledPages uint64

	// End of generated code.
}

// PlanReport is the result of [Plan].
type PlanReport struct {
	Stats                    // its ID and Seed are zero
	SingleFilterBytes uint64 // the size of one filter that was told the number of keys in advance
}

// Plan describes the store that options would make once it holds this many keys, without making it.
// It gives [ErrFull] if they do not fit.
func Plan(options *Options, keys uint64) (PlanReport, error) {
	var stats *C.everbloom_stats
	var single C.uint64_t
	var failure *C.everbloom_error
	C.everbloom_plan(orZero(options).toC(), C.uint64_t(keys), &stats, &single, &failure)
	return PlanReport{takeStats(stats), uint64(single)}, takeError(failure)
}

// takeStats converts and frees the result of a C call, which is nil after a failure.
func takeStats(result *C.everbloom_stats) Stats {
	if result == nil {
		return Stats{}
	}
	defer C.everbloom_stats_free(result)
	c := known(result)
	to := Stats{ID: *(*StoreID)(unsafe.Pointer(&c.id))}
	// Generated: conversion of everbloom_stats.
	to.ErrorRate = float64(c.error_rate)
	to.Capacity = uint64(c.capacity)
	to.Growth = float64(c.growth)
	to.Tightening = float64(c.tightening)
	to.Seed = uint64(c.seed)
	to.MaxSize = uint64(c.max_size)
	to.NoGrowth = c.no_growth != 0
	to.Closed = c.closed != 0
	to.Keys = uint64(c.keys)
	to.Bytes = uint64(c.bytes)
	to.CompoundErrorRate = float64(c.compound_error_rate)
	to.CurrentErrorRate = float64(c.current_error_rate)
	to.PendingKeys = uint64(c.pending_keys)
	to.LogBytes = uint64(c.log_bytes)
	to.Window = durationOf(uint64(c.window_ms))
	to.WindowKeys = uint64(c.window_keys)
	to.Generations = uint64(c.generations)
	to.Refresh = c.refresh != 0
	to.EventTime = c.event_time != 0
	to.Time = uint64(c.time)
	to.IgnoreCase = c.ignore_case != 0
	// End of generated code.
	for _, subFilter := range unsafe.Slice(c.sub_filters, c.sub_filter_count) {
		to.SubFilters = append(to.SubFilters, subFilterStats(subFilter))
	}
	for _, generation := range unsafe.Slice(c.live_generations, c.live_generation_count) {
		to.LiveGenerations = append(to.LiveGenerations, generationStats(generation))
	}
	if c.next != nil {
		next := subFilterStats(c.next)
		to.Next = &next
	}
	return to
}

func subFilterStats(result *C.everbloom_sub_filter_stats) (to SubFilterStats) {
	c := known(result)
	// Generated: conversion of everbloom_sub_filter_stats.
	to.Capacity = uint64(c.capacity)
	to.Target = float64(c.target)
	to.Keys = uint64(c.keys)
	to.Bits = uint64(c.bits)
	to.BitsSetPerKey = uint64(c.bits_set_per_key)
	to.Bytes = uint64(c.bytes)
	to.FilledPages = uint64(c.filled_pages)
	// End of generated code.
	return to
}

func generationStats(result *C.everbloom_generation_stats) (to GenerationStats) {
	c := known(result)
	// Generated: conversion of everbloom_generation_stats.
	to.Number = uint64(c.number)
	to.Start = uint64(c.start)
	to.End = uint64(c.end)
	to.Expiry = uint64(c.expiry)
	to.Keys = uint64(c.keys)
	to.Bytes = uint64(c.bytes)
	to.ChainLength = uint64(c.chain_length)
	// End of generated code.
	return to
}
