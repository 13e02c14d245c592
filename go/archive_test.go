package everbloom_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"testing"
	"testing/iotest"

	"everbloom.invalid/everbloom"
)

func TestPartsMergeAndTravelAsOneFile(t *testing.T) {
	left, writer, _ := newStore(t, everbloom.Options{Capacity: 100})
	must(writer.InsertString("left"))
	right, both, file := freePath(t), freePath(t), freePath(t)
	equal(t, must(everbloom.CreateLike(background, left, right, nil)).Capacity, 100)
	other := must(everbloom.Open(background, right, nil))
	must(other.InsertString("right"))
	check(other.Close())
	progress, finished := watch(t)
	merged := must(everbloom.Merge(background, []string{left, right}, both, nil, progress))
	finished()
	fails(t, errorOf(everbloom.Merge(background, nil, freePath(t), nil, nil)), everbloom.ErrInvalidArgument)

	must(everbloom.Export(background, both, file, nil, nil))
	equal(t, must(everbloom.Import(background, file, freePath(t), nil, nil)).ID, merged.ID)

	// This reader gives its last bytes together with io.EOF.
	eager := iotest.DataErrReader(bytes.NewReader(must(os.ReadFile(file))))
	must(everbloom.ImportFrom(background, eager, freePath(t), nil, nil))

	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	must(everbloom.ExportTo(background, both, packer, nil))
	check(packer.Close())
	served := freePath(t)
	must(everbloom.ImportFrom(background, must(gzip.NewReader(&packed)), served, nil, nil))
	reader := must(everbloom.OpenReader(served))
	defer reader.Close()
	equal(t, must(reader.ContainsString("left")) && must(reader.ContainsString("right")), true)
}

type panicking struct{}

func (panicking) Read([]byte) (int, error) { panic("in Read") }

func TestAStreamsFailureIsTheCalls(t *testing.T) {
	path, _, _ := newStore(t, everbloom.Options{Capacity: 100})
	var archive bytes.Buffer
	must(everbloom.ExportTo(background, path, &archive, nil))
	start, served, broken := archive.Bytes()[:5000], freePath(t), errors.New("connection reset")
	importing := func(r io.Reader) error {
		return errorOf(everbloom.ImportFrom(background, io.MultiReader(bytes.NewReader(start), r), served, nil, nil))
	}

	fails(t, importing(iotest.ErrReader(broken)), everbloom.ErrIO, broken)
	fails(t, importing(iotest.ErrReader(io.EOF)), everbloom.ErrDamaged)
	func() {
		defer func() { equal(t, recover(), any("in Read")) }()
		check(importing(panicking{}))
	}()
	fails(t, errorOf(os.Stat(served)), os.ErrNotExist)

	_, closed := io.Pipe()
	check(closed.Close())
	fails(t, errorOf(everbloom.ExportTo(background, path, closed, nil)), io.ErrClosedPipe)
}
