package xmlscan

import (
	"encoding/xml"
	"fmt"
	"slices"
	"strings"

	"github.com/beevik/etree"
)

// The helpers in this file match by namespace name, whereas etree's own
// lookups compare prefixes or ignore them. They take a nil element for an
// absent one, so that lookups can be chained.

// Is reports whether el has this expanded name.
func Is(el *etree.Element, namespace, local string) bool {
	return el != nil && el.Tag == local && Namespace(el) == namespace
}

// Namespace returns the namespace name of el.
func Namespace(el *etree.Element) string {
	if el == nil {
		return ""
	}
	return lookup(el, el.Space)
}

// DeclaredPrefix reports whether a is a namespace declaration, and of which prefix.
func DeclaredPrefix(a *etree.Attr) (prefix string, ok bool) {
	if a.Space == "xmlns" {
		return a.Key, true
	}
	return "", a.Space == "" && a.Key == "xmlns"
}

func declaredOn(el *etree.Element, prefix string) (uri string, ok bool) {
	for i := range el.Attr {
		if p, ok := DeclaredPrefix(&el.Attr[i]); ok && p == prefix {
			return el.Attr[i].Value, true
		}
	}
	return "", false
}

func lookup(el *etree.Element, prefix string) string {
	if prefix == "xml" {
		return NamespaceXML
	}
	for ; el != nil; el = el.Parent() {
		if uri, ok := declaredOn(el, prefix); ok {
			return uri
		}
	}
	return ""
}

// resolver looks up prefixes at one element. After a few lookups it builds an
// index, so that many names under many declarations take linear time.
type resolver struct {
	el      *etree.Element
	lookups int
	index   map[string]string
}

func (r *resolver) lookup(prefix string) string {
	if r.lookups++; r.lookups <= 16 {
		return lookup(r.el, prefix)
	}
	if r.index == nil {
		r.index = map[string]string{"xml": NamespaceXML}
		for _, b := range InScope(r.el) {
			r.index[b.Prefix] = b.URI
		}
	}
	return r.index[prefix]
}

// match returns the child t of r.el if it is an element with this name.
func (r *resolver) match(t etree.Token, namespace, local string) *etree.Element {
	child, ok := t.(*etree.Element)
	if !ok || child.Tag != local {
		return nil
	}
	uri, ok := declaredOn(child, child.Space)
	if !ok {
		uri = r.lookup(child.Space)
	}
	if uri != namespace {
		return nil
	}
	return child
}

// Child returns the first child element of el with this name, or nil.
func Child(el *etree.Element, namespace, local string) *etree.Element {
	if el == nil {
		return nil
	}
	r := resolver{el: el}
	for _, t := range el.Child {
		if child := r.match(t, namespace, local); child != nil {
			return child
		}
	}
	return nil
}

// Children returns the child elements of el with this name.
func Children(el *etree.Element, namespace, local string) []*etree.Element {
	if el == nil {
		return nil
	}
	var found []*etree.Element
	r := resolver{el: el}
	for _, t := range el.Child {
		if child := r.match(t, namespace, local); child != nil {
			found = append(found, child)
		}
	}
	return found
}

// Attr returns the value of an attribute. One without a prefix is in no
// namespace, and namespace declarations are not attributes.
func Attr(el *etree.Element, namespace, local string) (string, bool) {
	if el == nil {
		return "", false
	}
	r := resolver{el: el}
	for i := range el.Attr {
		a := &el.Attr[i]
		if _, declares := DeclaredPrefix(a); declares || a.Key != local || (a.Space == "") != (namespace == "") {
			continue
		}
		if a.Space == "" || r.lookup(a.Space) == namespace {
			return a.Value, true
		}
	}
	return "", false
}

// TextOf returns all character data directly in el, even where a comment or
// a child splits it, without leading and trailing XML white space.
func TextOf(el *etree.Element) string {
	if el == nil {
		return ""
	}
	var room [4]string
	parts := room[:0]
	for _, t := range el.Child {
		if text, ok := t.(*etree.CharData); ok {
			parts = append(parts, text.Data)
		}
	}
	return strings.Trim(strings.Join(parts, ""), whiteSpace)
}

// Resolve expands text of type xs:QName with the namespaces in scope at el.
// A name without a prefix is in the default namespace.
func Resolve(el *etree.Element, text string) (xml.Name, error) {
	text = strings.Trim(text, whiteSpace)
	prefix, local, prefixed := strings.Cut(text, ":")
	if !prefixed {
		prefix, local = "", text
	}
	if !IsNCName(local) || prefixed && !IsNCName(prefix) {
		return xml.Name{}, fmt.Errorf("\"%s\" is not a qualified name", excerpt([]byte(text)))
	}
	uri := lookup(el, prefix)
	if prefixed && uri == "" {
		return xml.Name{}, fmt.Errorf("the namespace prefix of %s is not declared", excerpt([]byte(text)))
	}
	return xml.Name{Space: uri, Local: local}, nil
}

// InScope returns the namespaces in scope at el, outermost first and one for
// each prefix. It leaves out xml and an undeclared default namespace.
func InScope(el *etree.Element) []Binding {
	var list []Binding
	seen := map[string]bool{"xml": true}
	for ; el != nil; el = el.Parent() {
		for i := len(el.Attr) - 1; i >= 0; i-- {
			a := &el.Attr[i]
			if prefix, ok := DeclaredPrefix(a); ok && !seen[prefix] {
				seen[prefix] = true
				if a.Value != "" {
					list = append(list, Binding{prefix, a.Value})
				}
			}
		}
	}
	slices.Reverse(list)
	return list
}

// Declare adds a declaration to el for each binding whose prefix el does not
// declare itself.
func Declare(el *etree.Element, bindings []Binding) {
	if len(bindings) == 0 {
		return
	}
	declared := map[string]bool{}
	for i := range el.Attr {
		if prefix, ok := DeclaredPrefix(&el.Attr[i]); ok {
			declared[prefix] = true
		}
	}
	attr := growAttrs(el, len(bindings))
	for _, b := range bindings {
		if declared[b.Prefix] {
			continue
		}
		declared[b.Prefix] = true
		attr.Space, attr.Key, attr.Value = "xmlns", b.Prefix, b.URI
		if b.Prefix == "" {
			attr.Space, attr.Key = "", "xmlns"
		}
		el.Attr = append(el.Attr, attr)
	}
}

// Detach returns a deep copy of el that declares every namespace el inherits.
// None can be left out, since a prefix may be used only in text, as in xsi:type.
func Detach(el *etree.Element) *etree.Element {
	if el == nil {
		return nil
	}
	detached := el.Copy()
	Declare(detached, InScope(el.Parent()))
	return detached
}
