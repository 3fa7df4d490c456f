package template

import (
	"slices"
	"text/template/parse"

	template "github.com/DataDog/datadog-agent/pkg/template/text"
)

// adapt has each loop and template count its steps, and makes .Meta work. It returns the metadata labels that the template names.
func adapt(t *template.Template) (labels []string) {
	t.Funcs(template.FuncMap{"Meta": meta})
	for _, defined := range t.Templates() {
		adaptNode(defined.Root, &labels)
		markStep(defined.Root)
	}
	return labels
}

// markStep starts a list with an empty text, which a [boundedLine] counts.
func markStep(list *parse.ListNode) {
	list.Nodes = slices.Insert(list.Nodes, 0, parse.Node(&parse.TextNode{NodeType: parse.NodeText, Pos: list.Pos}))
}

func adaptNode(node parse.Node, labels *[]string) {
	branch := func(b *parse.BranchNode) {
		adaptNode(b.Pipe, labels)
		adaptNode(b.List, labels)
		adaptNode(b.ElseList, labels)
	}
	switch n := node.(type) {
	case *parse.ListNode:
		for i := 0; n != nil && i < len(n.Nodes); i++ {
			adaptNode(n.Nodes[i], labels)
		}
	case *parse.PipeNode:
		for i := 0; n != nil && i < len(n.Cmds); i++ {
			*labels = append(*labels, adaptMeta(n.Cmds[i])...)
			for _, arg := range n.Cmds[i].Args {
				adaptNode(arg, labels)
			}
		}
	case *parse.ActionNode:
		adaptNode(n.Pipe, labels)
	case *parse.TemplateNode:
		adaptNode(n.Pipe, labels)
	case *parse.IfNode:
		branch(&n.BranchNode)
	case *parse.WithNode:
		branch(&n.BranchNode)
	case *parse.RangeNode:
		branch(&n.BranchNode)
		markStep(n.List)
	}
}
