package xmlscan

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// generator writes well-formed documents in every way that XML allows, and spoils them.
type generator struct{ *rand.Rand }

func (g generator) pick(options ...string) string { return options[g.IntN(len(options))] }

func (g generator) repeat(limit int, part func() string) string {
	var b strings.Builder
	for range g.IntN(limit + 1) {
		b.WriteString(part())
	}
	return b.String()
}

func (g generator) space() string    { return g.pick(" ", " ", " ", "\n", "\t", "\r\n", "\r", "  ") }
func (g generator) optional() string { return g.pick("", "", "", g.space()) }

func (g generator) local() string {
	return g.pick("a", "b", "Line", "_x", "é", "東京", "a-b.c9", "x\u00b7\u0301", "\U00010000", "xmlish", "A\u203f")
}

func (g generator) literal() string {
	return g.pick("a", "order 12", " ", "\n", "\t", "\r\n", "\r", "é", "東", "𝄞", "\u0085", "\u2028", "\ufffd", "\ufeff", "\x7f", "=", "/", ";", "#")
}

func (g generator) characters(more ...string) string {
	return g.repeat(4, func() string {
		reference := g.pick("&amp;", "&lt;", "&gt;", "&quot;", "&apos;", "&#9;", "&#xA;", "&#13;", "&#32;", "&#x00041;", "&#x1d11E;", "&#xFFFD;", "&#1114111;")
		return g.pick(g.literal(), g.literal(), reference, g.pick(more...))
	})
}

func (g generator) misc() string {
	text := g.repeat(3, func() string { return g.pick(g.literal(), "<", "&", "&amp;", "- ", "? ", "]]>") })
	return g.pick("<!--"+text+"-->", "<?"+g.local()+g.pick("", g.space()+text)+"?>")
}

func (g generator) attribute(name, value string) string {
	quote := g.pick(`"`, "'")
	return g.space() + name + g.optional() + "=" + g.optional() + quote + strings.ReplaceAll(value, quote, "") + quote
}

// element writes an element under the bindings in scope.
func (g generator) element(depth int, scope map[string]string) string {
	scope = maps.Clone(scope)
	// A few tags are long enough for the hashed lookups.
	limit := 3
	if g.IntN(30) == 0 {
		limit = 40
	}
	var attrs []string
	used := map[string]bool{}
	for range g.IntN(limit) {
		prefix, uri := g.pick("", "p", "q", "é", fmt.Sprint("n", g.IntN(40))), g.pick("urn:a", "urn:b", "http://example.com/?a&b")
		if used["xmlns:"+prefix] {
			continue
		}
		if prefix == "" {
			uri = g.pick(uri, "")
		}
		used["xmlns:"+prefix], scope[prefix] = true, uri
		written := strings.NewReplacer("&", "&amp;", "u", g.pick("u", "&#117;")).Replace(uri)
		attrs = append(attrs, g.attribute(strings.TrimSuffix("xmlns:"+prefix, ":"), written))
	}
	prefixes := append(slices.Sorted(maps.Keys(scope)), "")
	name := func(local string) (written, expanded string) {
		if prefix := g.pick(prefixes...); prefix != "" {
			return prefix + ":" + local, scope[prefix] + " " + local
		}
		return local, local
	}
	for range g.IntN(limit + 1) {
		if written, expanded := name(g.local()); !used[expanded] {
			used[expanded] = true
			attrs = append(attrs, g.attribute(written, g.characters(">", "]]>", `"`, "'")))
		}
	}
	g.Shuffle(len(attrs), func(i, j int) { attrs[i], attrs[j] = attrs[j], attrs[i] })
	tag, _ := name(g.local())
	start := "<" + tag + strings.Join(attrs, "") + g.optional()
	if depth == 0 || g.IntN(6) == 0 {
		return start + "/>"
	}
	return start + ">" + g.repeat(4, func() string {
		switch g.IntN(8) {
		case 0:
			return g.misc()
		case 1:
			return "<![CDATA[" + g.repeat(3, func() string { return g.pick(g.literal(), "<a>", "&amp;", "]") }) + "]]>"
		case 2, 3, 4:
			return g.characters(" >", "]", "]]", `"`, "'")
		}
		return g.element(depth-1, scope)
	}) + "</" + tag + g.optional() + ">"
}

// document returns an XML declaration, which may be empty, and the rest.
func (g generator) document() (declaration, rest string) {
	if g.IntN(2) == 0 {
		declaration = "<?xml" + g.attribute("version", "1.0") + g.pick("", g.attribute("encoding", g.pick("UTF-8", "utf-8"))) +
			g.pick("", g.attribute("standalone", g.pick("yes", "no"))) + g.optional() + "?>"
	}
	around := func() string { return g.pick(g.space(), g.misc()) }
	return g.pick("", "", byteOrderMark) + declaration, g.repeat(2, around) + g.element(3, map[string]string{"xml": NamespaceXML}) + g.repeat(2, around)
}

// mutate makes one slip, which may leave the text well-formed.
func (g generator) mutate(text string) string {
	i := g.IntN(len(text) + 1)
	j := min(i+g.IntN(3), len(text))
	switch g.IntN(6) {
	case 0:
		return text[:i] + text[j:]
	case 1:
		from := g.IntN(len(text) + 1)
		return text[:i] + text[from:min(from+g.IntN(30), len(text))] + text[i:]
	case 2: // for clashes of names, which single bytes seldom make
		pair := strings.Split(g.pick("urn:a urn:b", "urn:b urn:a", "q: p:", "xmlns:p xmlns:q", "xmlns:p xmlns:xml", "xmlns:q xmlns:xmlns",
			"urn:a ", "urn:a "+NamespaceXML, "urn:b "+NamespaceXMLNS, "Line b", "p: xmlns:"), " ")
		return text[:i] + strings.Replace(text[i:], pair[0], pair[1], 1)
	}
	return text[:i] + g.pick("<", ">", "&", "/", ":", "=", `"`, "'", " ", "-", "--", "]]>", "?>", "<!", "<?xml ", "<a>", "</a>", "<a/>", "x", "1", ";",
		"&#0;", "&#xD800;", "&#xFFFE;", "&#x110000;", "&#X41;", "&#;", "&nbsp;", "\x01", "\x0b", "\x80", "\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80",
		"\uffff", "\u00d7", "\u037e", "\u0301", "\u00a0", "\U000f0000") + text[j:]
}
