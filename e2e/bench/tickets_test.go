package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"operator/e2e/rig"
	"operator/store"
)

// BenchmarkTickets compares the processor time that a ticket costs in a short queue and in a long one.
func BenchmarkTickets(b *testing.B) {
	for _, way := range []string{"board", "command"} {
		b.Run(way, func(b *testing.B) {
			short, long := costPerTicket(b, way, 50), costPerTicket(b, way, 500)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(short, "cpu-ms/ticket-of-50")
			b.ReportMetric(long, "cpu-ms/ticket-of-500")
			b.ReportMetric(long/short, "times")
		})
	}
}

// costPerTicket has the demo agent write a file for each ticket, which is then checked. It returns milliseconds.
func costPerTicket(b *testing.B, way string, n int) float64 {
	w := rig.New(b, rig.PrivatePostgres())
	w.Write("README.md", "A project.\n")
	w.Commit()
	for i := range n {
		w.Write(fmt.Sprintf(".tickets/queue/TASK-%03d.md", i), fmt.Sprintf("# Task %d\n\nwrite: %d.txt done\nReply with exactly: done\n", i, i))
	}
	db, _ := database(b, w)
	w.Run("db", "migrate").Want(0)
	files, _ := filepath.Glob(filepath.Join(w.State, "postgres", "*", "postmaster.pid"))
	postgres, err := strconv.Atoi(strings.Fields(w.Read(files[0]))[0])
	check(b, err)

	// This process has the time of a command, and of its children, once that has ended.
	ours := func() time.Duration { _, ended := cpuOf(os.Getpid()); return ended }
	var work func()
	if way == "board" {
		s := settledStudio(b, w)
		ours = func() time.Duration { return cpuOfTree(s.PID) }
		work = func() {
			resp, err := s.Client.Do(s.Request("POST", "/tickets/work", "project", w.Project, "check", "true"))
			check(b, err)
			resp.Body.Close()
			for active := true; active; time.Sleep(time.Second) {
				check(b, db.Get(&active, `SELECT EXISTS (SELECT FROM turns WHERE ended_at IS NULL)`))
			}
		}
		defer s.Stop()
	} else {
		work = func() {
			p := w.Start("ticket", "work", "--check", "true")
			for !p.Exited() {
				time.Sleep(time.Second)
			}
			p.Wait().Want(0)
		}
	}
	own, its := ours(), cpuOfTree(postgres)
	work()
	own, its = ours()-own, cpuOfTree(postgres)-its

	var passed int
	check(b, db.Get(&passed, `SELECT count(*) FROM runs WHERE status = 'completed' AND check_result = $1`, store.CheckPassed))
	if passed != n {
		b.Fatalf("%d of %d tickets passed", passed, n)
	}
	each := func(d time.Duration) float64 { return d.Seconds() * 1000 / float64(n) }
	b.Logf("each of %d tickets: %.0f ms in Operator and what it starts, %.0f ms in Postgres", n, each(own), each(its))
	return each(own + its)
}

// cpuOf returns the processor time of a process, and that of the children which it has waited for.
func cpuOf(pid int) (own, ended time.Duration) {
	const tick = 10 * time.Millisecond
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
	if len(fields) < 15 {
		return 0, 0
	}
	var ticks [4]time.Duration
	_, _ = fmt.Sscan(strings.Join(fields[11:15], " "), &ticks[0], &ticks[1], &ticks[2], &ticks[3])
	return (ticks[0] + ticks[1]) * tick, (ticks[2] + ticks[3]) * tick
}

// cpuOfTree returns the processor time of a process and all its descendants, ended or not.
func cpuOfTree(pid int) time.Duration {
	own, ended := cpuOf(pid)
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(text)) {
			id, _ := strconv.Atoi(child)
			own += cpuOfTree(id)
		}
	}
	return own + ended
}
