package session

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"operator/agentrunner/driver"
	"operator/store"
	"operator/store/transcript"
)

var (
	typedCommand = regexp.MustCompile(`^\s*/[\w:.-]+(\s|$)`)
	// typedMention is an @file, or a skill as Codex names it.
	typedMention = regexp.MustCompile(`(^|[^\w])(@\S|\$[A-Za-z])`)
)

// input is what the agent is sent for a message: the turn's own, or one that steers it.
func (t *turn) input(ctx context.Context, message store.Turn) driver.Input {
	command := message.Expand && typedCommand.MatchString(message.Prompt)
	in := driver.Input{ID: message.ID, Text: message.Prompt, Schema: message.Schema, Settings: message.Settings, Priced: t.priced(),
		Expand: command || message.Expand && typedMention.MatchString(message.Prompt)}
	in.Settings.Model = t.tool.ResolveModel(in.Settings.Model)
	if message.Viewing != "" && message.Viewing != t.Run.ID && !command { // it would become the command's argument
		in.Text += t.viewing(ctx, message.Viewing)
	}
	return in
}

// viewing tells the agent what "this" means. A run that has been deleted since is not worth a word.
func (t *turn) viewing(ctx context.Context, runID string) string {
	run, err := t.service.store.Run(ctx, runID)
	if err != nil {
		return ""
	}
	note := fmt.Sprintf("The user sent this while looking at the run %s, titled %q. Its status is %s.", run.ID, run.Title, run.Status)
	if run.Reason != "" {
		note += fmt.Sprintf(" The reason given is %q.", transcript.Headline(run.Reason, 300))
	}
	// Models write titles and reasons too, so nothing in them may name a file or skill to include.
	return transcript.ContextRule + strings.NewReplacer("@", "(at)", "$", "(dollar)").Replace(note)
}

// keepLiteral stops a message from being expanded once text that nobody typed has been added to it.
func (t *turn) keepLiteral(in *driver.Input, typed string) {
	if in.Expand && in.Text != typed {
		in.Expand = false
		t.Emit(driver.Notice{Text: "This message carries the transcript, so a /command or @file in it reaches the agent as plain words."})
	}
}

// checkPlain holds a tool that is only given text to what its command line can do.
func (t *turn) checkPlain(in driver.Input) error {
	if in.Settings.Model != "" && !t.tool.TakesModel() {
		t.Emit(driver.Notice{Warning: true, Text: "The command of " + t.tool.Name + " has no place for a model, so it uses its own."})
	}
	return store.CheckOffered(t.tool.Name, transcript.Menu{}, in.Settings)
}
