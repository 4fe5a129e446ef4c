package faults

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// stampPattern matches what the demo's "stamp:" streams. No two stamps are the same.
var stampPattern = regexp.MustCompile(`t\d{19}`)

// reader follows a run's stream as a browser does, reconnecting from its cursor.
type reader struct {
	client  *http.Client
	request *http.Request
	stop    func()

	mu     sync.Mutex
	cursor int64
	shown  map[string]bool
	// disorder is the first event that repeated or preceded an earlier one.
	disorder error
}

func (tr *trial) follow(run string) *reader {
	r := &reader{client: tr.studio.Client, request: tr.studio.Request(http.MethodGet, "/runs/"+run+"/events"), shown: map[string]bool{}}
	ctx, cancel := context.WithCancel(tr.t.Context())
	var done sync.WaitGroup
	done.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			_ = r.read(ctx, "")
		}
	})
	r.stop = func() {
		cancel()
		done.Wait()
	}
	tr.t.Cleanup(r.stop)
	return r
}

// finish reads the rest of an idle run's stream.
func (r *reader) finish(ctx context.Context) error {
	r.stop()
	return errors.Join(r.read(ctx, "until=idle"), r.disorder)
}

func (r *reader) read(ctx context.Context, query string) error {
	req := r.request.Clone(ctx)
	req.URL.RawQuery = query
	req.Header.Set("Last-Event-ID", strconv.FormatInt(r.cursor, 10))
	resp, err := r.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("the stream answered %s", resp.Status)
	}
	var id string
	var stamps []string
	for lines := bufio.NewReader(resp.Body); ; {
		line, err := lines.ReadString('\n')
		switch field, value, _ := strings.Cut(line, ":"); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case field == "id":
			id = strings.TrimSpace(value)
		case field == "data":
			stamps = append(stamps, stampPattern.FindAllString(value, -1)...)
		case line == "\n":
			r.show(id, stamps)
			id, stamps = "", nil
		}
	}
}

func (r *reader) show(id string, stamps []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, stamp := range stamps {
		r.shown[stamp] = true
	}
	if id == "" {
		return
	}
	seq, _ := strconv.ParseInt(id, 10, 64)
	if seq <= r.cursor && r.disorder == nil {
		r.disorder = fmt.Errorf("event %q came after event %d", id, r.cursor)
	}
	r.cursor = seq
}

// stamps returns what has been shown, oldest first.
func (r *reader) stamps() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.shown))
}
