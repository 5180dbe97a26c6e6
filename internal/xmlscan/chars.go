package xmlscan

import "unicode/utf8"

// Classes of ASCII bytes. A byte outside a class needs a closer look.
const (
	nameStart   = 1 << iota // may begin an NCName
	nameChar                // may continue one
	plainText               // stands for itself in character data
	plainValue              // stands for itself in an attribute value
	plainOutput             // is written as itself in character data
	space                   // S (XML 2.3)
)

const whiteSpace = " \t\r\n"

var class = func() (t [256]uint8) {
	for c := ' '; c < utf8.RuneSelf; c++ {
		switch {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', c == '_':
			t[c] = nameStart | nameChar | plainText | plainValue
		case '0' <= c && c <= '9', c == '-', c == '.':
			t[c] = nameChar | plainText | plainValue
		case c == '"', c == '\'':
			t[c] = plainText
		case c == ']':
			t[c] = plainValue
		case c != '<' && c != '&':
			t[c] = plainText | plainValue
		}
	}
	t[' '] |= space
	t['\t'], t['\n'], t['\r'] = space|plainText, space|plainText, space
	for c := range t {
		if t[c]&plainText != 0 && c != '>' {
			t[c] |= plainOutput
		}
	}
	return t
}()

// skip returns the offset of the first byte from i on that is not in the class.
func skip(data []byte, i int, in uint8) int {
	for uint(i) < uint(len(data)) && class[data[i]]&in != 0 {
		i++
	}
	return i
}

func skipSpace(data []byte, i int) int { return skip(data, i, space) }

func hasAt(data []byte, i int, s string) bool {
	return len(data)-i >= len(s) && string(data[i:i+len(s)]) == s
}

// isChar is the production Char (XML 2.2).
func isChar(r rune) bool {
	return 0x20 <= r && r <= 0xD7FF || r == '\t' || r == '\n' || r == '\r' ||
		0xE000 <= r && r <= 0xFFFD || 0x10000 <= r && r <= utf8.MaxRune
}

// isNameStart is the production NameStartChar (XML 2.3) without the colon.
func isNameStart(r rune) bool {
	if r < utf8.RuneSelf {
		return class[r]&nameStart != 0
	}
	return 0xC0 <= r && r <= 0x2FF && r != 0xD7 && r != 0xF7 ||
		0x370 <= r && r <= 0x1FFF && r != 0x37E ||
		r == 0x200C || r == 0x200D ||
		0x2070 <= r && r <= 0x218F ||
		0x2C00 <= r && r <= 0x2FEF ||
		0x3001 <= r && r <= 0xD7FF ||
		0xF900 <= r && r <= 0xFDCF ||
		0xFDF0 <= r && r <= 0xFFFD ||
		0x10000 <= r && r <= 0xEFFFF
}

// isNameChar is the production NameChar (XML 2.3) without the colon.
func isNameChar(r rune) bool {
	if r < utf8.RuneSelf {
		return class[r]&nameChar != 0
	}
	return isNameStart(r) || r == 0xB7 || 0x300 <= r && r <= 0x36F || r == 0x203F || r == 0x2040
}

// NCNameEnd returns the end of the NCName at offset i, or i if none starts there.
func NCNameEnd(data []byte, i int) int {
	start := i
	if i < len(data) && class[data[i]]&nameStart != 0 {
		i = skip(data, i+1, nameChar)
	}
	for i < len(data) && data[i] >= utf8.RuneSelf {
		r, size := utf8.DecodeRune(data[i:])
		if size == 1 || !isNameChar(r) || i == start && !isNameStart(r) {
			break
		}
		i = skip(data, i+size, nameChar)
	}
	return i
}

// IsNCName reports whether s is a name without a colon (Namespaces 3).
func IsNCName(s string) bool { return s != "" && NCNameEnd([]byte(s), 0) == len(s) }

// char checks the character at offset i and returns its end.
func (s *Scanner) char(i int) (int, error) {
	r, size := utf8.DecodeRune(s.data[i:])
	if r == utf8.RuneError && size == 1 {
		return 0, s.errorf(i, "byte 0x%02X is not valid UTF-8", s.data[i])
	}
	if !isChar(r) {
		return 0, s.errorf(i, "character %U is not allowed in XML", r)
	}
	return i + size, nil
}
