package codex

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
)

// message is something on its way to the model.
type message struct {
	// id is what Codex calls it when it arrives.
	id     string
	text   string
	images []driver.Attachment
	// command is the name after the slash that text starts with, if that is to be honoured.
	command string
	// typed is true if a $name in text is to load its skill.
	typed bool
	// alone is true if it must start one of Codex's turns, and not join one.
	alone bool
	// joins is the id of an Input that joined a live turn.
	joins *string

	sent bool
	// opens is true if it was sent to start one of Codex's turns, and in is the turn that it was sent to.
	opens bool
	in    string
}

// Send implements driver.Session.
func (c *client) Send(ctx context.Context, in driver.Input) error {
	m := &message{id: rand.Text(), text: in.Text, images: in.Attachments, typed: in.Expand}
	if in.Expand {
		m.command = commandOf(in.Text)
		m.alone = m.command != ""
	}
	return c.locked(ctx, func() error {
		if in.Steer && (c.turn == nil || c.turn.err != nil || m.alone) {
			return driver.ErrNotSteered
		}
		if c.turn == nil {
			c.turn = &turn{}
		} else {
			m.joins = &in.ID
		}
		t := c.turn
		if !in.Steer {
			c.settings, t.schema = in.Settings, ""
			if strict(in.Schema) {
				t.schema = in.Schema
			}
		}
		t.own, t.waiting = false, append(t.waiting, m)
		if c.deliver(); t.err != nil {
			c.nudge()
		}
		return nil
	})
}

// say adds words of Operator's to the turn. With no words, the model only gets to go on.
func (c *client) say(text string) *message {
	m := &message{id: rand.Text(), text: text}
	c.turn.waiting = append(c.turn.waiting, m)
	return m
}

// deliver sends the messages that wait, in order, as far as Codex can take them now.
func (c *client) deliver() {
	t := c.turn
	if t == nil || t.err != nil {
		return
	}
	if c.opening != nil {
		c.openThread()
	}
	if c.root == nil {
		return
	}
	for _, m := range slices.Clone(t.waiting) {
		switch missed := m.in != "" && m.in == c.root.ended; {
		case missed && m.opens:
			c.arrived(m.id)
		case m.sent && !missed:
		case t.starting || t.err != nil, !c.menu.read && !m.typed && skillMention.MatchString(m.text):
			return
		case c.root.live == "":
			if !c.start(t, m) {
				return
			}
		case m.alone:
			return
		case m.text == "" && len(m.images) == 0:
			c.arrived(m.id)
		default:
			m.sent, m.in = true, ""
			// Whether it is refused or only too late, it is missed when that turn ends.
			params := turnParams{ThreadID: c.root.id, ExpectedTurnID: c.root.live, MessageID: m.id, Input: c.menu.input(m)}
			c.request("turn/steer", params, func(wire.Message) error {
				m.in = params.ExpectedTurnID
				return nil
			})
		}
	}
}

// start begins one of Codex's turns with a message. It is false if that is refused, or has to wait for the menu.
func (c *client) start(t *turn, m *message) bool {
	model := cmp.Or(c.settings.Model, c.config.Model, c.menu.standard)
	if !c.menu.read && (model == "" || m.command != "") {
		return false
	}
	model = cmp.Or(model, c.model)
	method, params := "turn/start", turnParams{
		ThreadID: c.root.id, MessageID: m.id, Schema: json.RawMessage(t.schema), Mode: c.mode(model),
		Context: asContext(c.guide, c.spec.Session.ID != ""),
	}
	if m.command == compact && strings.TrimSpace(m.text) == "/"+compact {
		method, params, model = "thread/compact/start", turnParams{ThreadID: c.root.id}, c.model
		c.arrived(m.id)
	} else if params.Input, t.err = c.menu.expand(m); t.err != nil {
		return false
	}
	// Only with its first turn does a thread get a file to be resumed from.
	if !c.announced || model != c.model {
		c.host.Emit(driver.SessionStarted{Session: c.saved, Model: model})
	}
	if model != c.model {
		c.host.Emit(driver.Notice{Text: "The model is now " + model + "."})
	}
	c.model, c.announced = model, true
	t.starting, m.sent, m.opens, m.in = true, true, true, ""
	c.request(method, params, func(response wire.Message) error {
		var reply struct{ Turn turnState }
		if err := response.Into(&reply); err != nil {
			t.starting, t.err = false, cmp.Or(t.err, c.failure(turnError{Message: err.Error()}))
		}
		m.in = reply.Turn.ID
		return nil
	})
	return true
}

// mode is stated in full for each turn, since a thread keeps what it was last told, also when it is resumed.
func (c *client) mode(model string) *mode {
	m := &mode{Mode: "default"}
	m.Settings.Model, m.Settings.Effort = model, cmp.Or(c.settings.Effort, c.config.Effort)
	if c.settings.Plan {
		m.Mode, m.Settings.Effort = "plan", cmp.Or(c.settings.Effort, c.config.PlanEffort, c.config.Effort)
	}
	return m
}

// arrived notes that the model has a message.
func (c *client) arrived(id string) {
	t := c.turn
	if i := slices.IndexFunc(t.waiting, func(m *message) bool { return m.id == id }); i >= 0 {
		if joins := t.waiting[i].joins; joins != nil {
			c.host.Emit(driver.Delivered{ID: *joins})
		}
		t.waiting = slices.Delete(t.waiting, i, i+1)
	}
}

func (menu menu) input(m *message) []input {
	all := []input{}
	if m.typed && m.text != "" {
		all = textInput(m.text)
	} else if m.text != "" {
		all = textInput(menu.literal(m.text))
	}
	for _, file := range m.images {
		if image := file.Image; image != nil {
			all = append(all, input{Type: "image", URL: "data:" + image.MediaType + ";base64," + base64.StdEncoding.EncodeToString(image.Data)})
		}
	}
	return all
}
