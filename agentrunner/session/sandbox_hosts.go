package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"

	"operator/agentrunner/driver"
	"operator/agentrunner/guard"
	"operator/agentrunner/machine"
	"operator/agentrunner/sandbox"
	"operator/store/rule"
	"operator/store/transcript"
)

// maxHosts bounds the hosts of one turn, and maxHostCards those that wait for a person at once.
const maxHosts, maxHostCards = 1000, 20

// hostBook holds a turn's decisions on hosts. All connections to a host share one, for the rest of the turn.
type hostBook struct {
	mu      sync.Mutex
	all     map[string]*hostDecision
	waiting int
}

type hostDecision struct {
	made chan struct{}
	driver.Decision
	err error
}

func (b *hostBook) reached() (hosts []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(b.all)) {
		if b.all[name].Allow {
			hosts = append(hosts, name)
		}
	}
	return hosts
}

// grant enters the host of a fetch that has been allowed, whose connection then needs no second card.
func (b *hostBook) grant(call transcript.Call) {
	if u, err := url.Parse(call.Target); err == nil && u.Host != "" && call.Action == transcript.ActionFetch {
		b.mu.Lock()
		defer b.mu.Unlock()
		d := &hostDecision{made: make(chan struct{}), Decision: driver.Decision{Allow: true}}
		close(d.made)
		b.put(strings.ToLower(u.Host), d)
	}
}

func (b *hostBook) put(name string, d *hostDecision) {
	if b.all == nil {
		b.all = map[string]*hostDecision{}
	}
	b.all[name] = d
}

// Admit implements sandbox.Gate.
func (c *confinement) Admit(ctx context.Context, host sandbox.Host) error {
	s := c.session
	s.mu.Lock()
	idle := s.turn == nil
	s.mu.Unlock()
	if idle {
		if effect := c.rules.Decide(ctx, host).Effect; effect == rule.Allow || effect == rule.Refuse {
			return c.rules.Admit(ctx, host)
		}
		c.say(fmt.Sprintf("A background task waits to reach %s. Its card comes with the next turn; the rule fetch:%[1]s would let it through from now on.", host))
	}
	decision, err := s.inTurn(ctx, func(ctx context.Context, t *turn) (driver.Decision, error) { return t.reach(ctx, t.asking, host) })
	// A rule may have been made since the refusal.
	if err != nil || decision.Allow || c.rules.Decide(ctx, host).Effect == rule.Allow {
		return err
	}
	return errors.New("it was not allowed. " + cmp.Or(strings.TrimSuffix(decision.Message, "."), "The user can allow it with the rule fetch:"+host.String()))
}

// Names implements sandbox.Gate.
func (c *confinement) Names(ctx context.Context, address sandbox.Host) bool {
	s := c.session
	s.mu.Lock()
	t := s.turn
	s.mu.Unlock()
	named := c.rules.Names(ctx, address)
	if named && t != nil {
		t.hosts.grant(machine.Connection(address))
	}
	return named
}

// reach returns the turn's decision on a host. The card outlives a connection that gives up, since the next try will want it.
func (t *turn) reach(ctx, asking context.Context, host sandbox.Host) (driver.Decision, error) {
	b := &t.hosts
	b.mu.Lock()
	d := b.all[host.String()]
	if d == nil && (len(b.all) >= maxHosts || b.waiting >= maxHostCards) {
		b.mu.Unlock()
		return driver.Decision{Message: "A turn reaches up to the limit of 1,000 hosts, of which 20 can wait for a card at once."}, nil
	} else if d == nil {
		d = &hostDecision{made: make(chan struct{})}
		b.put(host.String(), d)
		b.waiting++
		go func() {
			var decision driver.Decision
			err := guard.Do(func() (err error) {
				call := machine.Connection(host)
				call.Input = t.underWay()
				decision, err = t.ask(asking, transcript.Ask{Kind: transcript.AskPermission, Call: call}, t.judge)
				return err
			})
			b.mu.Lock()
			defer b.mu.Unlock()
			d.Decision, d.err, b.waiting = decision, err, b.waiting-1
			close(d.made)
		}()
	}
	b.mu.Unlock()
	select {
	case <-d.made:
		return d.Decision, d.err
	case <-ctx.Done():
		return driver.Decision{}, ctx.Err()
	}
}

// underWay names the commands that may have made a connection.
func (r *recorder) underWay() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var commands []string
	for _, c := range r.calls {
		if !c.ended && (c.call.Action == transcript.ActionCommand || c.call.Action == transcript.ActionLaunch) {
			commands = append(commands, "While running: "+headAndTail(c.call.Target, 2<<10))
		}
	}
	slices.Sort(commands)
	return cmp.Or(strings.Join(commands, "\n"), "No command was running, so this comes from the agent itself, a hook or a background task.")
}
