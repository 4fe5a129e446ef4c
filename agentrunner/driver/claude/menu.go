package claude

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"operator/agentrunner/driver"
	"operator/store/transcript"
)

const (
	defaultMode  = "default"
	planMode     = "plan"
	defaultModel = "default"
)

// builtins are those of the CLI's own commands that Operator passes on. The others change
// the session, its settings or its gate behind Operator's back, or need a terminal or a tool that is left out.
var builtins = strings.Fields(`compact context usage recap init security-review code-review simplify verify debug
	run run-skill-generator claude-api dataviz update-config fewer-permission-prompts`)

// offer is what the CLI says that it can do.
type offer struct {
	Commands []command
	Models   []struct {
		Value, ResolvedModel, Description string
		SupportedEffortLevels             []string
	}
}

type command struct {
	Name, Description string
	Aliases           []string
	Builtin           bool
}

func (c command) passes() bool { return !c.Builtin || slices.Contains(builtins, c.Name) }

func (o offer) menu() transcript.Menu {
	menu := transcript.Menu{Plan: true, Steer: true, Images: true}
	for _, c := range o.Commands {
		if c.passes() {
			menu.Commands = append(menu.Commands, transcript.Choice{Name: c.Name, Description: transcript.Headline(c.Description, 200)})
		}
	}
	for _, model := range o.Models {
		if model.Value != defaultModel {
			menu.Models = append(menu.Models, transcript.Choice{Name: model.Value, Description: model.Description})
		}
		for _, level := range model.SupportedEffortLevels {
			if effort := (transcript.Choice{Name: level}); !slices.Contains(menu.Efforts, effort) {
				menu.Efforts = append(menu.Efforts, effort)
			}
		}
	}
	return menu
}

// takes reports whether a model has an effort. One that is not listed may have any that others have.
func (o offer) takes(model, effort string) bool {
	for _, known := range o.Models {
		if known.Value == model || known.ResolvedModel == model {
			return slices.Contains(known.SupportedEffortLevels, effort)
		}
	}
	return slices.Contains(o.menu().Efforts, transcript.Choice{Name: effort})
}

// commandsChanged also takes the first offer, which alone has the models.
func (s *session) commandsChanged(_ context.Context, now offer) error {
	s.mu.Lock()
	if now.Models == nil {
		now.Models = s.offer.Models
	}
	s.offer = now
	s.mu.Unlock()
	s.host.Emit(driver.Offered{Menu: now.menu()})
	return nil
}

func (s *session) modeChanged(mode string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mode = cmp.Or(mode, s.mode)
}

// configure puts the settings of a turn in force.
func (s *session) configure(ctx context.Context, in driver.Input) error {
	s.mu.Lock()
	have, mode, want := s.settings, s.mode, in.Settings
	s.mu.Unlock()
	// A change to the CLI's "default" would pass over the model in the user's settings.
	if in.Schema != s.spec.Schema && (nativeSchema(in.Schema) != nil || nativeSchema(s.spec.Schema) != nil) || want.Model == "" && have.Model != "" {
		return driver.ErrReopen
	}
	if want.Model != have.Model {
		if _, err := s.call(ctx, control{Subtype: "set_model", Model: want.Model}); err != nil {
			return fmt.Errorf("%s cannot change to the model %s (%w); choose another", s.spec.Tool, want.Model, err)
		}
		s.mu.Lock()
		s.settings.Model = want.Model
		s.mu.Unlock()
	}
	if want.Effort != "" && want != have {
		offer, err := s.offered(ctx)
		if err != nil {
			return err
		}
		if !offer.takes(want.Model, want.Effort) {
			s.host.Emit(driver.Notice{Warning: true, Text: fmt.Sprintf("The model has no effort %q, so it uses its own.", want.Effort)})
			want.Effort = ""
		}
	}
	if want.Effort != have.Effort {
		level := json.RawMessage("null")
		if want.Effort != "" {
			level, _ = json.Marshal(want.Effort)
		}
		if _, err := s.call(ctx, control{Subtype: "apply_flag_settings", Settings: &settings{Effort: level}}); err != nil {
			return err
		}
	}
	s.mu.Lock()
	s.settings = want
	s.mu.Unlock()
	if wanted := map[bool]string{false: defaultMode, true: planMode}[want.Plan]; wanted != mode {
		if _, err := s.call(ctx, control{Subtype: "set_permission_mode", Mode: wanted}); err != nil {
			return err
		}
		s.modeChanged(wanted)
	}
	return nil
}
