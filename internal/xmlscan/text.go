package xmlscan

import (
	"bytes"
	"unicode/utf8"
)

// charData scans text up to the next markup (XML 2.4).
func (s *Scanner) charData(i int) (err error) {
	data, start, escaped := s.data, i, false
	for {
		i = skip(data, i, plainText)
		if i == len(data) || data[i] == '<' {
			break
		}
		switch data[i] {
		case '&':
			escaped = true
			i, err = s.reference(i)
		case '\r':
			escaped = true
			i++
		case ']':
			if hasAt(data, i, "]]>") {
				return s.errorf(i, `"]]>" is not allowed in text; write "]]&gt;"`)
			}
			i++
		default:
			i, err = s.char(i)
		}
		if err != nil {
			return err
		}
	}
	s.kind, s.pos, s.text, s.escaped, s.literal = Text, i, span{start, i}, escaped, false
	return nil
}

// reference checks the reference at offset i and returns its end.
func (s *Scanner) reference(i int) (int, error) {
	r, size := parseReference(s.data[i:])
	switch {
	case size > 0 && isChar(r):
		return i + size, nil
	case size > 0:
		return 0, s.errorf(i, "%s refers to a character that is not allowed in XML", excerpt(s.data[i:i+size]))
	case hasAt(s.data, i, "&#"):
		return 0, s.errorf(i, "malformed character reference; write &#65; or &#x41;")
	}
	if end := NCNameEnd(s.data, i+1); end > i+1 && hasAt(s.data, end, ";") {
		return 0, s.errorf(i, "entity &%s; is not defined; XML has only &lt; &gt; &amp; &apos; &quot;", excerpt(s.data[i+1:end]))
	}
	return 0, s.errorf(i, `"&" starts no reference; write "&amp;"`)
}

// parseReference reads the character reference (XML 4.1) or predefined entity
// (XML 4.6) that b starts with. The size is 0 if there is none.
func parseReference(b []byte) (r rune, size int) {
	switch {
	case hasAt(b, 0, "&amp;"):
		return '&', 5
	case hasAt(b, 0, "&lt;"):
		return '<', 4
	case hasAt(b, 0, "&gt;"):
		return '>', 4
	case hasAt(b, 0, "&quot;"):
		return '"', 6
	case hasAt(b, 0, "&apos;"):
		return '\'', 6
	case !hasAt(b, 0, "&#"):
		return 0, 0
	}
	first, base := 2, rune(10)
	if hasAt(b, 2, "x") {
		first, base = 3, 16
	}
	for i := first; i < len(b); i++ {
		var digit rune
		switch c := rune(b[i]); {
		case c == ';' && i > first:
			return r, i + 1
		case '0' <= c && c <= '9':
			digit = c - '0'
		case base == 16 && 'a' <= c|0x20 && c|0x20 <= 'f':
			digit = c | 0x20 - 'a' + 10
		default:
			return 0, 0
		}
		r = min(r*base+digit, utf8.MaxRune+1) // never wraps round to a legal character
	}
	return 0, 0
}

// appendUnescaped appends the value of checked text.
func appendUnescaped(dst, raw []byte, references bool) []byte {
	from := 0
	for i := 0; i < len(raw); {
		switch c := raw[i]; {
		case c == '&' && references:
			r, size := parseReference(raw[i:])
			dst = utf8.AppendRune(append(dst, raw[from:i]...), r)
			i += size
			from = i
		case c == '\r':
			dst = append(dst, raw[from:i]...)
			i++
			from = i
			if !hasAt(raw, i, "\n") {
				dst = append(dst, '\n')
			}
		default:
			i++
		}
	}
	return append(dst, raw[from:]...)
}

// appendNormalized appends the value of a checked attribute (XML 3.3.3).
func appendNormalized(dst, raw []byte) []byte {
	for i := 0; i < len(raw); i++ {
		switch c := raw[i]; {
		case c == '&':
			r, size := parseReference(raw[i:])
			dst = utf8.AppendRune(dst, r)
			i += size - 1
		case c == '\r' && hasAt(raw, i+1, "\n"):
		case class[c]&space != 0:
			dst = append(dst, ' ')
		default:
			dst = append(dst, c)
		}
	}
	return dst
}

// literalText scans from offset i through the terminator, as a token of kind.
func (s *Scanner) literalText(kind Kind, i int, terminator, what string) (err error) {
	n := bytes.Index(s.data[i:], []byte(terminator))
	if n < 0 {
		return s.errorf(s.start, "%s is never closed", what)
	}
	data := s.data[:i+n]
	s.kind, s.pos, s.text = kind, len(data)+len(terminator), span{i, len(data)}
	s.escaped, s.literal = false, true
	for {
		if i = skip(data, i, plainText); i == len(data) {
			return nil
		}
		s.escaped = s.escaped || data[i] == '\r'
		if i, err = s.char(i); err != nil {
			return err
		}
	}
}

// exclamation scans the markup that starts with "<!".
func (s *Scanner) exclamation(i int, outside bool) error {
	switch data := s.data; {
	case hasAt(data, i, "<!--"):
		if err := s.literalText(Comment, i+len("<!--"), "--", "the comment"); err != nil {
			return err
		}
		if !hasAt(data, s.pos, ">") {
			return s.errorf(s.text.end, `"--" is not allowed in a comment`)
		}
		s.pos++
		return nil
	case hasAt(data, i, "<![CDATA["):
		if outside {
			return s.errorf(i, "a CDATA section outside the document element")
		}
		return s.literalText(Text, i+len("<![CDATA["), "]]>", "the CDATA section")
	case bytes.EqualFold(data[i:min(i+len("<!DOCTYPE"), len(data))], []byte("<!DOCTYPE")):
		return s.errorf(i, "%v", ErrDTD).because(ErrDTD)
	}
	return s.errorf(i, `"<!" starts neither a comment nor a CDATA section`)
}

// procInst scans a processing instruction (XML 2.6).
func (s *Scanner) procInst(i int) error {
	start := i + len("<?")
	end := NCNameEnd(s.data, start)
	if end == start {
		return s.expected(start, "the target of a processing instruction")
	}
	if bytes.EqualFold(s.data[start:end], []byte("xml")) {
		return s.errorf(i, "an XML declaration must be <?xml version=...?> at the very start of the document")
	}
	s.name = qname{start, start, end}
	i = skipSpace(s.data, end)
	if i == end && !hasAt(s.data, i, "?>") {
		return s.expected(i, `white space or "?>" after the target`)
	}
	return s.literalText(ProcInst, i, "?>", "the processing instruction")
}
