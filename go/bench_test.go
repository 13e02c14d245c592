package everbloom_test

import (
	"flag"
	"math/rand"
	"testing"
	"time"

	"everbloom.invalid/everbloom"
	"everbloom.invalid/everbloom/internal/bare"
)

var storedKeys = flag.Int("keys", 10_000_000, "how many keys the benchmarks' store holds")

const batchSize = 4096

func inBatches(keys []string, form func([]string) everbloom.Keys) (batches []everbloom.Keys) {
	for ; len(keys) > 0; keys = keys[batchSize:] {
		batches = append(batches, form(keys[:batchSize]))
	}
	return batches
}

// BenchmarkAbsent reports nanoseconds a key. Single calls compare with Bare, the same C function
// with nothing around it. Batches compare with Packed, which is one C call and no copy.
func BenchmarkAbsent(b *testing.B) {
	path, writer, reader := newStore(b, everbloom.Options{ErrorRate: 0.01})
	for first := 0; first < *storedKeys; first += batchSize {
		must(writer.AppendBatch(everbloom.Strings(numbered(first, batchSize))))
	}
	check(writer.Sync())
	unguarded := bare.Open(path)
	keys := numbered(1e11, 1<<20)

	for _, single := range []struct {
		name     string
		contains func(string)
	}{
		{"Bare", func(key string) { unguarded.Contains(key) }},
		{"Single", func(key string) { must(reader.ContainsString(key)) }},
	} {
		b.Run(single.name, func(b *testing.B) {
			for i := 0; i < b.N; i++ {
				single.contains(keys[i&(len(keys)-1)])
			}
		})
		b.Run(single.name+"From200GoroutinesACore", func(b *testing.B) {
			b.SetParallelism(200)
			b.RunParallel(func(pb *testing.PB) {
				for i := rand.Intn(len(keys)); pb.Next(); i++ {
					single.contains(keys[i&(len(keys)-1)])
				}
			})
		})
	}
	for _, form := range forms {
		batches := inBatches(keys, form.of)
		present := make([]bool, batchSize)
		b.Run(form.name, func(b *testing.B) {
			for done := 0; done < b.N; done += batchSize {
				must(reader.ContainsBatch(batches[done/batchSize%len(batches)], present))
			}
		})
	}
}

// BenchmarkInsert reports nanoseconds a key for filling a new store, growth included.
func BenchmarkInsert(b *testing.B) {
	keys := numbered(0, 1<<21)
	run := func(name string, fill func(*everbloom.Writer)) {
		b.Run(name, func(b *testing.B) {
			var filling time.Duration
			for n := 0; n < b.N; n++ {
				_, writer, _ := newStore(b, everbloom.Options{ErrorRate: 0.01})
				began := time.Now()
				fill(writer)
				filling += time.Since(began)
			}
			b.ReportMetric(float64(filling.Nanoseconds())/float64(b.N*len(keys)), "ns/op")
		})
	}
	run("Single", func(writer *everbloom.Writer) {
		for _, key := range keys {
			must(writer.InsertString(key))
		}
	})
	for _, form := range forms {
		batches := inBatches(keys, form.of)
		isNew := make([]bool, batchSize)
		run(form.name, func(writer *everbloom.Writer) {
			for _, batch := range batches {
				must(writer.InsertBatch(batch, isNew))
			}
		})
	}
}
