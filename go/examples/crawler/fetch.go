package main

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"sync"
	"time"

	"everbloom.invalid/everbloom"
)

const (
	attempts     = 3
	maxPageBytes = 8 << 20
)

// Enough for an example. A real crawler would use an HTML parser.
var href = regexp.MustCompile(`(?i)<a\s[^>]*?href\s*=\s*["']([^"']*)["']`)

type fetcher struct {
	site    *url.URL
	seen    *everbloom.Writer
	workers int
	client  http.Client
}

func newFetcher(site *url.URL, seen *everbloom.Writer, workers int) *fetcher {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = workers
	return &fetcher{site, seen, workers, http.Client{
		Transport: transport,
		Timeout:   30 * time.Second,
		// A redirect is treated as a link, so that it is deduplicated and stays on the site.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// fetchAll returns a line of results for each URL, and the unseen links that their pages hold.
func (f *fetcher) fetchAll(urls []string) (results, links []string, err error) {
	results = make([]string, len(urls))
	found, failures := make([][]string, len(urls)), make([]error, len(urls))
	slots := make(chan struct{}, f.workers)
	var fetching sync.WaitGroup
	for i, address := range urls {
		slots <- struct{}{}
		fetching.Add(1)
		go func(i int, address string) {
			defer func() { <-slots; fetching.Done() }()
			results[i], found[i], failures[i] = f.visit(address)
		}(i, address)
	}
	fetching.Wait()
	for _, ofOnePage := range found {
		links = append(links, ofOnePage...)
	}
	return results, links, firstError(failures...)
}

func (f *fetcher) visit(address string) (result string, links []string, err error) {
	response, body, err := f.get(address)
	for tried := 1; tried < attempts && (err != nil || response.StatusCode >= 500); tried++ {
		time.Sleep(time.Duration(tried) * 200 * time.Millisecond)
		response, body, err = f.get(address)
	}
	if err != nil {
		return fmt.Sprintf("%s\tfailed\t%q", address, err), nil, nil
	}

	targets := response.Header.Values("Location")
	for _, match := range href.FindAllSubmatch(body, -1) {
		targets = append(targets, html.UnescapeString(string(match[1])))
	}
	for _, target := range targets {
		parsed, err := response.Request.URL.Parse(target)
		if err != nil || parsed.Scheme != f.site.Scheme || parsed.Host != f.site.Host {
			continue
		}
		// Most links are old. All the goroutines share the writer to drop those at once.
		link := normalise(parsed)
		if present, err := f.seen.ContainsString(link); err != nil {
			return "", nil, err
		} else if !present {
			links = append(links, link)
		}
	}
	return fmt.Sprintf("%s\t%d\t%d bytes", address, response.StatusCode, len(body)), links, nil
}

func (f *fetcher) get(address string) (*http.Response, []byte, error) {
	response, err := f.client.Get(address)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxPageBytes))
	return response, body, err
}

// normalise gives the spellings of one page the same key.
func normalise(link *url.URL) string {
	key := *link
	key.Fragment = ""
	if key.Path == "" {
		key.Path = "/"
	}
	return key.String()
}
