package codex

import (
	"cmp"
	"path"
	"strings"
)

// profile says what commands may do in Codex's sandbox.
type profile struct {
	Extends string
	// Filesystem has an access for each path, or a table of those for paths below it.
	Filesystem table
}

const (
	readOnlyProfile = ":read-only"
	// ownProfile is the profile that Operator makes of a repository's denials.
	ownProfile = "operator-denials"
)

// access returns what the chosen profile says of each path that it names, which is
// relative to the working directory unless it starts with / or ~. It is readOnly
// if it lets nothing in the working directory be written.
func (s settings) access() (paths map[string]string, readOnly bool) {
	name, filesystem := s.Profile, table{}
	for range len(s.Profiles) {
		if p, ok := s.Profiles[name]; ok {
			name, filesystem = p.Extends, merged(p.Filesystem, filesystem)
		}
	}
	paths = map[string]string{}
	for base, entry := range filesystem {
		below, ok := entry.(table)
		if !ok {
			below = table{".": entry}
		}
		if base == ":workspace_roots" || base == ":project_roots" {
			base = "."
		} else if !path.IsAbs(base) && !strings.HasPrefix(base, "~/") {
			continue
		}
		for name, access := range below {
			paths[path.Join(base, name)], _ = access.(string)
		}
	}
	if name == readOnlyProfile || s.SandboxMode == "read-only" {
		paths["."] = cmp.Or(paths["."], "read")
	}
	return paths, paths["."] != "" && paths["."] != "write"
}

func denies(access string) bool { return access == "deny" || access == "none" }

func relative(name string) bool { return !path.IsAbs(name) && !strings.HasPrefix(name, "~/") }

// hide adds to ownProfile the paths that the settings keep from commands. Only
// the sandbox can hide a file from any program, so the profile allows all else.
func (s settings) hide(config table) {
	paths, _ := s.access()
	for name, access := range paths {
		if !denies(access) {
			continue
		}
		keys := []string{"permissions", ownProfile, "filesystem", name}
		if relative(name) {
			keys = append(keys[:3], ":workspace_roots", name)
		}
		put(config, "deny", keys...)
		put(config, "write", "permissions", ownProfile, "filesystem", ":root")
		put(config, true, "permissions", ownProfile, "network", "enabled")
	}
}
