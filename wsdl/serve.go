package wsdl

import (
	"bytes"
	"encoding/xml"
	"strings"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
)

// ServeOptions say how a contract is presented.
type ServeOptions struct {
	// Address is the URL at which the caller reaches the service. It becomes
	// every port's address, and with a query every import's location.
	Address string
	// ReliableMessaging, unless nil, is attached to every SOAP binding in place
	// of the contract's own WS-RM assertions.
	ReliableMessaging *RMPolicy
	// StripReliableMessaging removes the contract's own WS-RM assertions.
	StripReliableMessaging bool
	// Security and StripSecurity do the same for WS-SecurityPolicy.
	Security      *SecurityPolicy
	StripSecurity bool
}

// variant is what, besides the address, a served document depends on.
type variant struct {
	policy                RMPolicy
	attach, strip         bool
	security              SecurityPolicy
	secure, stripSecurity bool
}

// template is a document, cut wherever the address belongs.
type template [][]byte

// Document returns, in UTF-8, the document that a URL's raw query asks for: the
// root for "wsdl" in any case, and its imports under the queries that the served
// documents give them, such as "wsdl=2" and "xsd=1". It reports false for any
// other query.
//
// The documents are prepared once for each policy and kept. After that a call
// costs one copy, whatever the address.
func (c *Contract) Document(query string, opts ServeOptions) ([]byte, bool) {
	for parameter := range strings.SplitSeq(strings.ToLower(query), "&") {
		if i, ok := c.byQuery[strings.TrimSuffix(parameter, "=")]; ok {
			v := variant{strip: opts.StripReliableMessaging}
			if opts.ReliableMessaging != nil {
				v = variant{policy: *opts.ReliableMessaging, attach: true, strip: true}
			}
			if v.stripSecurity = opts.StripSecurity; opts.Security != nil {
				v.security, v.secure, v.stripSecurity = *opts.Security, true, true
			}
			return c.prepared(v)[i].fill(opts.Address), true
		}
	}
	return nil, false
}

func (c *Contract) prepared(v variant) []template {
	c.mu.Lock()
	defer c.mu.Unlock()
	if templates, ok := c.templates[v]; ok {
		return templates
	}
	trees := make([]*etree.Document, len(c.documents))
	var definitions []*etree.Element
	for i, d := range c.documents {
		if trees[i] = d.tree; (v.strip || v.stripSecurity) && d.isWSDL() {
			trees[i] = d.tree.Copy()
			strip(trees[i].Root(), func(ns string) bool {
				return v.strip && isRMNamespace(ns) || v.stripSecurity && isSecurityNamespace(ns)
			})
			definitions = append(definitions, trees[i].Root())
		}
	}
	if v.attach {
		v.policy.attach(definitions)
	}
	if v.secure {
		v.security.attach(definitions)
	}
	templates := make([]template, len(trees))
	for i, tree := range trees {
		text := xmlscan.AppendContent([]byte(xml.Header), &tree.Element)
		templates[i] = bytes.Split(append(text, '\n'), []byte(c.marker))
	}
	c.templates[v] = templates
	return templates
}

func (t template) fill(address string) []byte {
	// This is right in an attribute and in text.
	escaped := bytes.ReplaceAll(xmlscan.AppendAttrValue(nil, address), []byte(">"), []byte("&gt;"))
	if !strings.Contains(address, "?") {
		return bytes.Join(t, escaped)
	}
	text := bytes.Clone(t[0])
	for _, piece := range t[1:] {
		text = append(text, escaped...)
		if rest, isQuery := bytes.CutPrefix(piece, []byte("?")); isQuery {
			text, piece = append(text, "&amp;"...), rest
		}
		text = append(text, piece...)
	}
	return text
}
