package everbloom

// #include <everbloom.h>
import "C"

import (
	"runtime"
	"sync"
	"unsafe"
)

const gateBits = 8

// writerTurns is how many of a writer's calls without keys may be inside C at once. Syncs share a
// flush only if they are there together, but each one that waits there ties up a thread.
const writerTurns = 32

// handle owns a C writer, reader or builder, and keeps it from being freed under a running call.
//
// One RWMutex would do, but every call would then write to one cache line, which costs more than a
// lookup once cores compete for it. So a call holds one of many gates, and release holds them all.
type handle struct {
	gates [1 << gateBits]gate

	// An integer, because cgo checks pointer arguments on every call. Zero once closed.
	address uintptr

	// Two calls hold a lock of their own in place of a gate. Release takes preloading before the
	// gates, so that lookups go on while it waits for a long preload. It takes monitoring after the
	// gates, so that the counters can be read while it waits for a sync.
	preloading, monitoring sync.RWMutex

	// If set, the calls that take no keys hold this too.
	turn sync.Locker

	owner    *owner
	closing  sync.Once
	closeErr error
}

// semaphore is a lock that as many goroutines may hold as the channel has room for.
type semaphore chan struct{}

func (s semaphore) Lock()   { s <- struct{}{} }
func (s semaphore) Unlock() { <-s }

// owner frees a C handle. It is an allocation of its own, which points to nothing that points back
// to it, because the garbage collector never finalizes a cycle.
type owner struct{ free func() error }

// A gate is held by either of its locks. Calls that can wait inside C for one another take the
// exclusive one, because each waiter there ties up a thread, and Go aborts at 10,000 of those.
type gate struct {
	shared    sync.RWMutex
	exclusive sync.Mutex
	_         [64 - unsafe.Sizeof(sync.RWMutex{}) - unsafe.Sizeof(sync.Mutex{})]byte
}

// adopt takes over a C handle. If h is dropped without close, the garbage collector calls free.
func (h *handle) adopt(pointer unsafe.Pointer, free func() error) {
	h.address, h.owner = uintptr(pointer), &owner{free}
	runtime.SetFinalizer(h.owner, func(o *owner) { _ = o.free() })
}

// enter keeps h.address as it is until the gate is left. Any gate is correct. Choosing by the
// address of the stack keeps a goroutine on one, and spreads goroutines over all.
func (h *handle) enter(exclusive bool) *gate {
	var onStack byte
	const smallestStack, goldenRatio = 2048, 0x9e3779b97f4a7c15
	stack := uint64(uintptr(unsafe.Pointer(&onStack))) / smallestStack
	g := &h.gates[stack*goldenRatio>>(64-gateBits)]
	if exclusive {
		g.exclusive.Lock()
	} else {
		g.shared.RLock()
	}
	return g
}

func (g *gate) leave(exclusive bool) {
	if exclusive {
		g.exclusive.Unlock()
	} else {
		g.shared.RUnlock()
	}
}

// use runs call unless the handle is closed.
func (h *handle) use(exclusive bool, call func() error) error {
	defer h.enter(exclusive).leave(exclusive)
	if h.address == 0 {
		return ErrClosed
	}
	return call()
}

// useUnder is like use, but holds h.preloading or h.monitoring in place of a gate.
func (h *handle) useUnder(lock *sync.RWMutex, call func() error) error {
	lock.RLock()
	defer lock.RUnlock()
	if h.address == 0 {
		return ErrClosed
	}
	return call()
}

// call runs a C function that takes no keys, and reports through its last parameter.
func (h *handle) call(function func(**C.everbloom_error)) error {
	if h.turn != nil {
		h.turn.Lock()
		defer h.turn.Unlock()
	}
	return h.use(false, func() error {
		var failure *C.everbloom_error
		function(&failure)
		return takeError(failure)
	})
}

// bookmark is call for a C function that fills a buffer of MaxBookmarkBytes.
func (h *handle) bookmark(function func(unsafe.Pointer, *C.size_t, **C.everbloom_error)) ([]byte, error) {
	buffer := make([]byte, MaxBookmarkBytes)
	var length C.size_t
	err := h.call(func(failure **C.everbloom_error) { function(unsafe.Pointer(&buffer[0]), &length, failure) })
	if err != nil {
		return nil, err
	}
	return append([]byte{}, buffer[:length]...), nil
}

// release waits for running calls and refuses later ones. It reports whether the handle was still
// open, in which case the caller must free it.
func (h *handle) release() bool {
	h.preloading.Lock()
	defer h.preloading.Unlock()
	for i := range h.gates {
		h.gates[i].exclusive.Lock()
		h.gates[i].shared.Lock()
	}
	open := h.address != 0
	h.monitoring.Lock()
	h.address = 0
	h.monitoring.Unlock()
	if open {
		runtime.SetFinalizer(h.owner, nil)
	}
	for i := range h.gates {
		h.gates[i].shared.Unlock()
		h.gates[i].exclusive.Unlock()
	}
	return open
}

func (h *handle) close() error {
	h.closing.Do(func() {
		if h.release() {
			h.closeErr = h.owner.free()
		}
	})
	return h.closeErr
}
