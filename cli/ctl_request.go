package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"operator/store"
)

func (a *app) allowCommand() *cobra.Command {
	decision := store.Decision{Allow: true}
	cmd := &cobra.Command{
		Use:     "allow REQUEST",
		Aliases: []string{"answer"},
		Short:   "Grant a request, approve a plan or answer a question",
		Long: `Grant a request once, approve a plan or answer a question. "operator ctl status"
shows a run's pending requests whole.`,
		Example: `  operator ctl allow req_5tm
  operator ctl allow req_c2d --answer 2 --answer "Keep the old name."`,
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeRequests,
		RunE: a.connected(func(ctx context.Context, args []string) error { return a.decide(ctx, args[0], decision) }),
	}
	cmd.Flags().StringArrayVar(&decision.Answers, "answer", nil, "`TEXT` or an option's number; once for each question, in order")
	return a.addJSON(cmd)
}

func (a *app) denyCommand() *cobra.Command {
	var decision store.Decision
	cmd := &cobra.Command{
		Use:   "deny REQUEST [REASON]",
		Short: "Refuse a request; the turn goes on",
		Args:  cobra.MinimumNArgs(1), ValidArgsFunction: a.completeRequests,
		RunE: a.connected(func(ctx context.Context, args []string) error {
			decision.Reason = join(" ", decision.Reason, strings.Join(args[1:], " "))
			return a.decide(ctx, args[0], decision)
		}),
	}
	cmd.Flags().StringVar(&decision.Reason, "reason", "", "`TEXT` that tells the agent why")
	return a.addJSON(cmd)
}

func (a *app) decide(ctx context.Context, id string, decision store.Decision) error {
	id, err := a.store.ResolveRequest(ctx, id)
	if err != nil {
		return err
	}
	req, err := a.store.Request(ctx, id)
	if err != nil {
		return err
	}
	questions := req.Ask.Questions
	if decision.Allow && len(decision.Answers) != len(questions) {
		return usage("the request has %s, and needs one --answer for each: %s", count(len(questions), "question"), req.Ask.Summary())
	}
	for i, answer := range decision.Answers {
		decision.Answers[i] = chosen(questions[i], answer)
	}
	decision.By = "terminal"
	if req, err = a.store.Decide(ctx, id, decision); err != nil {
		return err
	}
	return a.confirm(req, "%s: %s", store.Status(req.State).Label(), visible(req.Ask.Summary()))
}
