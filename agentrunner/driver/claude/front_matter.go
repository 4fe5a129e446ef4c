package claude

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/token"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/agentrunner/textfile"
)

var (
	frontMatterPattern = regexp.MustCompile(`(?s)\A---\s*\n(.*?)\n---(.*)`)
	// declares finds the keys that matter, or an escape that could spell one.
	declares = regexp.MustCompile(`hooks|mcpServers|isolation|\\[xuU\n]`)
	// prose finds the lines that are often not valid YAML, which the CLI forgives.
	prose = regexp.MustCompile(`(?m)^(description: +[^\s"'|>&].*: .*|argument-hint: +\[.*)$`)
)

// frontMatter returns a Markdown file's front matter and the rest, if it may declare something that runs.
func frontMatter(text string) (object fields, body string, err error) {
	match := frontMatterPattern.FindStringSubmatch(textfile.PlainLines(text))
	if match == nil || !declares.MatchString(match[1]) {
		return nil, "", nil
	}
	text = prose.ReplaceAllStringFunc(match[1], func(line string) string {
		key, value, _ := strings.Cut(line, ":")
		return key + ": '" + strings.ReplaceAll(strings.TrimSpace(value), "'", "''") + "'"
	})
	if slices.ContainsFunc(lexer.Tokenize(text), func(t *token.Token) bool { return t.Type == token.AliasType }) {
		return nil, "", errors.New("aliases can expand without limit")
	}
	data, err := yaml.YAMLToJSON([]byte(text))
	if err == nil {
		err = json.Unmarshal(data, &object)
	}
	return object, strings.TrimSpace(match[2]), err
}

// subagents returns the definitions of a trusted project's subagents that have hooks or servers,
// which the CLI drops unless it trusts the folder too. approves is true if a hook of the project's answers requests.
func subagents(ctx context.Context, w driver.Workspace, dir string) (all map[string]fields, approves bool) {
	all = map[string]fields{}
	for _, folder := range w.Folders(dir) {
		s := surveyOf(ctx, w, folder)
		approves = approves || s.approves
		for _, agent := range s.subagents {
			for _, key := range []string{"tools", "disallowedTools", "skills"} {
				if list := agent.text(key); list != "" {
					agent[key] = wire.JSON(listItem.FindAllString(list, -1))
				}
			}
			all[agent.text("name")] = agent
		}
	}
	return all, approves || w.Checkout != w.Root && surveyOf(ctx, w, w.Checkout).approves
}

// listItem is one of "Read, Agent(a, b)".
var listItem = regexp.MustCompile(`[^\s,(]+(\([^)]*\))?`)
