package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"operator/cli/term"
	"operator/store"
)

func (a *app) tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Print the access token, or manage other people's",
		Long: `Print the first owner's token, which signs a browser or curl in to the studio.
Whoever has it can run commands as you. To change it, delete the file "token" in
the state directory and restart the studio.

Give other people, and scripts, tokens of their own with "token create".`,
		Example: `  curl -H "Authorization: Bearer $(operator token)" http://127.0.0.1:8765/fleet`,
		Args:    cobra.NoArgs,
		RunE: a.configured(func(context.Context, []string) error {
			token, err := a.config.Token()
			if err == nil {
				a.stdout.Line(term.Plain, "%s", token)
			}
			return err
		}),
	}
	cmd.AddCommand(a.tokenCreateCommand(), a.tokenListCommand(), a.tokenRevokeCommand(), a.tokenSandboxCommand())
	return cmd
}

func (a *app) tokenCreateCommand() *cobra.Command {
	var role string
	var expires duration
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Make a named token, and print it this once",
		Long: `Make a named token, and print it this once: only its hash is stored.

A viewer reads. A member also starts, steers, stops, decides and lands work. An
owner also trusts projects, makes their rules, sets budgets, and manages tokens
and alerts.`,
		Example: `  operator token create ci --role member --expires 90d`,
		Args:    cobra.ExactArgs(1),
	}
	cmd.RunE = a.connected(func(ctx context.Context, args []string) error {
		if cmd.Flags().Changed("expires") && expires == 0 {
			return usage("--expires must be longer than nothing; leave it out for a token that does not expire")
		}
		person, token, err := a.store.CreateToken(ctx, args[0], store.Role(role), time.Duration(expires))
		if err != nil {
			return err
		}
		return a.confirm(struct {
			store.Person
			Token string `json:"token"`
		}{person, token}, "%s", token)
	})
	cmd.Flags().StringVar(&role, "role", string(store.Viewer), "the `ROLE`: viewer, member or owner")
	cmd.Flags().Var(&expires, "expires", "end the token after this long, such as 30d (default never)")
	return a.addJSON(cmd)
}

func (a *app) tokenListCommand() *cobra.Command {
	return a.addJSON(&cobra.Command{
		Use:   "list",
		Short: "List the tokens' names, roles and expiry",
		Args:  cobra.NoArgs,
		RunE: a.existing(func(ctx context.Context, _ []string) error {
			people, err := a.store.People(ctx)
			if err != nil {
				return err
			}
			rows := []term.Row{term.Cells(term.Bold, "NAME", "ROLE", "CREATED", "EXPIRES")}
			for _, p := range people {
				expires, tint := "never", term.Plain
				if p.Expired {
					expires, tint = "expired", term.Faint
				} else if p.ExpiresAt != nil {
					expires = p.ExpiresAt.Local().Format("2006-01-02 15:04")
				}
				rows = append(rows, term.Cells(tint, p.Name, string(p.Role), term.Ago(p.CreatedAt), expires))
			}
			return a.list(people, rows, "")
		}),
	})
}

func (a *app) tokenRevokeCommand() *cobra.Command {
	return a.addJSON(&cobra.Command{
		Use:   "revoke NAME",
		Short: "End a token, with its sign-ins and streams",
		Args:  cobra.ExactArgs(1),
		RunE: a.existing(func(ctx context.Context, args []string) error {
			person, err := a.store.RevokeToken(ctx, args[0])
			if err != nil {
				return err
			}
			return a.confirm(person, "Revoked the token of %s. Their runs and schedules go on.", person.Name)
		}),
	})
}

func (a *app) tokenSandboxCommand() *cobra.Command {
	return a.addJSON(&cobra.Command{
		Use:   "sandbox [on|off]",
		Short: "Keep members' work inside the sandbox, or show whether it is",
		Long: `Keep members' work inside the sandbox, or show whether it is. Without this a
member can have any command run with the runner's whole authority.

With it they work only in the mode sandbox, in projects that have that as their
default: "operator project set --permissions sandbox".`,
		ValidArgs: []string{"on", "off"},
		Args:      cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
		RunE: a.showOrSet(func(ctx context.Context, args []string) error {
			if len(args) > 0 {
				if err := a.store.SandboxMembers(ctx, args[0] == "on"); err != nil {
					return err
				}
			}
			team, err := a.store.Team(ctx)
			if err != nil {
				return err
			} else if team.SandboxMembers {
				return a.confirm(team, "Members' work is kept inside the sandbox.")
			}
			return a.confirm(team, "Members can have commands run outside the sandbox, with the runner's whole authority.")
		}),
	})
}
