package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) tokenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "token",
		Short: "Print the access token",
		Long: `Print the token that signs a browser or curl in to the studio. Whoever has it
can run commands as you. To change it, delete the file "token" in the state
directory and restart the studio.`,
		Example: `  curl -H "Authorization: Bearer $(operator token)" http://127.0.0.1:8765/fleet`,
		Args:    cobra.NoArgs,
		RunE: a.configured(func(context.Context, []string) error {
			token, err := a.config.Token()
			if err == nil {
				a.stdout.line(plain, "%s", token)
			}
			return err
		}),
	}
}
