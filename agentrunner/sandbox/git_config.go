package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// The files of git's settings inside.
const (
	userConfig       = "gitconfig"
	repositoryConfig = "repository"
)

var (
	listConfig = []string{"config", "--list", "--show-scope", "--show-origin", "-z"}
	// leftOut are the settings that hold a login, or that describe the real directory and not the private one.
	leftOut = regexp.MustCompile(`^(credential|http|include|includeif|sendemail|maintenance)\.|(token|password|secret|key)$|` +
		`^core\.(worktree|bare|fsmonitor|splitindex|askpass|sshcommand)$|^extensions\.(worktreeconfig|refstorage|relativeworktrees)$`)
	login   = regexp.MustCompile(`(https?://)[^/@\s]*@`)
	quoting = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
)

// unsigned comes last. The keys are outside, and packing would only copy what is borrowed.
const unsigned = "[commit]\ngpgsign = false\n[tag]\ngpgsign = false\n[gc]\nauto = 0\n[maintenance]\nauto = false\n"

// gitConfig is git's settings as they apply outside, with what they include written out.
type gitConfig struct {
	user, repository strings.Builder
	// files are those that the settings come from or could, and needs those that they name.
	files, needs []string
	hooks        string
}

// parseConfig takes no path to show from a file that is planted, that is one which a sandbox could have written.
// It takes nothing from one that is misled: reached by a link that a sandbox could have made, perhaps to another project's settings.
func parseConfig(listing, home string, planted, misled func(file string) bool) *gitConfig {
	c := &gitConfig{needs: []string{filepath.Join(home, ".config/git/ignore"), filepath.Join(home, ".config/git/attributes")}}
	c.user.WriteString("[user]\nname = Operator\nemail = operator@localhost\n")
	for entry := range slices.Chunk(strings.Split(listing, "\x00"), 3) {
		if len(entry) < 3 || entry[0] == "command" {
			continue
		}
		key, value, valued := strings.Cut(entry[2], "\n")
		origin, path := strings.TrimPrefix(entry[1], "file:"), value
		if rest, ok := strings.CutPrefix(value, "~/"); ok {
			path = filepath.Join(home, rest)
		}
		if slices.Contains([]string{"core.hookspath", "core.excludesfile", "core.attributesfile", "commit.template"}, key) && !planted(origin) {
			c.needs = append(c.needs, path)
		}
		switch {
		case key == "core.hookspath":
			c.hooks = path
		case strings.HasPrefix(key, "include") && strings.HasSuffix(key, ".path"):
			c.files = append(c.files, absolute(filepath.Dir(origin), path), RealPath(absolute(filepath.Dir(origin), path)))
		}
		if planted(origin) && misled(origin) {
			continue
		}
		if !slices.Contains(c.files, origin) {
			c.files = append(c.files, origin, filepath.Clean(origin), RealPath(origin))
		}
		if leftOut.MatchString(key) || entry[0] == "system" {
			continue
		}
		text := &c.repository
		if entry[0] == "global" {
			text = &c.user
		}
		dot := strings.LastIndex(key, ".")
		section, sub, named := strings.Cut(key[:max(dot, 0)], ".")
		if named {
			section += ` "` + quoting.Replace(login.ReplaceAllString(sub, "$1")) + `"`
		}
		if fmt.Fprintf(text, "[%s]\n%s", section, key[dot+1:]); valued {
			fmt.Fprintf(text, ` = "%s"`, quoting.Replace(login.ReplaceAllString(value, "$1")))
		}
		text.WriteString("\n")
	}
	return c
}

func (c *gitConfig) write(fixed tree) error {
	return cmp.Or(fixed.write(userConfig, []byte(c.user.String()+unsigned)), fixed.write(repositoryConfig, []byte(c.repository.String()+unsigned)))
}

// writeUserConfig serves a workspace that has no repository yet.
func writeUserConfig(ctx context.Context, env environment, fixed tree) error {
	var listing string
	if git, err := env.program("git", ""); err == nil {
		cmd := exec.CommandContext(ctx, git, listConfig...)
		cmd.Dir, cmd.Env = "/", env.only(userVariables)
		listing, _ = output(cmd)
	}
	never := func(string) bool { return false }
	return parseConfig(listing, env.get("HOME"), never, never).write(fixed)
}
