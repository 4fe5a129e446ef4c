package catalog

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

func TestLaunch(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	const yolo = `, "yolo_flags": ["-y"]`
	for _, c := range []struct {
		template, keys, path string
		launch               Launch
		want                 string
	}{
		{`mine {{config_flags}}{{model_flag}}-p {{prompt_file}}`, yolo, "", Launch{}, `mine -p /tmp/p.txt`},
		{`mine {{config_flags}}{{model_flag}}-p`, yolo, "", Launch{Model: "opus[1m]", AllowAll: true}, `mine -y --model 'opus[1m]' -p`},
		{`cd {{cwd}} && mine run`, yolo, "", Launch{Dir: "/a b", AllowAll: true}, `cd '/a b' && mine -y run`},
		{`mine {{config_flags}}--acp`, yolo + `, "protocol": "acp"`, "", Launch{AllowAll: true}, `mine --acp`},
		{`mine {{model_flag}}`, `, "arg_mapping": {"model": "--llm="}, "model_aliases": {"s": "small-2"}`, "", Launch{Model: "s"}, `mine --llm=small-2`},
		{`mine -m {{ model }}`, `, "model_aliases": ["first", "second"]`, "", Launch{}, `mine -m first`},
		{`mine -m {{model}} x`, "", "", Launch{}, `mine -m '' x`},
		{`mine {{model}} {{cwd}}`, "", "", Launch{Model: "{{cwd}}", Dir: "/d"}, `mine '{{cwd}}' /d`},
		{`mine go`, "", "~/my bin/mine", Launch{}, `'/home/me/my bin/mine' go`},
		{`mine go`, "", "/opt/mine", Launch{Remote: true}, `mine go`},
		{`mine go`, "", "/Applications/Mine.app/", Launch{}, `mine go`},
		{`env A=1 mine go`, "", "/opt/mine", Launch{}, `env A=1 /opt/mine go`},
		{`ssh box mine {{model_flag}}{{cwd}}`, "", "", Launch{Model: "m-1", Dir: "/d"}, `ssh box mine --model m-1 /d`},
		{`sh -c 'cd "$1"' sh {{cwd}}`, "", "", Launch{Dir: "/a b"}, `sh -c 'cd "$1"' sh '/a b'`},
		{`mine {{model_flag}}`, `, "protocol": "claude"`, "", Launch{Model: "sonnet-4-6"}, `mine --model claude-sonnet-4-6`},
		{`mine {{model_flag}}`, `, "protocol": "claude"`, "", Launch{Model: "sonnet"}, `mine --model sonnet`},
		{`mine {{model_flag}}`, "", "", Launch{Model: "sonnet-4-6"}, `mine --model sonnet-4-6`},
		{`mine {{model}}`, "", "", Launch{Model: "--yolo"}, `cannot launch mine: {{model}} cannot be "--yolo": the tool would take it for an option`},
	} {
		tool := loadOne(t, fmt.Sprintf(`"command_template": %q%s`, c.template, c.keys), c.path)
		if got := script(tool, c.launch); got != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.template, got, c.want)
		}
	}
}

// quotings all print their value in brackets. The first eight take any printable value.
var quotings = []string{
	`printf '[%s]' {{cwd}}`,
	`printf '[%s]' "{{cwd}}"`,
	`printf '[%s]' '{{cwd}}'`,
	`printf %s "[$(printf %s {{cwd}})]"`,
	`printf %s "$(printf %s "[{{cwd}}]")"`,
	`printf %s "$(printf %s "$(printf %s '[{{cwd}}]')")"`,
	`v={{cwd}}; printf '[%s]' "$v"`,
	`sh -c 'printf "[%s]" "$1"' sh {{cwd}}`,
	"printf %s \"`printf '[%s]' {{cwd}}`\"",
	`printf '[%s]' "${unset:-{{cwd}}}"`,
	`sh -c "printf '[%s]' {{cwd}}"`,
	`sh -ec 'printf "[%s]" "{{cwd}}"'`,
	`/bin/sh -c -- 'printf "[%s]" {{cwd}}'`,
	`s=sh; $s -c 'printf "[%s]" {{cwd}}'`,
	`v='printf [%s] {{cwd}}'; sh -fc "$v"`,
	`eval printf "'[%s]'" {{cwd}}`,
	`echo 'printf "[%s]" {{cwd}}' | sh`,
	`echo 'printf "[%s]" {{cwd}}' | sh -s a`,
	`echo 'printf "[%s]" {{cwd}}' | . /dev/stdin`,
	`printf '[%s]' {{cwd}} # {{cwd}}`,
}

func FuzzValuesStayText(f *testing.F) {
	for _, seed := range []string{"", "plain/1.0", "a b", "it's", `"; echo out; "`, "'; echo out; '", "$(echo out)", "`echo out`", `\`, `\"`, "a\necho out", "*", "~", ")", "}", "#", "é!", "if"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if len(value) > 1<<10 {
			t.Skip()
		}
		_, refused := slot{quoting: unquoted}.escape(value)
		var all, want string
		for i, template := range quotings {
			script, err := render(template, map[string]string{"cwd": value})
			if err == nil {
				all, want = all+script+"\n", want+"["+value+"]"
			} else if refused == nil && (i < 8 || plain.MatchString(value)) {
				t.Errorf("%s: %v", template, err)
			}
		}
		sh := exec.Command("/bin/sh", "-c", all)
		sh.Dir, sh.Env = t.TempDir(), []string{"PATH=/usr/bin:/bin"}
		if got, err := sh.CombinedOutput(); string(got) != want || err != nil {
			t.Errorf("%s\nprinted %q, %v", strings.TrimSpace(all), got, err)
		}
	})
}
