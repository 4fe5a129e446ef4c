package faults

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"operator/e2e/rig"
	"operator/store"
)

func TestFrozenPostgres(t *testing.T) {
	t.Parallel()
	pg := ownPostgres(t)
	w := rig.New(t, rig.Database(pg.URL()))
	studio := w.Studio()
	run := studio.Submit("run: touch started; until [ -e go ]; do sleep 0.05; done; echo unsaved$((6*7)); touch ended", "permissions", "all")
	rig.Eventually(t, "the command", func() bool { return w.Exists("started") })
	freeze := func() (thaw func()) {
		pids := postgresProcesses(t, pg.dir)
		signalAll(pids, syscall.SIGSTOP)
		thaw = sync.OnceFunc(func() { signalAll(pids, syscall.SIGCONT) })
		t.Cleanup(thaw)
		return thaw
	}
	open, err := studio.Client.Do(studio.Request(http.MethodGet, "/runs/"+run+"/events"))
	must(t, err)
	defer open.Body.Close()

	thaw := freeze()
	command := w.Start("monitor")
	// Ten seconds is the promise, and so the patience of this client.
	client := *studio.Client
	client.Timeout = 10 * time.Second
	var requests sync.WaitGroup
	for _, route := range []string{"GET /healthz", "GET /", "GET /fleet", "GET /inbox", "GET /stream?page=fleet", "POST /runs/ID/stop",
		"GET /runs/ID", "GET /runs/ID/events", "GET /runs/ID/export", "GET /schedules", "GET /tickets", "GET /tools", "GET /runners", "POST /tools/check"} {
		method, path, _ := strings.Cut(strings.ReplaceAll(route, "ID", run), " ")
		request := studio.Request(method, path)
		requests.Go(func() {
			resp, err := client.Do(request)
			if err != nil {
				t.Errorf("%s: %v", route, err)
			} else if resp.Body.Close(); resp.StatusCode != http.StatusServiceUnavailable {
				t.Errorf("%s answered %s", route, resp.Status)
			}
		})
	}
	requests.Wait()
	if _, err := io.Copy(io.Discard, open.Body); err == nil {
		t.Error("an open stream ended as if its run were idle")
	}
	if status := studio.Get("/inbox/count").Status; status != http.StatusServiceUnavailable {
		t.Errorf("the inbox's count answered %d", status)
	}
	command.Wait().Want(1, "cannot reach the database")

	thaw()
	rig.Eventually(t, "the studio to recover", func() bool { return studio.Get("/healthz").Status == http.StatusOK })
	if status := w.RunState(run).Run.Status; status != store.Running {
		t.Fatalf("the run is %s after an outage and a Stop that was refused", status)
	}

	freeze()
	w.Write("go", "")
	rig.Eventually(t, "the command's end", func() bool { return w.Exists("ended") })
	rig.Eventually(t, "the agent's end", func() bool { return len(w.Processes()) == 1 })
	studio.Stop().Want(1, "could not be stored", run, "unsaved42")
}
