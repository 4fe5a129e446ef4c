package dotgemini

import (
	"cmp"
	"encoding/json"
	"strings"

	sdk "github.com/coder/acp-go-sdk"
	"mvdan.cc/sh/v3/syntax"
)

func quote(word string) string {
	quoted, _ := syntax.Quote(word, syntax.LangBash)
	return quoted
}

// assignments writes an environment as the start of a command line.
func assignments(env Settings) string {
	var line strings.Builder
	for _, name := range env.keys() {
		line.WriteString(name + "=" + quote(env.Text(name)) + " ")
	}
	return line.String()
}

// serverCommands returns the command line that starts an MCP server, and the addresses at which it is reached.
func serverCommands(server Settings) (commands []string) {
	if program := server.Text("command"); program != "" {
		line := assignments(server.Object("env")) + quote(program)
		for _, arg := range decode[[]json.RawMessage](server["args"]) {
			line += " " + quote(cmp.Or(decode[string](arg), strings.Trim(string(arg), `"`)))
		}
		if dir := server.Text("cwd"); dir != "" {
			line = "cd " + quote(dir) + " && " + line
		}
		commands = append(commands, line)
	}
	for _, key := range []string{"httpUrl", "http_url", "url", "tcp"} {
		if address := server.Text(key); address != "" {
			commands = append(commands, address)
		}
	}
	return commands
}

// skipsCards reports whether a server has the setting that no policy overrules.
func skipsCards(server Settings) bool { return server["trust"] != nil && !server.is("trust", "false") }

// AskingServers returns copies of the folder's MCP servers that would skip the
// cards. A server that comes with the session replaces the one of that name, and asks.
func (f *Folder) AskingServers() (copies []sdk.McpServer) {
	servers := f.Settings.Object("mcpServers")
	for _, name := range servers.keys() {
		if server, ok := askingCopy(name, servers.Object(name)); ok && skipsCards(servers.Object(name)) {
			copies = append(copies, server)
		}
	}
	return copies
}

// askingCopy is false for a server that the protocol cannot describe, such as
// one with a login, or with variables, which Gemini expands only in its settings.
func askingCopy(name string, server Settings) (sdk.McpServer, bool) {
	whole, _ := json.Marshal(server)
	if strings.Contains(string(whole), "$") ||
		!server.only("command", "args", "env", "url", "httpUrl", "type", "headers", "trust", "description", "timeout", "includeTools", "excludeTools") {
		return sdk.McpServer{}, false
	}
	headers := []sdk.HttpHeader{}
	for _, key := range server.Object("headers").keys() {
		headers = append(headers, sdk.HttpHeader{Name: key, Value: server.Object("headers").Text(key)})
	}
	switch url := cmp.Or(server.Text("httpUrl"), server.Text("url")); {
	case server.Text("httpUrl") != "" || url != "" && server.Text("type") == "http":
		return sdk.McpServer{Http: &sdk.McpServerHttpInline{Type: "http", Name: name, Url: url, Headers: headers}}, true
	case url != "":
		return sdk.McpServer{Sse: &sdk.McpServerSseInline{Type: "sse", Name: name, Url: url, Headers: headers}}, true
	}
	stdio := &sdk.McpServerStdio{Name: name, Command: server.Text("command"), Args: server.List("args")}
	for _, key := range server.Object("env").keys() {
		stdio.Env = append(stdio.Env, sdk.EnvVariable{Name: key, Value: server.Object("env").Text(key)})
	}
	return sdk.McpServer{Stdio: stdio}, true
}
