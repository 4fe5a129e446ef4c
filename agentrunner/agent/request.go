package agent

// RequestKind says what an agent waits for.
type RequestKind string

// The kinds of request.
const (
	AskPermission RequestKind = "permission"
	AskQuestion   RequestKind = "question"
	AskPlan       RequestKind = "plan"
)

// Request is something an agent waits on a person for. It shows everything
// that allowing it grants; the driver holds on to the agent's original input
// and passes exactly that back.
type Request struct {
	Kind RequestKind
	// Call is what an AskPermission would allow.
	Call      Call
	Questions []Question
	// Plan is the Markdown of an AskPlan.
	Plan string
}

// Question is one question of an AskQuestion.
type Question struct {
	Header   string
	Text     string
	Multiple bool
	Options  []Option
}

// Option is a suggested answer.
type Option struct {
	Label       string
	Description string
}

// Decision is the answer to a Request.
type Decision struct {
	Allow bool
	// Message tells the model why a request was not allowed.
	Message string
	// Answers has one answer for each of the request's questions.
	Answers []string
}
