package xpath

import (
	"math"
	"slices"
)

// axis is one of the axes of XPath 2.2.
type axis uint8

const (
	child axis = iota
	attribute
	self
	parent
	ancestor
	ancestorOrSelf
	descendant
	descendantOrSelf
	following
	followingSibling
	preceding
	precedingSibling
)

var axes = map[string]axis{
	"child": child, "attribute": attribute, "self": self, "parent": parent,
	"ancestor": ancestor, "ancestor-or-self": ancestorOrSelf,
	"descendant": descendant, "descendant-or-self": descendantOrSelf,
	"following": following, "following-sibling": followingSibling,
	"preceding": preceding, "preceding-sibling": precedingSibling,
}

// walk visits the nodes on an axis, nearest first, while visit returns true.
func (ev *evaluation) walk(a axis, from nodeID, visit func(nodeID) bool) {
	nodes, n := ev.nodes, &ev.nodes[from]
	if (a == self || a == ancestorOrSelf || a == descendantOrSelf) && !visit(from) {
		return
	}
	switch a {
	case child:
		for i := n.content; i < n.end && ev.spend(1) && visit(i); {
			i = nodes[i].end
		}
	case attribute:
		for i := from + 1; i < n.content && ev.spend(1) && visit(i); {
			i++
		}
	case parent:
		if n.parent != noNode {
			visit(n.parent)
		}
	case ancestor, ancestorOrSelf:
		for i := n.parent; i != noNode && ev.spend(1) && visit(i); {
			i = nodes[i].parent
		}
	case descendant, descendantOrSelf:
		for i := n.content; i < n.end && ev.spend(1) && visit(i); {
			i = nodes[i].content
		}
	case following:
		i := n.end
		if n.kind == attributeNode {
			i = nodes[n.parent].content
		}
		for i < nodes[rootID].end && ev.spend(1) && visit(i) {
			i = nodes[i].content
		}
	case followingSibling:
		if n.kind&(rootNode|attributeNode) != 0 {
			return
		}
		for i := n.end; i < nodes[n.parent].end && ev.spend(1) && visit(i); {
			i = nodes[i].end
		}
	case preceding:
		for i := from - 1; i > rootID && ev.spend(1); i-- {
			if nodes[i].kind != attributeNode && nodes[i].end <= from && !visit(i) {
				return
			}
		}
	case precedingSibling:
		for i := n.previous; i != noNode && ev.spend(1) && visit(i); {
			i = nodes[i].previous
		}
	}
}

// nodeTest is a test of XPath 2.3.
type nodeTest struct {
	kinds           nodeKind
	hasURI, hasName bool
	uri, local      string
}

func (t *nodeTest) matches(n *node) bool {
	return n.kind&t.kinds != 0 && (!t.hasName || n.local == t.local) && (!t.hasURI || n.uri == t.uri)
}

// step is a location step (XPath 2.1).
type step struct {
	axis       axis
	test       nodeTest
	predicates []operand
}

// anyDescendant is what "//" abbreviates.
func anyDescendant() step { return step{axis: descendantOrSelf, test: nodeTest{kinds: anyNode}} }

// positional reports whether a predicate depends on the proximity position.
func (s *step) positional() bool {
	return slices.ContainsFunc(s.predicates, func(p operand) bool {
		return p.typ == numberType || p.depends&onPosition != 0
	})
}

// appendStep turns "//name" into one walk where the meaning is the same.
func appendStep(steps []step, s step) []step {
	if n := len(steps); n > 0 && s.axis == child && !s.positional() {
		if last := steps[n-1]; last.axis == descendantOrSelf && last.test == anyDescendant().test && last.predicates == nil {
			s.axis, steps = descendant, steps[:n-1]
		}
	}
	return append(steps, s)
}

