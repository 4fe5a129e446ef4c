package transcript

import "fmt"

// Progress says in one line how far a to-do list has come, and what is under way.
func Progress(todos []Todo) string {
	done, now := 0, ""
	for _, todo := range todos {
		if todo.Status == Completed {
			done++
		} else if todo.Status == Running && now == "" {
			now = " · " + todo.Text
		}
	}
	return fmt.Sprintf("%d of %d done%s", done, len(todos), now)
}
