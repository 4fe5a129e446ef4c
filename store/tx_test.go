package store

import (
	"strings"
	"testing"
)

func TestOnlyAPanicAfterAFailedStatementBecomesItsError(t *testing.T) {
	f := newFixture(t)
	after := func(statement string) (panicked bool, err error) {
		defer func() { panicked = recover() != nil }()
		return false, f.change(t.Context(), func(tx *txn) error {
			tx.exec(statement)
			tx.about(tx.worktree("run_none").Path)
			return nil
		})
	}
	if panicked, err := after(`SELECT pg_terminate_backend(pg_backend_pid())`); panicked || !Passing(err) {
		t.Errorf("a lost connection gave the error %v; panicked: %t", err, panicked)
	}
	if panicked, err := after(`SELECT 1/0`); panicked || err == nil || !strings.Contains(err.Error(), "division by zero") {
		t.Errorf("a failed statement gave the error %v; panicked: %t", err, panicked)
	}
	if panicked, _ := after(`SELECT`); !panicked {
		t.Error("a panic with no failure before it was hidden")
	}
}
