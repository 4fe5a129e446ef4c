package cli

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"operator/agentrunner/catalog"
	"operator/cli/term"
	"operator/migrations"
	"operator/store"
	"operator/store/localpg"
	"operator/store/transcript"
)

const (
	checkPatience = 5 * time.Second
	// silentAfter is the age at which a runner's heartbeat looks wrong.
	silentAfter = 30 * time.Second
)

// grade is how a check went. Only gradeFail keeps Operator from doing its job.
type grade string

const (
	gradeOK   grade = "ok"
	gradeWarn grade = "warn"
	gradeFail grade = "fail"
)

// finding is the result of a check. Unless it is ok, its Detail says the fix.
type finding struct {
	Name   string `json:"name"`
	Status grade  `json:"status"`
	Detail string `json:"detail"`
}

func found(name string, status grade, format string, args ...any) finding {
	return finding{name, status, fmt.Sprintf(format, args...)}
}

func (a *app) doctorCommand() *cobra.Command {
	return a.addJSON(&cobra.Command{
		Use:   "doctor",
		Short: "Check the set-up, and say how to fix what is wrong",
		Long: `Check the config, the state directory, the database, the studio, the runners, the
programs that Operator uses, the sandbox, and each tool's path, version and login.

It exits with 1 if a check fails. A warning is about something you may not need.`,
		Args: cobra.NoArgs,
		RunE: a.bare(func(ctx context.Context, _ []string) error {
			findings := a.examine(ctx)
			if ctx.Err() != nil {
				return ctx.Err()
			}
			rows := []term.Row{term.Cells(term.Bold, "CHECK", "RESULT", "DETAIL")}
			for _, f := range findings {
				rows = append(rows, term.Cells(map[grade]term.Colour{gradeWarn: term.Amber, gradeFail: term.Red}[f.Status], f.Name, string(f.Status), f.Detail))
			}
			err := a.list(findings, rows, "")
			if err == nil && slices.ContainsFunc(findings, func(f finding) bool { return f.Status == gradeFail }) {
				return exitCode(exitFailed)
			}
			return err
		}),
	})
}

func (a *app) examine(ctx context.Context) []finding {
	log.SetOutput(io.Discard) // what would be logged is among the findings
	a.quiet = true
	findings := a.checkConfig()
	if a.config.StateDir == "" {
		return findings
	}
	var toolFindings []finding
	var slow sync.WaitGroup
	slow.Go(func() { toolFindings = a.checkTools(ctx) })
	findings = append(findings, a.checkStateDir())
	findings = append(findings, a.checkDatabase(ctx)...)
	findings = append(findings, a.checkPostgresBinaries(), a.checkStudio(ctx),
		checkProgram(ctx, "git", "--version", false, "install git 2.38 or later to use worktrees and tickets"),
		checkProgram(ctx, "ssh", "-V", len(a.config.Hosts) > 0, "install an OpenSSH client to use [hosts]"), sandboxFinding(probeSandbox(ctx)))
	slow.Wait()
	return append(findings, toolFindings...)
}

func (a *app) checkConfig() (findings []finding) {
	if err := a.load(); err != nil {
		findings = append(findings, found("config", gradeFail, "%v", err))
	} else if _, err := os.Stat(a.config.File()); err != nil {
		findings = append(findings, found("config", gradeOK, "defaults; there is no %s", a.config.File()))
	} else {
		findings = append(findings, found("config", gradeOK, "%s", a.config.File()))
	}
	for _, warning := range a.config.Warnings {
		findings = append(findings, found("config", gradeWarn, "%s; correct or remove it", warning))
	}
	return findings
}

func (a *app) checkStateDir() finding {
	const name = "state directory"
	dir := a.config.StateDir
	if err := a.config.MakeStateDir(); err != nil {
		return found(name, gradeFail, "%v", err)
	}
	probe, err := os.CreateTemp(dir, ".doctor-*")
	if err == nil {
		defer os.Remove(probe.Name())
		defer probe.Close()
		_, err = probe.WriteString("probe")
	}
	if err != nil {
		return found(name, gradeFail, "%v; free some space, or set OPERATOR_HOME to a folder that you can write", err)
	}
	if info, err := os.Stat(dir); err == nil && info.Mode().Perm()&0o066 != 0 {
		return found(name, gradeWarn, "other users can read %s; run chmod 700 on it", dir)
	}
	return found(name, gradeOK, "%s is writable", dir)
}

func (a *app) checkDatabase(ctx context.Context) (findings []finding) {
	const name = "database"
	err := a.findDatabase(ctx, true)
	db := a.database
	if db.aside != "" {
		findings = append(findings, found(sharedVariable, gradeOK, "%s", db.aside))
	}
	if err == nil && db.Current() {
		err = a.openStore(ctx)
	}
	switch {
	case err != nil:
		return append(findings, found(name, gradeFail, "%v", err))
	case db.Version == 0:
		findings = append(findings, found(name, gradeOK, "%s answers; the first command that writes will create Operator's tables in it", db.name))
	case !db.Current():
		findings = append(findings, found(name, gradeWarn, `%s answers, and is at version %d of %d; stop the earlier operator's processes, then run "operator db migrate"`,
			db.name, db.Version, migrations.Latest()))
	default:
		findings = append(findings, found(name, gradeOK, "%s answers, and its migrations are up to date (version %d)", db.name, db.Version))
	}
	if trouble := db.Trouble(); trouble.Message != "" {
		findings = append(findings, found("disk", failIf(trouble.Full), "%s", trouble.Message))
	}
	if db.Version > 0 && !db.Current() {
		return findings
	}
	return append(findings, a.checkRunners(ctx)...)
}

