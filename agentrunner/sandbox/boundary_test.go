//go:build linux

package sandbox

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"operator/agentrunner/driver"
)

func TestNothingOutsideCanBeRead(t *testing.T) {
	w := newWorld(t)
	w.outside(`mkdir -p ~/another config secrets deep/er; ln -s ~/.ssh/key link; ln -s real.txt .env.link; ln -s .env AGENTS.md; echo fine >CLAUDE.md
		echo SECRET | tee ~/another/file .env config/db.yml secrets/a deep/er/.env real.txt; git add config; git commit -qm config
		git remote add origin https://me:SECRET@example.com/r.git; git config http.extraHeader 'Authorization: SECRET'`)
	w.Env = append(w.Env, "AWS_SECRET=SECRET", "OPERATOR_TOKEN=SECRET", "DATABASE_URL=SECRET", "LISTED_ONE=passed")
	w.Variables, w.Secrets = []string{"LISTED_*", "OPERATOR_*"}, []string{"**/.env", "config/db.yml", "secrets/**", ".env.link"}
	b := w.open()
	w.equal(w.in(b, `fails 'cat ~/.ssh/key' 'cat link' 'ls ~/another' 'ls ~/.operator' 'ls ~/.config/operator' 'cat .env' 'cat deep/er/.env' 'cat config/db.yml' \
			'cat secrets/a' 'cat .env.link' 'cat real.txt' 'mv .env e' 'ln .env e' 'mv config c' 'umount .env' 'test -r /etc/shadow -a -f /etc/shadow' \
			'cat /proc/1/environ' 'readlink /proc/1/fd/5' 'test -e /proc/self/fd/3 -o -e /proc/self/fd/4 -o -e /proc/self/fd/5'
		{ env; git config --list; grep -rsI . ~ /run/operator/fixed || true; } | grep SECRET || true
		git add . && git status --short; echo $LISTED_ONE`), "A  .env.link\nA  AGENTS.md\nA  CLAUDE.md\nA  link\npassed")

	// Nor does Operator read them on the agent's behalf.
	for _, name := range []string{"link", ".env", "AGENTS.md", "../another/file"} {
		if file, err := b.Files().Read(t.Context(), filepath.Join(w.Dir, name)); err == nil {
			t.Errorf("Files read %s: %s", name, file.Data)
		}
		if data, err := b.ReadFile(t.Context(), name); err == nil {
			t.Errorf("ReadFile read %s: %s", name, data)
		}
	}
	file, err := b.Files().Read(t.Context(), filepath.Join(w.Dir, "CLAUDE.md"))
	w.must(err)
	w.equal(string(file.Data), "fine\n")

	if b.Outdated() {
		t.Error("outdated, though nothing has changed")
	}
	if w.outside(`echo SECRET >deep/.env`); !b.Outdated() {
		t.Error("a new secret went unnoticed")
	}
	if w.outside(`rm deep/.env; cp .env saved; mv saved .env`); !b.Outdated() {
		t.Error("a secret that an editor replaced went unnoticed")
	}
}

