package session

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"operator/agentrunner/driver"
	"operator/store"
	"operator/store/transcript"
)

// resume gives the agent the conversation so far: the branch's own session, a
// fork of its parent's or, where neither can be had, the transcript.
func (t *turn) resume(ctx context.Context, spec *driver.Spec, in *driver.Input) (err error) {
	if t.Fresh {
		return nil
	}
	var past store.Past
	if err := store.Persist(ctx, func() (err error) {
		past, err = t.service.store.Past(ctx, t.Branch)
		return err
	}); err != nil {
		return err
	}
	source := t.Branch
	switch {
	case source.SessionID != "" || !t.tool.Fork:
		past.At = ""
	case past.Cut:
		source = past.Source
	case len(t.Ancestors) > 0 && t.Ancestors[0].Tool == source.Tool:
		source = t.Ancestors[0]
	}
	if source.SessionID == "" || !t.tool.Sessions {
		in.Text, err = t.retell(ctx, in.Text)
		return err
	}
	// A forked session may refer to its ancestors' files, so those are restored too.
	for _, branch := range slices.Concat([]store.Branch{t.Branch}, t.Ancestors, past.Shelved) {
		if branch.SessionID == "" || branch.Tool != t.Branch.Tool {
			continue
		}
		present, err := t.restore(ctx, branch)
		if err != nil {
			return fmt.Errorf("cannot restore the agent's session from its snapshot: %w", err)
		}
		if !present && branch.ID == source.ID {
			t.Emit(driver.Notice{Text: "The agent never saved its session, so it starts a new one and is given the transcript."})
			in.Text, err = t.retell(ctx, in.Text)
			return err
		}
	}
	spec.Session, spec.Fork, spec.At, spec.Retell = sessionOf(source), source.ID != t.Branch.ID, past.At, t.retell
	return nil
}

// retell adds the latest part of the transcript of the branch and its
// ancestors to the prompt, if the agent has said anything there.
func (t *turn) retell(ctx context.Context, prompt string) (string, error) {
	var text string
	if err := store.Persist(ctx, func() (err error) {
		text, err = t.service.store.Retelling(ctx, t.Branch, t.Turn.ID)
		return err
	}); err != nil {
		return "", err
	}
	if len(text) >= store.MaxRetelling {
		text = "[the earlier part is left out]\n" + strings.ToValidUTF8(text[len(text)-store.MaxRetelling:], "")
		t.Emit(driver.Notice{Text: "The agent is given only the last 256 KiB of the conversation, which is the limit for a transcript."})
	}
	if text != "" {
		prompt += transcript.ContextRule + "You are taking over this conversation:\n\n<conversation>\n" + text + "</conversation>"
	}
	return prompt, nil
}
