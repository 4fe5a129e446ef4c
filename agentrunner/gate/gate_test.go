package gate

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"operator/store/rule"
	"operator/store/transcript"
)

// workspace is a repository with a secret, a link out, and folders that are or pose as other repositories.
func workspace(tb testing.TB, rules ...string) Policy {
	top, err := filepath.EvalSymlinks(tb.TempDir())
	root := filepath.Join(top, "app")
	for _, name := range []string{"secret", "app/.git/HEAD", "app/.env", "app/Makefile", "app/src/a.go", "app/src/b.go", "app/keys/id.pem",
		"app/fake/HEAD", "app/fake/deep/x", "app/vendor/.git/HEAD", "app/odd/--exec=x", "app/scripts/hook.sh"} {
		err = errors.Join(err, os.MkdirAll(filepath.Dir(filepath.Join(top, name)), 0o700), os.WriteFile(filepath.Join(top, name), nil, 0o600))
	}
	if err = errors.Join(err, os.Symlink("..", root+"/out"), os.Symlink("../.env", root+"/keys/plain")); err != nil {
		tb.Fatal(err)
	}
	p := Policy{Root: root, Dir: root, Home: top, Git: true, Secrets: []string{".env", "**/*.pem"}, Protected: []string{root + "/scripts/hook.sh"},
		Tracked: func() ([]string, error) { return []string{"Makefile", "src/a.go"}, nil }}
	for _, text := range rules {
		effect := rule.Allow
		if rest, ok := strings.CutPrefix(text, "!"); ok {
			effect, text = rule.Refuse, rest
		}
		r, err := rule.Parse(effect, rule.Command, text)
		if err != nil {
			tb.Fatalf("%s: %v", text, err)
		}
		p.Rules = append(p.Rules, r)
	}
	return p
}

func run(line string) transcript.Call {
	return transcript.Call{Action: transcript.ActionCommand, Target: line}
}

func edit(paths ...string) transcript.Call {
	return transcript.Call{Action: transcript.ActionEdit, Paths: paths}
}

func fetch(url string) transcript.Call {
	return transcript.Call{Action: transcript.ActionFetch, Target: url}
}

func wantEffect(t *testing.T, p Policy, want rule.Effect, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if got := Decide(run(line), p); got.Effect != want {
			t.Errorf("%.80q: got %q by %q, want %q", line, got.Effect, got.By, want)
		}
	}
}

const commitMessage = "git commit -m \"$(cat <<'EOF'\nDon't cache (yet)\n\nCo-Authored-By: A <a@example.com>\nEOF\n)\""

