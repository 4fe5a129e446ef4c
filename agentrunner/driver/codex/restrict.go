package codex

import (
	"slices"
)

// toolFeatures give the agent something. Turning off any other feature, such as hooks, may remove a guard of the user's.
var toolFeatures = []string{
	"apps", "browser_use", "code_mode", "computer_use", "default_mode_request_user_input", "goals", "image_generation",
	"memories", "multi_agent", "multi_agent_v2", "plugins", "shell_tool", "tool_suggest", "view_image",
}

// The values of two settings, from the one that allows the least.
var (
	searchModes  = []string{"disabled", "cached", "indexed", "live"}
	inheritModes = []string{"none", "core", "all"}
)

// restrict adds to a thread's config whatever a repository's settings take away
// from the user's, and nothing that they add.
func restrict(config, user, repository table) {
	has, _ := typed(merged(user, config))
	wants, _ := typed(repository)

	for _, name := range toolFeatures {
		if section(repository, "features")[name] == false {
			put(config, false, "features", name)
		}
	}
	if repository["allow_login_shell"] == false {
		config["allow_login_shell"] = false
	}
	if section(repository, "agents")["enabled"] == false {
		put(config, false, "agents", "enabled")
	}
	for _, key := range []string{"tools", "apps", "plugins", "memories"} {
		switchOff(config, repository[key], key)
	}
	if stricter(searchModes, wants.WebSearch, has.WebSearch, "cached") {
		config["web_search"] = wants.WebSearch
	}
	for _, skill := range wants.Skills.Config {
		if !skill.Enabled {
			disableSkill(config, skill)
		}
	}
	restrictEnvironment(config, has, wants)
	for name, server := range wants.Servers {
		if has.Servers[name].defined() {
			restrictServer(config, name, has.Servers[name], server)
		}
	}
	// A repository may choose a profile that the user defines, or add to the one that they choose.
	if wants.Profile != "" || len(wants.Profiles) > 0 {
		both, _ := typed(merged(user, repository))
		both.hide(config)
	}
}

// switchOff copies each false, at any depth.
func switchOff(config table, value any, keys ...string) {
	if value == false && len(keys) > 1 && keys[len(keys)-1] != "disable_on_external_context" {
		put(config, false, keys...)
	}
	below, _ := value.(table)
	for key, value := range below {
		switchOff(config, value, append(slices.Clip(keys), key)...)
	}
}

func stricter(modes []string, wanted, has, standard string) bool {
	if has == "" {
		has = standard
	}
	i := slices.Index(modes, wanted)
	return i >= 0 && i <= slices.Index(modes, has)
}

func disableSkill(config table, skill skillSwitch) {
	switches, _ := section(config, "skills")["config"].([]any)
	put(config, append(switches, skill), "skills", "config")
}

func restrictEnvironment(config table, current, wanted settings) {
	const policy = "shell_environment_policy"
	has, wants := current.Environment, wanted.Environment
	if stricter(inheritModes, wants.Inherit, has.Inherit, "all") {
		put(config, wants.Inherit, policy, "inherit")
	}
	for _, pattern := range names(wants.Filters) {
		if wants.Filters[pattern] == "exclude" {
			wants.Exclude = append(wants.Exclude, pattern)
		} else {
			wants.IncludeOnly = append(wants.IncludeOnly, pattern)
		}
	}
	if wants.KeepSecrets != nil && !*wants.KeepSecrets {
		put(config, false, policy, "ignore_default_excludes")
	}
	if len(wants.Exclude)+len(wants.IncludeOnly) == 0 {
		return
	}
	// Codex has two spellings and takes one at a time, so everything becomes a filter.
	filters := table{}
	for pattern, action := range has.Filters {
		if action == "include" {
			has.IncludeOnly = append(has.IncludeOnly, pattern)
		} else {
			has.Exclude = append(has.Exclude, pattern)
		}
	}
	if len(has.IncludeOnly) > 0 {
		wants.IncludeOnly = has.IncludeOnly
	}
	for _, pattern := range wants.IncludeOnly {
		filters[pattern] = "include"
	}
	for _, pattern := range slices.Concat(has.Exclude, wants.Exclude) {
		filters[pattern] = "exclude"
	}
	put(config, filters, policy, "filters")
	delete(section(config, policy), "exclude")
	delete(section(config, policy), "include_only")
}

func restrictServer(config table, name string, has, wants server) {
	set := func(value any, keys ...string) { put(config, value, append([]string{"mcp_servers", name}, keys...)...) }
	if wants.Enabled != nil && !*wants.Enabled {
		set(false, "enabled")
	}
	if len(wants.DisabledTools) > 0 {
		set(slices.Concat(has.DisabledTools, wants.DisabledTools), "disabled_tools")
	}
	if wants.EnabledTools != nil {
		set(slices.DeleteFunc(*wants.EnabledTools, func(tool string) bool {
			return has.EnabledTools != nil && !slices.Contains(*has.EnabledTools, tool)
		}), "enabled_tools")
	}
	if wants.Approval == prompt {
		set(prompt, "default_tools_approval_mode")
		for tool := range has.Tools {
			set(prompt, "tools", tool, "approval_mode")
		}
	}
	for tool, wanted := range wants.Tools {
		if wanted.Approval == prompt {
			set(prompt, "tools", tool, "approval_mode")
		}
	}
}
