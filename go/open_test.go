package everbloom_test

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"everbloom.invalid/everbloom"
)

func TestOptionsReachTheStore(t *testing.T) {
	var seed uint64
	options := everbloom.Options{ErrorRate: 0.1, Capacity: 4, Growth: 3, Tightening: 0.5, MaxSize: 1 << 30, Seed: &seed}
	_, writer, reader := newStore(t, options)
	must(writer.AppendBatch(everbloom.Strings(numbered(0, 5))))

	stats := must(reader.Stats())
	equal(t, must(writer.Stats()), stats)
	equal(t, everbloom.Options{
		ErrorRate: stats.ErrorRate, Capacity: stats.Capacity, Growth: stats.Growth,
		Tightening: stats.Tightening, NoGrowth: stats.NoGrowth, MaxSize: stats.MaxSize, Seed: &stats.Seed,
	}, options)
	equal(t, len(stats.ID.String()), 32)
	equal(t, stats.Keys, 5)
	equal(t, stats.Closed, false)
	equal(t, math.Round(stats.CompoundErrorRate*1e5), 7375)
	second := stats.SubFilters[1]
	equal(t, second, everbloom.SubFilterStats{Capacity: 12, Target: 0.025, Keys: 1, Bits: 32768, BitsSetPerKey: 8, Bytes: 12288})
	equal(t, stats.Next.Capacity, 36)

	plan := must(everbloom.Plan(&options, 5))
	equal(t, plan.SubFilters, stats.SubFilters)
	equal(t, plan.Bytes, stats.Bytes)
	equal(t, 0 < plan.SingleFilterBytes && plan.SingleFilterBytes < plan.Bytes, true)
	fails(t, errorOf(everbloom.Plan(&options, 1e12)), everbloom.ErrFull)

	check(writer.Close())
	equal(t, must(reader.Stats()).Closed, true)
}

func TestTheSizeCapCanBeLifted(t *testing.T) {
	_, writer, _ := newStore(t, everbloom.Options{Capacity: 1})
	must(writer.InsertString("first"))
	check(writer.SetMaxSize(must(writer.Stats()).Bytes))
	equal(t, must(writer.Stats()).Next, nil)
	fails(t, errorOf(writer.InsertString("second")), everbloom.ErrFull)
	check(writer.SetMaxSize(everbloom.NoMaxSize))
	equal(t, must(writer.InsertString("second")), true)
}

func TestKeysAndBookmarkOutliveTheWriter(t *testing.T) {
	path, writer, reader := newStore(t, everbloom.Options{Capacity: 10})
	equal(t, len(must(writer.Bookmark())), 0)
	must(writer.InsertString("kept"))
	check(writer.Sync())
	longest := []byte(strings.Repeat("b", everbloom.MaxBookmarkBytes))
	check(writer.SyncWithBookmark(longest))
	fails(t, writer.SyncWithBookmark(append(longest, 0)), everbloom.ErrInvalidArgument)
	equal(t, must(reader.Bookmark()), longest)
	check(writer.Close())

	writer = must(everbloom.Open(background, path, nil))
	defer writer.Close()
	equal(t, must(writer.Bookmark()), longest)
	equal(t, must(writer.InsertString("kept")), false)
}

func TestErrorsMatchTheirKinds(t *testing.T) {
	ctx, options := background, &everbloom.Options{ErrorRate: 0.01}
	path, writer, _ := newStore(t, everbloom.Options{Capacity: 10})
	fails(t, errorOf(everbloom.Open(ctx, path, nil)), everbloom.ErrLocked)
	check(writer.Close())
	fails(t, errorOf(everbloom.Create(ctx, path, options)), everbloom.ErrAlreadyExists, fs.ErrExist)
	fails(t, errorOf(everbloom.OpenOrCreate(ctx, path, options)), everbloom.ErrMismatch)
	fails(t, errorOf(everbloom.OpenOrCreate(ctx, freePath(t), nil)), everbloom.ErrNotFound, fs.ErrNotExist)
	fails(t, errorOf(everbloom.Open(ctx, freePath(t), options)), everbloom.ErrNotFound)
	fails(t, errorOf(everbloom.Create(ctx, freePath(t), &everbloom.Options{ErrorRate: 2})), everbloom.ErrInvalidArgument)
	fails(t, errorOf(everbloom.OpenReader(filepath.Dir(path))), everbloom.ErrNotAStore)
	fails(t, errorOf(everbloom.OpenReader(path+"\x00more")), everbloom.ErrInvalidArgument)

	loop := freePath(t)
	check(os.Symlink(loop, loop))
	err := errorOf(everbloom.OpenReader(loop))
	fails(t, err, everbloom.ErrIO, syscall.ELOOP)
	equal(t, errors.Is(err, fs.ErrNotExist), false)
	var errno syscall.Errno
	equal(t, errors.As(err, &errno) && errno == syscall.ELOOP, true)
	var detail *everbloom.Error
	equal(t, errors.As(err, &detail) && strings.Contains(detail.Message, loop), true)
}

func TestWaitingForAnotherWriter(t *testing.T) {
	path, first, _ := newStore(t, everbloom.Options{Capacity: 10})
	fails(t, errorOf(everbloom.Open(background, path, &everbloom.Options{Wait: 20 * time.Millisecond})), everbloom.ErrLocked)

	forever := &everbloom.Options{Wait: everbloom.Forever}
	ctx, cancel := context.WithTimeout(background, 20*time.Millisecond)
	defer cancel()
	fails(t, errorOf(everbloom.Open(ctx, path, forever)), context.DeadlineExceeded)

	time.AfterFunc(20*time.Millisecond, func() { check(first.Close()) })
	check(must(everbloom.Open(background, path, forever)).Close())
}

func TestVersionAndKernel(t *testing.T) {
	equal(t, strings.Count(everbloom.Version(), "."), 2)
	equal(t, must(everbloom.Kernel()) != "", true)
}
