package handlers

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"operator/store"
)

const (
	maxStreams = 2000
	// heartbeat keeps proxies from closing a quiet stream, and lets a tab notice a dead one.
	heartbeat = 15 * time.Second
	// writePatience is how long a reader may leave a message unread before it is dropped.
	writePatience = 15 * time.Second
)

// stream is an open SSE response, which several feeds write to.
type stream struct {
	w       http.ResponseWriter
	control *http.ResponseController
	mu      sync.Mutex
}

// feed writes to a stream until it has no more to say or ctx ends.
type feed func(ctx context.Context, out *stream) error

// serveStream runs feeds side by side, so that a slow list never delays a
// delta. It ends when all have, or at the first error: the client then comes
// back with its cursor. beat is the heartbeat's text.
func (s *Server) serveStream(w http.ResponseWriter, r *http.Request, beat string, feeds ...feed) error {
	defer s.streams.Add(-1)
	if s.streams.Add(1) > maxStreams {
		w.Header().Set("Retry-After", "5")
		return store.Refuse(store.Unavailable, "This server has reached its limit of 2,000 open streams; close some, or try again later.")
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no") // nginx would otherwise hold messages back
	out := &stream{w: w, control: http.NewResponseController(w)}
	if r.Method == http.MethodHead || out.write(": open\n\n") != nil {
		return nil
	}
	r, release := s.whileSignedIn(r)
	defer release()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	for _, f := range feeds {
		group.Go(func() error { return f(ctx, out) })
	}
	var helpers sync.WaitGroup
	helpers.Go(func() {
		for ticks := time.Tick(heartbeat); ; {
			select {
			case <-ticks:
				if out.write(beat) != nil {
					cancel()
				}
			case <-ctx.Done():
				return
			}
		}
	})
	helpers.Go(func() {
		select {
		case <-s.open.Done():
			cancel()
			_ = out.control.SetWriteDeadline(time.Now().Add(time.Second)) // frees a blocked write
		case <-ctx.Done():
		}
	})
	err := group.Wait()
	helpers.Wait()
	if err == nil {
		return nil
	}
	if r.Context().Err() == nil && s.open.Err() == nil && !store.Passing(err) && store.CodeOf(err) == "" {
		slog.Error("a stream failed", "path", r.URL.Path, "error", err)
	}
	// A clean end would tell a script that its run is idle.
	panic(http.ErrAbortHandler)
}

func (out *stream) write(text string) error {
	out.mu.Lock()
	defer out.mu.Unlock()
	return out.writeLocked(text)
}

func (out *stream) writeLocked(text string) error {
	_ = out.control.SetWriteDeadline(time.Now().Add(writePatience))
	if _, err := io.WriteString(out.w, text); err != nil {
		return err
	}
	if err := out.control.Flush(); err != nil {
		return err
	}
	_ = out.control.SetWriteDeadline(time.Time{})
	return nil
}

// message frames HTML from views.Render, which has no carriage return. id may be empty.
func message(id, html string) string {
	if id != "" {
		id = "id: " + id + "\n"
	}
	return id + "data: " + strings.ReplaceAll(html, "\n", "\ndata: ") + "\n\n"
}
