package notification

import (
	"bytes"
	"encoding/base64"
	"encoding/xml"
	"math"
	"slices"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
	"github.com/soapgate/soapgate/soap"
)

// cutter walks a Body's bytes and cuts self-contained elements out of them.
type cutter struct {
	m    *soap.Message
	s    *xmlscan.Scanner
	data []byte

	attachments []soap.Attachment
	inlined     map[string]bool // by Content-ID
	// budget is the bytes still to be had. Namespaces and attachments are copied
	// wherever they are used, which could make a small message enormous.
	budget int
}

func newCutter(m *soap.Message) *cutter {
	c := &cutter{m: m, data: m.Body(), attachments: m.Attachments()}
	// The depth was judged when the message was parsed.
	c.s = xmlscan.NewScanner(c.data, xmlscan.Options{MaxDepth: math.MaxInt32, Namespaces: sortedBindings(m.BodyNamespaces()), Fragment: true})
	size := len(c.data)
	for _, a := range c.attachments {
		size += len(a.Data)
	}
	c.budget = 2*size + 16<<20
	return c
}

func (c *cutter) name() xml.Name { return xml.Name{Space: c.s.Namespace(), Local: string(c.s.Local())} }

func unreadable(err error) *soap.Fault {
	if err == nil {
		return nil
	}
	return malformed("the Body cannot be read as XML: %s", err)
}

// next moves to the next child element of parent, or to the parent's end.
func (c *cutter) next(parent string) (found bool, _ *soap.Fault) {
	for {
		switch kind, err := c.s.Next(); kind {
		case xmlscan.StartElement:
			return true, nil
		case xmlscan.EndElement, xmlscan.EOF:
			return false, unreadable(err)
		case xmlscan.Text:
			if len(bytes.TrimLeft(c.s.Text(), xmlSpace)) > 0 {
				return false, malformed("%s holds text where only elements belong", parent)
			}
		}
	}
}

// each calls visit at each child element of parent. A visit moves to the child's end.
func (c *cutter) each(parent string, visit func() *soap.Fault) *soap.Fault {
	for {
		found, fault := c.next(parent)
		if found {
			fault = visit()
		}
		if !found || fault != nil {
			return fault
		}
	}
}

// text returns the trimmed text of the current element, which may have no child.
func (c *cutter) text() (string, *soap.Fault) {
	var room [128]byte
	text, local := room[:0], c.s.Local()
	for {
		switch kind, err := c.s.Next(); kind {
		case xmlscan.Text:
			text = append(text, c.s.Text()...)
		case xmlscan.StartElement:
			return "", malformed("%s holds the element %s; it takes only text", local, describe(c.name()))
		case xmlscan.EndElement, xmlscan.EOF:
			return string(bytes.Trim(text, xmlSpace)), unreadable(err)
		}
	}
}

// only cuts out the one child element of parent.
func (c *cutter) only(parent string) (element []byte, fault *soap.Fault) {
	fault = c.each(parent, func() (fault *soap.Fault) {
		if element != nil {
			return malformed("%s holds more than one element", parent)
		}
		element, fault = c.cut()
		return fault
	})
	if fault == nil && element == nil {
		fault = malformed("%s holds no element", parent)
	}
	return element, fault
}