func (a *app) checkRunners(ctx context.Context) (findings []finding) {
	var runners []store.Runner
	if a.store != nil {
		var err error
		if runners, err = a.store.Runners(ctx); err != nil {
			return []finding{found("runners", gradeFail, "%v; check that %s is up", err, a.database.name)}
		}
	}
	served := false
	for _, r := range runners {
		served = served || r.Machine == a.config.Machine && !r.Pinned
		about := fmt.Sprintf("%s: process %d on %s, %s, last heartbeat %s", r.Machine, r.PID, r.Hostname, term.Count(r.Load, "live turn"), term.Ago(r.BeatAt))
		if time.Since(r.BeatAt) > silentAfter {
			findings = append(findings, found("runners", gradeWarn, "%s; wake or restart that process", about))
		} else {
			findings = append(findings, found("runners", gradeOK, "%s", about))
		}
	}
	if !served {
		findings = append(findings, found("runners", gradeWarn, `none is serving %s, so no schedule fires; start "operator studio" or "operator runner"`, a.config.Machine))
	}
	return findings
}

func (a *app) checkPostgresBinaries() finding {
	dir, err := localpg.Binaries()
	if err != nil {
		return found("postgres binaries", gradeWarn, `%v ("operator db" needs them)`, err)
	}
	return found("postgres binaries", gradeOK, "%s", dir)
}

func (a *app) checkStudio(ctx context.Context) finding {
	url := localURL(a.config.Addr)
	if note, err := os.ReadFile(a.studioNote()); err == nil {
		url = string(note)
	}
	ctx, cancel := context.WithTimeout(ctx, checkPatience)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url+"/healthz", nil)
	var resp *http.Response
	if err == nil {
		resp, err = (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	}
	if err != nil {
		return found("studio", gradeWarn, `nothing answers at %s; start "operator studio" to use a browser`, url)
	}
	defer resp.Body.Close()
	if cause, _ := io.ReadAll(io.LimitReader(resp.Body, 500)); resp.StatusCode == http.StatusServiceUnavailable {
		return found("studio", gradeWarn, "%s/healthz answers %s: %s", url, resp.Status, transcript.Headline(string(cause), 500))
	}
	if resp.StatusCode != http.StatusOK {
		return found("studio", gradeWarn, "%s/healthz answers %s; check that this is a studio, and read its output", url, resp.Status)
	}
	return found("studio", gradeOK, "%s", url)
}

func checkProgram(ctx context.Context, name, versionFlag string, needed bool, fix string) finding {
	ctx, cancel := context.WithTimeout(ctx, checkPatience)
	defer cancel()
	cmd := exec.CommandContext(ctx, name, versionFlag)
	cmd.WaitDelay = time.Second
	output, err := cmd.CombinedOutput()
	if err != nil {
		return found(name, failIf(needed), "%v; %s", err, fix)
	}
	return found(name, gradeOK, "%s, %s", cmd.Path, strings.TrimSpace(string(output)))
}

func failIf(needed bool) grade {
	if needed {
		return gradeFail
	}
	return gradeWarn
}

func (a *app) checkTools(ctx context.Context) []finding {
	catalog := a.catalog()
	findings := make([]finding, len(catalog.All()))
	var checks sync.WaitGroup
	for i, tool := range catalog.All() {
		checks.Go(func() { findings[i] = checkTool(ctx, tool, tool.Name == a.config.Tool) })
	}
	checks.Wait()
	for _, skipped := range catalog.Skipped() {
		findings = append(findings, found("tool config", gradeWarn, "%s was skipped: %s; correct or remove it", skipped.File, skipped.Cause))
	}
	if _, err := catalog.Get(a.config.Tool); err != nil {
		findings = append(findings, found("default tool", gradeFail, "%v; correct [llm] tool", err))
	}
	return findings
}

func checkTool(ctx context.Context, tool *catalog.Tool, isDefault bool) finding {
	name, health := "tool "+tool.Name, tool.Check(ctx)
	if !health.Healthy {
		return found(name, failIf(isDefault), "%s", health.Reason)
	}
	about := term.Join(", ", health.Path, health.Version)
	switch checked, err := tool.Login(ctx); {
	case err != nil:
		return found(name, failIf(isDefault), "%s: %v", about, err)
	case checked:
		about += ", logged in"
	}
	if health.Warning != "" {
		return found(name, gradeWarn, "%s: %s", about, health.Warning)
	}
	return found(name, gradeOK, "%s", about)
}
