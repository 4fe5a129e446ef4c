package bench

import (
	_ "embed"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"
)

//go:embed seed.sql
var seed string

func BenchmarkScale(b *testing.B) {
	pages := [][2]string{
		{"overview", "/"},
		{"fleet", "/fleet"},
		{"filtered", "/fleet?status=failed&tool=codex"},
		{"run", "/runs/run_long"},
		{"old-page", "/runs/run_long?before=2500"},
		{"search-common", "/fleet?q=w0x"},
		{"search-middling", "/fleet?q=w300x"},
		{"search-rare", "/fleet?q=w19000x"},
		{"search-two", "/fleet?q=w20x+w30x"},
		{"search-none", "/fleet?q=absent"},
	}
	p95 := map[string]float64{}
	for _, runs := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(runs, "runs"), func(b *testing.B) {
			w := newWorld(b)
			w.Store() // migrates
			db, _ := database(b, w)
			db.MustExec(strings.ReplaceAll(seed, ":runs", strconv.Itoa(runs)))
			db.MustExec(`VACUUM ANALYZE`)
			db.MustExec(`CHECKPOINT`)
			s := settledStudio(b, w)
			for _, page := range pages {
				var took times
				for range 105 {
					req, start := s.Request(http.MethodGet, page[1]), time.Now()
					body := open(b, req)
					_, _ = io.Copy(io.Discard, body)
					body.Close()
					took = append(took, time.Since(start))
				}
				now := took[5:].ms(95)
				b.ReportMetric(now, page[0]+"-p95-ms")
				if tenth := p95[page[0]]; tenth > 0 {
					b.ReportMetric(now/tenth, page[0]+"-x")
				}
				p95[page[0]] = now
			}
		})
	}
}
