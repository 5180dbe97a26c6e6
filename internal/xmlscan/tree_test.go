package xmlscan

import (
	"encoding/xml"
	"fmt"
	"strings"
	"testing"

	"github.com/beevik/etree"
)

func TestLookupsGoByNamespace(t *testing.T) {
	// Enough children for the resolver to build its index.
	root := mustParse(t, `<a xmlns="u" xmlns:p="u" xmlns:q="v" x="plain" p:x="in u">`+
		strings.Repeat(`<q:b/><b> 1<!---->2<c/>3 </b><p:b xmlns:p="v"/><p:b/>`, 10)+`</a>`)
	wantEqual(t, "Is", []bool{Is(root, "u", "a"), Is(root, "v", "a"), Is(nil, "u", "a")}, []bool{true, false, false})
	wantEqual(t, "Children", []int{len(Children(root, "u", "b")), len(Children(root, "v", "b")), len(Children(root, "", "b"))}, []int{20, 20, 0})
	wantEqual(t, "TextOf", TextOf(Child(root, "u", "b")), "123")
	wantEqual(t, "an absent child's child", TextOf(Child(Child(root, "u", "none"), "u", "b")), "")
	for name, want := range map[xml.Name]string{
		{Local: "x"}: "plain true\n", {Space: "u", Local: "x"}: "in u true\n", {Space: "v", Local: "x"}: " false\n", {Local: "xmlns"}: " false\n",
	} {
		wantEqual(t, fmt.Sprint("Attr ", name), fmt.Sprintln(Attr(root, name.Space, name.Local)), want)
	}
}

func TestResolve(t *testing.T) {
	el := mustParse(t, `<a xmlns="d" xmlns:p="u"><b/></a>`).ChildElements()[0]
	for text, want := range map[string]xml.Name{
		" p:x\n": {Space: "u", Local: "x"}, "x": {Space: "d", Local: "x"}, "xml:x": {Space: NamespaceXML, Local: "x"},
		"q:x": {}, "p:": {}, ":x": {}, "p:x:y": {}, "": {},
	} {
		if got, err := Resolve(el, text); got != want || (err != nil) != (want == xml.Name{}) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func TestDetachedElementsKeepTheirNamespaces(t *testing.T) {
	const (
		document = `<a xmlns="d" xmlns:p="outer" xmlns:t="types"><p:b xmlns:p="u" type="t:x"><c/></p:b></a>`
		want     = `<p:b xmlns:p="u" type="t:x" xmlns="d" xmlns:t="types"><c/></p:b>`
	)
	root := mustParse(t, document)
	wantEqual(t, "Detach", string(Append(nil, Detach(root.ChildElements()[0]))), want)
	wantEqual(t, "the original", string(Append(nil, root)), document)
	el, err := scanTo(t, document, "b").DetachedElement()
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, "DetachedElement", string(Append(nil, el)), want)
	wantEqual(t, "Tag", string(Append(nil, scanTo(t, document, "b").Tag())), `<p:b xmlns:p="u" type="t:x"/>`)
}

func TestElementsDoNotReferToTheData(t *testing.T) {
	const document = `<pp:aa xmlns:pp="uu" bb="cc">dd</pp:aa>`
	data := []byte(document)
	doc, err := Parse(data, Options{})
	if err != nil {
		t.Fatal(err)
	}
	clear(data)
	wantEqual(t, "the tree", string(Append(nil, doc.Root())), document)
}

func TestAppendKeepsTextAsText(t *testing.T) {
	const text = "<&>\"\t\r\n\x00\xff"
	el := etree.NewElement("a")
	el.CreateAttr("b", text)
	el.CreateText(text)
	el.CreateComment("--->-")
	el.CreateProcInst("p", "?><x/>")
	wantEqual(t, "Append", string(Append(nil, el)),
		"<a b=\"&lt;&amp;>&quot;&#x9;&#xD;&#xA;\ufffd\ufffd\">&lt;&amp;&gt;\"\t&#xD;\n\ufffd\ufffd<!--- - ->- --><?p ? ><x/>?></a>")
}
