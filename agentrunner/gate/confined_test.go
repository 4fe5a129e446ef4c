package gate

import (
	"testing"

	"operator/store/transcript"
)

func TestTheSandboxGrantsADangerousCallOnlyIfAWorktreeSurvivesIt(t *testing.T) {
	root, _ := resolve(t.TempDir())
	p := Policy{Root: root, Dir: root}
	for command, want := range map[string]bool{
		"cd sub && rm -rf *": true, "rm -rf build dist/*": true, "rm -f *.o": true, "find build -delete": true, "git reset --hard": true,
		"rm -rf .": false, "rm -rf *": false, "rm -rf ./*": false, "rm -rf " + root + "/": false, "rm -rf ..": false, "rm -rf /": false, "rm -rf ~": false,
		"rm -rf .git": false, `rm -rf "$PWD"`: false, "cd sub; rm -rf *": false, "cd sub && cd .. && rm -rf *": false, "sudo rm -rf .": false,
		"find . -delete": false, "ls | xargs rm -rf": false, `sh -c 'rm -rf .'`: false, "mv . /tmp/x": false,
	} {
		call := transcript.Call{Action: transcript.ActionCommand, Target: command, Warning: "Dangerous."}
		if Contained(call, p, true) != want || Contained(call, p, false) {
			t.Errorf("%s: want %v in a worktree, and false in the checkout", command, want)
		}
		if call.Warning = ""; !Contained(call, p, false) {
			t.Errorf("%s: it needs a card though nothing marks it", command)
		}
	}
	for _, call := range []transcript.Call{{Action: transcript.ActionFetch}, {MCP: "docs/search"}, {Warning: "A rule asks.", Ruled: true}} {
		if Contained(call, p, true) {
			t.Errorf("%+v passes", call)
		}
	}
}
