package soap

import (
	"encoding/xml"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
)

const xmlSpace = " \t\r\n"

func trimSpace(s string) string { return strings.Trim(s, xmlSpace) }

func nameOf(el *etree.Element) xml.Name {
	return xml.Name{Space: xmlscan.Namespace(el), Local: el.Tag}
}

// describe writes a name for a person to read.
func describe(name xml.Name) string {
	if name.Space == "" {
		return clip(name.Local)
	}
	return "{" + clip(name.Space) + "}" + clip(name.Local)
}

// clip keeps a caller's text short enough to quote in a fault.
func clip(s string) string {
	const limit = 200
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + "..."
}

// lookup returns the namespace that prefix has at el, or "".
func lookup(el *etree.Element, prefix string) string {
	for ; el != nil; el = el.Parent() {
		for _, a := range el.Attr {
			if p, ok := xmlscan.DeclaredPrefix(&a); ok && p == prefix {
				return a.Value
			}
		}
	}
	return ""
}

// bind returns a prefix that stands for namespace at el. If it must declare
// one, it shadows none.
func bind(el *etree.Element, stem, namespace string) string {
	for at := el; at != nil; at = at.Parent() {
		for _, a := range at.Attr {
			if a.Space == "xmlns" && a.Value == namespace && lookup(el, a.Key) == namespace {
				return a.Key
			}
		}
	}
	prefix := stem
	for n := 1; lookup(el, prefix) != ""; n++ {
		prefix = stem + strconv.Itoa(n)
	}
	el.CreateAttr("xmlns:"+prefix, namespace)
	return prefix
}

// adopt appends a parentless element and keeps it out of the parent's default
// namespace.
func adopt(parent, el *etree.Element) {
	declaresDefault := slices.ContainsFunc(el.Attr, func(a etree.Attr) bool { return a.Space == "" && a.Key == "xmlns" })
	if !declaresDefault && lookup(parent, "") != "" {
		el.CreateAttr("xmlns", "")
	}
	parent.AddChild(el)
}

func qualifiedAttr(el *etree.Element, namespace, local string) (string, bool) {
	value, ok := xmlscan.Attr(el, namespace, local)
	return trimSpace(value), ok
}

func removeAttr(el *etree.Element, namespace, local string) {
	i := slices.IndexFunc(el.Attr, func(a etree.Attr) bool {
		return a.Key == local && a.Space != "" && lookup(el, a.Space) == namespace
	})
	if i >= 0 {
		el.Attr = slices.Delete(el.Attr, i, i+1)
	}
}

// removeChildren works from the end, where etree need not renumber.
func removeChildren(el *etree.Element) {
	for i := len(el.Child) - 1; i >= 0; i-- {
		el.RemoveChildAt(i)
	}
}

var fingerprintSeed = maphash.MakeSeed()

// fingerprint sums up the tree outside the Body's content. Callers edit header
// blocks in place, so no flag could tell that a message has changed.
func (m *Message) fingerprint() uint64 {
	var h maphash.Hash
	h.SetSeed(fingerprintSeed)
	m.hashElement(&h, m.envelope)
	return h.Sum64()
}

func (m *Message) hashElement(h *maphash.Hash, el *etree.Element) {
	hashStrings(h, '<', el.Space, el.Tag)
	for _, a := range el.Attr {
		hashStrings(h, '=', a.Space, a.Key, a.Value)
	}
	if el == m.body {
		return
	}
	for _, child := range el.Child {
		switch t := child.(type) {
		case *etree.Element:
			m.hashElement(h, t)
		case *etree.CharData:
			hashStrings(h, '"', t.Data)
		case *etree.Comment:
			hashStrings(h, '!', t.Data)
		case *etree.ProcInst:
			hashStrings(h, '?', t.Target, t.Inst)
		}
	}
	hashStrings(h, '>')
}

func hashStrings(h *maphash.Hash, kind byte, values ...string) {
	_ = h.WriteByte(kind)
	for _, v := range values {
		_, _ = h.WriteString(v)
		_ = h.WriteByte(0)
	}
}
