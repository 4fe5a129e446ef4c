package faults

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"operator/agentrunner/rundir"
	"operator/e2e/rig"
	"operator/store"
	"operator/store/transcript"
)

// check tests every invariant. It is for when the faults are over and the work has ended.
func (tr *trial) check() {
	tr.t.Helper()
	tr.closeSessions()
	tr.checkNoProcessLeft()
	tr.checkStatusesTrue()
	tr.checkAcknowledgedKept()
	tr.checkShownKept()
	tr.checkNothingRanUnasked()
	tr.checkNoTurnRanTwice()
}

// closeSessions stops each run that shows an open session. Any process that is left then had no owner.
func (tr *trial) closeSessions() {
	tr.t.Helper()
	for _, run := range rows[string](tr, `SELECT DISTINCT run_id FROM branches WHERE holder <> ''`) {
		must(tr.t, tr.Store().StopRun(tr.t.Context(), run, ""))
	}
	rig.Eventually(tr.t, "the sessions to close", func() bool { return tr.count(`FROM branches WHERE holder <> '' OR closing <> ''`) == 0 })
}

// rows rides out an outage.
func rows[T any](tr *trial, query string, args ...any) (found []T) {
	tr.t.Helper()
	var err error
	rig.Eventually(tr.t, "the database", func() bool {
		found = nil
		err = tr.db.Select(&found, query, args...)
		return !store.Passing(err)
	})
	must(tr.t, err)
	return found
}

