package xmlscan

import (
	"encoding/binary"
	"errors"
	"strings"
	"testing"
	"unicode/utf16"
)

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func declared(encoding string) string { return `<?xml version="1.0" encoding="` + encoding + `"?>` }

var encodings = []struct{ name, data, charset, want string }{
	{"plain", "<é/>", "", "<é/>"},
	{"byte-order mark beats the label", "\ufeff<é/>", "iso-8859-1", "<é/>"},
	{"space before the declaration", "\r\n " + declared("utf-8") + "<é/>", "", declared("utf-8") + "<é/>"},
	{"UTF-16LE", inUTF16(binary.LittleEndian, "\ufeff"+declared("UTF-16")+"<a>𝄞</a>"), "utf-8", declared("UTF-8") + "<a>𝄞</a>"},
	{"UTF-16BE without a mark", inUTF16(binary.BigEndian, "<é/>"), "", "<é/>"},
	{"UTF-32LE", "\xff\xfe\x00\x00<\x00\x00\x00\xe9\x00\x00\x00", "", "<é"},
	{"UTF-8 that claims to be UTF-16", declared("utf-16") + "<é/>", "", declared("UTF-8") + "<é/>"},
	{"declared", declared("ISO-8859-1") + "<\xe9/>", "", declared("UTF-8") + "<é/>"},
	{"label beats the declaration", declared("ISO-8859-1") + "<é/>", `"UTF-8"`, declared("UTF-8") + "<é/>"},
	{"Latin-1 is not windows-1252", "<a>\x80</a>", "latin1", "<a>\u0080</a>"},
	{"windows-1252", "<a>\x80</a>", "Cp1252", "<a>€</a>"},
	{"Shift_JIS", "<\x93\x8c/>", "Shift_JIS", "<東/>"},
	{"a real U+FFFD", "<a>\x84\x31\xa4\x37</a>", "GB18030", "<a>\ufffd</a>"},
}

func TestDecode(t *testing.T) {
	for _, c := range encodings {
		text, changed, err := Decode([]byte(c.data), c.charset)
		if err != nil || string(text) != c.want || changed != (c.data != c.want) {
			t.Errorf("%s: got %q, %v, %v; want %q", c.name, text, changed, err, c.want)
		}
	}
}

func TestDecodeNeverGuesses(t *testing.T) {
	for _, c := range []struct{ data, charset, want string }{
		{"<a>\n\xe9</a>", "", "line 2, column 1: byte 0xE9 is not valid UTF-8"},
		{"<a>é</a>", "us-ascii", "not valid us-ascii"},
		{"<a>\x93</a>", "Shift_JIS", "not valid Shift_JIS"},
		{"<\x00\x00\xd8>\x00", "", "not valid UTF-16"},
		{"<\x00a\x00>", "", "not valid UTF-16"},
	} {
		if _, _, err := Decode([]byte(c.data), c.charset); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.data, err, c.want)
		}
	}
	for _, label := range []string{"klingon", "utf-7", "iso-2022-kr"} {
		if _, _, err := Decode([]byte(declared(label)+"<a/>"), ""); !errors.Is(err, ErrCharset) {
			t.Errorf("%s: got %v", label, err)
		}
	}
}
