package main

import (
	"fmt"
	"io"
	"time"

	"everbloom.invalid/everbloom"
)

// monitor reports the store's counters once in each period, and a last time when stop is called. A
// service would give them to its monitoring. Reading them never waits, even for a sync that hangs.
func monitor(seen *everbloom.Writer, output io.Writer, period time.Duration) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for isLast := false; !isLast; {
			select {
			case <-time.After(period):
			case <-stopping:
				isLast = true
			}
			if c, err := seen.Counters(); err == nil {
				fmt.Fprintf(output, "urls=%d unsynced=%d pending=%d syncs=%d sync_time=%v bytes_flushed=%d\n",
					c.KeysNew, c.KeysUnsynced, c.KeysPending, c.Syncs, c.SyncTime, c.BytesFlushed)
			}
		}
	}()
	return func() { close(stopping); <-stopped }
}
