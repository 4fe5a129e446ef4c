package store

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// pingAfter is how long the listening session may be quiet before the server is asked for a sign of life.
	pingAfter = time.Second
	// silentAfter is how long the server has to give one.
	silentAfter = 5 * time.Second
)

// listen starts listening on first use, since most commands watch nothing. The caller holds mu.
//
// The listening session waits for no lock and no place in the pool, so its silence is the
// server's. Then the pool is cut off: calls fail at once instead of hanging, until the server is back.
func (h *hub) listen() {
	if h.listener != nil {
		return
	}
	hostname, _ := os.Hostname()
	config := h.pool.config.Copy()
	config.RuntimeParams["application_name"] = fmt.Sprintf("%s%d on %s", listenerPrefix, os.Getpid(), hostname)
	config.OnNotification = h.notified
	h.listener = &dialer{config: config, open: h.open}
	h.done.Go(func() {
		for delay := time.Duration(0); Sleep(h.open, delay); delay = min(2*delay+50*time.Millisecond, time.Second) {
			listened, err := h.listenOnce()
			if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
				h.pool.cut()
				h.wakeAll() // so that a stream finds out and ends
			} else {
				h.resume()
			}
			if listened {
				delay = 0
			}
		}
	})
}

// resume lets the pool connect again, unless the store has been abandoned.
func (h *hub) resume() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.open.Err() == nil {
		h.pool.renew()
	}
}

// listenOnce listens for as long as one session lasts.
func (h *hub) listenOnce() (listened bool, err error) {
	session, err := h.listener.connect(h.open)
	if err != nil {
		return false, err
	}
	within := func(limit time.Duration, call func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(h.open, limit)
		defer cancel()
		return call(ctx)
	}
	defer within(silentAfter, session.Close) //nolint:errcheck // the session is lost already
	if err := within(silentAfter, func(ctx context.Context) error { return session.Exec(ctx, "LISTEN "+channel).Close() }); err != nil {
		return false, err
	}
	h.resume()
	h.wakeAll() // whatever was sent meanwhile is lost
	for err == nil {
		if err = within(pingAfter, session.WaitForNotification); pgconn.Timeout(err) {
			err = within(silentAfter, func(ctx context.Context) error {
				ping := session.StartPipeline(ctx) // a bare Sync, which is answered without running a query
				return errors.Join(ping.Sync(), ping.Close())
			})
		}
	}
	return true, err
}

func (h *hub) notified(_ *pgconn.PgConn, note *pgconn.Notification) {
	var topics []Topic
	for word := range strings.FieldsSeq(note.Payload) {
		topics = append(topics, Topic(word))
	}
	if len(topics) > 0 && topics[0] != Topic(h.origin) {
		h.wake(topics[1:], nil)
	}
}

// stop ends the listening for good.
func (h *hub) stop() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.end()
}
