// Package alert delivers the store's outbox: to webhooks, and by Web Push to people's devices.
// A studio, a runner and a command with a runner of its own each have a Sender, and leases keep them apart.
package alert

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	webpush "github.com/SherClockHolmes/webpush-go"

	"operator/store"
	"operator/store/pace"
)

// leavePatience is how long a process that is about to exit goes on sending.
const leavePatience = 3 * time.Second

// Options configure a Sender.
type Options struct {
	// Source names the config file, and the host that it is on.
	Source   string
	Webhooks map[string]Webhook
	// PushHosts are the push services that may be on a private address, as HOST or HOST:PORT.
	PushHosts []string
	// BaseURL starts links. If it is empty the latest studio's does, or else DefaultURL.
	BaseURL, DefaultURL string
	Studio              bool
	// Token returns the first owner's token, which is kept out of every alert.
	Token func() (string, error)
}

// Sender is one process's part in delivering alerts.
type Sender struct {
	store *store.Store
	opts  Options
	self  store.Sender
	// open may call any address, and guarded only those of the public internet.
	open, guarded *http.Client
}

// New returns a Sender that can test receivers. It delivers the outbox once it is started.
func New(st *store.Store, opts Options) *Sender {
	s := &Sender{store: st, opts: opts, self: store.Sender{Source: opts.Source, Studio: opts.Studio}, open: openClient(), guarded: guardedClient()}
	for name, hook := range opts.Webhooks {
		s.self.Hooks = append(s.self.Hooks, store.Hook{Name: name, Format: hook.Format, Events: hook.Events})
	}
	if opts.Studio {
		s.self.BaseURL = cmp.Or(opts.BaseURL, opts.DefaultURL)
	}
	return s
}

func (s *Sender) token() (token string) {
	if s.opts.Token != nil {
		token, _ = s.opts.Token() // one that cannot be read has reached no agent either
	}
	return token
}

// Register has alerts written for the config's webhooks, and no longer for those that have left it.
func (s *Sender) Register(ctx context.Context) error { return s.store.AddSender(ctx, s.self) }

// Start registers and begins to deliver. stop first sends what is due, for a few seconds at most.
func (s *Sender) Start(ctx context.Context) (stop func()) {
	store.Report(ctx, "register the webhooks", s.Register(ctx))
	life, end := context.WithCancel(context.Background())
	staying, leave := context.WithCancel(life)
	var done sync.WaitGroup
	done.Go(func() { s.keepSending(life, staying) })
	done.Go(func() {
		for store.Sleep(staying, pace.Of(store.RenewEvery)) {
			store.Report(staying, "renew the webhooks", s.store.RenewSender(staying, s.self))
		}
	})
	return func() {
		defer end()
		defer time.AfterFunc(leavePatience, end).Stop()
		leave()
		done.Wait()
		if s.opts.Studio {
			_ = s.store.RemoveSender(life, s.self) // or else its claim runs out
		}
		s.open.CloseIdleConnections()
		s.guarded.CloseIdleConnections()
	}
}

// keepSending gives each receiver that is due a goroutine, so that none waits for another.
// Once staying has ended, it returns as soon as nothing is due or under way.
func (s *Sender) keepSending(life, staying context.Context) {
	watcher := s.store.Watch(store.TopicAlerts)
	defer watcher.Close()
	self, leaving := s.self, staying.Done()
	busy, ended := map[string]bool{}, make(chan string)
	for {
		due, err := s.store.DueReceivers(life, self)
		store.Report(life, "look for alerts", err)
		wait := time.Minute
		if err != nil {
			wait = time.Second
		}
		for _, d := range due {
			switch {
			case busy[d.ReceiverID]:
			case d.Wait > 0:
				wait = min(wait, d.Wait)
			default:
				busy[d.ReceiverID] = true
				go func(self store.Sender) {
					if err := s.deliver(life, self, d.ReceiverID); err != nil {
						store.Report(life, "deliver an alert", err)
						store.Sleep(life, time.Second)
					}
					ended <- d.ReceiverID
				}(self)
			}
		}
		if self.Leaving && len(busy) == 0 {
			return
		}
		select {
		case id := <-ended:
			delete(busy, id)
		case <-leaving:
			self.Leaving, leaving = true, nil
		case <-watcher.C:
		case <-time.After(wait):
		}
	}
}

