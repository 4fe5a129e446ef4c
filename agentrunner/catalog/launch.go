package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"operator/agentrunner/driver"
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

// Launch returns the function for driver.Spec.Launch.
func (t *Tool) Launch(l Launch) func(driver.Placeholders) (driver.Command, error) {
	return func(p driver.Placeholders) (driver.Command, error) {
		template, model := t.config.Template, t.ResolveModel(l.Model)
		if p.Resume && t.Resumes() {
			template = t.config.ResumeTemplate
		}
		if model == "" && len(t.Models) > 0 && uses(template, "model") {
			model = t.ResolveModel(t.Models[0])
		}
		template = t.withFlags(template, model != "", l.AllowAll)
		if !l.Remote {
			template = t.withPath(template)
		}
		script, err := render(template, map[string]string{
			"model": model, "cwd": l.Dir, "session_id": p.SessionID, "prompt_file": p.PromptFile,
		})
		if err != nil {
			return driver.Command{}, fmt.Errorf("cannot launch %s: %w", t.Name, err)
		}
		return driver.Command{Script: strings.TrimSpace(script)}, nil
	}
}

// withFlags returns a template with its flag placeholders written out. They
// hold the config's own shell text, so they go in before quoting is judged.
func (t *Tool) withFlags(template string, hasModel, allowAll bool) string {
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

// checkTemplates finds at load time what would otherwise fail every launch.
func (t *Tool) checkTemplates() error {
	if err := t.checkTemplate(t.config.Template); err != nil {
		return fmt.Errorf("command_template: %w", err)
	}
	if !t.Resumes() {
		return nil
	}
	if err := t.checkTemplate(t.config.ResumeTemplate); err != nil {
		return fmt.Errorf("resume_template: %w", err)
	}
	if t.PromptVia == ViaFile && t.TakesPromptFile() && !uses(t.config.ResumeTemplate, "prompt_file") {
		return errors.New("resume_template: it needs {{prompt_file}} too, or a later turn would get no prompt")
	}
	return nil
}

func (t *Tool) checkTemplate(template string) error {
	for _, full := range []bool{false, true} {
		template := t.withFlags(template, full, full)
		if _, err := findSlots(template); err != nil {
			return err
		}
		if (t.Protocol == ProtocolClaude || t.Protocol == ProtocolCodex) && !takesArgs(template) {
			return fmt.Errorf("the protocol %s adds arguments, so the template must end with the agent's command", t.Protocol)
		}
	}
	if t.Protocol != ProtocolText && uses(template, "prompt_file") {
		return errors.New("only a text tool has a {{prompt_file}}; other protocols send the prompt themselves")
	}
	return nil
}

// TakesModel reports whether the tool's command line has a place for a model.
func (t *Tool) TakesModel() bool { return uses(t.withFlags(t.config.Template, true, false), "model") }
