package config

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// maxDepth is the number of parts in the longest setting's key.
const maxDepth = 3

// key is a table or a value in a TOML file, where it first appears.
type key struct {
	path  []string
	line  int
	value value
}

// value is what a key holds, or what a variable of the environment does.
type value struct {
	kind  kind
	text  string
	items []value // of a list
}

type kind int

const (
	kindString kind = iota
	kindBare        // a number, a boolean or a time
	kindList
	kindTable
)

func id(path []string) string { return fmt.Sprintf("%q", path) }

// keys lists the keys of a valid file in order, each table before what it holds.
func keys(data []byte) []key {
	w := walk{data: data, line: 1, seen: map[string]bool{}}
	var parser unstable.Parser
	var table []string
	for parser.Reset(data); parser.NextExpression(); {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			w.visit(table, node)
		} else {
			table = w.visit(nil, node)
		}
	}
	return w.keys
}

type walk struct {
	data         []byte
	offset, line int
	seen         map[string]bool
	keys         []key
}

// visit lists the keys of a table's header or an assignment, and returns its path.
func (w *walk) visit(path []string, node *unstable.Node) []string {
	for parts := node.Key(); parts.Next(); {
		if len(path) == maxDepth {
			return path
		}
		path = append(slices.Clip(path), string(parts.Node().Data))
		at := int(parts.Node().Raw.Offset)
		w.offset, w.line = at, w.line+bytes.Count(w.data[w.offset:at], []byte("\n"))
		held := value{kind: kindTable, text: "a table"}
		if parts.IsLast() && node.Kind == unstable.KeyValue {
			held = valueOf(node.Value())
		} else if parts.IsLast() && node.Kind == unstable.ArrayTable {
			held = value{kind: kindList, text: "a list of tables", items: []value{held}}
		}
		if !w.seen[id(path)] {
			w.keys, w.seen[id(path)] = append(w.keys, key{path, w.line, held}), true
		}
	}
	if node.Kind == unstable.KeyValue && node.Value().Kind == unstable.InlineTable {
		for inner := node.Value().Children(); inner.Next(); {
			w.visit(path, inner.Node())
		}
	}
	return path
}

func valueOf(node *unstable.Node) value {
	switch node.Kind {
	case unstable.String:
		return value{text: string(node.Data)}
	case unstable.InlineTable:
		return value{kind: kindTable, text: "a table"}
	case unstable.Array:
		list := value{kind: kindList, text: "a list"}
		for items := node.Children(); items.Next(); {
			list.items = append(list.items, valueOf(items.Node()))
		}
		return list
	}
	return value{kind: kindBare, text: cmp.Or(number[int64](node.Data), number[float64](node.Data), string(node.Data))}
}

// number spells a number plainly, since TOML has many ways to write one. It is empty for anything else.
func number[T int64 | float64](written []byte) string {
	var doc struct{ N T }
	if toml.Unmarshal(append([]byte("N = "), written...), &doc) != nil {
		return ""
	}
	return fmt.Sprint(doc.N)
}