func TestNothingOutsideCanBeWritten(t *testing.T) {
	w := newWorld(t)
	w.outside(`mkdir -p ~/shared ~/output .claude pkg/.vscode .husky/_ scripts; ln -s ~/.ssh out; git config include.path ../team.gitconfig
		touch .claude/settings.json .mcp.json pkg/.vscode/tasks.json .husky/pre-push team.gitconfig; echo read >~/shared/file; git config core.hooksPath .husky/_
		git init -q vendored`)
	w.Read, w.Write = []string{"~/shared"}, []string{"~/output"}
	state := `find ~ -path ~/.operator/sandboxes -prune -o -path ~/output -prune -o -type f -printf '%p %s %C@\n' | sort`
	before := w.outside(state)
	w.equal(w.inside(`fails 'echo x >out/key' 'echo x >~/shared/file' 'ln ~/shared/file hard' 'test -w /usr/bin' 'test -w /etc' 'mkdir /new' 'test -w /run/operator/operator' \
			'echo x >.claude/settings.json' 'touch .claude/new' 'mv .claude c' 'rm .mcp.json' 'echo x >pkg/.vscode/tasks.json' 'echo x >.husky/pre-push' 'touch .husky/_/pre-commit' \
			'echo x >team.gitconfig' 'git config core.fsmonitor x' 'git config --global alias.x y' 'touch .git/hooks/pre-commit' 'mv .git g' 'mv vendored v' 'echo x >vendored/.git/config' \
			'touch /run/operator/git/objects/x' 'mv ~/project ~/moved'
		echo x >../beside; echo x >~/.bashrc; echo x >/tmp/x; echo /tmp >.git/commondir; cat ~/shared/file >~/output/file`), "")
	w.equal(w.outside(state), before)
	w.equal(w.outside(`cat ~/output/file; ls ~/.operator/sandboxes/live`), "read")
	w.equal(w.inside(`cat ~/.bashrc; fails 'cat /tmp/x'; git log --format=%s`), "x\none")
}

// Root needs no capability to change most of the kernel's settings, of which some name a program to run. This only asks, and writes none.
func TestTheKernelsSettingsAreReadOnly(t *testing.T) {
	w := newWorld(t)
	w.equal(w.inside(`find /proc/sys/kernel/core_pattern /proc/sys/kernel/modprobe /proc/sys/vm /proc/sysrq-trigger /sys -type f -writable 2>/dev/null | head
		test -r /proc/sys/kernel/core_pattern`), "")
}

func TestOwnFoldersAreRefused(t *testing.T) {
	w := newWorld(t)
	w.outside(`ln -s ~/.ssh planted`)
	for want, change := range map[string]func(*Spec){
		"holds your home directory": func(s *Spec) { s.Place.Root = w.home },
		"holds Operator's config":   func(s *Spec) { s.Read = []string{"~/.config"} },
		"is Operator's own":         func(s *Spec) { s.Read = []string{"~/.operator/token"} },
		"repository itself":         func(s *Spec) { s.Write = []string{"~/project/.git/hooks"} },
		"is a link in a place":      func(s *Spec) { s.Read = []string{"~/project/planted"} },
	} {
		spec := w.Spec
		change(&spec)
		_, err := Open(t.Context(), spec)
		w.contains(fmt.Sprint(err), want)
	}
}

// Operator runs git after every turn, long before a card could show what has appeared.
func TestNoRoomIsLeftForAProgramOrSettingThatGitWouldTakeOutside(t *testing.T) {
	w := newWorld(t)
	w.outside(`mkdir real; ln -s real linked`)
	for _, dir := range []string{"project/node_modules/.bin", "project/linked", "project"} {
		spec := w.Spec
		spec.Env = append(slices.Clip(w.Env), "PATH="+w.path(dir)+":/usr/bin")
		w.contains(fmt.Sprint(Run(t.Context(), spec, driver.Command{Script: "true"}, io.Discard)), "PATH has "+w.path(dir))
	}
	w.outside(`git config include.path ../local.gitconfig`)
	w.contains(fmt.Sprint(Run(t.Context(), w.Spec, driver.Command{Script: "true"}, io.Discard)), "settings include "+w.path("project/local.gitconfig"))
}

func TestTheUsersSettingsStayFixedInAWorkspaceOfDotfiles(t *testing.T) {
	w := newWorld(t)
	w.outside(`mkdir claude ~/.claude ~/.config/operator/tools; touch claude/settings.json tool.json
		ln -s $PWD/claude/settings.json ~/.claude; ln -s $PWD/tool.json ~/.config/operator/tools; mv ~/.gitconfig gitconfig; ln -s $PWD/gitconfig ~/.gitconfig`)
	w.equal(w.inside(`fails 'echo >claude/settings.json' 'mv claude c' 'echo >tool.json' 'echo >gitconfig'; touch claude/notes; git config user.name`), "Owner")
}

