package harness

import (
	"compress/gzip"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"

	"github.com/beevik/etree"
)

// Content is the header and body of an HTTP request or response. Its methods
// look into the SOAP envelope, and return a zero value for what is not there.
type Content struct {
	Header http.Header
	Body   string
}

// Parts returns the parts of a multipart body (MTOM, SwA), or nil.
func (c Content) Parts() []Content {
	mediaType, parameters, err := mime.ParseMediaType(c.Header.Get("Content-Type"))
	if err != nil || !strings.HasPrefix(mediaType, "multipart/") {
		return nil
	}
	var parts []Content
	reader := multipart.NewReader(strings.NewReader(c.Inflated()), parameters["boundary"])
	for {
		part, err := reader.NextRawPart()
		if err != nil {
			return parts
		}
		body, err := io.ReadAll(part)
		if err != nil {
			return parts
		}
		parts = append(parts, Content{Header: http.Header(part.Header), Body: string(body)})
	}
}

// XML returns the envelope's text: the body, or its root part.
func (c Content) XML() string {
	parts := c.Parts()
	if len(parts) == 0 {
		return c.Inflated()
	}
	_, parameters, _ := mime.ParseMediaType(c.Header.Get("Content-Type")) // Parts has read it
	for _, part := range parts {
		if start := parameters["start"]; start != "" && strings.Trim(part.Header.Get("Content-Id"), "<>") == strings.Trim(start, "<>") {
			return part.Body
		}
	}
	return parts[0].Body
}

// Inflated returns the body with its Content-Encoding undone, or "" if the two
// do not agree.
func (c Content) Inflated() string {
	if c.Header.Get("Content-Encoding") != "gzip" {
		return c.Body
	}
	reader, err := gzip.NewReader(strings.NewReader(c.Body))
	if err != nil {
		return ""
	}
	data, err := io.ReadAll(reader)
	if err != nil {
		return ""
	}
	return string(data)
}

// FindAll returns the elements at an etree path, such as "//Body/*". A name
// without a prefix matches in any namespace.
func (c Content) FindAll(path string) []*etree.Element {
	document := etree.NewDocument()
	if document.ReadFromString(c.XML()) != nil {
		return nil
	}
	return document.FindElements(path)
}

// Find returns the first element at an etree path, or nil.
func (c Content) Find(path string) *etree.Element {
	if all := c.FindAll(path); len(all) > 0 {
		return all[0]
	}
	return nil
}

// Text returns the text of the first element at an etree path.
func (c Content) Text(path string) string {
	if element := c.Find(path); element != nil {
		return element.Text()
	}
	return ""
}

func (c Content) namespace(path string) string {
	if element := c.Find(path); element != nil {
		return element.NamespaceURI()
	}
	return ""
}

// SOAP returns the envelope's namespace: SOAP11 or SOAP12.
func (c Content) SOAP() string { return c.namespace("/Envelope") }

// Addressing returns the namespace of the Action header: WSA10 or WSA200408.
func (c Content) Addressing() string { return c.namespace("/Envelope/Header/Action") }

// Action returns wsa:Action.
func (c Content) Action() string { return strings.TrimSpace(c.Text("/Envelope/Header/Action")) }

// MessageID returns wsa:MessageID.
func (c Content) MessageID() string { return strings.TrimSpace(c.Text("/Envelope/Header/MessageID")) }

// RelatesTo returns wsa:RelatesTo.
func (c Content) RelatesTo() string { return strings.TrimSpace(c.Text("/Envelope/Header/RelatesTo")) }

// Payload returns the Body's first element, or nil.
func (c Content) Payload() *etree.Element { return c.Find("/Envelope/Body/*") }

// FaultCodes returns the local names of a fault's code and subcodes, outermost
// first; for SOAP 1.1, that of faultcode. It returns nil if there is no fault.
func (c Content) FaultCodes() []string {
	var codes []string
	add := func(element *etree.Element) {
		qname := strings.TrimSpace(element.Text())
		codes = append(codes, qname[strings.IndexByte(qname, ':')+1:])
	}
	if code := c.Find("/Envelope/Body/Fault/faultcode"); code != nil {
		add(code)
	}
	for code := c.Find("/Envelope/Body/Fault/Code"); code != nil; code = code.SelectElement("Subcode") {
		if value := code.SelectElement("Value"); value != nil {
			add(value)
		}
	}
	return codes
}

// FaultReason returns a fault's Reason or faultstring.
func (c Content) FaultReason() string {
	return c.Text("/Envelope/Body/Fault/Reason/Text") + c.Text("/Envelope/Body/Fault/faultstring")
}
