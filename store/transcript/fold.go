package transcript

import (
	"slices"
	"strings"
)

// Item is an element of a transcript as it stands now: its latest whole event,
// with the Seq and At of the one that opened it.
type Item struct {
	Event
	// Blocks and Tail are the finished and unfinished text of an EventOpening. Tail is also an EventCall's output so far.
	Blocks []string
	Tail   string
}

// Fold applies events in order, as a page does, and returns the items they open.
func Fold(events []Event) []Item {
	var items []Item
	var left []int
	place := map[string]int{}
	tails := map[int][]string{}
	for _, e := range events {
		if e.Opens {
			if earlier, known := place[e.Item]; known && e.Cause == CauseMoved {
				left = append(left, earlier)
			}
			place[e.Item] = len(items)
			items = append(items, Item{Event: e})
			continue
		}
		i, known := place[e.Item]
		if !known {
			continue
		}
		switch item := &items[i]; e.Type {
		case EventStatus:
			item.Status, item.Rewound = e.Status, e.Rewound
		case EventOutput:
			if e.Restart {
				tails[i] = nil
			}
			tails[i] = append(tails[i], e.Text)
		case EventDelta:
			tails[i] = append(tails[i], e.Text)
		case EventBlock:
			item.Blocks, tails[i] = append(item.Blocks, e.Text), nil
		default:
			item.Type, item.Body, item.Blocks, tails[i] = e.Type, e.Body, nil, nil
		}
	}
	for i, parts := range tails {
		items[i].Tail = strings.Join(parts, "")
	}
	slices.Sort(left)
	for _, i := range slices.Backward(left) {
		items = slices.Delete(items, i, i+1)
	}
	return items
}
