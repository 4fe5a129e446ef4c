package mcptools

import (
	"cmp"
	"context"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"operator/store"
	"operator/store/plan"
	"operator/store/transcript"
)

// maxTranscript keeps a page of a run within what agents accept from a tool.
const maxTranscript = 60 << 10

type listInput struct {
	Status  string `json:"status,omitempty" jsonschema:"awaiting_input, running, queued, paused, completed, failed, cancelled, timed_out or interrupted"`
	Kind    string `json:"kind,omitempty" jsonschema:"operator, agent, flow, play, show-play or ticket"`
	Project string `json:"project,omitempty" jsonschema:"an absolute path; only the runs in this folder or below it"`
	After   string `json:"after,omitempty" jsonschema:"the next value of the previous page"`
}

type searchInput struct {
	Query string `json:"query" jsonschema:"words to find in titles, folders and transcripts, or the start of an id"`
	listInput
}

type runList struct {
	Runs []store.Row `json:"runs"`
	Next string      `json:"next,omitempty"`
}

type runInput struct {
	Run string `json:"run" jsonschema:"the id of a run, branch or turn"`
}

type readInput struct {
	runInput
	Before int64 `json:"before,omitempty" jsonschema:"the older value of a later page"`
}

type runDetail struct {
	store.Run
	Branches   []store.Branch `json:"branches"`
	WaitingFor []string       `json:"waiting_for,omitempty"`
	Flow       *store.Flow    `json:"flow,omitempty"`
	Transcript string         `json:"transcript"`
	Older      int64          `json:"older,omitempty"`
}

type startInput struct {
	Prompt      string `json:"prompt" jsonschema:"the whole task: the new agent knows nothing of this conversation"`
	Tool        string `json:"tool,omitempty" jsonschema:"the agent CLI, such as claude, codex or gemini; by default this conversation's"`
	Model       string `json:"model,omitempty"`
	Dir         string `json:"cwd,omitempty" jsonschema:"an absolute path; by default this conversation's"`
	Permissions string `json:"permissions,omitempty" jsonschema:"ask, edits, sandbox or all; by default ask or, from a sandbox, sandbox"`
	Worktree    bool   `json:"worktree,omitempty" jsonschema:"work in a git worktree of its own, for review"`
}

type flowInput struct {
	startInput
	Playbook string `json:"playbook,omitempty" jsonschema:"a playbook to run with the prompt as its input"`
	MaxOps   int    `json:"max_ops,omitempty"`
}

type followUpInput struct {
	runInput
	Prompt      string `json:"prompt"`
	Permissions string `json:"permissions,omitempty" jsonschema:"ask, edits, sandbox or all; by default ask or, from a sandbox, sandbox"`
}

func (s *Server) addRunTools(server *mcp.Server) {
	add(s, server, "list_runs", "List Operator's runs, those that need the user first, 20 a page. There are more while next is set.",
		func(ctx context.Context, u use, in listInput) (runList, error) {
			return s.list(ctx, u, searchInput{listInput: in})
		})
	add(s, server, "search_runs", "Search the titles, folders, ids and transcripts of Operator's runs.",
		func(ctx context.Context, u use, in searchInput) (runList, error) { return s.list(ctx, u, in) })
	add(s, server, "read_run", "Read a run's status and the latest part of its transcript.", s.read)
	add(s, server, "start_agent", "Start another agent on a task, once the user allows it. Returns its run at once.",
		func(ctx context.Context, u use, in startInput) (store.Submission, error) {
			return s.start(ctx, u, in.newRun(u, store.KindAgent))
		})
	add(s, server, "start_flow", "Start a flow, which plans a task and shares it among several agents, once the user allows it.",
		func(ctx context.Context, u use, in flowInput) (store.Submission, error) {
			return s.start(ctx, u, in.newRun(u, store.KindFlow))
		})
	add(s, server, "follow_up", "Send a further instruction to a run's agent, once the user allows it.", s.followUp)
	add(s, server, "stop_run", "Stop a run, once the user allows it.", s.stop)
}

func (s *Server) list(ctx context.Context, u use, in searchInput) (runList, error) {
	var only string
	if u.Confined {
		only = u.Run.ProjectID
	}
	fleet, err := s.store.Fleet(ctx, store.Filter{Status: store.Status(in.Status), Kind: store.Kind(in.Kind), Project: in.Project,
		ProjectID: only, Query: in.Query, After: in.After, Limit: 20})
	return runList{Runs: fleet.Rows, Next: fleet.Next}, err
}

func (s *Server) read(ctx context.Context, u use, in readInput) (detail runDetail, err error) {
	ref, _, err := s.find(ctx, u, in.Run)
	if err != nil {
		return detail, err
	}
	page, err := s.store.Transcript(ctx, ref.RunID, store.Page{BranchID: ref.BranchID, Before: in.Before})
	detail = runDetail{Run: page.Run, Branches: page.Branches, Flow: page.Flow, Older: page.Older}
	for _, req := range page.Requests {
		detail.WaitingFor = append(detail.WaitingFor, req.Ask.Summary())
	}
	for i := len(page.Items) - 1; i >= 0; i-- {
		text := transcript.Markdown(page.Items[i : i+1])
		if len(text) > maxTranscript {
			text = strings.ToValidUTF8(text[:maxTranscript], "") + "\n[the rest is left out: the limit is 60 KiB]\n"
		}
		if detail.Transcript != "" && len(text)+len(detail.Transcript) > maxTranscript {
			detail.Older = page.Items[i+1].Seq
			break
		}
		detail.Transcript = text + detail.Transcript
	}
	return detail, err
}

