package views

import (
	"cmp"
	"fmt"
	"slices"

	"operator/store"
	"operator/store/plan"
)

// The graph's grid, in pixels.
const (
	nodeWidth   = 152
	nodeHeight  = 40
	rowGap      = 10
	columnGap   = 14
	stageGap    = 56
	graphMargin = 12
	// graphRows is the height at which a stage wraps into further columns.
	graphRows = 7
)

// graph lays a plan out from left to right, one stage for each depth. All
// nodes sit on the same rows, so an edge that passes other columns can run in
// the gap between two rows and never crosses a node.
type graph struct {
	width, height int
	nodes         []node
	edges         []edge
}

type node struct {
	store.Op
	x, y int
}

type edge struct {
	path string
	// from and to are indexes of nodes.
	from, to int
}

func layOut(flow *store.Flow) (g graph) {
	var stages [][]store.Op
	depths, rows := plan.Depths(flow.Plan()), 0
	for _, op := range flow.Ops {
		depth := depths[op.ID]
		for len(stages) <= depth {
			stages = append(stages, nil)
		}
		stages[depth] = append(stages[depth], op)
		rows = min(max(rows, len(stages[depth])), graphRows)
	}
	index := map[string]int{}
	// Ordering a stage by where its dependencies are avoids most crossings.
	pull := func(op store.Op) (sum int) {
		for _, id := range op.DependsOn {
			sum += g.nodes[index[id]].y
		}
		return sum / max(len(op.DependsOn), 1)
	}
	x := graphMargin
	for _, stage := range stages {
		slices.SortStableFunc(stage, func(a, b store.Op) int { return cmp.Compare(pull(a), pull(b)) })
		columns := (len(stage) + graphRows - 1) / graphRows
		height := (len(stage) + columns - 1) / columns
		for i, op := range stage {
			index[op.ID] = len(g.nodes)
			row := (rows-height)/2 + i/columns
			g.nodes = append(g.nodes, node{op, x + i%columns*(nodeWidth+columnGap), graphMargin + row*(nodeHeight+rowGap)})
		}
		x += columns*(nodeWidth+columnGap) - columnGap + stageGap
	}
	g.width, g.height = x-stageGap+graphMargin, rows*(nodeHeight+rowGap)-rowGap+2*graphMargin
	left, right := map[int]int{}, map[int]int{}
	for _, n := range g.nodes {
		depth := depths[n.ID]
		left[depth], right[depth] = min(cmp.Or(left[depth], n.x), n.x), max(right[depth], n.x+nodeWidth)
	}
	for to, n := range g.nodes {
		for _, id := range n.DependsOn {
			from := g.nodes[index[id]]
			g.edges = append(g.edges, edge{route(from, n, right[depths[id]], left[depths[id]+1]), index[id], to})
		}
	}
	return g
}

// route joins two nodes. It changes rows between gapStart and gapEnd, the free
// space after from's stage.
func route(from, to node, gapStart, gapEnd int) string {
	x, y := from.x+nodeWidth, from.y+nodeHeight/2
	path := fmt.Sprintf("M%d %d", x, y)
	curve := func(toX, toY int) {
		middle := (x + toX) / 2
		path += fmt.Sprintf("C%d %d %d %d %d %d", middle, y, middle, toY, toX, toY)
		x, y = toX, toY
	}
	if x < gapStart {
		curve(x+columnGap, from.y+nodeHeight+rowGap/2)
		curve(gapStart, y)
	}
	if to.x > gapEnd {
		curve(gapEnd, to.y-rowGap/2)
		curve(to.x-columnGap, y)
	}
	curve(to.x, to.y+nodeHeight/2)
	return path
}
