package agentrunner

import (
	"context"
	"fmt"
	"sync"
	"time"

	"operator/agentrunner/guard"
	"operator/agentrunner/project"
	"operator/agentrunner/project/mention"
	"operator/agentrunner/session"
	"operator/agentrunner/workspace"
	"operator/store"
)

const maxJobs = 8

func (r *Runner) keepDoingJobs(ctx context.Context, handlers store.JobHandlers) {
	watcher := r.store.Watch(store.TopicJobs)
	defer watcher.Close()
	var workers sync.WaitGroup
	defer workers.Wait()
	busy := map[string]bool{}
	finished := make(chan string, maxJobs)
	for {
		for len(busy) < maxJobs {
			var ids []string
			for id := range busy {
				ids = append(ids, id)
			}
			job, err := r.store.ClaimJob(ctx, r.identity(), ids)
			if store.Report(ctx, "claim a job", err); job == nil {
				break
			}
			busy[job.ID] = true
			workers.Go(func() {
				output, failure := doJob(job.Context(ctx), handlers, job)
				// A job that a shutdown cut short is left for the next runner.
				if failure == nil || ctx.Err() == nil {
					store.Report(ctx, "end a job", store.Persist(ctx, func() error { return r.store.EndJob(r.life, job.ID, output, failure) }))
				}
				finished <- job.ID
			})
		}
		select {
		case id := <-finished:
			delete(busy, id)
		case <-watcher.C:
		case <-time.After(store.Backstop):
		case <-ctx.Done():
			return
		}
	}
}

func (r *Runner) jobHandlers() store.JobHandlers {
	handlers, board := store.JobHandlers{}, project.NewBoard(r.machine)
	store.JobPrepare.Handle(handlers, r.machine.Prepare)
	store.JobFirstLook.Handle(handlers, r.machine.FirstLook)
	store.JobCheckTools.Handle(handlers, r.recheckTools)
	store.JobRemoveRunDir.Handle(handlers, r.exporter.Remove)
	store.JobCloseWorktree.Handle(handlers, workspace.New(r.machine).Finish)
	store.JobRewind.Handle(handlers, workspace.New(r.machine).Rewind)
	store.JobFileText.Handle(handlers, workspace.New(r.machine).FileText)
	store.JobPush.Handle(handlers, workspace.New(r.machine).Push)
	store.JobLookAtPull.Handle(handlers, workspace.New(r.machine).LookAtPull)
	store.JobOpenBoard.Handle(handlers, func(ctx context.Context, p store.Board) (store.Board, error) { return board.Open(ctx, p.Dir) })
	store.JobNewTicket.Handle(handlers, board.NewTicket)
	store.JobLaunchTicket.Handle(handlers, board.LaunchTicket)
	store.JobEditTicket.Handle(handlers, board.EditTicket)
	store.JobDeleteTicket.Handle(handlers, board.DeleteTicket)
	store.JobOpenProject.Handle(handlers, project.NewProjects(r.machine).Open)
	store.JobSurvey.Handle(handlers, project.NewProjects(r.machine).Survey)
	store.JobCompletePath.Handle(handlers, project.NewProjects(r.machine).Complete)
	store.JobListSessions.Handle(handlers, session.Importer{Machine: r.machine}.List)
	store.JobImportSession.Handle(handlers, session.Importer{Machine: r.machine}.Import)
	store.JobCatchUp.Handle(handlers, r.sessions.CatchUp)
	store.JobMenu.Handle(handlers, r.sessions.Menu)
	store.JobFiles.Handle(handlers, mention.New(r.machine).Complete)
	store.JobStartService.Handle(handlers, r.services.Start)
	return handlers
}

// doJob returns the job's output as JSON.
func doJob(ctx context.Context, handlers store.JobHandlers, job *store.Job) (output string, err error) {
	handle := handlers[job.Kind]
	if handle == nil {
		return "", fmt.Errorf("the machine's runner cannot do %q; upgrade it", job.Kind)
	}
	err = store.Persist(ctx, func() error {
		return guard.Do(func() (err error) {
			output, err = handle(ctx, job.Input)
			return err
		})
	})
	return output, err
}

func (r *Runner) recheckTools(ctx context.Context, none store.Nothing) (store.Nothing, error) {
	r.machine.LoadTools()
	r.machine.CheckTools(ctx)
	return none, nil
}
