package everbloom_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"everbloom.invalid/everbloom"
)

// watch returns a Progress, and a check that it reached its total.
func watch(t *testing.T) (everbloom.Progress, func()) {
	var finished bool
	return func(done, total uint64) { finished = done == total && total > 0 },
		func() { t.Helper(); equal(t, finished, true) }
}

func TestSnapshotReplacesAServedStore(t *testing.T) {
	path, writer, _ := newStore(t, everbloom.Options{Capacity: 10})
	served, itsWriter, itsReader := newStore(t, everbloom.Options{Capacity: 10})
	must(writer.InsertString("copied"))

	fails(t, errorOf(everbloom.Snapshot(background, path, served, nil, nil)), everbloom.ErrAlreadyExists)
	replace := &everbloom.ShipOptions{Replace: true}
	fails(t, errorOf(everbloom.Snapshot(background, path, served, replace, nil)), everbloom.ErrLocked)
	equal(t, must(itsReader.IsReplaced()), false)

	replace.Wait = everbloom.Forever
	time.AfterFunc(20*time.Millisecond, func() { check(itsWriter.Close()) })
	progress, finished := watch(t)
	copied := must(everbloom.Snapshot(background, path, served, replace, progress))
	finished()
	equal(t, must(itsReader.IsReplaced()), true)
	reader := must(everbloom.OpenReader(served))
	defer reader.Close()
	equal(t, must(reader.ContainsString("copied")), true)
	equal(t, must(reader.Stats()).ID, copied.ID)
	equal(t, copied.ID != must(writer.Stats()).ID, true)
}

func newBuilder(t *testing.T, path string) *everbloom.Builder {
	return must(everbloom.NewBuilder(background, path, &everbloom.Options{ErrorRate: 1e-9}, nil))
}

func TestBuilderTakesKeysFromManyGoroutines(t *testing.T) {
	path := freePath(t)
	builder := newBuilder(t, path)
	together(9, func(index int) {
		check(builder.AddBatch(forms[index%3].of(numbered(index*5000, 5000))))
		check(builder.AddString("repeated"))
		check(builder.SetBookmark([]byte("v7")))
	})
	progress, finished := watch(t)
	equal(t, must(builder.Finish(progress)).Capacity, 45001)
	finished()
	fails(t, builder.Add(nil), everbloom.ErrClosed)
	fails(t, errorOf(builder.Finish(nil)), everbloom.ErrClosed)
	check(builder.Close())

	reader := must(everbloom.OpenReader(path))
	defer reader.Close()
	equal(t, must(reader.Bookmark()), []byte("v7"))
	for _, key := range numbered(0, 45000) {
		equal(t, must(reader.ContainsString(key)), true)
	}
}

func TestUnfinishedBuildsLeaveNothing(t *testing.T) {
	path := freePath(t)
	fails(t, errorOf(newBuilder(t, path).Finish(nil)), everbloom.ErrEmptyInput)
	abandoned := newBuilder(t, path)
	check(firstError(abandoned.AddString("key"), abandoned.Close()))
	equal(t, len(must(os.ReadDir(filepath.Dir(path)))), 0)

	empty := newBuilder(t, path)
	check(empty.AllowEmpty())
	equal(t, must(empty.Finish(nil)).Keys, 0)
}

func TestAPanicInProgressComesOutAfterTheCall(t *testing.T) {
	path := freePath(t)
	builder := newBuilder(t, path)
	check(builder.AddString("key"))
	defer func() {
		equal(t, recover(), any("stop"))
		check(must(everbloom.Open(background, path, nil)).Close())
	}()
	must(builder.Finish(func(uint64, uint64) { panic("stop") }))
}

func damageLastPage(store string) {
	file := filepath.Join(store, "0000.filter")
	bytes := must(os.ReadFile(file))
	bytes[len(bytes)-100] ^= 1
	check(os.WriteFile(file, bytes, 0o666))
}

func TestDamageIsFoundAndRepaired(t *testing.T) {
	path, writer, _ := newStore(t, everbloom.Options{Capacity: 10})
	must(writer.InsertString("kept"))
	check(writer.Close())
	progress, finished := watch(t)
	sound := must(everbloom.Verify(path, progress))
	finished()
	equal(t, len(sound.Damage) == 0 && sound.Bytes > 0, true)
	fails(t, errorOf(everbloom.Verify(freePath(t), nil)), everbloom.ErrNotFound)

	damageLastPage(path)

	reader := must(everbloom.OpenReader(path))
	defer reader.Close()
	present, err := reader.ContainsString("kept")
	fails(t, err, everbloom.ErrDamaged)
	equal(t, present, true)

	damage := must(everbloom.Verify(path, nil)).Damage
	equal(t, damage, []everbloom.Damage{{File: "0000.filter", Start: 8192, End: 12288, Problem: damage[0].Problem}})
	equal(t, damage[0].Problem != "", true)
	fails(t, errorOf(everbloom.Repair(background, path, nil, nil)), everbloom.ErrRateNotAccepted)
	want := everbloom.RepairReport{Damage: damage, FilledPages: 1, PromisedErrorRate: 1e-12, CompoundErrorRate: 1, ExceedsPromisedRate: true}
	equal(t, must(everbloom.Repair(background, path, &everbloom.RepairOptions{DryRun: true}, nil)), want)
	progress, finished = watch(t)
	equal(t, must(everbloom.Repair(background, path, &everbloom.RepairOptions{AcceptRate: true}, progress)), want)
	finished()
	equal(t, must(everbloom.Verify(path, nil)), sound)
}
