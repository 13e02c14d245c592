package everbloom

// #include <everbloom.h>
import "C"

import (
	"encoding/hex"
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

	// The parameters, as in [Options]. ErrorRate is the promised rate.
	ErrorRate  float64
	Capacity   uint64
	Growth     float64
	Tightening float64
	NoGrowth   bool
	MaxSize    uint64
	Seed       uint64

	Closed            bool    // false if a writer has the store, or died with it
	Keys              uint64  // inserts that said new, and appends; an estimate after a crash
	Bytes             uint64  // the total length of the files
	CompoundErrorRate float64 // once the present sub-filters are full, repairs included
	CurrentErrorRate  float64 // an estimate of the error rate now

	SubFilters []SubFilterStats // oldest first
	Next       *SubFilterStats  // what the next growth adds, or nil if the store cannot grow
}

// SubFilterStats describes one sub-filter of a store.
type SubFilterStats struct {
	Capacity      uint64  // how many keys it holds when full
	Target        float64 // its error rate when full
	Keys          uint64  // how many keys it holds now
	Bits          uint64  // how many bits it has
	BitsSetPerKey uint64  // how many of them a key sets
	Bytes         uint64  // the length of its file
	FilledPages   uint64  // how many of its pages a repair has filled with ones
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
	stats := Stats{
		ID:                *(*StoreID)(unsafe.Pointer(&c.id)),
		ErrorRate:         float64(c.error_rate),
		Capacity:          uint64(c.capacity),
		Growth:            float64(c.growth),
		Tightening:        float64(c.tightening),
		NoGrowth:          c.no_growth != 0,
		MaxSize:           uint64(c.max_size),
		Seed:              uint64(c.seed),
		Closed:            c.closed != 0,
		Keys:              uint64(c.keys),
		Bytes:             uint64(c.bytes),
		CompoundErrorRate: float64(c.compound_error_rate),
		CurrentErrorRate:  float64(c.current_error_rate),
	}
	for _, subFilter := range unsafe.Slice(c.sub_filters, c.sub_filter_count) {
		stats.SubFilters = append(stats.SubFilters, subFilterStats(subFilter))
	}
	if c.next != nil {
		next := subFilterStats(c.next)
		stats.Next = &next
	}
	return stats
}

func subFilterStats(result *C.everbloom_sub_filter_stats) SubFilterStats {
	c := known(result)
	return SubFilterStats{
		Capacity:      uint64(c.capacity),
		Target:        float64(c.target),
		Keys:          uint64(c.keys),
		Bits:          uint64(c.bits),
		BitsSetPerKey: uint64(c.bits_set_per_key),
		Bytes:         uint64(c.bytes),
		FilledPages:   uint64(c.filled_pages),
	}
}
