package cli

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"operator/agentrunner/proc"
	"operator/agentrunner/project"
	"operator/cli/config"
	"operator/cli/report"
	"operator/cli/term"
	"operator/store"
)

// projectAction is the body of a command about the project of --cwd.
type projectAction func(ctx context.Context, p here, args []string) error

// here is a directory on this machine with its project, which has no ID if Operator has never worked in it.
type here struct {
	store.Project
	projects project.Projects
	dir      string
}

func (a *app) projectCommand() *cobra.Command {
	var dir string
	cmd := group("project", "Show projects, and set their trust, rules and defaults",
		a.projectListCommand(), a.projectShowCommand(&dir), a.projectTrustCommand(&dir), a.projectUntrustCommand(&dir),
		a.projectSetCommand(&dir), a.projectBudgetCommand(&dir), a.projectRulesCommand(&dir))
	cmd.Long = `A project is a git repository with all its worktrees, or else a plain directory.
It holds trust, rules and the defaults of its new runs.`
	cmd.PersistentFlags().StringVar(&dir, "cwd", "", "a `DIR` of the project (default the current directory)")
	return cmd
}

// inProject runs an action that changes the project of dir, which it adds if need be.
func (a *app) inProject(dir *string, run projectAction) func(*cobra.Command, []string) error {
	return a.connected(a.located(dir, run))
}

func (a *app) located(dir *string, run projectAction) action {
	return func(ctx context.Context, args []string) error {
		return a.withProject(ctx, *dir, a.store.Locate, run, args)
	}
}

// readingProject runs an action that only reads the project of dir.
func (a *app) readingProject(dir *string, run projectAction) func(*cobra.Command, []string) error {
	return a.reading(func(ctx context.Context, args []string) error {
		return a.withProject(ctx, *dir, a.store.ProjectAt, run, args)
	}, func(ctx context.Context, args []string) error {
		return a.withProject(ctx, *dir, func(_ context.Context, at store.Place) (store.Project, error) {
			return store.Project{Machine: at.Machine, Dir: at.Checkout, Folders: []string{}}, nil
		}, run, args)
	})
}

func (a *app) withProject(ctx context.Context, dir string, find func(context.Context, store.Place) (store.Project, error), run projectAction, args []string) error {
	m, err := a.machine(false)
	if err != nil {
		return err
	}
	if dir, err = config.Path(dir); err != nil {
		return usage("%v", err)
	}
	p := here{projects: project.NewProjects(m)}
	if p.dir, err = m.CheckDir(dir); err != nil {
		return err
	}
	if p.Project, err = find(ctx, p.projects.Place(p.dir)); err != nil {
		return err
	}
	return run(ctx, p, args)
}

// onlyAPerson refuses what no agent may do, even one whose command a mode or rule has granted.
func onlyAPerson(what string) error {
	if os.Getenv(proc.AgentVariable) != "" {
		return store.Refuse(store.Conflict, "Only a person can %s, and this command was started by one of Operator's agents. Do it in a terminal or on the project's page.", what)
	}
	return nil
}

func (a *app) forAPerson(what string) func(*cobra.Command, []string) error {
	return a.bare(func(context.Context, []string) error { return onlyAPerson(what) })
}

func (a *app) projectListCommand() *cobra.Command {
	list := func(projects []store.Project) error {
		rows := []term.Row{term.Cells(term.Bold, "PROJECT", "TRUST", "DEFAULTS", "DIRECTORY")}
		for _, p := range projects {
			trust := store.Untrusted
			if p.TrustedAt != nil {
				trust = store.Trusted
			}
			rows = append(rows, term.Cells(term.Plain, p.Name(), string(trust), describeDefaults(p.Defaults),
				report.Place(store.Run{Machine: p.Machine, Host: p.Host, Dir: p.Dir})))
		}
		return a.list(orEmpty(projects), rows, "No projects. A directory becomes one with its first run.")
	}
	return a.addJSON(&cobra.Command{
		Use: "list", Short: "List the projects, the one that was worked on last first", Args: cobra.NoArgs,
		RunE: a.reading(func(ctx context.Context, _ []string) error {
			projects, err := a.store.Projects(ctx)
			if err != nil {
				return err
			}
			return list(projects)
		}, func(context.Context, []string) error { return list(nil) }),
	})
}

func describeDefaults(d store.Defaults) string {
	return term.Join(", ", term.Join("/", d.Tool, d.Model), string(d.Permissions), d.Terms.Summary())
}

// projectReport is a project as --json spells it.
type projectReport struct {
	store.Project
	store.Review
	Rules []store.Rule `json:"rules"`
}

