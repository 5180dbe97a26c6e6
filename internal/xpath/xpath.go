// Package xpath evaluates XPath 1.0 expressions on etree elements.
//
// It has the whole language and core function library except variables and the
// namespace axis, which Compile refuses. Callers choose the documents and
// subscribers the expressions, so the work of one evaluation is capped at a
// multiple of the document's size.
//
// It does not use github.com/antchfx/xpath, which in v1.4.1 loses the context
// node after a positional predicate, as in a[b/c[1] = d], and takes quadratic
// time for last(), unions and comparisons of node-sets.
package xpath

import (
	"errors"
	"fmt"

	"github.com/beevik/etree"
)

// ErrTooCostly means that an evaluation was given up. It takes a large document
// and an expression such as one that compares every node with all its siblings.
var ErrTooCostly = errors.New("the XPath expression needs too much work on this document")

// An evaluation may take baseWork steps, and workPerUnit more for each node and
// each bytesPerUnit of text in the document.
const (
	baseWork     = 5_000_000
	workPerUnit  = 256
	bytesPerUnit = 16
)

// Expr is a compiled expression. It is safe for concurrent use.
type Expr struct {
	text  string
	root  operand
	memos int
}

// Compile parses an expression whose prefixes are bound by namespaces. The
// prefix xml is always bound. A name without a prefix is in no namespace,
// whatever namespaces holds for "" (XPath 2.3).
func Compile(expr string, namespaces map[string]string) (*Expr, error) {
	p := parser{text: expr, namespaces: namespaces}
	root, err := p.parse()
	if err != nil {
		return nil, fmt.Errorf("invalid XPath: %w", err)
	}
	return &Expr{text: expr, root: root, memos: p.memos}, nil
}

// Source returns the text that e was compiled from.
func (e *Expr) Source() string { return e.text }

// Bool evaluates e and converts the result as boolean() does.
//
// The context node is el, which is also taken for the document element: its
// ancestors cannot be reached, though their namespace declarations count. A nil
// el stands for an empty document.
func (e *Expr) Bool(el *etree.Element) (bool, error) {
	ev, at := e.start(el)
	result := e.root.boolean(ev, at)
	if ev.exhausted() {
		return false, ErrTooCostly
	}
	return result, nil
}

// String evaluates e like [Expr.Bool] and converts the result as string() does.
func (e *Expr) String(el *etree.Element) (string, error) {
	ev, at := e.start(el)
	result := e.root.string(ev, at)
	if ev.exhausted() {
		return "", ErrTooCostly
	}
	return result, nil
}

// evaluation is the state of one run of an expression on one document.
type evaluation struct {
	nodes []node
	work  int64 // steps left
	memos []any // results that do not depend on the context

	// A node was reached in the current location step if its mark is stamp.
	marks []uint32
	stamp uint32
}

// context is the context node, position and size (XPath 1).
type context struct {
	node           nodeID
	position, size int
}

func (e *Expr) start(el *etree.Element) (*evaluation, context) {
	nodes := flatten(el)
	units := int64(len(nodes))
	for i := range nodes {
		units += int64(len(nodes[i].value) / bytesPerUnit)
	}
	ev := &evaluation{nodes: nodes, work: baseWork + workPerUnit*units, memos: make([]any, e.memos)}
	at := context{node: rootID, position: 1, size: 1}
	if el != nil {
		at.node = rootID + 1
	}
	return ev, at
}

// spend counts steps and reports whether to go on. Once the work is used up,
// every loop ends early and the result is thrown away.
func (ev *evaluation) spend(steps int) bool {
	ev.work -= int64(steps)
	return !ev.exhausted()
}

func (ev *evaluation) exhausted() bool { return ev.work < 0 }

// read counts the work of going through s, and returns it.
func (ev *evaluation) read(s string) string {
	if !ev.spend(1 + len(s)/bytesPerUnit) {
		return ""
	}
	return s
}
