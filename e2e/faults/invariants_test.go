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

	"operator/agentrunner"
	"operator/e2e/rig"
	"operator/store"
)

// check tests every invariant. It is for when the faults are over and the work has ended.
func (tr *trial) check() {
	tr.t.Helper()
	tr.checkNoProcessLeft()
	tr.checkStatusesTrue()
	tr.checkAcknowledgedKept()
	tr.checkShownKept()
	tr.checkNothingRanUnasked()
	tr.checkNoTurnRanTwice()
}

func rows[T any](tr *trial, query string, args ...any) (found []T) {
	tr.t.Helper()
	must(tr.t, tr.db.Select(&found, query, args...))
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

// staleRows are queries that find nothing once the work has ended.
var staleRows = map[string]string{
	"a run is active":        `SELECT id FROM runs WHERE status IN ('queued', 'running', 'awaiting_input')`,
	"a turn is in flight":    `SELECT id FROM turns WHERE ended_at IS NULL OR status IN ('queued', 'running', 'awaiting_input')`,
	"an op is in flight":     `SELECT id FROM ops WHERE status IN ('queued', 'running', 'awaiting_input')`,
	"a request is pending":   `SELECT id FROM requests WHERE state = 'pending'`,
	"a turn gives no reason": `SELECT id FROM turns WHERE status <> 'completed' AND reason = ''`,
	"a run's status is not its last turn's": `SELECT id FROM runs r WHERE kind = 'agent' AND status <>
		(SELECT status FROM turns WHERE run_id = r.id AND NOT waiting ORDER BY created_at DESC LIMIT 1)`,
	"a turn has not ended once in the log": `SELECT id FROM turns t WHERE (SELECT count(*) FROM events WHERE item = t.id || '-end') <> 1`,
	"an item was not opened once":          `SELECT item FROM events GROUP BY item HAVING count(*) FILTER (WHERE opens) <> 1`,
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
		text := w.Read(filepath.Join(agentrunner.RunDir(w.State, run.ID), "run.json"))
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
	for _, turn := range rows[store.Turn](tr, `SELECT id, prompt FROM turns WHERE status = 'completed'`) {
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
	for _, prompt := range rows[string](tr, `SELECT prompt FROM turns WHERE started_at IS NOT NULL`) {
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
	own, _, _ := strings.Cut(prompt, store.ContextRule)
	return strings.TrimSpace(own)
}
