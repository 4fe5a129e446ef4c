package gate

import (
	"os"
	"regexp"
	"slices"
	"strings"
)

// usage lists the options with which a program only reads. Any other option asks.
type usage struct {
	// letters are short options, and valued those that take a value.
	letters, valued string
	// long options take a value only after =.
	long string
}

const (
	grepLetters = "EFGPiyvwxclLoqsbHhnrIaz"
	grepLong    = "color colour line-number ignore-case recursive count files-with-matches files-without-match fixed-strings extended-regexp " +
		"word-regexp invert-match only-matching no-messages no-filename include exclude exclude-dir max-count context"
)

var readers = map[string]usage{
	"ls":   {"1aAcCdFGhilmnprRsStu", "", "all almost-all color classify group-directories-first human-readable"},
	"cat":  {"AbeEnstTv", "", "number"},
	"nl":   {"", "bnvw", ""},
	"head": {"qv0123456789", "nc", "lines bytes"},
	"tail": {"qv0123456789", "nc", "lines bytes"},
	"wc":   {"clmwL", "", "lines words bytes"},
	"sort": {"bdfghnruV", "kt", "numeric-sort reverse unique"},
	"uniq": {"cdiu", "", "count"},
	"cut":  {"s", "bcdf", ""},
	"du":   {"achks", "d", "max-depth"},
	"stat": {"", "", ""},
	"diff": {"bBiquw", "U", "brief color unified"},
	"sed":  {"n", "", ""},
	"grep": {grepLetters, "ABCme", grepLong},
	"rg":   {"FPiSsvwxcloqHInN", "ABCmegtT", grepLong + " files hidden glob type smart-case no-heading heading"},
	"pwd":  {"LP", "", ""},
}

var lineRange = regexp.MustCompile(`^\d+(,(\d+|\$))?p$`)

// options is a command line as its program reads it.
type options struct {
	given    map[string]bool
	operands []string
}

func (u usage) parse(args []string) (o options, ok bool) {
	o.given = map[string]bool{}
	for i := 0; i < len(args); i++ {
		arg := args[i]
		switch name, _, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "="); {
		case arg == "--":
			o.given[arg], o.operands = true, append(o.operands, args[i+1:]...)
			return o, true
		case arg == "-" || !strings.HasPrefix(arg, "-"):
			o.operands = append(o.operands, arg)
		case strings.HasPrefix(arg, "--"):
			// One that wants a value and has none would take the next word, and so shift the operands.
			wants := slices.Contains(strings.Fields("include exclude exclude-dir max-count context glob type lines bytes max-depth"), name)
			if o.given[name] = true; !slices.Contains(strings.Fields(u.long), name) || wants && !strings.Contains(arg, "=") {
				return o, false
			}
		default:
			for at, letter := range arg[1:] {
				if o.given[string(letter)] = true; strings.ContainsRune(u.valued, letter) {
					// After an operand, some systems take an option and its value for further files.
					if at+2 == len(arg) {
						if i++; i < len(args) && len(o.operands) > 0 && strings.ContainsAny(args[i], "/.") && !strings.Contains(args[i], "*") {
							return o, false
						}
					}
					break
				} else if !strings.ContainsRune(u.letters, letter) {
					return o, false
				}
			}
		}
	}
	return o, true
}

// readOnly reports whether a command is in the ready set: it only reads, and only what any agent may read in the workspace.
func (p Policy) readOnly(dir string, args []string) bool {
	program, args := args[0], args[1:]
	switch program {
	case "echo":
		return true
	case "which":
		return !slices.ContainsFunc(args, func(arg string) bool { return strings.ContainsAny(arg, "/-") })
	case "git":
		return p.gitReadOnly(dir, args)
	case "find":
		return p.findReadOnly(dir, args)
	}
	u, known := readers[program]
	o, ok := u.parse(args)
	if !known || !ok {
		return false
	}
	paths, descends := o.operands, program == "diff"
	switch program {
	case "sed":
		if len(paths) == 0 || !lineRange.MatchString(paths[0]) {
			return false
		}
		paths = paths[1:]
	case "uniq": // its second operand is written
		if len(paths) > 1 {
			return false
		}
	case "grep", "rg":
		if !o.given["e"] && !o.given["files"] && len(paths) > 0 {
			paths = paths[1:]
		}
		if descends = program == "rg" && !o.given["files"] || o.given["r"] || o.given["recursive"]; descends && len(paths) == 0 {
			paths = []string{"."}
		}
	}
	return !slices.ContainsFunc(paths, func(name string) bool {
		target, ok := p.readable(dir, name)
		if info, err := os.Stat(target); ok && descends && err == nil && info.IsDir() {
			ok = program != "diff" && p.noSecretBelow(target) // diff follows the links in a folder
		}
		return !ok
	})
}

var (
	findFlags  = strings.Fields("-print -print0 -prune -empty -not -and -or -a -o ! ( )")
	findValued = strings.Fields("-name -iname -path -ipath -regex -type -maxdepth -mindepth -size -mtime -mmin")
)

// findReadOnly takes a find that only prints names.
func (p Policy) findReadOnly(dir string, args []string) bool {
	for ; len(args) > 0 && !strings.HasPrefix(args[0], "-") && !slices.Contains(findFlags, args[0]); args = args[1:] {
		if _, ok := p.readable(dir, args[0]); !ok {
			return false
		}
	}
	for ; len(args) > 0; args = args[1:] {
		if len(args) > 1 && slices.Contains(findValued, args[0]) {
			args = args[1:]
		} else if !slices.Contains(findFlags, args[0]) {
			return false
		}
	}
	return true
}
