package wsdl

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
)

const (
	literal = `"[^"]*"|'[^']*'`
	// The parts of a prolog cannot run past their own ends, so nothing inside the
	// document element is taken for a DOCTYPE.
	strictProlog = `^(?:\s|<\?(?:[^?]|\?+[^?>])*\?+>|<!--(?:[^-]|-[^-])*-->)*`
)

var (
	htmlPage = regexp.MustCompile(`(?i)` + strictProlog + `<(?:!doctype\s+html|html|head|body|h1)[\s>]`)
	doctype  = regexp.MustCompile(`(?s)` + strictProlog +
		`(<!DOCTYPE(?:` + literal + `|[^"'\[>])*(?:\[(?:<!--.*?-->|` + literal + `|[^"'\]])*\]\s*)?>)`)
	attributeList    = regexp.MustCompile(`<!ATTLIST(?:` + literal + `|[^"'>])*>`)
	namespaceDefault = regexp.MustCompile(`xmlns:\S+\s+CDATA\s+(?:#FIXED\s+)?(?:` + literal + `)`)
)

// parse returns the tree of a WSDL 1.1 document or a schema.
func parse(data []byte, charset string) (*etree.Document, error) {
	text, _, err := xmlscan.Decode(data, charset)
	if err == nil && !utf8.Valid(text) || err != nil && !errors.Is(err, xmlscan.ErrCharset) && !bytes.Contains(data, []byte{0}) {
		// An editor on Windows saved it as "ANSI", and left the declaration alone.
		text, _, err = xmlscan.Decode(data, "windows-1252")
	}
	if err != nil {
		return nil, fmt.Errorf("its encoding cannot be read: %w", err)
	}
	text = bytes.TrimRight(text, "\x00\x1a")
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, errors.New("it is empty")
	}
	if htmlPage.Match(text) {
		return nil, errors.New("it is an HTML page, not XML; a service's WSDL is usually at its address followed by ?wsdl")
	}
	tree, err := xmlscan.Parse(text, xmlscan.Options{})
	if errors.Is(err, xmlscan.ErrDTD) {
		tree, err = parseWithoutDoctype(text)
	} else if err != nil {
		err = fmt.Errorf("it is not well-formed XML: %w", err)
	}
	if err != nil {
		return nil, err
	}

	switch root := tree.Root(); {
	case xmlscan.Is(root, nsWSDL, "definitions"), xmlscan.Is(root, nsXSD, "schema"):
		return tree, nil
	case xmlscan.Is(root, nsWSDL20, "description"):
		return nil, errors.New("it is WSDL 2.0, and only WSDL 1.1 is supported")
	case root.Tag == "Envelope":
		return nil, errors.New("it is a SOAP message, not a WSDL; a service's WSDL is usually at its address followed by ?wsdl")
	default:
		return nil, fmt.Errorf("it is neither WSDL 1.1 nor an XML schema: its root element is {%s}%s", xmlscan.Namespace(root), root.Tag)
	}
}

// parseWithoutDoctype drops a document type declaration that the document does
// not depend on, as in the W3C's older schemas. It fetches and expands nothing.
func parseWithoutDoctype(text []byte) (*etree.Document, error) {
	const remedy = "expand it with `xmllint --noent --dtdattr --dropdtd`"
	at := doctype.FindSubmatchIndex(text)
	if at == nil {
		return nil, errors.New("it is not well-formed XML: its DOCTYPE is misplaced or has no end")
	}
	declaration := text[at[2]:at[3]]
	for _, list := range attributeList.FindAll(declaration, -1) {
		if bytes.ContainsAny(namespaceDefault.ReplaceAll(list, nil), `"'`) {
			return nil, errors.New("its DOCTYPE gives attributes default values; " + remedy)
		}
	}
	// The line ends stay, so that errors name the right line.
	lineEnds := bytes.Repeat([]byte("\n"), bytes.Count(declaration, []byte("\n")))
	tree, err := xmlscan.Parse(slices.Concat(text[:at[2]], lineEnds, text[at[3]:]), xmlscan.Options{})
	if err != nil {
		return nil, fmt.Errorf("it is not well-formed XML without its DOCTYPE: %w; if it uses entities, %s", err, remedy)
	}
	return tree, nil
}
