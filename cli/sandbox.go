package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"operator/agentrunner/sandbox"
	"operator/cli/term"
	"operator/store"
	"operator/store/rule"
)

func probeSandbox(ctx context.Context) store.SandboxHealth {
	if err := sandbox.Probe(ctx, nil); err != nil {
		return store.SandboxHealth{Checked: true, Problem: err.Error()}
	}
	return store.SandboxHealth{Checked: true}
}

// sandboxFinding is at worst a warning, since the other modes work without it.
func sandboxFinding(h store.SandboxHealth) finding {
	if !h.Works() {
		return found("sandbox", gradeWarn, "unavailable: %s", h.Problem)
	}
	return found("sandbox", gradeOK, "bubblewrap confined a trial command")
}

const openingFlag = "sandbox-"

func addOpeningFlags(cmd *cobra.Command) (names []string) {
	help := map[string]string{"read": "let the sandbox read `PATH`", "write": "let the sandbox write `PATH`",
		"variables": "pass the sandbox the runner's variables of these `NAMES`", "ports": "let the sandbox reach these `PORTS` of the runner's loopback"}
	for _, list := range store.OpeningLists {
		cmd.Flags().StringArray(openingFlag+list, nil, help[list])
		names = append(names, openingFlag+list)
	}
	return names
}

func typedOpenings(cmd *cobra.Command) map[string][]string {
	typed := map[string][]string{}
	for _, list := range store.OpeningLists {
		if cmd.Flags().Changed(openingFlag + list) {
			values, _ := cmd.Flags().GetStringArray(openingFlag + list)
			typed[list] = append([]string{}, values...)
		}
	}
	return typed
}

func describeOpenings(o store.Openings) string {
	var parts []string
	for _, list := range store.OpeningLists {
		if entries := o.Typed(list); len(entries) > 0 {
			parts = append(parts, list+": "+strings.Join(entries, ", "))
		}
	}
	return cmp.Or(term.Join("; ", parts...), "no further path, variable or port")
}

func hostSetNames() (names []string) {
	for _, set := range rule.HostSets {
		names = append(names, set.Name)
	}
	return names
}

func hostRules(sets []string) (texts []string, err error) {
	for _, name := range sets {
		i := slices.Index(hostSetNames(), name)
		if i < 0 {
			return nil, usage("there is no set of hosts %q; name %s, or add one host as fetch:HOST", name, strings.Join(hostSetNames(), " or "))
		}
		for _, r := range rule.HostSets[i].Rules() {
			texts = append(texts, r.String())
		}
	}
	return texts, nil
}
