package main

import (
	"bufio"
	"context"
	"fmt"
	"math/rand"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"everbloom.invalid/everbloom"
)

const asCrawler = "RUN_AS_CRAWLER"

func TestMain(m *testing.M) {
	if os.Getenv(asCrawler) != "" {
		main()
		return
	}
	m.Run()
}

// crawl is a test site and the state of a crawl of it.
type crawl struct {
	*testing.T
	*httptest.Server
	state    string
	pages    int
	requests atomic.Int64
	// A request is answered once it gets a value from turnstile, or that is closed.
	turnstile chan struct{}
}

// newCrawl serves a tree, so a page that is lost cannot be found again by another link.
func newCrawl(t *testing.T, pages int) *crawl {
	c := &crawl{T: t, state: t.TempDir(), pages: pages, turnstile: make(chan struct{})}
	c.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-c.turnstile:
		case <-r.Context().Done():
			return
		}
		c.requests.Add(1)
		page, _ := strconv.Atoi(r.URL.Path[1:])
		fmt.Fprintf(w, `<a href="/0#top">home</a> <a href="%d">here</a> <a href="mailto:x">mail</a>`, page)
		for child := 3*page + 1; child <= 3*page+3 && child < pages; child++ {
			fmt.Fprintf(w, `<a class="child" href='/%d'>down</a>`, child)
		}
	}))
	t.Cleanup(c.Close)
	return c
}

func (c *crawl) admit(requests int) {
	for n := 0; n < requests; n++ {
		select {
		case c.turnstile <- struct{}{}:
		case <-time.After(time.Minute):
			c.Fatal("the crawler has stopped asking for pages")
		}
	}
}

func (c *crawl) start() (*exec.Cmd, *bufio.Reader) {
	// The small capacity makes the store grow many times.
	crawler := exec.Command(os.Args[0],
		"-state", c.state, "-capacity", "8", "-round", "32", "-workers", "32", c.URL+"/0")
	crawler.Env = append(os.Environ(), asCrawler+"=1")
	messages, err := crawler.StderrPipe()
	check(c.T, err)
	check(c.T, crawler.Start())
	c.Cleanup(func() { _ = crawler.Process.Kill() })
	return crawler, bufio.NewReader(messages)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (c *crawl) finish(crawler *exec.Cmd, messages *bufio.Reader) {
	c.Helper()
	text, _ := messages.ReadString(0)
	if err := crawler.Wait(); err != nil {
		c.Fatalf("%v: %s", err, text)
	}
}

// expectEveryPage returns the number of results, repeats included.
func (c *crawl) expectEveryPage() int {
	c.Helper()
	text, err := os.ReadFile(filepath.Join(c.state, "pages"))
	check(c.T, err)
	fetched := map[string]bool{}
	for _, line := range strings.Split(strings.TrimSuffix(string(text), "\n"), "\n") {
		fields := strings.Split(line, "\t")
		fetched[fields[0]] = fields[1] == "200"
	}
	for page := 0; page < c.pages; page++ {
		if !fetched[fmt.Sprint(c.URL, "/", page)] {
			c.Fatalf("page %d was lost", page)
		}
	}
	if len(fetched) != c.pages {
		c.Fatalf("%d URLs were fetched, of a site with %d", len(fetched), c.pages)
	}
	return strings.Count(string(text), "\n")
}

func TestKillsLoseNoURL(t *testing.T) {
	const kills, mostRequestsARun = 60, 70
	c := newCrawl(t, 3*kills*mostRequestsARun/2)
	random := rand.New(rand.NewSource(1))
	for n := 0; n < kills; n++ {
		crawler, _ := c.start()
		// Half the kills come just after a round's last fetch, while its results are being recorded.
		c.admit([]int{random.Intn(mostRequestsARun), 32}[random.Intn(2)])
		time.Sleep(time.Duration(random.Intn(1<<random.Intn(14))) * time.Microsecond)
		check(c.T, crawler.Process.Kill())
		if err := crawler.Wait(); crawler.ProcessState.Exited() {
			t.Fatalf("the crawler ended before it was killed: %v", err)
		}
	}
	close(c.turnstile)
	c.finish(c.start())
	c.expectEveryPage()

	before := c.requests.Load()
	c.finish(c.start())
	if again := c.requests.Load() - before; again != 0 {
		t.Errorf("a finished crawl fetched %d pages again", again)
	}
}

// The kills seldom land in this gap, so it is held open here.
func TestAURLIsNotRememberedBeforeItIsQueued(t *testing.T) {
	*state = t.TempDir()
	seen, err := openStore(context.Background())
	check(t, err)
	defer seen.Close()
	if enqueue(seen, journal{}, []string{"/lost"}) == nil {
		t.Fatal("a queue with no file took a URL")
	}
	if present, _ := seen.ContainsString("/lost"); present {
		t.Error("the URL would never be queued")
	}
}

func TestHandoverLosesAndRepeatsNothing(t *testing.T) {
	c := newCrawl(t, 1000)
	old, oldMessages := c.start()
	c.admit(200)
	successor, messages := c.start()
	if line, _ := messages.ReadString('\n'); !strings.Contains(line, "waiting") {
		t.Fatalf("the second crawler said %q", line)
	}
	check(c.T, old.Process.Signal(syscall.SIGTERM))
	close(c.turnstile)
	if line, _ := oldMessages.ReadString('\n'); !strings.Contains(line, "stopped") {
		t.Errorf("the first crawler said %q", line)
	}
	if old.Wait() == nil {
		t.Error("the first crawler claims to have finished")
	}
	c.finish(successor, messages)
	if results := c.expectEveryPage(); results != c.pages || c.requests.Load() != int64(c.pages) {
		t.Errorf("%d pages took %d requests and gave %d results", c.pages, c.requests.Load(), results)
	}
}

func TestAStoreThatWasSizedBeforehandKeepsItsRate(t *testing.T) {
	c := newCrawl(t, 20)
	check(t, os.MkdirAll(c.state, 0o777))
	options := &everbloom.Options{ErrorRate: 0.01, Capacity: 8}
	seen, err := everbloom.Create(context.Background(), filepath.Join(c.state, "seen.bloom"), options)
	check(t, err)
	check(t, seen.Close())
	close(c.turnstile)
	c.finish(c.start())
	c.expectEveryPage()
}

func TestATornLineIsDropped(t *testing.T) {
	path := filepath.Join(t.TempDir(), "queue")
	check(t, os.WriteFile(path, []byte("/whole\n/to"), 0o666))
	queue, err := openJournal(path)
	check(t, err)
	defer queue.Close()
	check(t, queue.append([]string{"/next"}))
	if lines, _, err := queue.read(0, 10); !reflect.DeepEqual(lines, []string{"/whole", "/next"}) {
		t.Errorf("read %q, %v", lines, err)
	}
}

func TestTheCountersAreReported(t *testing.T) {
	*state = t.TempDir()
	seen, err := openStore(context.Background())
	check(t, err)
	defer seen.Close()
	var report strings.Builder
	stop := monitor(seen, &report, time.Hour)
	check(t, firstError(seen.AppendString("/a"), seen.Sync(), seen.AppendString("/b")))
	stop()
	if !strings.HasPrefix(report.String(), "urls=2 unsynced=1 pending=0 syncs=1 ") {
		t.Errorf("the report is %q", report.String())
	}
}
