package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"operator/agentrunner/proc"
)

// Variable is set inside a sandbox.
const Variable = "OPERATOR_SANDBOX"

// profile serves agents that run commands in a login shell, in which the system's own profile replaces PATH.
const profile = `export PATH="${OPERATOR_PATH:-$PATH}"` + "\n"

// harmless are the variables that always pass.
var harmless = strings.Fields("HOME USER LOGNAME SHELL LANG LANGUAGE LC_* TZ TERM NO_COLOR GIT_AUTHOR_* GIT_COMMITTER_*")

// environment is KEY=value pairs, of which the last counts.
type environment []string

func (e environment) get(name string) string {
	for _, pair := range slices.Backward(e) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

func (e environment) path() []string {
	return slices.DeleteFunc(filepath.SplitList(e.get("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) })
}

// program finds a program to run outside, anywhere on PATH but in a workspace.
func (e environment) program(name, workspace string) (string, error) {
	for _, dir := range e.path() {
		path := RealPath(filepath.Join(dir, name))
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 && !within(workspace, RealPath(dir)) && !within(workspace, path) {
			return path, nil
		}
	}
	return "", errors.New(name + " is not on PATH")
}

// only returns the variables that are named, but never what opens Operator itself.
func (e environment) only(names []string) (kept environment) {
	for _, pair := range e {
		key, _, _ := strings.Cut(pair, "=")
		if key != "OPERATOR_TOKEN" && key != "OPERATOR_DATABASE_URL" && key != "CLAUDECODE" && slices.ContainsFunc(names, func(name string) bool {
			prefix, wild := strings.CutSuffix(name, "*")
			return key == name || wild && strings.HasPrefix(key, prefix)
		}) {
			kept = append(kept, pair)
		}
	}
	return kept
}

// environ returns a command's whole environment.
func (b *Box) environ(proxy string, terminal bool, added []string) (env environment) {
	all := b.env.only(slices.Concat(harmless, locations, b.spec.Variables, b.spec.Agent.Variables))
	all = append(all, "PATH="+strings.Join(b.env.path(), ":"), "OPERATOR_PATH="+strings.Join(b.env.path(), ":"), "PWD="+b.spec.Dir, proc.AgentVariable+"=1", Variable+"=1",
		"GIT_CONFIG_GLOBAL="+filepath.Join(ownFixed, userConfig), "NODE_USE_ENV_PROXY=1")
	for name, value := range map[string]string{"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "localhost,127.0.0.1,::1"} {
		all = append(all, name+"="+value, strings.ToUpper(name)+"="+value)
	}
	if terminal {
		all = append(all, proc.TerminalType)
	}
	set := map[string]bool{}
	for _, pair := range slices.Backward(slices.Concat(all, b.spec.Agent.Env, added)) {
		if key, _, _ := strings.Cut(pair, "="); !set[key] {
			env, set[key] = append(env, pair), true
		}
	}
	return env
}
