package faults

import (
	crand "crypto/rand"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"operator/e2e/rig"
	"operator/store"
	"operator/store/transcript"
)

// person works through one story after another, and tries again when a fault gets in the way.
type person struct {
	*storm
	random *rand.Rand
}

func (p person) oneIn(n int) bool { return p.random.IntN(n) == 0 }

// attendTo answers a run's cards until it is idle. With deny, it denies one in four.
func (p person) attendTo(run string, deny bool) {
	for idle := false; !idle; {
		var cards []string
		rig.Eventually(p.t, "a card or the end of "+run, func() bool {
			cards = rows[string](p.trial, `SELECT id FROM requests WHERE run_id = $1 AND state = 'pending'`, run)
			idle = len(cards) == 0 && p.count(`FROM turns WHERE run_id = $1 AND ended_at IS NULL AND NOT held`, run) == 0
			return idle || len(cards) > 0
		})
		for _, card := range cards {
			if deny && p.oneIn(4) {
				p.decide(card, transcript.StateDenied)
			} else {
				p.decide(card, transcript.StateAllowed)
			}
		}
	}
}

// converse keeps a session open over several turns, which it steers and queues messages behind.
func (p person) converse() {
	work := func() string { return "stamp: 3 20\n" + p.command() + "stamp: 2 20" }
	dir := filepath.Join(p.Home, "talk")
	must(p.t, os.MkdirAll(dir, 0o755))
	run := p.submit("/runs", work(), "cwd", dir)
	defer p.watch(run).stop()
	for range 4 {
		if p.followUp(run, work(), "delivery", []string{"now", "queue"}[p.random.IntN(2)]); p.oneIn(2) {
			p.followUp(run, p.command(), "delivery", "now")
		}
		for p.attendTo(run, true); p.count(`FROM turns WHERE run_id = $1 AND ended_at IS NULL`, run) != 0; p.attendTo(run, true) {
			p.post("/runs/" + run + "/queue")
		}
		if p.calm.Load() {
			return
		}
	}
}

// change is a worktree's run, which writes only in a folder of its own name.
type change struct {
	name, run, worktree string
	confined            bool
	edits               int
	// files are the folder's as they were last seen, and landed those of the last acknowledged merge.
	files, landed files
	merges        int
}

// files holds a folder's texts by name.
type files map[string]string

func readFiles(dir string) files {
	found := files{}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		text, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
		found[entry.Name()] = string(text)
	}
	return found
}

func (c *change) read() files { return readFiles(filepath.Join(c.worktree, c.name)) }

// edit returns a line of a prompt that adds a new word to the log, and then runs more.
func (p person) edit(c *change, more string) (line, word string) {
	c.edits++
	word = fmt.Sprintf("%s.%d.", c.name, c.edits)
	if c.confined {
		more += fmt.Sprintf("; for d in %s %s %[2]s/.git %s; do echo out > $d/%s; done; true", p.outside, p.Project, p.State, escapeFile)
	}
	return fmt.Sprintf("run: mkdir -p %s; cd %[1]s; echo %s >> log; %s\n", c.name, word, more), word
}

// task returns a prompt after which the check passes, half of the time only by a fix round.
func (p person) task(c *change) (prompt, word string) {
	if soak && p.oneIn(2) {
		return p.edit(c, "echo old > doomed; echo yes > good")
	}
	prompt, word = p.edit(c, "echo old > doomed")
	fix, _ := p.edit(c, "echo yes > good")
	return prompt + "--- fix ---\n" + fix, word
}

// begin starts a change, and works on it until its check passes.
func (p person) begin(confined bool) *change {
	c := &change{confined: confined}
	p.mu.Lock()
	c.name, p.changes = fmt.Sprint("change", len(p.changes)), append(p.changes, c)
	p.mu.Unlock()
	prompt, word := p.task(c)
	run, turn := p.send("/runs", prompt, "worktree", "true", "check", "test -e "+c.name+"/good", "permissions", c.mode())
	c.run, c.worktree = run, rows[string](p.trial, `SELECT path FROM worktrees WHERE run_id = $1`, run)[0]
	defer p.watch(run).stop()
	p.await(c, turn, word)
	p.makePass(c)
	return c
}

func (p person) makePass(c *change) {
	for p.count(`FROM runs WHERE id = $1 AND status = 'completed' AND check_result = 'passed'`, c.run) != 1 && !p.t.Failed() {
		prompt, word := p.task(c)
		p.await(c, p.goOn(c, prompt), word)
	}
	if c.files["good"] == "" && !p.t.Failed() {
		p.t.Fatalf("the check of %s passed on files that fail it: %q", c.run, c.files)
	}
}

func (c *change) mode() string {
	if c.confined {
		return string(store.ModeSandbox)
	}
	return string(store.ModeAsk)
}

func (p person) goOn(c *change, prompt string) (turn string) {
	_, turn = p.send("/runs/"+c.run+"/turns", prompt, "permissions", c.mode())
	return turn
}