func (in startInput) newRun(u use, kind store.Kind) store.NewRun {
	return store.NewRun{Machine: u.Run.Machine, Kind: kind, Prompt: in.Prompt, Tool: cmp.Or(in.Tool, u.Run.Tool), Model: in.Model,
		Dir: cmp.Or(in.Dir, u.Run.Dir), Permissions: u.mode(in.Permissions), Worktree: in.Worktree}
}

func (in flowInput) newRun(u use, kind store.Kind) store.NewRun {
	n := in.startInput.newRun(u, kind)
	n.Playbook, n.MaxOps = in.Playbook, in.MaxOps
	return n
}

func (s *Server) prepare(ctx context.Context, u use, n store.NewRun) (store.PreparedRun, error) {
	if !u.sees(n.Machine, n.Host, n.Dir) {
		return store.PreparedRun{}, errElsewhere
	}
	checked, err := n.Check()
	if err != nil {
		return store.PreparedRun{}, err
	}
	p, err := s.machine.Prepare(ctx, checked)
	if err != nil {
		return p, err
	}
	return p, s.charge(ctx, u, &p)
}

// charge has a new run spend the caller's budgets, or refuses one that would escape them.
func (s *Server) charge(ctx context.Context, u use, p *store.PreparedRun) error {
	p.StartedBy = u.Run.ID
	return s.store.CheckErrand(ctx, u.Run.ID, store.Errand{Place: p.Place()})
}

// start creates exactly the run that its card showed.
func (s *Server) start(ctx context.Context, u use, asked store.NewRun) (store.Submission, error) {
	n, err := s.prepare(ctx, u, asked)
	if err == nil {
		err = u.gate(ctx, store.ModeAsk, cmp.Or(n.Prepared.Goal, n.Prompt), describe(n))
	}
	if err != nil {
		return store.Submission{}, err
	}
	return s.store.CreateRun(ctx, n)
}

// describe lists a prepared run's settings for a card, whose target is the prompt.
func describe(n store.PreparedRun) string {
	return readable(struct {
		Kind        store.Kind `json:"kind"`
		Permissions store.Mode `json:"permissions"`
		Tool        string     `json:"tool"`
		Model       string     `json:"model,omitempty"`
		Dir         string     `json:"cwd"`
		Host        string     `json:"host,omitempty"`
		Worktree    bool       `json:"worktree,omitempty"`
		Base        string     `json:"base,omitempty"`
		store.Terms
		Playbook string    `json:"playbook,omitempty"`
		MaxOps   int       `json:"max_ops,omitempty"`
		Steps    []plan.Op `json:"steps,omitempty"`
	}{n.Kind, n.Permissions, n.Tool, n.Model, n.Dir, n.Host, n.Worktree, n.Base, n.Terms, n.Playbook, n.MaxOps, n.Prepared.Steps})
}

func (s *Server) find(ctx context.Context, u use, id string) (ref store.Ref, run store.Run, err error) {
	if ref, err = s.store.Resolve(ctx, id); err == nil {
		run, err = s.store.Run(ctx, ref.RunID)
	}
	if u.Confined && (store.CodeOf(err) != "" || err == nil && run.ProjectID != u.Run.ProjectID) {
		return store.Ref{}, store.Run{}, errElsewhere
	}
	return ref, run, err
}

func (s *Server) followUp(ctx context.Context, u use, in followUpInput) (sub store.Submission, err error) {
	ref, run, err := s.find(ctx, u, in.Run)
	u.Confined = u.Confined || run.Permissions == store.ModeSandbox
	mode, invalid := store.ParseMode(string(u.mode(in.Permissions)))
	if err = cmp.Or(invalid, err); err == nil {
		err = s.store.CheckErrand(ctx, u.Run.ID, store.Errand{RunID: run.ID})
	}
	if err == nil {
		err = u.gate(ctx, store.ModeAsk, in.Prompt, readable(struct {
			Run         transcript.RunLink `json:"run"`
			Branch      string             `json:"branch,omitempty"`
			Permissions store.Mode         `json:"permissions"`
		}{transcript.RunLink{ID: run.ID, Title: run.Title}, ref.BranchID, mode}))
	}
	if err != nil {
		return sub, err
	}
	return s.store.AddTurn(ctx, store.NewTurn{RunID: run.ID, BranchID: ref.BranchID, Prompt: in.Prompt, Permissions: mode})
}

func (s *Server) stop(ctx context.Context, u use, in runInput) (transcript.RunLink, error) {
	_, run, err := s.find(ctx, u, in.Run)
	if err == nil {
		err = u.gate(ctx, store.ModeAll, run.Title+" ("+run.ID+")", "")
	}
	if err == nil {
		err = s.store.StopRun(ctx, run.ID, "")
	}
	return transcript.RunLink{ID: run.ID, Title: run.Title}, err
}
