package bench

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/PuerkitoBio/goquery"

	"operator/e2e/rig"
	"operator/store"
)

func BenchmarkReplyBytes(b *testing.B) {
	w := newWorld(b)
	s := settledStudio(b, w)
	db, _ := database(b, w)
	measure := func(count int) (streamed, stored float64) {
		run := s.Submit(fmt.Sprintf("stamp: %d 5", count), "tool", "stamper", "permissions", "all")
		stream := events(b, s, run)
		defer stream.Close()
		n, err := io.Copy(io.Discard, stream)
		check(b, err)
		check(b, db.Get(&stored, `SELECT sum(octet_length(e::text)) FROM events e WHERE run_id = $1`, run))
		return float64(n), stored
	}
	shortStreamed, shortStored := measure(300)
	longStreamed, longStored := measure(3000)
	b.ReportMetric(longStreamed/shortStreamed, "x-streamed")
	b.ReportMetric(longStored/shortStored, "x-stored")
}

// assetKB is the gzipped size of the scripts and styles that the first page names.
func assetKB(b *testing.B, get func(path string) string) float64 {
	page, err := goquery.NewDocumentFromReader(strings.NewReader(get("/")))
	check(b, err)
	var packed bytes.Buffer
	for _, asset := range page.Find("script[src], link[rel=stylesheet], link[rel=modulepreload]").EachIter() {
		packer := gzip.NewWriter(&packed)
		_, _ = io.WriteString(packer, get(asset.AttrOr("src", asset.AttrOr("href", ""))))
		check(b, packer.Close())
	}
	return float64(packed.Len()) / 1000
}

func BenchmarkAssets(b *testing.B) {
	w := newWorld(b)
	s, p := w.Studio(), startPeer(b, w)
	defer p.Kill()
	b.ReportMetric(assetKB(b, func(path string) string { return s.Get(path).Body }), "KB")
	b.ReportMetric(assetKB(b, p.get), "peer-KB")
}

func BenchmarkIdleMemory(b *testing.B) {
	w := newWorld(b)
	s, p := settledStudio(b, w), startPeer(b, w)
	defer p.Kill()
	s.Get("/")
	p.get("/")
	time.Sleep(10 * time.Second) // idling is what is measured
	b.ReportMetric(mib(s.PID, "VmRSS"), "MiB")
	b.ReportMetric(mib(p.PID, "VmRSS"), "peer-MiB")

	_, server := database(b, w)
	postmaster, _, _ := strings.Cut(w.Read(filepath.Join(server.DataDir(), "postmaster.pid")), "\n")
	postgres := 0.0
	for _, id := range append(strings.Fields(w.Read("/proc/"+postmaster+"/task/"+postmaster+"/children")), postmaster) {
		pid, _ := strconv.Atoi(id)
		postgres += mib(pid, "Pss")
	}
	b.ReportMetric(postgres, "postgres-pss-MiB")
}

// Each start of Operator includes starting its private Postgres.
func BenchmarkWarmStart(b *testing.B) {
	w := newWorld(b)
	var ours, peers times
	for range 10 {
		start := time.Now()
		s := w.Studio()
		s.Get("/")
		ours = append(ours, time.Since(start))
		s.Stop()

		start = time.Now()
		p := startPeer(b, w)
		p.get("/")
		peers = append(peers, time.Since(start))
		p.Kill()
	}
	ours, peers = ours[1:], peers[1:] // the first start is cold
	b.ReportMetric(ours.ms(50), "ms")
	b.ReportMetric(peers.ms(50), "peer-ms")
	b.ReportMetric(ours.ms(50)/peers.ms(50), "x-peer")
}

// statementMeter returns a function that counts the database's statements for a minute.
func statementMeter(b *testing.B, w *rig.World) func() float64 {
	db, server := database(b, w)
	db.MustExec(`ALTER SYSTEM SET log_statement = 'all'`)
	db.MustExec(`SELECT pg_reload_conf()`)
	logged := func() int {
		logs, _ := filepath.Glob(filepath.Join(filepath.Dir(server.DataDir()), "*.log"))
		text, err := os.ReadFile(logs[0])
		check(b, err)
		return bytes.Count(text, []byte("LOG: "))
	}
	return func() float64 {
		time.Sleep(3 * time.Second) // lets what has just begun or ended settle
		before := logged()
		time.Sleep(time.Minute)
		return float64(logged() - before)
	}
}

func BenchmarkIdleQueries(b *testing.B) {
	w := newWorld(b)
	s := settledStudio(b, w)
	run := s.Submit("Reply with exactly: done")
	w.WaitStatus(run, store.Completed)
	perMinute := statementMeter(b, w)
	b.ReportMetric(perMinute(), "per-min-0-tabs")
	for i := range 100 {
		stream := tabStream(b, s, []string{"/", "/fleet", "/inbox", "/runs/" + run}[i%4])
		defer stream.Close()
		go io.Copy(io.Discard, stream) //nolint:errcheck // it ends when the stream is closed
	}
	b.ReportMetric(perMinute(), "per-min-100-tabs")
}

// tabStream opens the stream that a browser would for a page.
func tabStream(b *testing.B, s *rig.Studio, page string) io.ReadCloser {
	query, ok := s.Get(page).Find("#main").Attr("data-live")
	if !ok {
		b.Fatal("no stream on", page)
	}
	return open(b, s.Request(http.MethodGet, "/stream?dock=new&"+query))
}
