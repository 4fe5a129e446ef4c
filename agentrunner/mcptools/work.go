package mcptools

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"operator/store"
	"operator/store/cadence"
)

type projectInput struct {
	Dir string `json:"cwd,omitempty" jsonschema:"the project's absolute path; by default this conversation's"`
}

type ticketInput struct {
	projectInput
	Type     string `json:"type,omitempty" jsonschema:"FEAT, FIX or TASK (autonomous), or INV or SPIKE (paired)"`
	Title    string `json:"title"`
	Body     string `json:"body,omitempty" jsonschema:"Markdown, in enough detail for an agent that can ask nobody"`
	Priority string `json:"priority,omitempty" jsonschema:"P0-critical, P1-high, P2-medium or P3-low"`
}

type launchInput struct {
	Ticket string `json:"ticket" jsonschema:"the id that list_tickets gives"`
	Tool   string `json:"tool,omitempty"`
}

type scheduleInput struct {
	flowInput
	Kind  string `json:"kind,omitempty" jsonschema:"agent (the default), flow or play"`
	Name  string `json:"name,omitempty"`
	Cron  string `json:"cron,omitempty" jsonschema:"five fields; give exactly one of cron, every and at"`
	Every string `json:"every,omitempty" jsonschema:"an interval such as 30m, 6h or 2d"`
	At    string `json:"at,omitempty" jsonschema:"one time, such as 2030-01-31T09:00"`
	Zone  string `json:"zone,omitempty" jsonschema:"a time zone such as Europe/Paris"`
}

type triggerInput struct {
	Schedule string `json:"schedule" jsonschema:"a schedule's id or name"`
}

func (s *Server) addWorkTools(server *mcp.Server) {
	add(s, server, "list_tickets", "List a project's tickets.", s.listTickets)
	add(s, server, "create_ticket", "Write a ticket into a project's queue, once the user allows it. It does not start.", s.createTicket)
	add(s, server, "launch_ticket", "Start work on a queued ticket, once the user allows it.", s.launchTicket)
	add(s, server, "list_schedules", "List the schedules.",
		func(ctx context.Context, u use, _ struct{}) ([]store.Schedule, error) {
			all, err := s.store.Schedules(ctx)
			return slices.DeleteFunc(all, func(one store.Schedule) bool { return !u.seesSchedule(one) }), err
		})
	add(s, server, "create_schedule", "Schedule an agent, flow or play, once the user allows it.", s.createSchedule)
	add(s, server, "trigger_schedule", "Fire a schedule now, once the user allows it.", s.triggerSchedule)
}

func (s *Server) listTickets(ctx context.Context, u use, in projectInput) ([]store.Ticket, error) {
	if in.Dir = cmp.Or(in.Dir, u.Run.Dir); !u.sees(u.Run.Machine, "", in.Dir) {
		return nil, errElsewhere
	}
	return s.board.List(ctx, in.Dir)
}

func (s *Server) createTicket(ctx context.Context, u use, in ticketInput) (store.Ticket, error) {
	if in.Dir = cmp.Or(in.Dir, u.Run.Dir); !u.sees(u.Run.Machine, "", in.Dir) {
		return store.Ticket{}, errElsewhere
	}
	if err := u.gate(ctx, store.ModeAll, in.Title, readable(in)); err != nil {
		return store.Ticket{}, err
	}
	return s.board.NewTicket(ctx, store.NewTicket{Project: store.Board{Dir: in.Dir},
		Type: in.Type, Title: in.Title, Body: in.Body, Priority: in.Priority, At: time.Now()})
}

func (s *Server) launchTicket(ctx context.Context, u use, in launchInput) (store.Submission, error) {
	if filepath.IsAbs(in.Ticket) && !u.sees(u.Run.Machine, "", filepath.Join(in.Ticket, "../../..")) {
		return store.Submission{}, errElsewhere
	}
	t, err := s.board.Find(ctx, in.Ticket)
	if u.Confined && (store.CodeOf(err) != "" || err == nil && !u.sees(t.Machine, "", t.Project)) {
		err = errElsewhere
	}
	if err != nil {
		return store.Submission{}, err
	}
	n, err := s.board.PrepareTicket(ctx, t, store.Launch{Tool: cmp.Or(in.Tool, u.Run.Tool), Sandbox: u.Confined})
	if err == nil {
		err = s.charge(ctx, u, &n)
	}
	if err == nil {
		err = u.gate(ctx, store.ModeAsk, n.Prompt, describe(n))
	}
	if err == nil {
		t, err = s.board.Adopt(ctx, t.Project, t.Name)
	}
	if err != nil {
		return store.Submission{}, err
	}
	return s.store.StartTicket(ctx, t.ID, n)
}

func (s *Server) createSchedule(ctx context.Context, u use, in scheduleInput) (store.Schedule, error) {
	when, invalid := cadence.Parse(in.Cron, in.Every, in.At, in.Zone, time.Now())
	n, err := s.prepare(ctx, u, in.newRun(u, store.Kind(in.Kind)))
	if err = cmp.Or(invalid, err); err == nil {
		err = s.store.CheckErrand(ctx, u.Run.ID, store.Errand{Place: n.Place(), Scheduled: true})
	}
	if err == nil {
		err = u.gate(ctx, store.ModeAsk, cmp.Or(n.Prepared.Goal, n.Prompt), when.String()+"\n"+describe(n))
	}
	if err != nil {
		return store.Schedule{}, err
	}
	return s.store.CreateSchedule(ctx, store.NewSchedule{Name: in.Name, Cron: in.Cron, Every: in.Every, At: in.At, Zone: in.Zone, Run: store.CheckedRun{NewRun: n.NewRun}},
		func(context.Context, store.CheckedRun) (store.PreparedRun, error) { return n, nil })
}

func (s *Server) triggerSchedule(ctx context.Context, u use, in triggerInput) (store.Firing, error) {
	schedule, err := s.store.Schedule(ctx, in.Schedule)
	if u.Confined && (store.CodeOf(err) != "" || err == nil && !u.seesSchedule(schedule)) {
		err = errElsewhere
	}
	if err == nil {
		err = s.store.CheckErrand(ctx, u.Run.ID, store.Errand{Place: store.Place{Machine: schedule.Machine, Host: schedule.Run.Host, Dir: schedule.Run.Dir}, Scheduled: true})
	}
	if err == nil {
		err = u.gate(ctx, store.ModeAsk, cmp.Or(schedule.Run.Prompt, schedule.Name), describe(store.PreparedRun{NewRun: schedule.Run.NewRun}))
	}
	if err != nil {
		return store.Firing{}, err
	}
	prepare := s.store.Prepare
	if schedule.Machine == u.Run.Machine {
		prepare = s.machine.Prepare
	}
	return s.store.TriggerSchedule(ctx, schedule.ID, prepare)
}