func TestOrdinarySpellingsPassAndNothingMore(t *testing.T) {
	p := workspace(t, "make test", "go test", "tail", "git status", "git commit", "git push", "rm -rf build")
	wantEffect(t, p, rule.Allow,
		`make test`, ` make   "test" `, `m\ake 'test'`, `make test 2>&1`, `make test >/dev/null`, `make test > /dev/null 2>&1`, `make test &>/dev/null`,
		`make test 2>&1 | tail -5`, `CI=1 make test`, `CI=true NO_COLOR=1 make test`, `env CI=1 TERM=dumb make test`, `timeout 60 make test`, `time make test`,
		`cd src && make test`, "cd "+p.Root+" && make test", "cd src && cd .. && make test\ngit status",
		`(cd src && go test ./...)`, `make test || true`, `make test -j4`, `go test ./... -run 'A|B$' -count=1`, `go test src/*.go`,
		`bash -lc 'make test'`, `/bin/zsh -c "cd src && git status"`, `git commit -m "Use /api, not ../x"`, commitMessage, `git push origin main`, `rm -rf build`)
	wantEffect(t, p, "",
		``, `true`, `cd src`, `make`, `make deploy`, `make test deploy`, `make test SHELL=x`, `make test -f other`, `make test --eval=x`, `make tes*`, `./make test`, `"make test"`,
		`make test; rm x`, `make test && rm x`, `make test | sh`, "make test\nrm x", `make test &`, `! make test`, `{ make test; }`, `f() { make test; }`,
		`make test > x`, `make test >> /dev/null/../x`, `make test 3>&1`, `make test >&x`, `make test < .env`, `make &>/dev/null test`, "make test <<E\nE",
		`make test $(rm x)`, "make test `rm x`", `go test $X`, `go test "$(ls)"`, `go test <(ls)`, `go test $'a'`, `go test {-exec,x}`, `go test ~`, `go test =ls`,
		`PATH=. make test`, `MAKEFLAGS=-e make test`, `CI=$(x) make test`, `CI='a b' make test`, `LD_PRELOAD=x make test`, `env PATH=. make test`, `CI=1; make test`, `sudo make test`,
		`cd .. && make test`, `cd /tmp && make test`, `cd out && make test`, `cd out/app && make test`, `cd && make test`, `cd - && make test`, `cd gone && make test`, `cd src; cd ..; make test`,
		`go test -exec x`, `go test -toolexec=x`, `go test -o ../x`, `go test -coverprofile=/tmp/x`, `go test ../other`, `go test out/secret`, `cd odd && go test *`,
		`tail .env`, `tail ./keys/plain`, `tail keys/*`, `tail .e*`, `tail src/../.env`, `tail .git/HEAD`, `tail scripts/hook.sh`, `rm -rf build src`,
		`git push --force`, `git push -f`, `git push origin +main`, `git push origin :main`, `git push --receive-pack=x`, `git commit --no-verify`, `git commit -F .env`, `git -C fake status`,
		`cd fake && git status`, `cd fake/deep && git status`, `cd vendor && git status`, `cd gone; cd fake; git status`, `true | cd fake; git status`,
		"git commit -m \"$(cat <<EOF\nx\nEOF\n)\"", "git commit -m \"$(cat .env <<'EOF'\nx\nEOF\n)\"", commitMessage+" && make test",
		"make test # note", "make test\r", "make test \u202e", "go test "+strings.Repeat("a", maxCommand),
		`bash -c 'make test; rm x'`, `bash -ic 'make test'`, `./bash -c 'make test'`, `bash -c 'make test' > x`)

	elsewhere := run("make test")
	if elsewhere.Dir = filepath.Dir(p.Root); Decide(elsewhere, p).Effect != "" {
		t.Error("a rule held outside the workspace")
	}
	if v := Decide(run("make test | tail -1 && make test"), p); v.By != "rule make test, rule tail" || len(v.Rules) != 2 {
		t.Errorf("the verdict is %+v", v)
	}
	p.Remote = true
	wantEffect(t, p, rule.Allow, `CI=1 make test 2>&1`)
	wantEffect(t, p, "", `cd src && make test`, `git status`, `go test *`, `tail .env`)
}

func TestTheAllowListJudgesNoArguments(t *testing.T) {
	p := workspace(t, "make test")
	var err error
	if p.Listed, err = NewAllowList([]string{"git status", "go", "ls", "cd"}); err != nil {
		t.Fatal(err)
	}
	wantEffect(t, p, rule.Allow, `go run /tmp/x.go`, `ls ~ {a,b} *.go`, `git "status" --short | ls`, `cd /tmp && ls`, `ls '$(rm x)' \;`)
	wantEffect(t, p, "", `git push`, `ls > x`, `A=1 ls`, `cd fake && git status`, `cd /tmp && make test`)
	for _, entry := range []string{"", "git *", "a; b", "a > b", "A=1 a", "$A", "~/bin/a", "a '"} {
		if _, err := NewAllowList([]string{"ls", entry}); err == nil || !strings.Contains(err.Error(), entry) {
			t.Errorf("%q: got %v", entry, err)
		}
	}
}

func TestTheReadOnlySet(t *testing.T) {
	p := workspace(t, "set:read-only")
	wantEffect(t, p, rule.Allow,
		`ls`, `ls -la src`, `pwd`, `cat Makefile src/*.go`, `tail -n 5 src/a.go`, `head -20 `+p.Root+`/Makefile`, `grep -rn /api src`, `grep -e x --include=*.go -r src`, `rg -n x src`,
		`rg --files`, `sed -n '1,20p' src/a.go`, `find . -name '*.go' -not -path './x/*'`, `wc -l src/a.go | sort -n | uniq -c`, `echo done`, `ls -R`,
		`git status`, `git status --short`, `git diff`, `git diff --cached HEAD`, `git diff --stat main..HEAD`, `git --no-pager log --oneline -5`, `git log -p -- src/a.go`,
		`git diff HEAD~1 --name-only`, `git branch -a`, `git show --stat`, `cd src && git status`)
	wantEffect(t, p, "",
		`cat .env`, `cat .ENV`, `cat keys/id.pem`, `cat keys/plain`, `cat ../secret`, `cat out/secret`, `cat out/../x`, `cat /etc/passwd`, `cat ~/secret`, `cat .e?v`, `cd src && cat ../.env`, `ls ..`, `ls .*`,
		`grep -r KEY .`, `grep -r KEY`, `grep -R KEY src`, `grep -f .env Makefile`, `grep -e x .env`, `grep --file=.env x`, `grep --include x .env`, `rg KEY`, `rg --pre x y src`, `diff -u src keys`,
		`tail -f Makefile`, `sort -o x Makefile`, `uniq Makefile x`, `sed -i s/a/b/ Makefile`, `sed -n '1w x' Makefile`, `find . -delete`, `find . -exec x ;`, `find / -name x`, `find -L out`, `rm x`, `echo x > y`,
		`git diff .env`, `git show HEAD:.env`, `git show`, `git log -p`, `git diff HEAD~1`, `git diff --output=x`, `git diff --no-index ../secret x`, `git diff --ext-diff`, `git log --format=%GG`,
		`git branch x`, `git -c core.pager=x log`, `git -C fake status`, `git stash`, `cd fake && git status`, `cd vendor && git diff`)

	p.Tracked = func() ([]string, error) { return []string{"keys/id.pem"}, nil }
	wantEffect(t, p, "", `git diff`)
	p.Secrets = nil
	wantEffect(t, p, rule.Allow, `git diff`, `git show HEAD:src/a.go`, `git log -p`, `grep -r KEY .`)
	p.Git = false
	wantEffect(t, p, "", `git status`)
}