// path applies steps to the nodes that start selects.
func path(start operand, steps []step) operand {
	if len(steps) == 0 {
		return start
	}
	find := func(ev *evaluation, at context, enough int) []nodeID {
		ids := start.nodes(ev, at)
		for i := 0; i < len(steps) && len(ids) > 0 && ev.spend(len(ids)); i++ {
			switch s := &steps[i]; {
			case s.positional():
				ids = ev.stepFromEach(s, ids)
			case i == len(steps)-1 && s.predicates == nil:
				ids = ev.stepFromAll(s, ids, enough)
			default:
				ids = ev.stepFromAll(s, ids, math.MaxInt)
			}
		}
		return ids
	}
	return operand{
		typ: nodeSetType, depends: start.depends,
		eval:   func(ev *evaluation, at context) any { return &nodeSet{ids: find(ev, at, math.MaxInt)} },
		exists: func(ev *evaluation, at context) bool { return len(find(ev, at, 1)) > 0 },
	}
}

// stepFromAll takes a step in which positions do not matter, and may stop at
// enough nodes. It reaches each node once, however many lead to it.
func (ev *evaluation) stepFromAll(s *step, from []nodeID, enough int) []nodeID {
	if s.axis == preceding {
		from = from[len(from)-1:] // what precedes any of them precedes the last
	}
	overlap := len(from) > 1 && s.axis != child && s.axis != attribute && s.axis != self
	if overlap {
		if ev.stamp++; ev.marks == nil || ev.stamp == 0 {
			ev.marks, ev.stamp = make([]uint32, len(ev.nodes)), 1
		}
	}
	var found []nodeID
	visit := func(id nodeID) bool {
		if overlap {
			// The walk that came here before has seen the rest of this one.
			if ev.marks[id] == ev.stamp {
				return false
			}
			ev.marks[id] = ev.stamp
		}
		if s.test.matches(&ev.nodes[id]) {
			found = append(found, id)
		}
		return len(found) < enough
	}
	for i := 0; i < len(from) && len(found) < enough; i++ {
		ev.walk(s.axis, from[i], visit)
	}
	slices.Sort(found)
	return ev.filter(found, s.predicates)
}

// stepFromEach takes a step in which positions count from each node in turn.
func (ev *evaluation) stepFromEach(s *step, from []nodeID) []nodeID {
	enough := math.Inf(1)
	if position, ok := s.predicates[0].literal.(float64); ok {
		enough = position
	}
	var found, candidates []nodeID
	visit := func(id nodeID) bool {
		if s.test.matches(&ev.nodes[id]) {
			candidates = append(candidates, id)
		}
		return float64(len(candidates)) < enough
	}
	for _, id := range from {
		candidates = candidates[:0]
		ev.walk(s.axis, id, visit)
		if found = append(found, ev.filter(candidates, s.predicates)...); len(found) > 2*len(ev.nodes) {
			found = inDocumentOrder(found) // duplicates must not pile up
		}
	}
	return inDocumentOrder(found)
}

// filter keeps, in place, the nodes that satisfy the predicates (XPath 2.4).
func (ev *evaluation) filter(ids []nodeID, predicates []operand) []nodeID {
	for p := range predicates {
		predicate, kept := &predicates[p], ids[:0]
		for i, id := range ids {
			if !ev.spend(1) {
				return nil
			}
			at := context{node: id, position: i + 1, size: len(ids)}
			if predicate.typ == numberType && predicate.number(ev, at) == float64(at.position) ||
				predicate.typ != numberType && predicate.boolean(ev, at) {
				kept = append(kept, id)
			}
		}
		ids = kept
	}
	return ids
}

// filtered is a FilterExpr (XPath 3.3).
func filtered(primary operand, predicates []operand) operand {
	return operand{typ: nodeSetType, depends: primary.depends, eval: func(ev *evaluation, at context) any {
		ids := primary.nodes(ev, at)
		if !ev.spend(len(ids)) {
			return &nodeSet{}
		}
		return &nodeSet{ids: ev.filter(slices.Clone(ids), predicates)}
	}}
}

func contextNode() operand {
	return operand{typ: nodeSetType, depends: onNode, eval: func(_ *evaluation, at context) any {
		return &nodeSet{ids: []nodeID{at.node}}
	}}
}

func documentRoot() operand {
	return operand{typ: nodeSetType, eval: func(*evaluation, context) any { return &nodeSet{ids: []nodeID{rootID}} }}
}
