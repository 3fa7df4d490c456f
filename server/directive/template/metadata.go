package template

import (
	"slices"
	"strings"
	"text/template/parse"

	"musterdns.io/muster/internal/config"
)

// meta is CoreDNS's method .Meta, as a function. A label without a value is empty.
func meta(data *Data, name string) string {
	if data.question == nil {
		return ""
	}
	value, _ := data.question.AppendMetadata(nil, config.NewMetadataLabel(name))
	return string(value)
}

// adaptMeta turns a call of the method .Meta into one of the function, since these templates call no method. It
// returns the labels that the command names: the method's own, and any of a Pod, which may reach it by a variable or a pipe.
func adaptMeta(command *parse.CommandNode) (labels []string) {
	var receiver parse.Node
	switch n := command.Args[0].(type) {
	case *parse.FieldNode:
		if slices.Equal(n.Ident, []string{"Meta"}) {
			receiver = &parse.DotNode{NodeType: parse.NodeDot, Pos: n.Pos}
		}
	case *parse.VariableNode:
		if slices.Equal(n.Ident[1:], []string{"Meta"}) {
			receiver = &parse.VariableNode{NodeType: parse.NodeVariable, Pos: n.Pos, Ident: n.Ident[:1]}
		}
	}
	for at, arg := range command.Args {
		if text, ok := arg.(*parse.StringNode); ok && (receiver != nil && at == 1 || strings.HasPrefix(text.Text, config.PodLabelPrefix)) {
			labels = append(labels, text.Text)
		}
	}
	if receiver != nil {
		command.Args = slices.Replace(command.Args, 0, 1, parse.Node(parse.NewIdentifier("Meta").SetPos(receiver.Position())), receiver)
	}
	return labels
}