func TestARuleForASearchReadsNoSecret(t *testing.T) {
	p := workspace(t, "grep", "rg", "diff")
	wantEffect(t, p, rule.Allow, `grep -n x Makefile`, `grep -rn x src`, `rg x src`, `diff src/a.go src/b.go`)
	wantEffect(t, p, "", `grep -r KEY .`, `grep -R KEY`, `grep -d recurse KEY keys`, `rg -uu KEY`, `diff -rN keys src`)
	p.Secrets = nil
	wantEffect(t, p, rule.Allow, `grep -R KEY`, `rg -uu KEY`)

	p = workspace(t, "git diff", "git show")
	wantEffect(t, p, rule.Allow, `git diff`, `git show HEAD`)
	p.Tracked = func() ([]string, error) { return []string{"keys/id.pem"}, nil }
	wantEffect(t, p, rule.Allow, `git diff src/a.go`, `git diff --stat`)
	wantEffect(t, p, "", `git diff`, `git show HEAD`)
}

func TestALaunchersRuleReachesNoShell(t *testing.T) {
	p := workspace(t, "docker exec app", "docker run -v a:b alpine ls", "uv run --with requests", "npx -y eslint",
		"kubectl -n prod", "docker compose exec web bundle exec rspec", "uv run --project api pytest")
	wantEffect(t, p, rule.Allow, `docker run -v a:b alpine ls`, `uv run --project api pytest -q`, `npx -y eslint .`, `kubectl -n prod get pods`,
		`docker compose exec web bundle exec rspec`)
	wantEffect(t, p, "", `docker exec app bash -c 'rm -rf data'`, `docker exec app rm data`, `uv run --with requests python -c x`,
		`uv run --with requests rm data`, `kubectl -n prod exec pod -- ls`)
}

func TestARefusalIsFoundWhereverItHides(t *testing.T) {
	p := workspace(t, "git status", "git push", "!git push", "!rm -rf", "!curl*example.com", "!edit:docs", "!./deploy.sh")
	wantEffect(t, p, rule.Refuse,
		`git push`, `git status && git push origin`, `/usr/bin/git -C src push`, `g\it "push"`, `A=1 git push > x &`, `echo $(git push)`, `if true; then git push; fi`,
		`bash -c 'git push'`, `sudo -u x env A=1 git push`, `eval git push`, `xargs -n1 git push`, `find . -exec rm -rf {} +`, `nohup sh -c "sh -c 'git push'"`,
		`rm -f -r x`, `rm -Rf x`, `rm --recursive --force x`, `rm x -rvf`, `curl -s https://example.com`, `echo x > docs/a.md`, `bash -x deploy.sh`, `. ./deploy.sh`, `sudo sh deploy.sh`)
	wantEffect(t, p, rule.Ask, `$GIT push`, `git $ACTION`, `echo git push | sh`, `bash -c "$X"`, `git {push,x}`, `git 'unclosed`, `cd docs && echo x > a.md`)
	wantEffect(t, p, "", `git stash push`, `git commit -m push`, `echo git push`, `rm -r x`, `cat docs/a.md`, `cat deploy.sh`, `cd src && echo x > a.md`, `[ -f x ] && ls $HOME`)
	wantEffect(t, p, rule.Allow, `git status`)
	if Decide(transcript.Call{Action: transcript.ActionLaunch}, p).Effect != rule.Ask {
		t.Error("a tool that cannot be held to refusals starts unasked")
	}
}

