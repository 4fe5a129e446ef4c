package store

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"operator/store/plan"
	"operator/store/transcript"
)

// NewRun asks for a run. Empty fields take its project's defaults, or its machine's. On its way to
// being created it becomes a CheckedRun and then a PreparedRun, each of them once.
type NewRun struct {
	Kind Kind `json:"kind"`
	// Prompt is the first instruction, a flow's goal, or the input to a playbook.
	Prompt      string `json:"prompt"`
	Title       string `json:"title,omitempty"`
	Tool        string `json:"tool,omitempty"`
	Model       string `json:"model,omitempty"`
	Effort      string `json:"effort,omitempty"`
	Plan        bool   `json:"plan,omitempty"`
	Dir         string `json:"cwd,omitempty"`
	Host        string `json:"host,omitempty"`
	Machine     string `json:"machine,omitempty"`
	Permissions Mode   `json:"permissions,omitempty"`
	// Key makes the submission idempotent.
	Key string `json:"key,omitempty"`
	// Timeout limits an agent's turn, or a whole flow. Zero is no limit.
	Timeout  time.Duration `json:"timeout,omitempty"`
	Worktree bool          `json:"worktree,omitempty"`
	// Base is the git branch, tag or commit that the worktree starts from, in place of the checkout's HEAD.
	Base string `json:"base,omitempty"`
	Terms

	MaxOps        int               `json:"max_ops,omitempty"`
	MaxConcurrent int               `json:"max_concurrent,omitempty"`
	DryRun        bool              `json:"dry_run,omitempty"`
	SaveDir       string            `json:"save,omitempty"`
	Playbook      string            `json:"playbook,omitempty"`
	Args          map[string]string `json:"args,omitempty"`
	Show          string            `json:"show,omitempty"`

	// Expand has the agent honour a /command and @files in Prompt. Only a person may ask it, for what they typed.
	Expand bool `json:"expand,omitempty"`
	// Viewing is the id of the run whose page the sender had beside the dock.
	Viewing     string   `json:"-"`
	Attachments []Upload `json:"-"`
	// StartedBy is the run whose agent asked for this one, which then spends that run's budgets too.
	StartedBy string `json:"-"`
	// Pin is the id of a command's own runner, which alone will take the run's turns.
	Pin string `json:"-"`
	// Lasting leaves the agent's session open after the turn, as a page asks for. A dock conversation's always stays open.
	Lasting bool `json:"-"`
}

// CheckedRun is a NewRun that has passed every check that needs no machine.
type CheckedRun struct{ NewRun }

var machinePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// CheckMachine refuses a name that cannot be a machine's.
func CheckMachine(name string) error {
	if !machinePattern.MatchString(name) {
		return Refuse(Invalid, "A machine's name is up to 64 letters, digits, dots, hyphens and underscores, not %q.", name)
	}
	return nil
}

// Check returns n with the defaults that need no machine, or says what is wrong with it.
func (n NewRun) Check() (checked CheckedRun, err error) {
	for _, field := range []*string{&n.Tool, &n.Model, &n.Effort, &n.Dir, &n.Host, &n.Machine, &n.Playbook, &n.Show, &n.SaveDir, &n.Base} {
		*field = strings.TrimSpace(*field)
	}
	if tool, model, ok := strings.Cut(n.Tool, "/"); ok && n.Model == "" {
		n.Tool, n.Model = tool, model
	}
	n.Effort = orDefault(n.Effort)
	n.Kind, n.Machine = cmp.Or(n.Kind, KindAgent), cmp.Or(n.Machine, DefaultMachine)
	if n.Kind == KindFlow && n.Playbook != "" {
		n.Kind = KindPlay
	}
	if n.Kind == KindPlay && n.Show != "" {
		n.Kind = KindShowPlay
	}
	if _, err = ParseMode(string(n.Permissions)); err != nil {
		return checked, err
	}
	if n.Terms, err = n.With(n.Typed()); err != nil {
		return checked, err
	}
	if err = n.checkAttempts(); err != nil {
		return checked, err
	}
	if !n.Kind.IsPlay() || strings.TrimSpace(n.Prompt) != "" {
		if n.Prompt, err = checkText("prompt", n.Prompt); err != nil {
			return checked, err
		}
	}
	switch {
	case !slices.Contains(Kinds, n.Kind):
		return checked, Refuse(Invalid, "The kind must be agent, operator, flow or play, not %q.", n.Kind)
	case n.Kind.IsPlay() && n.Playbook == "":
		return checked, Refuse(Invalid, "A play needs the name of a playbook.")
	case n.Kind == KindShowPlay && n.Show == "":
		return checked, Refuse(Invalid, "A show-play needs the name of its show.")
	case !n.Kind.IsFlow() && (n.MaxOps != 0 || n.MaxConcurrent != 0 || n.DryRun || n.SaveDir != "" || n.Playbook != ""):
		return checked, Refuse(Invalid, "max_ops, max_concurrent, dry_run, save and playbook need the kind flow or play.")
	case n.Kind.IsFlow() && (n.Effort != "" || n.Plan || n.Expand):
		return checked, Refuse(Invalid, "effort, plan and expand are for one agent, not for a flow or play. To only plan a flow, use dry_run.")
	case n.Kind.IsFlow() && len(n.Attachments) > 0:
		return checked, Refuse(Invalid, "Attachments are for one agent, not for a flow or play. Put the file in the project, and name it in the goal.")
	case n.MaxOps < 0 || n.MaxOps > plan.MaxOps:
		return checked, Refuse(Invalid, "The most ops in a plan must be from 1 to the limit of %d.", plan.MaxOps)
	case n.MaxConcurrent < 0 || n.MaxConcurrent > plan.MaxOps:
		return checked, Refuse(Invalid, "The most ops at once must be from 1 to %d.", plan.MaxOps)
	case n.Timeout < 0:
		return checked, Refuse(Invalid, "The timeout cannot be negative.")
	case n.Base != "" && !n.Worktree:
		return checked, Refuse(Invalid, "A base is where a worktree starts; ask for a worktree too, or leave it out.")
	case n.Worktree && n.Host != "":
		return checked, Refuse(Invalid, "Worktrees are not offered over SSH; start a runner on %s to get them.", n.Host)
	}
	return CheckedRun{n}, cmp.Or(CheckMachine(n.Machine), checkLine("title", n.Title, maxTitle), checkLine("key", n.Key, maxKey),
		checkLine("tool", n.Tool, 100), checkModel(n.Model), checkEffort(n.Effort), checkLine("host", n.Host, 100),
		checkLine("playbook", n.Playbook, 100), checkLine("show", n.Show, 100), checkLine("base", n.Base, 1024), checkCheck(n.CheckCommand, n.Host),
		checkUploads(n.Attachments), CheckPath("working directory", n.Dir), CheckPath("folder to save in", n.SaveDir))
}

// Settings are those of the run's first turn.
func (n NewRun) Settings() transcript.Settings {
	return transcript.Settings{Model: orDefault(n.Model), Effort: n.Effort, Plan: n.Plan}
}

func checkModel(name string) error {
	if strings.HasPrefix(name, "-") {
		return Refuse(Invalid, "A model's name cannot start with a hyphen.")
	}
	return checkLine("model", name, 200)
}

// CheckPath refuses a path that cannot be stored and shown.
func CheckPath(what, path string) error { return checkLine(what, path, 4096) }
