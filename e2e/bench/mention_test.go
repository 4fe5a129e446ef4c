package bench

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"operator/e2e/rig"
)

// BenchmarkMention times each keystroke of a path after an @, from the post to the list, in a repository of 100,000 files.
func BenchmarkMention(b *testing.B) {
	w := rig.New(b, rig.PrivatePostgres())
	b.ReportMetric(0, "ns/op")
	nouns := strings.Fields("account billing cache client config export handler invoice report session")
	name := func(n int) (dir, file string) {
		return fmt.Sprintf("packages/%s%d/src/%s/", nouns[n/10_000], n/500, nouns[n/50%10]), fmt.Sprintf("%s_%s_%d.ts", nouns[n%10], nouns[n/10%10], n)
	}
	for n := range 100_000 {
		dir, file := name(n)
		if n%50 == 0 {
			check(b, os.MkdirAll(w.Path(dir), 0o700))
		}
		check(b, os.WriteFile(w.Path(dir+file), nil, 0o600))
	}
	w.Commit()
	s := settledStudio(b, w)
	complete := func(word string) (string, time.Duration) {
		start := time.Now()
		list := s.Post("/complete", "word", "@"+word)
		return list.Text(), time.Since(start)
	}
	_, first := complete("")
	var took times
	for n := 7; n < 100_000; n += 4999 {
		dir, file := name(n)
		typed := []string{file, dir + file, file[:2] + file[len(file)-9:]}[n%3]
		for end := range len(typed) {
			list, d := complete(typed[:end+1])
			if took = append(took, d); end == len(typed)-1 && !strings.Contains(list, dir+file) {
				b.Fatalf("%s does not offer %s: %.500s", typed, dir+file, list)
			}
		}
	}
	b.ReportMetric(times{first}.ms(50), "first-ms")
	b.ReportMetric(took.ms(50), "p50-ms")
	b.ReportMetric(took.ms(95), "p95-ms")
}
