package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"operator/agentrunner/driver"
	"operator/agentrunner/proc"
)

const (
	checkTimeout   = 10 * time.Second
	maxCheckOutput = 4 << 10
)

var versionNumber = regexp.MustCompile(`\d+(\.\d+)+`)

// Health is the outcome of checking a tool on this machine.
type Health struct {
	Healthy bool
	// Path is where the program was found, or the verbatim name if it is not looked up.
	Path    string
	Version string
	// Reason says why the tool is unhealthy, and the fix.
	Reason string
	// Warning is something amiss that does not stop a launch.
	Warning string
}

// Check examines the tool afresh, and asks a healthy one for its version.
func (t *Tool) Check(ctx context.Context) Health {
	h := t.detectShared(ctx)
	warning := ""
	if h.Healthy && t.config.VersionCommand != "" {
		h.Version, warning = t.version(ctx)
	}
	h.Warning = strings.Trim(t.pathWarning+"; "+warning, "; ")
	return h
}

// Ready returns why the tool cannot be launched on this machine, or nil. A
// success stands until a Check fails; a failure is examined again.
func (t *Tool) Ready(ctx context.Context) error {
	if t.ready.Load() {
		return nil
	}
	if h := t.detectShared(ctx); !h.Healthy {
		return cmp.Or(ctx.Err(), errors.New(h.Reason))
	}
	return nil
}

// Login reports whether the tool has a login check and, if so, how it failed.
func (t *Tool) Login(ctx context.Context) (checked bool, err error) {
	if t.config.LoginCommand == "" {
		return false, nil
	}
	_, err = t.run(ctx, t.config.LoginCommand)
	var exit *proc.ExitError
	if errors.As(err, &exit) && exit.Status < 126 {
		fix := "log in with its own command"
		if t.config.LoginHint != "" {
			fix = "run `" + t.config.LoginHint + "`"
		}
		err = fmt.Errorf("%s is not logged in; %s", t.DisplayName, fix)
	}
	return true, err
}

// detectShared joins the detection under way, or starts one. It outlives a
// caller who gives up, since others may be waiting for it.
func (t *Tool) detectShared(ctx context.Context) Health {
	result := t.checks.DoChan("", func() (any, error) {
		h := t.detect(context.WithoutCancel(ctx))
		t.ready.Store(h.Healthy)
		return h, nil
	})
	select {
	case r := <-result:
		return r.Val.(Health)
	case <-ctx.Done():
		return Health{Reason: "the check of " + t.Name + " was cut short"}
	}
}

func (t *Tool) detect(ctx context.Context) Health {
	h := Health{Path: cmp.Or(t.path, t.Program())}
	detection := t.config.Detection
	switch {
	case detection.Mode != "always":
		var err error
		if h.Path, err = t.lookUp(); err != nil {
			return Health{Reason: err.Error()}
		}
	case strings.TrimSpace(detection.HealthCommand) == "":
		h.Reason = fmt.Sprintf(`%s has the detection mode "always" but no health_command; add one to %s that proves it can be reached`, t.Name, t.Source)
		return h
	}
	if detection.HealthCommand != "" {
		if _, err := t.run(ctx, detection.HealthCommand); err != nil {
			h.Reason = fmt.Sprintf("%s is unhealthy: %v", t.Name, err)
			return h
		}
	}
	h.Healthy = true
	return h
}

func (t *Tool) lookUp() (string, error) {
	program := cmp.Or(t.path, expandHome(t.Program()))
	path, err := exec.LookPath(program)
	if err == nil {
		return path, nil
	}
	if strings.Contains(program, "/") {
		return "", fmt.Errorf("%s is not an executable file; install it or correct [llm.%s] path", program, t.Name)
	}
	fix := fmt.Sprintf("install it or set [llm.%s] path", t.Name)
	if first, named := findProgram(t.config.Template, t.Program()); !named {
		fix = fmt.Sprintf(`install it, or set "detection": {"program": %q} in %s`, first.text, t.Source)
	}
	return "", fmt.Errorf("%s is not on PATH; %s (looked in %s)", program, fix, os.Getenv("PATH"))
}

func (t *Tool) version(ctx context.Context) (version, warning string) {
	output, err := t.run(ctx, t.config.VersionCommand)
	if err != nil {
		return "", "the version is unknown: " + err.Error()
	}
	if version = versionNumber.FindString(output); version == "" {
		return lastLine(output), ""
	}
	if slices.Compare(versionParts(version), versionParts(t.config.MinVersion)) < 0 {
		warning = fmt.Sprintf("version %s is older than %s; upgrade %s", version, t.config.MinVersion, t.DisplayName)
	}
	return version, warning
}

// versionParts reads a version such as v1.2 or 1.2.3-beta.
func versionParts(version string) []int {
	parts := make([]int, 4)
	numbers, _, _ := strings.Cut(strings.TrimLeft(version, "v>= "), "-")
	for i, number := range strings.SplitN(numbers, ".", len(parts)) {
		parts[i], _ = strconv.Atoi(number)
	}
	return parts
}

// run returns the start of what a check printed. Checks run in the root
// directory, because an agent CLI reads settings from the one it starts in.
func (t *Tool) run(ctx context.Context, command string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	system := proc.NewLocal(proc.Options{Dir: "/"})
	defer system.Close()
	p, err := system.Start(ctx, driver.Command{Script: "exec 2>&1\n" + t.withPath(command)})
	if err != nil {
		return "", err
	}
	_ = p.CloseStdin()
	output, _ := io.ReadAll(io.LimitReader(p, maxCheckOutput))
	_, _ = io.Copy(io.Discard, p)
	var exit *proc.ExitError
	switch err = p.Wait(); {
	case err == nil:
		return string(output), nil
	case ctx.Err() != nil:
		return "", fmt.Errorf("`%s` did not finish in time", command)
	case errors.As(err, &exit):
		exit.Stderr = lastLine(string(output))
	}
	return "", fmt.Errorf("`%s` failed: %w", command, err)
}

func lastLine(output string) string {
	output = strings.TrimSpace(output)
	return fmt.Sprintf("%.200s", strings.Map(func(r rune) rune { return max(r, ' ') }, output[strings.LastIndexByte(output, '\n')+1:]))
}
