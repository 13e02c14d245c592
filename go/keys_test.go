package everbloom_test

import (
	"math/rand"
	"strings"
	"testing"

	"everbloom.invalid/everbloom"
)

func TestSingleKeys(t *testing.T) {
	_, writer, reader := newStore(t, everbloom.Options{Capacity: 2})
	for _, key := range []string{"", "a", "a\x00", "\xff\xfe", strings.Repeat("long", 1<<18)} {
		equal(t, must(writer.ContainsString(key)), false)
		equal(t, must(reader.Contains([]byte(key))), false)
		equal(t, must(writer.Insert([]byte(key))), true)
		equal(t, must(writer.InsertString(key)), false)
		equal(t, must(writer.Contains([]byte(key))), true)
		equal(t, must(reader.ContainsString(key)), true)
	}
	equal(t, must(reader.Contains(nil)), true)

	check(writer.Append([]byte("twice")))
	check(writer.AppendString("twice"))
	equal(t, must(reader.ContainsString("twice")), true)
	equal(t, must(reader.Stats()).Keys, 7)
}

func TestBatchesAgreeWithAMap(t *testing.T) {
	for _, form := range forms {
		t.Run(form.name, func(t *testing.T) {
			_, writer, reader := newStore(t, everbloom.Options{Capacity: 100})
			random := rand.New(rand.NewSource(1))
			held := map[string]bool{}
			for round, size := range []int{0, 1, 7, 300, 5000, 2, 0, 9000, 40} {
				keys, present, isNew := make([]string, size), make([]bool, size), make([]bool, size)
				for i := range keys {
					keys[i] = strings.Repeat(string(rune(random.Intn(500))), random.Intn(40))
					present[i] = held[keys[i]]
				}
				for i, key := range keys {
					isNew[i], held[key] = !held[key], true
				}
				batch := form.of(keys)
				expect := func(call func(everbloom.Keys, []bool) (int, error), want []bool) {
					t.Helper()
					answers := allTrue(size + 1)
					equal(t, must(call(batch, answers)), size)
					equal(t, answers, append(want, true))
				}
				expect(writer.ContainsBatch, present)
				expect(reader.ContainsBatch, present)
				expect(writer.Preview, isNew)
				expect(reader.Preview, isNew)
				if round%3 == 0 {
					before := must(writer.Stats()).Keys
					equal(t, must(writer.AppendBatch(batch)), size)
					equal(t, must(writer.Stats()).Keys, before+uint64(size))
				} else {
					expect(writer.InsertBatch, isNew)
				}
				expect(reader.ContainsBatch, allTrue(size))
			}
		})
	}
}

func TestTheZeroBatchIsEmpty(t *testing.T) {
	_, writer, _ := newStore(t, everbloom.Options{Capacity: 10})
	equal(t, must(writer.InsertBatch(everbloom.Keys{}, nil)), 0)
}

func TestAFailedBatchSaysHowFarItCame(t *testing.T) {
	_, writer, _ := newStore(t, everbloom.Options{Capacity: 3, NoGrowth: true})
	isNew := allTrue(6)
	applied, err := writer.InsertBatch(everbloom.Strings([]string{"a", "b", "a", "c", "d", "e"}), isNew)
	fails(t, err, everbloom.ErrFull)
	equal(t, applied, 4)
	equal(t, isNew, []bool{true, true, false, true, false, false})
}

func TestBadBatchesApplyNothingAndNeverReadAbsent(t *testing.T) {
	_, writer, reader := newStore(t, everbloom.Options{Capacity: 10})
	for _, keys := range []everbloom.Keys{
		everbloom.Packed([]byte("abc"), []uint64{0, 2, 1}),
		everbloom.Packed([]byte("abcd")[:3], []uint64{0, 2, 4}),
		everbloom.Packed(nil, []uint64{0, 0, 1 << 63}),
		everbloom.Strings([]string{"more", "than", "two"}),
	} {
		answers := make([]bool, 2)
		fails(t, errorOf(reader.ContainsBatch(keys, answers)), everbloom.ErrInvalidArgument)
		equal(t, answers, []bool{true, true})
		fails(t, errorOf(writer.InsertBatch(keys, answers)), everbloom.ErrInvalidArgument)
		equal(t, answers, []bool{false, false})
	}
	equal(t, must(writer.Stats()).Keys, 0)
}

// cgo panics if it is asked to check memory that lies in one allocation with a Go pointer.
func TestSlicesMayLieBesidePointers(t *testing.T) {
	_, writer, reader := newStore(t, everbloom.Options{Capacity: 10})
	builder := newBuilder(t, freePath(t))
	defer builder.Close()
	mixed := &struct {
		bytes   [8]byte
		offsets [2]uint64
		answers [1]bool
		pointer *everbloom.Writer
	}{[8]byte{1, 2, 3}, [2]uint64{0, 8}, [1]bool{}, writer}
	bytes := mixed.bytes[:]

	check(writer.SyncWithBookmark(bytes))
	equal(t, must(reader.Bookmark()), bytes)
	check(writer.SyncWithBookmark(bytes[:0]))
	check(firstError(builder.SetBookmark(bytes), builder.Add(bytes), writer.Append(bytes)))
	equal(t, must(writer.Insert(bytes)), false)
	equal(t, must(writer.Contains(bytes)) && must(reader.Contains(bytes)), true)
	for _, keys := range []everbloom.Keys{everbloom.Packed(bytes, mixed.offsets[:]), everbloom.Bytes([][]byte{bytes})} {
		check(builder.AddBatch(keys))
		equal(t, must(writer.AppendBatch(keys)), 1)
		for _, call := range []func(everbloom.Keys, []bool) (int, error){
			writer.InsertBatch, writer.ContainsBatch, writer.Preview, reader.ContainsBatch, reader.Preview,
		} {
			equal(t, must(call(keys, mixed.answers[:])), 1)
		}
	}
}

func TestAStoreCanIgnoreCase(t *testing.T) {
	_, writer, reader := newStore(t, everbloom.Options{IgnoreCase: true})
	equal(t, must(writer.InsertString("Key")), true)
	equal(t, must(writer.InsertString("KEY")), false)
	equal(t, must(reader.ContainsString("kEy")), true)
	equal(t, must(reader.Stats()).IgnoreCase, true)
}
