package everbloom_test

import (
	"math"
	"testing"
	"time"

	"everbloom.invalid/everbloom"
)

func TestAWindowForgetsByEventTime(t *testing.T) {
	options := everbloom.Options{Capacity: 100, Window: 2 * time.Hour, Generations: 2, Refresh: true, EventTime: true}
	_, writer, reader := newStore(t, options)
	start := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	check(writer.AdvanceTime(start))
	equal(t, must(writer.InsertString("a")), true)

	// The zero time and one too early for milliseconds are only earlier times.
	check(firstError(writer.AdvanceTime(time.Time{}), writer.AdvanceTime(time.Unix(math.MinInt64/1000-1, 0))))
	fails(t, writer.AdvanceTime(start.AddDate(2, 0, 0)), everbloom.ErrInvalidArgument)
	fails(t, writer.AdvanceTimeConfirmed(time.Unix(1<<61, 0)), everbloom.ErrInvalidArgument)
	stats, milliseconds := must(reader.Stats()), uint64(start.UnixMilli())
	equal(t, []any{stats.Window, stats.Generations, stats.Refresh, stats.EventTime, stats.Time},
		[]any{2 * time.Hour, uint64(2), true, true, milliseconds})
	equal(t, stats.LiveGenerations, []everbloom.GenerationStats{{
		Start: milliseconds, End: milliseconds + 3_600_000, Expiry: milliseconds + 10_800_000,
		Keys: 1, Bytes: stats.LiveGenerations[0].Bytes, ChainLength: 1,
	}})

	equal(t, must(reader.ContainsString("a")), true)
	check(writer.AdvanceTimeConfirmed(start.AddDate(2, 0, 0)))
	equal(t, must(reader.ContainsString("a")), false)
}

func TestAWindowForgetsByKeys(t *testing.T) {
	_, writer, reader := newStore(t, everbloom.Options{WindowKeys: 1})
	equal(t, must(writer.InsertString("a")) && must(writer.InsertString("b")), true)
	equal(t, must(reader.ContainsString("a")), false)
	equal(t, must(reader.Stats()).WindowKeys, 1)
}

func TestANegativeWindowIsNotAPlainStore(t *testing.T) {
	options := &everbloom.Options{ErrorRate: 0.01, Window: -time.Hour}
	fails(t, errorOf(everbloom.Create(background, freePath(t), options)), everbloom.ErrInvalidArgument)
}
