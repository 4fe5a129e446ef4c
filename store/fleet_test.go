package store

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"operator/store/transcript"
)

func (f *fixture) fleet(filter Filter) Fleet {
	f.t.Helper()
	fleet, err := f.Fleet(f.t.Context(), filter)
	f.ok(err)
	return fleet
}

func TestFleetOrdersPagesAndFilters(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.ask(f.start("asks"), ModeAll, hour)
	f.start("runs")
	var last Turn
	for i := range 4 {
		last = f.start(fmt.Sprint("done", i))
		f.complete(last, "")
	}
	f.ok(f.ArchiveRun(ctx, last.RunID, true))
	var titles []string
	for page := f.fleet(Filter{Limit: 2}); ; page = f.fleet(Filter{Limit: 2, After: page.Next}) {
		for _, row := range page.Rows {
			titles = append(titles, row.Title)
		}
		if page.Next == "" {
			break
		}
	}
	want(t, "the order", strings.Join(titles, " "), "asks runs done2 done1 done0")
	want(t, "running runs", len(f.fleet(Filter{Status: Running, Tool: "demo", Kind: KindAgent}).Rows), 1)
	want(t, "the archived run", f.fleet(Filter{Archived: true}).Rows[0].ID, last.RunID)
	_, err := f.Fleet(ctx, Filter{After: "x"})
	f.refused(err, Invalid, "cursor")

	overview, err := f.Overview(ctx, time.Hour, 24)
	f.ok(err)
	want(t, "the overview", fmt.Sprint(overview.NeedsYou.Count, overview.Running.Count, len(overview.Buckets),
		overview.Buckets[22].Turns+overview.Buckets[23].Turns), "1 1 24 4")
}

func TestATicketInReviewNeedsYouEvenWhenArchived(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	project := Board{Machine: DefaultMachine, Dir: "/project"}
	f.ok(f.SyncTickets(ctx, project, func([]Ticket) ([]Ticket, error) { return []Ticket{{Name: "a.md", Folder: FolderQueue}}, nil }))
	tickets, err := f.Tickets(ctx, project)
	f.ok(err)
	_, err = f.StartTicket(ctx, tickets[0].ID, f.prepared(NewRun{Kind: KindTicket, Prompt: "fix", Permissions: ModeEdits, Worktree: true}))
	f.ok(err)
	turn := f.claim()
	f.complete(turn, "")
	f.ok(f.ArchiveRun(ctx, turn.RunID, true))
	asking := f.start("asks twice")
	f.ask(asking, ModeAll, hour)
	f.ask(asking, ModeAll, hour)
	overview, err := f.Overview(ctx, time.Hour, 24)
	f.ok(err)
	want(t, "the count", overview.NeedsYou.Count, 2)
	want(t, "the runs that it links to", len(f.fleet(overview.NeedsYou.Filter).Rows), 2)
}

func TestAFlowSaysThatAnOpsRequestExpired(t *testing.T) {
	f := newFixture(t)
	run := f.planned(NewRun{})
	f.ok(f.EndTurn(t.Context(), f.claim(), Outcome{Status: Completed, Cause: transcript.CauseRequestExpired, Reason: "It expired.", Result: "a"}))
	for range 4 {
		f.complete(f.claim(), "done")
	}
	want(t, "that the flow went without a grant", f.wantStatus(run, Completed).WentWithoutGrant(), true)
}

func TestSearchFindsTitlesAndTranscripts(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.start("unrelated")
	turn := f.start("look around")
	f.ok(f.Append(ctx, entries(turn, 1, "The Überlauf is in cmd/Main.go, 数据库连接")))
	f.complete(turn, "")
	f.ok(f.RenameRun(ctx, turn.RunID, "Heron hunt"))
	for query, match := range map[string]string{"main.go": "Main.go", "überl": "Überl", "数据库": "数据库", "heron": "", "around überlauf": "Überlauf", "unrel": "unrel", "cmd ' & | main": "cmd"} {
		rows := f.fleet(Filter{Query: query}).Rows
		if len(rows) != 1 || (rows[0].ID == turn.RunID) == (query == "unrel") || rows[0].Passage.Match != match {
			t.Errorf("%q found %+v", query, rows)
		}
	}
	want(t, "matches of punctuation", len(f.fleet(Filter{Query: "!!"}).Rows), 0)
}

