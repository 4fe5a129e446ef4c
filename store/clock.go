package store

import (
	"context"
	"time"
)

// now is the database's clock, the one that all machines share.
func (tx *txn) now() (now time.Time) {
	tx.get(&now, `SELECT clock_timestamp()`)
	return now
}

// Now returns the database's time, against which a heartbeat's age is true on any machine.
func (s *Store) Now(ctx context.Context) (now time.Time, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		now = tx.now()
		return nil
	})
	return now, err
}
