package notification

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// The dialects of topic expressions (WS-Topics 1.3, 8; ONVIF Core) and of
// content filters.
const (
	dialectSimple      = nsTopics + "/TopicExpression/Simple"
	dialectConcrete    = nsTopics + "/TopicExpression/Concrete"
	dialectFull        = nsTopics + "/TopicExpression/Full"
	dialectConcreteSet = "http://www.onvif.org/ver10/tev/topicExpression/ConcreteSet"
	dialectXPath       = "http://www.w3.org/TR/1999/REC-xpath-19991116"
	dialectItemFilter  = "http://www.onvif.org/ver10/tev/messageContentFilter/ItemFilter"
)

var topicDialects = []string{dialectSimple, dialectConcrete, dialectFull, dialectConcreteSet}

// Expression is a topic expression with its prefixes resolved. It never
// changes, and the zero Expression matches nothing.
type Expression struct {
	paths []path

	// How it was written on the wire, if it was: a subscriber gets its topics
	// back in the same way.
	dialect  string
	prefixes map[string]string // by namespace
}

// path is one alternative of an expression.
type path struct {
	namespace string // of the root topic
	steps     []step
}

// step is a name, anyName or gap.
type step struct {
	namespace string // empty: that of the parent of the topic that it matches
	local     string
}

var (
	anyName = step{local: "*"}
	gap     = step{local: "//"} // any number of levels, or none
)

func (s step) matches(l level) bool {
	return s == anyName || s.local == l.local && (s.namespace == "" && l.inherited || s.namespace != "" && s.namespace == l.namespace)
}

// ParseExpression reads the Full dialect with namespaces in place of prefixes,
// such as "{urn:x}recall//." or "{urn:x}a/* | {urn:y}b".
func ParseExpression(text string) (Expression, error) {
	p := parser{lookup: func(string) (string, bool) { return "", false }}
	e, err := p.parse(text)
	if err != nil {
		return Expression{}, fmt.Errorf("the topic expression %q is not valid: %w", clip(text), err)
	}
	e.prefixes = nil
	return e, nil
}

// String returns the form that ParseExpression reads.
func (e Expression) String() string {
	var b []byte
	for i, p := range e.paths {
		if i > 0 {
			b = append(b, '|')
		}
		b = p.append(b, func(b []byte, namespace string) []byte {
			return append(append(append(b, '{'), namespace...), '}')
		})
	}
	return string(b)
}

// append writes the path; qualify writes what stands for a namespace.
func (p path) append(b []byte, qualify func([]byte, string) []byte) []byte {
	if p.namespace != "" {
		b = qualify(b, p.namespace)
	}
	for i, s := range p.steps {
		if s == gap {
			if b = append(b, "//"...); i == len(p.steps)-1 {
				b = append(b, '.')
			}
			continue
		}
		if i > 0 && p.steps[i-1] != gap {
			b = append(b, '/')
		}
		if s.namespace != "" {
			b = qualify(b, s.namespace)
		}
		b = append(b, s.local...)
	}
	return b
}

func (p path) isConcrete() bool {
	return !slices.ContainsFunc(p.steps, func(s step) bool { return s == anyName || s == gap })
}

// Topic returns the topic that e names, if it has no wildcard and no alternative.
func (e Expression) Topic() (Topic, bool) {
	if len(e.paths) != 1 || !e.paths[0].isConcrete() {
		return Topic{}, false
	}
	text := e.String()
	if namespace := e.paths[0].namespace; namespace != "" {
		return Topic{namespace, text[len(namespace)+len("{}"):]}, true
	}
	return Topic{path: text}, true
}

// simplestDialect returns the least dialect that can express e.
func (e Expression) simplestDialect() string {
	switch {
	case len(e.paths) != 1 || !e.paths[0].isConcrete():
		return dialectFull
	case len(e.paths[0].steps) > 1:
		return dialectConcrete
	}
	return dialectSimple
}

