package forge

import "testing"

func TestCompareURL(t *testing.T) {
	const query = "?body=b&expand=1&title=t"
	for _, c := range []struct{ from, to, want string }{
		{"https://me:secret@git.example/acme/app.git/", "", "https://git.example/acme/app/compare/main...op/a%23b" + query},
		{"ssh://git@git.example:2222/acme/app", "", "https://git.example/acme/app/compare/main...op/a%23b" + query},
		{"git@git.example:me/app.git", "git@git.example:acme/app.git", "https://git.example/acme/app/compare/main...me:op/a%23b" + query},
		{"https://bitbucket.org/acme/app.git", "", "https://bitbucket.org/acme/app/pull-requests/new?dest=main&source=op%2Fa%23b"},
		{"https://gitlab.example/acme/team/app.git", "", "https://gitlab.example/acme/team/app/-/merge_requests/new?merge_request%5Bdescription%5D=b" +
			"&merge_request%5Bsource_branch%5D=op%2Fa%23b&merge_request%5Btarget_branch%5D=main&merge_request%5Btitle%5D=t"},
		{"/srv/acme/app.git", "", ""},
		{"file:///srv/acme/app.git", "", ""},
		{"-oProxyCommand=x:acme/app", "", ""},
	} {
		route := Route{From: Locate(t.Context(), c.from), To: Locate(t.Context(), c.to, c.from), Head: "op/a#b", Target: "main"}
		if got := route.CompareURL("t", "b"); got != c.want {
			t.Errorf("%s: got %q, want %q", c.from, got, c.want)
		}
	}
}