func (s *Sender) deliver(ctx context.Context, self store.Sender, receiverID string) error {
	origin, err := s.origin(ctx)
	if err != nil {
		return err
	}
	d, err := s.store.ClaimDispatch(ctx, self, receiverID)
	if err != nil || d == nil {
		return err
	}
	receipt := s.send(ctx, origin, *d)
	failures, err := s.record(ctx, *d, receipt)
	if failures == 1 || failures > 0 && self.Leaving {
		slog.Warn("cannot deliver an alert; it is kept for another try", "receiver", receiverID, "problem", receipt.Problem)
	}
	return err
}

// record outlasts ctx by a moment, so that a process which gives up frees its lease.
func (s *Sender) record(ctx context.Context, d store.Dispatch, receipt store.Receipt) (failures int, err error) {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, cancel) })()
	err = store.Persist(lasting, func() error {
		failures, err = s.store.EndDispatch(lasting, d, receipt)
		return err
	})
	return failures, err
}

func (s *Sender) origin(ctx context.Context) (store.AlertOrigin, error) {
	origin, err := s.store.AlertOrigin(ctx, webpush.GenerateVAPIDKeys)
	origin.BaseURL = cmp.Or(s.opts.BaseURL, origin.BaseURL, s.opts.DefaultURL)
	return origin, err
}

// Origin returns the address that links start with, and the key that a browser subscribes with.
func (s *Sender) Origin(ctx context.Context) (baseURL, pushKey string, err error) {
	origin, err := s.origin(ctx)
	return origin.BaseURL, origin.PublicKey, err
}

func (s *Sender) send(ctx context.Context, origin store.AlertOrigin, d store.Dispatch) store.Receipt {
	ctx, cancel := context.WithTimeout(ctx, pace.Of(store.SendPatience))
	defer cancel()
	token := s.token()
	for i, a := range d.Alerts {
		d.Alerts[i].RunTitle, d.Alerts[i].Detail = withoutTokens(a.RunTitle, token), withoutTokens(a.Detail, token)
	}
	if d.Endpoint != "" {
		return s.push(ctx, origin, d)
	}
	return s.call(ctx, s.opts.Webhooks[d.ReceiverID], d.Alerts[0], origin.BaseURL+d.Alerts[0].Path)
}

// Test sends one of the actor's receivers a test at once, and returns how it then fares. A test that fails is Unavailable.
func (s *Sender) Test(ctx context.Context, id string) (store.Receiver, error) {
	r, err := s.store.Receiver(ctx, id)
	if err != nil {
		return r, err
	}
	if _, mine := s.opts.Webhooks[id]; r.Format != store.FormatPush && !mine {
		return r, store.Refuse(store.Conflict, `This process has not read %s from %s. Restart it, or run "operator alert test %[1]s" there.`, id, strings.Join(r.Sources, " or "))
	}
	origin, err := s.origin(ctx)
	if err != nil {
		return r, err
	}
	d, err := s.store.TestDispatch(ctx, r)
	if err != nil {
		return r, err
	}
	receipt := s.send(ctx, origin, d)
	if ctx.Err() != nil { // which is no fault of the receiver's
		return r, ctx.Err()
	}
	if r.Failures, err = s.record(ctx, d, receipt); err != nil {
		return r, err
	}
	if now, err := s.store.Receiver(ctx, id); err == nil {
		r = now
	}
	if r.Problem = receipt.Problem; r.Problem != "" {
		return r, store.Refuse(store.Unavailable, "The test did not reach %s. %s", r.Name, r.Problem)
	}
	return r, nil
}
