package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"operator/agentrunner/demo"
)

func (a *app) demoAgentCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "demo-agent",
		Short:  "Speak the Agent Client Protocol as the scripted demo tool",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: a.bare(func(ctx context.Context, _ []string) error {
			return demo.Serve(ctx, os.Stdin, os.Stdout)
		}),
	}
}
