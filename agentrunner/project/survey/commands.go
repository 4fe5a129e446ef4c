package survey

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"mvdan.cc/sh/v3/syntax"

	"operator/agentrunner/driver"
	"operator/agentrunner/proc"
	"operator/agentrunner/textfile"
	"operator/store"
)

// ProjectFile holds a project's commands, by its path from the top of a workspace.
const ProjectFile = store.ProjectFile

const (
	projectFileKind = "project file"
	maxServices     = 20
)

var serviceName = regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,39}$`)

// Commands reads a workspace's project file, and returns the hash that trust would know it by. Without one, both are zero.
func Commands(ctx context.Context, root string) (c store.Commands, hash string, err error) {
	file, err := proc.LocalFiles{}.Read(ctx, path.Join(root, ProjectFile))
	if errors.Is(err, fs.ErrNotExist) {
		return c, "", nil
	} else if err == nil {
		c, err = parseCommands(textfile.Decode(file.Data))
	}
	if err != nil {
		err = fmt.Errorf("%s cannot be read: %w", ProjectFile, err)
	}
	sum := sha256.Sum256(file.Data)
	return c, hex.EncodeToString(sum[:]), err
}

func parseCommands(text string) (none store.Commands, err error) {
	var file struct {
		Setup, Check string
		Services     map[string]struct{ Run string }
	}
	err = toml.NewDecoder(strings.NewReader(text)).DisallowUnknownFields().Decode(&file)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		return none, fmt.Errorf("it has no key %q; the keys are setup, check and services.NAME.run", strings.Join(unknown.Errors[0].Key(), "."))
	} else if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		return none, fmt.Errorf("line %d: %w", line, err)
	} else if err != nil {
		return none, err
	} else if len(file.Services) > maxServices {
		return none, fmt.Errorf("it has more services than the limit of %d", maxServices)
	}
	c := store.Commands{Setup: strings.TrimSpace(file.Setup), Check: strings.TrimSpace(file.Check), Services: map[string]string{}}
	for name, service := range file.Services {
		if c.Services[name] = strings.TrimSpace(service.Run); !serviceName.MatchString(name) || c.Services[name] == "" {
			return none, fmt.Errorf("the service %q needs a name of up to 40 letters, digits, hyphens and underscores, and a command as run", name)
		}
	}
	return c, nil
}

func (s *surveyor) projectFile(ctx context.Context) {
	c, hash, err := Commands(ctx, s.Root)
	if hash == "" {
		return
	}
	file := driver.Part{Kind: projectFileKind, Name: ProjectFile, Files: []string{path.Join(s.Root, ProjectFile)}}
	var setup driver.Setup
	add := func(key, command string) {
		if command != "" {
			setup.Parts = append(setup.Parts, driver.Part{Kind: file.Kind, Name: file.Name + ": " + key, Files: file.Files, Commands: []string{command}})
		}
	}
	add("setup", c.Setup)
	add("check", c.Check)
	for _, service := range slices.Sorted(maps.Keys(c.Services)) {
		add("services."+service, c.Services[service])
	}
	if setup.Parts == nil {
		setup.Parts = []driver.Part{file}
	}
	if err != nil {
		setup.Problems = []string{err.Error()}
	}
	s.add("", s.Root, setup)
}

// Scripts surveys only the files of a workspace that a command of its project file would run.
func Scripts(root, command string) store.Survey {
	s := &surveyor{Workspace: driver.Workspace{Root: root, Checkout: root, Files: proc.LocalFiles{}}, bound: map[string]bool{}}
	s.bind(root, driver.Part{Kind: projectFileKind, Commands: []string{command}})
	return store.Survey{Root: root, Files: s.hashes()}
}

// inert are the programs that run none of the files they name. Those that are true print what is in them.
var inert = map[string]bool{"cat": true, "grep": true, "diff": true, "head": true, "tail": true,
	"test": false, "[": false, "ls": false, "wc": false, "cmp": false, "echo": false, "touch": false, "rm": false, "mkdir": false}

// withoutData leaves out the parts of a command that run no script, or
// "grep -q done notes.txt" would lapse the trust by the very work that it checks.
func withoutData(command string) string {
	file, err := syntax.NewParser().Parse(strings.NewReader(command), "")
	if err != nil {
		return command
	}
	var rest []string
	var visit func(stmt *syntax.Stmt)
	visit = func(stmt *syntax.Stmt) {
		printed := func() string {
			var text strings.Builder
			_ = syntax.NewPrinter().Print(&text, stmt)
			return text.String()
		}
		switch cmd := stmt.Cmd.(type) {
		case *syntax.BinaryCmd:
			if cmd.Op == syntax.AndStmt || cmd.Op == syntax.OrStmt {
				visit(cmd.X)
				visit(cmd.Y)
				return
			}
		case *syntax.CallExpr:
			if len(cmd.Args) > 0 && len(cmd.Assigns) == 0 && !strings.ContainsAny(printed(), "(`") {
				if prints, known := inert[cmd.Args[0].Lit()]; known && (!prints || len(stmt.Redirs) == 0) {
					return
				} else if cmd.Args[0].Lit() == "cp" && len(cmd.Args) > 2 { // what it writes is bound by what it reads
					cmd.Args = cmd.Args[:len(cmd.Args)-1]
				}
			}
		}
		stmt.Redirs = slices.DeleteFunc(stmt.Redirs, func(r *syntax.Redirect) bool {
			return (r.Op == syntax.RdrOut || r.Op == syntax.AppOut) && r.Word.Lit() != ""
		})
		rest = append(rest, printed())
	}
	for _, stmt := range file.Stmts {
		visit(stmt)
	}
	return strings.Join(rest, "\n")
}