func TestTheRepositoryAndTheAgentCanOnlyTighten(t *testing.T) {
	p := workspace(t, "npm publish", "make test", "rm")
	p.Limits = []rule.Rule{{Effect: rule.Ask, Kind: rule.Command, Pattern: "npm publish *"}, {Effect: rule.Refuse, Kind: rule.Command, Pattern: "make test"},
		{Effect: rule.Ask, Kind: rule.Read, Pattern: "keys/**"}}
	wantEffect(t, p, rule.Ask, `npm publish`, `npm publish --tag next`)
	wantEffect(t, p, rule.Refuse, `make test`)
	dangerous := run("rm -rf src")
	dangerous.Warning = "It removes the working directory."
	for _, call := range []transcript.Call{dangerous, {Action: transcript.ActionRead, Target: "keys/id.pem"}} {
		if v := Decide(call, p); v.Effect != rule.Ask || Suggest(call, p) != nil {
			t.Errorf("%s: %+v", call.Target, v)
		}
	}
}

func TestEditsFetchesAndTools(t *testing.T) {
	p := workspace(t, "edit:.", "edit:.github/", "edit:.claude/", "!edit:src/gen", "fetch:go.dev", "fetch:*.example.com", "!fetch:bad.example.com", "mcp:docs", "mcp:db/read", "!mcp:docs/wipe")
	tool := func(name string) transcript.Call { return transcript.Call{Action: transcript.ActionOther, MCP: name} }
	for want, calls := range map[rule.Effect][]transcript.Call{
		rule.Allow:  {edit("src/a.go", "new/b"), edit(p.Root + "/.github/ci.yml"), fetch("https://GO.dev/doc"), fetch("http://a.example.com"), tool("docs/search"), tool("db/read")},
		rule.Refuse: {edit("src/a.go", "SRC/gen/x.go"), edit("out/app/src/gen/x"), fetch("https://bad.example.com.:8443/"), tool("docs/wipe")},
		rule.Ask:    {fetch("https://go.dev@bad.example.com"), fetch(`https://go.dev\@x`)},
		"": {edit(), edit("src/a.go", ".env"), edit("keys/plain"), edit("out/secret"), edit(".git/config"), edit(".claude/settings.json"), edit(".github/.x"), edit("scripts/hook.sh"),
			fetch("https://go.dev.evil.test"), fetch("https://go.dev:8080"), fetch("https://example.com"), fetch("go.dev"), tool("db/write"), tool("docsx/search")},
	} {
		for _, call := range calls {
			if got := Decide(call, p); got.Effect != want {
				t.Errorf("%+v: got %+v, want %q", call, got, want)
			}
		}
	}
}

func TestSuggestionsAreNarrow(t *testing.T) {
	p := workspace(t, "git status")
	for want, calls := range map[string][]transcript.Call{
		"make test":             {run("make test"), run("cd src && CI=1 make test 2>&1"), run("git status && make test")},
		"make test|tail":        {run("make test 2>&1 | tail -5")},
		"make test deploy":      {run("make test deploy")},
		"make -C src test":      {run("make -C src test")},
		"go test":               {run("go test ./... -run X")},
		"npm run build":         {run("npm run build")},
		"docker exec app ls":    {run("docker exec app ls")},
		"npx eslint":            {run("npx eslint src")},
		"python3 -m pytest":     {run("python3 -m pytest -q")},
		"git add|git commit":    {run("git add -A && " + commitMessage)},
		"git push --force":      {run("git push --force")},
		"rm -rf build":          {run("rm -rf build")},
		"edit:src/|edit:go.mod": {edit("src/a.go", "src/b.go", p.Root+"/go.mod")},
		"fetch:go.dev":          {fetch("https://go.dev/doc")},
		"": {run("make"), run("make -j4"), run("git"), run("npm run"), run("bash x.sh"), run("sh"), run("python3 x.py"), run("python3.12 -c 'print(1)'"), run("node -e x"), run("npx node x"),
			run("docker exec app sh -c 'npm test'"), run("sudo make test"), run("xargs rm"), run("awk '{print}' x"), run("make test > x"), run("cd fake && git status"), edit("../secret"), edit(".git/config"), fetch("a query")},
	} {
		for _, call := range calls {
			if got := strings.Join(Suggest(call, p), "|"); got != want {
				t.Errorf("%q%v: got %q, want %q", call.Target, call.Paths, got, want)
			}
		}
	}
}
