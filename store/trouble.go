package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lib/pq"
)

// fullFor is how long a server's word that its disk is full stands.
const fullFor = 10 * time.Second

// Trouble is a lack of room for the database. The zero value means that there is none.
type Trouble struct {
	// Full is true once no more turns start. Until then the Message is a warning.
	Full    bool
	Message string
}

const fullDisk = " is full, so no turn will start, and a live turn's output and status may be late. Free some space there, or delete runs."

// Trouble looks at the disk under the private Postgres. Another server's cannot be seen.
func (a Address) Trouble() Trouble {
	if a.Private == nil {
		return Trouble{}
	}
	switch room := a.Private.Room(); {
	case room.Full:
		return Trouble{true, "The disk under the database (" + room.Dir + ")" + fullDisk}
	case room.Low:
		return Trouble{false, fmt.Sprintf("The disk under the database (%s) is nearly full: less than %d MiB is left. "+
			"Free some space there, or delete runs; when it is full, no turn will start.", room.Dir, room.LowBelow>>20)}
	}
	return Trouble{}
}

// Trouble is that of the store's Address, or else what the server has just said. It asks the server nothing.
func (s *Store) Trouble() Trouble {
	trouble := s.address.Trouble()
	if at := s.lastFull.Load(); !trouble.Full && at != nil && time.Since(*at) < fullFor {
		return Trouble{true, "The disk of the database's server" + fullDisk}
	}
	return trouble
}

// KeepWatchingDisk announces each change of the Trouble, to this process's watchers and to changed.
func (s *Store) KeepWatchingDisk(ctx context.Context, known Trouble, changed func(Trouble)) {
	for Sleep(ctx, time.Second/4) {
		if now := s.Trouble(); now != known {
			known = now
			s.hub.wake([]Topic{TopicTrouble, TopicQueue}, nil)
			changed(now)
		}
		if s.deadRows.Swap(false) && known.Message != "" {
			// Postgres keeps the room of deleted rows until it has vacuumed, which by itself it may not do for long.
			_, err := s.db.ExecContext(ctx, `VACUUM (SKIP_LOCKED) events, snapshots, turn_words, turns`)
			Report(ctx, "give back the room of deleted runs", err)
		}
	}
}

// UseLastReserve gives a full disk the room that is kept for what must not fail.
func (s *Store) UseLastReserve() {
	if s.address.Trouble().Full {
		s.address.Private.UseLastReserve()
	}
}

// freeing is change for a deletion, which needs room before it makes any.
func (s *Store) freeing(ctx context.Context, fn func(tx *txn) error) error {
	defer s.deadRows.Store(true)
	err := s.change(ctx, fn)
	if _, full := errors.AsType[diskFull](err); !full {
		return err
	}
	s.UseLastReserve()
	// A server that could not write its log has to start again first.
	patience, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	return Persist(patience, func() error { return s.change(ctx, fn) })
}

// cramped reports whether a transaction should write no more than it must.
func (tx *txn) cramped() bool { return tx.store != nil && tx.store.Trouble().Message != "" }

// diskFull is a failure of the database while its disk is full, whatever its symptom.
type diskFull struct {
	message string
	symptom error
}

func (d diskFull) Error() string { return d.message }
func (d diskFull) Unwrap() error { return d.symptom }

// explained names a full disk as the cause of a failure, if it is.
func (s *Store) explained(err error) error {
	if !Passing(err) {
		return err
	}
	if pqErr, ok := errors.AsType[*pq.Error](err); ok && pqErr.Code.Name() == "disk_full" && !s.address.Trouble().Full {
		s.lastFull.Store(new(time.Now()))
	}
	if trouble := s.Trouble(); trouble.Full {
		s.deadRows.Store(true) // what was rolled back takes room too
		return diskFull{trouble.Message, err}
	}
	return err
}

// Outage puts a Passing error in words for a person.
func Outage(err error) string {
	if full, ok := errors.AsType[diskFull](err); ok {
		return full.message
	}
	return "The database does not answer. Try again in a moment."
}
