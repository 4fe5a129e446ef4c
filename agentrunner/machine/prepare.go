package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"operator/agentrunner/project/locate"
	"operator/agentrunner/project/playbook"
	"operator/agentrunner/sandbox"
	"operator/agentrunner/workspace/worktree"
	"operator/store"
)

// Prepare is the machine's store.Preparer: it fills in what needs the disk.
func (m *Machine) Prepare(ctx context.Context, checked store.CheckedRun) (store.PreparedRun, error) {
	return store.Preparer(m.prepareOne).WithAttempts(ctx, checked)
}

func (m *Machine) prepareOne(ctx context.Context, checked store.CheckedRun) (p store.PreparedRun, err error) {
	p.NewRun = checked.NewRun
	whole, err := m.Whole(ctx)
	if err != nil {
		return p, err
	}
	project := whole.DefaultDir
	if p.Host != "" {
		p.Dir = cmp.Or(p.Dir, m.Hosts[p.Host].Workdir, "~")
	} else {
		if p.Dir, err = m.CheckDir(absolute(project, p.Dir)); err != nil {
			return p, err
		}
		project, p.Prepared.Checkout = p.Dir, locate.Dir(p.Dir).Checkout
	}
	known, err := m.Store.ProjectAt(ctx, p.Place())
	if err != nil {
		return p, err
	}
	whole.DefaultTool = cmp.Or(known.Tool, whole.DefaultTool)
	if p.Kind.IsPlay() {
		if err := m.readPlaybook(&p, whole, project); err != nil {
			return p, store.Refuse(store.Invalid, "%v", err)
		}
	}
	if err := cmp.Or(p.Fit(whole, known.Defaults), store.CheckPath("working directory", p.Dir)); err != nil {
		return p, err
	}
	if err := m.checkNewRun(ctx, p); err != nil {
		return p, err
	}
	if tool, err := m.Tool(p.Tool); err == nil {
		p.Prepared.Ungated = !tool.Gated()
	}
	if p.SaveDir != "" {
		p.SaveDir = absolute(project, p.SaveDir)
		if p.Permissions == store.ModeSandbox {
			if sandbox.Astray(m.StateDir, p.SaveDir) {
				return p, store.Refuse(store.Invalid, "%s is a link out of a workspace in which a sandbox has worked; save elsewhere.", p.SaveDir)
			}
			p.SaveDir = sandbox.RealPath(p.SaveDir) // from now on no link is followed to it
		}
		if err := checkWritable(p.SaveDir); err != nil {
			return p, store.Refuse(store.Invalid, "%s cannot be used as a folder to save in: %v.", p.SaveDir, err)
		}
	}
	if p.Worktree {
		name := strings.TrimPrefix(store.NewID("wt"), "wt_")[:10]
		tree, err := worktree.Plan(ctx, p.Dir, filepath.Join(m.StateDir, "worktrees", name), worktree.Name(ctx, p.Dir, cmp.Or(p.Title, p.Prompt, p.Playbook), name[:5]))
		if err == nil && p.Base != "" {
			tree, err = tree.From(ctx, p.Base)
		}
		if err != nil {
			return p, store.Refuse(store.Invalid, "%v", err)
		}
		p.Prepared.Tree = new(store.Tree(tree))
	}
	return p, nil
}

func (m *Machine) readPlaybook(p *store.PreparedRun, whole store.Machine, project string) error {
	book, err := playbook.Load(project, m.playbookDir(), p.Playbook)
	if err != nil {
		return err
	}
	p.Prepared.Warnings = book.Warnings
	goal, steps, err := book.Render(p.Prompt, p.Args)
	if err != nil {
		return err
	}
	for _, step := range steps {
		if _, known := whole.Tool(step.Tool); !known && step.Tool != "" {
			_, err := m.Tool(step.Tool)
			return cmp.Or(err, fmt.Errorf("the tool %q is not available on %s", step.Tool, m.Name))
		}
	}
	tool, model := splitModel(book.Model, whole)
	if match := withEffort.FindStringSubmatch(tool + "/" + model); match != nil {
		model = match[1] + match[2]
		p.Prepared.Warnings = append(p.Prepared.Warnings, fmt.Sprintf("The playbook's model %s is taken as %s, without its effort.", book.Model, model))
	}
	return p.UsePlaybook(goal, steps, book.MaxOps, tool, model)
}

// Playbooks written for other programs have other names for the built-in tools,
// and may end a model with an effort, as in claude/opus-4-7-high.
var (
	toolNames  = map[string]string{"claude_code": "claude", "gemini-cli": "gemini", "gemini_cli": "gemini", "gemini-code": "gemini", "gemini_code": "gemini"}
	withEffort = regexp.MustCompile(`^(?:claude/((?:claude-)?(?:opus|sonnet|haiku)[-\d.]*)|codex/(gpt-\d.*))-(?:low|medium|high|xhigh)$`)
)

// splitModel reads a playbook's model, which is TOOL, TOOL/MODEL or MODEL.
func splitModel(text string, whole store.Machine) (tool, model string) {
	name, model, _ := strings.Cut(text, "/")
	for _, name := range []string{name, strings.ToLower(name), toolNames[strings.ToLower(name)]} {
		if tool, known := whole.Tool(name); known {
			return tool.Name, model
		}
	}
	return whole.DefaultTool, text
}

// CheckDir returns the real path of a working directory that exists, so that
// one project is not two under different names.
func (m *Machine) CheckDir(dir string) (string, error) {
	dir = absolute(m.DefaultDir, dir)
	switch info, err := os.Stat(dir); {
	case errors.Is(err, fs.ErrNotExist):
		return dir, store.Refuse(store.Invalid, "The working directory %s does not exist on %s.", dir, m.Name)
	case err != nil:
		return dir, store.Refuse(store.Invalid, "The working directory cannot be used: %v.", err)
	case sandbox.Astray(m.StateDir, dir):
		return dir, store.Refuse(store.Invalid, "The working directory %s is a link out of a workspace in which a sandbox has worked. Remove the link, or name the folder that it leads to.", dir)
	case !info.IsDir():
		return dir, store.Refuse(store.Invalid, "The working directory %s is a file.", dir)
	}
	return filepath.EvalSymlinks(dir)
}

// absolute resolves a path that may start with ~ or be relative to base.
func absolute(base, path string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return filepath.Join(home, path[1:])
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}

// checkWritable tries to write in dir or, if that does not exist yet, where it would be made.
func checkWritable(dir string) error {
	for _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist); _, err = os.Stat(dir) {
		dir = filepath.Dir(dir)
	}
	probe, err := os.MkdirTemp(dir, ".operator-")
	if err != nil {
		return errors.Unwrap(err)
	}
	return os.Remove(probe)
}
