package wire_test

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/drivertest"
	"operator/agentrunner/driver/wire"
)

// gatherer is a driver whose answer is the text that it gathered.
type gatherer func(context.Context, *wire.Guide, driver.Spec, driver.Host) string

func (g gatherer) Run(ctx context.Context, turn driver.Spec, host driver.Host) (driver.Result, error) {
	return driver.Result{Text: g(ctx, wire.NewGuide(turn.Workspace), turn, host)}, nil
}

func TestGuideGoesFromTheRootDownAndStaysInAnUntrustedProject(t *testing.T) {
	a := drivertest.New(t, gatherer(func(ctx context.Context, g *wire.Guide, turn driver.Spec, host driver.Host) string {
		g.Room = 100
		g.Walk(ctx, turn.Dir, "FIRST.md", "OWN.md")
		g.FallBack(ctx, turn.Dir)
		g.Report(ctx, host)
		return g.Text()
	}), "", "")
	root := a.Turn.Dir
	a.Write("AGENTS.md", "shared")
	a.Write("FIRST.md", " \n")
	a.Write("OWN.md", "\xff\xfer\x00o\x00o\x00t\x00")
	a.Write("a/FIRST.md", strings.Repeat("long ", 30))
	a.Write("a/b/OWN.md", "inner")
	a.Write("a/b/c/OWN.md", "below")
	a.Write(a.Home+"/private", "outside")
	for link, target := range map[string]string{"a/OWN.md": "../OWN.md", "a/b/FIRST.md": a.Home + "/private"} {
		if err := os.Symlink(target, a.Path(link)); err != nil {
			t.Fatal(err)
		}
	}
	a.Turn.Dir = a.Path("a/b")

	out := a.Run("")
	drivertest.Equal(t, "text", out.Text, "The project's OWN.md:\n\nroot\n\nThe project's a/b/OWN.md:\n\ninner")
	event := drivertest.Events[driver.Instructed](out)[0]
	drivertest.Equal(t, "loaded", event.Loaded, []string{root + "/OWN.md", root + "/a/b/OWN.md"})
	drivertest.Equal(t, "left out", slices.Sorted(maps.Keys(event.LeftOut)), []string{root + "/a/FIRST.md", root + "/a/b/FIRST.md"})

	a.Turn.Workspace.Trusted = true
	drivertest.Contains(t, a.Run("").Text, "a/b/FIRST.md:\n\noutside")
}

func TestAnAgentWithNoFileOfItsOwnGetsTheSharedOne(t *testing.T) {
	a := drivertest.New(t, gatherer(func(ctx context.Context, g *wire.Guide, turn driver.Spec, host driver.Host) string {
		return g.Supplement(ctx, host, turn.Dir, "OWN.md")
	}), "", "")
	out := a.Run("")
	drivertest.Equal(t, "with no file", []int{len(out.Text), len(out.Events)}, []int{0, 0})

	a.Turn.Workspace.Checkout = wire.Resolved(t.TempDir())
	a.Write(a.Turn.Workspace.Checkout+"/CLAUDE.md", "untracked")
	drivertest.Equal(t, "in a worktree", a.Run("").Text, "The project's CLAUDE.md:\n\nuntracked")
	a.Write("CLAUDE.md", "second")
	a.Write("AGENTS.md", "first")
	drivertest.Equal(t, "with both", a.Run("").Text, "The project's AGENTS.md:\n\nfirst")

	a.Write("OWN.md", "own")
	out = a.Run("")
	drivertest.Equal(t, "with its own", out.Text, "")
	drivertest.Equal(t, "loaded", drivertest.Events[driver.Instructed](out)[0].Loaded, []string{a.Path("OWN.md")})
}

// Open implements driver.Driver.
func (d gatherer) Open(ctx context.Context, spec driver.Spec, host driver.Host) (driver.Session, error) {
	return driver.PerTurn(ctx, host, func(ctx context.Context, in driver.Input) (driver.Result, error) {
		return d.Run(ctx, spec, host)
	}), nil
}
