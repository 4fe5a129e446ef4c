package bench

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"operator/e2e/pinned"
	"operator/e2e/rig"
	"operator/store"
)

const oneStamp = "stamp: 1 0"

func firstText(b *testing.B, start time.Time, stream io.Reader) time.Duration {
	stamps := readStamps(stream, 1)
	if len(stamps) == 0 {
		b.Fatal("no text came")
	}
	return stamps[0].read.Sub(start)
}

const barePrompt = `{"type":"user","message":{"role":"user","content":"` + oneStamp + `"}}` + "\n"

func bareClaude(b *testing.B, w *rig.World) *exec.Cmd {
	cmd := exec.Command(pinned.File(b, filepath.Join(".bin", "claude")),
		"-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose", "--include-partial-messages")
	cmd.Dir, cmd.Env = w.Project, w.Env
	return cmd
}

func bareFirstText(b *testing.B, w *rig.World) time.Duration {
	cmd := bareClaude(b, w)
	cmd.Stdin = strings.NewReader(barePrompt)
	stdout, err := cmd.StdoutPipe()
	check(b, err)
	start := time.Now()
	check(b, cmd.Start())
	took := firstText(b, start, stdout)
	_, _ = io.Copy(io.Discard, stdout)
	check(b, cmd.Wait())
	return took
}

func BenchmarkFirstText(b *testing.B) {
	w := newWorld(b)
	s := settledStudio(b, w)
	took := map[string]times{}
	for range 60 {
		took["bare"] = append(took["bare"], bareFirstText(b, w))
		for name, kind := range map[string]string{"agent": "agent", "dock": "operator"} {
			start := time.Now()
			run := s.Submit(oneStamp, "tool", "claude", "kind", kind)
			stream := events(b, s, run)
			took[name] = append(took[name], firstText(b, start, stream))
			stream.Close()
			w.WaitStatus(run, store.Completed)
		}
	}
	for name, samples := range took {
		b.ReportMetric(samples.ms(50), name+"-ms")
	}
	b.ReportMetric(took["agent"].ms(50)/took["bare"].ms(50), "agent/bare")
	b.ReportMetric(took["dock"].ms(50)/took["bare"].ms(50), "dock/bare")
}

// steady returns the delays of the stamps written while every stream was under
// way, which leaves out the agents' own starting and exiting.
func steady(b *testing.B, stamps []stamp, from, to time.Time) (delays times) {
	for _, s := range stamps {
		if s.written.After(from) && s.written.Before(to) {
			delays = append(delays, s.read.Sub(s.written))
		}
	}
	if len(delays) < len(stamps)/10 {
		b.Fatalf("only %d of %d stamps were written while all streams ran", len(delays), len(stamps))
	}
	return delays
}

// follow starts runs that each stream count stamps at 50 a second, with some readers each, and returns their delays.
func follow(b *testing.B, s *rig.Studio, tool string, runs, readers, count int) times {
	streams := make([][]stamp, runs*readers)
	var reading sync.WaitGroup
	for i := range runs {
		run := s.Submit(fmt.Sprintf("stamp: %d 20", count), "tool", tool, "permissions", "all")
		for j := range readers {
			stream := events(b, s, run)
			reading.Go(func() {
				defer stream.Close()
				streams[i*readers+j] = readStamps(stream, count)
			})
		}
	}
	reading.Wait()
	from, to := time.Time{}, time.Now()
	for _, stamps := range streams {
		if len(stamps) != count {
			b.Fatalf("a reader got %d of %d stamps", len(stamps), count)
		}
		if first := stamps[0].written; first.After(from) {
			from = first
		}
		if last := stamps[count-1].written; last.Before(to) {
			to = last
		}
	}
	return steady(b, slices.Concat(streams...), from.Add(time.Second), to)
}

func followPeer(b *testing.B, p *peer, sessions, count int) times {
	stream := p.events()
	defer stream.Close()
	done := make(chan []stamp)
	// Its stream never ends, and two sessions' stamps may be equal, so waiting for every one could be for ever.
	go func() { done <- readStamps(stream, sessions*count*9/10) }()
	for range sessions {
		p.send(p.session(), fmt.Sprintf("stamp: %d 20", count))
	}
	stamps := <-done
	p.waitIdle()
	// Its sessions share one stream, so their overlap is taken to be the middle half.
	return steady(b, stamps, stamps[len(stamps)/4].written, stamps[3*len(stamps)/4].written)
}

func BenchmarkToken(b *testing.B) {
	for _, streams := range []int{1, 20} {
		b.Run(fmt.Sprint(streams, "streams"), func(b *testing.B) {
			w := newWorld(b)
			s := settledStudio(b, w)
			delays := map[string]times{"claude": follow(b, s, "claude", streams, 1, 1000), "stamper": follow(b, s, "stamper", streams, 1, 500)}
			s.Stop()
			p := startPeer(b, w)
			followPeer(b, p, 1, 100) // warms it up
			delays["peer"] = followPeer(b, p, streams, 1000)
			p.Kill()
			for name, samples := range delays {
				samples.report(b, name+"-")
			}
		})
	}
}

func BenchmarkSeparateRunnerToken(b *testing.B) {
	for _, streams := range []int{1, 20} {
		b.Run(fmt.Sprint(streams, "streams"), func(b *testing.B) {
			s, _ := studioApart(b, newWorld(b))
			follow(b, s, "claude", streams, 1, 1000).report(b, "claude-")
			follow(b, s, "stamper", streams, 1, 500).report(b, "stamper-")
		})
	}
}

func BenchmarkAllow(b *testing.B) {
	const allows = 100
	w := newWorld(b)
	s := settledStudio(b, w)
	run := s.Submit("ask", "tool", "asker")
	var sent []time.Time
	for range allows {
		req := s.Request(http.MethodPost, "/requests/"+w.WaitRequest(run).ID+"/allow")
		sent = append(sent, time.Now())
		s.Do(req)
		rig.Eventually(b, "the answer", func() bool { return len(strings.Fields(w.Read("times"))) == len(sent) })
	}
	var took times
	for i, text := range strings.Fields(w.Read("times")) {
		nanos, err := strconv.ParseInt(text, 10, 64)
		check(b, err)
		took = append(took, time.Unix(0, nanos).Sub(sent[i]))
	}
	b.ReportMetric(took.ms(50), "p50-ms")
}

func BenchmarkHundredAgents(b *testing.B) {
	w := newWorld(b)
	s := settledStudio(b, w)
	follow(b, s, "stamper", 100, 2, 1500).report(b, "")
	b.ReportMetric(mib(s.PID, "VmHWM"), "peak-MiB")
}

func BenchmarkSeparateRunnerHundredAgents(b *testing.B) {
	s, runner := studioApart(b, newWorld(b))
	follow(b, s, "stamper", 100, 2, 1500).report(b, "")
	b.ReportMetric(mib(s.PID, "VmHWM"), "studio-peak-MiB")
	b.ReportMetric(mib(runner.PID, "VmHWM"), "runner-peak-MiB")
}
