// Package mention completes the path after an @, from a listing of the folder that it keeps for a while.
package mention

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"operator/agentrunner/guard"
	"operator/agentrunner/machine"
	"operator/store"
)

const (
	// A listing that took less than quick is made again before each answer. A slower one answers as it
	// is, and is renewed meanwhile, at most once in rest times what it took.
	quick = 25 * time.Millisecond
	rest  = 10
	// kept is how long a listing outlives its last use.
	kept         = 5 * time.Minute
	maxListings  = 8
	listPatience = 20 * time.Second
)

// Completer completes mentions in a machine's folders.
type Completer struct {
	machine *machine.Machine

	mu      sync.Mutex
	folders map[store.Place]*folder
}

// folder's fields are guarded by its Completer's mutex.
type folder struct {
	index *index
	err   error
	made  time.Time
	took  time.Duration
	// renewed is closed when the listing under way has ended, and nil if there is none.
	renewed chan struct{}
	expiry  *time.Timer
}

// New returns a completer that has listed nothing yet.
func New(m *machine.Machine) *Completer {
	return &Completer{machine: m, folders: map[store.Place]*folder{}}
}

// Complete does store.JobFiles. A listing that is under way ends with ctx.
func (c *Completer) Complete(ctx context.Context, m store.Mention) (paths []string, err error) {
	at := store.Place{Host: m.Host, Dir: m.Dir}
	if at.Host == "" {
		if at.Dir, err = c.machine.DirOf(m.Addressee); err != nil {
			return nil, err
		}
	}
	f, wait := c.visit(ctx, at)
	if wait != nil {
		<-wait
	}
	c.mu.Lock()
	found, err := f.index, f.err
	c.mu.Unlock()
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(found.best(m.Typed), func(path string) bool {
		if at.Host != "" {
			return false
		}
		_, err := os.Lstat(filepath.Join(at.Dir, path)) // git lists a deleted file until that is staged
		return err != nil
	}), nil
}

// visit renews a folder's listing if that is due, and returns what to wait for, if anything.
func (c *Completer) visit(ctx context.Context, at store.Place) (f *folder, wait chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f = c.folders[at]; f == nil {
		for other := range c.folders {
			if len(c.folders) >= maxListings {
				c.folders[other].expiry.Reset(0)
				delete(c.folders, other)
			}
		}
		f = &folder{}
		f.expiry, c.folders[at] = time.AfterFunc(kept, func() { c.forget(at, f) }), f
	}
	f.expiry.Reset(kept)
	blocks := f.index == nil || f.took < quick
	if f.renewed == nil && (blocks || time.Since(f.made) > rest*f.took) {
		f.renewed = make(chan struct{})
		go c.renew(ctx, at, f)
	}
	if blocks {
		wait = f.renewed
	}
	return f, wait
}

func (c *Completer) renew(ctx context.Context, at store.Place, f *folder) {
	ctx, cancel := context.WithTimeout(ctx, listPatience)
	defer cancel()
	var made *index
	start := time.Now()
	err := guard.Do(func() error {
		files, err := c.list(ctx, at)
		if err == nil {
			made = newIndex(files)
		}
		return err
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	close(f.renewed)
	f.index, f.err, f.made, f.took, f.renewed = made, err, time.Now(), time.Since(start), nil
}

func (c *Completer) forget(at store.Place, f *folder) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.folders[at] == f {
		delete(c.folders, at)
	}
}
