package agents

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"operator/e2e/rig"
	"operator/store"
)

// customTools are the files of the tools folder, each with a program of its name unless that is empty.
var customTools = map[string]struct{ config, program string }{
	"byfile": {`{"tool_name": "byfile", "capabilities": {"supports_sessions": true}, "yolo_flags": ["--yes"],
		"model_aliases": {"big": "model-xl"}, "version_command": "echo byfile 1.2.3", "min_version": "2.0",
		"command_template": "byfile {{config_flags}}{{model_flag}}--session-id {{session_id}} \"$(cat {{prompt_file}})\""}`,
		`printf '%s\n' "$@" >> arguments; echo "launch $(grep -c session-id arguments)"`},
	"bystdin": {`{"tool_name": "bystdin", "command_template": "bystdin", "prompt_via": "stdin"}`,
		`cat > prompt; echo read it`},
	"bypaste": {`{"tool_name": "bypaste", "command_template": "bypaste", "prompt_via": "paste", "idle_detection": {"idle_patterns": ["^>$"]}}`,
		`test -t 0 && while printf '> '; read -r line; do echo "you typed $line"; done`},
	"myagent": {`{
		"tool_name": "myagent",
		"protocol": "acp",
		"command_template": "myagent --acp"
	}`, `exec operator demo-agent`},

	// As Notepad saves it, and in place of a built-in.
	"codex":  {"\ufeff{\r\n\"tool_name\": \"codex\",\r\n\"command_template\": \"codex --mine\"\r\n}\r\n", `echo "my own codex $1"`},
	"broken": {"{\n\"tool_name\": \"broken\",\n\"command_template\": \"broken\",\n}", ""},

	"which":        {detecting("which", `{"mode": "which"}`), "true"},
	"which-absent": {detecting("which-absent", `{"mode": "which", "health_command": "true"}`), ""},
	"which-passes": {detecting("which-passes", `{"health_command": "which-passes ping"}`), "true"},
	"which-fails":  {detecting("which-fails", `{"health_command": "which-fails ping"}`), "echo no licence; exit 3"},
	"always":       {detecting("always", `{"mode": "always"}`), "true"},
	"always-ok":    {detecting("always-ok", `{"mode": "always", "health_command": "true"}`), ""},
	"always-fails": {detecting("always-fails", `{"mode": "always", "health_command": "false"}`), "true"},

	"latecomer": {detecting("latecomer", "null"), ""},
	"elsewhere": {detecting("elsewhere", "null"), ""},
}

func detecting(name, detection string) string {
	return `{"tool_name": "` + name + `", "command_template": "` + name + `", "detection": ` + detection + `}`
}

func TestCustomTools(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Config(`[llm]
max_concurrent = 32
[llm.elsewhere]
path = '~/my tools/elsewhere'`))
	w.Setenv("PATH", w.Home+"/bin:"+w.Getenv("PATH"))
	w.Write(w.Home+"/my tools/elsewhere", "#!/bin/sh\necho found by its path")
	for name, tool := range customTools {
		w.Write(filepath.Join(w.ConfigDir, "tools", name+".json"), tool.config)
		if tool.program != "" {
			w.Write(w.Home+"/bin/"+name, "#!/bin/sh\n"+tool.program)
		}
	}
	studio := w.Studio()
	scenario(t, w, studio, "byfile", "one card a launch", gatesTheLaunch)
	scenario(t, w, studio, "bystdin", "follow-up", retellsWithoutSessions)
	scenario(t, w, studio, "myagent", "cards", asksForEverything)
	scenario(t, w, studio, "latecomer", "unhealthy", failsAtOnceAndKeepsThePrompt)
	scenario(t, w, studio, "demo", "health", listsHealth)
	for tool, answer := range map[string]string{"bypaste": "you typed hello", "codex": "my own codex --mine", "elsewhere": "found by its path"} {
		scenario(t, w, studio, tool, "launch", func(u *user) {
			r := u.start("hello")
			r.card(tool).allow()
			contains(u, r.answer(), answer)
		})
	}
}

