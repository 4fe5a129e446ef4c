package acp

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"regexp"

	"operator/agentrunner/driver"
)

// Opencode surveys the plugins that a repository holds for opencode. No switch keeps
// it from running those, so it is started beside them only in a trusted project.
var Opencode driver.Surveyor = opencode{}

// pluginKey errs on the safe side: it finds the key in a comment too, and any escape that could spell it.
var pluginKey = regexp.MustCompile(`"(plugin|reference)s?"|\\u00[67]`)

func opencodeFiles(dir string) []string {
	return []string{path.Join(dir, "opencode.json"), path.Join(dir, "opencode.jsonc")}
}

// Survey implements driver.Surveyor.
func (opencode) Survey(ctx context.Context, w driver.Workspace, folder string) (setup driver.Setup) {
	add := func(name, exception string, files ...string) {
		setup.Parts = append(setup.Parts, driver.Part{Kind: driver.PartHook, Name: name, Files: files, Exception: exception})
	}
	own := path.Join(folder, ".opencode")
	for _, name := range append(opencodeFiles(folder), opencodeFiles(own)...) {
		if file, err := w.Files.Read(ctx, name); err != nil && !errors.Is(err, fs.ErrNotExist) || pluginKey.Match(file.Data) {
			add(path.Base(name), "opencode installs and runs the plugins that it lists, and fetches its references. Their own code is not covered by trust.", name)
		}
	}
	for _, name := range []string{"plugin", "plugins"} {
		if files, err := w.Files.List(ctx, path.Join(own, name)); len(files) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
			add(".opencode/"+name, "opencode runs these files when it starts.", files...)
		}
	}
	return setup
}
