package acp

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

const planMode = "plan"

// askingModes are what agents call the mode in which they ask, the surest first.
var askingModes = []string{"default", "manual", "approve", "read-only", "ask"}

// option is one of the agent's settings. It has no choices if the agent lacks it.
type option struct {
	// id is that of a config option. Without one, method sets the option by the parameter key.
	id          sdk.SessionConfigId
	method, key string
	current     string
	choices     []transcript.Choice
}

func (o option) has(name string) bool {
	return slices.ContainsFunc(o.choices, func(choice transcript.Choice) bool { return choice.Name == name })
}

// options are the agent's settings that Operator uses.
type options struct {
	mode, model, effort option
	// chosen is the model that was asked for last, and usualEffort the effort that the agent chose for it.
	chosen, usualEffort string
	// setting is true while Operator changes one, which is no news.
	setting bool
}

func (o *options) read(answer opened) {
	if modes := answer.Modes; modes != nil {
		o.mode = option{method: sdk.AgentMethodSessionSetMode, key: "modeId", current: string(modes.CurrentModeId)}
		for _, mode := range modes.AvailableModes {
			o.mode.choices = append(o.mode.choices, transcript.Choice{Name: string(mode.Id)})
		}
	}
	if models := answer.Models; models != nil {
		o.model = option{method: "session/set_model", key: "modelId", current: models.CurrentModelID}
		for _, model := range models.AvailableModels {
			o.model.choices = append(o.model.choices, choice(model.ModelID, model.Name, model.Description))
		}
	}
	o.take(answer.ConfigOptions)
	o.usualEffort = o.effort.current
}

// take reads a whole list of config options. A category is optional, so an id may stand in for it.
func (o *options) take(all []sdk.SessionConfigOption) {
	if len(all) > 0 {
		o.effort = option{} // it depends on the model
	}
	places := map[string]*option{"mode": &o.mode, "model": &o.model, "thought_level": &o.effort, "effort": &o.effort}
	for _, one := range slices.Backward(all) {
		if one.Select == nil {
			continue
		}
		place := places[cmp.Or(string(valueOf(one.Select.Category)), string(one.Select.Id))]
		if place == nil {
			continue
		}
		*place = option{id: one.Select.Id, current: string(one.Select.CurrentValue)}
		values := valueOf(one.Select.Options.Ungrouped)
		for _, group := range valueOf(one.Select.Options.Grouped) {
			values = append(values, group.Options...)
		}
		for _, value := range values {
			place.choices = append(place.choices, choice(string(value.Value), value.Name, valueOf(value.Description)))
		}
	}
}

func choice(name, label, description string) transcript.Choice {
	if strings.EqualFold(name, label) {
		label = ""
	}
	return transcript.Choice{Name: name, Description: cmp.Or(description, label)}
}

// noteModels records how the session's model came about, and how it can change.
func (s *session) noteModels() {
	o, usual := &s.options, s.how.model
	command, _ := s.spec.Launch(driver.Placeholders{})
	if first := s.spec.Settings.Model; first != "" && strings.Contains(command.Script, first) {
		o.chosen = first
	} else {
		usual = cmp.Or(usual, o.model.current)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.takesModel, s.usualModel = len(o.model.choices) > 0, usual
}

// askingMode returns the mode in which the agent asks, or "".
func (s *session) askingMode() string {
	if at := slices.IndexFunc(askingModes, s.options.mode.has); at >= 0 && s.how.mode == "" {
		return askingModes[at]
	}
	return s.how.mode
}

// apply gives the agent a turn's settings.
func (s *session) apply(want transcript.Settings) error {
	o, tool := &s.options, s.spec.Tool
	mode := s.askingMode()
	switch {
	case want.Plan && !o.mode.has(planMode):
		return fmt.Errorf("%s has no plan mode; send the message without it", tool)
	case want.Plan:
		mode = planMode
	case mode == "" && o.mode.current == planMode:
		mode = o.mode.choices[0].Name
	}
	if s.askingMode() == "" && !s.prompted {
		s.warn("Operator cannot make %s ask: it offers no mode that is known to. Unless its own settings say otherwise, it may write and run commands with no card.", tool)
	}
	if err := s.set(&o.mode, "mode", mode); err != nil {
		return err
	}

	switch model := cmp.Or(want.Model, s.usualModel); {
	case model == o.chosen:
	case len(o.model.choices) == 0:
		s.warn("%s offers no choice of model, so it uses its own instead of %s.", tool, model)
	default:
		effort := o.effort.current
		if err := s.set(&o.model, "model", model); err != nil {
			return err
		}
		if o.chosen = model; o.effort.current != effort || !o.effort.has(o.usualEffort) {
			o.usualEffort = o.effort.current
		}
	}

	if want.Effort != "" && len(o.effort.choices) == 0 {
		s.warn("%s has no setting for effort with this model, so %s is not applied.", tool, want.Effort)
		return nil
	}
	effort := cmp.Or(want.Effort, o.usualEffort)
	if want.Effort == "" && o.effort.has("default") {
		effort = "default"
	}
	return s.set(&o.effort, "effort", effort)
}

func (s *session) set(o *option, what, value string) error {
	if value == "" || value == o.current || len(o.choices) == 0 {
		return nil
	}
	var answer opened
	method, params := s.setter(*o, value)
	s.options.setting = true
	err := s.call(method, params, &answer)
	s.options.setting = false
	if refusal, refused := errors.AsType[*wire.Error](err); refused {
		var names []string
		for _, choice := range o.choices {
			names = append(names, choice.Name)
		}
		return fmt.Errorf("%s did not take the %s %s (%s); it offers %s", s.spec.Tool, what, value, refusal.Error(), transcript.Headline(strings.Join(names, ", "), 400))
	} else if err != nil {
		return err
	}
	o.current = value
	s.options.take(answer.ConfigOptions)
	s.offer(false)
	return nil
}

func (s *session) setter(o option, value string) (method string, params map[string]string) {
	if o.id == "" {
		return o.method, map[string]string{"sessionId": string(s.id), o.key: value}
	}
	return sdk.AgentMethodSessionSetConfigOption, map[string]string{"sessionId": string(s.id), "configId": string(o.id), "value": value}
}

func (s *session) optionsChanged(all []sdk.SessionConfigOption) {
	o := &s.options
	mode, model := o.mode.current, o.model.current
	o.take(all)
	mode, o.mode.current = o.mode.current, mode
	s.modeChanged(mode)
	if o.model.current != model && model != "" && !o.setting {
		s.say("%s changed its model from %s to %s.", s.spec.Tool, model, o.model.current)
		if s.prompted {
			s.announce()
		}
	}
	s.offer(false)
}

// modeChanged takes the agent's word for its mode, and takes it out of one that may not ask.
func (s *session) modeChanged(mode string) {
	o, asking := &s.options.mode, s.askingMode()
	if mode == o.current {
		return
	}
	if o.current = mode; s.options.setting || s.id == "" {
		return
	}
	if asking == "" || mode == asking || mode == planMode {
		s.say("The agent switched to %s mode.", mode)
		return
	}
	s.warn("The agent switched to %s mode, in which it may not ask. Operator has told it to switch back.", mode)
	s.rpc.Post(s.setter(*o, asking))
}
