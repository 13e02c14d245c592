package everbloom

// These tests reach inside the handle, to hold a call open for as long as they like. A call that
// waits when it should not makes its test time out.

import (
	"context"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
)

func newWriter(t *testing.T) *Writer {
	path := filepath.Join(t.TempDir(), "seen.bloom")
	w, err := Create(context.Background(), path, &Options{ErrorRate: 0.01, Capacity: 10})
	require(t, err)
	return w
}

func require(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startClosing returns once Close holds lock, or waits for it.
func startClosing(w *Writer, lock *sync.RWMutex) chan error {
	closed := make(chan error, 1)
	go func() { closed <- w.Close() }()
	for lock.TryRLock() {
		lock.RUnlock()
		runtime.Gosched()
	}
	return closed
}

func TestCountersWaitNeitherForSyncsNorForACloseBehindThem(t *testing.T) {
	w := newWriter(t)
	for n := 0; n < writerTurns; n++ {
		w.handle.turn.Lock()
	}
	gateOfASync := &w.handle.gates[len(w.handle.gates)-1].shared
	gateOfASync.RLock()
	closed := startClosing(w, gateOfASync)
	_, err := w.Counters()
	require(t, err)
	gateOfASync.RUnlock()
	require(t, <-closed)
}

func TestASyncEntersTheLibraryBesideAnother(t *testing.T) {
	w := newWriter(t)
	w.handle.turn.Lock()
	require(t, w.Sync())
	require(t, w.Close())
}

func TestCallsGoOnWhileCloseWaitsForAPreload(t *testing.T) {
	w := newWriter(t)
	var closed chan error
	require(t, w.Preload(context.Background(), func(uint64, uint64) {
		if closed == nil {
			closed = startClosing(w, &w.handle.preloading)
		}
		if _, err := w.InsertString("key"); err != nil {
			t.Error(err)
		}
	}))
	require(t, <-closed)
}
