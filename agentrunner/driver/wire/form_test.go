package wire

import (
	"context"
	"encoding/json"
	"testing"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/drivertest"
	"operator/store/transcript"
)

// clerk answers each card with the next of its answers, and then denies.
type clerk struct {
	driver.Host
	answers [][]string
	asked   []transcript.Ask
}

func (c *clerk) Ask(_ context.Context, ask transcript.Ask) (driver.Decision, error) {
	if c.asked = append(c.asked, ask); len(c.asked) > len(c.answers) {
		return driver.Decision{}, nil
	}
	return driver.Decision{Allow: true, Answers: c.answers[len(c.asked)-1]}, nil
}

func TestAFormIsAskedUntilItFits(t *testing.T) {
	t.Parallel()
	fill := func(form Form, c *clerk) string {
		filled, _ := form.Fill(t.Context(), c)
		return string(JSON(filled))
	}
	form := Form{Server: "shop", Message: "Order?", Schema: json.RawMessage(`{"required": ["count"], "properties": {
		"count": {"type": "integer"}, "gift": {"type": "boolean"}, "note": {"type": "string"},
		"size": {"type": "string", "oneOf": [{"const": "s", "title": "Small"}]},
		"tops": {"type": "array", "items": {"enum": ["a, b", "c", "d"]}}}}`)}
	c := &clerk{answers: [][]string{{"1.5", "Yes", skip, "Small", "c"}, {"2", "no", skip, "Small", "a, b, d"}}}
	drivertest.Equal(t, "the answer", fill(form, c), `{"action":"accept","content":{"count":2,"gift":false,"size":"s","tops":["a, b","d"]}}`)
	drivertest.Contains(t, c.asked[1].Questions[0].Text, `"1.5" does not fit count`, "shop asks: Order?")
	drivertest.Equal(t, "a denial", fill(form, &clerk{}), `{"action":"decline"}`)

	visit := Form{Server: "shop", URL: "https://shop.example/login"}
	c = &clerk{answers: [][]string{{yes}, {no}}}
	drivertest.Equal(t, "yes and no", fill(visit, c)+fill(visit, c), `{"action":"accept","content":{}}{"action":"decline"}`)
	drivertest.Contains(t, c.asked[0].Questions[0].Text, visit.URL)
}
