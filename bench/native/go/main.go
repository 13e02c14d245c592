// Calls times the Go calls. src/interfaces.rs says what the arguments and the printed figures are.
package main

// #cgo noescape nothing
// #cgo nocallback nothing
// static void nothing(void) {}
import "C"

import (
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"everbloom.invalid/everbloom"
)

const keyBytes, batch, cached = 16, 16384, 256

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func main() {
	count := must(strconv.Atoi(os.Args[2]))
	bytes := make([]byte, count*keyBytes)
	must(io.ReadFull(os.Stdin, bytes))
	key := func(at int) []byte { return bytes[at*keyBytes:][:keyBytes] }
	offsets, keys := make([]uint64, count+1), make([][]byte, count)
	for at := range keys {
		offsets[at+1], keys[at] = uint64(at+1)*keyBytes, key(at)
	}
	packed := func(at int) everbloom.Keys { return everbloom.Packed(bytes, offsets[at:][:batch+1]) }
	timeEach := func(step int, call func(at int)) {
		start := time.Now()
		for at := 0; at < count; at += step {
			call(at)
		}
		fmt.Printf("%f ", float64(time.Since(start).Nanoseconds())/float64(count))
	}

	answers := make([]bool, batch)
	reader := must(everbloom.OpenReader(os.Args[1]))
	for range 2 {
		timeEach(batch, func(at int) { must(reader.ContainsBatch(packed(at), answers)) })
	}
	timeEach(batch, func(at int) { must(reader.ContainsBatch(everbloom.Bytes(keys[at:][:batch]), answers)) })
	timeEach(1, func(at int) { must(reader.Contains(key(at))) })
	timeEach(1, func(at int) { must(reader.Contains(key(at % cached))) })

	options := &everbloom.Options{ErrorRate: 0.01}
	writer := must(everbloom.Create(context.Background(), os.Args[3], options))
	timeEach(batch, func(at int) { must(writer.InsertBatch(packed(at), answers)) })
	check(writer.Close())
	writer = must(everbloom.Create(context.Background(), os.Args[4], options))
	timeEach(1, func(at int) { must(writer.Insert(key(at))) })
	check(writer.Close())
	timeEach(1, func(int) { C.nothing() })
}
