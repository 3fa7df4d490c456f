package template

import (
	"slices"
	"text/template/parse"

	template "github.com/DataDog/datadog-agent/pkg/template/text"
)

// adapt has each loop and template count its steps. It also makes CoreDNS's method .Meta a function, since
// these templates call no method. That gives a label of the metadata directive, and so is always empty.
func adapt(t *template.Template) {
	t.Funcs(template.FuncMap{"Meta": func(string) string { return "" }})
	for _, defined := range t.Templates() {
		adaptNode(defined.Root)
		markStep(defined.Root)
	}
}

// markStep starts a list with an empty text, which a [boundedLine] counts.
func markStep(list *parse.ListNode) {
	list.Nodes = slices.Insert(list.Nodes, 0, parse.Node(&parse.TextNode{NodeType: parse.NodeText, Pos: list.Pos}))
}

func adaptNode(node parse.Node) parse.Node {
	branch := func(b *parse.BranchNode) {
		adaptNode(b.Pipe)
		adaptNode(b.List)
		adaptNode(b.ElseList)
	}
	switch n := node.(type) {
	case *parse.FieldNode:
		if slices.Equal(n.Ident, []string{"Meta"}) {
			return parse.NewIdentifier("Meta").SetPos(n.Pos)
		}
	case *parse.VariableNode:
		if slices.Equal(n.Ident[1:], []string{"Meta"}) {
			return parse.NewIdentifier("Meta").SetPos(n.Pos)
		}
	case *parse.ListNode:
		for i := 0; n != nil && i < len(n.Nodes); i++ {
			adaptNode(n.Nodes[i])
		}
	case *parse.PipeNode:
		for i := 0; n != nil && i < len(n.Cmds); i++ {
			for at, arg := range n.Cmds[i].Args {
				n.Cmds[i].Args[at] = adaptNode(arg)
			}
		}
	case *parse.ActionNode:
		adaptNode(n.Pipe)
	case *parse.TemplateNode:
		adaptNode(n.Pipe)
	case *parse.IfNode:
		branch(&n.BranchNode)
	case *parse.WithNode:
		branch(&n.BranchNode)
	case *parse.RangeNode:
		branch(&n.BranchNode)
		markStep(n.List)
	}
	return node
}
