package handlers

import (
	"net/http"
	"strings"
	"testing"

	"operator/store"
)

func TestOnlyAnOwnerReadsAProjectsSettings(t *testing.T) {
	s := newSite(t, "")
	page, _ := s.project("/project")
	s.playDisk(hooked("lint --key hush"))
	for _, role := range store.Roles {
		_, cookies := s.person("a-"+string(role), role)
		shown := s.anonymous("GET", page+"/trust", cookies).want(http.StatusOK, "[data-trust=untrusted]").body + s.anonymous("GET", page, cookies).want(http.StatusOK).body
		if got := strings.Contains(shown, "hush"); got != (role == store.Owner) {
			t.Errorf("whether a %s reads the settings: %t", role, got)
		}
	}
}
