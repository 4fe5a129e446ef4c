package forge

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"operator/store"
	"operator/store/transcript"
)

const ghLimit = time.Minute

// gh runs in no repository, so that it reads no project's git config and can push nothing.
func gh(ctx context.Context, stdin string, args ...string) ([]byte, error) {
	limited, cancel := context.WithTimeout(ctx, ghLimit)
	defer cancel()
	cmd := exec.CommandContext(limited, "gh", args...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stderr, cmd.WaitDelay = "/", strings.NewReader(stdin), &stderr, time.Second
	cmd.Env = append(os.Environ(), "GIT_DIR="+os.DevNull, "GH_PROMPT_DISABLED=1", "GH_NO_UPDATE_NOTIFIER=1", "GH_FORCE_TTY=", "GH_DEBUG=0", "CLICOLOR_FORCE=0", "NO_COLOR=1")
	out, err := cmd.Output()
	switch {
	case err == nil:
	case errors.Is(err, exec.ErrNotFound):
		err = errors.New("gh is not on PATH")
	case limited.Err() != nil:
		err = fmt.Errorf("gh had no answer within %s", ghLimit)
	case stderr.Len() > 0:
		err = errors.New("gh: " + transcript.Headline(strings.Join(strings.Fields(strings.TrimPrefix(stderr.String(), "gh: ")), " "), 500))
	}
	return out, err
}

func decoded[T any](out []byte, err error) (value T, _ error) {
	if err == nil {
		err = json.Unmarshal(out, &value)
	}
	return value, err
}

func (r Repository) pr(ctx context.Context, stdin string, args ...string) ([]byte, error) {
	return gh(ctx, stdin, append(append([]string{"pr"}, args...), "--repo="+r.host+"/"+r.path)...)
}

func (r Repository) api(ctx context.Context, stdin string, args ...string) ([]byte, error) {
	return gh(ctx, stdin, append([]string{"api", "--hostname=" + r.host}, args...)...)
}

// Unserved says why gh cannot open a pull request in the repository, or is empty.
func (r Repository) Unserved(ctx context.Context) string {
	if r.host == "" {
		return "The remote's address names no host with pull requests."
	} else if _, err := exec.LookPath("gh"); err != nil {
		return "gh is not installed, so the pull request is yours to open."
	} else if _, err := gh(ctx, "", "auth", "status", "--hostname="+r.host); err != nil {
		return fmt.Sprintf("gh has no working login for %s, so the pull request is yours to open. If that is a GitHub, `gh auth login --hostname %[1]s` changes this.", r.host)
	}
	return ""
}

// Find returns the number of the route's open pull request, or of one that merged commit; or 0.
func (r Route) Find(ctx context.Context, commit string) (int, error) {
	found, err := decoded[[]struct {
		Number              int
		State, HeadRefOid   string
		HeadRepositoryOwner struct{ Login string }
	}](r.To.pr(ctx, "", "list", "--state=all", "--head="+r.Head, "--json=number,state,headRefOid,headRepositoryOwner"))
	for _, p := range found {
		if p.HeadRefOid == commit && p.State != "CLOSED" || p.State == "OPEN" && strings.EqualFold(p.HeadRepositoryOwner.Login, r.From.owner()) {
			return p.Number, nil
		}
	}
	return 0, err
}

// Open returns the number of the pull request of a pushed commit, which it creates unless there is one.
func (r Route) Open(ctx context.Context, commit, title, body string, draft bool) (int, error) {
	if number, err := r.Find(ctx, commit); err != nil || number != 0 {
		return number, err
	}
	out, err := r.To.pr(ctx, body, "create", "--head="+r.head(), "--base="+r.Target, "--title="+title, "--body-file=-", "--draft="+strconv.FormatBool(draft))
	_, last, _ := strings.Cut(strings.TrimSpace(string(out)), "/pull/")
	if number, _ := strconv.Atoi(last); number > 0 {
		return number, nil
	}
	// The answer may have been lost, or a gh that outlived a crash may have been first.
	if number, _ := r.Find(ctx, commit); number != 0 {
		return number, nil
	} else if err == nil {
		err = fmt.Errorf("gh named no pull request, and said %.200q", out)
	}
	return 0, err
}

// Edit changes what is asked for, of a pull request that is as seen.
func (r Repository) Edit(ctx context.Context, seen store.PullSeen, a store.PullAsk) (err error) {
	number := strconv.Itoa(seen.Number)
	if a.Title != "" || a.Body != nil {
		// "gh pr edit" also asks for projects, which an everyday token may not read.
		fields, _ := json.Marshal(struct {
			Title string  `json:"title,omitempty"`
			Body  *string `json:"body,omitempty"`
		}{a.Title, a.Body})
		_, err = r.api(ctx, string(fields), "--method=PATCH", "--input=-", "repos/"+r.path+"/pulls/"+number)
	}
	if err == nil && a.Draft != nil && *a.Draft != seen.Draft {
		_, err = r.pr(ctx, "", "ready", number, "--undo="+strconv.FormatBool(*a.Draft))
	}
	return err
}
