// Package bench measures Operator beside its floor, the bare CLI on a pipe, and
// its peer, "opencode serve". Each benchmark runs once and reports its own
// figures; docs/speed.md has the method. It reads /proc, so it needs Linux.
package bench

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"operator/e2e/rig"
	"operator/store"
	"operator/store/localpg"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// newWorld uses the private Postgres, whose commits are durable, unlike the tests' shared one.
func newWorld(b *testing.B) *rig.World {
	w := rig.New(b, rig.PrivatePostgres(), rig.Tools("claude", "codex", "gemini"), rig.Config("[llm]\nmax_concurrent = 100\n"))
	for name, protocol := range map[string]string{"stamper": "text", "asker": "claude"} {
		script, err := filepath.Abs(name + ".pl")
		check(b, err)
		w.Write(w.ConfigDir+"/tools/"+name+".json", fmt.Sprintf(
			`{"tool_name": %q, "protocol": %q, "command_template": %q, "prompt_via": "stdin", "detection": {"program": "perl"}}`, name, protocol, script))
	}
	b.ReportMetric(0, "ns/op")
	return w
}

// settledStudio returns a studio that has finished checking its tools.
func settledStudio(b *testing.B, w *rig.World, args ...string) *rig.Studio {
	s := w.Studio(args...)
	rig.Eventually(b, "the tool checks", func() bool {
		m, _ := w.Store().Machine(b.Context(), store.DefaultMachine)
		return len(m.Tools) > 0 && !slices.ContainsFunc(m.Tools, func(t store.Tool) bool { return !t.Checked })
	})
	return s
}

// studioApart returns a studio that only serves pages, and the runner process beside it.
func studioApart(b *testing.B, w *rig.World) (*rig.Studio, *rig.Process) {
	runner := w.Runner()
	return settledStudio(b, w, "--no-runner"), runner
}

// database connects to the world's private Postgres, and keeps it running.
func database(b *testing.B, w *rig.World) (*sqlx.DB, *localpg.Server) {
	server, err := localpg.Open(b.Context(), w.State, nil)
	check(b, err)
	db, err := sqlx.Connect("postgres", server.URL())
	check(b, err)
	b.Cleanup(func() {
		db.Close()
		server.Close()
	})
	return db, server
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// open sends a request and returns the body of its successful answer.
func open(b *testing.B, req *http.Request) io.ReadCloser {
	b.Helper()
	resp, err := http.DefaultClient.Do(req)
	check(b, err)
	if resp.StatusCode >= 300 {
		text, _ := io.ReadAll(resp.Body)
		b.Fatalf("%s answered %s: %.500s", req.URL, resp.Status, text)
	}
	return resp.Body
}

func events(b *testing.B, s *rig.Studio, run string) io.ReadCloser {
	return open(b, s.Request(http.MethodGet, "/runs/"+run+"/events?until=idle"))
}

// stamp is when a piece of text was written, and when it was first read.
type stamp struct{ written, read time.Time }

// readStamps reads until it has seen limit different stamps, or the stream ends.
func readStamps(stream io.Reader, limit int) (stamps []stamp) {
	const digits = 19
	seen := map[int64]bool{}
	for lines := bufio.NewReaderSize(stream, 64<<10); len(stamps) < limit; {
		line, err := lines.ReadString('\n')
		now := time.Now()
		for text := range strings.SplitSeq(line, "t") {
			if len(text) < digits || text[0] != '1' {
				continue
			}
			if nanos, err := strconv.ParseInt(text[:digits], 10, 64); err == nil && !seen[nanos] {
				seen[nanos], stamps = true, append(stamps, stamp{time.Unix(0, nanos), now})
			}
		}
		if err != nil {
			break
		}
	}
	return stamps
}

type times []time.Duration

// ms returns a percentile in milliseconds.
func (t times) ms(percentile int) float64 {
	return float64(slices.Sorted(slices.Values(t))[(len(t)-1)*percentile/100]) / float64(time.Millisecond)
}

func (t times) report(b *testing.B, prefix string) {
	b.ReportMetric(t.ms(50), prefix+"p50-ms")
	b.ReportMetric(t.ms(99), prefix+"p99-ms")
}

// mib reads a memory figure of a process, such as VmRSS or Pss.
func mib(pid int, field string) float64 {
	for _, file := range []string{"status", "smaps_rollup"} {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
		if _, rest, ok := strings.Cut(string(text), "\n"+field+":"); ok {
			kib, _ := strconv.ParseFloat(strings.Fields(rest)[0], 64)
			return kib / 1024
		}
	}
	return 0
}
