package xpath

import (
	"strings"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
)

// nodeID is a node's place in document order (XPath 5). An element is followed
// by its attributes and then by its descendants.
type nodeID int32

const (
	rootID nodeID = 0
	noNode nodeID = -1
)

// nodeKind is one bit, so that a node test can hold a set of kinds.
type nodeKind uint8

const (
	rootNode nodeKind = 1 << iota
	elementNode
	attributeNode
	textNode
	commentNode
	instructionNode
	anyNode = ^nodeKind(0)
)

type node struct {
	kind     nodeKind
	parent   nodeID
	previous nodeID // sibling
	content  nodeID // the first node after the attributes
	end      nodeID // the first node after the descendants
	lang     nodeID // the xml:lang attribute in force

	prefix, local, uri string
	value              string // empty for the root and elements
}

// flatten lists the nodes of a document whose element is el.
func flatten(el *etree.Element) []node {
	f := flattener{scope: map[string]string{"xml": xmlscan.NamespaceXML}}
	f.nodes = make([]node, 1, 1+countNodes(el))
	f.nodes[rootID] = node{kind: rootNode, parent: noNode, previous: noNode, content: rootID + 1, lang: noNode}
	if el != nil {
		for _, b := range xmlscan.InScope(el.Parent()) {
			f.scope[b.Prefix] = b.URI
		}
		f.element(el, rootID, noNode)
	}
	f.nodes[rootID].end = f.next()
	return f.nodes
}

// countNodes returns an upper bound.
func countNodes(el *etree.Element) int {
	if el == nil {
		return 0
	}
	n := 1 + len(el.Attr)
	for _, t := range el.Child {
		if child, ok := t.(*etree.Element); ok {
			n += countNodes(child)
		} else {
			n++
		}
	}
	return n
}

type flattener struct {
	nodes    []node
	scope    map[string]string
	shadowed []xmlscan.Binding // to restore when their elements end
}

func (f *flattener) next() nodeID { return nodeID(len(f.nodes)) }

func (f *flattener) add(n node, parent, previous nodeID) nodeID {
	id := f.next()
	n.parent, n.previous, n.content, n.end, n.lang = parent, previous, id+1, id+1, f.nodes[parent].lang
	f.nodes = append(f.nodes, n)
	return id
}

func (f *flattener) element(el *etree.Element, parent, previous nodeID) nodeID {
	outer := len(f.shadowed)
	for i := range el.Attr {
		if prefix, ok := xmlscan.DeclaredPrefix(&el.Attr[i]); ok {
			f.shadowed = append(f.shadowed, xmlscan.Binding{Prefix: prefix, URI: f.scope[prefix]})
			f.scope[prefix] = el.Attr[i].Value
		}
	}
	id := f.add(node{kind: elementNode, prefix: el.Space, local: el.Tag, uri: f.scope[el.Space]}, parent, previous)
	f.attributes(el, id)
	f.nodes[id].content = f.next()
	f.children(el.Child, id)
	f.nodes[id].end = f.next()
	for i := len(f.shadowed) - 1; i >= outer; i-- {
		f.scope[f.shadowed[i].Prefix] = f.shadowed[i].URI
	}
	f.shadowed = f.shadowed[:outer]
	return id
}

func (f *flattener) attributes(el *etree.Element, parent nodeID) {
	for i := range el.Attr {
		a := &el.Attr[i]
		if _, declares := xmlscan.DeclaredPrefix(a); declares {
			continue
		}
		n := node{kind: attributeNode, prefix: a.Space, local: a.Key, value: a.Value}
		if a.Space != "" {
			n.uri = f.scope[a.Space]
		}
		if id := f.add(n, parent, noNode); a.Space == "xml" && a.Key == "lang" {
			f.nodes[parent].lang = id
		}
	}
}

func (f *flattener) children(tokens []etree.Token, parent nodeID) {
	previous := noNode
	for len(tokens) > 0 {
		used := 1
		switch t := tokens[0].(type) {
		case *etree.Element:
			previous = f.element(t, parent, previous)
		case *etree.Comment:
			previous = f.add(node{kind: commentNode, value: t.Data}, parent, previous)
		case *etree.ProcInst:
			previous = f.add(node{kind: instructionNode, local: t.Target, value: t.Inst}, parent, previous)
		case *etree.CharData:
			var text string
			if text, used = leadingText(tokens); text != "" {
				previous = f.add(node{kind: textNode, value: text}, parent, previous)
			}
		}
		tokens = tokens[used:]
	}
}

// leadingText joins adjacent character data, which is one node (XPath 5.7).
func leadingText(tokens []etree.Token) (text string, used int) {
	var room [4]string
	parts := room[:0]
	for _, t := range tokens {
		data, ok := t.(*etree.CharData)
		if !ok {
			break
		}
		parts = append(parts, data.Data)
	}
	return strings.Join(parts, ""), len(parts)
}

// stringValue returns the string-value of a node (XPath 5).
func (ev *evaluation) stringValue(id nodeID) string {
	n := &ev.nodes[id]
	if n.kind&(rootNode|elementNode) == 0 {
		return ev.read(n.value)
	}
	if !ev.spend(int(n.end - n.content)) {
		return ""
	}
	var room [4]string
	parts := room[:0]
	for i := n.content; i < n.end; i++ {
		if ev.nodes[i].kind == textNode {
			parts = append(parts, ev.nodes[i].value)
		}
	}
	return ev.read(strings.Join(parts, ""))
}