func TestFindingByFolderIDAndWordsOfSeveralTurns(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	for _, dir := range []string{"/srv/api2", "/srv/a_i", "/srv/api/web"} {
		f.create(NewRun{Prompt: "heron", Title: dir[len(dir)-1:], Dir: dir})
		f.complete(f.claim(), "")
	}
	sub := f.create(NewRun{Prompt: "heron", Dir: "/srv/api"})
	f.complete(f.claim(), "")
	f.ok(f.RenameRun(ctx, sub.RunID, "birds"))
	var turn Turn
	for _, prompt := range []string{"egret", "stork"} {
		if turn.ID != "" {
			f.complete(turn, "")
		}
		_, err := f.AddTurn(ctx, NewTurn{RunID: sub.RunID, Prompt: prompt})
		f.ok(err)
		turn = f.claim()
	}
	for filter, titles := range map[Filter]string{
		{Project: "/srv/api"}:                   "birds b",
		{Project: "/srv/x/../api/web/"}:         "b",
		{Project: "/srv/a_i"}:                   "i",
		{Project: "/srv/ap"}:                    "",
		{Project: "/"}:                          "birds b i 2",
		{Project: "/srv/api", Query: "heron"}:   "birds b",
		{Query: "/srv/api/web"}:                 "b",
		{Query: "api heron"}:                    "birds b",
		{Query: "heron egret"}:                  "birds",
		{Query: "stork birds heron egr"}:        "birds",
		{Query: "heron egret", Limit: 1}:        "birds",
		{Query: "heron absent"}:                 "",
		{Query: "heron.egret"}:                  "",
		{Query: "run_"}:                         "",
		{Query: sub.RunID}:                      "birds",
		{Query: sub.RunID, Status: Failed}:      "",
		{Query: sub.RunID[len("run_"):][:6]}:    "birds",
		{Query: turn.BranchID[:len("br_")+5]}:   "birds",
		{Query: " " + strings.ToUpper(turn.ID)}: "birds",
	} {
		var found []string
		for _, row := range f.fleet(filter).Rows {
			found = append(found, row.Title)
		}
		want(t, fmt.Sprintf("what %+v finds", filter), strings.Join(found, " "), titles)
	}
	want(t, "the passage of words in two turns", f.fleet(Filter{Query: "heron egret"}).Rows[0].Passage.Match, "egret")
	want(t, "the place of a turn's id", f.fleet(Filter{Query: turn.ID}).Rows[0].Hit.Item, turn.ID)
}

func FuzzSearchText(f *testing.F) {
	f.Add("İstanbul's \x00 main.go \xff", "i̇stanbul \\ ' :*")
	f.Fuzz(func(t *testing.T, text, query string) {
		if vector := searchVector(text); strings.ContainsAny(vector, "'\\:&|!()\x00") || !utf8.ValidString(vector) {
			t.Errorf("the vector %q needs quoting", vector)
		}
		if line := transcript.Headline(text+passage(text, query).Match, 20); !storable(line) || utf8.RuneCountInString(line) > 20 {
			t.Errorf("bad headline %q", line)
		}
	})
}

func TestRetentionKeepsTheRowAndSparesActiveRuns(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	active, old := f.start("active"), f.start("old")
	f.ok(f.SaveSnapshot(ctx, old.Hold(), old.BranchID, 0, []byte("session"), "hash"))
	f.complete(old, "")
	f.sql(`UPDATE runs SET updated_at = now() - interval '2 hours'`)
	f.complete(f.start("recent"), "")
	for _, expected := range []bool{true, false} {
		found, err := f.PruneOldest(ctx, DefaultMachine, hour)
		f.ok(err)
		want(t, "found", found, expected)
	}
	for run, left := range map[string]int{old.RunID: 0, active.RunID: 1} {
		f.ok(f.DropEvents(ctx, run))
		items, _ := f.Items(ctx, run, "")
		want(t, "items left", len(items), left)
	}
	snapshot, _ := f.Snapshot(ctx, old.BranchID)
	want(t, "the snapshot", len(snapshot), 0)
	want(t, "the row says so", strings.Contains(f.wantStatus(old.RunID, Completed).Pruned, "snapshots"), true)
	_, err := f.AddTurn(ctx, NewTurn{RunID: old.RunID, Prompt: "more"})
	f.refused(err, Conflict, "can no longer be resumed")
	f.refused(f.DeleteRun(ctx, active.RunID), Conflict, "active")
	f.ok(f.DeleteRun(ctx, old.RunID))
}
