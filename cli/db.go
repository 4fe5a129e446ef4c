package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"operator/cli/term"
	"operator/store"
	"operator/store/backup"
	"operator/store/transcript"
)

var restored = store.Interruption(transcript.CauseRestored, "The database was restored from a backup made during this turn.")

func (a *app) dbCommand() *cobra.Command {
	save := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the database to a file",
		Long: `Save every run, snapshot, request, ticket row and schedule to FILE. It is safe while
agents work. The config, the token and the files of worktrees are not included.
An earlier operator's database is saved as it is.`,
		Args: cobra.ExactArgs(1),
		RunE: a.configured(func(ctx context.Context, args []string) error {
			if info, err := os.Stat(args[0]); err == nil && !info.Mode().IsRegular() {
				return usage("%s is not an ordinary file; name the file to write", args[0])
			}
			if err := a.findDatabase(ctx, false); err != nil {
				return err
			}
			if a.note(a.database.aside); a.database.Version == 0 {
				return fmt.Errorf("no backup was made: %w", errNoTables)
			}
			if err := backup.Save(ctx, a.database.Address, args[0]); err != nil {
				return fmt.Errorf("no backup was made: %w", err)
			}
			a.stdout.Line(term.Plain, "Saved the database to %s.", args[0])
			return nil
		}),
	}
	var force bool
	restore := &cobra.Command{
		Use:   "restore FILE",
		Short: "Replace the database with a backup",
		Long: `Replace the database with the backup in FILE: all of it or, on any error, none.
Turns that were live when the backup was made become interrupted.

A backup is SQL that runs with your database rights; restore only your own.`,
		Args: cobra.ExactArgs(1),
		RunE: a.connected(func(ctx context.Context, args []string) error { return a.restore(ctx, args[0], force) }),
	}
	restore.Flags().BoolVar(&force, "force", false, "replace a database that has runs, schedules or live runners")
	migrate := &cobra.Command{
		Use:   "migrate",
		Short: "Create or upgrade the tables",
		Long: `Create the tables, or upgrade those of an earlier operator. Other commands do so
when they need to. It is refused while a process is running that it would break.`,
		Args: cobra.NoArgs,
		RunE: a.connected(func(context.Context, []string) error {
			a.stdout.Line(term.Plain, "The database is up to date (version %d).", a.database.Version)
			return nil
		}),
	}
	return group("db", "Back up, restore and upgrade the database", save, restore, migrate)
}

func (a *app) restore(ctx context.Context, path string, force bool) error {
	if _, err := os.Stat(path); err != nil {
		return usage("%v", err)
	}
	if !force {
		if err := a.checkUnused(ctx); err != nil {
			return err
		}
	}
	if err := backup.Restore(ctx, a.database.Address, path, a.config.StateDir); err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	if err := a.settleRestored(a.signals.Second); err != nil {
		return err
	}
	a.stdout.Line(term.Plain, "Restored the database from %s.", path)
	return nil
}

func (a *app) checkUnused(ctx context.Context) error {
	runners, err := a.store.Runners(ctx)
	if err != nil {
		return err
	}
	if len(runners) > 0 {
		return store.Refuse(store.Conflict, "The database has %s; stop each studio, runner and command first, or add --force.", term.Count(len(runners), "live runner"))
	}
	schedules, err := a.store.Schedules(ctx)
	if err != nil {
		return err
	}
	for _, archived := range []bool{false, true} {
		fleet, err := a.store.Fleet(ctx, store.Filter{Archived: archived, Limit: 1})
		if err != nil {
			return err
		}
		if len(fleet.Rows)+len(schedules) > 0 {
			return store.Refuse(store.Conflict, `The database has runs or schedules, which a restore would delete; save them with "operator db backup", then add --force.`)
		}
	}
	return nil
}

// settleRestored migrates what was restored and declares its runners dead.
func (a *app) settleRestored(ctx context.Context) error {
	if err := store.MigrateRestored(ctx, a.database.Address); err != nil {
		return err
	}
	if err := a.store.StopMergeAll(ctx, ""); err != nil { // the checkout has moved on since it was asked for
		return err
	}
	runners, err := a.store.Runners(ctx)
	if err != nil {
		return err
	}
	for _, runner := range runners {
		if err := a.store.RemoveRunner(ctx, runner.ID, restored); err != nil {
			return err
		}
	}
	return a.store.Upkeep(a.config.StateDir).Round(store.Unattributed(ctx))
}
