package everbloom

import (
	"math"
	"testing"
	"time"
)

func TestDurationsRoundUpAndSaturate(t *testing.T) {
	for _, want := range []struct {
		duration time.Duration
		narrow   uint32
		wide     uint64
		back     time.Duration
	}{
		{math.MinInt64, 0, 0, 0},
		{0, 0, 0, 0},
		{1, 1, 1, time.Millisecond},
		{time.Second, 1000, 1000, time.Second},
		{time.Second + 1, 1001, 1001, 1001 * time.Millisecond},
		{time.Millisecond << 32, math.MaxUint32, 1 << 32, time.Millisecond << 32},
		{Forever, math.MaxUint32, 9_223_372_036_855, Forever},
	} {
		got := want
		got.narrow, got.wide = 7, 7
		setMilliseconds(&got.narrow, want.duration)
		setMilliseconds(&got.wide, want.duration)
		got.back = durationOf(got.wide)
		if got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestTurnWaitDefaultsToWait(t *testing.T) {
	for want, options := range map[uint32]Options{
		0:    {},
		2000: {Wait: 2 * time.Second},
		30:   {Wait: 2 * time.Second, TurnWait: 30 * time.Millisecond},
	} {
		if got := uint32(options.toC().turn_wait_ms); got != want {
			t.Errorf("%+v gives %d ms, want %d", options, got, want)
		}
	}
}
