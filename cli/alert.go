package cli

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"operator/cli/term"
	"operator/store"
	"operator/store/alert"
)

// sender returns this process's part in delivering alerts. listening is a studio's address, and empty for any other.
func (a *app) sender(listening string) *alert.Sender {
	c := a.config
	host, _ := os.Hostname()
	opts := alert.Options{Source: c.File() + " on " + host, Webhooks: c.Webhooks, PushHosts: c.PushHosts, BaseURL: c.BaseURL, DefaultURL: localURL(c.Addr), Token: c.Token}
	if listening != "" {
		opts.Studio, opts.DefaultURL = true, localURL(listening)
	}
	return alert.New(a.store, opts)
}

// keepAlerting delivers alerts until the command has ended, unless the process does so already.
func (a *app) keepAlerting(ctx context.Context, listening string) {
	if a.alerts == nil {
		a.alerts = a.sender(listening)
		a.onClose(a.alerts.Start(store.Unattributed(ctx)))
	}
}

// registered runs an action once the database knows the config's webhooks.
func (a *app) registered(run action) func(*cobra.Command, []string) error {
	return a.existing(func(ctx context.Context, args []string) error {
		a.alerts = a.sender("")
		if err := a.alerts.Register(ctx); err != nil {
			return err
		}
		return run(ctx, args)
	})
}

const noReceivers = `Alerts go nowhere. Add [notify.NAME] to config.toml, or turn them on for a device on the studio's Alerts page.`

func (a *app) alertCommand() *cobra.Command {
	return group("alert", "List and test the webhooks and devices that get alerts",
		a.addJSON(&cobra.Command{
			Use:   "list",
			Short: "List the webhooks and devices, and how each fares",
			Args:  cobra.NoArgs,
			RunE:  a.registered(a.listReceivers),
		}),
		a.addJSON(&cobra.Command{
			Use:   "test [ID]",
			Short: "Send a test to a webhook or a device",
			Long: `Send a test to one webhook or device, or else to every webhook and to the first
owner's devices. It is tried once, and the command exits with 1 if any fails.`,
			Args: cobra.MaximumNArgs(1),
			RunE: a.registered(a.testReceivers),
		}),
		a.addJSON(&cobra.Command{
			Use:   "events [EVENT...|none]",
			Short: "Show or choose what is pushed to the first owner's devices",
			Long: `Show or choose what is pushed to the first owner's devices. The events are
needs_you, finished, failed, ready_for_review and limit.`,
			RunE: a.showOrSet(a.chooseAlerts),
		}),
		a.addJSON(&cobra.Command{
			Use:   "remove ID",
			Short: "Stop pushing to a device",
			Args:  cobra.ExactArgs(1),
			RunE: a.registered(func(ctx context.Context, args []string) error {
				r, err := a.store.RemoveDevice(ctx, args[0])
				if err != nil {
					return err
				}
				return a.confirm(r, "%s gets no more alerts.", r.Name)
			}),
		}))
}

func (a *app) listReceivers(ctx context.Context, _ []string) error {
	receivers, err := a.store.Receivers(ctx)
	if err != nil {
		return err
	}
	rows := []term.Row{term.Cells(term.Bold, "ID", "FORMAT", "FOR", "EVENTS", "WAITING", "STATE")}
	for _, r := range receivers {
		tint, who := term.Plain, "everyone"
		if r.Failures > 0 {
			tint = term.Red
		}
		if r.Person != "" {
			who = r.Person + ", " + r.Name
		}
		rows = append(rows, term.Cells(tint, r.ID, string(r.Format), who, eventList(r.Events), strconv.Itoa(r.Waiting), term.Join(": ", r.State(), r.Problem)))
	}
	return a.list(receivers, rows, noReceivers)
}

func eventList(events []store.AlertEvent) string {
	switch len(events) {
	case 0:
		return "none"
	case len(store.AlertEvents):
		return "all"
	}
	var names []string
	for _, event := range events {
		names = append(names, string(event))
	}
	return strings.Join(names, ",")
}

func (a *app) testReceivers(ctx context.Context, ids []string) (exit error) {
	if len(ids) == 0 {
		receivers, err := a.store.Receivers(ctx)
		if err != nil {
			return err
		}
		for _, r := range receivers {
			if _, mine := a.config.Webhooks[r.ID]; mine || r.Person == store.FirstOwner {
				ids = append(ids, r.ID)
			}
		}
	}
	if len(ids) == 0 {
		return errors.New(noReceivers) //nolint:staticcheck // it is two sentences
	}
	var tested []store.Receiver
	for _, id := range ids {
		r, err := a.alerts.Test(ctx, id)
		switch tested = append(tested, r); {
		case store.CodeOf(err) == store.Unavailable:
			exit = exitCode(exitFailed)
			a.stderr.Line(term.Red, "%v", err)
		case err != nil:
			return err
		case !a.json:
			a.stdout.Line(term.Plain, "Sent a test to %s.", r.Name)
		}
	}
	if a.json {
		return errors.Join(a.stdout.JSON(tested), exit)
	}
	return exit
}

func (a *app) chooseAlerts(ctx context.Context, names []string) (err error) {
	var events []store.AlertEvent
	if len(names) > 1 || len(names) == 1 && names[0] != "none" {
		events, err = store.ParseAlertEvents(names)
	}
	if err == nil && len(names) > 0 {
		err = a.store.ChooseAlerts(ctx, events)
	}
	if err == nil {
		events, err = a.store.ChosenAlerts(ctx)
	}
	if err != nil {
		return err
	}
	return a.confirm(events, "Pushed to the first owner's devices: %s.", eventList(events))
}