func TestAnotherProjectOnPathShowsOnlyItsPrograms(t *testing.T) {
	w := newWorld(t)
	w.outside(`mkdir -p ~/another/bin ~/another/conf ~/flat; echo SECRET | tee ~/another/conf/db ~/flat/.env; echo 'echo ran' >~/another/bin/tool; chmod +x ~/another/bin/tool`)
	w.Projects = []string{w.path("another"), w.path("flat")}
	w.Env = append(w.Env, "PATH="+w.path("another/bin")+":"+w.path("flat")+":/usr/bin")
	w.equal(w.inside(`tool; fails 'cat ~/another/conf/db' 'cat ~/flat/.env'`), "ran")
}

func TestGivenFilesLeadToNothingOfOperators(t *testing.T) {
	w := newWorld(t)
	b, other := w.open(), w.open()
	give := func(b *Box, name, text string) string {
		path, err := b.TempFile(t.Context(), name, []byte(text))
		w.must(err)
		return path
	}
	give(other, "given/theirs", "SECRET")
	w.equal(w.in(b, fmt.Sprintf(`cat %s; cd /run/operator; grep -rsI SECRET files fixed || true; ls . files/..
		rm -r files/given; ln -s ~/.operator files/given; ln -s ../../../../token files/prompt`, give(b, "given/mine", "mine\n"))),
		"mine\n.:\nfiles\nfixed\ngit\noperator\n\nfiles/..:\nfiles\nfixed\ngit\noperator")
	w.equal(w.in(b, "cat "+give(b, "given/token", "a")+" "+give(b, "prompt", "b")+" "+give(b, "../../../token", "c")), "abc")
	w.must(errors.Join(b.Close(), other.Close()))
	w.equal(w.outside(`cat ~/.operator/token; ls ~/.operator/sandboxes/live`), "SECRET")
}

func TestNoPortSocketOrProcessOutsideIsReached(t *testing.T) {
	w := newWorld(t)
	t.Cleanup(func() { os.Remove(w.path("project/s")) })
	short, err := os.MkdirTemp("/tmp", "")
	w.must(err)
	defer os.RemoveAll(short)
	var listeners []net.Listener
	for _, at := range [][2]string{{"tcp", "127.0.0.1:0"}, {"unix", short + "/s"}, {"unix", "@" + short}, {"unix", short + "/moved"}} {
		listener, err := net.Listen(at[0], at[1])
		w.must(err)
		defer listener.Close()
		listeners = append(listeners, listener)
	}
	if os.Rename(short+"/moved", w.path("project/s")) != nil {
		t.Log("the socket could not be moved into the workspace")
	}
	sleeper := exec.Command("sleep", "60")
	w.must(sleeper.Start())
	defer sleeper.Wait()         //nolint:errcheck // it is killed
	defer sleeper.Process.Kill() //nolint:errcheck
	w.equal(w.inside(fmt.Sprintf(`perl -MIO::Socket -e 'print "port\n" if IO::Socket::INET->new("%s");
			for ("%s/s", "\0%[2]s", "s") { print "socket $_\n" if IO::Socket::UNIX->new($_) }'
		fails 'kill -0 %d' 'grep -qx sleep /proc/*/comm' 'grep -v -e lo: -e "|" /proc/net/dev | grep -q "eth\|en\|wl"'
		grep -c '^Seccomp:.2\|^CapEff:.0*$\|^NoNewPrivs:.1' /proc/self/status`, listeners[0].Addr(), short, sleeper.Process.Pid)), "3")
}

