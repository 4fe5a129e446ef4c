package cli

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"operator/agentrunner/catalog"
	"operator/cli/term"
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
--recheck has every runner of the machine load and check them again, and shows
what they found. A turn goes to a runner that has its tool.`,
		Args: cobra.NoArgs,
		RunE: a.configured(func(ctx context.Context, _ []string) error {
			checked, err := a.findTools(ctx, machine, recheck)
			if err != nil {
				return err
			}
			return a.printTools(checked.Tools, checked.Sandbox)
		}),
	}
	cmd.Flags().BoolVar(&recheck, "recheck", false, "have each of the machine's runners load and check its tools again")
	cmd.Flags().StringVar(&machine, "machine", "", "show what the runners of the machine `NAME` found")
	cmd.AddCommand(&cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of a tool config",
		Args:  cobra.NoArgs,
		RunE: a.bare(func(context.Context, []string) error {
			_, err := a.stdout.Write(catalog.Schema())
			return err
		}),
	})
	return a.addJSON(cmd)
}

func (a *app) catalog() *catalog.Catalog {
	return catalog.Load(catalog.Options{Dir: filepath.Join(a.config.Dir, "tools"), Paths: a.config.ToolPaths})
}

func (a *app) findTools(ctx context.Context, name string, recheck bool) (found store.Machine, err error) {
	if name != "" || recheck {
		name = cmp.Or(name, a.config.Machine)
		machine, err := a.findMachine(ctx, name, recheck)
		if err != nil || machine.Served || name != a.config.Machine {
			return machine, err
		}
	}
	m, err := a.machine(false)
	if err != nil {
		return found, err
	}
	if !a.json {
		found.Sandbox = probeSandbox(ctx)
	}
	found.Tools = m.CheckTools(ctx)
	return found, ctx.Err()
}

// findMachine returns what a machine's runners have published or, with recheck, what they find now.
func (a *app) findMachine(ctx context.Context, name string, recheck bool) (machine store.Machine, err error) {
	if err = a.connectToRead(ctx); errors.Is(err, errNoTables) && (!recheck || name == a.config.Machine) {
		return machine, nil
	} else if err != nil {
		return machine, err
	}
	machine, err = a.store.Machine(ctx, name)
	if err != nil || !recheck || !machine.Served && name == a.config.Machine {
		return machine, err
	}
	if err := a.store.CheckTools(ctx, name); err != nil {
		return machine, err
	}
	return a.store.Machine(ctx, name)
}

func (a *app) printTools(checked []store.Tool, box store.SandboxHealth) error {
	rows := []term.Row{term.Cells(term.Bold, "TOOL", "HEALTH", "VERSION", "PROTOCOL", "SOURCE", "PATH")}
	var remarks []string
	for _, tool := range checked {
		health, tint := "healthy", term.Plain
		switch {
		case tool.Skipped:
			health, tint = "skipped", term.Red
		case !tool.Checked:
			health, tint = "checking", term.Faint
		case !tool.Healthy:
			health, tint = "unhealthy", term.Red
		}
		rows = append(rows, term.Cells(tint, tool.Name, health, tool.Version, tool.Protocol, tool.Source, tool.Path))
		if remark := term.Join("\n", tool.Reason, tool.Warning, strings.Join(tool.Notes, "\n")); remark != "" {
			remarks = append(remarks, tool.Name+":\n"+term.Indent(remark, "  "))
		}
	}
	if box.Checked {
		remarks = append(remarks, "Sandbox: "+sandboxFinding(box).Detail)
	}
	err := a.list(orEmpty(checked), rows, "No runner has served that machine.")
	if !a.json && remarks != nil {
		a.stdout.Line(term.Plain, "\n%s", strings.Join(remarks, "\n"))
	}
	return err
}
