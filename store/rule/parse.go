package rule

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"

	"operator/store/transcript"
)

const maxPattern = 1000

// KindOf returns the kind of rule that could match a call, or "" if none could.
func KindOf(call transcript.Call) Kind {
	switch {
	case call.MCP != "":
		return MCP
	case call.Action == transcript.ActionCommand:
		return Command
	case call.Action == transcript.ActionEdit:
		return Edit
	case call.Action == transcript.ActionFetch:
		return Fetch
	case call.Action == transcript.ActionRead:
		return Read
	}
	return ""
}

// String writes the rule as Parse reads it: "make test", "edit:src/", "fetch:go.dev", "mcp:docs/search" or "set:read-only".
func (r Rule) String() string {
	if r.Kind == Command {
		return r.Pattern
	}
	return string(r.Kind) + ":" + r.Pattern
}

var (
	hostPattern = regexp.MustCompile(`^(\*\.)?([a-z0-9_-]+(\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])(:\d+)?$`)
	mcpPattern  = regexp.MustCompile(`^[^/*]+(/[^*]+)?$`)
)

// Parse reads a rule as a person writes it. One that names no kind is of the usual kind.
func Parse(effect Effect, usual Kind, text string) (r Rule, err error) {
	r = Rule{Effect: effect, Kind: cmp.Or(usual, Command), Pattern: strings.TrimSpace(text)}
	if kind, rest, ok := strings.Cut(r.Pattern, ":"); ok && slices.Contains([]Kind{Command, Edit, Fetch, MCP, Read, Set}, Kind(strings.ToLower(kind))) {
		r.Kind, r.Pattern = Kind(strings.ToLower(kind)), strings.TrimSpace(rest)
	}
	switch {
	case effect != Allow && effect != Refuse:
		return r, fmt.Errorf("a rule's effect is allow or refuse, not %q", effect)
	case r.Pattern == "" || len(r.Pattern) > maxPattern || strings.ContainsFunc(r.Pattern, func(c rune) bool { return !unicode.IsPrint(c) }):
		return r, errors.New("a rule is one line of up to 1,000 visible characters")
	case r.Kind == Read:
		return r, errors.New("rules cover commands, edits, fetches and MCP tools; forbid reading in the agent's own settings")
	case r.Kind == Set && (effect != Allow || r.Pattern != ReadOnly):
		return r, errors.New("the one set is set:read-only, and it can only allow")
	case r.Pattern == "*" && effect == Allow:
		return r, errors.New("it would allow everything of its kind, which is what Auto-allow is for")
	case r.Pattern == "*":
	case r.Kind == Command:
		r.Pattern, err = commandPattern(effect, r.Pattern)
	case r.Kind == Edit:
		r.Pattern, err = pathPattern(effect, r.Pattern)
	case r.Kind == Fetch:
		if u, _ := url.Parse(r.Pattern); u != nil && u.Host != "" && strings.Trim(u.Path, "/") == "" {
			r.Pattern = u.Host
		}
		if r.Pattern = strings.ToLower(r.Pattern); !hostPattern.MatchString(r.Pattern) {
			err = errors.New("a fetch rule names a whole host, such as go.dev or *.example.com")
		}
	case r.Kind == MCP:
		if r.Pattern = strings.TrimSuffix(r.Pattern, "/*"); !mcpPattern.MatchString(r.Pattern) {
			err = errors.New("an MCP rule is SERVER or SERVER/TOOL")
		}
	}
	return r, err
}

func pathPattern(effect Effect, pattern string) (string, error) {
	cleaned := path.Clean(pattern)
	switch {
	case !doublestar.ValidatePattern(pattern):
		return "", errors.New("its brackets or braces are not closed")
	case slices.Contains(strings.Split(pattern, "/"), ".."):
		return "", errors.New("write its path without .., from the top of the project or from /")
	case effect == Allow && (cleaned == "~" || strings.Trim(cleaned, "/*") == "" && path.IsAbs(cleaned)):
		return "", errors.New("it would allow edits anywhere; name a folder")
	case strings.HasSuffix(pattern, "/") && cleaned != "/":
		cleaned += "/"
	}
	return cleaned, nil
}
