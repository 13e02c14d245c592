// Crawler visits each page of one site, and remembers across restarts which URLs it has met.
//
//	crawler -state crawl https://example.com/
//
// It can be killed at any moment: the next run may fetch some pages again, but skips none. To hand
// over, start a second crawler with the same state, which waits, and send the first SIGTERM.
//
// It shows the pattern for a service: preload at the start, sync with a bookmark after each round,
// and report the store's counters, here on standard output.
//
// The state directory holds:
//
//	seen.bloom  every URL that was ever queued, and as its bookmark the position in the queue
//	queue       those URLs, one a line
//	pages       the result of each fetch, failures included: put your own work in its place
//
// Before pointing it at someone else's site, teach it robots.txt and a rate limit.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"everbloom.invalid/everbloom"
)

var (
	state     = flag.String("state", "crawl", "the `directory` that holds the crawl")
	workers   = flag.Int("workers", 64, "how many pages to fetch at once")
	roundSize = flag.Int("round", 1024, "how many pages to fetch between syncs")
	errorRate = flag.Float64("error-rate", 0, "the share of URLs that a new store may take for old ones (default 1e-9)")
	capacity  = flag.Uint64("capacity", 0, "how many URLs a new store holds before it first grows (default 1000000)")
)

func main() {
	flag.Parse()
	site, err := url.Parse(flag.Arg(0))
	if err != nil || site.Host == "" || flag.NArg() != 1 || *workers < 1 || *roundSize < 1 {
		fmt.Fprintln(os.Stderr, "usage: crawler [flags] URL")
		flag.PrintDefaults()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	go func() { <-ctx.Done(); stop() }() // A second signal ends the program at once.
	if err := run(ctx, site); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, site *url.URL) (err error) {
	if err := os.MkdirAll(*state, 0o777); err != nil {
		return err
	}
	// The store's lock guards the other files too, so it is opened first and closed last.
	seen, err := openStore(ctx)
	if err != nil {
		return err
	}
	defer func() { err = firstError(err, seen.Close()) }()
	if err := seen.Preload(ctx, nil); err != nil {
		return err
	}
	defer monitor(seen, os.Stdout, 10*time.Second)()
	queue, err := openJournal(filepath.Join(*state, "queue"))
	if err != nil {
		return err
	}
	defer queue.Close()
	pages, err := openJournal(filepath.Join(*state, "pages"))
	if err != nil {
		return err
	}
	defer pages.Close()

	var position int64
	bookmark, err := seen.Bookmark()
	if len(bookmark) > 0 {
		position, err = strconv.ParseInt(string(bookmark), 10, 64)
	}
	if err != nil {
		return err
	}
	if err := enqueue(seen, queue, []string{normalise(site)}); err != nil {
		return err
	}

	fetcher := newFetcher(site, seen, *workers)
	for ctx.Err() == nil {
		urls, next, err := queue.read(position, *roundSize)
		if err != nil || len(urls) == 0 {
			return err
		}
		results, links, err := fetcher.fetchAll(urls)
		if err != nil {
			return err
		}
		if err := firstError(pages.append(results), enqueue(seen, queue, links)); err != nil {
			return err
		}
		position = next
		if err := seen.SyncWithBookmark(strconv.AppendInt(nil, position, 10)); err != nil {
			return err
		}
	}
	return errors.New("stopped; run again to carry on")
}

// firstError returns the first of these that is not nil.
func firstError(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

func openStore(ctx context.Context) (*everbloom.Writer, error) {
	options := &everbloom.Options{ErrorRate: *errorRate, Capacity: *capacity}
	path := filepath.Join(*state, "seen.bloom")
	seen, err := everbloom.OpenOrCreate(ctx, path, options)
	if errors.Is(err, everbloom.ErrNotFound) {
		// A false positive is a page that is never fetched, so a new store makes none likely.
		options.ErrorRate = 1e-9
		seen, err = everbloom.OpenOrCreate(ctx, path, options)
	}
	if errors.Is(err, everbloom.ErrLocked) {
		log.Print("waiting for the other crawler to stop")
		options.Wait = everbloom.Forever
		return everbloom.OpenOrCreate(ctx, path, options)
	}
	return seen, err
}

// enqueue queues the links that were never queued before.
//
// The order matters. An insert survives a kill, so a URL that was inserted first could be remembered
// without ever reaching the queue. This way round, the worst case is a URL that is queued twice.
func enqueue(seen *everbloom.Writer, queue journal, links []string) error {
	isNew := make([]bool, len(links))
	if _, err := seen.Preview(everbloom.Strings(links), isNew); err != nil {
		return err
	}
	var fresh []string
	for i, link := range links {
		if isNew[i] {
			fresh = append(fresh, link)
		}
	}
	if err := queue.append(fresh); err != nil {
		return err
	}
	_, err := seen.AppendBatch(everbloom.Strings(fresh))
	return err
}