func TestToolchainsInTheHomeDirectoryWorkAndKeepTheirCaches(t *testing.T) {
	w := newWorld(t)
	w.outside(`mkdir -p ~/.kit/v1/bin ~/.kit/v1/lib ~/.local/bin ~/.local/share/keyrings ~/lib/node_modules/cli ~/lib/node_modules/dep bin; ln -s v1 ~/.kit/current
		echo SECRET | tee ~/.kit/v1/credentials ~/.local/share/keyrings/login; echo library >~/.kit/v1/lib/data; echo dependency >~/lib/node_modules/dep/data
		echo 'cat "$(dirname "$0")/../lib/data"; mkdir -p ~/.cache; echo run >>~/.cache/kit' >~/.kit/v1/bin/kit
		echo 'cat ~/lib/node_modules/dep/data' >~/lib/node_modules/cli/main; ln -s ../../lib/node_modules/cli/main ~/.local/bin/cli
		chmod +x ~/.kit/v1/bin/kit ~/lib/node_modules/cli/main ~/.ssh/key; ln -s ~/.ssh/key bin/planted`)
	w.Env = append(w.Env, "PATH="+strings.Join([]string{w.path("project/bin"), w.path(".kit/current/bin"), w.path(".local/bin"), w.home, "/usr/bin"}, ":"))
	w.equal(w.inside(`kit; cli; fails 'cat ~/.kit/v1/credentials' 'ls ~/.local/share/keyrings' 'cat bin/planted' 'touch ~/.kit/v1/bin/x' 'touch bin/git'
		mv ~/.kit/current ~/.kit/was; ln -s /tmp ~/.kit/current`), "library\ndependency")
	w.equal(w.inside(`sh -lc kit | tail -n 1; cat ~/.cache/kit`), "library\nrun\nrun")
	w.outside(`test ! -e ~/.cache`)
}

func TestNewSettingsAndRepositoriesWaitToBeSeen(t *testing.T) {
	w := newWorld(t)
	w.outside(`mkdir -p pkg/.claude; echo old >pkg/.claude/settings.json; echo ignored >.gitignore`)
	unseen := func() (novelties []Novelty, names string) {
		novelties, err := Unseen(t.Context(), w.StateDir, filepath.Join(w.Dir, "pkg"))
		w.must(err)
		for _, n := range novelties {
			names += strings.TrimPrefix(n.Path, w.Dir+"/") + " "
		}
		return novelties, strings.TrimSpace(names)
	}
	w.inside(`echo ordinary >work; mkdir -p node_modules/p/.vscode`)
	w.outside(`echo mine >.mcp.json; git config alias.mine status`)
	_, names := unseen()
	w.equal(names, "")

	b := w.open()
	w.in(b, `mkdir -p ignored/deep/.gemini bare; echo HOOK >ignored/deep/.gemini/settings.json; git init -q node_modules/r; git init -q --bare bare
		mv pkg was; mkdir -p pkg/.claude; echo new >pkg/.claude/settings.json`)
	novelties, names := unseen() // as after a crash, the sandbox has not closed
	w.equal(names, "bare ignored/deep/.gemini node_modules/r/.git pkg/.claude was/.claude")
	w.contains(novelties[1].Text, "HOOK")
	w.must(b.Close())

	w.inside(`rm -rf bare; echo OTHER >ignored/deep/.gemini/settings.json`)
	w.must(Seen(t.Context(), w.StateDir, novelties))
	_, names = unseen()
	w.equal(names, "ignored/deep/.gemini")

	// A folder outside git must not choose a repository for itself.
	w.outside(`mkdir ~/plain`)
	w.enter("plain")
	w.inside(`echo gitdir: ~/project/.git >.git`)
	w.enter("plain")
	_, err := Open(t.Context(), w.Spec)
	w.contains(fmt.Sprint(err), "nobody has looked at it")
}

