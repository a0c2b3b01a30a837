package group

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
)

func (g *Group) decodeHooks(s *Service, hooks *syntax.Node) *syntax.Node {
	if !hooks.Is(syntax.List) {
		g.refuse(s, finding.ServiceHook, hooks.Pos, "has a post_start that is %s, not a list", hooks.Type()).
			Fix("write post_start: [{command: ...}]")
	}
	decoded := syntax.NewList()
	for i, hook := range hooks.Elements() {
		if !hook.Is(syntax.Unknown) {
			decoded.Items = append(decoded.Items, hookDecoder{g, s, i}.decode(hook))
		}
	}
	return decoded
}

// hookDecoder reads one entry of a service's post_start.
type hookDecoder struct {
	*Group
	service *Service
	index   int
}

// isPrintedAsWritten reports whether Python's str() of a value is what its author meant. That of true is "True".
func isPrintedAsWritten(value *syntax.Node) bool {
	return value.Is(syntax.String, syntax.Int, syntax.Float, syntax.Date)
}

// text returns the text that Gym makes of a part of the hook, and refuses one that is no text or number.
func (d hookDecoder) text(key string, value *syntax.Node) *syntax.Node {
	if isPrintedAsWritten(value) {
		return &syntax.Node{Kind: syntax.String, Pos: value.Pos, Text: value.Text}
	}
	if !value.Is(syntax.Unknown) {
		d.refuse(d.service, finding.ServiceHook, value.Pos, "has %s in the %s of post_start[%d]", value.Type(), key, d.index).
			Fix("write it as text, in quotes")
	}
	return &syntax.Node{Pos: value.Pos}
}

// decode returns the hook as the plan has it, without the keys that have no value.
func (d hookDecoder) decode(hook *syntax.Node) *syntax.Node {
	keys := []string{"command", "user", "working_dir", "environment"}
	for _, pair := range hook.Others(keys...) {
		d.refuse(d.service, finding.ServiceHook, pair.Pos, "sets %q in post_start[%d], which Gym refuses", pair.Key, d.index).
			Fix("%s", keepOnly(pair.Key, keys...))
	}
	fields := syntax.Keyed{Pairs: []syntax.Pair{
		syntax.Entry("command", d.command(hook)),
		syntax.Entry("user", d.user(hook.Get("user"))),
		syntax.Entry("working_dir", d.workdir(hook.Get("working_dir"))),
		syntax.Entry("environment", d.environment(hook.Get("environment"))),
	}}
	return &syntax.Node{Kind: syntax.Map, Pos: hook.Pos, Pairs: fields.Present()}
}

func (d hookDecoder) command(hook *syntax.Node) *syntax.Node {
	command := hook.Get("command")
	if command.Is(syntax.Unknown) || command.Is(syntax.String) && syntax.TrimSpace(command.Value()) != "" {
		return command
	}
	if len(command.Elements()) == 0 {
		d.refuse(d.service, finding.ServiceHook, hook.Pos, "has no command in post_start[%d]", d.index).
			Fix("write the hook as {command: ...}")
		return &syntax.Node{Pos: hook.Pos}
	}
	words := &syntax.Node{Kind: syntax.List, Pos: command.Pos}
	for _, word := range command.Items {
		words.Items = append(words.Items, d.text("command", word))
	}
	return words
}

func (d hookDecoder) user(written *syntax.Node) *syntax.Node {
	switch {
	case written.IsNull(), written.Is(syntax.String) && written.Value() == "":
		return nil
	case written.Is(syntax.Int, syntax.Unknown):
		return written
	case !isPrintedAsWritten(written):
		return d.text("user", written)
	case strings.Contains(written.Value(), ":"):
		d.refuse(d.service, finding.ServiceHook, written.Pos,
			"runs post_start[%d] as the user %q, and a sandbox cannot apply a group", d.index, written).
			Fix("write the user alone")
	}
	user := syntax.NewText(syntax.TrimSpace(written.Value())).From(written)
	if uid, ok := digits(user); ok {
		return syntax.NewInt(uid).From(written)
	}
	return user
}

func (d hookDecoder) workdir(written *syntax.Node) *syntax.Node {
	if !written.Truthy() && !written.Is(syntax.Unknown) {
		return nil
	}
	return d.text("working_dir", written)
}

// environment returns a mapping of text. Unlike a service's, a bare name here takes no variable, and stays null.
func (d hookDecoder) environment(written *syntax.Node) *syntax.Node {
	if written.IsNull() {
		return nil
	}
	if written.IsScalar() {
		d.refuse(d.service, finding.ServiceHook, written.Pos,
			"has an environment in post_start[%d] that is %s", d.index, written.Type()).
			Fix("write a mapping of NAME: value, or a list of NAME=value")
	}
	for _, item := range written.Items {
		d.text("environment", item)
	}
	variables := syntax.NewMap(slices.Clone(compose.Assignments(written).Entries())...)
	for i, variable := range variables.Pairs {
		variables.Pairs[i].Value = cmp.Or(compose.AsText(d.service.Name, variable, &d.Findings), variable.Value)
	}
	return variables
}
