package script

import (
	"context"
	"fmt"
	"strings"
	"time"
)

const (
	pieceRunes = 6
	// A reply pauses after each of its first pieces, so that it is seen to
	// stream, and then hurries, so that a long one is still quick.
	pacedPieces = 40
	pause       = 15 * time.Millisecond
	hurryRunes  = 256
)

var filler = strings.Fields("This scripted text arrives one word at a time, so there is time to watch it or to stop it.")

// Stream passes the text of a Reply, Slow or Stamp to send, piece by piece and
// in real time. It returns early with ctx's error.
func (s Step) Stream(ctx context.Context, send func(piece string)) error {
	if s.Kind == Reply {
		return streamText(ctx, []rune(s.Text), send)
	}
	start := time.Now()
	for i := range s.Count {
		if s.Kind == Stamp {
			send(fmt.Sprintf("t%d ", time.Now().UnixNano()))
		} else {
			send(filler[i%len(filler)] + " ")
		}
		if err := sleep(ctx, time.Until(start.Add(time.Duration(i+1)*s.Interval))); err != nil {
			return err
		}
	}
	return nil
}

func streamText(ctx context.Context, text []rune, send func(string)) error {
	for i := 0; len(text) > 0; i++ {
		size, wait := pieceRunes, pause
		if i >= pacedPieces {
			size, wait = hurryRunes, 0
		}
		size = min(size, len(text))
		send(string(text[:size]))
		if text = text[size:]; len(text) == 0 {
			break
		}
		if err := sleep(ctx, wait); err != nil {
			return err
		}
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