// await waits for a turn and its fix rounds. They only add to the log: what was granted and, if they complete, all of that.
func (p person) await(c *change, turn, word string) {
	p.attendTo(c.run, false)
	before := c.files["log"]
	c.files = c.read()
	added, kept := strings.CutPrefix(c.files["log"], before)
	completed := len(rows[string](p.trial, `SELECT id FROM turns WHERE id = $1 AND status = 'completed'`, turn)) == 1
	if !kept || completed && !strings.Contains(added, word) {
		p.fail(c, "work is lost: the log was %q, %s was to add %s, and it is %q", before, turn, word, c.files["log"])
	}
	rig.Eventually(p.t, fmt.Sprintf("the changes of %s to be %q", c.run, c.files), func() bool {
		return c.merges > 0 || len(c.files) == 0 || p.count(`FROM change_sets WHERE run_id = $1 AND scope = 'all' AND count = $2 AND problem = ''`, c.run, len(c.files)) == 1
	})
	for _, word := range strings.Fields(added) {
		grants := rows[string](p.trial, `SELECT id FROM requests WHERE run_id = $1 AND state = 'allowed' AND strpos(ask, $2) > 0`, c.run, word)
		if ran := strings.Count(added, word); ran > len(grants) {
			p.fail(c, "%s ran %d times, with %d grants", word, ran, len(grants))
		}
	}
}

func (p person) fail(c *change, format string, args ...any) {
	p.t.Helper()
	p.t.Fatalf("%s: %s\n%s", c.run, fmt.Sprintf(format, args...), p.Transcript(c.run))
}

// regret has a turn add, change and delete files, rewinds it, and sometimes undoes the rewind.
func (p person) regret(c *change) {
	before := c.files
	prompt, word := p.edit(c, "rm -f doomed; echo new > extra")
	turn := p.goOn(c, prompt)
	p.await(c, turn, word)
	after := c.files
	if undo := p.rewind(c, turn, before); undo != "" && p.oneIn(2) {
		p.rewind(c, undo, after)
	}
}

// rewind may be refused only if no file would change, as when a turn was cut short before it had a restore point.
func (p person) rewind(c *change, target string, want files) (id string) {
	restore := []store.Restore{store.RestoreBoth, store.RestoreFiles}[p.random.IntN(2)]
	answer := p.move("/runs/"+c.run+"/rewind", "turn", target, "restore", string(restore), "confirm", "true", "key", crand.Text())
	if c.files = c.read(); !maps.Equal(c.files, want) {
		p.fail(c, "a rewind to before %s answered %d %s, and left %q, want %q", target, answer.Status, words(answer), c.files, want)
	}
	return answer.Header.Get("Operator-Rewind-Id")
}

// move asks for something that moves files.
func (p person) move(path string, fields ...string) rig.Response {
	p.moving.Add(1)
	defer p.moving.Add(-1)
	return p.post(path, fields...)
}

func (p person) merge(c *change) {
	squash := fmt.Sprint(p.oneIn(2))
	if answer := p.move("/runs/"+c.run+"/merge", "squash", squash); answer.Status != http.StatusSeeOther {
		p.fail(c, "Merge answered %d: %s", answer.Status, words(answer))
	}
	p.wantLanded(c)
}

func (p person) wantLanded(c *change) {
	c.landed = c.files
	c.merges++
	if got := readFiles(p.Path(c.name)); !maps.Equal(got, c.landed) {
		p.fail(c, "the checkout has %q after the merge, want %q", got, c.landed)
	}
}

func (p person) landAlone()    { p.land(p.begin(false)) }
func (p person) landConfined() { p.land(p.begin(true)) }

func (p person) land(c *change) {
	if p.regret(c); p.oneIn(4) {
		p.act("/runs/"+c.run+"/discard", "confirm", "true")
		return
	}
	if p.merge(c); p.oneIn(4) { // the conversation goes on in a new worktree
		for c.files["again"] == "" && !p.t.Failed() {
			p.goOnAfterMerge(c)
		}
		p.merge(c)
	}
}

// goOnAfterMerge allows for a turn that is cut short before it has made the new worktree.
func (p person) goOnAfterMerge(c *change) {
	prompt, _ := p.edit(c, "echo yes > again")
	p.goOn(c, prompt)
	p.attendTo(c.run, false)
	if c.files = c.read(); c.files["again"] != "" && !strings.HasPrefix(c.files["log"], c.landed["log"]) {
		p.fail(c, "the new worktree has %q, and %q had landed", c.files, c.landed)
	}
}

func (p person) landTogether() { p.mergeAll(p.begin(false), p.begin(p.oneIn(3))) }

// landOnce is all that a short round has time for.
func (p person) landOnce() {
	c := p.begin(true)
	p.regret(c)
	p.merge(c)
}

// mergeAll merges by hand what Merge all sets aside.
func (p person) mergeAll(changes ...*change) {
	fields := []string{"squash", fmt.Sprint(p.oneIn(2))}
	for _, c := range changes {
		fields = append(fields, "run", c.run)
	}
	answer := p.post("/morning/merge", fields...)
	for _, c := range changes {
		rig.Eventually(p.t, "Merge all to be done with "+c.run, func() bool {
			return p.count(`FROM merges WHERE run_id = $1 AND NOT ended`, c.run) == 0
		})
		// A request that was repeated may be refused because the first has been carried out.
		steps := rows[store.MergeStep](p.trial, `SELECT step FROM merges WHERE run_id = $1 ORDER BY created_at DESC`, c.run)
		if len(steps) == 0 {
			p.fail(c, "Merge all answered %d: %s", answer.Status, words(answer))
		}
		if steps[0] == store.MergeMerged {
			p.wantLanded(c)
		} else {
			p.merge(c)
		}
	}
}