const awkward = "it's \"quoted\" $(touch injected) `touch injected`\nand é"

func gatesTheLaunch(u *user) {
	r := u.start(awkward, "model", "big")
	r.card("byfile").deny("Not now.")
	contains(u, r.ends(store.Cancelled).Reason, "nothing ran", "Not now.")
	u.wantNoFile("arguments")

	launch := r.send(awkward, "permissions", "edits").card(awkward, u.dir)
	contains(u, launch.text, launch.Ask.Call.Target)
	launch.allow()
	equal(u, "the answer", r.answer(), "launch 1")
	session := r.state().Branches[0].SessionID
	contains(u, launch.Ask.Call.Target, "byfile --model model-xl --session-id "+session+` "$(cat /`)

	equal(u, "the follow-up's answer", r.send("more", "permissions", "all").answer(), "launch 2")
	u.wantFile("arguments", lines(
		"--model", "model-xl", "--session-id", session, awkward,
		"--yes", "--model", "model-xl", "--session-id", session, "more", ""))
	u.wantNoFile("injected")
	equal(u, "the record", r.record(), "denied, allowed, allowed by mode all")
}

func retellsWithoutSessions(u *user) {
	r := u.start(awkward)
	r.card("bystdin", awkward).allow()
	equal(u, "the answer", r.answer(), "read it")
	u.wantFile("prompt", awkward)

	r.send("And now?").card("bystdin", "And now?").allow()
	r.ends(store.Completed)
	contains(u, u.world.Read(u.path("prompt")), "And now?", awkward, "read it")
}

func failsAtOnceAndKeepsThePrompt(u *user) {
	r := u.start("A prompt worth keeping")
	turn := r.ends(store.Failed)
	contains(u, turn.Reason, "latecomer is not on PATH", "[llm.latecomer] path", u.world.Home+"/bin")
	page := r.page()
	contains(u, page.Find(`[data-role="user"]`).Text(), "A prompt worth keeping")
	contains(u, page.Text(), "latecomer is not on PATH")

	u.world.Write(u.world.Home+"/bin/latecomer", "#!/bin/sh\necho installed")
	u.post("/runs/"+r.id+"/turns", "retry_of", turn.ID)
	r.card("latecomer").allow()
	equal(u, "the answer", r.answer(), "installed")
	equal(u, "the prompt", r.turns()[1].Prompt, turn.Prompt)
}

func listsHealth(u *user) {
	rig.Eventually(u, "every tool's check", func() bool {
		machine, err := u.world.Store().Machine(u.Context(), store.DefaultMachine)
		for _, tool := range machine.Tools {
			if !tool.Checked {
				return false
			}
		}
		return err == nil
	})
	page := u.studio.Get("/tools")
	for name, want := range map[string]struct {
		healthy bool
		shows   string
	}{
		"which":        {true, u.world.Home + "/bin/which"},
		"which-absent": {false, "not on PATH"},
		"which-passes": {true, "which-passes.json"},
		"which-fails":  {false, "no licence"},
		"always":       {false, "no health_command"},
		"always-ok":    {true, "always-ok.json"},
		"always-fails": {false, "`false` failed"},
		"elsewhere":    {true, u.world.Home + "/my tools/elsewhere"},
		"gemini":       {false, "[llm.gemini] path"},
		"byfile":       {true, "1.2.3 is older than 2.0"},
		"codex":        {true, "codex.json"},
	} {
		row := page.Find(`[data-tool="` + name + `"]`)
		equal(u, "the health of "+name, row.AttrOr("data-healthy", "unlisted"), strconv.FormatBool(want.healthy))
		contains(u, row.Text(), want.shows)
	}
	lacks(u, strings.ToLower(page.Find(`[data-tool="codex"]`).Text()), "built-in")
	contains(u, page.Find(`[data-skipped$="/broken.json"]`).Text(), "line 3")
	contains(u, u.studio.Output(), "broken.json", "line 3")
	contains(u, u.operator("tools").Stdout, "broken.json", "line 3", "no licence", "my tools/elsewhere")
}
