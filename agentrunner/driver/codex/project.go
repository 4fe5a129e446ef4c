package codex

import (
	"context"
	"maps"
	"path"
	"slices"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
)

// project is what a repository holds for one session. Codex never trusts a folder
// under Operator, because its allow rules and hooks would then answer in a
// person's place. Operator hands over the rest of a trusted project itself.
type project struct {
	trusted bool
	// folders lead to the working directory. In a worktree, local are the checkout's, which can only restrict.
	folders, local []*folder
}

func readProject(ctx context.Context, spec driver.Spec) project {
	w := spec.Workspace
	p := project{trusted: w.Trusted, folders: readFolders(ctx, w, spec.Dir)}
	if w.Checkout != w.Root {
		p.local = readFolders(ctx, driver.Workspace{Root: w.Checkout, Files: w.Files}, w.InCheckout(spec.Dir))
	}
	return p
}

// leaveOut forgets the folder that holds Codex's own home, which is the user's and not a repository's.
func (p *project) leaveOut(home string) {
	p.folders = slices.DeleteFunc(p.folders, func(f *folder) bool { return f.path("") == home })
}

func configOf(folders []*folder) table {
	var layers []table
	for _, f := range folders {
		layers = append(layers, f.config)
	}
	return merged(layers...)
}

// trustedKeys are the settings that a trusted project may make. None decides who approves.
var trustedKeys = []string{
	"agents", "allow_login_shell", "background_terminal_max_timeout", "compact_prompt", "developer_instructions",
	"experimental_compact_prompt_file", "include_apps_instructions", "include_environment_context",
	"include_permissions_instructions", "instructions", "mcp_servers", "memories", "model", "model_auto_compact_token_limit",
	"model_context_window", "model_instructions_file", "model_reasoning_effort", "model_reasoning_summary", "model_verbosity",
	"personality", "plan_mode_reasoning_effort", "review_model", "service_tier", "shell_environment_policy", "skills",
	"tool_output_token_limit", "tools", "web_search",
}

// config returns what a thread's settings take from the project, and the hooks to run.
func (p project) config(user table) (config table, hooks []hook) {
	config = table{}
	if p.trusted {
		config = p.trustedConfig(user)
	}
	for _, f := range p.folders {
		if p.trusted {
			hooks = append(hooks, f.hooks...)
			continue
		}
		// Codex loads skills even from a folder that it does not trust.
		for _, skill := range f.skills() {
			disableSkill(config, skillSwitch{Path: skill})
		}
		if f.unlistedSkills {
			put(config, false, "skills", "include_instructions")
		}
	}
	restrict(config, user, configOf(p.folders))
	restrict(config, user, configOf(p.local))
	if slices.ContainsFunc(slices.Concat(p.folders, p.local), func(f *folder) bool { return f.damaged }) {
		// These have no card.
		config["web_search"] = "disabled"
		put(config, false, "features", "view_image")
	}
	return config, hooks
}

func (p project) trustedConfig(user table) table {
	config := configOf(p.folders)
	features := section(config, "features")
	maps.DeleteFunc(config, func(key string, _ any) bool { return !slices.Contains(trustedKeys, key) })
	for name, value := range features {
		if name == "hooks" || slices.Contains(toolFeatures, name) {
			put(config, value, "features", name)
		}
	}
	for _, f := range p.folders {
		for _, r := range f.roles {
			if r.file != "" {
				put(config, r.file, "agents", r.name, "config_file")
			}
		}
	}
	all, _ := typed(merged(user, config))
	for name := range section(config, "mcp_servers") {
		if server := all.Servers[name]; server.defined() {
			restrictServer(config, name, server, alwaysAsks)
		} else {
			delete(section(config, "mcp_servers"), name)
		}
	}
	return config
}

var alwaysAsks = server{Approval: prompt}

// addOwn adds what Operator needs of every thread.
func (c *client) addOwn(config table) {
	// What is typed into an allowed terminal would not be asked for.
	put(config, false, "features", "unified_exec_tty")
	// A message, such as the reason for a denial, would leave a running script behind unanswered.
	put(config, false, "features", "instant_interrupt")
	// Codex reads the .codex of the folders above too.
	for _, dir := range []string{c.spec.Dir, wire.Resolved(c.spec.Dir)} {
		for ; section(config, "projects", dir) == nil; dir = path.Dir(dir) {
			put(config, "untrusted", "projects", dir, "trust_level")
		}
	}
	if mcp := c.spec.MCP; mcp != nil {
		put(config, mcpServer{
			URL: mcp.URL, Headers: map[string]string{"Authorization": "Bearer " + mcp.Token},
			ApprovalMode: approve, ToolTimeout: int(wire.MCPTimeout.Seconds()),
			// Of a server whose tools are deferred, the model is told one line.
			OmitFrom: []string{"deferred"},
		}, "mcp_servers", mcp.Name)
	}
}
