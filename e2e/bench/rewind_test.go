package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"operator/agentrunner/workspace/points"
	"operator/e2e/rig"
	"operator/store"
)

func sourceFile(n int) string { return fmt.Sprintf("src/%d/%d/file%d.go", n/2500, n/50%50, n) }

func sourceText(n, version int) (text string) {
	for line := range 40 {
		text += fmt.Sprintf("var value%d_%d = compute(%d)\n", n, line, line+version*max(0, 3-line))
	}
	return text
}

// largeRepository commits 50,000 files, and returns a function that changes 10 of them.
func largeRepository(b *testing.B, w *rig.World) (change func()) {
	for n := range 50_000 {
		w.Write(sourceFile(n), sourceText(n, 0))
	}
	time.Sleep(2 * time.Second) // git reads files again that are as new as its index
	w.Git("init", "-q")
	w.Git("config", "gc.auto", "0") // it would run beside the measurements
	w.Commit()
	w.Git("repack", "-adq", "--window=0")
	version := 0
	return func() {
		version++
		for n := version; n < 50_000; n += 5000 {
			w.Write(sourceFile(n), sourceText(n, version))
		}
	}
}

func size(dir string) (bytes int64) {
	files, _ := filepath.Glob(dir + "/??/*")
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			bytes += info.Size()
		}
	}
	return bytes
}

// BenchmarkRestorePoint sets a restore point beside git status, and a first turn with one beside a first turn outside git.
func BenchmarkRestorePoint(b *testing.B) {
	w := newWorld(b)
	change := largeRepository(b, w)
	kept, unlock, err := points.Of(b.TempDir(), "run").Lock(b.Context())
	check(b, err)
	defer unlock()
	took := map[string]times{}
	clock := func(name string, do func()) {
		start := time.Now()
		do()
		took[name] = append(took[name], time.Since(start))
	}
	capture := func() {
		_, err := kept.Capture(b.Context(), points.Source{Root: w.Project})
		check(b, err)
	}
	clock("first-point", capture)
	const rounds = 15
	for range rounds {
		change()
		clock("status", func() { w.Git("status", "--porcelain") })
		clock("point", capture)
	}
	b.ReportMetric(float64(size(kept.Objects()))/rounds/1024, "KiB/point")

	s := settledStudio(b, w)
	plain := b.TempDir()
	check(b, os.Symlink(w.Path("src"), plain+"/src"))
	for range rounds {
		for name, dir := range map[string]string{"text-with": w.Project, "text-without": plain} {
			start := time.Now()
			run := s.Submit(oneStamp, "tool", "claude", "cwd", dir)
			stream := events(b, s, run)
			took[name] = append(took[name], firstText(b, start, stream))
			stream.Close()
			w.WaitStatus(run, store.Completed)
		}
		// The agent itself starts more slowly in a large repository, which is not Operator's doing.
		for name, dir := range map[string]string{"bare-with": w.Project, "bare-without": plain} {
			project := w.Project
			w.Project = dir
			took[name] = append(took[name], bareFirstText(b, w))
			w.Project = project
		}
	}
	for name, samples := range took {
		b.ReportMetric(samples.ms(50), name+"-ms")
	}
	b.ReportMetric(took["point"].ms(50)/took["status"].ms(50), "point/status")
	b.ReportMetric(took["text-with"].ms(50)/(took["text-without"].ms(50)+took["bare-with"].ms(50)-took["bare-without"].ms(50)), "text-with/without")
}
