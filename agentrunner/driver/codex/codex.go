// Package codex drives Codex through its app server, the one interface on
// which it can ask for approval.
package codex

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

// Driver is the driver.Driver, driver.Keeper and driver.Surveyor of Codex.
type Driver struct{}

// client is Operator's side of one session.
type client struct {
	life context.Context
	spec driver.Spec
	host driver.Host
	rpc  *wire.RPC

	// lock guards what follows. It is a channel so that a caller can give up while Emit holds it up.
	lock chan struct{}

	// home is Codex's own folder, and rollout the session's file, on the host where it runs.
	home, rollout string
	// opening is nil until the user's settings are known, and again once it has been sent.
	opening *threadParams
	// config is what the user's settings and the project's come to.
	config settings
	// guide is the project's instructions.
	guide string
	menu  menu
	// saved is the session, and announced true once the runner has been told of it.
	saved     driver.Saved
	announced bool
	// settings are those of the latest prompt, and model is the one that the thread has.
	settings transcript.Settings
	model    string

	// root is the session's own thread, once it is open. threads has the subagents' too.
	root    *thread
	threads map[string]*thread
	// turn is the live one, or nil.
	turn *turn
	// calls are the tool calls in progress, oldest first.
	calls []*call
	// pending withdraws a request, by its id.
	pending map[string]context.CancelFunc
	limits  map[string]transcript.Limit
	// warned is the last warning, which Codex may give in two ways.
	warned string
}

// Open implements driver.Driver.
func (Driver) Open(ctx context.Context, spec driver.Spec, host driver.Host) (driver.Session, error) {
	// The end of its log becomes the reason for a crash.
	conn, err := wire.Start(ctx, spec, host, nil, []string{"NO_COLOR=1"})
	if err != nil {
		return nil, err
	}
	c := &client{life: ctx, spec: spec, host: host, lock: make(chan struct{}, 1), settings: spec.Settings,
		threads: map[string]*thread{}, pending: map[string]context.CancelFunc{}, limits: map[string]transcript.Limit{}}
	c.rpc = &wire.RPC{Conn: conn, Handle: c.reading(c.handle)}
	var p project
	c.request("initialize", hello(), func(m wire.Message) error { return c.initialized(m, p) })
	// This is read while Codex starts.
	p = readProject(ctx, spec)
	c.rpc.Listen()
	return c, nil
}

// Close implements driver.Session.
func (c *client) Close() error {
	c.rpc.Close()
	return nil
}

// locked runs f with the lock, unless ctx ends first.
func (c *client) locked(ctx context.Context, f func() error) error {
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
		return f()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// reading wraps a handler of Codex's messages. Only after one of those does a turn
// begin or end, so that nothing is read while a turn waits for its slot.
func (c *client) reading(handle func(wire.Message) error) func(wire.Message) error {
	return func(m wire.Message) error {
		c.lock <- struct{}{}
		defer func() { <-c.lock }()
		err := handle(m)
		if refusal, ok := errors.AsType[*wire.Error](err); ok {
			return c.failure(turnError{Message: refusal.Error()})
		} else if err == nil {
			c.advance()
		}
		return err
	}
}

// request sends a request. An error of then ends the session.
func (c *client) request(method string, params any, then func(wire.Message) error) {
	c.rpc.Request(method, params, c.reading(then))
}

// nudge has the reader look at the turn again, by way of a request that changes nothing.
func (c *client) nudge() {
	c.request("thread/loaded/list", struct{}{}, func(wire.Message) error { return nil })
}

// SessionFile implements driver.Keeper.
func (Driver) SessionFile(spec driver.Spec, getenv func(string) string) (string, error) {
	if !filepath.IsLocal(spec.Session.File) {
		return "", nil
	}
	if getenv("CODEX_HOME") == "" && getenv("HOME") == "" {
		return "", errors.New("cannot find Codex's sessions; set HOME")
	}
	return filepath.Join(cmp.Or(getenv("CODEX_HOME"), filepath.Join(getenv("HOME"), ".codex")), spec.Session.File), nil
}
