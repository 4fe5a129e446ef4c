package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"operator/agentrunner/project/playbook"
	"operator/cli/config"
	"operator/cli/term"
)

func (a *app) playCommand() *cobra.Command {
	var f flowFlags
	cmd := &cobra.Command{
		Use:   "play NAME [TEXT]",
		Short: "Run a playbook as a flow",
		Long: `Run NAME.playbook.yaml as a flow, with TEXT as its input. Playbooks are built in,
or come from your config's playbooks/ or the project's .operator/playbooks/.

Each argument that a playbook declares is a flag, which goes after NAME;
"operator play NAME --help" lists them. To resume a play, use "operator flow --resume".

` + foregroundHelp,
		Example: `  operator play list
  operator play audit --path internal/auth "Mind the session code."
  operator play review --tool codex --show release-4`,
		// The flags are not known until the playbook has been read.
		DisableFlagParsing: true,
		ValidArgsFunction:  a.completePlaybooks,
	}
	cmd.RunE = a.configured(func(ctx context.Context, args []string) error {
		declared, err := a.declareArgs(cmd, args)
		flags := cmd.Flags()
		parseErr := flags.Parse(args)
		if help, _ := flags.GetBool("help"); help || len(args) == 0 {
			if errors.Is(err, playbook.ErrNotFound) {
				a.warn("%v", err)
			} else if err != nil {
				return usage("%v", err)
			}
			return cmd.Help()
		}
		if err = cmp.Or(err, parseErr); err != nil {
			return usage("%v", err)
		}
		if flags.NArg() == 0 {
			return usage(`name a playbook; "operator play list" shows them`)
		}
		if flags.NArg() > 2 {
			return usage("there are too many arguments; put the text in quotes")
		}
		for _, name := range declared {
			if flags.Changed(name) {
				f.args = append(f.args, name+"="+flags.Lookup(name).Value.String())
			}
		}
		if f.run.Playbook = flags.Arg(0); flags.NArg() == 2 {
			if f.prompt != "" {
				return usage("give the text once: as an argument, or with --prompt")
			}
			f.prompt = flags.Arg(1)
		}
		return a.startFlow(ctx, &f, nil)
	})
	f.add(a, cmd)
	cmd.AddCommand(a.playListCommand())
	return cmd
}

// declareArgs gives cmd a flag for each argument of the playbook that args name,
// and returns their names. An argument never takes the place of one of
// Operator's own flags, since a repository may have written it.
func (a *app) declareArgs(cmd *cobra.Command, args []string) (names []string, err error) {
	// A first pass with stand-ins for the known flags finds the playbook and its project.
	probe := pflag.NewFlagSet("", pflag.ContinueOnError)
	probe.ParseErrorsAllowlist.UnknownFlags = true
	probe.SetOutput(io.Discard)
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		probe.StringP(flag.Name, flag.Shorthand, "", "")
		probe.Lookup(flag.Name).NoOptDefVal = flag.NoOptDefVal
	})
	value := func(name string) string { return probe.Lookup(name).Value.String() }
	if probe.Parse(args) != nil || probe.NArg() == 0 || cmp.Or(value("machine"), a.config.Machine) != a.config.Machine {
		return nil, nil // the real parse says what is wrong, and another machine's playbook takes --arg
	}
	dir := value("cwd")
	if value("host") != "" {
		dir = ""
	}
	if dir, err = config.Path(dir); err != nil {
		return nil, err
	}
	book, err := playbook.Load(dir, a.playbookDir(), probe.Arg(0))
	if err != nil {
		return nil, err
	}
	cmd.Use, cmd.Long, cmd.Example = "play "+probe.Arg(0)+" [TEXT]", cmp.Or(term.Inert(book.Description), cmd.Short), ""
	cmd.RemoveCommand(cmd.Commands()...)
	for _, warning := range book.Warnings {
		cmd.Long += "\n\nWarning: " + term.Inert(warning)
	}
	for _, arg := range book.Args {
		help := "the playbook's " + arg.Type + " argument"
		if arg.Required {
			help += " (required)"
		}
		if cmd.Flags().Lookup(arg.Name) != nil {
			cmd.Long += "\n\nSet the playbook's own " + arg.Name + " with --arg " + arg.Name + "=VALUE."
			continue
		}
		cmd.Flags().String(arg.Name, term.Inert(arg.Default), cmp.Or(term.Inert(arg.Help), help))
		if arg.Type == "bool" {
			cmd.Flags().Lookup(arg.Name).NoOptDefVal = "true"
		}
		names = append(names, arg.Name)
	}
	cmd.Flags().SetNormalizeFunc(func(_ *pflag.FlagSet, written string) pflag.NormalizedName {
		if name, _ := book.ArgNamed(written); probe.Lookup(written) == nil && slices.Contains(names, name) {
			written = name
		}
		return pflag.NormalizedName(written)
	})
	return names, nil
}

func (a *app) playbookDir() string { return filepath.Join(a.config.Dir, "playbooks") }

func (a *app) playListCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the playbooks, and say why any cannot be run",
		Args:  cobra.NoArgs,
		RunE: a.configured(func(context.Context, []string) error {
			dir, err := config.Path(dir)
			if err != nil {
				return err
			}
			books := playbook.List(dir, a.playbookDir())
			rows := []term.Row{term.Cells(term.Bold, "NAME", "SOURCE", "ARGUMENTS", "DESCRIPTION")}
			for _, e := range books {
				var flags []string
				for _, arg := range e.Args {
					flags = append(flags, "--"+arg.Name)
				}
				if e.Problem != "" {
					rows = append(rows, term.Cells(term.Red, e.Name, e.Source, "", "Cannot be run: "+e.Problem))
				} else {
					rows = append(rows, term.Cells(term.Plain, e.Name, e.Source, strings.Join(flags, " "), e.Description))
				}
			}
			return a.list(orEmpty(books), rows, "There are no playbooks.")
		}),
	}
	cmd.Flags().StringVar(&dir, "cwd", "", "the project's `DIR` (default the current directory)")
	return a.addJSON(cmd)
}
