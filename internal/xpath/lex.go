package xpath

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/soapgate/soapgate/internal/xmlscan"
)

type tokenKind uint8

const (
	endToken     tokenKind = iota
	symbolToken            // punctuation and operators, named ones too
	nameToken              // a QName, prefix:* or *
	literalToken           // with its quotes
	numberToken
)

type token struct {
	kind   tokenKind
	text   string
	offset int
}

func (t token) String() string {
	if t.kind == endToken {
		return "the end"
	}
	return fmt.Sprintf("%.40q", t.text)
}

// endsOperand reports whether an operator must come next, which is what tells
// "*" and "div" the operators from the names (XPath 3.7).
func (t token) endsOperand() bool {
	return t.kind != symbolToken || t.text == ")" || t.text == "]" || t.text == "." || t.text == ".."
}

func errorAt(expr string, offset int, format string, args ...any) error {
	return fmt.Errorf("%s at character %d", fmt.Sprintf(format, args...), utf8.RuneCountInString(expr[:offset])+1)
}

// lex splits an expression into tokens, the last of which is an endToken.
func lex(expr string) ([]token, error) {
	var tokens []token
	data := []byte(expr)
	for i := 0; ; {
		rest := strings.TrimLeft(expr[i:], whiteSpace)
		i = len(expr) - len(rest)
		if rest == "" {
			return append(tokens, token{offset: i}), nil
		}
		afterOperand := len(tokens) > 0 && tokens[len(tokens)-1].endsOperand()
		kind, size := symbolToken, 0
		switch name := nameLength(data[i:]); {
		case rest[0] == '"' || rest[0] == '\'':
			if kind, size = literalToken, strings.IndexByte(rest[1:], rest[0])+2; size < 2 {
				return nil, errorAt(expr, i, "unclosed string")
			}
		case numberLength(rest) > 0:
			kind, size = numberToken, numberLength(rest)
		case name > 0 && afterOperand:
			size = name
		case name > 0:
			kind, size = nameToken, name
		default:
			if size = symbolLength(rest); size == 0 {
				_, size = utf8.DecodeRuneInString(rest)
				return nil, errorAt(expr, i, "unexpected %q", rest[:size])
			}
		}
		tokens = append(tokens, token{kind, rest[:size], i})
		i += size
	}
}

// nameLength returns the length of the NameTest that starts data, or 0.
func nameLength(data []byte) int {
	if data[0] == '*' {
		return 1
	}
	n := xmlscan.NCNameEnd(data, 0)
	if n == 0 || n+1 >= len(data) || data[n] != ':' {
		return n
	}
	if data[n+1] == '*' {
		return n + 2
	}
	if end := xmlscan.NCNameEnd(data, n+1); end > n+1 {
		return end
	}
	return n
}

func symbolLength(s string) int {
	switch s[:min(2, len(s))] {
	case "//", "::", "..", "!=", "<=", ">=":
		return 2
	}
	if strings.IndexByte("()[].@,/|+-=<>$", s[0]) >= 0 {
		return 1
	}
	return 0
}
