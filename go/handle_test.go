package everbloom_test

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"everbloom.invalid/everbloom"
)

// together runs work in many goroutines that start at once, and waits for them.
func together(goroutines int, work func(index int)) {
	var done sync.WaitGroup
	start := make(chan struct{})
	for index := 0; index < goroutines; index++ {
		done.Add(1)
		go func(index int) {
			defer done.Done()
			<-start
			work(index)
		}(index)
	}
	close(start)
	done.Wait()
}

func TestRacingInsertsSayNewOnce(t *testing.T) {
	_, writer, reader := newStore(t, everbloom.Options{Capacity: 16})
	keys := numbered(0, 2000)
	var said atomic.Int64
	together(32, func(int) {
		for _, key := range keys {
			if must(writer.InsertString(key)) {
				said.Add(1)
			}
			if !must(reader.ContainsString(key)) {
				t.Errorf("%q is absent after its insert", key)
			}
		}
	})
	equal(t, said.Load(), 2000)
}

func TestCloseRacesWithCalls(t *testing.T) {
	for n := 0; n < 10; n++ {
		path, writer, reader := newStore(t, everbloom.Options{Capacity: 64})
		var inserts atomic.Int64
		acknowledged := make([][]string, 16)
		together(len(acknowledged), func(index int) {
			for next := index << 20; ; next += 8 {
				keys, answers := numbered(next, 8), make([]bool, 8)
				if _, err := writer.InsertBatch(everbloom.Strings(keys), answers); err == nil {
					acknowledged[index] = append(acknowledged[index], keys...)
				}
				err := firstError(
					errorOf(writer.InsertString(keys[0])),
					errorOf(writer.ContainsString(keys[0])),
					errorOf(writer.Stats()),
					errorOf(reader.ContainsString(keys[0])),
					errorOf(reader.ContainsBatch(everbloom.Strings(keys), answers)))
				if err != nil {
					if !errors.Is(err, everbloom.ErrClosed) {
						t.Error(err)
					}
					return
				}
				if inserts.Add(1) > 200 {
					check(firstError(reader.Close(), writer.Close()))
				}
			}
		})
		reopened := must(everbloom.Open(background, path, nil))
		for _, keys := range acknowledged {
			for _, key := range keys {
				equal(t, must(reopened.ContainsString(key)), true)
			}
		}
		check(reopened.Close())
	}
}

func TestAClosedHandleNeverSaysAbsent(t *testing.T) {
	_, writer, reader := newStore(t, everbloom.Options{Capacity: 10})
	check(firstError(writer.Close(), reader.Close()))
	for _, lookups := range []interface {
		ContainsString(string) (bool, error)
		ContainsBatch(everbloom.Keys, []bool) (int, error)
		Preview(everbloom.Keys, []bool) (int, error)
		Bookmark() ([]byte, error)
		Close() error
	}{writer, reader, new(everbloom.Writer), new(everbloom.Reader)} {
		present, err := lookups.ContainsString("key")
		fails(t, err, everbloom.ErrClosed, fs.ErrClosed)
		equal(t, present, true)
		keys, answers := everbloom.Strings([]string{"key"}), []bool{false}
		fails(t, errorOf(lookups.ContainsBatch(keys, answers)), everbloom.ErrClosed)
		equal(t, answers[0], true)
		fails(t, errorOf(lookups.Preview(keys, answers)), everbloom.ErrClosed)
		equal(t, answers[0], false)
		fails(t, errorOf(lookups.Bookmark()), everbloom.ErrClosed)
		check(lookups.Close())
	}
}

func TestAForgottenWriterIsClosed(t *testing.T) {
	path := freePath(t)
	must(everbloom.Create(background, path, &everbloom.Options{ErrorRate: 0.01, Capacity: 10}))
	runtime.GC()
	check(must(everbloom.Open(background, path, &everbloom.Options{Wait: time.Minute})).Close())
}

func TestWaitingGoroutinesDoNotEachTakeAThread(t *testing.T) {
	// The first insert has to flush this sub-filter and make the next, while the others wait.
	const capacity = 1 << 22
	_, writer, _ := newStore(t, everbloom.Options{ErrorRate: 1e-15, Capacity: capacity})
	bytes, offsets := make([]byte, 0, 8*capacity), make([]uint64, 1, capacity+1)
	for i := uint64(0); i < capacity; i++ {
		bytes = binary.LittleEndian.AppendUint64(bytes, i)
		offsets = append(offsets, uint64(len(bytes)))
	}
	must(writer.AppendBatch(everbloom.Packed(bytes, offsets)))

	threads := pprof.Lookup("threadcreate")
	before := threads.Count()
	together(4000, func(index int) {
		must(writer.InsertString(numbered(index, 1)[0]))
		if index%8 == 0 {
			check(writer.Sync())
		}
	})
	if made := threads.Count() - before; made > 300+runtime.GOMAXPROCS(0) {
		t.Errorf("%d threads were started", made)
	}
}
