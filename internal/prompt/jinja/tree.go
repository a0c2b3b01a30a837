package jinja

// A statement is one of the types below.
type statement any

type (
	// textStatement is text outside any tag.
	textStatement string

	printStatement struct{ value *expr }

	// ifStatement holds an elif as another ifStatement in otherwise.
	ifStatement struct {
		condition *expr
		body      []statement
		otherwise []statement
	}

	forStatement struct {
		target *expr
		items  *expr
		// condition is nil unless the loop picks among its items.
		condition *expr
		body      []statement
		otherwise []statement
	}

	setStatement struct {
		target *expr
		value  *expr
	}

	withStatement struct {
		settings []setStatement
		body     []statement
	}

	macroStatement struct {
		line       int
		name       string
		parameters []argument
		body       []statement
	}

	// loadStatement is include, import, from or extends, which all need a loader.
	loadStatement struct {
		line int
		tag  string
	}

	// unsupportedStatement is valid Jinja that we parse, and do not render.
	unsupportedStatement struct {
		line int
		what string
	}
)

type exprKind int

// The kinds of expression, with the fields that each uses.
const (
	literalExpr     exprKind = iota // literal
	nameExpr                        // name
	listExpr                        // operands
	tupleExpr                       // operands
	dictExpr                        // operands: keys and values in turn
	unaryExpr                       // name, one operand
	binaryExpr                      // name, two operands
	logicExpr                       // name ("and" or "or"), two operands
	comparisonExpr                  // one operand, then arguments named for their operators
	choiceExpr                      // operands: the value, the condition, and the other value or nil
	attributeExpr                   // name, one operand
	indexExpr                       // two operands
	sliceExpr                       // operands: the subject, then start, stop and step, each of which may be nil
	callExpr                        // one operand, arguments
	filterExpr                      // name, one operand, arguments
	testExpr                        // name, one operand, arguments
	captureExpr                     // body: the inside of a set or filter block
	unsupportedExpr                 // name says what it is
)

// expr is an expression.
type expr struct {
	kind      exprKind
	line      int
	name      string
	literal   value
	operands  []*expr
	arguments []argument
	body      []statement
}

// argument is an argument of a call, whose name is empty if it is positional,
// or a parameter of a macro, whose value is its default or nil.
type argument struct {
	name  string
	value *expr
}
