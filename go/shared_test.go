package everbloom_test

import (
	"sync"
	"sync/atomic"
	"testing"

	"everbloom.invalid/everbloom"
)

func TestEachKeyIsNewToOneSharedWriter(t *testing.T) {
	path, keys := freePath(t), numbered(0, 5000)
	options := &everbloom.Options{ErrorRate: 1e-12, Capacity: 1000, Shared: true}
	timesNew := make([]int32, len(keys))
	var running sync.WaitGroup
	for n := 0; n < 4; n++ {
		running.Add(1)
		go func() {
			defer running.Done()
			writer := must(everbloom.OpenOrCreate(background, path, options))
			for i, key := range keys {
				if must(writer.InsertString(key)) {
					atomic.AddInt32(&timesNew[i], 1)
				}
			}
			check(writer.Close())
		}()
	}
	running.Wait()
	for _, times := range timesNew {
		equal(t, times, 1)
	}
	reader := must(everbloom.OpenReader(path))
	defer reader.Close()
	stats := must(reader.Stats())
	equal(t, stats.Keys, uint64(len(keys)))
	equal(t, stats.Closed, true)
}

func TestSharedAndExclusiveWritersKeepEachOtherOut(t *testing.T) {
	for _, shared := range []bool{false, true} {
		path, _, _ := newStore(t, everbloom.Options{Capacity: 10, Shared: shared})
		fails(t, errorOf(everbloom.Open(background, path, &everbloom.Options{Shared: !shared})), everbloom.ErrLocked)
	}
}
