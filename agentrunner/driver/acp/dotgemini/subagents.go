package dotgemini

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml"
)

// Subagent is one that a Markdown file defines.
type Subagent struct {
	Name string

	file, hash string
	commands   []string
}

var frontMatter = regexp.MustCompile(`(?s)^---\r?\n(.*?)\r?\n---`)

// Subagents reads the folder's subagents.
func (f *Folder) Subagents(ctx context.Context) (agents []Subagent) {
	for _, file := range f.below("agents") {
		if !strings.EqualFold(path.Dir(file), f.in("agents")) || path.Ext(file) != ".md" || strings.HasPrefix(path.Base(file), "_") {
			continue
		}
		text, _ := f.read(ctx, file)
		var data []byte
		if match := frontMatter.FindStringSubmatch(text); match != nil {
			var err error
			if data, err = yaml.YAMLToJSON([]byte(match[1])); err != nil {
				f.problem(file, err)
			}
		}
		// A file may hold a list of remote agents.
		definitions := decode[[]Settings](data)
		if len(definitions) == 0 {
			definitions = []Settings{decode[Settings](data)}
		}
		for _, d := range definitions {
			agent := Subagent{Name: cmp.Or(d.Text("name"), path.Base(file)), file: file, hash: fmt.Sprintf("%x", sha256.Sum256([]byte(text)))}
			for _, name := range d.Object("mcp_servers").keys() {
				agent.commands = append(agent.commands, serverCommands(d.Object("mcp_servers", name))...)
			}
			agent.commands = append(agent.commands, d.List("agent_card_url")...)
			for _, key := range d.Object("auth").keys() {
				if command, ok := strings.CutPrefix(d.Object("auth").Text(key), "!"); ok {
					agent.commands = append(agent.commands, command)
				}
			}
			agents = append(agents, agent)
		}
	}
	return agents
}
