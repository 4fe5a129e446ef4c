package bench

import (
	"bufio"
	"io"
	"testing"
	"time"

	"operator/e2e/rig"
	"operator/store"
)

// twoTurns times the first text of a conversation's first and second turn. send
// starts one, and wait returns once it is over.
func twoTurns(b *testing.B, stream io.Reader, send, wait func()) (took [2]time.Duration) {
	lines := bufio.NewReaderSize(stream, 64<<10)
	for turn := range took {
		start := time.Now()
		send()
		// A stream may repeat the text of the turn before.
		for took[turn] == 0 {
			stamps := readStamps(lines, 1)
			if len(stamps) == 0 {
				b.Fatal("no text came")
			}
			if stamps[0].written.After(start) {
				took[turn] = stamps[0].read.Sub(start)
			}
		}
		wait()
		time.Sleep(200 * time.Millisecond) // nobody answers sooner
	}
	return took
}

func bareFollowUp(b *testing.B, w *rig.World) time.Duration {
	cmd := bareClaude(b, w)
	stdin, err := cmd.StdinPipe()
	check(b, err)
	stdout, err := cmd.StdoutPipe()
	check(b, err)
	check(b, cmd.Start())
	took := twoTurns(b, stdout, func() {
		_, err := io.WriteString(stdin, barePrompt)
		check(b, err)
	}, func() {})
	check(b, stdin.Close())
	_, _ = io.Copy(io.Discard, stdout)
	check(b, cmd.Wait())
	return took[1]
}

func operatorFollowUp(b *testing.B, w *rig.World, s *rig.Studio) time.Duration {
	run := s.Submit("Reply with exactly: ready", "tool", "claude", "kind", "operator")
	w.WaitStatus(run, store.Completed)
	time.Sleep(200 * time.Millisecond)
	start := time.Now()
	s.Act("/runs/"+run+"/turns", "prompt", oneStamp)
	stream := events(b, s, run)
	defer stream.Close()
	took := firstText(b, start, stream)
	w.WaitStatus(run, store.Completed)
	return took
}

func BenchmarkFollowUp(b *testing.B) {
	w := newWorld(b)
	s := settledStudio(b, w)
	took := map[string]times{}
	for range 15 {
		took["bare"] = append(took["bare"], bareFollowUp(b, w))
		took["operator"] = append(took["operator"], operatorFollowUp(b, w, s))

		p := startPeer(b, w)
		stream, session := p.events(), p.session()
		turns := twoTurns(b, stream, func() { p.send(session, oneStamp) }, p.waitIdle)
		took["peer-first"], took["peer"] = append(took["peer-first"], turns[0]), append(took["peer"], turns[1])
		stream.Close()
		p.Kill()
	}
	for name, samples := range took {
		b.ReportMetric(samples.ms(50), name+"-ms")
	}
	b.ReportMetric(took["operator"].ms(50)/took["bare"].ms(50), "operator/bare")
	b.ReportMetric(took["operator"].ms(50)/took["peer"].ms(50), "operator/peer")
}
