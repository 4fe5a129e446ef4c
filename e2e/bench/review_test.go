package bench

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"operator/e2e/rig"
	"operator/store"
)

// BenchmarkChanges times the whole page of a run that changed two places in each of 200 Go files of a large repository.
func BenchmarkChanges(b *testing.B) {
	w := rig.New(b, rig.PrivatePostgres())
	b.ReportMetric(0, "ns/op")
	for file := range 200 {
		var source strings.Builder
		for n := range 40 {
			fmt.Fprintf(&source, "// wait%d doubles with each attempt.\nfunc wait%[1]d(attempt int) time.Duration {\n\treturn %d * time.Millisecond << min(attempt, %[1]d)\n}\n\n", n, file)
		}
		w.Write(fmt.Sprintf("pkg/part%d/file%d.go", file/10, file), source.String())
	}
	largeRepository(b, w)
	s := settledStudio(b, w)
	run := s.Submit(`run: sed -i -E '/[^0-9][13]0[ ()]/s/attempt/retries/' pkg/*/*.go`, "permissions", "all", "worktree", "true")
	w.WaitStatus(run, store.Completed)
	var took times
	var page []byte
	for range 21 {
		start := time.Now()
		body := open(b, s.Request(http.MethodGet, "/runs/"+run+"?view=changes"))
		var err error
		page, err = io.ReadAll(body)
		took = append(took, time.Since(start))
		check(b, err)
		check(b, body.Close())
	}
	if marked := strings.Count(string(page), "<mark>retries</mark>"); marked < 200*6 {
		b.Fatalf("only %d changed words are marked", marked)
	}
	b.ReportMetric(took[:1].ms(50), "first-ms")
	b.ReportMetric(took[1:].ms(50), "p50-ms")
	b.ReportMetric(took[1:].ms(95), "p95-ms")
	b.ReportMetric(float64(len(page))/1024, "KiB")
}
