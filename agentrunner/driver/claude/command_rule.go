package claude

import (
	"context"
	"sync"
)

// commandRule is the ask rule for Bash. Under it the CLI refuses the commands in a skill's
// text outright, so it is lifted from a skill's call until the next call of Bash.
// A skill's commands then come to Operator as callbacks.
type commandRule struct {
	mu     sync.Mutex
	lifted bool
	// underway has the ids of the calls of Bash that have no result yet.
	underway sync.Map
}

// askForCommands sets the rule in a layer of the settings that can be replaced.
func askForCommands(on bool) control {
	rules := &ruleLists{Ask: []string{}}
	if on {
		rules.Ask = []string{"Bash"}
	}
	return control{Subtype: "apply_flag_settings", Settings: &settings{Permissions: rules}}
}

// impose puts the rule in force for a call of Bash, which waits for that.
func (c *commandRule) impose(ctx context.Context, s *session, call string) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.underway.Store(call, true)
	if c.lifted {
		_, err = s.call(ctx, askForCommands(true))
		c.lifted = err != nil
	}
	return err
}

// lift takes the rule away, unless a call of Bash, such as a subagent's, may still depend on it.
func (c *commandRule) lift(ctx context.Context, s *session) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for range c.underway.Range {
		return nil
	}
	c.lifted = true
	_, err := s.call(ctx, askForCommands(false))
	return err
}
