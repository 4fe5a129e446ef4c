package transcript

import "time"

// Settings are what a person may change between turns. The zero value is the agent's own default.
type Settings struct {
	Model  string `json:"model,omitempty"`
	Effort string `json:"effort,omitempty"`
	// Plan has the agent propose before it changes anything.
	Plan bool `json:"plan,omitempty"`
}

// Menu is what an agent says that it can do.
type Menu struct {
	// Commands are its commands and skills, named without the slash.
	Commands []Choice `json:"commands,omitempty"`
	Models   []Choice `json:"models,omitempty"`
	Efforts  []Choice `json:"efforts,omitempty"`
	// Plan, Steer and Images say whether it has a plan mode, takes a message during a turn, and sees images.
	Plan   bool `json:"plan,omitempty"`
	Steer  bool `json:"steer,omitempty"`
	Images bool `json:"images,omitempty"`
}

// Choice is an entry of a Menu. Name is what the agent takes.
type Choice struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
}

// Meter is how full an agent's context is, in tokens. Size is zero when unknown.
type Meter struct {
	Used int64 `json:"used"`
	Size int64 `json:"size,omitempty"`
}

// Limit is how much of an account's allowance is used.
type Limit struct {
	// Window names the allowance, such as "5 hours".
	Window string `json:"window,omitempty"`
	// Percent is nil when the agent does not say.
	Percent  *float64  `json:"percent,omitempty"`
	ResetsAt time.Time `json:"resets_at,omitzero"`
}

// Todo is a line of an agent's to-do list. Its status is Pending, Running or Completed.
type Todo struct {
	Text   string `json:"text"`
	Status Status `json:"status"`
}

// Task is a command or subagent that works in the background, and may outlive its turn.
type Task struct {
	ID    string `db:"id" json:"id"`
	Title string `db:"title" json:"title"`
	// Status is Running, Completed, Failed or Cancelled.
	Status Status `db:"status" json:"status"`
	// Output is the end of what it has printed or done.
	Output string `db:"output" json:"output,omitempty"`
}
