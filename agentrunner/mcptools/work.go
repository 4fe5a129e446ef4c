package mcptools

import (
	"cmp"
	"context"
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
		func(ctx context.Context, _ use, _ struct{}) ([]store.Schedule, error) { return s.store.Schedules(ctx) })
	add(s, server, "create_schedule", "Schedule an agent, flow or play, once the user allows it.", s.createSchedule)
	add(s, server, "trigger_schedule", "Fire a schedule now, once the user allows it.", s.triggerSchedule)
}

func (s *Server) listTickets(ctx context.Context, u use, in projectInput) ([]store.Ticket, error) {
	project, err := s.runner.OpenProject(ctx, cmp.Or(in.Dir, u.Run.Dir))
	if err != nil {
		return nil, err
	}
	return s.store.Tickets(ctx, project)
}

func (s *Server) createTicket(ctx context.Context, u use, in ticketInput) (store.Ticket, error) {
	in.Dir = cmp.Or(in.Dir, u.Run.Dir)
	if err := u.gate(ctx, store.ModeAll, in.Title, readable(in)); err != nil {
		return store.Ticket{}, err
	}
	return s.runner.NewTicket(ctx, store.NewTicket{Project: store.Project{Dir: in.Dir},
		Type: in.Type, Title: in.Title, Body: in.Body, Priority: in.Priority, At: time.Now()})
}

func (s *Server) launchTicket(ctx context.Context, u use, in launchInput) (store.Submission, error) {
	n, err := s.runner.PrepareTicket(ctx, store.Launch{TicketID: in.Ticket, Tool: cmp.Or(in.Tool, u.Run.Tool)})
	if err == nil {
		err = u.gate(ctx, store.ModeAsk, n.Prompt, describe(n))
	}
	if err != nil {
		return store.Submission{}, err
	}
	return s.store.StartTicket(ctx, in.Ticket, n)
}

func (s *Server) createSchedule(ctx context.Context, u use, in scheduleInput) (store.Schedule, error) {
	when, invalid := cadence.Parse(in.Cron, in.Every, in.At, in.Zone, time.Now())
	n, err := s.runner.Prepare(ctx, in.newRun(u, store.Kind(in.Kind)))
	if err = cmp.Or(invalid, err); err == nil {
		err = u.gate(ctx, store.ModeAsk, cmp.Or(n.Prepared.Goal, n.Prompt), when.String()+"\n"+describe(n))
	}
	if err != nil {
		return store.Schedule{}, err
	}
	return s.store.CreateSchedule(ctx, store.NewSchedule{Name: in.Name, Cron: in.Cron, Every: in.Every, At: in.At, Zone: in.Zone, Run: n}, s.runner.Prepare)
}

func (s *Server) triggerSchedule(ctx context.Context, u use, in triggerInput) (store.Firing, error) {
	schedule, err := s.store.Schedule(ctx, in.Schedule)
	if err == nil {
		err = u.gate(ctx, store.ModeAsk, cmp.Or(schedule.Run.Prompt, schedule.Name), describe(schedule.Run.NewRun))
	}
	if err != nil {
		return store.Firing{}, err
	}
	var prepare store.Preparer // nil asks the schedule's own machine
	if schedule.Machine == u.Run.Machine {
		prepare = s.runner.Prepare
	}
	return s.store.TriggerSchedule(ctx, schedule.ID, prepare)
}
