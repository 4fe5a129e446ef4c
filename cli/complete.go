package cli

import (
	"context"
	"io"
	"log"

	"github.com/spf13/cobra"

	"operator/agentrunner/project/playbook"
	"operator/cli/term"
	"operator/store"
	"operator/store/transcript"
)

func oneOf[T ~string](values ...T) cobra.CompletionFunc {
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = string(value)
	}
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

// completing offers what find returns, or nothing if the settings or the
// database cannot be had.
func (a *app) completing(cmd *cobra.Command, needsStore bool, find func(ctx context.Context, offer func(word, about string))) (words []string, _ cobra.ShellCompDirective) {
	log.SetOutput(io.Discard)
	a.quiet = true
	err := a.load()
	if err == nil && needsStore {
		err = a.connectToRead(cmd.Context())
	}
	if err == nil {
		find(cmd.Context(), func(word, about string) {
			words = append(words, cobra.CompletionWithDesc(term.Inert(word), term.Inert(transcript.Headline(about, 60))))
		})
	}
	return words, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

func (a *app) completeRuns(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	return a.completing(cmd, true, func(ctx context.Context, offer func(string, string)) {
		fleet, _ := a.store.Fleet(ctx, store.Filter{})
		for _, run := range fleet.Rows {
			offer(run.ID, string(run.Status)+": "+run.Title)
		}
	})
}

func (a *app) completeRequests(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	return a.completing(cmd, true, func(ctx context.Context, offer func(string, string)) {
		requests, _ := a.store.PendingRequests(ctx)
		for _, req := range requests {
			offer(req.ID, req.Ask.Summary())
		}
	})
}

func (a *app) completeSchedules(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	return a.completing(cmd, true, func(ctx context.Context, offer func(string, string)) {
		schedules, _ := a.store.Schedules(ctx)
		for _, schedule := range schedules {
			offer(schedule.ID, schedule.Name)
		}
	})
}

func (a *app) completeTools(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	return a.completing(cmd, false, func(_ context.Context, offer func(string, string)) {
		for _, tool := range a.catalog().All() {
			offer(tool.Name, tool.DisplayName)
		}
	})
}

func (a *app) completePlaybooks(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	return a.completing(cmd, false, func(_ context.Context, offer func(string, string)) {
		for _, book := range playbook.List(".", a.playbookDir()) {
			if book.Problem == "" {
				offer(book.Name, book.Description)
			}
		}
	})
}