// cut copies the current element's bytes, but for two things: its start tag also
// declares what it inherits and may need; and base64 takes the place of each
// xop:Include.
func (c *cutter) cut() ([]byte, *soap.Fault) {
	start, _ := c.s.Span()
	from := start + len("<") + len(c.s.Local())
	if prefix := c.s.Prefix(); len(prefix) > 0 {
		from += len(prefix) + len(":")
	}
	out := append(make([]byte, 0, 512), c.data[start:from]...)
	own := map[string]bool{}
	for _, b := range c.s.Declarations(nil) {
		own[b.Prefix] = true
	}
	name := out
	var inherited []xmlscan.Binding
	for _, b := range c.s.Bindings() {
		if !own[b.Prefix] {
			out, inherited = appendBinding(out, b), append(inherited, b)
		}
	}
	room := len(out)

	for depth := c.s.Depth(); ; {
		kind, err := c.s.Next()
		if err != nil {
			return nil, unreadable(err)
		}
		if kind == xmlscan.EndElement && c.s.Depth() == depth {
			break
		}
		if kind != xmlscan.StartElement || c.attachments == nil || !c.s.Is(nsXOP, "Include") {
			continue
		}
		href, _ := c.s.Attr("", "href")
		attachment, ok := c.include(href)
		if !ok {
			return nil, malformed("an xop:Include refers to %q, which is not an attachment of this message", clip(href))
		}
		at, _ := c.s.Span()
		size := at - from + base64.StdEncoding.EncodedLen(len(attachment))
		if len(out)+size > c.budget {
			return nil, overBudget()
		}
		const closingTags = 256 // spares a large payload a second copy
		out = base64.StdEncoding.AppendEncode(append(slices.Grow(out, size+closingTags), c.data[from:at]...), attachment)
		if err := c.s.Skip(); err != nil {
			return nil, unreadable(err)
		}
		_, from = c.s.Span()
	}
	_, end := c.s.Span()
	out = append(out, c.data[from:end]...)
	if c.budget -= len(out); c.budget < 0 {
		return nil, overBudget()
	}
	// Only now is it known which declarations can go. Moving the name up to those
	// that stay spares a copy of the rest.
	head := slices.Clone(name)
	for _, b := range needed(inherited, c.data[start:end]) {
		head = appendBinding(head, b)
	}
	out = out[room-len(head):]
	copy(out, head)
	return out, nil
}

// needed errs towards keeping a binding: a prefix may be used in text alone, and
// a signature may cover all in scope.
func needed(bindings []xmlscan.Binding, element []byte) []xmlscan.Binding {
	for _, sign := range []string{"SignedInfo", "&#58;", "&#x3A;", "&#x3a;"} {
		if bytes.Contains(element, []byte(sign)) {
			return bindings
		}
	}
	return slices.DeleteFunc(bindings, func(b xmlscan.Binding) bool {
		for before := range bytes.SplitAfterSeq(element, []byte(b.Prefix+":")) {
			// After a letter it is the end of another name, as "s" is of "xmlns".
			if before, found := bytes.CutSuffix(before, []byte(b.Prefix+":")); found && (len(before) == 0 || before[len(before)-1]|0x20-'a' >= 26) {
				return false
			}
		}
		return b.Prefix != ""
	})
}

func overBudget() *soap.Fault {
	return malformed("the message grows to more than twice its size and 16 MiB when each notification is given its namespaces and attachments")
}

func appendBinding(b []byte, binding xmlscan.Binding) []byte {
	if b = append(b, " xmlns"...); binding.Prefix != "" {
		b = append(append(b, ':'), binding.Prefix...)
	}
	return append(xmlscan.AppendAttrValue(append(b, `="`...), binding.URI), '"')
}

func (c *cutter) include(href string) ([]byte, bool) {
	attachment, ok := c.m.Included(href)
	if ok {
		if c.inlined == nil {
			c.inlined = map[string]bool{}
		}
		c.inlined[attachment.ContentID] = true
	}
	return attachment.Data, ok
}

// checkAttachments refuses an attachment that would be lost. One that a header
// includes, such as a security token, was meant for the broker.
func (c *cutter) checkAttachments() *soap.Fault {
	if len(c.inlined) == len(c.attachments) {
		return nil
	}
	var visit func(el *etree.Element)
	visit = func(el *etree.Element) {
		if xmlscan.Is(el, nsXOP, "Include") {
			href, _ := xmlscan.Attr(el, "", "href")
			c.include(href)
		}
		for child := range el.ChildElementsSeq() {
			visit(child)
		}
	}
	for _, block := range c.m.Headers() {
		visit(block)
	}
	for _, a := range c.attachments {
		if !c.inlined[a.ContentID] {
			return malformed("the attachment %q would not reach the consumers; a payload must refer to it with xop:Include (MTOM)", clip(a.ContentID))
		}
	}
	return nil
}
