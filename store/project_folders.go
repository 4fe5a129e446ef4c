package store

import "context"

// Completion is what a machine's disk says of a path that is being typed.
type Completion struct {
	// Dirs are some of the directories that begin with it, spelled as it is.
	Dirs []string `json:"dirs"`
	// Place is where it leads, or else the path itself.
	Place Place `json:"place"`
}

// CompletePath has a runner complete the Dir of a place on its own machine.
func (s *Store) CompletePath(ctx context.Context, typed Place) (Completion, error) {
	if err := CheckPath("directory", typed.Dir); err != nil {
		return Completion{}, err
	}
	return JobCompletePath.do(ctx, s, typed.Machine, typed)
}