func (tr *trial) liveServers() (pids []int) {
	for _, p := range tr.servers {
		if !p.Exited() {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

// strays returns the processes other than the studio and the runners.
func (tr *trial) strays() map[int]string {
	found := map[int]string{}
	for _, w := range tr.worlds {
		maps.Copy(found, w.Processes())
	}
	for _, pid := range tr.liveServers() {
		delete(found, pid)
	}
	return found
}

func (tr *trial) checkNoProcessLeft() {
	tr.t.Helper()
	var strays map[int]string
	defer func() {
		if len(strays) > 0 {
			tr.t.Logf("left behind: %v", strays)
		}
	}()
	rig.Eventually(tr.t, "the agents' processes to end", func() bool {
		strays = tr.strays()
		return len(strays) == 0
	})
}

// staleRows are queries that find nothing once the work has ended. A held message waits for a person.
var staleRows = map[string]string{
	"a run is active":        `SELECT id FROM runs WHERE status IN ('queued', 'running', 'awaiting_input')`,
	"a turn is in flight":    `SELECT id FROM turns WHERE (ended_at IS NULL OR status IN ('queued', 'running', 'awaiting_input')) AND NOT (held AND status = 'queued')`,
	"an op is in flight":     `SELECT id FROM ops WHERE status IN ('queued', 'running', 'awaiting_input')`,
	"a task is running":      `SELECT id FROM tasks WHERE status = 'running' UNION SELECT id FROM runs WHERE background > 0`,
	"a request is pending":   `SELECT id FROM requests WHERE state = 'pending'`,
	"a turn gives no reason": `SELECT id FROM turns WHERE status <> 'completed' AND ended_at IS NOT NULL AND reason = ''`,
	"a run's status is not its last turn's": `SELECT id FROM runs r WHERE kind = 'agent' AND status <>
		(SELECT status FROM turns WHERE run_id = r.id AND NOT waiting AND role <> 'check' ORDER BY ended_at DESC LIMIT 1)`,
	"a turn has not ended once in the log": `SELECT id FROM turns t WHERE (SELECT count(*) FROM events WHERE item = t.id || '-end') <>
		(ended_at IS NOT NULL AND role <> 'steer')::int`,
	"a steering message is not in the log": `SELECT id FROM turns t WHERE role = 'steer' AND NOT EXISTS (SELECT FROM events WHERE item = t.id)`,
	"a held message has been sent": `SELECT id FROM turns t WHERE held AND ended_at IS NULL
		AND (started_at IS NOT NULL OR EXISTS (SELECT FROM events WHERE item = t.id))`,
	"an item was not opened once": `SELECT item FROM events GROUP BY item HAVING count(*) FILTER (WHERE opens) <> 1`,
	"a message or tool call is still open": `SELECT item FROM events GROUP BY item
		HAVING bool_or(type IN ('opening', 'call')) AND count(*) FILTER (WHERE type IN ('message', 'result')) <> 1`,
	"a delta outlived its message": `SELECT DISTINCT item FROM events WHERE type IN ('delta', 'block')`,
}

func (tr *trial) checkStatusesTrue() {
	tr.t.Helper()
	rig.Eventually(tr.t, "dead runners to be removed and jobs to end", func() bool {
		dead := slices.DeleteFunc(rows[int](tr, `SELECT pid FROM runners`), func(pid int) bool { return slices.Contains(tr.liveServers(), pid) })
		return len(dead) == 0 && tr.count(`FROM jobs WHERE ended_at IS NULL`) == 0
	})
	for what, query := range staleRows {
		if ids := rows[string](tr, query); len(ids) > 0 {
			tr.t.Errorf("%s: %s", what, ids)
		}
	}
	for _, id := range rows[string](tr, `SELECT id FROM runs`) {
		run := tr.RunState(id).Run
		if tr.studio != nil && !tr.studio.Exited() {
			element := fmt.Sprintf(`[data-run-id=%q][data-status=%q]`, id, run.Status)
			if tr.studio.Get("/runs/"+id).Find(element).Length() == 0 {
				tr.t.Errorf("the run's page has no %s", element)
			}
		}
		if tr.count(`FROM runners WHERE machine = $1`, run.Machine) > 0 {
			rig.Eventually(tr.t, "run.json to say "+string(run.Status), func() bool { return tr.exported(run) })
		}
	}
}

func (tr *trial) exported(run store.Run) bool {
	return slices.ContainsFunc(tr.worlds, func(w *rig.World) bool {
		var file store.Run
		text := w.Read(filepath.Join(rundir.Path(w.State, run.ID), "run.json"))
		return json.Unmarshal([]byte(text), &file) == nil && file.Status == run.Status && file.UpdatedAt.Equal(run.UpdatedAt)
	})
}

func (tr *trial) checkAcknowledgedKept() {
	tr.t.Helper()
	for turn, prompt := range tr.sent {
		stored, err := tr.Store().Turn(tr.t.Context(), turn)
		if err != nil || !strings.Contains(stored.Prompt, strings.TrimSpace(prompt)) {
			tr.t.Errorf("the acknowledged turn %q is lost: %q", turn, prompt)
		}
	}
	if doubled := rows[string](tr, `SELECT key FROM turns WHERE key <> '' GROUP BY key HAVING count(*) > 1`); len(doubled) > 0 {
		tr.t.Errorf("submissions were doubled: %s", doubled)
	}
	for request, state := range tr.decided {
		if tr.count(`FROM requests WHERE id = $1 AND state = $2`, request, state) != 1 {
			tr.t.Errorf("%s was acknowledged as %s, and is not", request, state)
		}
	}
}

var stampDirective = regexp.MustCompile(`(?m)^stamp: (\d+)`)

func (tr *trial) checkShownKept() {
	tr.t.Helper()
	for run, reader := range tr.readers {
		if err := reader.finish(tr.t.Context()); err != nil {
			tr.t.Errorf("the stream of %s: %v", run, err)
		}
		stored := stampPattern.FindAllString(tr.Transcript(run), -1)
		if tr.RunState(run).Flow != nil { // ops interleave, and their results are quoted
			stored = slices.Compact(slices.Sorted(slices.Values(stored)))
		}
		if shown := reader.stamps(); !slices.Equal(stored, shown) {
			tr.t.Errorf("%s showed %d stamps and stores %d\n shown: %s\nstored: %s", run, len(shown), len(stored), shown, stored)
		}
	}
	// A turn that is steered says only part of what each of its messages asks for.
	for _, turn := range rows[store.Turn](tr, `SELECT id, prompt FROM turns t WHERE status = 'completed' AND role <> 'steer'
		AND NOT EXISTS (SELECT FROM events WHERE turn_id = t.id AND type = 'prompt' AND item <> t.id)`) {
		said := 0
		for _, match := range stampDirective.FindAllStringSubmatch(instruction(turn.Prompt), -1) {
			n, _ := strconv.Atoi(match[1])
			said += n
		}
		if said == 0 {
			continue
		}
		messages := rows[string](tr, `SELECT body FROM events WHERE turn_id = $1 AND type = 'message'`, turn.ID)
		if stored := len(stampPattern.FindAllString(strings.Join(messages, ""), -1)); stored != said {
			tr.t.Errorf("%s completed with %d of its %d stamps", turn.ID, stored, said)
		}
	}
}

var markPattern = regexp.MustCompile(`mark-\d+`)

// ran counts how often each command has run.
func (tr *trial) ran() map[string]int {
	counts := map[string]int{}
	for _, mark := range strings.Fields(tr.Read(tr.ledger)) {
		counts[mark]++
	}
	return counts
}

// A grant to a turn that was cut short may not have been used. Every other was used once.
func (tr *trial) checkNothingRanUnasked() {
	tr.t.Helper()
	least, most := map[string]int{}, map[string]int{}
	for _, grant := range rows[struct {
		Ask    string
		Status store.Status
	}](tr, `SELECT ask, status FROM requests q JOIN turns t ON t.id = q.turn_id WHERE state = 'allowed'`) {
		mark := markPattern.FindString(grant.Ask)
		if most[mark]++; grant.Status == store.Completed {
			least[mark]++
		}
	}
	ran := tr.ran()
	for i := range tr.commands {
		if mark := fmt.Sprint("mark-", i+1); ran[mark] < least[mark] || ran[mark] > most[mark] {
			tr.t.Errorf("%s ran %d times, with %d grants, %d of them in completed turns", mark, ran[mark], most[mark], least[mark])
		}
	}
}

// The demo's session files are its own record of the prompts that it was given.
func (tr *trial) checkNoTurnRanTwice() {
	tr.t.Helper()
	started := map[string]int{}
	for _, prompt := range rows[string](tr, `SELECT prompt FROM turns WHERE started_at IS NOT NULL OR delivery = 'underway'`) {
		started[instruction(prompt)]++
	}
	sessions := map[string]string{}
	for _, w := range tr.worlds {
		files, _ := filepath.Glob(filepath.Join(w.State, "demo", "*.jsonl"))
		for _, file := range files {
			if text := w.Read(file); len(text) > len(sessions[filepath.Base(file)]) { // a session that moved has a copy on each host
				sessions[filepath.Base(file)] = text
			}
		}
	}
	for _, text := range sessions {
		for line := range strings.Lines(text) {
			var entry struct{ Prompt string }
			if json.Unmarshal([]byte(line), &entry) != nil || entry.Prompt == "" {
				continue
			}
			if started[instruction(entry.Prompt)]--; started[instruction(entry.Prompt)] < 0 {
				tr.t.Errorf("the agent was given this more often than a turn started with it: %q", entry.Prompt)
			}
		}
	}
}

// instruction is a prompt without the context that Operator added.
func instruction(prompt string) string {
	own, _, _ := strings.Cut(prompt, transcript.ContextRule)
	return strings.TrimSpace(own)
}
