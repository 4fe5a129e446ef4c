package store

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"operator/store/transcript"
)

// Default names the agent's own model or effort, since an empty one keeps what the branch has.
const Default = "default"

// Switches are what a follow-up asks to differ from the turn before it.
type Switches struct {
	// Tool, if it is not the branch's, hands the conversation over to a new branch. It may be TOOL/MODEL.
	Tool          string
	Model, Effort string
	Plan          *bool
	// ListsOf, if set, is the branch whose lists Model and Effort were chosen from. They count for no other branch or tool.
	ListsOf string
}

// Settings are those of the branch's latest turn, but for a plan mode that has ended with the plan's approval.
func (b Branch) Settings() transcript.Settings {
	return transcript.Settings{Model: b.Model, Effort: b.Effort, Plan: b.Plan}
}

// NextSettings are those that a follow-up keeps, given the run's turns in flight. It goes ahead of those that are held.
func (b Branch) NextSettings(inFlight []Turn) transcript.Settings {
	for _, turn := range slices.Backward(inFlight) {
		if turn.BranchID == b.ID && turn.Waiting && !turn.Held {
			return turn.Settings
		}
	}
	return b.Settings()
}

// settingsFor returns the tool and settings of a follow-up on a branch.
func (tx *txn) settingsFor(run Run, branch Branch, n NewTurn) (tool string, now transcript.Settings, err error) {
	tool, model, _ := strings.Cut(strings.TrimSpace(n.Tool), "/")
	tool = CanonicalTool(cmp.Or(tool, branch.Tool))
	if n.ListsOf != "" && (n.ListsOf != branch.ID || tool != branch.Tool) {
		n.Model, n.Effort = "", ""
	}
	model = cmp.Or(strings.TrimSpace(n.Model), model)
	was, menu := branch.NextSettings(tx.turnsInFlight(run.ID)), branch.Menu
	if n.Delivery == DeliverNow { // it goes ahead of the queue
		was = branch.Settings()
	}
	if tool != branch.Tool { // the names of models and efforts mean nothing to another tool
		was, menu = transcript.Settings{Plan: was.Plan}, nil
	}
	now = transcript.Settings{Model: orDefault(cmp.Or(model, was.Model)), Effort: orDefault(cmp.Or(strings.TrimSpace(n.Effort), was.Effort)),
		Plan: *cmp.Or(n.Plan, &was.Plan)}
	if err := cmp.Or(checkLine("tool", tool, 100), checkModel(now.Model), checkEffort(now.Effort)); err != nil || tool == branch.Tool && now == was {
		return tool, now, err
	}
	var m Machine
	tx.get(&m, selectMachines+`WHERE name = $1`, run.Machine)
	if tool != branch.Tool && n.Pin == "" { // a command's own runner may have more tools
		handed := PreparedRun{NewRun: NewRun{Tool: tool}}
		if err := handed.Fit(m, Defaults{}); err != nil {
			return tool, now, err
		}
	}
	if now.Model != branch.Model || menu == nil { // each model has efforts of its own
		return tool, now, m.checkSettings(tool, now)
	}
	return tool, now, CheckOffered(tool, *menu, now)
}

func orDefault(name string) string {
	if name == Default {
		return ""
	}
	return name
}

func checkEffort(name string) error {
	if strings.HasPrefix(name, "-") {
		return Refuse(Invalid, "An effort cannot start with a hyphen.")
	}
	return checkLine("effort", name, 40)
}

// checkSettings refuses what a tool is known to lack before it has started.
func (m Machine) checkSettings(name string, s transcript.Settings) error {
	if tool, _ := m.Tool(name); tool.Plain() {
		return CheckOffered(name, transcript.Menu{}, s)
	}
	return nil
}

// Plain is true for a tool that is only given text, and so has no Menu.
func (t Tool) Plain() bool { return t.Protocol == "text" }

// CheckOffered refuses an effort or plan mode that a tool's menu lacks. A model may be one that it does not list.
func CheckOffered(tool string, menu transcript.Menu, s transcript.Settings) error {
	var efforts []string
	for _, effort := range menu.Efforts {
		efforts = append(efforts, effort.Name)
	}
	switch {
	case s.Plan && !menu.Plan:
		return Refuse(Invalid, "%s has no plan mode; switch that off, or choose another tool.", tool)
	case s.Effort == "" || slices.Contains(efforts, s.Effort):
		return nil
	case efforts == nil:
		return Refuse(Invalid, "%s has no choice of effort here; leave that at its default.", tool)
	}
	return Refuse(Invalid, "%s has no effort %q; it has %s.", tool, s.Effort, strings.Join(efforts, ", "))
}

// branchOff adds a branch that starts from another's conversation: a fork or, with another tool, a handover.
func (tx *txn) branchOff(parent Branch, tool string) string {
	others := tx.branches(parent.RunID)
	name := fmt.Sprintf("fork %d", len(others))
	if tool != parent.Tool {
		if name = tool; slices.ContainsFunc(others, func(b Branch) bool { return b.Name == tool }) {
			name = fmt.Sprintf("%s %d", tool, len(others))
		}
	}
	id := tx.addBranch(Branch{RunID: parent.RunID, Name: name, ParentID: parent.ID, Tool: tool})
	if tool != parent.Tool {
		tx.emit(transcript.Event{RunID: parent.RunID, BranchID: id, Item: id, Opens: true, Type: transcript.EventNotice,
			Body: transcript.Body{Text: "Handed over from " + parent.Tool + " to " + tool + ", which is given the transcript."}})
	}
	return id
}

// adoptSettings makes a prompt's settings its branch's, and that branch's agent the one that the run names.
func (tx *txn) adoptSettings(t Turn) {
	if t.Role == transcript.RolePrompt {
		tx.exec(`WITH b AS (UPDATE branches SET model = $3, effort = $4, plan = $5, model_used = CASE WHEN model = $3 THEN model_used ELSE '' END
			WHERE id = $2 RETURNING tool) UPDATE runs SET tool = b.tool, model = $3 FROM b WHERE id = $1 AND (runs.tool, model) <> (b.tool, $3)`,
			t.RunID, t.BranchID, t.Model, t.Effort, t.Plan)
	}
}

// handedOver returns the branches whose conversation was handed on to this one, and when it began.
func handedOver(branches []Branch, id string) (from []string, heir Branch) {
	find := func(id string) (b Branch) {
		if i := slices.IndexFunc(branches, func(b Branch) bool { return b.ID == id }); i >= 0 {
			b = branches[i]
		}
		return b
	}
	heir = find(id)
	for b := heir; b.ParentID != "" && find(b.ParentID).Tool != b.Tool; b = find(b.ParentID) {
		from = append(from, b.ParentID)
	}
	return from, heir
}

// withSettingsNow gives a turn its branch's settings, which lack a plan mode that an approval has ended.
func (tx *txn) withSettingsNow(t Turn) Turn {
	tx.get(&t.Settings, `SELECT model, effort, plan FROM branches WHERE id = $1`, t.BranchID)
	return t
}
