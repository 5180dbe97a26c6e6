package xmlscan

import (
	"strings"
	"unicode/utf8"

	"github.com/beevik/etree"
)

// Append appends el as XML that reads back as the same tree. It writes names
// and declarations as they are: [Detach] an element that inherits namespaces.
// Characters that XML does not allow become U+FFFD.
func Append(dst []byte, el *etree.Element) []byte {
	dst = appendOpenTag(dst, el)
	if len(el.Child) == 0 {
		return append(dst, "/>"...)
	}
	return AppendEndTag(AppendContent(append(dst, '>'), el), el)
}

// AppendContent appends the children of el, which may be a document's Element.
func AppendContent(dst []byte, el *etree.Element) []byte {
	for _, t := range el.Child {
		switch t := t.(type) {
		case *etree.Element:
			dst = Append(dst, t)
		case *etree.CharData:
			dst = AppendText(dst, t.Data)
		case *etree.Comment:
			dst = appendComment(dst, t.Data)
		case *etree.ProcInst:
			dst = append(append(dst, "<?"...), t.Target...)
			if t.Inst != "" {
				dst = appendEscaped(append(dst, ' '), strings.ReplaceAll(t.Inst, "?>", "? >"), plainText, "")
			}
			dst = append(dst, "?>"...)
		}
	}
	return dst
}

// appendComment parts the hyphens that would end the comment: it has no escapes.
func appendComment(dst []byte, text string) []byte {
	for strings.Contains(text, "--") {
		text = strings.ReplaceAll(text, "--", "- -")
	}
	dst = appendEscaped(append(dst, "<!--"...), text, plainText, "")
	if strings.HasSuffix(text, "-") {
		dst = append(dst, ' ')
	}
	return append(dst, "-->"...)
}

// AppendStartTag appends the start tag of el, never an empty-element tag.
func AppendStartTag(dst []byte, el *etree.Element) []byte {
	return append(appendOpenTag(dst, el), '>')
}

// AppendEndTag appends the end tag of el.
func AppendEndTag(dst []byte, el *etree.Element) []byte {
	return append(appendName(append(dst, "</"...), el.Space, el.Tag), '>')
}

func appendOpenTag(dst []byte, el *etree.Element) []byte {
	dst = appendName(append(dst, '<'), el.Space, el.Tag)
	for i := range el.Attr {
		a := &el.Attr[i]
		dst = appendName(append(dst, ' '), a.Space, a.Key)
		dst = append(AppendAttrValue(append(dst, `="`...), a.Value), '"')
	}
	return dst
}

func appendName(dst []byte, prefix, local string) []byte {
	if prefix != "" {
		dst = append(append(dst, prefix...), ':')
	}
	return append(dst, local...)
}

// AppendText appends s as character data, escaped as in Canonical XML.
func AppendText(dst []byte, s string) []byte {
	return appendEscaped(dst, s, plainOutput, "&<>\r")
}

// AppendAttrValue appends s as the inside of a double-quoted attribute value,
// escaped as in Canonical XML. It does not write the quotes.
func AppendAttrValue(dst []byte, s string) []byte {
	return appendEscaped(dst, s, plainValue, "&<\"\t\n\r")
}

var references = [...]string{
	'&': "&amp;", '<': "&lt;", '>': "&gt;", '"': "&quot;", '\t': "&#x9;", '\n': "&#xA;", '\r': "&#xD;",
}

// appendEscaped writes the special characters, none of which is in the class
// plain, as references.
func appendEscaped(dst []byte, s string, plain uint8, special string) []byte {
	from := 0
	for i := 0; i < len(s); {
		c := s[i]
		if class[c]&plain != 0 {
			i++
			continue
		}
		r, size := utf8.DecodeRuneInString(s[i:])
		switch {
		case !isChar(r) || r == utf8.RuneError:
			dst = utf8.AppendRune(append(dst, s[from:i]...), utf8.RuneError)
			from = i + size
		case size == 1 && strings.IndexByte(special, c) >= 0:
			dst = append(append(dst, s[from:i]...), references[c]...)
			from = i + size
		}
		i += size
	}
	return append(dst, s[from:]...)
}
