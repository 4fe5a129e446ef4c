package rule

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// Words splits a command rule as a shell would. It returns nil unless that is one command of plain words.
func Words(pattern string) (words []string) {
	if !strings.ContainsAny(pattern, "'\"\\$`;&|<>()#") {
		return strings.Fields(pattern)
	}
	for word, err := range syntax.NewParser().WordsSeq(strings.NewReader(pattern)) {
		if err != nil {
			return nil
		}
		for node := range syntax.Preorder(word) {
			switch node.(type) {
			case *syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
			default:
				return nil
			}
		}
		fields, err := expand.Fields(nil, word)
		if err != nil || len(fields) != 1 {
			return nil
		}
		words = append(words, fields[0])
	}
	return words
}

// Join is the opposite of Words.
func Join(words []string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

var (
	plainWord  = regexp.MustCompile(`^[\w@%+=:,./-]+$`)
	assignment = regexp.MustCompile(`^\w+=`)
)

func commandPattern(effect Effect, pattern string) (string, error) {
	// Further arguments are taken anyway, so other programs' ways of saying so are dropped.
	pattern = strings.TrimSuffix(strings.TrimSuffix(pattern, ":*"), " *")
	words := Words(pattern)
	switch {
	case len(words) == 0 || assignment.MatchString(words[0]):
		return "", errors.New(`a command rule is the first words of one command, such as "make test", with no variables, redirections or operators`)
	case effect != Allow && strings.Contains(pattern, "*"):
		return pattern, nil
	case effect != Allow:
	case strings.Contains(pattern, "*"):
		return "", errors.New("a rule that allows has no wildcards; it takes further arguments by itself")
	default:
		if err := TooWide(words); err != nil {
			return "", err
		}
	}
	return Join(words), nil
}

// The programs that do whatever their arguments say.
var (
	// Shells take a script after -c.
	Shells       = strings.Fields("sh bash dash zsh ksh fish csh tcsh ash pwsh")
	interpreters = strings.Fields("python ipython pypy node nodejs ruby perl php lua luajit tclsh Rscript julia java osascript ts-node tsx source . eval " +
		"awk gawk mawk sed vi vim nvim ed emacs gdb sqlite psql mysql")
	// Wrappers run the command that follows them, perhaps after options.
	Wrappers = strings.Fields("sudo doas su env xargs time timeout nice nohup setsid stdbuf command builtin exec watch ssh chroot unshare flock " +
		"parallel strace busybox trap alias")
	// launchers run the program that follows these words.
	launchers = []string{"npx", "bunx", "uvx", "pnpx", "npm exec", "npm x", "pnpm exec", "pnpm dlx", "yarn exec", "yarn dlx", "bun x", "bundle exec",
		"uv run", "poetry run", "pipenv run", "pipx run", "go run", "go tool", "deno run", "deno eval", "docker run", "docker exec", "mise exec"}
	// engines run a program in a container after the word run or exec.
	engines = strings.Fields("docker docker-compose podman podman-compose nerdctl kubectl")
	// dispatchers do quite different things by the word that follows these.
	dispatchers = []string{"make", "gmake", "just", "task", "rake", "gradle", "gradlew", "mvn", "mvnw", "git", "go", "cargo", "npm", "pnpm", "yarn", "bun", "deno",
		"pip", "uv", "poetry", "bundle", "docker", "kubectl", "gh", "terraform", "dotnet", "swift", "mix", "composer", "brew", "apt", "apt-get", "systemctl", "operator",
		"npm run", "pnpm run", "yarn run", "bun run", "deno task", "docker compose", "go mod", "gh pr", "gh issue", "gh run", "gh repo", "git stash", "git remote", "git worktree"}
)

// Program returns the name by which a command's first word is known: python for /usr/bin/python3.12.
func Program(word string) string {
	name := path.Base(word)
	return cmp.Or(strings.TrimRight(name, "0123456789."), name)
}

// Interprets reports whether a program runs whatever its arguments or input say.
func Interprets(word string) bool {
	name := Program(word)
	return slices.Contains(Shells, name) || slices.Contains(interpreters, name) || slices.Contains(Wrappers, name)
}

// Lead returns how many of a command's first words only say where to look for what it
// does: 0 for "ls -l", 1 for "make test" and 2 for "npm run build". launches is true if
// another program comes next.
func Lead(words []string) (n int, launches bool) {
	for n = min(2, len(words)); n > 0; n-- {
		lead := strings.Join(append([]string{Program(words[0])}, words[1:n]...), " ")
		if launches = slices.Contains(launchers, lead); launches || slices.Contains(dispatchers, lead) {
			break
		}
	}
	return n, launches
}

// InContainer reports whether a command runs a program in a container.
func InContainer(words []string) bool {
	return slices.Contains(engines, Program(words[0])) && (slices.Contains(words, "run") || slices.Contains(words, "exec"))
}

// OpenEnded reports whether further arguments could name the program that some words launch,
// since those may end in a container's name or an option's value.
func OpenEnded(words []string) bool {
	n, launches := Lead(words)
	contained := InContainer(words)
	for i := n; launches && !contained && i < len(words); i++ {
		if !strings.HasPrefix(words[i], "-") && !takesValue(words[i-1]) {
			return false
		}
	}
	return launches || contained
}

func takesValue(word string) bool {
	return strings.HasPrefix(word, "-") && !strings.Contains(word, "=") && !slices.Contains([]string{"--", "-y", "--yes"}, word)
}

// TooWide says why a grant of these words, with any further arguments, would be a grant of anything.
func TooWide(words []string) error {
	name := Program(words[0])
	n, launches := Lead(words)
	operand := slices.IndexFunc(words[n:], func(word string) bool { return !strings.HasPrefix(word, "-") })
	switch {
	case slices.Contains(Wrappers, name) || name == "eval" || name == "cd":
		return fmt.Errorf("%s runs or moves other commands; make a rule for the command itself", name)
	case Interprets(name):
		// What follows a script's or module's name is its own arguments.
		if len(words) > 1 && !strings.HasPrefix(words[1], "-") || name == "python" && len(words) > 2 && words[1] == "-m" {
			return nil
		}
		return fmt.Errorf("%s runs whatever it is given; name the script that it may run", name)
	case name == "git" && operand > 0:
		return errors.New("options before git's subcommand can point it anywhere; leave them out")
	case n > 0 && operand < 0:
		return fmt.Errorf("%s does many different things; add the one that it may do", strings.Join(words[:n], " "))
	case launches && !OpenEnded(words) && !takesValue(words[n+operand-1]):
		return TooWide(words[n+operand:])
	case launches || InContainer(words): // the program could be any of the words
		for i := max(n, 1); i < len(words); i++ {
			if name := Program(words[i]); name != "." && Interprets(name) && !slices.Contains(Wrappers, name) {
				return TooWide(words[i:])
			}
		}
	}
	return nil
}
