package handlers

import (
	"net/http"
	"testing"

	"operator/store"
)

func TestTheFirstChangeIsOfferedOnlyAsItCanWork(t *testing.T) {
	s := newSite(t, "")
	s.playDisk(store.Survey{})
	s.get("/start?tool=ready").want(http.StatusOK, "#first-change [name=check][required]", "#first-change [name=attempts][value=none]",
		"#first-change .solid:not([disabled])", "#other-folder [name=tool][value=ready]")
	s.get("/start?tool=out").want(http.StatusOK, "[data-logged-out=out]", "#first-change .solid[disabled]")

	_, member := s.person("ci", store.Member)
	s.post("/people", "sandbox_members", "true").want(http.StatusSeeOther)
	s.anonymous("GET", "/start?tool=ready&cwd=/project", member).want(http.StatusUnprocessableEntity, cause("/project is not one"), "#main [name=tool][value=ready]").lacks("#first-change")
	_, project := s.project("/project")
	s.must(s.store.SetDefaults(t.Context(), project, store.Defaults{Permissions: store.ModeSandbox}))
	s.anonymous("GET", "/start?cwd=/project", member).want(http.StatusOK, "#first-change")
}
