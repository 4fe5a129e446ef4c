package store

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

// Persist repeats a call of the store through an outage, until it has an answer or ctx ends.
func Persist(ctx context.Context, call func() error) error {
	for delay := 20 * time.Millisecond; ; delay = min(2*delay, 500*time.Millisecond) {
		if err := call(); !Passing(err) || !Sleep(ctx, delay) {
			return err
		}
	}
}

// Report logs a failure that no caller waits for. Upkeep already reports an outage, once.
func Report(ctx context.Context, doing string, err error) {
	if err != nil && ctx.Err() == nil && !Passing(err) && !errors.Is(err, ErrLost) {
		slog.Warn("cannot "+doing, "error", err)
	}
}

// Sleep waits, and reports false if ctx ended instead.
func Sleep(ctx context.Context, delay time.Duration) bool { return await(ctx, nil, delay) }

// Await waits for a change or until limit has passed, and reports false if ctx ended instead.
func (w *Watcher) Await(ctx context.Context, limit time.Duration) bool { return await(ctx, w.C, limit) }

// Backstop is how long a loop waits before it looks for work that no notification announced.
const Backstop = 10 * time.Second

func await(ctx context.Context, signal <-chan struct{}, limit time.Duration) bool {
	select {
	case <-signal:
	case <-time.After(limit):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
