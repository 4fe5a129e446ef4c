package tools

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"operator/agentrunner/agent"
	"operator/agentrunner/proc"
)

// Launch is what the runner knows about one launch of a tool.
type Launch struct {
	Model, Dir string
	// Remote is true over SSH, where this machine's paths mean nothing.
	Remote bool
	// AllowAll is true in the permission mode all.
	AllowAll bool
}

// Launch returns the function for agent.Turn.Launch.
func (t *Tool) Launch(l Launch) func(agent.Placeholders) (agent.Command, error) {
	return func(p agent.Placeholders) (agent.Command, error) {
		model := t.ResolveModel(l.Model)
		if model == "" && len(t.Models) > 0 && uses(t.config.Template, "model") {
			model = t.ResolveModel(t.Models[0])
		}
		template := t.withFlags(model != "", l.AllowAll)
		if !l.Remote {
			template = t.withPath(template)
		}
		script, err := render(template, map[string]string{
			"model": model, "cwd": l.Dir, "session_id": p.SessionID, "prompt_file": p.PromptFile,
		})
		if err != nil {
			return agent.Command{}, fmt.Errorf("cannot launch %s: %w", t.Name, err)
		}
		return agent.Command{Script: strings.TrimSpace(script)}, nil
	}
}

// withFlags returns the template with its flag placeholders written out. They
// hold the config's own shell text, so they go in before quoting is judged.
func (t *Tool) withFlags(hasModel, allowAll bool) string {
	template := t.config.Template
	flags := map[string]string{"model_flag": "", "config_flags": ""}
	if hasModel {
		flag := cmp.Or(strings.TrimSpace(t.config.Args.Model), "--model")
		if !strings.HasSuffix(flag, "=") {
			flag += " "
		}
		flags["model_flag"] = flag + "{{model}} "
	}
	if yolo := strings.Join(t.config.YoloFlags, " "); yolo != "" && allowAll && t.Protocol == ProtocolText {
		flags["config_flags"] = yolo + " "
		if !uses(template, "config_flags") {
			w, _ := findProgram(template, t.Program())
			template = template[:w.end] + " " + yolo + template[w.end:]
		}
	}
	return placeholder.ReplaceAllStringFunc(template, func(match string) string {
		if text, ok := flags[placeholderName(match)]; ok {
			return text
		}
		return match
	})
}

// withPath makes a command line run the configured path in place of the program.
func (t *Tool) withPath(script string) string {
	if t.path == "" {
		return script
	}
	w, ok := findProgram(script, filepath.Base(t.Program()))
	if !ok {
		return script
	}
	// Empty quotes between the braces keep a path from spelling a placeholder.
	return script[:w.start] + strings.ReplaceAll(proc.Quote(t.path), "{", "{''") + script[w.end:]
}

// checkTemplate finds at load time what would otherwise fail every launch.
func (t *Tool) checkTemplate() error {
	for _, full := range []bool{false, true} {
		template := t.withFlags(full, full)
		if _, err := findSlots(template); err != nil {
			return fmt.Errorf("command_template: %w", err)
		}
		if (t.Protocol == ProtocolClaude || t.Protocol == ProtocolCodex) && !takesArgs(template) {
			return fmt.Errorf("command_template: the protocol %s adds arguments, so the template must end with the agent's command", t.Protocol)
		}
	}
	if t.Protocol != ProtocolText && t.TakesPromptFile() {
		return errors.New("command_template: only a text tool has a {{prompt_file}}; other protocols send the prompt themselves")
	}
	return nil
}
