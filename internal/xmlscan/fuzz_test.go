package xmlscan

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// checkProperties checks what holds for any input: every way of reading gives
// one verdict, an error is fit to show, and a tree is written as it was read.
func checkProperties(t *testing.T, data []byte, opts Options) {
	t.Helper()
	events, err := trace(data, opts)
	doc, parseErr := Parse(data, opts)
	if checkErr := Check(data, opts); fmt.Sprint(checkErr) != fmt.Sprint(err) || fmt.Sprint(parseErr) != fmt.Sprint(err) {
		t.Errorf("Next: %v\nCheck: %v\nParse: %v", err, checkErr, parseErr)
		return
	}
	if err != nil {
		var e *Error
		if !errors.As(err, &e) || e.Offset > len(data) || !utf8.ValidString(e.Reason) || strings.ContainsFunc(e.Reason, func(r rune) bool { return r < ' ' }) {
			t.Errorf("a bad error: %#v", err)
		}
		return
	}
	if !utf8.Valid(data) {
		t.Error("invalid UTF-8 was accepted")
	}
	written := AppendContent(nil, &doc.Element)
	if again, err := trace(written, opts); err != nil || !slices.Equal(again, events) {
		t.Errorf("written as %q, it reads %q, %v; want %q", written, again, err, events)
	}
}

func FuzzScanner(f *testing.F) {
	g := generator{rand.New(rand.NewPCG(3, 3))}
	for i := range 20 {
		declaration, rest := g.document()
		f.Add([]byte(declaration+rest), i%4 == 0)
	}
	for _, c := range refusals {
		f.Add([]byte(c.document), false)
	}
	f.Add(order(600), false)
	f.Fuzz(func(t *testing.T, data []byte, fragment bool) {
		checkProperties(t, data, Options{Fragment: fragment, MaxDepth: 20})
	})
}

func FuzzDecode(f *testing.F) {
	for _, c := range encodings {
		f.Add([]byte(c.data), c.charset)
	}
	f.Fuzz(func(t *testing.T, data []byte, charset string) {
		original := string(data)
		text, changed, err := Decode(data, charset)
		if string(data) != original {
			t.Error("the input was written to")
		}
		if err == nil && (!utf8.Valid(text) || hasAt(text, 0, byteOrderMark) || changed == (string(text) == original)) {
			t.Errorf("got %q, changed=%v", text, changed)
		}
	})
}
