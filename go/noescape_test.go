//go:build go1.24

package everbloom_test

import (
	"testing"

	"everbloom.invalid/everbloom"
)

func TestOneKeyAllocatesNothing(t *testing.T) {
	_, writer, reader := newStore(t, everbloom.Options{Capacity: 1000})
	builder := must(everbloom.NewBuilder(background, freePath(t), &everbloom.Options{ErrorRate: 0.01}, nil))
	defer builder.Close()
	var round byte
	allocations := testing.AllocsPerRun(100, func() {
		// Both would move to the heap if a call let its key escape.
		round++
		key := [16]byte{round}
		text := string(key[:8])
		must(writer.Insert(key[:]))
		must(writer.InsertString(text))
		check(writer.Append(key[:]))
		check(writer.AppendString(text))
		must(writer.Contains(key[:]))
		must(writer.ContainsString(text))
		must(reader.Contains(key[:]))
		must(reader.ContainsString(text))
		check(builder.Add(key[:]))
		check(builder.AddString(text))
	})
	equal(t, allocations, 0)
}
