package agentrunner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"operator/store"
)

const maxJobs = 8

func (r *Runner) keepDoingJobs(ctx context.Context) {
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
			if report(ctx, "claim a job", err); job == nil {
				break
			}
			busy[job.ID] = true
			workers.Go(func() {
				output, failure := r.doJob(ctx, job)
				// A job that a shutdown cut short is left for the next runner.
				if failure == nil || ctx.Err() == nil {
					report(ctx, "end a job", persist(ctx, func() error { return r.store.EndJob(r.life, job.ID, output, failure) }))
				}
				finished <- job.ID
			})
		}
		select {
		case id := <-finished:
			delete(busy, id)
		case <-watcher.C:
		case <-time.After(backstop):
		case <-ctx.Done():
			return
		}
	}
}

// doJob returns what is stored as the job's JSON output.
func (r *Runner) doJob(ctx context.Context, job *store.Job) (output any, err error) {
	err = persist(ctx, func() (err error) {
		switch job.Kind {
		case store.JobPrepare:
			output, err = withInput(ctx, job, r.Prepare)
		case store.JobCheckTools:
			r.loadTools()
			r.CheckTools(ctx)
		case store.JobRemoveRunDir:
			output, err = withInput(ctx, job, r.removeRunData)
		case store.JobCloseWorktree:
			output, err = withInput(ctx, job, r.finishWorktree)
		case store.JobOpenProject:
			output, err = withInput(ctx, job, func(ctx context.Context, p store.Project) (store.Project, error) { return r.OpenProject(ctx, p.Dir) })
		case store.JobNewTicket:
			output, err = withInput(ctx, job, r.NewTicket)
		case store.JobLaunchTicket:
			output, err = withInput(ctx, job, r.LaunchTicket)
		default:
			err = fmt.Errorf("the runner on %s cannot do %q; upgrade it", r.config.Machine, job.Kind)
		}
		return err
	})
	return output, err
}

func withInput[In, Out any](ctx context.Context, job *store.Job, do func(context.Context, In) (Out, error)) (out Out, err error) {
	var input In
	if err := json.Unmarshal([]byte(job.Input), &input); err != nil {
		return out, err
	}
	return do(ctx, input)
}

// removeRunData finishes deleting or pruning a run.
func (r *Runner) removeRunData(ctx context.Context, job store.RunJob) (struct{}, error) {
	if err := r.store.DropEvents(ctx, job.RunID); err != nil || job.RunID == "" {
		return struct{}{}, err
	}
	// Without the lock, an export that is under way would bring the directory back.
	dir := RunDir(r.config.StateDir, job.RunID)
	lock, err := lockDir(ctx, dir)
	for errors.Is(err, errDirBusy) && ctx.Err() == nil {
		lock, err = lockDir(ctx, dir)
	}
	if err == nil {
		defer lock.Close()
	}
	return struct{}{}, os.RemoveAll(dir)
}
