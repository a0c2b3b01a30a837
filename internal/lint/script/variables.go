package script

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"mvdan.cc/sh/v3/syntax"
)

// maxValue cuts off variables that double each other. No path or reward is that long.
const maxValue = 4096

// value is what is known of a variable.
type value struct {
	text   string
	unsure bool
	// lost is the status, if any, that the value depends on.
	lost *LostStatus
}

var unknown = value{text: Hole, unsure: true}

// variables tracks those that the script sets, and those that it takes from its environment.
type variables struct {
	values map[string]value
	// changes logs the assignments, so that the end of a branch can forget their values.
	changes []change
	// locals lists the local variables of the functions being walked.
	locals []string
	// needed holds the variables that were read while unset, and optional those that the script can do without.
	needed   map[string]Pos
	optional map[string]bool
	// demanded holds those for whose absence the script exits.
	demanded []Variable
}

// change is a variable that was set, and the text that it had before.
type change struct{ name, before string }

func (v *variables) set(name string, to value) {
	if v.values == nil {
		v.values = map[string]value{}
	}
	if len(to.text) > maxValue {
		to.text = Hole
		to.unsure = true
	}
	v.changes = append(v.changes, change{name: name, before: v.values[name].text})
	v.values[name] = to
}

// unknownValue returns an unknown value that depends on the same lost status as the variable's present one.
func (v *variables) unknownValue(name string) value {
	return value{text: Hole, unsure: true, lost: v.values[name].lost}
}

// change notes that arithmetic gives a variable another value.
func (v *variables) change(name string) { v.set(name, v.unknownValue(name)) }

func (v *variables) mark() int { return len(v.changes) }

// forgetSince ends a branch. A variable that holds a number whether or not the branch ran
// keeps the larger one, as an unsure value, since that tells how high a reward can get.
func (v *variables) forgetSince(mark int) {
	for _, each := range v.changes[mark:] {
		current := v.values[each.name]
		if number, ok := larger(current.text, cmp.Or(each.before, "0")); ok {
			v.values[each.name] = value{text: number, unsure: true, lost: current.lost}
		} else {
			v.forget(each.name)
		}
	}
	v.changes = v.changes[:mark]
}

// larger returns the larger of two numbers, and false if either text is none.
func larger(a, b string) (string, bool) {
	x, errA := strconv.ParseFloat(a, 64)
	y, errB := strconv.ParseFloat(b, 64)
	if x < y {
		a = b
	}
	return a, errA == nil && errB == nil
}

func (v *variables) forget(name string) { v.values[name] = v.unknownValue(name) }

func (v *variables) dropLocals(keep int) {
	for _, name := range v.locals[keep:] {
		v.forget(name)
	}
	v.locals = v.locals[:keep]
}

func (v *variables) need(name string, pos Pos) {
	if v.needed == nil {
		v.needed = map[string]Pos{}
	}
	if _, seen := v.needed[name]; !seen {
		v.needed[name] = pos
	}
}

func (v *variables) allowUnset(name string) {
	if v.optional == nil {
		v.optional = map[string]bool{}
	}
	v.optional[name] = true
}

func (v *variables) required() []Variable {
	var required []Variable
	for name, pos := range v.needed {
		if _, isSet := v.values[name]; !isSet && !v.optional[name] {
			required = append(required, Variable{Name: name, Pos: pos})
		}
	}
	for _, each := range v.demanded {
		if _, isSet := v.values[each.Name]; !isSet {
			required = append(required, each)
		}
	}
	slices.SortStableFunc(required, func(a, b Variable) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(required, func(a, b Variable) bool { return a.Name == b.Name })
}

// noteExitIfUnset notes the variable of [ OPERATOR "$NAME" ], if that test leads to a consequence that exits.
func (w *walker) noteExitIfUnset(test *syntax.Stmt, operator string, consequence *syntax.Stmt, s scope) {
	var operand *syntax.Word
	switch test := test.Cmd.(type) {
	case *syntax.CallExpr:
		if len(test.Args) >= 3 && len(test.Args) <= 4 && literal(test.Args[1]) == operator {
			operand = test.Args[2]
		}
	case *syntax.TestClause:
		if unary, ok := test.X.(*syntax.UnaryTest); ok && unary.Op.String() == operator {
			operand, _ = unary.X.(*syntax.Word)
		}
	}
	if operand == nil || test.Negated || s.guards.Has(Conditional) {
		return
	}
	if block, ok := consequence.Cmd.(*syntax.Block); ok {
		consequence = lastOf(block.Stmts, consequence)
	}
	parameter, _ := loneParameter(operand)
	if parameter != nil && (parameter.Exp == nil || parameter.Exp.Word == nil) && commandName(consequence) == "exit" {
		demand := Variable{Name: parameter.Param.Value, Pos: w.position(parameter.Pos())}
		w.variables.demanded = append(w.variables.demanded, demand)
	}
}

func (v *variables) names() []string {
	if len(v.values) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(v.values))
}

// assign walks NAME=value.
func (w *walker) assign(assignment *syntax.Assign, s scope) {
	if assignment.Name == nil {
		w.expand(assignment.Value, s)
		return
	}
	w.lost = nil
	to := unknown
	switch {
	case assignment.Naked:
		if _, isSet := w.variables.values[assignment.Name.Value]; isSet {
			return
		}
	case assignment.Array != nil:
		w.search(assignment.Array, s)
	default:
		word := w.expandQuoted(assignment.Value, s)
		if !assignment.Append && assignment.Index == nil {
			to = value{text: word.Text, unsure: word.Unsure}
		}
	}
	w.lost = cmp.Or(w.lost, s.lost)
	to.lost = w.lost
	w.variables.set(assignment.Name.Value, to)
}

// declare walks export, local and their like.
func (w *walker) declare(clause *syntax.DeclClause, s scope) {
	isLocal := s.args != nil && clause.Variant.Value != "export" && clause.Variant.Value != "readonly"
	for _, assignment := range clause.Args {
		if assignment.Name == nil && literal(assignment.Value) == "" {
			// As in export $(cat .env), which may set anything.
			w.record(Call{Name: Word{Text: clause.Variant.Value, Pos: w.position(clause.Pos())}, Kind: Dynamic}, s)
		}
		w.assign(assignment, s)
		if isLocal && assignment.Name != nil {
			w.variables.locals = append(w.variables.locals, assignment.Name.Value)
		}
	}
}
