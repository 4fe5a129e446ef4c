package acp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/google/uuid"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/acp/dotgemini"
)

// Gemini surveys what a repository holds for Gemini CLI. It says nothing about any other ACP agent.
var Gemini driver.Surveyor = dotgemini.Surveyor{}

// gemini is the dialect of Gemini CLI.
//
// Gemini has one switch for trust. Off, it drops the user's own MCP servers and
// hooks and reads no GEMINI.md; on, it runs what the folder's settings say. So it
// is on in a trusted project, and in any other that has nothing for it to run.
type gemini struct {
	standard
	spec driver.Spec
	host driver.Host
	home *dotgemini.Folder
	// here is the working directory, the only folder whose settings Gemini reads.
	here *dotgemini.Folder
	// restricted is why the switch is off, if it is.
	restricted string
	// names are those of the instruction files, and seen the folders searched for them.
	names []string
	seen  map[string]bool
	// spare, if set, is the id of the empty session that Gemini saves as it starts.
	spare string
	// imports counts those that were followed.
	imports int
}

var errGeminiSilent = errors.New("gemini ended the turn with no answer and, over ACP, gives no reason; " +
	"a BeforeAgent or BeforeModel hook or a safety filter may have blocked the prompt, so try it in `gemini` itself")

// geminiCommands are those that change things without asking, and what they would do.
var geminiCommands = map[string]string{"init": "writes a file", "extensions": "installs and changes extensions", "restore": "overwrites files"}

func (*gemini) objection(name, _ string) string {
	if does := geminiCommands[name]; does != "" {
		return "it " + does + " without asking; run it in a terminal"
	}
	return ""
}

// geminiProbe prints Gemini's home, and then what can be known only on its host:
// the user's own wish for the switch to be off, set-up of theirs outside their
// settings, and the environment file that Gemini would find before theirs.
const geminiProbe = `home=$(cd "${GEMINI_CLI_HOME:-$HOME}" && pwd -P) off= own= env= d=$(pwd -P)
[ "$GEMINI_RESTRICTED_MODE" != true ] && [ "$GEMINI_CLI_TRUST_WORKSPACE" != false ] || off=yes
for f in "$home"/.gemini/.env "$home"/.gemini/extensions/*/; do [ ! -e "$f" ] || own=yes; done
while [ -z "$env" ]; do
	for f in "$d/.env" "$d/.gemini/.env"; do [ "$d" = "$home" ] || [ ! -f "$f" ] || env=$f; done
	[ -n "$d" ] || break
	d=${d%/*}
done
printf '%s\0' "$home" "$off" "$own" "$env"`

func (g *gemini) prepare(ctx context.Context, spec driver.Spec, host driver.Host) (launch, error) {
	probe, err := look(ctx, host, geminiProbe)
	if err != nil || len(probe) != 4 {
		return launch{}, errors.Join(errors.New("cannot look for Gemini's settings"), err)
	}
	home, switchedOff, hasOwn, envFile := probe[0], probe[1] != "", probe[2] != "", probe[3]
	w := spec.Workspace
	g.spec, g.host, g.home = spec, host, dotgemini.ReadHome(ctx, w.Files, home)
	project := g.readProject(ctx)
	for _, problem := range g.home.Problems {
		g.say("Your Gemini set-up has a file that was left out: %s", problem)
	}

	switch {
	case switchedOff:
		g.restricted = "your environment tells it to"
	case w.Trusted || g.restricted != "":
	case envFile != "":
		g.restricted = "the project is not trusted and it would load " + envFile
	case len(g.here.Parts(ctx))+len(g.here.Problems) > 0:
		g.restricted = "the project is not trusted and has settings, skills or subagents for it"
	}

	how := launch{mode: "default", silence: errGeminiSilent, env: []string{"GEMINI_CLI_NO_RELAUNCH=true"}, noMCP: g.restricted != ""}
	if g.restricted == "" {
		how.env, how.servers = append(how.env, "GEMINI_CLI_TRUST_WORKSPACE=true"), g.here.AskingServers()
		g.sayWhatWillNotWork(ctx)
	} else {
		how.env = append(how.env, "GEMINI_RESTRICTED_MODE=true")
		if own := g.home.Settings; hasOwn || spec.MCP != nil || len(own.Object("mcpServers"))+len(own.Object("hooks")) > 0 {
			g.say("Gemini runs restricted, because %s. It then loads no MCP server, not even yours or Operator's, nor your hooks or ~/.gemini/.env.", g.restricted)
		}
		if g.here.Settings.Object("security")["environmentVariableRedaction"] != nil {
			g.say("Gemini applies the project's environmentVariableRedaction only once the project is trusted.")
		}
	}
	if spec.Browsing {
		g.spare = uuid.NewString()
		how.args = append(how.args, "--session-id", g.spare)
	}
	if spec.Readable != "" {
		how.args = append(how.args, "--include-directories", spec.Readable)
	}
	if g.here.Settings["adminPolicyPaths"] != nil {
		// Such policies would outrank Operator's. What they forbid is among its limits.
		how.args = append(how.args, "--admin-policy", "/dev/null")
	}
	policies, err := g.policies(ctx, project)
	how.args = append(how.args, policies...)
	return how, err
}

