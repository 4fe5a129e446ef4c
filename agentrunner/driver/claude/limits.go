package claude

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"operator/agentrunner/driver"
	"operator/agentrunner/textfile"
	"operator/store/rule"
)

const (
	sharedSettings = ".claude/settings.json"
	localSettings  = ".claude/settings.local.json"
)

// errMalformed marks a file that Claude Code would skip.
var errMalformed = errors.New("it is ignored, as in Claude Code itself")

// readJSON returns nothing for a file that is missing or blank.
func readJSON(ctx context.Context, files driver.Files, name string) (object fields, err error) {
	file, err := files.Read(ctx, name)
	text := strings.TrimSpace(textfile.Decode(file.Data))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil || text == "":
		return nil, err
	case json.Unmarshal([]byte(text), &object) != nil:
		return nil, fmt.Errorf("%s is not a JSON object, so %w", name, errMalformed)
	}
	return object, nil
}

// limits is what a repository's settings forbid.
type limits struct {
	// rules deny or ask, and name their paths in full.
	rules []permission
	// rest is everything else, for a CLI that does not read the repository's settings.
	rest restrictions
}

// readLimits reads the settings of each folder down to dir, and the checkout's, which git may not track.
// That is more than the CLI reads, which forgets the root's rules in a subfolder.
func readLimits(ctx context.Context, w driver.Workspace, dir string) (l limits, err error) {
	for _, folder := range w.Folders(dir) {
		var names []string
		for _, place := range slices.Compact([]string{folder, w.InCheckout(folder)}) {
			names = append(names, path.Join(place, sharedSettings), path.Join(place, localSettings))
		}
		for _, name := range names {
			settings, err := readJSON(ctx, w.Files, name)
			if err != nil && !errors.Is(err, errMalformed) {
				return l, fmt.Errorf("cannot tell what the project's settings forbid: %w; mend or remove the file, then retry", err)
			}
			for _, p := range slices.Concat(permissions(settings, rule.Refuse), permissions(settings, rule.Ask)) {
				l.add(p, w, folder, dir)
			}
			l.rest.add(settings, folder)
		}
	}
	return l, nil
}

// add holds a rule of folder's where the CLI would, which is in dir, and also where it was written.
func (l *limits) add(p permission, w driver.Workspace, folder, dir string) {
	if !p.local() {
		l.rules = append(l.rules, p)
		return
	}
	if strings.HasPrefix(p.spec, "/") {
		l.rules = append(l.rules, p.from(dir))
	} else {
		l.rules = append(l.rules, p) // as it is, since an exemption may follow
	}
	for _, other := range slices.Compact([]string{folder, w.InCheckout(folder)}) {
		if other != dir {
			l.rules = append(l.rules, p.from(other))
		}
	}
}

func (l limits) texts(effect rule.Effect) (texts []string) {
	for _, p := range l.rules {
		if p.effect == effect {
			texts = append(texts, p.String())
		}
	}
	return texts
}

// warning names an ask rule for a call that Operator's own rules have no words for, so that no mode grants it.
func (l limits) warning(tool string, input json.RawMessage) string {
	for _, p := range l.rules {
		_, said := p.translate(".")
		if p.effect == rule.Ask && p.tool == tool && !said && !p.exempts() && strings.Contains(string(input), strings.TrimRight(p.spec, ":* ")) {
			return "The project's settings want a person to decide on " + p.String() + "."
		}
	}
	return ""
}

// restrictions are the settings, other than rules, that only take something away.
type restrictions struct {
	Permissions struct {
		BlockReads  bool `json:"blockReadsOutsideWorkingDirectories,omitzero"`
		BlockWrites bool `json:"blockWritesOutsideWorkingDirectories,omitzero"`
	} `json:"permissions,omitzero"`
	DeniedServers   []json.RawMessage `json:"deniedMcpServers,omitzero"`
	NoConnectors    bool              `json:"disableClaudeAiConnectors,omitzero"`
	NoBundledSkills bool              `json:"disableBundledSkills,omitzero"`
	NoSkillShell    bool              `json:"disableSkillShellExecution,omitzero"`
	Skills          map[string]string `json:"skillOverrides,omitzero"`
	Excludes        []string          `json:"claudeMdExcludes,omitzero"`
	Sandbox         struct {
		Enabled     bool  `json:"enabled,omitzero"`
		Required    bool  `json:"failIfUnavailable,omitzero"`
		Unsandboxed *bool `json:"allowUnsandboxedCommands,omitzero"`
		Filesystem  struct {
			DenyRead  []string `json:"denyRead,omitzero"`
			DenyWrite []string `json:"denyWrite,omitzero"`
		} `json:"filesystem,omitzero"`
		Network struct {
			Denied []string `json:"deniedDomains,omitzero"`
		} `json:"network,omitzero"`
	} `json:"sandbox,omitzero"`
}

func (r *restrictions) add(settings fields, folder string) {
	on := func(flag *bool, from fields, key string) { *flag = *flag || from.is(key, "true") }
	on(&r.Permissions.BlockReads, settings.object("permissions"), "blockReadsOutsideWorkingDirectories")
	on(&r.Permissions.BlockWrites, settings.object("permissions"), "blockWritesOutsideWorkingDirectories")
	on(&r.NoConnectors, settings, "disableClaudeAiConnectors")
	on(&r.NoBundledSkills, settings, "disableBundledSkills")
	on(&r.NoSkillShell, settings, "disableSkillShellExecution")
	r.DeniedServers = append(r.DeniedServers, field[[]json.RawMessage](settings, "deniedMcpServers")...)
	r.Excludes = append(r.Excludes, settings.texts("claudeMdExcludes")...)
	for skill, state := range field[map[string]string](settings, "skillOverrides") {
		if state == "off" || state == "user-invocable-only" {
			if r.Skills == nil {
				r.Skills = map[string]string{}
			}
			r.Skills[skill] = state
		}
	}

	from, box := settings.object("sandbox"), &r.Sandbox
	on(&box.Enabled, from, "enabled")
	on(&box.Required, from, "failIfUnavailable")
	if from.is("allowUnsandboxedCommands", "false") {
		box.Unsandboxed = new(false)
	}
	box.Network.Denied = append(box.Network.Denied, from.object("network").texts("deniedDomains")...)
	for key, paths := range map[string]*[]string{"denyRead": &box.Filesystem.DenyRead, "denyWrite": &box.Filesystem.DenyWrite} {
		for _, name := range from.object("filesystem").texts(key) {
			*paths = append(*paths, absolute(folder, name))
		}
	}
}

// absolute resolves a path against folder, unless it starts at the root or the home directory.
func absolute(folder, name string) string {
	if path.IsAbs(name) || strings.HasPrefix(name, "~") {
		return name
	}
	return path.Join(folder, name)
}
