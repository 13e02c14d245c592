package everbloom_test

import (
	"context"
	"testing"

	"everbloom.invalid/everbloom"
)

// syncOften adds eight keys and syncs after each, which starts a writer's log.
func syncOften(writer *everbloom.Writer) {
	for _, key := range numbered(1<<30, 8) {
		check(firstError(writer.AppendString(key), writer.Sync()))
	}
}

func TestMaxLogSizeLimitsTheLog(t *testing.T) {
	logBytes := func(limit *uint64) uint64 {
		_, writer, reader := newStore(t, everbloom.Options{Capacity: 1000, MaxLogSize: limit})
		syncOften(writer)
		return must(reader.Stats()).LogBytes
	}
	small, tiny := uint64(1<<16), uint64(100)
	equal(t, logBytes(nil), 8<<20)
	equal(t, logBytes(&small), small)
	equal(t, logBytes(new(uint64)), 0)
	options := &everbloom.Options{ErrorRate: 0.01, MaxLogSize: &tiny}
	fails(t, errorOf(everbloom.Create(background, freePath(t), options)), everbloom.ErrInvalidArgument)
}

func TestCountersAndPendingKeys(t *testing.T) {
	_, writer, reader := newStore(t, everbloom.Options{Capacity: 1000})
	syncOften(writer)
	must(writer.InsertBatch(everbloom.Strings([]string{"a", "b"}), make([]bool, 2)))
	check(writer.Sync())
	must(writer.InsertBatch(everbloom.Strings([]string{"a", "b", "c"}), make([]bool, 3)))

	counters := must(writer.Counters())
	equal(t, counters.SyncTime > 0 && counters.BytesFlushed > 0, true)
	counters.SyncTime, counters.BytesFlushed = 0, 0
	equal(t, counters, everbloom.Counters{KeysOffered: 13, KeysNew: 11, KeysUnsynced: 1, KeysPending: 3, Syncs: 9})
	equal(t, must(reader.Stats()).PendingKeys, 3)

	check(writer.Close())
	fails(t, errorOf(writer.Counters()), everbloom.ErrClosed)
	fails(t, errorOf(new(everbloom.Writer).Counters()), everbloom.ErrClosed)
}

func TestPreload(t *testing.T) {
	path, writer, reader := newStore(t, everbloom.Options{Capacity: 10})
	for _, store := range []interface {
		Preload(context.Context, everbloom.Progress) error
		Close() error
	}{writer, reader} {
		hasEnded := false
		check(store.Preload(background, func(done, total uint64) { hasEnded = total > 0 && done == total }))
		equal(t, hasEnded, true)

		ctx, cancel := context.WithCancel(background)
		fails(t, store.Preload(ctx, func(uint64, uint64) { cancel() }), context.Canceled, everbloom.ErrCancelled)
		cancel()
		check(store.Close())
		fails(t, store.Preload(background, nil), everbloom.ErrClosed)
	}
	damageLastPage(path)
	reader = must(everbloom.OpenReader(path))
	defer reader.Close()
	fails(t, reader.Preload(background, nil), everbloom.ErrDamaged)
}
