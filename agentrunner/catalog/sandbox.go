package catalog

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

// Needs are what a tool's config says that it needs inside a sandbox.
type Needs struct {
	Hosts     []string `json:"hosts"`
	Variables []string `json:"variables"`
	Read      []string `json:"read"`
	Write     []string `json:"write"`
	// Program is where the tool's program is now, and Files are those that its commands name.
	Program string   `json:"-"`
	Files   []string `json:"-"`
}

var variableUse = regexp.MustCompile(`\$\{?([A-Za-z_]\w*)`)

// Needs returns the config's sandbox section, with the variables and files that its commands name.
func (t *Tool) Needs() Needs {
	n := t.config.Sandbox
	n.Program, _ = t.lookUp()
	for _, template := range []string{t.config.Template, t.config.ResumeTemplate} {
		for _, use := range variableUse.FindAllStringSubmatch(template, -1) {
			n.Variables = append(slices.Clip(n.Variables), use[1])
		}
		for _, word := range slices.Concat(commands(template)...) {
			path := expandHome(word.text)
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && filepath.IsAbs(path) {
				n.Files = append(n.Files, path)
			}
		}
	}
	return n
}
