package handlers

import (
	"net/http"
	"reflect"
	"testing"

	"operator/store"
	"operator/store/rule"
	"operator/store/transcript"
)

func TestAControlShowsWhichSideOfTheSandboxHolds(t *testing.T) {
	s := newSite(t, "")
	page := "/runs/" + s.submit("work", "permissions", "all")
	a := s.claim()
	s.post(page+"/permissions", "permissions", "sandbox").want(http.StatusSeeOther)
	s.get(page).want(http.StatusOK, `#p-next-mode[data-mode=sandbox][data-crossing]:contains("In force: Auto-allow all, until the next turn")`,
		"#p-permissions [value=sandbox][selected]").lacks("[data-confined]")
	a.end(store.Failed, "")
	s.get(page).want(http.StatusOK, "[data-retry] [name=permissions][value=sandbox]").lacks(".turn-end [data-confined], [data-crossing]")

	s.post(page+"/turns", "retry_of", a.turn.ID).want(http.StatusSeeOther)
	a = s.claim()
	s.must(s.store.SaveServers(t.Context(), a.turn.Hold(), []store.Server{{Port: 3000, URL: "http://preview.localhost:4100/"}}))
	a.ask(transcript.Ask{Kind: transcript.AskPermission, Rules: []string{"fetch:example.test"},
		Call: transcript.Call{Name: "Connect", Action: transcript.ActionFetch, Target: "https://example.test", Input: "While running: npm ci"}})
	s.get(page).want(http.StatusOK, `.card:contains("While running: npm ci") [data-allow]:contains("this turn")`, `[data-rule]:contains("fetch:example.test")`)
	s.post(page+"/permissions", "permissions", "ask").want(http.StatusSeeOther)
	s.get(page).want(http.StatusOK, `#p-next-mode[data-mode=ask]:contains("In force: Sandbox, until")`, "#p-setup [data-confined]",
		`[data-server="3000"][rel=noreferrer][href="http://preview.localhost:4100/"]`)
	a.end(store.Completed, "done")
	s.get(page).want(http.StatusOK, ".turn-end [data-confined]").lacks("#p-setup [data-confined], [data-server]")

	s.post(page+"/turns", "prompt", "on").want(http.StatusSeeOther)
	s.claim().ask(transcript.Ask{Kind: transcript.AskPermission,
		Call: transcript.Call{Name: "Accept new settings", Action: transcript.ActionOther, Target: ".mcp.json", Input: `{"a": "<b>"}`, Warning: "These appeared."}})
	s.get(page).want(http.StatusOK, `.card:contains("left new settings") pre:contains('{"a": "<b>"}')`).lacks(`.card:contains("The agent marks")`)
}

func TestTheSandboxIsOfferedOnlyWhereItWorks(t *testing.T) {
	s := newSite(t, "")
	const disabled = "[value=sandbox][disabled]"
	s.browse("/fleet?new=flow").want(http.StatusOK, "#new-run [value=sandbox]", "#d-sandbox").lacks(disabled)
	far, err := s.store.Locate(t.Context(), store.Place{Machine: store.DefaultMachine, Host: "box", Dir: "/far", Checkout: "/far"})
	s.must(err)
	s.get("/projects/"+far.ID).want(http.StatusOK, "#set-defaults "+disabled+`[title*="SSH host"]`)
	confined := s.submit("near", "permissions", "sandbox")

	m, err := s.store.Machine(t.Context(), store.DefaultMachine)
	s.must(err)
	m.Publisher, m.Sandbox = s.runner.ID, store.SandboxHealth{Checked: true, Problem: "install bubblewrap"}
	s.must(s.store.PublishMachine(t.Context(), m))
	s.get("/tools").want(http.StatusOK, `[data-sandbox=false]:contains("install bubblewrap")`)
	s.browse("/schedules?new=agent").want(http.StatusOK, "#main "+disabled+`[title*="install bubblewrap"]`, "#d-sandbox"+disabled)
	// A browser leaves a disabled choice out of its form, which would take the run out of the sandbox unasked.
	s.get("/runs/"+confined).want(http.StatusOK, "#p-permissions [value=sandbox][selected]").lacks("#p-permissions " + disabled)
}

func TestAProjectOpensItsSandbox(t *testing.T) {
	s := newSite(t, "")
	page, id := s.project("/project")
	s.playDisk(store.Survey{Root: "/project"})
	s.get(page+"/trust").want(http.StatusOK, "#recommended [name=permissions][value=sandbox]")
	s.post(page+"/sandbox", "read", "~/my data, raw\r\n\r\n/opt/<b>\r\n", "variables", "A, B_*", "ports", "5432 6379 5432").want(http.StatusSeeOther)
	s.post(page+"/sandbox", "write", "/cache", "variables", "").want(http.StatusSeeOther)
	s.post(page+"/sandbox", "write", "", "ports", "db").want(http.StatusUnprocessableEntity, cause("A port is a number"))
	p, err := s.store.Project(t.Context(), id)
	s.must(err)
	if want := (store.Openings{Read: []string{"~/my data, raw", "/opt/<b>"}, Write: []string{"/cache"}, Ports: []int{5432, 6379}}); !reflect.DeepEqual(p.Sandbox, want) {
		t.Errorf("got %+v, want %+v", p.Sandbox, want)
	}
	for _, set := range rule.HostSets {
		row := "[data-hosts=" + set.Name + "]"
		offered := s.get(page).want(http.StatusOK, `[data-openings]:contains("/opt/<b>")`).Find(row+" [name=rule]").AttrOr("value", "")
		s.post(page+"/rules", "rule", offered).want(http.StatusSeeOther)
		s.get(page).want(http.StatusOK, row+"[data-allowed=true]")
	}
}
