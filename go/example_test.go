package everbloom_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"everbloom.invalid/everbloom"
)

// scratch returns a free path, and a function that removes whatever was made there.
func scratch() (path string, remove func()) {
	directory := must(os.MkdirTemp("", "everbloom"))
	return filepath.Join(directory, "seen.bloom"), func() { os.RemoveAll(directory) }
}

func Example() {
	path, remove := scratch()
	defer remove()

	seen, err := everbloom.OpenOrCreate(context.Background(), path, &everbloom.Options{ErrorRate: 1e-9})
	if err != nil {
		log.Fatal(err)
	}
	for _, url := range []string{"/a", "/b", "/a"} {
		isNew, err := seen.InsertString(url)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(url, isNew)
	}
	if err := seen.Close(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// /a true
	// /b true
	// /a false
}

// Doing the work before recording its keys means that a crash may repeat it, but never skips it.
func ExampleWriter_Preview() {
	path, remove := scratch()
	defer remove()
	seen := must(everbloom.Create(context.Background(), path, &everbloom.Options{ErrorRate: 1e-9}))
	defer seen.Close()

	events := []string{"order-1", "order-2", "order-1"}
	keys, isNew := everbloom.Strings(events), make([]bool, len(events))
	must(seen.Preview(keys, isNew))
	for i, event := range events {
		if isNew[i] {
			fmt.Println("handling", event)
		}
	}
	must(seen.InsertBatch(keys, isNew))
	check(seen.SyncWithBookmark([]byte("offset 3")))
	fmt.Printf("resume at %s\n", must(seen.Bookmark()))
	// Output:
	// handling order-1
	// handling order-2
	// resume at offset 3
}

func ExampleWriter_InsertBatch_full() {
	path, remove := scratch()
	defer remove()
	options := &everbloom.Options{ErrorRate: 1e-9, Capacity: 2, NoGrowth: true}
	seen := must(everbloom.Create(context.Background(), path, options))
	defer seen.Close()

	keys, isNew := []string{"a", "b", "c"}, make([]bool, 3)
	applied, err := seen.InsertBatch(everbloom.Strings(keys), isNew)
	if errors.Is(err, everbloom.ErrFull) {
		fmt.Println("no room for", keys[applied:])
	}
	// Output: no room for [c]
}

func ExampleBuilder() {
	path, remove := scratch()
	defer remove()

	options, ship := &everbloom.Options{ErrorRate: 1e-9}, &everbloom.ShipOptions{Replace: true}
	builder := must(everbloom.NewBuilder(context.Background(), path, options, ship))
	defer builder.Close()
	check(builder.AddBatch(everbloom.Strings([]string{"ads.example", "spam.example"})))
	must(builder.Finish(nil))

	blocked := must(everbloom.OpenReader(path))
	defer blocked.Close()
	present := make([]bool, 2)
	must(blocked.ContainsBatch(everbloom.Packed([]byte("ads.examplenews.example"), []uint64{0, 11, 23}), present))
	fmt.Println(present)
	// Output: [true false]
}

func ExamplePlan() {
	plan, err := everbloom.Plan(&everbloom.Options{ErrorRate: 0.01, Capacity: 10e6}, 1e9)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(plan.SubFilters), "sub-filters")
	// Output: 7 sub-filters
}
