package soap

import (
	"encoding/xml"
	"strings"

	"github.com/soapgate/soapgate/internal/xmlscan"
)

// NewFromBytes returns a message whose Body holds content: well-formed XML in
// UTF-8 that declares every prefix that it uses. The content is neither checked
// nor copied, and must not change afterwards.
func NewFromBytes(v Version, content []byte) *Message {
	m := New(v)
	m.content = content
	s := xmlscan.NewScanner(content, xmlscan.Options{Fragment: true})
	for {
		switch kind, _ := s.Next(); kind {
		case xmlscan.StartElement:
			m.payloadName = xml.Name{Space: s.Namespace(), Local: string(s.Local())}
			return m
		case xmlscan.EOF:
			return m
		}
	}
}

// BodyNamespaces returns the namespaces that the bytes of Body inherit, by
// prefix. The empty prefix stands for the default namespace.
func (m *Message) BodyNamespaces() map[string]string {
	namespaces := map[string]string{}
	for _, b := range xmlscan.InScope(m.body) {
		namespaces[b.Prefix] = b.URI
	}
	return namespaces
}

// Included returns the attachment that the href of an xop:Include names.
func (m *Message) Included(href string) (Attachment, bool) {
	scheme, id, _ := strings.Cut(trimSpace(href), ":")
	if m.mime == nil || !strings.EqualFold(scheme, "cid") {
		return Attachment{}, false
	}
	p := m.mime.find(id)
	if p == nil || p == m.mime.root {
		return Attachment{}, false
	}
	return p.Attachment, true
}
