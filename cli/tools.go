package cli

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"operator/agentrunner/tools"
	"operator/store"
)

func (a *app) toolsCommand() *cobra.Command {
	var machine string
	var recheck bool
	cmd := &cobra.Command{
		Use:   "tools",
		Short: "Check the agent CLIs, and show their paths, versions and health",
		Long: `Check every tool afresh, as this shell finds it. Add a tool by putting
<tool_name>.json in the config's tools/ folder.

A studio or runner has its own environment and checked its tools when it started.
--recheck has it load and check them again, and shows what it found.`,
		Args: cobra.NoArgs,
		RunE: a.configured(func(ctx context.Context, _ []string) error {
			checked, err := a.findTools(ctx, machine, recheck)
			if err != nil {
				return err
			}
			return a.printTools(checked)
		}),
	}
	cmd.Flags().BoolVar(&recheck, "recheck", false, "have the machine's runner load and check its tools again")
	cmd.Flags().StringVar(&machine, "machine", "", "show what the runners of the machine `NAME` found")
	cmd.AddCommand(&cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of a tool config",
		Args:  cobra.NoArgs,
		RunE: a.bare(func(context.Context, []string) error {
			_, err := a.stdout.Write(tools.Schema())
			return err
		}),
	})
	return a.addJSON(cmd)
}

func (a *app) catalog() *tools.Catalog {
	return tools.Load(tools.Options{Dir: filepath.Join(a.config.Dir, "tools"), Paths: a.config.ToolPaths})
}

func (a *app) findTools(ctx context.Context, name string, recheck bool) ([]store.Tool, error) {
	if name != "" || recheck {
		if err := a.connect(ctx); err != nil {
			return nil, err
		}
		name = cmp.Or(name, a.config.Machine)
		machine, err := a.store.Machine(ctx, name)
		if err == nil && recheck && (machine.Served || name != a.config.Machine) {
			if err = a.store.CheckTools(ctx, name); err == nil {
				machine, err = a.store.Machine(ctx, name)
			}
		}
		if err != nil || machine.Served || name != a.config.Machine {
			return machine.Tools, err
		}
	}
	runner, err := a.newRunner(true)
	if err != nil {
		return nil, err
	}
	return runner.CheckTools(ctx), ctx.Err()
}

func (a *app) printTools(checked []store.Tool) error {
	rows := []row{cells(bold, "TOOL", "HEALTH", "VERSION", "PROTOCOL", "SOURCE", "PATH")}
	var remarks []string
	for _, tool := range checked {
		health, tint := "healthy", plain
		switch {
		case tool.Skipped:
			health, tint = "skipped", red
		case !tool.Checked:
			health, tint = "checking", faint
		case !tool.Healthy:
			health, tint = "unhealthy", red
		}
		rows = append(rows, cells(tint, tool.Name, health, tool.Version, tool.Protocol, tool.Source, tool.Path))
		if remark := join("\n", tool.Reason, tool.Warning, strings.Join(tool.Notes, "\n")); remark != "" {
			remarks = append(remarks, tool.Name+":\n"+indent(remark, "  "))
		}
	}
	err := a.list(orEmpty(checked), rows, "No runner has served that machine.")
	if !a.json && remarks != nil {
		a.stdout.line(plain, "\n%s", strings.Join(remarks, "\n"))
	}
	return err
}
