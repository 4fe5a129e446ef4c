package handlers

import (
	"context"
	"sync"

	"operator/store"
)

// shared is something of the store's that every page and tab shows. It is read again only after a change.
type shared[T any] struct {
	load    func(context.Context) (T, error)
	watcher *store.Watcher

	mu      sync.Mutex
	current bool
	value   T
}

func share[T any](st *store.Store, load func(context.Context) (T, error), topics ...store.Topic) *shared[T] {
	return &shared[T]{load: load, watcher: st.Watch(topics...)}
}

// read returns a value that the caller must not change.
func (s *shared[T]) read(ctx context.Context) (_ T, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if changed := s.watcher.Changed(); !s.current || len(changed) > 0 {
		s.value, err = s.load(ctx)
		s.current = err == nil
	}
	return s.value, err
}
