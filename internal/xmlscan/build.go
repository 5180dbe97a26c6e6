package xmlscan

import (
	"slices"

	"github.com/beevik/etree"
)

// Parse builds the tree of a whole UTF-8 document, without its XML declaration.
// The bindings in opts.Namespaces are declared on the top-level elements.
func Parse(data []byte, opts Options) (*etree.Document, error) {
	b := builder{s: NewScanner(data, opts)}
	doc := etree.NewDocument()
	// By default etree writes CR, and tab and LF in attributes, so that they read back changed.
	doc.WriteSettings.CanonicalText, doc.WriteSettings.CanonicalAttrVal = true, true
	if err := b.content(&doc.Element); err != nil {
		return nil, err
	}
	if len(opts.Namespaces) > 0 {
		inherited := b.s.Bindings()
		for _, el := range doc.ChildElements() {
			Declare(el, inherited)
		}
	}
	return doc, nil
}

// Element builds the element at the current StartElement and moves to its
// EndElement. Namespace declarations become attributes, in source order, and
// adjacent text and CDATA become one node.
//
// The element has no parent, and so lacks what its ancestors declare. Add it
// to the [Scanner.Tag] of its parent, or use [Scanner.DetachedElement].
func (s *Scanner) Element() (*etree.Element, error) {
	if err := s.atStart(); err != nil {
		return nil, err
	}
	b := builder{s: s}
	el := b.tag()
	if err := b.content(el); err != nil {
		return nil, err
	}
	return el, nil
}

// DetachedElement is like Element, but the element also declares every
// namespace that it inherits, as after [Detach].
func (s *Scanner) DetachedElement() (*etree.Element, error) {
	el, err := s.Element()
	if err != nil {
		return nil, err
	}
	Declare(el, s.Bindings())
	return el, nil
}

// Tag returns the current StartElement as an element without children, or nil
// at any other token. The scanner does not move.
func (s *Scanner) Tag() *etree.Element {
	if s.kind != StartElement {
		return nil
	}
	b := builder{s: s}
	return b.tag()
}

type builder struct {
	s     *Scanner
	text  []byte // not yet in the tree
	names [64]string
}

func (b *builder) name(raw []byte) string { return intern(b.names[:], raw) }

func (b *builder) tag() *etree.Element {
	s := b.s
	el := etree.NewElement("")
	el.Space, el.Tag = b.name(s.prefix(s.name)), b.name(s.local(s.name))
	if len(s.raw) == 0 {
		return el
	}
	attr := growAttrs(el, len(s.raw))
	declared := s.open[len(s.open)-1].bindings
	for i := range s.raw {
		a := &s.raw[i]
		attr.Space, attr.Key = b.name(s.prefix(a.name)), b.name(s.local(a.name))
		if a.binding == declaration {
			attr.Value = s.scope.uri(declared)
			declared++
		} else {
			attr.Value = string(s.value(a))
		}
		el.Attr = append(el.Attr, attr)
	}
	return el
}

// growAttrs makes room for n more attributes and returns a blank one that
// belongs to el. Calling CreateAttr for each would take quadratic time.
func growAttrs(el *etree.Element, n int) etree.Attr {
	el.Attr = slices.Grow(el.Attr, n)
	blank := *el.CreateAttr("", "")
	el.Attr = el.Attr[:len(el.Attr)-1]
	return blank
}

// content adds tokens to top until it ends.
func (b *builder) content(top *etree.Element) error {
	for s, el := b.s, top; ; {
		kind, err := s.Next()
		if err != nil {
			return err
		}
		if kind == Text {
			b.text = append(b.text, s.Text()...)
			continue
		}
		if len(b.text) > 0 {
			// Unlike CreateText, SetData notes white space, which Indent relies on.
			el.CreateText("").SetData(string(b.text))
			b.text = b.text[:0]
		}
		switch kind {
		case StartElement:
			s.buf = s.buf[:0]
			child := b.tag()
			el.AddChild(child)
			el = child
		case Comment:
			el.CreateComment(string(s.Text()))
		case ProcInst:
			el.CreateProcInst(string(s.Local()), string(s.Text()))
		default:
			if el == top {
				return nil
			}
			el = el.Parent()
		}
	}
}
