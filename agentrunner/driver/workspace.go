package driver

import (
	"context"
	"path"
	"slices"
	"strings"

	"operator/store/rule"
)

// Workspace is the files that a turn works on. Its paths are absolute and
// without links, on the host where the agent runs.
type Workspace struct {
	// Root is the top of the checkout or worktree or, outside git, the working directory.
	Root string
	// Checkout is the top of the project's own checkout, which has the local files
	// that git ignores. It differs from Root in a worktree.
	Checkout string
	// Trusted is true if a person has trusted the project as this workspace has it now.
	Trusted bool
	Files   Files
}

// Holds reports whether a path without links is inside the workspace or the checkout.
func (w Workspace) Holds(real string) bool { return within(w.Root, real) || within(w.Checkout, real) }

// Folders returns Root and each folder below it on the way to dir, which is the last.
func (w Workspace) Folders(dir string) (folders []string) {
	for ; dir != w.Root && dir != path.Dir(dir) && within(w.Root, dir); dir = path.Dir(dir) {
		folders = append(folders, dir)
	}
	folders = append(folders, w.Root)
	slices.Reverse(folders)
	return folders
}

// InCheckout returns the checkout's counterpart of a path in the workspace.
func (w Workspace) InCheckout(name string) string {
	return path.Join(w.Checkout, strings.TrimPrefix(name, w.Root))
}

func within(dir, name string) bool {
	return strings.HasPrefix(name+"/", strings.TrimSuffix(dir, "/")+"/")
}

// Files reads settings and instructions on the host where the agent runs, by
// absolute paths. It follows links, and says where they led: what reaches a model
// from an untrusted project must first pass Workspace.Holds.
type Files interface {
	// Read returns a regular file of up to 1 MiB. A missing one is fs.ErrNotExist.
	Read(ctx context.Context, path string) (File, error)
	// List returns the paths of the files below a folder, at any depth and in order. A missing folder has none.
	List(ctx context.Context, dir string) ([]string, error)
}

// File is a file as it was read.
type File struct {
	// Real is its path without links.
	Real string
	Data []byte
}

// Surveyor is a Driver that knows what a repository can hold for its agent.
type Surveyor interface {
	// Survey reads what one folder of a workspace holds, and runs none of it.
	Survey(ctx context.Context, w Workspace, folder string) Setup
}

// Setup is what a folder holds for one agent, besides instructions.
type Setup struct {
	// Parts load only in a trusted project.
	Parts []Part
	// Limits are its deny and ask rules, which always apply, and Offers its allow
	// rules, which a person may adopt. Their paths are relative to the workspace's root.
	Limits, Offers []rule.Rule
	// Problems name the files that could not be read or understood, and why.
	Problems []string
}

// PartKind is a sort of Part, as people call it.
type PartKind string

// The kinds of part. PartSettings is whatever else in a settings file takes effect, such as its environment.
const (
	PartSettings PartKind = "settings"
	PartHook     PartKind = "hook"
	PartMCP      PartKind = "MCP server"
	PartSkill    PartKind = "skill"
	PartCommand  PartKind = "command"
	PartSubagent PartKind = "subagent"
)

// Part is something of a repository's that an agent loads and may run.
type Part struct {
	Kind PartKind
	Name string
	// Files are all the files that it consists of. Trust is bound to their content.
	Files []string
	// Commands are what it would run with no card, as shell command lines. A server that is reached by URL has that.
	Commands []string
	// Exception says, in a sentence, what it can do without Operator's decision, other than running Commands.
	Exception string
	// Shared is true if the agent also loads the checkout's copy when it works in a worktree.
	Shared bool
}
