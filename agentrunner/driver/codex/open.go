package codex

import (
	"fmt"
	"slices"
	"strings"

	"operator/agentrunner/driver/wire"
)

const (
	// askAlways is the only approval policy that asks for every command.
	askAlways = "untrusted"
	reviewer  = "user"
	sessions  = "sessions/"
)

func (c *client) initialized(m wire.Message, p project) error {
	var server struct{ CodexHome string }
	if err := m.Into(&server); err != nil {
		return err
	}
	c.rpc.Notify("initialized", struct{}{})
	c.home = server.CodexHome
	p.leaveOut(c.home)
	c.request("config/read", configReadParams{IncludeLayers: true}, func(m wire.Message) error {
		var reply struct{ Layers []struct{ Config table } }
		if err := m.Into(&reply); err != nil {
			return err
		}
		user := table{}
		for _, layer := range reply.Layers {
			user = merged(layer.Config, user)
		}
		if err := c.prepare(p, user); err != nil {
			return err
		}
		c.deliver()
		c.readMenu()
		return nil
	})
	return nil
}

// prepare works out the thread's settings.
func (c *client) prepare(p project, user table) error {
	config, hooks := p.config(user)
	c.addOwn(config)
	if guard := c.overruling(c.life, slices.Concat(p.folders, p.local)); guard != nil {
		hooks = append(hooks, guard...)
		put(config, true, "features", "hooks")
	}
	c.guide = c.readGuide(c.life, p, user)
	briefing, err := c.forSubagents(c.life, c.guide)
	if hooks = append(hooks, briefing...); len(hooks) > 0 {
		config["hooks"] = hooksConfig(hooks)
	}
	c.config, _ = typed(merged(user, config))

	c.opening = &threadParams{ThreadID: c.spec.Session.ID, Cwd: c.spec.Dir, ApprovalPolicy: askAlways, ApprovalsReviewer: reviewer, Config: config}
	// In a sandbox an allowed command can run twice, or write nothing. One that only hides files does neither.
	if c.spec.Confined {
		delete(config, "permissions")
	}
	if section(config, "permissions") == nil {
		c.opening.Sandbox = "danger-full-access"
	} else {
		c.opening.Permissions = ownProfile
	}
	if c.spec.Instructions != "" {
		// These take the place of the ones in the settings.
		c.opening.DeveloperInstructions = wire.Paragraphs(c.config.DeveloperInstructions, c.spec.Instructions)
	}
	return err
}

// openThread starts, resumes or forks the thread. It waits for the first prompt, since it starts servers and can write a file.
func (c *client) openThread() {
	method, params := "thread/start", *c.opening
	c.opening, params.Model = nil, c.settings.Model
	switch {
	case params.ThreadID == "":
		// In this mode a fork's file is complete without its parent's.
		params.HistoryMode = "legacy"
	case c.spec.Fork:
		method, params.ExcludeTurns, params.LastTurnID = "thread/fork", true, c.spec.At
	default:
		method, params.ExcludeTurns = "thread/resume", true
	}
	c.request(method, params, func(m wire.Message) error {
		var reply threadReply
		if err := m.Into(&reply); err != nil {
			return err
		}
		if string(reply.ApprovalPolicy) != `"`+askAlways+`"` || reply.ApprovalsReviewer != reviewer {
			return fmt.Errorf("this version of %s will not ask before every command, so Operator does not run it; install a version that docs/agents.md lists", c.spec.Tool)
		}
		c.root = &thread{id: reply.Thread.ID}
		c.threads[c.root.id], c.rollout, c.model, c.saved.ID = c.root, reply.Thread.Path, reply.Model, c.root.id
		if params.ThreadID == "" && params.Model == "" {
			c.config.Model = reply.Model
		}
		if i := strings.LastIndex(c.rollout, "/"+sessions); i >= 0 {
			c.saved.File = c.rollout[i+1:]
		}
		if c.deliver(); params.Config["hooks"] != nil {
			c.request("hooks/list", turnParams{ThreadID: c.root.id}, c.reportSkippedHooks)
		}
		return nil
	})
}
