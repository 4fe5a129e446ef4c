package gate

import (
	"regexp"
	"slices"
	"strings"

	"operator/store/rule"
)

var (
	// riskyOption matches the long options with which programs commonly run, load, write or force something else.
	riskyOption = regexp.MustCompile(`(?i)^--?([\w-]*(exec|eval|command|cmd|shell|script|config|require|import|preload|loader|plugin|tool|` +
		`output|prefix|force|delete|pager|editor|program|manifest|overlay|flags|options|-pack|registry)[\w-]*|pre|pre-glob|ok|okdir|fprint\w*|fls|global)(=|$)`)
	// riskyFor adds what one program means by a short option, an abbreviation or an operand.
	riskyFor = map[string]*regexp.Regexp{
		"git": regexp.MustCompile(`^--(up|rece|ex|out|ope|for|mir|del|pru|har|tem|conf|no-i|no-v)|^-[a-zA-Z]*[fxDO]`),
		"go":  regexp.MustCompile(`^--?(o|C|modfile|pkgdir|compiler)(=|$)|@`),
		"rg":  regexp.MustCompile(`^--(hostname-bin|search-zip)|^-[a-zA-Z]*z`), "sort": regexp.MustCompile(`^--(o|co)|^-[a-zA-Z]*o`),
		"npm": regexp.MustCompile(`^-g$|://`), "pytest": regexp.MustCompile(`^-[pco]`), "cargo": regexp.MustCompile(`^-[ZC]`),
	}
	// gitReaches adds, by subcommand, what sends to, rewrites or runs more than it does by itself.
	gitReaches = map[string]*regexp.Regexp{
		"push": regexp.MustCompile(`^\+|:|^-[a-zA-Z]*d|^--(al|ta|repo)`), "fetch": regexp.MustCompile(`^\+|:`), "pull": regexp.MustCompile(`^\+|:|^-s`),
		"branch": regexp.MustCompile(`^-[a-zA-Z]*[dmMC]`), "commit": regexp.MustCompile(`^--am|^-[a-z]*n`),
		"clone": everything, "config": everything, "bisect": everything, "submodule": everything, "difftool": everything, "mergetool": everything,
	}
	// gitPrints are the subcommands that can print files which no argument names.
	gitPrints  = strings.Fields("diff show log grep")
	everything = regexp.MustCompile(``)
	// A build tool takes a further word for another target, or for a variable that replaces a command.
	builders      = strings.Fields("make gmake just task rake gradle gradlew mvn mvnw")
	builderOption = regexp.MustCompile(`^(-j\d*|\d+|-[ksqB]|--(jobs=\d+|keep-going|silent|quiet|no-print-directory)|(V|VERBOSE|CI)=[01])$`)
	// These do to a further operand what they were allowed to do to the one that was named.
	sweeping = strings.Fields("rm rmdir mv cp ln chmod chown dd truncate shred tee tar unzip kill pkill killall curl wget scp rsync nc")
)

// addsNothing reports whether further arguments leave a granted command doing the same sort of thing, inside the workspace.
func (p Policy) addsNothing(dir string, granted, args []string) bool {
	name := rule.Program(granted[0])
	if slices.Contains(sweeping, name) && len(granted) > 1 || name == "awk" || name == "sed" || rule.OpenEnded(granted) || rule.InContainer(slices.Concat(granted, args)) {
		return len(args) == 0
	}
	if name == "git" && len(granted) > 1 && slices.Contains(gitPrints, granted[1]) && p.tracksSecret() && !p.readOnly(dir, slices.Concat([]string{name}, granted[1:], args)) {
		return false
	}
	// A search of a folder reads files that no argument names.
	if len(p.Secrets) > 0 && len(args) > 0 && (name == "rg" || name == "diff" || name == "grep" && slices.ContainsFunc(slices.Concat(granted, args), grepDescends.MatchString)) &&
		(p.Remote || !p.readOnly(dir, slices.Concat([]string{name}, granted[1:], args))) {
		return false
	}
	risky := []*regexp.Regexp{riskyOption, riskyFor[name]}
	if name == "git" && len(granted) > 1 {
		risky = append(risky, gitReaches[granted[1]])
	}
	for i, arg := range args {
		switch {
		case slices.Equal(granted, []string{"git", "commit"}) && i > 0 && messageOption.MatchString(args[i-1]) && (i == 1 || !strings.HasPrefix(args[i-2], "-") || args[i-2] == "-a" || args[i-2] == "-q"):
		case slices.Contains(builders, name) && !builderOption.MatchString(arg):
			return false
		case slices.ContainsFunc(risky, func(r *regexp.Regexp) bool { return r != nil && r.MatchString(arg) }):
			return false
		case slices.ContainsFunc(pathsIn(arg), func(path string) bool { return !p.plainOperand(dir, path) }):
			return false
		}
	}
	return true
}

var (
	messageOption = regexp.MustCompile(`^(-[aq]*m|--message)$`)
	grepDescends  = regexp.MustCompile(`^-[a-zA-Z0-9]*[rRd]|^--(rec|der|di)`)
)

// pathsIn returns what a program might take for a path in an argument: all of it, an option's value, or what follows a colon or @.
func pathsIn(arg string) []string {
	paths := []string{arg}
	if i := strings.IndexAny(arg, "=:@"); i >= 0 {
		paths = append(paths, arg[i+1:])
	}
	if i := strings.IndexAny(arg, "/.~"); i > 1 && arg[0] == '-' && arg[1] != '-' {
		paths = append(paths, arg[2:], arg[i:])
	}
	return paths
}

// plainOperand reports whether a word, if it is a path, is an ordinary one of the workspace.
func (p Policy) plainOperand(dir, name string) bool {
	if p.Remote {
		target := absolute(dir, name)
		return inside(p.Root, target) && !p.Secret(target) && !settings(p.Root, target)
	}
	target, ok := p.readable(dir, name)
	return ok && !settings(p.Root, target) && !settings(p.Root, absolute(dir, name)) && !slices.Contains(p.Protected, target)
}
