package gate

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	diffLong = "stat shortstat numstat name-only name-status summary color no-color patch no-patch unified word-diff no-ext-diff " +
		"ignore-all-space find-renames no-renames diff-filter check relative"
	logLong = diffLong + " oneline graph decorate no-decorate all branches max-count since until after before author grep format pretty date " +
		"abbrev-commit reverse no-merges merges first-parent follow"
)

var gitReaders = map[string]usage{
	"status":     {"sbuz", "", "short branch porcelain untracked-files ignored long"},
	"diff":       {"pbwUM0123456789", "", diffLong + " cached staged quiet exit-code"},
	"log":        {"pbwUM0123456789", "n", logLong},
	"show":       {"pbwsUM0123456789", "", logLong},
	"blame":      {"elsw", "L", "date"},
	"ls-files":   {"cdmosz", "", "cached deleted modified others stage exclude-standard"},
	"rev-parse":  {"q", "", "abbrev-ref short show-toplevel verify is-inside-work-tree"},
	"merge-base": {"", "", "is-ancestor"},
	"describe":   {"", "", "tags always"},
	// With an operand this would make a git branch.
	"branch": {"arv", "", "all remotes list show-current"},
}

// gitReadOnly is readOnly for git, which is known to find the project's own repository.
func (p Policy) gitReadOnly(dir string, args []string) bool {
	if len(args) > 0 && args[0] == "--no-pager" {
		args = args[1:]
	}
	if len(args) == 0 {
		return false
	}
	u, known := gitReaders[args[0]]
	o, ok := u.parse(args[1:])
	// A format's %G runs gpg, and an operand with a colon is a file of some commit or a pattern of git's own.
	if !known || !ok || args[0] == "branch" && len(o.operands) > 0 || strings.Contains(strings.Join(args, " "), "%G") {
		return false
	}
	files, history := 0, false
	for _, operand := range o.operands {
		_, file, colon := strings.Cut(operand, ":")
		target, ok := p.readable(dir, operand)
		if !ok || colon && (len(p.Secrets) > 0 || operand[0] == ':' || !filepath.IsLocal(file)) {
			return false
		}
		if info, err := os.Stat(target); err == nil && info.Mode().IsRegular() {
			files++
		} else if err != nil && operand != "HEAD" {
			history = true
		}
	}
	given := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return o.given[name] })
	}
	patch := given("p", "patch", "U", "unified", "word-diff", "check")
	switch summary := given("stat", "shortstat", "numstat", "name-only", "name-status", "s", "no-patch", "quiet"); {
	case len(p.Secrets) == 0:
		return true
	case given("follow") && patch: // under an earlier name the file may have been a secret
		return false
	case args[0] != "diff" && args[0] != "show" && !patch, files > 0 && files == len(o.operands):
		return true
	case summary && !patch: // but an object's id may name a file
		return args[0] != "show" || !history
	case args[0] != "diff" || history: // any commit may hold a secret
		return false
	}
	return !p.tracksSecret()
}

// tracksSecret reports whether git tracks a file that may not be read, or cannot say.
func (p Policy) tracksSecret() bool {
	if len(p.Secrets) == 0 {
		return false
	}
	tracked, err := p.Tracked()
	return err != nil || slices.ContainsFunc(tracked, func(name string) bool { return p.Secret(filepath.Join(p.Root, name)) })
}
