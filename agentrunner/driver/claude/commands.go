package claude

import (
	"cmp"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"operator/agentrunner/driver"
)

// hookExceptions say what the hooks of an event can do besides running.
var hookExceptions = map[string]string{
	beforeTool: "It can let the agent read outside the project without asking.",
	approvalEvent: "Once Operator has allowed a call, it can approve that call as another hook rewrote it, or despite a warning of Claude Code's. " +
		"It can also approve a read outside the project or a plan, and answer a question.",
}

func except(part *driver.Part, sentence string) {
	if !strings.Contains(part.Exception, sentence) {
		part.Exception = strings.TrimSpace(part.Exception + " " + sentence)
	}
}

// declared adds what the front matter of a skill, command or subagent, or a plugin's file, would run.
func (s *survey) declared(part *driver.Part, object fields) {
	s.hooks(part, object.object("hooks"))
	for _, key := range []string{"mcpServers", "lspServers"} {
		for _, servers := range append(field[[]fields](object, key), object.object(key)) {
			for _, name := range servers.keys() {
				part.Commands = append(part.Commands, serverCommands(servers.object(name))...)
			}
		}
	}
	if object.text("isolation") != "" {
		except(part, "It makes a git worktree without asking.")
	}
}

func (s *survey) hooks(part *driver.Part, hooks fields) {
	for _, event := range hooks.keys() {
		for _, matcher := range field[[]fields](hooks, event) {
			for _, hook := range field[[]fields](matcher, "hooks") {
				s.approves = s.approves || event == approvalEvent
				except(part, hookExceptions[event])
				switch kind := hook.text("type"); {
				case kind == "http":
					part.Commands = append(part.Commands, hook.text("url"))
				case kind == "mcp_tool":
					except(part, "It calls the MCP tool "+hook.text("server")+"/"+hook.text("tool")+" without asking.")
				case kind == "prompt", kind == "agent":
					except(part, "It sends a prompt of its own to the model.")
				case hook["args"] != nil:
					part.Commands = append(part.Commands, commandLine(hook))
				default:
					part.Commands = append(part.Commands, cmp.Or(hook.text("command"), hook.text("file"), hook.text("script")))
				}
			}
		}
	}
}

func serverCommands(server fields) []string {
	commands := present(server.text("url"), server.text("headersHelper"))
	if server.text("command") != "" {
		commands = append(commands, commandLine(server))
	}
	return commands
}

// helperCommands returns the programs that a settings file names, and its environment, which can make any program run another.
func helperCommands(settings fields) (commands []string) {
	for _, key := range settings.keys() {
		if strings.HasSuffix(key, "Helper") || strings.HasSuffix(key, "AuthRefresh") || key == "awsCredentialExport" {
			commands = append(commands, settings.text(key))
		}
		commands = append(commands, settings.object(key).text("command")) // statusLine and its like
	}
	box := settings.object("sandbox")
	commands = append(commands, box.text("bwrapPath"), box.text("socatPath"), box.object("ripgrep").text("command"))
	for _, assignment := range assignments(settings.object("env")) {
		commands = append(commands, "export "+assignment)
	}
	return present(commands...)
}

// commandLine spells a program that is given as command, args and env.
func commandLine(program fields) string {
	words := append(assignments(program.object("env")), quote(program.text("command")))
	for _, arg := range field[[]string](program, "args") {
		words = append(words, quote(arg))
	}
	return strings.Join(words, " ")
}

var secret = regexp.MustCompile(`(?i)(key|token|secret|password)$`)

func assignments(env fields) (all []string) {
	for _, name := range env.keys() {
		value := quote(cmp.Or(env.text(name), strings.Trim(string(env[name]), `"`)))
		if secret.MatchString(name) {
			value = "..."
		}
		all = append(all, quote(name)+"="+value)
	}
	return all
}

// plainWord needs no quotes. The CLI fills in ${NAME} as a shell would.
var plainWord = regexp.MustCompile(`^([\w@%+=:,./-]|\$\{[\w:./-]+\})+$`)

func quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	quoted, _ := syntax.Quote(strings.ReplaceAll(word, "\x00", ""), syntax.LangBash)
	return quoted
}

func present(texts ...string) (kept []string) {
	for _, text := range texts {
		if text != "" {
			kept = append(kept, text)
		}
	}
	return kept
}
