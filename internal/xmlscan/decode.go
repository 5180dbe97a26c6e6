package xmlscan

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
)

// Decode converts a document to UTF-8 without a byte-order mark. The encoding
// is the one that the first bytes show, else charset (the parameter of the
// media type, or empty), else the declared one, else UTF-8 (RFC 7303, 3.2).
//
// White space before the XML declaration is dropped, and a declaration of
// another encoding is rewritten. If no byte has to change, text is data itself
// and changed is false. Data is never written to.
//
// An unknown charset wraps [ErrCharset]. Bytes that are not valid in the
// charset give an [*Error].
func Decode(data []byte, charset string) (text []byte, changed bool, err error) {
	if text, err = toUTF8(data, charset); err != nil {
		return nil, false, err
	}
	for hasAt(text, 0, byteOrderMark) {
		text = text[len(byteOrderMark):]
	}
	text = trimToDeclaration(text)
	if name, ok := declaredEncoding(text); ok && !isUTF8Name(text[name.start:name.end]) {
		text = slices.Concat(text[:name.start], []byte("UTF-8"), text[name.end:])
	}
	if bytes.Equal(text, data) {
		return data, false, nil
	}
	return text, true, nil
}

func trimToDeclaration(data []byte) []byte {
	if i := skipSpace(data, 0); hasDeclaration(data, i) {
		return data[i:]
	}
	return data
}

func toUTF8(data []byte, charset string) ([]byte, error) {
	if hasAt(data, 0, byteOrderMark) {
		return data, checkUTF8(data)
	}
	if width, order := sniff(data); width > 0 {
		return fromWide(data, width, order)
	}
	// The bytes are not UTF-16, whatever a label says. .NET's StringWriter
	// declares utf-16 in text that is then sent as UTF-8.
	label := strings.Trim(charset, whiteSpace+`"'`)
	if label == "" || isWide(label) {
		label = ""
		head := trimToDeclaration(data)
		if name, ok := declaredEncoding(head); ok && !isUTF8Name(head[name.start:name.end]) {
			label = strings.TrimSpace(string(head[name.start:name.end]))
		}
	}
	if label == "" || strings.EqualFold(label, "utf-8") || isWide(label) {
		return data, checkUTF8(data)
	}
	return fromLabelled(data, label)
}

// sniff recognizes UTF-16 and UTF-32 by the byte-order mark, or by the zero
// bytes of the first character, which is ASCII in every document (XML F.1).
func sniff(data []byte) (width int, order binary.ByteOrder) {
	for _, width := range [...]int{4, 2} {
		for _, order := range [...]binary.ByteOrder{binary.BigEndian, binary.LittleEndian} {
			if len(data) < width {
				continue
			}
			if r := codeUnit(data, width, order); r == 0xFEFF || 0 < r && r < utf8.RuneSelf {
				return width, order
			}
		}
	}
	return 0, nil
}

func codeUnit(data []byte, width int, order binary.ByteOrder) rune {
	if width == 2 {
		return rune(order.Uint16(data))
	}
	return rune(order.Uint32(data))
}

// fromWide decodes UTF-16 or UTF-32. The decoders of x/text would hide a lone
// surrogate behind U+FFFD.
func fromWide(data []byte, width int, order binary.ByteOrder) ([]byte, error) {
	text := make([]byte, 0, len(data)/width+len(data)/16)
	for len(data) >= width {
		r, size := codeUnit(data, width, order), width
		if width == 2 && utf16.IsSurrogate(r) && len(data) >= 4 {
			if pair := utf16.DecodeRune(r, codeUnit(data[2:], 2, order)); pair != utf8.RuneError {
				r, size = pair, 4
			}
		}
		if !utf8.ValidRune(r) {
			break
		}
		text, data = utf8.AppendRune(text, r), data[size:]
	}
	if len(data) > 0 {
		return nil, errorAt(text, len(text), "bytes that are not valid UTF-%d", 8*width)
	}
	return text, nil
}

func checkUTF8(data []byte) error {
	if utf8.Valid(data) {
		return nil
	}
	for i := 0; ; {
		r, size := utf8.DecodeRune(data[i:])
		if r == utf8.RuneError && size == 1 {
			return errorAt(data, i, "byte 0x%02X is not valid UTF-8; name the charset that the document is in", data[i])
		}
		i += size
	}
}

// squeeze drops the case and punctuation in which spellings of a label differ.
func squeeze(label string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r == '_' || r == ' ' {
			return -1
		}
		return r
	}, strings.ToLower(label))
}

func isWide(label string) bool {
	if strings.EqualFold(label, "utf-8") {
		return false
	}
	switch strings.TrimSuffix(strings.TrimSuffix(squeeze(label), "le"), "be") {
	case "utf16", "utf32", "ucs2", "ucs4", "iso10646ucs2", "iso10646ucs4", "unicode", "unicodefffe", "unicodefeff",
		"csunicode", "csutf16", "csutf32":
		return true
	}
	return false
}

func fromLabelled(data []byte, label string) ([]byte, error) {
	name := label
	switch squeeze(label) {
	case "utf8", "cp65001", "csutf8", "unicode11utf8":
		return data, checkUTF8(data)
	case "ascii", "ansix3.41968":
		name = "US-ASCII"
	}
	enc := findEncoding(name)
	if enc == nil {
		return nil, fmt.Errorf("%w \"%s\"", ErrCharset, excerpt([]byte(label)))
	}
	text, err := enc.NewDecoder().Bytes(data)
	if err != nil {
		return nil, fmt.Errorf("decoding %s: %w", label, err)
	}
	// Decoders put U+FFFD for invalid bytes. It is real only if it encodes
	// back to the input, as it can in GB18030.
	if i := bytes.IndexRune(text, utf8.RuneError); i >= 0 {
		if again, err := enc.NewEncoder().Bytes(text); err != nil || !bytes.Equal(again, data) {
			return nil, errorAt(text, i, "bytes that are not valid %s", label)
		}
	}
	return text, nil
}

// findEncoding asks IANA's names first, because the WHATWG's, which has the
// common aliases, reads ISO-8859-1 and US-ASCII as windows-1252.
func findEncoding(label string) encoding.Encoding {
	switch squeeze(label) {
	case "latin1", "iso88591", "88591":
		return charmap.ISO8859_1
	case "latin9":
		return charmap.ISO8859_15
	}
	if enc, err := ianaindex.IANA.Encoding(label); err == nil && enc != nil {
		return enc
	}
	for _, name := range [...]string{label, strings.ReplaceAll(label, "_", "-"), squeeze(label)} {
		if enc, err := htmlindex.Get(name); err == nil && enc != encoding.Replacement && enc != charmap.XUserDefined {
			return enc
		}
	}
	return nil
}
