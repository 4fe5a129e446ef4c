package handlers

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestExportIsWholeAcrossPages(t *testing.T) {
	s := newSite(t, "")
	run := s.submit("hello")
	var want strings.Builder
	for n := range 250 {
		text := fmt.Sprint("line ", n)
		s.must(s.store.Notice(t.Context(), run, text))
		want.WriteString("> " + text + "\n\n")
	}
	if got := s.get("/runs/" + run + "/export").want(http.StatusOK).body; !strings.Contains(got, "## User\n\nhello") || !strings.HasSuffix(got, want.String()) {
		t.Errorf("the export is %q", got)
	}
}
