package everbloom

import (
	"math"
	"time"
)

// setMilliseconds sets a field of C's options. It rounds up, because C takes 0 for "not given". A
// duration that does not fit becomes the longest that does, and a negative one becomes 0.
func setMilliseconds[Count ~uint32 | ~uint64](field *Count, duration time.Duration) {
	*field = 0
	if duration <= 0 {
		return
	}
	count := uint64((duration-1)/time.Millisecond) + 1
	if longest := uint64(^Count(0)); count > longest {
		count = longest
	}
	*field = Count(count)
}

// durationOf gives the longest duration if the milliseconds do not fit.
func durationOf(milliseconds uint64) time.Duration {
	if milliseconds > uint64(math.MaxInt64/time.Millisecond) {
		return math.MaxInt64
	}
	return time.Duration(milliseconds) * time.Millisecond
}