// readProject reads the folders from the root down, and their counterparts in the checkout.
func (g *gemini) readProject(ctx context.Context) (project []*dotgemini.Folder) {
	w := g.spec.Workspace
	for _, folder := range w.Folders(g.spec.Dir) {
		g.here = dotgemini.ReadProject(ctx, w.Files, folder)
		if project = append(project, g.here); w.Checkout != w.Root {
			project = append(project, dotgemini.ReadProject(ctx, w.Files, w.InCheckout(folder)))
		}
	}
	return project
}

// policies returns the arguments that gate Gemini. They replace the user's own policies, so the limits hold those too.
func (g *gemini) policies(ctx context.Context, project []*dotgemini.Folder) (args []string, err error) {
	s := dotgemini.Session{Workspace: g.spec.Workspace, Dir: g.spec.Dir, Home: g.home, Project: project, Subagents: g.home.Subagents(ctx)}
	if g.restricted == "" {
		s.Subagents = append(s.Subagents, g.here.Subagents(ctx)...)
		if g.spec.MCP != nil {
			s.OwnServer = g.spec.MCP.Name
		}
	}
	for name, write := range map[string]func() ([]byte, error){"gate.toml": s.Gate, "limits.toml": s.Limits} {
		policy, err := write()
		if err != nil {
			return nil, err
		}
		file, err := g.host.TempFile(ctx, name, policy)
		if err != nil {
			return nil, err
		}
		args = append(args, "--policy", file)
	}
	return args, nil
}

// sayWhatWillNotWork names the parts of a set-up that work in a terminal, and not over ACP.
func (g *gemini) sayWhatWillNotWork(ctx context.Context) {
	idle := slices.DeleteFunc([]string{"SessionStart", "BeforeTool", "AfterTool"}, func(event string) bool {
		return g.here.Settings.Object("hooks")[event] == nil && g.home.Settings.Object("hooks")[event] == nil
	})
	if len(idle) > 0 {
		g.say("Over ACP, by which Operator drives it, Gemini skips its %s hooks.", strings.Join(idle, " and "))
	}
	for _, agent := range g.here.Subagents(ctx) {
		if !g.home.Acknowledged(ctx, g.spec.Dir, agent) {
			g.say("Gemini leaves out the subagent %s until you have run `gemini` in %s and acknowledged it.", agent.Name, g.spec.Dir)
		}
	}
}

func (g *gemini) say(format string, args ...any) {
	g.host.Emit(driver.Notice{Text: fmt.Sprintf(format, args...)})
}

// look runs a script of Operator's own on the agent's host, and returns the words that it ended with a zero byte.
func look(ctx context.Context, host driver.Host, script string, args ...string) ([]string, error) {
	process, err := host.Start(ctx, driver.Command{Script: script, Args: args, Beside: true})
	if err != nil {
		return nil, err
	}
	defer process.Close()
	defer context.AfterFunc(ctx, func() { _ = process.Close() })()
	output, err := io.ReadAll(io.LimitReader(process, 1<<20))
	words := strings.Split(string(output), "\x00")
	return words[:len(words)-1], err
}
