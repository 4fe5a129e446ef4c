package bench

import (
	_ "embed"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"operator/e2e/rig"
)

//go:embed seed.sql
var seed string

func BenchmarkScale(b *testing.B) {
	const tenth, whole = 10_000, 100_000
	pages := [][2]string{
		{"overview", "/"},
		{"fleet", "/fleet"},
		{"filtered", "/fleet?status=failed&tool=codex"},
		{"folder", "/fleet?project=/project/p7"},
		{"run", "/runs/run_long"},
		{"old-page", "/runs/run_long?before=2500"},
		{"search-common", "/fleet?q=w0x"},
		{"search-middling", "/fleet?q=w300x"},
		{"search-rare", "/fleet?q=w19000x"},
		{"search-two", "/fleet?q=w20x+w30x"},
		{"search-none", "/fleet?q=absent"},
	}
	studios := map[int]*rig.Studio{}
	for _, runs := range []int{tenth, whole} {
		w := newWorld(b)
		w.Store() // migrates
		db, _ := database(b, w)
		db.MustExec(strings.ReplaceAll(seed, ":runs", strconv.Itoa(runs)))
		db.MustExec(`VACUUM ANALYZE`)
		db.MustExec(`CHECKPOINT`)
		studios[runs] = settledStudio(b, w)
	}
	for _, page := range pages {
		took := map[int]times{}
		for range 205 {
			for runs, s := range studios {
				req, start := s.Request(http.MethodGet, page[1]), time.Now()
				body := open(b, req)
				_, _ = io.Copy(io.Discard, body)
				body.Close()
				took[runs] = append(took[runs], time.Since(start))
			}
		}
		p95 := took[whole][5:].ms(95)
		b.ReportMetric(p95, page[0]+"-p95-ms")
		b.ReportMetric(p95/took[tenth][5:].ms(95), page[0]+"-x-tenth")
	}
}
