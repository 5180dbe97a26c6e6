package notification

import (
	"fmt"
	"strings"
)

// Topic names one topic. Topics are compared with ==, by namespace and never by
// prefix. The zero Topic is that of a notification that has none.
type Topic struct {
	namespace string
	path      string // "a/b"; a step into another namespace is "{uri}c"
}

// droppedTopic returns the topic p:MessagesDropped, on which only the broker speaks.
func droppedTopic() Topic { return Topic{nsPull, "MessagesDropped"} }

// ParseTopic reads the text form of a topic: "{uri}a/b", or "a/b" without a
// namespace. A step may enter another namespace, as in "{uri}a/{other}b".
func ParseTopic(text string) (Topic, error) {
	e, err := ParseExpression(text)
	if err != nil {
		return Topic{}, err
	}
	t, ok := e.Topic()
	if !ok {
		return Topic{}, fmt.Errorf("%q must name exactly one topic, with no wildcard and no alternative", clip(text))
	}
	return t, nil
}

// String returns the form that ParseTopic reads, which is the same for equal
// topics. It is empty for the zero Topic.
func (t Topic) String() string {
	if t.namespace == "" {
		return t.path
	}
	return "{" + t.namespace + "}" + t.path
}

// IsZero reports whether t is no topic.
func (t Topic) IsZero() bool { return t.path == "" }

// Reserved reports whether t is droppedTopic or below it, so that nobody may
// publish on it.
func (t Topic) Reserved() bool {
	root, _, _ := strings.Cut(t.path, "/")
	return Topic{t.namespace, root} == droppedTopic()
}

// MarshalText returns String.
func (t Topic) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (t *Topic) UnmarshalText(text []byte) (err error) {
	if *t = (Topic{}); len(text) > 0 {
		*t, err = ParseTopic(string(text))
	}
	return err
}

// Expression returns the expression that matches t alone.
func (t Topic) Expression() Expression {
	if t.IsZero() {
		return Expression{}
	}
	return Expression{paths: []path{t.asPath(nil)}}
}

// asPath appends the steps to room, which lets a caller keep them on its stack.
func (t Topic) asPath(room []step) path {
	if t.namespace == "" && isLiteral(t.path) {
		return path{steps: append(room, step{local: t.path})}
	}
	for rest := t.path; rest != ""; {
		var s step
		if rest[0] == '{' {
			s.namespace, rest, _ = strings.Cut(rest[1:], "}")
		}
		s.local, rest, _ = strings.Cut(rest, "/")
		room = append(room, s)
	}
	return path{namespace: t.namespace, steps: room}
}

// level is one step of a topic, with its namespace worked out.
type level struct {
	namespace, local string
	inherited        bool // the namespace is its parent's
}

func (t Topic) levels(room []level) []level {
	var steps [8]step
	namespace := t.namespace
	for _, s := range t.asPath(steps[:0]).steps {
		if s.namespace != "" {
			namespace = s.namespace
		}
		room = append(room, level{namespace, s.local, s.namespace == ""})
	}
	return room
}