// Match reports whether e selects t. No expression selects the zero Topic.
func (e Expression) Match(t Topic) bool {
	if t.IsZero() {
		return false
	}
	var room [8]level
	levels := t.levels(room[:0])
	for _, p := range e.paths {
		if p.namespace == t.namespace && matchSteps(p.steps, levels) {
			return true
		}
	}
	return false
}

// matchSteps need only ever widen the latest gap, so it takes at most
// len(steps) × len(levels) comparisons.
func matchSteps(steps []step, levels []level) bool {
	i, afterGap, resume := 0, -1, 0
	for j := 0; j < len(levels); {
		switch {
		case i < len(steps) && steps[i] == gap:
			i++
			afterGap, resume = i, j
		case i < len(steps) && steps[i].matches(levels[j]):
			i, j = i+1, j+1
		case afterGap >= 0:
			resume++
			i, j = afterGap, resume
		default:
			return false
		}
	}
	return i == len(steps) || i == len(steps)-1 && steps[i] == gap
}

// Overlaps reports whether some topic matches both e and other.
func (e Expression) Overlaps(other Expression) bool {
	for _, p := range e.paths {
		for _, q := range other.paths {
			if p.namespace == q.namespace && (&overlap{p.steps, q.steps, map[overlapState]bool{}}).from(overlapState{namespace: p.namespace}) {
				return true
			}
		}
	}
	return false
}

// overlap searches for a topic that two paths match, level by level.
type overlap struct {
	a, b []step
	seen map[overlapState]bool
}

type overlapState struct {
	i, j      int    // the next steps of a and b
	namespace string // of the latest level, or stillOpen
	below     bool   // the root level is behind us
}

// stillOpen is the namespace of a level that only wildcards have matched.
const stillOpen = "}"

func (o *overlap) from(at overlapState) bool {
	if o.seen[at] {
		return false
	}
	o.seen[at] = true
	aEnded, bEnded := at.i == len(o.a), at.j == len(o.b)
	switch {
	case aEnded && bEnded,
		!aEnded && o.a[at.i] == gap && o.from(overlapState{at.i + 1, at.j, at.namespace, at.below}),
		!bEnded && o.b[at.j] == gap && o.from(overlapState{at.i, at.j + 1, at.namespace, at.below}):
		return true
	case aEnded || bEnded:
		return false
	}

	x, y, next := o.a[at.i], o.b[at.j], overlapState{at.i + 1, at.j + 1, at.namespace, true}
	if x == gap {
		x, next.i = anyName, at.i
	}
	if y == gap {
		y, next.j = anyName, at.j
	}
	switch {
	case x == anyName && y == anyName:
		if at.below {
			next.namespace = stillOpen
		}
		return o.from(next)
	case x == anyName:
		x = y
	case y == anyName:
		y = x
	}
	// Two names must agree; one that inherits stands for the latest namespace.
	next.namespace = cmp.Or(x.namespace, y.namespace, at.namespace)
	inherits := x.namespace == "" || y.namespace == "" || !at.below
	return x.local == y.local &&
		cmp.Or(y.namespace, next.namespace) == next.namespace &&
		(!inherits || at.namespace == stillOpen || at.namespace == next.namespace) &&
		o.from(next)
}

type expressionJSON struct {
	Expression string            `json:"expression"`
	Dialect    string            `json:"dialect,omitempty"`
	Prefixes   map[string]string `json:"prefixes,omitempty"`
}

// MarshalJSON writes the expression with the dialect and prefixes that it came in.
func (e Expression) MarshalJSON() ([]byte, error) {
	return json.Marshal(expressionJSON{e.String(), e.dialect, e.prefixes})
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (e *Expression) UnmarshalJSON(data []byte) (err error) {
	var stored expressionJSON
	if err := unmarshalStrictly(data, &stored); err != nil {
		return err
	}
	if *e, err = ParseExpression(stored.Expression); err != nil {
		return err
	}
	e.dialect, e.prefixes = stored.Dialect, stored.Prefixes
	return nil
}

// unmarshalStrictly refuses unknown keys: a condition that a later release
// stored must not be ignored.
func unmarshalStrictly(data []byte, into any) error {
	decoder := json.NewDecoder(strings.NewReader(string(data)))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}