func (a *app) reportOnProject(ctx context.Context, p here) (r projectReport, err error) {
	r = projectReport{Project: p.Project, Review: store.Review{Trust: store.Untrusted}, Rules: []store.Rule{}}
	if r.Survey, err = p.projects.SurveyDir(ctx, p.Project, p.dir); err != nil || p.ID == "" {
		return r, err
	}
	if r.Project, err = a.store.Project(ctx, p.ID); err != nil {
		return r, err
	}
	if r.Review, err = a.store.Review(ctx, p.ID, r.Survey); err != nil {
		return r, err
	}
	r.Rules, err = a.store.ProjectRules(ctx, p.ID)
	return r, err
}

func (a *app) projectShowCommand(dir *string) *cobra.Command {
	return a.addJSON(&cobra.Command{
		Use: "show", Short: "Show a project's trust, defaults and rules, and what its repository holds", Args: cobra.NoArgs,
		RunE: a.readingProject(dir, func(ctx context.Context, p here, _ []string) error {
			r, err := a.reportOnProject(ctx, p)
			if err != nil {
				return err
			} else if a.json {
				return a.stdout.JSON(r)
			}
			a.stdout.Table(term.Cells(term.Bold, "Project:", r.Dir), term.Cells(term.Plain, "Trust:", string(r.Trust)),
				term.Cells(term.Plain, "Defaults:", cmp.Or(describeDefaults(r.Defaults), "none")), term.Cells(term.Plain, "Sandbox:", describeOpenings(r.Sandbox)))
			a.stdout.Line(term.Plain, "")
			a.printReview(a.stdout, r.Review)
			for _, section := range []struct {
				title string
				rules []store.RepositoryRule
			}{{"The repository forbids, or wants a person for:", r.Limits}, {`The repository would allow ("operator project rules add --offered" adopts these):`, r.Offers}} {
				for i, found := range section.rules {
					if i == 0 {
						a.stdout.Line(term.Bold, "\n%s", section.title)
					}
					a.stdout.Line(term.Plain, "  %s %s (%s)", found.Effect, term.Visible(found.String()), found.Tool)
				}
			}
			a.stdout.Line(term.Plain, "")
			return a.printRules(r.Rules)
		}),
	})
}

func (a *app) projectSetCommand(dir *string) *cobra.Command {
	var given store.Defaults
	cmd := &cobra.Command{
		Use: "set", Short: "Set the defaults of the project's new runs, and what its sandbox gets", Args: cobra.NoArgs,
		Long: `Set what a new run in the project gets when it names none. An empty value removes a default.

Each --sandbox flag can be repeated, and replaces its whole list; an empty value clears it.
The hosts that a sandbox may reach are rules: see "operator project rules add".`,
		Example: `  operator project set --tool codex --permissions edits
  operator project set --permissions sandbox --sandbox-read ~/datasets --sandbox-ports 5432`,
	}
	cmd.PreRunE = a.forAPerson("set a project's defaults")
	cmd.RunE = a.inProject(dir, func(ctx context.Context, p here, _ []string) error {
		d := p.Defaults
		if cmd.Flags().Changed("tool") { // a model's name means nothing to another tool
			d.Tool, d.Model = given.Tool, ""
		}
		if cmd.Flags().Changed("model") {
			d.Model = given.Model
		}
		if cmd.Flags().Changed("permissions") {
			d.Permissions = given.Permissions
		}
		d.Terms = d.Terms.Taking(given.Terms, func(name string) bool { return cmd.Flags().Changed(strings.ReplaceAll(name, "_", "-")) })
		typed := typedOpenings(cmd)
		openings, err := p.Sandbox.With(typed)
		if err == nil {
			err = a.store.SetDefaults(ctx, p.ID, d)
		}
		if err == nil && len(typed) > 0 {
			err = a.store.SetOpenings(ctx, p.ID, openings)
		}
		if err == nil {
			p.Project, err = a.store.Project(ctx, p.ID)
		}
		if err != nil {
			return err
		}
		said := []string{"Defaults of " + p.Dir + ": " + cmp.Or(describeDefaults(p.Defaults), "none") + "."}
		if len(typed) > 0 {
			said = append(said, "Its sandbox gets "+describeOpenings(p.Sandbox)+".")
		}
		return a.confirm(p.Project, "%s", term.Join("\n", said...))
	})
	cmd.Flags().StringVar(&given.Tool, "tool", "", "the agent CLI, as `TOOL[/MODEL]`")
	cmd.Flags().StringVar(&given.Model, "model", "", "the `MODEL`, or one of the tool's aliases for it")
	cmd.Flags().StringVar((*string)(&given.Permissions), "permissions", "", "the `MODE`: ask, edits, sandbox or all")
	addTerms(cmd, &given.Terms)
	cmd.MarkFlagsOneRequired(append(withTerms("tool", "model", "permissions"), addOpeningFlags(cmd)...)...)
	_ = cmd.RegisterFlagCompletionFunc("tool", a.completeTools)
	_ = cmd.RegisterFlagCompletionFunc("permissions", oneOf(store.Modes...))
	return a.addJSON(cmd)
}
