package acp

import (
	"reflect"
	"slices"
	"strings"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"operator/agentrunner/driver"
	"operator/store/transcript"
)

// listPatience is how long an agent with a new session may take to list its commands. Some never do.
const listPatience = time.Second

// menu is what the agent has said that it can do.
type menu struct {
	commands []transcript.Choice
	// due is true once the commands are known or overdue.
	due     bool
	offered *transcript.Menu
}

func (s *session) listCommands(commands []sdk.AvailableCommand) {
	s.menu.commands = nil
	for _, command := range commands {
		// A name with a space is a command's argument.
		if !strings.Contains(command.Name, " ") && s.dialect.objection(command.Name, "") == "" {
			s.menu.commands = append(s.menu.commands, transcript.Choice{Name: command.Name, Description: command.Description})
		}
	}
	for _, command := range s.how.commands {
		if !s.menu.has(command.Name) {
			s.menu.commands = append(s.menu.commands, command)
		}
	}
	if s.menu.due = true; s.id != "" {
		s.offer(true)
	}
}

func (m menu) has(name string) bool { return option{choices: m.commands}.has(name) }

func (s *session) hasCommand(name string) (bool, error) {
	for !s.menu.due {
		if _, err := s.step(s.life); err != nil {
			return false, err
		}
	}
	return s.menu.has(name), nil
}

func (s *session) offerSoon() {
	s.offer(false)
	s.after(listPatience, func() { s.offer(true) })
}

// offer emits the menu if it has changed and is due.
func (s *session) offer(due bool) {
	o := s.options
	now := transcript.Menu{Commands: slices.Clip(s.menu.commands), Models: o.model.choices, Efforts: o.effort.choices,
		Plan: o.mode.has(planMode), Steer: true, Images: s.capabilities.PromptCapabilities.Image}
	if s.menu.due = s.menu.due || due; s.menu.due && !reflect.DeepEqual(&now, s.menu.offered) {
		s.menu.offered = &now
		s.host.Emit(driver.Offered{Menu: now})
	}
}
