package transcript

// Node is an item with those that stand under it.
type Node struct {
	Item
	// Decisions are the requests about a call, and Steps what its subagent did.
	Decisions, Steps []*Node
}

// Nest puts each item under its Parent. Those whose parent is not among them stay on top.
func Nest(items []Item) (top []*Node) {
	nodes := make(map[string]*Node, len(items))
	for _, item := range items {
		node := &Node{Item: item}
		switch parent := nodes[item.Parent]; {
		case parent == nil:
			top = append(top, node)
		case item.Type == EventRequest:
			parent.Decisions = append(parent.Decisions, node)
		default:
			parent.Steps = append(parent.Steps, node)
		}
		nodes[item.Item] = node
	}
	return top
}
