package pipeline

import (
	"net/http"
	"slices"
	"unicode/utf8"
)

// httpBytes repeats those fields of a Meta that come from HTTP. Headers and paths may hold any bytes, and
// older clients send Latin-1, but a JSON string replaces each byte that is not UTF-8.
type httpBytes struct {
	ContentType []byte              `json:"type,omitempty"`
	SOAPAction  []byte              `json:"action,omitempty"`
	Subpath     []byte              `json:"subpath,omitempty"`
	Header      map[string][][]byte `json:"header,omitempty"`
}

// keepBytes sets Bytes if JSON would change one of those fields.
func (meta *Meta) keepBytes() {
	notUTF8 := func(text string) bool { return !utf8.ValidString(text) }
	needed := notUTF8(meta.ContentType) || notUTF8(meta.SOAPAction) || notUTF8(meta.Subpath)
	for _, values := range meta.Header {
		needed = needed || slices.ContainsFunc(values, notUTF8)
	}
	if !needed {
		return
	}
	meta.Bytes = &httpBytes{[]byte(meta.ContentType), []byte(meta.SOAPAction), []byte(meta.Subpath), map[string][][]byte{}}
	for name, values := range meta.Header {
		for _, value := range values {
			meta.Bytes.Header[name] = append(meta.Bytes.Header[name], []byte(value))
		}
	}
}

// restoreBytes undoes keepBytes.
func (meta *Meta) restoreBytes() {
	kept := meta.Bytes
	if kept == nil {
		return
	}
	meta.ContentType, meta.SOAPAction, meta.Subpath = string(kept.ContentType), string(kept.SOAPAction), string(kept.Subpath)
	meta.Header, meta.Bytes = http.Header{}, nil
	for name, values := range kept.Header {
		for _, value := range values {
			meta.Header[name] = append(meta.Header[name], string(value))
		}
	}
}
