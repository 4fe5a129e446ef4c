package store

import (
	"context"
	"encoding/json"

	"operator/store/transcript"
)

// The most lines of a to-do list that are kept, and the most characters of each.
const (
	maxTodos    = 100
	maxTodoText = 300
)

// todos returns the to-do lists of a run's agents, by branch.
func (tx *txn) todos(runID string) (lists map[string][]transcript.Todo) {
	var text []byte
	if tx.get(&text, `SELECT coalesce(json_object_agg(branch_id, list::json), 'null') FROM todos WHERE run_id = $1`, runID) {
		tx.err = json.Unmarshal(text, &lists)
	}
	return lists
}

// SaveTodos replaces the to-do list of a claimed turn's agent.
func (s *Store) SaveTodos(ctx context.Context, claimed Turn, todos []transcript.Todo) error {
	var kept []transcript.Todo
	for _, todo := range todos[:min(len(todos), maxTodos)] {
		kept = append(kept, transcript.Todo{Text: transcript.Headline(todo.Text, maxTodoText), Status: todo.Status})
	}
	return s.change(ctx, func(tx *txn) error {
		run, turn, err := tx.lockOwned(claimed)
		if err != nil {
			return err
		}
		tx.exec(`INSERT INTO todos (run_id, branch_id, list) VALUES ($1, $2, $3) ON CONFLICT (run_id, branch_id) DO UPDATE SET list = $3`,
			run.ID, turn.BranchID, asJSON{kept})
		tx.notify(TopicState(run.ID))
		return nil
	})
}
