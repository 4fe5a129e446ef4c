package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"operator/cli/term"
	"operator/store"
	"operator/store/rule"
)

func (a *app) projectRulesCommand(dir *string) *cobra.Command {
	list := a.readingProject(dir, func(ctx context.Context, p here, _ []string) (err error) {
		var rules []store.Rule
		if p.ID != "" {
			if rules, err = a.store.ProjectRules(ctx, p.ID); err != nil {
				return err
			}
		}
		return a.printRules(rules)
	})
	cmd := &cobra.Command{Use: "rules", Short: "List, add and remove the project's rules", Args: cobra.NoArgs, RunE: list}
	cmd.AddCommand(a.addJSON(&cobra.Command{Use: "list", Short: "List the rules of the project and its runs, with their uses", Args: cobra.NoArgs, RunE: list}),
		a.ruleAddCommand(dir), a.ruleRemoveCommand())
	return a.addJSON(cmd)
}

func (a *app) printRules(rules []store.Rule) error {
	rows := []term.Row{term.Cells(term.Bold, "ID", "EFFECT", "FOR", "USES", "RULE")}
	for _, r := range rules {
		rows = append(rows, term.Cells(term.Plain, r.ID, string(r.Effect), cmp.Or(r.RunID, "project"), fmt.Sprint(r.Uses), r.String()))
	}
	return a.list(orEmpty(rules), rows, `No rules. Make one on a card, or with "operator project rules add".`)
}

func (a *app) ruleAddCommand(dir *string) *cobra.Command {
	var refuse, offered bool
	var sets []string
	cmd := &cobra.Command{
		Use: "add RULE...", Short: "Add rules that allow or refuse",
		Long: `Add rules, which take effect at once. Each argument is one: a command's first
words, edit:PATH, fetch:HOST, mcp:SERVER[/TOOL], or set:read-only for the ready
set of commands that only read.`,
		Example: `  operator project rules add "make test" edit:docs/ set:read-only
  operator project rules add --refuse "git push"
  operator project rules add --hosts registries,github`,
		PreRunE: a.forAPerson("make a rule"),
		RunE: a.inProject(dir, func(ctx context.Context, p here, texts []string) error {
			effect := rule.Allow
			if refuse {
				effect = rule.Refuse
			}
			hosts, err := hostRules(sets)
			if err != nil {
				return err
			}
			texts = append(texts, hosts...)
			if offered {
				found, err := p.projects.SurveyDir(ctx, p.Project, p.dir)
				if err != nil {
					return err
				}
				for _, offer := range found.Offers {
					texts = append(texts, offer.String())
				}
			}
			if len(texts) == 0 {
				return usage(`there is no rule to add; give one in quotes, such as "make test"`)
			}
			added, err := a.store.AddRules(ctx, p.ID, effect, strings.Join(texts, "\n"), "terminal")
			if err != nil {
				return err
			}
			return a.printRules(added)
		}),
	}
	cmd.Flags().BoolVar(&refuse, "refuse", false, "refuse what the rules match, in every mode")
	cmd.Flags().BoolVar(&offered, "offered", false, "adopt the allow rules in the repository's agent settings")
	cmd.Flags().StringSliceVar(&sets, "hosts", nil, "add a fetch rule for each host of a ready `SET`: "+strings.Join(hostSetNames(), " or "))
	_ = cmd.RegisterFlagCompletionFunc("hosts", oneOf(hostSetNames()...))
	cmd.MarkFlagsMutuallyExclusive("refuse", "offered")
	return a.addJSON(cmd)
}

func (a *app) ruleRemoveCommand() *cobra.Command {
	return a.addJSON(&cobra.Command{
		Use: "remove ID", Short: "Remove a rule", Args: cobra.ExactArgs(1), PreRunE: a.forAPerson("remove a rule"),
		RunE: a.connected(func(ctx context.Context, args []string) error {
			removed, err := a.store.RemoveRule(ctx, args[0])
			if err != nil {
				return err
			}
			return a.confirm(removed, "Removed: %s %s", removed.Effect, removed.Rule)
		}),
	})
}