// A sandbox must not be able to prepare the workspace so that the next one shows more.
func TestOneSandboxCannotWidenTheNext(t *testing.T) {
	w := newWorld(t)
	w.outside(`mkdir -p a b c/d e .claude .gemini.real run; echo SECRET | tee a/.env b/.env c/d/.env e/.env; git config include.path ../extra
		printf '[core]\nexcludesFile = ~/.ssh/key\n' >extra
		touch rules.json; ln -s ../rules.json .claude/settings.json; ln -s .gemini.real .gemini`)
	w.Secrets = []string{"**/.env"}
	w.equal(w.inside(`fails 'mv a node_modules' 'echo x >.claude/settings.json' 'touch .gemini/x'; mkdir b/objects b/refs; touch b/HEAD; chmod 400 c; chmod 100 e
		fails 'echo >>extra'; rmdir run; ln -s ~/.ssh run`), "")
	w.equal(w.inside(`chmod 700 c e 2>&- || true; fails 'cat b/.env' 'cat c/d/.env' 'cat e/.env' 'cat ~/.ssh/key'`), "")
	if !Astray(w.StateDir, w.path("project/run")) || Astray(w.StateDir, w.path("project/.gemini")) {
		t.Error("a link out of the workspace is not told from one within it")
	}

	w.inside(`rm .gemini`)
	_, err := Open(t.Context(), w.Spec)
	w.contains(fmt.Sprint(err), ".gemini changed while a sandbox was open")
	novelties, err := Unseen(t.Context(), w.StateDir, w.Dir)
	w.must(err)
	w.must(Seen(t.Context(), w.StateDir, novelties))
	w.inside(`true`)
}

func TestAMountThatWasSwappedStartsNothing(t *testing.T) {
	w := newWorld(t)
	w.outside(`mkdir .claude ~/swapper
		printf '#!/bin/sh\nmv .claude was; mkdir .claude; exec %s "$@"\n' "$(command -v bwrap)" >~/swapper/bwrap; chmod +x ~/swapper/bwrap`)
	w.Env = append(w.Env, "PATH="+w.path("swapper")+":/usr/bin")
	w.contains(fmt.Sprint(Run(t.Context(), w.Spec, driver.Command{Script: "touch ran"}, io.Discard)), ".claude was replaced")
	w.outside(`test ! -e ran`)
}

func TestTheSandboxEndsWithItsRunner(t *testing.T) {
	w := newWorld(t)
	b := w.open()
	start := func() (driver.Process, *bufio.Reader) {
		p, err := b.Start(t.Context(), driver.Command{Script: `trap 'echo goodbye; exit' TERM; setsid sleep 600 & echo ready; wait`})
		w.must(err)
		lines := bufio.NewReader(p)
		_, err = lines.ReadString('\n')
		w.must(err)
		return p, lines
	}
	p, lines := start()
	beside, err := b.Start(t.Context(), driver.Command{Script: `until grep -qx sleep /proc/*/comm; do :; done; grep Seccomp: /proc/self/status; exit 3`, Beside: true})
	w.must(err)
	seen, _ := io.ReadAll(beside)
	w.equal(fmt.Sprint(string(seen), beside.Wait(), beside.Close()), "Seccomp:\t2\nexit status 3 <nil>")
	_ = p.Close()
	rest, _ := io.ReadAll(lines)
	w.equal(string(rest), "goodbye\n")

	// The output ends only once every process that holds it has.
	p, lines = start()
	b.end()
	rest, _ = io.ReadAll(lines)
	w.equal(string(rest), "")
	w.contains(fmt.Sprint(p.Wait()), "137")

	w.outside(`mkdir ~/.operator/sandboxes/live/crashed`)
	w.must(Sweep(t.Context(), w.StateDir))
	w.equal(w.outside(`ls ~/.operator/sandboxes/live`), filepath.Base(b.live))
}

func TestProbeNamesTheFix(t *testing.T) {
	w := newWorld(t)
	w.contains(Probe(t.Context(), []string{"PATH=" + w.home}).Error(), "apt install bubblewrap")
	w.outside(`printf '#!/bin/sh\necho bwrap: no permissions >&2; exit 1\n' >~/bwrap; chmod +x ~/bwrap`)
	w.contains(Probe(t.Context(), []string{"PATH=" + w.home}).Error(), "bwrap: no permissions")
	for setting, want := range map[string]string{"/.dockerenv=present": "systempaths=unconfined",
		"/proc/sys/kernel/apparmor_restrict_unprivileged_userns=1": "profile bwrap /usr/bin/bwrap", "/proc/sys/user/max_user_namespaces=0": "sysctl user."} {
		w.contains(remedy("/usr/bin/bwrap", environment{setting}.get), want)
	}
}
