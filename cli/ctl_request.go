package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"operator/cli/follow"
	"operator/cli/term"
	"operator/store"
)

func (a *app) allowCommand() *cobra.Command {
	decision := store.Decision{Allow: true}
	cmd := &cobra.Command{
		Use:     "allow REQUEST",
		Aliases: []string{"answer"},
		Short:   "Grant a request, approve a plan or answer a question",
		Long: `Grant a request once or by a rule, approve a plan or answer a question. "operator ctl status"
shows a run's pending requests whole.`,
		Example: `  operator ctl allow req_5tm
  operator ctl allow req_5tm --remember project --rule "go test"
  operator ctl allow req_c2d --answer 2 --answer "Keep the old name."`,
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeRequests,
		RunE: a.existing(func(ctx context.Context, args []string) error { return a.decide(ctx, args[0], decision) }),
	}
	cmd.Flags().StringArrayVar(&decision.Answers, "answer", nil, "`TEXT` or an option's number; once for each question, in order")
	return a.addRemember(cmd, &decision)
}

func (a *app) denyCommand() *cobra.Command {
	var decision store.Decision
	cmd := &cobra.Command{
		Use:   "deny REQUEST [REASON]",
		Short: "Refuse a request; the turn goes on",
		Args:  cobra.MinimumNArgs(1), ValidArgsFunction: a.completeRequests,
		RunE: a.existing(func(ctx context.Context, args []string) error {
			decision.Reason = term.Join(" ", decision.Reason, strings.Join(args[1:], " "))
			return a.decide(ctx, args[0], decision)
		}),
	}
	cmd.Flags().StringVar(&decision.Reason, "reason", "", "`TEXT` that tells the agent why")
	return a.addRemember(cmd, &decision)
}

func (a *app) addRemember(cmd *cobra.Command, decision *store.Decision) *cobra.Command {
	cmd.Flags().StringVar((*string)(&decision.Remember), "remember", "", "make a rule of this for a `SCOPE`: run or project")
	cmd.Flags().StringVar(&decision.Rule, "rule", "", "with --remember, the `RULE` to make in place of the suggested one")
	_ = cmd.RegisterFlagCompletionFunc("remember", oneOf(store.ForRun, store.ForProject))
	return a.addJSON(cmd)
}

func (a *app) decide(ctx context.Context, id string, decision store.Decision) error {
	if decision.Remember == "" && decision.Rule != "" {
		return usage("--rule needs --remember run or --remember project")
	}
	if err := onlyAPerson("make a rule"); err != nil && decision.Remember != "" {
		return err
	}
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
		return usage("the request has %s, and needs one --answer for each: %s", term.Count(len(questions), "question"), req.Ask.Summary())
	}
	for i, answer := range decision.Answers {
		decision.Answers[i] = follow.Chosen(questions[i], answer)
	}
	decision.By = "terminal"
	if req, err = a.store.Decide(ctx, id, decision); err != nil {
		return err
	}
	return a.confirm(req, "%s: %s", store.Status(req.State).Label(), term.Visible(req.Ask.Summary()))
}
