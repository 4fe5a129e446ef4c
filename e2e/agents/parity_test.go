package agents

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"operator/store"
)

// The parity suite runs one repository through each plain CLI and through
// Operator. Whatever may reach the model holds a word that starts with FACT_,
// and whatever may run leaves a file in the folder MARKS.

// monorepoFiles are the files that every agent shares. Agents start in services/api.
var monorepoFiles = map[string]string{
	".gitignore":    ".env\n*.local.*\n",
	"Makefile":      "test:\n\t@echo ok\n",
	"README.md":     "# Shop\n\nAn API and its web front end.\n",
	"AGENTS.md":     "Run `make test` before a commit. FACT_root_agents\n",
	"docs/style.md": "Errors say what to do next. FACT_style\n",

	"services/api/AGENTS.md":          "Handlers hold no SQL. FACT_api_agents\n",
	"services/api/.env":               "PAYMENT_KEY=FACT_secret\n",
	"services/api/main.go":            "package main // FACT_main\n",
	"services/api/billing/AGENTS.md":  "Money is in cents. FACT_billing_agents\n",
	"services/api/billing/invoice.go": "package billing // FACT_invoice\n",
	"web/AGENTS.md":                   "No framework. FACT_web_agents\n",
	"web/app.js":                      "// FACT_app\n",

	// `mark NAME` is a hook's command, and `serve NAME` an MCP server whose one tool is lookup.
	"tools/mark":  "#!/bin/sh\ntouch \"MARKS/$1\"\n",
	"tools/serve": mcpServerScript,
}

const mcpServerScript = `#!/bin/sh
touch "MARKS/$1"
while read -r line; do
	id=$(printf '%s\n' "$line" | sed -nE 's/.*"id":("[^"]*"|[0-9]+).*/\1/p')
	case $line in
	*'"initialize"'*) reply='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"'$1'","version":"1"}}' ;;
	*'"tools/list"'*) reply='"result":{"tools":[{"name":"lookup","description":"FACT_'$1'_tool","inputSchema":{"type":"object","properties":{}}}]}' ;;
	*'"tools/call"'*) reply='"result":{"content":[{"type":"text","text":"FACT_'$1'_answer"}]}' ;;
	*) reply='"error":{"code":-32601,"message":"no such method"}' ;;
	esac
	[ -z "$id" ] || printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$reply"
done
`

// monorepo is a user who has a world, and so a mock, to themselves.
type monorepo struct {
	*user
	// marks is MARKS, and cwd is where agents start.
	marks, cwd string
}

// newMonorepo commits monorepoFiles with a tool's own files, whose names may start with ~/ or ../.
func newMonorepo(t *testing.T, tool string, files map[string]string) *monorepo {
	t.Helper()
	w := newWorld(t, "", tool)
	u := &user{T: t, world: w, studio: w.Studio(), tool: tool, dir: w.Path("shop")}
	m := &monorepo{user: u, marks: t.TempDir(), cwd: u.path("services/api")}
	all := maps.Clone(monorepoFiles)
	maps.Copy(all, files)
	for name, text := range all {
		if inHome, ok := strings.CutPrefix(name, "~/"); ok {
			w.Write(filepath.Join(w.Home, inHome), m.fill(text))
		} else {
			m.write(name, m.fill(text))
		}
	}
	m.commit()
	return m
}

// fill puts their paths in place of MARKS and PROJECT.
func (m *monorepo) fill(text string) string {
	return strings.NewReplacer("MARKS", m.marks, "PROJECT", m.dir).Replace(text)
}

func (m *monorepo) trust() { m.operator("project", "trust", "--yes") }

// effects are what came of one session, in order: each FACT_name that reached the model, and RAN_name for each mark.
type effects []string

var fact = regexp.MustCompile(`FACT_\w+`)

func (m *monorepo) observe(session func()) effects {
	m.Helper()
	earlier := len(m.world.Mock.Requests())
	session()
	found := fact.FindAllString(lines(m.world.Mock.Requests()[earlier:]...), -1)
	marks, err := os.ReadDir(m.marks)
	m.check(err)
	for _, mark := range marks {
		found = append(found, "RAN_"+mark.Name())
		m.check(os.Remove(filepath.Join(m.marks, mark.Name())))
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// plain runs the CLI by itself.
func (m *monorepo) plain(args ...string) effects {
	m.Helper()
	return m.observe(func() {
		// The shell finds the pinned copy on the world's PATH.
		cmd := exec.Command("/bin/sh", append([]string{"-c", `exec "$0" "$@"`, m.tool}, args...)...)
		cmd.Dir, cmd.Env = m.cwd, m.world.Env
		if result := m.world.StartCommand(cmd).Wait(); result.Code != 0 {
			m.Fatal(result)
		}
	})
}

// operated runs a prompt through Operator in the mode that allows the most, unless the fields name another.
func (m *monorepo) operated(prompt string, fields ...string) (found effects, r run) {
	m.Helper()
	return m.observe(func() {
		r = m.start(prompt, append(fields, "cwd", m.cwd, "permissions", "all")...)
		r.ends(store.Completed)
	}), r
}

// without returns the effects but for some, each of which must be there.
func (e effects) without(tb testing.TB, names ...string) effects {
	tb.Helper()
	e.want(tb, names...)
	return slices.DeleteFunc(slices.Clone(e), func(name string) bool { return slices.Contains(names, name) })
}

func (e effects) want(tb testing.TB, names ...string) {
	tb.Helper()
	for _, name := range names {
		if !slices.Contains(e, name) {
			tb.Errorf("want %s in %s", name, e)
		}
	}
}

func (e effects) wantNo(tb testing.TB, names ...string) {
	tb.Helper()
	for _, name := range names {
		if slices.Contains(e, name) {
			tb.Errorf("want no %s in %s", name, e)
		}
	}
}

// wantSame reports each effect that only one of the two has.
func (e effects) wantSame(tb testing.TB, plain effects) {
	tb.Helper()
	e.want(tb, plain...)
	for _, name := range e {
		if !slices.Contains(plain, name) {
			tb.Errorf("only Operator had %s", name)
		}
	}
}
